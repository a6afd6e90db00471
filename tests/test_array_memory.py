"""Whole-array code holds no more memory than plain code."""

import tracemalloc

import numpy as np
import pytest

from same import difference
from tests.harness import assert_ran, compiled, load
from tests.modes import each_mode

NUMPY = "import numpy as np"
SIZE = 200_000

# The bodies of `run(a, b, rng, n)`. The arrays have `n` elements.
PEAKS = [
    "for _ in range(12): t = rng.random(n); b[0] = t[0]",
    "for _ in range(12): t = np.cumsum(a) * 2; b[0] = t[0]",
    "for i in range(12): t = a[i:] * 2; b[0] = t[0]",
    "for _ in range(6): t = a * 2; t = t.astype('f'); t = np.sort(t); t = t > b; b[0] = t[0]",
    "for _ in range(6): t = a * 2; b[0] = t[0]; t = 0; t = np.zeros(n); b[0] = t[0]",
    "t = np.ones(n)\n for _ in range(6): t = t * 2; t = t + a; t = np.sqrt(t)\n return t",
    "t = np.zeros(n)\n for _ in range(6): t = np.cumsum(t + a)\n return t",
    "t = a * 2; b[0] = t[0]; t = t * 2; u = t + 1; return t, u",
    "t = a * 2; b[0] = t[0]; t = 0; return [0.5] * n",
    "t = a * 2; b[0] = t[0]; t = 0; items = []\n for i in range(n): items.append(None)\n return len(items)",
    "return np.cumsum(np.cumsum(np.cumsum(np.cumsum(np.cumsum(a)))))",
    "return np.sort(np.sort(np.sort(a * 2) + b)[::-1] - b)",
    "return np.concatenate([np.concatenate([a * 2, b * 2])[::2], b]).cumsum()[:n].cumsum()",
    "m = a.reshape(-1, 4); w = np.ones((4, 4)); return m @ w @ w @ w @ w @ w",
    "return np.cumsum(a) * 2 + 1",
    "return np.arange(n * 1.0) / 3",
    "return np.linspace(0, 1, n)",
    "return np.eye(n // 400)",
    "return rng.random(n) * 2 - 1",
    "return np.exp(rng.triangular(0, 1, 2, n) * 0.5 - a) * b + 1, 0",
    "return b + 0.5 * rng.standard_normal(n)",
    "t = a * 2; u = np.sort(t); t = u + b; u = np.sort(t); t = u + b; u = np.sort(t); return u",
    "for _ in range(4): t = np.exp(a); u = t / t.sum(); t = u.cumsum(); u = t - t.mean()\n return u",
    "s = np.sort(np.exp(a)).sum(); t = np.sort(b).sum(); return s + t + np.exp(a).sum()",
    "m = a.reshape(-1, 8); return ((m - m.mean(1, keepdims=True)) / (1 + m.std(1, keepdims=True))).sum(1)",
    "f = lambda x: np.cumsum(x) + 1\n return f(f(f(f(a))))",
    "d = [a * 1, a * 1]\n for _ in range(5): d[0] = d[0] * 2 + b; d[1] = d[0] - 1; d[1] = np.sort(d[0])\n return d",
    "t = a * 2; b[0] = t[0]; t = 0; return len(a[b > 0]) + len(a[b > 1]) + len(a[b > 2])",
    "return np.roll(a, 3)",
    "return np.pad(a, 2)",
    "return a.var()",
    "a += b",
    "a **= 2",
    "a += b > 1",
    "a[:] = b * 2",
    "np.sqrt(a, out=a); np.exp(a, out=a)",
    "np.tanh(b, out=a)",
    "np.clip(a, 1, 2, out=a)",
    "t = b * 2; a += t; return t",
    "t = b.astype('f'); t[0] = 1; a[:] = t; t[:] = b",
    "t = b.astype(int); t[0] = 1; t //= 3; t %= 5",
    "a[1:] = a[:-1]",
    "m = a.reshape(-1, 2); m[:, 0] += m[:, 1]; m[:, 1] = m[:, 0]",
    "m = a.reshape(-1, 4); m[:, :2] *= m[:, 2:]",
    "a[b > 1] = 0",
    "a[np.log(b) > 0] = 0",
]
# No kernel can do these without a copy, so NumPy does them.
LEFT_TO_NUMPY = ["a[:-1] += a[1:]", "np.fmax(a, b, out=a)", "t = b.astype('f'); t[0] = 1; t += a"]


def measured(function, size):
    """The result with the arguments, and the peak of memory in bytes."""
    a, b, rng = np.sin(np.arange(size)) + 1.5, np.cos(np.arange(size)) + 1.5, np.random.default_rng(0)
    tracemalloc.start()
    try:
        return (function(a, b, rng, size), a, b), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@each_mode("O0", "O1")
@pytest.mark.parametrize("body", PEAKS + LEFT_TO_NUMPY)
def test_the_peak_of_memory_is_no_higher_than_in_plain_code(mode, body):
    source = f"def run(a, b, rng, n):\n {body}"
    plain, function = load(NUMPY, source).run, compiled(mode, NUMPY, source).run
    for size in (800, 800, SIZE, SIZE):
        function(np.ones(size), np.ones(size), np.random.default_rng(0), size)
    (want, allowed), (got, peak) = measured(plain, SIZE), measured(function, SIZE)
    assert difference(want, got) is None
    assert peak < allowed + 0.3 * 8 * SIZE, f"{peak / (8 * SIZE):.1f} arrays for {allowed / (8 * SIZE):.1f}"
    assert_ran(function, mode)


WITHOUT_ARRAYS = [
    "s = s.replace('a', 'b'); s = s.upper(); s = s.lower(); s = s[1:]; return len(s)",
    "return len(s.replace('a', 'b').upper().lower()[1:] + 'x')",
    "t = 'a' * len(s); n = len(t); del t; b = bytes(n); return b[0]",
    "return len(tuple(items[1:][::-1][1:] + items[:1])[1:])",
]


@each_mode("O0", "O1")
@pytest.mark.parametrize("body", WITHOUT_ARRAYS)
def test_nor_is_it_for_strings_and_lists(mode, body):
    def measure(function, size):
        text, items = "a" * 8 * size, [[0]] * size
        tracemalloc.start()
        try:
            return function(text, items), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    source = f"def run(s, items):\n {body}"
    function = compiled(mode, source).run
    for _ in range(3):
        function("aaa", [[0]] * 9)
    (want, allowed), (got, peak) = measure(load(source).run, SIZE), measure(function, SIZE)
    assert got == want and peak < allowed + 0.3 * 8 * SIZE
    assert_ran(function, mode)
