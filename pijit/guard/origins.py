"""The places outside a region from which it takes facts: names, classes and functions."""

import weakref
from collections.abc import Callable
from types import FunctionType, ModuleType

from pijit.cpython import layout, memory
from pijit.cpython.listing import original_of
from pijit.cpython.memory import MISSING, word
from pijit.graph.printer import describe
from pijit.guard.forms import Code, Rows, Stale
from pijit.guard.holding import Address, Held, hold
from pijit.platform.light_typing import Any, Literal

View = Literal["global", "builtin", "module attribute", "class attribute"]
Part = Callable[[Any], object]

KEYS_SHAPE = layout.KEYS_VERSION - 8  # the word that says how a dict's keys are laid out, and ends before their version


class Origin:
    """A place that holds a value. It holds its owner weakly, and has no value once that is dead."""

    name: str
    owner: Held

    def read(self) -> Any:
        """Give the value now, or MISSING. This runs no user code."""
        raise NotImplementedError

    def emit(self, code: Code) -> bool:
        """Push the value and answer True, or else write a check that it is unchanged and answer False."""
        raise NotImplementedError

    def emit_presence(self, code: Code, present: bool) -> None:
        """Write a check that there is a value, or that there is none."""
        self.emit(code)

    def watch(self, rows: Rows) -> int | None:
        """Add the rows that keep the place as it is. Give the address of its value, unless they keep that too."""
        raise NotImplementedError


def builtins_of(namespace: dict[str, Any]) -> Any:
    found = namespace.get("__builtins__")
    return vars(found) if type(found) is ModuleType else found


_VIEWS: dict[View, Callable[[Any], Any]] = {
    "global": lambda namespace: namespace,
    "builtin": builtins_of,
    "module attribute": lambda module: vars(module) if type(module) is ModuleType else None,  # its class can be set
    "class attribute": memory.namespace_of,
}


def key_address(namespace: dict[str, Any], name: str) -> int:
    """Give the address at which the dict keeps the name. Its value is in the next word."""
    keys = memory.field(namespace, layout.DICT_KEYS)
    if memory.field(namespace, layout.DICT_VALUES) or not memory.BYTES[keys + layout.KEYS_KIND]:
        raise Stale  # it has keys that are not strings, or it is an instance's
    first, end = memory.first_entry(keys), word(keys + layout.KEYS_COUNT)
    stored = memory.WORDS[first >> 3 : (first >> 3) + 2 * end : 2].tolist()
    return first + 16 * stored.index(id(next(key for key in namespace if key == name)))


class Entry(Origin):
    """A name in a namespace: a module's globals, the builtins, or a class's own dict."""

    def __init__(self, owner: Held, view: View, name: str, depth: int = 1) -> None:
        self.owner, self.view, self.name = owner, view, name
        self.depth = depth  # the names in the path to it: 3 for `a.b.c`

    def namespace(self) -> Any:
        owner = self.owner()
        return None if owner is None else _VIEWS[self.view](owner)

    def read(self) -> Any:
        namespace = self.namespace()
        return MISSING if namespace is None else namespace.get(self.name, MISSING)

    def _builtins_entry(self) -> "Entry":
        return Entry(self.owner, "global", "__builtins__")

    def is_seen_by(self, code: Code) -> bool:
        """Say whether the running function can load the name as one of its own globals."""
        return self.view in ("global", "builtin") and code.sees(self.owner, self.name, self.view == "builtin")

    def emit_namespace(self, code: Code) -> None:
        if self.view == "class attribute":  # no instruction reaches it without asking the metaclass
            code.require_alive(self.owner)
            code.push_result(self.namespace)
        elif self.view == "builtin":
            holder = self._builtins_entry()
            holder.emit(code)
            code.push_noted(holder.read)
            code.require("is")
            code.push_noted(self.namespace)
        else:
            code.push_held(self.owner)
            if self.view == "module attribute":
                code.require_type(hold(ModuleType))
                code.push_held(self.owner)
                code.get_attribute("__dict__")

    def emit(self, code: Code) -> bool:
        if self.is_seen_by(code):
            code.push_global(self.name)
        else:
            self.emit_namespace(code)
            code.push_constant(self.name)
            code.get_item()
        return True

    def emit_presence(self, code: Code, present: bool) -> None:
        code.push_constant(self.name)
        self.emit_namespace(code)
        code.require("in" if present else "not in")

    def watch(self, rows: Rows) -> int | None:
        rows.alive(self.owner)
        if self.view == "builtin":
            watch_value(self._builtins_entry(), rows)
        if self.view == "module attribute":
            rows.same(id(self.owner()) + layout.TYPE)
        namespace = self.namespace()
        keys = memory.field(namespace, layout.DICT_KEYS)
        rows.same(id(namespace) + layout.DICT_KEYS)
        rows.same(keys + KEYS_SHAPE)
        if self.read() is MISSING:
            rows.same(keys + layout.KEYS_USABLE)
            rows.same(keys + layout.KEYS_COUNT)
            rows.same(key_address(namespace, next(reversed(namespace))))
            return None
        address = key_address(namespace, self.name)
        rows.keep(memory.object_at(word(address)))
        rows.same(address)
        return address + 8

    def __str__(self) -> str:
        return f"{self.view} {self.name}"


def watch_value(origin: Origin, rows: Rows) -> None:
    """Add the rows that keep the very same object at the origin."""
    address = origin.watch(rows)
    if address is not None:
        rows.pin(origin.read())
        rows.same(address)


class Inherited(Origin):
    """What a class or its bases define under a name. In both quick forms, the class's version stands for it.

    `part` looks inside a descriptor, which cannot itself be held weakly and would keep its class alive.
    """

    def __init__(self, cls: type, name: str, part: Part | None = None) -> None:
        self.owner, self.name, self.part = weakref.ref(cls), name, part

    def read(self) -> Any:
        cls = self.owner()
        found = MISSING if cls is None else self.find(cls)
        return self.part(found) if self.part and found is not MISSING else found

    def find(self, cls: type) -> object:
        return memory.lookup(cls, self.name)

    def _has_version(self) -> bool:
        cls = self.owner()
        return cls is not None and memory.type_version(cls) != 0

    def emit(self, code: Code) -> bool:
        code.require_alive(self.owner)
        code.require_same(id(self.owner()) + layout.TYPE_VERSION, 4, self._has_version)
        return False

    def watch(self, rows: Rows) -> None:
        rows.alive(self.owner)
        if not self._has_version():
            raise Stale
        rows.same(id(self.owner()) + layout.TYPE_VERSION)  # padding fills the word

    def __str__(self) -> str:
        cls = self.owner()
        return f"{'?' if cls is None else memory.name_of(cls)}.{self.name}"


class InheritedAfter(Inherited):
    """What `super(start, instance)` finds."""

    def __init__(self, cls: type, start: type, name: str, part: Part | None = None) -> None:
        super().__init__(cls, name, part)
        self.start = weakref.ref(start)

    def find(self, cls: type) -> object:
        passed = False
        for base in memory.bases_of(cls):
            if passed and self.name in memory.namespace_of(base):
                return memory.namespace_of(base)[self.name]
            passed = passed or base is self.start()
        return MISSING


class Definer(Inherited):
    """The class in the resolution order that defines a name."""

    def find(self, cls: type) -> object:
        return next((base for base in memory.bases_of(cls) if self.name in memory.namespace_of(base)), MISSING)


class Bases(Inherited):
    """The addresses of the classes in the resolution order."""

    def find(self, cls: type) -> object:
        return tuple([Address(id(base)) for base in memory.bases_of(cls)])


class ClassName(Inherited):
    """The name that error messages give a class. From 3.13 a new name leaves the class's version as it is."""

    def find(self, cls: type) -> object:
        return memory.c_name_of(cls)

    def _name_object(self) -> str | None:
        """Give the string that owns the name's bytes. While that lives, no other name can have their address."""
        cls = self.owner()
        return None if cls is None else memory.name_object_of(cls)

    def emit(self, code: Code) -> bool:
        super().emit(code)
        code.push_result(self._name_object)
        code.push_noted(self._name_object)
        code.require("==")
        return False

    def watch(self, rows: Rows) -> None:
        super().watch(rows)
        rows.keep(self._name_object())
        rows.same(id(self.owner()) + layout.TYPE_NAME)


class OwnName(ClassName):
    """What `__name__` gives, unless a metaclass has a say."""

    def find(self, cls: type) -> object:
        return memory.name_object_of(cls)


class SharedField(Inherited):
    """Whether any instance of a class ever had a field of this name. The list of such names only grows."""

    def find(self, cls: type) -> object:
        return True if self.name in memory.field_names(cls) else MISSING

    def _count_address(self) -> int | None:
        cls = self.owner()
        keys = 0 if cls is None else memory.shared_keys(cls)
        return keys + layout.KEYS_COUNT if keys else None

    def emit(self, code: Code) -> bool:
        super().emit(code)
        if address := self._count_address():
            code.require_same(address, 8, self._has_version)
        return False

    def watch(self, rows: Rows) -> None:
        super().watch(rows)
        if address := self._count_address():
            rows.same(address)

    def __str__(self) -> str:
        return f"field {super().__str__()}"


class FunctionPart(Origin):
    """A function's original code, or its defaults. The quick forms also miss when pijit swaps that code."""

    def __init__(self, function: FunctionType, name: Literal["__code__", "__defaults__"]) -> None:
        self.owner, self.name = weakref.ref(function), name

    def _present(self) -> Any:
        function = self.owner()
        return MISSING if function is None else getattr(function, self.name)

    def read(self) -> Any:
        present = self._present()
        return original_of(present) if self.name == "__code__" and present is not MISSING else present

    def emit(self, code: Code) -> bool:
        code.push_held(self.owner)
        code.get_attribute(self.name)
        code.push_noted(self._present)
        code.require("is")
        return False

    def watch(self, rows: Rows) -> None:
        rows.alive(self.owner)
        rows.pin(self._present())
        rows.same(id(self.owner()) + (layout.FUNCTION_CODE if self.name == "__code__" else layout.FUNCTION_DEFAULTS))

    def __str__(self) -> str:
        return f"{describe(self.owner())}.{self.name}"


class Alive(Origin):
    """Something that the code mentions, which has a value for as long as it lives."""

    name = "object"

    def __init__(self, owner: Held) -> None:
        self.owner = owner

    def read(self) -> Any:
        return MISSING if self.owner() is None else True

    def emit(self, code: Code) -> bool:
        code.require_alive(self.owner)
        return False

    def watch(self, rows: Rows) -> None:
        rows.alive(self.owner)

    def __str__(self) -> str:
        return describe(self.owner())
