"""Integers, floats and complex numbers. Each exits where CPython would raise or need more than a word."""

from typing import Any

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import powers, values
from pijit.codegen.native.lowering.system import wide_division
from pijit.codegen.native.primitives import (
    Mixed,
    Operand,
    Pair,
    ask,
    below,
    bits_of,
    c_math,
    high_product,
    leading_zeros,
    overflowing,
    quotient,
    real_function,
    remainder,
    require,
    select,
    shift_down,
    to_real,
    to_single,
    to_word,
    truncate,
    unlikely,
    unsigned_quotient,
    unsigned_remainder,
    unsigned_to_real,
)
from pijit.cpython.originals import math
from pijit.graph import ops
from pijit.graph.kinds import FLOAT, INT, INT_MIN
from pijit.platform import c_library

_EXACT, _WORD_RANGE = 1 << 53, 2.0**63
_TINY, _TINY_SINGLE = 2.3e-308, 1.2e-38
_ROUNDING = {int: "trunc", round: "roundeven", math.floor: "floor", math.ceil: "ceil"}


def _checked(name: str, a: int, b: int) -> int:
    result, overflowed = overflowing(name, a, b)
    require(not overflowed)
    return result


def _is_power_of_two(operand: Operand) -> bool:
    return operand.is_const and operand.value > 0 and operand.value.bit_count() == 1


def _magnitude(x: float) -> float:
    return real_function("fabs", x)


def _is_finite(x: float) -> bool:
    return _magnitude(x) < math.inf


def bool_not(a: bool) -> bool:
    return not a


def bool_to_int(a: bool) -> int:
    return to_word(a)


def int_add(a: int, b: int) -> int:
    return _checked("add", a, b)


def int_sub(a: int, b: int) -> int:
    return _checked("sub", a, b)


def int_mul(a: int, b: int) -> int:
    return _checked("mul", a, b)


def int_overflows(a: int, b: int, k: str) -> bool:
    return overflowing(k, a, b)[1]


def int_neg(a: int) -> int:
    return _checked("sub", 0, a)


def int_abs(a: int) -> int:
    require(a != INT_MIN)
    return select(a < 0, -a, a)


def int_invert(a: int) -> int:
    return ~a


def int_bit_length(a: int) -> int:
    return 64 - leading_zeros(select(a < 0, -a, a))


def int_gcd(a: int, b: int, k: object) -> int:
    a, b = select(a < 0, -a, a), select(b < 0, -b, b)
    require((a | b) >= 0)
    while b:
        a, b = b, unsigned_remainder(a, b)
    return a


def _require_divisor(a: int, b: int) -> None:
    if unlikely(b <= 0):
        require((b != 0) & (a != INT_MIN))


def int_floordiv(a: int, divisor: Operand) -> int:
    b = divisor.value
    if _is_power_of_two(divisor):
        return a >> (b.bit_length() - 1)
    _require_divisor(a, b)
    rest = remainder(a, b)
    return quotient(a, b) - to_word((rest != 0) & (rest ^ b < 0))


def int_mod(a: int, divisor: Operand) -> int:
    b = divisor.value
    if _is_power_of_two(divisor):
        return a & (b - 1)
    _require_divisor(a, b)
    rest = remainder(a, b)
    return rest + b if unlikely((rest != 0) & (rest ^ b < 0)) else rest


def int_lshift(a: int, b: int) -> int:
    require(below(b, 64))
    result = a << b
    require(result >> b == a)
    return result


def int_rshift(a: int, b: int) -> int:
    require(b >= 0)
    return a >> select(b > 63, 63, b)


def int_pow(base: int, exponent: Operand) -> int:
    if exponent.is_const and exponent.value == 2:
        return _checked("mul", base, base)
    rest, result = exponent.value, 1
    require(rest >= 0)
    while True:
        if rest & 1:
            result = _checked("mul", result, base)
        rest >>= 1
        if not rest:
            return result
        base = _checked("mul", base, base)


def int_to_float(a: int) -> float:
    return to_real(a)


def int_to_exact_float(a: int) -> float:
    require(below(a + _EXACT, 2 * _EXACT + 1))
    return to_real(a)


def int_truediv(a: int, b: int) -> float:
    require(b != 0)
    return int_to_exact_float(a) / int_to_exact_float(b)


def range_length(start: int, stop: int, step: int) -> int:
    span = _checked("sub", select(step > 0, stop, start), select(step > 0, start, stop))
    return unsigned_quotient(span - 1, select(step > 0, step, -step)) + 1 if span > 0 else 0


def word_lshift(a: int, b: int) -> int:
    require(below(b, 64))
    return a << b


def word_rshift(a: int, b: int) -> int:
    return select(below(b, 64), shift_down(a, b & 63), 0)


def word_mod(a: int, b: int) -> int:
    require(b != 0)
    return unsigned_remainder(a, b)


def word_floordiv(a: int, b: int) -> int:
    require(b != 0)
    return unsigned_quotient(a, b)


def word_multiply_add_mod(a: int, b: int, addend: int, modulus: int) -> int:
    require(modulus != 0)
    low = a * b + addend
    high = high_product(a, b) + to_word(below(low, addend))
    return wide_division(unsigned_remainder(high, modulus), low, modulus)[1]


def word_change_sign(a: int) -> int:
    require(a >= 0)
    return a


def word_to_float(a: int) -> float:
    return unsigned_to_real(a)


def float_neg(a: float) -> float:
    return -a


def float_abs(a: float) -> float:
    return _magnitude(a)


def float_truediv(a: float, b: float) -> float:
    require(b != 0.0)
    return a / b


def float_mod(a: float, b: float) -> float:
    require(b != 0.0)
    rest = c_math("fmod", a, b)
    if rest == 0.0:
        return real_function("copysign", 0.0, b)
    return rest + b if (b < 0.0) != (rest < 0.0) else rest


@shared
def floor_quotient(a: float, b: float) -> float:
    rest = c_math("fmod", a, b)
    exact = (a - rest) / b
    if rest != 0.0 and (b < 0.0) != (rest < 0.0):
        exact -= 1.0
    if exact == 0.0:
        return real_function("copysign", 0.0, a / b)
    whole = real_function("floor", exact)
    return whole + 1.0 if exact - whole > 0.5 else whole


def float_floordiv(a: float, b: float) -> float:
    require(b != 0.0)
    return floor_quotient(a, b)


def float_pow(a: float, exponent: Operand) -> float:
    b = exponent.value
    if ask("operand_is", 1, 2.0) and powers.is_square_clear(a):
        return a * a
    if ask("operand_is", 1, 0.5):
        root = real_function("sqrt", a)
        if powers.is_root_clear(a, root):
            return root
    result = c_math("pow", a, b)
    require(_is_finite(result))
    return result


def float_to_int(a: float, k: Any) -> int:
    require(_magnitude(a) < _WORD_RANGE)
    return truncate(a if k is int else real_function(_ROUNDING[k], a))


def float_test(a: float, k: Any) -> bool:
    return a != a if k is math.isnan else _magnitude(a) == math.inf if k is math.isinf else _is_finite(a)


def float_math(k: Any, *args: float) -> float:
    if k is math.sqrt:
        require(args[0] >= 0.0)
    if k in (math.sqrt, math.fabs, math.copysign):
        return real_function(k.__name__, *args)
    result = c_math(k.__name__, *args)
    if k is math.fmod and c_library.FMOD_LOSES_SIGN:
        require(bits_of(result) ^ bits_of(args[0]) >= 0)
    require(_is_finite(result))
    return result


def complex_make(real: float, imag: float) -> Pair:
    return real, imag


def complex_real(a: Pair) -> float:
    return a[0]


def complex_imag(a: Pair) -> float:
    return a[1]


def complex_add(a: Pair, b: Pair) -> Pair:
    return a[0] + b[0], a[1] + b[1]


def complex_sub(a: Pair, b: Pair) -> Pair:
    return a[0] - b[0], a[1] - b[1]


def complex_neg(a: Pair) -> Pair:
    return -a[0], -a[1]


def complex_mul(a: Pair, b: Pair) -> Pair:
    real, imag = powers.complex_product(a, b)
    require(real == real)  # newer releases recover infinities from NaNs
    return real, imag


def complex_abs(a: Pair) -> float:
    result = c_math("hypot", *a)
    require(_is_finite(result))
    return result


def scalar_fit(a: int, k: tuple[int, int]) -> int:
    require((a >= k[0]) & (a <= k[1]))
    return a


def scalar_quiet(result: float, a: float, b: float, k: str) -> float:
    """Exit on overflow, an invalid operation or underflow. Infinities and NaNs that were already there pass quietly."""
    size = _magnitude(result)
    if unlikely(not size < math.inf):
        require((a != a) | (b != b) | ((result == result) & (not _is_finite(a) or not _is_finite(b))))
    elif k not in ("add", "sub") and unlikely(size < _TINY):
        require((a == 0.0) | (b == 0.0) | (not _is_finite(b)))
    return result


def scalar_round(a: float) -> float:
    result = to_single(a)
    require((result == a) | (a != a) | (_is_finite(result) & (_magnitude(result) > _TINY_SINGLE)))
    return result


def number_of(operand: Operand) -> Mixed:
    """Give the number. Here and in the arithmetic below, an integer's real payload is its nearest float."""
    known = ask("surely_a_number", operand)
    if known.kind is FLOAT:
        return FLOAT.tag, 0, known.value
    if known.kind.unboxed or known is not operand:
        tag, whole, real = values.to_mixed(known.kind, known.value)
        return tag, whole, select(tag == INT.tag, to_real(whole), real)
    if values.kind_test(operand, FLOAT):
        return FLOAT.tag, 0, values.kind_assume(operand, FLOAT)
    whole = values.kind_guard(operand, INT)
    return INT.tag, whole, to_real(whole)


def _as_real(a: Operand) -> float:
    tag, whole, real = a.value
    if a.node is not None and a.node.op in (ops.NUMBER_OF, *ops.NUMBER_OPS.values()):
        return real
    return select(tag == INT.tag, to_real(whole), real)


def number_to_float(a: Operand, k: bool) -> float:
    if not k:
        require(below(a.value[1] + _EXACT, 2 * _EXACT + 1))  # the integer payload of a float is 0
    return _as_real(a)


def _number(name: str, a: Operand, b: Operand, real: float) -> Mixed:
    """Give the checked integer result if both operands are ints, and else `real`."""
    if (a.value[0] == INT.tag) & (b.value[0] == INT.tag):
        whole = _checked(name, a.value[1], b.value[1])
        return INT.tag, whole, to_real(whole)
    return FLOAT.tag, 0, real


def number_add(a: Operand, b: Operand) -> Mixed:
    return _number("add", a, b, _as_real(a) + _as_real(b))


def number_sub(a: Operand, b: Operand) -> Mixed:
    return _number("sub", a, b, _as_real(a) - _as_real(b))


def number_mul(a: Operand, b: Operand) -> Mixed:
    return _number("mul", a, b, _as_real(a) * _as_real(b))
