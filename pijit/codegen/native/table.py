"""The words through which machine code reaches objects, and the rows that it checks on entry.

The code itself holds no address, so it does not depend on the process.
"""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

from pijit.codegen.native.function import Module, Value
from pijit.codegen.native.lowering import context
from pijit.codegen.native.lowering.boundary import HEADER_WORDS
from pijit.cpython import layout, memory
from pijit.cpython.memory import MISSING, word
from pijit.cpython.originals import functools
from pijit.graph.scope import Scope
from pijit.guard.assumptions import (
    Alive,
    Assumption,
    Attr,
    ClassName,
    Entry,
    Equal,
    FunctionPart,
    Inherited,
    OwnName,
    Repr,
    SharedField,
    hold,
    is_atom,
    is_dead,
)

_LOW_HALF, _KEYS_SHAPE = 0xFFFFFFFF, 0xFFFFFF


class Stale(Exception):
    """Something that the code mentions is gone."""


def _entry_address(namespace: dict[str, Any], name: str) -> int:
    """Of the key; the value follows it."""
    keys = memory.field(namespace, layout.DICT_KEYS)
    if memory.field(namespace, layout.DICT_VALUES) or not memory.BYTES[keys + layout.KEYS_KIND]:
        raise Stale  # it has keys that are not strings, or it is an instance's
    first, end = memory.first_entry(keys), word(keys + layout.KEYS_COUNT)
    stored = memory.WORDS[first >> 3 : (first >> 3) + 2 * end : 2].tolist()
    return first + 16 * stored.index(id(next(key for key in namespace if key == name)))


def _namespace_address(origin: Entry) -> int:
    return id(origin.namespace())


class Table:
    def __init__(self, assumptions: list[Assumption]) -> None:
        self.assumptions = assumptions
        self._words: list[Callable[[], int]] = []
        self._indexes: dict[Any, int] = {}
        self._held: list[Any] = []
        self._descriptors: dict[bytes, str] = {}
        self._rows: Any = None

    @property
    def size(self) -> int:
        return HEADER_WORDS + len(self._words)

    def _add(self, key: Any, read: Callable[[], int]) -> int:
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
        return self._add(("slot", id(origin)), lambda: _entry_address(origin.namespace(), origin.name) + 8)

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
        """The words after the header, and the address of rows that describe the world as it is now."""
        rows = _Rows()
        for held in (scope, *self._held):
            rows.alive(held)
        for assumption in self.assumptions:
            rows.add(assumption)
        flat = [number for address, (mask, expected) in rows.found.items() for number in (address, mask, expected)]
        words = [read() for read in self._words]
        self._rows = (ctypes.c_int64 * (len(flat) + 1))(*flat), rows.kept
        return words, ctypes.addressof(self._rows[0])


class _Rows:
    """Words that stay as they are while the assumptions hold. Each row makes it safe to read the later ones."""

    def __init__(self) -> None:
        self.found: dict[int, tuple[int, int]] = {}
        self.kept: list[Any] = []

    def same(self, address: int, mask: int = -1) -> None:
        self.found.setdefault(address, (mask, ctypes.c_int64.from_address(address).value & mask))

    def alive(self, held: Any) -> None:
        reference = held.anchor if type(held) is Scope else held
        if is_dead(reference):
            raise Stale
        if type(reference) is weakref.ref and not memory.is_static(reference()):
            self.kept.append(reference)
            self.same(id(reference) + layout.WEAKREF_OBJECT)

    def pin(self, value: Any) -> None:
        """Make sure that no other object takes this one's address unnoticed."""
        self.kept.append(value) if is_atom(value) else self.alive(self._keep(hold(value)))

    def _keep(self, held: Any) -> Any:
        self.kept.append(held)
        return held

    def add(self, assumption: Assumption) -> None:
        origin = assumption.origin
        self.alive(origin.owner)
        if isinstance(assumption.test, Repr):  # no word can vouch for it, so these rows last for one run
            self.same(ctypes.addressof(context.CONTEXT) + context.RUNS)
        elif isinstance(origin, Entry):
            is_mutable = isinstance(assumption.test, Equal) and not is_atom(assumption.test.expected)
            self._entry(origin, is_mutable or isinstance(assumption.test, Attr))
            if is_mutable:
                self._contents(origin)
        elif isinstance(origin, Inherited):
            cls: Any = origin.owner()
            if not memory.type_version(cls):
                raise Stale
            self.same(id(cls) + layout.TYPE_VERSION, _LOW_HALF)
            if isinstance(origin, ClassName):  # from 3.13 a new name leaves the version as it is
                self.kept.append(OwnName(cls, origin.name).read())
                self.same(id(cls) + layout.TYPE_NAME)
            if isinstance(origin, SharedField) and memory.shared_keys(cls):
                self.same(memory.shared_keys(cls) + layout.KEYS_COUNT)
        elif isinstance(origin, FunctionPart):
            function = origin.owner()
            self.pin(getattr(function, origin.name))
            self.same(id(function) + (layout.FUNCTION_CODE if origin.name == "__code__" else layout.FUNCTION_DEFAULTS))
        else:
            assert isinstance(origin, Alive)

    def _contents(self, origin: Entry) -> None:
        """Of a list or dict of atoms. It is not kept alive, so another object may come to stand at its address."""
        value = origin.read()
        self.same(_entry_address(origin.namespace(), origin.name) + 8)
        self.same(id(value) + layout.TYPE)
        self.same(id(value) + layout.SIZE)
        if type(value) is dict:
            if memory.field(value, layout.DICT_VALUES):
                raise Stale
            keys = memory.field(value, layout.DICT_KEYS)
            self.same(id(value) + layout.DICT_KEYS)
            self.same(keys + layout.KEYS_LOG_SIZE, _KEYS_SHAPE)
            self.kept += value.items()
            width = 2 if memory.BYTES[keys + layout.KEYS_KIND] else 3
            first, count = memory.first_entry(keys), width * word(keys + layout.KEYS_COUNT)
        elif type(value) is list:
            self.same(id(value) + layout.LIST_ITEMS)
            self.kept += value
            first, count = memory.field(value, layout.LIST_ITEMS), len(value)
        else:
            raise Stale
        for address in range(first, first + 8 * count, 8):
            self.same(address)

    def _entry(self, origin: Entry, any_value: bool) -> None:
        namespace, value = origin.namespace(), origin.read()
        if origin.view == "builtin":
            self._entry(Entry(origin.owner, "global", "__builtins__"), any_value=False)
        keys = memory.field(namespace, layout.DICT_KEYS)
        self.same(id(namespace) + layout.DICT_KEYS)
        self.same(keys + layout.KEYS_LOG_SIZE, _KEYS_SHAPE)
        if value is MISSING:
            self.same(keys + layout.KEYS_USABLE)
            self.same(keys + layout.KEYS_COUNT)
            self.same(_entry_address(namespace, next(reversed(namespace))))
            return
        address = _entry_address(namespace, origin.name)
        self.kept.append(memory.object_at(word(address)))
        self.same(address)
        if not any_value:
            self.pin(value)
            self.same(address + 8)
