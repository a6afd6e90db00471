"""Turns one unit's graph into an LLVM function."""

import ast
import importlib
from typing import Any

from pijit.codegen.exits import Exits
from pijit.codegen.native import language
from pijit.codegen.native.calling_out import UnitCalls
from pijit.codegen.native.function import Module, Value, as_value
from pijit.codegen.native.lowering import (
    arithmetic,
    array_shelf,
    boundary,
    calls,
    handing_over,
    objects,
    plain,
    references,
    sequences,
    tables,
    values,
)
from pijit.codegen.native.operands import MIXED, TYPES, Operand, flat
from pijit.codegen.native.table import Table
from pijit.cpython import host
from pijit.cpython.data_stack import in_one_chunk
from pijit.cpython.frames import KEEP
from pijit.cpython.originals import functools
from pijit.graph import kinds, ops
from pijit.graph.kinds import ANY, Rep
from pijit.graph.nodes import Block, Branch, Graph, Jump, Program, Return, Snapshot, ValueNode
from pijit.limits import Limit
from pijit.passes.temporaries import Temporaries
from pijit.runtime.recipes import OTHER_ENTRY

_RESULT = kinds.join((ANY, kinds.INT))
_MAYBE = kinds.join((ANY, kinds.UNBOUND))

# Operations that are one LLVM instruction.
_DIRECT = {f"{family}.{name}": name for family in ("int", "word", "bool") for name in ("and", "or", "xor")}
_DIRECT |= {f"word.{name}": name for name in ("add", "sub", "mul")} | {"int.step": "add nsw"}
_DIRECT |= {f"float.{name}": f"f{name}" for name in ("add", "sub", "mul")}
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    _ordered = _name not in ("eq", "ne")
    _DIRECT[f"int.{_name}"], _DIRECT[f"word.{_name}"] = f"icmp {'s' * _ordered}{_name}", f"icmp {'u' * _ordered}{_name}"
    _DIRECT[f"float.{_name}"] = f"fcmp {'u' if _name == 'ne' else 'o'}{_name}"


@functools.cache
def lowering_of(op: ops.Op) -> tuple[Any, list[tuple[str, str]], str]:
    """The function, the name and annotation of each parameter, and the annotation of any further ones."""
    name = "call" if op.name.startswith("call.") else "select_" if op is ops.SELECT else op.name.replace(".", "_")
    usual = (arithmetic, calls, values, sequences, tables, plain, objects, boundary)
    modules = [importlib.import_module(f"{values.__package__}.{op.lowering}")] if op.lowering else usual
    function = next(vars(module)[name] for module in modules if name in vars(module))
    params = language.definition_of(function).args
    rest = ast.unparse(params.vararg.annotation) if params.vararg else ""  # type: ignore[arg-type]
    return function, [(param.arg, ast.unparse(param.annotation)) for param in params.args], rest  # type: ignore[arg-type]


class UnitEmitter(UnitCalls):
    def __init__(self, module: Module, program: Program, graph: Graph, exits: Exits, table: Table) -> None:
        super().__init__(module, program, graph, exits, table)
        self.labels = {block: f"b{n}" for n, block in enumerate(self.flow.order)}
        # A unit that lets others run checks only its own arrays afterwards, so a caller that knows any has to leave.
        self.knows_arrays = any(node.op.skips_elements for node in graph.nodes())
        self.arrays = Temporaries(graph, self.flow)
        self.incoming: dict[Block, list[tuple[str, list[Any]]]] = {block: [] for block in self.flow.order}

    def _checkpoint(self, node: ValueNode, given: list[ValueNode]) -> None:
        if self.checkpoint is self.exits.entry:
            slots = [slot for slot in self.program.slots if slot.form != "empty"]
            for slot, param in zip(slots, self.graph.params, strict=True):
                if param in self.graph.taken:
                    self.run(boundary.take_slot, self.frame_address(), slot.position, self.values[param])
                    self.held.append(param)
                    if slot.expect is not None:
                        self.run(boundary.disown_generators, self.values[param], slot.expect)
        needed = [] if node is self.exits.entry else [arg for arg in node.args if arg in self.owned]
        for arg in needed:
            if arg not in self.held:
                self._with_object(arg, references.incref)
                self.held.append(arg)
        self.hand_over(given, kept=needed)
        follows_call = self.checkpoint is not None and self.checkpoint.attr.waiting
        gone = [item for item in self.held if item not in needed]
        gone.sort(key=lambda item: not (isinstance(item, ValueNode) and item.is_displaced_since(self.checkpoint)))
        self.held, self.checkpoint, self.node, self.exit_number = needed + gone, node, None, None
        if self.knows_arrays and follows_call:
            self.run(boundary.require_nobody_has_run)
        if self.may_be_doomed:
            self.run(references.require_nothing_doomed)
        for item in gone:
            self.held.remove(item)
            self._with_object(item, references.decref_harmless if kinds.is_leaf(item.kind) else references.drop_or_exit)
        self.may_be_doomed = False

    def _lower(self, node: ValueNode) -> Any:
        if node.op.name in _DIRECT:
            a, b = map(self.value_of, node.args)
            instruction = _DIRECT[node.op.name]
            return self.value(
                "i1" if "cmp" in instruction else as_value(a).type, f"{instruction} {as_value(a)}, {as_value(b).text}"
            )
        function, params, rest = lowering_of(node.op)
        pending, args, stolen = list(node.args), [], []
        wanted = params + [("", rest)] * (len(pending) - sum(name != "k" for name, _ in params) if rest else 0)
        if rest == "Object":
            Limit.ARGUMENTS.check(len(wanted))
        for name, mode in wanted:
            arg = None if name == "k" else pending.pop(0)
            if arg is None:
                args.append(node.attr)
            elif mode == "Operand":
                args.append(self.operand(arg))
            elif mode == "Stolen" and not arg.is_const and arg.kind.rep is not Rep.OBJECT:
                args.append(self._temporary(self.operand(arg)).value)
                stolen.append(self.temporaries.pop())
            elif mode in ("Object", "Stolen"):
                args.append(self.borrow(self.operand(arg)))
                stolen += [Operand(kinds.NONE, args[-1])] * (mode == "Stolen")
            else:
                args.append(self.value_of(arg))
        result = self.run(function, *args)
        for item in stolen:
            self.held.remove(item) if item in self.held else self.run(references.incref, item.value)
        self._release_temporaries()
        return result

    def _release_temporaries(self) -> None:
        for box in self.temporaries:
            self.held.remove(box)
            self.run(references.decref_harmless, box.value)
        self.temporaries.clear()

    def _given_to(self, call: ValueNode) -> list[ValueNode]:
        if call.op is ops.CALL_OUT:
            return list(call.args)
        callee = call.attr.graph
        return [
            arg
            for arg, param in zip(call.args, callee.params, strict=True)
            if param in callee.taken and param.kind.holds_object
        ]

    def _call_unit(self, node: ValueNode) -> Any:
        callee = node.attr.graph
        depth = self.value("i64", f"sub i64 %depth, {len(node.checkpoint.attr.frames)}")  # type: ignore[union-attr]
        calls_out = callee in self.table.calling_out
        args = [
            depth,
            *([self.record_for_callee(node)] if calls_out else []),
            *(
                part
                for arg, param in zip(node.args, callee.params, strict=True)
                for part in self.converted(arg, param.kind)
            ),
        ]
        result = self.value(
            MIXED, f'call fastcc {MIXED} @"unit.{self.program.units.index(callee)}"({", ".join(map(str, args))})'
        )
        parts = tuple(self.value(type, f"extractvalue {result}, {n}") for n, type in enumerate(TYPES[Rep.MIXED]))
        if calls_out:
            parts = self.after_callee(*parts[:2]), *parts[1:]
        self.fail_unless(self.value("i1", f"icmp ne {parts[0]}, {boundary.EXITED}"))
        return parts

    def _emit_block(self, block: Block) -> None:
        self.block, self.stretch = block, 0
        for index, node in enumerate(block.nodes):
            self.node, self.exit_number = node, None
            if node.op is ops.CHECKPOINT:
                self._checkpoint(node, self._given_to(block.nodes[index + 1]) if node.attr.waiting else [])
                continue
            if node.op is ops.POLL and block in self.loops:
                self._count_work(self.loops[block].work)
            if node in self.arrays.needing_room:
                self.run(array_shelf.make_room)
            if node.op.waits:
                self.before_call(node)
                self.values[node] = self._call_unit(node) if node.op is ops.CALL_UNIT else self.call_out(node)
                self.stretch += 1
            else:
                self.values[node] = self._lower(node)
            if node.op.fresh:
                self.held.append(node)
            self.may_be_doomed |= node.op.frees == "anything" and not self._is_quiet_call(node)
            for temporary in self.arrays.dying.get(node, ()):
                self.held.remove(temporary)
                self._with_object(temporary, references.drop)
                self.may_be_doomed = True
        if block in self.arrays.needing_room:
            self.run(array_shelf.make_room)
        self.node, self.exit_number = block.end, None
        self._emit_end(block.end)

    def _is_quiet_call(self, node: ValueNode) -> bool:
        """Say whether the node calls a unit that never calls out.

        A unit exits by itself if it has doomed anything, but its caller's frames are taken down after that.
        """
        return node.op is ops.CALL_UNIT and node.attr.graph not in self.table.calling_out

    def _emit_end(self, end: Any) -> None:
        if isinstance(end, Branch):
            self.branch(as_value(self.value_of(end.condition)), self.labels[end.yes], self.labels[end.no])
        elif isinstance(end, Jump):
            pairs = list(zip(end.args, end.target.params, strict=True))
            is_join = len(self.flow.predecessors[end.target]) > 1 or pairs
            if is_join:
                kept = {*end.target.nodes[0].args} - {*end.target.params}  # a loop's parameters get new values
                self.hand_over([arg for arg, param in pairs if param in self.owned], kept)
                self._settle(kept)
            parts = [part for arg, param in pairs for part in self.converted(arg, param.kind)]
            self.incoming[end.target].append((self.jump(self.labels[end.target]), parts))
        elif isinstance(end, Return):
            self._emit_raise(end) if end.raises else self._emit_return(end)
        elif end.is_light:
            self._emit_light_leave(end.checkpoint.attr)
        else:
            stub, facts = self._stub()
            stub.sources.append((self.jump(stub.label), facts))

    def _settle(self, kept: set[ValueNode]) -> None:
        """Let go of boxes that an edge passes only as numbers."""
        for gone in [item for item in self.held if item not in kept]:
            self._with_object(gone, references.decref_harmless)

    def _emit_return(self, end: Return) -> None:
        value = end.value
        if value.is_const and (self.is_root or not value.kind.unboxed):
            parts: Any = self.run(references.incref, self.address_of(value.attr)), 0, 0.0
        elif self.is_root and value.kind.rep is not Rep.OBJECT:
            parts = (self.run(values.own, self.operand(value), False),)
        else:
            parts = (
                self.converted(value, _RESULT)
                if kinds.CHAR not in value.kind.members
                else (self.run(values.own, self.operand(value)), 0, 0.0)
            )
            self.hand_over([value] if kinds.CHAR not in value.kind.members else [])
        for index, node in end.left.items():
            self.hand_over([node])
            self.run(boundary.leave_in_slot, self.frame_address(), index, flat(self.value_of(node))[0])
        for item in self.held:
            self._with_object(item, references.decref_harmless)
        self._count_work(self.flow.straight_work())
        self._add_work()
        self._return(parts)

    def _emit_raise(self, end: Return) -> None:
        """Hand an exception to the caller. If a finaliser is due, the unit that catches it exits at its handler."""
        self.hand_over([end.value])
        for item in self.held:
            self._with_object(item, references.drop)
        self._count_work(self.flow.straight_work())
        self._add_work()
        self._return((boundary.RAISED, self.value_of(end.value), 0.0))

    def _emit_light_leave(self, snapshot: Snapshot) -> None:
        frame, at_gate = snapshot.frames[0], len(self.exits.entry.attr.frames[0].slots)
        nodes = [value if isinstance(value, ValueNode) else snapshot.aliases[value] for value in frame.slots]
        written = {
            index: node
            for index, node in enumerate(nodes)
            if self.exits.home_of(node) != index and not (node.is_const and node.attr is KEEP)
        }
        boxes = {}
        for node in dict.fromkeys(node for node in written.values() if node.kind.rep is not Rep.OBJECT):
            boxes[node] = Operand(_MAYBE, self.run(handing_over.boxed_or_null, self.operand(node)))
            self.held.append(boxes[node])
        for index, node in written.items():
            if node not in boxes:
                self.hand_over([node])
            elif boxes[node] in self.held:
                self.held.remove(boxes[node])
            else:
                self._with_object(boxes[node], references.incref)
            self.run(handing_over.put_slot, self.frame_address(), index, at_gate, self.value_of(boxes.get(node, node)))
        for item in self.held:
            self._with_object(item, references.decref_harmless)
        self._count_work(self.flow.straight_work())
        self._add_work()
        pad = 2 * (host.units_after_pad(frame.listing, frame.pc) + 1)
        self._return((self.run(handing_over.ask_for_move, pad, at_gate, len(nodes)),))

    def emit(self) -> None:
        in_one_chunk(self._emit_function)

    def _emit_function(self) -> None:
        self.lines += ["%work = alloca i64", "store i64 0, ptr %work"]
        if self.calls_out:
            self.begin_record()
        header = self._read_frame() if self.is_root else self._receive_arguments()
        if self.is_root and self.program.counts_entries:
            self.run(boundary.count_pass)
        self.jump(self.labels[self.graph.blocks[0]])
        at_end: dict[Block, tuple[list[Any], ValueNode | None, bool]] = {}
        phis: dict[Block, int] = {}
        for block in self.flow.order:
            self.start(self.labels[block])
            predecessors = self.flow.predecessors[block]
            if len(predecessors) > 1 or (block.params and predecessors):
                phis[block] = len(self.lines)
                for param in block.params:
                    parts = tuple(self.value(type, f"phi {type} ") for type in TYPES[param.kind.rep])
                    self.values[param] = parts if len(parts) > 1 else parts[0]
                self.held, self.checkpoint, self.may_be_doomed = (
                    [n for n in block.nodes[0].args if n in self.owned],
                    None,
                    False,
                )
            elif predecessors:
                held, self.checkpoint, self.may_be_doomed = at_end[predecessors[0]]
                self.held = list(held)
            self._emit_block(block)
            at_end[block] = self.held, self.checkpoint, self.may_be_doomed
        for block, line in phis.items():
            labels, rows = zip(*self.incoming[block], strict=True)
            for offset, column in enumerate(zip(*rows, strict=True)):
                self.lines[line + offset] += ", ".join(
                    f"[{part.text}, %{label}]" for part, label in zip(column, labels, strict=True)
                )
        self._emit_stubs()
        self.lines[1:1] = [f"%record = alloca i64, i64 {self.record_bytes // 8}"] * self.calls_out
        self.finish(header)

    def _read_frame(self) -> str:
        self.exit_number = OTHER_ENTRY
        if self.program.uses_names:
            self.run(boundary.require_module_frame, self.frame_address())
        params = iter(self.graph.params)
        for slot in self.program.slots:
            value = self.run(boundary.read_slot, self.frame_address(), slot)
            if slot.form != "empty":
                self.values[next(params)] = value
        return "define internal i64 @body(i64 %frame, i64 %depth) nounwind"

    def _receive_arguments(self) -> str:
        params = ["i64 %depth", *["i64 %caller"] * self.calls_out]
        for param in self.graph.params:
            parts = tuple(Value(type, "%" + self.name()) for type in TYPES[param.kind.rep])
            self.values[param] = parts if len(parts) > 1 else parts[0]
            params += map(str, parts)
        self.held = [param for param in self.graph.params if param in self.owned]
        number = self.program.units.index(self.graph)
        return f'define internal fastcc {MIXED} @"unit.{number}"({", ".join(params)}) nounwind'
