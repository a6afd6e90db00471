"""Moves guards and loads that give the same answer on every pass to before their loop."""

from pijit.graph import array_ops, kinds, ops
from pijit.graph.flow import Flow, Loop
from pijit.graph.nodes import HOISTED, Block, Graph, ValueNode

_MAY_GIVE_NULL = (ops.TABLE_FIND, ops.HASHED_KEY, ops.HASHED_EQUAL, ops.FIELD_FIND, ops.PART_GET, ops.ITERATOR_NEXT)
_TAKE_NULL = (ops.GUARD_KIND, ops.TEST_KIND, ops.GUARD_BOUND, ops.IS_BOUND, ops.IS)


def hoist_invariants(graph: Graph) -> None:
    flow = Flow(graph)
    for loop in flow.loops():
        _hoist(flow, loop)


def _may_be_null(node: ValueNode) -> bool:
    return (node.op in _MAY_GIVE_NULL and node.kind is kinds.ANY) or kinds.UNBOUND in node.kind.members


def _last_checkpoint(flow: Flow, block: Block) -> ValueNode:
    while True:
        for node in reversed(block.nodes):
            if node.op is ops.CHECKPOINT:
                return node
        (block,) = flow.predecessors[block]


def _hoist(flow: Flow, loop: Loop) -> None:
    inside = {node for block in loop.blocks for node in (*block.params, *block.nodes)}
    effects = {node.effect for node in inside if node.effect}
    checkpoint = _last_checkpoint(flow, loop.preheader)
    lets_threads_run = any(node.op in (*array_ops.STEPS, *array_ops.SHARING) for node in inside)

    def is_invariant(node: ValueNode, always_runs: bool) -> bool:
        op = node.op
        if op.writes or op.fresh or op.pinned or any(arg in inside for arg in node.args):
            return False
        if op.exits and (not always_runs or node.place is None or HOISTED in node.place.site.failures):
            return False
        if lets_threads_run and array_ops.may_move(node):
            return False
        if op not in _TAKE_NULL and any(map(_may_be_null, node.args)):  # it relies on a test that may stay behind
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
