"""A fault in pijit, a full stack, no memory or a sudden end cost the program nothing but speed."""

import ctypes
import functools
import gc
import logging
import mmap
import resource
import signal
import sys
import threading
import traceback
from pathlib import Path
from unittest import mock

import pytest

import pijit
from pijit.engine import compiler
from pijit.runtime import landing, reserve
from tests.harness import SQUARES, assert_ran, assert_same, compiled, isolated, load, outcome, output_of
from tests.modes import MODES, each_mode, needs_llvmlite

# Faults in pijit.

LOGGED = """
def step(x, log):
    log.append(x)
    return x * 3
def run(n, x, log):
    for i in range(n):
        x = step(x, log) % 2**80
    return x
"""

STAGES = {
    "pijit.cpython.host.build_host": "O0",
    "pijit.engine.gates.add_gate": "O0",
    "pijit.engine.gates.traits_of": "O0",
    "pijit.engine.compiler.capture": "O0",
    "pijit.engine.compiler.optimise": "O0",
    "pijit.strategy.payoff.pays": "O0",
    "pijit.codegen.bytecode.generate": "O0",
    "pijit.codegen.native.generating.module_of": "O1",
    "pijit.codegen.native.engine.object_code": "O1",
    "pijit.codegen.native.region.Library": "O1",
    "pijit.codegen.native.filling.Filler.fill": "O1",
    "pijit.codegen.native.generating.improved": "O1",
    "pijit.engine.compiler.Summary": "O0",
    "pijit.cache.entries.add": "O0",
    "pijit.engine.exits._on_miss": "O0",
    "pijit.engine.exits._learn": "O1",
}


class Injected(Exception):
    pass


def calls_of(module):
    log = []
    return [module.run(60, x, log) for x in (1, 1, 1.5, 1, 1, True)], log


@pytest.mark.parametrize(
    "stage", [pytest.param(stage, marks=[] if mode == "O0" else [needs_llvmlite]) for stage, mode in STAGES.items()]
)
@isolated
def test_a_fault_in_any_stage_leaves_the_function_running(stage, caplog):
    caplog.set_level(logging.DEBUG, "pijit")
    mock.patch(stage, side_effect=Injected("at " + stage)).start()
    if stage.endswith("improved"):
        mock.patch("pijit.codegen.native.region.FORCED_DRAFT_WORK", 10).start()
    module = compiled(STAGES[stage], LOGGED, compile_with_try=True, cache_dir=None, reuse_graph=False)
    assert repr(calls_of(module)) == repr(calls_of(load(LOGGED)))
    assert "Injected" in str(pijit.explain(module.run))
    assert f"Injected: at {stage}" in caplog.text
    assert gc.isenabled()
    assert sys.gettrace() is None


@isolated
def test_a_fault_in_observing_ends_only_the_observation():
    mock.patch("pijit.feedback.observer.Observer._record", side_effect=Injected("fault")).start()
    mock.patch("pijit.strategy.payoff.is_safe_guess", return_value=False).start()
    module = compiled("O0", LOGGED, force=False, compile_with_try=True)
    assert repr(calls_of(module)) == repr(calls_of(load(LOGGED)))
    assert "Injected" in str(pijit.explain(module.run))
    assert sys.gettrace() is None


@isolated
def test_a_fault_in_arming_leaves_a_hooked_module_plain():
    module = sys.modules["sample"] = load(SQUARES)
    code = module.run.__code__
    mock.patch("pijit.cpython.host.build_doorstep", side_effect=Injected("fault")).start()
    pijit.install_import_hook("sample")
    assert (module.run(10), module.run.__code__) == (285, code)
    assert pijit.stats().fallbacks


@isolated
def test_compiling_is_tried_again_after_memory_ran_short():
    mock.patch.object(compiler, "optimise", side_effect=[MemoryError, *[None] * 50]).start()
    run = compiled("O0", SQUARES).run
    assert {run(10) for _ in range(600)} == {285}
    assert pijit.stats(run).entries
    assert not pijit.stats(run).fallbacks


# What comes from outside, while pijit works.


class Alarm(Exception):
    pass


def ring(*arguments):
    raise Alarm("time is up")


class Bell:
    def __call__(self, number, frame):
        raise Alarm("time is up")


def ring_once(number, frame):
    signal.signal(number, signal.SIG_DFL)
    raise Alarm("time is up")


HANDLERS = {
    "partial": (functools.partial(ring, "first"), Alarm),
    "callable object": (Bell(), Alarm),
    "one that removes itself": (ring_once, Alarm),
    "Ctrl-C": (signal.default_int_handler, KeyboardInterrupt),
    "C function": (sys.exit, TypeError),
}


def assert_interrupts_the_compiler(interrupt, error):
    run = compiled("O0", SQUARES, compile_with_try=True).run
    with mock.patch.object(compiler, "optimise", lambda *_: [interrupt(), sorted(range(9))]), pytest.raises(error):
        run(10**6)
    assert {run(10) for _ in range(600)} == {285}
    assert_ran(run, "O0")
    assert not pijit.stats(run).fallbacks


@pytest.mark.parametrize("name", HANDLERS)
@isolated
def test_what_a_signal_handler_raises_in_the_compiler_is_no_fault(name):
    handler, error = HANDLERS[name]
    signal.signal(signal.SIGALRM, handler)
    assert_interrupts_the_compiler(lambda: signal.raise_signal(signal.SIGALRM), error)


@isolated
def test_what_another_thread_raises_in_the_compiler_is_no_fault():
    arguments = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Alarm)
    assert_interrupts_the_compiler(lambda: ctypes.pythonapi.PyThreadState_SetAsyncExc(*arguments), Alarm)


# The stack.

RUNAWAY = {
    "direct": "def run(n): return n and run(n + 1) + 1",
    "mutual": "def run(n): return n and other(n + 1) + 1\ndef other(n): return [run(n)][0]",
}


def in_thread(kibibytes, function):
    results = []
    threading.stack_size(kibibytes * 1024)
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


@each_mode("O0", "O1")
@pytest.mark.parametrize("name", RUNAWAY)
@isolated
def test_runaway_recursion_is_a_recursion_error(name, mode):
    module = compiled(mode, RUNAWAY[name])
    for _ in range(3):
        assert module.run(-5) == 5
    assert_ran(module.run, mode)

    def depth_of_error():
        try:
            module.run(1)
        except RecursionError as error:
            files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__.tb_next)]
            return len(files) if set(files) == {module.run.__code__.co_filename} else 0

    for limit, kibibytes in ((1000, 8192), (6000, 8192), (2000, 64)):
        sys.setrecursionlimit(limit)
        assert limit - 50 < in_thread(kibibytes, depth_of_error) < limit


@needs_llvmlite
@isolated
def test_recursion_that_keeps_outgrowing_its_stack_is_left_plain():
    module = compiled("default", "def run(n): return n and run(n - 1) + n % 3")
    sys.setrecursionlimit(50_000)
    assert module.run(30_000) == 30_000
    stats = pijit.stats(module.run)
    assert (stats.native_regions, stats.entries) == (1, 0)


@needs_llvmlite
@isolated
def test_nothing_is_compiled_on_a_stack_too_small_for_llvm():
    run = compiled("O1", SQUARES).run
    assert in_thread(64, lambda: run(10)) == 285
    assert not pijit.stats(run).compilations
    assert {run(10) for _ in range(1000)} == {285}
    assert_ran(run, "O1")


# Memory.

HOARD = """
class Box:
    def __init__(self, n): self.n = n
def run(n, hoard, ballast):
    count = 0
    try:
        for i in range(n):
            hoard.append({})
            count += 1
    except MemoryError:
        del ballast[0]
        return len(hoard) - count
"""


def leave_memory(mebibytes):
    size = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (size + (mebibytes << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))


def exhaust_memory(item, mode):
    run, hoard, ballast = compiled(mode, HOARD.format(item)).run, [], [mmap.mmap(-1, 64 << 20)]
    for _ in range(3):
        run(20, [], [])
    assert_ran(run, mode)
    leave_memory(8)
    uncounted = run(2**60, hoard, ballast)
    return uncounted not in (0, 1) or len(hoard) < 1000  # the counting may be what fails


@each_mode("O0", "O1")
def test_running_out_of_memory_is_a_memory_error(mode):
    """In a new process, which has no free memory of its own to use up first."""
    source = f"""
        from tests.harness import fork
        from tests.test_faults import exhaust_memory
        print([fork(lambda: exhaust_memory(item, {mode!r})) for item in ("(Box(i), i * 1.5)", "[i] * 100")])
    """
    assert output_of(source) == "[0, 0]"


@pytest.mark.parametrize("error", [MemoryError(), ctypes.ArgumentError("argument 1: MemoryError: ")], ids=repr)
@isolated
def test_an_exit_that_runs_short_of_memory_loses_nothing(error):
    module, prepare = compiled("O0", LOGGED.replace("x * 3", "x * 3 + x.__sizeof__()")), landing.prepare
    want, errors = repr(calls_of(module)), []

    def unsteadily(*arguments):
        if reserve.HELD.cell_contents is not None:
            errors.append(error)
            raise error
        return prepare(*arguments)

    pijit.reset()
    mock.patch.object(landing, "prepare", unsteadily).start()
    assert repr(calls_of(module)) == want
    assert errors


TOO_MUCH = {
    "list": "len([0.5] * n * n)",
    "string": "len('ab' * (n * n))",
    "integer": "(1 << n * n).bit_length()",
    "array": "(np.broadcast_to(0.5, (n, 1)) * np.arange(n) + 1).size",
}


@needs_llvmlite
@pytest.mark.parametrize("name", TOO_MUCH)
@isolated
def test_one_allocation_that_is_too_large_is_a_memory_error(name):
    source = f"import numpy as np\ndef run(n, log):\n log.append(n)\n return {TOO_MUCH[name]}"
    run = compiled("O1", source).run
    for _ in range(3):
        run(5, [])
    assert_ran(run, "O1")
    leave_memory(400)
    want = outcome(load(source).run, 2**18, [])
    assert "MemoryError" in repr(want)
    assert_same(want, outcome(run, 2**18, []))


def test_the_compiler_is_not_loaded_without_memory_for_it():
    source = f"""
        import resource, sys, pijit
        run = pijit.compile(lambda n: sum(i * i for i in range(n)), **{MODES["O0"]})
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (60 << 20),) * 2)
        print(run(10), "numpy" in sys.modules)
    """
    assert output_of(source) == "285 False"


CHURN = """
import numpy as np
class Node:
    def __init__(self, value, rest): self.value, self.rest = value, rest
def run(n, scale):
    chain, items, table, text, row = None, [], {}, "", np.zeros(300)
    for i in range(n):
        chain = Node((i * scale, i / scale), chain if i % 7 else None)
        items.append([chain, i * 1.5])
        if i % 3 == 0:
            items.pop(0)
        table[i % 5] = items[-2:]
        text += str(i)
        row = row * 0.5 + i
    return items, table, text, row
"""


@needs_llvmlite
def test_native_code_under_the_debugging_allocator():
    source = f"""
        from tests.harness import assert_ran, assert_same, compiled, load, outcome
        source = {CHURN!r}
        run = compiled("O1", source).run
        for arguments in [(40, 1), (40, 1), (40, 1), (40, 2**61), (40, 0), (40, 1)]:
            assert_same(outcome(load(source).run, *arguments), outcome(run, *arguments))
        assert_ran(run, "O1")
    """
    assert output_of(source, PYTHONMALLOC="debug", PYTHONDEVMODE="1") == ""
