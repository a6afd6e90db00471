"""Arrays that have died in the region wait here until it ends, to be the next results of their shape.

That spares a small one its allocation, and a large one the faults on each of its pages. It must not raise the peak of
memory, so a large array waits only if the region has asked for one of its size, and goes before anything else needs
its memory.
"""

from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context
from pijit.codegen.native.primitives import c, load, memory_of, select, set_word, shift_down, to_word, word
from pijit.cpython import layout

_PLACES = 6
_SHELF = symbols.zeros("arrays", _PLACES + 3)
_C_ORDER, _FORTRAN_ORDER = layout.NDARRAY_C_ORDER, layout.NDARRAY_FORTRAN_ORDER
_USUAL = layout.NDARRAY_OWNS_DATA | layout.NDARRAY_ALIGNED | layout.NDARRAY_WRITEABLE
_SMALL = 1024  # bytes; NumPy itself keeps the memory of such arrays

# A bit for each large size that has been asked for; whether any large array may be waiting; and how many bytes have
# been freed to make room, and not yet used.
_WANTED, _HOLDS_LARGE, _ROOM = range(_PLACES, _PLACES + 3)


def _place(index: int) -> int:
    return memory_of(_SHELF) + 8 * index


def _flags(array: int) -> int:
    return load("u32", array + layout.NDARRAY_FLAGS, "")


def _bytes(dtype: int, rank: int, sizes: int) -> int:
    total = word(dtype + layout.DTYPE_ITEM_SIZE, "")
    while rank:
        rank -= 1
        total *= word(sizes + 8 * rank, "")
    return total


def _bytes_of(array: int) -> int:
    rank = load("i32", array + layout.NDARRAY_RANK, "")
    return _bytes(word(array + layout.NDARRAY_DTYPE, ""), rank, word(array + layout.NDARRAY_SHAPE, ""))


def _bit_for(size: int) -> int:
    return 1 << shift_down(size * 0x2545F4914F6CDD1D, 58)


def is_ordinary(array: int) -> bool:
    """Whether the array owns its memory, and has the flags of a new one."""
    return (word(array + layout.NDARRAY_BASE, "") == 0) & (_flags(array) & ~(_C_ORDER | _FORTRAN_ORDER) == _USUAL)


@shared
def shelve_array(array: int) -> int:
    """Take over the last reference to an array of numbers that nothing watches; 0 if it is of no use."""
    if not is_ordinary(array):
        return 0
    size = _bytes_of(array)
    if size > _SMALL:
        if not word(_place(_WANTED), "") & _bit_for(size):
            return 0
        set_word(_place(_HOLDS_LARGE), 1, "")
    for index in range(_PLACES):
        older = word(_place(index), "")
        set_word(_place(index), array, "")
        context.put(offsets.SHELVED, 1)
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
    for index in (_WANTED, _HOLDS_LARGE, _ROOM):
        set_word(_place(index), 0, "")


@shared
def free_large_arrays(size: int) -> None:
    """Free the oldest, until there is room for so many bytes. Memory then grows only when none is left waiting."""
    index, room = _PLACES, word(_place(_ROOM), "")
    while index and room < size:
        index -= 1
        array = word(_place(index), "")
        if array and _bytes_of(array) > _SMALL:
            room += _bytes_of(array)
            set_word(_place(index), 0, "")
            c.Py_DecRef(array)
    set_word(_place(_HOLDS_LARGE), to_word(room >= size), "")
    set_word(_place(_ROOM), select(room > size, room - size, 0), "")


def make_room() -> None:
    """Call this before anything that may allocate much, if it is not known how much."""
    if word(_place(_HOLDS_LARGE), "") | word(_place(_ROOM), ""):
        free_large_arrays(1 << 62)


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
    """0 if there is none; the caller then makes one."""
    index = 0
    while index != _PLACES:
        array = word(_place(index), "")
        if array and fits(array, dtype, rank, sizes, is_fortran):
            set_word(_place(index), 0, "")
            return array
        index += 1
    size = _bytes(dtype, rank, sizes)
    if size > _SMALL:
        free_large_arrays(size)
        set_word(_place(_WANTED), word(_place(_WANTED), "") | _bit_for(size), "")
        context.put(offsets.SHELVED, 1)
    return 0
