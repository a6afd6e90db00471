"""Facts about globals, classes and functions. A region runs no unknown code, so they are checked once, on entry."""

from collections.abc import Sequence
from dataclasses import dataclass

from pijit.cpython.memory import MISSING
from pijit.guard.forms import Code, Rows
from pijit.guard.holding import anchor_of
from pijit.guard.origins import Entry, Origin
from pijit.guard.tests import Attr, Id, Test, Type


@dataclass(eq=False)
class Assumption:
    """An origin with a test. It holds what it mentions weakly, and fails once any of that is dead."""

    origin: Origin
    test: Test
    kept: tuple[object, ...] = ()

    def attach(self) -> None:
        """Keep alive the functions, classes and modules that it mentions."""
        self.kept = anchor_of(self.origin.owner)(), self.test.held() if isinstance(self.test, Id | Type) else None

    def holds(self) -> bool:
        value = self.origin.read()
        return self.test.passes(value) and (value is not MISSING or self.origin.owner() is not None)

    def emit(self, code: Code) -> None:
        self.test.emit(self.origin, code)

    def watch(self, rows: Rows) -> None:
        self.test.watch(self.origin, rows)

    def __str__(self) -> str:
        return f"{self.origin} {self.test}"


def emit_all(assumptions: Sequence[Assumption], code: Code) -> None:
    """Write the bytecode form of each, but for those that another makes needless.

    Where the function loads a builtin as it would any global, a global that hides it fails that same test.
    """
    loaded = {
        (origin.owner, origin.name)
        for each in assumptions
        if isinstance(origin := each.origin, Entry) and isinstance(each.test, Id)
        if origin.view == "builtin" and origin.is_seen_by(code)
    }
    for each in assumptions:
        origin = each.origin
        is_unhidden = isinstance(origin, Entry) and origin.view == "global" and each.test == Attr(False)
        if not (is_unhidden and (origin.owner, origin.name) in loaded):
            each.emit(code)
