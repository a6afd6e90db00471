"""Looks names up in classes, and records that the answer was relied on."""

import weakref
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

from pijit.capture.walker.builder import Builder
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout, memory
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import collections
from pijit.graph.kinds import Kind
from pijit.graph.nodes import Value, ValueNode
from pijit.guard.origins import Bases, Inherited, InheritedAfter
from pijit.guard.tests import Attr, Equal, Type

_TUPLE_GETTER = collections._tuplegetter  # type: ignore[attr-defined]
_BUILTIN = (
    MethodDescriptorType,
    WrapperDescriptorType,
    ClassMethodDescriptorType,
    GetSetDescriptorType,
    BuiltinFunctionType,
)
_WRAPPERS: dict[int, str] = {
    id(FunctionType): "function",
    id(property): "property",
    id(staticmethod): "static",
    id(classmethod): "class",
}


class Found(NamedTuple):
    form: str  # "missing", "plain", "descriptor", "builtin", "slot", "item", or one of _WRAPPERS
    value: Any = None  # the function inside a wrapper; the offset of a slot; the index of an item

    @property
    def builtin_owner(self) -> Any:
        return getattr(self.value, "__objclass__", None) if self.form == "builtin" else None


def _home(value: Any) -> tuple[Any, str | None] | None:
    """The class whose instances a builtin descriptor was made for, and its name there if it has one."""
    cls = type(value)
    if cls is _TUPLE_GETTER:
        return tuple, None
    if cls is BuiltinFunctionType:
        return (value.__self__, value.__name__) if memory.inherits(type(value.__self__), type) else (object, "")
    is_bound_to_a_class = cls is MemberDescriptorType or any(cls is builtin for builtin in _BUILTIN)
    return (value.__objclass__, value.__name__) if is_bound_to_a_class else None


def _is_misplaced(cls: type, name: str, value: Any) -> bool:
    """Whether a builtin descriptor stands under another name or class, as in `__setattr__ = dict.__setitem__`."""
    if (home := _home(value)) is None:
        return False
    is_alias = type(value) is MethodDescriptorType and not name.startswith("__")  # its rule goes by the object
    return not memory.inherits(cls, home[0]) or not (is_alias or home[1] in (None, name))


def _classify(value: Any) -> tuple[str, int]:
    cls = type(value)
    if id(cls) in _WRAPPERS:
        return _WRAPPERS[id(cls)], 0
    if cls is MemberDescriptorType and (offset := memory.member_offset(value)):
        return "slot", offset
    if cls is _TUPLE_GETTER:
        return "item", memory.field(value, layout.TUPLE_GETTER_INDEX)
    if cls is MemberDescriptorType or any(cls is builtin for builtin in _BUILTIN):
        return "builtin", id(value)
    plain = all(memory.lookup(cls, name) is MISSING for name in ("__get__", "__set__", "__delete__"))
    return "plain" if plain else "descriptor", 0


def _signature(value: Any) -> tuple[Any, ...]:
    """Give all that `find` goes by, without a reference to the value."""
    home = _home(value)
    return _classify(value) + (() if home is None else (id(home[0]), home[1]))


def _getter(value: Any) -> Any:
    cls = type(value)
    return value.fget if cls is property else value.__func__ if cls is staticmethod or cls is classmethod else value


def _setter(value: Any) -> Any:
    return value.fset if type(value) is property else MISSING


def is_mutable(cls: type) -> bool:
    return not memory.type_flags(cls) & layout.IMMUTABLE_TYPE_FLAG


def find(cx: Builder, cls: type, name: str, after: type | None = None, setting: bool = False) -> Found:
    def origin(part: Any = None) -> Inherited:
        return Inherited(cls, name, part) if after is None else InheritedAfter(cls, after, name, part)

    value, key = origin().read(), (id(cls), id(after))
    watched = is_mutable(cls)
    if watched and not cx.may_assume(origin()):
        raise Opaque(f"{origin()}, which keeps changing,")
    if value is MISSING:
        if watched:
            cx.assume(key, origin(), Attr(False))
        return Found("missing")
    form, number = _classify(value)
    if watched:
        cx.assume(key, origin(_signature), Equal(_signature(value)))
    if watched and _is_misplaced(cls, name, value):
        return Found("descriptor", value)
    if watched and form == "descriptor":  # its class decides whether it comes before the instance's own value
        cx.assume(key, origin(), Type(weakref.ref(type(value))))
    if form in _WRAPPERS.values():
        part = _setter if setting and form == "property" else _getter
        function = part(value)
        if type(function) is not FunctionType:
            return Found("descriptor", value)
        cx.assume_value((*key, part), origin(part), function)
        return Found(form, function)
    return Found(form, number if form in ("slot", "item") else value)


def same_answer(cx: Builder, *names: str) -> Any:
    """Give a `group` for `narrow` that joins the user's classes that find the same things under these names."""

    def group(kind: Kind) -> Any:
        cls = kind.cls
        if kind.test != "type" or not is_mutable(cls):
            return None
        fields = memory.field_names(cls)
        found = [(id(memory.lookup(cls, name)), fields.index(name) if name in fields else -1) for name in names]
        hooks = [id(memory.lookup(cls, hook)) for hook in ("__getattribute__", "__getattr__", "__setattr__")]
        return (bool(memory.shared_keys(cls)), memory.field(cls, layout.TYPE_SIZE)), *found, *hooks

    return group


def find_in_all(cx: Builder, kind: Kind, name: str, setting: bool = False) -> Found:
    """Look in each class of a group."""
    return cx.ask_once(_find_in_each, kind, name, setting)


def _find_in_each(cx: Builder, kind: Kind, name: str, setting: bool) -> Found:
    found = [find(cx, member.cls, name, setting=setting) for member in kind.members]
    return found[0]


def is_subclass(cx: Builder, cls: type, base: type) -> bool:
    if is_mutable(cls):
        origin = Bases(cls, "__mro__")
        cx.assume(id(cls), origin, Equal(origin.read()))
    return memory.inherits(cls, base)


def named_by(value: Value) -> type | None:
    """Give the class that a narrowed value is, if it is one."""
    cls: Any = value.attr if isinstance(value, ValueNode) and value.is_const else None
    return cls if memory.inherits(type(cls), type) else None


def builtin_base(cls: type) -> type:
    return next(base for base in memory.bases_of(cls) if not is_mutable(base))
