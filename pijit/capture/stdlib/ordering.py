"""Sorting, `heapq` and `bisect`."""

from typing import Any

from pijit.capture.objects import classes, comparing, numbers, sequences, whole_tables
from pijit.capture.opcodes import iteration
from pijit.capture.standins import ordering
from pijit.capture.stdlib import library
from pijit.capture.stdlib.builtins import Rule, invoke, rule
from pijit.capture.stdlib.iterables import is_only_iterated
from pijit.capture.stdlib.sets import class_of
from pijit.capture.walker.hints import items_of, kind_of_example
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython import semantics
from pijit.cpython.originals import bisect, heapq
from pijit.graph import forms, kinds, ops
from pijit.graph.kinds import BOOL, LIST
from pijit.graph.nodes import Value, ValueNode
from pijit.graph.ops import Op

_LONGEST_SIMPLE_HEAPIFY = 2500


def _exact_list(cx: Interpreter, value: Value) -> ValueNode:
    node = cx.node(value)
    if node.kind is not LIST:
        raise Opaque(f"a {node.kind} in the place of a list")
    return node


def _direction(cx: Interpreter, reverse: Value | None) -> ValueNode:
    node = cx.node(reverse or cx.const(False))
    if node.kind is not BOOL:
        raise Opaque("sorting with a `reverse` that is no bool")
    return node


def _given(cx: Interpreter, key: Value | None) -> Value | None:
    return None if key is None or cx.narrow(key) is cx.none else key


def _arrange(cx: Interpreter, items: Value, keys: Value, reverse: Value, /) -> Outcome:
    if cx.failed(ops.LIST_SORT):
        raise Opaque("sorting objects that define their own order")
    cx.emit(ops.LIST_SORT, cx.node(items), cx.node(keys), cx.node(reverse))
    return cx.none


rule(ordering.arrange)(_arrange)


@rule(sorted)
def _sorted(cx: Interpreter, iterable: Value, /, *, key: Value | None = None, reverse: Value | None = None) -> Outcome:
    descending, key = _direction(cx, reverse), _given(cx, key)
    if not (iteration.is_iterator(cx, cx.narrow(iterable)) or is_only_iterated(cx, iterable)):
        is_dict = whole_tables.reads_as_dict(cx, iterable)
        if is_dict:
            iterable = cx.emit(ops.CALL_READ, source := cx.node(iterable), attr=list, kind=LIST)
            sequences.made(cx, iterable, cx.hints.keys(source))
        elif class_of(cx, iterable) not in library.COLLECTIONS:
            raise Opaque("sorting this")
        if key is None:
            items = iterable if is_dict else library.call(cx, list, [iterable])
            _arrange(cx, items, items, descending)
            return items
    return invoke(cx, ordering.sorted_by, iterable, key or cx.none, descending)


@rule(list.sort)
def _sort(cx: Interpreter, items: Value, /, *, key: Value | None = None, reverse: Value | None = None) -> Outcome:
    node, descending, key = cx.node(items), _direction(cx, reverse), _given(cx, key)
    if key is None:
        return _arrange(cx, node, node, descending)
    function = cx.narrow(key)
    shape = cx.shape(function)
    in_python = shape.form in (forms.FUNCTION, forms.METHOD) if shape else function.kind.test in ("function", "method")  # type: ignore[union-attr]
    if not in_python:  # with a key in C, no other thread can see the list while it is empty
        raise Opaque("sorting a list in place with this key")
    return invoke(cx, ordering.sort_by, node, key, descending)


@rule(ordering.vacate)
def _vacate(cx: Interpreter, items: Value, /) -> Outcome:
    node = cx.node(items)
    return sequences.made(cx, cx.emit(ops.LIST_VACATE, node), cx.hints.items(node))


@rule(ordering.refill)
def _refill(cx: Interpreter, items: Value, taken: Value, /) -> Outcome:
    cx.emit(ops.LIST_REFILL, cx.node(items), cx.node(taken))
    return cx.const(True)


def _compares_in_python(cx: Interpreter, op: Op, items: ValueNode, *values: Value) -> bool:
    """Whether the operation is better left to its stand-in, in which `__lt__` is inlined."""
    examples = cx.hints.items(items) + [example for value in values for example in cx.hints.of(cx.real(value))]
    inner = [item for example in examples if kind_of_example(example) is kinds.TUPLE for item in items_of(example)]
    return bool(comparing.with_own_order(examples + inner)) or cx.failed(op)


def _taken(cx: Interpreter, op: Op, heap: ValueNode, *item: ValueNode, attr: Any = None) -> ValueNode:
    top = cx.emit(op, heap, *item, attr=attr)
    cx.hints.set(top, cx.hints.items(heap))
    return top


def _is_filled(cx: Interpreter, heap: ValueNode) -> ValueNode:
    return numbers.truth(cx, sequences.length(cx, heap, list))


def _checked(cx: Interpreter, condition: ValueNode) -> Outcome:
    cx.guard(condition)
    return cx.none


rule(ordering.check_filled)(lambda cx, heap, /: _checked(cx, _is_filled(cx, cx.node(heap))))
rule(ordering.check_size)(
    lambda cx, heap, size, /: _checked(cx, numbers.compare(cx, "==", sequences.length(cx, heap, list), cx.node(size)))
)


rule(object)(lambda cx, /: cx.emit(ops.CALL_READ, attr=object, kind=kinds.exact(object)))  # `nlargest` makes one


@rule(heapq.heappush)
def _heappush(cx: Interpreter, heap: Value, value: Value, /) -> Outcome:
    node, item = _exact_list(cx, heap), cx.real(value)
    cx.hints.add_item(node, item)
    if _compares_in_python(cx, ops.HEAP_PUSH, node, item):
        return invoke(cx, ordering.heap_push, node, item)
    cx.emit(ops.HEAP_PUSH, node, item)
    return cx.none


@rule(heapq.heappop)
def _heappop(cx: Interpreter, heap: Value, /) -> Outcome:
    node = _exact_list(cx, heap)
    cx.guard(_is_filled(cx, node))
    if _compares_in_python(cx, ops.HEAP_POP, node):
        return invoke(cx, ordering.heap_pop, node)
    return _taken(cx, ops.HEAP_POP, node)


def _replacing(is_max: bool) -> Rule:
    def run(cx: Interpreter, heap: Value, value: Value, /) -> Outcome | None:
        node = _exact_list(cx, heap)
        if _compares_in_python(cx, ops.HEAP_REPLACE, node, value):
            return None if is_max else invoke(cx, ordering.heap_replace, node, value)
        cx.guard(_is_filled(cx, node))
        return _taken(cx, ops.HEAP_REPLACE, node, cx.real(value), attr=is_max)

    return run


@rule(heapq.heappushpop)
def _heappushpop(cx: Interpreter, heap: Value, value: Value, /) -> Outcome:
    node, item = _exact_list(cx, heap), cx.real(value)
    if _compares_in_python(cx, ops.HEAP_REPLACE, node, item) or cx.failed(ops.PLAIN_COMPARE):
        return invoke(cx, ordering.heap_push_pop, node, item)
    if not cx.choose(_is_filled(cx, node)):
        return item
    is_better = cx.emit(ops.PLAIN_COMPARE, cx.emit(ops.LIST_GET, node, cx.const(0)), item, attr=0)
    return _taken(cx, ops.HEAP_REPLACE, node, item, attr=False) if cx.choose(is_better) else item


def _heapifying(is_max: bool) -> Rule:
    def run(cx: Interpreter, heap: Value, /) -> Outcome | None:
        node = _exact_list(cx, heap)
        if not _compares_in_python(cx, ops.HEAP_MAKE, node):
            cx.emit(ops.HEAP_MAKE, node, attr=is_max)
            return cx.none
        if is_max:
            return None
        cx.guard(numbers.compare(cx, "<=", sequences.length(cx, node, list), cx.const(_LONGEST_SIMPLE_HEAPIFY)))
        return invoke(cx, ordering.heapify, node)

    return run


for _is_max, _pattern in ((False, "{}"), (True, semantics.MAX_HEAP_NAME)):
    rule(getattr(heapq, _pattern.format("heapify")))(_heapifying(_is_max))
    rule(getattr(heapq, _pattern.format("heapreplace")))(_replacing(_is_max))


@rule(ordering.share_own_less)
def _share_own_less(cx: Interpreter, a: Value, b: Value, /) -> Outcome:
    cls = class_of(cx, a)
    return cx.const(cls is not None and cls is class_of(cx, b) and classes.find(cx, cls, "__lt__").form == "function")


def _bounds(cx: Interpreter, items: ValueNode, lo: Value | None, hi: Value | None) -> list[ValueNode]:
    """Give the bounds of a search, guarded to lie within the sequence. CPython takes all other cases."""
    size = sequences.length(cx, items, items.kind.cls)
    low, high = numbers.as_int(cx, lo or cx.const(0)), size
    cx.guard(numbers.compare(cx, ">=", low, cx.const(0)))
    if (limit := _given(cx, hi)) is not None:
        high = numbers.as_int(cx, limit)
        cx.guard(numbers.compare(cx, ">=", high, cx.const(0)))
        cx.guard(numbers.compare(cx, "<=", high, size))
    return [low, high]


def _bisecting(is_right: bool, inserts: bool) -> Rule:
    def run(
        cx: Interpreter,
        a: Value,
        x: Value,
        lo: Value | None = None,
        hi: Value | None = None,
        *,
        key: Value | None = None,
    ) -> Outcome | None:
        items, key = cx.node(a), _given(cx, key)
        if (items.kind is not LIST and (inserts or items.kind is not kinds.TUPLE)) or (key and inserts):
            return None
        is_whole = items.kind is LIST and lo is None and hi is None and key is None
        if is_whole and not _compares_in_python(cx, ops.BISECT, items, x):
            index = cx.emit(ops.BISECT, items, cx.real(x), attr=is_right)
            if inserts:
                cx.emit(ops.LIST_INSERT, items, index, cx.real(x))
            return cx.none if inserts else index
        bounds = _bounds(cx, items, lo, hi)
        if inserts:
            return invoke(cx, ordering.insort, items, x, *bounds, cx.const(is_right))
        return invoke(cx, ordering.bisect, items, x, *bounds, key or cx.none, cx.const(is_right))

    return run


for _is_right, _side in ((False, "left"), (True, "right")):
    rule(getattr(bisect, f"bisect_{_side}"))(_bisecting(_is_right, inserts=False))
    rule(getattr(bisect, f"insort_{_side}"))(_bisecting(_is_right, inserts=True))
