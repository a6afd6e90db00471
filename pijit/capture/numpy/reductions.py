"""Sums, extremes and the statistics that NumPy builds from them, step for step as it does."""

from collections.abc import Sequence

from numpy._core import multiarray

from pijit.arrays import abi, failures
from pijit.arrays.originals import np
from pijit.arrays.steps import Axis, DType, Input, Reduce
from pijit.capture.numpy import elementwise, routines, scalars, shapes, small
from pijit.capture.numpy.elementwise import FLOAT64
from pijit.capture.numpy.shapes import Array
from pijit.capture.objects import conversions, numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import array_ops, kinds
from pijit.graph.nodes import Value, ValueNode

INTP = np.dtype(np.intp)
_COUNT_NONZERO = vars(multiarray)["count_nonzero"]
_LEAST_COUNTED = 2000  # bools; from here on it pays to have NumPy count them, which it does without widening them


def reduce(
    cx: Interpreter, ufunc: np.ufunc, array: Array, axes: Sequence[int], keepdims: bool, dtype: DType | None = None
) -> ValueNode:
    dtype = dtype or ufunc.reduce(np.zeros(1, array.dtype)).dtype
    if array.dtype.kind == "c" and (ufunc is not np.add or dtype.kind != "c"):
        raise Opaque(f"{ufunc.__name__}.reduce of complex numbers")
    if not isinstance(axes, range) or _is_better_left(cx, ufunc, array, axes, dtype):
        return _by_numpy(cx, ufunc, array, tuple(axes), keepdims, dtype)
    if ufunc is np.add and dtype == FLOAT64 and not keepdims and (result := small.total(cx, array)) is not None:
        return result
    is_count = ufunc is np.add and (array.dtype.kind, dtype, len(axes), keepdims) == ("b", INTP, array.rank, False)
    if is_count and not small.is_pending(array.value) and _size_of_example(cx, array) >= _LEAST_COUNTED:
        count = numbers.as_int(cx, count_nonzero(cx, array))
        return scalars.typed(cx, count, shapes.kind_for(INTP, None))
    if ufunc.identity is None:
        for axis in axes:
            cx.guard(numbers.truth(cx, array.sizes[axis]))
    inputs = (Input(array.dtype, dtype, (Axis.SAME,) * array.rank),)
    step = Reduce(shapes.setting(cx), inputs, array.rank, dtype, ufunc, axes, keepdims)
    kind = shapes.kind_for(dtype, step.result_rank or None)
    node = shapes.emit(cx, array_ops.REDUCE, [shapes.operand(cx, array), *array.sizes], step, kind)
    if step.result_rank:
        shapes.hint_shape(cx, node, shapes.examples_of(cx, shapes.describe(cx, node).sizes))
    return node


def count_nonzero(cx: Interpreter, array: Array) -> ValueNode:
    """The type of the result depends on the release."""
    return routines.call(cx, _COUNT_NONZERO, [array.value], np.count_nonzero(np.zeros(1)))


def _size_of_example(cx: Interpreter, array: Array) -> int:
    return shapes.example_of(cx, shapes.product(cx, array.sizes)) or 0


def _is_better_left(cx: Interpreter, ufunc: np.ufunc, array: Array, axes: range, dtype: DType) -> bool:
    """Guess whether the result depends on NumPy's loops or its buffers, so that a kernel would refuse the work."""
    if failures.depends_on_layout(ufunc, dtype):
        return True
    if len(axes) < 2 or dtype.kind not in "fc" or ufunc not in (np.add, np.multiply):
        return False
    if _size_of_example(cx, array) <= abi.BUFFER_SIZE or not shapes.has_gaps_between_rows(cx, array.value):
        return False
    return cx.choose(numbers.compare(cx, ">", shapes.product(cx, array.sizes), cx.const(abi.BUFFER_SIZE)))


def _by_numpy(
    cx: Interpreter, ufunc: np.ufunc, array: Array, axes: tuple[int, ...], keepdims: bool, dtype: DType
) -> ValueNode:
    args = [cx.const(ufunc), array.value, *map(cx.const, (axes, dtype, None, keepdims))]
    like = ufunc.reduce(routines.sample(array), axes, dtype, keepdims=keepdims)
    sizes = enumerate(shapes.examples_of(cx, array.sizes))
    guess = [1 if axis in axes else size for axis, size in sizes if keepdims or axis not in axes]
    return routines.call(cx, np.ufunc.reduce, args, like, may_warn=True, shape=guess)


def _per_item(cx: Interpreter, total: ValueNode, count: ValueNode) -> Value:
    """Divide a total by its count. The count is a NumPy integer, so float32 is divided as float64 and rounded again."""
    cx.guard(numbers.compare(cx, ">", count, cx.const(0)))
    quotient = elementwise.apply(cx, np.true_divide, total, scalars.typed(cx, count, kinds.SCALARS[np.int64]))
    if conversions.is_scalar(total):
        return scalars.typed(cx, conversions.convert(cx, cx.node(quotient), total.kind.detail), total.kind)
    dtype, array = total.kind.detail[0].detail, shapes.describe(cx, quotient)
    return quotient if array.dtype == dtype else elementwise.cast(cx, array, dtype)


def _count(cx: Interpreter, array: Array, axes: Sequence[int]) -> ValueNode:
    return shapes.product(cx, tuple(array.sizes[axis] for axis in axes))


def mean(cx: Interpreter, array: Array, axes: Sequence[int], keepdims: bool) -> Value:
    total = reduce(cx, np.add, array, axes, keepdims, FLOAT64 if array.dtype.kind in "biu" else None)
    return _per_item(cx, total, _count(cx, array, axes))


def variance(cx: Interpreter, array: Array, axes: Sequence[int], keepdims: bool, ddof: ValueNode) -> Value:
    if array.dtype.kind == "c":
        raise Opaque("the variance of complex numbers")
    deviations = elementwise.apply(cx, np.subtract, array.value, mean(cx, array, axes, len(axes) < array.rank))
    squares = shapes.describe(cx, elementwise.apply(cx, np.square, deviations))
    freedom = cx.node(numbers.binary(cx, "-", _count(cx, array, axes), ddof))
    return _per_item(cx, reduce(cx, np.add, squares, axes, keepdims), freedom)
