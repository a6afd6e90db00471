"""Dicts and sets."""

import gc

from pijit.capture import standins
from pijit.capture.objects import classes, keys, own_dicts, virtuals
from pijit.capture.walker import constants
from pijit.capture.walker.hints import KEYS, Made
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython import layout
from pijit.cpython.frames import NULL
from pijit.cpython.originals import collections, operator
from pijit.graph import forms, kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.nodes import EffectKind, Value, ValueNode

_MOST_PARTS = 6
_VIEWED = Part("dict", layout.VIEW_SOURCE, lambda view: gc.get_referents(view)[0])
_FACTORY = Part("default_factory", layout.DEFAULTDICT_FACTORY, operator.attrgetter("default_factory"))


def key_of(cx: Interpreter, key: Value) -> ValueNode:
    """Give the node for a key. Only its being an integer or a string is worth knowing early."""
    view = cx.view(key)
    return view if isinstance(view, ValueNode) and view.kind in (kinds.INT, kinds.STR) else cx.real(key)


def is_probed_by_items(cx: Interpreter, key: Value) -> bool:
    """Whether the key is a tuple that need not be built."""
    shape = cx.shape(key, forms.TUPLE)
    return shape is not None and 1 < len(shape.fields) <= _MOST_PARTS


def _probed(cx: Interpreter, key: Value) -> list[ValueNode]:
    """Give the operands of a probe: the key, or its items."""
    fields = cx.shape_of(key).fields if is_probed_by_items(cx, key) else (key,)
    return [key_of(cx, field) for field in fields]


def _virtual_entries(cx: Interpreter, table: Value, key: Value) -> dict[str, Value] | None:
    """Give the entries of a virtual dict, whose keys are strings, if `key` is a constant string too."""
    shape = cx.shape(table, forms.DICT)
    if shape is None or not isinstance(key, ValueNode) or not key.is_const or type(key.attr) is not str:
        return None
    return dict(zip(shape.detail, shape.fields, strict=True))


def find(cx: Interpreter, table: Value, key: Value) -> tuple[Value, ValueNode]:
    """Look up a key. Give the value, and the condition that there is one."""
    entries = _virtual_entries(cx, table, key)
    if entries is not None:
        return entries.get(key.attr, cx.null), cx.const(key.attr in entries)  # type: ignore[union-attr]
    node = cx.node(table)
    if isinstance(key, ValueNode) and key.is_const and type(key.attr) in (int, str):
        fixed = constants.contents(cx, node, dict)
        if fixed is not None:
            return constants.this_object(cx, fixed.get(key.attr, NULL)), cx.const(key.attr in fixed)
    if own_dicts.may_share_keys(cx, node):
        found = _hinted(cx, own_dicts.find(cx, node, key), node)
        return found, cx.emit(ops.IS_BOUND, found)
    if (hashed := keys.look_up(cx, node, key, dict)) is None:
        return find_plainly(cx, node, key)
    if hashed.stored is None:
        return cx.null, cx.const(False)
    return _hinted(cx, cx.emit(ops.HASHED_VALUE, node, hashed.code, hashed.stored), node), cx.const(True)


def find_plainly(cx: Interpreter, table: ValueNode, key: Value) -> tuple[Value, ValueNode]:
    parts = _probed(cx, key)
    if (written := cx.recall(ops.TABLE_FIND, table, *parts)) is not None:
        return written, cx.const(True)
    found = _hinted(cx, cx.emit(ops.TABLE_FIND, cx.emit(ops.TABLE_SLOT, table, *parts)), table)
    return found, cx.emit(ops.IS_BOUND, found)


def _hinted(cx: Interpreter, value: ValueNode, table: ValueNode) -> ValueNode:
    if not cx.hints.of(value):
        cx.hints.set(value, cx.hints.items(table))
    return value


def viewed(cx: Interpreter, view: Value) -> ValueNode:
    """Give the dict that a view shows."""
    node = cx.node(view)
    if node.op is ops.CALL_READ and node.attr in (dict.keys, dict.values, dict.items):
        return node.args[0]
    return cx.emit(ops.PART_GET, node, attr=_VIEWED, kind=kinds.DICT)


def get_item(cx: Interpreter, table: Value, key: Value) -> Outcome:
    cls = virtuals.class_of(cx, table)
    value, present = find(cx, table, key)
    missing = classes.find(cx, cls, "__missing__")
    if missing.form == "missing":
        cx.guard(present)
    elif not cx.choose(present):
        if missing.form == "function":
            return Invoke(cx.const(missing.value), (table, key))
        if missing.builtin_owner is not collections.defaultdict:
            raise Opaque("this __missing__")
        factory = cx.emit(ops.PART_GET, cx.node(table), attr=_FACTORY)
        examples = cx.hints.of(cx.node(table))
        made = [found for d in examples if type(d) is Made for found in d.parts.get(_FACTORY.name, ())]
        cx.hints.set(factory, made + [d.default_factory for d in examples if type(d) is collections.defaultdict])
        cx.guard(cx.emit(ops.IS_BOUND, factory))
        cx.guard(cx.emit(ops.IS, factory, cx.none), False)
        return Invoke(cx.const(standins.default_for), (table, key, factory))
    return value


def _expect_like(cx: Interpreter, value: Value, default: Value | None) -> None:
    """Guess, for want of a better hint, that the values of a table are like the default."""
    if isinstance(value, ValueNode) and not cx.hints.of(value) and default is not None and default is not cx.none:
        view = cx.view(default)
        if isinstance(view, ValueNode):
            cx.hints.set(value, cx.hints.of(view))
        elif (cls := virtuals.class_of(cx, view)) in (list, dict, tuple):
            cx.hints.set(value, [Made(kinds.exact(cls))])


def get(cx: Interpreter, table: Value, key: Value, default: Value | None = None) -> Value:
    value, present = find(cx, table, key)
    _expect_like(cx, value, default)
    return value if cx.choose(present) else default or cx.none


def _changeable(cx: Interpreter, table: Value) -> ValueNode:
    node = cx.node(table)
    if own_dicts.may_share_keys(cx, node):
        raise Opaque("changing an instance's dict")
    return node


def set_item(cx: Interpreter, table: Value, key: Value, value: Value) -> ValueNode:
    entries = _virtual_entries(cx, table, key)
    if entries is not None and len(entries) < 16:
        old, entries[key.attr] = entries.get(key.attr, cx.none), value  # type: ignore[union-attr]
        cx.reshape(table, forms.DICT, tuple(entries), *entries.values())
        cx.release(old)
        return cx.none
    node, hashed = _changeable(cx, table), keys.look_up(cx, table, key, dict)
    stored = cx.real(value)
    if hashed is None:
        _set_plainly(cx, node, key, stored)
    else:
        index = hashed.stored or key_of(cx, key)
        cx.emit(ops.HASHED_SET, node, hashed.code, index, stored, effect=EffectKind.DICT_SET_ITEM)
    _note_entry(cx, node, key, stored)
    return cx.none


def _set_plainly(cx: Interpreter, table: ValueNode, key: Value, value: ValueNode) -> None:
    parts, effect = _probed(cx, key), EffectKind.DICT_SET_ITEM
    slot = cx.recall(ops.TABLE_SLOT, table, *parts)  # as in `counts[key] += 1`
    if slot is None:
        cx.emit(ops.DICT_SET, table, key_of(cx, key), value, effect=effect)
    elif not cx.choose(cx.emit(ops.IS_BOUND, cx.emit(ops.TABLE_FIND, slot))):
        cx.emit(ops.DICT_INSERT, table, cx.real(key), value, effect=effect)
    else:
        is_number = not value.kind.holds_object and not cx.failed(ops.DICT_SET_NUMBER)
        cx.emit(ops.DICT_SET_NUMBER if is_number else ops.DICT_REPLACE, table, slot, value, effect=effect)
    cx.remember(value, ops.TABLE_FIND, table, *parts)


def _note_entry(cx: Interpreter, table: ValueNode, key: Value, value: ValueNode) -> None:
    cx.hints.add_item(table, value)
    if isinstance(view := cx.view(key), ValueNode):
        cx.hints.add_items(table, cx.hints.of(view), KEYS)


def set_ordered(cx: Interpreter, table: Value, key: Value, value: Value) -> ValueNode:
    node, stored = cx.node(table), cx.real(value)
    cx.emit(ops.ORDERED_SET, node, cx.real(key), stored, effect=EffectKind.DICT_SET_ITEM)
    _note_entry(cx, node, key, stored)
    return cx.none


def pop_ordered(cx: Interpreter, table: Value, key: Value) -> ValueNode:
    node = cx.node(table)
    return _hinted(cx, cx.emit(ops.ORDERED_POP, node, cx.real(key), effect=EffectKind.DICT_POP), node)


def set_default(cx: Interpreter, table: Value, key: Value, default: Value | None = None) -> Value:
    value, present = find(cx, table, key)
    _expect_like(cx, value, default)
    if cx.choose(present):
        return value
    set_item(cx, table, key, default or cx.none)
    return default or cx.none


def pop(cx: Interpreter, table: Value, key: Value, default: Value | None = None) -> Value:
    node = _changeable(cx, table)
    value, present = find(cx, node, key)
    if default is None:
        cx.guard(present)
    elif not cx.choose(present):
        return default
    if (hashed := keys.look_up(cx, node, key, dict)) is not None and hashed.stored is not None:
        taken = cx.emit(ops.HASHED_POP, node, hashed.code, hashed.stored, attr=dict, effect=EffectKind.DICT_POP)
    else:
        taken = cx.emit(ops.DICT_POP, node, key_of(cx, key), effect=EffectKind.DICT_POP)
    cx.hints.set(taken, cx.hints.of(cx.real(value)))
    return taken


def contains(cx: Interpreter, members: Value, value: Value) -> ValueNode:
    if (hashed := keys.look_up(cx, members, value, set)) is not None:
        return cx.const(hashed.stored is not None)
    return cx.emit(ops.SET_CONTAINS, cx.node(members), *_probed(cx, value))


def add(cx: Interpreter, members: Value, value: Value) -> ValueNode:
    node, hashed = cx.node(members), keys.look_up(cx, members, value, set)
    if hashed is None:
        cx.emit(ops.SET_ADD, node, cx.real(value))
    elif hashed.stored is None:
        cx.emit(ops.HASHED_ADD, node, hashed.code, cx.real(value))
    else:
        return cx.none
    cx.hints.add_item(node, key_of(cx, value))
    return cx.none


def discard(cx: Interpreter, members: Value, value: Value, must_exist: bool = False) -> ValueNode:
    node = cx.node(members)
    if must_exist:
        cx.guard(contains(cx, members, value))
    if (hashed := keys.look_up(cx, node, value, set)) is None:
        cx.emit(ops.SET_DISCARD, node, key_of(cx, value))
    elif hashed.stored is not None:
        cx.emit(ops.HASHED_POP, node, hashed.code, hashed.stored, attr=set)
    return cx.none
