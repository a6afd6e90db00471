"""Indexing by one mask or one array of integers, without the mispredicted branches and the casts of NumPy's loops.

A copy is the case that picks everything. The other functions take only arrays in C order. Each answers 0 where
NumPy is to do the work. The index stands for the first axes; a row is all that follows them.
"""

from typing import Any

from pijit.arrays.originals import np
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import primitive, shared
from pijit.codegen.native.lowering.jobs.memory import place, put
from pijit.codegen.native.lowering.jobs.setup import new_array
from pijit.codegen.native.lowering.references import decref_harmless, incref
from pijit.codegen.native.primitives import (
    address,
    below,
    c,
    count_of_ones,
    load,
    select,
    to_word,
    trailing_zeros,
    word,
)
from pijit.cpython import layout
from pijit.cpython.originals import operator

_MOST = 1 << 24  # bytes; beyond them NumPy works, and lets other threads run
_MOST_CELLS, _CELLS = 4096, (4, 8)  # of a matrix that is copied cell by cell; their bytes
_WIDTHS = (1, 4, 8, 16)  # of rows that have a loop of their own
FLAGS = 64  # that are looked at together


def _rank(array: int) -> int:
    return load("i32", array + layout.NDARRAY_RANK, "")


def _size(array: int, axis: int) -> int:
    return word(word(array + layout.NDARRAY_SHAPE, "") + 8 * axis, "")


def _data(array: int) -> int:
    return word(array + layout.NDARRAY_DATA, "")


@shared
def count_from(array: int, axis: int) -> int:
    """The elements of a row. 0 unless it is in C order and every axis has two or more, so that strides are certain."""
    count, index = load("i32", array + layout.NDARRAY_FLAGS, "") & layout.NDARRAY_C_ORDER, 0
    while index != _rank(array):
        count *= select(_size(array, index) < 2, 0, select(index < axis, 1, _size(array, index)))
        index += 1
    return count


@primitive
def chosen_bits(out: Any, mask: Any) -> Any:
    """Give a word with a bit for each of the next flags."""
    type = f"<{FLAGS} x i8>"
    flags = out.value(type, f"load {type}, {out.value('ptr', f'inttoptr {mask} to ptr')}, align 1")
    return out.value("i64", f"bitcast {out.value(f'<{FLAGS} x i1>', f'icmp ne {flags}, zeroinitializer')} to i64")


@shared
def count_chosen(array: int, mask: int, row: int) -> int:
    """Negative if the mask does not suit."""
    count, axis, found = count_from(mask, 0), 0, 0
    while axis != _rank(mask):
        count, axis = select(_size(mask, axis) == _size(array, axis), count, 0), axis + 1
    if not below(count * row - 1, _MOST):
        return -1
    at, end = _data(mask), _data(mask) + count
    while end - at >= FLAGS:
        at, found = at + FLAGS, found + count_of_ones(chosen_bits(at))
    while at != end:
        at, found = at + 1, found + to_word(load("u8", at, "") != 0)
    return found


@shared
def new_rows(array: int, first: int, lead: int) -> int:
    """An array with the `lead` sizes that stand in the job, and then those of the rows."""
    while first != _rank(array):
        put(job.RESULT_SIZES + 8 * lead, _size(array, first))
        first, lead = first + 1, lead + 1
    return new_array(word(array + layout.NDARRAY_DTYPE, ""), lead, place(job.RESULT_SIZES), 0)


@primitive
def move(out: Any, target: Any, source: Any, count: int) -> None:
    type = f"<{count} x i8>"
    value = out.value(type, f"load {type}, {out.value('ptr', f'inttoptr {source} to ptr')}, align 1")
    out.lines.append(f"store {value}, {out.value('ptr', f'inttoptr {target} to ptr')}, align 1")


def _copy(target: int, source: int, row: int, width: int) -> None:
    """Copy one row. `width` is its size in bytes if that is known in advance, and else 0."""
    move(target, source, width) if width else c.memcpy(target, source, row)


def _sweep(whole: int, mask: int, last: int, chosen: int, count: int, row: int, width: int, stores: bool) -> None:
    """Move the rows that a mask chooses, out of the array or into it.

    It makes a word of many flags at a time and goes from one set bit to the next, so only the last is mispredicted.
    """
    end = chosen + count * row
    while mask <= last:
        bits = chosen_bits(mask)
        if bits == -1 and end - chosen >= FLAGS * row:
            c.memcpy(whole if stores else chosen, chosen if stores else whole, FLAGS * row)
            chosen, bits = chosen + FLAGS * row, 0
        while bits and chosen != end:  # another process may have changed the mask since it was counted
            at = whole + trailing_zeros(bits) * row
            _copy(at if stores else chosen, chosen if stores else at, row, width)
            chosen, bits = chosen + row, bits & bits - 1
        whole, mask = whole + FLAGS * row, mask + FLAGS
    while chosen != end and mask != last + FLAGS:
        if load("u8", mask, ""):
            _copy(whole if stores else chosen, chosen if stores else whole, row, width)
            chosen += row
        whole, mask = whole + row, mask + 1


def _sweep_any(array: int, mask: int, chosen: int, count: int, row: int, stores: bool) -> None:
    last = _data(mask) + count_from(mask, 0) - FLAGS
    for width in _WIDTHS:
        if row == width:
            _sweep(_data(array), _data(mask), last, chosen, count, width, width, stores)
            return
    _sweep(_data(array), _data(mask), last, chosen, count, row, 0, stores)


@shared
def get_by_mask(array: int, mask: int, width: int) -> int:
    row = count_from(array, _rank(mask)) * width
    count = count_chosen(array, mask, row)
    if count < 2:
        return 0
    put(job.RESULT_SIZES, count)
    result = new_rows(array, _rank(mask), 1)
    if result:
        _sweep_any(array, mask, _data(result), count, row, False)
    return result


@shared
def set_by_mask(array: int, mask: int, values: int, width: int) -> int:
    """Do `array[mask] = values`; 0 if NumPy has to.

    The values are a vector of the array's dtype, and the mask has its rank.
    """
    count, start = count_chosen(array, mask, count_from(array, _rank(mask)) * width), _data(array)
    if count < 2 or count != count_from(values, 0):
        return 0
    end = start + count_from(array, 0) * width
    for other, size in ((mask, count_from(mask, 0)), (values, count * width)):
        if _data(other) < end and _data(other) + size > start:
            return 0
    _sweep_any(array, mask, _data(values), count, width, True)
    return incref(address(None))


def _gather(target: int, array: int, indexes: int, count: int, type: str, row: int, width: int) -> bool:
    source, size, end = _data(array), _size(array, 0), target + count * row
    while target != end:
        index = load(type, indexes, "")
        index += select(index < 0, size, 0)
        if not below(index, size):
            return False
        _copy(target, source + index * row, row, width)
        target, indexes = target + row, indexes + (int(type[slice(1, None)]) >> 3)
    return True


def _gather_any(target: int, array: int, indexes: int, count: int, type: str, row: int) -> bool:
    for width in _WIDTHS:
        if row == width:
            return _gather(target, array, indexes, count, type, width, width)
    return _gather(target, array, indexes, count, type, row, 0)


def _get_by_indexes(type: str, array: int, indexes: int, width: int) -> int:
    row, count, axis = count_from(array, 1) * width, count_from(indexes, 0), 0
    if not below(count * row - 1, _MOST):
        return 0
    while axis != _rank(indexes):
        put(job.RESULT_SIZES + 8 * axis, _size(indexes, axis))
        axis += 1
    result = new_rows(array, 1, axis)
    if result and not _gather_any(_data(result), array, _data(indexes), count, type, row):
        decref_harmless(result)
        return 0
    return result


@shared
def get_by_longs(array: int, indexes: int, width: int) -> int:
    return _get_by_indexes("i64", array, indexes, width)


@shared
def get_by_ints(array: int, indexes: int, width: int) -> int:
    return _get_by_indexes("i32", array, indexes, width)


@shared
def get_by_bytes(array: int, indexes: int, width: int) -> int:
    return _get_by_indexes("u8", array, indexes, width)


def _copy_cells(target: int, array: int, width: int) -> None:
    source, strides = _data(array), word(array + layout.NDARRAY_STRIDES, "")
    rows, row, down, across = _size(array, 0), _size(array, 1) * width, word(strides, ""), word(strides + 8, "")
    while rows:
        at, end = source, target + row
        if across == width:
            target = c.memcpy(target, at, row) + row
        while end - target >= 4 * width:
            for index in range(4):
                move(target + index * width, at + index * across, width)
            target, at = target + 4 * width, at + 4 * across
        while target != end:
            move(target, at, width)
            target, at = target + width, at + across
        rows, source = rows - 1, source + down


@shared
def copy_of(array: int, width: int) -> int:
    """Do `array.copy()` of an array in C order, or of a matrix so small that the call of NumPy would count."""
    whole = count_from(array, 0) * width
    is_small = _rank(array) == 2 and width & sum(_CELLS) and below(_size(array, 0) * _size(array, 1) - 1, _MOST_CELLS)
    result = new_rows(array, 0, 0) if below(whole - 1, _MOST) or is_small else 0
    if result and whole:
        c.memcpy(_data(result), _data(array), whole)
    elif result:
        for known in _CELLS:
            if width == known:
                _copy_cells(_data(result), array, known)
    return result


@shared
def copy_in_order(array: int) -> int:
    size = count_from(array, 0) * word(word(array + layout.NDARRAY_DTYPE, "") + layout.DTYPE_ITEM_SIZE, "")
    result = new_rows(array, 0, 0) if _rank(array) and below(size - 1, _MOST >> 8) else 0
    if result:
        c.memcpy(_data(result), _data(array), size)
    return result


def _bytes_in(array: int) -> int:
    return _size(array, 0) * word(word(array + layout.NDARRAY_DTYPE, "") + layout.DTYPE_ITEM_SIZE, "")


@shared
def join_vectors(parts: int) -> int:
    """Concatenate a tuple of arrays, if they are vectors of one dtype."""
    first = parts + layout.TUPLE_ITEMS
    dtype, end = word(word(first, "") + layout.NDARRAY_DTYPE, ""), first + 8 * word(parts + layout.SIZE, "")
    at, count = first, 0
    while at != end:
        part, at = word(at, ""), at + 8
        is_in_order = load("i32", part + layout.NDARRAY_FLAGS, "") & layout.NDARRAY_C_ORDER
        if _rank(part) != 1 or word(part + layout.NDARRAY_DTYPE, "") != dtype or not is_in_order:
            return 0
        count += _size(part, 0)
    if not below(count - 2, _MOST >> 8):
        return 0
    put(job.RESULT_SIZES, count)
    result = new_array(dtype, 1, place(job.RESULT_SIZES), 0)
    target = _data(result) if result else 0
    while result and first != end:
        part, first = word(first, ""), first + 8
        c.memcpy(target, _data(part), _bytes_in(part))
        target += _bytes_in(part)
    return result


SHORTCUTS = {
    (operator.getitem, "?"): get_by_mask,
    (operator.setitem, "?"): set_by_mask,
    (operator.getitem, np.dtype(np.int64).char): get_by_longs,
    (operator.getitem, np.dtype(np.int32).char): get_by_ints,
    (operator.getitem, "B"): get_by_bytes,
}
