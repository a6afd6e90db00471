"""The types of nodes' attributes. Each row of the operation table names one, and the checker tests it.

The graph cannot import the layers above it, so what they hang on a node is described here by a protocol.
"""

from collections.abc import Callable
from types import UnionType

from pijit.cpython import memory
from pijit.platform.light_typing import Any, Literal, NamedTuple, Protocol
from pijit.reasons import Fallback

Function = Callable[..., object]


class Field(NamedTuple):
    """Where an instance keeps an attribute."""

    name: str
    offset: int  # from the object for a slot, else from its inline values
    inline: bool


class Part(NamedTuple):
    """A member of one of CPython's own structures."""

    name: str
    offset: int
    read: Callable[[Any], Any]
    size: int = 8  # bytes

    @classmethod
    def word(cls, name: str, offset: int, size: int = 8) -> "Part":
        """Describe a member that is a plain number."""
        return cls(name, offset, lambda owner: memory.number(owner, offset, size), size)


class Catch(NamedTuple):
    """What becomes of a call's exception. The bits stand for the frames that a callee sees, innermost first."""

    left: int  # so many frames end
    traced: int  # these get an entry in the traceback
    orphans: int  # these forget their caller
    classes: tuple[type, ...]  # the region exits with those of these classes
    is_inverted: bool  # or with all others
    passes_on: bool  # all the unit's frames end, and its caller gets the exception


class CallOut(NamedTuple):
    """How a call out is made, and why."""

    cause: Fallback
    keywords: tuple[str, ...] = ()
    is_starred: bool = False  # the arguments are a tuple, and a dict or None
    only_releases: bool = False  # there is no callee, but its operands may have finalisers
    heeds_signals: bool = False  # their handlers may run after it
    first_released: int = 0  # of the operands; the others follow, going round
    releases_backwards: bool = False
    raises_again: bool = False  # there is no callee, but an exception to raise as it is
    is_raise: bool = False  # the callee only raises its argument, which native code does itself if that is an instance
    shown_pc: int | None = None  # the instruction at which the innermost frame is seen, if not the running one
    cost: int = 0  # of standing the frames, in instructions

    @property
    def name(self) -> str:
        return ", ".join(self.keywords) or "*" * self.is_starred


class RecordedState(Protocol):
    """A `Snapshot`."""

    frames: tuple[object, ...]
    waiting: bool


class Callee(Protocol):
    """A `Unit`."""

    graph: object


class GlobalName(Protocol):
    """An `Entry`: a name in a module or a class."""

    name: str

    def namespace(self) -> dict[str, object]: ...


class StoredNumber(Protocol):
    """A dtype, or an `Element`."""

    kind: str
    itemsize: int


class ArrayStep(Protocol):
    """A `Map`, a `Reduce` or a `Store`."""

    inputs: tuple[object, ...]
    rank: int


class ArrayWork(Protocol):
    """A kernel's plan, a product, or a call of one of NumPy's own functions. Calling it does the work."""

    setting: object

    def __call__(self, *operands: object) -> object: ...


def is_of_type(value: object, hint: Any) -> bool:
    """Test a value against a class, a protocol, a union, a `Literal` or a `tuple[...]`. It runs no user code."""
    origin = getattr(hint, "__origin__", None)
    parts: tuple[object, ...] = getattr(hint, "__args__", ())
    if type(hint) is UnionType:
        return any(is_of_type(value, part) for part in parts)
    if origin is Literal:
        return type(value) is str and value in parts
    if origin is tuple:
        if type(value) is not tuple:
            return False
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(is_of_type, value, parts))
    if origin is Callable:
        return callable(value)
    assert isinstance(hint, type)
    if Protocol in hint.__bases__:
        methods = [name for name in vars(hint) if name == "__call__" or not name.startswith("_")]
        return all(hasattr(value, name) for name in (*hint.__annotations__, *methods))
    return memory.inherits(type(value), hint)
