"""Time plain CPython, pijit and its peers side by side, and check every result bit for bit.

Each cell is a process of its own with a cold cache. "steady" is the best call after warming up, and "first" is the
first call, compiling included. A speed-up is over plain calls that took turns with it in the same process; PyPy's is
over the plain column. "!" marks a result that differs from plain CPython's.
The exit status is 1 if pijit at O0 or O1 differs, crashes or times out.
"""

import argparse
import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import pyperformance_suite, table, workload_suite

_ROOT = Path(__file__).resolve().parent.parent
_SUITES = "loops objects arrays kernels everyday language calls sums single_operations pyperformance".split()
_COLUMNS = ("plain", "O0", "O1", "O2", "numba", "jax", "numexpr", "pypy")
_EXACT = ("plain", "O0", "O1")
_ERROR_LINES = 12


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(_SUITES)} (default: the first three)")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the workloads whose name contains this text")
    parser.add_argument("--columns", nargs="+", choices=_COLUMNS, default=_COLUMNS)
    parser.add_argument("--pypy", default=shutil.which("pypy3"), metavar="PATH", help="default: pypy3, if on PATH")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for each cell")
    parser.add_argument("--warm-up", type=float, default=40, metavar="SECONDS", help="at most, for each cell")
    parser.add_argument("--memory", type=float, default=16, metavar="GIB", help="address space for each cell")
    args = parser.parse_args()
    args.suites = args.suites or _SUITES[:3]
    for suite in args.suites:
        if suite not in _SUITES:
            parser.error(f"no suite named {suite!r}; choose from {', '.join(_SUITES)}")
    if "pyperformance" in args.suites and not pyperformance_suite.installed_folder():
        parser.error("the pyperformance suite needs its package: pip install pyperformance")
    if args.pypy:
        args.pypy = os.path.abspath(shutil.which(args.pypy) or parser.error(f"cannot run {args.pypy}"))
    if not any(selected_names(suite, args.k) for suite in args.suites):
        parser.error(f"no workload's name contains {args.k!r}")
    return args


def selected_names(suite, text):
    names = pyperformance_suite.BENCHMARKS if suite == "pyperformance" else workload_suite.names(suite)
    return [name for name in names if text in name]


def selected_columns(suite, args):
    available = {
        "O1": importlib.util.find_spec("llvmlite"),
        "numba": suite != "pyperformance" and importlib.util.find_spec("numba"),
        "O2": suite in ("arrays", "kernels", "single_operations") and importlib.util.find_spec("llvmlite"),
        "jax": suite == "arrays" and importlib.util.find_spec("jax"),
        "numexpr": suite == "arrays" and importlib.util.find_spec("numexpr"),
        "pypy": suite == "pyperformance" and args.pypy,
    }
    columns = {column for column in args.columns if available.get(column, True)}
    if "pypy" in columns:
        columns.add("plain")
    return [column for column in _COLUMNS if column in columns]


def measure_apart(suite, name, column, args):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [args.pypy if column == "pypy" else sys.executable, "-m", "benchmarks.child", suite, name, column]
        command += [str(int(args.memory * 2**30)), str(args.warm_up)]
        command += [str(pyperformance_suite.installed_folder()), str(report)]
        environment = {**os.environ, "PIJIT_CACHE_DIR": str(Path(folder, "cache"))}
        try:
            child = subprocess.run(
                command, cwd=_ROOT, env=environment, timeout=args.timeout, capture_output=True, errors="replace"
            )
        except subprocess.TimeoutExpired:
            return table.Cell("timed out")
        if child.returncode == 0:
            return table.Cell(**json.loads(report.read_text()))
        problem = f"crashed (signal {-child.returncode})" if child.returncode < 0 else "failed"
        return table.Cell(problem, "\n".join(child.stderr.splitlines()[-_ERROR_LINES:]))


def measure_row(suite, name, columns, args):
    cells = {column: measure_apart(suite, name, column, args) for column in columns}
    pypy, plain = cells.get("pypy"), cells.get("plain")
    if pypy and not pypy.problem and not plain.problem:
        pypy.plain = plain.steady
        pypy.difference = None if pypy.digest == plain.digest else "the result differs from CPython's"
    return cells


def main():
    args = parse_arguments()
    print(f"CPython {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    failed = False
    for suite in args.suites:
        names, columns = selected_names(suite, args.k), selected_columns(suite, args)
        if not names:
            continue
        table.print_heading(suite, columns)
        rows = {}
        for name in names:
            cells = rows[name] = measure_row(suite, name, columns, args)
            table.print_row(name, cells)
            failed |= any(cell.problem or cell.difference for column, cell in cells.items() if column in _EXACT)
        table.print_summary(rows, columns)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
