"""Under the command, samples find hot code and a snapshot compiles it. The program learns nothing of that."""

import os
import pty
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pijit
from pijit.cpython import gil
from pijit.platform import snapshot, unpatched
from tests.harness import TIMEOUT, isolated, python, write_files
from tests.modes import needs_llvmlite

pytestmark = needs_llvmlite

COMMON = """
    import glob, os, signal, sys, time, pijit

    def work(n):
        total = 0
        for i in range(n):
            total += i * i % 7
        return total

    def descendants(process):
        found = []
        for file in glob.glob(f"/proc/{process}/task/*/children"):
            try:
                with open(file) as children:
                    found += map(int, children.read().split())
            except OSError:
                pass
        return found + [each for child in found for each in descendants(child)]

    def work_until(is_done):
        while not is_done() and time.process_time() < 40:
            assert work(70_000) == 140_000

    def is_compiled():
        return pijit.stats().native_regions > 0
"""
PROGRAMS = {
    "unaware": """
        import atexit, gc, select
        class Garbage:
            def __del__(self): os.write(1, b"finalised ")
        def note(*what): os.write(1, b"noticed ")
        gc.disable()
        garbage = Garbage()
        garbage.itself, garbage = garbage, None
        signal.signal(signal.SIGCHLD, note)
        os.register_at_fork(before=note, after_in_parent=note, after_in_child=note)
        atexit.register(print, "at exit")
        reader, writer = os.pipe()
        print("buffered", end=" ")
        work_until(lambda: len(descendants(os.getpid())) == 2)
        os.close(writer)
        print(select.select([reader], [], [], 0)[0] == [reader], end=" ")
        try:
            os.wait()
        except ChildProcessError:
            print("childless", end=" ")
        work_until(is_compiled)
        gc.collect()
        print(is_compiled(), "llvmlite" in sys.modules, "pijit.engine.compiling" in sys.modules, end=" ")
    """,
    "killer": """
        for delay, which in (0.0, 0), (0.2, 1):
            work_until(lambda: len(descendants(os.getpid())) == 2 or is_compiled())
            time.sleep(delay)
            for process in descendants(os.getpid())[which:][:1]:
                os.kill(process, signal.SIGKILL)
        work_until(is_compiled)
        print(is_compiled(), work(700))
    """,
    "killed": """
        def is_at_work(process):
            with open(f"/proc/{process}/stat") as status:
                return int(status.read().rpartition(") ")[2].split()[11]) > 1  # ticks
        work_until(lambda: any(map(is_at_work, descendants(os.getpid())[1:])))
        for process in (found := descendants(os.getpid())):
            os.kill(process, signal.SIGSTOP)
        print(*found, flush=True)
        os.kill(os.getpid(), signal.SIGKILL) if sys.argv[1] == "killed" else sys.exit()
    """,
    "library_user": """
        import colorsys, itertools
        cold, colours = colorsys.rgb_to_yiq.__code__, [(n / 5000, 0.5, 0.25) for n in range(5000)]
        plain = [*itertools.starmap(colorsys.hls_to_rgb, colours)]
        while not pijit.stats(colorsys.hls_to_rgb).native_regions and time.process_time() < float(sys.argv[1]):
            assert [*itertools.starmap(colorsys.hls_to_rgb, colours)] == plain
        print(pijit.stats(colorsys.hls_to_rgb).native_regions > 0, colorsys.rgb_to_yiq.__code__ is cold)
    """,
    "fruitless": """
        from pijit.engine.machine import MACHINE
        while MACHINE.now() < float(sys.argv[1]):
            sum(range(500_000))
        print(MACHINE.budget.first_look)
    """,
    "patcher": """
        import _thread, builtins, colorsys
        from pijit.engine.machine import MACHINE
        main, calls, cold = _thread.get_ident(), set(), colorsys.rgb_to_yiq.__code__
        def spy(name, real):
            def call(*arguments):
                if _thread.get_ident() != main:
                    calls.add(name)
                return real(*arguments)
            return call
        class Finder:
            find_spec = spy("finder", lambda *arguments: None)
        sys.meta_path.insert(0, Finder)
        builtins.vars = spy("vars", vars)
        while colorsys.rgb_to_yiq.__code__ is cold and MACHINE.now() < 40:
            [*map(colorsys.rgb_to_yiq, *[range(5000)] * 3)]
        print(calls)
    """,
    "in_vain": """
        from pijit.cache import registry
        from pijit.strategy import observing
        observing.looks_hopeless = lambda *facts: True
        armed = registry.armed_of(work)
        work_until(lambda: armed.notes)
        print(*{cause.reason.name for *_, cause in armed.notes})
    """,
    "patient": """
        work_until(is_compiled)
        print(is_compiled(), "llvmlite" in sys.modules)
    """,
    "brief": """
        print(sum(map(work, [70_000] * 60)), is_compiled(), "llvmlite" in sys.modules)
    """,
}


@pytest.fixture
def command(tmp_path):
    def command(*arguments, folder=tmp_path, **variables):
        done = python("-m", "pijit", *arguments, cwd=folder, **variables)
        assert done.stderr == ""
        return done.stdout.strip()

    write_files(tmp_path, {f"{name}.py": COMMON + source.replace("\n    ", "\n") for name, source in PROGRAMS.items()})
    return command


def test_the_program_is_unaware_of_the_compiler(command):
    assert command("unaware.py", PYTHONUNBUFFERED="") == "finalised buffered True childless True False False at exit"


def test_killing_the_compiler_harms_nothing(command):
    assert command("killer.py") == "True 1400"


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("end", ["killed", "exits"])
def test_no_process_outlives_the_program(command, end):
    processes, deadline = command("killed.py", end).split(), time.monotonic() + TIMEOUT / 4
    assert len(processes) == 2
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(map(is_alive, processes))


@pytest.mark.parametrize("is_restricted", [False, True])
@isolated
def test_a_snapshot_lets_go_of_the_files_at_once(is_restricted):
    def restricted(path, *flags, real=unpatched.system.open):
        return real("/nowhere" if path.startswith("/proc") else path, *flags)

    unpatched.system.open = restricted if is_restricted else unpatched.system.open
    snapshot._LOOKS *= 100  # the machine may be busy
    reader, writer = os.pipe()
    copy = snapshot.Snapshot(lambda post: post(b"done"), gil.in_copy)
    os.close(writer)
    assert select.select([reader], [], [], 0)[0] == [reader]
    assert copy.has_ended(waits=True) and copy.result() == b"done"


def test_option_background(command):
    assert command("--no-background", "patient.py") == "True True"


def test_samples_find_hot_code_in_a_library_unless_it_is_excluded(command):
    assert command("library_user.py", "40") == "True True"
    assert command("--exclude", "colorsys", "library_user.py", "0.5") == "False True"  # though it is stored


def test_a_run_that_finds_nothing_spares_the_next_the_search(command):
    runs = ["fruitless.py 1.2", "fruitless.py 1.2", "fruitless.py 0.4", "--max-inline-depth 3 fruitless.py 1.2"]
    assert [float(command(*run.split())) > 1.5 for run in runs] == [False, True, False, False]


def test_the_helper_thread_calls_neither_finders_nor_replaced_builtins(command):
    assert command("patcher.py") == "set()"


def test_code_that_has_not_paid_is_not_tried_in_the_next_run(command):
    assert [command("in_vain.py") for _ in range(2)] == ["NO_GAIN", "NO_GAIN_BEFORE"]


def test_a_prepared_program_starts_compiled_wherever_it_is_moved(command, tmp_path, tmp_path_factory):
    assert command("--prepare", "brief.py", PIJIT_CACHE_DIR="store") == "8400000 True True"
    shipped = shutil.copytree(tmp_path, tmp_path_factory.mktemp("shipped") / "app")
    assert command("brief.py", folder=shipped, PIJIT_CACHE_DIR="store") == "8400000 True False"
    listed = command("cache", PIJIT_CACHE_DIR="store").splitlines()[1]
    assert listed.startswith("  __main__ (brief.py): ")
    assert listed.endswith("KiB: work")


@pytest.mark.usefixtures("command")
def test_preparing_shows_progress_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"PYTHONPATH": str(Path(pijit.__file__).parent.parent)}
    arguments = [sys.executable, "-m", "pijit", "--prepare", "brief.py"]
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as errors:
        subprocess.run(arguments, cwd=tmp_path, env=environment, stderr=errors, check=True, timeout=TIMEOUT)
        shown = terminal.read(4096).decode()
    assert "pijit: compiled work (brief.py:" in shown
    assert " ready in " in shown


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--jit-level O0", "native code"), ("--cache-dir brief.py/x", "cannot write"), ("--compare", "first")],
)
def test_preparing_in_vain_is_refused(tmp_path, flags, cause):
    done = python("-m", "pijit", "--prepare", *flags.split(), "brief.py", cwd=tmp_path)
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)
