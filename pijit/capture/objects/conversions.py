"""Converts between Python's numbers and those of a fixed width: the elements of buffers, and NumPy's scalars."""

from pijit.arrays.classes import ElementType
from pijit.capture.objects import numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import ops
from pijit.graph.kinds import BOOL, FLOAT, INT, INT_MAX, INT_MIN
from pijit.graph.nodes import Value, ValueNode

_PYTHON = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}


def is_scalar(value: Value) -> bool:
    return isinstance(value, ValueNode) and value.kind.test == "scalar"


def plain(cx: Interpreter, node: ValueNode) -> ValueNode:
    """The Python number with the scalar's value."""
    if not is_scalar(node):
        return node
    kind = _PYTHON[node.kind.detail.kind]
    return node.args[0] if node.op is ops.RETYPE and node.args[0].kind is kind else cx.emit(ops.RETYPE, node, kind=kind)


def limits(dtype: ElementType) -> tuple[int, int]:
    """Unsigned 64-bit values past the signed range are left to NumPy."""
    size = 1 << 8 * dtype.itemsize
    return (-size // 2, size // 2 - 1) if dtype.kind == "i" else (0, min(size - 1, INT_MAX))


def fitted(cx: Interpreter, node: ValueNode, dtype: ElementType) -> ValueNode:
    low, high = limits(dtype)
    if node.is_const and low <= node.attr <= high:
        return node
    if (low, high) == (INT_MIN, INT_MAX):
        cx.emit(ops.NOTE_WORD, node)
        return node
    return cx.emit(ops.SCALAR_FIT, node, attr=(low, high), kind=INT)


def convert(cx: Interpreter, node: ValueNode, dtype: ElementType) -> ValueNode:
    """The value that `node` has as a `dtype`, as a Python number."""
    if is_scalar(node) and (node.kind.detail.kind, node.kind.detail.itemsize) == (dtype.kind, dtype.itemsize):
        return plain(cx, node)
    value = plain(cx, node)
    if value.kind not in (BOOL, INT, FLOAT):
        raise Opaque(f"{value.kind} as {dtype}")
    if dtype.kind == "b":
        return numbers.truth(cx, value)
    if dtype.kind in "iu":
        whole = cx.emit(ops.FLOAT_TO_INT, value, attr=int) if value.kind is FLOAT else numbers.as_int(cx, value)
        return fitted(cx, whole, dtype)
    if dtype.itemsize == 8:
        return numbers.as_float(cx, value)
    if value.kind is INT:  # past 53 bits it would be rounded twice
        value = cx.emit(ops.INT_TO_EXACT_FLOAT, value)
    return cx.emit(ops.SCALAR_ROUND, numbers.as_float(cx, value), kind=FLOAT)
