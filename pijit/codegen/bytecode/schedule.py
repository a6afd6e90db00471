"""Decides where each value is computed: into a variable, at its one use, at the exits that need it, or not at all."""

from typing import NamedTuple

from pijit.codegen.bytecode import deferring
from pijit.codegen.bytecode.counters import DERIVED
from pijit.codegen.bytecode.meanings import OPERANDS, meanings_of, mentions
from pijit.codegen.python_region import needs_box
from pijit.cpython import layout, memory
from pijit.graph import ops
from pijit.graph.counts import Counts
from pijit.graph.flow import Flow, Loop
from pijit.graph.kinds import INT, Kind
from pijit.graph.nodes import Block, Branch, Graph, Jump, Leave, Return, ValueNode

_HIGHEST = 16  # of a formula; it is written by recursion
_DEEPEST_AT_EXITS = 4  # each exit repeats such a formula, and a part of it for each use


class Counted(NamedTuple):
    """A loop whose header only compares a position, which moves in constant steps, with a fixed end."""

    position: ValueNode
    stop: ValueNode
    step: int
    loop: Loop


def _may_change_kind(kind: Kind) -> bool:
    """Say whether an assignment to `__class__`, or to an array's `shape`, could change a value's kind."""
    return any(
        member.test == "ndarray" or (member.cls and memory.type_flags(member.cls) & layout.HEAP_TYPE_FLAG)
        for member in kind.members
    )


class Schedule:
    def __init__(self, graph: Graph) -> None:
        self.flow = flow = Flow(graph)
        self.meanings = meanings_of(graph)
        self.loops = flow.loops()
        self.skipped: set[ValueNode] = set()  # no statement of their own
        self.postponed: set[ValueNode] = set()  # of those, the ones that are computed where they are used
        self.facts: dict[ValueNode, list[ValueNode]] = {}  # for each poll, what another thread may have made untrue
        self.counted: dict[Block, Counted] = {}
        self.last_checkpoint: dict[Block, ValueNode | None] = {}
        self.checkpoints: set[ValueNode] = set()  # to which something can exit
        self.deferrals: dict[Block, deferring.Deferral] = {}  # by header
        self.deferring_in: dict[Block, deferring.Deferral] = {}
        self.deferred_in: dict[ValueNode, ValueNode] = {}  # the node whose variable stands for an access's place
        self._find_polls()
        self._operands_of_any = {arg for node in self.meanings for arg in node.args}
        for loop in self.loops:
            self._find_counter(loop)
            self._defer_writes(loop)
        self._find_checkpoints()
        self._stacked = {  # the loop of each block that has an iterator on the stack
            block: counted.loop
            for counted in self.counted.values()
            if not any(node in self.facts for block in counted.loop.blocks[1:] for node in block.nodes)
            for block in counted.loop.blocks[1:]
        }
        self._postpone(self._count_uses())

    def source(self, node: ValueNode) -> ValueNode:
        """Give the node whose variable holds the value."""
        while node in self.meanings and self.meanings[node].is_alias:
            node = node.args[0]
        return node

    def moves(self, block: Block) -> list[tuple[ValueNode, ValueNode]]:
        """List the values that the block's jump has to store, with their parameters."""
        end = block.end
        assert isinstance(end, Jump)
        counted = self.counted.get(end.target)
        position = counted.position if counted and block in counted.loop.latches else None
        return [
            (arg, param)
            for arg, param in zip(end.args, end.target.params, strict=True)
            if param is not position and (self.source(arg) is not param or needs_box(arg, param))
        ]

    def first_checkpoint(self, block: Block) -> ValueNode | None:
        predecessors = self.flow.predecessors[block]
        return self.last_checkpoint[predecessors[0]] if len(predecessors) == 1 and not block.params else None

    def holds_iterator(self, block: Block) -> bool:
        """Whether the block starts with the iterator of an innermost counted loop on the stack."""
        return block in self._stacked

    def leaves_iterator(self, block: Block) -> bool:
        """Whether the block is reached by breaking out of such a loop."""
        loops = filter(None, map(self._stacked.get, self.flow.predecessors[block]))
        return any(block is not loop.header and self._stacked.get(block) is not loop for loop in loops)

    def deferral_left_for(self, block: Block) -> deferring.Deferral | None:
        """Give the deferral of the loop that the block is reached by breaking out of, if any."""
        found = self.deferring_in.get(self.flow.predecessors[block][0]) if self.flow.predecessors[block] else None
        return found if found and block is not found.header and block not in found.blocks else None

    def _find_polls(self) -> None:
        flow = self.flow
        guards: list[tuple[Block, ValueNode]] = []
        for block in flow.order:
            repeats = any(flow.index[before] >= flow.index[block] for before in flow.predecessors[block])
            for node in block.nodes:
                if node.op is ops.GUARD_KIND and _may_change_kind(node.attr):
                    guards.append((block, node))
                elif node.op is ops.POLL and not (repeats or node.attr == "call"):  # of a peeled pass
                    self.skipped.add(node)
                elif node.op is ops.POLL:
                    repeats = False  # one is enough
                    hoisted = [n for loop in self.loops if block in loop.blocks for n in loop.preheader.nodes]
                    self.facts[node] = [guard for home, guard in guards if flow.dominates(home, block)]
                    self.facts[node] += [n for n in hoisted if n.hoisted and n.op.reads]

    def _may_raise(self, node: ValueNode) -> bool:
        meaning = self.meanings[node]
        if node in self.skipped or (meaning.is_alias and not meaning.check):
            return False
        exits = node.op.exits and node not in self.deferred_in
        return exits or meaning.calls or any(needs_box(arg, node) for arg in node.args)

    def _find_checkpoints(self) -> None:
        for block in self.flow.order:
            checkpoint = self.first_checkpoint(block)
            needed: list[ValueNode | None] = []
            for node in block.nodes:
                if node.op is ops.CHECKPOINT:
                    checkpoint = checkpoint if node.attr.waiting else node
                elif node.op is ops.CALL_UNIT:
                    needed += [node.checkpoint, checkpoint if any(map(needs_box, node.args)) else None]
                    checkpoint = None
                elif self._may_raise(node):
                    needed += [node.checkpoint, checkpoint]
            end = block.end
            if isinstance(end, Leave):
                needed.append(end.checkpoint)
            elif (isinstance(end, Return) and needs_box(end.value)) or (
                isinstance(end, Jump) and any(map(needs_box, end.args, end.target.params))
            ):
                needed.append(checkpoint)
            self.last_checkpoint[block] = checkpoint
            self.checkpoints.update(filter(None, needed))

    def _find_counter(self, loop: Loop) -> None:
        header, end = loop.header, loop.header.end
        if not isinstance(end, Branch) or end.condition.op not in (ops.COMPARE[INT]["<"], ops.COMPARE[INT][">"]):
            return
        work = [node for node in header.nodes if node.op not in (ops.CHECKPOINT, ops.POLL, *DERIVED)]
        position, stop = map(self.source, end.condition.args)
        inside = {node for block in loop.blocks for node in (*block.params, *block.nodes)}
        if work != [end.condition] or position not in header.params or stop in inside or end.no in loop.blocks:
            return
        if end.condition in self._operands_of_any:
            return
        steps = set()
        for latch in loop.latches:
            assert isinstance(latch.end, Jump)
            moved = self.source(latch.end.args[header.params.index(position)])
            if moved.op is not ops.INT_STEP or self.source(moved.args[0]) is not position or not moved.args[1].is_const:
                return
            steps.add(moved.args[1].attr)
        if len(steps) == 1 and (min(steps) > 0) == (end.condition.op is ops.COMPARE[INT]["<"]):
            self.counted[header] = Counted(position, stop, min(steps), loop)

    def _defer_writes(self, loop: Loop) -> None:
        counted = self.counted.get(loop.header)
        is_inner = any(loop.header in outer.blocks[1:] for outer in self.loops)
        deferral = deferring.plan(loop, counted.position if counted else None, is_inner, self.meanings)
        if deferral is not None:
            self.deferrals[loop.header] = deferral
            self.deferring_in.update(dict.fromkeys(deferral.blocks, deferral))
            self.deferred_in.update(deferral.variables)
            self.meanings.update(deferral.meanings)
            self.skipped.update(node for node, meaning in deferral.meanings.items() if not any(meaning))

    def _operands(self, node: ValueNode) -> list[ValueNode]:
        """List the operands, each as often as the node's code may evaluate it."""
        meaning = self.meanings[node]
        if node.op.is_statement:
            return list(node.args) * (1 if node.op is ops.CALL_UNIT else 2)
        value, check = mentions("" if meaning.is_alias else meaning.value), mentions(meaning.check)
        operands = zip(OPERANDS, node.args, strict=False)
        named = [arg for name, arg in operands for _ in range(value[name] + check[name])]
        return named + list(node.args) * (value["args"] + check["args"])

    def _count_uses(self) -> Counts[ValueNode]:
        uses: Counts[ValueNode] = Counts()
        at_exits = {self.source(arg) for checkpoint in self.checkpoints for arg in checkpoint.args}
        fixed = [node for facts in self.facts.values() for fact in facts for node in (fact, *fact.args)]
        fixed += [counted.stop for counted in self.counted.values()]
        fixed += [arg for deferral in self.deferrals.values() for take in deferral.takes for arg in take.args]
        for block in self.flow.order:
            end = block.end
            if isinstance(end, Leave):
                fixed += block.end_operands
            elif isinstance(end, Jump):
                uses.add(self.source(arg) for arg, _ in self.moves(block))
            else:
                uses[self.source(block.end_operands[0])] += 1
        uses.add(map(self.source, fixed), 2)
        depths: Counts[ValueNode] = Counts()  # in the formulas that exits compute
        for block in reversed(self.flow.order):
            for node in reversed(block.nodes):
                if node.op is ops.CHECKPOINT or node in self.skipped:
                    continue
                operands = self._operands(node)
                is_idle = not (uses[node] or node.op.writes or self._may_raise(node))
                if is_idle and node not in at_exits:
                    self.skipped.add(node)
                    continue
                may_wait = is_idle and node.kind.unboxed and not node.op.reads and depths[node] < _DEEPEST_AT_EXITS
                if node.op in DERIVED or may_wait:
                    for operand in map(self.source, operands):
                        depths[operand] = max(depths[operand], depths[node] + 1)
                    self.skipped.add(node)
                    self.postponed.add(node)
                    operands *= 2
                uses[node] += 2 * (node in at_exits)
                uses.add(map(self.source, operands))
        return uses

    def _postpone(self, uses: Counts[ValueNode]) -> None:
        """Compute a value at its one use, if no effect or checkpoint lies between. It then needs no variable."""
        for block in self.flow.order:
            waiting: set[ValueNode] = set()
            heights: dict[ValueNode, int] = {}
            for node in block.nodes:
                if node in self.checkpoints:
                    waiting.clear()
                if node in self.skipped or node.op is ops.CHECKPOINT:
                    continue
                parts = waiting.intersection(map(self.source, self._operands(node)))
                self.postponed |= parts
                heights[node] = 1 + max((heights[part] for part in parts), default=0)
                meaning = self.meanings[node]
                if node.op.writes or node.op.others_run:  # a formula that waited would keep its arrays alive
                    waiting.clear()
                elif uses[node] == 1 and not meaning.check and not node.op.is_statement and heights[node] < _HIGHEST:
                    waiting.add(node)
            if not isinstance(block.end, Leave):
                operands = (
                    [arg for arg, _ in self.moves(block)] if isinstance(block.end, Jump) else block.end_operands[:1]
                )
                self.postponed |= waiting.intersection(map(self.source, operands))
        self.skipped |= self.postponed
