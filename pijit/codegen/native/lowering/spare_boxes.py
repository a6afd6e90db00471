"""Keeps the boxes that a call out has made for its frames' numbers, so that the next one only has to refill them."""

from pijit.arrays import classes
from pijit.codegen.native.lowering import piles
from pijit.codegen.native.lowering.references import count_of, numpy_object, type_of
from pijit.codegen.native.lowering.values import FIRST_SCALAR_TAG, box_int, box_tagged
from pijit.graph.kinds import FLOAT, INT

_FLOAT64 = classes.SCALAR_ELEMENTS.index(classes.Element("f", 8))


def boxed(tag: int, whole: int, real: float) -> int:
    """Box the parts of a mixed value; null for lack of memory."""
    if tag == INT.tag:
        return box_int(whole, piles.of_int)
    if tag == FLOAT.tag and piles.count(piles.FLOATS):
        return piles.refilled(piles.FLOATS, real)
    if tag == FIRST_SCALAR_TAG + _FLOAT64 and piles.count(piles.FLOAT64S):
        return piles.refilled(piles.FLOAT64S, real)
    return box_tagged(tag, whole, real)


def keep(box: int) -> bool:
    """Take over a reference to a number, if it is the last and there is a use for it."""
    if count_of(box) != 1:
        return False
    if type_of(box) == numpy_object(classes.FIRST_SCALAR + _FLOAT64):
        return piles.keep(piles.FLOAT64S, box)
    return piles.keep_leaf(box)
