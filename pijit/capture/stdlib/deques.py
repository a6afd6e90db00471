"""`collections.deque`."""

from pijit.capture.objects import numbers, sequences
from pijit.capture.standins import filling
from pijit.capture.stdlib.builtins import Rule, invoke, rule
from pijit.capture.stdlib.sets import class_of, is_walked
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython import layout
from pijit.cpython.originals import collections
from pijit.graph import kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.nodes import Value, ValueNode

deque = collections.deque

_DEQUE = kinds.exact(deque)
_MAXLEN = Part("maxlen", layout.DEQUE_MAXLEN, lambda queue: -1 if queue.maxlen is None else queue.maxlen)
_COPIED = (list, tuple, str, range, set, frozenset, dict)  # whatever falls off the end lives on in these, or is a leaf


def _limit(cx: Interpreter, queue: ValueNode) -> ValueNode:
    return cx.emit(ops.PART_WORD, queue, attr=_MAXLEN)


def _is_unbounded(cx: Interpreter, queue: ValueNode) -> ValueNode:
    return numbers.compare(cx, "<", _limit(cx, queue), cx.const(0))


def _may_be_bounded(cx: Interpreter, queue: ValueNode) -> bool:
    return any(type(example) is deque and example.maxlen is not None for example in cx.hints.live(queue))


@rule(deque)
def _deque(cx: Interpreter, iterable: Value | None = None, maxlen: Value | None = None) -> Outcome | None:
    limit, source = cx.node(maxlen or cx.none), iterable or cx.const(())
    if limit is not cx.none and limit.kind is not kinds.INT:
        return None
    if class_of(cx, source) in (*_COPIED, deque):
        node = cx.node(source)
        queue = cx.emit(ops.CALL_READ, node, limit, attr=deque, kind=_DEQUE)
        return sequences.made(cx, queue, cx.hints.keys(node) or cx.hints.items(node))
    if not is_walked(cx, source):
        return None
    queue = cx.emit(ops.CALL_READ, cx.const(()), limit, attr=deque, kind=_DEQUE)
    return invoke(cx, filling.deque_with, queue, source)


def _pushing(is_right: bool) -> Rule:
    def run(cx: Interpreter, target: Value, value: Value, /) -> Outcome:
        queue, item = cx.node(target), cx.real(value)
        cx.hints.add_item(queue, item)
        size = cx.emit(ops.SIZED_LENGTH, queue, attr=_DEQUE)
        is_full = numbers.compare(cx, "==", size, _limit(cx, queue))
        if not (cx.failed(ops.DEQUE_HAS_ROOM) or _may_be_bounded(cx, queue)):
            cx.emit(ops.DEQUE_HAS_ROOM, is_full)
        elif cx.choose(is_full):
            if cx.choose(numbers.truth(cx, size)):
                cx.emit(ops.DEQUE_SHIFT, queue, item, attr=is_right)
            return cx.none
        cx.emit(ops.DEQUE_PUSH, queue, item, attr=is_right)
        return cx.none

    return run


def _popping(is_right: bool) -> Rule:
    def run(cx: Interpreter, target: Value, /) -> Outcome | None:
        queue = cx.node(target)
        item = cx.emit(ops.DEQUE_POP, queue, attr=is_right)
        cx.hints.set(item, cx.hints.items(queue))
        return item

    return run


def _extending(is_right: bool) -> Rule:
    def run(cx: Interpreter, target: Value, iterable: Value, /) -> Outcome | None:
        queue, cls = cx.node(target), class_of(cx, iterable)
        if cls in _COPIED and cx.choose(_is_unbounded(cx, queue)):
            source = cx.node(iterable)
            cx.emit(ops.CALL_WRITE, queue, source, attr=deque.extend if is_right else deque.extendleft)
            cx.hints.add_items(queue, cx.hints.keys(source) or cx.hints.items(source))
            return cx.none
        if cls is queue.kind.cls or not is_walked(cx, iterable):  # it may be the same one
            return None
        return invoke(cx, filling.extend_deque, queue, iterable, cx.const(is_right))

    return run


for _is_right, _suffix in ((True, ""), (False, "left")):
    for _name, _make in (("append", _pushing), ("pop", _popping), ("extend", _extending)):
        rule(getattr(deque, _name + _suffix))(_make(_is_right))


@rule(deque.clear)
def _clear(cx: Interpreter, target: Value, /) -> Outcome:
    if (queue := cx.node(target)).kind is not _DEQUE:
        raise Opaque(f"clearing a {queue.kind}")
    cx.emit(ops.DEQUE_CLEAR, queue)
    return cx.none


@rule(deque.copy)
def _copy(cx: Interpreter, source: Value, /) -> Outcome | None:
    if (queue := cx.node(source)).kind is not _DEQUE:
        return None
    return sequences.made(cx, cx.emit(ops.CALL_READ, queue, attr=deque.copy, kind=_DEQUE), cx.hints.items(queue))
