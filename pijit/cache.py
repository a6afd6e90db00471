"""Keeps the compiled entries of each piece of code, and swaps `__code__` when its set of gates changes."""

import gc
import weakref
from collections.abc import Callable
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any, ClassVar
from weakref import WeakKeyDictionary  # programs patch that name in its module

from pijit import faults
from pijit.cpython import frames, host
from pijit.cpython.frames import MISS
from pijit.cpython.host import Offsets
from pijit.cpython.listing import OPTIMIZED, SUSPENDS, Listing, listing_of, original_of
from pijit.cpython.originals import itertools, operator
from pijit.options import Options
from pijit.reasons import Fallback
from pijit.report.journal import Journal
from pijit.report.stats import PROCESS, Counters
from pijit.runtime import alarm
from pijit.runtime.gate import ALWAYS_MISS, Gate

DOORSTEP = -1  # the position of the gate that stands before the prologue

# A code object's constants are invisible to the collector, so nothing that a host's gates reach may hold the host.
# These keep the hosts that only exits use from being built again and again.
_recent_hosts: dict[int, CodeType] = {}
_RECENT_HOSTS = 128
_GATES_PER_DEAD_ONE = 8  # a shut gate costs one jump, and a new host for each that retires would take quadratic time

_routines: weakref.WeakValueDictionary[tuple[int, Any], "Routine"] = weakref.WeakValueDictionary()
_by_function: WeakKeyDictionary[FunctionType, "Routine"] = WeakKeyDictionary()


def living(table: Any) -> list[Any]:
    """The keys of a weak dictionary, which could not be walked while another thread adds to it."""
    return [key for held in table.keyrefs() if (key := held()) is not None] if table else []


class Routine:
    """One original code object under one set of options."""

    is_open = False  # its gates have been set up
    is_explicit = False  # the user has said that it is hot
    is_invited = False  # that, or it is called by such code
    has_lost = False  # it was compiled and then given up, and so would its callers be
    setbacks = 0  # how often compiling had to be put off
    stopwatch: Gate | None = None  # notes the time of each return in `stops`, while any gate is timed
    stops: Any = None
    group: "weakref.WeakSet[Routine] | None" = None  # all that one hook has armed
    follow_copies: ClassVar[Callable[["Routine", weakref.ref[CodeType]], None]]  # the driver sets it
    _worn: weakref.ref[CodeType] | None = None  # the code that a function was last given
    _dead_gates = 0  # retired, but perhaps still in the host
    _host: tuple[weakref.ref[CodeType], Offsets] | None = None
    _edition = 0  # of its set of gates

    def __init__(self, listing: Listing, options: Options, land: Any) -> None:
        self.listing, self.options, self.land = listing, options, land
        self.pristine = listing.code  # in which the code of inner functions is not armed either
        self.gates: dict[int, Gate] = {}
        self.retired: set[int] = set()
        self.holders: list[tuple[weakref.ref[Routine], int]] = []  # the code that has this among its constants
        self.hosts: list[weakref.ref[CodeType]] = []

    # Most of what the hook arms never runs, so the rest is made when it is first needed.

    @cached_property
    def counters(self) -> Counters:
        return Counters(PROCESS)

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.listing)

    @cached_property
    def notes(self) -> dict[tuple[Listing, int, Fallback], None]:
        """What stays plain, and why."""
        return {}

    @cached_property
    def related(self) -> dict[Listing, Any]:
        """The callees whose feedback and entries live as long as this does."""
        return {}

    @cached_property
    def functions(self) -> WeakKeyDictionary[FunctionType, weakref.ref[FunctionType]]:
        """Those whose code is kept current, each with the function that it is a copy of, or itself."""
        return WeakKeyDictionary()

    @cached_property
    def forwarders(self) -> WeakKeyDictionary[Gate, None]:
        """Gates in code that is not current, which only send their functions here."""
        return WeakKeyDictionary()

    @cached_property
    def _timed(self) -> set[Gate]:
        return set()

    @property
    def regions(self) -> list[Any]:
        return [region for gate in list(self.gates.values()) for region in (*gate.regions, *gate.shelved)]

    def originals(self) -> list[FunctionType | None]:
        """The functions by which the user knows it."""
        functions = living(self.functions)
        return [*functions, *(model() for model in map(self.functions.get, functions) if model)]

    def note(self, listing: Listing, pc: int, fallback: Fallback) -> None:
        if (listing, pc, fallback) not in self.notes:
            self.notes[listing, pc, fallback] = None
            self.counters.add("fallbacks")

    def reduce_gate(self, gate: Gate) -> tuple[Any, ...]:
        from pijit.pickling import reduce_gate

        return reduce_gate(gate)

    # Code.

    def host(self) -> tuple[CodeType, Offsets]:
        """Exits ask for this without a turn, so the gates may change while it is being built."""
        held = self._host
        if held and (code := held[0]()) is not None:
            return code, held[1]
        edition = self._edition
        gates = {pc: gate for pc, gate in self.gates.copy().items() if pc != DOORSTEP}
        code, offsets = host.build_host(
            self.listing, gates, MISS, self.land, self.stopwatch if self._timed else None, self.follow_copies
        )
        held = self._track(code), offsets
        for pc, gate in gates.items():
            gate.add_switch(held[0], offsets.switches[pc])
        if edition == self._edition:
            self._host = held
        return code, offsets

    def _outdate_host(self) -> None:
        self._host = None
        self._edition += 1

    def host_for_exit(self) -> tuple[CodeType, Offsets]:
        code, offsets = self.host()
        _recent_hosts.pop(id(self), None)
        # The death of armed code is the news that a tool has replaced it, and a module's code holds its functions'.
        if self.listing.code.co_flags & OPTIMIZED and (self._worn is None or self._worn() is not code):
            _recent_hosts[id(self)] = code
        if len(_recent_hosts) > _RECENT_HOSTS:
            _recent_hosts.pop(next(iter(_recent_hosts.copy()), 0), None)
        return code, offsets

    def _track(self, code: CodeType) -> weakref.ref[CodeType]:
        tracked = weakref.ref(code)
        self.hosts = [*(held for held in self.hosts if held() is not None), tracked] if self.hosts else [tracked]
        return tracked

    def current_code(self) -> CodeType:
        try:
            if doorstep := self.gates.get(DOORSTEP):
                code, switch = host.build_doorstep(self.listing, doorstep, MISS, self.land, self.follow_copies)
                doorstep.add_switch(self._track(code), switch)
                return code
            return self.host()[0] if self.gates else self.listing.code
        except Exception as error:
            if not faults.give_up_gates(error, self, list(self.gates.values())):
                raise
            return self.listing.code

    @property
    def may_have_doorstep(self) -> bool:
        """A generator's frame is sized by its function's code, which must not change during the prologue."""
        return not self.listing.code.co_flags & SUSPENDS

    def install(self) -> None:
        if not self.holders and not self.functions:
            return
        code = self.current_code()
        for function in living(self.functions):
            self._swap(function, code)
        for held, index in self.holders:
            if (parent := held()) is not None:
                for outer in filter(None, (parent.listing.code, *(ref() for ref in parent.hosts))):
                    frames.replace_constant(outer, index, code)

    def _swap(self, function: FunctionType, code: CodeType) -> None:
        if original_of(function.__code__) is self.listing.code and function.__code__ is not code:
            self._worn = weakref.ref(code)
            _recent_hosts.pop(id(self), None)
            frames.swap_code(function, code)

    def adopt(self, function: FunctionType, code: CodeType | None = None, model: FunctionType | None = None) -> None:
        """Keep the function's code current from now on. `model` is the function that it is a copy of."""
        self.functions.setdefault(function, weakref.ref(model or function))
        previous, _by_function[function] = _by_function.get(function), self
        if previous not in (None, self):
            previous.functions.pop(function, None)
        self._swap(function, code or self.current_code())

    def release(self, function: FunctionType) -> None:
        """Give the function its own code back, for good."""
        self.functions.pop(function, None)
        _by_function.pop(function, None)
        if original_of(function.__code__) is self.listing.code and function.__code__ is not self.pristine:
            frames.swap_code(function, self.pristine)

    # Gates.

    def add_gate(self, pc: int) -> Gate | None:
        """A new gate, unless there is or was one. The caller installs."""
        if pc in self.gates or pc in self.retired:
            return None
        gate = self.gates[pc] = Gate(self, pc)
        self._outdate_host()
        return gate

    def retire(self, gate: Gate) -> None:
        alarm.wake(gate)
        gate.run, gate.regions, gate.shelved = ALWAYS_MISS, [], []
        if gate.history is not None:  # else the strategy has failed to start it
            gate.history.review = None
        gate.set_shut(True)
        self.gates.pop(gate.pc, None)
        self.retired.add(gate.pc)
        self._timed.discard(gate)
        self._dead_gates += 1
        if self._dead_gates * _GATES_PER_DEAD_ONE >= len(self.gates):
            self._dead_gates = 0
            self._outdate_host()

    def close(self) -> None:
        """Retire every gate, but so that it can be armed again."""
        for gate in [*self.gates.values(), *living(self.forwarders)]:
            self.retire(gate)
        self.retired.clear()
        self.is_open = self.has_lost = False

    def set_timed(self, gate: Gate, is_timed: bool) -> None:
        before = bool(self._timed)
        (self._timed.add if is_timed else self._timed.discard)(gate)
        if bool(self._timed) != before:
            self._outdate_host()
            self.install()


def routine_for(code: CodeType, options: Options, land: Any) -> Routine:
    listing = listing_of(code)
    key = id(listing), options.key
    return _routines.get(key) or _routines.setdefault(key, Routine(listing, options, land))


def routine_running(code: CodeType, options: Options) -> Routine | None:
    return None if original_of(code) is code else _routines.get((id(listing_of(code)), options.key))


def routine_of(function: FunctionType) -> Routine | None:
    return _by_function.get(function) or next(
        (
            routine
            for routine in all_routines()
            if routine.listing.code is original_of(function.__code__) and routine.holders
        ),
        None,
    )


def all_routines() -> list[Routine]:
    return [routine for held in _routines.valuerefs() if (routine := held()) is not None]


def all_functions() -> list[FunctionType]:
    everything = gc.get_objects()
    return list(
        itertools.compress(everything, map(operator.is_, map(type, everything), itertools.repeat(FunctionType)))
    )


def forget_hosts() -> None:
    _recent_hosts.clear()
