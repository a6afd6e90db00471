"""Generates the loop that reduces many short runs in order, where calling NumPy's for each would cost more.

`fold(totals, source, count, step, length, stride)` takes into each of `count` totals the `length` elements that start
`step` bytes after those of the one before, and are `stride` bytes apart.
"""

from pijit.arrays.steps import Reduce, Term
from pijit.codegen.native import primitives
from pijit.codegen.native.function import Module, Value
from pijit.codegen.native.kernels.loops import Loops, address_of
from pijit.codegen.native.kernels.vectors import Vectors, is_direct
from pijit.cpython.originals import functools

_VECTOR_BYTES = 32  # the runs are few, so a wider vector would often not be filled
_PARAMS = [Value("i64", f"%{name}") for name in ("totals", "source", "count", "step", "length", "stride")]
_TOTALS, _SOURCE, _COUNT, _STEP, _LENGTH, _STRIDE = _PARAMS


class _Fold(Loops):
    def __init__(self, module: Module, step: Reduce, name: str) -> None:
        super().__init__(module)
        self.function, self.dtype = step.function, step.dtype
        width = _VECTOR_BYTES // step.dtype.itemsize
        wide, single = Vectors(self, width), Vectors(self, 1)
        places = [self.value("ptr", f"alloca {vectors.type(step.dtype, in_memory=True)}") for vectors in (wide, single)]
        is_dense = self.value("i1", f"icmp eq {_STEP}, {step.dtype.itemsize}")
        limit = primitives.select(self, is_dense, self.value("i64", f"and {_COUNT}, {-width}"), 0)
        self.loop(0, limit, width, functools.partial(self._emit_run, wide, places[0]))
        self.loop(limit, _COUNT, 1, functools.partial(self._emit_run, single, places[1]))
        self.end("ret i64 0")
        self.define(name, *_PARAMS)

    def _emit_run(self, vectors: Vectors, total: Value, index: Value) -> None:
        dtype, start = self.dtype, self.add(_SOURCE, self.times(index, _STEP))
        target = self.pointer(_TOTALS, self.times(index, dtype.itemsize))

        def take(position: Value) -> None:
            args = [vectors.load(at, dtype) for at in (total, self.pointer(start, self.times(position, _STRIDE)))]
            vectors.store(total, vectors.apply(self.function, dtype, args), dtype)

        vectors.store(total, vectors.load(target, dtype), dtype)
        self.loop(0, _LENGTH, 1, take)
        vectors.store(target, vectors.load(total, dtype), dtype)


def fold_for(module: Module, step: Reduce) -> Value | int:
    """Emit the loop that reduces, and return its address.

    The answer is 0 if there is a single result, or its function is no instruction.
    """
    if len(step.axes) == step.rank or not is_direct(Term(step.function, (), (step.dtype,), step.dtype)):
        return 0
    name = f"fold.{step.function.__name__}.{step.dtype.name}"
    if not any(part.startswith(f'define internal i64 @"{name}"') for part in module.parts):
        _Fold(module, step, name)
    return address_of(name)
