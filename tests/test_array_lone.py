"""Operations with nothing to fuse, and operands with gaps: the driver's other ways give NumPy's results too."""

import warnings

import numpy as np
import pytest

import pijit
from benchmarks import array_sweep
from same import difference
from tests.array_programs import observe
from tests.harness import assert_same, compiled, load, outcome
from tests.modes import needs_llvmlite
from tests.test_arrays import NUMPY, ran_whole

pytestmark = needs_llvmlite

LAYOUTS = [np.s_[:, :], np.s_[1:, 1:-1], np.s_[:, ::2], np.s_[::2, 1::3], np.s_[:, :17], np.s_[3:4, :]]
WHOLE = "a + b, 100 - a, a // 7, a > 50, np.clip(a, 20, 60), np.clip(a, 60, 20), np.array(a), a - b[:, :1], a * b[0]"
REAL = "a / b, a * 0.1, np.tanh(a), np.sqrt(a), np.clip(a, 0.3, 60.1), a.astype('h'), a.astype('l'), np.ones_like(a)"
REDUCED = "a.sum(0), a.sum(1), a.max(), a.min(0), a.max(1), a.all(), a[:, 0].sum(), a[0].min(), a.copy(), a.T.copy()"
FUSED = "np.where(a > b, a // 3, b) + a[0], (np.maximum(a, b) * a).sum(1), ((a > 9) & (b < 70)).sum()"
STORES = "np.add(a, 1, out=a), np.multiply(a, b, out=b), np.tanh(a, out=a)"
CASES = {WHOLE: "Bl", REAL: "fd", REDUCED: "Bf", FUSED: "Bf", STORES: "d", "a * b, a * 2.5, a * 1.5j, abs(a)": "D"}


@pytest.mark.parametrize("results, code", [(results, code) for results, codes in CASES.items() for code in codes])
def test_every_layout(results, code):
    source = f"def run(a, b, c): return {results}"
    plain, function = load(NUMPY, source).run, compiled("O1", NUMPY, source, threads=2).run
    for shape in ((21, 150), (19, 4500)):
        values = np.random.default_rng(0).uniform(1, 80, (2, *shape)).astype(code)
        for layout in LAYOUTS:
            with np.errstate(over="ignore"):
                want, got = (observe(run, [a[layout], b[layout], a]) for run in (plain, function) for a, b in [+values])
            assert difference(want, got) is None, (shape, layout)
    stats = pijit.stats(function)
    assert stats.native_runs >= 2 * len(LAYOUTS) - 2 and not stats.fallbacks, pijit.explain(function)


@pytest.mark.parametrize("code", "fd")
def test_an_extreme_among_both_zeros_is_numpy_s_without_an_exit(code):
    source, rng = "def run(a): return a.max(), a.min(), a.max(1)", np.random.default_rng(0)
    plain, function = load(source).run, compiled("O1", source).run
    for length in (16, 17, 33, 100, 5001) * 4:
        a = rng.choice(np.array([0.0, -0.0], code), (3, length))
        assert difference(plain(a), function(a)) is None
    assert ran_whole(function) or np.lib.NumpyVersion(np.__version__) < "2.3.0"


@pytest.mark.parametrize("code", "fd")
def test_a_fused_extreme_finds_the_one_zero_of_the_other_sign(code):
    source = "def run(a): return (a * 2).max(keepdims=True)"
    for position in (0, 7, 8, 44, 99):
        a, function = np.zeros(100, code), compiled("O1", source).run
        assert function(a).tobytes() == a[:1].tobytes() and ran_whole(function)
        a[position] = -0.0
        assert function(a).tobytes() == load(source).run(a).tobytes() and not ran_whole(function)


@pytest.mark.parametrize("target", "bHil")
def test_a_float_that_does_not_fit_is_cast_as_numpy_does(target):
    source = f"def run(a, b, c): return a.astype('{target}'),"
    for value in (np.nan, -np.inf, 1e30, 2.0**31, 70_000.0, -129.0, -0.9):
        for mode, layout in (("warn", np.s_[:]), ("ignore", np.s_[:]), ("ignore", np.s_[::2]), ("ignore", np.s_[:3])):
            a, function = np.full(200, value)[layout], compiled("O1", source).run
            with np.errstate(all=mode):
                assert difference(observe(load(source).run, [a] * 3), observe(function, [a] * 3)) is None
            assert pijit.stats(function).native_regions


def test_a_lone_operation_that_is_always_refused_becomes_a_call_out():
    source = "def run(a, n): return [a[1:, 1:].sum() + i for i in range(n)]"
    a, function = np.random.default_rng(0).random((100, 100)), compiled("O1", source).run
    with warnings.catch_warnings(action="error"):
        assert function(a, 300) == load(source).run(a, 300)
        function(a, 300)
        for _ in range(100):
            function(a, 1)
    assert pijit.stats(function).exits < 100


def test_the_sweep_measures_compiled_code():
    lines = list(array_sweep.sweep(["r = ~a"], [1], ["c"], [30], iter(range(1000)).__next__))
    assert [(name.split()[3], ratio) for name, ratio, _ in lines] == [("bool", 1), ("uint8", 1)]


def test_a_fill_with_no_operand_but_its_number():
    source = """
    generator = np.random.default_rng(0)
    def run(b, x):
        drawn = generator.multivariate_normal(b[:2], [[2, x], [x, 3]])
        filled = np.full(b.shape, np.int64(3))
        drawn[drawn > 1] = drawn[drawn > 1] * 2
        return drawn, filled
    """
    plain, fast = load(NUMPY, source).run, compiled("O1", NUMPY, source).run
    for b in np.arange(5.0), np.arange(5), np.arange(1.0), np.arange(5.0)[::-1]:
        assert_same(outcome(plain, b, 1.5), outcome(fast, b, 1.5))
    assert pijit.stats(fast).native_runs
