"""Arrays that have died in the region wait here until it ends, to be the next results of their shape.

That spares a small one its allocation, and a large one the faults on each of its pages.
"""

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context
from pijit.codegen.native.primitives import c, load, memory_of, select, set_word, to_word, word, words
from pijit.cpython import layout

_PLACES = 6
_SHELF = words("arrays", [0] * _PLACES)
_C_ORDER, _FORTRAN_ORDER = layout.NDARRAY_C_ORDER, layout.NDARRAY_FORTRAN_ORDER
_USUAL = layout.NDARRAY_OWNS_DATA | layout.NDARRAY_ALIGNED | layout.NDARRAY_WRITEABLE
_LARGE = 1 << 20  # elements


def _place(index: int) -> int:
    return memory_of(_SHELF) + 8 * index


def _flags(array: int) -> int:
    return load("u32", array + layout.NDARRAY_FLAGS, "")


@shared
def shelve_array(array: int) -> int:
    """Take over the last reference to an array of numbers that nothing watches; 0 if it is not an ordinary one."""
    if word(array + layout.NDARRAY_BASE, "") or _flags(array) & ~(_C_ORDER | _FORTRAN_ORDER) != _USUAL:
        return 0
    for index in range(_PLACES):
        older = word(_place(index), "")
        set_word(_place(index), array, "")
        context.put(context.SHELVED, 1)
        if not older:
            return 1
        array = older
    c.Py_DecRef(array)
    return 1


@shared
def clear_array_shelf() -> None:
    for index in range(_PLACES):
        c.Py_DecRef(word(_place(index), ""))
        set_word(_place(index), 0, "")


@shared
def fits(array: int, dtype: int, rank: int, sizes: int, is_fortran: int) -> int:
    if word(array + layout.NDARRAY_DTYPE, "") != dtype or load("i32", array + layout.NDARRAY_RANK, "") != rank:
        return 0
    shape, strides = word(array + layout.NDARRAY_SHAPE, ""), word(array + layout.NDARRAY_STRIDES, "")
    step, done = word(strides + select(is_fortran, 0, 8 * rank - 8), ""), 0
    while done != rank:  # the flags say nothing of an axis of length 1
        at = 8 * select(is_fortran, done, rank - 1 - done)
        if word(shape + at, "") != word(sizes + at, "") or word(strides + at, "") != step:
            return 0
        step, done = step * word(sizes + at, ""), done + 1
    return to_word(_flags(array) & select(is_fortran, _FORTRAN_ORDER, _C_ORDER) != 0)


def take_array(dtype: int, rank: int, sizes: int, is_fortran: int) -> int:
    """0 if there is none. Before a large array is made the shelf is cleared, so that it never raises the peak."""
    index, total = 0, 1
    while index != _PLACES:
        array = word(_place(index), "")
        if array and fits(array, dtype, rank, sizes, is_fortran):
            set_word(_place(index), 0, "")
            return array
        index += 1
    while rank:
        rank -= 1
        total *= word(sizes + 8 * rank, "")
    if total > _LARGE:
        clear_array_shelf()
    return 0
