"""Sums up, in one word, what a region takes for granted about an object that it holds while others run."""

from types import FunctionType, MethodType

from pijit.arrays import classes
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering.references import numpy_object
from pijit.codegen.native.primitives import address, load, shift_down, word
from pijit.cpython import layout

_ODD_MULTIPLIER = 0x2545F4914F6CDD1D


def mixed(digest: int, value: int) -> int:
    return (digest ^ shift_down(digest, 32) ^ value) * _ODD_MULTIPLIER


def _of_dtype(dtype: int) -> int:
    """The fields of a record can be renamed."""
    is_record = word(dtype + layout.DTYPE_SCALAR_TYPE, "") == numpy_object(classes.RECORD)
    return mixed(dtype, word(dtype + layout.DTYPE_FIELDS, "")) if is_record else dtype


def _of_array(array: int) -> int:
    axis = load("i32", array + layout.NDARRAY_RANK, "")
    digest = mixed(axis << 32 | load("u32", array + layout.NDARRAY_FLAGS, ""), 0)
    digest = mixed(
        mixed(digest, word(array + layout.NDARRAY_DATA, "")), _of_dtype(word(array + layout.NDARRAY_DTYPE, ""))
    )
    while axis:
        axis -= 1
        for part in (layout.NDARRAY_SHAPE, layout.NDARRAY_STRIDES):
            digest = mixed(digest, word(word(array + part, "") + 8 * axis, ""))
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
