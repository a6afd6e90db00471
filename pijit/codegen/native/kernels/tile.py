"""Turns a plan into a function that computes a tile of rows: `kernel(pointers, rows, count, scratch) -> status`.

Each of NumPy's own loops ends a stage: the stage leaves the loop's operands in scratch memory, and the next finds the
result there. A stage has a vector loop, for the strides that were expected, and a scalar loop for the rest.
"""

from typing import Any

from pijit.arrays import abi, failures, fingerprints
from pijit.arrays.originals import np
from pijit.arrays.steps import Axis, Basic, DType, Plan, Reduce, Store, Term
from pijit.codegen.native import language, primitives
from pijit.codegen.native.function import Module, Value, as_value
from pijit.codegen.native.kernels import choices, job, vector_math
from pijit.codegen.native.kernels.lanes import WIDTH
from pijit.codegen.native.kernels.loops import Loops
from pijit.codegen.native.kernels.vectors import Vectors, is_direct
from pijit.codegen.native.lowering import array_shortcuts
from pijit.codegen.native.lowering.jobs import memory
from pijit.cpython.originals import functools
from pijit.graph.counts import Counts
from pijit.runtime.disk import digest

_MOST_PIECES = 3  # of a short row
_MOST_UNROLLED = 16  # steps
_MOVES_AT_ONCE = 4  # of a copy with gaps, which would otherwise wait for its loop's branch
_POINTERS, _ROWS, _COUNT, _SCRATCH = (Value("i64", f"%{name}") for name in ("pointers", "rows", "count", "scratch"))


class Kernel(Loops):
    def __init__(self, module: Module, plan: Plan) -> None:
        super().__init__(module)
        self.plan, self.shape, self.job = (
            plan,
            job.OperandOrder(plan),
            self.word(_POINTERS, memory.JOB - memory.POINTERS),
        )
        self.dtypes = job.dtypes_of(plan, self.shape)
        self.called = [n for n, term in enumerate(plan.terms) if not is_direct(term) and not self.approximates(term)]
        self.contracted = self._contractions()
        self.stages = self._schedule()
        self.slots: dict[tuple[int, DType], int] = {}  # where a term stands in scratch memory, as some type
        self.scratch = array_shortcuts.MEMORY_BYTES * bool(self.called)  # theirs comes first
        self.store_mode = job.store_mode(plan) if isinstance(plan.end, Store) else 0
        has_formulas = any(self._shortcut(plan.terms[index]) for index in self.called)
        self.block = choices.block(plan, self.dtypes, has_formulas)
        is_ours_better = has_formulas or any(map(self.approximates, plan.steps))
        self.least_dense = choices.least_dense(plan, is_ours_better)
        self.gathers = not self.least_dense and choices.gathers(plan, self.dtypes)
        self._emit()

    @property
    def traits(self) -> job.Traits:
        calls = [self.plan.terms[index] for index in self.called]
        return job.Traits(calls, self.scratch, self.block, self.least_dense, self.gathers)

    def is_number(self, index: int) -> bool:
        return self.plan.is_number(self.plan.terms[index])

    def approximates(self, term: Term) -> bool:
        return self.plan.setting.relaxed and term.function in vector_math.FUNCTIONS and term.dtype.kind == "f"

    def _contractions(self) -> dict[int, int]:
        """At O2: for each sum or difference that is fused with a product, that product, which has no other use."""
        plan, found = self.plan, {}
        uses = Counts([*(arg for term in plan.steps for arg in term.args), *plan.outputs, plan.last])
        for index, term in enumerate(plan.terms):
            if plan.setting.relaxed and term.function in (np.add, np.subtract) and term.dtype.kind == "f":
                for arg in term.args:
                    if (
                        plan.terms[arg].function is np.multiply
                        and plan.terms[arg].dtype == term.dtype
                        and uses[arg] == 1
                    ):
                        found[index] = arg
        return found

    def _schedule(self) -> dict[int, int]:
        """The stage of each term but the leaves. Loops are called early and all else is done late, to keep little."""
        terms = self.plan.terms
        ready: dict[int, int] = {}
        stages: dict[int, int] = {}
        for index, term in enumerate(terms):
            stage = 0 if term.function is Basic.LEAF else max(ready[arg] for arg in term.args)
            ready[index] = stage + (index in self.called)
            stages.update({index: stage} if index in self.called else {})
        self.last_stage = max(ready.values())
        for index in reversed(range(len(terms))):
            if terms[index].function is not Basic.LEAF:
                stage = stages.setdefault(index, self.last_stage)
                for arg in terms[index].args:
                    if arg not in self.called and terms[arg].function is not Basic.LEAF:
                        stages[arg] = min(stages.get(arg, stage), stage)
        return stages

    # Addresses.

    def slot(self, index: int, dtype: DType) -> int:
        if (index, dtype) not in self.slots:
            self.slots[index, dtype] = self.scratch
            self.scratch += self.block * dtype.itemsize + 64  # the gap keeps slots out of each other's cache sets
        return self.slots[index, dtype]

    def expected_stride(self, operand: int) -> int:
        is_still = operand < len(self.shape.arrays) and job.is_still(self.plan, self.shape.arrays[operand])
        return 0 if is_still else self.dtypes[operand].itemsize

    # Loops.

    def _emit(self) -> None:
        self.lines += ["%fits = alloca i1", "store i1 true, ptr %fits", "%call = alloca [12 x i64]"]
        operands = range(self.shape.count)
        self.starts = [self.word(_POINTERS, 8 * n) for n in range(self.shape.count + isinstance(self.plan.end, Reduce))]
        places = [job.OPERANDS + job.OPERAND_BYTES * n + job.STRIDES for n in operands]
        self.strides = [(self.word(self.job, place), self.word(self.job, place + 8)) for place in places]
        self.numbers = self._load_numbers()
        usual = self._has_usual_strides()
        limit = primitives.select(self, usual, _COUNT, 0)
        pieces, short_rows = self._pieces(choices.usual_width(self.plan, self.dtypes)), as_value(0)
        if pieces:
            is_short = self._both(usual, self.value("i1", f"icmp eq {_COUNT}, {sum(pieces)}"))
        in_place, reads_in_place = self._leaves_in_place()
        for stage in range(self.last_stage + 1):
            rows = primitives.select(self, reads_in_place, 0, _ROWS) if in_place and not stage else _ROWS
            if pieces:
                short_rows = primitives.select(self, is_short, rows, 0)
                self.loop(0, short_rows, 1, functools.partial(self._emit_short_row, stage, pieces))
            self.loop(short_rows, rows, 1, functools.partial(self._emit_row, stage, limit))
            for index in self.called:
                if self.stages[index] == stage:
                    self._call_loop(index, {} if stage else in_place, reads_in_place)
        fits = self.value("i1", "load i1, ptr %fits")
        self.end(f"ret {primitives.select(self, fits, 0, job.REFUSED)}")
        self.symbol_name = "kernel." + digest("\n".join(self.lines).encode()).hex()[:16]
        self.define(self.symbol_name, _POINTERS, _ROWS, _COUNT, _SCRATCH)

    def _both(self, one: Value, other: Value) -> Value:
        return self.value("i1", f"and {one}, {other.text}")

    def _leaves_in_place(self) -> tuple[dict[int, Value], Value]:
        """If the first stage would only copy leaves for NumPy's loops, give their addresses.

        The second result says whether they lie so that those loops can read them there.
        """
        terms, found, suits = self.plan.terms, {}, as_value(True)
        for index in (index for index, stage in self.stages.items() if not stage):
            term = terms[index]
            if index not in self.called or failures.depends_on_layout(term.function, term.dtype):
                return {}, suits
            for arg, dtype in zip(term.args, term.wanted, strict=True):
                if self.is_number(arg):
                    continue
                if terms[arg].function is not Basic.LEAF:
                    return {}, suits
                leaf = terms[arg].args[0]
                if terms[arg].dtype != dtype or not self.plan.rank or job.is_still(self.plan, leaf):
                    return {}, suits
                found[arg] = self.shape.arrays.index(leaf)
            if self._shortcut(term):  # a formula reads whole vectors, and whole words
                if term.dtype.itemsize < 8:
                    return {}, suits
                rest = self.value("i64", f"and {self.times(_ROWS, _COUNT)}, {WIDTH - 1}")
                suits = self._both(suits, self.value("i1", f"icmp eq {rest}, 0"))
        for operand in found.values():
            (along, down), width = self.strides[operand], self.dtypes[operand].itemsize
            is_dense = self.value("i1", f"icmp eq {along}, {width}")
            is_dense = self.value("i1", f"or {is_dense}, {self._is_gathered().text}")
            follows = self.value("i1", f"icmp eq {down}, {self.times(_COUNT, width).text}")
            is_one_run = self.value("i1", f"or {follows}, {self.value('i1', f'icmp eq {_ROWS}, 1').text}")
            suits = self._both(suits, self._both(is_dense, is_one_run))
        return {arg: self.starts[operand] for arg, operand in found.items()}, suits

    def _is_gathered(self) -> Value:
        if not self.gathers:
            return as_value(False)
        return self.value("i1", f"icmp ne {self.word(_POINTERS, memory.IS_GATHERED - memory.POINTERS)}, 0")

    def _has_usual_strides(self) -> Value:
        usual, unread = as_value(True), [*map(self.shape.arrays.index, job.unread_leaves(self.plan))]
        for n in range(self.shape.count):
            if n not in unread:
                usual = self._both(usual, self.value("i1", f"icmp eq {self.strides[n][0]}, {self.expected_stride(n)}"))
        return self.value("i1", f"or {usual}, {self._is_gathered().text}")

    def _pieces(self, width: int) -> list[int]:
        """The widths of the vectors that make up a row as short as the example's, if it is worth its own loop."""
        plan = self.plan
        found: list[int] = []
        arrays = [leaf for leaf in plan.leaves if leaf.axes is not None]
        may_merge = all(leaf.axes == (Axis.SAME,) * plan.rank and not leaf.is_view for leaf in arrays)
        if plan.rank < 2 or not 2 <= plan.row <= 2 * width or may_merge or len(plan.steps) > _MOST_UNROLLED:
            return []
        for size in (width >> shift for shift in range(width.bit_length())):
            found += [size] * ((plan.row - sum(found)) // size)
        return found if len(found) <= _MOST_PIECES else []

    def _load_numbers(self) -> dict[tuple[int, DType], Value]:
        """Each number, as each type that is wanted of it."""
        plan, single, found = self.plan, Vectors(self, 1), {}
        wanted = [pair for term in plan.steps for pair in zip(term.args, term.wanted, strict=True)]
        for index, dtype in dict.fromkeys([*wanted, *([(plan.last, plan.end.dtype)] if plan.end else [])]):
            if self.is_number(index):
                term = plan.terms[index]
                place = job.NUMBERS + job.WIDEST * self.shape.numbers.index(term.args[0])
                found[index, dtype] = single.cast(
                    single.load(self.pointer(self.job, place), term.dtype), term.dtype, dtype
                )
        return found

    def _bases(self, row: Value) -> list[Value]:
        return [self.add(start, self.times(row, outer)) for start, (_, outer) in zip(self.starts, self.strides)]

    def _emit_short_row(self, stage: int, pieces: list[int], row: Value) -> None:
        bases, first = self._bases(row), self.times(row, sum(pieces))
        for index, width in enumerate(pieces):
            _Body(self, Vectors(self, width), stage, bases, first, as_value(sum(pieces[:index]))).emit()

    def _emit_row(self, stage: int, limit: Value, row: Value) -> None:
        bases, first = self._bases(row), self.times(row, _COUNT)

        def emit(lanes: int, i: Value) -> None:
            _Body(self, Vectors(self, lanes), stage, bases, first, i).emit()

        def emit_moves(i: Value) -> None:
            for offset in range(_MOVES_AT_ONCE):
                emit(1, self.add(i, offset))

        widths = choices.widths(self.plan, self.dtypes, bool(self.called)) if self.plan.rank else []
        bounds = [as_value(0), *(self.value("i64", f"and {limit}, {-width}") for width in widths)]
        loops: list[tuple[int, Any]] = [(width, functools.partial(emit, width)) for width in widths]
        if choices.only_moves(self.plan):
            has_gaps = self.value("i1", f"icmp eq {limit}, 0")
            stop = self.value("i64", f"and {_COUNT}, {-_MOVES_AT_ONCE}")
            bounds.append(primitives.select(self, has_gaps, stop, bounds[-1]))
            loops.append((_MOVES_AT_ONCE, emit_moves))

        def emit_loops() -> None:
            for start, stop, (step, body) in zip(bounds, bounds[1:], loops):
                self.loop(start, stop, step, body)

        if len(loops) > 1:  # a very short row gets past them all at once
            self.when(self.value("i1", f"icmp ne {bounds[-1]}, 0"), emit_loops)
        else:
            emit_loops()
        self.loop(bounds[-1], _COUNT, 1, functools.partial(emit, 1))

    def _call_loop(self, index: int, in_place: dict[int, Value], reads_in_place: Value) -> None:
        term = self.plan.terms[index]
        assert isinstance(term.function, np.ufunc)
        operands = [*zip(term.args, term.wanted, strict=True), (index, term.dtype)]
        area = self.value("i64", "ptrtoint ptr %call to i64")
        for position, (arg, dtype) in enumerate(operands):
            place = self.add(_SCRATCH, self.slot(arg, dtype))
            if self.is_number(arg):
                Vectors(self, 1).store(self.pointer(place), self.numbers[arg, dtype], dtype)
            elif arg in in_place:
                place = primitives.select(self, reads_in_place, in_place[arg], place)
            primitives.set_word(self, self.add(area, 8 * position), place, "")
            primitives.set_word(
                self, self.add(area, job.LOOP_STEPS + 8 * position), dtype.itemsize * (not self.is_number(arg)), ""
            )
        primitives.set_word(self, self.add(area, job.LOOP_COUNT), self.times(_ROWS, _COUNT), "")
        ufunc = self.word(self.job, job.UFUNCS + 8 * self.called.index(index))
        number = abi.loop_index(term.function, (*term.wanted, term.dtype))
        assert number is not None
        loop, data = (
            self.word(self.word(ufunc, table), 8 * number) for table in (abi.UFUNC_LOOPS, abi.UFUNC_LOOP_DATA)
        )
        language.call(self, self._shortcut(term) or array_shortcuts.call_loop, area, loop, data, _SCRATCH)

    def _shortcut(self, term: Term) -> Any:
        key: Any = term.function, term.dtype.char
        is_usual = self.plan.rank and [self.is_number(arg) for arg in term.args] in ([False], [False, True])
        needs_exact_flags = self.store_mode == job.DEFERS
        return (
            array_shortcuts.SHORTCUTS[key]
            if is_usual and not needs_exact_flags and fingerprints.is_known(*key)
            else None
        )


class _Body:
    """One pass of one of a stage's loops."""

    def __init__(
        self, kernel: Kernel, vectors: Vectors, stage: int, bases: list[Value], first: Value, i: Value
    ) -> None:
        self.kernel, self.vectors, self.stage, self.bases, self.i = kernel, vectors, stage, bases, i
        self.position = kernel.add(first, i)  # in the tile
        self.values: dict[tuple[int, DType], Value] = {}

    def _element(self, operand: int) -> Value:
        kernel = self.kernel
        stride = kernel.strides[operand][0] if self.vectors.width == 1 else kernel.expected_stride(operand)
        return kernel.pointer(self.bases[operand], kernel.times(self.i, stride))

    def _in_tile(self, start: Value, offset: int, dtype: DType) -> Value:
        return self.kernel.pointer(start, offset, self.kernel.times(self.position, dtype.itemsize))

    def _in_scratch(self, index: int, dtype: DType) -> Value:
        return self._in_tile(_SCRATCH, self.kernel.slot(index, dtype), dtype)

    def _load(self, operand: int) -> Value:
        dtype = self.kernel.dtypes[operand]
        if self.kernel.expected_stride(operand):
            return self.vectors.load(self._element(operand), dtype)
        return self.vectors.spread(Vectors(self.kernel, 1).load(self._element(operand), dtype), dtype)

    def get(self, index: int, dtype: DType) -> Value:
        kernel, term = self.kernel, self.kernel.plan.terms[index]
        if (index, dtype) not in self.values:
            if kernel.is_number(index):
                value = self.vectors.spread(kernel.numbers[index, dtype], dtype)
            elif dtype != term.dtype:
                value = self.vectors.cast(self.get(index, term.dtype), term.dtype, dtype)
            elif term.function is Basic.LEAF:
                value = self._load(kernel.shape.arrays.index(term.args[0]))
            elif kernel.stages[index] < self.stage:
                value = self.vectors.load(self._in_scratch(index, dtype), dtype)
            else:
                value = self._compute(index, term)
            self.values[index, dtype] = value
        return self.values[index, dtype]

    def _fused(self, term: Term, product: int) -> Value:
        a, b = (self.get(arg, term.dtype) for arg in self.kernel.plan.terms[product].args)
        is_first = term.args[0] == product
        addend = self.get(term.args[is_first], term.dtype)
        if term.function is np.subtract:
            a, addend = (a, self.vectors.negated(addend)) if is_first else (self.vectors.negated(a), addend)
        return self.vectors.strict("fmuladd", a.type, a, b, addend)

    def _compute(self, index: int, term: Term) -> Value:
        if index in self.kernel.contracted:
            return self._fused(term, self.kernel.contracted[index])
        if self.kernel.approximates(term):
            return vector_math.apply(self.vectors, term.function, term.dtype, self.get(term.args[0], term.dtype))
        count = 1 if term.function is Basic.FILL else len(term.args)
        args = [self.get(arg, dtype) for arg, dtype in zip(term.args[:count], term.wanted)]
        return self.vectors.apply(term.function, term.wanted[0], args)

    def emit(self) -> None:
        kernel, plan, vectors = self.kernel, self.kernel.plan, self.vectors
        kept: dict[tuple[int, DType], None] = {}
        for index, stage in sorted(kernel.stages.items()):
            term = plan.terms[index]
            if stage == self.stage and index in kernel.called:
                if failures.depends_on_layout(term.function, term.dtype):
                    vectors.require_clear_choice(term.dtype, *(self.get(arg, term.dtype) for arg in term.args))
                kept.update(
                    dict.fromkeys(pair for pair in zip(term.args, term.wanted) if not kernel.is_number(pair[0]))
                )
            elif stage == self.stage and index not in kernel.contracted.values():
                self.get(index, term.dtype)
                readers = [kernel.stages[n] for n in kernel.stages if index in plan.terms[n].args]
                readers += [kernel.last_stage] * (index in plan.results)
                kept.update({(index, term.dtype): None} if max(readers, default=0) > stage else {})
        for index, dtype in kept:
            vectors.store(self._in_scratch(index, dtype), self.get(index, dtype), dtype)
        if self.stage == kernel.last_stage:
            self._emit_results()

    def _emit_results(self) -> None:
        kernel, plan, vectors, shape = self.kernel, self.kernel.plan, self.vectors, self.kernel.shape
        stores = [(operand, self.get(n, plan.terms[n].dtype)) for operand, n in zip(shape.outputs, plan.outputs)]
        if isinstance(plan.end, Store):
            stores += [(shape.old + 1, self._load(shape.old))] if kernel.store_mode == job.UNDOES else []
            value = self.get(plan.last, plan.end.dtype)
            if plan.mask is None:
                stores.append((shape.old + 2, value))
            else:
                mask = self.get(plan.mask, plan.terms[plan.mask].dtype)
                vectors.store_where(self._element(shape.old + 2), value, mask)
        elif plan.end is not None:
            dtype = plan.end.dtype
            vectors.store(self._in_tile(kernel.starts[shape.count], 0, dtype), self.get(plan.last, dtype), dtype)
        for operand, value in stores:
            vectors.store(self._element(operand), value, kernel.dtypes[operand])
