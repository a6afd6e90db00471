"""Checks that a graph is well formed."""

from pijit.graph import ops
from pijit.graph.attributes import is_of_type
from pijit.graph.flow import Flow
from pijit.graph.kinds import covers
from pijit.graph.nodes import Block, Graph, Jump, Leave, ValueNode


class BrokenGraph(Exception):
    pass


def check_graph(graph: Graph) -> None:
    flow = Flow(graph)
    homes: dict[ValueNode, Block] = {}

    def require(condition: object, problem: str) -> None:
        if not condition:
            raise BrokenGraph(f"{graph.name}, b{graph.blocks.index(block)}: {problem}")

    def use(node: ValueNode, user: object) -> None:
        defined = node.is_const or (node in homes and flow.dominates(homes[node], block))
        require(defined, f"{user} uses a {node.op} that does not dominate it")

    current: dict[Block, ValueNode | None] = {}
    for block in flow.order:
        homes.update(dict.fromkeys(block.params, block))
        predecessors = flow.predecessors[block]
        checkpoint = current[predecessors[0]] if len(predecessors) == 1 else None
        for node in block.nodes:
            require(node not in homes, f"{node.op} is defined twice")
            require(is_of_type(node.attr, node.op.attr), f"the attribute of {node.op} is no {node.op.attr}")
            for arg in (*node.args, *(value for write in graph.deferred.get(node, ()) for value in write.values)):
                use(arg, node.op)
            if node.op is ops.CHECKPOINT:
                checkpoint = node
            elif node.op.exits:
                require(checkpoint, f"{node.op} may exit after an effect that no checkpoint covers")
                require(node.checkpoint is checkpoint, f"{node.op} exits to a stale checkpoint")
            if node.op.writes:
                checkpoint = None
            homes[node] = block
        current[block] = checkpoint
        require(block.end, "no terminator")
        for arg in block.end_operands:
            use(arg, "the terminator")
        if isinstance(block.end, Leave):
            require(block.end.checkpoint is checkpoint, "it leaves by a stale checkpoint")
        if isinstance(block.end, Jump):
            require(len(block.end.args) == len(block.end.target.params), "a jump with the wrong number of values")
            for arg, param in zip(block.end.args, block.end.target.params, strict=True):
                require(covers(param.kind, arg.kind), f"a {arg.kind} is passed as {param.kind}")
