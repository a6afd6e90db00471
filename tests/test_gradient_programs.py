"""Gradients of whole programs: generated ones with aliases, views and overwrites, and the workloads."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pijit
from benchmarks.workloads import gradients as workloads
from pijit import options
from pijit.gradients.transforms import Run
from pijit.gradients.trees import map_leaves
from tests.modes import each_mode
from tests.slopes import FORCED, check, variants
from tests.test_gradient_rules import jax  # noqa: F401

PROGRAM = """
class Box:
    def __init__(self, number, vector):
        self.number, self.vector = number, vector

    def mix(self, other):
        return self.number * other if other > 0 else self.vector[0] * other

def bump(vector, by):
    vector[1] += math.sin(by)
    return vector

def f(point, fixed):
    x, y, u, m = point
    v, w, z = np.ones(len(u)), m[0], 0.5
    box, items = Box(x, u), [x, 1.5, y]
    for i in range(3):
{}
    return x + y * z + (u * v).sum() + np.sum(w * fixed) + np.sin(m).sum() + box.number * box.vector[0] + sum(items)
"""
INDEXES = st.sampled_from(["0", "1", "-1", "i"])
SCALAR_NAMES = st.sampled_from(["x", "y", "z", "box.number", "items[i]", "items[-1]"])
VECTOR_NAMES = st.sampled_from(["u", "v", "w", "box.vector", "fixed", "m[i]", "m[:, 1]", "u[::-1]", "m.T[0]"])


def formatted(forms, *parts):
    return st.builds(str.format, st.sampled_from(forms), *parts)


SCALARS = st.deferred(
    lambda: (
        SCALAR_NAMES
        | formatted(["{}[{}]", "{}.mean()", "m[{1}, 2]", "0.7", "np.cos({}).max()"], VECTOR_NAMES, INDEXES)
        | formatted(
            ["({} + {})", "({} * {})", "math.tanh({} - {})", "box.mix({})", "max({}, 0.1 + {})"], SCALARS, SCALARS
        )
        | formatted(["np.tanh({} @ {})"], VECTORS, VECTORS)
    )
)
VECTORS = st.deferred(
    lambda: (
        VECTOR_NAMES
        | formatted(["({} + {})", "({} * {})", "np.sin({} - {})", "{}.copy()", "np.tanh(m @ {})"], VECTORS, VECTORS)
        | formatted(["({} * {})", "({1} - {0})", "bump({}, {})", "np.roll({}, 1)", "{}[order]"], VECTORS, SCALARS)
    )
)
SIGNS = st.sampled_from(["=", "=", "+=", "-=", "*="])
STATEMENTS = st.one_of(
    formatted(["{} {} math.sin({})", "{} {} {}"], SCALAR_NAMES, SIGNS, SCALARS),
    formatted(["{} {} np.cos({})", "{} {} {}"], st.sampled_from(["u", "v", "w", "box.vector"]), SIGNS, VECTORS),
    formatted(["{}[{}] {} np.sin({})"], VECTOR_NAMES, INDEXES, SIGNS, SCALARS),
    formatted(["{}[:] {} np.sin({})", "{}[1:] {} {}[:-1]", "{}[order] {} np.cos({})"], VECTOR_NAMES, SIGNS, VECTORS),
    formatted(["np.sin({1}, out={0})", "np.add.at({}, order, np.sin({}))", "u, v = {}, {}"], VECTOR_NAMES, VECTORS),
    formatted(
        ["if {} > 0.3: x, y = y, {}", "items.append(math.cos({}))", "m[1:, :2] *= math.cos({})"], SCALARS, SCALARS
    ),
)


def run_program(lines, size, seed, **chosen):
    names = {"np": np, "math": math, "order": np.arange(size)[::-1] // 2}
    exec(PROGRAM.format("\n".join(" " * 8 + line for line in lines)), names)
    rng = np.random.default_rng(seed)
    point = rng.uniform(-1, 1), rng.uniform(-1, 1), rng.uniform(-1, 1, size), rng.uniform(-1, 1, (size, size))
    fixed = rng.uniform(-1, 1, size)
    with np.errstate(all="ignore"):
        if not abs(names["f"]((*point[:2], point[2].copy(), point[3].copy()), fixed.copy())) < 1e4:
            return
    check(names["f"], point, fixed, step=1e-7, **chosen)
    assert variants(names["f"], **chosen) > 0


# The sizes are those of a short vector, of an array that is copied when it is saved, and of one that is borrowed.
@settings(max_examples=3 * settings.default.max_examples)
@given(st.lists(STATEMENTS, min_size=2, max_size=7), st.sampled_from([3, 9, 70]), st.integers(0, 99))
def test_generated_programs(lines, size, seed):
    run_program(lines, size, seed)


@each_mode("O0", "O1")
@settings(max_examples=settings.default.max_examples // 5)
@given(st.lists(STATEMENTS, min_size=3, max_size=5), st.sampled_from([3, 70]), st.integers(0, 99))
def test_generated_programs_compiled(mode, lines, size, seed):
    run_program(lines, size, seed, jit_level=mode, **FORCED)


NAMES = [name.removesuffix("_args") for name in vars(workloads) if name.endswith("_args")]
SHORTENED = {
    "logistic_loss": lambda weights, features, labels: (weights, features[:500], labels[:500]),
    "mixture_likelihood": lambda parameters, points: (parameters, points[:200]),
    "epidemic_misfit": lambda rates, observed, count=50: (rates, observed[:count]),
    "heat_misfit": lambda conductivity, wanted, steps, count=5: (conductivity, wanted, count),
    "volatility_likelihood": lambda parameters, returns, count=200: (parameters, returns[:count]),
    "cluster_energy": lambda coordinates, cutoff: (coordinates[:20], cutoff),
}


def workload(name, **size):
    arguments = getattr(workloads, f"{name}_args")()
    return getattr(workloads, name), *SHORTENED.get(name, lambda *same: same)(*arguments, **size)


@pytest.mark.parametrize("name", NAMES)
def test_a_workload(name):
    check(*workload(name), jit_level="O0")
    assert variants(getattr(workloads, name), jit_level="O0") > 0


@each_mode("O0", "O1")
@pytest.mark.parametrize("name", ["heat_misfit", "epidemic_misfit"])
def test_a_workload_compiled(name, mode):
    function, *arguments = workload(name)
    check(function, *arguments, jit_level=mode, **FORCED)
    gradient = pijit.grad(function, jit_level=mode, **FORCED)
    gradient(*arguments)
    counts = pijit.stats(gradient)
    assert (counts.native_runs if mode == "O1" else counts.compilations) > 0
    assert ("native" if mode == "O1" else "bytecode") in str(pijit.explain(gradient))


@pytest.mark.parametrize("name", NAMES[:4])
def test_a_workload_agrees_with_jax(name, jax, monkeypatch):  # noqa: F811
    function, *arguments = workload(name)
    found = [pijit.grad(function)(*arguments) for _ in range(2)]
    monkeypatch.setattr(workloads, "np", jax.numpy)
    expected = jax.grad(function)(*arguments)
    for gradient in found:
        map_leaves(lambda path, *pair: np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-12), gradient, expected)


@pytest.mark.parametrize(
    ("name", "count"), [("heat_misfit", 5), ("volatility_likelihood", 50), ("epidemic_misfit", 20)]
)
def test_the_tape_grows_no_faster_than_the_work(name, count):
    def size(count):
        function, point, *rest = workload(name, count=count)
        run = Run(options.resolve({"jit_level": "O0"}))
        run.call(function, (run.enter(point, "the point"), *rest), {})
        return np.array([run.tape.size, run.tape.count, len(run.tape.records), len(run.tape.kept)])

    size(count), size(count)
    assert all(size(10 * count) <= 10.5 * size(count))
