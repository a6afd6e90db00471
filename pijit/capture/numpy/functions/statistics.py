"""Rules for the reductions."""

from pijit.arrays.originals import np
from pijit.capture.numpy import arguments, elementwise, items, reductions, routines, scalars, shapes
from pijit.capture.numpy.functions import constructors
from pijit.capture.numpy.functions.registry import MaybeValue, by_name, rule
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import conversions, numbers
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import math
from pijit.graph import array_ops, forms, kinds
from pijit.graph.nodes import Value


def _array(cx: Interpreter, value: Value) -> Array:
    return shapes.describe(cx, constructors.as_array(cx, value))


def _of_number(cx: Interpreter, ufunc: np.ufunc, value: Value) -> MaybeValue:
    """Reduce one number, as code does that takes either that or an array."""
    value = items.sole(cx, value)
    kind = numbers.kind_of(cx, cx.narrow(value))
    if ufunc in (np.logical_or, np.logical_and) and (kind in (kinds.BOOL, kinds.FLOAT) or kind.test == "scalar"):
        return scalars.typed(cx, numbers.truth(cx, conversions.plain(cx, cx.node(value))), scalars.NP_BOOL)
    if ufunc in (np.maximum, np.minimum) and kind in (kinds.FLOAT, scalars.FLOAT64):
        return scalars.typed(cx, conversions.plain(cx, cx.node(value)), scalars.FLOAT64)
    return None


def _reduction(ufunc: np.ufunc) -> builtins.Rule:
    def run(
        cx: Interpreter, a: Value, axis: MaybeValue = None, *, dtype: MaybeValue = None, keepdims: MaybeValue = None
    ) -> MaybeValue:
        if (result := _of_number(cx, ufunc, a) if (axis, dtype, keepdims) == (None,) * 3 else None) is not None:
            return result
        array, wanted = _array(cx, a), arguments.dtype(cx, dtype)
        if dtype is not None and not (
            ufunc in (np.add, np.multiply) and np.can_cast(array.dtype, wanted or array.dtype)
        ):
            return None
        axes = arguments.axes(cx, axis, array.rank)
        return reductions.reduce(cx, ufunc, array, axes, arguments.flag(cx, keepdims), wanted)

    return run


_REDUCTIONS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max amax": np.maximum,
    "min amin": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
}
for _names, _function in _REDUCTIONS.items():
    by_name(*_names.split())(_reduction(_function))


@by_name("count_nonzero")
def _count_nonzero(cx: Interpreter, a: Value, axis: MaybeValue = None, *, keepdims: MaybeValue = None) -> MaybeValue:
    """Count the elements that are not zero."""
    if arguments.is_absent(cx, axis) and keepdims is None:
        return reductions.count_nonzero(cx, shapes.describe(cx, a))
    array = shapes.describe(cx, elementwise.apply(cx, np.not_equal, shapes.describe(cx, a).value, cx.const(0)))
    keeps = arguments.flag(cx, keepdims)
    if arguments.is_absent(cx, axis) and not keeps:
        return None
    return reductions.reduce(cx, np.add, array, arguments.axes(cx, axis, array.rank), keeps)


@rule(Family.FUNCTIONS, np.ufunc.reduce)
def _reduce(cx: Interpreter, ufunc: Value, a: Value, /, axis: MaybeValue = None, **named: Value) -> MaybeValue:
    function = builtins.constant(cx, ufunc, np.ufunc)
    if function not in _REDUCTIONS.values() or not named.keys() <= {"dtype", "keepdims"}:
        return None
    return _reduction(function)(cx, a, axis or cx.const(0), **named)  # type: ignore[return-value]


@rule(Family.FUNCTIONS, np.ufunc.accumulate)
def _accumulate(cx: Interpreter, ufunc: Value, a: Value, /, axis: MaybeValue = None) -> MaybeValue:
    function, array = builtins.constant(cx, ufunc, np.ufunc), shapes.describe(cx, a)
    if function not in _REDUCTIONS.values():
        return None
    along = arguments.axis(cx, axis or cx.const(0), array.rank)
    like, guess = (
        routines.tried(function.accumulate, routines.sample(array), along),
        shapes.examples_of(cx, array.sizes),
    )
    return routines.call(cx, np.ufunc.accumulate, [ufunc, a, cx.const(along)], like, may_warn=True, shape=guess)


@by_name("ptp")
def _ptp(cx: Interpreter, a: Value, axis: MaybeValue = None) -> Value:
    array = shapes.describe(cx, a)
    axes = arguments.axes(cx, axis, array.rank)
    extremes = [reductions.reduce(cx, ufunc, array, axes, False) for ufunc in (np.maximum, np.minimum)]
    return elementwise.apply(cx, np.subtract, *extremes)


@by_name("mean")
def _mean(cx: Interpreter, a: Value, axis: MaybeValue = None, *, keepdims: MaybeValue = None) -> Value:
    array = _array(cx, a)
    return reductions.mean(cx, array, arguments.axes(cx, axis, array.rank), arguments.flag(cx, keepdims))


@by_name("var")
def _var(
    cx: Interpreter, a: Value, axis: MaybeValue = None, *, ddof: MaybeValue = None, keepdims: MaybeValue = None
) -> Value:
    array, lost = _array(cx, a), arguments.integer(cx, ddof or cx.const(0))
    return reductions.variance(cx, array, arguments.axes(cx, axis, array.rank), arguments.flag(cx, keepdims), lost)


@by_name("std")
def _std(
    cx: Interpreter, a: Value, axis: MaybeValue = None, *, ddof: MaybeValue = None, keepdims: MaybeValue = None
) -> Value:
    return elementwise.apply(cx, np.sqrt, _var(cx, a, axis, ddof=ddof, keepdims=keepdims))


@rule(Family.FUNCTIONS, np.linalg.norm)
def _norm(
    cx: Interpreter, x: Value, ord: MaybeValue = None, axis: MaybeValue = None, keepdims: MaybeValue = None
) -> MaybeValue:
    array, keeps, given = _array(cx, x), arguments.flag(cx, keepdims), cx.node(ord or cx.none)
    order, is_whole = given.attr, axis is None or arguments.is_absent(cx, axis)
    if array.dtype.kind != "f" or not given.is_const or type(order) not in (type(None), int, float, str):
        return None
    if is_whole and (order is None or (order, array.rank) in ((2, 1), ("fro", 2))):
        return None if keeps else _length(cx, array)
    if order not in (None, 1, 2, math.inf) or (is_whole and array.rank != 1):
        return None
    along = 0 if axis is None or is_whole else arguments.axis(cx, axis, array.rank)
    is_euclidean = order in (None, 2)
    parts = elementwise.apply(cx, *((np.multiply, array.value) if is_euclidean else (np.absolute,)), array.value)
    ufunc = np.maximum if order == math.inf else np.add
    total = reductions.reduce(cx, ufunc, shapes.describe(cx, parts), range(along, along + 1), keeps)
    return elementwise.apply(cx, np.sqrt, total) if is_euclidean else total


def _length(cx: Interpreter, array: Array) -> Value:
    flat = array.value
    if array.rank != 1 or cx.shape(flat, forms.VIEW) is not None or cx.failed(array_ops.SAME_SIZE):
        flat = routines.call(cx, np.ndarray.ravel, [flat, cx.const("K")], routines.sample(array).ravel())
    return elementwise.apply(cx, np.sqrt, routines.matrix_product(cx, np.ndarray.dot, flat, flat))
