"""Prepares native code for the array operations during which other threads may run.

Such a thread could drop the last reference to an object that the region has only borrowed. So each of these operations
gets all objects that are still needed as further operands, and is followed by a test of whether the region can go on.
"""

from pijit.graph import array_ops, kinds, ops
from pijit.graph.flow import Flow
from pijit.graph.nodes import Block, Graph, ValueNode


def _shares(node: ValueNode) -> bool:
    return node.op.others_run and node.op.on_arrays


def _may_move(node: ValueNode) -> bool:
    """Whether it is an address that another thread could make stale."""
    is_computed_address = node.kind is kinds.ADDRESS and not (node.is_const or node.op.pinned or node.op.others_run)
    return is_computed_address and (not node.op.steady or any(map(_may_move, node.args)))


def _needs(user: object, args: tuple[ValueNode, ...]) -> set[ValueNode]:
    checkpoint = getattr(user, "checkpoint", None)
    roots = [arg.args[0] for arg in args if arg.op is array_ops.WINDOW]
    needed = (*args, *roots, *(checkpoint.args if checkpoint else ()))
    return {node for node in needed if node.kind.holds_object or _may_move(node)}


def _live_objects(graph: Graph) -> dict[ValueNode, set[ValueNode]]:
    """Find, for each operation that lets others run, the objects that it or any later node needs."""
    blocks = Flow(graph).order[::-1]
    at_start: dict[Block, set[ValueNode]] = {block: set() for block in blocks}
    found, changed = {}, True
    while changed:
        changed = False
        for block in blocks:
            live = _needs(block.end, block.end_operands).union(*(at_start[after] for after in block.successors))
            for node in reversed(block.nodes):
                live = live - {node} | _needs(node, node.args)
                if _shares(node):
                    found[node] = live
            live = live - set(block.params)
            changed |= live != at_start[block]
            at_start[block] = live
    return found


def protect_from_threads(graph: Graph) -> None:
    if not any(map(_shares, graph.nodes())):
        return
    order = {node: n for n, node in enumerate(node for block in graph.blocks for node in (*block.params, *block.nodes))}
    for node, live in _live_objects(graph).items():
        assert not any(map(_may_move, live)), f"an address is used after {node.op}, during which it may have moved"
        node.args += tuple(sorted((value for value in live if not value.is_const), key=order.__getitem__))
    for block in graph.blocks:
        nodes: list[ValueNode] = []
        waiting: ValueNode | None = None
        for node in block.nodes:
            if waiting and not waiting.op.writes and not node.op.is_output:
                nodes.append(_settled(waiting, waiting.checkpoint))
                waiting = None
            nodes.append(node)
            if waiting and node.op is ops.CHECKPOINT:  # a store cannot be done again
                nodes.append(_settled(waiting, node))
                waiting = None
            waiting = node if _shares(node) else waiting
        block.nodes = nodes + ([_settled(waiting, waiting.checkpoint)] if waiting else [])


def _settled(operation: ValueNode, checkpoint: ValueNode | None) -> ValueNode:
    node = ValueNode(array_ops.SETTLED)
    node.checkpoint, node.place = checkpoint, operation.place
    return node
