"""Keys of dicts and sets whose `__hash__` is written in Python: enums, frozen dataclasses, and tuples with those.

No exit could resume CPython in the midst of a lookup. So `__hash__` and `__eq__` are inlined only if they change
nothing: then any exit goes back to before the instruction, and nobody can tell that they ran twice.
"""

from types import FunctionType
from typing import NamedTuple

from pijit.capture import standins
from pijit.capture.objects import classes, numbers, sequences, virtuals
from pijit.capture.walker.hints import items_of, kind_of_example
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Opaque, Unexpected
from pijit.cpython import memory
from pijit.graph import forms, ops
from pijit.graph.kinds import BOOL, INT, TUPLE, Kind
from pijit.graph.nodes import Value, ValueNode

_LONGEST = 6


class Hashed(NamedTuple):
    code: ValueNode
    stored: ValueNode | None  # the equal key that the table has, on the path where there is one


def _has_own_hash(kind: Kind) -> bool:
    return kind.cls is not None and type(memory.lookup(kind.cls, "__hash__")) is FunctionType


def _may_hash_in_python(cx: Interpreter, key: Value) -> bool:
    try:
        likely = cx.likely_kinds(key) or {virtuals.kind_of(cx, cx.view(key))}
    except (Opaque, Unexpected):
        return False
    return any(map(_has_own_hash, likely))


def _hash_in_python(cx: Interpreter, subject: Value) -> ValueNode | None:
    cls = virtuals.class_of(cx, subject)
    if cls is None or (method := classes.find(cx, cls, "__hash__")).form != "function":
        return None
    answer = cx.node(cx.without_effects(Invoke(cx.const(method.value), (subject,))), INT)
    if answer.kind is not INT:
        raise Opaque(f"a hash that is a {answer.kind}")
    code = numbers.select(cx, numbers.compare(cx, "==", answer, cx.const(-1)), cx.const(-2), answer)
    assert isinstance(code, ValueNode)
    return code


def _items_to_hash(cx: Interpreter, key: Value) -> list[Value] | None:
    """List the items of a tuple key, if the examples show that one of them has its hash in Python."""
    view = cx.view(key)
    if (shape := cx.shape(view, forms.TUPLE)) is not None:
        nodes = [field for field in map(cx.view, shape.fields) if isinstance(field, ValueNode)]
        likely = [kind for node in nodes for kind in cx.hints.kinds(node)]
        return list(shape.fields) if len(shape.fields) <= _LONGEST and any(map(_has_own_hash, likely)) else None
    if not isinstance(view, ValueNode) or cx.failed(ops.GUARD) or cx.failed(ops.GUARD_KIND):
        return None
    for example in cx.hints.of(view):
        if kind_of_example(example) is TUPLE and any(_has_own_hash(kind_of_example(i)) for i in items_of(example)):
            size = len(example) if type(example) is tuple else sum(type(part) is int for part in example.parts)
            if 0 < size <= _LONGEST and (node := cx.node(key)).kind is TUPLE:
                cx.guard(numbers.compare(cx, "==", sequences.length(cx, node, tuple), cx.const(size)))
                return [sequences.item(cx, node, tuple, cx.const(index)) for index in range(size)]
    return None


def _look_up_tuple(cx: Interpreter, table: Value, key: Value, items: list[Value], base: type) -> Hashed:
    lanes = [_hash_in_python(cx, cx.narrow(item)) if _may_hash_in_python(cx, item) else None for item in items]
    hashes = [lane or cx.emit(ops.PLAIN_HASH, cx.real(item)) for lane, item in zip(lanes, items, strict=True)]
    code = cx.emit(ops.TUPLE_HASH, *hashes)
    stored = cx.emit(ops.HASHED_EQUAL, cx.node(table), code, cx.real(key), attr=base)
    return Hashed(code, stored if cx.choose(cx.emit(ops.IS_BOUND, stored)) else None)


def look_up(cx: Interpreter, table: Value, key: Value, base: type) -> Hashed | None:
    """Look up a key whose hash is written in Python. Give None for one that the table's own probing can take."""
    if (items := _items_to_hash(cx, key)) is not None:
        return _look_up_tuple(cx, table, key, items, base)
    if not _may_hash_in_python(cx, key):
        return None
    subject, node = cx.narrow(key), cx.node(table)
    if (code := _hash_in_python(cx, subject)) is None:
        return None
    stored = cx.emit(ops.HASHED_KEY, node, code, attr=base)
    if not cx.choose(cx.emit(ops.IS_BOUND, stored)):
        return Hashed(code, None)
    if not (isinstance(subject, ValueNode) and cx.choose(cx.emit(ops.IS, stored, subject))):
        cx.hints.set(stored, cx.hints.of(subject) if isinstance(subject, ValueNode) else cx.hints.keys(node))
        cx.assured(stored, virtuals.kind_of(cx, subject))
        equal = cx.node(cx.without_effects(Invoke(cx.const(standins.are_equal), (stored, subject))))
        assert equal.kind is BOOL
        if cx.decided(equal) is False:
            raise Opaque("a key with the same hash as another")
        cx.guard(equal)
    return Hashed(code, stored)
