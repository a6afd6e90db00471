"""`exp`, `log`, `power`, `sin`, `cos` and `%` on vectors, with the bits that `arrays/fingerprints.py` knows.

Each formula gives its results and the lanes in which they are certain; NumPy's loop does the others. No formula raises
a flag, and every operand for which NumPy would is uncertain.

The C library's float64 functions are within little more than half a unit in the last place. So they are correctly
rounded wherever the true result is not close to halfway between two floats, and a formula with a few more bits can
tell. NumPy's float32 functions are far from that, and are followed operation for operation.
"""

from typing import Any

from pijit.arrays.originals import np
from pijit.codegen.native.kernels.lanes import Lanes
from pijit.codegen.native.primitives import Constants, memory_of
from pijit.cpython.originals import math

Answer = tuple[Lanes, Lanes]

# In units in the last place: what the library's source states beyond the half, and what our formula may add.
_EXP_MARGIN, _LOG_MARGIN, _POWER_MARGIN = 0.011 + 0.010, 0.020 + 0.012, 0.04 + 0.005
_SINE_MARGIN = 0.05 + 0.01
LARGEST_EXPONENT = 16

_ROWS = 128
_LOWEST_FRACTION = 0.6875  # logarithms are taken of numbers from here to twice as much


def _split(value: Any, bits: int) -> tuple[Any, Any]:
    """A multiple of `2**-bits`, and the rest."""
    high = np.rint(value * 2.0**bits) / 2.0**bits
    return high.astype(np.float64), (value - high).astype(np.float64)


def _table(name: str, *columns: Any) -> Any:
    return Constants(name, np.stack(columns, axis=1).view(np.int64).ravel().tolist())


def _powers_of_two() -> Any:
    """Tabulate, for each fraction of the exponent, the nearest float and its relative error."""
    high, low = _split(np.exp2(np.arange(_ROWS, dtype=np.longdouble) / _ROWS), 52)
    return _table("powers", high, low / high)


def _logarithms() -> Any:
    """Tabulate, for each interval, a factor that brings it near 1 with no rounding, and minus the logarithm of that."""
    bounds = (np.float64(_LOWEST_FRACTION).view(np.int64) + (np.arange(_ROWS + 1) << 45)).view(np.float64)
    low, high = bounds[:-1], bounds[1:]
    grid = np.where(low < 1, 128, 256)
    factors = np.where((low == 1) | (high == 1), 1, np.rint(2 / (low + high) * grid) / grid)
    return _table("logarithms", factors, *_split(0 - np.log(factors.astype(np.longdouble)), 42), np.zeros(_ROWS))


def _sines() -> Any:
    """Tabulate, for each step of a full turn, the sine and the cosine, each as the sum of two floats."""
    rising = np.sin(np.arange(_ROWS // 2 + 1, dtype=np.longdouble) * np.arctan(np.longdouble(1)) * 4 / _ROWS)
    half = np.concatenate([rising, rising[-2:0:-1]])
    sines = np.concatenate([half, -half])
    parts = [(exact.astype(np.float64), exact) for exact in (sines, np.roll(sines, -_ROWS // 2))]
    return _table("sines", *(part for high, exact in parts for part in (high, (exact - high).astype(np.float64))))


_POWERS, _LOGARITHMS, _SINES = _powers_of_two(), _logarithms(), _sines()
_PI_REST = 1.2246467991473532e-16
_LN2_HIGH, _LN2_LOW = 0.6931471805598903, 5.497923018708371e-14  # the first is a multiple of 2**-42
_LN2_SHORT, _LN2_REST = 0.6931471803691238, 1.9082149292705877e-10  # and here of 2**-32


def _within(x: Lanes, low: float, high: float, signed: bool = True) -> Lanes:
    """Whether the magnitude is. It looks at the bits, so that a NaN raises no flag."""
    bits = (x.call("fabs") if signed else x).recast()
    return bits - x.bits_of(low) < x.bits_of(high) - x.bits_of(low)


def _is_zero(x: Lanes) -> Lanes:
    return x.call("fabs").recast().equals(0)


def _is_certain(rounded: Lanes, rest: Lanes, margin: float) -> Lanes:
    """Whether the sum would round to the same float if it were off by the margin."""
    return rest.fma(0.5 / (0.5 - margin), rounded).equals(rounded)


def _rounded(high: Lanes, low: Lanes, margin: float) -> Answer:
    result = high + low
    return result, _is_certain(result, high - result + low, margin)


def exp_of_double(x: Lanes) -> Answer:
    usual = _within(x, 2.0**-100, 700) | _is_zero(x)
    x = x.unless(usual, 0)
    shifted = x.fma(_ROWS / math.log(2), 1.5 * 2**52)
    steps, count = shifted - 1.5 * 2**52, shifted.recast()
    r = steps.fma(-_LN2_REST / _ROWS, steps.fma(-_LN2_SHORT / _ROWS, x))
    power, error = (count & _ROWS - 1).rows_of(memory_of(x.out, _POWERS), 2)
    growth = r + (r * r).fma(r.polynomial([1 / math.factorial(n) for n in range(2, 7)]), error)
    result = power.fma(growth, power)
    certain = _is_certain(result, power.fma(growth, power - result), _EXP_MARGIN)
    return (result.recast() + ((count & -_ROWS) << 45)).recast(), usual & certain


def _exponent_and_fraction(x: Lanes, lowest: float, bits: int) -> tuple[Lanes, Lanes]:
    """Split a float into its exponent and its fraction.

    The fraction is from `lowest` to twice that. The exponent is counted in the low bits of a large float.
    """
    offset = x.recast() - x.bits_of(lowest)
    biased = offset + x.bits_of(1.0) >> bits
    exponent = (biased | x.bits_of(2.0**bits)).recast() - (2.0**bits + (x.bits_of(1.0) >> bits))
    return exponent, (x.recast() - (offset & -1 << bits)).recast()


def log_of_double(x: Lanes) -> Answer:
    usual = _within(x, 2.0**-1022, math.inf, signed=False)
    exponent, fraction = _exponent_and_fraction(x, _LOWEST_FRACTION, 52)
    row = (x.recast() - x.bits_of(_LOWEST_FRACTION)) >> 45 & _ROWS - 1
    factor, high, low, _ = row.rows_of(memory_of(x.out, _LOGARITHMS), 4)
    r, whole = fraction.fma(factor, -1), exponent.fma(_LN2_HIGH, high)  # both are exact
    high = whole + r
    low = whole - high + r + exponent.fma(_LN2_LOW, low)
    low = (r * r * r).fma(r.polynomial([(-1) ** (n + 1) / n for n in range(3, 10)]), low)
    result, certain = _rounded(high, (r * -0.5).fma(r, low), _LOG_MARGIN)
    return result, usual & certain


def sine_of_double(x: Lanes, quarters: int = 0) -> Answer:
    """Compute the sine of `x` plus so many quarter turns. Near a zero the reduction has too few bits."""
    usual = _within(x, 2.0**-22, 2.0**20)
    x = x.unless(usual, 1)
    shifted = x.fma(_ROWS / math.pi, 1.5 * 2**52)
    steps, row = shifted - 1.5 * 2**52, shifted.recast() + quarters * _ROWS // 2 & 2 * _ROWS - 1
    rough = steps.fma(-math.pi / _ROWS, x)  # exact
    r = steps.fma(-_PI_REST / _ROWS, rough)
    r_low = steps.fma(-_PI_REST / _ROWS, rough - r)
    sine, sine_low, cosine, cosine_low = row.rows_of(memory_of(x.out, _SINES), 4)
    slope, square = cosine * r, r * r
    high = sine + slope
    low = sine - high + slope + cosine.fma(r, -slope) + cosine.fma(r_low, cosine_low.fma(r, sine_low))
    evens, odds = (
        square.polynomial([(-1) ** (n // 2) / math.factorial(n) for n in range(first, 8, 2)]) for first in (2, 3)
    )
    result, certain = _rounded(high, square.fma(sine.fma(evens, slope * odds), low), _SINE_MARGIN)
    return result, usual & certain & _within(result, 2.0**-22, 2)


def cosine_of_double(x: Lanes) -> Answer:
    return sine_of_double(x, 1)


def remainder_of_double(x: Lanes, divisor: Lanes) -> Answer:
    """The divisor is positive and of a usual size. The quotient may be one too large, which is put right exactly."""
    size = x.call("fabs")
    usual = (_within(x, 2.0**-400, math.inf) & (size.recast() < (divisor * 2.0**50).recast())) | _is_zero(x)
    size = size.unless(usual, 0)
    rest = (-(size / divisor).call("trunc")).fma(divisor, size)
    rest = rest + divisor.unless(rest < 0, 0)
    is_turned = (x.like(0).recast() < rest.recast()) & (size.recast() < x.recast())
    return (divisor - rest).unless(is_turned, rest), usual


# A power is built up as the sum of two floats, one factor at a time.


def start_power(x: Lanes, is_root: bool) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The base, where it is usual, and the first factor: the base or its square root."""
    usual = _within(x, 2.0**-48, 2.0**48, signed=not is_root)
    x = x.unless(usual, 1)
    if not is_root:
        return x, usual, x, x.like(0)
    root = x.call("sqrt")
    return x, usual, root, (-root).fma(root, x) / (root + root)


def times(high: Lanes, low: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    product = high * x
    return product, low.fma(x, high.fma(x, -product))


def inverse(high: Lanes, low: Lanes) -> tuple[Lanes, Lanes]:
    quotient = 1 / high
    return quotient, quotient * (-quotient).fma(low, (-quotient).fma(high, 1))


def finish_power(high: Lanes, low: Lanes, usual: Lanes) -> Answer:
    result, certain = _rounded(high, low, _POWER_MARGIN)
    return result, usual & certain


# The coefficients of NumPy's rational approximations.
_EXP_ABOVE = (
    1,
    0.7257664613233124,
    0.2473615434895521,
    0.051145120816372984,
    0.006757896990527505,
    5.082762527590694e-4,
)
_EXP_BELOW = (1, -0.27423353904116675, 0.0215950937568583)
_LOG_ABOVE = (0, 1, 2.112677543073053, 1.4800006335765066, 0.3808837741388408, 0.025899791179079227)
_LOG_BELOW = (1, 2.612677543073109, 2.4530060717847366, 0.9864942958519419, 0.15464763749839067, 0.005875095403124574)


def exp_of_single(x: Lanes) -> Answer:
    usual = _within(x, 2.0**-100, 86) | _is_zero(x)
    x = x.unless(usual, 0)
    shifted = x.fma(1 / math.log(2), 1.5 * 2**23)
    steps = shifted - 1.5 * 2**23
    r = steps.fma(-1.42860677e-6, steps.fma(-0.693145752, x))
    result = r.polynomial(_EXP_ABOVE) / r.polynomial(_EXP_BELOW)
    is_clear = r.call("fabs") < 0.3465  # else the steps depend on whether NumPy's compiler fused their product
    return (result.recast() + (shifted.recast() << 23)).recast(), usual & is_clear


def log_of_single(x: Lanes) -> Answer:
    lowest = float(np.nextafter(np.float32(math.sqrt(0.5)), np.float32(1)))
    exponent, fraction = _exponent_and_fraction(x, lowest, 23)
    r = fraction - 1
    result = exponent.fma(math.log(2), r.polynomial(_LOG_ABOVE) / r.polynomial(_LOG_BELOW))
    return result, _within(x, 2.0**-126, math.inf, signed=False)


def record(answer: Answer, results: Any, certainties: Any) -> None:
    """Store the results, and which of them are certain.

    `certainties` is the address of a byte, which gets a bit for each lane.
    """
    answer[0].store(results)
    out, certain = answer[1].out, answer[1].value
    out.lines.append(
        f"store {out.value('i8', f'bitcast {certain} to i8')}, {out.value('ptr', f'inttoptr {certainties} to ptr')}"
    )
