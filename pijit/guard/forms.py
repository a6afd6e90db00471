"""What a guard needs from a back end in order to state itself there."""

from collections.abc import Callable

from pijit.guard.holding import Held
from pijit.platform.light_typing import Literal, Protocol

Relation = Literal["is", "==", "in", "not in"]


class Stale(Exception):
    """No rows can describe the world as it is: something is dead, or is laid out in an unusual way."""


class Rows(Protocol):
    """The native form: words that are compared in order, so that each row makes it safe to read the later ones."""

    def same(self, address: int) -> None:
        """Require the word to stay as it is now."""

    def alive(self, held: Held) -> None:
        """Require the object to stay alive."""

    def pin(self, value: object) -> None:
        """Make sure that no other object takes this one's address unnoticed."""

    def keep(self, *values: object) -> None:
        """Keep objects alive for as long as the rows are in use."""

    def expire_after_one_run(self) -> None:
        """Have the Python form asked before every run."""


class Code(Protocol):
    """The bytecode form: a stack machine that can miss."""

    def push_constant(self, value: object) -> None:
        """Push a value that holds nothing of the user's."""

    def push_held(self, held: Held) -> None:
        """Push the object, or miss if it is dead."""

    def push_noted(self, read: Callable[[], object]) -> None:
        """Push what `read` gave when the Python form was last seen to hold."""

    def push_result(self, compute: Callable[[], object]) -> None:
        """Push what a call of Python code gives. This is slow."""

    def push_global(self, name: str) -> None:
        """Push what the name means in the running function, or miss if it is undefined."""

    def sees(self, scope: Held, name: str, is_builtin: bool) -> bool:
        """Say whether `push_global` may stand for a look at this name of the scope."""

    def get_attribute(self, name: str) -> None:
        """Replace the top of the stack with its attribute."""

    def get_item(self) -> None:
        """Replace a container and a key with the item, or miss if there is none."""

    def require(self, relation: Relation) -> None:
        """Pop two values, and miss unless the relation holds between them."""

    def require_type(self, held: Held) -> None:
        """Pop a value, and miss unless it is of just this class."""

    def require_alive(self, held: Held) -> None:
        """Miss if the object is dead."""

    def require_same(self, address: int, size: Literal[4, 8], prepare: Callable[[], bool]) -> None:
        """Miss unless these bytes are as they were when last noted. `prepare` says whether they can be noted."""
