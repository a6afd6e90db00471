"""Random numbers that native code draws: the results, the errors and the generator's state are NumPy's."""

import threading

import numpy as np
import pytest

import pijit
from same import difference
from tests.array_programs import observe
from tests.harness import assert_ran, compiled, isolated, load
from tests.modes import each_mode, needs_llvmlite
from tests.test_arrays import NUMPY, kernels, ran_whole

# `a` is a vector of 6 probabilities, `b` a matrix of counts with 6 columns, and `n` a count.
NATIVE = {
    "integers": "g.integers(9, size=n), g.integers(-3, n, (2, n)), g.integers(b), g.integers(-b[0], 1 << 40, (n, 6)), "
    "g.integers(3, 256, n, 'B'), g.integers(-9, n, 3, np.int16), g.integers(n, size=4, dtype='i'), g.integers(n)",
    "counts": "g.poisson(n), g.poisson(a * 40), g.poisson(b), g.poisson(2.5, n), g.poisson([1, 2], (n, 2))",
    "reals": "g.normal(a, b), g.normal(size=n) * 2, g.normal(), g.normal(b[:, 0], 0.0), g.uniform(-a, n), g.random(n), "
    "g.laplace(a), g.standard_normal((n, 1)), g.gumbel(1, a), g.logistic()",
    "choices": "g.choice(n), g.choice(a), g.choice([-1, 1], (n, 2)), g.choice(6, p=a), g.choice(b[0], n, p=a), "
    "g.choice(2, 3, p=[0.25, 0.75]), g.choice(b.astype('B')[1], 4, False), g.choice(n + 3, 3, replace=False), "
    "g.choice(20_000, n, False)",
    "correlated": "g.multivariate_normal(a, np.eye(6) + a * a[:, None]), g.multivariate_normal([n], [[2]], 1), "
    "g.multivariate_normal([0, n], [[2, 1], [1, 2.5]], n + 1), g.multivariate_normal(b[0], b.T @ b * 0.1 + 1) * 2",
    "orders": "g.permutation(n), g.permutation(a) + a, g.shuffle(b), g.shuffle(b[:, 1]), g.shuffle(a), a * 1, "
    "g.permutation([3, 1, 2])",
}
ONLY_NEW = (
    "g.binomial(n, 0.3), g.binomial(b * 30, a), g.binomial(n, a, (2, 6)), g.gamma(a * 9, b), g.beta(a, 2), "
    "g.geometric(a), g.exponential(a), g.lognormal(a), g.chisquare(b), g.standard_t(n), g.rayleigh(a), "
    "g.integers(n, size=3, endpoint=True), g.standard_exponential(n)"
)
GENERATORS = {
    "new": lambda: np.random.default_rng(1),
    "twister": lambda: np.random.Generator(np.random.MT19937(2)),
    "legacy": lambda: np.random.RandomState(3),
}


def functions(mode, results, kind="new"):
    source = f"def run(a, b, c, g, n): return {results},"
    source = source.replace("g.integers", "g.randint") if kind == "legacy" else source
    return load(NUMPY, source).run, compiled(mode, NUMPY, source).run


def compare(plain, function, kind="new", counts=(5, 1, 37), spoil=lambda a, b: (a, b)):
    seen = []
    for run in (plain, function):
        g, results = GENERATORS[kind](), []
        for n in counts:
            a, b = spoil(np.arange(1, 7) / 21, np.arange(1, 25).reshape(4, 6))
            found, _, stored, warned = observe(run, [a, b, a, g, n])
            results.append((found, stored, warned))
        seen.append((results, g.get_state(False) if kind == "legacy" else g.bit_generator.state))
    assert (fault := difference(*seen)) is None, (fault, seen[1][0][0][0])


@each_mode("evaluator", "O1")
@pytest.mark.parametrize(
    "name, kind", [*((name, kind) for name in NATIVE for kind in ("new", "legacy")), ("", "twister")]
)
def test_draws_need_no_call_out(mode, name, kind):
    plain, function = functions(mode, NATIVE.get(name, ONLY_NEW), kind)
    compare(plain, function, kind)
    assert ran_whole(function), pijit.explain(function)


@each_mode("O0")
@pytest.mark.parametrize("kind", ["new", "legacy"])
def test_bytecode_calls_the_methods(mode, kind):
    plain, function = functions(mode, "g.poisson(n), g.binomial(n, 0.5, 3), g.integers(n), g.choice(n)", kind)
    compare(plain, function, kind)
    assert pijit.stats(function).compilations


SPOILT = {
    "g.poisson(a)": [lambda a, b: (-a, b), lambda a, b: (a * np.nan, b), lambda a, b: (a * 1e20, b)],
    "g.normal(1, a)": [lambda a, b: (a * -0.0, b), lambda a, b: (a * np.nan, b), lambda a, b: (a[:0], b)],
    "g.binomial(b, a)": [lambda a, b: (a * 4, b), lambda a, b: (a, 9 - b), lambda a, b: (a, b[:, :1])],
    "g.uniform(-a, a)": [lambda a, b: (-a, b), lambda a, b: (a * 0 + 1e308, b)],
    "g.integers(2 - n, b, (4, 6))": [lambda a, b: (a, -b), lambda a, b: (a, b.copy("F")), lambda a, b: (a, b[:3])],
    "g.integers(n * 9, size=n - 1, dtype='B')": [],
    "g.choice(6, n, p=a)": [lambda a, b: (a * 1.001, b), lambda a, b: (a[1:], b), lambda a, b: (a * 9 - 4 / 3, b)],
    "g.choice(6, p=a.astype('f'))": [lambda a, b: (a * 1.0004, b)],
    "g.choice(2, p=[np.float32(0.5), np.float32(a[0] * 10.5)])": [lambda a, b: (a * 1.0002, b)],
    "g.multivariate_normal(a, np.eye(6) * a + b[0, 0], n - 1)": [
        *(lambda a, b, factor=factor: (a * factor, b) for factor in (-1, np.nan, np.inf, 1.7e308, 0)),
        lambda a, b: (a[:1], b),
    ],
    "g.choice(a, n, False)": [lambda a, b: (a[:0], b)],
    "g.choice(n - 1), g.choice(9, n, False), g.choice(10_001, n * 9, False)": [],
    "g.shuffle(b)": [lambda a, b: (a, np.broadcast_to(b, b.shape)), lambda a, b: (a, b.T), lambda a, b: (a, b[:, :0])],
    "g.permutation(a)": [lambda a, b: (a[:0], b)],
    "g.permutation(n - 2), g.integers(9, size=n**3 * 2), g.random(n * 9)": [],
}


@needs_llvmlite
@pytest.mark.parametrize("kind", ["new", "legacy"])
@pytest.mark.parametrize("results", SPOILT)
def test_what_native_code_refuses_is_done_by_numpy_from_the_same_state(results, kind):
    for spoil in SPOILT[results] or [lambda a, b: (a, b)]:
        plain, function = functions("O1", results, kind)
        compare(plain, function, kind, [5])
        assert_ran(function, "O1")
        compare(plain, function, kind, (5, 1, 37, 0, 5), spoil)


@needs_llvmlite
def test_what_follows_a_draw_is_fused(caplog):
    source = "def run(a): return ((np.random.poisson(a) // 64 - a) ** 2).sum()"
    assert kernels(caplog, source, np.ones(99)) == ["right_shift subtract square add over [0]"]


@needs_llvmlite
def test_and_so_is_what_follows_a_draw_that_is_called_out(caplog):
    source = "def run(a): return ((np.random.poisson(a) // 64 - a) ** 2).sum()"
    function = compiled("O1", NUMPY, source, print_after_all=True).run
    assert [function(np.ones(99_999)) for _ in range(3)] == [99_999] * 3
    assert "[right_shift subtract square add over [0]]" in caplog.text


@needs_llvmlite
@isolated
def test_a_draw_waits_for_the_thread_that_has_the_lock():
    plain, function = functions("O1", "g.integers(9, size=n), g.random()")
    g, is_held, order = np.random.default_rng(1), threading.Event(), []
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    compare(plain, function)
    assert ran_whole(function)

    def hold():
        with g.bit_generator.lock:
            is_held.set()
            threading.Event().wait(0.2)
            order.append("released")

    threading.Thread(target=hold).start()
    is_held.wait()
    function(np.ones(6), np.ones((4, 6), int), np.ones(6), g, 5)
    assert order == ["released"]
