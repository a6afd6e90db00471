"""`np.add.at` and `np.subtract.at`. They check all first, so that they can neither fail nor warn once they write."""

from typing import Any

from pijit.arrays.classes import storage_of
from pijit.arrays.steps import CALL_WORK, Scatter
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context
from pijit.codegen.native.lowering.sequences import array_data, array_size, array_stride
from pijit.codegen.native.primitives import (
    Object,
    Operand,
    below,
    load,
    real_function,
    require,
    select,
    store,
    to_word,
    word,
)
from pijit.cpython import layout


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


def _row(target: int, indexes: Any, position: int, checks: bool) -> int:
    at = array_data(target)
    for axis, array in enumerate(indexes):
        index, size = (
            word(array_data(array.value) + position * array_stride(array.value, 0), "buffer"),
            array_size(target, axis),
        )
        index += select(index < 0, size, 0)
        if checks:
            require(below(index, size))
        at += index * array_stride(target, axis)
    return at


def _sweep(k: Scatter, target: int, values: Operand, indexes: Any, width: int, checks: bool) -> None:
    type, position, count = storage_of(k.dtype), 0, array_size(indexes[0].value, 0)
    step = array_stride(target, len(indexes)) if k.has_rows else 0
    while position != count:
        row, column = _row(target, indexes, position, checks), 0
        while column != width:
            value = values.value
            if k.has_values:
                source = array_data(value) + position * array_stride(value, 0)
                value = load(type, source + (column * array_stride(value, 1) if k.has_rows else 0), "buffer")
            old = load(type, row + column * step, "buffer")
            if not checks:
                store(type, row + column * step, old - value if k.subtracts else old + value, "buffer")
            elif k.dtype.kind == "f":
                require((real_function("fabs", old) < k.limit) & (real_function("fabs", value) < k.limit))
            column += 1
        position += 1


def array_scatter(k: Scatter, target: Object, values: Operand, *indexes: Operand) -> None:
    count, width = array_size(indexes[0].value, 0), array_size(target, len(indexes)) if k.has_rows else 1
    require(below(count, k.MOST) & below(count * width, k.MOST))
    for array in indexes:
        require(not may_overlap(target, array.value))
    if k.has_values:
        require(not may_overlap(target, values.value))
    _sweep(k, target, values, indexes, width, True)
    _sweep(k, target, values, indexes, width, False)
    context.add_work(CALL_WORK + count * width)
