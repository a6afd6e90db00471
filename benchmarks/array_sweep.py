"""Single array operations against NumPy, by dtype, layout, size and threads: `python -m benchmarks.array_sweep`.

It prints every line below 0.95x, so that no loss hides in a mean, and then fails. The code is forced and optimised at
once, so the engine can neither drop what is slow nor measure a draft. A line that seems slow is measured again.
"""

import argparse
import ctypes
import itertools
import statistics
import sys
import time
from unittest import mock

import numpy as np

import pijit
from pijit.codegen.native import generating
from pijit.options import Options

_ANY, _NUMBERS, _REALS, _WHOLE = "?Bhlfd", "Bhlfd", "fd", "Bhil"
# `a` and `b` have the dtype and the layout, `c` is a target like them, and `m` a mask that selects half.
OPERATIONS = {
    "r = a + b": _ANY + "D",
    "r = a * b": "BlfD",
    "r = 100 - a": _NUMBERS,
    "r = a * 0.5": "Blf",
    "r = a + b[0]": "Bd",
    "r = a - b[:, :1]": "Bd",
    "r = a / b": "hfd",
    "r = a // 7": _WHOLE + "d",
    "r = a % 7": "Bl",
    "r = a >> 2": "Bl",
    "r = ~a": "?B",
    "r = abs(a)": "hdD",
    "r = a > 50": _NUMBERS,
    "r = a == b": "?Bd",
    "r = np.isnan(a)": _REALS,
    "r = np.maximum(a, b)": "Bfd",
    "r = np.sqrt(a)": _REALS,
    "r = np.floor(a)": "d",
    "r = np.exp(a)": _REALS,
    "r = np.log(a)": _REALS,
    "r = np.sin(a)": _REALS,
    "r = np.tanh(a)": _REALS,
    "r = a ** 3": "ld",
    "r = np.clip(a, 20, 60)": "Blfd",
    "r = np.where(m, a, b)": "Bd",
    "r = np.array(a)": "Bd",
    "r = a.copy()": "d",
    "r = np.ones_like(a)": "Bd",
    "r = np.roll(a, 1, 1)": "Bd",
    "r = a.astype('f')": "?Bld",
    "r = a.astype('B')": "lf",
    "r = a.astype('l')": "Bd",
    "c[...] = a": "Bd",
    "c[...] = 3": "Bd",
    "c += a": "Bfd",
    "np.exp(a, out=c)": "f",
    "c[m] = 3": "Bd",
    "r = a[m]": "Bd",
    "r = a[a > 79]": "d",
    "r = a.sum()": _ANY,
    "r = a.sum(0)": "Blfd",
    "r = a.sum(1)": "Blfd",
    "r = a.max()": "Bfd",
    "r = a.max(0)": "Bd",
    "r = a.max(1)": "Bd",
    "r = a.all()": "?d",
    "r = a.any(0)": "?",
    "r = a.all(1)": "?",
    "r = np.count_nonzero(a)": "?Bd",
    "r = np.fmax(a, b)": "d",
    "r = a.prod(1)": "l",
    # The least that can be fused.
    "r = (a >> 1) + (b >> 1)": "Bh",
    "r = a // 7 + b": "Bl",
    "r = np.clip(a, 20, 60) + 1": "Bf",
    "r = np.maximum(a, b) * 2": "f",
    "r = np.tanh(a) + 1": "f",
    "r = (a > 20) & (a < 60)": "Bfd",
    "r = (a > 50).sum()": "Bd",
    "r = (a * b).sum(1)": "f",
}
LAYOUTS = {
    "c": lambda make, side: make(side, side),
    "fortran": lambda make, side: make(side, side).T,
    "inside": lambda make, side: make(side + 2, side + 2)[1:-1, 1:-1],
    "strided": lambda make, side: make(side, 2 * side)[:, ::2],
    "narrow": lambda make, side: make(side * side // 3, 3),
}
SIDES = (30, 170, 700, 1500)
_LEAST_SHARED_SIDE = 700  # less work gets no second thread
_MOST_SIDE = 700  # but in C order, to save time
LEAST = 0.95
_OPTIONS = {"force": True, "compile_with_try": False, "cache_dir": None}
_BATCH_SECONDS = 0.0003
_PASSES_TO_LEARN = 100
_MOST_ROUNDS = 10
_IN_A_ROW = 2  # the first call finds the other side's data in the cache
# Whether malloc gives memory back after a call is a matter of luck, and the page faults would then decide a line.
_MALLOC_OPTIONS = {-1: 1 << 30, -3: 1 << 25}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD


def _arguments(code, layout, side):
    rng = np.random.default_rng(0)

    def numbers(*shape):
        return rng.uniform(1, 80, shape).astype(code)

    def mask(*shape):
        return rng.random(shape) < 0.5

    return [LAYOUTS[layout](make, side) for make in (numbers, numbers, numbers, mask)]


def _function(statement):
    namespace = {"np": np}
    exec(f"def run(a, b, c, m, n):\n r = c\n for _ in range(n): {statement}\n return r", namespace)
    return namespace["run"]


def _result(function, a, b, c, m):
    c[...] = b
    return np.asarray(function(a, b, c, m, 1)).tobytes()


def _seconds(clock, function, arguments, count):
    started = clock()
    function(*arguments, count)
    return clock() - started


def speed_up(clock, plain, fast, arguments):
    count = 1 + int(_BATCH_SECONDS / _seconds(clock, plain, arguments, 1))
    before = after = float("inf")
    for _ in range(_MOST_ROUNDS):
        before = min(before, *(_seconds(clock, plain, arguments, count) for _ in range(_IN_A_ROW)))
        after = min(after, *(_seconds(clock, fast, arguments, count) for _ in range(_IN_A_ROW)))
        if before / after >= LEAST:
            break
    return before / after, before / count


def sweep(statements, threads, layouts, sides, clock):
    """Yield each line's name and speed-up, and NumPy's seconds."""
    for code in dict.fromkeys("".join(OPERATIONS.values())):
        cases = [(name, side) for name in layouts for side in sides if name == "c" or side <= _MOST_SIDE]
        inputs = {case: _arguments(code, *case) for case in cases}
        for statement, count, layout in itertools.product(statements, threads, layouts):
            if code not in OPERATIONS[statement]:
                continue
            plain, fast = (
                _function(statement),
                pijit.compile(_function(statement), threads=count, **_OPTIONS),
            )
            for side in sorted(sides, reverse=True):
                if not (arguments := inputs.get((layout, side))) or (count > 1 and side < _LEAST_SHARED_SIDE):
                    continue
                if _result(plain, *arguments) != _result(fast, *arguments):
                    raise AssertionError(f"{statement} differs for {code}, {layout}, {side}")
                if pijit.stats(fast).exits + pijit.stats(fast).guard_misses:  # so that it is compiled another way now
                    fast(*arguments, _PASSES_TO_LEARN)
                if not pijit.stats(fast).native_regions:
                    raise AssertionError(f"{statement} is not compiled for {code}")
                name = f"{statement:28}{np.dtype(code).name:11}{layout:8}{side * side:8} elements {count} threads"
                yield name, *speed_up(clock, plain, fast, arguments)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.array_sweep", description=__doc__)
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="only the operations that contain one of these")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--sides", type=int, nargs="+", default=SIDES, help="an array has side * side elements")
    parser.add_argument("--all", action="store_true", help="print the lines that gain too")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, for one thread on a busy machine")
    given = parser.parse_args()
    statements = [each for each in OPERATIONS if not given.texts or any(text in each for text in given.texts)]
    if not statements:
        parser.error("no operation contains such a text")
    clock, generate, ratios = time.process_time if given.cpu else time.perf_counter, generating.generate, []
    for option, value in _MALLOC_OPTIONS.items():
        ctypes.CDLL(None).mallopt(option, value)

    def optimised(program, options, show=None):
        return generate(program, Options(vars(options) | {"force": False}), show)

    with mock.patch.object(generating, "generate", optimised):
        for name, ratio, seconds in sweep(statements, given.threads, given.layouts, given.sides, clock):
            ratios.append(ratio)
            if given.all or ratio < LEAST:
                print(f"{name}  NumPy {seconds * 1e6:7.1f} µs  {ratio:5.2f}x", flush=True)
    losses = sum(ratio < LEAST for ratio in ratios)
    print(
        f"{losses} of {len(ratios)} lines are below {LEAST}x; geometric mean {statistics.geometric_mean(ratios):.2f}x"
    )
    sys.exit(losses > 0)


if __name__ == "__main__":
    main()
