"""Rules for what scans, reshapes and joins arrays, which is mostly left to NumPy's own routines."""

from collections.abc import Sequence
from typing import Any

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.arrays.views import AT, NEW_AXIS, WHOLE, Index
from pijit.capture.numpy import arguments, indexing, routines, shapes, small
from pijit.capture.numpy.functions import constructors
from pijit.capture.numpy.functions.registry import MaybeValue, by_name, rule
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import ndarrays, numbers, sequences, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Value


def _along_axis(method: Any, may_warn: bool) -> builtins.Rule:
    def run(cx: Interpreter, a: Value, axis: MaybeValue = None) -> Value:
        a = constructors.as_array(cx, a)
        array = shapes.describe(cx, a)
        along = None if axis is None or arguments.is_absent(cx, axis) else arguments.axis(cx, axis, array.rank)
        like = routines.tried(method, routines.sample(array), along)
        return routines.call(cx, method, [a, cx.const(along)], like, may_warn)

    return run


for _name in ("argmax", "argmin", "cumsum", "cumprod"):
    by_name(_name)(_along_axis(getattr(np.ndarray, _name), may_warn=_name.startswith("cum")))


@rule(Family.OPERATORS, np.ndarray.reshape)
def _reshape(cx: Interpreter, a: Value, first: Value, /, *others: Value) -> Value:
    array = shapes.describe(cx, a)
    vector = cx.shape(first, forms.INTEGERS)
    given = (first, *others) if others else vector.fields if vector else arguments.items(cx, first)
    sizes = tuple(arguments.integer(cx, item) for item in given)
    if (view := shapes.reshaped(cx, array, sizes)) is not None:
        return view
    like = np.zeros((1,) * len(sizes), array.dtype)
    known = [None if size is None or size < 0 else size for size in shapes.examples_of(cx, sizes)]
    return routines.call(cx, np.ndarray.reshape, [a, cx.virtual(forms.TUPLE, None, *sizes)], like, shape=known)


by_name("reshape", method=False)(lambda cx, a, shape, /: _reshape(cx, a, shape))


def _flattening(method: Any) -> builtins.Rule:
    def run(cx: Interpreter, a: Value, /, order: MaybeValue = None) -> MaybeValue:
        array = shapes.describe(cx, a)
        if order is not None and arguments.text(cx, order) not in ("C", "F", "A", "K"):
            return None
        is_view = method is np.ndarray.ravel and (order is None or arguments.text(cx, order) in "CK")
        if is_view and (view := shapes.reshaped(cx, array, (cx.const(-1),))) is not None:
            return view
        guess = [shapes.example_of(cx, shapes.product(cx, array.sizes))]
        return routines.call(cx, method, [a, *filter(None, [order])], routines.sample(array).ravel(), shape=guess)

    return run


for _name in ("ravel", "flatten"):
    by_name(_name)(_flattening(getattr(np.ndarray, _name)))


@rule(Family.OPERATORS, np.ndarray.transpose)
def _transpose(cx: Interpreter, a: Value, /, *order: Value) -> MaybeValue:
    array = shapes.describe(cx, a)
    if len(order) == 1 and arguments.is_absent(cx, order[0]):
        order = ()
    given = arguments.items(cx, order[0]) if len(order) == 1 else order
    axes = tuple(arguments.axis(cx, item, array.rank) for item in given)
    return indexing.transposed(cx, array, axes or None) if not order or sorted(axes) == [*range(array.rank)] else None


@by_name("swapaxes")
def _swapaxes(cx: Interpreter, a: Value, first: Value, second: Value, /) -> Value:
    array = shapes.describe(cx, a)
    i, j = arguments.axis(cx, first, array.rank), arguments.axis(cx, second, array.rank)
    return indexing.transposed(cx, array, tuple({i: j, j: i}.get(axis, axis) for axis in range(array.rank)))


@by_name("expand_dims")
def _expand_dims(cx: Interpreter, a: Value, axis: Value) -> MaybeValue:
    """Add axes by reshaping, which gives them other strides than indexing does."""
    array, given = shapes.describe(cx, a), arguments.items(cx, axis)
    rank, sizes = array.rank + len(given), iter(array.sizes)
    added = {arguments.axis(cx, item, rank) for item in given}
    if len(added) < len(given) or not rank:
        return None
    return _reshape(cx, a, *(cx.const(1) if at in added else next(sizes) for at in range(rank)))


@rule(Family.OPERATORS, np.ndarray.squeeze)
def _squeeze(cx: Interpreter, a: Value, /, axis: MaybeValue = None) -> MaybeValue:
    array = shapes.describe(cx, a)
    if cx.failed(ops.GUARD):
        return None
    if axis is None or arguments.is_absent(cx, axis):
        dropped = [at for at, size in enumerate(shapes.examples_of(cx, array.sizes)) if size == 1]
        judged: Sequence[int] = range(array.rank)
    else:
        dropped = [*(judged := arguments.axes(cx, axis, array.rank))]
    if len(dropped) == array.rank or 0 in shapes.examples_of(cx, array.sizes):
        return None
    for at in judged:
        cx.guard(numbers.compare(cx, "==", array.sizes[at], cx.const(1)), at in dropped)
    pattern = tuple(AT if at in dropped else WHOLE for at in range(array.rank))
    return shapes.view(cx, array, Index(pattern), *[cx.const(0)] * len(dropped)) if dropped else a


def _joined(cx: Interpreter, parts: list[Value], axis: int) -> Value:
    arrays = [shapes.describe(cx, part) for part in parts]
    if (packed := small.joined(cx, arrays)) is not None:
        return packed
    samples = [*map(routines.sample, arrays)]
    function = abi.implementation(np.concatenate)
    like = routines.tried(function, samples, axis)
    return routines.call(cx, function, [cx.virtual(forms.TUPLE, None, *parts), cx.const(axis)], like, may_warn=True)


def _parts(cx: Interpreter, sequence: Value) -> list[Array]:
    if ndarrays.is_array(cx, cx.narrow(sequence)) or not (items := arguments.items(cx, sequence)):
        raise Opaque("joining such a sequence")
    return [shapes.describe(cx, constructors.as_array(cx, item)) for item in items]


def _widened(cx: Interpreter, array: Array, axis: int) -> Value:
    return shapes.view(cx, array, Index((*[WHOLE] * axis, NEW_AXIS)))


def _is_long_list(cx: Interpreter, sequence: Value) -> bool:
    """Whether it is a real list of which no length is to be guessed, as when a loop has filled it."""
    if numbers.kind_of(cx, cx.narrow(sequence)) is not kinds.LIST:
        return False
    lengths = cx.hints.lengths(cx.node(sequence), list)
    return len(lengths) != 1 or not 0 < max(lengths) <= sequences.LONGEST_VIRTUAL or cx.failed(ops.GUARD)


@by_name("concatenate")
def _concatenate(cx: Interpreter, sequence: Value, /, axis: MaybeValue = None) -> Value:
    if _is_long_list(cx, sequence):
        function, along = abi.implementation(np.concatenate), cx.const(arguments.steady(cx, axis or cx.const(0), int))
        like = routines.tried(function, routines.nested_sample(cx, sequence), along.attr)
        return routines.call(cx, function, [sequence, along], like)
    parts = _parts(cx, sequence)
    return _joined(cx, [part.value for part in parts], arguments.axis(cx, axis or cx.const(0), parts[0].rank))


@by_name("stack")
def _stack(cx: Interpreter, arrays: Value, axis: MaybeValue = None) -> MaybeValue:
    parts = _parts(cx, arrays)
    along = arguments.axis(cx, axis or cx.const(0), parts[0].rank + 1)
    if any(part.rank != parts[0].rank for part in parts):
        return None
    return _joined(cx, [_widened(cx, part, along) for part in parts], along)


@by_name("column_stack")
def _column_stack(cx: Interpreter, tup: Value) -> MaybeValue:
    return _joined(cx, [_widened(cx, part, 1) if part.rank == 1 else part.value for part in _parts(cx, tup)], 1)


@by_name("append")
def _append(cx: Interpreter, arr: Value, values: Value, axis: MaybeValue = None) -> MaybeValue:
    array = shapes.describe(cx, arr)
    if axis is not None and not arguments.is_absent(cx, axis):
        return _joined(cx, [arr, values], arguments.axis(cx, axis, array.rank))
    is_number = not ndarrays.is_array(cx, cx.narrow(values)) and virtuals.class_of(cx, cx.narrow(values)) is not list
    more = constructors.as_array(cx, cx.virtual(forms.TUPLE, None, values) if is_number else values)
    return _joined(cx, [arr, more], 0) if array.rank == 1 == shapes.describe(cx, more).rank else None


@by_name("flip")
def _flip(cx: Interpreter, m: Value, axis: MaybeValue = None) -> MaybeValue:
    array = shapes.describe(cx, m)
    axes = arguments.axes(cx, axis, array.rank)
    pattern = tuple((False, False, True) if axis in axes else WHOLE for axis in range(array.rank))
    return shapes.view(cx, array, Index(pattern), *[cx.const(-1)] * len(axes))


@by_name("hstack")
def _hstack(cx: Interpreter, tup: Value) -> MaybeValue:
    parts = _parts(cx, tup)
    return _joined(cx, [part.value for part in parts], int(parts[0].rank > 1))


@by_name("vstack")
def _vstack(cx: Interpreter, tup: Value) -> MaybeValue:
    return _joined(cx, [_widened(cx, part, 0) if part.rank == 1 else part.value for part in _parts(cx, tup)], 0)
