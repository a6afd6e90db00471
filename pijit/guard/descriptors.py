"""What is read of the values in a class's dict, for assumptions about them. None of it keeps a value alive."""

from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    WrapperDescriptorType,
)

from pijit.cpython import layout, memory
from pijit.cpython.lookups import TUPLE_GETTER
from pijit.cpython.memory import MISSING
from pijit.guard.holding import Address
from pijit.platform.light_typing import Any

_BUILTIN = (
    MethodDescriptorType,
    WrapperDescriptorType,
    ClassMethodDescriptorType,
    GetSetDescriptorType,
    BuiltinFunctionType,
)
WRAPPERS: dict[int, str] = {
    id(FunctionType): "function",
    id(property): "property",
    id(staticmethod): "static",
    id(classmethod): "class",
}


def _home(value: Any) -> tuple[Any, str | None] | None:
    """The class whose instances a builtin descriptor was made for, and its name there if it has one."""
    cls = type(value)
    if cls is TUPLE_GETTER:
        return tuple, None
    if cls is BuiltinFunctionType:
        return (value.__self__, value.__name__) if memory.inherits(type(value.__self__), type) else (object, "")
    is_bound_to_a_class = cls is MemberDescriptorType or any(cls is builtin for builtin in _BUILTIN)
    return (value.__objclass__, value.__name__) if is_bound_to_a_class else None


def is_misplaced(cls: type, name: str, value: Any) -> bool:
    """Whether a builtin descriptor stands under another name or class, as in `__setattr__ = dict.__setitem__`."""
    if (home := _home(value)) is None:
        return False
    is_alias = type(value) is MethodDescriptorType and not name.startswith("__")  # its rule goes by the object
    return not memory.inherits(cls, home[0]) or not (is_alias or home[1] in (None, name))


def classify(value: Any) -> tuple[str, int]:
    cls = type(value)
    if id(cls) in WRAPPERS:
        return WRAPPERS[id(cls)], 0
    if cls is MemberDescriptorType and (offset := memory.member_offset(value)):
        return "slot", offset
    if cls is TUPLE_GETTER:
        return "item", memory.field(value, layout.TUPLE_GETTER_INDEX)
    if cls is MemberDescriptorType or any(cls is builtin for builtin in _BUILTIN):
        return "builtin", Address(id(value))
    plain = all(memory.lookup(cls, name) is MISSING for name in ("__get__", "__set__", "__delete__"))
    return "plain" if plain else "descriptor", 0


def signature(value: Any) -> tuple[Any, ...]:
    """Give all that `find` goes by, without a reference to the value."""
    home = _home(value)
    return classify(value) + (() if home is None else (Address(id(home[0])), home[1]))


def getter(value: Any) -> Any:
    cls = type(value)
    return value.fget if cls is property else value.__func__ if cls is staticmethod or cls is classmethod else value


def setter(value: Any) -> Any:
    return value.fset if type(value) is property else MISSING


def is_empty(names: object) -> bool:
    return type(names) is frozenset and not names
