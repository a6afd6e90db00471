"""Dicts, and their kin in `collections`."""

from typing import Any

from pijit.capture.objects import classes, numbers, sequences, tables, whole_tables
from pijit.capture.opcodes import exceptions
from pijit.capture.standins import filling
from pijit.capture.stdlib import library
from pijit.capture.stdlib.builtins import Rule, constant, invoke, rule
from pijit.capture.stdlib.sets import class_of, has_plain_keys, is_walked
from pijit.capture.walker.hints import ITEMS, KEYS, Made
from pijit.capture.walker.interpreter import Interpreter, failure
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython import iterators, memory
from pijit.cpython.originals import collections
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import EffectKind, Value

OrderedDict = collections.OrderedDict
defaultdict = collections.defaultdict

_WITHOUT_KEYS = (None, list, tuple, zip, enumerate, map, filter, set, *iterators.DICT_VIEWS)  # the method, that is

rule(dict.get)(lambda cx, table, key, default=None, /: tables.get(cx, table, key, default))
rule(dict.pop)(lambda cx, table, key, default=None, /: tables.pop(cx, table, key, default))
rule(dict.setdefault)(lambda cx, table, key, default=None, /: tables.set_default(cx, table, key, default))
rule(dict.__getitem__)(lambda cx, table, key, /: tables.get_item(cx, cx.narrow(table), key))
rule(dict.__setitem__)(lambda cx, table, key, value, /: tables.set_item(cx, table, key, value))
rule(dict.__delitem__)(lambda cx, table, key, /: tables.pop(cx, table, key) and cx.none)
rule(dict.__contains__)(lambda cx, table, key, /: tables.find(cx, table, key)[1])
rule(dict.__init__)(lambda cx, table, /: cx.none)


def _has_pairs(cx: Interpreter, source: Value) -> bool:
    return class_of(cx, source) in _WITHOUT_KEYS and is_walked(cx, source)


def _keywords(cx: Interpreter, entries: dict[str, Value]) -> Value:
    return cx.virtual(forms.DICT, tuple(entries), *entries.values())


@rule(dict)
def _dict(cx: Interpreter, source: Value | None = None, /, **entries: Value) -> Outcome | None:
    if source is None:
        return _keywords(cx, entries)
    if whole_tables.reads_as_dict(cx, source):
        result = whole_tables.copy(cx, dict, source)
        return whole_tables.merge(cx, result, _keywords(cx, entries)) if entries else result
    return invoke(cx, filling.dict_of, source) if not entries and _has_pairs(cx, source) else None


@rule(dict.copy)
def _copy(cx: Interpreter, table: Value, /) -> Outcome | None:
    return whole_tables.copy(cx, dict.copy, table) if whole_tables.reads_as_dict(cx, table) else None


@rule(dict.update)
def _update(cx: Interpreter, table: Value, source: Value | None = None, /, **entries: Value) -> Outcome | None:
    if source is None:
        source = _keywords(cx, entries)
    elif entries:
        return None
    if whole_tables.reads_as_dict(cx, source):
        return whole_tables.merge(cx, table, source) and cx.none
    return invoke(cx, filling.update_dict, table, source) if _has_pairs(cx, source) else None


@rule(dict.fromkeys)
def _from_keys(cx: Interpreter, keys: Value, value: Value | None = None, /) -> Outcome | None:
    cls = class_of(cx, keys)
    if cls in (list, tuple, str, range, dict, *whole_tables.SETS) and has_plain_keys(cx, source := cx.node(keys)):
        stored = cx.real(value or cx.none)
        result = cx.emit(ops.CALL_READ, source, stored, attr=library.canonical(dict.fromkeys), kind=kinds.DICT)
        cx.hints.set(result, [Made(kinds.DICT, {ITEMS: cx.hints.of(stored), KEYS: cx.hints.keys(source)})])
        return result
    has_hashes = cls in (dict, *whole_tables.SETS)
    return invoke(cx, filling.from_keys, keys, value or cx.none) if not has_hashes and is_walked(cx, keys) else None


@rule(dict.popitem)
def _pop_last(cx: Interpreter, table: Value, /) -> Outcome:
    node = cx.node(table)
    pair = cx.emit(ops.DICT_POP_LAST, node, effect=EffectKind.DICT_POP)
    cx.hints.set(pair, [Made(kinds.TUPLE, {0: cx.hints.keys(node), 1: cx.hints.items(node)})])
    return pair


@rule(dict.clear)
def _clear(cx: Interpreter, table: Value, /) -> Outcome:
    cx.emit(ops.TABLE_CLEAR, cx.node(table), attr=dict)
    return cx.none


def _viewing(method: Any, cls: type) -> Rule:
    def run(cx: Interpreter, table: Value, /) -> Outcome:
        node = cx.node(table)
        keys, values = cx.hints.keys(node), cx.hints.items(node)
        items = {dict.keys: keys, dict.values: values, dict.items: [Made(kinds.TUPLE, {0: keys, 1: values})]}
        return sequences.made(cx, cx.emit(ops.CALL_READ, node, attr=method, kind=kinds.exact(cls)), items[method])

    return run


for _method, _view in zip((dict.keys, dict.values, dict.items), iterators.DICT_VIEWS, strict=True):
    rule(_method)(_viewing(_method, _view))


@rule(defaultdict)
def _defaultdict(cx: Interpreter, factory: Value, /) -> Outcome:
    stored = cx.real(factory)
    node = cx.emit(ops.CALL_CONSTANT, stored, attr=defaultdict, kind=kinds.exact(defaultdict))
    cx.hints.set(node, [Made(node.kind, {"default_factory": cx.hints.of(stored)})])
    return node


@rule(filling.count_elements)
def _count_elements(cx: Interpreter, table: Value, iterable: Value, /) -> Outcome | None:
    """Count items in a dict, which is what `Counter.update` comes down to."""
    cls = class_of(cx, table)
    if cls is None or not memory.inherits(cls, dict):
        return None
    if any(classes.find(cx, cls, name).value is not vars(dict)[name] for name in ("get", "__setitem__")):
        return None
    shape = cx.shape(iterable, forms.TUPLE)
    if shape is None or len(shape.fields) != 1:
        return invoke(cx, filling.count_all, table, iterable) if is_walked(cx, iterable) else None
    old, present = tables.find(cx, table, shape.fields[0])
    if not cx.choose(present):
        return tables.set_item(cx, table, shape.fields[0], cx.const(1))
    count = cx.node(old, kinds.INT)
    if count.kind not in (kinds.INT, kinds.FLOAT):
        raise Opaque(f"counting with a {count.kind}")
    return tables.set_item(cx, table, shape.fields[0], numbers.binary(cx, "+", count, cx.const(1)))


rule(OrderedDict)(
    lambda cx, /: sequences.made(cx, cx.emit(ops.CALL_READ, attr=OrderedDict, kind=kinds.exact(OrderedDict)), [])
)
rule(OrderedDict.__setitem__)(lambda cx, table, key, value, /: tables.set_ordered(cx, table, key, value))
rule(OrderedDict.__delitem__)(lambda cx, table, key, /: tables.pop_ordered(cx, table, key) and cx.none)


@rule(OrderedDict.pop)
def _pop_ordered(cx: Interpreter, table: Value, key: Value, default: Value | None = None) -> Outcome:
    if default is not None and not cx.choose(tables.find_plainly(cx, cx.node(table), key)[1]):
        return default
    return tables.pop_ordered(cx, table, key)


@failure((id(OrderedDict.pop), 2), (id(OrderedDict.move_to_end), 2))
def _missing_key(cx: Interpreter, table: Value, key: Value, /) -> Value | None:
    if class_of(cx, key) not in (int, str) or cx.choose(tables.find_plainly(cx, cx.node(table), key)[1]):
        return None  # a tuple would be spread over the error's arguments
    return exceptions.make(cx, KeyError, cx.virtual(forms.TUPLE, None, key))


def _is_last(cx: Interpreter, last: Value | None) -> bool:
    return last is None or constant(cx, last, bool)


@rule(OrderedDict.move_to_end)
def _move_to_end(cx: Interpreter, table: Value, /, key: Value, last: Value | None = None) -> Outcome:
    cx.emit(ops.ORDERED_MOVE, cx.node(table), cx.real(key), attr=_is_last(cx, last))
    return cx.none


@rule(OrderedDict.popitem)
def _pop_end(cx: Interpreter, table: Value, /, last: Value | None = None) -> Outcome:
    node = cx.node(table)
    key = cx.emit(ops.ORDERED_END, node, attr=_is_last(cx, last))
    cx.hints.set(key, cx.hints.keys(node))
    return cx.virtual(forms.TUPLE, None, key, tables.pop_ordered(cx, node, key))
