"""Gives the error of an operation a path of its own, once it has been seen to fail under a handler.

Each function runs before the operation's own rule, and gives the exception on the path where there is one.
"""

from collections.abc import Callable
from typing import Any

from pijit.capture.objects import attributes, classes, numbers, sequences, tables, virtuals
from pijit.capture.opcodes import containers, exceptions
from pijit.capture.walker.interpreter import Interpreter, failure
from pijit.capture.walker.state import Opaque
from pijit.cpython import memory
from pijit.cpython.originals import collections, heapq, operator
from pijit.graph import forms, kinds, ops
from pijit.graph.kinds import BOOL, FLOAT, INT
from pijit.graph.nodes import Value, ValueNode
from pijit.guard.origins import ClassName
from pijit.guard.tests import Equal


def as_raised_by(cx: Interpreter, function: Callable[..., Any], *samples: Any) -> Value:
    """Make a virtual exception like the one that this call raises. The messages differ between releases."""
    try:
        function(*samples)
    except Exception as error:
        return exceptions.make(cx, type(error), cx.const(error.args))
    raise AssertionError(f"{function} has not raised")


def _key_error(cx: Interpreter, key: Value) -> Value:
    return exceptions.make(cx, KeyError, cx.virtual(forms.TUPLE, None, key))


def _missing_key(cx: Interpreter, table: Value, key: Value) -> Value | None:
    return None if cx.choose(tables.find(cx, table, key)[1]) else _key_error(cx, key)


def _is_out_of_range(cx: Interpreter, owner: Value, base: type, key: Value) -> bool:
    if numbers.kind_of(cx, cx.narrow(key, INT)) is not INT:
        return False
    index, size = cx.node(key), sequences.length(cx, owner, base)
    if not cx.choose(numbers.compare(cx, "<", index, size)):
        return True
    return not cx.choose(numbers.compare(cx, ">=", index, numbers.unary(cx, "-", size)))


def _subscript(name: str, function: Any, bases: tuple[type, ...], *samples: Any) -> Any:
    def check(cx: Interpreter, arg: None) -> Value | None:
        (owner, base, _), key = containers.implementation(cx, cx.stack[-2], name), cx.stack[-1]
        if not any(base is known for known in bases):
            return None
        if base is not dict:
            return as_raised_by(cx, function, base(), 0, *samples) if _is_out_of_range(cx, owner, base, key) else None
        has_hook = classes.find(cx, virtuals.class_of(cx, owner), "__missing__").form != "missing"
        return None if has_hook and function is operator.getitem else _missing_key(cx, owner, key)

    return check


failure("get_item")(_subscript("__getitem__", operator.getitem, (dict, list, tuple, str)))
failure("set_item")(_subscript("__setitem__", operator.setitem, (list,), None))
failure("delete_item")(_subscript("__delitem__", operator.delitem, (dict, list)))


@failure("binary")
def _division(cx: Interpreter, arg: tuple[str, bool]) -> Value | None:
    if arg[0] not in ("/", "//", "%"):
        return None
    found = []
    for operand in cx.stack[-2:]:
        found.append(numbers.kind_of(cx, cx.narrow(operand)))
        if found[-1] not in (BOOL, INT, FLOAT):
            return None
    if cx.choose(numbers.truth(cx, cx.narrow(cx.stack[-1]))):
        return None
    return as_raised_by(cx, numbers.function_of(numbers.NAMES[arg[0]]), found[0].cls(1), found[1].cls(0))


@failure("load_attr", "load_method")
def _attribute(cx: Interpreter, name: str) -> Value | None:
    owner = cx.narrow(cx.stack[-1])
    cls = virtuals.class_of(cx, owner)
    if cls is None or classes.find(cx, cls, name).form != "missing":
        return None
    try:
        if attributes.find_attribute(cx, owner, name) is not None:
            return None
    except Opaque:  # it may still be possible to read it where it exists
        return None
    origin = ClassName(cls, "__name__")
    if len(origin.read().encode()) > 50:  # releases cut it short differently
        return None
    if classes.is_mutable(cls):
        cx.assume(id(cls), origin, Equal(origin.read()))
    message = f"'{memory.c_name_of(cls)}' object has no attribute '{name}'"
    return exceptions.make(cx, AttributeError, cx.const((message,)), name=cx.const(name), obj=owner)


def _taking_from(function: Any, base: type) -> Any:
    def check(cx: Interpreter, source: Value, /) -> Value | None:
        owner = cx.narrow(source)
        if virtuals.class_of(cx, owner) is not base:
            return None
        size = containers.length(cx, owner)
        assert isinstance(size, ValueNode)
        return None if cx.choose(numbers.truth(cx, size)) else as_raised_by(cx, function, base())

    return check


def _missing_member(cx: Interpreter, members: Value, value: Value, /) -> Value | None:
    return None if cx.choose(tables.contains(cx, members, value)) else _key_error(cx, value)


def _missing_item(cx: Interpreter, items: Value, value: Value, /) -> Value | None:
    found = cx.emit(ops.LIST_FIND, cx.node(items), cx.real(value), attr=kinds.LIST)
    return None if cx.choose(numbers.compare(cx, ">=", found, cx.const(0))) else as_raised_by(cx, list.remove, [], 0)


_TAKERS: dict[Any, type] = {list.pop: list, heapq.heappop: list}
_TAKERS |= dict.fromkeys((collections.deque.pop, collections.deque.popleft), collections.deque)
for _function, _base in _TAKERS.items():
    failure((id(_function), 1))(_taking_from(_function, _base))
failure((id(dict.pop), 2))(_missing_key)
failure((id(set.remove), 2))(_missing_member)
failure((id(list.remove), 2))(_missing_item)
