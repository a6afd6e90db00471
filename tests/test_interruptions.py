"""Signals, threads, the collector and tracers get their turn while compiled code runs."""

import ctypes
import gc
import logging
import signal
import sys
import threading
import time
import traceback
from unittest import mock

import pytest

import pijit
from tests.alarms import ALARM, set_alarm
from tests.harness import SLOWNESS, assert_ran, compiled, isolated, load, runs
from tests.modes import each_mode, needs_llvmlite

FOR_EVER = 2**60

# Each keeps `b` at twice `a` wherever CPython would notice a signal.
ENDLESS = {
    "loop": """
        def run(n, log):
            a = b = 0
            try:
                while a < n:
                    a += 1
                    b += 2
            finally:
                log.append((a, b))
    """,
    "inlined call": """
        class Pair:
            def __init__(self): self.a = self.b = 0
            def step(self):
                self.a += 1
                self.b += 2
        def run(n, log):
            pair = Pair()
            try:
                for i in range(n):
                    pair.step()
            finally:
                log.append((pair.a, pair.b))
    """,
    "generator": """
        def count(n):
            i = 0
            while i < n:
                yield i
                i += 1
        def run(n, log):
            a = b = 0
            try:
                for i in count(n):
                    a += 1
                    b += 2
            finally:
                log.append((a, b))
    """,
    "recursion": """
        def split(n, counts):
            counts[0] += 1
            counts[1] += 2
            if n > 1:
                split(n // 2, counts)
                split(n // 2, counts)
        def run(n, log):
            counts = [0, 0]
            try:
                split(n, counts)
            finally:
                log.append((counts[0], counts[1]))
    """,
}

WAITING = {
    "global": """
        stop = False
        def finish():
            global stop
            stop = True
        def run(n):
            i = 0
            while not stop and i < n:
                i += 1
            return i
    """,
    "field": """
        class Flag:
            def __init__(self): self.stop = False
        flag = Flag()
        def finish(): flag.stop = True
        def run(n):
            i = 0
            while not flag.stop and i < n:
                i += 1
            return i
    """,
    "reallocated list": """
        flags = [False]
        def finish(): flags[:] = [True] * 10_000
        def run(n):
            i, held = 0, flags
            while not held[0] and i < n:
                i += 1
            return i
    """,
    "replaced method": """
        class Flag:
            def stop(self): return False
        def finish(): Flag.stop = lambda self: True
        def run(n):
            i, flag = 0, Flag()
            while not flag.stop() and i < n:
                i += 1
            return i
    """,
}


class Alarm(Exception):
    pass


def warm(mode, source, *args):
    if mode == "O1":  # optimising a draft later would take the time that the signals are to fall in
        mock.patch("pijit.codegen.native.region.FORCED_DRAFT_WORK", -1).start()
    module = compiled(mode, source)
    for _ in range(3):
        module.run(20, *args)
    assert_ran(module.run, mode)
    return module


def after(seconds, handler, interval=0):
    signal.signal(ALARM, handler)
    set_alarm(seconds, interval)


def ring(number, frame):
    raise Alarm


@each_mode("O0", "O1")
@pytest.mark.parametrize("name", ENDLESS)
@isolated
def test_a_signal_stops_compiled_code(name, mode):
    module = warm(mode, ENDLESS[name], [])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    starts = {
        KeyboardInterrupt: threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start,
        Alarm: lambda: after(0.1, ring),
    }
    for error, start in starts.items():
        log = []
        start()
        with pytest.raises(error) as caught:
            module.run(FOR_EVER, log)
        ((a, b),) = log
        assert b == 2 * a
        assert [entry.name for entry in caught.traceback if "pijit" in entry.frame.f_globals["__name__"]] == []


LOOP_FORMS = {
    "empty": "while n > 20: pass",
    "sum": "sum(i & 1 for i in range(n))",
    "builtins alone": "max(map(abs, range(n)), key=lambda i: i & 7)",
    "inner loop": "for i in range(2):\n  for j in range(n): cells[0] ^= j",
    "handler": "for i in range(n):\n  try: cells[i + 1]\n  except IndexError: cells[0] = i",
    "long calls of C": "for i in range(n): cells[0] = text.count('ab', i & 1)",
    "kernels": "for i in range(n): cells[0] = (array * i + 1).max()",
}


@needs_llvmlite
@pytest.mark.skipif(not hasattr(signal, "SIGPROF"), reason="this system has no timer of CPU time")
@pytest.mark.parametrize("name", LOOP_FORMS)
@isolated
def test_a_timer_stops_any_native_loop_within_100_ms(name):
    """Of the thread's own CPU time, which other processes do not stretch."""
    names = "import numpy as np\ntext, array = 'ab' * 200_000, np.ones(300_000)\n"
    module = warm("O1", f"{names}def run(n, cells):\n {LOOP_FORMS[name]}", [0])
    mock.patch("pijit.runtime.turn.if_free", return_value=None).start()  # nothing more is compiled
    signal.signal(signal.SIGPROF, ring)
    gc.disable()
    started = time.thread_time()
    signal.setitimer(signal.ITIMER_PROF, 0.02)
    with pytest.raises(Alarm):
        module.run(FOR_EVER, [0])
    assert time.thread_time() - started < 0.02 + 0.1 * SLOWNESS


@each_mode("O0", "O1")
@isolated
def test_state_is_whole_wherever_a_signal_falls_among_exits(mode):
    source = """
        def step(pair, i):
            pair[0] += 1
            pair[1] += 2
            return i % 50 or i.__sizeof__()
        def run(n, pair):
            for i in range(n):
                step(pair, i)
    """
    module, pair = warm(mode, source, [0, 0]), [0, 0]
    mock.patch("pijit.runtime.turn.if_free", return_value=None).start()
    signal.signal(ALARM, ring)
    for number in range(150):
        try:
            set_alarm(1e-4 + number * 3e-6)
            module.run(FOR_EVER, pair)
        except Alarm as alarm:
            frames = traceback.extract_tb(alarm.__traceback__)[1:]
            names = {frame.name for frame in frames if frame.filename != mock.__file__}  # it may fall in the stand-in
            assert names <= {"set_alarm", "run", "step", "ring"}
        assert pair[1] == 2 * pair[0]
    assert signal.signal(ALARM, signal.SIG_IGN) is ring  # which only the main thread may do


@each_mode("default", "O0")
@isolated
def test_a_signal_while_compiling_shows_none_of_our_frames(mode):
    module = compiled(mode, ENDLESS["loop"], print_after_all=True)
    signal.signal(ALARM, ring)
    logging.getLogger("pijit").addFilter(lambda record: signal.raise_signal(ALARM))
    with pytest.raises(Alarm) as caught:
        module.run(FOR_EVER, [])
    assert [entry.name for entry in caught.traceback][1:] == ["run", "ring"]


@isolated
def test_a_signal_while_observing_waits_for_a_point_at_which_cpython_looks():
    from pijit.cpython.host import hidden
    from pijit.feedback.observer import Observer

    signal.signal(ALARM, ring)
    source = ENDLESS["loop"].replace(
        "while a < n", "for _ in range(n)"
    )  # 3.13 leaves a `while`'s jump out of the `try`
    mock.patch("pijit.strategy.payoff.is_safe_guess", return_value=False).start()
    for count in range(8):
        module, log, signals = compiled("O0", source, force=False), [], [0] * count + [ALARM]
        record = mock.patch.object(
            Observer, "_record", hidden(lambda *_, left=signals: signal.raise_signal(ALARM) if left.pop(0) else None)
        )
        with record, pytest.raises(Alarm) as caught:
            module.run(FOR_EVER, log)
        ((a, b),) = log
        assert (b, sys.gettrace()) == (2 * a, None)
        assert [entry.name for entry in caught.traceback][1:] == ["run", "ring"]


@each_mode("O0", "O1")
@pytest.mark.parametrize("name", ["loop", "recursion"])
@isolated
def test_a_handler_that_returns_changes_nothing(name, mode):
    module, log, ticks, n = warm(mode, ENDLESS[name], []), [], [], 2**10
    after(0.005, lambda number, frame: ticks.append(number), 0.005)
    while len(ticks) < 20:
        n *= 2
        ticks.clear()
        module.run(n, log)
        a = n if name == "loop" else 2 * n - 1
        assert log.pop() == (a, 2 * a)
    set_alarm(0)


@each_mode("O0", "O1")
@isolated
def test_a_handler_sees_the_interrupted_frame(mode):
    module, seen = warm(mode, ENDLESS["loop"], []), []

    def look(number, frame):
        seen.append((frame.f_code.co_name, dict(frame.f_locals)))
        raise Alarm

    after(0.1, look)
    with pytest.raises(Alarm):
        module.run(FOR_EVER, [])
    ((name, variables),) = seen
    assert (name, sorted(variables)) == ("run", ["a", "b", "log", "n"])
    assert variables["b"] == 2 * variables["a"] > 0


@each_mode("O0", "O1")
@pytest.mark.parametrize("name", WAITING)
@isolated
def test_a_write_by_another_thread_is_noticed(name, mode):
    module = warm(mode, WAITING[name])
    threading.Timer(0.05, module.finish).start()
    assert module.run(FOR_EVER) < FOR_EVER


@each_mode("O0", "O1")
@isolated
def test_a_write_by_a_signal_handler_is_noticed(mode):
    module = warm(mode, WAITING["global"])
    after(0.05, lambda number, frame: module.finish())
    assert module.run(FOR_EVER) < FOR_EVER


@each_mode("O0", "O1")
@isolated
def test_threads_share_compiled_code(mode):
    module, results = warm(mode, WAITING["field"]), []
    threads = [threading.Thread(target=lambda: results.append(module.run(FOR_EVER))) for _ in range(3)]
    for thread in threads:
        thread.start()
    time.sleep(0.1)
    module.finish()
    for thread in threads:
        thread.join()
    assert len(results) == 3


@each_mode("O0", "O1")
@isolated
def test_the_collector_runs_in_an_allocating_loop(mode):
    source = """
        def run(n):
            for i in range(n):
                cycle = [i]
                cycle.append(cycle)
    """
    module, collected = compiled(mode, source), []
    module.run(1)
    assert pijit.stats(module.run).entries
    gc.freeze()
    gc.callbacks.append(lambda phase, info: collected.append(info["collected"]))
    n = 500_000
    module.run(n)
    assert gc.isenabled()
    assert sum(collected) > n / 2
    assert sum(map(bool, collected)) > 3
    assert_ran(module.run, mode)


@each_mode("O0", "O1")
@isolated
def test_a_disabled_collector_stays_off(mode):
    module, phases = warm(mode, "def run(n): return len([[i] for i in range(n)])"), []
    gc.disable()
    gc.callbacks.append(lambda phase, info: phases.append(phase))
    assert module.run(10_000) == 10_000
    assert (phases, gc.isenabled()) == ([], False)


TRACED = """
def double(x):
    y = x * 2
    return y
def odd(n):
    for i in range(n):
        if i % 2:
            yield i
def run(n):
    total = 0
    for i in odd(n):
        total += double(i)
    while n > 0:
        n -= 2
    return total
"""


def events(install, module):
    seen = []

    def record(frame, event, arg):
        if frame.f_code is not events.__code__:
            seen.append((frame.f_code.co_name, event, frame.f_lineno))
        return record

    gc.disable()  # a tracer would see the callbacks of a collection, which comes at any time
    install(record)
    try:
        result = module.run(5)
    finally:
        install(None)
    return result, seen


@each_mode("O0", "O1")
@pytest.mark.parametrize("install", [sys.settrace, sys.setprofile])
@isolated
def test_a_tracer_sees_the_same_events(install, mode):
    want, module = events(install, load(TRACED)), compiled(mode, TRACED)
    assert events(install, module) == want
    assert module.run(5) == want[0]
    assert_ran(module.run, mode)
    assert events(install, module) == want
    before = pijit.stats(module.run).compiled_runs
    assert module.run(5) == want[0]
    assert pijit.stats(module.run).compiled_runs > before


@each_mode("O0", "O1")
@isolated
def test_a_tracer_that_starts_in_a_loop_sees_the_rest(mode):
    source = """
        import sys
        def start(tracer):
            sys._getframe(1).f_trace = tracer
            sys.settrace(tracer)
        def run(n, tracer):
            total = 0
            for i in range(n):
                if i == 30:
                    start(tracer)
                total += i
            return total
    """

    def trace(module):
        seen = []

        def record(frame, event, arg):
            seen.append((frame.f_code.co_name, event, frame.f_lineno))
            return record

        gc.disable()
        result = module.run(34, record)
        sys.settrace(None)
        return result, seen

    (got, events), (want, plain_events) = trace(warm(mode, source, None)), trace(load(source))
    if sys.version_info < (3, 12):  # the line that started the tracer is reported once more, as the manual says
        assert events.pop(0) == ("run", "line", plain_events[0][2] - 1)
    assert (got, events) == (want, plain_events)


LOOKS_FOR_SIGNALS = {
    "product": "total += (big * (big + i)).bit_length()",
    "quotient": "total += (big * big // (big + i)).bit_length()",
    "str": "total += len(str(big + i)) + len(repr(held[0]))",
    "huge quotient": "total += ((big << 40_000) // (big * big + i)).bit_length()",
    "power": "total += pow(3, big + i, 2**200 + 1) & 1",
}


@needs_llvmlite
@pytest.mark.parametrize("name", LOOKS_FOR_SIGNALS)
@isolated
def test_no_handler_runs_inside_a_call_of_c(name):
    from pijit.codegen.native import offsets, symbols
    from pijit.cpython.memory import WORDS

    source = f"""
        def run(n, rows, big):
            total = i = 0
            while i < n and rows[1]:
                held = rows[0]
                {LOOKS_FOR_SIGNALS[name]}
                total += len(held[0])
                i += 1
            return total
    """
    module, rows, seen = compiled("O1", source), [[[1.5] * 9], True], []
    for _ in range(4):
        module.run(3, rows, 7**2000)
    assert name == "huge quotient" or runs(module.run, "O1")

    def replace(number, frame):
        rows[:] = [[1.5] * 9], len(seen) < 150
        seen.append(WORDS[symbols.index_of(symbols.CONTEXT, offsets.ACTIVE)])

    after(0.002, replace, 0.002)
    module.run(FOR_EVER, rows, 7**2000)
    set_alarm(0)
    assert not any(seen)


@needs_llvmlite
@pytest.mark.parametrize("expression", ["3 ** n", "math.factorial(n)", "pow(3, 1 << n, (1 << 800) + 1)"])
@isolated
def test_a_signal_stops_long_arithmetic(expression):
    module = warm("O1", f"import math\ndef run(n): return ({expression}) * 1")
    for _ in range(3):
        module.run(100)
    after(0.05, ring)
    with pytest.raises(Alarm):
        module.run(10**8)


@needs_llvmlite
@isolated
def test_recursion_fits_a_small_stack():
    module, results = warm("O1", "def run(n): return n and run(n - 1) + n % 3"), []
    sys.setrecursionlimit(20_000)
    threading.stack_size(128 * 1024)
    thread = threading.Thread(target=lambda: results.append(module.run(9000)))
    thread.start()
    thread.join()
    assert results == [9000]


# Nothing of pijit shows in an interruption.


def while_the_compiler_handles_an_error(interrupt):
    """Return what a call raises that is interrupted so. The program is handling an error of its own."""

    def optimise(*_):
        try:
            raise LookupError("the compiler's")
        except LookupError:
            interrupt()
            sorted(range(9))  # after a call of C, CPython looks for interruptions

    run = compiled("O0", ENDLESS["loop"], compile_with_try=True).run
    with mock.patch("pijit.engine.compiler.optimise", optimise):
        try:
            run(10**6, [])
        except Alarm as alarm:
            return alarm


@pytest.mark.parametrize("is_handling", [False, True])
@pytest.mark.parametrize("by_signal", [False, True])
@isolated
def test_an_interruption_has_only_the_programs_exception_as_its_context(by_signal, is_handling):
    seen = []

    def interrupt():
        if by_signal:
            return signal.raise_signal(ALARM)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Alarm))

    def handler(number, frame):
        seen.append(sys.exception())
        raise Alarm

    signal.signal(ALARM, handler)
    own = KeyError("the program's") if is_handling else None
    if own is None:
        alarm = while_the_compiler_handles_an_error(interrupt)
    else:
        try:
            raise own
        except KeyError:
            alarm = while_the_compiler_handles_an_error(interrupt)
    assert (alarm.__context__, seen) == (own, [own] * by_signal)
    assert [entry.name for entry in traceback.extract_tb(alarm.__traceback__)][1:] == ["run", "handler"][
        : 1 + by_signal
    ]


@isolated
def test_a_handler_does_not_wait_for_the_end_of_a_compilation():
    from pijit.capture.walker.walk import Walker
    from pijit.engine import compiler

    check, run = Walker._check_limits, compiled("O0", ENDLESS["loop"]).run
    signal.signal(ALARM, ring)
    mock.patch("pijit.capture.walker.walk._STEPS_BETWEEN_CHECKS", 1).start()
    mock.patch.object(Walker, "_check_limits", lambda self: [signal.raise_signal(ALARM), check(self)]).start()
    with mock.patch.object(compiler, "optimise") as optimise, pytest.raises(Alarm):
        run(10**6, [])
    assert not optimise.called


@isolated
def test_a_handler_finds_no_fault_of_ours_being_handled():
    seen, run = [], compiled("O0", ENDLESS["loop"], compile_with_try=True).run
    signal.signal(ALARM, lambda number, frame: seen.append(sys.exception()))

    def fail(*_):
        signal.raise_signal(ALARM)
        raise LookupError("a fault")

    logging.getLogger("pijit").setLevel(logging.DEBUG)
    logging.getLogger("pijit").addFilter(lambda record: signal.raise_signal(ALARM))
    with mock.patch("pijit.engine.compiler.optimise", fail):
        run(10, [])
    assert len(seen) >= 2 and set(seen) == {None}


@isolated
def test_no_garbage_is_finalised_in_the_midst_of_the_compiler():
    seen = []

    class Mortal:
        def __del__(self):
            seen.append(sys.exception())

    def leave_garbage():
        cycle = Mortal()
        cycle.itself = cycle
        del cycle
        return [[] for _ in range(50_000)]

    assert while_the_compiler_handles_an_error(leave_garbage) is None
    gc.collect()
    assert seen and set(seen) == {None}
