"""A region as machine code, entered through a real builtin. Setting one up needs neither its graph nor LLVM."""

import ctypes

from pijit.codegen.native import symbols
from pijit.codegen.native.filling import Filler, Layout
from pijit.codegen.native.images import RUNTIMES, SHARED, Image, Library
from pijit.codegen.native.offsets import Header
from pijit.codegen.region import GateView, Region, RunCounters
from pijit.cpython import layout
from pijit.cpython.memory import WORDS
from pijit.graph.scope import Scope
from pijit.guard.assumptions import Assumption
from pijit.guard.forms import Stale
from pijit.platform.light_typing import Any, NamedTuple
from pijit.runtime.recipes import Exit
from pijit.runtime.trigger import ALWAYS_MISS, MOVER

_DRAFT_WORK = 10_000_000  # instructions, after which a draft first asks to be optimised
FORCED_DRAFT_WORK = 1_000_000  # most forced code runs too little to be worth more than a draft
_UNLIMITED = 1 << 62
_NAME = ctypes.create_string_buffer(b"native region")
_NEVER = (ctypes.c_int64 * 2)(ctypes.addressof(_NAME), 0)  # a row that no word passes
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class Blueprint(NamedTuple):
    """What ties a region's machine code to the objects of a process."""

    scope: Scope
    assumptions: list[Assumption]
    exits: list[Exit]
    layout: Layout


class MachineCode(NamedTuple):
    """Plain data, which means the same in any process."""

    image: Image
    runtime: tuple[Image, ...]  # the shared functions that it and its routines call
    is_hasty: bool  # those are drafts too
    source: bytes  # the compressed IR of a draft that is worth optimising
    routines: dict[int, Image]  # of hot calls out, by their words in the table
    is_reused: bool  # an equal graph had been compiled already


def _builtin(address: int, *kept: object) -> Any:
    definition = (ctypes.c_int64 * 4)(ctypes.addressof(_NAME), address, layout.METH_FASTCALL, 0)
    return _new_builtin(ctypes.addressof(definition), (definition, *kept), None)


class NativeRegion(Region):
    is_native = True
    _passes_at_zero = _UNLIMITED  # how many it will have made when none are left

    def __init__(
        self, blueprint: Blueprint, code: MachineCode, gate: GateView, land: object, counters: RunCounters
    ) -> None:
        symbols.learn_quiet_classes()
        super().__init__(blueprint.scope, blueprint.assumptions, blueprint.exits, gate, counters)
        self.blueprint = blueprint
        self._filler = Filler(blueprint.layout, blueprint.assumptions, blueprint.scope)
        self._land, self._first = land, 0
        self._libraries: dict[Image, Library] = {}  # a draft stays, since another thread may still find its entry
        self._next: Region | None = None
        self.link(code)

    def _library(self, image: Image, is_hasty: bool = False) -> Library:
        if image not in self._libraries:
            self._libraries[image] = Library(image, RUNTIMES[is_hasty])
        return self._libraries[image]

    def link(self, code: MachineCode) -> None:
        """Run this code from now on."""
        RUNTIMES[code.is_hasty].add(code.runtime)
        routines = {index: self._library(image).addresses["entry"] for index, image in code.routines.items()}
        library = self._library(code.image, code.is_hasty)
        if MOVER.run is ALWAYS_MISS:
            MOVER.run = _builtin(RUNTIMES[code.is_hasty].address_of(SHARED + "handing_over.move_frame"))
        work, passes_left = (self.work, self._passes_left()) if self._first else (0, _UNLIMITED)
        if self._first:
            self._withdraw_rows()
        self.code, self._filler.routines = code, routines
        self.size, self.is_reused = len(code.image.code), code.is_reused
        self._entry, self._first = library.addresses["entry"], library.addresses["table"] >> 3
        self.run = _builtin(self._entry, self)
        is_forced = self.gate.armed.options.force
        header = {
            Header.GATE: id(self.gate),
            Header.REGION: id(self),
            Header.LAND: id(self._land),
            Header.CALLS_OUT: self._filler.layout.calls_out,
            Header.SCOPE: id(self.scope()),
            Header.WORK: work,
            Header.PASSES_LEFT: passes_left,
            Header.WORK_LIMIT: _UNLIMITED if not code.source else FORCED_DRAFT_WORK if is_forced else _DRAFT_WORK,
            Header.RUNS: self.counters[0].buffer_info()[0],
            Header.ALL_RUNS: self.counters[1].buffer_info()[0],
        }
        for offset, value in header.items():
            self._set(offset, value)
        self.refresh()

    @property
    def is_draft(self) -> bool:
        return bool(self.code.source or self.hot_plans())

    def hot_plans(self) -> dict[int, tuple[int, ...]]:
        """Give the plans of the calls out that have become hot, by their words in the table."""
        return {index: plan for index, plan in self._filler.layout.plans.items() if not WORDS[self._first + index]}

    def put_off_improving(self) -> None:
        self._set(Header.WORK_LIMIT, 2 * self.work)

    def _passes_left(self) -> int:
        return WORDS[self._first + (Header.PASSES_LEFT >> 3)]

    @property
    def has_lapped(self) -> bool:
        return self._passes_left() <= 0

    def ask_after(self, passes: int) -> None:
        self._passes_at_zero = self.passes + (passes or _UNLIMITED)
        self._set(Header.PASSES_LEFT, passes or _UNLIMITED)

    @property
    def passes(self) -> int:
        return self._passes_at_zero - self._passes_left()

    def _set(self, offset: int, value: int) -> None:
        WORDS[self._first + (offset >> 3)] = value

    @property
    def work(self) -> int:
        return WORDS[self._first + (Header.WORK >> 3)]

    def chain(self, other: Region | None) -> None:
        self._set(Header.NEXT, other._entry if isinstance(other, NativeRegion) else 0)
        self._next = other

    def _withdraw_rows(self) -> None:
        """Make the guards fail. No run starts any more, and those that are calling out exit when they come back."""
        self._set(Header.ROWS, ctypes.addressof(_NEVER))
        WORDS[self._first + (Header.EPOCH >> 3)] += 1

    def refresh(self) -> bool:
        """Another thread may change the world in between, so the rows are made before the assumptions are trusted."""
        self._withdraw_rows()
        if self.broken_assumptions():
            return False
        try:
            words, rows = self._filler.fill()
        except (Stale, ValueError, StopIteration, RuntimeError):
            return False
        if self.broken_assumptions():
            return False
        for index, value in words.items():
            WORDS[self._first + index] = value
        self._set(Header.ROWS, rows)
        return True
