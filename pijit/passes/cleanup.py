"""Removes what has no use: block boundaries and values."""

from pijit.graph import ops
from pijit.graph.flow import Flow
from pijit.graph.nodes import Graph, Jump, ValueNode


def merge_blocks(graph: Graph) -> None:
    flow = Flow(graph)
    merged = set()
    for block in flow.order:
        while block not in merged and isinstance(block.end, Jump):
            target = block.end.target
            if target.params or len(flow.predecessors[target]) > 1:
                break
            block.nodes += target.nodes
            block.assumed[-1:] = block.assumed[-1] | target.assumed[0], *target.assumed[1:]
            block.end, block.work = target.end, block.work + target.work
            merged.add(target)
    graph.blocks = [block for block in flow.order if block not in merged]


def remove_unused(graph: Graph) -> None:
    used: set[ValueNode] = {node for block in graph.blocks for node in block.end_operands}
    for block in reversed(graph.blocks):
        kept = []
        for node in reversed(block.nodes):
            op = node.op
            is_wanted = node in used or (graph.keeps_unused and not op.is_note)
            if is_wanted or op.writes or op is ops.CHECKPOINT or (op.exits and not op.removable):
                used.update(node.args)
                kept.append(node)
        block.nodes = kept[::-1]
