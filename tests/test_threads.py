"""Threads that compile, run, fork and exit at the same time. `test_interruptions.py` has those that write."""

import _thread
import gc
import random
import signal
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import pijit
from pijit.cache import entries
from pijit.engine import compiler
from tests.harness import (
    SLOWNESS,
    SQUARES,
    assert_ran,
    compiled,
    fork,
    isolated,
    load,
    needs_fork,
    output_of,
    python,
    runs,
)
from tests.modes import MODES, each_mode, needs_llvmlite

SHARED = """
STEP = 3
class Adder:
    def __init__(self, x): self.x = x
    def apply(self, y): return self.x + y
class Scaler(Adder):
    def apply(self, y): return self.x * y
def add(a, b): return a + b
def evens(n):
    for i in range(n):
        yield 2 * i
def loop(n, x):
    total = x
    for i in evens(n):
        total = add(total, x) + i
    return total
def objects(n, x):
    return (Adder(x) if n % 2 else Scaler(x)).apply(n) + STEP
def recursion(n, x):
    return x if n < 8 else recursion(n // 2, x) + recursion(n // 3, x)
"""


@each_mode("O0", "O1")
def test_eight_threads_call_miss_guards_evict_and_reset(mode):
    """In a new process, since resetting all that earlier tests have armed takes long against seven other threads."""
    script = f"from tests.test_threads import run_eight_threads; run_eight_threads({mode!r})"
    done = python("-c", script, cwd=Path(__file__).parent.parent)
    assert done.returncode == 0, done.stderr


def run_eight_threads(mode):
    plain, module, names = load(SHARED), load(SHARED), ["loop", "objects", "recursion"]
    options = MODES[mode] | {"limit_graph_count": 1, "limit_graph_size": 1}
    for name in names:
        pijit.compile(getattr(module, name), inplace=True, **options)
    evictions = mock.patch.object(entries, "_evict", wraps=entries._evict).start()
    before, collector, resets = pijit.stats(), (gc.isenabled(), gc.get_threshold()), []

    def has_seen_all():
        now = pijit.stats()
        grown = min(now.guard_misses - before.guard_misses, now.compiled_runs - before.compiled_runs)
        return min(grown, evictions.call_count, len(resets)) >= 4

    def work(seed):
        rolls = random.Random(seed)
        while not has_seen_all():
            name, arguments = rolls.choice(names), (rolls.choice([5, 6, 40]), rolls.choice([1, 1, 2.5, 2**62]))
            assert repr(getattr(module, name)(*arguments)) == repr(getattr(plain, name)(*arguments))
            roll = rolls.random()
            if roll < 0.02:
                pijit.reset(rolls.choice([None, getattr(module, name)]))
                resets.append(seed)
            elif roll < 0.04:
                exec("def add(a, b): return a + b", vars(module))
                module.Adder.note = roll
            elif roll < 0.05:
                assert name in str(pijit.explain(getattr(module, name)))
            time.sleep(0.01 * SLOWNESS * roll)  # or the thread that compiles would hardly get a turn

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (gc.isenabled(), gc.get_threshold()) == collector
    pijit.reset()
    assert module.loop(5, 1) == module.loop(5, 1) == plain.loop(5, 1)
    assert_ran(module.loop, mode)


@each_mode("O0", "O1")
@isolated
def test_a_list_is_refilled_while_a_loop_walks_it(mode):
    source = """
        def run(rows, stop):
            total = 0
            while True:
                for row in rows:
                    for item in row:
                        total += item - item
                if stop[0]:
                    return total
    """
    module, rows, stop = compiled(mode, source), [[1.5] * 50], [True]
    for _ in range(3):
        module.run(rows, stop)
    assert_ran(module.run, mode)
    stop[0] = False
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(1) as pool:
        total = pool.submit(module.run, rows, stop)
        for size in range(40):
            rows[:] = [[number + 0.5 for number in range(2000)] for _ in range(size % 4)]
            time.sleep(0.001)
        stop[0] = True
    assert total.result() == 0


@needs_llvmlite
@isolated
def test_a_thread_inside_numpy_leaves_signals_and_the_collector_to_the_others():
    from pijit.codegen.native import offsets, symbols
    from pijit.cpython.memory import WORDS

    source = """
        import numpy as np
        def run(values, stop):
            while np.cumsum(values)[-1] and not stop[0]:
                pass
    """
    run, values, stop = compiled("O1", source).run, np.ones(1_000_000), [True]
    for _ in range(3):
        run(values, stop)
    assert_ran(run, "O1")
    stop[0] = False
    sys.setswitchinterval(10)  # so the other thread runs again only when this one waits
    worker = threading.Thread(target=run, args=(values, stop))
    worker.start()
    try:
        while not WORDS[symbols.index_of(symbols.CONTEXT, offsets.ACTIVE)]:
            time.sleep(0.001)
        signal.signal(signal.SIGTERM, lambda number, frame: gc.set_threshold(1234))
        signal.raise_signal(signal.SIGTERM)
    finally:
        stop[0] = True
    worker.join()
    assert gc.get_threshold()[0] == 1234


def compiling_in_a_thread(mode, may_finish):
    has_started, generate = threading.Event(), compiler.generate

    def slowly(*arguments):
        has_started.set()
        may_finish.wait()
        return generate(*arguments)

    mock.patch.object(compiler, "generate", slowly).start()
    run = compiled(mode, SQUARES).run
    result = ThreadPoolExecutor(1).submit(run, 10)
    has_started.wait()
    return run, result


def runs_of_new_code(mode):
    run = compiled(mode, SQUARES.replace("i * i", "i * i * i")).run
    return runs(run, mode) if run(10) == 2025 and gc.isenabled() else 98


@each_mode("O0", "O1")
@needs_fork
@isolated
def test_a_child_compiles_after_a_fork_during_another_threads_compilation(mode):
    may_finish = threading.Event()
    mock.patch("pijit.runtime.turn.PATIENCE", 100).start()
    _, result = compiling_in_a_thread(mode, may_finish)
    threading.Timer(0.05, may_finish.set).start()
    assert fork(lambda: runs_of_new_code(mode)) == 1
    assert result.result() == 285
    assert runs_of_new_code(mode) == 1


@needs_fork
@isolated
def test_a_fork_does_not_wait_for_ever_and_its_child_runs_plainly():
    may_finish = threading.Event()
    mock.patch("pijit.runtime.turn.PATIENCE", 0.01).start()
    run, result = compiling_in_a_thread("O0", may_finish)
    status = fork(lambda: pijit.reset() or (run(10) != 285) + runs_of_new_code("O0") + (gc.get_count()[0] < 0))
    may_finish.set()
    assert (status, result.result()) == (0, 285)


@each_mode("O0", "O1")
@isolated
def test_other_threads_go_on_plainly_while_one_compiles(mode):
    may_finish = threading.Event()
    run, result = compiling_in_a_thread(mode, may_finish)
    assert (run(10), runs(run, mode)) == (285, 0)
    may_finish.set()
    assert result.result() == 285
    assert_ran(run, mode)


@needs_llvmlite
def test_the_interpreter_exits_with_daemon_threads_in_native_code_and_in_the_compiler():
    source = """
        import itertools, threading, pijit
        def spin(n, passes):
            while passes[0] < n:
                passes[0] += 1
        def compile_for_ever():
            for number in itertools.count():
                pijit.compile(eval(f"lambda n: n * n % {number + 2}"), force=True, cache_dir=None)(5)
                has_compiled.set()
        spin, has_compiled = pijit.compile(spin, force=True), threading.Event()
        for _ in range(3):
            spin(10**6, [0])
        print(pijit.stats(spin).native_runs > 0)
        threading.Thread(target=compile_for_ever, daemon=True).start()
        has_compiled.wait()
        passes = [0]
        threading.Thread(target=spin, args=(2**60, passes), daemon=True).start()
        while passes[0] < 10**6:
            threading.Event().wait(0.001)
    """
    assert output_of(source, PYTHONMALLOC="debug") == "True"


@isolated
def test_a_hooked_function_may_be_the_first_frame_of_a_thread():
    module = sys.modules["sample"] = load("def run(n, done):\n for i in range(n): pass\n done.set()")
    done, faults = threading.Event(), []
    sys.unraisablehook = lambda fault: (faults.append(fault), done.set())
    pijit.install_import_hook("sample", compile_with_try=False)
    _thread.start_new_thread(module.run, (10, done))
    done.wait()
    assert faults == []


def test_hooked_code_runs_at_exit_with_no_frame_below_it():
    source = """
        import logging, pijit
        pijit.install_import_hook("logging", compile_with_try=False)
        class Handler(logging.Handler):
            def close(self): print("closed")
        handler = Handler()
    """
    assert output_of(source) == "closed"


def test_a_free_threaded_build_warns_once_and_runs_plainly():
    """On any other build, it is told that it is one."""
    source = """if True:
        import sys, sysconfig
        sysconfig.get_config_vars()  # they are looked up by the flags
        sys.abiflags = sys.winver = "t"
        import pijit
        from concurrent.futures import ThreadPoolExecutor
        def run(n): return sum(i * i for i in range(n))
        code = run.__code__
        pijit.compile(run, inplace=True, force=True)
        with pijit.install_import_hook("colorsys"), ThreadPoolExecutor(8) as pool:
            import colorsys
            print(set(pool.map(run, [1000] * 64)), colorsys.rgb_to_hsv(1, 0, 0))
        pijit.reset()
        print(run.__code__ is code, pijit.stats().compilations, getattr(sys, "_is_gil_enabled", lambda: True)())
    """
    done, has_gil = python("-c", source), not sysconfig.get_config_var("Py_GIL_DISABLED")
    assert done.stdout.splitlines() == ["{332833500} (0.0, 1.0, 1)", f"True 0 {has_gil}"], done.stderr
    assert done.stderr.count("pijit leaves all code plain") == 1


@needs_llvmlite
@isolated
def test_builtins_take_a_dict_in_one_step():
    source = """
        from collections import Counter
        def run(table, passes):
            for _ in range(passes):
                found = max(table), sum(table.values()), dict(table.items()), Counter(table.values())
            return found[1]
    """
    run, table, stop = compiled("O1", source).run, dict.fromkeys(range(2000), 0), threading.Event()
    for _ in range(5):
        run(table, 3)
    assert_ran(run, "O1")

    def change():
        while not stop.is_set():
            table.pop(-1) if -1 in table else table.setdefault(-1, 0)
            time.sleep(0)

    sys.setswitchinterval(1e-4)
    thread = threading.Thread(target=change, daemon=True)
    thread.start()
    try:
        assert run(table, 300) == 0
    finally:
        stop.set()
