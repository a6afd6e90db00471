"""Finds where native code lets go of temporaries, so that it never holds more memory than plain code does.

Other objects are released only at checkpoints, but many large arrays, strings or lists may be made before the next.
"""

from pijit.cpython.originals import array, collections, itertools
from pijit.graph import kinds, ops
from pijit.graph.flow import Flow
from pijit.graph.nodes import Block, Graph, ValueNode

_CONTAINERS = (list, tuple, dict, set, frozenset, str, bytes, bytearray, array.array, collections.deque)


def _works_on_arrays(node: ValueNode) -> bool:
    return node.op.on_arrays and node.op.others_run


def _may_be_large(node: ValueNode) -> bool:
    """Whether it makes a container, a string or an integer of a size that only the run decides."""
    is_made = node.op.fresh and not (node.op.writes or node.op.removable or node.op.on_arrays or node.op.others_run)
    return is_made and any(member.cls is cls for member in node.kind.members for cls in (int, *_CONTAINERS))


def _only_reads(node: ValueNode) -> bool:
    return not (node.op.writes or node.op.on_arrays or node.op.others_run)


class Temporaries:
    def __init__(self, graph: Graph, flow: Flow) -> None:
        self.dying: dict[ValueNode, list[ValueNode]] = {}  # after a node, the temporaries that nothing needs any more
        self.needing_room: set[ValueNode | Block] = set()  # before these nodes, and after these blocks
        blocks = [block for block in graph.blocks if any(map(_works_on_arrays, block.nodes))]
        self._find_dying(graph)
        if blocks:
            self._find_growth(graph, flow, blocks)

    def _find_dying(self, graph: Graph) -> None:
        users: dict[ValueNode, list[ValueNode | None]] = collections.defaultdict(list)
        for block in graph.blocks:
            for arg in block.end_operands:
                users[arg].append(None)
            for node in block.nodes:
                for arg in node.args:
                    users[arg].append(node)
        for block in graph.blocks:
            for _, nodes in itertools.groupby(block.nodes, lambda node: node.op is ops.CHECKPOINT):
                stretch = list(nodes)
                self._find_dying_arrays(stretch, users)
                self._find_dying_containers(stretch, users)

    def _find_dying_containers(self, stretch: list[ValueNode], users: dict[ValueNode, list[ValueNode | None]]) -> None:
        """Note where the large strings and lists of a stretch can be released.

        An exit goes back to before the stretch, so what only the stretch reads can go before the next is made.
        """
        positions: dict[ValueNode | None, int] = {node: index for index, node in enumerate(stretch)}
        large = [node for node in stretch if _may_be_large(node)]
        for node in large[:-1]:
            needing = _users_of_memory(node, users)
            if needing and all(user and user in positions and _only_reads(user) for user in needing):
                last = max(positions[user] for user in needing)
                if last < positions[large[-1]]:
                    self.dying.setdefault(stretch[last], []).append(node)

    def _find_dying_arrays(self, stretch: list[ValueNode], users: dict[ValueNode, list[ValueNode | None]]) -> None:
        positions: dict[ValueNode | None, int] = {node: index for index, node in enumerate(stretch)}
        works = [node for node in stretch if _works_on_arrays(node)]
        for node in stretch if len(works) > 1 else ():
            is_for_arrays = node.op.on_arrays or all(user and user.op.on_arrays for user in users[node])
            if not (node.op.fresh and is_for_arrays) or node.op.writes:
                continue
            needing = _users_of_memory(node, users)
            if not all(user in positions for user in needing):
                continue
            last = max(positions[user] for user in (node, *needing))
            before = [work for work in works if positions[work] <= last]
            for work in works[len(before) :]:  # a kernel that waits for the rest of its chain has not run yet
                if not (before and getattr(before[-1].attr, "is_followed", False)):
                    self.dying.setdefault(stretch[last], []).append(node)
                    break
                before, last = [work], positions[work]

    def _find_growth(self, graph: Graph, flow: Flow, blocks: list[Block]) -> None:
        """Dead arrays make way for a loop without arrays that builds objects, and for a container made in one go."""
        for loop in flow.loops():
            nodes = [node for block in loop.blocks for node in block.nodes]
            grows = any(node.op.fresh or node.op.writes & ~ops.Heap.BUFFER for node in nodes)
            if grows and set(loop.blocks).isdisjoint(blocks):
                self.needing_room.add(loop.preheader)
        for node in graph.nodes():
            is_display = node.op.removable or node.op.on_arrays
            if node.op.fresh and not is_display and any(node.kind.cls is cls for cls in _CONTAINERS):
                self.needing_room.add(node)


def _users_of_memory(value: ValueNode, users: dict[ValueNode, list[ValueNode | None]]) -> list[ValueNode | None]:
    """The users of the value, and those of the addresses and borrowed references that come from it."""
    found = dict.fromkeys(users[value])
    pending = list(found)
    while pending:
        user = pending.pop()
        if user is None or user.op.fresh or user.op.others_run or user.op is ops.CHECKPOINT:
            continue
        if user.kind is kinds.ADDRESS or user.kind.holds_object:
            pending += [other for other in users[user] if other not in found]
            found.update(dict.fromkeys(users[user]))
    return list(found)
