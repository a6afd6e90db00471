"""Says what compiled code may take for granted of an object without a guard, since it cannot change in one process.

In another process the same path may lead to an object with other facts, and the code is then not installed.
"""

import marshal
import sys
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    WrapperDescriptorType,
)

from pijit.cpython import layout, memory
from pijit.cpython.copies import original_of
from pijit.platform.light_typing import Any
from pijit.store.catalogue import code_digest, digest_of
from pijit.store.paths import is_class, is_dispatcher

Facts = tuple[object, tuple[object, ...]]  # plain data, and the objects that it consists of

LEAVES = frozenset(map(id, (int, float, complex, str, bytes, frozenset)))
_DESCRIPTORS = frozenset(
    map(id, (MethodDescriptorType, WrapperDescriptorType, ClassMethodDescriptorType, GetSetDescriptorType))
)
_HAS_VERSION = 1 << 19  # a flag that comes and goes with the class's version
_SIZES = [vars(type)[f"__{name}__"].__get__ for name in ("basicsize", "itemsize", "dictoffset", "weakrefoffset")]


def is_interned(text: str) -> bool:
    return marshal.dumps(text)[0] & 0x7F in b"tAZ"


def _members_of_c_class(cls: type) -> object:
    """Those of a class that no guard watches. The interpreter's own are as settled as its build is."""
    home = vars(type)["__module__"].__get__(cls)
    if type(home) is str and home in sys.stdlib_module_names:
        return None
    members = [(name, memory.c_name_of(type(value))) for name, value in memory.namespace_of(cls).items()]
    return digest_of(tuple(member for member in members if member[0] != "__slotnames__"))


def _of_class(cls: type) -> Facts:
    flags = memory.type_flags(cls) & ~_HAS_VERSION
    shape = flags, *[size(cls) for size in _SIZES], bool(memory.shared_keys(cls))
    parts = type(cls), *memory.bases_of(cls)[1:]
    if flags & layout.IMMUTABLE_TYPE_FLAG:
        return (shape, memory.c_name_of(cls), _members_of_c_class(cls)), parts
    return shape, parts


def facts_of(value: Any) -> Facts:
    cls = type(value)
    if id(cls) in LEAVES:
        return (digest_of(value), cls is str and is_interned(value)), ()
    if is_class(value):
        return _of_class(value)
    if cls is tuple:
        return "tuple", value
    if cls is slice:
        return "slice", (value.start, value.stop, value.step)
    if cls is CodeType:
        return code_digest(value), ()
    if cls is FunctionType:
        return "function", (original_of(value.__code__), value.__globals__)
    if cls is MethodType:
        return "method", (value.__func__, value.__self__)
    if cls is BuiltinFunctionType:
        return value.__name__, (cls, value.__self__)
    if cls is MemberDescriptorType:
        return (value.__name__, memory.member_offset(value)), (cls, value.__objclass__)
    if id(cls) in _DESCRIPTORS:
        return value.__name__, (cls, value.__objclass__)
    if memory.c_name_of(cls) == "numpy.ufunc":  # code may call a loop by its number
        return (value.__name__, tuple(value.types), value.signature), (cls,)
    if memory.c_name_of(cls).endswith("cython_function_or_method"):  # the rules for NumPy's draws go by these
        return (value.__module__, value.__qualname__), (cls,)
    if is_dispatcher(value):
        return "dispatcher", (cls, value._implementation)
    return None, (cls,)
