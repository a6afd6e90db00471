"""The unmodified benchmarks of the installed pyperformance package, plain or under the import hook.

PyPy runs this too, so it keeps to Python 3.9.
"""

import contextlib
import importlib
import importlib.util
import io
import random
import sys
import tempfile
import time
import types
from pathlib import Path

from benchmarks.loading import load_copy
from benchmarks.timing import timed
from tests.heap import describe

WARM_UP_SECONDS = 12  # the hook waits until compiling can pay

# Each function below takes the benchmark's module, and returns two callables: the work that pyperformance times, and
# a probe. Most benchmarks throw their result away; the probe runs the same code and returns what it computed.


def _nbody(module):
    vectors = [vector for position, velocity, _ in module.SYSTEM for vector in (position, velocity)]
    initial = [vector[:] for vector in vectors]

    def work():
        module.bench_nbody(1, module.DEFAULT_REFERENCE, module.DEFAULT_ITERATIONS)

    def probe():
        for vector, values in zip(vectors, initial):
            vector[:] = values
        work()
        return module.SYSTEM, module.report_energy()

    return work, probe


def _spectral_norm(module):
    def probe():
        return module.eval_AtA_times_u(module.eval_AtA_times_u([1] * module.DEFAULT_N))

    return lambda: module.bench_spectral_norm(1), probe


def _fannkuch(module):
    return (lambda: module.fannkuch(module.DEFAULT_ARG),) * 2


def _float(module):
    return (lambda: module.benchmark(module.POINTS),) * 2


def _raytrace(module):
    def work(filename=None):
        module.bench_raytrace(1, module.DEFAULT_WIDTH, module.DEFAULT_HEIGHT, filename)

    return work, lambda: _file_written_by(work)


def _chaos(module):
    # The scene is built in `main`, which hands the function to time to its runner.
    handed = []
    runner = types.SimpleNamespace(metadata={}, bench_func=lambda name, *call: handed.extend(call))
    settings = ("thickness", "width", "height", "iterations", "rng_seed")
    defaults = {name: getattr(module, f"DEFAULT_{name.upper()}") for name in settings}
    module.main(runner, types.SimpleNamespace(filename=None, **defaults))
    draw, width, height, iterations, _, seed = handed

    def work(filename=None):
        draw(width, height, iterations, filename, seed)

    return work, lambda: (_file_written_by(work), random.random())


def _deltablue(module):
    def work():
        module.delta_blue(100)

    def probe():
        with contextlib.redirect_stdout(io.StringIO()) as complaints:
            work()
        return complaints.getvalue(), module.planner.current_mark

    return work, probe


def _richards(module):
    richards = module.Richards()
    return lambda: richards.run(1), lambda: (
        richards.run(1),
        module.taskWorkArea.holdCount,
        module.taskWorkArea.qpktCount,
    )


def _go(module):
    def probe():
        moves, timestamp = module.MOVES, module.TIMESTAMP
        return module.versus_cpu(), module.MOVES - moves, module.TIMESTAMP - timestamp, random.random()

    return module.versus_cpu, probe


def _nqueens(module):
    return lambda: module.bench_n_queens(8), lambda: list(module.n_queens(8))


def _pyflate(module):
    archive = str(Path(module.__file__).parent / "data" / "interpreter.tar.bz2")

    def work():
        module.bench_pyflake(1, archive)  # raises unless the checksum of its output is right

    return work, work


def _scimark_work(module, name):
    function, *arguments = module.BENCHMARKS[name]
    return lambda: function(1, *arguments)


def _scimark_sor(module):
    def probe():
        _, size, cycles, grid_type = module.BENCHMARKS["sor"]
        grid = grid_type(size, size)
        grid.data[:] = module.Random(7).RandomVector(size * size)  # the benchmark's own grid is all zeros
        module.SOR_execute(1.25, grid, cycles, grid_type)
        return grid.data

    return _scimark_work(module, "sor"), probe


def _scimark_fft(module):
    def probe():
        size = 2 * module.BENCHMARKS["fft"][1]
        data = module.Random(7).RandomVector(size)
        module.FFT_transform(size, data)
        transformed = data[:]
        module.FFT_inverse(size, data)
        return transformed, data

    return _scimark_work(module, "fft"), probe


def _scimark_monte_carlo(module):
    return _scimark_work(module, "monte_carlo"), lambda: module.MonteCarlo(module.BENCHMARKS["monte_carlo"][1])


def _file_written_by(work):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.ppm")
        work(str(path))
        return path.read_bytes()


BENCHMARKS = {
    "nbody": _nbody,
    "spectral_norm": _spectral_norm,
    "fannkuch": _fannkuch,
    "float": _float,
    "raytrace": _raytrace,
    "chaos": _chaos,
    "deltablue": _deltablue,
    "richards": _richards,
    "go": _go,
    "nqueens": _nqueens,
    "pyflate": _pyflate,
    "scimark_sor": _scimark_sor,
    "scimark_fft": _scimark_fft,
    "scimark_monte_carlo": _scimark_monte_carlo,
}


def installed_folder():
    """Where pyperformance keeps its benchmarks, or None if it is not installed."""
    spec = importlib.util.find_spec("pyperformance")
    return spec and Path(spec.origin).parent / "data-files" / "benchmarks"


class Benchmark:
    def __init__(self, folder, name, column):
        # Compiling starts only once code has run for a while, so an early plateau means nothing.
        self.least_warm_up_seconds = 0 if column == "plain" else WARM_UP_SECONDS
        # The benchmarks need only pyperf's clock, and PyPy may not have the package.
        sys.modules["pyperf"] = types.ModuleType("pyperf")
        sys.modules["pyperf"].perf_counter = time.perf_counter
        package = "bm_scimark" if name.startswith("scimark") else f"bm_{name}"
        if column in ("plain", "pypy"):
            module = load_copy(Path(folder, package, "run_benchmark.py"), f"{column}_{name}")
        else:
            import pijit

            sys.path.append(folder)
            self.hook = pijit.install_import_hook([f"{package}.run_benchmark"], jit_level=column)
            module = importlib.import_module(f"{package}.run_benchmark")
        self.work, self.probe = BENCHMARKS[name](module)

    def first_call(self):
        """Return the seconds it takes. A probe here would change what gets compiled, so nothing is described."""
        return self.run(), None

    def run(self):
        return timed(self.work)[0]

    def observe(self):
        return describe(result=self.probe())
