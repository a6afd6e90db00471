"""Keeps the boxes that a call out has made for its frames' numbers, so that the next one only has to refill them."""

from pijit.arrays import classes
from pijit.codegen.native.lowering import piles
from pijit.codegen.native.lowering.references import has_type, numpy_object, type_of
from pijit.codegen.native.lowering.values import FIRST_SCALAR_TAG, box_int, box_tagged
from pijit.codegen.native.primitives import likely
from pijit.graph.kinds import FLOAT, INT

_FLOAT64 = classes.SCALAR_ELEMENTS.index(classes.Element("f", 8))


def boxed(tag: int, whole: int, real: float) -> int:
    """Box the parts of a mixed value; null for lack of memory."""
    if tag == INT.tag:
        return box_int(whole, piles.of_int)
    if tag == FLOAT.tag:
        return piles.of_float(real)
    if tag == FIRST_SCALAR_TAG + _FLOAT64 and piles.count(piles.FLOAT64S):
        return piles.refilled(piles.FLOAT64S, real)
    return box_tagged(tag, whole, real)


def keep(tag: int, box: int) -> bool:
    """Take over the last reference to a box, if there is a use for it. The tag may be that of no kind."""
    if tag == FLOAT.tag:
        return piles.keep(piles.FLOATS, box)
    if likely(has_type(box, int)):
        return piles.keep_int(box)
    if type_of(box) == numpy_object(classes.FIRST_SCALAR + _FLOAT64):
        return piles.keep(piles.FLOAT64S, box)
    return has_type(box, float) and piles.keep(piles.FLOATS, box)
