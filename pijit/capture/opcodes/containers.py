"""Subscripts and lengths, of any container."""

from typing import Any

from pijit.capture import standins
from pijit.capture.objects import buffers, classes, ndarrays, numbers, sequences, tables, virtuals
from pijit.capture.stdlib import library
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython.iterators import DICT_VIEWS
from pijit.cpython.originals import array, collections, operator
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Then, Value, ValueNode

_SLICEABLE = (list, tuple, str, bytes, bytearray, range)
_FIXED = (list, tuple, str, range)
_SIZED = (set, frozenset, collections.deque)


def implementation(cx: Interpreter, value: Value, name: str) -> tuple[Value, Any, ValueNode | None]:
    """Narrow the value, and give it with the builtin class or the Python function that has its special method."""
    owner = cx.narrow(value)
    cls = virtuals.class_of(cx, owner)
    found = classes.find(cx, cls, name) if cls is not None else classes.Found("missing")
    return owner, found.builtin_owner, cx.const(found.value) if found.form == "function" else None


def get(cx: Interpreter, container: Value, key: Value) -> Outcome:
    owner, base, method = implementation(cx, container, "__getitem__")
    if method is not None:
        return Invoke(method, (owner, key))
    if base is dict:
        return tables.get_item(cx, owner, key)
    if ndarrays.is_array(cx, owner):
        return ndarrays.numpy.get(cx, owner, key)
    if (element := ndarrays.get_other(cx, owner, key)) is not None:
        return element
    fields = sequences.slice_fields(cx, key)
    if fields is not None and base in _SLICEABLE:
        return sequences.get_slice(cx, owner, base, fields)
    if fields is not None and base is array.array:
        bounds = cx.virtual(forms.SLICE, None, *sequences.slice_bounds(cx, fields))
        return cx.emit(ops.CALL_READ, cx.node(owner), cx.real(bounds), attr=operator.getitem, kind=cx.node(owner).kind)
    if base in _FIXED:
        return sequences.item(cx, owner, base, numbers.as_int(cx, key))
    if base is collections.deque:
        item = cx.emit(ops.DEQUE_GET, cx.node(owner), numbers.as_int(cx, key))
        cx.hints.set(item, cx.hints.of(item) or cx.hints.items(cx.node(owner)))
        return item
    if buffers.is_buffer(cx, owner):
        return buffers.item(cx, owner, numbers.as_int(cx, key))
    if (found := library.operate(cx, operator.getitem, [owner, key])) is not None:
        return found
    raise Opaque(f"a subscript of {getattr(owner, 'kind', 'this')}")


def put(cx: Interpreter, container: Value, key: Value, value: Value) -> Outcome:
    owner, base, method = implementation(cx, container, "__setitem__")
    if method is not None:
        return Invoke(method, (owner, key, value))
    if base is dict:
        return tables.set_item(cx, owner, key, value)
    if base is collections.OrderedDict:
        return tables.set_ordered(cx, owner, key, value)
    if ndarrays.is_array(cx, owner):
        ndarrays.numpy.put(cx, owner, key, value)
        return cx.none
    if base is not list and ndarrays.put_other(cx, owner, key, value):
        return cx.none
    fields = sequences.slice_fields(cx, key)
    if base is list and fields is not None:
        source = cx.node(value)
        if source.kind not in (kinds.LIST, kinds.TUPLE):
            raise Opaque(f"assigning a {source.kind} to a slice")
        cx.emit(ops.LIST_SET_SLICE, cx.node(owner), *sequences.slice_bounds(cx, fields), source)
    elif base is list:
        sequences.set_item(cx, owner, numbers.as_int(cx, key), value)
    elif base is collections.deque:
        cx.emit(ops.DEQUE_SET, cx.node(owner), numbers.as_int(cx, key), cx.real(value))
    elif base in (array.array, bytearray) and fields is not None and cx.node(value).kind.cls in (base, bytes):
        bounds = cx.real(cx.virtual(forms.SLICE, None, *sequences.slice_bounds(cx, fields)))
        cx.emit(ops.CALL_WRITE, cx.node(owner), bounds, cx.node(value), attr=operator.setitem)
    elif buffers.is_buffer(cx, owner):
        buffers.set_item(cx, cx.node(owner), numbers.as_int(cx, key), value)
    else:
        raise Opaque(f"an item assignment to {getattr(owner, 'kind', 'this')}")
    return cx.none


def length(cx: Interpreter, value: Value) -> Outcome:
    owner, base, method = implementation(cx, value, "__len__")
    if method is not None:
        return Invoke(method, (owner,), finish=standins.after_len, extras=(owner,))
    if base in _FIXED:
        return sequences.length(cx, owner, base)
    if (shape := cx.shape(owner, forms.DICT)) is not None:
        return cx.const(len(shape.fields))
    if base in DICT_VIEWS:
        return cx.emit(ops.DICT_LENGTH, tables.viewed(cx, owner))
    if base is dict:
        return cx.emit(ops.DICT_LENGTH, cx.node(owner))
    if base in _SIZED:
        return cx.emit(ops.SIZED_LENGTH, cx.node(owner), attr=kinds.exact(base))
    return ndarrays.length_of_other(cx, owner) or buffers.length(cx, owner)


@instruction
def get_len(cx: Interpreter, arg: None) -> None:
    cx.finish(length(cx, cx.stack[-1]), 0)


@instruction
def get_item(cx: Interpreter, arg: None) -> None:
    cx.finish(get(cx, cx.stack[-2], cx.stack[-1]), 2)


@instruction
def set_item(cx: Interpreter, arg: None) -> None:
    cx.finish(put(cx, cx.stack[-2], cx.stack[-1], cx.stack[-3]), 3, Then.DISCARD)


@instruction
def get_slice(cx: Interpreter, arg: None) -> None:
    cx.finish(get(cx, cx.stack[-3], cx.virtual(forms.SLICE, None, *cx.stack[-2:], cx.none)), 3)


@instruction
def set_slice(cx: Interpreter, arg: None) -> None:
    cx.finish(
        put(cx, cx.stack[-3], cx.virtual(forms.SLICE, None, *cx.stack[-2:], cx.none), cx.stack[-4]), 4, Then.DISCARD
    )


@instruction
def delete_item(cx: Interpreter, arg: None) -> None:
    key = cx.stack[-1]
    owner, base, method = implementation(cx, cx.stack[-2], "__delitem__")
    fields = sequences.slice_fields(cx, key)
    outcome: Outcome = cx.none
    if method is not None:
        outcome = Invoke(method, (owner, key))
    elif base is dict:
        outcome = tables.pop(cx, owner, key)
    elif base is collections.OrderedDict:
        outcome = tables.pop_ordered(cx, owner, key)
    elif base is list and fields is None:
        outcome = sequences.pop(cx, owner, key)
    elif base is list and fields is not None and cx.narrow(fields[2]) is cx.none:
        cx.emit(ops.LIST_SET_SLICE, cx.node(owner), *sequences.slice_bounds(cx, fields), cx.const(()))
    else:
        raise Opaque("this del")
    cx.finish(outcome, 2, Then.DISCARD)
