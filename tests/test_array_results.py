"""Results have NumPy's dtype object, base and strides, and the bits that NumPy's choice of a loop gives them."""

import itertools
import pickle

import numpy as np
import pytest

import pijit
from same import difference
from tests.array_programs import observe
from tests.harness import assert_ran, compiled, load, output_of
from tests.modes import each_mode, needs_llvmlite

NUMPY = "import numpy as np"


def check(mode, results, *calls):
    source = f"def run(a, b, c):\n return {results},"
    plain, function = load(NUMPY, source).run, compiled(mode, NUMPY, source).run
    for call in calls:
        fault = difference(observe(plain, call()), observe(function, call()))
        assert fault is None, fault
    assert_ran(function, mode)


OWN_DTYPES = [np.dtype("d", metadata={"unit": "m"}), pickle.loads(pickle.dumps(np.dtype("d")))]


@each_mode("O0", "O1")
@pytest.mark.parametrize(
    "results",
    [
        "a.dtype.metadata",
        "a.copy()",
        "a + 1",
        "np.zeros_like(a)",
        "a[1:] * b[1:]",
        "a.T.sum(0)",
        "a[0, :3] * 2",
        "a[b > 1]",
    ],
)
def test_a_result_has_numpy_s_dtype_object(mode, results):
    values = np.arange(20.0).reshape(2, 10)
    calls = [lambda dtype=dtype: [values.astype(dtype), values, values] for dtype in ("d", *OWN_DTYPES, "d")]
    check(mode, results, *calls)


@each_mode("O0", "O1")
@pytest.mark.parametrize("dtype", OWN_DTYPES)
def test_elements_are_compiled_whatever_the_dtype_object(mode, dtype):
    source = """
    def run(a):
        for row in a[1:]:
            for i in range(1, a.shape[1]):
                row[i] += row[i - 1]
        a[0] = 3
        return a[:, 1]
    """
    function, want, got = compiled(mode, source).run, np.ones((3, 9), dtype), np.ones((3, 9), dtype)
    assert difference(load(source).run(want), function(got)) is None and function(got).dtype is dtype
    stats = pijit.stats(function)
    assert stats.compiled_runs and (stats.exits, stats.fallbacks) == (0, 0)


@each_mode("O0", "O1")
@pytest.mark.parametrize(
    "results",
    [
        "np.roll(a[0], 3), np.roll(a[0], 3, 0), np.roll(a[0], (1,)), np.roll(a, 1, 1)",
        "np.linspace(0, 1, 9), np.linspace(0.5, 2, 3, False)[1:], np.eye(3), np.identity(1, bool)",
        "a[:1] * 2, a[:, :1] + b, a.T[:1].astype('f'), a[None] + 1, a.sum(1, keepdims=True), np.zeros_like(a[:, None])",
        "c.copy(), np.array(c), c.astype(bool), np.roll(c, 1), np.where(c, c, c[::-1]), c[c], c[::2].copy(), c | c",
    ],
)
def test_a_result_has_numpy_s_base_strides_and_bytes(mode, results):
    grid, flags = np.arange(20.0).reshape(2, 10), np.arange(40, dtype=np.uint8).view(bool)
    check(mode, results, *(lambda a=a: [a, grid[:1], flags] for a in (grid, grid.copy("F"), grid[:1], grid[:, ::2])))


LAYOUTS = [np.s_[:, :], np.s_[:, :11], np.s_[:, ::2], np.s_[:, :1], np.s_[::-1, ::-1], np.s_[:1, :]]


@each_mode("O0", "O1")
@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize(
    "result",
    [
        *(f"np.{name}(a, {other})" for name in ("fmax", "fmin", "maximum", "minimum") for other in ("b", "-0.0")),
        *("np.clip(a, b, 1)", "np.clip(a, 0.0, 1)", "np.clip(a, -1, -0.0)", "np.clip(a, b, b)"),
        *("a.max(1)", "a.min(0)", "(a * 1).max(keepdims=True)"),
    ],
)
def test_the_choice_among_zeros_and_nans_is_numpy_s(mode, result, dtype):
    source, rng = f"def run(a, b): return {result}", np.random.default_rng(0)
    plain, function = load(NUMPY, source).run, compiled(mode, NUMPY, source).run
    function(np.ones((9, 9), dtype), np.ones((9, 9), dtype))
    assert_ran(function, mode)
    whole = f"u{np.dtype(dtype).itemsize}"
    nans = np.array([np.nan, -np.nan, np.nan, np.inf], dtype).view(whole) + np.array([0, 0, 5, 5], whole)
    palettes = [
        np.array([0.0, -0.0], dtype),
        *(np.append(nans[n], np.ones(1, dtype).view(whole)) for n in ([0, 1, 2], [3])),
    ]
    for palette, layout in itertools.product(palettes, LAYOUTS):
        a, b = (rng.choice(palette, (20, 37)).view(dtype)[layout] for _ in range(2))
        function = compiled(mode, NUMPY, source).run  # one that has not given up
        with np.errstate(all="ignore"):
            assert plain(a, b).tobytes() == function(a, b).tobytes(), (palette, layout)


KERNELS = """
import itertools, warnings
import llvmlite.binding as llvm
import numpy as np
import pijit
from pijit.codegen.native import engine
from pijit.codegen.native.kernels import choices

choices.vector_bytes = lambda: 64

def narrow(a, b):
    a[a > b] = 1
    return np.clip(a + b, 2, 99) >> 1, (a == b).sum(), b.astype("f")

def mixed(a, b):
    a[a > b] = 1
    c = np.where(a <= b, a * b, a - b) + (a == b) + (a != 2) + np.maximum(a, b) + np.minimum(a, 1) + abs(a)
    casts = c.astype(int), c.astype(bool), c.astype("B"), c.astype("f")
    return casts, c.max(0), c.sum(1), (c >= 1).any(), c[:, :3] + c[0, :3]

def real(a, b):
    c = np.exp(a) + np.log(b) + np.sin(a) + np.cos(b) + a ** 3 + np.sqrt(a) + np.floor(b) + np.rint(a) + np.fmax(a, b)
    return c * np.isnan(a) * np.isinf(b) * np.isfinite(a) + np.tanh(b), c.astype("L"), (a + 1j).sum(), np.isnan(a[0, 0])

texts, object_code = {}, engine.object_code
engine.object_code = lambda text, effort: texts.setdefault(text, None) or object_code(text, effort)
cases = [(narrow, "B", "O1"), *((mixed, code, "O1") for code in "dfhL")]
cases += [(real, "d", "O1"), (real, "f", "O1"), (real, "f", "O2")]
for function, code, level in cases:
    fast = pijit.compile(function, force=True, compile_with_try=False, cache_dir=None, jit_level=level)
    fast(np.ones((9, 9), code), np.ones((9, 9), code))
    assert pijit.stats(fast).native_runs

llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: "skylake-avx512", llvm.FeatureMap
engine._machine.cache_clear()
kernels = [text for text in texts if "kernel." in text or "fma.v8" in text]
for text, effort in itertools.product(kernels, (engine.Effort.DRAFT, engine.Effort.LIGHT)):
    object_code(text, effort)
lines = [line for text in kernels[:2] for line in engine.assembly(text).splitlines()]
print(len(kernels) >= len(cases), any("vpaddb" in line and "%zmm" in line for line in lines))
"""


@needs_llvmlite
def test_kernels_compile_for_avx512():
    """They are not run, so any x86 processor will do. LLVM ends the process where it cannot select an instruction."""
    assert output_of(KERNELS) == "True True"
