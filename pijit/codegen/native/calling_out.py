"""Emits the calls during which real frames may have to stand: it fills the unit's record, and writes the frame plan."""

from collections.abc import Iterator
from typing import NamedTuple

from pijit.codegen import standing
from pijit.codegen.exits import Exits
from pijit.codegen.native import frame_plans as plans
from pijit.codegen.native.frame_plans import Manner, Source
from pijit.codegen.native.function import Module, Value, as_value
from pijit.codegen.native.lowering import call_outs, hot_calls, values
from pijit.codegen.native.offsets import Header
from pijit.codegen.native.operands import flat
from pijit.codegen.native.stubs import UnitExits
from pijit.codegen.native.table import Table
from pijit.cpython import frame_blocks, host, layout
from pijit.graph import kinds
from pijit.graph.attributes import CallOut, Catch
from pijit.graph.kinds import Rep
from pijit.graph.nodes import FrameState, Graph, Program, Snapshot, ValueNode

_CLASSES: dict[tuple[type, ...], tuple[type, ...]] = {}  # they are builtin, and the table must not lose them


class _Item(NamedTuple):
    node: ValueNode
    slot: int = 0  # the offset of its variable; 0 if it only has to stay alive
    is_in_root: bool = False
    is_at_home: bool = False


def _manner_of(call: CallOut | None, catch: Catch | None) -> int:
    flags = {
        Manner.STARRED: call and call.is_starred,
        Manner.ONLY_RELEASES: call and call.only_releases,
        Manner.HEEDS_SIGNALS: call and call.heeds_signals,
        Manner.RELEASES_BACKWARDS: call and call.releases_backwards,
        Manner.RAISES_AGAIN: call and call.raises_again,
        Manner.RAISES: call and call.is_raise,
        Manner.CATCHES: catch,
        Manner.CATCHES_ONLY: catch and catch.is_inverted,
        Manner.PASSES_ON: catch and catch.passes_on,
    }
    return sum(manner for manner, is_set in flags.items() if is_set)


class UnitCalls(UnitExits):
    def __init__(self, module: Module, program: Program, graph: Graph, exits: Exits, table: Table) -> None:
        super().__init__(module, program, graph, exits, table)
        self.calls_out = graph in table.calling_out
        self.record_bytes = plans.RECORD_ITEMS
        self._changeable = standing.changeable_objects(graph) if self.calls_out else {}

    def may_call_out(self) -> bool:
        return self.calls_out

    def is_outermost(self) -> bool:
        return self.is_root

    def caller_record(self) -> Value:
        return as_value(0) if self.is_root else Value("i64", "%caller")

    def begin_record(self) -> None:
        self._put(plans.CALLER, self.caller_record())
        self._put(plans.BLOCK, as_value(0))

    def record_address(self) -> Value:
        return self.value("i64", "ptrtoint ptr %record to i64")

    def _put(self, offset: int, value: Value) -> None:
        self.record_bytes = max(self.record_bytes, offset + 8)
        self.lines.append(f"store {value}, {self.value('ptr', f'getelementptr i8, ptr %record, i64 {offset}')}")

    def caught(self) -> Value:
        """Give the record's word for the last call. A unit that has no record calls none that could raise."""
        if not self.calls_out:
            return as_value(0)
        return self.value("i64", f"load i64, {self.value('ptr', f'getelementptr i8, ptr %record, i64 {plans.CAUGHT}')}")

    def before_call(self, node: ValueNode) -> None:
        if self.calls_out and node.checkpoint and node.checkpoint.attr.catch:
            self._put(plans.CAUGHT, as_value(0))

    def call_out(self, node: ValueNode) -> Value:
        """Emit a call out, which takes over the references of its operands."""
        plan, count = self._plan(node, node.attr)
        first = plans.RECORD_ITEMS + plans.ITEM_BYTES * count + 8
        for index, arg in enumerate(node.args):
            self._put(first + 8 * index, as_value(self.value_of(arg)))
        self.record_bytes = max(self.record_bytes, first + 24)  # the parts of an error take the operands' place
        result: Value = self.run(hot_calls.call_out_at, self.record_address(), plan)
        self.fail_unless(self.value("i1", f"icmp ne {result}, 0"))
        return result

    def record_for_callee(self, node: ValueNode) -> Value:
        """Fill in and return the record by which a unit that is about to be called can stand this one's frames."""
        assert node.checkpoint is not None
        if not node.checkpoint.attr.can_stand:
            return as_value(plans.CANNOT_STAND)
        self._put(plans.PLAN, self._plan(node, None)[0])
        if self.is_root:
            return self.record_address()
        cannot = self.value("i1", f"icmp eq {self.caller_record()}, {plans.CANNOT_STAND}")
        return self.value("i64", f"select {cannot}, i64 {plans.CANNOT_STAND}, {self.record_address()}")

    def after_callee(self, head: Value, payload: Value) -> Value:
        """Take the frames down, and give the head of the unit's result, which is the exception if that is caught."""
        result: Value = self.run(call_outs.after_unit, self.record_address(), head, payload)
        return result

    def _plan(self, call: ValueNode, attr: CallOut | None) -> tuple[Value, int]:
        """Fill the record, and give the plan and the number of its items."""
        assert call.checkpoint is not None
        snapshot: Snapshot = call.checkpoint.attr
        shown = standing.frames_as_shown(snapshot, attr)
        frames = [(depth, frame) for depth, frame in enumerate(shown) if not frame.hidden][self.is_root :]
        items = list(self._variables(snapshot, [frame for _, frame in frames]))
        variables = {item.node for item in items}
        items += [_Item(node) for node in call.checkpoint.args if node in self._changeable and node not in variables]
        handled = standing.handled_in(snapshot)
        held = [handled] if handled else []
        held += [frame.object for _, frame in frames if not frame.object.is_const]
        items += map(_Item, held)
        items.sort(key=lambda item: not self._is_simple(item))
        borrowed = {8 * self.constant_index(each) for each in standing.borrowed_by(snapshot)}
        borrowed |= {Header.REGION} if self.is_root else set()  # it may be evicted meanwhile
        words = [Source.TABLE | offset << plans.TABLE_SHIFT for offset in sorted(borrowed)]
        simple, numbered = len(words) + sum(map(self._is_simple, items)), [*enumerate(items, len(words))]
        firsts = {item.node: index for index, item in reversed(numbered) if not item.is_at_home}
        places: dict[ValueNode | None, int] = {
            node: plans.RECORD_ITEMS + plans.ITEM_BYTES * firsts[node] for node in held
        }
        words += [self._item_word(index, item, firsts.get(item.node, index)) for index, item in numbered]
        self.record_bytes = max(self.record_bytes, plans.RECORD_ITEMS + plans.ITEM_BYTES * len(words))

        own, size = shown[0], sum(frame_blocks.entry_size(len(frame.listing.names)) for _, frame in frames)
        header = {
            plans.DEPTHS: len(snapshot.frames),
            plans.FRAMES: len(frames),
            plans.BLOCK_BYTES: frame_blocks.FIRST_ENTRY - layout.BYTES_DATA + size,
            plans.ITEMS: len(words),
            plans.SIMPLE_ITEMS: simple,
            plans.ROWS: 8 * self.table.rows_after(call),
            plans.PAD: 2 * host.units_after_pad(own.listing, own.pc),
            plans.ARGUMENTS: len(call.args) - 1,
            plans.KEYWORDS: 8 * self.table.constant(attr.keywords) if attr and attr.keywords else 0,
            plans.MANNER: _manner_of(attr, snapshot.catch),
            plans.ROUTINE: 8 * self.table.routine_of(call) if attr else 0,
            plans.FIRST_RELEASED: attr.first_released if attr else 0,
            plans.HANDLED: places.get(handled, 0),
            **self._of_catch(snapshot.catch),
        }
        rows = [word for depth, frame in frames for word in (*self._row(depth, frame), places.get(frame.object, 0))]
        plan = *(header[offset] for offset in sorted(header)), *words, *rows
        if attr:
            self.table.plans[header[plans.ROUTINE] >> 3] = plan
        return self.table.words(self.module, plan), len(words)

    def _of_catch(self, catch: Catch | None) -> dict[int, int]:
        left, traced, orphans, classes = catch[:4] if catch else (0, 0, 0, ())
        place = 8 * self.table.constant(_CLASSES.setdefault(classes, classes)) if classes else 0
        return {plans.LEFT: left, plans.TRACED: traced, plans.ORPHANS: orphans, plans.CLASSES: place}

    def _variables(self, snapshot: Snapshot, frames: list[FrameState]) -> Iterator[_Item]:
        for index, node in enumerate(standing.variables_of(snapshot, snapshot.frames[0]) if self.is_root else ()):
            yield _Item(node, layout.FRAME_SLOTS + 8 * index, True, self.exits.home_of(node) == index)
        entry = frame_blocks.FIRST_ENTRY
        for frame in frames:
            for index, node in enumerate(standing.variables_of(snapshot, frame)):
                yield _Item(node, entry + frame_blocks.entry_size(index))
            entry += frame_blocks.entry_size(len(frame.listing.names))

    def _is_simple(self, item: _Item) -> bool:
        node = item.node
        is_ready = item.is_at_home or node.kind is kinds.UNBOUND or (node.is_const and node.kind.test != "scalar")
        return (is_ready or node.kind.rep is Rep.OBJECT) and not self._changeable.get(node)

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
        flags = (node in self._changeable) * plans.IS_WATCHED | item.is_in_root * plans.IS_IN_ROOT
        flags |= (bool(item.slot) and not item.is_at_home) * plans.HAS_LEFT
        return source | flags | item.slot << plans.SLOT_SHIFT

    def _row(self, depth: int, frame: FrameState) -> list[int]:
        function, builtins = standing.function_and_builtins(frame.scope, self.table.frame_parts)
        parts = frame.listing.code, function, frame.scope, builtins
        places = [8 * self.constant_index(part) for part in parts]
        return [depth, len(frame.listing.names), 2 * frame.listing.instructions[frame.pc].unit, *places]
