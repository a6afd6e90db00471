"""Block order, dominators and loops."""

from dataclasses import dataclass

from pijit.graph import ops
from pijit.graph.nodes import Block, Graph


@dataclass
class Loop:
    header: Block
    preheader: Block
    latches: list[Block]
    blocks: list[Block]
    work: int = 0  # of one pass, without inner loops


class Flow:
    def __init__(self, graph: Graph) -> None:
        self.order = _reverse_postorder(graph.blocks[0])
        self.index = {block: n for n, block in enumerate(self.order)}
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in block.successors:
                self.predecessors[successor].append(block)
        self._dominators = self._find_dominators()

    def _find_dominators(self) -> dict[Block, int]:
        """Return for each block a bit for each block that dominates it."""
        found = dict.fromkeys(self.order, -1)
        found[self.order[0]] = 1
        changed = True
        while changed:
            changed = False
            for block in self.order[1:]:
                bits = -1
                for predecessor in self.predecessors[block]:
                    bits &= found[predecessor]
                bits |= 1 << self.index[block]
                if bits != found[block]:
                    found[block], changed = bits, True
        return found

    def dominates(self, first: Block, second: Block) -> bool:
        return bool(self._dominators[second] >> self.index[first] & 1)

    def has_cycle(self) -> bool:
        return any(self.index[after] <= self.index[block] for block in self.order for after in block.successors)

    def loops(self) -> list[Loop]:
        """The loops that have one way in, innermost first."""
        found = []
        for header in self.order:
            latches = [block for block in self.predecessors[header] if self.dominates(header, block)]
            entries = [block for block in self.predecessors[header] if block not in latches]
            if latches and len(entries) == 1:
                body, pending = {header}, list(latches)
                while pending:
                    block = pending.pop()
                    if block not in body:
                        body.add(block)
                        pending += self.predecessors[block]
                found.append(Loop(header, entries[0], latches, sorted(body, key=self.index.__getitem__)))
        found.sort(key=lambda loop: len(loop.blocks))
        counted: set[Block] = set()
        for loop in found:
            own = [block for block in loop.blocks if block not in counted]
            loop.work = self._usual_work(own, loop.latches)
            counted.update(own)
        return found

    def _usual_work(self, blocks: list[Block], ends: list[Block]) -> int:
        """A block that not every path takes counts for a third."""
        return sum(
            block.work if all(self.dominates(block, end) for end in ends) else block.work // 3 for block in blocks
        )

    def straight_work(self) -> int:
        """Return the work of one run from the start to the end, passing through each loop once."""
        ends = [block for block in self.order if not block.successors and getattr(block.end, "planned", True)]
        return self._usual_work(self.order, ends)


def units_that_call_out(units: list[Graph]) -> set[Graph]:
    """Find the units that call out, themselves or through another."""
    found = {unit for unit in units if any(node.op is ops.CALL_OUT for node in unit.nodes())}
    callees = {unit: {node.attr.graph for node in unit.nodes() if node.op is ops.CALL_UNIT} for unit in units}
    while more := {unit for unit in units if unit not in found and callees[unit] & found}:
        found |= more
    return found


def _reverse_postorder(entry: Block) -> list[Block]:
    order, seen = [], {entry}
    stack = [(entry, list(entry.successors))]
    while stack:
        block, rest = stack[-1]
        if not rest:
            order.append(block)
            stack.pop()
        elif (successor := rest.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(successor.successors)))
    return order[::-1]
