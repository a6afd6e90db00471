"""Builds a virtual object in the region, at the moment it escapes. `runtime/rebuild.py` does the same at exits."""

from collections.abc import Callable
from types import CellType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

from pijit.capture.walker.builder import Builder
from pijit.capture.walker.hints import ITEMS, KEYS, Made, thinned
from pijit.capture.walker.state import Opaque
from pijit.cpython import memory
from pijit.cpython.iterators import RANGE_ITERATOR, empty_source
from pijit.cpython.originals import functools, itertools, operator
from pijit.graph import kinds, ops
from pijit.graph.kinds import ANY, BIG, INT, Kind
from pijit.graph.nodes import WIDE_OPERATORS, Field, Shape, Value, ValueNode, Virtual

CLASSES: dict[str, type] = {
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "slice": slice,
    "range": range,
    "cell": CellType,
    "function": FunctionType,
    "method": MethodType,
    "enumerate": enumerate,
    "zip": zip,
    "islice": itertools.islice,
    "pairwise": itertools.pairwise,
    "super": super,
    "wide": int,
}

_STRICT_ZIP = functools.partial(zip, strict=True)
WITH_FIELDS = ("instance", "exception")  # their detail is a kind, and the names of the fields


def class_of(cx: Builder, value: Value) -> Any:
    """The exact class of a narrowed value; None for a virtual iterator or builtin method."""
    shape = cx.shape(value)
    if shape is None:
        return value.kind.cls  # type: ignore[union-attr]
    if shape.form == "wrapper":
        return shape.detail
    return shape.detail[0].cls if shape.form in (*WITH_FIELDS, "named tuple") else CLASSES.get(shape.form)


def kind_of(cx: Builder, value: Value) -> Kind:
    """Of a narrowed value."""
    if isinstance(value, ValueNode):
        return value.kind
    cls = class_of(cx, value)
    if cls is None:
        raise Opaque("an attribute of an iterator or method")
    return kinds.exact(cls)


def fields_of(cx: Builder, value: Any) -> dict[str, Value]:
    """By name; none unless it is a virtual instance."""
    shape = cx.shape(value)
    return dict(zip(shape.detail[1], shape.fields, strict=True)) if shape and shape.form in WITH_FIELDS else {}


def set_field(cx: Builder, owner: Any, name: str, value: Value | None) -> None:
    """None deletes it."""
    form, (kind, _), _ = cx.state.shapes[owner]
    fields = fields_of(cx, owner)
    old = fields.pop(name) if value is None else fields.get(name, cx.none)
    fields |= {} if value is None else {name: value}
    cx.reshape(owner, form, (kind, tuple(fields)), *fields.values())
    cx.release(old)


def field_for(cls: type, name: str) -> Field | None:
    """Where instances keep a field, if that is a fixed place."""
    descriptor = memory.lookup(cls, name)
    if type(descriptor) is type(FunctionType.__globals__):
        offset = memory.member_offset(descriptor)
        return Field(name, offset, False) if offset else None
    names = memory.field_names(cls)
    return Field(name, 8 * names.index(name), True) if name in names else None


def build(cx: Builder, value: Value, pending: frozenset[Virtual] = frozenset()) -> ValueNode:
    if isinstance(value, ValueNode):
        return value
    if value in cx.state.built:
        return cx.state.built[value]
    shape = cx.state.shapes[value]
    if shape.form == "cell":  # built before its contents, which may be the closure that holds it
        cell = cx.state.built[value] = _call(cx, CellType, kind=kinds.exact(CellType))
        if shape.fields[0] is not cx.null:
            contents = build(cx, shape.fields[0], pending)
            if kinds.UNBOUND in contents.kind.members:
                cx.emit(ops.GUARD_BOUND, contents)
            _call(cx, setattr, cell, cx.const("cell_contents"), contents)
            cx.hints.set(cell, [Made(cell.kind, {ITEMS: cx.hints.of(contents)})])
        return cell
    if shape.form not in BUILDERS or (value in pending and shape.form not in ("function", "tuple")):
        raise Opaque(f"letting this {shape.form} escape")
    fields = [build(cx, field, pending | {value}) for field in shape.fields]
    if value not in cx.state.built:  # a cell in a cycle has built it meanwhile
        cx.state.built[value] = BUILDERS[shape.form](cx, shape, fields)
    return cx.state.built[value]


def _call(cx: Builder, function: Any, *args: ValueNode, kind: Kind = ANY) -> ValueNode:
    return cx.emit(ops.CALL_CONSTANT, *args, attr=function, kind=kind)


def _constructed(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    return _call(cx, CLASSES[shape.form], *fields, kind=kinds.exact(CLASSES[shape.form]))


def _sequence(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    node = cx.emit(ops.TUPLE_NEW if shape.form == "tuple" else ops.LIST_NEW, *fields)
    parts: dict[Any, list[Any]] = dict(enumerate(map(cx.hints.of, fields))) if shape.form == "tuple" else {}
    parts[ITEMS] = thinned(example for field in fields for example in cx.hints.of(field))
    cx.hints.set(node, [Made(node.kind, parts)])
    return node


def _named_tuple(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    kind = shape.detail[0]
    node = _call(cx, tuple.__new__, cx.const(kind.cls), cx.emit(ops.TUPLE_NEW, *fields), kind=kind)
    cx.hints.set(node, [Made(kind, dict(enumerate(map(cx.hints.of, fields))))])
    return node


def _dict(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    if not cx.native:
        node = _call(cx, dict, kind=kinds.DICT)
        for key, field in zip(shape.detail, fields, strict=True):
            _call(cx, operator.setitem, node, cx.const(key), field)
    elif fields:
        node = cx.emit(ops.DICT_LIKE, cx.const(dict.fromkeys(shape.detail)), *fields)
    else:
        node = cx.emit(ops.DICT_NEW)
    cx.hints.add_items(node, list(shape.detail), KEYS)
    for field in fields:
        cx.hints.add_item(node, field)
    return node


def _instance(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    kind, names = shape.detail
    if any(field_for(kind.cls, name) is None for name in names):
        sample = object.__new__(kind.cls)  # the class learns its field names from its first instance
        for name in names:
            object.__setattr__(sample, name, None)
    places = tuple(field_for(kind.cls, name) for name in names)
    if None in places:
        raise Opaque("an instance with so many fields")
    node = cx.emit(ops.INSTANCE_NEW, *fields, attr=(kind, places), kind=kind)
    for place, field in zip(places, fields, strict=True):
        if place and not cx.native:  # bytecode reads fields by name
            cx.remember(field, ops.FIELD_GET, node, attr=place._replace(offset=0) if place.inline else place)
    cx.hints.set(node, [Made(kind, dict(zip(names, map(cx.hints.of, fields), strict=True)))])
    return node


def _function(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    code, scope = shape.detail
    cx.require_unaudited("making a function")
    node = _call(
        cx, FunctionType, cx.const(code), cx.const(scope), cx.none, *fields, kind=kinds.definition(code, scope)
    )
    cx.hints.set(
        node, [Made(node.kind, {"__defaults__": cx.hints.of(fields[0]), "__closure__": cx.hints.of(fields[1])})]
    )
    return node


def _builtin_method(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    owner = cx.const(shape.detail.__objclass__)  # without a class, CPython crashes on some methods
    node = _call(cx, type(shape.detail).__get__, cx.const(shape.detail), fields[0], owner)
    if type(shape.detail) is MethodDescriptorType:
        cx.hints.set(node, [Made(kinds.bound_builtin(shape.detail))])
    return node


def _range_iterator(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    return _call(cx, iter, _call(cx, range, *fields), kind=kinds.exact(RANGE_ITERATOR))


def _sequence_iterator(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    if shape.detail not in (tuple, str):  # `__setstate__` does not go past the end of one that has shrunk
        if shape.detail is list:
            size = cx.emit(ops.LIST_LENGTH, fields[0])
        else:
            size = cx.emit(ops.UNBOX, cx.emit(ops.CALL_READ, fields[0], attr=len), attr=INT, kind=INT)
        relation = "<" if shape.form == "reversed iterator" else "<="
        cx.guard(cx.emit(ops.COMPARE[INT][relation], cx.view_of(fields[1]), size))
    node = _call(cx, reversed if shape.form == "reversed iterator" else iter, fields[0])
    _call(cx, operator.call, _call(cx, getattr, node, cx.const("__setstate__")), fields[1])
    if shape.form == "sequence iterator" and shape.detail is not None:
        cx.hints.set(node, [Made(kinds.exact(type(iter(shape.detail()))), {ITEMS: cx.hints.items(fields[0])})])
    return node


def _exhausted(cx: Builder, shape: Shape, fields: list[ValueNode]) -> ValueNode:
    cls, forward = shape.detail
    node = _call(cx, iter if forward else reversed, fields[0] if fields else cx.const(empty_source(cls)))
    if fields:
        _call(cx, operator.call, _call(cx, getattr, node, cx.const("__setstate__")), cx.const(kinds.INT_MAX))
    _call(cx, next, node, cx.none)
    return node


BUILDERS: dict[str, Callable[[Builder, Shape, list[ValueNode]], ValueNode]] = {
    **dict.fromkeys(("slice", "range", "method", "enumerate", "islice"), _constructed),
    "zip": lambda cx, shape, fields: _call(cx, _STRICT_ZIP if shape.detail else zip, *fields, kind=kinds.exact(zip)),
    "wrapper": lambda cx, shape, fields: _call(cx, shape.detail, *fields, kind=kinds.exact(shape.detail)),
    **dict.fromkeys(("tuple", "list"), _sequence),
    **dict.fromkeys(("sequence iterator", "reversed iterator"), _sequence_iterator),
    "exhausted": _exhausted,
    "named tuple": _named_tuple,
    "dict": _dict,
    "instance": _instance,
    "function": _function,
    "builtin method": _builtin_method,
    "class method": lambda cx, shape, fields: _call(cx, getattr, *map(cx.const, shape.detail)),
    "range iterator": _range_iterator,
    "wide": lambda cx, shape, fields: _call(cx, WIDE_OPERATORS[shape.detail], *fields, kind=BIG),
}
