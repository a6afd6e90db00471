"""Keeps the boxes that a call out has made for its frames' numbers, so that the next one only has to refill them."""

from pijit.arrays import classes
from pijit.codegen.native.lowering import piles
from pijit.codegen.native.lowering.references import count_of, has_type, numpy_object, type_of
from pijit.codegen.native.lowering.values import FIRST_SCALAR_TAG, box_int, box_tagged, has_one_digit, set_one_digit
from pijit.graph.kinds import FLOAT, INT

_FLOAT64 = classes.SCALAR_ELEMENTS.index(classes.Element("f", 8))


def _of_int(value: int) -> int:
    if not (has_one_digit(value) and piles.count(piles.INTS)):
        return box_int(value)
    box = piles.take(piles.INTS)
    set_one_digit(box, value)
    return box


def boxed(tag: int, whole: int, real: float) -> int:
    """Box the parts of a mixed value; null for lack of memory."""
    if tag == INT.tag:
        return _of_int(whole)
    if tag == FLOAT.tag and piles.count(piles.FLOATS):
        return piles.refilled(piles.FLOATS, real)
    if tag == FIRST_SCALAR_TAG + _FLOAT64 and piles.count(piles.FLOAT64S):
        return piles.refilled(piles.FLOAT64S, real)
    return box_tagged(tag, whole, real)


def keep(box: int) -> bool:
    """Take over a reference to a number, if it is the last and there is a use for it."""
    if count_of(box) != 1:
        return False
    if has_type(box, float):
        return piles.keep(piles.FLOATS, box)
    if has_type(box, int):
        return piles.keep(piles.INTS, box)
    return type_of(box) == numpy_object(classes.FIRST_SCALAR + _FLOAT64) and piles.keep(piles.FLOAT64S, box)
