"""Writes one unit's statements and jumps."""

from pijit.codegen.bytecode import rows
from pijit.codegen.bytecode.meanings import parsed
from pijit.codegen.bytecode.rewrites import rewrite
from pijit.codegen.bytecode.schedule import Counted
from pijit.codegen.bytecode.stubs import Context, StubWriter
from pijit.codegen.python_region import needs_box
from pijit.cpython import memory
from pijit.cpython.emit import Assembler, Label
from pijit.cpython.originals import itertools
from pijit.graph import ops
from pijit.graph.nodes import Block, Branch, Graph, Jump, Return, ValueNode

compress = itertools.compress

_UNIT_CALL_COST = 30  # in instructions


class UnitWriter(StubWriter):
    def __init__(self, context: Context, graph: Graph, out: Assembler | None = None) -> None:
        rewrite(graph, is_root=graph is context.units[0])
        super().__init__(context, graph, out)
        self.graph = graph
        self.costs: dict[Block, float] = {}  # in the unit of `Block.work`
        self._labels = {block: Label() for block in graph.blocks}
        self._passes = {header: Label() for header in self.schedule.counted}
        self._checkpoint: ValueNode | None = None  # where an exception goes on

    # Statements.

    def _statement(self, node: ValueNode) -> None:
        out, self.node = self.out, node
        if node.op is ops.POLL:
            self._poll(node)
        elif node.op is ops.CALL_UNIT:
            self._call_unit(node)
        elif node.op is ops.GUARD_UNSHADOWED:
            self._require_method(node)
        elif node.op is rows.GUARD_INERT and len(node.args) > 1:
            needless = Label()
            self.jump_if_value(True, node.args[1], needless)
            self._by_meaning(node)
            out.place(needless)
        elif node.op is ops.LIST_APPEND:
            self.items([parsed("a"), parsed("b")])
            out.simple("LIST_APPEND", 1)
            out.simple("POP_TOP")
        elif node.op is ops.INSTANCE_NEW and memory.lookup(node.kind.cls, "__setattr__") is object.__setattr__:
            with self.calling(object.__new__, 1):
                self.constant(node.kind.cls)
            out.store(self.variable(node))
            for field, arg in zip(node.attr[1], node.args, strict=True):
                self.push(arg, needs_box(arg))
                self.push(node)
                out.set_attribute(field.name)
        else:
            self._by_meaning(node)

    def _call_unit(self, node: ValueNode) -> None:
        out, callee = self.out, node.attr.graph
        assert node.checkpoint is not None
        out.before_callee()
        self._load_context(self.context.units.index(callee))
        out.after_callee()
        out.load("context")
        out.load("depth")
        out.constant(len(node.checkpoint.attr.frames))
        out.binary("-")
        for arg, param in zip(node.args, callee.params, strict=True):
            self.push(arg, needs_box(arg, param))
        out.protect(self._later(self._callee_left, node))
        out.simple("NOP")  # some releases blame a callee's exception on the instruction before the call
        out.call(2 + len(node.args))
        out.store(self.variable(node))
        out.cost += _UNIT_CALL_COST
        self._checkpoint = None

    # Blocks.

    def _count(self, header: Block, loop: Counted) -> None:
        """Take the positions from a real iterator, which also ends when the fuel does. The header then decides."""
        out, position, iterator = self.out, self.variable(loop.position), f"loop{len(self._stubs)}"
        deferral = self.schedule.deferrals.get(header)

        def move(symbol: str) -> None:
            out.load(position)
            out.constant(loop.step)
            out.binary(symbol)
            out.store(position)

        def ended(label: Label) -> None:
            out.place_exhausted(label)
            self._restore(deferral)
            move("+")
            out.jump(self._labels[header])

        with self.calling(compress, 2):
            with self.calling(range, 3):
                out.load(position)
                self.push(loop.stop)
                out.constant(loop.step)
            out.constant(self.context.fuel)
        is_stacked = self.schedule.holds_iterator(loop.loop.latches[0])
        out.begin_loop() if is_stacked else out.store(iterator)
        self._take(deferral, is_stacked)
        out.protect(None)
        move("-")
        preheader = loop.loop.preheader
        self.costs[preheader], out.cost = self.costs[preheader] + 2 * out.cost, 0
        out.place(self._passes[header])
        if is_stacked:
            out.next_in_loop(position, self._later(ended))
        else:
            out.load(iterator)
            out.next_or_jump(position, self._later(ended))

    def _move(self, moves: list[tuple[ValueNode, ValueNode]]) -> None:
        """Store all the values at once. A mere copy goes directly, which lets its two sides share a variable."""
        out, source = self.out, self.schedule.source
        sources = {source(arg) for arg, _ in moves}
        copies = [
            (arg, param)
            for arg, param in moves
            if not (source(arg) in self.schedule.postponed or needs_box(arg, param) or param in sources)
        ]
        stacked = [move for move in moves if move not in copies]
        for arg, param in stacked:
            self.push(arg, needs_box(arg, param))
        out.protect(None)
        for arg, param in copies:
            self.push(arg)
            out.store(self.variable(param))
        for _, param in reversed(stacked):
            out.store(self.variable(param))

    def _end(self, block: Block, following: Block | None) -> None:
        out, end = self.out, block.end
        if isinstance(end, Jump):
            self._move(self.schedule.moves(block))
            if end.target in self.schedule.deferrals and block not in self.schedule.deferring_in:
                self._take(self.schedule.deferring_in.get(end.target))
            if end.target in self._passes and block in self.schedule.counted[end.target].loop.latches:
                out.jump(self._passes[end.target])
            elif end.target is not following:
                out.jump(self._labels[end.target])
        elif isinstance(end, Branch):
            onward = end.no if end.no is following and block not in self._passes else end.yes
            self.jump_if_value(onward is end.no, end.condition, self._labels[end.yes if onward is end.no else end.no])
            if block in self._passes:
                self._count(block, self.schedule.counted[block])
            if onward is not following:
                out.jump(self._labels[onward])
        elif isinstance(end, Return):
            self.push(end.value, needs_box(end.value))
            out.protect(None)
            self._return()
        else:
            assert end is not None
            out.protect(None)
            self._leave(end)

    def _return(self) -> None:
        self.out.simple("RETURN_VALUE")

    def _prologue(self) -> None:
        out = self.out
        out.warm_up()
        out.load("parameters")
        out.simple("UNPACK_SEQUENCE", len(self.graph.params))
        for param in self.graph.params:
            out.store(self.variable(param))
        for index in sorted(self._preloaded):
            self._load_context(index)
            out.store(f"held{index}")
        out.jump(self._labels[self.graph.blocks[0]])

    def write(self) -> Assembler:
        """Write the unit as a function. The root's prologue comes last, when it is known what it has to load."""
        prologue = Label()
        if self.is_root:
            self.out.jump(prologue)
        self._write_blocks()
        if self.is_root:
            self.out.place(prologue)
            self._prologue()
        return self.out

    def _write_blocks(self) -> None:
        out, schedule = self.out, self.schedule
        for block, following in zip(schedule.flow.order, [*schedule.flow.order[1:], None], strict=True):
            self._checkpoint, out.cost = schedule.first_checkpoint(block), 0
            out.place(self._labels[block])
            self._in_loop = schedule.holds_iterator(block)
            if schedule.leaves_iterator(block):
                out.end_loop()
            self._deferral = schedule.deferring_in.get(block)
            self._restore(schedule.deferral_left_for(block))
            for node in block.nodes:
                if node.op is ops.CHECKPOINT:
                    is_needed = node in schedule.checkpoints and not node.attr.waiting
                    self._checkpoint = node if is_needed else self._checkpoint
                elif node not in schedule.skipped:
                    self._protect(self._checkpoint)
                    self._statement(node)
            self._protect(self._checkpoint)
            self._end(block, following)
            self.costs[block] = out.cost
            out.protect(None)
        self._deferral = None
        for stub in self._stubs:  # a stub may ask for more
            stub()
        self._write_records()
        out.large |= self._array_variables()

    def _array_variables(self) -> set[str]:
        """Name the variables that hold arrays, or what may refer to one, if the unit makes any."""
        nodes = [node for block in self.graph.blocks for node in (*block.params, *block.nodes)]
        works = {node for node in nodes if node.op.on_arrays and node.op.others_run}
        arrays = {node for node in nodes if any(member.test == "ndarray" for member in node.kind.members)}
        holders = [node for node in nodes if node.kind.holds_object and not arrays.isdisjoint(node.args)]
        sources = {self.schedule.source(node) for node in (*works, *arrays, *holders)} if works else set()
        return {name for node, name in self.names.items() if node in sources}
