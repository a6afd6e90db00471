"""Comparisons of containers, and searches in them."""

from types import FunctionType
from typing import Any

from pijit.capture.objects import numbers, virtuals
from pijit.capture.standins import ordering
from pijit.capture.stdlib.builtins import invoke, rule
from pijit.capture.walker import constants
from pijit.capture.walker.hints import kind_of_example
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython.memory import lookup
from pijit.graph import kinds, ops
from pijit.graph.kinds import BOOL, FLOAT, INT
from pijit.graph.nodes import Value, ValueNode

_LONGEST_INLINE = 4
_NUMBERS = (BOOL, INT, FLOAT)


def relation(symbol: str) -> int:
    return list(numbers.RELATIONS).index(symbol)


def _is_likely_number(cx: Interpreter, value: Value) -> bool:
    view = cx.view(value)
    likely = cx.hints.kinds(view) if isinstance(view, ValueNode) else []
    return bool(likely) and all(kind in _NUMBERS for kind in likely)


def _number(cx: Interpreter, value: Value) -> ValueNode | None:
    node = cx.narrow(value)
    return node if isinstance(node, ValueNode) and node.kind in _NUMBERS else None


def _item_by_item(cx: Interpreter, symbol: str, a: Value, b: Value) -> ValueNode | None:
    """Compare short tuples of numbers that have not been built, as dataclasses make them."""
    xs, ys = constants.known_items(cx, a), constants.known_items(cx, b)
    if xs is None or ys is None or not 0 < len(xs) == len(ys) <= _LONGEST_INLINE or cx.failed(ops.GUARD):
        return None
    for index, pair in enumerate(zip(xs, ys, strict=True)):
        if not all(_is_likely_number(cx, item) for item in pair) or cx.failed(ops.GUARD_KIND):
            return None
        x, y = _number(cx, pair[0]), _number(cx, pair[1])
        if x is None or y is None:
            return None
        if x.kind is FLOAT:  # a NaN equals itself here
            cx.guard(numbers.compare(cx, "==", x, x))
        if index == len(xs) - 1 or not cx.choose(numbers.compare(cx, "==", x, y)):
            break
    return numbers.compare(cx, symbol, x, y)  # type: ignore[arg-type]


def compare(cx: Interpreter, symbol: str, a: Value, b: Value) -> Outcome:
    """Compare narrowed values whose classes have no comparisons in Python."""
    are_tuples = virtuals.class_of(cx, a) is tuple and virtuals.class_of(cx, b) is tuple
    if are_tuples and (answer := _item_by_item(cx, symbol, a, b)) is not None:
        return answer
    x, y = cx.real(a), cx.real(b)
    if not (cx.failed(ops.PLAIN_COMPARE) or (are_tuples and with_own_order(cx.hints.items(x)))):
        return cx.emit(ops.PLAIN_COMPARE, x, y, attr=relation(symbol))
    if not are_tuples:
        raise Opaque("comparing objects that define their own order")
    answer = cx.emit(ops.PLAIN_TRY_COMPARE, x, y, attr=relation(symbol))
    if cx.choose(numbers.compare(cx, ">=", answer, cx.const(0))):
        return numbers.truth(cx, answer)
    return invoke(cx, ordering.compare_tuples, x, y, cx.emit(ops.PLAIN_SHARED, x, y), cx.const(relation(symbol)))


def with_own_order(examples: list[Any]) -> list[Any]:
    """Pick the examples whose class has `__lt__` in Python."""
    classes = (kind_of_example(example).cls for example in examples)
    return [e for e, cls in zip(examples, classes, strict=True) if cls and type(lookup(cls, "__lt__")) is FunctionType]


@rule(ordering.item_at)
def _item_at(cx: Interpreter, items: Value, index: Value, /) -> Outcome:
    node = cx.node(items)
    item = cx.emit(ops.TUPLE_GET, node, cx.node(index))
    cx.hints.set(item, with_own_order(cx.hints.items(node)) or cx.hints.items(node))
    return item


def position(cx: Interpreter, items: Value, value: Value, base: type) -> ValueNode:
    """Find the value's index among the items, which is -1 if it is absent."""
    return cx.emit(ops.LIST_FIND, cx.node(items), cx.real(value), attr=kinds.exact(base))


def contains(cx: Interpreter, items: Value, value: Value, base: type, inverted: bool) -> Outcome:
    if cx.failed(ops.LIST_FIND) and virtuals.class_of(cx, items) is base:
        return invoke(cx, ordering.contains, items, cx.real(value), cx.const(inverted))
    return numbers.compare(cx, "<" if inverted else ">=", position(cx, items, value, base), cx.const(0))
