"""Takes a step of a virtual iterator inline, for the forms that need no frame for it."""

from collections.abc import Callable
from typing import Any

from pijit.capture.objects import buffers, numbers, sequences, virtuals
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import forms, kinds, ops
from pijit.graph.form import Form
from pijit.graph.nodes import Shape, Value, ValueNode
from pijit.reasons import Reason


def is_inline(cx: Interpreter, iterator: Value) -> bool:
    """Whether `advance` can take the steps of the iterator and of all its sources."""
    shape = cx.shape(iterator)
    return shape is not None and shape.form.is_inline and all(is_inline(cx, source) for source in shape.sources)


def advance(cx: Interpreter, iterator: Value) -> Value | None:
    """Give the next item of an inline iterator; None on the path where it is exhausted."""
    shape = cx.shape_of(iterator)
    return _STEPS[shape.form](cx, iterator, shape)


def stepped(cx: Interpreter, position: ValueNode, step: ValueNode) -> ValueNode:
    if position.is_const and step.is_const and abs(position.attr + step.attr) < kinds.INT_MAX:
        return cx.const(position.attr + step.attr)
    return cx.emit(ops.INT_STEP, position, step)


def count(cx: Interpreter, counter: Value) -> ValueNode:
    """Give the number of an `enumerate`'s next item, and count that."""
    source, number = cx.shape_of(counter).fields
    node = cx.node(number)
    cx.reshape(counter, forms.ENUMERATE, None, source, stepped(cx, node, cx.const(1)))
    return node


def let_go(cx: Interpreter, iterator: Value, rest: Value) -> None:
    """Drop the source of an `islice` or a `pairwise` that has ended. `rest` becomes its other field."""
    form, _, (source, _) = cx.shape_of(iterator)
    if cx.shape(source, forms.EXHAUSTED) is None:
        cx.reshape(iterator, form, None, cx.virtual(forms.EXHAUSTED, (tuple, True)), rest)
        cx.release(source)


def is_filled(cx: Interpreter, field: Value) -> ValueNode:
    """Give the condition that a field holds anything."""
    view = cx.view(field)
    if view is not cx.null and isinstance(view, ValueNode) and kinds.UNBOUND in view.kind.members:
        return cx.emit(ops.IS_BOUND, view.base)
    return cx.const(view is not cx.null)


def _of_range(cx: Interpreter, iterator: Value, shape: Shape[None]) -> Value | None:
    position, stop, step = (cx.node(field) for field in shape.fields)
    is_rising = cx.choose(numbers.compare(cx, ">", step, cx.const(0)))
    if not cx.choose(numbers.compare(cx, "<" if is_rising else ">", position, stop)):
        return None
    cx.reshape(iterator, shape.form, None, stepped(cx, position, step), stop, step)
    return position


def _of_sequence(cx: Interpreter, iterator: Value, shape: Shape[type | None]) -> Value | None:
    form, base, fields = shape
    source, index, is_forward = cx.narrow(fields[0]), cx.node(fields[1]), form is forms.SEQUENCE_ITERATOR
    size = buffers.length(cx, source) if base is None else sequences.length(cx, source, base)
    has_begun = is_forward or cx.choose(numbers.compare(cx, ">=", index, cx.const(0)))
    if not (has_begun and cx.choose(numbers.compare(cx, "<", index, size))):
        kept = [_plain_string(cx, source)] if base is str and is_forward else []
        cx.reshape(iterator, forms.EXHAUSTED, (base or virtuals.class_of(cx, source), is_forward), *kept)
        cx.release(fields[0])
        return None
    item = buffers.item(cx, source, index) if base is None else sequences.item(cx, source, base, index)
    cx.reshape(iterator, form, base, fields[0], stepped(cx, index, cx.const(1 if is_forward else -1)))
    return item


def _plain_string(cx: Interpreter, text: Value) -> Value:
    """Give the string, or a copy if it is of a subclass, whose instances could tell that they are kept."""
    node = cx.node(text)
    return text if node.kind.cls is str else cx.emit(ops.CALL_CONSTANT, node, attr=str.__str__, kind=kinds.STR)


def _of_enumerate(cx: Interpreter, iterator: Value, shape: Shape[None]) -> Value | None:
    item = advance(cx, shape.fields[0])
    return None if item is None else cx.virtual(forms.TUPLE, None, count(cx, iterator), item)


def _of_zip(cx: Interpreter, iterator: Value, shape: Shape[bool]) -> Value | None:
    _, is_strict, sources = shape
    items: list[Value] = []
    for source in sources:
        if (item := advance(cx, source)) is None:
            if is_strict and (items or any(advance(cx, other) is not None for other in sources[1:])):
                raise Opaque(reason=Reason.RAISES)
            return None
        items.append(item)
    return cx.virtual(forms.TUPLE, None, *items)


def _of_pairwise(cx: Interpreter, iterator: Value, shape: Shape[None]) -> Value | None:
    source, old = shape.fields
    first = old if cx.choose(is_filled(cx, old)) else advance(cx, source)
    second = first and advance(cx, source)
    cx.reshape(iterator, shape.form, None, source, second or cx.null)
    cx.release(old)
    if second is None:
        let_go(cx, iterator, cx.null)
    return first and second and cx.virtual(forms.TUPLE, None, first, second)


_STEPS: dict[Form[Any], Callable[[Interpreter, Value, Shape[Any]], Value | None]] = {
    forms.RANGE_ITERATOR: _of_range,
    forms.SEQUENCE_ITERATOR: _of_sequence,
    forms.REVERSED_ITERATOR: _of_sequence,
    forms.EXHAUSTED: lambda cx, iterator, shape: None,
    forms.ENUMERATE: _of_enumerate,
    forms.ZIP: _of_zip,
    forms.PAIRWISE: _of_pairwise,
}
