"""Piles of numbers to which nothing refers any more. To refill one is cheaper than to free it and make another."""

from pijit.codegen.native import symbols
from pijit.codegen.native.primitives import c, memory_of, set_word, store, unlikely, word
from pijit.cpython import layout

_MOST = 31
# Each is a count, and then the objects.
INTS, FLOATS, FLOAT64S = (symbols.zeros(f"spare_{name}", _MOST + 1) for name in ("ints", "floats", "float64s"))


def count(pile: object) -> int:
    return word(memory_of(pile), "state")


def take(pile: object) -> int:
    size = count(pile)
    set_word(memory_of(pile), size - 1, "state")
    return word(memory_of(pile) + 8 * size, "state")


def keep(pile: object, box: int) -> bool:
    """Take over the last reference to a number, if there is room."""
    size = count(pile) + 1
    if unlikely(size > _MOST):
        return False
    set_word(memory_of(pile), size, "state")
    set_word(memory_of(pile) + 8 * size, box, "state")
    return True


def refilled(pile: object, value: float) -> int:
    box = take(pile)
    store("f64", box + layout.FLOAT_VALUE, value, "number")
    return box


def of_float(value: float) -> int:
    return refilled(FLOATS, value) if count(FLOATS) else c.PyFloat_FromDouble(value)
