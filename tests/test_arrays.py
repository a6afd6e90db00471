"""Fusion, shapes, threads, floating-point errors and the options for whole-array code."""

import os
import sys
import threading
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest

import pijit
from benchmarks.loading import load_copy
from benchmarks.workload_suite import names
from pijit.arrays import fingerprints
from same import difference
from tests.harness import assert_ran, compiled, isolated, load, needs_fork, needs_linux, outcome, output_of
from tests.modes import MODES, each_mode, needs_llvmlite

NUMPY = "import numpy as np"
WORKLOADS = Path(__file__).parent.parent / "benchmarks" / "workloads"
CHAIN = "def run(a, b): return np.sqrt(a * b + 1) - np.exp(-a) / (b + 2)"


def peak_memory(function, *args):
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def ramp(*shape, dtype=np.float64):
    return (np.sin(np.arange(np.prod(shape))) + 1.5).astype(dtype).reshape(shape)


def check(mode, source, *calls, **options):
    """Each call makes its own arguments. Gives the compiled function."""
    plain, function = load(NUMPY, source).run, compiled(mode, NUMPY, source, test_graph_ir=True, **options).run
    for call in calls:
        first, second = call(), call()
        fault = difference((plain(*first), first), (function(*second), second))
        assert fault is None, fault
    return function


def ran_whole(function):
    stats = pijit.stats(function)
    return stats.compiled_runs > 0 and (stats.exits, stats.guard_misses, stats.fallbacks) == (0, 0, 0)


def kernels(caplog, source, *args, **options):
    """The operations of each kernel, as the last pass leaves them."""
    function = check("O1", source, lambda: [np.copy(arg) for arg in args], print_after_all=True, **options)
    assert ran_whole(function)
    graph = [record.getMessage() for record in caplog.records if "protect_from_threads" in record.getMessage()[:99]][-1]
    return [line.partition("[")[2].rpartition("]")[0] for line in graph.splitlines() if "= array.kernel" in line]


def skip_unless_extremes_are_fused(source):
    if "max" in source and not fingerprints.prefers_second_zero():
        pytest.skip("this NumPy takes the greater of two zeros, as on Arm, so its own loops find the extremes")


# Fusion.

FUSED = {
    "def run(a, b): return (a + b) * a": ["add multiply"],
    "def run(a, b): return ((a - b) ** 2).sum(axis=1)": ["subtract square add over [1]"],
    "def run(a, b): t = a * b; return t + 1, t": ["multiply add"],
    "def run(a, b): a[1:] += b[:-1] * 2": ["multiply add store"],
    "def run(a, b): return np.roll(a, 1, 0) + np.roll(a, -1, 1)": ["add"],
    "def run(a, b): return a - a.mean(0, keepdims=True), a.var(0)": [
        "add over [0]",
        "divide",
        "subtract square add over [0]",
        "divide",
    ],
    "def run(a, b): return np.exp(a[0]) * b": ["exp", "multiply"],
    "def run(a, b): e = np.exp(a - a.max(1, keepdims=True)); return e / e.sum(1, keepdims=True)": [
        "maximum over [1]",
        "subtract exp add over [1]",
        "divide",
    ],
    "def run(a, b): t = a * 2; a[0] = 0; return t + b": ["multiply", "store", "add"],
    """
    def half(x): y = x / 2; return y
    def run(a, b):
        for _ in range(200): a = half(a + b) - half(b)
        return a
    """: ["add divide divide subtract"],
}


@needs_llvmlite
@pytest.mark.parametrize("source", FUSED)
def test_which_operations_share_a_kernel(source, caplog):
    skip_unless_extremes_are_fused(source)
    assert kernels(caplog, source, ramp(9, 9), ramp(9, 9)) == FUSED[source]


@each_mode("O0", "O1")
@pytest.mark.parametrize("term", ["a[{n}]", "a[{n}] * {n}.5"])
def test_an_expression_with_more_operands_than_a_kernel_takes(mode, term):
    source = "def run(a): return " + " + ".join(term.format(n=n) for n in range(90))
    assert ran_whole(check(mode, source, lambda: [ramp(90, 20)]))


@each_mode("O0", "O1")
def test_a_chain_needs_no_memory_but_its_result(mode):
    a, b = ramp(2_000_000), ramp(2_000_000)
    function = check(mode, CHAIN, lambda: (a[:99], b[:99]))
    peak = peak_memory(function, a, b)
    assert ran_whole(function) and a.nbytes < peak < 1.1 * a.nbytes


@each_mode("evaluator", "O0", "O1")
def test_the_imaginary_part_of_a_real_scalar_keeps_its_type(mode):
    source = "def run(a): return a[0].imag, a.argmax().imag, (a[0] > 1).imag, a.astype('f')[1].imag"
    assert_ran(check(mode, source, lambda: [ramp(3)]), mode)


@needs_llvmlite
def test_arrays_are_neither_leaked_nor_freed_twice():
    source = """
    def run(a, b):
        for i in range(300):
            a = np.maximum(a[::-1] * b, b) / (b @ b)
            b[1:] = b[:-1] + np.concatenate([a[:3], a[4:]]) % 1
        return a / (b - b)
    """
    function, a, b = compiled("O1", NUMPY, source).run, ramp(40), ramp(40)

    def counts():
        with pytest.warns(RuntimeWarning):
            function(a, b)
        return [sys.getrefcount(value) for value in (a, b, a.dtype, np.maximum)], tracemalloc.get_traced_memory()[0]

    for _ in range(8):
        counts()
    tracemalloc.start()
    try:
        (before, least), (after, most) = counts(), [counts() for _ in range(20)][-1]
    finally:
        tracemalloc.stop()
    assert pijit.stats(function).native_regions and before == after and most - least < 100_000


@needs_llvmlite
@pytest.mark.parametrize(("suite", "name"), [(suite, name) for suite in ("arrays", "kernels") for name in names(suite)])
def test_workload_is_exact_and_all_native(suite, name):
    module = load_copy(WORKLOADS / f"{suite}.py", suite)
    plain, first, second = getattr(module, name), *(getattr(module, f"{name}_args")() for _ in range(2))
    function = pijit.compile(plain, **MODES["O1"])
    assert difference(plain(*first), function(*second)) is None
    assert pijit.stats(function).native_runs and not pijit.stats(function).fallbacks


@needs_llvmlite
@pytest.mark.parametrize("rows", ["np.ones((99, 9))", "bytearray(99)", "array.array('d', range(99))"])
def test_a_loop_over_a_buffer_is_entered_again_after_an_exit(rows):
    source = """
    import array
    def run():
        total = 0
        for i, row in enumerate(ROWS):
            total = total + row
            if i == 3: repr(run)
        return total
    """
    function = check("O1", f"{source}ROWS = {rows}", tuple, tuple)
    assert pijit.stats(function).native_runs in range(1, 9) and "elsewhere" not in str(pijit.explain(function))


# Each with the number of kernels that follow another in a chain.
CHAINS = {
    "e = np.exp(a - a.max(1, keepdims=True)); return e / e.sum(1, keepdims=True)": 2,
    "return (a - a.mean(1)[:, None]) / a.std(1)[:, None] + b": 6,
    "t = a * b; return t, t.sum(1), (t[:, ::-1] * 2).min(1)": 0,
    "return (a * a).sum(1), (b[:20] * 2).sum(1), (a + b).max(1)": 2,
    "return a / a.sum(1)": 0,
    "return a / a.sum(1)[::-1, None]": 0,
    "return a / np.roll(a.sum(1, keepdims=True), 1, 0)": 1,
    "t = np.exp(a); return t.T + t.sum(0)": 0,
    "s = a.sum(1, keepdims=True); return a / s[-1, 0]": 0,
}


@needs_llvmlite
@pytest.mark.parametrize("body", CHAINS)
def test_a_chain_takes_rows_through_all_its_kernels(body, monkeypatch):
    from pijit.passes import NATIVE_PASSES, fusion

    skip_unless_extremes_are_fused(body)
    followers = []

    def spy(graph):
        followers.extend(node for node in graph.nodes() if getattr(node.attr, "follows", False))

    assert fusion.link_chains in NATIVE_PASSES
    monkeypatch.setattr("pijit.passes.NATIVE_PASSES", [*NATIVE_PASSES, spy])
    calls = [lambda n=n: (ramp(n, n), ramp(n, n) + 1) for n in (30, 301, 1100)]
    assert ran_whole(check("O1", f"def run(a, b): {body}", *calls, threads=3))
    assert len(followers) == CHAINS[body]


@needs_llvmlite
def test_an_error_early_in_a_chain_is_reported():
    source = "def run(a): e = 1 / a; return e - e.max(1, keepdims=True) * a.min(1, keepdims=True)"
    a, function = ramp(500, 500), check("O1", source, lambda: [ramp(500, 500)])
    assert ran_whole(function)
    a[400, 7] = 1e-310
    seen = [reports(run, a, invalid="ignore") for run in (load(NUMPY, source).run, function)]
    assert seen[0][1] and seen[0] == seen[1]


# Shapes and layouts.


@needs_llvmlite
@pytest.mark.parametrize("dtype", "dfb")
@pytest.mark.parametrize("row", [2, 3, 5])
def test_short_rows(dtype, row):
    source = """
    def run(a):
        d = np.maximum(a[:, None] - a, a[:1] * 0)
        return d, np.exp(d.astype("f") - a).sum(2), d.max(2), d.min(0), d.prod(1), (d > 0).any(2), (d > 0).all(0)
    """
    assert ran_whole(check("O1", source, *(lambda n=n: [ramp(37, n, dtype=dtype)] for n in (row, 4, 11))))


@each_mode("O0", "O1")
def test_a_thousand_lengths_cost_few_compilations(mode):
    lengths = [3, *range(1000)]
    source = "def run(a, b): return (a * 2 + b).sum()"
    function = check(mode, source, *(lambda n=n: (ramp(n), ramp(n)) for n in lengths))
    assert pijit.stats(function).compilations <= 3 and pijit.stats(function).compiled_runs > 990


@needs_llvmlite
def test_fortran_order_and_transposes_stay_native():
    source = "def run(a, b): c = a * 2 + b; return c, c.sum(0), c.sum(), a + a.T"
    assert ran_whole(check("O1", source, lambda: (ramp(30, 30).T, ramp(30, 30).T), lambda: (ramp(30, 30),) * 2))


@needs_llvmlite
@pytest.mark.parametrize("dtype", "dfDl")
def test_reductions_of_every_length(dtype):
    source = "def run(a): b = a * a; return b.sum(0), b.sum(1), a.sum(1), a.mean(0), a.sum(keepdims=True)"
    shapes = [(n, m) for n in (1, 2, 9, 700) for m in (1, 3, 7, 8, 129, 513)] + [(3, 20_011), (2, 200_003), (9001, 2)]
    assert ran_whole(check("O1", source, *(lambda shape=shape: [ramp(*shape, dtype=dtype) * 1001] for shape in shapes)))


@needs_llvmlite
def test_an_extreme_among_zeros_of_both_signs_is_numpy_s():
    zeros = np.where(ramp(5, 3000) > 1.5, 0.0, -0.0)
    function = check(
        "O1", "def run(a): return (a * 2).max(), a.min(1), a.max(0)", lambda: [ramp(5, 9)], lambda: [zeros]
    )
    assert_ran(function, "O1")


def waves(*shape):
    return np.exp(1j * ramp(*shape)) * ramp(*shape)


# NumPy's result depends on how its loops are called here, or the array is beyond what a kernel takes.
ODD = {
    "a[...] = 3; a[..., None, None] += 1; return a.sum(0)": lambda: ramp(*[2] * 9),
    "a[..., None, None, None, None, None, None, None, None] = 2.0": lambda: ramp(5, 6),
    "for _ in range(len(a)): a = np.stack((a, a))[None]\n return a": lambda: ramp(3),
    "for _ in range(a.ndim - 2): a = a[0] + 1\n return a": lambda: ramp(*[2] * 5),
    "return a * (a + 1), (0.3 + 0.7j) * np.exp(a)": lambda: waves(40_000),
    "a[:, 0] *= a[:, 1]": lambda: waves(64, 2),
    "a[:-1] *= a[1:]": lambda: waves(64),
    "for i in range(len(a)): a[i : i + 1] *= 0.3 + 0.7j": lambda: waves(20),
    "a[:, 2] = a[1]": lambda: ramp(4, 4),
    "a[1:19:2] = a[5:14]": lambda: ramp(20),
    "a[a.T] = False": lambda: ramp(5, 5) > 1.2,
    "return np.ldexp(1, a)": lambda: np.arange(9),
    "return (a / 1).strides, np.diff(a, axis=0).strides": lambda: ramp(3, 1, 2).T,
    "return a[None, ::2].astype('f').strides, np.ones_like(a[None, ::2]).strides": lambda: ramp(9),
    "return np.expand_dims(a, 0).strides, np.linspace(0, 1, len(a)).base": lambda: ramp(9),
    "a[1:] = np.where(a[1:], a[:-1], True); return a.copy().view('B')": lambda: np.arange(70, dtype="B").view(bool),
}


@each_mode("O0", "O1")
@pytest.mark.parametrize("body", ODD)
@isolated
def test_what_only_numpy_can_tell_is_left_to_it(mode, body):
    function = check(mode, f"def run(a):\n (a == 0).any()\n {body}", *[lambda: [ODD[body]()]] * 3)
    assert pijit.stats(function).compilations or pijit.stats(function).fallbacks


@needs_llvmlite
@isolated
def test_an_array_too_large_to_exist_is_a_memory_error():
    function = check("O1", "def run(n): return (np.ones(n) * 2).sum()", lambda: [9])
    assert ran_whole(function)
    with pytest.raises(MemoryError):
        function(10**15)


# Floating-point errors.


@each_mode("O0", "O1")
@pytest.mark.parametrize("size", [3, 50, 600_000])
@pytest.mark.parametrize("action", ["warn", "raise"])
def test_a_late_error_in_place_leaves_what_numpy_leaves(mode, size, action):
    source = "def run(a, b):\n a += 1 / b\n a *= b"
    seen = []
    for function in (load(NUMPY, source).run, check(mode, source, lambda: (ramp(size), ramp(size)))):
        a, b = ramp(size), ramp(size)
        b[-1] = 0
        with np.errstate(all=action), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                function(a, b)
            except FloatingPointError as error:
                caught.append(error)
        seen.append((a, [(str(getattr(item, "message", item)), getattr(item, "lineno", 0)) for item in caught]))
    assert seen[0][1] and difference(*seen) is None
    assert_ran(function, mode)


def reports(function, *args, **modes):
    with np.errstate(**modes), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return outcome(function, *args), [(str(item.message), item.filename, item.lineno) for item in caught]


@needs_llvmlite
@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("statement", ["a += b", "a[1:] -= b[1:]", "a *= b", "np.divide(a, b, out=a)", "a + b; a += b"])
def test_an_update_that_keeps_no_copy_reports_as_numpy_does(statement, dtype):
    source = f"def run(a, b):\n b[0] = 1\n {statement}\n b[0] = 2"
    plain, function = (
        load(NUMPY, source).run,
        check("O1", source, lambda: (ramp(99, dtype=dtype), ramp(99, dtype=dtype))),
    )
    assert ran_whole(function)
    info = np.finfo(dtype)
    odd = np.array([1, 0, np.inf, -np.inf, info.max, -info.max, info.smallest_normal], dtype)
    for action in ("warn", "raise"):
        seen = [reports(run, odd.repeat(7), np.tile(odd, 7), all=action) for run in (plain, function)]
        assert seen[0] == seen[1]


@needs_llvmlite
@pytest.mark.parametrize(
    ("body", "arrays"),
    [
        ("a += b", 0),
        ("a[a > b] = 0; np.maximum(a, b, out=a)", 0),
        ("e = a * b; e /= e.sum() * b; return e", 1),
        ("e = np.exp(a - a.max()); return e / e.sum()", 1),
    ],
)
def test_how_many_arrays_are_made(body, arrays):
    skip_unless_extremes_are_fused(body)
    function, a, b = check("O1", f"def run(a, b): {body}", lambda: (ramp(99), ramp(99))), ramp(10**6), ramp(10**6)
    peak = peak_memory(function, a, b)
    assert ran_whole(function) and round(peak / a.nbytes) == arrays


@each_mode("O0", "O1")
def test_ignored_errors_and_nans_cost_no_exit(mode):
    odd = np.array([np.nan, 0.0, np.inf, -1.0] * 9)
    assert ran_whole(check(mode, "def run(a): return np.where(a > 0, a + 1, 0)", lambda: [odd]))
    with np.errstate(all="ignore"):
        assert ran_whole(check(mode, "def run(a): return np.log(a) / a", lambda: [odd]))


@each_mode("O0", "O1")
def test_a_kernel_that_always_fails_is_given_up(mode):
    module = load(NUMPY, "def run(a, b): return np.sqrt(a * a + 1) / b")
    function = pijit.compile(module.run, jit_level=mode, perf_statistics=False)
    a, b = ramp(50_000), np.zeros(50_000)
    with pytest.warns(RuntimeWarning):
        for _ in range(600):
            function(a, b)
    assert pijit.stats(function).compilations and not pijit.stats(function).entries


# Threads.

LARGE = """
def run(a, b):
    b[1:] += a[1:] * b[:-1]
    c = np.exp(a) + b
    return c, c.sum(), c.sum(1), c.max(), (c * a).sum(0), a.sum()
"""


def large():
    return ramp(700, 1501), ramp(700, 1501)


@needs_llvmlite
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_bits_do_not_depend_on_the_threads(threads):
    assert ran_whole(check("O1", LARGE, large, threads=threads))


@needs_llvmlite
@needs_linux
@pytest.mark.parametrize("threads", [1, 3])
@isolated
def test_option_threads(threads):
    """A Python thread counts the process's threads, which it can only do while the kernel has released the GIL."""
    a, counts, done = ramp(3_000_000), [], threading.Event()
    function = check("O1", CHAIN, lambda: (a[:99], a[:99]), threads=threads)

    def watch():
        while not done.is_set():
            counts.append(len(os.listdir("/proc/self/task")))

    watcher = threading.Thread(target=watch)
    watcher.start()
    usual = len(os.listdir("/proc/self/task"))
    for _ in range(3 if threads == 1 else 100):
        function(a, a)
        if max(counts, default=0) > usual:
            break
    done.set()
    watcher.join()
    assert ran_whole(function) and (max(counts) > usual) == (threads > 1)


@needs_llvmlite
@needs_fork
@isolated
def test_a_forked_child_runs_threaded_kernels():
    function = check("O1", LARGE, large, threads=2)
    want = function(*large())
    if not (child := os.fork()):
        os._exit(difference(want, function(*large())) is not None or pijit.stats(function).native_runs != 3)
    assert os.waitpid(child, 0)[1] == 0


@needs_llvmlite
@isolated
def test_another_thread_may_drop_what_a_kernel_reads_and_is_noticed():
    source = """
    class State: pass
    def run(state, n):
        while state.going and state.passes < n:
            state.passes += 1 if (np.exp(state.values) * 2).max() == 2 else n
    """
    module = compiled("O1", NUMPY, source)
    state = module.State()
    state.values, state.going, state.passes = np.zeros(5_000_000), True, 0  # so large that freeing unmaps it
    module.run(state, 1)
    assert_ran(module.run, "O1")

    def meddle():
        while state.passes < 6:
            state.values = np.zeros(5_000_000)
            threading.Event().wait(0.01)
        state.going = False

    threading.Thread(target=meddle).start()
    module.run(state, 10**9)
    assert 6 <= state.passes < 10**9


@needs_llvmlite
@isolated
def test_an_idle_thread_costs_no_exits(monkeypatch):
    from pijit.runtime import landing

    function = check("O1", "def run(a): return sum(np.cumsum(a).argmax() for _ in range(999))", lambda: [ramp(900)])
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    exits, prepare = [], landing.prepare
    monkeypatch.setattr(landing, "prepare", lambda *args: exits.append(None) or prepare(*args))
    assert function(ramp(900)) == 899 * 999 and len(exits) < 100 and pijit.stats(function).native_runs == 2


@needs_llvmlite
@needs_fork
def test_forking_and_exiting_while_a_daemon_thread_is_in_a_kernel():
    source = """
    import gc, os, threading, time, warnings, numpy as np, pijit
    run = pijit.compile(lambda a: np.exp(a * 2).sum(), force=True)
    a = np.zeros(4_000_000)
    [run(a) for _ in range(20)]  # until it has settled
    threading.Thread(target=lambda: [run(a) for _ in iter(int, 1)], daemon=True).start()
    warnings.simplefilter("ignore", DeprecationWarning)
    for _ in range(3):
        time.sleep(0.02)
        if not (child := os.fork()):
            before = pijit.stats().native_runs
            run(a[:9])
            os._exit(not gc.get_threshold()[0] or pijit.stats().native_runs == before)
        print(os.waitpid(child, 0)[1])
    """
    assert output_of(source).split() == ["0"] * 3


# Options.


@each_mode("O0", "O1")
def test_option_infer_primitive(mode):
    assert ran_whole(check(mode, CHAIN, lambda: (ramp(9), ramp(9))))
    assert pijit.stats(check(mode, CHAIN, lambda: (ramp(9), ramp(9)), infer_primitive=False)).fallbacks


@each_mode("O0", "O1")
@pytest.mark.parametrize(("bit", "value"), [(1, "np.zeros(9)"), (2, "a.sum() * a"), (4, "np.concatenate([a, a])")])
def test_option_infer_primitive_mask(mode, bit, value):
    source = f"def run(a): return {value}"
    assert ran_whole(check(mode, source, lambda: [ramp(9)], infer_primitive_mask=bit))
    assert pijit.stats(check(mode, source, lambda: [ramp(9)], infer_primitive_mask=7 - bit)).fallbacks


@each_mode("O0", "O1")
def test_option_infer_primitive_max(mode):
    source = "def run(a): return (a + 1) * a - 2"
    assert ran_whole(check(mode, source, lambda: [ramp(9)], infer_primitive_max=3))
    assert "infer_primitive_max" in str(pijit.explain(check(mode, source, lambda: [ramp(9)], infer_primitive_max=2)))


@each_mode("O0", "O1")
@pytest.mark.parametrize(("dynamic", "entries"), [(True, 1), (False, 3)])
def test_option_enable_dynamic_shape(mode, dynamic, entries):
    calls = [lambda n=n: (ramp(n), ramp(n)) for n in (10, 20, 30) * 3]
    assert pijit.stats(check(mode, CHAIN, *calls, enable_dynamic_shape=dynamic)).entries == entries


@needs_llvmlite
@pytest.mark.parametrize("specialise", [False, True])
def test_option_specialize_tensor(specialise):
    function = check("O1", "def run(a): return a * a", *[lambda: [ramp(3)]] * 2, specialize_tensor=specialise)
    assert ran_whole(function)
    assert function(np.arange(3.0)).tolist() == [0, 1, 4] and ran_whole(function) != specialise


# O2.


def relaxed(source, *args):
    function = compiled("O1", NUMPY, source, jit_level="O2").run
    result = function(*args)
    assert ran_whole(function)
    return result


@needs_llvmlite
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_o2_functions_are_within_four_units_in_the_last_place(name, dtype):
    rng, most = np.random.default_rng(0), np.log(np.finfo(dtype).max) - 1
    spread = rng.uniform(-most, most, 50_000)
    values = np.concatenate([spread, rng.normal(size=50_000), rng.normal(size=9999) / 1e4])
    x = (np.exp(values * 0.98) if name == "log" else values).astype(dtype)
    got, want = relaxed(f"def run(x): return np.{name}(x)", x), getattr(np, name)(x.astype(np.longdouble))
    assert got.dtype == dtype and np.all(abs(got - want) <= 4 * np.spacing(abs(want).astype(dtype)))


@needs_llvmlite
def test_o2_keeps_special_values_and_warnings():
    x = np.array([np.nan, -np.inf, 0.0, -0.0, -1e4] * 3)
    assert difference(relaxed("def run(x): return np.exp(x), np.tanh(x)", x), (np.exp(x), np.tanh(x))) is None
    for name, value in (("exp", 1e4), ("log", 0.0), ("log", -1.0)):
        with pytest.warns(RuntimeWarning, match=name):
            compiled("O1", NUMPY, f"def run(x): return np.{name}(x)", jit_level="O2").run(np.full(9, value))


@needs_llvmlite
def test_o2_rounds_a_product_and_sum_once_at_most():
    a, c = ramp(999), ramp(999)[::-1]
    exact = a.astype(np.longdouble) * a
    for got, want in zip(
        relaxed("def run(a, c): return a * a - c, c - c * a", a, c), (exact - c, c - c * np.longdouble(1) * a)
    ):
        assert np.all(abs(got - want) <= np.spacing(abs(got)) / 2 + np.spacing(6.25) / 2)


@needs_llvmlite
def test_o2_sums_any_view_within_the_bound():
    a = (ramp(700, 301) - 1.5)[:, 1:]
    got, bound = relaxed("def run(a): return a.sum()", a), (25 + np.log2(a.size)) * 2.0**-53 * abs(a).sum()
    assert abs(got - a.sum(dtype=np.longdouble)) <= bound


@needs_llvmlite
def test_an_underflow_of_scalars_that_is_ignored_stays_in_the_region():
    source = "def run(a):\n total = a[0]\n for x in a: total *= x\n return total"
    function = check("O1", source, *[lambda: [np.full(9, 1e-40)]] * 3)
    exits = pijit.stats(function).exits
    assert function(np.full(9, 1e-40)) == 0 and pijit.stats(function).exits == exits
    with np.errstate(under="raise"), pytest.raises(FloatingPointError, match="underflow"):
        function(np.full(9, 1e-40))
