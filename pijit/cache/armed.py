"""A piece of armed code and its gates. It swaps the `__code__` of its functions when its gates or its front change."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Iterator
from enum import Enum
from types import CodeType, FunctionType
from weakref import WeakKeyDictionary  # programs patch that name in its module

from pijit.cache.journal import Journal
from pijit.cache.stats import PROCESS, Counters
from pijit.cpython import frames, host
from pijit.cpython.copies import original_of
from pijit.cpython.frames import MISS
from pijit.cpython.host import Offsets, Splice
from pijit.cpython.listing import OPTIMIZED, SUSPENDS, Listing, listing_of
from pijit.cpython.originals import collections, functools, itertools
from pijit.options import Options
from pijit.platform.light_typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast
from pijit.reasons import Fallback
from pijit.runtime import alarm
from pijit.runtime.trigger import ALWAYS_MISS, Trigger
from pijit.strategy.facts import Mandate, Record

deque = collections.deque
cached_property = functools.cached_property

if TYPE_CHECKING:  # these come with the compiler
    from pijit.codegen.region import Front, Region
    from pijit.feedback.observer import Observer

K = TypeVar("K")

DOORSTEP = -1  # the position of the gate that stands before the prologue

# A code object's constants are invisible to the collector, so nothing that a host's gates reach may hold the host.
# These keep the hosts that only exits use from being built again and again.
_recent_hosts: dict[int, CodeType] = {}
_RECENT_HOSTS = 128
_GATES_PER_DEAD_ONE = 8  # a shut gate costs one jump, and a new host for each that retires would take quadratic time

ADOPTED: WeakKeyDictionary[FunctionType, ArmedCode] = WeakKeyDictionary()
_NO_RECORD = Record()
_gate_numbers = itertools.count()


def living(table: WeakKeyDictionary[K, Any] | None) -> list[K]:
    """Return the keys of a weak dictionary, which could not be walked while another thread adds to it."""
    return [key for held in table.keyrefs() if (key := held()) is not None] if table else []


class Gate(Trigger):
    """A place in a function at which compiled code may take over."""

    __slots__ = (
        "armed",
        "attempts",
        "delivery",
        "dormant",
        "is_eager",
        "lessons",
        "number",
        "observer",
        "outdated",
        "pc",
        "record",
        "regions",
        "state",
        "trial",
    )

    def __init__(self, armed: ArmedCode, pc: int, state: Enum, is_eager: bool = False) -> None:
        super().__init__()
        self.armed, self.pc, self.number = armed, pc, next(_gate_numbers)
        self.is_eager = is_eager  # it need not prove hot
        self.state, self.record = state, _NO_RECORD  # only `engine/machine.py` changes these
        self.regions: list[Region] = []  # its entries, in the order in which they are tried
        self.dormant: list[Region] = []  # entries whose assumptions failed, and may hold again
        self.observer: Observer | None = None  # from the order to observe until the next pass
        self.trial: Generator[None, int, float | None] | None = None  # see `engine/trial.py`
        self.delivery: Any = None  # from a snapshot; see `engine/background.py`
        self.attempts: dict[Any, float] = {}  # at installing each item of the store; infinite once it has had it
        self.outdated: list[Any] = []  # the items that its next entry replaces
        self.lessons: list[bytes] = []  # the feedback of its stored entries, until it is compiled again

    def count_down(self, passes: int, land: object) -> None:
        self.shut_front()
        super().count_down(passes, land)

    def answer_with(self, answers: Iterator[object], land: object) -> None:
        self.shut_front()
        super().answer_with(answers, land)

    @property
    def front(self) -> Front | None:
        """The entries of this gate that stand in the function's own code."""
        front = self.armed.front
        return front if front is not None and front.regions[0].gate is self else None

    def shut_front(self) -> None:
        """Make every call pass this gate. Its entries open the front again, once they answer it."""
        if (front := self.front) is not None:
            front.shut()

    def __reduce__(self) -> tuple[object, ...]:
        return self.armed.callbacks.reduce_gate(self)


def gate_of(region: Region) -> Gate:
    """Return the region's gate, of which the back ends know only a part."""
    return cast(Gate, region.gate)


class Callbacks(NamedTuple):
    """What armed code needs of the engine."""

    land: Callable[[Gate], object]  # host code calls it when a gate asks
    give_up_gates: Callable[[BaseException, ArmedCode, list[Gate]], bool]  # when no host can be built
    follow_copies: Callable[[ArmedCode, weakref.ref[CodeType]], None]  # when a copy outlives a host
    reduce_gate: Callable[[Gate], tuple[object, ...]]  # for a pickle


class ArmedCode:
    """One original code object under one set of options."""

    is_open = False  # its gates have been set up
    is_explicit = False  # the user has said that it is hot
    is_invited = False  # that, or it is called by such code
    has_lost = False  # it was compiled and then given up, and so would its callers be
    section = ""  # of the store; known once it has run
    retry_at = float("inf")  # when its retired gates get another chance
    is_retried = False  # so that stored verdicts no longer count
    setbacks = 0  # how often compiling had to be put off
    stopwatch: Trigger | None = None  # notes the time of each return in `stops`, while any gate is timed
    stops: deque[float]
    group: weakref.WeakSet[ArmedCode] | None = None  # all that one hook has armed
    front: Front | None = None  # see `fronts.py`
    _front_edition = -1  # the set of gates in the code that has the front
    _worn: weakref.ref[CodeType] | None = None  # the code that a function was last given
    _dead_gates = 0  # retired, but perhaps still in the host
    _host: tuple[weakref.ref[CodeType], Offsets] | None = None
    _edition = 0  # of its set of gates

    def __init__(self, listing: Listing, options: Options, callbacks: Callbacks) -> None:
        self.listing, self.options, self.callbacks, self.land = listing, options, callbacks, callbacks.land
        self.pristine = listing.code  # in which the code of inner functions is not armed either
        self.gates: dict[int, Gate] = {}
        self.retired: set[int] = set()
        self.holders: list[tuple[weakref.ref[CodeType], int]] = []  # the originals with this among their constants

    # Most of what the hook arms never runs, so the rest is made when it is first needed.

    @cached_property
    def counters(self) -> Counters:
        return Counters(PROCESS)

    @cached_property
    def unmoved_host(self) -> tuple[CodeType, Offsets]:
        return host.build_unmoved_host(self.listing)

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.listing)

    @cached_property
    def notes(self) -> dict[tuple[Listing, int, Fallback], None]:
        """What stays plain, and why."""
        return {}

    @cached_property
    def related(self) -> dict[Listing, ArmedCode | None]:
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
    def regions(self) -> list[Region]:
        return [region for gate in list(self.gates.values()) for region in (*gate.regions, *gate.dormant)]

    def originals(self) -> list[FunctionType | None]:
        """The functions by which the user knows it."""
        functions = living(self.functions)
        return [*functions, *(model() for model in map(self.functions.get, functions) if model)]

    def note(self, listing: Listing, pc: int, fallback: Fallback) -> None:
        if (listing, pc, fallback) not in self.notes:
            self.notes[listing, pc, fallback] = None
            self.counters.add("fallbacks")

    @property
    def mandate(self) -> Mandate:
        if self.options.force:
            return Mandate.FORCED
        return Mandate.NAMED if self.is_explicit else Mandate.INVITED if self.is_invited else Mandate.HOOKED

    def join(self, group: weakref.WeakSet[ArmedCode]) -> None:
        """Become part of what a hook has armed, and disarms again."""
        self.group = group
        group.add(self)

    def keep_alive(self, listing: Listing) -> None:
        """Make a callee's listing, and so its feedback, live as long as this does."""
        self.related.setdefault(listing, None)

    # Code.

    def host(self) -> tuple[CodeType, Offsets]:
        """Return the host code. Exits ask for this without a turn, so the gates may change meanwhile."""
        held = self._host
        if held and (code := held[0]()) is not None:
            return code, held[1]
        edition = self._edition
        code, offsets = self._build_host(None)
        if edition == self._edition:
            self._host = weakref.ref(code), offsets
        return code, offsets

    def _build_host(self, front: Splice | None) -> tuple[CodeType, Offsets]:
        gates = {pc: gate for pc, gate in self.gates.copy().items() if pc != DOORSTEP}
        stopwatch = self.stopwatch if self._timed else None
        code, offsets = host.build_host(self.listing, gates, MISS, self.land, stopwatch, self._follow_copies, front)
        tracked = self._track(code)
        for pc, gate in gates.items():
            gate.add_switch(tracked, offsets.switches[pc])
        return code, offsets

    def _host_with(self, front: Front) -> CodeType:
        """Return the host for new calls. No running frame can move to it, since it needs a larger stack."""
        code, edition = front.code, self._edition
        if code is None or self._front_edition != edition:
            code, offsets = self._build_host(front.splice)
            assert offsets.front is not None
            front.move_to(code, offsets.front)
            self._front_edition = edition
        return code

    def set_front(self, front: Front | None) -> None:
        """Put this in the place of the present front. The caller installs."""
        if self.front is not None:
            self.front.shut()
        self.front = front

    def _follow_copies(self, dead: weakref.ref[CodeType]) -> None:
        self.callbacks.follow_copies(self, dead)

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
        self.listing.hosts = [*(held for held in self.listing.hosts if held() is not None), tracked]
        return tracked

    def current_code(self) -> CodeType:
        try:
            if doorstep := self.gates.get(DOORSTEP):
                code, switch = host.build_doorstep(self.listing, doorstep, MISS, self.land, self._follow_copies)
                doorstep.add_switch(self._track(code), switch)
                return code
            if (front := self.front) is not None:
                return self._host_with(front)
            return self.host()[0] if self.gates else self.listing.code
        except Exception as error:
            if not self.callbacks.give_up_gates(error, self, list(self.gates.values())):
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
                for outer in filter(None, (parent, *(ref() for ref in listing_of(parent).hosts))):
                    frames.replace_constant(outer, index, code)

    def _swap(self, function: FunctionType, code: CodeType) -> None:
        if original_of(function.__code__) is self.listing.code and function.__code__ is not code:
            self._worn = weakref.ref(code)
            _recent_hosts.pop(id(self), None)
            frames.swap_code(function, code)

    def adopt(self, function: FunctionType, code: CodeType | None = None, model: FunctionType | None = None) -> None:
        """Keep the function's code current from now on. `model` is the function that it is a copy of."""
        self.functions.setdefault(function, weakref.ref(model or function))
        previous, ADOPTED[function] = ADOPTED.get(function), self
        if previous is not None and previous is not self:
            previous.functions.pop(function, None)
        self._swap(function, code or self.current_code())

    def release(self, function: FunctionType) -> None:
        """Give the function its own code back, for good."""
        self.functions.pop(function, None)
        ADOPTED.pop(function, None)
        if original_of(function.__code__) is self.listing.code and function.__code__ is not self.pristine:
            frames.swap_code(function, self.pristine)

    # Gates.

    def add_gate(self, gate: Gate) -> None:
        """Take in a new gate. The caller installs."""
        self.gates[gate.pc] = gate
        self._outdate_host()

    def remove_gate(self, gate: Gate) -> None:
        """Shut the gate and drop its entries, and put no other in its place. The caller installs."""
        alarm.wake(gate)
        if gate.front is not None:
            self.set_front(None)
        gate.run, gate.regions, gate.dormant, gate.trial = ALWAYS_MISS, [], [], None
        gate.set_shut(True)
        if self.gates.get(gate.pc) is not gate:
            return
        self.gates.pop(gate.pc, None)
        self.retired.add(gate.pc)
        self._timed.discard(gate)
        self._dead_gates += 1
        if self._dead_gates * _GATES_PER_DEAD_ONE >= len(self.gates):
            self._dead_gates = 0
            self._outdate_host()

    def set_timed(self, gate: Gate, is_timed: bool) -> None:
        before = bool(self._timed)
        (self._timed.add if is_timed else self._timed.discard)(gate)
        if bool(self._timed) != before:
            self._outdate_host()
            self.install()


def forget_hosts() -> None:
    _recent_hosts.clear()
