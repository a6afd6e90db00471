"""Generates the loop that reduces many short runs in order, where calling NumPy's for each would cost more.

`fold(totals, source, count, step, length, stride)` takes into each of `count` totals the `length` elements that start
`step` bytes after those of the one before, and are `stride` bytes apart.
"""

from pijit.arrays.originals import np
from pijit.arrays.steps import Reduce, Term
from pijit.codegen.native import primitives
from pijit.codegen.native.function import Module, Value, as_value
from pijit.codegen.native.kernels.loops import Loops, address_of
from pijit.codegen.native.kernels.vectors import Vectors, is_direct
from pijit.cpython.originals import functools

_VECTOR_BYTES = 32  # the runs are few, so a wider vector would often not be filled
_CHAINS = 4  # vectors that are multiplied side by side, since each product has to wait long for the last
_PARAMS = [Value("i64", f"%{name}") for name in ("totals", "source", "count", "step", "length", "stride")]
_TOTALS, _SOURCE, _COUNT, _STEP, _LENGTH, _STRIDE = _PARAMS


class _Fold(Loops):
    def __init__(self, module: Module, step: Reduce, name: str) -> None:
        super().__init__(module)
        self.function, self.dtype = step.function, step.dtype
        width = _VECTOR_BYTES // step.dtype.itemsize
        is_slow = step.function is np.multiply and step.dtype.kind in "iu" and step.dtype.itemsize == 8
        loops = [Vectors(self, lanes) for lanes in (*[_CHAINS * width] * is_slow, width, 1)]
        places = [self.value("ptr", f"alloca {vectors.type(step.dtype, in_memory=True)}") for vectors in loops]
        is_dense, start = self.value("i1", f"icmp eq {_STEP}, {step.dtype.itemsize}"), as_value(0)
        for vectors, place in zip(loops, places, strict=True):
            whole = self.value("i64", f"and {_COUNT}, {-vectors.width}")
            stop = primitives.select(self, is_dense, whole, 0) if vectors.width > 1 else _COUNT
            self.loop(start, stop, vectors.width, functools.partial(self._emit_run, vectors, place))
            start = stop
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
    _Fold(module, step, name)
    return address_of(name)
