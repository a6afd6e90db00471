"""Value and gradient together, in plain calls of the objective: `python -m benchmarks.gradients`.

Each cell is a process of its own, with an empty store. It warms up until compiling has stopped, and then takes turns
with the plain objective. The peers get the same source, with their own module as `np`. The second table has the size of
the tape, and its growth at ten times the steps.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np

import pijit
from benchmarks.timing import best_times, timed, warm_up
from benchmarks.workloads import gradients as workloads
from pijit.gradients.trees import map_leaves

NAMES = [name.removesuffix("_args") for name in vars(workloads) if name.endswith("_args")]
COLUMNS = ("O1", "O0", "jax.jit", "autograd")
_LEAST_WARM_UP, _MOST_WARM_UP, _PATIENCE = 3, 25, 150  # seconds
_LONGER = {
    "epidemic_misfit": lambda rates, observed: (rates, np.tile(observed, 10)),
    "heat_misfit": lambda conductivity, wanted, steps: (conductivity, wanted, 10 * steps),
    "volatility_likelihood": lambda parameters, returns: (parameters, returns * 10),
}


def _with_module(name, module):
    """The objective, with another module as its NumPy."""
    function = getattr(workloads, name)
    return type(function)(function.__code__, {**vars(workloads), "np": module})


def _contender(name, column, arguments):
    if column == "autograd":
        import autograd.numpy

        found = autograd.value_and_grad(_with_module(name, autograd.numpy))
    elif column == "jax.jit":
        import jax

        jax.config.update("jax_enable_x64", True)
        compiled, placed = jax.jit(jax.value_and_grad(_with_module(name, jax.numpy))), jax.device_put(arguments)
        return lambda: jax.block_until_ready(compiled(*placed))
    else:
        found = pijit.value_and_grad(getattr(workloads, name), jit_level=column)
    return lambda: found(*arguments)


def _is_right(function, arguments, gradient):
    """Compare with a finite difference along the gradient."""

    def along(distance):
        point = map_leaves(lambda path, x, slope: x + distance * np.asarray(slope), arguments[0], gradient)
        return function(point, *arguments[1:])

    squares = []
    map_leaves(lambda path, slope: squares.append(float(np.sum(np.square(slope)))), gradient)
    step = 1e-6 / sum(squares) ** 0.5
    return abs((along(step) - along(-step)) / (2 * step) / sum(squares) - 1) < 1e-4


def measure_time(name, column):
    function, arguments = getattr(workloads, name), getattr(workloads, f"{name}_args")()
    try:
        run = _contender(name, column, arguments)
        first, _ = timed(run)
    except ImportError:
        return "absent"
    except Exception:
        if column.startswith("O"):
            raise
        return "refuses"
    for _ in range(2):  # compiling may take only half the time, so it comes in bursts with pauses as long
        warm_up(lambda: timed(run)[0], lambda: pijit.stats().compile_seconds, _LEAST_WARM_UP, _MOST_WARM_UP)
    steady, plain = best_times(lambda: timed(run)[0], lambda: timed(function, *arguments)[0])
    return [steady / plain, steady, first] if _is_right(function, arguments, run()[1]) else "wrong"


def measure_tape(name, column):
    """The peak of memory in a call, without the buffers of earlier ones."""
    from pijit import options
    from pijit.gradients.twins import workshop_for

    gradient = pijit.grad(getattr(workloads, name), jit_level=column)
    usual = getattr(workloads, f"{name}_args")()
    for _ in range(3):
        gradient(*usual)
    sizes = []
    for arguments in (usual, _LONGER[name](*usual)):
        workshop_for(options.resolve({"jit_level": column})).spare.clear()
        tracemalloc.start()
        gradient(*arguments)
        sizes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return sizes


def _in_child(*arguments):
    command = [sys.executable, "-m", "benchmarks.gradients", "--cell", *arguments]
    with tempfile.TemporaryDirectory() as store:
        try:
            done = subprocess.run(
                command, env={**os.environ, "PIJIT_CACHE_DIR": store}, stdout=subprocess.PIPE, timeout=_PATIENCE
            )
        except subprocess.TimeoutExpired:
            return "too slow"
    return json.loads(done.stdout) if done.returncode == 0 else "fails"


def _print_times(names, columns):
    print(f"{'plain calls, ms, first call in s':32}", *(f"{column:>24}" for column in columns))
    ratios = {column: [] for column in columns}
    for name in names:
        texts = []
        for column in columns:
            cell = _in_child("time", name, column)
            texts.append(cell if isinstance(cell, str) else f"{cell[0]:8.2f}{cell[1] * 1e3:9.2f}{cell[2]:7.2f}")
            ratios[column] += [] if isinstance(cell, str) else [cell[0]]
        print(f"{name:32}", *(f"{text:>24}" for text in texts), flush=True)
    means = [f"{statistics.geometric_mean(found):.2f} of {len(found)}" if found else "" for found in ratios.values()]
    print(f"{'geometric mean':32}", *(f"{text:>24}" for text in means))


def _print_tapes(names):
    print(f"\n{'peak memory in MB':32}{'usual':>10}{'ten times':>12}{'growth':>9}")
    for name in filter(_LONGER.__contains__, names):
        cell = _in_child("tape", name, "O0")
        text = cell if isinstance(cell, str) else f"{cell[0] / 1e6:10.2f}{cell[1] / 1e6:12.2f}{cell[1] / cell[0]:9.1f}"
        print(f"{name:32}{text}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the objectives whose name contains this text")
    parser.add_argument("--columns", nargs="*", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--cell", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.cell:
        return print(json.dumps({"time": measure_time, "tape": measure_tape}[given.cell[0]](*given.cell[1:])))
    names = [name for name in NAMES if given.k in name]
    if given.columns:
        _print_times(names, given.columns)
    _print_tapes(names)


if __name__ == "__main__":
    main()
