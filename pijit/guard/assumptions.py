"""Facts about globals, classes and functions. A region runs no unknown code, so they are checked once, on entry.

An assumption is an origin with a test. It holds what it mentions weakly, and fails once any of that is dead.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, ModuleType, NoneType
from typing import Any

from pijit.cpython import layout, memory
from pijit.cpython.listing import Listing, original_of
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import struct
from pijit.graph.printer import describe

_ATOMS = frozenset(map(id, (int, float, complex, bool, str, bytes, NoneType)))


def is_atom(value: Any, depth: int = 16) -> bool:
    """Whether the value is small, immutable and holds nothing else, so that keeping it alive is harmless.

    An equal one can stand in for it. Not so for a NaN, which containers know by its identity alone.
    """
    cls = type(value)
    if cls is tuple:
        return depth > 0 and len(value) <= 16 and all(is_atom(item, depth - 1) for item in value)
    return id(cls) in _ATOMS and (len(value) <= 256 if cls in (str, bytes) else value == value)


def hold(value: Any) -> Callable[[], Any]:
    """A weak reference where the value takes one."""
    if memory.field(type(value), layout.TYPE_WEAKLIST) and id(type(value)) not in _HELD_STRONGLY:
        return weakref.ref(value)
    return lambda: value


_HELD_STRONGLY = (id(type(hold.__code__)), id(frozenset), id(Listing))


def is_dead(held: Callable[[], Any]) -> bool:
    return type(held) is weakref.ref and held() is None


class Origin:
    name: str
    owner: Callable[[], Any]

    def read(self) -> Any:
        """The value now, or MISSING. Runs no user code."""
        raise NotImplementedError


class Entry(Origin):
    """A name in a namespace: a module's globals, the builtins, or a class's own dict."""

    def __init__(self, owner: Callable[[], Any], view: str, name: str, depth: int = 1) -> None:
        self.owner, self.view, self.name = owner, view, name
        self.depth = depth  # the names in the path to it: 3 for `a.b.c`

    def namespace(self) -> Any:
        owner = self.owner()
        return None if owner is None else _VIEWS[self.view](owner)

    def read(self) -> Any:
        namespace = self.namespace()
        return MISSING if namespace is None else namespace.get(self.name, MISSING)

    def __str__(self) -> str:
        return f"{self.view} {self.name}"


def builtins_of(namespace: dict[str, Any]) -> Any:
    found = namespace.get("__builtins__")
    return vars(found) if type(found) is ModuleType else found


_VIEWS: dict[str, Callable[[Any], Any]] = {
    "global": lambda namespace: namespace,
    "builtin": builtins_of,
    "module attribute": vars,
    "class attribute": memory.namespace_of,
}


class Inherited(Origin):
    """What a class or its bases define under a name. Natively, the class's version stands for all of these.

    `part` looks inside a descriptor, which cannot itself be held weakly and would keep its class alive.
    """

    def __init__(self, cls: type, name: str, part: Callable[[Any], Any] | None = None) -> None:
        self.owner, self.name, self.part = weakref.ref(cls), name, part

    def read(self) -> Any:
        cls = self.owner()
        found = MISSING if cls is None else self.find(cls)
        return self.part(found) if self.part and found is not MISSING else found

    def find(self, cls: type) -> Any:
        return memory.lookup(cls, self.name)

    def __str__(self) -> str:
        cls = self.owner()
        return f"{'?' if cls is None else memory.name_of(cls)}.{self.name}"


class InheritedAfter(Inherited):
    """What `super(start, instance)` finds."""

    def __init__(self, cls: type, start: type, name: str, part: Callable[[Any], Any] | None = None) -> None:
        super().__init__(cls, name, part)
        self.start = weakref.ref(start)

    def find(self, cls: type) -> Any:
        passed = False
        for base in memory.bases_of(cls):
            if passed and self.name in memory.namespace_of(base):
                return memory.namespace_of(base)[self.name]
            passed = passed or base is self.start()
        return MISSING


class Definer(Inherited):
    """The class in the resolution order that defines a name."""

    def find(self, cls: type) -> Any:
        return next((base for base in memory.bases_of(cls) if self.name in memory.namespace_of(base)), MISSING)


class Bases(Inherited):
    def find(self, cls: type) -> Any:
        return tuple(map(id, memory.bases_of(cls)))


class ClassName(Inherited):
    def find(self, cls: type) -> Any:
        return memory.c_name_of(cls)


class OwnName(ClassName):
    """What `__name__` gives, unless a metaclass has a say."""

    def find(self, cls: type) -> Any:
        return vars(type)["__name__"].__get__(cls)


class SharedField(Inherited):
    """Whether any instance of a class ever had a field of this name."""

    def find(self, cls: type) -> Any:
        return True if self.name in memory.field_names(cls) else MISSING

    def __str__(self) -> str:
        return f"field {super().__str__()}"


class FunctionPart(Origin):
    def __init__(self, function: FunctionType, name: str) -> None:
        self.owner, self.name = weakref.ref(function), name

    def read(self) -> Any:
        function = self.owner()
        if function is None:
            return MISSING
        return original_of(function.__code__) if self.name == "__code__" else function.__defaults__

    def __str__(self) -> str:
        return f"{describe(self.owner())}.{self.name}"


class Alive(Origin):
    """Something that the code mentions."""

    name = "object"

    def __init__(self, owner: Callable[[], Any]) -> None:
        self.owner = owner

    def read(self) -> Any:
        return MISSING if self.owner() is None else True

    def __str__(self) -> str:
        return describe(self.owner())


@dataclass
class Type:
    """Of just this class."""

    held: Callable[[], Any]

    def passes(self, value: Any) -> bool:
        return value is not MISSING and type(value) is self.held()

    def __str__(self) -> str:
        return f"has type {describe(self.held())}"


@dataclass
class Id:
    held: Callable[[], Any]

    def passes(self, value: Any) -> bool:
        return value is self.held() and not is_dead(self.held)

    def __str__(self) -> str:
        return f"is {describe(self.held())}"


@dataclass
class Equal:
    """The same types and the same bits, as deep as `expected` goes: an atom, or a list or dict of atoms."""

    expected: Any

    def passes(self, value: Any) -> bool:
        return _same(self.expected, value)

    def __str__(self) -> str:
        return f"== {_shown(self.expected)}"


def _shown(expected: Any) -> str:
    cls = type(expected)
    if cls is dict:
        return "{" + ", ".join(f"{_shown(key)}: {_shown(value)}" for key, value in expected.items()) + "}"
    if cls is tuple or cls is list:
        return ("({})" if cls is tuple else "[{}]").format(", ".join(map(_shown, expected)))
    return describe(expected)


def _same(expected: Any, value: Any) -> bool:
    cls = type(expected)
    if type(value) is not cls:
        return False
    if cls is dict:
        return len(value) == len(expected) and all(map(_same, expected.items(), value.items()))
    if cls is tuple or cls is list:
        return len(value) == len(expected) and all(map(_same, expected, value))
    if cls in (float, complex):
        return struct.pack("dd", value.real, value.imag) == struct.pack("dd", expected.real, expected.imag)
    return value == expected


@dataclass
class Attr:
    present: bool

    def passes(self, value: Any) -> bool:
        return (value is not MISSING) == self.present

    def __str__(self) -> str:
        return "exists" if self.present else "does not exist"


@dataclass
class Repr:
    """The last resort, which only `strict_trace=False` allows: it runs the user's code, and can be fooled."""

    expected: str

    @staticmethod
    def of(value: Any) -> str | None:
        try:
            return None if value is MISSING else str.__str__(repr(value))
        except Exception:
            return None

    def passes(self, value: Any) -> bool:
        return self.of(value) == self.expected

    def __str__(self) -> str:
        return f"prints as {self.expected[:60]}"


Test = Type | Id | Equal | Attr | Repr


@dataclass(eq=False)
class Assumption:
    origin: Origin
    test: Test
    kept: tuple[Any, ...] = ()

    def attach(self) -> None:
        """Keep alive the functions, classes and modules that it mentions."""
        owner = self.origin.owner
        self.kept = getattr(owner, "anchor", owner)(), self.test.held() if isinstance(self.test, Id | Type) else None

    def holds(self) -> bool:
        return self.test.passes(self.origin.read())

    def __str__(self) -> str:
        return f"{self.origin} {self.test}"
