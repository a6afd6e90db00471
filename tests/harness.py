"""Fresh copies of a program to compare plain and compiled, and child processes for what might crash or hang."""

import functools
import importlib
import linecache
import multiprocessing
import os
import pickle
import subprocess
import sys
import textwrap
import traceback
import warnings
import zlib
from pathlib import Path
from types import ModuleType

import pytest

import pijit
from tests.heap import describe, first_difference
from tests.modes import MODES

SLOWNESS = int(os.environ.get("TESTS_SLOWNESS", 1))  # of an emulator
CPU_SECONDS = 30 * SLOWNESS  # after which an isolated test counts as spinning
TIMEOUT = 120 * SLOWNESS  # seconds, after which a child counts as stuck, however busy the machine is

HAS_FORK = hasattr(os, "fork")
needs_fork = pytest.mark.skipif(not HAS_FORK, reason="this system cannot fork")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about Linux")

SQUARES = """
def run(n):
    total = 0
    for i in range(n):
        total += i * i
    return total
"""


def load(*sources):
    """A module of the sources. Its code objects are new, so it shares no entries or counts with any other."""
    source = "\n".join(map(textwrap.dedent, sources))
    filename = f"<sample {zlib.crc32(source.encode())}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    module = ModuleType("sample")
    exec(compile(source, filename, "exec"), vars(module))
    return module


def compiled(mode, *sources, **options):
    """A module of the sources, whose function `run` is compiled."""
    module = load(*sources)
    pijit.compile(module.run, inplace=True, **MODES[mode] | options)
    return module


def runs(function, mode):
    """How often the mode's back end has run to its end."""
    stats = pijit.stats(function)
    return stats.native_runs if mode == "O1" else stats.compiled_runs


def assert_ran(function, mode):
    assert runs(function, mode), f"{pijit.stats(function)}\n{pijit.explain(function)}"


def outcome(function, *args):
    """The result or the exception with its traceback, and what became of the arguments."""
    try:
        result = function(*args)
    except Exception as error:
        places = [(frame.name, frame.lineno, frame.colno) for frame in traceback.extract_tb(error.__traceback__)[1:]]
        result = type(error), str(error), places
    return describe(result=result, args=args)


def assert_same(want, got):
    problem = first_difference(want, got)
    assert problem is None, problem


@functools.cache
def _load_compiler():
    """Once in the parent, rather than in each child."""
    compiled("O1", SQUARES).run(3)
    importlib.import_module("pijit.engine.improving")


def _call_pickled(pickled, *arguments):
    pickle.loads(pickled)(*arguments)


def _start(function, *arguments):
    """Start a forked process, or where there is no such thing a new interpreter."""
    if HAS_FORK:
        child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    else:
        import cloudpickle

        child = multiprocessing.Process(target=_call_pickled, args=(cloudpickle.dumps(function), *arguments))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        child.start()
    return child


def _limit_time():
    if HAS_FORK:
        import resource

        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def isolated(test):
    """Run the test in another process, so that a crash or a hang fails it alone, and nothing it changes lasts."""

    @functools.wraps(test)
    def in_child(**arguments):
        def report(pipe):
            _limit_time()
            try:
                test(**arguments)
            except BaseException:
                pipe.send(traceback.format_exc()[-6000:])

        _load_compiler()
        reader, writer = multiprocessing.Pipe(duplex=False)
        child = _start(report, writer)
        child.join(TIMEOUT)
        if child.is_alive():
            child.kill()
            child.join()
            pytest.fail(f"still running after {TIMEOUT} seconds", pytrace=False)
        if reader.poll():
            pytest.fail(reader.recv(), pytrace=False)
        if child.exitcode:
            pytest.fail(f"the process ended with status {child.exitcode}", pytrace=False)

    return in_child


def fork(child):
    """The exit status of a child process that exits with what the function returns."""
    if not HAS_FORK:
        process = _start(lambda: os._exit(child()))
        process.join()
        return process.exitcode
    with warnings.catch_warnings(action="ignore"):
        process = os.fork()
    if not process:
        try:
            os._exit(child())
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def python(*arguments, cwd=None, **variables):
    """Run a new interpreter that can import pijit."""
    environment = os.environ | {"PYTHONPATH": str(Path(pijit.__file__).parent.parent)} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=TIMEOUT, input="")


def output_of(*sources, **variables):
    """What a program prints in a new interpreter. It must succeed, and say nothing on standard error."""
    done = python("-c", "\n".join(map(textwrap.dedent, sources)), **variables)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()


def write_files(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(source))
