"""Prepares a job: the order of traversal, the new arrays, and as few axes as possible."""

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.codegen.native import array_symbols
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import seldom, shared
from pijit.codegen.native.lowering.array_shelf import fits, is_ordinary, take_array
from pijit.codegen.native.lowering.jobs.memory import (
    constant,
    get,
    has,
    least,
    magnitude,
    operand,
    place,
    put,
    role,
    size,
    stride,
)
from pijit.codegen.native.lowering.references import decref_harmless, incref
from pijit.codegen.native.primitives import address, call_at, memory_of, select, to_real, to_word, word
from pijit.cpython import layout
from pijit.platform import address_space

_C_ORDER, _FORTRAN_ORDER, _NEITHER = 1, 2, 3
_MOST_ELEMENTS = float(address_space.physical_bytes())


@shared
def new_array(dtype: int, rank: int, sizes: int, is_fortran: int) -> int:
    used = take_array(dtype, rank, sizes, is_fortran)
    if used:
        return used
    put(job.HAS_ALLOCATED, 1)
    order = is_fortran * layout.NDARRAY_FORTRAN_ORDER
    return call_at(
        "i64",
        word(memory_of(array_symbols.NEW_FROM_DESCR)),
        address(np.ndarray),
        incref(dtype),
        rank,
        sizes,
        0,
        0,
        order,
        0,
    )


@shared
def order_of(index: int) -> int:
    """Give the order of the axes along which the operand moves.

    The answer is 0 if there are fewer than two, and -1 if its role forbids it.
    """
    order, previous, repeats, axis = 0, 0, 0, 0
    dense, has_gaps, is_unsorted = role(index) & job.ITEM_SIZE, 0, 0
    while axis != get(job.AXES):
        step = stride(index, axis)
        is_unsorted |= magnitude(step) < magnitude(stride(index, axis - (axis != 0)))
        has_gaps, dense = has_gaps | (size(axis) > 1) & (step != dense), dense * size(axis)
        if size(axis) > 1:
            if (step < 0 and role(index) & job.FORWARD) or (step == 0 and role(index) & job.STRICT):
                return -1
            if step and previous:
                order |= select(magnitude(step) >= previous, _C_ORDER, _FORTRAN_ORDER)
            previous, repeats = select(step, magnitude(step), previous), repeats | (step == 0)
        axis += 1
    if role(index) & job.MODEL and has_gaps & is_unsorted and order & _FORTRAN_ORDER == 0:
        return -1
    return _NEITHER if order == _FORTRAN_ORDER and repeats else order


def _has_unit_axis() -> bool:
    """Say whether an axis has size 1. In Fortran's order its stride would depend on whether NumPy makes an iterator."""
    axis = 0
    while axis != get(job.AXES) and size(axis) != 1:
        axis += 1
    return axis != get(job.AXES)


def _is_plainly_in_c_order(axes: int) -> bool:
    """Say at a glance whether the strides of all that is read or stored grow outwards, as they mostly do."""
    roles, strides = get(job.PLAN) + job.ROLES, place(operand(0) + job.STRIDES)
    last, faults = roles + 8 * constant(job.COUNT) - select(has(job.STORES), 16, 0), 0
    while roles != last:
        axis, previous, may_repeat = (
            select(word(roles) & job.NEW, axes, 0),
            1,
            word(roles) & job.STRICT + job.MODEL == 0,
        )
        while axis != axes:
            step = word(strides + 8 * axis, "")
            faults |= (step < previous) & (not (may_repeat & (step == 0)))
            axis, previous = axis + 1, select(step, step, previous)
        roles, strides = roles + 8, strides + job.OPERAND_BYTES
    return faults == 0


@shared
def choose_order() -> int:
    """Whether NumPy would lay out every temporary in Fortran's order (1) or in C's (0); -1 if neither is sure."""
    in_c, in_fortran, owners, odd, index = 0, 0, 0, 0, 0
    while index != constant(job.COUNT) and role(index) & job.READ:
        order = order_of(index)
        if order < 0:
            return -1
        in_c |= (order == _C_ORDER) << index
        in_fortran |= (order == _FORTRAN_ORDER) << index
        owners |= (role(index) & job.VIEW == 0) << index
        odd |= order == _NEITHER
        index += 1
    target = order_of(constant(job.COUNT) - 3) if has(job.STORES) else 0
    if target < 0:
        return -1
    if not has(job.ALLOCATES | job.REDUCES):
        return to_word(target == _FORTRAN_ORDER)
    if odd or not in_fortran:
        return -odd
    return order_with_fortran(in_c, in_fortran, owners)


@seldom
def order_with_fortran(in_c: int, in_fortran: int, owners: int) -> int:
    """Each is a mask of operands."""
    all_fortran, all_c, index = to_word(in_c == 0), to_word(get(job.AXES) == 2), 0
    while index != constant(job.SOURCES):
        leaves = role(constant(job.COUNT) + index)
        all_fortran &= leaves & in_fortran != 0
        all_c &= (leaves & in_c != 0) | (leaves & in_fortran == 0)
        index += 1
    if all_fortran:
        return -1 if _has_unit_axis() else 1
    return 0 if all_c and (get(job.TOTAL) < abi.LEAST_ELIDED or not in_fortran & owners) else -1


@shared
def reverse_words(offset: int, count: int) -> None:
    last = offset + 8 * count - 8
    while offset < last:
        first = get(offset)
        put(offset, get(last))
        put(last, first)
        offset, last = offset + 8, last - 8


@seldom
def reverse_axes() -> None:
    inner = get(job.INNER)
    put(job.INNER, get(job.OUTER))
    put(job.OUTER, inner)
    reverse_words(job.SIZES, get(job.AXES))
    index = 0
    while index != constant(job.COUNT):
        reverse_words(operand(index) + job.STRIDES, get(job.AXES))
        reverse_words(operand(index) + job.SHIFTS, get(job.AXES))
        index += 1


@shared
def make_contiguous(index: int, start: int) -> None:
    put(operand(index) + job.ADDRESS, start)
    step, axis = role(index) & job.ITEM_SIZE, 0
    while axis != get(job.AXES):
        put(operand(index) + job.STRIDES + 8 * axis, step)
        step, axis = step * size(axis), axis + 1


@shared
def allocate(index: int, rank: int, sizes: int) -> int:
    """Replace the operand's dtype by a new array, and return its memory; 0 for lack of it."""
    made = new_array(get(operand(index) + job.OBJECT), rank, sizes, get(job.IS_REVERSED)) if rank else 0
    put(operand(index) + job.OBJECT, made)
    return word(made + layout.NDARRAY_DATA) if made else select(rank, 0, place(operand(index) + job.SCALAR))


@seldom
def release_outputs(count: int) -> None:
    """Release the new arrays among the first operands. The one after the last is the result of a reduction."""
    while count:
        count -= 1
        is_new = has(job.REDUCES) if count == constant(job.COUNT) else role(count) & job.NEW != 0
        if is_new and get(operand(count) + job.OBJECT):
            decref_harmless(get(operand(count) + job.OBJECT))


def _reuse(index: int, rank: int) -> int:
    """The memory of the spare array, if that is just like a new one; else 0."""
    spare = get(operand(index) + job.SPARE)
    dtype = get(operand(index) + job.OBJECT)
    if not is_ordinary(spare) or not fits(spare, dtype, rank, place(job.SIZES), get(job.IS_REVERSED)):
        return 0
    put(operand(index) + job.OBJECT, incref(spare))
    return word(spare + layout.NDARRAY_DATA)


def _allocate_outputs() -> bool:
    """Make the job's new arrays.

    NumPy wants the sizes from the outermost, which is how they stand once they are reversed.
    """
    count, rank, index = constant(job.COUNT), get(job.AXES), 0
    turns = (rank > 1) & (get(job.IS_REVERSED) == 0)
    while index != count:
        if role(index) & job.NEW:
            if turns:
                reverse_words(job.SIZES, rank)
            start = _reuse(index, rank) if role(index) & job.REUSES else 0
            if not start:
                start = allocate(index, rank, place(job.SIZES))
            if turns:
                reverse_words(job.SIZES, rank)
            if not start:
                release_outputs(index)
                return False
            make_contiguous(index, start)
        index += 1
    if has(job.REDUCES):
        put(operand(count) + job.ADDRESS, allocate(count, get(job.RESULT_RANK), place(job.RESULT_SIZES)))
        if not get(operand(count) + job.ADDRESS):
            release_outputs(count)
            return False
    return True


def _continues(axis: int, inner: int) -> bool:
    roles, strides, length = get(job.PLAN) + job.ROLES, place(operand(0) + job.STRIDES), size(inner)
    last, differences = roles + 8 * constant(job.COUNT), 0
    while roles != last:
        differences |= word(strides + 8 * axis, "") - word(strides + 8 * inner, "") * length | word(roles) & job.ROLLED
        roles, strides = roles + 8, strides + job.OPERAND_BYTES
    return differences == 0


def _merge_axes() -> None:
    kept, axis = 0, 0
    while axis != get(job.AXES):
        if size(axis) > 1 and kept and _continues(axis, kept - 1):
            put(job.SIZES + 8 * kept - 8, size(kept - 1) * size(axis))
        elif size(axis) > 1:
            put(job.SIZES + 8 * kept, size(axis))
            index = 0
            while kept != axis and index != constant(job.COUNT):
                for table in (job.STRIDES, job.SHIFTS):
                    put(operand(index) + table + 8 * kept, get(operand(index) + table + 8 * axis))
                index += 1
            kept += 1
        axis += 1
    put(job.AXES, kept)
    while kept < 2:  # a kernel takes rows
        put(job.SIZES + 8 * kept, 1)
        kept += 1


def _measure(axes: int) -> bool:
    """Note the sizes inside, along and outside the axes that are reduced.

    False if NumPy would find no memory for a temporary with so many elements. A kernel would take for ever.
    """
    inner, length, outer, total, axis = 1, 1, 1, 1.0, 0
    first, last = constant(job.FIRST), constant(job.LAST)
    while axis != axes:
        own = size(axis)
        inner, outer = inner * select(axis < first, own, 1), outer * select(axis >= last, own, 1)
        length *= select((axis >= first) & (axis < last), own, 1)
        total, axis = total * to_real(select(own, own, 1)), axis + 1
    put(job.INNER, inner)
    put(job.LENGTH, length)
    put(job.OUTER, outer)
    put(job.TOTAL, inner * length * outer)
    return total <= _MOST_ELEMENTS


def _adds_in_a_known_order() -> bool:
    """Say whether the order of NumPy's additions is known.

    It sums several axes of a view that is not all of a piece by way of its buffers.
    """
    if has(job.DECIDES):
        return True
    if not has(job.PAIRWISE | job.IN_ORDER) or not has(job.OF_LEAF) or constant(job.LAST) - constant(job.FIRST) == 1:
        return True
    return get(job.AXES) < 2 or get(job.TOTAL) == least(get(job.LENGTH), abi.BUFFER_SIZE)


@shared
def prepare_job(prepare_store: int) -> int:
    """0 if NumPy has to do the work. What only stores need is passed in, so that it is compiled only for them."""
    axes = constant(job.RANK)
    put(job.AXES, axes)
    put(job.TEMPORARY, 0)
    if not _measure(axes):
        return 0
    put(job.IS_REVERSED, choose_order() if get(job.TOTAL) and not _is_plainly_in_c_order(axes) else 0)
    if get(job.IS_REVERSED) < 0:
        return 0
    put(job.ROWS, 0 if get(job.IS_REVERSED) or not get(job.TOTAL) or not get(job.AXES) else size(get(job.AXES) - 1))
    if get(job.IS_REVERSED):
        reverse_axes()
    if not _allocate_outputs():
        return 0
    if not get(job.TOTAL) or not has(job.STORES) or call_at("i64", prepare_store):
        _merge_axes()
        if _adds_in_a_known_order():
            return 1
    release_outputs(constant(job.COUNT) + 1)
    return 0
