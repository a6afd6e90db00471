"""Lets code that the program can see mention any object, strongly or weakly, as a constant with the attribute `value`.

Tools hash, print and pickle a code object's constants. A box allows all three, and is empty in a pickle.
"""

import ctypes
import weakref
from types import FunctionType, ModuleType, NoneType

from pijit.cpython import layout, memory

_READ_ONLY = 1


class Box:
    __slots__ = ("name", "value")

    def __init__(self, value: object, name: str) -> None:
        self.value, self.name = value, name

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return NoneType, ()


class WeakBox(weakref.ref[object]):
    """Its value is None once the object is dead. Reading it takes one specialised instruction, and is not a call."""

    __slots__ = ("name",)
    __eq__, __hash__ = object.__eq__, object.__hash__
    __repr__, __reduce__ = Box.__repr__, Box.__reduce__

    name: str
    value: object


def fits_weak_box(value: object) -> bool:
    """Say whether the object's weak references are cleared before any code can run with its count at zero."""
    cls = type(value)
    is_prompt = cls is FunctionType or cls is ModuleType
    return memory.inherits(cls, type) or (is_prompt and not layout.DEFERS_ANY_DEALLOCATION)


def weak_box(value: object, name: str) -> WeakBox:
    box = WeakBox(value)
    box.name = name
    return box


# A `PyMemberDef` for the word in which a weak reference keeps its object. The descriptor needs it for ever.
_NAME = memory.incref(b"value")
_MEMBER = (ctypes.c_int64 * 5)(
    id(_NAME) + layout.BYTES_DATA, layout.MEMBER_IS_OBJECT, layout.WEAKREF_OBJECT, _READ_ONLY, 0
)
_new_member = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)(
    ("PyDescr_NewMember", ctypes.pythonapi)
)
WeakBox.value = _new_member(WeakBox, memory.incref(_MEMBER))
