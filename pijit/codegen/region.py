"""What both back ends produce."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import CodeType, FunctionType

from pijit.cpython.host import Splice, Switch
from pijit.cpython.listing import Listing
from pijit.cpython.originals import array
from pijit.graph.scope import Scope
from pijit.graph.summary import Summary
from pijit.guard.assumptions import Assumption
from pijit.options import Options
from pijit.platform.light_typing import Any, Protocol
from pijit.runtime import own_builtins
from pijit.runtime.account import Account
from pijit.runtime.recipes import Exit
from pijit.runtime.tickets import OnExit, Ticket

RunCounters = tuple["array.array[int]", ...]


class Front(Protocol):
    """Regions that stand in their function's own code, as the cache sees them. `bytecode/front.py` writes them."""

    regions: Sequence[Region]
    splice: Splice
    is_outdated: bool

    @property
    def code(self) -> CodeType | None: ...

    def move_to(self, code: CodeType, switch: Switch) -> None: ...

    def open(self, function: FunctionType) -> bool: ...

    def shut(self) -> None: ...


class ArmedView(Protocol):
    """Armed code, as a back end sees it."""

    listing: Listing
    options: Options


class GateView(Protocol):
    """A gate, as a back end sees it. The layers above get the whole gate from `cache.armed.gate_of`."""

    run: Callable[[], object]
    ticket: Ticket | None
    regions: list[Region]

    @property
    def armed(self) -> ArmedView: ...

    @property
    def front(self) -> Front | None: ...


class Region:
    """Compiled code behind a gate. `run()` answers MISS, the function's result, or `land` with a ticket at the gate.

    `runtime/tickets.py` describes the ticket.
    """

    is_native = False
    is_reused = False  # an equal graph had been compiled already
    fits_front = False  # it can stand in its function's own code
    has_stood_in_front = was_displaced = False  # the second, by another entry
    size = 0  # of its code, in bytes
    summary: Summary
    item: Any = None  # what it is in the store
    run: Callable[[], Any]
    on_exit: OnExit

    def __init__(
        self, scope: Scope, assumptions: list[Assumption], exits: list[Exit], gate: GateView, counters: RunCounters
    ) -> None:
        self.scope, self.assumptions, self.exits, self.gate = scope, assumptions, exits, gate
        self.counters = counters  # each counts the runs that reach the end
        self.account = Account()
        self._kept: list[Any] = []
        own_builtins.pin()  # its back end may just have been imported

    @property
    def is_draft(self) -> bool:
        """Whether its code could be made faster without capturing it again."""
        return False

    @property
    def work(self) -> int:
        """The instructions that it has spared CPython so far."""
        raise NotImplementedError

    @property
    def passes(self) -> int:
        """Those of its gate that it has made so far; 0 if it does not count them."""
        return 0

    def chain(self, other: Region | None) -> None:
        """Try `other` when the frame does not fit this one."""
        raise NotImplementedError

    def make_front(self, regions: Sequence[Region]) -> Front:
        """Write a front with these entries, which are of the same back end as this one."""
        raise NotImplementedError

    def broken_assumptions(self) -> list[Assumption]:
        return [assumption for assumption in self.assumptions if not assumption.holds()]

    def put_off_improving(self) -> None:
        """Have a draft ask again once it has done as much work again."""
        raise NotImplementedError

    @property
    def has_lapped(self) -> bool:
        return False

    def ask_after(self, passes: int) -> None:
        """Have it answer LAPPED after so many passes of its gate; never, for 0. Only native code counts them."""
        raise NotImplementedError

    def refresh(self) -> bool:
        """Adapt to a world that has changed in ways that do not matter; False if they do."""
        return not self.broken_assumptions()

    def drop_assumptions(self, dropped: list[Assumption]) -> None:
        """Go on as if they held for ever. What they mention must then stay alive."""
        self._kept += [assumption.origin.read() for assumption in dropped]
        self.assumptions[:] = [assumption for assumption in self.assumptions if assumption not in dropped]
        self.refresh()
