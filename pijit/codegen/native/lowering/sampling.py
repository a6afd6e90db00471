"""Shuffles and samples, which take from the stream just what NumPy's methods do.

Those that choose put indexes in `target`. They answer 0, before they draw, if NumPy has to do the work.
"""

from pijit.arrays import abi
from pijit.codegen.native.language import shared
from pijit.codegen.native.primitives import c, call_at, leading_zeros, load, select, set_word, store, word

_TINY = 1e-300  # a smaller sum might underflow when it is divided by the total, which NumPy can report
_LARGE_POPULATION, _SMALL_SHARE = 10_000, 50  # for more than this share of a larger one, a `Generator` has another way


def unit(bits: int) -> float:
    return call_at("double", word(bits + abi.BITS_NEXT_DOUBLE, ""), word(bits + abi.BITS_STATE, ""))


def _swap(type: str, a: int, b: int) -> None:
    first = load(type, a, "")
    store(type, a, load(type, b, ""), "")
    store(type, b, first, "")


@shared
def shuffle_rows(bits: int, start: int, rows: int, step: int, row: int, interval: int, are_arrays: int) -> None:
    """Each row, from the last, changes places with one that is not after it. `row` is its size in bytes.

    NumPy does not write a row that stays where it is, unless that is a single element.
    """
    while rows > 1:
        rows -= 1
        a, b = start + rows * step, start + call_at("i64", interval, bits, rows) * step
        done = select((a == b) & (are_arrays != 0), row, 0)
        for width, type in ((8, "i64"), (4, "u32"), (1, "u8")):
            while row - done >= width:
                _swap(type, a + done, b + done)
                done += width


@shared
def choose_first(bits: int, target: int, count: int, size: int, interval: int) -> int:
    """Take the start of a permutation."""
    order, index = c.malloc(8 * size), 0
    if not order:
        return 0
    while index != size:
        set_word(order + 8 * index, index, "")
        index += 1
    shuffle_rows(bits, order, size, 8, 8, interval, False)
    c.memcpy(target, order, 8 * count)
    c.free(order)
    return 1


def _slot_for(table: int, mask: int, index: int) -> int:
    """Find the index in a hash table that holds each as its complement, or else the free slot for it."""
    position = index & mask
    while word(table + 8 * position, "") and word(table + 8 * position, "") != ~index:
        position = position + 1 & mask
    return table + 8 * position


@shared
def choose_distinct(bits: int, target: int, count: int, size: int, bounded: int) -> int:
    """Floyd's algorithm, and then a shuffle."""
    if size > _LARGE_POPULATION and count * _SMALL_SHARE > size:
        return 0
    mask, done = (1 << 65 - leading_zeros(count)) - 1, 0
    table = c.calloc(mask + 1, 8)
    if not table:
        return 0
    while done != count:
        last = size - count + done
        index = call_at("i64", bounded, bits, 0, last, 0, 0)
        index = select(word(_slot_for(table, mask, index), ""), last, index)
        set_word(_slot_for(table, mask, index), ~index, "")
        set_word(target + 8 * done, index, "")
        done += 1
    c.free(table)
    while done > 1:
        done -= 1
        _swap("i64", target + 8 * done, target + 8 * call_at("i64", bounded, bits, 0, done, 0, 0))
    return 1


def _count_up_to(sums: int, size: int, total: float, limit: float) -> int:
    first = 0
    while size > 1:
        half = size >> 1
        first += select(load("f64", sums + 8 * (first + half - 1), "") / total <= limit, half, 0)
        size -= half
    return first  # the last is 1, and so above every limit


@shared
def choose_by_weight(bits: int, target: int, count: int, size: int, weights: int, step: int, tolerance: float) -> int:
    """Look up uniform numbers in the running sums of the probabilities."""
    sums, total, is_valid, index = c.malloc(8 * size), 0.0, True, 0
    if not sums:
        return 0
    while index != size:
        weight = load("f64", weights + index * step, "")
        total += weight
        is_valid &= (weight >= 0.0) & ((total == 0.0) | (total > _TINY))
        store("f64", sums + 8 * index, total, "")
        index += 1
    is_valid &= (total > 1.0 - tolerance) & (total < 1.0 + tolerance)
    end = target + select(is_valid, 8 * count, 0)
    while target != end:
        set_word(target, _count_up_to(sums, size, total, unit(bits)), "")
        target += 8
    c.free(sums)
    return is_valid
