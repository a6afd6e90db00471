"""Rules for functions that NumPy builds from others in Python, step for step as it does."""

from typing import Any

from pijit.arrays.originals import np
from pijit.capture.numpy import arguments, elementwise, reductions, routines, scalars, shapes, small
from pijit.capture.numpy.elementwise import FLOAT64
from pijit.capture.numpy.functions import inlined
from pijit.capture.numpy.functions.registry import MaybeValue, by_name
from pijit.capture.numpy.shapes import Array
from pijit.capture.objects import conversions, ndarrays, numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython.originals import itertools, math, operator
from pijit.graph import forms, kinds
from pijit.graph.nodes import Value


def _tolerance(cx: Interpreter, value: MaybeValue, default: float) -> Value:
    node = cx.node(value or cx.const(default))
    if node.kind not in (kinds.INT, kinds.FLOAT):
        raise Opaque("such a tolerance")
    real = numbers.as_float(cx, node)
    for relation, limit in (("<", math.inf), (">", -math.inf)):
        cx.guard(numbers.compare(cx, relation, real, cx.const(limit)))
    return real


def _double(cx: Interpreter, value: Value) -> Value:
    given = elementwise.operand(cx, value)
    if isinstance(given, Array) and given.dtype == FLOAT64 and given.rank:
        return value
    if isinstance(given, Array) or given.kind not in (kinds.INT, kinds.FLOAT, scalars.FLOAT64):
        raise Opaque("the closeness of what is not float64")
    return scalars.typed(cx, conversions.convert(cx, given, FLOAT64), scalars.FLOAT64)


def _closeness(cx: Interpreter, a: Value, b: Value, rtol: MaybeValue, atol: MaybeValue) -> Value:
    def apply(ufunc: np.ufunc, *values: Value) -> Value:
        return elementwise.apply(cx, ufunc, *values)

    x, y = _double(cx, a), _double(cx, b)
    bound = apply(np.add, _tolerance(cx, atol, 1e-8), apply(np.multiply, _tolerance(cx, rtol, 1e-5), apply(np.abs, y)))
    is_near = apply(np.less_equal, apply(np.abs, apply(np.subtract, x, y)), bound)
    return apply(np.bitwise_or, apply(np.bitwise_and, is_near, apply(np.isfinite, y)), apply(np.equal, x, y))


@by_name("isclose")
def _isclose(cx: Interpreter, a: Value, b: Value, rtol: MaybeValue = None, atol: MaybeValue = None) -> Value:
    close = _closeness(cx, a, b, rtol, atol)
    return shapes.viewed(cx, close) if ndarrays.is_array(cx, close) else close


@by_name("allclose")
def _allclose(cx: Interpreter, a: Value, b: Value, rtol: MaybeValue = None, atol: MaybeValue = None) -> Value:
    close = _closeness(cx, a, b, rtol, atol)
    if ndarrays.is_array(cx, close):
        array = shapes.describe(cx, close)
        close = reductions.reduce(cx, np.logical_and, array, range(array.rank), False)
    return conversions.plain(cx, cx.node(close))


@by_name("cross")
def _cross(cx: Interpreter, a: Value, b: Value) -> MaybeValue:
    product = small.cross(cx, shapes.describe(cx, a), shapes.describe(cx, b))
    return product and shapes.viewed(cx, product)


@by_name("average")
def _average(cx: Interpreter, a: Value, axis: MaybeValue = None, **others: Value) -> Outcome | None:
    if others:
        return inlined.inline_if_it_pays(np.average, cx, a, axis or cx.none, **others)
    array = shapes.describe(cx, a)
    cx.guard(numbers.truth(cx, shapes.product(cx, array.sizes)))
    return reductions.mean(cx, array, arguments.axes(cx, axis, array.rank), False)


def _widths(cx: Interpreter, pad_width: Value, rank: int) -> list[tuple[int, ...]]:
    """One for all sides, a pair for all axes, or a pair for each."""
    parts = arguments.items(cx, pad_width)
    if all(numbers.kind_of(cx, cx.narrow(part, kinds.INT)) is kinds.INT for part in parts):
        pairs = [parts * 2 if len(parts) == 1 else parts] * rank
    else:
        pairs = [arguments.items(cx, part) for part in parts]
    found = [tuple(arguments.steady(cx, width, int) for width in pair) for pair in pairs]
    if len(found) != rank or any(len(pair) != 2 or min(pair) < 0 for pair in found):
        raise Opaque("such widths")
    return found


def _source(mode: str, low: int, high: int) -> tuple[slice, slice]:
    """What is copied before and after the elements along an axis of the result, counted from its two ends."""
    if mode == "edge":
        return slice(low, low + 1), slice(-high - 1, -high or None)
    if mode == "wrap":
        return slice(-high - low, -high or None), slice(low, low + high)
    skip = mode == "reflect"
    return slice(2 * low - 1 + skip, low - 1 + skip, -1), slice(-high - 1 - skip, -2 * high - 1 - skip, -1)


@by_name("pad")
def _pad(
    cx: Interpreter, array: Value, pad_width: Value, mode: MaybeValue = None, *, constant_values: MaybeValue = None
) -> MaybeValue:
    """Build the padded array. Nothing else has the result while it is filled, so that counts as no write."""
    inner, how = shapes.describe(cx, array), "constant" if mode is None else arguments.text(cx, mode)
    filler = cx.node(constant_values or cx.const(0))
    is_plain = filler.kind is kinds.INT and filler.is_const and 0 <= filler.attr < 128
    if how not in ("constant", "edge", "wrap", "reflect", "symmetric") or (constant_values and how != "constant"):
        return None
    if not (inner.rank and (is_plain or (filler.kind is kinds.FLOAT and inner.dtype.kind == "f"))):
        return None
    widths, strides = _widths(cx, pad_width, inner.rank), shapes.layout(cx, inner).strides
    for outer, following in itertools.pairwise(strides):  # NumPy keeps Fortran's order
        cx.guard(numbers.compare(cx, ">=", outer, following))
    for size, pair in zip(inner.sizes, widths, strict=True):
        cx.guard(numbers.compare(cx, ">", size, cx.const(0 if how in ("constant", "edge") else max(pair))))
    sizes = [numbers.binary(cx, "+", size, cx.const(sum(pair))) for size, pair in zip(inner.sizes, widths)]
    guess = [size and size + sum(pair) for size, pair in zip(shapes.examples_of(cx, inner.sizes), widths)]
    shape = cx.virtual(forms.TUPLE, None, *sizes)
    padded = routines.call(cx, np.empty, [shape, cx.const(inner.dtype)], routines.sample(inner), shape=guess)
    inside = [slice(low, -high or None) for low, high in widths]

    def key(axis: int, part: slice) -> Value:
        return cx.virtual(forms.TUPLE, None, *map(cx.const, (*[slice(None)] * axis, part, *inside[axis + 1 :])))

    routines.call(cx, operator.setitem, [padded, key(0, inside[0]), array], None)
    for axis, (low, high) in enumerate(widths):
        for width, part, source in zip((low, high), (slice(low), slice(-high, None)), _source(how, low, high)):
            value: Any = filler
            if width and how != "constant":
                value = routines.call(cx, operator.getitem, [padded, key(axis, source)], routines.sample(inner))
            if width:
                routines.call(cx, operator.setitem, [padded, key(axis, part), value], None, may_warn=how == "constant")
    return padded
