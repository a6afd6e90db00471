"""Where an instance keeps its own attributes: in slots, in its class's shared order, or in a dict."""

from types import FunctionType

from pijit.capture.objects import classes, virtuals
from pijit.capture.objects.classes import Found
from pijit.capture.opcodes import variables
from pijit.capture.walker.hints import field_of
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout, memory
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import functools
from pijit.feedback.store import HAS_OWN_LAYOUT, straying_of
from pijit.graph import ops
from pijit.graph.attributes import Field, Part
from pijit.graph.kinds import DICT, Kind
from pijit.graph.nodes import EffectKind, Value, ValueNode, Virtual
from pijit.guard.origins import SharedField
from pijit.guard.tests import Attr


class Absent(Opaque):
    def __init__(self, name: str) -> None:
        super().__init__(f"the missing attribute {name}")


def dict_offset(cls: type) -> int:
    """Give the place of an instance's dict: 0 if there is none, and negative if it has no fixed place."""
    return int(vars(type)["__dictoffset__"].__get__(cls))


@functools.cache
def _dict_part(offset: int) -> Part:
    return Part("dict", offset, vars)


def _lacks_in_dict(cx: Interpreter, owner: ValueNode, offset: int, name: str) -> None:
    """Guard that the dict of a builtin object, which no region writes to, does not hide a method."""
    table = cx.emit(ops.PART_GET, owner, attr=_dict_part(offset))
    if cx.choose(cx.emit(ops.IS_BOUND, table)):
        cx.guard(cx.emit(ops.IS_BOUND, cx.emit(ops.TABLE_FIND, cx.emit(ops.TABLE_SLOT, table, cx.const(name)))), False)


def dict_of_function(cx: Interpreter, function: ValueNode) -> Value | None:
    """Give the dict of a function that has been seen with attributes, as a wrapper that counts its calls has."""
    offset = dict_offset(FunctionType)
    has_dict = any(type(each) is FunctionType and memory.field(each, offset) for each in cx.hints.live(function))
    if not has_dict or cx.failed(ops.GUARD) or cx.failed(ops.GUARD_KIND) or cx.failed(ops.DICT_SET):
        return None
    table = cx.emit(ops.PART_GET, function, attr=_dict_part(offset))
    cx.guard(cx.emit(ops.IS_BOUND, table))
    return cx.assured(table, DICT)


def _inline_values(cx: Interpreter, owner: ValueNode, cls: type) -> ValueNode | None:
    """Load the address of the fields in their class's shared order.

    Give None if they are to be found through the dict.
    """
    if (
        not memory.shared_keys(cls)
        or straying_of(owner.kind) == HAS_OWN_LAYOUT
        or classes.builtin_base(cls) is not object
    ):
        return None
    return cx.emit(ops.VALUES_OF, owner, attr=bool(straying_of(owner.kind)))


def _dict_entry(cx: Interpreter, owner: ValueNode, cls: type, name: str) -> ValueNode | None:
    """Find where the instance's dict keeps the field, unless it has turned out to be missing here."""
    if not memory.type_flags(cls) & layout.MANAGED_DICT_FLAG:
        raise Opaque(f"a field of {owner.kind}, which is built on a class with its own kind of dict,")
    if cx.failed(ops.ENTRY_OF) or cx.failed(ops.FIELD_SET):
        return None
    orders = [list(table) for example in cx.hints.of(owner) if (table := memory.own_dict(example)) is not None]
    guess = next((order.index(name) for order in orders if all(type(key) is str for key in order) and name in order), 0)
    return cx.emit(ops.ENTRY_OF, owner, cx.const(name), attr=guess)


def _all_have(cx: Interpreter, owner: ValueNode, field: Field) -> bool:
    examples = cx.hints.live(owner)
    return bool(examples) and all(field_of(example, field) for example in examples)


def _hinted(cx: Interpreter, loaded: ValueNode, owner: ValueNode, field: Field) -> ValueNode:
    if not cx.hints.of(loaded):
        examples = [found for example in cx.hints.of(owner) for found in field_of(example, field)]
        cx.hints.set(loaded, examples + cx.hints.stored.get(field.name, []))
    return loaded


def own_value(
    cx: Interpreter, owner: Value, kind: Kind, name: str, found: Found, has_fallback: bool, may_be_absent: bool
) -> Value | None:
    """Load the instance's own value for the name. Give None once it is certain that there is none."""
    if isinstance(owner, Virtual):
        own = virtuals.fields_of(cx, owner).get(name)
        if own is None and found.form == "slot":
            raise Absent(name)
        return own
    cls = next(iter(kind.members)).cls
    if found.form == "slot":
        own = _load_field(cx, owner, owner, Field(name, found.value, False), may_be_absent)
        if own is None:
            raise Absent(name)
        return own
    if not dict_offset(cls):
        return None
    if found.form == "builtin" and dict_offset(cls) > 0 and not classes.is_mutable(cls):
        _lacks_in_dict(cx, owner, dict_offset(cls), name)
        return None
    values, place = _inline_values(cx, owner, cls), virtuals.field_for(cx, kind, name)
    if values is None:
        field = Field(name, 0, True)
        if may_be_absent and found.form == "missing":
            raise Opaque(f"asking for the field {name} of an instance with a dict of its own")
        is_expected = found.form == "missing" or (found.form == "plain" and _all_have(cx, owner, field))
        if is_expected and (entry := _dict_entry(cx, owner, cls, name)) is not None:
            return _hinted(cx, cx.emit(ops.FIELD_GET, entry, attr=Field(name, 0, False)), owner, field)
        if not memory.type_flags(cls) & layout.MANAGED_DICT_FLAG:
            raise Opaque(f"{kind}.{name}")
        if found.form in ("missing", "plain") and not has_fallback:
            classes.find(cx, type(found.value), "__get__")
            loaded = cx.emit(ops.CALL_READ, owner, cx.const(name), attr=getattr)
            return _hinted(cx, loaded, owner, field)
        if found.form not in ("function", "builtin", "static", "class"):
            raise Opaque(f"{kind}.{name}")
        _lacks_field(cx, ops.GUARD_UNSHADOWED, owner, kind, name, found)
        return None
    if place is None:
        _lacks_field(cx, ops.NOTE_NO_FIELD, owner, kind, name, found)
        return None
    return _load_field(cx, owner, values, place, may_be_absent or found.form != "missing")


def _load_field(
    cx: Interpreter, owner: ValueNode, holder: ValueNode, field: Field, may_be_absent: bool
) -> Value | None:
    loaded = _hinted(cx, cx.emit(ops.FIELD_FIND if may_be_absent else ops.FIELD_GET, holder, attr=field), owner, field)
    return loaded if not may_be_absent or cx.choose(cx.emit(ops.IS_BOUND, loaded)) else None


def _lacks_field(cx: Interpreter, op: ops.Op, owner: ValueNode, kind: Kind, name: str, found: Found) -> None:
    """Assume that the name is not among the class's shared ones. `op` sees to an instance's own dict."""
    for member in kind.members:
        origin = SharedField(member.cls, name)
        if origin.read() is not MISSING:
            raise Opaque(f"the field {name}, which hides a method,")
        cx.assume(id(member.cls), origin, Attr(False))
    if name in cx.session.new_fields:
        raise Opaque(f"the field {name}, which is new to its class,")
    method = cx.const(found.value if found.form == "function" else None)
    cx.emit(op, owner, method, cx.const(name), attr=Field(name, 0, True))


def store(cx: Interpreter, owner: ValueNode, kind: Kind, name: str, value: ValueNode, found: Found) -> None:
    cls, field = next(iter(kind.members)).cls, virtuals.field_for(cx, kind, name)
    holder = owner if found.form == "slot" else field and _inline_values(cx, owner, cls)
    classes.find_in_all(cx, owner.kind, "__getattr__")  # a back end may read the old value by its name
    cx.hints.stored[name] = [*cx.hints.of(value), *cx.hints.stored.get(name, ())][:4]
    if holder is None and (holder := _dict_entry(cx, owner, cls, name)) is not None:
        field = Field(name, 0, False)
    if holder is None:
        if found.form != "missing" and field is None and memory.shared_keys(cls):
            raise Opaque(f"the first field {name} to hide a class attribute")
        if field is None:  # the region may rely on no instance having it; it is compiled again once one has
            if any(key[1:3] == (SharedField, name) for key in cx.session.assumptions):
                raise Opaque(f"the field {name}, which is new to its class,")
            cx.session.new_fields.add(name)
        cx.emit(ops.ATTRIBUTE_SET, owner, cx.const(name), value, effect=EffectKind.SET_ATTR)
        return
    variables.store(cx, (ops.FIELD_SET, ops.FIELD_SET_NUMBER), (holder,), value, EffectKind.SET_ATTR, field)
    cx.remember(value, ops.FIELD_GET, holder, attr=field)
