"""What code that must work without NumPy knows of its classes. This module does not import it.

Machine code that is shared by all regions may be compiled before the program imports NumPy. So it finds the classes
in `ADDRESSES`, which holds zeros until then.
"""

import ctypes
from collections.abc import Sequence

from pijit.cpython import layout, memory
from pijit.cpython.originals import functools
from pijit.platform.light_typing import Any, NamedTuple, Protocol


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
NDARRAY, RECORD, FLAT, FALSE, TRUE, FIRST_SCALAR = range(6)  # indexes


ADDRESSES = (ctypes.c_int64 * (FIRST_SCALAR + len(SCALAR_ELEMENTS)))()
ndarray: type | None = None
identity = ""  # of that NumPy, with the loops that it has chosen


def register(
    classes: Sequence[type], booleans: tuple[object, object], scalar_classes: Sequence[type], name: str
) -> None:
    global ndarray, identity
    ndarray, identity = classes[NDARRAY], name
    ADDRESSES[:] = [*map(id, (*classes, *booleans, *scalar_classes))]


def storage_of(element: ElementType) -> str:
    """The type's name in the lowering language."""
    return f"{'u' if element.kind == 'b' else element.kind}{8 * element.itemsize}"


def unit_of(dtype: Any) -> int:
    """Give the word in which a dtype of times, and each of its scalars, has the unit."""
    return memory.word(memory.field(dtype, layout.DTYPE_TIME_DATA) + layout.TIME_DATA_UNIT)


@functools.cache
def fields_of(dtype: Any) -> tuple[tuple[str, type, int, int], ...]:
    """Give the name, the class, the offset and any unit of each field of a record's kind."""
    fields = [(name, *dtype.fields[name]) for name in dtype.names]
    return tuple((name, part.type, at, unit_of(part) if part.kind in "mM" else 0) for name, part, at in fields)
