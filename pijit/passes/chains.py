"""Finds chains: kernels in a row, each of which needs only row `i` of the others' results for its own row `i`.

A kernel that is followed may make its arrays and leave the work to the last, which takes a few rows at a time through
them all. So a row is still in the cache when it is divided by its sum.
"""

from pijit.arrays.steps import LONGEST_CHAIN, Axis, Leaf, Plan, Reduce
from pijit.graph import array_ops, ops
from pijit.graph.nodes import Graph, ValueNode


def link_chains(graph: Graph) -> None:
    for block in graph.blocks:
        _link(block.nodes)


def _link(nodes: list[ValueNode]) -> None:
    chain: list[ValueNode] = []
    for node in nodes:
        if _goes_by_rows(node):
            if chain and _may_follow(chain, node):
                chain[-1].attr.is_followed = node.attr.follows = True
                node.args += tuple(_objects_of(chain[-1]))  # other threads must not free them before the work is done
                chain.append(node)
            else:
                chain = [node]
        elif node.op.writes or node.op.reads & ops.Heap.BUFFER or node.op.others_run or _may_alias(chain, node):
            chain = []


def _may_alias(chain: list[ValueNode], node: ValueNode) -> bool:
    return not node.op.skips_elements and any(_is_result(chain, arg) for arg in node.args)


def _is_result(chain: list[ValueNode], node: ValueNode) -> bool:
    return node.op is array_ops.OUTPUT and node.args[0] in chain


def _goes_by_rows(node: ValueNode) -> bool:
    if node.op is not array_ops.KERNEL:
        return False
    plan: Plan = node.attr
    return plan.rank > 0 and not (isinstance(plan.end, Reduce) and plan.end.axes.start == 0)


def _root(array: ValueNode) -> ValueNode:
    return (array.args[0] if array.op is array_ops.WINDOW else array).base


def _objects_of(kernel: ValueNode) -> list[ValueNode]:
    return [root for root in dict.fromkeys(map(_root, kernel.args)) if root.kind.holds_object and not root.is_const]


def _reads_own_row(array: ValueNode, leaf: Leaf, rank: int) -> bool:
    if leaf.axes is None or len(leaf.axes) != rank or leaf.axes[0] is not Axis.SAME:
        return False
    if array.op is not array_ops.WINDOW:
        return True
    address, stride, is_rolled = array.args[1], array.args[2 + rank], len(array.args) > 2 + 2 * rank
    return address.op is ops.ARRAY_DATA and stride.op is ops.ARRAY_STRIDE and stride.attr == 0 and not is_rolled


def _may_follow(chain: list[ValueNode], kernel: ValueNode) -> bool:
    """Whatever the chain writes, a result or a temporary that becomes one, may be read only row by row."""
    members = [*chain, kernel]
    spares = {member.args[leaf] for member in members for leaf in member.attr.spares.values()}
    return (
        len(chain) < LONGEST_CHAIN
        and kernel.checkpoint is chain[0].checkpoint
        and all(
            _reads_own_row(array, leaf, member.attr.rank)
            for member in members
            for array, leaf in zip(member.args, member.attr.leaves)
            if (root := _root(array)) in spares or _is_result(chain, root)
        )
    )
