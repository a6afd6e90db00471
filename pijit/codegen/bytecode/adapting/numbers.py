"""Numbers and strings. In bytecode all integers are unbounded, and a character is a string.

Word operations then compute the program's own formula in full, and are exact as they stand. What capture has concluded
from an integer's being a word it has left a note of, which becomes a guard.
"""

from pijit.codegen.bytecode import rows
from pijit.codegen.bytecode.adapting.rewriter import Refused, Rewriter, const, rewrites
from pijit.cpython.originals import operator
from pijit.graph import kinds, ops
from pijit.graph.kinds import CHAR, FLOAT, INT, INT_MAX, INT_MIN, STR
from pijit.graph.nodes import ValueNode

_SHORT = 500  # characters, whose copying costs no more than a few instructions
_RELATIONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)


@rewrites(ops.TEST_KIND, ops.GUARD_KIND)
def _test_of_a_kind(cx: Rewriter, node: ValueNode) -> None:
    value = node.args[0].args[0] if node.args[0].op is rows.ALIAS else node.args[0]
    is_integer = node.attr.cls is int and all(member.cls is int for member in value.kind.members)
    if is_integer or (value is not node.args[0] and value.kind is node.attr and value.kind.unboxed):
        if node.op is ops.TEST_KIND:
            cx.decide(True)
        else:
            cx.become(rows.SURE_KIND, *node.args, attr=node.attr)


@rewrites(ops.INT_OVERFLOWS)
def _overflows(cx: Rewriter, node: ValueNode) -> None:
    cx.decide(False)


@rewrites(ops.NOTE_WORD)
def _word_note(cx: Rewriter, node: ValueNode) -> None:
    cx.become(rows.GUARD_WORD, *node.args, attr=(INT_MIN, INT_MAX))


@rewrites(ops.UINT_TO_FLOAT)
def _unsigned_to_float(cx: Rewriter, node: ValueNode) -> None:
    cx.become(ops.INT_TO_FLOAT, *node.args)


@rewrites(ops.INT_TO_EXACT_FLOAT, ops.NUMBER_TO_FLOAT)
def _conversion(cx: Rewriter, node: ValueNode) -> None:
    """Drop a conversion to float that only comparisons and divisions use."""
    if cx.is_used_only_by(node, (*ops.COMPARE[FLOAT].values(), ops.FLOAT_OPS["truediv"])):
        cx.removed.add(node)


@rewrites(*ops.COMPARE[FLOAT].values(), ops.FLOAT_OPS["truediv"])
def _of_mixed_numbers(cx: Rewriter, node: ValueNode) -> None:
    """Use the unconverted operands: Python compares and divides integers exactly, however large."""
    converting = ops.INT_TO_EXACT_FLOAT, ops.NUMBER_TO_FLOAT
    node.args = tuple(arg.args[0] if arg.op in converting else arg for arg in node.args)


def _is_code_point(node: ValueNode) -> bool:
    return node.op is ops.RETYPE and node.args[0].kind is CHAR


@rewrites(*ops.COMPARE[INT].values())
def _of_characters(cx: Rewriter, node: ValueNode) -> None:
    if any(map(_is_code_point, node.args)) and all(arg.is_const or _is_code_point(arg) for arg in node.args):
        node.args = tuple(const(chr(arg.attr)) if arg.is_const else arg.args[0] for arg in node.args)


@rewrites(ops.PLAIN_COMPARE)
def _compare(cx: Rewriter, node: ValueNode) -> None:
    if not all(cx.view(arg).kind.cls is str for arg in node.args):
        raise Refused
    cx.become(ops.CALL_CONSTANT, *node.args, attr=_RELATIONS[node.attr])


@rewrites(ops.PLAIN_HASH)
def _hash(cx: Rewriter, node: ValueNode) -> None:
    if not kinds.is_leaf(cx.view(node.args[0]).kind):
        raise Refused
    cx.become(ops.CALL_CONSTANT, *node.args, attr=hash)


@rewrites(ops.STR_CONCATENATE)
def _concatenate(cx: Rewriter, node: ValueNode) -> None:
    if len(node.args) == 2:
        cx.become(ops.CALL_CONSTANT, *node.args, attr=operator.add)
    else:
        cx.become(ops.CALL_CONSTANT, const(""), cx.add(ops.TUPLE_NEW, *node.args), attr=str.join)


@rewrites(ops.STR_EXTEND)
def _extend(cx: Rewriter, node: ValueNode) -> None:
    """Copy a short string, since bytecode keeps the old one for its exits. A long one is left to CPython."""
    assert node.place is not None and node.kind is STR
    if rows.GUARD_SHORT.name in node.place.site.failures:
        raise Refused("adding to a long string")
    cx.add(rows.GUARD_SHORT, node.args[0], attr=_SHORT)
    _concatenate(cx, node)
