"""Sets and frozensets."""

from typing import Any

from pijit.capture.objects import comparing, sequences, tables, virtuals, whole_tables
from pijit.capture.objects.whole_tables import SETS
from pijit.capture.opcodes import containers, iteration
from pijit.capture.standins import filling
from pijit.capture.stdlib import library
from pijit.capture.stdlib.builtins import Rule, invoke, rule
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython import iterators, memory
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Then, Value, ValueNode

_WALKED = (list, tuple, str, range, bytes, bytearray, *iterators.TABLE_ITERATORS)


def class_of(cx: Interpreter, value: Value) -> Any:
    return virtuals.class_of(cx, cx.narrow(value))


def is_walked(cx: Interpreter, value: Value) -> bool:
    """Whether a loop over it stays in the region. If it did not, a stand-in's loop would be slower than the C code."""
    subject = cx.narrow(value)
    return iteration.is_iterator(cx, subject) or containers.implementation(cx, subject, "__iter__")[1] in _WALKED


def _is_taken_by_items(cx: Interpreter, value: Value) -> bool:
    """Whether CPython adds its items one by one. From a set or dict it takes the hashes, and makes room at once."""
    cls = class_of(cx, value)
    has_hashes = cls is dict or (cls is not None and any(memory.inherits(cls, base) for base in SETS))
    return not has_hashes and is_walked(cx, value)


def has_plain_keys(cx: Interpreter, source: ValueNode) -> bool:
    """Whether C code may put its items in a new table; it is guarded for that."""
    cls = source.kind.cls
    if cls in (str, range, bytes):
        return True
    if cls not in (list, tuple, dict, *SETS) or cx.failed(ops.KEYS_GUARD):
        return False
    cx.emit(ops.KEYS_GUARD, source, attr=set if cls is frozenset else cls)
    return True


def _made_by_c(cx: Interpreter, function: Any, cls: type, *source: ValueNode) -> ValueNode:
    if cls is set and not source:
        return cx.emit(ops.SET_NEW, kind=kinds.SET)
    result = cx.emit(ops.CALL_READ, *source, attr=function, kind=kinds.exact(cls))
    return sequences.made(cx, result, [key for node in source for key in cx.hints.keys(node) or cx.hints.items(node)])


def _constructor(cls: type) -> Rule:
    def run(cx: Interpreter, iterable: Value | None = None, /) -> Outcome:
        if iterable is None:
            return _made_by_c(cx, cls, cls)
        if not iteration.is_iterator(cx, cx.narrow(iterable)):
            source = cx.node(iterable)
            if source.kind.cls in SETS or has_plain_keys(cx, source):  # a set is copied without comparing
                return _made_by_c(cx, cls, cls, source)
        if not _is_taken_by_items(cx, iterable):
            raise Opaque(f"a {cls.__name__} of this")
        if cls is frozenset:
            return invoke(cx, filling.frozenset_of, iterable)
        return invoke(cx, filling.set_with, _made_by_c(cx, set, set), iterable)

    return run


def _combining(symbol: str, function: Any) -> Rule:
    def run(cx: Interpreter, members: Value, other: Value, /) -> Outcome | None:
        cls = class_of(cx, members)
        if cls in SETS and class_of(cx, other) in SETS:
            result = whole_tables.combine(cx, symbol, function, members, other)
            return cx.none if symbol.endswith("=") else result
        if cls is set and symbol in ("&", "-") and class_of(cx, other) in (list, tuple):
            result = cx.emit(ops.SET_SIFT, cx.node(members), cx.node(other), attr=function, kind=kinds.SET)
            return sequences.made(cx, result, cx.hints.keys(cx.node(members)))
        if cls is not set or symbol[0] != "|" or not _is_taken_by_items(cx, other):
            return None
        if symbol == "|=":
            return invoke(cx, filling.update_set, members, other)
        return invoke(cx, filling.set_with, _made_by_c(cx, set, set, cx.node(members)), other)

    return run


def _including(symbol: str) -> Rule:
    return lambda cx, members, other, /: (
        comparing.compare(cx, symbol, cx.node(members), cx.node(other))
        if class_of(cx, members) in SETS and class_of(cx, other) in SETS
        else None
    )


def _copy(cx: Interpreter, members: Value, /) -> Outcome | None:
    cls = class_of(cx, members)
    return _made_by_c(cx, cls.copy, cls, cx.node(members)) if cls in SETS else None


_METHODS = {"union": "|", "intersection": "&", "difference": "-", "symmetric_difference": "^", "update": "|="}
_METHODS |= {"intersection_update": "&=", "difference_update": "-=", "symmetric_difference_update": "^="}
for _cls in SETS:
    rule(_cls)(_constructor(_cls))
    rule(_cls.copy)(_copy)
    rule(_cls.issubset)(_including("<="))
    rule(_cls.issuperset)(_including(">="))
    for _name in _METHODS.keys() & vars(_cls).keys():
        rule(vars(_cls)[_name])(_combining(_METHODS[_name], vars(_cls)[_name]))


@rule(set.isdisjoint, frozenset.isdisjoint)
def _is_disjoint(cx: Interpreter, members: Value, other: Value, /) -> Outcome | None:
    if class_of(cx, other) in SETS:
        return cx.emit(ops.SET_DISJOINT, cx.node(members), cx.node(other))
    if (shape := cx.shape(other, forms.TUPLE)) is not None and len(shape.fields) == 1:
        return cx.negate(tables.contains(cx, members, shape.fields[0]))
    is_usual = class_of(cx, members) is set and is_walked(cx, other)
    return invoke(cx, filling.has_none_of, members, other) if is_usual else None


@rule(set.pop)
def _pop(cx: Interpreter, members: Value, /) -> Outcome | None:
    return library.with_items(cx, ops.CALL_WRITE, set.pop, cx.node(members))


@rule(set.clear)
def _clear(cx: Interpreter, members: Value, /) -> Outcome | None:
    if class_of(cx, members) is not set:
        return None
    cx.emit(ops.TABLE_CLEAR, cx.node(members), attr=set)
    return cx.none


rule(set.add)(lambda cx, members, value, /: tables.add(cx, members, value))
rule(set.discard)(lambda cx, members, value, /: tables.discard(cx, members, value))
rule(set.remove)(lambda cx, members, value, /: tables.discard(cx, members, value, must_exist=True))
rule(filling.is_plain_key)(lambda cx, value, /: cx.emit(ops.PLAIN_IS_KEY, cx.real(value)))
rule(filling.frozen)(lambda cx, items, /: _made_by_c(cx, frozenset, frozenset, cx.node(items)))


@instruction
def set_update(cx: Interpreter, depth: int) -> None:
    members = cx.assured(cx.stack[-depth - 1], kinds.SET)
    outcome = _combining("|=", set.update)(cx, members, cx.stack[-1])
    if outcome is None:
        raise Opaque("* of this in a set")
    cx.finish(outcome, 1, Then.DISCARD)
