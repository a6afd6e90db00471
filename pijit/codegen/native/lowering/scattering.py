"""Loops over the elements that index arrays or a mask pick, in any layout.

Each is expanded where it is used, for its dtypes and ranks. One that writes checks everything first, so that it can
neither fail nor warn once it has begun.
"""

from typing import Any

from pijit.arrays.classes import storage_of
from pijit.arrays.originals import np
from pijit.arrays.steps import CALL_WORK, Axis, Input, Picking
from pijit.codegen.native import offsets
from pijit.codegen.native.language import primitive, shared
from pijit.codegen.native.lowering import context
from pijit.codegen.native.lowering.arrays import data_of, root_of, size_and_stride
from pijit.codegen.native.lowering.jobs.memory import least, magnitude
from pijit.codegen.native.lowering.jobs.setup import new_array
from pijit.codegen.native.lowering.picking import FLAGS, chosen_bits, move
from pijit.codegen.native.lowering.references import decref_harmless
from pijit.codegen.native.lowering.sequences import array_data, array_size, array_stride
from pijit.codegen.native.primitives import (
    Object,
    Operand,
    address,
    below,
    c,
    count_of_ones,
    load,
    require,
    select,
    store,
    to_word,
    trailing_zeros,
    unlikely,
    word,
)
from pijit.cpython import layout

_CHECK, _WORK = "check", "work"
_bits_of_limit = primitive(lambda out, k: int(k.dtype.type(k.limit).view(f"i{k.dtype.itemsize}")))


def _extent(array: int) -> tuple[int, int]:
    """Give the addresses between which its elements lie."""
    low, axis = array_data(array), load("i32", array + layout.NDARRAY_RANK)
    high = low + word(word(array + layout.NDARRAY_DTYPE) + layout.DTYPE_ITEM_SIZE)
    while axis:
        axis -= 1
        span = (array_size(array, axis) - 1) * array_stride(array, axis)
        low, high = low + select(span < 0, span, 0), high + select(span < 0, 0, span)
    return low, high


@shared
def may_overlap(one: int, other: int) -> int:
    a, b = _extent(one), _extent(other)
    return to_word((a[0] < b[1]) & (b[0] < a[1]))


def array_apart(one: Object, other: Object) -> None:
    require(not may_overlap(one, other))


def _new(k: Picking, sizes: Any) -> int:
    for axis, size in enumerate(sizes):
        context.put(offsets.ARGUMENTS + 8 * axis, size)
    made = new_array(address(k.dtype), len(sizes), context.place(offsets.ARGUMENTS), 0)
    require(made)
    return made


# Masks.


@shared
def flags_at(mask: int, step: int, count: int) -> int:
    """Give a bit for each of the next flags, of which there are so many left."""
    if (step == 1) & (count >= FLAGS):
        return chosen_bits(mask)
    bits, count = 0, least(count, FLAGS)
    while count >= 8:
        count, bits = count - 8, bits << 8
        for index in range(8):
            bits |= to_word(load("u8", mask + (count + index) * step, "") != 0) << index
    while count:
        count -= 1
        bits = bits + bits + to_word(load("u8", mask + count * step, "") != 0)
    return bits


@shared
def count_flags(mask: int, step: int, count: int) -> int:
    found = 0
    while count > 0:
        mask, count, found = mask + FLAGS * step, count - FLAGS, found + count_of_ones(flags_at(mask, step, count))
    return found


def _sweep_row(k: Picking, array: Any, mask: Any, left: int, other: int, other_step: int, count: int) -> int:
    """Move up to `count` chosen elements between the array and another that has only those; give how many are left.

    The array and the mask are each an address and a step.
    """
    (whole, step), (flags, flag_step), width, stores = array, mask, k.dtype.itemsize, k.values is not None
    while left > 0:
        bits = flags_at(flags, flag_step, left)
        if (bits == -1) & (step == width) & (other_step == width) & (count >= FLAGS):
            c.memcpy(whole if stores else other, other if stores else whole, FLAGS * width)
            other, count, bits = other + FLAGS * width, count - FLAGS, 0
        while (bits != 0) & (count != 0):  # another process may have changed the mask since it was counted
            at = whole + trailing_zeros(bits) * step
            move(at if stores else other, other if stores else at, width)
            other, count, bits = other + other_step, count - 1, bits & bits - 1
        whole, flags, left = whole + FLAGS * step, flags + FLAGS * flag_step, left - FLAGS
    return count


def _row_of(array: Operand, rank: int, row: int) -> tuple[int, int]:
    return data_of(array) + row * size_and_stride(array, rank, 0)[1], size_and_stride(array, rank, rank - 1)[1]


def _sweep_mask(k: Picking, args: Any, sizes: Any, other: int, step: int, count: int) -> None:
    row, left = 0, count
    while row != (sizes[0] if k.rank == 2 else 1):
        array, mask = _row_of(args[0], k.rank, row), _row_of(args[1], k.rank, row)
        row, left = row + 1, _sweep_row(k, array, mask, sizes[-1], other + (count - left) * step, step, left)


def _count(mask: Operand, sizes: Any) -> int:
    if len(sizes) == 1:
        return count_flags(data_of(mask), size_and_stride(mask, 1, 0)[1], sizes[0])
    first, second = size_and_stride(mask, 2, 0), size_and_stride(mask, 2, 1)
    (rows, down), (length, step) = select(first[1] == 1, (second, first), (first, second))
    found = 0
    while rows:
        rows, found = rows - 1, found + count_flags(data_of(mask) + (rows - 1) * down, step, length)
    return found


# Index arrays. A cursor is an address with a step for each axis of the loops.


def _cursor(array: Operand, given: Input, rank: int) -> tuple[int, ...]:
    cursor: Any = (data_of(array),)
    axes: Any = given.axes
    for axis in range(len(axes) - rank, len(axes)):
        step = 0
        if axis >= 0 and axes[axis] is not Axis.ONE:
            own, step = size_and_stride(array, len(axes), axis)
            step = step if axes[axis] is Axis.SAME else select(own == 1, 0, step)
        cursor = (*cursor, step)
    return cursor


def _at(cursor: Any, position: Any) -> int:
    at = cursor[0]
    for axis, index in enumerate(position):
        at += index * cursor[1 + axis]
    return at


def _is_large(k: Picking, at: int) -> bool:
    """Look only at the bits, which raises no flag."""
    bits = 8 * k.dtype.itemsize
    return load("u" + str(bits), at, "buffer") & (1 << bits - 1) - 1 >= _bits_of_limit(k)


def _cell(k: Picking, mode: str, at: int, other: Any, position: Any) -> bool:
    """Do or check one element, and say whether it is refused. `other` is a cursor, or else a number."""
    is_array = type(other) is tuple
    if mode is _CHECK:
        return _is_large(k, at) | (_is_large(k, _at(other, position)) if is_array else False)
    if k.values is None:
        move(_at(other, position), at, k.dtype.itemsize)
    elif is_array and not k.updates:
        move(at, _at(other, position), k.dtype.itemsize)
    else:
        stored = storage_of(k.dtype)
        value = load(stored, _at(other, position), "buffer") if is_array else other
        if k.updates:
            value = (
                load(stored, at, "buffer") - value if k.function is np.subtract else load(stored, at, "buffer") + value
            )
        store(stored, at, value, "buffer")
    return False


def _line(k: Picking, mode: str, target: Any, indexes: Any, other: Any, sizes: Any, outer: Any) -> bool:
    """Go along the last axis of the indexes, and say whether all was well. `target` is an address and its axes."""
    looks = mode is _WORK or (k.updates and k.dtype.kind == "f")
    inner = 0
    while inner != sizes[k.rank - 1]:
        at, position, is_refused = target[0], (*outer, inner), False
        for axis, cursor in enumerate(indexes):
            size, stride = target[1 + axis]
            index = load(storage_of(k.indexes[axis].dtype), _at(cursor, position), "buffer")
            index += select(index < 0, size, 0)
            if unlikely(not below(index, size)):  # even after a check, which another process may have outdated
                return False
            at += index * stride
        if looks and k.row == 0:
            column = 0
            while column != sizes[-1]:
                is_refused |= _cell(k, mode, at + column * target[-1][1], other, (*position, column))
                column += 1
        elif looks and k.has_rows:
            for column in range(k.row):  # type: ignore[arg-type]
                is_refused |= _cell(k, mode, at + column * target[-1][1], other, (*position, column))
        elif looks:
            is_refused = _cell(k, mode, at, other, position)
        if unlikely(is_refused):
            return False
        inner += 1
    return True


def _sweep(k: Picking, mode: str, target: Any, indexes: Any, other: Any, sizes: Any) -> bool:
    if k.rank == 1:
        return _line(k, mode, target, indexes, other, sizes, ())
    outer = 0
    while outer != sizes[0] and _line(k, mode, target, indexes, other, sizes, (outer,)):
        outer += 1
    return outer == sizes[0]


def _require_c_order(k: Picking, cursor: Any) -> None:
    """With any other, NumPy may take the elements in another order, and lay out its result in that."""
    if k.rank == 2:
        require((cursor[1] == 0) | (magnitude(cursor[1]) >= magnitude(cursor[2])))


def _require_forwards(k: Picking, cursors: Any) -> None:
    """NumPy may turn round an axis along which nothing goes forwards, and then another of two equal indexes wins."""
    for axis in range(k.rank):
        goes_forwards, stands = False, True
        for cursor in cursors:
            goes_forwards, stands = goes_forwards | (cursor[1 + axis] > 0), stands & (cursor[1 + axis] == 0)
        require(goes_forwards | stands)


def _sizes(k: Picking, args: Any) -> Any:
    sizes: Any = ()
    total = 1
    for size in args[slice(len(k.ranks), None)]:
        sizes, total = (*sizes, size.value), total * size.value
        require(below(size.value, k.MOST) & below(total, k.MOST))
    if len(sizes) + len(k.indexes) > 2 and not k.is_masked:  # NumPy treats what is empty in ways of its own
        require(total)
    context.add_work(CALL_WORK + (total >> 3))
    return sizes


def _places(k: Picking, args: Any) -> tuple[Any, Any]:
    """Describe the array and the indexes, so that no loop has to load their sizes and strides."""
    target: Any = (data_of(args[0]),)
    indexes: Any = ()
    for axis in range(k.ranks[0]):
        target = (*target, size_and_stride(args[0], k.ranks[0], axis))
    for axis, given in enumerate(k.indexes):
        indexes = (*indexes, _cursor(args[1 + axis], given, k.rank))
        _require_c_order(k, indexes[-1])
    return target, indexes


def array_gather(k: Picking, *args: Operand) -> int:
    sizes, width = _sizes(k, args), k.dtype.itemsize
    if k.is_masked:
        count = _count(args[1], sizes)
        made = _new(k, (count,))
        _sweep_mask(k, args, sizes, array_data(made), width, count)
        return made
    target, indexes = _places(k, args)
    made = _new(k, sizes)
    result = (array_data(made), width) if k.rank == 1 else (array_data(made), sizes[1] * width, width)
    is_done = _sweep(k, _WORK, target, indexes, result, sizes)
    if unlikely(not is_done):
        decref_harmless(made)
    require(is_done)
    return made


def array_scatter(k: Picking, *args: Operand) -> None:
    given: Any = k.values
    sizes, values = _sizes(k, args), args[1 + len(k.indexes)]
    for array in args[slice(1, len(k.ranks) - (given.axes is None))]:
        array_apart(root_of(args[0]), root_of(array))
    if k.is_masked:
        count, step = size_and_stride(values, 1, 0)
        require(count == _count(args[1], sizes))
        _sweep_mask(k, args, sizes, data_of(values), step, count)
        return
    target, indexes = _places(k, args)
    other = values.value if given.axes is None else _cursor(values, given, len(sizes))
    if given.axes is not None:
        _require_c_order(k, other)
        if k.rank + len(k.indexes) > 2:  # it keeps the order of a single vector
            _require_forwards(k, (*indexes, other))
        if k.has_rows:  # it may go through a row either way, which shows if the elements overlap
            require(magnitude(target[-1][1]) >= k.dtype.itemsize)
    require(_sweep(k, _CHECK, target, indexes, other, sizes))
    _sweep(k, _WORK, target, indexes, other, sizes)
