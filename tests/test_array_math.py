"""`exp` and its like have NumPy's bits and warnings, also where a kernel does not call NumPy's loop."""

import warnings

import numpy as np
import pytest

import pijit
from tests.harness import compiled, load
from tests.modes import needs_llvmlite

pytestmark = needs_llvmlite

EXPRESSIONS = ["np.exp(x)", "np.log(x)", "x ** p", "np.sin(x)", "np.cos(x)", "x % p"]
EXPONENTS = [3, 4, 7, 16, 17, -2, -3, -16, 1.5, -1.5, 2.5, 15.5, -0.5, 1.7, 1e300, np.nan]


def both(expression):
    source = f"import numpy as np\ndef run(x, p): return {expression}"
    return load(source).run, compiled("O1", source).run


def operands(dtype, count):
    rng = np.random.default_rng(0)
    spreads = [rng.normal(size=count) * scale for scale in (1e-9, 0.01, 1, 30, 400)]
    near_one = [1 + rng.normal(size=count) * scale for scale in (1e-12, 1e-5, 0.01, 0.2)]
    any_bits = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    whole = np.arange(-500, 5000) / 4  # whose powers are exact, or halfway between two floats
    return np.concatenate(
        [*(part.astype(dtype) for part in (*spreads, *near_one, whole, whole * np.pi)), any_bits, abs(any_bits)]
    )


def same_bits(want, got):
    return np.array_equal(want, got, equal_nan=True) and np.all((np.signbit(want) == np.signbit(got)) | np.isnan(want))


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_bits_are_numpy_s(expression, dtype):
    (plain, function), x = both(expression), operands(dtype, 10_000 if "p" in expression.split() else 100_000)
    with np.errstate(all="ignore"):
        for p in EXPONENTS if "p" in expression.split() else [0]:
            for part in (x, *(x[-5000 * length :][:length] for length in range(2, 20))):
                assert same_bits(plain(part, float(p)), function(part, float(p))), p
    assert pijit.stats(function).native_runs and not pijit.stats(function).exits


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_warnings_are_numpy_s(expression, dtype):
    info, (plain, function) = np.finfo(dtype), both(expression)
    for odd in (2, 0, -0.0, -1, np.inf, -np.inf, np.nan, info.max, info.smallest_normal, 1e-40, 89, -100, 710, -740):
        pijit.reset(function)
        x, seen = np.array([1.5] * 20 + [odd], dtype), []
        for run in (plain, function):
            with np.errstate(all="warn"), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                result = run(x, -1.5)
            seen.append((result.tobytes(), [str(warning.message) for warning in caught]))
        assert seen[0] == seen[1], odd
    assert pijit.stats(function).native_runs
