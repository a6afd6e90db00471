"""The words through which machine code reaches objects, and the rows that it checks on entry.

The code itself holds no address, so it does not depend on the process.
"""

import ctypes
import weakref
from collections.abc import Callable, Iterable

from pijit.codegen.native.function import Data, Module, Value
from pijit.codegen.native.lowering import context
from pijit.codegen.native.lowering.boundary import HEADER_WORDS
from pijit.codegen.native.needs import Need, Needs
from pijit.codegen.standing import FrameParts
from pijit.cpython import layout, memory
from pijit.cpython.originals import functools
from pijit.graph.flow import units_that_call_out
from pijit.graph.nodes import Block, Program, ValueNode
from pijit.graph.scope import Scope
from pijit.guard.assumptions import Assumption
from pijit.guard.forms import Stale
from pijit.guard.holding import Held, anchor_of, hold, is_dead
from pijit.guard.origins import Entry, key_address

HOT_CALLS = 500_000  # a routine takes about as long to compile as it saves in three times so many


def _namespace_address(origin: Entry) -> int:
    return id(origin.namespace())


class Table:
    def __init__(self, program: Program) -> None:
        self.assumptions = program.assumptions
        self.calling_out = units_that_call_out(program.units)
        self.needs = Needs(program.units if self.calling_out else [])
        self.frame_parts: FrameParts = {}
        self._calls: dict[ValueNode, int] = {}  # the words that lead to the rows that are checked after them
        self._checks: dict[int, list[Need]] = {}  # what those rows stand for
        self.plans: dict[int, tuple[int, ...]] = {}  # these two go by the words of `routine_of`
        self.routines: dict[int, int] = {}
        self._words: list[Callable[[], int]] = []
        self._indexes: dict[object, int] = {}
        self._held: dict[int, Held] = {}
        self._descriptors: dict[bytes | tuple[int, ...], str] = {}
        self._rows: object = None  # and what they keep alive

    @property
    def size(self) -> int:
        return HEADER_WORDS + len(self._words)

    def _add(self, key: object, read: Callable[[], int]) -> int:
        if key not in self._indexes:
            self._indexes[key] = self.size
            self._words.append(read)
        return self._indexes[key]

    def constant(self, value: object) -> int:
        if id(value) in self._indexes:
            return self._indexes[id(value)]
        held = value if type(value) is Scope else hold(value)
        self._held[self.size] = held
        return self._add(id(value), lambda: id(held()))

    def note_use(self, index: int, block: Block, stretch: int) -> None:
        """Record that a constant must be alive there, whatever an earlier callee has done."""
        if type(anchor_of(self._held[index])) is weakref.ref:
            self.needs.add(block, stretch, self._held[index])

    def rows_after(self, call: ValueNode) -> int:
        return self._calls.setdefault(call, self._add(("rows", len(self._calls)), int))

    def routine_of(self, call: ValueNode) -> int:
        """Give the word that counts a place's calls out, until it has a routine of its own."""
        routines, index = self.routines, self.size
        return self._add(("routine", id(call)), lambda: routines.get(index, -HOT_CALLS))

    def close(self) -> None:
        """Finish the table, once all units have been emitted. What is kept from here on must not hold the graph."""
        after, everything = self.needs.after_calls(), self.needs.all
        lists = {bits: [need for n, need in enumerate(everything) if bits >> n & 1] for bits in {*after.values()}}
        self._checks = {index: lists[after[call]] for call, index in self._calls.items()}
        self._calls, self.needs, self.calling_out = {}, Needs([]), set()

    def words(self, module: Module, values: tuple[int, ...]) -> Value:
        """Give the address of constant data."""
        if values not in self._descriptors:
            self._descriptors[values] = Data.define(module, f"@words.{len(self._descriptors)}", values).name
        return Value("i64", f"ptrtoint (ptr {self._descriptors[values]} to i64)")

    def slot(self, origin: Entry) -> int:
        return self._add(("slot", id(origin)), lambda: key_address(origin.namespace(), origin.name) + 8)

    def namespaces(self) -> list[int]:
        origins = {
            id(a.origin.namespace()): a.origin
            for a in self.assumptions
            if isinstance(a.origin, Entry) and a.origin.view != "class attribute"
        }
        return [
            self._add(("namespace", key), functools.partial(_namespace_address, origin))
            for key, origin in origins.items()
        ]

    def descriptor(self, module: Module, forms: bytes) -> Value:
        if forms not in self._descriptors:
            name = self._descriptors[forms] = f"@forms.{len(self._descriptors)}"
            data = "".join(f"\\{byte:02X}" for byte in len(forms).to_bytes(2, "little") + forms)
            module.parts.append(f'{name} = private constant [{len(forms) + 2} x i8] c"{data}"')
        return Value("i64", f"ptrtoint (ptr {self._descriptors[forms]} to i64)")

    def fill(self, scope: Scope) -> tuple[list[int], int]:
        """Give the words after the header, and the address of rows that describe the world as it is now."""
        current = {id(assumption) for assumption in self.assumptions}
        all_needs: list[Need] = [scope, *self._held.values(), *self.assumptions]
        rows = {id(need): _rows_of(need) for need in all_needs}
        words, arrays = [read() for read in self._words], {}
        for index, needs in self._checks.items():
            if id(needs) not in arrays:
                relied_on = (need for need in needs if id(need) in current or not isinstance(need, Assumption))
                arrays[id(needs)] = _as_array(rows[id(need)] for need in relied_on)
            words[index - HEADER_WORDS] = ctypes.addressof(arrays[id(needs)])
        everything = _as_array(rows.values())
        self._rows = everything, arrays, [each.kept for each in rows.values()]
        return words, ctypes.addressof(everything)


def _rows_of(need: Need) -> "WordRows":
    rows = WordRows()
    need.watch(rows) if isinstance(need, Assumption) else rows.alive(need)
    return rows


def _as_array(parts: Iterable["WordRows"]) -> "ctypes.Array[ctypes.c_int64]":
    """Join the rows of the parts into one array.

    Each row makes it safe to read the later ones of its part, so one that parts share keeps its first place.
    """
    found = {address: row for part in parts for address, row in part.found.items()}
    flat = [number for address, (mask, expected) in found.items() for number in (address, mask, expected)]
    return (ctypes.c_int64 * (len(flat) + 1))(*flat)


class WordRows:
    """Collects the native form of guards: for each address, a mask and the bits that it must leave."""

    def __init__(self) -> None:
        self.found: dict[int, tuple[int, int]] = {}
        self.kept: list[object] = []

    def same(self, address: int, mask: int = -1) -> None:
        self.found.setdefault(address, (mask, ctypes.c_int64.from_address(address).value & mask))

    def alive(self, held: Held) -> None:
        reference = anchor_of(held)
        if is_dead(reference):
            raise Stale
        if type(reference) is weakref.ref and not memory.is_static(reference()):
            self.keep(reference)
            self.same(id(reference) + layout.WEAKREF_OBJECT)

    def pin(self, value: object) -> None:
        held = hold(value)
        self.keep(held)
        self.alive(held)

    def keep(self, *values: object) -> None:
        self.kept += values

    def expire_after_one_run(self) -> None:
        self.same(ctypes.addressof(context.CONTEXT) + context.RUNS)
