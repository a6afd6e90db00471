"""Elements of `array.array`, `bytes` and `bytearray`, and NumPy arrays as the sequences of their first axis."""

from pijit.arrays.classes import Element
from pijit.capture.objects import conversions, ndarrays, numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import kinds, ops
from pijit.graph.kinds import BYTES, FLOAT, INT, Kind
from pijit.graph.nodes import EffectKind, Value, ValueNode
from pijit.runtime import samples

BYTEARRAY = kinds.exact(bytearray)


def is_buffer(cx: Interpreter, value: Value) -> bool:
    """Say whether a narrowed value is a buffer. An array with no axes is no sequence."""
    if ndarrays.is_array(cx, value):
        return bool(ndarrays.numpy.sizes(cx, value))
    return isinstance(value, ValueNode) and (value.kind.test == "array" or value.kind in (BYTES, BYTEARRAY))


def _element(kind: Kind) -> tuple[Element, Kind]:
    code = kind.detail if kind.test == "array" else "B"
    element = Element("f" if code in "fd" else "u" if code.isupper() else "i", samples.sample_array(code).itemsize)
    return element, FLOAT if element.kind == "f" else INT


def length(cx: Interpreter, value: Value) -> ValueNode:
    if not is_buffer(cx, value):
        raise Opaque(f"len of {getattr(value, 'kind', 'this')}")
    if ndarrays.is_array(cx, value):
        return ndarrays.numpy.sizes(cx, value)[0]
    buffer = cx.node(value)
    return cx.emit(ops.FIXED_LENGTH if buffer.kind is BYTES else ops.SIZED_LENGTH, buffer, attr=buffer.kind)


def _address(cx: Interpreter, buffer: ValueNode, index: ValueNode) -> ValueNode:
    start, stride = cx.emit(ops.BUFFER_DATA, buffer, attr=buffer.kind), cx.const(_element(buffer.kind)[0].itemsize)
    return cx.emit(ops.BUFFER_INDEX, start, index, length(cx, buffer), stride)


def item(cx: Interpreter, value: Value, index: ValueNode) -> Value:
    if ndarrays.is_array(cx, value):
        return ndarrays.numpy.row(cx, value, index)
    buffer = cx.node(value)
    element, kind = _element(buffer.kind)
    return cx.emit(ops.BUFFER_LOAD, _address(cx, buffer, index), attr=element, kind=kind)


def set_item(cx: Interpreter, buffer: ValueNode, index: ValueNode, value: Value) -> None:
    element, kind = _element(buffer.kind)
    node = numbers.as_int(cx, value) if kind is INT else cx.node(value)
    if buffer.kind is BYTES or node.kind not in numbers.REALS:
        raise Opaque(f"storing a {node.kind} in {buffer.kind}")
    stored = conversions.convert(cx, node, element)
    cx.emit(ops.BUFFER_STORE, _address(cx, buffer, index), stored, attr=element, effect=EffectKind.ARRAY_STORE)
