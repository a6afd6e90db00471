"""The part of a gate that host code and compiled code touch."""

import sys
import weakref
from collections.abc import Callable, Iterator
from types import CodeType

from pijit.cpython import memory
from pijit.cpython.frames import MISS, set_switch
from pijit.cpython.host import Switch
from pijit.cpython.originals import array, functools, itertools, operator
from pijit.platform.light_typing import TypeVar
from pijit.runtime.tickets import Ticket

chain = itertools.chain
repeat = itertools.repeat
starmap = itertools.starmap

T = TypeVar("T")

LEAST_RECURSION_ROOM = 40  # calls that a landing needs for itself

ALWAYS_MISS = repeat(MISS).__next__
NATIVE_CONTEXT = array.array("q", [0])  # its address, once there is native code; a report's watcher reads it


def unless_traced(traced: T, untraced: T) -> Iterator[T]:
    """An endless choice between two values, made by C code alone, so that a tracer sees nothing of it."""
    unset = [map(operator.is_, starmap(getter, repeat(())), repeat(None)) for getter in (sys.gettrace, sys.getprofile)]
    return map((traced, untraced).__getitem__, map(operator.and_, *unset))


@functools.cache
def _calling_for(land: object) -> Iterator[object]:
    return unless_traced(MISS, land)


class Trigger:
    """`-trigger` calls `run`: a countdown, a region, or ALWAYS_MISS. No Python code runs until it asks."""

    __slots__ = ("__weakref__", "is_shut", "run", "switches", "ticket")

    def __init__(self) -> None:
        self.run: Callable[[], object] = ALWAYS_MISS
        self.ticket: Ticket | None = None  # left by a region that has exited
        self.is_shut = False  # its stubs are jumped over
        self.switches: list[tuple[weakref.ref[CodeType], Switch]] = []

    def count_down(self, passes: int, land: object) -> None:
        """Miss so many times, and then call for `land`, unless the thread is being traced."""
        self.run = chain(repeat(MISS, passes), _calling_for(land)).__next__

    def answer_with(self, answers: Iterator[object], land: object) -> None:
        """Give these answers, and then call for `land`, unless the thread is being traced."""
        self.run = chain(answers, _calling_for(land)).__next__

    def add_switch(self, code: weakref.ref[CodeType], switch: Switch) -> None:
        living = [row for row in self.switches if row[0]() is not None] if self.switches else []
        self.switches = [*living, (code, switch)]
        if self.is_shut:
            self._set_switches()

    def set_shut(self, is_shut: bool) -> None:
        self.is_shut = is_shut
        self._set_switches()

    def _set_switches(self) -> None:
        for held, switch in self.switches:
            if (code := held()) is not None:
                set_switch(code, switch, self.is_shut)

    def __reduce__(self) -> tuple[object, ...]:
        return Trigger, ()


setattr(Trigger, "__neg__", vars(Trigger)["run"])  # noqa: B010  (the slot's descriptor, so that each has its own)
MOVER = Trigger()  # in the place of a ticket: the region has written its frame, which `-MOVER` moves on
TICKET_OFFSET = memory.member_offset(vars(Trigger)["ticket"])
