"""Sums up, in one word, what a region takes for granted about an object that it holds while others run."""

from types import FunctionType, MethodType

from pijit.arrays import classes
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering.references import numpy_object
from pijit.codegen.native.primitives import address, load, shift_down, word
from pijit.cpython import layout

_ODD_MULTIPLIER = 0x2545F4914F6CDD1D
_FACTORS = (0x1E3779B97F4A7C15, 0x3F58476D1CE4E5B9, 0x14D049BB133111EB, 0x56E8FEB86659FD93)


def mixed(digest: int, value: int) -> int:
    return (digest ^ shift_down(digest, 32) ^ value) * _ODD_MULTIPLIER


def _of_dtype(dtype: int) -> int:
    """The fields of a record can be renamed."""
    is_record = word(dtype + layout.DTYPE_SCALAR_TYPE, "") == numpy_object(classes.RECORD)
    return mixed(dtype, word(dtype + layout.DTYPE_FIELDS, "")) if is_record else dtype


def _of_array(array: int) -> int:
    """Give a polynomial of its words, whose products need not wait for each other."""
    axis = load("i32", array + layout.NDARRAY_RANK, "")
    digest = (axis << 32 | load("u32", array + layout.NDARRAY_FLAGS, "")) * _FACTORS[0]
    digest += word(array + layout.NDARRAY_DATA, "") * _FACTORS[1] + _of_dtype(word(array + layout.NDARRAY_DTYPE, ""))
    shape, strides = word(array + layout.NDARRAY_SHAPE, ""), word(array + layout.NDARRAY_STRIDES, "")
    while axis:
        axis -= 1
        part = word(shape + 8 * axis, "") * _FACTORS[2] + word(strides + 8 * axis, "") * _FACTORS[3]
        digest = digest * _ODD_MULTIPLIER + part
    return digest


@shared
def signature_of(value: int) -> int:
    """The geometry of an array, the code of a function or method, and else the class."""
    if word(value + layout.TYPE, "") == address(MethodType):
        value = word(value + layout.METHOD_FUNCTION, "")
    cls = word(value + layout.TYPE, "")
    if cls == address(FunctionType):
        return word(value + layout.FUNCTION_CODE, "")
    if cls == numpy_object(classes.RECORD):
        return _of_dtype(word(value + layout.RECORD_DTYPE, ""))
    return _of_array(value) if cls == numpy_object(classes.NDARRAY) else cls
