"""Keeps the boxes that a call out has made for its frames' numbers, so that the next one only has to refill them."""

from pijit.arrays import classes
from pijit.codegen.native.lowering.references import count_of, has_type, numpy_object, type_of
from pijit.codegen.native.lowering.values import FIRST_SCALAR_TAG, box_int, box_tagged, has_one_digit, set_one_digit
from pijit.codegen.native.primitives import memory_of, set_word, store, unlikely, word, words
from pijit.cpython import layout
from pijit.graph.kinds import FLOAT, INT

_MOST = 31
# Each is a count, and then the objects.
_INTS, _FLOATS, _FLOAT64S = (words(f"spare {name}", [0] * (_MOST + 1)) for name in ("ints", "floats", "float64s"))
_FLOAT64 = classes.SCALAR_ELEMENTS.index(classes.Element("f", 8))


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


def _of_int(value: int) -> int:
    if not (has_one_digit(value) and _count(_INTS)):
        return box_int(value)
    box = _take(_INTS)
    set_one_digit(box, value)
    return box


def _refilled(spares: object, value: float) -> int:
    box = _take(spares)
    store("f64", box + layout.FLOAT_VALUE, value, "number")
    return box


def boxed(tag: int, whole: int, real: float) -> int:
    """Box the parts of a mixed value; null for lack of memory."""
    if tag == INT.tag:
        return _of_int(whole)
    if tag == FLOAT.tag and _count(_FLOATS):
        return _refilled(_FLOATS, real)
    if tag == FIRST_SCALAR_TAG + _FLOAT64 and _count(_FLOAT64S):
        return _refilled(_FLOAT64S, real)
    return box_tagged(tag, whole, real)


def keep(box: int) -> bool:
    """Take over a reference to a number, if it is the last and there is a use for it."""
    if count_of(box) != 1:
        return False
    if has_type(box, float):
        return _keep(_FLOATS, box)
    if has_type(box, int):
        return _keep(_INTS, box)
    return type_of(box) == numpy_object(classes.FIRST_SCALAR + _FLOAT64) and _keep(_FLOAT64S, box)
