"""Removes the parameters of a loop that follow from its position, so that a pass need not update them."""

from pijit.codegen.python_region import needs_box
from pijit.graph import ops
from pijit.graph.flow import Loop
from pijit.graph.kinds import ANY, INT
from pijit.graph.nodes import Branch, Jump, ValueNode
from pijit.graph.ops import Op

_LAST_POSITION = Op("last_position", ANY, "c if a == b else a - d", pinned=True)
_OFFSET = Op("offset", INT, "a + b", pinned=True)
_SAME = Op("same", INT, "a", pinned=True)
DERIVED = (_LAST_POSITION, _OFFSET, _SAME)  # computed wherever they are used

_LONGEST_CHAIN = 3
_SIGNS = {ops.INT_OPS["add"]: 1, ops.INT_OPS["sub"]: -1}


def derive_counters(loop: Loop) -> None:
    for param in list(loop.header.params):
        _derive_last_position(loop, param)
    for param in list(loop.header.params):
        _derive_second_counter(loop, param)


def _first(loop: Loop, param: ValueNode) -> ValueNode:
    return loop.preheader.end_operands[loop.header.params.index(param)]


def _passed_back(loop: Loop, param: ValueNode) -> ValueNode | None:
    values = {latch.end_operands[loop.header.params.index(param)] for latch in loop.latches}
    return values.pop() if len(values) == 1 else None


def _step_of(loop: Loop, param: ValueNode | None) -> ValueNode | None:
    """Give the constant by which every pass moves a parameter."""
    moved = _passed_back(loop, param) if param in loop.header.params else None
    if moved is None or moved.op is not ops.INT_STEP or moved.args[0] is not param:
        return None
    return moved.args[1] if moved.args[1].is_const else None


def _readers(loop: Loop, param: ValueNode) -> list[ValueNode | None]:
    """List what needs it on a pass that does not exit. None stands for the end of a block."""
    nodes = [node for block in loop.blocks for node in block.nodes if node.op not in (ops.CHECKPOINT, _LAST_POSITION)]
    ends = [None for block in loop.blocks if param in block.end_operands]
    return [*(node for node in nodes for arg in node.args if arg is param), *ends]


def _replace(loop: Loop, param: ValueNode, op: Op, *args: ValueNode) -> None:
    header, index = loop.header, loop.header.params.index(param)
    param.op, param.args = op, args
    header.params.remove(param)
    header.nodes.insert(0, param)
    for block in (loop.preheader, *loop.latches):
        block.end = Jump(header, block.end_operands[:index] + block.end_operands[index + 1 :])


def _derive_last_position(loop: Loop, param: ValueNode) -> None:
    """Compute the loop variable's value from the last pass, which only exits need, from the position."""
    position = _passed_back(loop, param)
    step = _step_of(loop, position)
    first = _first(loop, param)
    if position and step and not _readers(loop, param) and not needs_box(first) and _chain(first) < _LONGEST_CHAIN:
        _replace(loop, param, _LAST_POSITION, position, _first(loop, position), first, step)


def _chain(node: ValueNode) -> int:
    """Count the earlier loops that an exit would have to ask for the variable's value."""
    return 1 + _chain(node.args[2]) if node.op is _LAST_POSITION else 0


def _offset(position: ValueNode, distance: int) -> tuple[ValueNode, ...]:
    return (position, ValueNode(ops.CONST, (), distance, INT)) if distance else (position,)


def _derive_second_counter(loop: Loop, param: ValueNode) -> None:
    """Compute the count of `enumerate`, or the index of a second sequence in `zip`, from the position."""
    end = loop.header.end
    position = end.condition.args[0] if isinstance(end, Branch) and end.condition.args else None
    step = _step_of(loop, position)
    if position is None or position is param or step is None or _step_of(loop, param) is not step:
        return
    if not (_first(loop, param).is_const and _first(loop, position).is_const):
        return
    distance = _first(loop, param).attr - _first(loop, position).attr
    readers = [node for node in _readers(loop, param) if node is not _passed_back(loop, param)]
    shifts = [node for node in readers if node and node.op in _SIGNS and node.args[1].is_const]
    if distance and len(readers) - len(shifts) > 1:
        return
    for node in shifts:
        node.args = _offset(position, distance + _SIGNS[node.op] * node.args[1].attr)
        node.op = ops.INT_OPS["add"] if len(node.args) > 1 else ops.RETYPE
    _replace(loop, param, _OFFSET if distance else _SAME, *_offset(position, distance))
