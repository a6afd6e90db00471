"""What pijit costs a short program, and a first call from a warm store: `python -m benchmarks.whole_program`.

Times are by the wall clock, and are medians over runs that take turns.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.workload_suite import names

_LOOP = "total = 0\nfor i in range({passes}):\n    total += i * i % 7\nprint(total)\n"
_CALLS = """
class Point:
    def __init__(self, x, y):
        self.x, self.y = x, y
    def plus(self, other):
        return Point(self.x + other.x, self.y + other.y)
def main():
    point, step = Point(0, 0), Point(1, 2)
    for _ in range({passes}):
        point = point.plus(step)
    print(point.x)
main()
"""
_FIRST_CALL = """
import importlib, sys, time
module = importlib.import_module("benchmarks.workloads." + sys.argv[1])
function, make = getattr(module, sys.argv[2]), getattr(module, sys.argv[2] + "_args")
inputs, times = [make() for _ in range(6)], []
started = time.perf_counter()
import pijit
fast = pijit.compile(function)
for arguments in inputs:
    fast(*arguments)
    times.append(time.perf_counter() - started)
    started = time.perf_counter()
print(times[0] - min(times[1:]))
"""


class Runner:
    def __init__(self, folder, rounds):
        self.folder, self.rounds = Path(folder), rounds
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent.parent), *sys.path[1:]]),
            "PYTHONDONTWRITEBYTECODE": "",
            "PIJIT_CACHE_DIR": str(self.folder / "store"),
        }

    def run(self, *arguments):
        """The seconds that a process takes, and its output."""
        started, command = time.perf_counter(), [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, check=True, stdout=subprocess.PIPE)
        return time.perf_counter() - started, done.stdout

    def write_script(self, name, source, seconds):
        """With as many passes as take that long."""
        sample = 1_000_000
        (self.folder / name).write_text(source.format(passes=sample))
        took, start = (min(self.run(script)[0] for _ in range(3)) for script in (name, "empty.py"))
        (self.folder / name).write_text(source.format(passes=int(sample * (seconds - start) / (took - start))))

    def compare(self, name):
        pairs = [(self.run(name)[0], self.run("-m", "pijit", name)[0]) for _ in range(self.rounds)]
        plain, extra = statistics.median(a for a, _ in pairs), statistics.median(b - a for a, b in pairs)
        print(f"{name:16} {plain:.2f} s plainly, {1000 * extra:+4.0f} ms under the command", flush=True)


def report(runner):
    (runner.folder / "empty.py").write_text("")
    (runner.folder / "imports_sympy.py").write_text("import sympy")
    runner.write_script("loop.py", _LOOP, 0.5)
    runner.write_script("calls.py", _CALLS, 0.5)
    for name in "empty.py", "loop.py", "calls.py", *["imports_sympy.py"] * bool(importlib.util.find_spec("sympy")):
        runner.compare(name)
    for suite in "loops", "objects", "arrays":
        runs = [[runner.run("-c", _FIRST_CALL, suite, name)[1] for _ in range(3)] for name in names(suite)]
        cold, warm = (1000 * statistics.median(float(own[n]) for own in runs) for n in (0, -1))
        print(f"{suite}: the median first call takes {cold:.0f} ms more than a later one; {warm:.0f} ms if stored")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole_program", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    with tempfile.TemporaryDirectory() as folder:
        report(Runner(folder, parser.parse_args().rounds))


if __name__ == "__main__":
    main()
