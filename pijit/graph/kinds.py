"""What is known about a value: its exact class, and whether it is an object or a machine number."""

import weakref
from collections.abc import Callable, Iterable
from enum import Enum
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, MethodType, ModuleType, NoneType

from pijit.cpython import layout, memory
from pijit.cpython.listing import Listing, listing_of
from pijit.cpython.originals import array, functools
from pijit.graph.scope import Scope
from pijit.platform.light_typing import Any

INT_MIN, INT_MAX, UINT_MAX = -(1 << 63), (1 << 63) - 1, (1 << 64) - 1


class Rep(Enum):
    OBJECT = "object"  # a pointer; null stands for an unbound variable
    WORD = "word"
    REAL = "real"
    FLAG = "flag"
    PAIR = "pair"
    MIXED = "mixed"  # an object or any machine number, with a tag


class Kind:
    """Kinds are interned, so they compare by identity. They hold classes and functions only weakly."""

    def __init__(
        self, cls: type | None, rep: Rep = Rep.OBJECT, test: str = "type", detail: Any = None, name: str = ""
    ) -> None:
        self._cls = weakref.ref(cls) if cls is not None else None
        self.rep, self.test, self.detail = rep, test, detail
        self.name = name or memory.name_of(object if cls is None else cls)
        self.members: frozenset[Kind] = frozenset((self,))
        self.unboxed = rep not in (Rep.OBJECT, Rep.MIXED)
        self.holds_object = not self.unboxed
        self.tag = 0
        self.is_superseded = False  # by the finer kinds that NumPy's classes get once it is imported

    @property
    def cls(self) -> Any:
        return None if self._cls is None else self._cls()

    @property
    def subject(self) -> Any:
        """The one object of an identity kind, or the globals of a function kind; None once it is dead."""
        return self.detail[0]()

    @functools.cached_property
    def is_odd(self) -> bool:
        """Whether even comparing or inspecting the class could run a metaclass's code. Such values stay opaque."""
        cls = self.subject if self.test == "identity" and memory.inherits(self.cls, type) else self.cls
        hooks = ("__eq__", "__hash__", "__getattribute__")
        return cls is not None and any(
            memory.lookup(type(cls), hook) is not memory.lookup(type, hook) for hook in hooks
        )

    @functools.cached_property
    def may_be_leaf(self) -> bool:
        return any(member is ANY or id(member.cls) in _LEAVES for member in self.members)

    @property
    def is_alive(self) -> bool:
        if self.test == "method":
            return bool(self.detail.is_alive)
        if self.is_superseded:
            return False
        return self.cls is not None and (self.test not in ("identity", "function") or self.subject is not None)

    def __repr__(self) -> str:
        return self.name


UNBOXED: list[Kind] = []
SHADOWS: dict[Kind, Kind] = {}  # a number that travels both as its object, for identity's sake, and as its value


def _unboxed(cls: type, rep: Rep, test: str, name: str = "", detail: object = None) -> Kind:
    kind = Kind(cls, rep, test, detail, name)
    SHADOWS[kind] = Kind(cls, Rep.MIXED, "shadow", kind, f"boxed {kind.name}")
    UNBOXED.append(kind)
    kind.tag = len(UNBOXED)
    return kind


ANY = Kind(None, name="any")
UNBOUND = Kind(None, name="unbound")
ADDRESS = Kind(None, Rep.WORD, name="address")
INT = _unboxed(int, Rep.WORD, "int")
UINT = _unboxed(int, Rep.WORD, "uint", "uint")  # from 0 to 2**64 - 1
FLOAT = _unboxed(float, Rep.REAL, "float")
BOOL = _unboxed(bool, Rep.FLAG, "bool")
COMPLEX = _unboxed(complex, Rep.PAIR, "complex")
CHAR = _unboxed(str, Rep.WORD, "char", "char")  # one character that native code took from a string

# `pijit/arrays/kinds.py` fills these, once the program has imported NumPy.
SCALARS: dict[type, Kind] = {}  # their detail is a dtype
NUMPY_CONSTANTS: list[type] = []  # the classes of its functions, and of its mark for a missing argument
_refiners: dict[int, Callable[[Any], Kind | None]] = {}

_by_class: dict[int, tuple[Kind, Any]] = {}


def exact(cls: type) -> Kind:
    """Any object of just this class."""
    key = id(cls)
    if key not in _by_class:
        _by_class[key] = Kind(cls), weakref.ref(cls, lambda _, forget=_by_class.pop: forget(key, None))  # type: ignore[misc]
    return _by_class[key][0]


_BASIC: tuple[type, ...] = (int, NoneType, str, bytes, list, tuple, dict, set)
BIG, NONE, STR, BYTES, LIST, TUPLE, DICT, SET = map(exact, _BASIC)
BIG.name = "big int"

_unions: weakref.WeakValueDictionary[frozenset[Kind], Kind] = weakref.WeakValueDictionary()


def join(kinds: Iterable[Kind]) -> Kind:
    members = frozenset(member for kind in kinds for member in kind.members)
    if ANY in members:
        members = frozenset(m for m in members if m.rep is not Rep.OBJECT or m in (ANY, UNBOUND))
    if len(members) == 1:
        return next(iter(members))
    union = _unions.get(members)
    if union is None:
        rep = Rep.OBJECT if all(member.rep is Rep.OBJECT for member in members) else Rep.MIXED
        union = _unions[members] = Kind(None, rep, "union", name="|".join(sorted(member.name for member in members)))
        union.members = members
        union.holds_object = any(member.holds_object and member is not UNBOUND for member in members)
    return union


NUMBER = join((INT, FLOAT))


def covers(wide: Kind, narrow: Kind) -> bool:
    return wide is narrow or join((wide, narrow)) is wide


_finer: weakref.WeakValueDictionary[tuple[int, Any], Kind] = weakref.WeakValueDictionary()


def refined(cls: type, test: str, key: Any, detail: Any, name: str) -> Kind:
    kind = _finer.get((id(cls), key))
    if kind is None or not kind.is_alive:
        kind = _finer[id(cls), key] = Kind(cls, Rep.OBJECT, test, detail, name)
    return kind


def _identity(value: Any, name: str) -> Kind:
    return refined(type(value), "identity", id(value), (weakref.ref(value),), name)


def definition(code: CodeType, scope: Scope) -> Kind:
    """All the closures of one definition."""
    return definition_by(scope, listing_of(code))


def definition_by(scope: Scope, listing: Listing) -> Kind:
    return refined(FunctionType, "function", (id(listing), id(scope())), (scope, listing), listing.code.co_qualname)


def method_of(function: Kind) -> Kind:
    return refined(MethodType, "method", id(function), function, function.name)


def typed_array(typecode: str) -> Kind:
    return refined(array.array, "array", typecode, typecode, f"array[{typecode}]")


def shadow_of(number: Kind) -> Kind:
    return SHADOWS[number]


def _function(value: FunctionType) -> Kind:
    return definition(value.__code__, Scope(value))


def bound_builtin(descriptor: Any) -> Kind:
    return refined(BuiltinFunctionType, "builtin method", descriptor, descriptor, descriptor.__qualname__)


def builtin_method(value: Any) -> Any:
    """The descriptor from which a builtin method was bound, or None."""
    found = memory.lookup(type(value.__self__), value.__name__)
    if type(found) is not MethodDescriptorType:
        return None
    same = memory.field(found, layout.DESCRIPTOR_DEFINITION) == memory.field(value, layout.BUILTIN_DEFINITION)
    return found if same else None


def kind_of(value: Any) -> Kind:
    """The narrowest kind that holds `value`. Runs no user code."""
    cls = type(value)
    if cls is int:
        return INT if INT_MIN < value <= INT_MAX else UINT if 0 <= value <= UINT_MAX else BIG
    simple = _SIMPLE.get(id(cls))
    if simple is not None:
        return simple
    if cls is FunctionType:
        return _function(value)
    if cls is MethodType and type(value.__func__) is FunctionType:
        return method_of(_function(value.__func__))
    if cls is BuiltinFunctionType:
        descriptor = builtin_method(value)
        if descriptor is not None:
            return bound_builtin(descriptor)
        return _identity(value, value.__name__) if type(value.__self__) in (ModuleType, NoneType) else exact(cls)
    if cls is ModuleType:
        return _identity(value, "module")
    if memory.type_flags(cls) & layout.METACLASS_FLAG:
        return _identity(value, f"class {memory.name_of(value)}")
    if id(cls) in _refiners:
        return _refiners[id(cls)](value) or exact(cls)
    if cls is array.array and value.typecode in "bBhHiIlqfd":
        return typed_array(value.typecode)
    return exact(cls)


_SIMPLE = {id(kind.cls): kind for kind in (FLOAT, BOOL, COMPLEX, NONE, STR, LIST, TUPLE, DICT)}
_REFINABLE = set(map(id, (int, FunctionType, MethodType, BuiltinFunctionType, ModuleType, array.array)))
_LEAVES = {id(kind.cls) for kind in (*UNBOXED, NONE, STR, BYTES, exact(range))}


def _supersede(cls: type) -> None:
    """Make feedback forget that values were merely of this class."""
    if id(cls) in _by_class:
        _by_class.pop(id(cls))[0].is_superseded = True


def add_scalar(cls: type, rep: Rep, name: str, dtype: object) -> None:
    """Let the instances of one of NumPy's scalar classes be machine numbers."""
    SCALARS[cls] = _SIMPLE[id(cls)] = _unboxed(cls, rep, "scalar", name, dtype)
    _LEAVES.add(id(cls))
    _supersede(cls)


def add_refiner(cls: type, refine: Callable[[Any], Kind | None]) -> None:
    """Let a function tell the kinds of a class's instances apart. None stands for the class itself."""
    _refiners[id(cls)] = refine
    _REFINABLE.add(id(cls))
    _supersede(cls)


def is_final(kind: Kind) -> bool:
    """Whether no test could tell more about a value of this kind."""
    if kind.unboxed or kind.test not in ("type", "union", "shadow"):
        return True
    cls = kind.cls
    if cls is None or kind.test == "shadow" or memory.type_flags(cls) & layout.METACLASS_FLAG:
        return False
    return id(cls) not in _REFINABLE and _SIMPLE.get(id(cls), kind) is kind


def admits(static: Kind, kind: Kind) -> bool:
    """Whether a value known as `static` can turn out to be of `kind`."""
    return any(m is ANY or m is kind or (m.cls is kind.cls and not is_final(m)) for m in static.members)


def is_leaf(kind: Kind) -> bool:
    """Whether such a value holds no other object and has no finaliser."""
    return all(member is UNBOUND or id(member.cls) in _LEAVES for member in kind.members)


def matches(value: Any, kind: Kind) -> bool:
    """The meaning of a kind's test, where integers are unbounded."""
    if kind.test == "union":
        return any(matches(value, member) for member in kind.members)
    if kind.test == "type" or kind.unboxed:
        return type(value) is kind.cls
    return kind_of(value) is kind


def ordered(kind: Kind) -> list[Kind]:
    return sorted(kind.members, key=lambda member: member.name)


def may_be_boxed(static: Kind, number: Kind) -> bool:
    """Whether a mixed value can be this number without carrying it as its payload."""
    return any(m.rep is Rep.OBJECT and m is not UNBOUND and (m is ANY or m.cls is number.cls) for m in static.members)
