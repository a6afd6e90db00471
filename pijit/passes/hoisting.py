"""Moves guards and loads that give the same answer on every pass to before their loop."""

from pijit.graph import kinds, ops
from pijit.graph.flow import Flow, Loop
from pijit.graph.nodes import HOISTED, Block, Graph, ValueNode


def hoist_invariants(graph: Graph) -> None:
    flow = Flow(graph)
    for loop in flow.loops():
        _hoist(flow, loop)


def _may_be_null(node: ValueNode) -> bool:
    return (node.kind is kinds.ANY and not node.op.never_null) or kinds.UNBOUND in node.kind.members


def last_checkpoint(flow: Flow, block: Block) -> ValueNode:
    while True:
        for node in reversed(block.nodes):
            if node.op is ops.CHECKPOINT:
                return node
        (block,) = flow.predecessors[block]


def _hoist(flow: Flow, loop: Loop) -> None:
    inside = {node for block in loop.blocks for node in (*block.params, *block.nodes)}
    effects = {node.effect for node in inside if node.effect}
    checkpoint = last_checkpoint(flow, loop.preheader)
    others_run = any(node.op.others_run for node in inside)

    def is_invariant(node: ValueNode, always_runs: bool) -> bool:
        op = node.op
        if op.writes or op.fresh or op.pinned or op.others_run or any(arg in inside for arg in node.args):
            return False
        if op.exits and (not always_runs or node.place is None or HOISTED in node.place.site.failures):
            return False
        if others_run and not node.outlasts_others:
            return False
        if not op.takes_null and any(map(_may_be_null, node.args)):  # it relies on a test that may stay behind
            return False
        return not any(effect.changes(op.reads, node.location) for effect in effects)

    for block in loop.blocks:
        always_runs = all(flow.dominates(block, latch) for latch in loop.latches)
        kept = []
        for node in block.nodes:
            if is_invariant(node, always_runs):
                inside.remove(node)
                loop.preheader.nodes.append(node)
                node.hoisted = True
                node.checkpoint = checkpoint if node.op.exits else None
            else:
                kept.append(node)
        block.nodes = kept
