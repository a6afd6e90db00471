"""The tools that people use with Python work on compiled functions as they did before."""

import asyncio
import cProfile
import doctest
import functools
import inspect
import json
import os
import pstats
import shutil
import subprocess
import sys
import sysconfig
import typing
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import pijit
from tests.harness import SQUARES, assert_ran, compiled, isolated, load, python, write_files
from tests.modes import MODES, each_mode, needs_llvmlite

pytestmark = needs_llvmlite
NATIVE = MODES["O1"]

# The tool starts when `run` is already native, and it is native again afterwards.
BRANCHES = """
    import sys, pijit

    def step(i):
        if i % 2:
            return i
        return -i

    @pijit.compile(force=True, compile_with_try=False)
    def run(n):
        total = 0
        for i in range(n):
            total += step(i)
            if total > 10**6:
                total = 0
        return total

    def watched(start, stop):
        run(5)
        before = pijit.stats(run).native_runs
        start()
        result = run(3)
        stop()
        during = pijit.stats(run).native_runs
        run(5)
        print(result)
        print(before, during, pijit.stats(run).native_runs, file=sys.stderr)
"""


def assert_plain_while_watched(folder, tool):
    write_files(folder, {"branches.py": BRANCHES, "tool.py": tool})
    plain, fast = (python("tool.py", cwd=folder, PIJIT_DISABLE=flag) for flag in "10")
    assert (plain.stderr, fast.stderr) == ("0 0 0\n", "1 1 2\n")
    assert fast.stdout == plain.stdout
    return fast.stdout


@pytest.mark.parametrize("core", ["ctrace", "pytrace", *["sysmon"] * (sys.version_info >= (3, 14))])
def test_coverage_started_after_compiling(tmp_path, core):
    pytest.importorskip("coverage")
    tool = f"""
        import branches, coverage, os
        os.environ["COVERAGE_CORE"] = {core!r}
        measure = coverage.Coverage(data_file=None, branch=True, include="branches.py")
        branches.watched(measure.start, measure.stop)
        data = measure.get_data()
        print(sorted(data.lines(branches.__file__)), sorted(data.arcs(branches.__file__)))
    """
    assert "5, 6, 7, 11, 12, 13, 14, 16" in assert_plain_while_watched(tmp_path, tool)


def test_coverage_run(tmp_path):
    pytest.importorskip("coverage")
    hooked = "import pijit; pijit.install_import_hook('branches', force=True)"
    hooked += "\nimport branches\nbranches.run(3)\nprint()"
    write_files(tmp_path, {"branches.py": BRANCHES, "main.py": hooked})

    def measured(disable):
        python("-m", "coverage", "run", "--branch", "main.py", cwd=tmp_path, PIJIT_DISABLE=disable)
        return json.loads(python("-m", "coverage", "json", "-qo", "-", cwd=tmp_path).stdout)["files"]

    report, plain = measured("0"), measured("1")
    assert [report[name] for name in ("main.py", "branches.py")] == [plain["main.py"], plain["branches.py"]]
    assert report["branches.py"]["functions"]["run"]["missing_lines"] == [15]


def test_calls_and_returns_stay_balanced_while_arming(tmp_path):
    """Tracers that are written in C keep a stack of their own."""
    source = """
        import collections, sys, pijit
        events = collections.Counter()
        def watch(frame, event, arg):
            events[frame.f_code.co_qualname] += {"call": 1, "return": -1}.get(event, 0)
        sys.setprofile(watch)
        with pijit.install_import_hook("branches", force=True):
            import branches
            branches.run(3), pijit.reset(), branches.run(3)
        sys.setprofile(None)
        print({name: count for name, count in events.items() if count})
    """
    write_files(tmp_path, {"branches.py": BRANCHES, "main.py": source})
    assert python("main.py", cwd=tmp_path).stdout == "{}\n"


def test_pdb(tmp_path):
    tool = """
        import branches, io, pdb, sys
        commands = "break branches.py:13; continue; p total; step; args; return; up; p i; continue; !total = 100; "
        commands += "ignore 1 9; next; next; p total; continue"
        debugger = pdb.Pdb(stdin=io.StringIO(commands.replace("; ", "\\n")), stdout=sys.stdout, nosigint=True)
        branches.watched(debugger.set_trace, lambda: sys.settrace(None))
    """
    output = assert_plain_while_watched(tmp_path, tool)
    assert "step()" in output
    assert output.endswith("99\n")


def test_a_breakpoint_inside_compiled_code(tmp_path):
    source = """
        import pijit, io, sys
        sys.stdin = io.StringIO("next\\nnext\\np i, total\\n!total = 0\\ncontinue")
        @pijit.compile(force=True)
        def run():
            total = 0
            for i in range(100):
                if i == 90:
                    breakpoint()
                total += i
                total += 1
            return total
        print(run())
        print(pijit.stats(run).native_runs > 0, file=sys.stderr)
    """
    write_files(tmp_path, {"main.py": source})
    plain, fast = (python("main.py", cwd=tmp_path, PIJIT_DISABLE=flag) for flag in "10")
    assert (fast.stdout, fast.stderr) == (plain.stdout, "True\n")
    assert "(90, 418" in fast.stdout


def test_the_trace_module(tmp_path):
    tool = """
        import branches, sys, trace
        tracer = trace.Trace(count=False, trace=True)
        branches.watched(lambda: sys.settrace(tracer.globaltrace), lambda: sys.settrace(None))
    """
    assert assert_plain_while_watched(tmp_path, tool).count("funcname: step") == 3


@each_mode("O0", "O1")
@isolated
def test_cprofile_shows_real_names(mode):
    run = compiled(mode, "def square(i): return i * i", SQUARES.replace("i * i", "square(i)")).run
    run(10)
    assert_ran(run, mode)
    with cProfile.Profile() as profile:
        run(10)
    rows = pstats.Stats(profile).stats.items()
    calls = {(line, name): row[1] for (file, line, name), row in rows if file == run.__code__.co_filename}
    assert calls == {(1, "square"): 10, (3, "run"): 1}


def test_py_spy_shows_real_names(tmp_path):
    spy = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or pytest.skip("py-spy is not installed")
    source = """
        import pijit
        @pijit.compile(force=True)
        def crunch(n):
            x = 1
            for i in range(n):
                x = (x * 31 + i) % 1000003
            return x
        def outer():
            crunch(10)
            print(pijit.stats(crunch).native_runs, flush=True)
            crunch(10**10)
        outer()
    """
    write_files(tmp_path, {"main.py": source})
    environment = os.environ | {"PYTHONPATH": str(Path(pijit.__file__).parent.parent)}
    with subprocess.Popen([sys.executable, "main.py"], cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"1\n"
            for _ in range(20):
                dump = subprocess.run([spy, "dump", "--json", "--pid", str(child.pid)], capture_output=True, text=True)
                if dump.returncode or "crunch" in dump.stdout:
                    break
        finally:
            child.kill()
    if "ermission" in dump.stderr or "not permitted" in dump.stderr:
        pytest.skip("py-spy may not look at other processes here")
    frames = [(frame["name"], frame["short_filename"]) for frame in json.loads(dump.stdout)[0]["frames"]]
    assert frames == [("crunch", "main.py"), ("outer", "main.py"), ("<module>", "main.py")]


DOCUMENTED = '''
    import math

    def scale(x):
        return 2 * x

    def run(n: int, /, start: float = 0.0, *rest: str, step: int = 1, **more: bytes) -> float:
        """Add up.

        >>> run(4)
        12.0
        """
        for i in range(0, n, step):
            start += math.floor(scale(i))
        return start
'''


@each_mode("O0", "O1")
def test_inspect(mode):
    plain = load(DOCUMENTED).run
    fast = pijit.compile(plain, **MODES[mode])
    fast(4)
    assert_ran(fast, mode)
    views = "isfunction signature getfullargspec getsourcelines getfile getdoc".split()
    for view in (*(getattr(inspect, name) for name in views), typing.get_type_hints):
        assert view(fast) == view(plain)
    got, want = inspect.getclosurevars(fast), inspect.getclosurevars(plain)
    if mode == "O0":  # its code is the generated code, and `unbound` lists every attribute that code mentions
        got = got._replace(unbound=got.unbound & want.unbound)
    assert got == want


@each_mode("O0", "O1")
def test_doctest(mode):
    module = compiled(mode, DOCUMENTED)
    module.__file__ = module.run.__code__.co_filename
    (found,) = doctest.DocTestFinder().find(module, module=module)
    assert (found.name, found.lineno) == ("sample.run", 7)
    assert doctest.DocTestRunner().run(found) == (0, 1)
    assert_ran(module.run, mode)


@each_mode("O0", "O1")
def test_mock_patch(mode):
    module = compiled(mode, DOCUMENTED)
    assert module.run(4) == 12
    with mock.patch.object(module, "scale", autospec=True, return_value=5) as scale:
        assert module.run(4) == 20
    assert scale.call_args_list == [mock.call(i) for i in range(4)]
    with mock.patch("math.floor", lambda x: 1):
        assert module.run(4) == 4
    with mock.patch.object(module, "range", lambda *_: [10], create=True):
        assert module.run(4) == 20
    before = pijit.stats(module.run).compiled_runs
    assert module.run(4) == module.run(4) == 12
    assert pijit.stats(module.run).compiled_runs > before
    with pytest.raises(TypeError):
        mock.create_autospec(module.run)()


def test_functools():
    fast = pijit.compile(load(SQUARES).run, **NATIVE)
    cached = functools.lru_cache(fast)
    assert (cached(10), cached(10), cached.cache_info().hits) == (285, 285, 1)
    assert functools.partial(fast, 10)() == 285
    generic = functools.singledispatch(fast)
    generic.register(str, len)
    assert (generic(10), generic("abc")) == (285, 3)
    assert pijit.stats(fast).native_runs == 3

    @pijit.compile(**NATIVE)
    @functools.wraps(fast)
    def wrapper(*args, **kwargs):
        return fast(*args, **kwargs) + 1

    assert (wrapper(n=10), wrapper.__wrapped__, inspect.signature(wrapper)) == (286, fast, inspect.signature(fast))


@each_mode("O0", "O1")
def test_asyncio(mode):
    source = """
        import asyncio
        async def run(name, log):
            for turn in range(3):
                total = 0
                for i in range(100):
                    total += i * turn
                log.append((name, total))
                await asyncio.sleep(0)
            await asyncio.Event().wait()
        async def main():
            log = []
            tasks = [asyncio.create_task(run(name, log)) for name in "ab"]
            for _ in range(5):
                await asyncio.sleep(0)
            stacks = [(frame.f_code.co_name, frame.f_lineno) for task in tasks for frame in task.get_stack()]
            for task in tasks:
                task.cancel()
            return log, stacks, [type(end) for end in await asyncio.gather(*tasks, return_exceptions=True)]
    """
    module = compiled(mode, source)
    assert inspect.iscoroutinefunction(module.run)
    assert asyncio.run(module.main()) == asyncio.run(load(source).main())
    assert_ran(module.run, mode)


def test_mypy_sees_the_signature(tmp_path):
    pytest.importorskip("mypy")
    source = """
        import pijit
        @pijit.compile
        def bare(x: int) -> str: return ""
        @pijit.compile(force=True)
        def called(x: int) -> str: return ""
        @pijit.compile
        class Point: ...
        reveal_type(bare)
        reveal_type(called)
        reveal_type(pijit.compile(Point)())
        reveal_type(pijit.stats(bare).exits)
        bare("wrong")
    """
    write_files(tmp_path, {"user.py": source})
    # As for an installed package, since mypy finds it on the path; what it imports need not be read.
    unread = "pijit.frontends.*,pijit.engine.*,pijit.cache.armed,pijit.cache.registry,pijit.report.*"
    write_files(tmp_path, {"mypy.ini": f"[mypy]\n[mypy-{unread}]\nfollow_imports = skip"})
    lines = python("-m", "mypy", "--strict", "user.py", cwd=tmp_path).stdout.replace("builtins.", "").splitlines()
    assert [line.split('"')[1] for line in lines[:4]] == [*["def (x: int) -> str"] * 2, "user.Point", "int"]
    assert 'has incompatible type "str"' in lines[4]
    assert lines[5].startswith("Found 1 error")


SERIES = """
    def run(x):
        total, term = 0.0, 1.0
        for k in range(1, 30):
            total += term
            term *= x / k
        return total
"""


def test_scipy():
    integrate, optimize = pytest.importorskip("scipy.integrate"), pytest.importorskip("scipy.optimize")
    plain, fast = load(SERIES).run, compiled("O1", SERIES).run
    assert integrate.quad(fast, 0, 1) == integrate.quad(plain, 0, 1)
    assert optimize.brentq(lambda x: fast(x) - 2, 0, 1) == optimize.brentq(lambda x: plain(x) - 2, 0, 1)
    assert optimize.minimize_scalar(fast, bounds=(0, 1)).x == optimize.minimize_scalar(plain, bounds=(0, 1)).x
    assert pijit.stats(fast).native_runs > 21


def test_pandas():
    pandas = pytest.importorskip("pandas")
    plain, fast = load(SERIES).run, compiled("O1", SERIES).run
    frame = pandas.DataFrame({"x": np.linspace(0, 1, 50), "y": np.arange(50)})
    assert frame.x.apply(fast).equals(frame.x.apply(plain))
    assert pijit.stats(fast).native_runs == 50
    assert frame.apply(fast).equals(frame.apply(plain))


def test_numba():
    numba = pytest.importorskip("numba")
    fast = compiled("O1", SERIES).run
    want = fast(0.5)
    assert_ran(fast, "O1")
    assert numba.njit(fast)(0.5) == fast(0.5) == want
