"""The values of one unit while it is emitted, the references that it owns, and what the lowerings may ask of it."""

from dataclasses import dataclass
from typing import Any

from pijit.codegen.exits import Exits
from pijit.codegen.native import language
from pijit.codegen.native.function import Module, Value, as_value
from pijit.codegen.native.lowering import (
    references,
    values,
)
from pijit.codegen.native.table import Table
from pijit.codegen.native.templates import Reusing, WithValue, fact
from pijit.cpython import layout, memory
from pijit.graph import kinds, ops
from pijit.graph.flow import Flow
from pijit.graph.kinds import ANY, Kind, Rep
from pijit.graph.nodes import Graph, Program, ValueNode
from pijit.passes.ownership import owned_values

TYPES: dict[Rep, tuple[str, ...]] = {
    Rep.OBJECT: ("i64",),
    Rep.WORD: ("i64",),
    Rep.REAL: ("double",),
    Rep.FLAG: ("i1",),
}
TYPES |= {Rep.PAIR: ("double", "double"), Rep.MIXED: ("i64", "i64", "double")}
MIXED = "{i64, i64, double}"
_TIGHT = 150  # nodes in a loop


@dataclass(eq=False)
class Operand(WithValue):
    """A value with its kind. One that is not a node's is a box that a single operation needs."""

    kind: Kind
    value: Any
    is_const: bool = False
    node: ValueNode | None = None


def flat(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


class UnitValues(Reusing):
    def __init__(self, module: Module, program: Program, graph: Graph, exits: Exits, table: Table) -> None:
        super().__init__(module)
        self.program, self.graph, self.exits, self.table = program, graph, exits, table
        self.is_root = graph is program.units[0]
        self.flow = Flow(graph)
        self.owned = owned_values(graph)
        self.values: dict[Any, Any] = {}
        self.held: list[Any] = []  # the references that the code owns at this point
        self.checkpoint: Any = None
        self.may_be_doomed = False  # an operation since the checkpoint released things itself
        self.node: Any = None  # the node or terminator being emitted
        self.exit_number: int | None = None
        self.temporaries: list[Operand] = []
        self.loops = {loop.header: loop for loop in self.flow.loops()}
        self.tight = {
            block
            for loop in self.loops.values()
            if sum(len(b.nodes) for b in loop.blocks) < _TIGHT
            for block in loop.blocks
        }
        self.block = graph.blocks[0]
        self.stretch = 0  # the calls that wait, before this point of the block

    def run(self, function: Any, *args: Any) -> Any:
        return language.call(self, function, *args)

    # What the lowerings may ask.

    def address_of(self, value: object) -> Value:
        return self._table_word(self.constant_index(value))

    def constant_index(self, value: object) -> int:
        index = self.table.constant(value)
        if self.table.calling_out:
            self.table.note_use(index, self.block, self.stretch)
        return index

    def slot_of(self, origin: Any) -> Value:
        return self._table_word(self.table.slot(origin))

    def namespaces(self) -> list[Value]:
        return [self._table_word(index) for index in self.table.namespaces()]

    def _table_word(self, index: int) -> Value:
        return self.value("i64", f"load i64, ptr getelementptr (i64, ptr @table, i64 {index}), !invariant.load !2")

    def frame_address(self) -> Value:
        return Value("i64", "%frame")

    def depth_left(self) -> Value:
        return Value("i64", "%depth")

    @fact
    def is_small(self) -> bool:
        """Whether to spend code, and so compile time, on fast paths."""
        return self.block in self.tight

    @fact
    def is_pass_of_gate(self) -> bool:
        frames = self.checkpoint.attr.frames
        return self.is_root and len(frames) == 1 and frames[0].pc == self.program.counted_gate

    def gives(self, kind: Kind) -> bool:
        return self.node.kind is kind

    @fact
    def has_constant_operand(self) -> bool:
        return any(arg.is_const for arg in self.node.args)

    def table_address(self) -> Value:
        return Value("i64", "ptrtoint (ptr @table to i64)")

    def own_work(self) -> Value:
        return self.value("i64", "load i64, ptr %work")

    @fact
    def may_meet_null(self) -> bool:
        return self.node.hoisted or kinds.UNBOUND in self.node.args[0].kind.members

    @fact
    def allocates(self) -> bool:
        blocks = self.loops[self.block].blocks if self.block in self.loops else self.graph.blocks
        return any(node.op.fresh and not node.op.no_container for block in blocks for node in block.nodes)

    @fact
    def owns_operand(self, index: int) -> bool:
        return self.node.args[index].base in self.held

    def give_up_operand(self, index: int) -> None:
        self.held.remove(self.node.args[index].base)

    @fact
    def operand_is_leaf(self, index: int) -> bool:
        return kinds.is_leaf(self.node.args[index].kind)

    @fact
    def operand_is(self, index: int, value: int) -> bool:
        return self.node.args[index].is_const and bool(self.node.args[index].attr == value)

    @fact
    def has_twin_operand(self) -> bool:
        return any(arg.op.twin_of for arg in self.node.args)

    @fact
    def may_add_field(self) -> bool:
        if self.node.args[0].op is ops.ENTRY_OF:
            return False
        return (
            self.node.place.listing.code.co_name == "__init__"
            or self.node.place.site.count == 0
            or bool(self.node.place.site.failures)
        )

    @fact
    def may_have_dict(self) -> bool:
        holder = self.node.args[0]
        return holder.op is ops.ENTRY_OF or (holder.op is ops.VALUES_OF and bool(holder.attr))

    @fact
    def is_primed(self) -> bool:
        return self.node in self.graph.primed

    def primed_address(self) -> Any:
        return self.value_of(self.graph.primed[self.node])

    def surely_a_number(self, operand: Operand) -> Operand:
        """Give the number that the operand is known to be, if it was loaded from a primed place; else the operand."""
        return self.operand(operand.node.args[-1]) if operand.node and operand.node in self.graph.primed else operand

    @fact
    def instance_size(self) -> int:
        return memory.field(kinds.ordered(self.node.args[0].kind)[0].cls, layout.TYPE_SIZE)

    def owner_of_values(self) -> Any:
        return self.value_of(self.node.args[0].args[0])

    def borrow(self, operand: Operand) -> Any:
        """The operand as an object, boxed for the length of this operation if need be."""
        if operand.node is not None and operand.node.is_const:
            return self.address_of(operand.node.attr)
        if operand.kind.rep is Rep.OBJECT:
            return operand.value
        return self._temporary(operand).value

    def _temporary(self, operand: Operand) -> Operand:
        box = Operand(ANY, self.run(values.own, operand))
        self.held.append(box)
        self.temporaries.append(box)
        return box

    # Values.

    def value_of(self, node: Any) -> Any:
        if isinstance(node, Operand):
            return node.value
        if not node.is_const:
            return self.values[node]
        if node.kind.rep is Rep.PAIR:
            return as_value(node.attr.real), as_value(node.attr.imag)
        if node.kind.unboxed:
            return as_value(node.attr, TYPES[node.kind.rep][0])
        return as_value(0) if node.kind is kinds.UNBOUND else self.address_of(node.attr)

    def operand(self, node: Any) -> Operand:
        if isinstance(node, Operand):
            return node
        small = node.is_const and node.kind is kinds.INT
        return Operand(node.kind, node.attr if small else self.value_of(node), small, node)

    def converted(self, node: ValueNode, kind: Kind) -> list[Value]:
        value = self.value_of(node)
        value = self.run(values.to_mixed, node.kind, value) if kind.rep is Rep.MIXED else value
        return [as_value(part, type) for part, type in zip(flat(value), TYPES[kind.rep], strict=True)]

    # References.

    def _with_object(self, node: Any, function: Any) -> Any:
        may_be_null = kinds.UNBOUND in node.kind.members or getattr(node, "op", None) is ops.ITERATOR_NEXT
        certain = node.kind.rep is Rep.OBJECT and not may_be_null
        return self.run(references.if_object, function, flat(self.value_of(node))[0], certain)

    def hand_over(self, nodes: list[ValueNode], kept: Any = ()) -> None:
        """Give away a reference to each: ours if we have one that is not needed any more, else a new one."""
        for node in nodes:
            if node.base in self.held and node.base not in kept:
                self.held.remove(node.base)
            elif node.kind.holds_object and node.kind is not kinds.UNBOUND:
                self._with_object(node, references.incref)
