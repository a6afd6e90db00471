"""The code through which a unit leaves: one stub for each set of values that guards exit with."""

from dataclasses import dataclass, field
from typing import Any

from pijit.codegen.exits import Exits
from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.function import Module, Value, as_value
from pijit.codegen.native.lowering import (
    boundary,
    context,
    deferred,
    values,
)
from pijit.codegen.native.operands import MIXED, UnitValues, flat
from pijit.codegen.native.table import Table
from pijit.graph import kinds
from pijit.graph.kinds import Rep
from pijit.graph.nodes import Graph, Leave, Program, ValueNode
from pijit.limits import Limit
from pijit.runtime.recipes import OTHER_ENTRY


@dataclass
class _Stub:
    """The code that delivers one set of values, for all the guards that exit with them."""

    label: str
    items: list[Any]
    descriptor: bytes
    sources: list[tuple[str, tuple[int, Any]]] = field(default_factory=list)


@dataclass
class _Prefix:
    """The first values of some stubs."""

    label: str = ""  # of the code that stores them, once several stubs share it
    users: int = 0
    longer: dict[Any, "_Prefix"] = field(default_factory=dict)

    def add(self, items: list[Any]) -> list["_Prefix"]:
        """Each prefix of the items, shortest first."""
        path = [self]
        for item in items:
            path.append(path[-1].longer.get(item) or path[-1].longer.setdefault(item, _Prefix()))
            path[-1].users += 1
        return path


class UnitExits(UnitValues):
    def __init__(self, module: Module, program: Program, graph: Graph, exits: Exits, table: Table) -> None:
        super().__init__(module, program, graph, exits, table)
        self.stubs: dict[Any, _Stub] = {}

    def _stub(self) -> tuple[_Stub, tuple[int, Any]]:
        source = self.node
        if self.exit_number is None and (source is None or (isinstance(source, ValueNode) and not source.op.exits)):
            self.exit_number = self.exits.add_release(self.checkpoint)  # or there is no memory to box an operand
        elif self.exit_number is None:
            self.exit_number = self.exits.add(source) if source.place else OTHER_ENTRY
        suspect = (
            source.culprit if isinstance(source, Leave) else source.args[0] if source and source.op.blames else None
        )
        culprit = self.run(values.head, self.operand(suspect)) if suspect and suspect.kind is not kinds.BOOL else 0
        writes = self.graph.deferred.get(source or self.checkpoint, ())
        key = self.checkpoint, self.exit_number == OTHER_ENTRY, writes, *self.held
        if key not in self.stubs:
            delivered = self.exits.delivered(self.checkpoint) if self.checkpoint else []
            items = delivered + [item for item in self.held if item not in delivered]
            forms = [
                boundary.FIRST_TAG + item.kind.tag if item.kind.unboxed else int(item in self.held) for item in items
            ]
            self.stubs[key] = _Stub(self.name(), items, bytes(forms))
        return self.stubs[key], (self.exit_number, culprit)

    def fail_unless(self, condition: Any) -> None:
        if condition is not True:
            stub, facts = self._stub()
            label = self.name()
            stub.sources.append(
                (self.branch(Value("i1", as_value(condition).text), label, stub.label, likely=True), facts)
            )
            self.start(label)

    def _emit_stubs(self) -> None:
        """Emit the code of the exits. Stubs whose values start alike share the code that stores those, as a tree."""
        root = _Prefix(label="pack")
        prefixes = {stub.label: root.add(stub.items) for stub in self.stubs.values()}

        for (_, other_entry, writes, *_), stub in self.stubs.items():
            self.start(stub.label)
            number, culprit = self.phi(stub.sources)
            self._store_in_context(offsets.EXIT, number)
            if other_entry:
                self.end("ret i64 0")
                continue
            for write in writes:
                pending, value = self.value_of(write.address), self.operand(write.number)
                self.run(deferred.deferred_restore_surely, pending, value, write.has_own_float)
            Limit.EXIT.check(len(stub.items))
            self._store_in_context(offsets.CULPRIT, culprit)
            self._store_in_context(offsets.DESCRIPTOR, self.table.descriptor(self.module, stub.descriptor))
            self._store_down(prefixes[stub.label], stub.items)
        self.start("pack")
        self._add_work()
        self.run(boundary.pack, self.run(context.get, offsets.DESCRIPTOR))
        self._return((boundary.EXITED, 0, 0.0) if not self.is_root else (0,))

    def _store_down(self, prefixes: list[_Prefix], items: list[Any]) -> None:
        """Store the last item first, until the code for all that remain exists."""
        users = 1
        for size in reversed(range(len(prefixes))):
            prefix = prefixes[size]
            if prefix.label:
                self.jump(prefix.label)
                return
            if prefix.users != users:
                users, prefix.label = prefix.users, self.name()
                self.jump(prefix.label)
                self.start(prefix.label)
            self._deliver(size - 1, items[size - 1])

    def _deliver(self, position: int, item: Any) -> None:
        """Put a value where `pack` finds it, as the parts of a mixed value. A number's tag is in the descriptor."""
        rep = item.kind.rep
        parts = (
            self.value_of(item)
            if rep is Rep.OBJECT or rep is Rep.WORD or rep is Rep.REAL
            else self.run(values.to_mixed, item.kind, self.value_of(item))
        )
        first = {Rep.WORD: 1, Rep.REAL: 2}.get(rep, 0)
        for index, part in list(enumerate(flat(parts), first))[rep in (Rep.FLAG, Rep.PAIR) :]:
            self._store_in_context(offsets.VALUES + 24 * position + 8 * index, part)

    def _store_in_context(self, offset: int, value: Any) -> None:
        """Do what `context.put` does in one line, since most of a large region is its stubs."""
        self.lines.append(f'store {as_value(value)}, ptr getelementptr (i8, ptr @"{symbols.CONTEXT}", i64 {offset})')

    def _add_work(self) -> None:
        self.run(context.add_work, self.own_work())

    def _count_work(self, amount: int) -> None:
        total = self.value("i64", f"add {self.own_work()}, {amount}")
        self.lines.append(f"store {total}, ptr %work")

    def _return(self, parts: Any) -> None:
        if self.is_root:
            self.end(f"ret {as_value(parts[0])}")
            return
        result = Value(MIXED, "poison")
        for index, part in enumerate(parts):
            result = self.value(MIXED, f"insertvalue {result}, {as_value(part)}, {index}")
        self.end(f"ret {result}")
