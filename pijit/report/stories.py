"""Follows each gate through a run: what became of it and when, and how many passes it made plainly and compiled."""

from __future__ import annotations

import weakref
from types import CodeType

from pijit.cache.armed import DOORSTEP, Gate
from pijit.cpython.frames import MISS
from pijit.cpython.originals import itertools, operator
from pijit.engine import events
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action, Order, State
from pijit.platform import unpatched
from pijit.platform.light_typing import TYPE_CHECKING, NamedTuple
from pijit.strategy import costs

if TYPE_CHECKING:
    from pijit.codegen.region import Region

Key = tuple[str, str, int]  # a function's file, name and first line

OBSERVING, COMPILING, COMPILED, GIVEN_UP = "observing", "compiling", "compiled", "given up"
_PHASES = {
    **dict.fromkeys((State.OBSERVING, State.CONFIRMING), OBSERVING),
    **dict.fromkeys((State.GUESSING, State.DUE, State.AWAITING), COMPILING),
    **dict.fromkeys((State.ON_TRIAL, State.RUNNING), COMPILED),
    State.RETIRED: GIVEN_UP,
}
_COUNTS = State.COUNTING, State.DEFERRING, State.CONFIRMING
_MOST_COUNTS, _MOST_PHASES = 12, 200
_MOST_PASSES = 500_000  # that are counted while a snapshot compiles, which costs 20 ms


class Stretch(NamedTuple):
    """Some plain passes of a gate."""

    start: float
    end: float
    passes: int
    seconds: float  # of the program's own time


class Done(NamedTuple):
    """What a region has done."""

    passes: int
    work: int
    is_native: bool


def key_of_code(code: CodeType) -> Key:
    return code.co_filename, code.co_qualname, code.co_firstlineno


def _reach(gate: Gate) -> range | None:
    """Give the lines of the gate's loop, if it heads one."""
    listing = gate.armed.listing
    if gate.pc not in listing.loops:
        return None
    lines = [listing.line(pc) for pc in range(gate.pc, listing.loops[gate.pc] + 1)]
    return range(lines[0], max(lines) + 1)


class Story:
    """It holds nothing of the program's, so that all dies when it would have."""

    def __init__(self, gate: Gate) -> None:
        self.gate, self.address, self.pc = weakref.ref(gate), id(gate), gate.pc
        self.key, self.line = key_of_code(gate.armed.listing.code), gate.armed.listing.line(gate.pc)
        self.reach = _reach(gate)
        self.phases: list[tuple[float, str]] = []  # each lasts until the next; "" is for none of them
        self.changes: list[float] = []  # the times at which it has got entries, and lost them, in turn
        self.stretches: list[Stretch] = []  # the longest
        self.done: list[Done] = []
        self.lines: set[int] = set()  # of its own function, which its entries cover
        self.functions: set[Key] = set()  # all that they take in
        self.is_stored = False
        self.stored_pace = self.work_per_pass = 0.0
        self.is_inherited = False  # its first entry came from the store
        self._numbers: weakref.WeakKeyDictionary[Region, int] = weakref.WeakKeyDictionary()
        self._count: tuple[float, float, int, object] | None = None  # since when by both clocks, how many, those left

    def has_entries_at(self, time: float) -> bool:
        return sum(change <= time for change in self.changes) % 2 == 1

    def start_count(self, passes: int, left: object = ()) -> None:
        self._count = unpatched.perf_counter(), MACHINE.now(), passes, left

    def end_count(self, is_complete: bool) -> None:
        if self._count is not None:
            (start, since, passes, left), self._count = self._count, None
            if (is_complete or left) and (made := passes - operator.length_hint(left)):
                self.stretches.append(Stretch(start, unpatched.perf_counter(), made, MACHINE.now() - since))
                self.stretches = sorted(self.stretches, key=lambda stretch: -stretch.seconds)[:_MOST_COUNTS]

    def take_stock(self, gate: Gate) -> None:
        """A region is dropped only after an event, so this sees the last of each."""
        for region in gate.regions:
            if region not in self._numbers:
                self._meet(gate, region)
            self.done[self._numbers[region]] = Done(region.passes, max(0, region.work), region.is_native)

    def _meet(self, gate: Gate, region: Region) -> None:
        listing = gate.armed.listing
        self.lines |= {listing.line(pc) for own, pc in region.summary.walked if own is listing}
        self.functions |= {key_of_code(own.code) for own in {own for own, _ in region.summary.walked}}
        self.is_stored = region.item is not None and gate.armed.options.cache_dir is not None
        self.is_inherited |= region.account.is_inherited and not self.done
        self.stored_pace = gate.armed.journal.paces.get(gate.pc, 0.0)
        self.work_per_pass = costs.work_per_pass(gate.record)
        self._numbers[region] = len(self.done)
        self.done.append(Done(0, 0, False))

    def note_state(self, gate: Gate, order: Order) -> None:
        now, phase = unpatched.perf_counter(), _PHASES.get(gate.state, "")  # type: ignore[call-overload]
        if order.action in (Action.SHUT, Action.SHUT_UNTIL_SEEN, Action.RECOMPILE) or (
            phase == GIVEN_UP and not self.phases
        ):
            phase = ""
        if phase != (self.phases[-1][1] if self.phases else ""):
            self.phases[_MOST_PHASES:] = []
            self.phases.append((now, phase))
        is_answered = gate.state in (State.RUNNING, State.ON_TRIAL) or order.action is Action.RUN
        may_have_stopped = gate.state is not State.AWAITING or order.action is Action.WAIT
        if is_answered != len(self.changes) % 2 and (is_answered or may_have_stopped):
            self.changes.append(now)


class Stories:
    """The machine's witness."""

    def __init__(self) -> None:
        self.by_number: dict[int, Story] = {}

    def moved(self, gate: Gate, event: events.GateEvent, order: Order) -> None:
        story = self.by_number.get(gate.number)
        if story is None:
            if gate.pc == DOORSTEP or gate.state in (State.RETIRED, State.FORWARDING):
                return
            story = self.by_number[gate.number] = Story(gate)
        story.take_stock(gate)
        if order.action is not Action.NOTHING:
            story.end_count(is_complete=isinstance(event, events.Passed))
            story.note_state(gate, order)
        if order.action is Action.COUNT and gate.state in _COUNTS and not story.done:
            story.start_count(order.passes)

    def waits(self, gate: Gate) -> None:
        """Count the passes that the gate makes meanwhile. They give a far better rate than its few short counts."""
        story = self.by_number.get(gate.number)
        if story is not None and not story.done and sum(each.passes for each in story.stretches) < _MOST_PASSES:
            left = itertools.repeat(MISS, _MOST_PASSES)
            story.start_count(_MOST_PASSES, left)
            gate.answer_with(left, gate.armed.land)
            gate.set_shut(False)

    def close(self) -> list[Story]:
        stories = [*self.by_number.values()]
        for story in stories:
            if (gate := story.gate()) is not None:
                story.take_stock(gate)
        return stories
