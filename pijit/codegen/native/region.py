"""A region as machine code, entered through a real builtin."""

import ctypes
from collections.abc import Callable
from typing import Any

from pijit.codegen.exits import Exits
from pijit.codegen.native import availability, engine, hot_calls, language
from pijit.codegen.native.disk import DiskCache
from pijit.codegen.native.function import Function, Module, Value
from pijit.codegen.native.lowering import boundary, context, handing_over, references
from pijit.codegen.native.table import Table
from pijit.codegen.native.units import UnitEmitter
from pijit.codegen.region import GateView, Region, RunCounters
from pijit.cpython import layout, memory
from pijit.cpython.memory import WORDS
from pijit.graph.flow import Flow
from pijit.graph.nodes import Program
from pijit.guard.forms import Stale
from pijit.limits import Limit
from pijit.runtime.trigger import ALWAYS_MISS, MOVER

_DRAFT_LINES = 7000  # of IR; a larger region is often recompiled before it settles
_DRAFT_WORK = 10_000_000  # instructions, after which a draft first asks to be optimised
FORCED_DRAFT_WORK = 1_000_000  # most forced code runs too little to be worth more than a draft
_MOST_OPTIMISED_LINES = 90_000
_UNLIMITED = 1 << 62
# Every region needs these. As a module of their own, they are found in the disk cache whatever the program.
_CORE = (boundary.enter, boundary.pack, references.release, handing_over.move_frame)
_NAME = ctypes.create_string_buffer(b"native region")
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)

context.CONTEXT[context.YOUNG >> 3] = memory.young_generation()


def _builtin(address: int, *kept: object) -> Any:
    definition = (ctypes.c_int64 * 4)(ctypes.addressof(_NAME), address, layout.METH_FASTCALL, 0)
    return _new_builtin(ctypes.addressof(definition), (definition, *kept), None)


def generate(program: Program, exits: Exits, table: Table) -> Module:
    module = Module()
    for graph in program.units:
        UnitEmitter(module, program, graph, exits, table).emit()
    table.close()
    entry = Function(module)
    result = language.call(
        entry, boundary.enter, *(Value("i64", f"ptrtoint (ptr @{name} to i64)") for name in ("table", "body"))
    )
    entry.end(f"ret {result}")
    entry.finish("define i64 @entry(i64 %self, i64 %args, i64 %count) nounwind")
    module.parts.append(f"@table = dso_local global [{table.size} x i64] zeroinitializer")
    return module


class NativeRegion(Region):
    is_native = True

    def __init__(
        self,
        program: Program,
        gate: GateView,
        land: object,
        counters: RunCounters,
        show: Callable[[str], None] | None = None,
    ) -> None:
        references.learn_quiet_classes()
        exits = Exits(program)
        super().__init__(program, exits, gate, counters)
        self._table = Table(program)
        self._calls_out = bool(self._table.calling_out)
        module = generate(program, exits, self._table)
        self._source: Any = module.text(), module.imports
        if show:
            show(self._source[0])
        self._land, self._first = land, 0
        self._library: Any = None
        self._routines: list[engine.Library] = []
        self._next: Region | None = None
        lines = self._source[0].count("\n")
        Limit.MACHINE_CODE.check(lines)
        forced = gate.armed.options.force
        repeats = len(program.units) > 1 or Flow(program.units[0]).has_cycle()
        has_kernels = any(node.op.is_kernel for unit in program.units for node in unit.nodes())
        is_large = lines > (_MOST_OPTIMISED_LINES if has_kernels else _DRAFT_LINES)  # a kernel's draft loses to NumPy
        self._load(forced or is_large, lines < _MOST_OPTIMISED_LINES and (repeats or not is_large))

    def _load(self, draft: bool, may_improve: bool = False) -> None:
        text, imports = self._source
        options = self.gate.armed.options
        hasty = options.force and may_improve
        cache, effort = DiskCache(options.cache_dir), engine.Effort.DRAFT if draft else engine.effort_for(text)
        engine.compile_shared([*_CORE], cache, hasty, engine.Effort.LIGHT)
        library = engine.load(text, imports, ["entry", "table"], cache, effort, hasty, options.reuse_graph)
        self.size, self.is_reused = len(library.code.data), library.is_reused
        work = self.work if self._first else 0
        if self._first:  # another thread may still find the old entry
            self._withdraw_rows()
            self._draft = self._library
        self._library, self._entry, self._first = library, library.addresses["entry"], library.addresses["table"] >> 3
        self._source = self._source if draft and may_improve else None
        self.run = _builtin(self._entry, library, self)
        if MOVER.run is ALWAYS_MISS:
            MOVER.run = _builtin(engine.address_of_shared(handing_over.move_frame, hasty))
        header = {
            boundary.GATE: id(self.gate),
            boundary.REGION: id(self),
            boundary.LAND: id(self._land),
            boundary.CALLS_OUT: self._calls_out,
            boundary.SCOPE: id(self.scope()),
        }
        limit = _UNLIMITED if not self._source else FORCED_DRAFT_WORK if options.force else _DRAFT_WORK
        header |= {boundary.WORK: work, boundary.WORK_LIMIT: limit}
        header |= {
            boundary.RUNS: self.counters[0].buffer_info()[0],
            boundary.ALL_RUNS: self.counters[1].buffer_info()[0],
        }
        for offset, value in header.items():
            self._set(offset, value)
        self.refresh()

    def improve(self, now: bool) -> None:
        if not (now and availability.is_ready()):
            self._set(boundary.WORK_LIMIT, 2 * self.work)
            return
        self._load_hot_routines()
        self._load(draft=False) if self._source else self._set(boundary.WORK_LIMIT, _UNLIMITED)

    def _load_hot_routines(self) -> None:
        for index, plan in self._table.plans.items():
            if not WORDS[self._first + index]:
                library = hot_calls.load_routine(plan, DiskCache(self.gate.armed.options.cache_dir))
                self._routines.append(library)
                WORDS[self._first + index] = self._table.routines[index] = library.addresses[hot_calls.NAME]

    def _set(self, offset: int, value: int) -> None:
        WORDS[self._first + (offset >> 3)] = value

    @property
    def work(self) -> int:
        return WORDS[self._first + (boundary.WORK >> 3)]

    def chain(self, other: Region | None) -> None:
        self._set(boundary.NEXT, other._entry if isinstance(other, NativeRegion) else 0)
        self._next = other

    def _withdraw_rows(self) -> None:
        """Make the guards fail. No run starts any more, and those that are calling out exit when they come back."""
        self._set(boundary.ROWS, ctypes.addressof(_NEVER))
        WORDS[self._first + (boundary.EPOCH >> 3)] += 1

    def refresh(self) -> bool:
        """Another thread may change the world in between, so the rows are made before the assumptions are trusted."""
        self._withdraw_rows()
        if self.broken_assumptions():
            return False
        try:
            words, rows = self._table.fill(self.scope)
        except (Stale, ValueError, StopIteration, RuntimeError):
            return False
        if self.broken_assumptions():
            return False
        for index, value in enumerate(words, self._first + boundary.HEADER_WORDS):
            WORDS[index] = value
        self._set(boundary.ROWS, rows)
        return True


_NEVER = (ctypes.c_int64 * 4)(ctypes.addressof(_NAME), 0, 1, 0)  # a row that no word passes
