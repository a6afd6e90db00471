"""NumPy's library beyond arithmetic runs inside the region, with NumPy's results."""

import threading
from unittest import mock

import numpy as np
import pytest

import pijit
from pijit.engine import compiler
from same import difference
from tests.array_programs import observe
from tests.harness import compiled, isolated, load, outcome
from tests.modes import each_mode, needs_llvmlite
from tests.test_arrays import NUMPY, check, ramp, ran_whole

GROUPS = [
    "np.sort(m, axis=0), np.argsort(v, kind='stable'), np.searchsorted(v, 1.0, side='right'), sum(v.tolist())",
    "np.where(v > 1)[0], v[np.nonzero(v > 1)], np.flatnonzero(v > 1), np.count_nonzero(v > 1)",
    "np.bincount(i, weights=v, minlength=9), np.take(m, i, axis=1), np.repeat(v, i), np.trace(m), m.diagonal(1)",
    "np.einsum('ij,j->i', m, v), np.inner(v, v), np.convolve(v[:3], v, 'same'), np.correlate(v, v), np.interp(v, i, v)",
    "np.linalg.solve(m + np.eye(9), v), np.linalg.inv(m + np.eye(9)), np.linalg.det(m)",
    "np.linalg.norm(v, 1), np.linalg.norm(v, ord=np.inf), np.linalg.norm(m, 2, axis=1), np.linalg.norm(m, 'fro')",
    "np.maximum.accumulate(m), np.add.reduce(m), np.subtract.outer(v, v), np.ptp(m, axis=0), np.average(m)",
    "np.mean([1.0, v[0]]), np.argmax([v[0], v[1]]), np.round(v, 2), np.diff(v, 2), np.clip(v[1], 0, 1), v.clip(max=1)",
    "np.isclose(m, v, 0.1), np.allclose(v, v + 1e-9), np.array_equal(v, v), np.cross(v[:3], m[1, :3])",
    "np.pad(m, 1), np.pad(m, ((1, 2), (0, 3)), 'wrap'), np.pad(m, (2, 1), 'reflect'), np.pad(m, 2, 'symmetric')",
    "np.pad(i, 3, 'edge'), np.pad(m, 1, constant_values=np.inf), np.append(v, 1), np.column_stack((v, m)), np.flip(m)",
    "(c := m[:, None] * m).sum((0, 2)), c.mean((0, 2), keepdims=True), c.std((2, 0), ddof=1), (c > 1).any((0, 2))",
    "np.dot(m, v), v.dot(m), m.dot(m * 2), np.dot(m.T, v), np.dot(m, m.T), np.dot(m[:, :1], v[:1])",
    "np.atleast_2d(v), np.fliplr(m), np.shape(m), np.polyval(v[:3], v), (i - 2) % 4, (i - 2) // 2, v[0] + (-9 >> i)",
]


def seen(function, *arguments):
    return observe(function, arguments)


@needs_llvmlite
@pytest.mark.parametrize("group", GROUPS)
def test_functions_stay_in_the_region(group):
    source = f"def run(v, m, i): return {group}"
    plain, function = load(NUMPY, source).run, compiled("O1", NUMPY, source).run
    assert difference(*(seen(run, ramp(9), ramp(9, 9), np.arange(9) % 4) for run in (plain, function))) is None
    assert ran_whole(function)
    for odd in (
        (np.zeros(9), np.zeros((9, 9)) - np.eye(9), -np.arange(9)),
        (ramp(9) * np.inf, ramp(9, 9).T, np.arange(9)),
    ):
        assert difference(*(seen(run, *odd) for run in (plain, function))) is None


@each_mode("O0", "O1")
def test_small_functions_are_inlined_at_each_use(mode):
    source = """
    def run(v, m):
        slope = np.diff(np.polyval(v[:3], v)) / np.diff(np.polyval(v[:2], v))
        return slope, np.transpose(m) + np.transpose(m) * np.transpose(m) - np.transpose(np.copy(m), (1, 0))
    """
    with mock.patch.object(compiler, "generate", wraps=compiler.generate) as generate:
        assert ran_whole(check(mode, source, lambda: [ramp(9), ramp(9, 9)]))
    assert len(generate.call_args.args[1].program.units) == 1


@each_mode("O0", "O1")
def test_a_singular_matrix_raises_even_if_errors_are_ignored(mode):
    function = check(mode, "def run(m): return np.linalg.inv(m * 2)", lambda: [np.eye(3)])
    with np.errstate(all="ignore"), pytest.raises(np.linalg.LinAlgError):
        function(np.ones((3, 3)))
    assert pijit.stats(function).compiled_runs


@needs_llvmlite
@pytest.mark.parametrize("dtype", "?hfdD")
def test_masks_and_index_arrays(dtype):
    source = """
    def run(a, mask, i):
        picked = a[mask], a[mask[:, 0]], a[i], a[0][i.astype("i")], a[0][(i % 4).astype("B")]
        a[mask] = picked[0][::-1].copy()
        return picked
    """

    def arguments(rows, limit, top=4):
        mask = ((ramp(rows, 7) > limit) * 3).astype("B").view(bool)
        return ramp(rows, 7, dtype=dtype), mask, np.arange(-4, top).reshape(2, -1)

    cases = [(50, 1.5), (4, 2), (301, 2.499), (9, 0), (9, 9)]
    function = check("O1", source, *(lambda case=case: arguments(*case) for case in cases))
    assert ran_whole(function)
    assert outcome(function, *arguments(5, 1, 6)) == outcome(load(NUMPY, source).run, *arguments(5, 1, 6))


DRAWS = """
def run(rng, scale):
    np.random.seed(3)
    found = []
    for n in range(40):
        found += [rng.random(), rng.normal(1, scale), rng.uniform(-1, scale), rng.standard_normal()]
        found += [np.random.rand(), np.random.randn(), np.random.uniform(high=scale), np.random.randint(n + 1)]
        found += [rng.integers(n, 99)]
        found += [(rng.integers(-9, top), np.random.randint(-9, top)) for top in (-8, 2**32 - 9, 2**62)]
        found += [rng.normal(size=(2, 3)) * 2, np.random.randn(4), rng.gamma(2, scale), np.random.normal(0, scale, 5)]
    return found
"""


def draws(function, scale):
    rng = np.random.default_rng(1)
    return outcome(function, rng, scale), rng.bit_generator.state, np.random.random()


@each_mode("O0", "O1")
@isolated
def test_random_numbers_come_in_the_same_order(mode):
    plain, function = load(NUMPY, DRAWS).run, compiled(mode, NUMPY, DRAWS).run
    assert draws(plain, 2.5) == draws(function, 2.5)
    report = str(pijit.explain(function))
    assert pijit.stats(function).compiled_runs and pijit.stats(function).fallbacks < 5, report
    threading.Thread(target=threading.Event().wait, daemon=True).start()  # so that the lock matters
    for scale in (2.5, 0.0, -1.0, np.inf):
        assert draws(plain, scale) == draws(function, scale), scale
