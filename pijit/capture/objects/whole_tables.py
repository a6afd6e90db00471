"""Operations on all of a dict or a set."""

from typing import Any

from pijit.capture.objects import classes, sequences, tables, virtuals
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import collections
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Value, ValueNode

SETS = (set, frozenset)
_READING = ("__iter__", "__len__", "keys", "__getattribute__")
_OWNERS = (dict, collections.defaultdict, object)  # later releases leave the last of those to `object`


def reads_as_dict(cx: Interpreter, value: Value) -> bool:
    """Whether C code takes the entries straight from it."""
    cls = virtuals.class_of(cx, cx.narrow(value))
    if cls is None or not classes.is_mutable(cls):
        return cls in (dict, collections.defaultdict)
    return all(classes.find(cx, cls, name).builtin_owner in _OWNERS for name in _READING)


def combine(cx: Interpreter, symbol: str, function: Any, left: Value, right: Value) -> ValueNode:
    """Combine two sets, by a function that does what the operator does."""
    a, b = cx.node(left), cx.node(right)
    if symbol.endswith("="):
        cx.emit(ops.SET_CHANGE, a, b, attr=(symbol, function))
        cx.hints.add_items(a, cx.hints.keys(b))
        return a
    result = cx.emit(ops.SET_COMBINE, a, b, attr=(symbol, function), kind=a.kind)
    return sequences.made(cx, result, cx.hints.keys(a) + cx.hints.keys(b))


def merge(cx: Interpreter, table: Value, source: Value) -> ValueNode:
    """Do `dict.update` from something that reads as a dict."""
    node, shape = cx.node(table), cx.shape(source, forms.DICT)
    if shape is not None and len(shape.fields) == 1:
        tables.set_item(cx, node, cx.const(shape.detail[0]), shape.fields[0])
        return node
    entries = cx.node(source)
    cx.emit(ops.DICT_MERGE, node, entries)
    cx.hints.add_entries(node, entries)
    return node


def copy(cx: Interpreter, function: Any, source: Value) -> ValueNode:
    node = cx.node(source)
    cx.emit(ops.KEYS_GUARD, node, attr=dict)
    result = cx.emit(ops.CALL_READ, node, attr=function, kind=kinds.DICT)
    cx.hints.add_entries(result, node)
    return result


def operate(cx: Interpreter, symbol: str, function: Any, a: Value, b: Value) -> ValueNode | None:
    """Apply an operator to builtin sets or dicts. Give None for other operands."""
    first, second = virtuals.class_of(cx, a), virtuals.class_of(cx, b)
    if first in SETS and second in SETS and symbol[0] in "|&-^":
        return combine(cx, symbol if first is set else symbol[0], function, a, b)
    if first is not dict or second is not dict or symbol[0] != "|":
        return None
    if symbol == "|=":
        return merge(cx, a, b)
    result = cx.emit(ops.DICT_UNION, cx.node(a), cx.node(b))
    for source in (a, b):
        cx.hints.add_entries(result, cx.node(source))
    return result
