"""Lets an operator put its result in an operand that is a fresh array of random numbers, as NumPy does.

`passes/fusion.py` reuses other temporaries. It cannot reuse these, since an exit after the draw needs them intact.
"""

from pijit.capture.numpy import shapes
from pijit.capture.objects import ndarrays
from pijit.capture.walker.interpreter import Interpreter
from pijit.graph import array_ops, ops
from pijit.graph.nodes import Value, ValueNode


def _is_unseen_draw(cx: Interpreter, value: Value) -> bool:
    """Whether nothing but this instruction has the array."""
    if not (isinstance(value, ValueNode) and value.op is array_ops.CALL_STORE and value.kind.test == "ndarray"):
        return False
    places = [*(frame.slots for frame in cx.state.frames), *(shape.fields for shape in cx.state.shapes.values())]
    if value not in cx.stack[-2:] or sum(held is value for place in places for held in place) != 1:
        return False
    users = (node for node in cx.graph.nodes() if value in node.args)
    return all(
        node.op in (ops.CHECKPOINT, ops.ARRAY_WRITEABLE) or node.op.skips_elements or node.op.fuses for node in users
    )


def spare_for(cx: Interpreter, symbol: str, a: Value, b: Value, result: Value) -> Value | None:
    """The operand in which the result is to be stored, if any."""
    spare = next((value for value in (a, b) if _is_unseen_draw(cx, value)), None)
    if spare is None or symbol not in ("+", "-", "*", "/"):
        return None
    if not (isinstance(result, ValueNode) and result.op is array_ops.MAP and result.kind is cx.node(spare).kind):
        return None
    other = cx.narrow(b if spare is a else a)
    if ndarrays.is_array(cx, other) and shapes.describe(cx, other).rank > 1:  # it may decide the layout
        return None
    return spare if result.attr.inputs[spare is b].spans(result.attr.rank) else None
