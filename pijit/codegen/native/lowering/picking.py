"""Indexing by one mask or one array of integers, without the mispredicted branches and the casts of NumPy's loops.

Each function takes only arrays in C order, and answers 0 where NumPy is to do the work. The index stands for the first
axes; a row is all that follows them.
"""

from typing import Any

from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import primitive, shared
from pijit.codegen.native.lowering.jobs.memory import place, put
from pijit.codegen.native.lowering.jobs.setup import new_array
from pijit.codegen.native.lowering.references import decref_harmless, incref
from pijit.codegen.native.primitives import address, below, c, load, select, to_word, word
from pijit.cpython import layout
from pijit.cpython.originals import operator

_MOST = 1 << 24  # bytes; beyond them NumPy works, and lets other threads run
_WIDTHS = (1, 4, 8, 16)  # of rows that have a loop of their own
_ALL_CHOSEN = 0x0101010101010101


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


@shared
def count_chosen(array: int, mask: int, row: int) -> int:
    """Negative if the mask does not suit."""
    count, axis, found = count_from(mask, 0), 0, 0
    while axis != _rank(mask):
        count, axis = select(_size(mask, axis) == _size(array, axis), count, 0), axis + 1
    if not below(count * row - 1, _MOST):
        return -1
    at, end = _data(mask), _data(mask) + count
    while end - at >= 8:
        flags = word(at, "")
        ones = ((flags & 0x7F7F7F7F7F7F7F7F) + 0x7F7F7F7F7F7F7F7F | flags) >> 7 & _ALL_CHOSEN
        at, found = at + 8, found + (ones * _ALL_CHOSEN >> 56)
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
def _move(out: Any, target: Any, source: Any, count: int) -> None:
    type = f"<{count} x i8>"
    value = out.value(type, f"load {type}, {out.value('ptr', f'inttoptr {source} to ptr')}, align 1")
    out.lines.append(f"store {value}, {out.value('ptr', f'inttoptr {target} to ptr')}, align 1")


def _copy(target: int, source: int, row: int, width: int) -> None:
    """Copy one row. `width` is its size in bytes if that is known in advance, and else 0."""
    _move(target, source, width) if width else c.memcpy(target, source, row)


def _sweep(whole: int, mask: int, last: int, chosen: int, count: int, row: int, width: int, stores: bool) -> None:
    """Move the rows that a mask chooses, out of the array or into it.

    It looks at eight flags at a time. If they are mixed it moves each row, whether it is chosen or not; one that is not
    goes where it does no harm.
    """
    end, spare = chosen + count * row, place(job.PARTIALS)
    while chosen != end:
        flags, left = word(mask, "") if mask <= last else 1, 8
        if not flags:
            whole, mask, left = whole + 8 * row, mask + 8, 0
        elif flags == _ALL_CHOSEN:
            _copy(whole if stores else chosen, chosen if stores else whole, 8 * row, 8 * width)
            whole, mask, chosen, left = whole + 8 * row, mask + 8, chosen + 8 * row, 0
        while left and chosen != end:
            is_chosen = load("u8", mask, "") != 0
            if width or is_chosen:
                _copy(select(is_chosen, whole, spare) if stores else chosen, chosen if stores else whole, row, width)
            whole, mask, chosen, left = whole + row, mask + 1, chosen + (row & -to_word(is_chosen)), left - 1


def _sweep_any(array: int, mask: int, chosen: int, count: int, row: int, stores: bool) -> None:
    last = _data(mask) + count_from(mask, 0) - 8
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


SHORTCUTS = {
    (operator.getitem, "?"): get_by_mask,
    (operator.setitem, "?"): set_by_mask,
    (operator.getitem, "l"): get_by_longs,
    (operator.getitem, "i"): get_by_ints,
    (operator.getitem, "B"): get_by_bytes,
}
