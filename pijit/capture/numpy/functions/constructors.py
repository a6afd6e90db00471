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
def _empty_like(cx: Interpreter, prototype: Value, /, dtype: MaybeValue = None) -> Value:
    array = shapes.describe(cx, prototype)
    wanted, guess = arguments.dtype(cx, dtype) or array.dtype, shapes.examples_of(cx, array.sizes)
    like = routines.sample(array._replace(dtype=wanted))
    return routines.call(cx, abi.implementation(np.empty_like), [prototype, cx.const(wanted)], like, shape=guess)


@_constructor(np.arange)
def _arange(cx: Interpreter, first: Value, /, *others: Value, dtype: MaybeValue = None) -> MaybeValue:
    bounds = [cx.node(bound) for bound in (first, *others)]
    if len(bounds) > 3 or not all(bound.kind in (INT, FLOAT) for bound in bounds):
        return None
    wanted = arguments.dtype(cx, dtype) or np.result_type(*(bound.kind.cls for bound in bounds))
    if wanted.char not in "ld":  # the bounds would be cast, perhaps with a warning
        return None
    given = [*[cx.const(0)] * (len(bounds) == 1), *bounds, *[cx.const(1)] * (len(bounds) < 3), cx.const(wanted)]
    guess = [shapes.example_of(cx, bounds[0]) if len(bounds) == 1 else None]
    return routines.call(cx, np.arange, given, np.zeros(1, wanted), shape=guess)


@_constructor(np.linspace)
def _linspace(
    cx: Interpreter, start: Value, stop: Value, num: MaybeValue = None, endpoint: MaybeValue = None
) -> MaybeValue:
    if not all(numbers.kind_of(cx, cx.narrow(end)) in (INT, FLOAT) for end in (start, stop)):
        return None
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


def _of_sequence(cx: Interpreter, sequence: Value, wanted: DType | None) -> MaybeValue:
    if virtuals.class_of(cx, sequence) not in (list, tuple):
        return None
    like = routines.tried(np.array, routines.nested_sample(cx, sequence))
    items = sequences.known_items(cx, sequence)
    if items == () and wanted is None:  # mostly from a comprehension that is never empty, whose rank this would blur
        return None
    if items and like.ndim == 1 and small.suits(wanted or like.dtype, (cx.const(len(items)),)):
        return small.make(cx, [conversions.convert(cx, cx.node(item), FLOAT64) for item in items])
    if not np.can_cast(like.dtype, wanted or like.dtype):
        return None
    if wanted is None:
        return routines.call(cx, np.array, [sequence], like, may_warn=True)
    return routines.call(cx, np.array, [sequence, cx.const(wanted)], like.astype(wanted), may_warn=True)


def as_array(cx: Interpreter, value: Value) -> Value:
    """What NumPy's functions make of a list or tuple; anything else as it is."""
    return _of_sequence(cx, cx.narrow(value), None) or value


@_constructor(np.array)
def _array(cx: Interpreter, source: Value, /, dtype: MaybeValue = None) -> MaybeValue:
    narrowed, wanted = cx.narrow(source), arguments.dtype(cx, dtype)
    if not ndarrays.is_array(cx, narrowed):
        return _of_sequence(cx, narrowed, wanted)
    array = shapes.describe(cx, narrowed)
    return copied(cx, array, wanted or array.dtype)


_constructor(np.copy)(lambda cx, a: _array(cx, a))


@_constructor(np.asarray, np.asanyarray)
def _asarray(cx: Interpreter, a: Value, /, dtype: MaybeValue = None) -> MaybeValue:
    own = shapes.describe(cx, a).dtype if ndarrays.is_array(cx, cx.narrow(a)) else None
    return a if own is not None and (arguments.dtype(cx, dtype) or own) == own else _array(cx, a, dtype)


def _scalar_type(kind: kinds.Kind) -> builtins.Rule:
    def run(cx: Interpreter, value: Value, /) -> ValueNode | None:
        if _own_dtype(cx, value) is None:
            return None
        return scalars.typed(cx, conversions.convert(cx, cx.node(value), kind.detail), kind)

    return run


for _cls, _kind in kinds.SCALARS.items():
    _constructor(_cls)(_scalar_type(_kind))
