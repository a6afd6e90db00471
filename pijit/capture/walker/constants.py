"""What capture may take for granted about values: the contents of containers, and the results of pure calls."""

from typing import Any

from pijit.capture.walker.builder import Builder, bits_of
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout, memory
from pijit.cpython.memory import MISSING
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Value, ValueNode
from pijit.graph.printer import describe
from pijit.guard.holding import hold, is_atom
from pijit.guard.origins import Entry, Origin
from pijit.guard.tests import Equal, Id, Repr
from pijit.reasons import Reason

_LONGEST_CONSTANT = 64
_MOST_SPECIALISED = 16  # items
_AS_IT_IS, _BOXED = "as it is", "boxed"  # in the keys of the constants that `this_object` makes


def may_fix(cx: Builder, origin: Entry) -> bool:
    """Whether a guard on entry can speak for the name's value throughout the region."""
    return (
        origin.depth <= cx.options.max_trace_depth
        and cx.may_assume(origin)
        and origin.name not in cx.session.lessons.variable_globals
    )


def fix(cx: Builder, origin: Entry, value: object) -> ValueNode:
    """The name's value as a constant, under a guard on entry."""
    assume_is(cx, id(origin.namespace()), origin, value)
    return this_object(cx, value)


def assume_is(cx: Builder, key: object, origin: Origin, value: object) -> None:
    """Guard that the origin still holds this very object. An equal one will not do, since it may be handed on."""
    cx.assume(key, origin, Equal(value) if _is_unique(value) else Id(hold(value)))


def _is_unique(value: object) -> bool:
    """Whether no other object is equal to it."""
    return value is None or type(value) is bool or (type(value) is int and value in layout.SMALL_INTS)


def this_object(cx: Builder, value: object) -> ValueNode:
    """A constant for an object of the program's.

    Other constant numbers are shared by value, and boxed anew. This one is like any number that has been loaded: an
    object whose value is known.
    """
    if _is_unique(value) or not any(type(value) is cls for cls in (int, float, complex, tuple)):
        return cx.const(value)
    known, kind = cx.session.constants, kinds.kind_of(value)
    view = known.setdefault((_AS_IT_IS, id(value)), ValueNode(ops.CONST, (), value, kind))
    if not kind.unboxed:
        return view
    boxed = known.setdefault((_BOXED, id(value)), ValueNode(ops.CONST, (), value, kinds.ANY))
    cx.entry_known[boxed] = view
    return boxed


def _origin_of(cx: Builder, value: Value) -> Entry | None:
    node = value.base
    return node.attr if isinstance(node, ValueNode) and node.op is ops.GLOBAL_GET and may_fix(cx, node.attr) else None


def contents(cx: Builder, value: Value, *classes: type) -> Any:
    """The small container of atoms that a global holds, now under a guard; or None."""
    origin = _origin_of(cx, value) if cx.options.specialize_container else None
    live: Any = origin and origin.read()
    cls = type(live)
    if origin is None or not any(cls is allowed for allowed in classes) or len(live) > _MOST_SPECIALISED:
        return None
    if cls is not tuple and cx.session.lessons.writes_containers:
        return None
    depth = cx.options.max_trace_depth - 1
    if not all(is_atom(item, depth) for item in ([*live, *live.values()] if cls is dict else live)):
        return None
    if cls is dict and memory.field(live, layout.DICT_VALUES):  # an instance's
        return None
    cx.session.fixes_containers |= cls is not tuple
    cx.assume(id(origin.namespace()), origin, Id(hold(live)) if cls is tuple else Equal(cls(live)))
    return live


def global_classes(cx: Builder, value: Value) -> tuple[type, ...] | None:
    """The tuple of immutable classes without a metaclass that a global holds, now under a guard; or None."""
    origin = _origin_of(cx, value)
    live: Any = origin and origin.read()
    if origin is None or type(live) is not tuple:
        return None
    if not all(type(cls) is type and memory.type_flags(cls) & layout.IMMUTABLE_TYPE_FLAG for cls in live):
        return None
    cx.assume(id(origin.namespace()), origin, Id(hold(live)))
    return live


def known_items(cx: Builder, value: Value) -> tuple[Value, ...] | None:
    """The items of a virtual or constant list or tuple."""
    shape = cx.shape(value)
    if shape is not None:
        return shape.fields if shape.form.has_items else None
    if isinstance(value, ValueNode) and value.is_const and type(value.attr) is tuple:
        if len(value.attr) > _LONGEST_CONSTANT:
            return None
        is_literal = (_AS_IT_IS, id(value.attr)) not in cx.session.constants
        return tuple(cx.const(item) if is_literal else this_object(cx, item) for item in value.attr)
    items = contents(cx, value, list, tuple)
    return None if items is None else tuple(this_object(cx, item) for item in items)


def _argument(cx: Builder, value: Value) -> tuple[Any, Any] | None:
    """An argument's value if it is a constant, and what tells that from any other."""
    if (shape := cx.shape(value, forms.TUPLE)) is not None:
        items: list[Any] = [_argument(cx, field) for field in shape.fields]
        return (tuple(item for item, _ in items), tuple(key for _, key in items)) if all(items) else None
    view = cx.view(value)
    if isinstance(view, ValueNode) and view.is_const and view.kind.test != "scalar":
        return view.attr, bits_of(view.attr)
    if (origin := _origin_of(cx, value)) is None:
        return None
    live = origin.read()
    if is_atom(live, cx.options.max_trace_depth) and cx.options.specialize_scalar:
        cx.assume_value(id(origin.namespace()), origin, live)
        return live, bits_of(live)
    if cx.options.strict_trace or (text := Repr.of(live)) is None:
        return None
    cx.assume(id(origin.namespace()), origin, Repr(text))
    return live, text


def pure_call(cx: Builder, callee: Value, args: tuple[Value, ...], keywords: tuple[str, ...]) -> ValueNode | None:
    """The result of calling one of `pijit_constexpr` with constants. This alone runs the user's code in capture."""
    if not cx.options.pijit_constexpr or not isinstance(callee, ValueNode):
        return None
    examples = cx.hints.of(callee)
    function = next((pure for pure in cx.options.pijit_constexpr if any(pure is seen for seen in examples)), None)
    if function is None or not all(given := [_argument(cx, arg) for arg in args]):
        return None
    if not callee.is_const and not cx.choose(cx.emit(ops.IS, callee.base, cx.const(function))):
        return None
    values, keys = [[argument[n] for argument in given if argument] for n in (0, 1)]
    key, count = (id(function), keywords, *keys), len(values) - len(keywords)
    if key not in cx.site.results:
        try:
            result = function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))
        except Exception:
            result = MISSING
        cx.site.results[key] = result, values  # the arguments stay alive, since the key may hold their addresses
    if (result := cx.site.results[key][0]) is MISSING:
        raise Opaque(f"{describe(function)}, which raises,", Reason.CALL)
    return this_object(cx, result)
