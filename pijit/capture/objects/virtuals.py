"""Tells what a virtual object is, and builds it in the region at the moment it escapes.

A form's own `make` serves for that. The builders here are for the forms that have an operation of their own, or whose
result needs hints.
"""

from collections.abc import Callable
from types import FunctionType, MethodDescriptorType
from typing import Any

from pijit.capture.walker.builder import Builder
from pijit.capture.walker.hints import ITEMS, KEYS, Made, thinned
from pijit.capture.walker.state import Opaque
from pijit.cpython import iterators, memory
from pijit.cpython.originals import functools
from pijit.graph import forms, kinds, ops
from pijit.graph.attributes import Field
from pijit.graph.form import Form
from pijit.graph.forms import Definition, Named
from pijit.graph.kinds import ANY, INT, Kind
from pijit.graph.lazy import Lazy
from pijit.graph.nodes import Shape, Value, ValueNode, Virtual
from pijit.platform import LONG_BYTES

Build = Callable[[Any, Shape[Any], list[ValueNode]], ValueNode]  # given the builder, and the fields as nodes
_BUILDERS: dict[Form[Any], Build] = {}


def builder(*built: Form[Any]) -> Callable[[Build], Build]:
    """Register how a region builds these forms, in the place of their `make`."""

    def register(function: Build) -> Build:
        _BUILDERS.update(dict.fromkeys(built, function))
        return function

    return register


def class_of(cx: Builder, value: Value) -> Any:
    """The exact class of a narrowed value; None for some virtual iterators and methods."""
    shape = cx.shape(value)
    if shape is None:
        return value.kind.cls  # type: ignore[union-attr]
    return shape.form.class_for(shape.detail)


def kind_of(cx: Builder, value: Value) -> Kind:
    """Give the kind of a narrowed value, whether it is real or virtual."""
    if isinstance(value, ValueNode):
        return value.kind
    cls = class_of(cx, value)
    if cls is None:
        raise Opaque("an attribute of an iterator or method")
    return kinds.exact(cls)


def fields_of(cx: Builder, value: Value) -> dict[str, Value]:
    """The fields of a virtual instance or exception, by name. Any other value has none."""
    shape = cx.shape(value)
    return dict(zip(shape.detail.names, shape.fields, strict=True)) if shape and shape.form.has_named_fields else {}


def set_field(cx: Builder, owner: Value, name: str, value: Value | None) -> None:
    """Set a field of a virtual instance or exception. None deletes it."""
    form, named, _ = cx.shape_of(owner)
    fields = fields_of(cx, owner)
    old = fields.pop(name) if value is None else fields.get(name, cx.none)
    fields |= {} if value is None else {name: value}
    cx.reshape(owner, form, Named(named.kind, tuple(fields)), *fields.values())
    cx.release(old)


def field_for(cx: Builder, kind: Kind, name: str) -> Field | None:
    """Where instances keep a field, if that is a fixed place. The classes of a group agree on it."""
    descriptor = memory.lookup(next(iter(kind.members)).cls, name)
    if type(descriptor) is type(FunctionType.__globals__):
        offset = memory.member_offset(descriptor)
        return Field(name, offset, False) if offset else None
    names = memory.field_names(next(iter(kind.members)).cls)
    if name not in names:
        return None
    for member in kind.members:
        cx.presume(memory.starts_with_fields, member.cls, *memory.field_names(member.cls)[: names.index(name) + 1])
    return Field(name, 8 * names.index(name), True)


def build(cx: Builder, value: Value, pending: frozenset[Virtual] = frozenset()) -> ValueNode:
    """The value as a real object. `pending` are the virtual objects that wait for it."""
    if isinstance(value, ValueNode):
        return value
    if value in cx.state.built:
        return cx.state.built[value]
    shape = cx.state.shapes[value]
    if shape.form is forms.CELL:
        return _cell(cx, value, shape.fields[0], pending)
    if shape.form.is_generator and cx.calls_out:
        will_run = (cx.has_run and not cx.state.cold) or cx.options.force
        if cx.runs_often or (will_run and shape.form is forms.NEW_GENERATOR):
            cx.make_real(shape.detail.listing)
    if not _can_escape(cx, shape) or (value in pending and not shape.form.can_be_in_cycle):
        raise Opaque(f"letting this {shape.form} escape")
    fields = [build(cx, field, pending | {value}) for field in shape.fields]
    if value not in cx.state.built:  # a cell in a cycle has built it meanwhile
        make: Build = _BUILDERS.get(shape.form) or _made
        cx.state.built[value] = make(cx, shape, fields)
    return cx.state.built[value]


def _can_escape(cx: Builder, shape: Shape[Any]) -> bool:
    """Whether a region can build it. It can build a lazy builtin only in the state that its constructor gives."""
    form = shape.form
    if isinstance(form, Lazy):
        return all(field is cx.const(member.default) for member, field in form.beyond_arguments(shape.fields))
    return form.can_escape and form.make is not None


def _call(cx: Builder, function: object, *args: object, kind: Kind = ANY) -> ValueNode:
    nodes = [arg if isinstance(arg, ValueNode) else cx.const(arg) for arg in args]
    return cx.emit(ops.CALL_CONSTANT, *nodes, attr=function, kind=kind)


def _made(cx: Builder, shape: Shape[Any], fields: list[ValueNode], kind: Kind | None = None) -> ValueNode:
    """Add the calls that the form's `make` asks for."""
    form, cls = shape.form, shape.form.class_for(shape.detail)
    assert form.make is not None
    node: ValueNode = form.make(functools.partial(_call, cx), shape.detail, *fields[: form.made_from])
    node.kind = kind or (ANY if cls is None else kinds.exact(cls))
    return node


def _cell(cx: Builder, handle: Virtual, contents: Value, pending: frozenset[Virtual]) -> ValueNode:
    """Build a cell, and only then its contents, which may be the closure that holds it."""
    before = cx.state.built.copy()
    cell = cx.state.built[handle] = _made(cx, cx.state.shapes[handle], [])
    if contents is not cx.null:
        try:
            node = build(cx, contents, pending)
        except Opaque:  # the path may go on, and must not keep the empty cell or anything that holds it
            cx.state.built = before
            raise
        if kinds.UNBOUND in node.kind.members:
            cx.emit(ops.GUARD_BOUND, node)
        _call(cx, setattr, cell, "cell_contents", node)
        cx.hints.set(cell, [Made(cell.kind, {ITEMS: cx.hints.of(node)})])
    return cell


@builder(forms.TUPLE, forms.LIST)
def _sequence(cx: Builder, shape: Shape[None], fields: list[ValueNode]) -> ValueNode:
    node = cx.emit(ops.TUPLE_NEW if shape.form is forms.TUPLE else ops.LIST_NEW, *fields)
    parts: dict[Any, list[Any]] = dict(enumerate(map(cx.hints.of, fields))) if shape.form is forms.TUPLE else {}
    parts[ITEMS] = thinned(example for field in fields for example in cx.hints.of(field))
    cx.hints.set(node, [Made(node.kind, parts)])
    return node


@builder(forms.NAMED_TUPLE)
def _named_tuple(cx: Builder, shape: Shape[Kind], fields: list[ValueNode]) -> ValueNode:
    kind = shape.detail
    node = _call(cx, tuple.__new__, kind.cls, cx.emit(ops.TUPLE_NEW, *fields), kind=kind)
    cx.hints.set(node, [Made(kind, dict(enumerate(map(cx.hints.of, fields))))])
    return node


@builder(forms.DICT)
def _dict(cx: Builder, shape: Shape[tuple[str, ...]], fields: list[ValueNode]) -> ValueNode:
    if fields:
        node = cx.emit(ops.DICT_LIKE, cx.const(dict.fromkeys(shape.detail)), *fields)
    else:
        node = cx.emit(ops.DICT_NEW)
    cx.hints.set(node, [Made(node.kind, {KEYS: list(shape.detail)})])  # all of them, for a call with `**`
    for field in fields:
        cx.hints.add_item(node, field)
    return node


@builder(forms.INSTANCE)
def _instance(cx: Builder, shape: Shape[Named], fields: list[ValueNode]) -> ValueNode:
    kind, names = shape.detail
    memory.share_fields(kind.cls, names)
    places = tuple(field_for(cx, kind, name) for name in names)
    if None in places:
        raise Opaque("an instance with so many fields")
    node = cx.emit(ops.INSTANCE_NEW, *fields, attr=(kind, places), kind=kind)
    cx.hints.set(node, [Made(kind, dict(zip(names, map(cx.hints.of, fields), strict=True)))])
    return node


@builder(forms.EXCEPTION)
def _exception(cx: Builder, shape: Shape[Named], fields: list[ValueNode]) -> ValueNode:
    """Build an exception. It has not been raised, since a virtual traceback cannot be built."""
    node = _made(cx, shape, fields)
    for name, field in zip(shape.detail.names, fields, strict=True):
        _call(cx, object.__setattr__, node, name, field)
    return node


@builder(forms.FUNCTION)
def _function(cx: Builder, shape: Shape[Definition], fields: list[ValueNode]) -> ValueNode:
    node = _made(cx, shape, fields, kinds.definition(*shape.detail))
    defaults, closure = map(cx.hints.of, fields)
    cx.hints.set(node, [Made(node.kind, {"__defaults__": defaults, "__closure__": closure})])
    return node


@builder(forms.BUILTIN_METHOD)
def _builtin_method(cx: Builder, shape: Shape[Any], fields: list[ValueNode]) -> ValueNode:
    node = _made(cx, shape, fields)
    if type(shape.detail) is MethodDescriptorType:
        cx.hints.set(node, [Made(kinds.bound_builtin(shape.detail), {"__self__": cx.hints.of(fields[0])})])
    return node


# Numbers beyond C's `long` get an iterator of another class.
_RANGE_ITERATOR = kinds.exact(iterators.RANGE_ITERATOR) if LONG_BYTES == 8 else kinds.ANY
builder(forms.RANGE_ITERATOR)(functools.partial(_made, kind=_RANGE_ITERATOR))


@builder(forms.SEQUENCE_ITERATOR, forms.REVERSED_ITERATOR)
def _sequence_iterator(cx: Builder, shape: Shape[type | None], fields: list[ValueNode]) -> ValueNode:
    base, is_forward, (source, index) = shape.detail, shape.form is forms.SEQUENCE_ITERATOR, fields
    if base not in (tuple, str):  # `set_index` does not go past the end of one that has shrunk
        if base is list:
            size = cx.emit(ops.LIST_LENGTH, source)
        else:
            size = cx.emit(ops.UNBOX, cx.emit(ops.CALL_READ, source, attr=len), attr=INT, kind=INT)
        cx.guard(cx.emit(ops.COMPARE[INT]["<=" if is_forward else "<"], cx.view_of(index), size))
    node = _made(cx, shape, fields)
    forms.set_index(functools.partial(_call, cx), node, index)
    if is_forward and base is not None:
        cx.hints.set(node, [Made(kinds.exact(type(iter(base()))), {ITEMS: cx.hints.items(source)})])
    return node
