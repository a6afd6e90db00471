"""Generators and coroutines, inlined or as objects, run and end just when they would in plain code."""

import sys
import warnings

import pytest
from hypothesis import settings

import pijit
from pijit.codegen.evaluator import Activation
from pijit.runtime import landing
from pijit.strategy import verdicts
from tests.harness import assert_ran, assert_same, compiled, load, outcome
from tests.modes import MODES, each_mode, needs_llvmlite, users_policy
from tests.programs.generator import generate_suspending
from tests.programs.harness import compare, observe

SETUP = """
import asyncio, contextlib, ctypes, sys, traceback, types
out = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("PyObject_CallNoArgs", ctypes.pythonapi))  # it has no rule
log = []
class Noisy:
    def __init__(self, name): self.name = name
    def __del__(self): log.append(("gone", self.name))
class Guard:
    def __enter__(self): log.append("enter")
    def __exit__(self, cls, error, trace): log.append(cls)
    async def __aenter__(self): return await double(2)
    async def __aexit__(self, cls, error, trace): return cls is KeyError
class Countdown:
    def __init__(self, left): self.left = left
    def __aiter__(self): return self
    async def __anext__(self):
        if not self.left:
            raise StopAsyncIteration
        self.left -= 1
        return self.left
def guarded(n):
    try:
        for i in range(n):
            yield i
    finally:
        log.append(("closed", n))
def managed(n):
    with Guard():
        for i in range(n):
            yield i
def relay(inner):
    return (yield from inner)
def averager():
    total = count = 0
    try:
        while True:
            try:
                value = yield total
            except KeyError:
                value = -total
            if value is None:
                return count or None
            total, count = total + value, count + 1
    finally:
        log.append(count)
@contextlib.contextmanager
def scope(name):
    log.append(name)
    try:
        yield name + 1
    except KeyError:
        log.append("swallowed")
    finally:
        log.append(-name)
async def double(x): return 2 * x
async def fib(n): return n if n < 2 else await fib(n - 1) + await fib(n - 2)
@types.coroutine
def pause(x): return (yield x)
async def sometimes(x): return await pause(x) if x % 7 == 6 else x
async def deep(n, x):
    scale = lambda: n
    return await deep(n - 1, x) + scale() if n else await sometimes(x)
async def numbers(n):
    try:
        for i in range(n):
            yield await sometimes(i)
    finally:
        log.append("numbers closed")
def chain_of(waiting):
    frame = getattr(waiting, "cr_frame", None) or getattr(waiting, "gi_frame", None)
    inner = getattr(waiting, "cr_await", None) or getattr(waiting, "gi_yieldfrom", None)
    shown = frame and {name: value for name, value in frame.f_locals.items() if type(value) in (int, float, str)}
    return [(type(waiting), frame and frame.f_lineno, shown), *(chain_of(inner) if inner else ())]
def drive(result):
    sent = None
    try:
        while isinstance(result, (types.CoroutineType, types.GeneratorType)):
            log.append((result.send(sent), chain_of(result)))
            sent = len(log)
    except StopIteration as stop:
        result = stop.value
    return result
def main(n):
    return drive(run(n)), log
"""

# These run without an exit, once they have been compiled for all their paths.
INLINED = {
    "yield in try and with": """
        def run(n):
            total = 0
            for i in guarded(n):
                for j in managed(i % 3):
                    total += i * j
            return total
    """,
    "contextmanager": """
        def run(n):
            total = 0
            for i in range(n):
                with scope(i) as value:
                    total += value
            return total
    """,
    "send, throw and close": """
        def run(n):
            total = 0
            for i in range(n):
                inner = averager()
                next(inner)
                total += inner.send(i) + inner.throw(KeyError) + inner.send(3)
                inner.close()
            return total
    """,
    "results": """
        def run(n):
            found = []
            for i in range(n):
                outer = relay(averager())
                outer.send(None)
                if i % 2:
                    outer.send(i)
                try:
                    next(outer)
                except StopIteration as stop:
                    found.append((stop.args, stop.value))
            return found
    """,
    "await": """
        async def run(n):
            total = 0
            for i in range(n):
                total += await double(i) + await fib(i % 6)
            return total
    """,
    "async for and with": """
        async def run(n):
            total = 0
            for i in range(n):
                async with Guard() as value:
                    async for j in Countdown(i % 4):
                        total += j * value
            return total
    """,
}

LEAVING = {
    "dropped": """
        def first(n):
            a, source, b = Noisy("a"), guarded(n), Noisy("b")
            for i in source:
                return i
        def run(n):
            for i in range(n):
                for j in managed(i):
                    if j == 2:
                        break
                log.append((first(i), next(guarded(i), None), any(guarded(i))))
            left = guarded(n)
            return next(left)
    """,
    "dropped by an error": """
        def run(n):
            for i in range(n):
                try:
                    for j in guarded(i):
                        1 // (j - 2)
                except ZeroDivisionError:
                    log.append("caught")
    """,
    "order of release": """
        def holder(a, b):
            for item in (rows.pop(), rows.pop(), 0):
                item = None
                yield 1
        def fill(): rows[:] = map(Noisy, range(300))
        rows = []
        def run(n):
            out(fill)
            for i in range(n):
                log.append(holder(rows.pop(), rows.pop()) is None)
                log.append(next(holder(rows.pop(), rows.pop())))
                log.append(next(relay(holder(rows.pop(), rows.pop()))))
                inner = holder(rows.pop(), rows.pop())
                if i % 2:
                    next(inner)
                log.append(inner.close())
                del inner
    """,
    "finalisers beside a generator": """
        def sink():
            while True:
                yield 1
        def run(n):
            rows, inner = out(lambda: [*map(Noisy, range(n))]), sink()
            next(inner)
            for i in range(n):
                log.append(inner.send(rows.pop()))
    """,
    "context of a result": """
        def giving(result):
            yield
            return result
        def finish(result):
            inner = giving(result)
            next(inner)
            try:
                inner.send(1)
            except StopIteration as stop:
                return stop
        def run(n):
            return [finish(i % 2 or None) for i in range(n)]
        def main(n):
            try:
                raise KeyError
            except KeyError:
                return [(stop.args, repr(stop.__context__)) for stop in run(n)]
    """,
    "closed by its delegator": """
        def run(n):
            for i in range(n):
                inner = (j for j in range(i + 2))
                next(relay(inner))
                log.append(next(inner, "closed"))
    """,
    "holds itself": """
        def selfish():
            try:
                kept = (yield), 1
                yield len(kept)
            finally:
                log.append("closed")
        def run(n):
            for i in range(n):
                inner = selfish()
                next(inner)
                log.append((inner.send(inner), out(dict)))
                inner.close()
    """,
    "ignores its closing": """
        def stubborn(i):
            try:
                yield 1
            except GeneratorExit as error:
                log.append(repr(error.__context__))
            if i % 3 == 0:
                yield 2
            return i
        def run(n):
            for i in range(n):
                inner = stubborn(i)
                next(inner)
                try:
                    try:
                        raise KeyError(i)
                    except KeyError:
                        log.append(inner.close())
                except RuntimeError as error:
                    log.append(str(error))
    """,
    "yields in a handler": """
        def handling(i):
            try:
                raise KeyError(i)
            except KeyError:
                yield 1
                yield repr(sys.exception())
        def run(n):
            return [(j, sys.exception()) for i in range(n) for j in handling(i)]
    """,
    "errors in with": """
        def run(n):
            for i in range(n):
                with scope(i):
                    if i % 2:
                        raise (KeyError if i < n - 2 else ValueError)(i)
    """,
    "documentation of a manager": """
        def run(n):
            for i in range(n):
                log.append((scope.__doc__, Guard.__doc__))
                if i % 5 == 4:
                    scope.__doc__, Guard.__doc__ = f"function {i}", f"class {i}"
                elif i == 7:
                    del scope.__doc__
    """,
    "errors of calls out": """
        def bad(): raise KeyError(len(log))
        def stop(): raise StopIteration
        def halt(): raise StopAsyncIteration
        def seen(error): return [(each.f_code.co_name, line) for each, line in traceback.walk_tb(error.__traceback__)]
        def descend(depth):
            for i in guarded(2):
                return descend(depth - 1) if depth else out(bad)
        def echo():
            while True:
                out((yield))
        async def down(depth, action):
            return await down(depth - 1, action) if depth else out(action)
        class Failing(Countdown):
            async def __anext__(self): return out(self.left)
        async def run(n):
            for i in range(n):
                try:
                    inner = echo()
                    next(inner)
                    inner.send((bad, stop, int, int, int)[i % 5])
                    await down(4, (int, int, bad, stop, int)[i % 5])
                    async for j in Failing((halt, bad)[i % 2]):
                        pass
                    descend(3)
                except (KeyError, RuntimeError) as error:
                    log.append((repr(error), seen(error)))
    """,
    "StopIteration": """
        async def stopping(i):
            if i % 3 == 0:
                raise StopIteration(i)
        async def run(n):
            for i in range(n):
                try:
                    await stopping(i)
                except RuntimeError as error:
                    log.append((str(error), repr(error.__cause__)))
    """,
    "never awaited": """
        async def run(n):
            for i in range(n):
                waiting = double(i); log.append(i)
                if i % 5:
                    await waiting
                if i == n - 1:
                    await waiting
    """,
    "suspends": """
        async def run(n):
            total = 0.5
            for i in range(n):
                total += await sometimes(i) + await deep(i % 5, i + 1)
            return total
    """,
    "origins": """
        def track(): sys.set_coroutine_origin_tracking_depth(1)
        async def origin(waiting, tracks):
            return tracks is None and waiting.cr_origin, await waiting
        async def run(n):
            for i in range(n):
                log.append(await origin(double(i), i == 5 and out(track)))
                sys.set_coroutine_origin_tracking_depth(0)
    """,
    "asynchronous generators": """
        async def run(n):
            total = sum([i async for i in numbers(n)]) + sum([j async for j in (i * 2 async for i in Countdown(n))])
            async for i in numbers(n):
                total += i
            return total
    """,
}

# `run` is itself a generator or coroutine, and plain code drives it. Its frame is seen at each step.
RESUMED = {
    "send": """
        def run(n):
            total, mean, kept = 0, 0.5, None
            for i in range(n):
                total += (yield i, [mean]) * 3
                mean, kept = total / (i + 1), Noisy(i) if i == 0 else kept
                if i % 2:
                    total = max(total, 2 * (yield f"{total}"))
            return total
    """,
    "try and with": """
        def run(n):
            total = 0
            with Guard():
                for i, letter in enumerate("ab" * n):
                    try:
                        total += yield letter * (i % 3)
                    finally:
                        log.append(total)
    """,
    "deferred writes": """
        def run(n):
            log.append(0)
            for i in range(n * n):
                log[0] += i
                if i % n == 0:
                    yield log[0]
        def drive(source):
            return [(item, log[0]) for item in source]
    """,
    "recursive": """
        def run(n):
            for i in range(n // 6):
                yield from run(n - 6 - i)
                yield i * n
            return n
    """,
    "await": """
        async def run(n):
            total = 0.5
            for i in range(n):
                total += i * await pause(total) + await double(i)
            return total
    """,
}

ASYNCIO = """
async def run(name, source, results):
    total = 0
    try:
        async with asyncio.timeout(100):
            async for i in source:
                total += await double(i) * 3 % 7
                if i % 3 == 0:
                    await asyncio.sleep(0)
                await results.put((name, total))
    except asyncio.CancelledError as error:
        log.append([(each.name, each.lineno) for each in traceback.extract_tb(error.__traceback__)])
        raise
    return total
async def ticks(n):
    try:
        for i in range(n):
            yield i * i % 11
            await asyncio.sleep(0)
    finally:
        log.append(("ticks closed", n))
async def schedule(n):
    results = asyncio.Queue(2)
    tasks = [asyncio.create_task(run(k, ticks(n * k), results)) for k in (1, 2, 9)]
    for _ in range(4 * n):
        log.append((await results.get(), [[frame.f_lineno for frame in task.get_stack()] for task in tasks]))
    for task in tasks:
        task.cancel()
    return repr(await asyncio.gather(*tasks, return_exceptions=True))
def main(n):
    return asyncio.run(schedule(n)), log
"""

# What plain code may do to a generator that compiled code has just left.
MEDDLING = """
def run(n, token):
    total = 0
    try:
        for i in range(n):
            same = token
            try:
                total += i * i
                yield total, same
            except KeyError:
                yield repr(sys.exception())
                total = -total
                yield traceback.format_exc()
    finally:
        log.append(total)
def events_of(source):
    def trace(frame, event, arg):
        log.append((event, frame.f_lineno))
        return trace
    sys.settrace(trace)
    next(source)
    sys.settrace(None)
def main(n):
    token = object()
    for action in "source.close()", "source.throw(KeyError)", "source.throw(OSError)", "events_of(source)", "0":
        source = run(n, token)
        log.append([next(source)[0] for _ in range(n // 2)])
        try:
            log.append((eval(action), sys.exception(), next(source), next(source)[0], chain_of(source)))
        except Exception as error:
            log.append(traceback.format_exception(error))
        del source
        log[:] = [repr(log).replace(repr(token), "token"), sys.getrefcount(token)]
    return log
"""


@pytest.fixture
def landings(monkeypatch):
    """One item for each time that Python code has rebuilt frames."""
    made, prepare = [], landing.prepare
    monkeypatch.setattr(landing, "prepare", lambda *arguments: made.append(None) or prepare(*arguments))
    return made


def compared(mode, source, calls, landings=()):
    """Give the compiled function, and the landings of its last call."""
    plain, fast = load(SETUP, source), load(SETUP, source)
    pijit.compile(fast.run, inplace=True, **MODES[mode])
    for _ in range(calls):
        before, seen = len(landings), []
        for module in (plain, fast):
            module.log.clear()
            with warnings.catch_warnings(record=True, action="always") as caught:
                seen.append(
                    outcome(module.main, 16) + [("warning", f"{each.lineno}: {each.message}") for each in caught]
                )
        assert_same(*seen)
    assert_ran(fast.run, mode)
    return fast.run, len(landings) - before


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("name", INLINED)
def test_is_inlined(mode, name, landings):
    function, exits = compared(mode, INLINED[name], 4, landings)
    report = str(pijit.explain(function))
    assert not exits and "calls out" not in report and "not compiled" not in report, report


@pytest.mark.parametrize("name", INLINED)
def test_any_operation_of_an_inlined_one_may_exit(name, monkeypatch):
    plain, fast = load(SETUP, INLINED[name]), compiled("evaluator", SETUP, INLINED[name])
    want, passes, tried, failing = outcome(plain.main, 3), Activation.passes, set(), []

    def passes_unless_new(activation, node):
        if failing or node in tried or not node.op.exits or node.place is None:
            return passes(activation, node)
        tried.add(node)
        failing.append(node)
        return False

    for _ in range(4):
        fast.main(16)
    monkeypatch.setattr(verdicts, "wants_recompiling", lambda record, tally: False)
    monkeypatch.setattr(verdicts, "needs_a_pause", lambda record, tally: False)
    monkeypatch.setattr(Activation, "passes", passes_unless_new)
    while failing or not tried:
        failing.clear()
        fast.log.clear()
        assert_same(want, outcome(fast.main, 3))
        assert tried and sys.exception() is None


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("name", LEAVING)
def test_is_handed_to_cpython(mode, name):
    compared(mode, LEAVING[name], calls=4 if "finalisers" in name else 2)


@needs_llvmlite
@pytest.mark.parametrize("name", RESUMED)
def test_suspends_without_a_landing(name, landings):
    function, exits = compared("O1", RESUMED[name], 4, landings)
    assert exits <= 1, pijit.explain(function)  # a finaliser may be due at the end


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("source", [ASYNCIO, MEDDLING], ids=["asyncio", "meddling"])
def test_is_a_real_generator_between_its_steps(mode, source):
    compared(mode, source, calls=2)


@needs_llvmlite
@pytest.mark.parametrize(("statements", "pays"), [(1, False), (12, True)])
def test_is_compiled_only_with_enough_work_between_yields(statements, pays):
    step = "        state = (state * 5 + i) % 65521\n"
    source = f"def run(n):\n    state = 1\n    for i in range(n):\n{step * statements}        yield state"
    plain, fast = load(source), load(source)
    with users_policy() as has_run:
        pijit.compile(fast.run, inplace=True)
        assert list(fast.run(20_000)) == list(plain.run(20_000))
        assert has_run() == pays


@needs_llvmlite
@pytest.mark.parametrize(("work", "pays"), [("", False), (" * i % 7 * 3 - i // 5 + i % 11 * i", True)])
def test_a_scheduler_is_compiled_only_with_enough_work_of_its_own(work, pays):
    source = f"""
    def run(sources):
        total = 0
        for i in range(20_000):
            total += next(sources[i % 2]){work}
        return total
    """
    with users_policy() as has_run:
        results = [
            module.run([(i for i in range(20_000))] * 2) for module in (load(source), compiled("default", source))
        ]
        assert results[0] == results[1] and has_run() == pays


@each_mode("evaluator", "O1")
def test_generated_programs_that_suspend_are_exact(mode):
    results = []
    for seed in range(settings().max_examples // 5):
        program = generate_suspending(2 * seed + (mode == "O1"), "small")
        results.append(compare(program, observe(program), MODES[mode]))
        assert results[-1].fault is None, f"{results[-1].fault}\n{program}"
    assert sum(verdict.ran_compiled for verdict in results) >= 0.8 * len(results)


@needs_llvmlite
def test_a_loop_that_is_entered_from_two_sides_lends_no_facts_to_the_loops_that_it_leads_to():
    program = generate_suspending(304933, "small")
    assert "async for m in Ticking(next(stream) % 4)" in program.source
    verdict = compare(program, observe(program), MODES["O1"])
    assert (verdict.fault, verdict.ran_native) == (None, True)
