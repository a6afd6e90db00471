"""Putting strings together, and turning integers into text and back, without a call of CPython's own functions."""

from typing import Any

from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.listing import steps
from pijit.graph import kinds, ops
from pijit.graph.kinds import INT, STR
from pijit.graph.nodes import Value, ValueNode

_MOST_PARTS = 16


def concatenate(cx: Interpreter, *parts: ValueNode) -> ValueNode:
    if len(parts) <= _MOST_PARTS:
        return cx.emit(ops.STR_CONCATENATE, *parts)
    return cx.emit(ops.CALL_CONSTANT, cx.const(""), cx.emit(ops.TUPLE_NEW, *parts), attr=str.join, kind=STR)


def _variable_to_extend(cx: Interpreter, left: Value) -> int | None:
    """Find the variable of `text += tail`, if nothing else in the frames has its string."""
    frame = cx.frame
    name, index = steps(frame.listing.instructions[frame.pc + 1])[0]
    if name != "store_local" or frame.slots[index] is not left or not isinstance(left, ValueNode) or left.is_const:
        return None
    places = [*(shape.fields for shape in cx.state.shapes.values()), *(each.slots for each in cx.state.frames)]
    places += [each.link.extras for each in cx.state.frames if each.link]
    return index if sum(values.count(left) for values in places) == 2 else None


def extend_variable(cx: Interpreter) -> ValueNode | None:
    """Grow a variable's string in place, as CPython does. A copy on each pass would make such a loop quadratic."""
    left, right = cx.stack[-2:]
    if (index := _variable_to_extend(cx, left)) is None or kinds.STR not in cx.likely_kinds(left):
        return None
    text, tail = cx.narrow(left), cx.narrow(right)
    if not (isinstance(text, ValueNode) and text.kind is STR and isinstance(tail, ValueNode) and tail.kind.cls is str):
        return None
    cx.stack[index] = grown = cx.emit(ops.STR_EXTEND, text, tail)
    return grown


def shortcut(cx: Interpreter, function: Any, args: list[Value]) -> ValueNode | None:
    """Compute `str`, `repr` or `format` of an integer, or `int` of a string, without the call."""
    if len(args) != 1 or not any(function is known for known in (str, repr, format, int)):
        return None
    node = cx.view(args[0])
    if not isinstance(node, ValueNode):
        return None
    if function is not int:
        likely = cx.likely_kinds(node) if cx.hints.of(node) else ()
        return cx.emit(ops.INT_TO_STR, cx.node(node)) if likely == {INT} and cx.node(node).kind is INT else None
    return cx.emit(ops.INT_PARSE, node) if node.kind.cls is str and not cx.failed(ops.INT_PARSE) else None
