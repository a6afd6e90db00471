"""Records, times, complex scalars, `flat`, memory maps and NumPy's own Python run in the region, and can be stored."""

import pickle
import sys
import tempfile
import warnings
from unittest import mock

import numpy as np
import pytest

import pijit
from pijit.engine import compiler
from pijit.graph import ops
from tests.harness import compiled, load, outcome
from tests.modes import each_mode, needs_llvmlite, users_policy
from tests.test_arrays import NUMPY, ramp
from tests.test_store import COMPILED, INSTALLED, in_new_process

TRADE = [("price", "f8"), ("size", "i4"), ("side", "i1"), ("cash", "f4"), ("day", "M8[D]"), ("name", "U3")]


def trades(dtype=TRADE, writeable=True, **options):
    table = np.zeros(7, np.dtype(dtype, **options))
    table["price"], table["size"], table["side"], table["day"] = ramp(7), np.arange(7) * 9, -1, np.arange(7)
    table.flags.writeable = writeable
    return table


def days(unit="D", last=40):
    return np.array([3, 9, 10, 25, last]).astype(f"M8[{unit}]")


def waves(last=2 - 1j):
    return np.array([1 + 2j, -0.3 + 0.1j, 0.7j, 3.0, last])


def mapped(dtype="d", mode="r+"):
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(ramp(3, 4, dtype=dtype).tobytes())
        return np.memmap(file, dtype, mode, shape=(3, 4))


RECORDS = [
    trades,
    lambda: trades(align=True),
    lambda: pickle.loads(pickle.dumps(trades()))[::-2],
    lambda: trades(TRADE[::-1]),
    lambda: trades([("price", ">f8"), *TRADE[1:]]),
    lambda: trades([*TRADE[:3], ("spent", "f4"), *TRADE[4:]]),
    lambda: trades(writeable=False),
]
GRIDS = [lambda: ramp(3, 4), lambda: ramp(4, 3).T, lambda: ramp(5, 8)[1:, ::-2], lambda: ramp(0, 4), lambda: ramp(3, 0)]
GRIDS += [lambda: ramp(2, 3, 4).transpose(1, 0, 2), lambda: ramp(2, 3, 4, dtype="i"), lambda: ramp(9)[::2]]
TIMES = [days, lambda: days(last=-(2**63)), lambda: days(last=2**62), lambda: days("M"), lambda: days("s")]
WAVES = [waves, *(lambda last=last: waves(last) for last in (0, complex(np.nan, 1), np.inf, 1e300j, -1e-310))]
VECTORS = [lambda: ramp(6), lambda: ramp(7), lambda: ramp(6) * np.nan, lambda: ramp(0), lambda: ramp(6, dtype="i")]
MATRICES = [lambda: ramp(4, 4) + np.eye(4), lambda: np.zeros((4, 4)), lambda: ramp(4, 3), lambda: ramp(4, 4) * np.inf]

# A body, and what makes its argument. The first is the usual one.
ITEMS = {
    "records": (
        """
        cash = 0.0
        for trade in a:
            cash -= int(trade["size"]) * int(trade[2]) * trade["price"]
            trade["cash"] = cash
            trade["day"] += np.timedelta64(1, "W")
        return cash, a[-1], a[1:][0]["day"]
        """,
        RECORDS,
    ),
    "columns": (
        """
        for i in range(1, len(a)):
            a["cash"][i] = a["price"][i - 1] * a["size"][1:][i - 1]
        return a["cash"], a["size"][::2]
        """,
        RECORDS,
    ),
    "whole columns": (
        "a['price'][1:] = a['price'][:-1] * a['size'][1:]; return a['price'].sum()",
        [RECORDS[1], *RECORDS],
    ),
    "real records": (
        "a['cash'] = a['price'] * 1e30; return a['size'] + a['side'], a['day']",
        [*(lambda make=make: make()[1] for make in RECORDS), lambda: pickle.loads(pickle.dumps(trades()[1]))],
    ),
    "ndenumerate": ("return [(at, value * 2) for at, value in np.ndenumerate(a)]", GRIDS),
    "flat": (
        """
        items, found = a.flat, []
        for n, value in enumerate(items):
            found.append((n, value, items.index, items.coords))
        a.flat[-2] = a.flat[3] + a.item(4) + a.item(-1)
        return found, a.item(1, -1), a[:1, :1].item()
        """,
        GRIDS,
    ),
    "times": (
        """
        found = []
        for i in range(1, len(a)):
            gap = a[i] - a[i - 1]
            if gap > np.timedelta64(30, "h"):
                a[i - 1] = a[i] - gap * 2
            found.append((-gap, abs(gap) / np.timedelta64(5, "m"), gap // gap, gap % np.timedelta64(-1, "W")))
            found.append((a[i] == a[0], gap.astype(int), a[i] + np.timedelta64(3, "s")))
        return found
        """,
        TIMES,
    ),
    "complex scalars": (
        """
        total, found = np.complex128(0.5), []
        for i in range(len(a)):
            total = total * a[i] + 1j * a[i].real - a[0] / a[i] + np.float64(2) * 1j
            a[i] = -total.conjugate() * np.exp(0.1j * i)
            found.append((abs(total), np.abs(a[i]), total.imag, a.item(i), 2 / total, a[:2].real.astype("f") * total))
        return total, found
        """,
        WAVES,
    ),
    "memmap": (
        """
        for i in range(len(a)):
            a[i, 0] = a[i, a.shape[1] - 3] * a[-1, i] + a.size
        return a[0, 0]
        """,
        [mapped, lambda: mapped("f"), lambda: mapped(mode="r"), lambda: mapped()[1:], lambda: mapped()[0]],
    ),
    "single numbers": (
        """
        x, y = a[0], a[-1]
        matrix = np.array([[np.exp(x), 1], [np.arctan2(x, 2), np.log(y)]])
        return matrix, np.isnan(y), np.maximum(x, y), np.concatenate([a, matrix[0], [x]]), (matrix * 1j) @ (matrix + 1j)
        """,
        [*VECTORS, lambda: ramp(6) * 1e3, lambda: ramp(6) * -1e3, lambda: ramp(9)[::2]],
    ),
    "small matrices": (
        """
        made = np.linalg.inv(a), np.linalg.solve(a, a[:, 1]), np.linalg.solve(a.T, a[:, 1:]), a.copy()
        return made, np.linalg.cholesky(a @ a.T)
        """,
        [*MATRICES, lambda: MATRICES[0]().T[::-1], lambda: ramp(1, 1), lambda: MATRICES[0]() * 1e-160],
    ),
    "ufunc.at": (
        """
        i = np.arange(9) % 4 - 1
        np.add.at(a, i, a[i] * 3)
        np.subtract.at(a, (i, i[::-1]), 2)
        np.add.at(a[:, 1], i, a[i, 0])
        """,
        [*GRIDS[:3], lambda: ramp(2, 4), lambda: ramp(3, 4) * 2e307, lambda: ramp(3, 4, dtype="l"), MATRICES[3]],
    ),
    "index arrays": (
        """
        i, column = np.arange(5) % 3 - 1, np.arange(2, dtype="l")[:, None]
        picked = a[i, i[::-1]], a[column, i], a[1, a[0] > 1], a[a[:, 1] > 1, 0], a.T[a.T > 1], a[0][i[:0]]
        a[i, 1], a[column, i] = picked[0], picked[1][0]
        a[1, a[0] > 1] = picked[2] * 2
        a[i] = 3
        np.add.at(a, (column, i), picked[1])
        return picked
        """,
        [*GRIDS[:3], lambda: ramp(70, 130), lambda: ramp(3, 4, dtype="b"), lambda: ramp(2, 1)],
    ),
    "reshaping": (
        """
        first, second = a.reshape(2, -1)
        a.ravel()[1:] += 1
        a.flat[::3] = 0.5
        return first * second, np.expand_dims(a, (0, 2)).squeeze(), np.dot(a[:2].T, a[0, :2].copy()), a.flags.fortran
        """,
        [lambda: ramp(3, 4), lambda: ramp(4, 3).T, lambda: ramp(3, 3), lambda: ramp(2, 1), lambda: ramp(0, 4)],
    ),
}
LIBRARY = {
    "statistics": ("return np.average(a, weights=a), np.trapezoid(a, a), np.nansum(a), np.median(a)", VECTORS),
    "algebra": ("return np.linalg.slogdet(a)[:], np.linalg.matrix_power(a, 3), np.diag(a)", MATRICES),
    "transforms": ("return np.fft.irfft2(np.fft.rfft2(a))", [*MATRICES[:1] * 4, lambda: ramp(3, 4) * 5e307]),
    "building": ("return np.tile(a, (2, 1)), np.kron(a, a), np.diag(a)", VECTORS[1:4]),
    "ranks": ("return np.percentile(a, 30), np.unique(a.astype(int))", [*VECTORS[:1] * 4, VECTORS[2]]),
}
CASES = ITEMS | LIBRARY


def source_of(name):
    return f"def run(a):\n        {CASES[name][0].strip()}"


def seen(function, argument):
    """The pickles have the bits of each record and scalar."""
    results = []

    def run(a):
        results.append(function(a))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        errors = outcome(lambda: run(argument))
    said = [(str(each.message), each.filename, each.lineno) for each in caught]
    return errors, repr(results), argument.tobytes(), said


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("name", CASES)
def test_results_are_numpys(name, mode):
    plain, function = load(NUMPY, source_of(name)).run, compiled(mode, NUMPY, source_of(name)).run
    with np.printoptions(floatmode="unique", precision=None):
        for make in CASES[name][1]:
            assert seen(plain, make()) == seen(function, make())
    stats = pijit.stats(function)
    assert mode == "O0" or stats.compiled_runs


@needs_llvmlite
@pytest.mark.stores
@pytest.mark.parametrize("name", CASES)
def test_they_stay_in_a_region_that_can_be_stored(name, tmp_path):
    make = CASES[name][1][0]
    (tmp_path / "sample.py").write_text(f"{NUMPY}\n{source_of(name)}")

    def work():
        import sample

        pijit.reset()  # what other tests have learnt of NumPy's code

        run = pijit.compile(sample.run, cache_dir=tmp_path / "store", force=True, compile_with_try=False)
        with mock.patch.object(compiler, "generate", wraps=compiler.generate) as generate:
            assert all(seen(sample.run, make()) == seen(run, make()) for _ in range(1 if name in ITEMS else 12))
        for call in generate.call_args_list[-1:]:
            calls = [node for unit in call.args[1].program.units for node in unit.nodes() if node.op is ops.CALL_OUT]
            own = [node for node in calls if node.place.listing.code.co_name == "run"]
            assert not (calls if name in ITEMS else own), [node.attr.cause for node in calls]
        assert pijit.stats(run).native_runs, pijit.explain(run)
        return run

    with mock.patch("sys.path", [str(tmp_path), *sys.path]):
        assert [in_new_process(work), in_new_process(work)] == [COMPILED, INSTALLED]


@needs_llvmlite
@pytest.mark.parametrize("call", ["np.gradient(a, 0.5)", "np.linalg.svd(a[None])[1]", "np.r_[0, a]"])
def test_code_with_many_branches_is_inlined_once_it_has_been_observed(call):
    source = f"def run(a, n):\n    for _ in range(n): result = {call}\n    return result"
    pijit.reset()  # what other tests have learnt of NumPy's code
    plain, run = load(NUMPY, source).run, pijit.compile(load(NUMPY, source).run, compile_with_try=False)
    with users_policy() as has_run, mock.patch.object(compiler, "generate", wraps=compiler.generate) as generate:
        assert all(run(ramp(6), 200).tobytes() == plain(ramp(6), 1).tobytes() for _ in range(4)) and has_run()
    nodes = [node for unit in generate.call_args.args[1].program.units for node in unit.nodes()]
    assert {node.place.listing.code.co_name for node in nodes if node.op is ops.CALL_OUT} <= {"__enter__", "__exit__"}


@needs_llvmlite
def test_an_override_is_asked_though_the_function_was_inlined():
    class Own(np.ndarray):
        def __array_function__(self, function, types, args, kwargs):
            return function.__name__

    run = compiled("O1", NUMPY, "def run(a, b): return np.trapezoid(a, b)").run
    assert run(ramp(4), ramp(4)) == np.trapezoid(ramp(4), ramp(4)) and pijit.stats(run).native_runs
    assert run(ramp(4), ramp(4).view(Own)) == "trapezoid"


@needs_llvmlite
def test_an_override_is_asked_where_numpy_looks_into_an_argument():
    class Own:
        def __array_function__(self, function, types, args, kwargs):
            return function.__name__

    source = "def run(a): return np.poly(a)"
    for usual, unusual in (([1.0], [Own()]), (ramp(2), 3.0)):
        plain, run = load(NUMPY, source).run, compiled("O1", NUMPY, source).run
        assert outcome(run, unusual) == outcome(plain, unusual)
        assert outcome(run, usual) == outcome(plain, usual) and pijit.stats(run).native_runs


def twice(*shape):
    """Indexes that are all the same, and go backwards in memory."""
    return np.flip(np.ones(shape, int))


@each_mode("evaluator", "O1")
@pytest.mark.parametrize(
    ("body", "make"),
    [
        ("a[i, i] = v", lambda: (ramp(3, 3), twice(4), ramp(4)[::-1])),
        ("a[i] = v", lambda: (ramp(3), twice(2, 2), ramp(2, 2)[::-1])),
        ("a[i] = v", lambda: (np.lib.stride_tricks.as_strided(ramp(3), (3, 3), (8, 0)), twice(1), ramp(3)[::-1])),
        ("a[1] = 2; w = a[i, ...][None]; w[:] = w * v + 1.0", lambda: (ramp(9) + 9, 0, np.array([1e308]))),
        ("return a.T[()]", lambda: (np.array(2.5), 0, 0)),
        ("return np.add(a, v, ...)", lambda: (ramp(9), 0, 1.0)),
    ],
    ids=["last pair wins", "last row wins", "last column wins", "undone store", "view with no axes", "positional out"],
)
def test_corners_of_indexing(body, make, mode):
    def seen_by(run):
        a, *others = make()
        return seen(lambda a: run(a, *others), a)

    source = f"def run(a, i, v): {body}"
    plain, run = load(NUMPY, source).run, compiled(mode, NUMPY, source).run
    for _ in range(3):  # the first compilation may refuse such arguments
        assert seen_by(run) == seen_by(plain)
    assert pijit.stats(run).compiled_runs or pijit.stats(run).exits


@needs_llvmlite
def test_the_size_of_a_record_includes_its_padding():
    run = compiled("O1", NUMPY, "def run(a): return a.itemsize, a[1:].itemsize, a['size'].itemsize").run
    for size in (12, 16, 40):
        table = np.zeros(2, {"names": ["price", "size"], "formats": ["f8", "i4"], "itemsize": size})
        assert run(table) == (size, size, 4)
    assert pijit.stats(run).native_runs


@needs_llvmlite
def test_fields_that_a_callee_renames_are_found_again():
    source = """
    def run(table, names):
        found = []
        for n in range(len(table)):
            found.append(table[n]["a"])
            setattr(table.dtype, "names", names[n % 2])
        return found
    """

    def found_by(function):
        return function(np.array([(1.0, 2.0)] * 4, [("a", "f8"), ("b", "f8")]), [("b", "a"), ("a", "b")])

    run = compiled("O1", NUMPY, source).run
    assert found_by(run) == found_by(load(NUMPY, source).run) == [1, 2, 1, 2]
    assert pijit.stats(run).native_regions


@needs_llvmlite
@pytest.mark.parametrize(
    ("loop", "make"),
    [
        ("for (i, j), x in np.ndenumerate(a): total += i * x - j", lambda: ramp(90, 200)[:, ::2]),
        ("for row in a: row['cash'] = total = total + row['price']", lambda: np.tile(trades(), 2000)),
    ],
)
def test_a_running_loop_is_taken_over(loop, make):
    source = f"def run(a):\n    total = 0.0\n    {loop}\n    return total"
    run = pijit.compile(load(NUMPY, source).run, compile_with_try=False)
    with users_policy() as has_run:
        assert seen(load(NUMPY, source).run, make()) == seen(run, make())
        assert has_run()


@each_mode("evaluator", "O1")
def test_a_callback_that_counts_its_calls_needs_no_call_out(mode):
    """SciPy wraps the function of each root finder so."""
    source = """
    def run(x):
        run.calls += 1
        y = x - np.sin(x) * np.exp(x)
        return np.isnan(y), np.isinf(y), np.isfinite(y)
    run.calls = 0
    """
    plain, function = load(NUMPY, source).run, compiled(mode, NUMPY, source).run
    with mock.patch.object(compiler, "generate", wraps=compiler.generate) as generate:
        assert function(0.5) == plain(0.5)
    assert ops.CALL_OUT not in [node.op for node in generate.call_args.args[1].program.units[0].nodes()]
    for x in (800.0, -800.0, np.nan, np.inf, 1.0):
        assert seen(plain, np.float64(x)) == seen(function, np.float64(x))
    assert function.calls == plain.calls == 6
