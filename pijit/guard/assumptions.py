"""Facts about globals, classes and functions. A region runs no unknown code, so they are checked once, on entry."""

from collections.abc import Sequence

from pijit.cpython.memory import MISSING
from pijit.guard.forms import Code, Rows
from pijit.guard.holding import anchor_of
from pijit.guard.origins import Entry, Origin
from pijit.guard.tests import Attr, Id, Test, Type


class Assumption:
    """An origin with a test. It holds what it mentions weakly, and fails once any of that is dead."""

    def __init__(self, origin: Origin, test: Test, kept: tuple[object, ...] = ()) -> None:
        self.origin = origin
        self.test = test
        self.kept = kept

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


def _is_absence(test: Test) -> bool:
    return isinstance(test, Attr) and not test.present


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
        is_unhidden = isinstance(origin, Entry) and origin.view == "global" and _is_absence(each.test)
        if not (is_unhidden and (origin.owner, origin.name) in loaded):
            each.emit(code)
