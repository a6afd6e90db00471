"""What code that must work without NumPy knows of its classes. This module does not import it.

Machine code that is shared by all regions may be compiled before the program imports NumPy. So it finds the classes
in `ADDRESSES`, which holds zeros until then.
"""

import ctypes
from collections.abc import Sequence

from pijit.platform.light_typing import NamedTuple, Protocol


class ElementType(Protocol):
    """How a number is stored in a buffer: a dtype, or an `Element`."""

    @property
    def kind(self) -> str: ...

    @property
    def itemsize(self) -> int: ...


class Element(NamedTuple):
    kind: str  # "b" for a bool, "i" or "u" for an integer, "f" for a float
    itemsize: int


# The scalars that become machine numbers, in the order of their tags.
SCALAR_ELEMENTS = (
    Element("b", 1),
    *(Element(kind, size) for kind in "iu" for size in (1, 2, 4, 8)),
    Element("f", 4),
    Element("f", 8),
)
NDARRAY, FALSE, TRUE, FIRST_SCALAR = range(4)  # indexes


ADDRESSES = (ctypes.c_int64 * (FIRST_SCALAR + len(SCALAR_ELEMENTS)))()
ndarray: type | None = None
identity = ""  # of that NumPy, with the loops that it has chosen


def register(array_class: type, booleans: tuple[object, object], scalar_classes: Sequence[type], name: str) -> None:
    global ndarray, identity
    ndarray, identity = array_class, name
    ADDRESSES[:] = [*map(id, (array_class, *booleans, *scalar_classes))]


def storage_of(element: ElementType) -> str:
    """The type's name in the lowering language."""
    return f"{'u' if element.kind == 'b' else element.kind}{8 * element.itemsize}"
