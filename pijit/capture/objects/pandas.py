"""The Cython descriptors through which pandas reaches a row's labels and values.

The rest of `row["name"]` is Python, which is inlined. Only what merely reads has a rule; all else is a call out.
"""

import sys
from collections.abc import Callable
from typing import Any

from pijit.capture.objects import classes, getters, numbers, sequences, tables, virtuals
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Unexpected
from pijit.graph import ops
from pijit.graph.nodes import LEFT, Value, ValueNode
from pijit.reasons import Reason

Find = Callable[[Interpreter, Value, str], Value | None]  # looks an attribute up as `hasattr` does


def _member(cx: Interpreter, descriptor: ValueNode, name: str) -> ValueNode:
    found = classes.find(cx, descriptor.kind.cls, name)
    if found.builtin_owner is not descriptor.kind.cls:
        raise Opaque(f"{descriptor.kind}.{name}")
    return getters.read(cx, descriptor, found.value)


def _of_class(cx: Interpreter, value: Value | None, cls: type) -> Value:
    if value is None or virtuals.class_of(cx, cx.narrow(value)) is not cls:
        raise Opaque("this attribute of pandas")
    return cx.narrow(value)


def _axis(cx: Interpreter, descriptor: ValueNode, owner: Value, find: Find) -> Value:
    manager = find(cx, owner, "_mgr")
    axes = _of_class(cx, manager and find(cx, manager, "axes"), list)
    return sequences.item(cx, axes, list, numbers.as_int(cx, _member(cx, descriptor, "axis")))


def _cached(cx: Interpreter, descriptor: ValueNode, owner: Value, find: Find) -> Value:
    given = _member(cx, descriptor, "name")
    name = next((each for each in cx.hints.live(given) if type(each) is str), None)
    if name is None or cx.failed(ops.GUARD):
        raise Opaque("this property of pandas")
    cx.guard(cx.emit(ops.IS, given, cx.const(name)))
    cache = _of_class(cx, find(cx, owner, "_cache"), dict)
    value, is_there = tables.find(cx, cache, cx.const(name))
    if not cx.choose(is_there):
        raise Opaque("a property of pandas that is not cached yet")
    items = [item for each in cx.hints.live(cx.node(cache)) if type(each) is dict for item in each.items()]
    cx.hints.set(cx.real(value), [item for key, item in items if type(key) is str and key == name])
    return value


_READERS = {"AxisProperty": _axis, "CachedProperty": _cached}


def _reader_for(cls: type) -> Any:
    home = getattr(sys.modules.get("pandas._libs.properties"), "__dict__", {})
    return next((reader for name, reader in _READERS.items() if home.get(name) is cls), None)


def has_rule(cx: Interpreter, cls: type) -> bool:
    """Whether `read` may be used for descriptors of this class."""
    if _reader_for(cls) is None or not cx.calls_out or cx.failed(ops.DESCRIPTOR_GET):
        return False
    return classes.find(cx, cls, "__get__").builtin_owner is cls


def read(cx: Interpreter, descriptor: ValueNode, owner: Value, find: Find) -> Value:
    """Do what `__get__` does. The paths on which it has more to do than read end here, until one has been taken."""
    if not has_rule(cx, descriptor.kind.cls):  # the site's feedback has given another class a path too
        raise Opaque("this attribute of pandas")
    try:
        found: Value = _reader_for(descriptor.kind.cls)(cx, descriptor, owner, find)
    except Opaque:
        if LEFT in cx.site.failures or cx.options.force or not cx.options.compile_by_trace:
            raise
        raise Unexpected(Reason.COLD) from None
    return found
