"""Lists, tuples, strings and ranges."""

from collections.abc import Set
from typing import Any

from pijit.capture.objects import ndarrays, numbers, text, virtuals
from pijit.capture.opcodes import variables
from pijit.capture.walker.constants import known_items as known_items
from pijit.capture.walker.hints import ITEMS, Made
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout, memory
from pijit.cpython.originals import operator
from pijit.graph import forms, kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.form import Form
from pijit.graph.kinds import INT, INT_MAX, INT_MIN
from pijit.graph.nodes import EffectKind, Value, ValueNode

LONGEST_VIRTUAL = 16
_RANGE_PARTS = [
    Part(name, offset, operator.attrgetter(name))
    for name, offset in (("start", layout.RANGE_START), ("stop", layout.RANGE_STOP), ("step", layout.RANGE_STEP))
]


def classes_in(cx: Interpreter, value: Value) -> list[type] | None:
    """List the classes of an `except` clause or of `isinstance`, which takes one or a tuple of them."""
    given = cx.narrow(value)
    items = known_items(cx, given) if virtuals.class_of(cx, given) is tuple else (given,)
    if items is None:
        node = cx.node(given)
        size = next((len(example) for example in cx.hints.of(node) if type(example) is tuple), LONGEST_VIRTUAL)
        if size >= LONGEST_VIRTUAL or cx.failed(ops.GUARD):
            return None
        cx.guard(numbers.compare(cx, "==", length(cx, node, tuple), cx.const(size)))
        items = tuple(item(cx, node, tuple, cx.const(index)) for index in range(size))
    nodes = [cx.narrow(each) for each in items]
    found = [node.attr if isinstance(node, ValueNode) and node.is_const else None for node in nodes]
    return found if all(memory.inherits(type(each), type) for each in found) else None  # type: ignore[return-value]


def made(cx: Interpreter, node: ValueNode, items: list[Any]) -> ValueNode:
    cx.hints.set(node, [Made(node.kind, {ITEMS: items})])
    return node


def length(cx: Interpreter, value: Value, base: type) -> ValueNode:
    items = known_items(cx, value)
    if items is not None:
        return cx.const(len(items))
    if base is range:
        return cx.emit(ops.RANGE_LENGTH, *range_bounds(cx, value))
    node = cx.node(value)
    if node.kind is kinds.CHAR:
        return cx.const(1)
    if node.is_const and base is not list:
        return cx.const(len(node.attr))
    return cx.emit(ops.LIST_LENGTH if base is list else ops.FIXED_LENGTH, node)


def range_bounds(cx: Interpreter, value: Value) -> list[ValueNode]:
    shape = cx.shape(value)
    fields = shape.fields if shape else [cx.emit(ops.PART_GET, cx.node(value), attr=part) for part in _RANGE_PARTS]
    if shape:
        return list(fields)  # type: ignore[arg-type]
    return [cx.emit(ops.GUARD_KIND, field, attr=INT, kind=INT) for field in fields]  # type: ignore[arg-type]


def item(cx: Interpreter, value: Value, base: type, index: ValueNode) -> Value:
    items = known_items(cx, value)
    if items is not None and index.is_const:
        if not -len(items) <= index.attr < len(items):
            raise Opaque("an index out of range")
        return items[int(index.attr)]
    if base is range:
        start, _, step = range_bounds(cx, value)
        cx.guard(numbers.compare(cx, ">=", index, cx.const(0)))
        cx.guard(numbers.compare(cx, "<", index, length(cx, value, range)))
        return cx.emit(ops.INT_OPS["add"], start, cx.emit(ops.INT_OPS["mul"], index, step))
    node = cx.node(value)
    if base is str:
        return cx.emit(ops.STR_GET, node, index, kind=kinds.CHAR)
    loaded = cx.emit(ops.LIST_GET if base is list else ops.TUPLE_GET, node, index)
    if not cx.hints.of(loaded):
        cx.hints.set(loaded, cx.hints.items(node, index.attr if index.is_const else None))
    return loaded


def steady_items(
    cx: Interpreter, node: ValueNode, base: type, seen: Set[int] = frozenset()
) -> tuple[Value, ...] | None:
    """Give the items of a short list or tuple that has been seen with only one length, which is then guarded."""
    lengths = seen or cx.hints.lengths(node, base)
    if len(lengths) != 1 or not 0 <= max(lengths) <= LONGEST_VIRTUAL or cx.failed(ops.GUARD):
        return None
    cx.guard(numbers.compare(cx, "==", length(cx, node, base), cx.const(max(lengths))))
    return tuple(item(cx, node, base, cx.const(index)) for index in range(max(lengths)))


def slice_fields(cx: Interpreter, key: Value) -> tuple[Value, ...] | None:
    shape = cx.shape(key, forms.SLICE)
    if shape is not None:
        return shape.fields
    if isinstance(key, ValueNode) and key.is_const and type(key.attr) is slice:
        return tuple(map(cx.const, (key.attr.start, key.attr.stop, key.attr.step)))
    node = cx.view(key)
    if isinstance(node, ValueNode) and node.kind.cls is slice:
        fields = [cx.emit(ops.PART_GET, node, attr=part) for part in _RANGE_PARTS]
        for field, part in zip(fields, _RANGE_PARTS, strict=True):
            cx.hints.set(field, [part.read(example) for example in cx.hints.of(node) if type(example) is slice])
        return tuple(fields)
    return None


def slice_bounds(cx: Interpreter, fields: tuple[Value, ...]) -> list[ValueNode]:
    """Give start, stop and step as integers. An absent end becomes one that lies beyond any sequence."""
    start, stop, step = (cx.narrow(field, INT) for field in fields)
    stride = cx.const(1) if step is cx.none else numbers.as_int(cx, step)
    ends = (0, INT_MAX) if cx.choose(numbers.compare(cx, ">", stride, cx.const(0))) else (INT_MAX, INT_MIN)
    bounds = [
        cx.const(end, INT) if field is cx.none else numbers.as_int(cx, field)
        for field, end in zip((start, stop), ends, strict=True)
    ]
    return [*bounds, stride]


def get_slice(cx: Interpreter, value: Value, base: type, fields: tuple[Value, ...]) -> Value:
    bounds, items = slice_bounds(cx, fields), known_items(cx, value)
    if items is not None and all(bound.is_const for bound in bounds) and bounds[2].attr:
        return cx.virtual(
            forms.LIST if base is list else forms.TUPLE, None, *items[slice(*(bound.attr for bound in bounds))]
        )
    node = cx.node(value)
    if base is range:
        return cx.emit(
            ops.CALL_CONSTANT,
            node,
            cx.real(cx.virtual(forms.SLICE, None, *fields)),
            attr=operator.getitem,
            kind=node.kind,
        )
    return made(
        cx, cx.emit(ops.SLICE_GET, node, *bounds, attr=kinds.exact(base), kind=kinds.exact(base)), cx.hints.items(node)
    )


def set_item(cx: Interpreter, target: Value, index: ValueNode, value: Value) -> None:
    shape = cx.shape(target, forms.LIST)
    if shape is not None and index.is_const and -len(shape.fields) <= index.attr < len(shape.fields):
        fields = list(shape.fields)
        old, fields[index.attr] = fields[index.attr], value
        cx.reshape(target, forms.LIST, None, *fields)
        cx.release(old)
        return
    node, stored = cx.node(target), cx.real(value)
    variables.store(cx, (ops.LIST_SET, ops.LIST_SET_NUMBER), (node, index), stored, EffectKind.LIST_SET_ITEM)
    cx.remember(stored, ops.LIST_GET, node, index)
    cx.hints.add_item(node, stored)


def copied(cx: Interpreter, value: Value, form: Form[None]) -> Value | None:
    """Give NumPy's code a virtual list or tuple with the items of a short sequence, if they are known."""
    source = cx.narrow(value) if cx.is_in_numpy else None
    if source is not None and (vector := cx.shape(source, forms.INTEGERS)) is not None:
        count = len(vector.fields)
        return cx.virtual(form, None, *(ndarrays.numpy.row(cx, source, cx.const(index)) for index in range(count)))
    if source is None or (cls := virtuals.class_of(cx, source)) not in (list, tuple, range):
        return None
    if cls is tuple and form is forms.TUPLE:
        return source
    items = known_items(cx, source)
    if cx.shape(source, forms.RANGE) and all(bound.is_const for bound in range_bounds(cx, source)):
        items = tuple(map(cx.const, range(*(bound.attr for bound in range_bounds(cx, source)))[: LONGEST_VIRTUAL + 1]))
    if items == () and form is forms.TUPLE:
        return cx.const(())
    return cx.virtual(form, None, *items) if items and len(items) <= LONGEST_VIRTUAL else None


def append(cx: Interpreter, target: Value, value: Value) -> ValueNode:
    if cx.is_in_numpy and (shape := cx.shape(target, forms.LIST)) and len(shape.fields) < LONGEST_VIRTUAL:
        cx.reshape(target, forms.LIST, None, *shape.fields, value)
        return cx.none
    node, stored = cx.node(target), cx.real(value)
    cx.emit(ops.LIST_APPEND, node, stored, effect=EffectKind.LIST_APPEND)
    cx.hints.add_item(node, stored)
    return cx.none


def reverse(cx: Interpreter, target: Value) -> ValueNode | None:
    if (shape := cx.shape(target, forms.LIST)) is None:
        return None
    cx.reshape(target, forms.LIST, None, *shape.fields[::-1])
    return cx.none


def pop(cx: Interpreter, target: Value, index: Value | None = None) -> ValueNode:
    node, position = cx.node(target), cx.const(-1) if index is None else numbers.as_int(cx, index)
    taken = cx.emit(ops.LIST_POP, node, position)
    cx.hints.set(taken, cx.hints.items(node))
    return taken


def concatenate(cx: Interpreter, left: Value, right: Value, base: type) -> Value:
    first, second = known_items(cx, left), known_items(cx, right)
    if first is not None and second is not None and len(first) + len(second) <= LONGEST_VIRTUAL:
        return cx.virtual(forms.LIST if base is list else forms.TUPLE, None, *first, *second)
    a, b = cx.node(left), cx.node(right)
    if base is str:
        return text.concatenate(cx, a, b)
    return made(
        cx,
        cx.emit(ops.CALL_READ, a, b, attr=operator.add, kind=kinds.exact(base)),
        cx.hints.items(a) + cx.hints.items(b),
    )


def repeat(cx: Interpreter, value: Value, count: Value) -> Value:
    if cx.is_in_numpy and (items := known_items(cx, value)) and (times := numbers.as_int(cx, count)).is_const:
        form = {list: forms.LIST, tuple: forms.TUPLE}.get(virtuals.class_of(cx, value))
        if form is forms.TUPLE and times.attr <= 1:
            return value if times.attr == 1 else cx.const(())
        if form is not None and 1 < len(items) * times.attr + (form is forms.LIST) <= LONGEST_VIRTUAL:
            return cx.virtual(form, None, *items * times.attr)
    node = cx.node(value)
    return made(
        cx,
        cx.emit(
            ops.CALL_READ,
            node,
            numbers.as_int(cx, count),
            attr=operator.mul,
            kind=kinds.STR if node.kind is kinds.CHAR else node.kind,
        ),
        cx.hints.items(node),
    )


def equal_strings(cx: Interpreter, a: ValueNode, b: ValueNode) -> ValueNode:
    if a.is_const and b.is_const:
        return cx.const(a.attr == b.attr)
    codes = code_points(cx, a, b)
    return numbers.compare(cx, "==", *codes) if codes else cx.emit(ops.STR_EQUAL, a, b)


def code_points(cx: Interpreter, *strings: ValueNode) -> list[ValueNode]:
    """Give the strings as integers, if each is known to be one character."""
    if not all(node.kind is kinds.CHAR or (node.is_const and len(node.attr) == 1) for node in strings):
        return []
    return [cx.const(ord(node.attr)) if node.is_const else cx.emit(ops.RETYPE, node, kind=INT) for node in strings]
