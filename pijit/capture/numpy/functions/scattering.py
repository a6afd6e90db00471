"""The rule for `np.add.at` and `np.subtract.at`, with a vector of indexes for each axis but perhaps the last."""

from pijit.arrays.originals import np
from pijit.arrays.steps import Scatter
from pijit.capture.numpy import arguments, elementwise, scalars, shapes
from pijit.capture.numpy.elementwise import FLOAT64, INT64
from pijit.capture.numpy.functions.registry import MaybeValue, rule
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import conversions, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.graph import array_ops, kinds, ops
from pijit.graph.nodes import Value

_INTEGERS = (kinds.INT, kinds.SCALARS[np.int64])
_NUMBERS = {FLOAT64: (*_INTEGERS, kinds.FLOAT, scalars.FLOAT64), INT64: _INTEGERS}  # that choose the target's loop


@rule(Family.FUNCTIONS, np.ufunc.at)
def _at(cx: Interpreter, ufunc: Value, a: Value, indices: Value, b: Value, /) -> MaybeValue:
    function, target, source = (
        builtins.constant(cx, ufunc, np.ufunc),
        shapes.describe(cx, a),
        elementwise.operand(cx, b),
    )
    if function not in (np.add, np.subtract) or cx.avoids(array_ops.SCATTER) or cx.failed(array_ops.SCATTER):
        return None
    keys = arguments.items(cx, indices) if virtuals.class_of(cx, cx.narrow(indices)) is tuple else (indices,)
    indexes = [shapes.describe(cx, key) for key in keys]
    if not indexes or any((index.dtype, index.rank) != (INT64, 1) for index in indexes):
        return None
    sizes = (indexes[0].sizes[0], *target.sizes[len(indexes) :])
    if target.dtype.kind not in "fiu" or target.rank - len(indexes) not in (0, 1) or cx.failed(array_ops.SAME_SIZE):
        return None
    if isinstance(source, Array):
        if (source.dtype, source.rank) != (target.dtype, len(sizes)):
            return None
        for own, wanted in zip(source.sizes, sizes, strict=True):
            shapes.require_same(cx, own, wanted)
        values = shapes.real(cx, source)
    elif source.kind in _NUMBERS.get(target.dtype, ()):
        values = conversions.convert(cx, source, target.dtype)
    else:
        return None
    for index in indexes:
        shapes.require_same(cx, index.sizes[0], sizes[0])
    operands = [shapes.real(cx, target), values, *(shapes.real(cx, index) for index in indexes)]
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, operands[0]))
    scatter = Scatter(target.dtype, function is np.subtract, len(sizes) == 2, isinstance(source, Array))
    shapes.emit(cx, array_ops.SCATTER, operands, scatter, None)
    return cx.none
