"""The digits of an integer's object."""

from pijit.codegen.native.primitives import below, load, select, set_word, store, word
from pijit.cpython import layout

BASE = 1 << layout.DIGIT_BITS


def signed_size(number: int) -> int:
    """The number of digits, negative for a negative number."""
    size = word(number + layout.SIZE, "number")
    return (size >> 3) * (1 - (size & 3)) if layout.INT_HAS_TAG else size


def digit_count(number: int) -> int:
    size = signed_size(number)
    return select(size < 0, -size, size)


def digit(number: int, index: int) -> int:
    return load("u32", number + layout.INT_DIGITS + 4 * index, "number")


def is_compact(number: int) -> bool:
    size = word(number + layout.SIZE, "number")
    return below(size, 16) if layout.INT_HAS_TAG else below(size + 1, 3)


def compact_value(number: int) -> int:
    size = word(number + layout.SIZE, "number")
    return digit(number, 0) * (1 - (size & 3) if layout.INT_HAS_TAG else size)


def fits_one_digit(value: int) -> bool:
    return below(value + BASE - 1, 2 * BASE - 1)


def set_one_digit(number: int, value: int) -> None:
    """The value is not 0."""
    set_word(number + layout.SIZE, 8 | value >> 63 & 2 if layout.INT_HAS_TAG else value >> 63 | 1, "number")
    store("u32", number + layout.INT_DIGITS, select(value < 0, -value, value), "number")
