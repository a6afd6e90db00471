"""Rules for the functions that make arrays, and of the scalar types."""

from typing import Any

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.arrays.steps import DType
from pijit.capture.numpy import arguments, elementwise, routines, scalars, shapes, small
from pijit.capture.numpy.elementwise import FLOAT64
from pijit.capture.numpy.functions.registry import MaybeValue, rule
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import conversions, ndarrays, numbers, sequences, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython.originals import functools, operator
from pijit.graph import forms, kinds
from pijit.graph.kinds import BOOL, FLOAT, INT
from pijit.graph.nodes import Value, ValueNode

_constructor = functools.partial(rule, Family.CONSTRUCTORS)


def _filled(cx: Interpreter, value: Value, dtype: DType, sizes: shapes.Sizes) -> Value:
    if small.suits(dtype, sizes):
        return small.make(cx, [conversions.convert(cx, cx.node(value), dtype)] * sizes[0].attr)
    return elementwise.fill(cx, value, dtype, sizes)


def _allocating(function: Any) -> builtins.Rule:
    """Make the rule for a function that only allocates. NumPy's own `zeros` does not touch the memory."""

    def run(cx: Interpreter, shape: Value, dtype: MaybeValue = None) -> Value:
        sizes, wanted = arguments.sizes(cx, shape), arguments.dtype(cx, dtype) or FLOAT64
        if small.suits(wanted, sizes):
            return _filled(cx, cx.const(0.0), wanted, sizes)
        count = shapes.product(cx, sizes).attr if 0 < len(sizes) <= 2 and all(size.is_const for size in sizes) else 0
        if wanted == FLOAT64 and 0 < count <= small.MOST_PACKED:
            zeros = small.packed(cx, [cx.const(0.0)] * count, tuple(size.attr for size in sizes))
            if zeros is not None:
                return zeros
        args: list[Value] = [cx.virtual(forms.TUPLE, None, *sizes), cx.const(wanted)]
        guess = shapes.examples_of(cx, sizes)
        return routines.call(cx, function, args, np.zeros((1,) * len(sizes), wanted), shape=guess)

    return run


for _function in (np.zeros, np.empty):
    _constructor(_function)(_allocating(_function))


@_constructor(np.ones)
def _ones(cx: Interpreter, shape: Value, dtype: MaybeValue = None) -> Value:
    return _filled(cx, cx.const(1), arguments.dtype(cx, dtype) or FLOAT64, arguments.sizes(cx, shape))


def _own_dtype(cx: Interpreter, value: Value) -> DType | None:
    """Return the dtype that NumPy gives to this number; None for anything else."""
    kind = numbers.kind_of(cx, cx.narrow(value))
    return np.dtype(kind.cls) if kind in (BOOL, INT, FLOAT) or kind.test == "scalar" else None


@_constructor(np.full)
def _full(cx: Interpreter, shape: Value, fill_value: Value, dtype: MaybeValue = None) -> MaybeValue:
    own = _own_dtype(cx, fill_value)
    return own and _filled(cx, fill_value, arguments.dtype(cx, dtype) or own, arguments.sizes(cx, shape))


@_constructor(np.full_like)
def _full_like(cx: Interpreter, a: Value, fill_value: Value, dtype: MaybeValue = None) -> Value:
    array = shapes.describe(cx, a)
    return elementwise.fill(cx, fill_value, arguments.dtype(cx, dtype) or array.dtype, array.sizes, array)


_constructor(np.zeros_like)(lambda cx, a, dtype=None: _full_like(cx, a, cx.const(0), dtype))
_constructor(np.ones_like)(lambda cx, a, dtype=None: _full_like(cx, a, cx.const(1), dtype))


@_constructor(np.empty_like)
def _empty_like(cx: Interpreter, prototype: Value, /, dtype: MaybeValue = None, *, shape: MaybeValue = None) -> Value:
    array = shapes.describe(cx, prototype)
    made, args = array._replace(dtype=arguments.dtype(cx, dtype) or array.dtype), list[Value]()
    if shape is not None and not arguments.is_absent(cx, shape):
        made = made._replace(sizes=arguments.sizes(cx, shape))
        args = [cx.const("K"), cx.const(True), cx.virtual(forms.TUPLE, None, *made.sizes)]
    function, guess = abi.implementation(np.empty_like), shapes.examples_of(cx, made.sizes)
    return routines.call(cx, function, [prototype, cx.const(made.dtype), *args], routines.sample(made), shape=guess)


@_constructor(np.arange)
def _arange(cx: Interpreter, first: Value, /, *others: Value, dtype: MaybeValue = None) -> MaybeValue:
    bounds = [cx.node(bound) for bound in (first, *others)]
    if len(bounds) > 3 or not all(bound.kind in (INT, FLOAT) for bound in bounds):
        return None
    wanted = arguments.dtype(cx, dtype) or np.result_type(*(bound.kind.cls for bound in bounds))
    if wanted.type not in (np.int64, np.float64):  # the bounds would be cast, perhaps with a warning
        return None
    given = [*[cx.const(0)] * (len(bounds) == 1), *bounds, *[cx.const(1)] * (len(bounds) < 3), cx.const(wanted)]
    guess = [shapes.example_of(cx, bounds[0]) if len(bounds) == 1 else None]
    return routines.call(cx, np.arange, given, np.zeros(1, wanted), shape=guess)


@_constructor(np.linspace)
def _linspace(
    cx: Interpreter, start: Value, stop: Value, num: MaybeValue = None, endpoint: MaybeValue = None
) -> MaybeValue:
    if not all(numbers.kind_of(cx, cx.narrow(end)) in (INT, FLOAT, scalars.FLOAT64) for end in (start, stop)):
        return None
    start, stop = (conversions.plain(cx, cx.node(end)) for end in (start, stop))
    count, is_closed = arguments.integer(cx, num or cx.const(50)), arguments.flag(cx, endpoint, True)
    gaps = cx.node(numbers.binary(cx, "-", count, cx.const(int(is_closed))))
    cx.guard(numbers.compare(cx, ">", gaps, cx.const(0)))
    low, high = (scalars.typed(cx, numbers.as_float(cx, end), scalars.FLOAT64) for end in (start, stop))
    step = scalars.binary(cx, "/", scalars.binary(cx, "-", high, low), gaps)
    cx.guard(numbers.truth(cx, conversions.plain(cx, step)))
    positions = _arange(cx, count, dtype=cx.const(FLOAT64))
    if positions is None:
        return None
    points = elementwise.apply(cx, np.add, elementwise.apply(cx, np.multiply, positions, step), low)
    if is_closed:
        points = elementwise.where(cx, elementwise.apply(cx, np.equal, positions, gaps), high, points)
    return shapes.viewed(cx, points) if np.linspace(0, 1, 2).base is not None else points


@_constructor(np.eye)
def _eye(cx: Interpreter, size: Value, /, *, dtype: MaybeValue = None) -> Value:
    """Build an identity matrix.

    Like NumPy it touches only the diagonal. Nothing else has the result yet, so that counts as no write.
    """
    (count,) = arguments.sizes(cx, arguments.integer(cx, size))
    like = np.zeros((1, 1), arguments.dtype(cx, dtype) or FLOAT64)
    if like.dtype == FLOAT64 and count.is_const and 0 < count.attr**2 <= small.MOST_PACKED:
        cells = [cx.const(float(cell % (count.attr + 1) == 0)) for cell in range(count.attr**2)]
        if (packed := small.packed(cx, cells, (count.attr,) * 2)) is not None:
            return packed
    args: list[Value] = [cx.virtual(forms.TUPLE, None, count, count), cx.const(like.dtype)]
    matrix = routines.call(cx, np.zeros, args, like, shape=shapes.examples_of(cx, (count, count)))
    flat = routines.call(cx, np.ndarray.ravel, [matrix], like.ravel())
    diagonal = cx.virtual(forms.SLICE, None, cx.none, cx.none, numbers.binary(cx, "+", count, cx.const(1)))
    routines.call(cx, operator.setitem, [flat, diagonal, cx.const(1)], None)
    return matrix


_constructor(np.identity)(lambda cx, n, dtype=None: _eye(cx, n, dtype=dtype))


def copied(cx: Interpreter, array: Array, dtype: DType) -> Value:
    shape = cx.shape(array.value, forms.SMALL_ARRAY)
    if shape is not None and dtype == FLOAT64:
        return small.make(cx, [cx.node(field) for field in shape.fields])
    return elementwise.cast(cx, array, dtype)


def _packed(cx: Interpreter, sequence: Value, sizes: tuple[int, ...]) -> MaybeValue:
    """Make an array of float64 from a display of real numbers, or from one of such rows."""
    items: list[Value] = [sequence]
    for _ in sizes:
        rows = [sequences.known_items(cx, cx.narrow(item)) for item in items]
        if None in rows:
            return None
        items = [item for row in rows for item in row or ()]
    if not 0 < len(items) <= small.MOST_PACKED or len(sizes) > 2 or any(_own_dtype(cx, item) is None for item in items):
        return None
    return small.packed(cx, [conversions.convert(cx, cx.node(item), FLOAT64) for item in items], sizes)


def _of_sequence(cx: Interpreter, sequence: Value, wanted: DType | None) -> MaybeValue:
    if virtuals.class_of(cx, sequence) not in (list, tuple):
        return None
    like = routines.tried(np.array, routines.nested_sample(cx, sequence))
    items = sequences.known_items(cx, sequence)
    if items == () and wanted is None:  # mostly from a comprehension that is never empty, whose rank this would blur
        return None
    if items and like.ndim == 1 and small.suits(wanted or like.dtype, (cx.const(len(items)),)):
        return small.make(cx, [conversions.convert(cx, cx.node(item), FLOAT64) for item in items])
    if (wanted or like.dtype) == FLOAT64 and (packed := _packed(cx, sequence, like.shape)) is not None:
        return packed
    if not np.can_cast(like.dtype, wanted or like.dtype):
        return None
    if wanted is None:
        return routines.call(cx, np.array, [sequence], like, may_warn=True)
    return routines.call(cx, np.array, [sequence, cx.const(wanted)], like.astype(wanted), may_warn=True)


def as_array(cx: Interpreter, value: Value) -> Value:
    """What NumPy's functions make of a list or tuple; anything else as it is."""
    return _of_sequence(cx, cx.narrow(value), None) or value


def _converted(cx: Interpreter, source: Value, dtype: MaybeValue, copies: bool, is_c_order: bool = False) -> MaybeValue:
    narrowed, wanted = cx.narrow(source), arguments.dtype(cx, dtype)
    if (own := _own_dtype(cx, narrowed)) is not None:
        if numbers.kind_of(cx, narrowed) is INT:
            conversions.fitted(cx, cx.node(narrowed), own)
        if not np.can_cast(own, wanted or own):
            return None
        return routines.call(cx, np.array, [narrowed, cx.const(wanted or own)], np.zeros((), wanted or own))
    if not ndarrays.is_array(cx, narrowed):
        return None if is_c_order else _of_sequence(cx, narrowed, wanted)
    array = shapes.describe(cx, narrowed)
    if copies or (wanted or array.dtype) != array.dtype:
        return None if is_c_order and array.rank != 1 else copied(cx, array, wanted or array.dtype)
    if is_c_order and not cx.shape(narrowed, forms.SMALL_ARRAY):
        guess = shapes.examples_of(cx, array.sizes)
        return routines.call(cx, np.ascontiguousarray, [source], routines.sample(array), shape=guess) if guess else None
    return source


def as_any_array(cx: Interpreter, value: Value) -> Value:
    if (array := _converted(cx, value, None, copies=False)) is None:
        raise Opaque("making an array of this")
    return array


def _order(cx: Interpreter, order: MaybeValue) -> str:
    return "K" if order is None or arguments.is_absent(cx, order) else arguments.text(cx, order)


@_constructor(np.array)
def _array(
    cx: Interpreter,
    source: Value,
    /,
    dtype: MaybeValue = None,
    *,
    copy: MaybeValue = None,
    order: MaybeValue = None,
    subok: MaybeValue = None,
    ndmin: MaybeValue = None,
) -> MaybeValue:
    copies = copy is None or not arguments.is_absent(cx, copy)
    if (copies and not arguments.flag(cx, copy, True)) or _order(cx, order) not in ("K", "C"):
        return None
    arguments.flag(cx, subok)
    least = 0 if ndmin is None else arguments.steady(cx, ndmin, int)
    if least == 1 and (own := _own_dtype(cx, source)) is not None and order is None:
        wanted = arguments.dtype(cx, dtype) or own
        if np.can_cast(own, wanted):
            if numbers.kind_of(cx, cx.narrow(source)) is INT:
                conversions.fitted(cx, cx.node(source), own)
            args, named = [source, cx.const(wanted)], {"ndmin": cx.const(1)}
            return routines.call(cx, np.array, args, np.zeros(1, wanted), shape=[1], named=named)
    if least < 0 or (least and not ndarrays.is_array(cx, cx.narrow(source))):
        return None
    array = _converted(cx, source, dtype, copies, _order(cx, order) == "C")
    if array is None or not least or (found := shapes.describe(cx, array)).rank >= least:
        return array
    return shapes.reshaped(cx, found, (*[cx.const(1)] * (least - found.rank), *found.sizes)) if found.rank else None


@_constructor(np.asarray, np.asanyarray)
def _asarray(cx: Interpreter, a: Value, /, dtype: MaybeValue = None, order: MaybeValue = None) -> MaybeValue:
    return _converted(cx, a, dtype, False, _order(cx, order) == "C") if _order(cx, order) in ("K", "C") else None


@_constructor(np.ascontiguousarray)
def _ascontiguousarray(cx: Interpreter, a: Value, /, dtype: MaybeValue = None) -> MaybeValue:
    return _converted(cx, a, dtype, False, True) if shapes.describe(cx, a).rank else None


@rule(Family.OPERATORS, np.ndarray.__array_wrap__)
def _array_wrap(cx: Interpreter, model: Value, result: Value, /) -> MaybeValue:
    return result if shapes.describe(cx, model) and shapes.describe(cx, result).rank else None


def _scalar_type(kind: kinds.Kind) -> builtins.Rule:
    def run(cx: Interpreter, value: Value, /) -> ValueNode | None:
        if _own_dtype(cx, value) is None:
            return None
        return scalars.typed(cx, conversions.convert(cx, cx.node(value), kind.detail), kind)

    return run


for _cls, _kind in kinds.SCALARS.items():
    _constructor(_cls)(_scalar_type(_kind))
