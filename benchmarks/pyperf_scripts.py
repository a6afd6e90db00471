"""Runs the scripts of the installed pyperformance package with a stand-in for pyperf, which collects their work."""

import argparse
import asyncio
import functools
import sys
import time
import tomllib
from pathlib import Path
from types import ModuleType

from benchmarks.pyperformance_suite import BENCHMARKS, installed_folder

# These time other processes, sockets, tracers or the collector, and not Python code.
_LEFT_OUT = """2to3 asyncio_tcp asyncio_websockets concurrent_imap coverage dask fastapi gc_collect gc_traversal
hg_startup python_startup tornado_http""".split()


def others():
    """The scripts that `pyperformance_suite.py` does not cover."""
    folder, known = installed_folder(), (*BENCHMARKS, *_LEFT_OUT, "scimark")
    return [path for path in sorted(folder.glob("bm_*/run_benchmark.py")) if path.parent.name[3:] not in known]


class _Runner:
    def __init__(self, work, **_):
        self._work, self.metadata, self.argparser = work, {}, argparse.ArgumentParser()
        self.argparser.set_defaults(worker=True, loops=1)

    def parse_args(self):
        self.args = self.argparser.parse_args()
        return self.args

    def bench_func(self, name, function, *args, **_):
        self._work.append(functools.partial(function, *args))

    def bench_time_func(self, name, function, *args, **_):
        self.bench_func(name, function, 1, *args)

    def bench_async_func(self, name, function, *args, **_):
        self._work.append(lambda: asyncio.run(function(*args)))


def stand_in_for_pyperf(path):
    """Prepare for running the script as `__main__`. Return the list that will then hold its work."""
    work, pyperf = [], ModuleType("pyperf")
    vars(pyperf).update(
        perf_counter=time.perf_counter,
        python_implementation=lambda: "cpython",
        Runner=functools.partial(_Runner, work),
    )
    settings = tomllib.loads(Path(path.parent, "pyproject.toml").read_text())["tool"]["pyperformance"]
    sys.modules["pyperf"], sys.argv[1:] = pyperf, settings.get("extra_opts", [])
    sys.path.insert(0, str(path.parent))
    return work
