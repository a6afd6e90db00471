"""Multiplies and divides long integers two digits at a time, in a quarter of CPython's steps.

Their *limbs* are copied to memory of our own, so only the result is allocated.
"""

from pijit.codegen.native import symbols
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering.digits import digit, digit_count, signed_size
from pijit.codegen.native.lowering.system import wide_division
from pijit.codegen.native.lowering.values import box_int
from pijit.codegen.native.primitives import (
    below,
    c,
    high_product,
    leading_zeros,
    memory_of,
    select,
    set_word,
    shift_down,
    store,
    to_word,
    word,
)
from pijit.cpython import layout

_BITS = 2 * layout.DIGIT_BITS
_MASK, _DIGIT_MASK = (1 << _BITS) - 1, (1 << layout.DIGIT_BITS) - 1
_MOST_DIGITS = 256  # well past that, CPython's product by halves is quicker
# A spare word stands before each, for the limb below the lowest. The divisor's stays zero.
_FIRST, _SECOND, _RESULT = (symbols.zeros(name, _MOST_DIGITS + 2) for name in ("first", "second", "result"))


def _limbs(name: str) -> int:
    return memory_of(name) + 8


def _get(limbs: int, index: int) -> int:
    return word(limbs + 8 * index, "state")


def _put(limbs: int, index: int, value: int) -> None:
    set_word(limbs + 8 * index, value, "state")


def _split_product(a: int, b: int) -> tuple[int, int]:
    return high_product(a, b) << 64 - _BITS | shift_down(a * b, _BITS), a * b & _MASK


def can_multiply(a: int, b: int) -> bool:
    return below(digit_count(a) - 1, _MOST_DIGITS) & below(digit_count(b) - 1, _MOST_DIGITS)


def can_divide(a: int, b: int) -> bool:
    return below(digit_count(b) - 1, digit_count(a)) & (digit_count(a) <= _MOST_DIGITS)


@shared
def take_apart(number: int, limbs: int, shift: int) -> int:
    """Write the magnitude, shifted up, and a further limb for what is shifted out. Give the limbs before that."""
    count, index, carry = digit_count(number), 0, 0
    while 2 * index < count:
        upper = digit(number, 2 * index + 1) if 2 * index + 1 < count else 0
        limb = digit(number, 2 * index) | upper << layout.DIGIT_BITS
        _put(limbs, index, limb << shift & _MASK | carry)
        index, carry = index + 1, limb >> _BITS - shift
    _put(limbs, index, carry)
    return index


@shared
def put_together(limbs: int, count: int, is_negative: int) -> int:
    while count > 1 and not _get(limbs, count - 1):
        count -= 1
    if count == 1:
        return box_int(select(is_negative, -_get(limbs, 0), _get(limbs, 0)))
    digits = 2 * count - to_word(_get(limbs, count - 1) <= _DIGIT_MASK)
    number, index = c._PyLong_New(digits), 0
    while number and index != digits:
        limb = _get(limbs, index >> 1) >> layout.DIGIT_BITS * (index & 1)
        store("u32", number + layout.INT_DIGITS + 4 * index, limb & _DIGIT_MASK, "number")
        index += 1
    if number and is_negative:
        set_word(number + layout.SIZE, digits << 3 | 2 if layout.INT_HAS_TAG else -digits, "number")
    return number


@shared
def product(a: int, b: int) -> int:
    first, second, result = _limbs(_FIRST), _limbs(_SECOND), _limbs(_RESULT)
    rows, columns, row = take_apart(a, first, 0), take_apart(b, second, 0), 0
    while row != rows:
        column = carry = 0
        while column != columns:
            high, low = _split_product(_get(first, row), _get(second, column))
            total = low + carry + select(row, _get(result, row + column), 0)
            _put(result, row + column, total & _MASK)
            column, carry = column + 1, high + (total >> _BITS)
        _put(result, row + columns, carry)
        row += 1
    return put_together(result, rows + columns, signed_size(a) ^ signed_size(b) < 0)


def _guess(rest: int, divisor: int, count: int) -> int:
    """Estimate a limb of the quotient from the top three and two limbs. It is never too low, and seldom too high."""
    top, leading = _get(rest, count), _get(divisor, count - 1)
    guess, left = wide_division(top >> 64 - _BITS, top << _BITS | _get(rest, count - 1), leading)
    high, low = _split_product(guess, _get(divisor, count - 2))
    return guess - to_word((high > left) | (high == left) & (low > _get(rest, count - 2)))


def _subtract_multiple(rest: int, divisor: int, count: int, times: int) -> int:
    """Give what is borrowed from the limb above."""
    index = borrow = 0
    while index != count:
        high, low = _split_product(times, _get(divisor, index))
        total = _get(rest, index) - low - borrow
        _put(rest, index, total & _MASK)
        index, borrow = index + 1, high - (total >> _BITS)
    return borrow


def _add(rest: int, divisor: int, count: int) -> int:
    index = carry = 0
    while index != count:
        total = _get(rest, index) + _get(divisor, index) + carry
        _put(rest, index, total & _MASK)
        index, carry = index + 1, total >> _BITS
    return carry


def _divide(rest: int, size: int, divisor: int, count: int) -> None:
    """Long division in place. The remainder stays in the lowest `count` limbs, and the quotient stands above it."""
    window = rest + 8 * (size - count)
    while window >= rest:
        guess = _guess(window, divisor, count)
        top = _get(window, count) - _subtract_multiple(window, divisor, count, guess)
        while top < 0:
            top, guess = top + _add(window, divisor, count), guess - 1
        _put(window, count, guess)
        window -= 8


def _is_zero(limbs: int, count: int) -> bool:
    while count and not _get(limbs, count - 1):
        count -= 1
    return count == 0


def _increment(limbs: int) -> None:
    while _get(limbs, 0) == _MASK:
        _put(limbs, 0, 0)
        limbs += 8
    _put(limbs, 0, _get(limbs, 0) + 1)


def _shift_back(rest: int, divisor: int, count: int, shift: int, complements: bool) -> None:
    """Undo the remainder's shift. If it `complements`, it becomes what it lacks of the divisor."""
    index = borrow = 0
    while index != count:
        total = select(complements, _get(divisor, index) - _get(rest, index) + borrow, _get(rest, index))
        _put(rest, index - 1, _get(rest, index - 1) | total << _BITS - shift & _MASK)
        _put(rest, index, (total & _MASK) >> shift)
        index, borrow = index + 1, total >> _BITS


@shared
def floor_division(a: int, b: int, wants_remainder: int) -> int:
    rest, divisor, digits = _limbs(_FIRST), _limbs(_SECOND), digit_count(b)
    shift = leading_zeros(digit(b, digits - 1)) - (64 - layout.DIGIT_BITS) + layout.DIGIT_BITS * (digits & 1)
    size, count = take_apart(a, rest, shift), take_apart(b, divisor, shift)
    _divide(rest, size, divisor, count)
    is_negative = signed_size(a) ^ signed_size(b) < 0
    rounds_away = is_negative and not _is_zero(rest, count)
    if wants_remainder:
        _shift_back(rest, divisor, count, shift, rounds_away)
        return put_together(rest, count, signed_size(b) < 0)
    _put(rest, size + 1, 0)
    if rounds_away:
        _increment(rest + 8 * count)
    return put_together(rest + 8 * count, size - count + 2, is_negative)
