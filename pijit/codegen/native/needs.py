"""Finds what has to be checked again after each call out: all that the code relies on before the next one."""

from pijit.codegen.native.filling import Need
from pijit.graph import ops
from pijit.graph.nodes import Block, Graph, ValueNode


class Needs:
    """The calls that wait cut a block into stretches. A set of needs is an integer, with a bit for each."""

    def __init__(self, units: list[Graph]) -> None:
        self._blocks = [block for unit in units for block in unit.blocks]
        self._numbers: dict[int, int] = {}
        self.all: list[Need] = []
        self._of_stretches = {
            block: [sum(map(self._bit, assumed)) for assumed in block.assumed] for block in self._blocks
        }

    def _bit(self, need: Need) -> int:
        if id(need) not in self._numbers:
            self._numbers[id(need)] = len(self.all)
            self.all.append(need)
        return 1 << self._numbers[id(need)]

    def add(self, block: Block, stretch: int, need: Need) -> None:
        self._of_stretches[block][stretch] |= self._bit(need)

    def after_calls(self) -> dict[ValueNode, int]:
        """Work out what has to be checked after each call.

        A unit may return without having called out, so what follows its call is also needed before that.
        """
        at_start = dict.fromkeys(self._blocks, 0)
        calls = {block: [node for node in block.nodes if node.op.waits] for block in self._blocks}
        found, changed = {}, True
        while changed:
            changed = False
            for block in reversed(self._blocks):
                first, *later = self._of_stretches[block]
                needed = 0
                for successor in block.successors:
                    needed |= at_start[successor]
                for call, own in zip(reversed(calls[block]), reversed(later), strict=True):
                    found[call] = needed = needed | own
                    needed = needed | at_start[call.attr.graph.blocks[0]] if call.op is ops.CALL_UNIT else 0
                changed |= needed | first != at_start[block]
                at_start[block] = needed | first
        return found
