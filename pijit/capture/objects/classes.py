"""Looks names up in classes, and records that the answer was relied on."""

import weakref
from types import (
    FunctionType,
)
from typing import Any, NamedTuple

from pijit.capture.walker.builder import Builder
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout, memory
from pijit.cpython.memory import MISSING
from pijit.graph.kinds import NUMPY_CONSTANTS, Kind
from pijit.graph.nodes import Value, ValueNode
from pijit.guard import descriptors
from pijit.guard.origins import Bases, Inherited, InheritedAfter
from pijit.guard.tests import Attr, Equal, Type


class Found(NamedTuple):
    form: str  # "missing", "plain", "descriptor", "builtin", "slot", "item", or one of `descriptors.WRAPPERS`
    value: Any = None  # the function inside a wrapper; the offset of a slot; the index of an item

    @property
    def builtin_owner(self) -> Any:
        return getattr(self.value, "__objclass__", None) if self.form == "builtin" else None


def is_mutable(cls: type) -> bool:
    return not memory.type_flags(cls) & layout.IMMUTABLE_TYPE_FLAG


def is_cython_function(cls: type | None) -> bool:
    """Whether it is a class of Cython's functions, which bind as Python's do. Each release of Cython has its own."""
    if cls is None or is_mutable(cls) or not memory.type_flags(cls) & layout.METHOD_DESCRIPTOR_FLAG:
        return False
    return memory.c_name_of(cls).endswith(".cython_function_or_method")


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
    form, number = descriptors.classify(value)
    if watched:
        cx.assume(key, origin(descriptors.signature), Equal(descriptors.signature(value)))
    if watched and descriptors.is_misplaced(cls, name, value):
        return Found("descriptor", value)
    if watched and form == "descriptor":  # its class decides whether it comes before the instance's own value
        cx.assume(key, origin(), Type(weakref.ref(type(value))))
    if form in descriptors.WRAPPERS.values():
        part = descriptors.setter if setting and form == "property" else descriptors.getter
        function = part(value)
        if type(function) is not FunctionType and not (form == "static" and type(function) in NUMPY_CONSTANTS):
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
