"""Lays out the words through which machine code reaches objects.

The code itself holds no address, so it does not depend on the process.
"""

import weakref

from pijit.codegen.native.filling import Layout
from pijit.codegen.native.function import Data, Module, Value
from pijit.codegen.native.needs import Needs
from pijit.codegen.native.offsets import Header
from pijit.codegen.standing import FrameParts
from pijit.graph.flow import units_that_call_out
from pijit.graph.nodes import Block, Program, ValueNode
from pijit.graph.scope import Scope
from pijit.guard.holding import Held, anchor_of, hold
from pijit.guard.origins import Entry


class Table:
    def __init__(self, program: Program) -> None:
        self._assumptions = program.assumptions
        self.calling_out = units_that_call_out(program.units)
        self.needs = Needs(program.units if self.calling_out else [])
        self.frame_parts: FrameParts = {}
        self.plans: dict[int, tuple[int, ...]] = {}  # by the words of `routine_of`
        self._calls: dict[ValueNode, int] = {}  # the words that lead to the rows that are checked after them
        self._indexes: dict[object, int] = {}
        self._held: dict[int, Held] = {}
        self._slots: dict[int, Entry] = {}
        self._namespaces: dict[int, Entry] = {}
        self._descriptors: dict[bytes | tuple[int, ...], str] = {}

    @property
    def size(self) -> int:
        return Header.WORDS + len(self._indexes)

    def _index(self, key: object) -> int:
        return self._indexes.setdefault(key, self.size)

    def constant(self, value: object) -> int:
        index = self._index(id(value))
        if index not in self._held:
            self._held[index] = value if type(value) is Scope else hold(value)
        return index

    def note_use(self, index: int, block: Block, stretch: int) -> None:
        """Record that a constant must be alive there, whatever an earlier callee has done."""
        if type(anchor_of(self._held[index])) is weakref.ref:
            self.needs.add(block, stretch, self._held[index])

    def rows_after(self, call: ValueNode) -> int:
        return self._calls.setdefault(call, self._index(("rows", call)))

    def routine_of(self, call: ValueNode) -> int:
        """Give the word that counts a place's calls out, until it has a routine of its own."""
        return self._index(("routine", call))

    def slot(self, origin: Entry) -> int:
        index = self._index(origin)
        self._slots[index] = origin
        return index

    def namespaces(self) -> list[int]:
        for origin in (assumption.origin for assumption in self._assumptions):
            if isinstance(origin, Entry) and origin.view != "class attribute":
                self._namespaces[self._index(("namespace", id(origin.namespace())))] = origin
        return [*self._namespaces]

    def words(self, module: Module, values: tuple[int, ...]) -> Value:
        """Give the address of constant data."""
        if values not in self._descriptors:
            self._descriptors[values] = Data.define(module, f"@words.{len(self._descriptors)}", values).name
        return Value("i64", f"ptrtoint (ptr {self._descriptors[values]} to i64)")

    def descriptor(self, module: Module, forms: bytes) -> Value:
        if forms not in self._descriptors:
            name = self._descriptors[forms] = f"@forms.{len(self._descriptors)}"
            data = "".join(f"\\{byte:02X}" for byte in len(forms).to_bytes(2, "little") + forms)
            module.parts.append(f'{name} = private constant [{len(forms) + 2} x i8] c"{data}"')
        return Value("i64", f"ptrtoint (ptr {self._descriptors[forms]} to i64)")

    def close(self) -> Layout:
        """Give the layout, once all units have been emitted. It does not hold the graph."""
        after, everything = self.needs.after_calls(), self.needs.all
        lists = {bits: [need for n, need in enumerate(everything) if bits >> n & 1] for bits in {*after.values()}}
        checks = {index: lists[after[call]] for call, index in self._calls.items()}
        kept: list[object] = [function for function, _ in self.frame_parts.values()]
        return Layout(self._held, self._slots, self._namespaces, checks, self.plans, kept, bool(self.calling_out))
