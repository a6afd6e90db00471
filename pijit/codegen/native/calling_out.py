"""Emits the calls during which real frames may have to stand: it fills the unit's record, and writes the frame plan."""

from collections.abc import Iterator
from typing import NamedTuple

from pijit.codegen import standing
from pijit.codegen.exits import Exits
from pijit.codegen.native import frame_plans as plans
from pijit.codegen.native.frame_plans import Manner, Source
from pijit.codegen.native.function import Module, Value, as_value
from pijit.codegen.native.lowering import boundary, call_outs, hot_calls, values
from pijit.codegen.native.operands import flat
from pijit.codegen.native.stubs import UnitExits
from pijit.codegen.native.table import Table
from pijit.cpython import frame_blocks, host, layout
from pijit.graph import kinds
from pijit.graph.attributes import CallOut
from pijit.graph.kinds import Rep
from pijit.graph.nodes import FrameState, Graph, Program, Snapshot, ValueNode


class _Item(NamedTuple):
    node: ValueNode
    slot: int = 0  # the offset of its variable; 0 if it only has to stay alive
    is_in_root: bool = False
    is_at_home: bool = False


def _manner_of(call: CallOut) -> int:
    flags = call.is_starred, call.only_releases, call.heeds_signals, call.releases_backwards
    return sum(manner for manner, is_set in zip(Manner, flags, strict=True) if is_set)


class UnitCalls(UnitExits):
    def __init__(self, module: Module, program: Program, graph: Graph, exits: Exits, table: Table) -> None:
        super().__init__(module, program, graph, exits, table)
        self.calls_out = graph in table.calling_out
        self.record_bytes = plans.RECORD_ITEMS
        self._changeable = standing.changeable_objects(graph) if self.calls_out else set()

    def may_call_out(self) -> bool:
        return self.calls_out

    def is_outermost(self) -> bool:
        return self.is_root

    def caller_record(self) -> Value:
        return as_value(0) if self.is_root else Value("i64", "%caller")

    def begin_record(self) -> None:
        self._put(plans.CALLER, self.caller_record())
        self._put(plans.BLOCK, as_value(0))

    def _record(self) -> Value:
        return self.value("i64", "ptrtoint ptr %record to i64")

    def _put(self, offset: int, value: Value) -> None:
        self.record_bytes = max(self.record_bytes, offset + 8)
        self.lines.append(f"store {value}, {self.value('ptr', f'getelementptr i8, ptr %record, i64 {offset}')}")

    def call_out(self, node: ValueNode) -> Value:
        """Emit a call out, which takes over the references of its operands."""
        plan, count = self._plan(node, node.attr)
        first = plans.RECORD_ITEMS + plans.ITEM_BYTES * count + 8
        for index, arg in enumerate(node.args):
            self._put(first + 8 * index, as_value(self.value_of(arg)))
        result: Value = self.run(hot_calls.call_out_at, self._record(), plan)
        self.fail_unless(self.value("i1", f"icmp ne {result}, 0"))
        return result

    def record_for_callee(self, node: ValueNode) -> Value:
        """Fill in and return the record by which a unit that is about to be called can stand this one's frames."""
        assert node.checkpoint is not None
        if not node.checkpoint.attr.can_stand:
            return as_value(plans.CANNOT_STAND)
        self._put(plans.PLAN, self._plan(node, None)[0])
        if self.is_root:
            return self._record()
        cannot = self.value("i1", f"icmp eq {self.caller_record()}, {plans.CANNOT_STAND}")
        return self.value("i64", f"select {cannot}, i64 {plans.CANNOT_STAND}, {self._record()}")

    def after_callee(self) -> None:
        self.run(call_outs.after_unit, self._record())

    def _plan(self, call: ValueNode, attr: CallOut | None) -> tuple[Value, int]:
        """Fill the record, and give the plan and the number of its items."""
        assert call.checkpoint is not None
        snapshot: Snapshot = call.checkpoint.attr
        frames = [(depth, frame) for depth, frame in enumerate(snapshot.frames) if not frame.hidden][self.is_root :]
        items = list(self._variables(snapshot, [frame for _, frame in frames]))
        variables = {item.node for item in items}
        items += [_Item(node) for node in call.checkpoint.args if node in self._changeable and node not in variables]
        firsts = {item.node: index for index, item in reversed([*enumerate(items)]) if not item.is_at_home}
        words = [self._item_word(index, item, firsts.get(item.node, index)) for index, item in enumerate(items)]
        borrowed = {8 * self.constant_index(held) for held in standing.borrowed_by(snapshot)}
        words += [Source.TABLE | offset << plans.TABLE_SHIFT for offset in sorted(borrowed)]
        words += [Source.TABLE | boundary.REGION << plans.TABLE_SHIFT] * self.is_root  # it may be evicted meanwhile
        self.record_bytes = max(self.record_bytes, plans.RECORD_ITEMS + plans.ITEM_BYTES * len(words))

        own, size = snapshot.frames[0], sum(frame_blocks.entry_size(len(frame.listing.names)) for _, frame in frames)
        header = {
            plans.DEPTHS: len(snapshot.frames),
            plans.FRAMES: len(frames),
            plans.BLOCK_BYTES: frame_blocks.FIRST_ENTRY - layout.BYTES_DATA + size,
            plans.ITEMS: len(words),
            plans.ROWS: 8 * self.table.rows_after(call),
            plans.PAD: 2 * host.units_after_pad(own.listing, own.pc),
            plans.ARGUMENTS: len(call.args) - 1,
            plans.KEYWORDS: 8 * self.table.constant(attr.keywords) if attr and attr.keywords else 0,
            plans.MANNER: _manner_of(attr) if attr else 0,
            plans.ROUTINE: 8 * self.table.routine_of(call) if attr else 0,
            plans.FIRST_RELEASED: attr.first_released if attr else 0,
        }
        rows = [word for depth, frame in frames for word in self._row(depth, frame)]
        plan = *(header[offset] for offset in sorted(header)), *words, *rows
        if attr:
            self.table.plans[header[plans.ROUTINE] >> 3] = plan
        return self.table.words(self.module, plan), len(words)

    def _variables(self, snapshot: Snapshot, frames: list[FrameState]) -> Iterator[_Item]:
        for index, node in enumerate(standing.variables_of(snapshot, snapshot.frames[0]) if self.is_root else ()):
            yield _Item(node, layout.FRAME_SLOTS + 8 * index, True, self.exits.home_of(node) == index)
        entry = frame_blocks.FIRST_ENTRY
        for frame in frames:
            for index, node in enumerate(standing.variables_of(snapshot, frame)):
                yield _Item(node, entry + frame_blocks.entry_size(index))
            entry += frame_blocks.entry_size(len(frame.listing.names))

    def _item_word(self, index: int, item: _Item, first: int) -> int:
        node, place = item.node, plans.RECORD_ITEMS + plans.ITEM_BYTES * index
        kind = node.kind
        if item.is_at_home:
            source = int(Source.SLOT)
        elif kind is kinds.UNBOUND:
            source = Source.NOWHERE
        elif node.is_const and kind.test != "scalar":
            source = Source.TABLE | 8 * self.constant_index(node.attr) << plans.TABLE_SHIFT
        elif kind.rep is Rep.OBJECT:
            source = Source.RECORD
            self._put(place, as_value(self.value_of(node)))
        elif first < index:
            source = Source.SAME | (plans.RECORD_ITEMS + plans.ITEM_BYTES * first) << plans.TABLE_SHIFT
        else:
            source = Source.NUMBER + kind.tag if kind.unboxed else Source.MIXED
            parts = flat(self.run(values.to_mixed, kind, self.value_of(node)))
            for part in {Rep.WORD: (1,), Rep.FLAG: (1,), Rep.REAL: (2,), Rep.PAIR: (1, 2)}.get(kind.rep, (0, 1, 2)):
                self._put(place + 8 * part, as_value(parts[part]))
        is_watched = node in self._changeable
        return (
            source | is_watched * plans.IS_WATCHED | item.is_in_root * plans.IS_IN_ROOT | item.slot << plans.SLOT_SHIFT
        )

    def _row(self, depth: int, frame: FrameState) -> list[int]:
        function, builtins = standing.function_and_builtins(frame.scope, self.table.frame_parts)
        parts = frame.listing.code, function, frame.scope, builtins
        offsets = [8 * self.constant_index(part) for part in parts]
        return [depth, len(frame.listing.names), 2 * frame.listing.instructions[frame.pc].unit, *offsets]
