"""Short vectors of float64, as virtual objects whose elements are numbers in registers."""

from collections.abc import Sequence
from typing import Any

from pijit.arrays.originals import np
from pijit.arrays.steps import Integers, Rows, Vector
from pijit.capture.numpy import arguments, scalars, shapes
from pijit.capture.numpy.shapes import Array
from pijit.capture.objects import conversions, numbers, sequences, virtuals
from pijit.capture.walker.builder import Builder
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import math
from pijit.graph import array_ops, forms, ops
from pijit.graph.kinds import BOOL, FLOAT, INT
from pijit.graph.nodes import EffectKind, Shape, Value, ValueNode

_LONGEST = 7  # from 8 on, NumPy does not add up in order
_LONGEST_GUESSED = 4  # a real array that has been seen so short is taken to stay so
MOST_PACKED = 40  # elements of a new array that are written one by one
_DTYPE = np.dtype(np.float64)
_ARITHMETIC: dict[Any, str] = {np.add: "+", np.subtract: "-", np.multiply: "*", np.true_divide: "/"}
_SIGNS: dict[Any, str] = {np.negative: "neg", np.absolute: "abs"}


def suits(dtype: Any, sizes: shapes.Sizes) -> bool:
    return dtype == _DTYPE and len(sizes) == 1 and sizes[0].is_const and 2 <= sizes[0].attr <= _LONGEST


def make(cx: Interpreter, elements: Sequence[ValueNode]) -> Value:
    cx.state.block.work += 100
    return cx.virtual(forms.SMALL_ARRAY, Vector(len(elements)), *elements)


def _length(cx: Interpreter, arrays: Sequence[Array]) -> int | None:
    """The common length of the arrays, if they are all short vectors."""
    if any(array.dtype != _DTYPE or array.rank != 1 or is_pending(array.value) for array in arrays):
        return None
    lengths = {shapes.example_of(cx, array.sizes[0]) for array in arrays} - {None}
    length = lengths.pop() if len(lengths) == 1 else None
    guessed = 0 if cx.avoids(array_ops.PACK) else _LONGEST_GUESSED
    longest = _LONGEST if any(cx.shape(array.value, forms.SMALL_ARRAY) for array in arrays) else guessed
    if length is None or not 2 <= length <= longest or cx.failed(array_ops.SAME_SIZE):
        return None
    return length


def is_pending(value: Value) -> bool:
    return isinstance(value, ValueNode) and value.op is array_ops.MAP


def _addresses(cx: Interpreter, array: Array, length: int) -> list[ValueNode]:
    shapes.require_same(cx, array.sizes[0], cx.const(length))
    _, address, (stride,) = shapes.layout(cx, array)
    return [cx.emit(array_ops.OFFSET, address, cx.const(index), stride) for index in range(length)]


def _elements(cx: Interpreter, given: Array | ValueNode, length: int) -> list[ValueNode]:
    if isinstance(given, ValueNode):
        return [conversions.convert(cx, given, _DTYPE)] * length
    if (shape := cx.shape(given.value, forms.SMALL_ARRAY)) is not None:
        return [cx.node(field) for field in shape.fields]
    loaded = [cx.emit(ops.BUFFER_LOAD, at, attr=_DTYPE, kind=FLOAT) for at in _addresses(cx, given, length)]
    return _specialised(cx, given, loaded) if cx.options.specialize_tensor else loaded


def _specialised(cx: Interpreter, array: Array, loaded: list[ValueNode]) -> list[ValueNode]:
    """The example's elements as constants, behind guards. Zeros and NaNs are equal to too much or too little."""
    examples = cx.hints.of(array.value) if isinstance(array.value, ValueNode) and not cx.failed(ops.GUARD) else []
    values: Any = next((e.tolist() for e in examples if type(e) is np.ndarray and e.shape == (len(loaded),)), [])
    for index, value in enumerate(values):
        if value and math.isfinite(value):
            cx.guard(numbers.compare(cx, "==", loaded[index], cx.const(value)))
            loaded[index] = cx.const(value)
    return loaded


def _arithmetic(cx: Interpreter, symbol: str, a: ValueNode, b: ValueNode) -> ValueNode:
    return scalars.quietly(cx, numbers.NAMES[symbol], a, b)


def _one(cx: Interpreter, ufunc: np.ufunc, *args: ValueNode) -> ValueNode:
    if ufunc in _SIGNS:
        return cx.emit(ops.FLOAT_OPS[_SIGNS[ufunc]], *args)
    if ufunc is np.sqrt:
        return cx.emit(ops.FLOAT_MATH, *args, attr=math.sqrt)
    return _arithmetic(cx, "*", args[0], args[0]) if ufunc is np.square else _arithmetic(cx, _ARITHMETIC[ufunc], *args)


def _is_real(given: Array | ValueNode) -> bool:
    return isinstance(given, Array) or given.kind in (BOOL, INT, FLOAT) or conversions.is_scalar(given)


def apply(cx: Interpreter, ufunc: np.ufunc, operands: Sequence[Array | ValueNode]) -> Value | None:
    """A ufunc with a float64 result, if it can be done element by element. That of numbers alone is a scalar."""
    if ufunc not in (*_ARITHMETIC, *_SIGNS, np.sqrt, np.square) or not all(map(_is_real, operands)):
        return None
    arrays = [given for given in operands if isinstance(given, Array)]
    length = _length(cx, arrays) if arrays else 1
    if length is None or any(name.startswith("float.") for name in cx.site.failures):
        return None
    results = [_one(cx, ufunc, *args) for args in zip(*(_elements(cx, given, length) for given in operands))]
    return make(cx, results) if arrays else scalars.typed(cx, results[0], scalars.FLOAT64)


def total(cx: Interpreter, array: Array) -> ValueNode | None:
    length = _length(cx, [array])
    if length is None:
        return None
    result = cx.const(0.0)
    for element in _elements(cx, array, length):
        result = _arithmetic(cx, "+", result, element)
    return scalars.typed(cx, result, scalars.FLOAT64)


def cross(cx: Interpreter, left: Array, right: Array) -> Value | None:
    if _length(cx, [left, right]) != 3 or any(name.startswith("float.") for name in cx.site.failures):
        return None
    a, b = _elements(cx, left, 3), _elements(cx, right, 3)
    pairs = [[_arithmetic(cx, "*", a[i], b[j]) for i, j in (pair, pair[::-1])] for pair in ((1, 2), (2, 0), (0, 1))]
    return make(cx, [_arithmetic(cx, "-", *pair) for pair in pairs])


def joined(cx: Interpreter, arrays: Sequence[Array]) -> Value | None:
    """Concatenate short vectors, if that saves building any of them."""
    lengths = [_length(cx, [array]) or 0 for array in arrays]
    if not (all(lengths) and sum(lengths) <= MOST_PACKED and any(cx.shape(array.value) for array in arrays)):
        return None
    elements = [
        element for array, length in zip(arrays, lengths, strict=True) for element in _elements(cx, array, length)
    ]
    if len(elements) <= _LONGEST:
        return make(cx, elements)
    return packed(cx, elements, (len(elements),))


def packed(cx: Interpreter, elements: Sequence[ValueNode], sizes: tuple[int, ...]) -> ValueNode | None:
    if cx.avoids(array_ops.PACK):
        return None
    made = shapes.emit(cx, array_ops.PACK, elements, Rows(sizes), shapes.kind_for(_DTYPE, len(sizes)))
    return shapes.hint_shape(cx, made, sizes)


def store(cx: Interpreter, target: Array, source: Array | ValueNode) -> bool:
    """Store element by element, if both are short. The last exit comes before the first write."""
    if (
        isinstance(source, Array)
        and cx.shape(source.value, forms.SMALL_ARRAY) is None
        and cx.shape(target.value, forms.SMALL_ARRAY) is None
    ):
        return False  # they may overlap
    length = _length(cx, [target, *[source] * isinstance(source, Array)])  # type: ignore[list-item]
    is_virtual = cx.shape(target.value, forms.SMALL_ARRAY) is not None
    if length is None or not _is_real(source):
        return False
    elements = _elements(cx, source, length)
    if is_virtual:
        cx.reshape(target.value, forms.SMALL_ARRAY, Vector(length), *elements)
        return True
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, target)))
    for address, element in zip(_addresses(cx, target, length), elements, strict=True):
        cx.emit(ops.BUFFER_STORE, address, element, attr=_DTYPE, effect=EffectKind.ARRAY_STORE)
    return True


def _integers(cx: Interpreter, value: Value) -> list[ValueNode] | None:
    """Give the items of a shape or a list of axes in NumPy's own code."""
    sequence = cx.narrow(value)
    if not cx.is_in_numpy or virtuals.class_of(cx, sequence) not in (list, tuple):
        return None
    items = sequences.known_items(cx, sequence)
    if items is None:
        items = sequences.steady_items(cx, cx.node(sequence), virtuals.class_of(cx, sequence))
    if not items or any(numbers.kind_of(cx, cx.narrow(item, INT)) is not INT for item in items):
        return None
    return [conversions.fitted(cx, cx.node(item), np.dtype(np.intp)) for item in items]


def take(cx: Interpreter, source: Value, places: Value) -> Value | None:
    items, at = _integers(cx, source), _integers(cx, places)
    if items is None or at is None:
        return None
    return cx.virtual(forms.INTEGERS, Integers(), *(items[arguments.axis(cx, each, len(items))] for each in at))


def multiply(cx: Interpreter, left: Value, right: Value) -> Value | None:
    a, b = _integers(cx, left), _integers(cx, right)
    if a is None or b is None or len(a) != len(b):
        return None
    products = [conversions.fitted(cx, shapes.product(cx, pair), np.dtype(np.intp)) for pair in zip(a, b, strict=True)]
    return cx.virtual(forms.INTEGERS, Integers(), *products)


@virtuals.builder(forms.INTEGERS)
def _build_integers(cx: Builder, shape: Shape[Integers], fields: list[ValueNode]) -> ValueNode:
    dtype = np.dtype(np.intp)
    parts = cx.emit(ops.TUPLE_NEW, *fields), cx.const(dtype)
    node = cx.emit(ops.CALL_CONSTANT, *parts, attr=np.array, kind=shapes.kind_for(dtype, 1))
    return shapes.hint_shape(cx, node, [len(fields)])


@virtuals.builder(forms.SMALL_ARRAY)
def _build(cx: Builder, shape: Shape[Vector], fields: list[ValueNode]) -> ValueNode:
    node = cx.emit(array_ops.PACK, *map(cx.view_of, fields), attr=Rows((len(fields),)), kind=shapes.kind_for(_DTYPE, 1))
    return shapes.hint_shape(cx, node, [len(fields)])
