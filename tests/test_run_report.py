"""`--report` starts from time: where it went, why, and what compiled code saved."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

import pijit
from pijit.report import NATIVE, PLAIN, C, saving
from pijit.report.samples import Sample
from pijit.report.stories import Done, Story, Stretch
from pijit.report.watcher import Spot
from tests.harness import python, write_files
from tests.modes import needs_llvmlite
from tests.test_explain import AWKWARD, SHOWN, Page

# Programs run until something has happened, or for so much CPU time, so that a busy machine makes no difference.
TOOLS = """
    import time
    import pijit
    from pijit.cache import registry

    def repeat(work, seconds=0.0, until=lambda: True):
        while not until():
            work()
        end = time.process_time() + seconds
        while time.process_time() < end:
            work()

    def states():
        return {gate.state.name for armed in registry.all_armed() for gate in [*armed.gates.values()]}

    def is_compiled():
        return "RUNNING" in states()
"""
CRUNCH = """
    from tools import *
    def step(x):
        return (x * 31 + 7) % 1009
    def crunch(n=200_000):
        x = 1
        for i in range(n):
            x = step(x) + i
        return x
"""


@pytest.fixture
def report(tmp_path):
    def run(*sources, flags=(), form="json", **files):
        files = {f"{name}.py": source for name, source in files.items()}
        write_files(tmp_path, files | {"tools.py": TOOLS, "app.py": "".join(map(textwrap.dedent, sources))})
        command = "-m", "pijit", "--exclude", "tools", *flags, "--report", *[f"report.{form}"] * bool(form), "app.py"
        done = python(*command, cwd=tmp_path, PIJIT_CACHE_DIR=str(tmp_path / "store"))
        assert done.returncode == 0, done.stderr
        if not form:
            return done.stderr
        assert done.stderr == ""
        text = (tmp_path / f"report.{form}").read_text()
        return json.loads(text) if form == "json" else text

    return run


def hot(found, kind, text):
    return next(each for each in found["run"][kind] if text in (each["text"] or each["function"]))


def test_time_is_told_apart_by_where_it_goes(report):
    found = report("""
        import hashlib, time
        import numpy as np
        from tools import repeat
        data, halves, large = bytes(1 << 22), np.ones(1 << 18, np.float16), 7**20_000
        def hashing(): hashlib.sha256(data)
        def multiplying(): halves * halves
        def squaring(): large * large
        def counting():
            for i in range(20_000):
                i = i + i + i
        class Point:
            __slots__ = ()
        def making():
            for i in range(5_000):
                Point(), Point(), Point(), Point()
        for work in hashing, multiplying, squaring, counting, making:
            repeat(work, 0.15)
        time.sleep(0.5)
    """, flags=["--exclude", "__main__"])  # fmt: skip
    run = found["run"]
    assert sum(run["shares"].values()) == pytest.approx(1, abs=0.01)
    assert (run["shares"]["native"], run["saved_seconds"], run["timeline"]) == (0, 0, [])
    assert run["plain_seconds"] == pytest.approx(run["seconds"] - run["cost_seconds"])
    told = {name: hot(found, "functions", name) for name in ("hashing", "multiplying", "squaring", "counting")}
    assert [each["mode"] for each in told.values()] == [C, C, C, PLAIN]
    assert "hashlib.sha256()" in told["hashing"]["reason"]
    assert "`halves * halves` on arrays of float16" in told["multiplying"]["reason"]
    assert "on large integers" in told["squaring"]["reason"]
    assert told["counting"]["cause"] == hot(found, "functions", "making")["cause"] == "EXCLUDED"
    assert hot(found, "lines", "sleep")["reason"] == "it waits in time.sleep()"
    assert hot(found, "lines", "import numpy")["cause"] == "IMPORT"
    assert not any(each["remedy"] for each in run["functions"] + run["lines"])
    (counting,) = [function for function in found["functions"] if function["name"] == "counting"]
    assert counting["lines"][-1]["seconds"][PLAIN] > 0


def test_the_program_does_not_notice(report):
    found = report("""
        import os, signal, threading
        assert len(os.listdir("/proc/self/fd")) == 4
        assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()
        if not os.fork():
            raise SystemExit
        assert os.wait()[1] == 0
        try:
            os.wait()
        except ChildProcessError:
            from tools import repeat
            def elsewhere(): sum(range(100_000))
            thread = threading.Thread(target=repeat, args=(elsewhere, 0.2))
            thread.start()
            thread.join()
    """)
    assert found["run"]["functions"][0]["function"] == "elsewhere"


@needs_llvmlite
def test_a_short_run_says_so_on_the_first_screen(report):
    screen = report(CRUNCH, "repeat(crunch, 0.2)", form="").splitlines()
    assert screen[0].startswith("app.py ran for ")
    assert screen[1].endswith("compiled code saved nothing")
    assert "the run ended before pijit looks for hot code" in screen[6]
    assert (len(screen) <= 24, sum("remedy: run it once with --prepare" in row for row in screen)) == (True, 1)


@pytest.mark.parametrize("flags", ["--jit-level O0", "--cache-dir app.py/store"])
def test_preparing_is_no_remedy_where_it_cannot_work(report, flags):
    found = hot(report(CRUNCH, "repeat(crunch, 0.15)", flags=flags.split()), "functions", "crunch")
    assert (found["cause"], found["remedy"]) == ("EARLY", "")


@needs_llvmlite
def test_a_second_run_is_no_remedy_if_the_store_cannot_be_written(report):
    found = report(CRUNCH, "repeat(crunch, until=is_compiled)", flags=["--cache-dir", "app.py/store"])
    late = hot(found, "functions", "step")
    assert (late["cause"], late["remedy"]) == ("LATE", "")


@needs_llvmlite
def test_a_run_that_ends_while_a_snapshot_compiles(report):
    found = report(CRUNCH, "repeat(lambda: crunch(20_000), until=lambda: 'AWAITING' in states())")
    assert hot(found, "functions", "crunch")["cause"] == hot(found, "functions", "step")["cause"] == "UNFINISHED"
    assert "compiling" in [track["phases"][-1]["name"] for track in found["run"]["timeline"]]


@needs_llvmlite
def test_code_from_a_snapshot_and_then_from_the_store(report):
    program = CRUNCH, "repeat(crunch, 0.3, until=is_compiled)"
    first, second = (report(*program) for _ in range(2))
    late = hot(first, "functions", "step")
    assert (late["cause"], late["remedy"]) == ("LATE", "run it again: the compiled code is in the store now")
    phases = {phase["name"] for track in first["run"]["timeline"] for phase in track["phases"]}
    assert phases >= {"observing", "compiling", "compiled"}
    top = second["run"]["functions"][0]
    assert (top["mode"], top["remedy"]) == (NATIVE, "")
    assert top["reason"].startswith("it was compiled in an earlier run, and runs at about")
    assert "step" in top["reason"]
    assert min(first["run"]["saved_seconds"], second["run"]["saved_seconds"]) > 0


@needs_llvmlite
def test_stored_code_that_does_not_fit_is_explained(report):
    program = """
        import pijit
        from setting import step
        @pijit.compile(force=True)
        def run(x): return step(x) + 1
        run(1)
    """
    report(program, setting="def step(x): return x")
    found = report(program, setting="def step(x): return x * x")
    notes = [note for function in found["functions"] for line in function["lines"] for note in line["notes"]]
    assert [(note["kind"], note["reason"]) for note in notes] == [("store", "MISMATCH")]
    assert "step" in notes[0]["text"]


@needs_llvmlite
def test_a_measured_loss_is_the_reason(report):
    losing = """
        from pijit.engine import timing
        def lose(gate, plain, compiled):
            gate.armed.journal.gains[gate.pc] = 0.5
            return 0.5
        timing._report = lose
        def pairs(n=20_000):
            found = []
            for i in range(n):
                found.append((i, i * 3 % 7, i + 1))
        def has_lost():
            return any(armed.journal.gains and armed.retired for armed in registry.all_armed())
        from pijit.strategy import verdicts
        verdicts.clearly_wins = lambda tally: False
        repeat(pairs, until=has_lost)
    """
    found = hot(report(CRUNCH, losing), "functions", "pairs")
    assert found["cause"] == "MEASURED"
    assert found["reason"].startswith("compiled code ran at 0.50x the plain speed")


@pytest.mark.parametrize("form", ["-c", "-"])
def test_a_program_without_a_file_has_its_operations_named(form):
    source = "import time\n'é'; time.sleep(0.3)"
    command = [sys.executable, "-m", "pijit", "--report", form, source]
    done = subprocess.run(command, cwd=Path(pijit.__file__).parents[1], input=source.encode(), capture_output=True)
    assert b"it waits in time.sleep()" in done.stderr


def test_code_from_exec_is_not_shown_with_the_lines_of_a_command():
    errors = python("-m", "pijit", "--report", "-c", "import time; exec('def f(): time.sleep(0.3)'); f()").stderr
    assert "it waits in an operation of line 1" in errors
    assert "import time" not in errors


def test_the_page_has_bars_and_a_timeline_and_text_stays_text(report):
    program = f'from tools import *\ndef busy(): sum(range(99_999), len("""{AWKWARD}"""))\nrepeat(busy, 0.15)'
    html = report(program, form="html")
    page = Page(html)
    assert SHOWN in page.text
    assert page.tags.isdisjoint({"script", "img", "link"})
    assert '<span class="bar"><span class="C" style="width: ' in html
    assert "Timeline" in page.text


def told(name, line, passes, compiled_at, counted=()):
    story = Story.__new__(Story)
    vars(story).update(key=("app.py", name, 1), line=line, pc=0, lines={line}, changes=[compiled_at], stored_pace=0.002)
    vars(story).update(done=[Done(passes, 1, True)], stretches=counted, work_per_pass=1)
    return story


def during(start, end, mode, *stories):
    stack = tuple(Spot(*story.key, story.line, ()) for story in stories)
    running = stories[0] if mode == NATIVE else None
    return [Sample(start + n / 100, 0.01, mode, stack, "", running) for n in range(1, round(100 * (end - start)) + 1)]


@pytest.fixture
def no_store(monkeypatch):
    monkeypatch.setattr(saving, "WATCHES", [SimpleNamespace(options=SimpleNamespace(cache_dir=None))])


def test_the_saving_is_the_passes_at_their_plain_pace_less_their_time(no_store):
    counted, idle = told("f", 2, 4000, 2.0, [Stretch(0.0, 2.0, 1000, 2.0)]), told("g", 9, 0, 9.0)
    # Half of the counted time was its own, so a pass took 1 ms. What it calls out to is a part of both.
    samples = during(0, 1, PLAIN, counted) + during(1, 2, PLAIN, idle) + during(2, 2.5, NATIVE, counted)
    seconds, speeds = saving.reckon(samples + during(2.5, 3, C, idle, counted), [counted])
    assert (seconds, speeds[counted]) == pytest.approx((3, 4), rel=0.02)


@pytest.mark.parametrize("first", ["inner", "outer"])
def test_nested_gates_save_only_once(no_store, first):
    inner, outer = told("inner", 2, 1000, -1.0 - (first == "inner")), told("outer", 9, 1500, -1.5)
    samples = during(0, 0.5, NATIVE, inner, outer) + during(0.5, 1, NATIVE, outer)
    assert saving.reckon(samples, [inner, outer]).seconds == pytest.approx(1500 * 0.002 - 1)
