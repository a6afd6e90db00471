"""Whole-array code writes only the elements that NumPy writes, and stops reading where NumPy does."""

import ctypes
import mmap
import sys
import warnings

import numpy as np
import pytest

from same import difference
from tests.harness import assert_ran, compiled, isolated, load, outcome
from tests.modes import each_mode
from tests.watched_memory import PAGE, watched, written_pages

NUMPY = "import numpy as np"
SIZE, BOUNDARY = 3001, 1501

# `b` is positive from the boundary on, where a page of `a` begins.
STORES = [
    "a[b > 0] = 7",
    "a[b < 0] = 7",
    "a[a > 1500] = 7",
    "a[np.exp(b / 9000) > 1] = 7",
    "a[::-1][b[::-1] > 0] = 7",
    "a[1:][a[:-1] > 1499] = 7",
    "a[b > 0] += 7",
    "a[b > 0] = a[b > 0] * 2",
    "a[np.flatnonzero(b > 0)] = 7",
    "np.putmask(a, b > 0, 7)",
    "np.copyto(a, 7, where=b > 0)",
    "np.add(a, 7, out=a, where=b > 0)",
    "a[1501:] += 7",
    "a[:1501] *= a[1500:] + 1",
    "a[...] = a",
    "a[k:] = a[5:]",
]


@each_mode("O0", "O1")
@pytest.mark.parametrize(("body", "dtype"), [(body, "d") for body in STORES] + [(STORES[0], code) for code in "fhil"])
def test_no_other_page_is_written(mode, body, dtype):
    source, seen = f"def run(a, b, k):\n {body}", []
    function = compiled(mode, NUMPY, source).run
    for run in (load(NUMPY, source).run, function, function, function):
        a = watched(np.arange(SIZE, dtype=dtype), BOUNDARY)
        run(a, np.arange(SIZE) - (BOUNDARY - 0.5), 5)
        seen.append((a, written_pages(a)))
    assert len(seen[0][1]) < a.nbytes / PAGE and difference([seen[0]] * 3, seen[1:]) is None
    assert_ran(function, mode)


@each_mode("O0", "O1")
@pytest.mark.parametrize("body", ["a[:] = 1 / b", "a += 1 / b"])
def test_a_store_that_raises_first_writes_nothing(mode, body):
    function, b = compiled(mode, NUMPY, f"def run(a, b):\n {body}").run, np.ones(SIZE)
    function(np.ones(SIZE), b)
    assert_ran(function, mode)
    a, b[-1] = watched(np.ones(SIZE)), 0
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        function(a, b)
    assert written_pages(a) == []


@each_mode("O0", "O1")
@pytest.mark.parametrize("size", [12, 60_000])
@pytest.mark.parametrize(
    "body",
    [
        "np.sqrt(a, out=a)",
        "np.log(a, out=a)",
        "a **= 2",
        "np.log(b, out=a)",
        "t = 1 / b; a /= t; return t",
        "a /= b > 0",
        "t = a.clip(-9, 9).astype(int); t[0] = 1; t //= b.clip(0, 1).astype(int); return t",
        "t = np.ones(len(a), 'f'); t[0] = 1; t[:] = b; return t",
    ],
)
def test_a_store_without_a_copy_reports_as_numpy_does(mode, body, size):
    source = f"def run(a, b):\n {body}"
    plain, function = load(NUMPY, source).run, compiled(mode, NUMPY, source).run
    function(np.ones(size), np.ones(size))
    assert_ran(function, mode)
    odd = np.resize([1, 0, -1, np.inf, 1e300, 1e-300], size)
    for action in ("warn", "raise"):
        seen = []
        for run in (plain, function):
            with np.errstate(all=action), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                result = outcome(run, odd.copy(), odd[::-1].copy())
            seen.append((result, [(str(item.message), item.filename, item.lineno) for item in caught]))
        assert seen[0] == seen[1] and (seen[0][1] or action == "raise")


def half_readable(value, rows, length):
    """Bools of which only the first two pages of each row may be read."""
    memory = mmap.mmap(-1, rows * length)
    array = np.frombuffer(memory, bool).reshape(rows, length)
    array[:] = value
    for row in array:
        start, size = ctypes.c_void_p(row.ctypes.data + 2 * PAGE), ctypes.c_size_t(length - 2 * PAGE)
        if sys.platform == "win32":
            assert ctypes.windll.kernel32.VirtualProtect(start, size, 1, ctypes.byref(ctypes.c_uint32()))
        else:
            assert ctypes.CDLL(None).mprotect(start, size, 0) == 0
    return array


@each_mode("O0", "O1")
@isolated
def test_reading_ends_where_the_answer_is_known(mode):
    yes, no = half_readable(True, 20, 100 * PAGE), half_readable(False, 20, 100 * PAGE)
    for answer in (
        "yes.any(), no.all(), np.any(yes[3]), np.all(no[3]), yes.max(), no.min(), np.logical_or.reduce(yes[0])",
        "yes.any(axis=1), no.all(axis=-1, keepdims=True), yes.T.any(axis=0), yes[0, ::2].any(), no[:, ::3].all(1)",
        "yes.argmax(), no.argmin(), yes.argmax(axis=1), np.argmax(yes[2])",
    ):
        source = f"def run(yes, no): return {answer}"
        function = compiled(mode, NUMPY, source).run
        assert difference(load(NUMPY, source).run(yes, no), function(yes, no)) is None
        assert_ran(function, mode)


@each_mode("O0", "O1")
def test_an_answer_late_in_a_long_row_is_found(mode):
    source = "def run(a): return a.any(), a[:, ::2].any(), a.any(1), (~a).all(), a.max(), a[:, 1:].any(), a.any(0)"
    plain, function = load(NUMPY, source).run, compiled(mode, NUMPY, source).run
    for position in (0, 511, 512, 1023, 4096, 40_000, 89_999, slice(0)):
        a = np.zeros((3, 30_000), np.uint8)
        a.reshape(-1)[position] = 4
        want, got = plain(a.view(bool)), function(a.view(bool))
        assert difference(want, got) is None and want[2].tobytes() == got[2].tobytes()
    assert_ran(function, mode)


@each_mode("O1")
def test_a_row_that_a_shuffle_leaves_in_its_place_is_not_written(mode):
    source, seen = "def run(a, rng): rng.shuffle(a)", []
    function = compiled(mode, NUMPY, source).run
    for run in (load(NUMPY, source).run, function):
        arrays = [watched(np.arange(6.0).reshape(2, 3)) for _ in range(6)]
        for seed, a in enumerate(arrays):
            run(a, np.random.default_rng(seed))
        seen.append([(a.tolist(), len(written_pages(a))) for a in arrays])
    assert seen[0] == seen[1] and {pages for _, pages in seen[0]} == {0, 1}
    assert_ran(function, mode)
