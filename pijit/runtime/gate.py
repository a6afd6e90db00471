"""A place in a function at which compiled code may take over."""

import sys
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any

from pijit.cpython import memory
from pijit.cpython.frames import MISS, set_switch
from pijit.cpython.host import Switch
from pijit.cpython.originals import functools, itertools, operator

chain = itertools.chain
repeat = itertools.repeat
starmap = itertools.starmap

LEAST_RECURSION_ROOM = 40  # calls that a landing needs for itself

ALWAYS_MISS = repeat(MISS).__next__


def unless_traced(traced: Any, untraced: Any) -> Iterator[Any]:
    """An endless choice between two values, made by C code alone, so that a tracer sees nothing of it."""
    unset = [map(operator.is_, starmap(getter, repeat(())), repeat(None)) for getter in (sys.gettrace, sys.getprofile)]
    return map((traced, untraced).__getitem__, map(operator.and_, *unset))


@functools.cache
def _calling_for(land: Any) -> Iterator[Any]:
    return unless_traced(MISS, land)


class Gate:
    """`-gate` calls `run`: a countdown, a region, or ALWAYS_MISS. No Python code runs until it has something to say."""

    __slots__ = (
        "__weakref__",
        "history",
        "is_shut",
        "pc",
        "regions",
        "routine",
        "run",
        "shelved",
        "switches",
        "ticket",
    )

    def __init__(self, routine: Any, pc: int) -> None:
        self.routine, self.pc = routine, pc
        self.run: Any = ALWAYS_MISS
        self.ticket: Any = None
        self.regions: list[Any] = []  # in the order in which they are tried
        self.shelved: list[Any] = []  # regions whose assumptions failed, and may hold again
        self.history: Any = None  # the strategy's
        self.is_shut = False  # its stubs are jumped over
        self.switches: list[tuple[weakref.ref[CodeType], Switch]] = []

    def count_down(self, passes: int, land: Any) -> None:
        """Miss so many times, and then call for `land`, unless the thread is being traced."""
        self.run = chain(repeat(MISS, passes), _calling_for(land)).__next__

    def answer_with(self, answers: Iterator[Any], land: Any) -> None:
        """The same, with other answers than misses."""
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

    def __reduce__(self) -> tuple[Any, ...]:
        return (Gate, (None, self.pc)) if self.routine is None else self.routine.reduce_gate(self)


setattr(Gate, "__neg__", vars(Gate)["run"])  # noqa: B010  (the slot's descriptor, so that each gate has its own)
TICKET_OFFSET = memory.member_offset(vars(Gate)["ticket"])
