"""Drops the checkpoints that serve only to release objects. Bytecode never lets an object with a finaliser die.

Those at which an array goes stay, for its memory's sake.
"""

from pijit.graph import ops
from pijit.graph.flow import Flow
from pijit.graph.nodes import Block, Graph, Jump, Leave, Return, ValueNode


def _needed(graph: Graph) -> set[ValueNode | None]:
    """Find the checkpoints at which CPython goes on as planned, or before which nothing may be done again."""
    found: set[ValueNode | None] = set()
    for block in graph.blocks:
        latest = None
        for node in block.nodes:
            if node.op is ops.CHECKPOINT:
                found.update((latest, node) if node.attr.waiting else ())
                latest = node
            elif node.op.called_in_bytecode:
                found.add(node.checkpoint)
        end = block.end
        if isinstance(end, Return) or (isinstance(end, Leave) and end.planned):
            found.add(end.checkpoint)
        elif isinstance(end, Jump):  # what is hoisted out of a loop exits to it
            found.add(latest)
    return found


def drop_needless_checkpoints(graph: Graph) -> None:
    flow, needed, entry = Flow(graph), _needed(graph), graph.blocks[0].nodes[0]
    values = (node for block in graph.blocks for node in (*block.params, *block.nodes))
    arrays = {node.base for node in values if any(kind.test == "ndarray" for kind in node.kind.members)} - {
        *graph.params
    }
    at_end: dict[Block, ValueNode | None] = {}
    earlier: dict[ValueNode | None, ValueNode] = {}
    for block in flow.order:
        predecessors = flow.predecessors[block]
        current = at_end[predecessors[0]] if len(predecessors) == 1 and not block.params else None
        for node in block.nodes:
            node.checkpoint = earlier.get(node.checkpoint, node.checkpoint)
            if node.op is not ops.CHECKPOINT:
                current = None if node.op.writes else current
            elif current is None or current is entry or node in needed or arrays & {*current.args} - {*node.args}:
                current = node
            else:
                earlier[node] = current
        block.nodes = [node for node in block.nodes if node not in earlier]
        if isinstance(block.end, Leave):
            block.end.checkpoint = earlier.get(block.end.checkpoint, block.end.checkpoint)
        at_end[block] = current
