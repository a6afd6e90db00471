"""Elements of `array.array`, `bytes` and `bytearray`, and NumPy arrays as the sequences of their first axis."""

from typing import Any

import numpy as np

from pijit.arrays.views import AT, Index
from pijit.capture.numpy import draws, indexing, scalars, shapes
from pijit.capture.objects import numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import kinds, ops
from pijit.graph.kinds import BYTES, FLOAT, INT, Kind
from pijit.graph.nodes import EffectKind, Value, ValueNode

BYTEARRAY = kinds.exact(bytearray)


def is_buffer(cx: Interpreter, value: Value) -> bool:
    """Of a narrowed value. An array with no axes is no sequence."""
    if shapes.is_array(cx, value):
        return shapes.describe(cx, value).rank > 0
    return isinstance(value, ValueNode) and (value.kind.test == "array" or value.kind in (BYTES, BYTEARRAY))


def _element(kind: Kind) -> tuple[np.dtype[Any], Kind]:
    dtype = np.dtype(kind.detail if kind.test == "array" else np.uint8)
    return dtype, FLOAT if dtype.kind == "f" else INT


def length(cx: Interpreter, value: Value) -> ValueNode:
    if not is_buffer(cx, value):
        raise Opaque(f"len of {getattr(value, 'kind', 'this')}")
    if shapes.is_array(cx, value):
        return shapes.describe(cx, value).sizes[0]
    buffer = cx.node(value)
    return cx.emit(ops.FIXED_LENGTH if buffer.kind is BYTES else ops.SIZED_LENGTH, buffer, attr=buffer.kind)


def _address(cx: Interpreter, buffer: ValueNode, index: ValueNode) -> ValueNode:
    start, stride = cx.emit(ops.BUFFER_DATA, buffer, attr=buffer.kind), cx.const(_element(buffer.kind)[0].itemsize)
    return cx.emit(ops.BUFFER_INDEX, start, index, length(cx, buffer), stride)


def item(cx: Interpreter, value: Value, index: ValueNode) -> Value:
    if shapes.is_array(cx, value):
        return indexing.at_indexes(cx, shapes.describe(cx, value), Index((AT,)), [index])
    buffer = cx.node(value)
    dtype, kind = _element(buffer.kind)
    if not cx.native:
        return cx.emit(ops.ITEM_GET, buffer, index, kind=kind)
    return cx.emit(ops.BUFFER_LOAD, _address(cx, buffer, index), attr=dtype, kind=kind)


def set_item(cx: Interpreter, buffer: ValueNode, index: ValueNode, value: Value) -> None:
    dtype, kind = _element(buffer.kind)
    node = numbers.as_int(cx, value) if kind is INT else cx.node(value)
    if buffer.kind is BYTES or node.kind not in numbers.REALS:
        raise Opaque(f"storing a {node.kind} in {buffer.kind}")
    stored = scalars.convert(cx, node, dtype)
    if cx.native:
        cx.emit(ops.BUFFER_STORE, _address(cx, buffer, index), stored, attr=dtype, effect=EffectKind.ARRAY_STORE)
    else:
        cx.emit(ops.ITEM_SET, buffer, index, stored, effect=EffectKind.ARRAY_STORE)


def attribute(cx: Interpreter, owner: Value, name: str) -> Value | None:
    return indexing.attribute(cx, owner, name) if shapes.is_array(cx, owner) else draws.method(cx, owner, name)
