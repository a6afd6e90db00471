"""The words through which machine code reaches objects, and the rows that it checks on entry.

The code itself holds no address, so it does not depend on the process.
"""

import ctypes
import weakref
from collections.abc import Callable

from pijit.codegen.native.function import Module, Value
from pijit.codegen.native.lowering import context
from pijit.codegen.native.lowering.boundary import HEADER_WORDS
from pijit.cpython import layout, memory
from pijit.cpython.originals import functools
from pijit.graph.scope import Scope
from pijit.guard.assumptions import Assumption
from pijit.guard.forms import Stale
from pijit.guard.holding import Held, anchor_of, hold, is_dead
from pijit.guard.origins import Entry, key_address


def _namespace_address(origin: Entry) -> int:
    return id(origin.namespace())


class Table:
    def __init__(self, assumptions: list[Assumption]) -> None:
        self.assumptions = assumptions
        self._words: list[Callable[[], int]] = []
        self._indexes: dict[object, int] = {}
        self._held: list[Held] = []
        self._descriptors: dict[bytes, str] = {}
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
        self._held.append(held)
        return self._add(id(value), lambda: id(held()))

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
        rows = WordRows()
        rows.alive(scope)
        for held in self._held:
            rows.alive(held)
        for assumption in self.assumptions:
            assumption.watch(rows)
        flat = [number for address, (mask, expected) in rows.found.items() for number in (address, mask, expected)]
        words = [read() for read in self._words]
        stored = (ctypes.c_int64 * (len(flat) + 1))(*flat)
        self._rows = stored, rows.kept
        return words, ctypes.addressof(stored)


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
