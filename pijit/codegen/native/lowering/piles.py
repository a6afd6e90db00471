"""Piles of objects and buffers that nobody has any more. To refill one is cheaper than to free it and make another.

The collector knows none of them, so they stay while others run. A *rack* has a pile for each size.
"""

from typing import Any

from pijit.codegen.native import symbols
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import digits
from pijit.codegen.native.primitives import (
    address,
    below,
    c,
    is_known,
    likely,
    load,
    memory_of,
    set_word,
    store,
    unlikely,
    word,
)
from pijit.cpython import layout

_MOST, _LARGEST = 31, 32
# Each is a count, and then the objects. A list has no buffer, and a string is ASCII.
INTS, FLOATS, FLOAT64S, LISTS = (
    symbols.zeros(f"spare_{name}", _MOST + 1) for name in ("ints", "floats", "float64s", "lists")
)
BUFFERS, STRINGS = (symbols.zeros(f"spare_{name}", _LARGEST * (_MOST + 1)) for name in ("buffers", "strings"))
PLAIN_ASCII = layout.STR_ASCII | layout.STR_COMPACT


def _place(pile: Any) -> int:
    return memory_of(pile) if is_known(pile) else pile


def count(pile: object) -> int:
    return word(_place(pile), "state")


def take(pile: object) -> int:
    size = count(pile)
    set_word(_place(pile), size - 1, "state")
    return word(_place(pile) + 8 * size, "state")


def keep(pile: object, spare: int) -> bool:
    """Take over the last reference, if there is room."""
    size = count(pile) + 1
    if unlikely(size > _MOST):
        return False
    set_word(_place(pile), size, "state")
    set_word(_place(pile) + 8 * size, spare, "state")
    return True


def _pile_in(rack: str, size: int) -> int:
    return memory_of(rack) + 8 * (_MOST + 1) * (size - 1)


def take_sized(rack: str, size: int) -> int:
    """0 if there is none."""
    return take(_pile_in(rack, size)) if below(size - 1, _LARGEST) and count(_pile_in(rack, size)) else 0


def keep_sized(rack: str, size: int, spare: int) -> bool:
    return below(size - 1, _LARGEST) and keep(_pile_in(rack, size), spare)


def give_up_buffer(buffer: int, capacity: int) -> None:
    """That of an empty list may be null."""
    if buffer and not keep_sized(BUFFERS, capacity, buffer):
        c.PyMem_Free(buffer)


def refilled(pile: object, value: float) -> int:
    box = take(pile)
    store("f64", box + layout.FLOAT_VALUE, value, "number")
    return box


def of_float(value: float) -> int:
    return refilled(FLOATS, value) if likely(count(FLOATS)) else c.PyFloat_FromDouble(value)


def of_int(value: int) -> int:
    """The value is not among those that CPython keeps."""
    if unlikely((count(INTS) == 0) | (not digits.fits_one_digit(value))):
        return c.PyLong_FromLongLong(value)
    box = take(INTS)
    digits.set_one_digit(box, value)
    return box


@shared
def new_int(value: int) -> int:
    return of_int(value)


def keep_int(number: int) -> bool:
    return digits.is_compact(number) and keep(INTS, number)


def new_ascii(size: int) -> int:
    """A string whose characters are yet to be written."""
    text = take_sized(STRINGS, size)
    if not text:
        return c.PyUnicode_New(size, 127)
    set_word(text + layout.STR_HASH, -1, "")
    return text


def _keep_text(text: int) -> bool:
    if load("u8", text + layout.STR_STATE, "") & (PLAIN_ASCII | layout.STR_INTERNED) != PLAIN_ASCII:
        return False
    has_copy = layout.STR_WIDE_COPY and word(text + layout.STR_WIDE_COPY, "")
    return not has_copy and keep_sized(STRINGS, word(text + layout.SIZE, ""), text)


def keep_leaf(value: int) -> bool:
    """Take over the last reference to any object, if it is a number or a string for which there is a use."""
    cls = word(value + layout.TYPE)
    if cls == address(float):
        return keep(FLOATS, value)
    if cls == address(int):
        return keep_int(value)
    return cls == address(str) and _keep_text(value)
