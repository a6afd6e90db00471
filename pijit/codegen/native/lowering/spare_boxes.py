"""Keeps the boxes that a call out has made for its frames' numbers, so that the next one only has to refill them."""

from pijit.codegen.native.lowering.references import count_of, has_type
from pijit.codegen.native.lowering.values import box_int, has_one_digit, set_one_digit
from pijit.codegen.native.primitives import c, memory_of, set_word, store, unlikely, word, words
from pijit.cpython import layout

_MOST = 31
# Each is a count, and then the objects.
_INTS, _FLOATS = words("spare ints", [0] * (_MOST + 1)), words("spare floats", [0] * (_MOST + 1))


def _count(spares: object) -> int:
    return word(memory_of(spares), "state")


def _take(spares: object) -> int:
    count = _count(spares)
    set_word(memory_of(spares), count - 1, "state")
    return word(memory_of(spares) + 8 * count, "state")


def _keep(spares: object, box: int) -> bool:
    count = _count(spares) + 1
    if unlikely(count > _MOST):
        return False
    set_word(memory_of(spares), count, "state")
    set_word(memory_of(spares) + 8 * count, box, "state")
    return True


def of_int(value: int) -> int:
    if not (has_one_digit(value) and _count(_INTS)):
        return box_int(value)
    box = _take(_INTS)
    set_one_digit(box, value)
    return box


def of_float(value: float) -> int:
    if unlikely(not _count(_FLOATS)):
        return c.PyFloat_FromDouble(value)
    box = _take(_FLOATS)
    store("f64", box + layout.FLOAT_VALUE, value, "number")
    return box


def keep(box: int) -> bool:
    """Take over a reference to a number, if it is the last and there is a use for it."""
    if count_of(box) != 1:
        return False
    if has_type(box, float):
        return _keep(_FLOATS, box)
    return has_type(box, int) and _keep(_INTS, box)
