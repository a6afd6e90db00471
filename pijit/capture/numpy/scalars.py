"""Arithmetic on NumPy scalars, under NumPy 2 promotion. Whatever might warn exits, so that NumPy does the warning."""

from typing import Any

from pijit.arrays.originals import np
from pijit.capture.objects import numbers
from pijit.capture.objects.conversions import convert, fitted, is_scalar, plain
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import array_ops, ops
from pijit.graph.kinds import BOOL, FLOAT, INT, SCALARS, Kind
from pijit.graph.nodes import ValueNode

NP_BOOL, FLOAT64 = SCALARS[np.bool_], SCALARS[np.float64]
WORK = 14  # what making a scalar costs NumPy, in instructions


def typed(cx: Interpreter, node: ValueNode, kind: Kind) -> ValueNode:
    cx.state.block.work += WORK
    return cx.emit(ops.RETYPE, node, kind=kind)


def quietly(cx: Interpreter, name: str, a: ValueNode, b: ValueNode) -> ValueNode:
    """Do arithmetic on floats, and exit where NumPy might report something."""
    asks = cx.failed(ops.SCALAR_QUIET) and not cx.avoids(array_ops.UNDERFLOWING)
    check = array_ops.UNDERFLOWING if asks else ops.SCALAR_QUIET
    return cx.emit(check, cx.emit(ops.FLOAT_OPS[name], a, b), a, b, attr=name, kind=FLOAT)


def _common_type(a: ValueNode, b: ValueNode) -> np.dtype[Any]:
    if not all(is_scalar(node) or node.kind in (BOOL, INT, FLOAT) for node in (a, b)):
        raise Opaque(f"arithmetic between {a.kind} and {b.kind}")
    return np.result_type(*(node.kind.detail if is_scalar(node) else node.kind.cls(1) for node in (a, b)))


def binary(cx: Interpreter, symbol: str, a: ValueNode, b: ValueNode) -> ValueNode:
    name, dtype = numbers.NAMES[symbol], _common_type(a, b)
    x, y = convert(cx, a, dtype), convert(cx, b, dtype)
    if dtype.kind == "b" and symbol in "&|^+*":
        return typed(cx, cx.emit(ops.BOOL_OPS[{"add": "or", "mul": "and"}.get(name, name)], x, y), NP_BOOL)
    if dtype.kind in "iu" and symbol == "/":
        dtype, x, y = np.dtype(np.float64), numbers.as_float(cx, x), numbers.as_float(cx, y)
    if dtype.kind in "iu" and name in ops.INT_OPS:
        if "shift" in name or name == "pow":
            cx.emit(ops.SCALAR_FIT, y, attr=(0, 8 * dtype.itemsize - 1), kind=INT)
        return typed(cx, fitted(cx, cx.emit(ops.INT_OPS[name], x, y), dtype), SCALARS[dtype.type])
    if dtype.kind == "f" and (symbol in ("+", "-", "*", "/") or (name == "pow" and dtype.itemsize == 8)):
        result = quietly(cx, name, x, y)
        if dtype.itemsize == 4:  # rounding twice is harmless for these operations
            result = cx.emit(ops.SCALAR_ROUND, result, kind=FLOAT)
        return typed(cx, result, SCALARS[dtype.type])
    raise Opaque(f"{symbol} of {dtype} scalars")


def compare(cx: Interpreter, symbol: str, a: ValueNode, b: ValueNode) -> ValueNode:
    dtype = _common_type(a, b)
    x, y = plain(cx, a), plain(cx, b)
    if FLOAT in (x.kind, y.kind):
        x, y = convert(cx, a, dtype), convert(cx, b, dtype)
    else:  # NumPy cannot compare a bool with a larger integer
        for node in (x, y):
            if node.kind is INT and not node.is_const:
                cx.emit(ops.NOTE_WORD, node)
    return typed(cx, numbers.compare(cx, symbol, x, y), NP_BOOL)


def unary(cx: Interpreter, symbol: str, node: ValueNode) -> ValueNode:
    name, dtype, value = numbers.UNARY[symbol], node.kind.detail, plain(cx, node)
    if dtype.kind == "b" and symbol == "~":
        return typed(cx, cx.negate(value), NP_BOOL)
    if dtype.kind == "f" and name in ops.FLOAT_OPS:
        return typed(cx, cx.emit(ops.FLOAT_OPS[name], value), node.kind)
    if dtype.kind in "iu" and name in ops.INT_OPS:
        return typed(cx, fitted(cx, cx.emit(ops.INT_OPS[name], value), dtype), node.kind)
    raise Opaque(f"{symbol} of a {dtype} scalar")
