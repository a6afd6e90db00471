"""Looks up an attribute of any object, as far as that runs no code. `native/lowering/lookups.py` does the same."""

from enum import IntEnum
from types import FunctionType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType

from pijit.cpython import layout, memory
from pijit.cpython.memory import MISSING, field
from pijit.cpython.originals import collections
from pijit.platform.light_typing import Any

GENERIC_GETATTR, CLASS_GETATTR = (field(cls, layout.TYPE_GETATTR) for cls in (object, type))
HOOKED_GETATTR = field(type("_", (), {"__getattr__": None}), layout.TYPE_GETATTR)
GENERIC_SETATTR = field(object, layout.TYPE_SETATTR)
USUAL_LOOKUP, CLASS_OF = vars(object)["__getattribute__"], vars(object)["__class__"]
NAME_OF, USUAL_INSTANCE_CHECK = vars(type)["__name__"], vars(type)["__instancecheck__"]
TUPLE_GETTER = collections._tuplegetter  # type: ignore[attr-defined]
PLAINLY_TRUTHFUL = (bool, type(None), int, float, str, list, tuple, dict, set, bytes)


class Answer(IntEnum):
    """What a lookup has found. It fits in the low bits of an address."""

    UNSURE = 0  # only CPython can tell
    VALUE = 1
    ABSENT = 2
    FUNCTION = 3  # which is still to be bound to the object
    C_METHOD = 4  # likewise
    PROPERTY = 5  # its getter, which is still to be called


Found = tuple[Answer, Any]
_UNSURE: Found = Answer.UNSURE, None


def _is_plain(value: object) -> bool:
    return not field(type(value), layout.TYPE_DESCRIPTOR_GET)


def is_slot(cls: type, value: Any) -> bool:
    return (
        type(value) is MemberDescriptorType
        and bool(memory.member_offset(value))
        and memory.inherits(cls, value.__objclass__)
    )


def _when_missing(cls: type) -> Found:
    return (Answer.ABSENT, None) if field(cls, layout.TYPE_GETATTR) == GENERIC_GETATTR else _UNSURE


def _is_generic(cls: type) -> bool:
    lookup = field(cls, layout.TYPE_GETATTR)
    return lookup == GENERIC_GETATTR or (
        lookup == HOOKED_GETATTR and memory.lookup(cls, "__getattribute__") is USUAL_LOOKUP
    )


def _inherited(cls: type, value: Any) -> Found:
    """Give what the class's value comes to, for an instance that has none of its own."""
    if value is MISSING:
        return _when_missing(cls)
    if type(value) is FunctionType:
        return Answer.FUNCTION, value
    if type(value) is MethodDescriptorType or type(value) is WrapperDescriptorType:
        return Answer.C_METHOD, value
    if type(value) is property and type(value.fget) is FunctionType and _when_missing(cls)[0]:
        return Answer.PROPERTY, value.fget
    return (Answer.VALUE, value) if _is_plain(value) else _UNSURE


def expected(cls: type, name: str) -> Found:
    """Guess what a lookup finds in instances of the class."""
    value = memory.lookup(cls, name)
    if not _is_generic(cls):
        return _UNSURE
    is_item = type(value) is TUPLE_GETTER and memory.inherits(cls, tuple)
    if value is MISSING or value is CLASS_OF or is_item or is_slot(cls, value):
        return Answer.VALUE, MISSING
    return _inherited(cls, value)


def _in_class(owner: type, name: str) -> Found:
    on_meta, value = memory.lookup(type(owner), name), memory.lookup(owner, name)
    if on_meta is NAME_OF and memory.type_flags(owner) & layout.HEAP_TYPE_FLAG:
        return Answer.VALUE, memory.name_object_of(owner)
    if on_meta is not MISSING:
        return (Answer.VALUE, type(owner)) if on_meta is CLASS_OF else _UNSURE
    if value is MISSING:
        return Answer.ABSENT, None
    return (Answer.VALUE, value) if type(value) is FunctionType or _is_plain(value) else _UNSURE


def _own_field(owner: object, name: str) -> Found:
    cls, table = type(owner), memory.own_dict(owner)
    offset = field(cls, layout.TYPE_DICT_OFFSET)
    if offset and not memory.type_flags(cls) & layout.MANAGED_DICT_FLAG:
        if offset < 0:
            return _UNSURE
        table = memory.object_at(field(owner, offset)) if field(owner, offset) else None
    if table is not None:
        if not memory.BYTES[field(table, layout.DICT_KEYS) + layout.KEYS_KIND]:  # a key might compare in Python
            return _UNSURE
        return (
            (Answer.VALUE, dict.__getitem__(table, name)) if dict.__contains__(table, name) else (Answer.ABSENT, None)
        )
    names, values = memory.field_names(cls), memory.inline_values(owner)
    address = memory.word(values + 8 * names.index(name)) if values and name in names else 0
    return (Answer.VALUE, memory.object_at(address)) if address else (Answer.ABSENT, None)


def find(owner: Any, name: object) -> Found:
    cls = type(owner)
    if type(name) is not str:
        return _UNSURE
    if field(cls, layout.TYPE_GETATTR) == CLASS_GETATTR:
        return _in_class(owner, name)
    if not _is_generic(cls):
        return _UNSURE
    value = memory.lookup(cls, name)
    if value is CLASS_OF:
        return Answer.VALUE, cls
    if is_slot(cls, value):
        is_set = field(owner, memory.member_offset(value) or 0)
        return (Answer.VALUE, value.__get__(owner)) if is_set else _when_missing(cls)
    if type(value) is TUPLE_GETTER:
        fits = memory.inherits(cls, tuple) and 0 <= field(value, layout.TUPLE_GETTER_INDEX) < tuple.__len__(owner)
        return (Answer.VALUE, value.__get__(owner)) if fits else _UNSURE
    inherited = _inherited(cls, value)
    if inherited[0] is Answer.PROPERTY or (value is not MISSING and inherited is _UNSURE):
        return inherited
    own = _own_field(owner, name)
    return inherited if own[0] is Answer.ABSENT else own


def may_be_set(cls: type, name: str) -> bool:
    """Whether setting the attribute in an instance only stores it."""
    value = memory.lookup(cls, name)
    if field(cls, layout.TYPE_SETATTR) != GENERIC_SETATTR or not _is_generic(cls):
        return False
    if is_slot(cls, value):
        return not memory.type_flags(value.__objclass__) & layout.IMMUTABLE_TYPE_FLAG
    is_hidden = value is MISSING or (_is_plain(value) and not field(type(value), layout.TYPE_DESCRIPTOR_SET))
    return is_hidden and bool(memory.type_flags(cls) & layout.MANAGED_DICT_FLAG)
