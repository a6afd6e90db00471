"""Drops the tests on the items of lists that the unit makes, fills with one kind of value, and shows to nobody."""

from pijit.codegen.bytecode import rows
from pijit.cpython.originals import operator
from pijit.graph import kinds, ops
from pijit.graph.kinds import INT, LIST, UNBOUND, Kind
from pijit.graph.nodes import Graph, Jump, ValueNode


def _is_copy(node: ValueNode) -> bool:
    """Whether it is a new list that has only items of its first operand."""
    copies = node.op is ops.SLICE_GET or (node.op is ops.CALL_READ and node.attr in (operator.mul, list, list.copy))
    return copies and node.kind is LIST and node.args[0].kind is LIST


def _families(graph: Graph) -> dict[ValueNode, set[ValueNode]]:
    """Group the values that may be the same list, or a copy of it."""
    links = [(node, node.args[0]) for node in graph.nodes() if node.op.narrows or _is_copy(node)]
    for block in graph.blocks:
        if isinstance(block.end, Jump):
            links += zip(block.end.target.params, block.end.args, strict=True)
    families = {node: {node} for node in graph.nodes() if node.kind is LIST}
    for first, second in links:
        if second.kind is not UNBOUND:
            family, other = families.setdefault(first, {first}), families.get(second, {second})
            family |= other
            families.update(dict.fromkeys(other, family))
    return families


def _first_items(graph: Graph, node: ValueNode) -> list[Kind]:
    if node.op is ops.LIST_NEW:
        return [arg.kind for arg in node.args]
    if node.op is ops.CALL_READ and node.attr is list and node.args[0].kind.cls is range:
        return [INT]
    is_passed_on = node.op.narrows or _is_copy(node) or (node.op is ops.PARAM and node not in graph.params)
    return [] if is_passed_on else [kinds.ANY]


def trust_private_lists(graph: Graph) -> None:
    families = _families(graph)
    items: dict[int, set[Kind]] = {id(family): set() for family in families.values()}
    for node, family in families.items():
        items[id(family)].update(_first_items(graph, node))

    def family_read_by(node: ValueNode) -> int | None:
        is_item = node.op in (ops.LIST_GET, ops.LIST_POP) and node.args[0] in families
        return id(families[node.args[0]]) if is_item else None

    for node in graph.nodes():
        for position, arg in enumerate(node.args if node.op is not ops.CHECKPOINT else ()):
            if arg not in families or (position == 0 and (node.op.leaves_list or _is_copy(node))):
                continue
            if position or not node.op.stores_item:
                items[id(families[arg])].add(kinds.ANY)
            elif family_read_by(node.args[-1]) != id(families[arg]):
                items[id(families[arg])].add(node.args[-1].kind)

    for block in graph.blocks:
        for node in list(block.nodes):
            read = family_read_by(node.args[0]) if node.op in (ops.GUARD_KIND, rows.GUARD_INERT) else None
            if read is not None and node.op is ops.GUARD_KIND and items[read] == {node.attr}:
                node.op, node.checkpoint = ops.ASSUME_KIND, None
            elif read is not None and node.op is rows.GUARD_INERT and all(map(kinds.is_leaf, items[read])):
                block.nodes.remove(node)
