"""A region catches what a call out or a unit raises, and calls out from handlers. The exception does not show it."""

import gc
import sys
from unittest import mock

import pytest

import pijit
from pijit.cache import registry
from pijit.graph import ops
from pijit.runtime import landing
from tests.harness import compiled, isolated, load
from tests.modes import needs_llvmlite, users_policy

PREPARE = landing.prepare

SETUP = """
import contextlib, ctypes, decimal, re, sys, threading, traceback, types
out = ctypes.PYFUNCTYPE(*[ctypes.py_object] * 3)(("PyObject_CallObject", ctypes.pythonapi))  # it has no rule
D, lock, log, kept = decimal.Decimal, threading.RLock(), [], []
TEXTS, PROXY, TABLE = ["1", "x", "2.5", "?"], types.MappingProxyType({0: 5, 1: 6}), {0: 1}
class Rejected(Exception):
    def __init__(self, x): self.x = x
SAME = Rejected(0)
set_error = ctypes.PYFUNCTYPE(None, *[ctypes.py_object] * 2)(("PyErr_SetObject", ctypes.pythonapi))
class Unmakeable(Exception):
    def __init__(self): log.append("made"); raise Rejected(1)
def unmake(x):
    if x % 2: set_error(Unmakeable, ())
def own_places(error): return [(f.name, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
class Noisy:
    def __init__(self, name): self.name = name
    def __del__(self): log.append(self.name)
def shown(frame):
    if frame is None or frame.f_globals is not globals(): return None
    return frame.f_code.co_name, frame.f_lineno
def story(error):
    if error is None: return None
    places = [(f.name, f.lineno, f.colno) for f in traceback.extract_tb(error.__traceback__)]
    frames = [(shown(frame), shown(frame.f_back)) for frame, _ in traceback.walk_tb(error.__traceback__)]
    return repr(error), places, frames, story(error.__context__), story(error.__cause__)
def look():
    stack = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    return story(sys.exception()), sys.exception() and sys.exc_info()[2].tb_frame in stack
def variables():
    ended = list(traceback.walk_tb(sys.exc_info()[2]))[1:]
    return [{name: v for name, v in frame.f_locals.items() if type(v) in (int, float)} for frame, _ in ended]
def refuse(x):
    if x % 2: raise Rejected(x)
def number(x):
    half = x / 2
    return D(TEXTS[x % 4]), half
def deeper(x):
    return number(x + 2), x
class Manager:
    def __enter__(self): pass
    def __exit__(self, cls, error, trace): return cls is not None and log.append((cls, trace.tb_lineno)) is None
class Lines:
    def __init__(self, x): self.source = re.finditer("a", "a" * (x % 3))
    def __iter__(self): return self
    def __next__(self): return next(self.source).start()
def dive(depth, act, x):
    half = depth / 2
    if depth: return dive(depth - 1, act, x), half
    return act(x)
def tidy(depth, x):
    try:
        if depth: return tidy(depth - 1, x)
        refuse(x)
    except KeyError: pass
    finally: log.append(depth)
def relay(depth, x):
    try: return relay(depth - 1, x) if depth else number(x)
    except ArithmeticError: raise
def noisy_dive(depth, x):
    own = Noisy(("variable", depth))
    return Noisy(("first", depth)), Noisy(("second", depth)), noisy_dive(depth - 1, x) if depth else number(x * 2 + 1)
def stop(x):
    if x % 3: raise StopIteration
def attempt(function):
    try: function()
    except Exception as error: log.append(story(error))
def change_and_raise(x):
    if x % 3 == 0:
        caller = sys._getframe(1)
        variables = caller.f_locals
        variables["held"] = Noisy("new")
        if type(variables) is dict: ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(caller), 0)
    raise Rejected(x)
class Countdown:
    def __init__(self, x): self.x = x
    def __iter__(self): return self
    def __next__(self):
        self.x -= 1
        if self.x < 0: raise StopIteration
        return [k for k in Countdown(self.x // 2)]
"""

# Each is the body of `step(x)`, and needs no exit once it has been compiled.
CAUGHT = {
    "in the same frame": """
        try: return D(TEXTS[x % 4])
        except KeyError: return "key"
        except (TypeError, ArithmeticError): return out(look, ())
    """,
    "of instructions": """
        try: return PROXY[x % 4] / D(x % 3)
        except Exception: return out(look, ())
    """,
    "with a rule whose checks keep failing": """
        try: return D(TEXTS[x % 4])
        except Exception as error: return str(error)
    """,
    "of a rule that has no path for it": """
        try: a, b = (1,) * (x % 3); return a
        except ValueError: return out(look, ())
    """,
    "through inlined calls": """
        try: return deeper(x)
        except ArithmeticError: return out(look, ()), out(variables, ())
    """,
    "from Python code": """
        try: return out(refuse, (x,))
        except Rejected as error: return error.x, out(look, ())
    """,
    "through a generator": """
        try: return sum(number(k)[0] for k in (0, x))
        except ArithmeticError: return out(look, ())
    """,
    "passed on": """
        def inner():
            try:
                try: number(x)
                except KeyError: pass
            except ArithmeticError:
                if x % 4 == 1: raise
                raise Rejected(x) from None
            finally: log.append(out(look, ()))
        try: return inner()
        except Exception: return out(look, ())
    """,
    "by managers": """
        with Manager(), lock: deeper(x)
        with contextlib.suppress(ArithmeticError): number(x)
    """,
    "virtual, with a call in the handler": """
        try: refuse(x); return TABLE[x], int(TEXTS[x % 4])
        except (Rejected, KeyError): return out(look, ())
    """,
    "nested": """
        try: number(x)
        except ArithmeticError:
            try: TABLE[x]
            except KeyError: log.append(out(look, ()))
            return out(look, ())
    """,
    "in a loop of a callee": """
        total = 0
        for k in range(x):
            try: total += number(k)[1]
            except ArithmeticError: total += 100
        return total
    """,
    "the end of an iterator": """
        return [start for start in Lines(x)]
    """,
    "raised through a recursion": """
        try: return dive(x, refuse, x)
        except Rejected as error: return error.x, out(look, ()), out(variables, ())
    """,
    "of a call out in a recursion": """
        try: return dive(x % 3 + 3, number, x)
        except ArithmeticError: return out(look, ())
    """,
    "of a rule in a recursion": """
        try: return dive(4, lambda k: TABLE[k % 2], x)
        except KeyError: return out(look, ())
    """,
    "through the handlers of a recursion": """
        try: return tidy(x % 3 + 3, x)
        except Rejected: return out(look, ())
    """,
    "raised again by the handlers of a recursion": """
        try: return relay(x % 3 + 3, x)
        except ArithmeticError: return out(look, ())
    """,
    "the end of a recursive iterator": """
        return [item for item in Countdown(x)]
    """,
    "raised again and again": """
        try: raise SAME.with_traceback(None)
        except Rejected: log.append(out(look, ()))
        SAME.__traceback__ = None
    """,
}

# These exit where the exception is still alive.
LEFT = {
    "kept": """
        try: deeper(x)
        except ArithmeticError as error: kept.append(error)
        x += 1
    """,
    "an exit in the handler": """
        try: deeper(x)
        except ArithmeticError: sys.getrefcount(x); return out(look, ())
    """,
    "variables with finalisers": """
        def inner():
            first, second = Noisy("first"), Noisy("second")
            return Noisy("on the stack"), number(x)
        try: inner()
        except ArithmeticError: log.append("caught")
    """,
    "values on the stack with finalisers": """
        try: return Noisy(1), (Noisy(2), Noisy(3)), Noisy(4), number(x), log.append("none") or 0 / 0
        except ArithmeticError: log.append("caught")
    """,
    "finalisers in a recursion": """
        try: noisy_dive(3, x)
        except ArithmeticError: log.append("caught")
    """,
    "kept from a recursion": """
        try: dive(4, refuse, x)
        except Rejected as error: kept.append(error)
    """,
    "a recursion whose caller does not catch it": """
        try: dive(4, refuse, x)
        except Rejected: pass
        if len(log) > 5: out(attempt, (lambda: dive(4, refuse, x),))
        try: return [next(dive(4, stop, x) for _ in "a")]
        except RuntimeError: return out(look, ())
    """,
    "variables that the callee has changed": """
        def inner(held): out(change_and_raise, (x,))
        try: inner(Noisy("old"))
        except Rejected: log.append("caught")
    """,
    "its constructor raises": """
        try: set_error(Unmakeable, ())
        except Rejected as error: kept.append(error)
    """,
    "its constructor raises, far from the handler": """
        def tidily():
            try: dive(x // 2, unmake, x)
            finally: log.append("tidied")
        try: tidily()
        except Rejected as error: return own_places(error)
    """,
    "the end of an iterator in a generator": """
        try: return list(next(Lines(k).source).start() for k in (1, x))
        except RuntimeError: return out(look, ())
    """,
}


# These are also run in the region's own frame, which is real throughout.
IN_OWN_FRAME = {"in the same frame", "passed on", "raised through a recursion", "kept", "an exit in the handler"}
IN_OWN_FRAME |= {"its constructor raises"}


def cases(bodies):
    return [(name, True) for name in bodies] + [(name, False) for name in bodies if name in IN_OWN_FRAME]


def check(body, is_inlined):
    step = f"\n    def {'step' if is_inlined else 'run'}(x):" + body
    sources = [SETUP, step, *["def run(x): return step(x), sys.exception()"] * is_inlined]
    plain, module = load(*sources), compiled("O1", *sources)
    for _ in range(16):
        before = pijit.stats(module.run).native_runs
        exits = []
        with mock.patch.object(landing, "prepare", lambda *args, exits=exits: exits.append(1) or PREPARE(*args)):
            for each in (plain, module):
                each.log[:] = each.kept[:] = ()
                each.log += map(each.run, range(8))
                each.log += map(each.story, each.kept)
        assert repr(module.log) == repr(plain.log)
    assert "calls out" in str(pijit.explain(module.run))
    return pijit.stats(module.run).native_runs - before, len(exits), module


def blocks_gained(module):
    def blocks_after(rounds):
        for x in [*range(8)] * rounds:
            module.run(x)
        module.log.clear()
        gc.collect()
        return sys.getallocatedblocks()

    gc.freeze()
    before = blocks_after(5)
    return blocks_after(60) - before


@needs_llvmlite
@pytest.mark.parametrize(("name", "is_inlined"), cases(CAUGHT))
@isolated
def test_an_exception_is_caught_without_an_exit(name, is_inlined, monkeypatch):
    monkeypatch.setattr("pijit.codegen.native.region.FORCED_DRAFT_WORK", 1 << 40)  # optimising would gain blocks too
    runs, exits, module = check(CAUGHT[name], is_inlined)
    assert (runs, exits) == (8, 0), pijit.explain(module.run)
    assert any(blocks_gained(module) < 50 for _ in range(3))  # a cache may fill, or the draft be optimised


@needs_llvmlite
@pytest.mark.parametrize(("name", "is_inlined"), cases(LEFT))
@isolated
def test_an_exception_outlives_an_exit(name, is_inlined):
    check(LEFT[name], is_inlined)


@needs_llvmlite
@isolated
def test_the_routine_of_a_hot_call_out_catches_too(monkeypatch):
    monkeypatch.setattr("pijit.codegen.native.filling.HOT_CALLS", 3)
    runs, exits, module = check(CAUGHT["raised through a recursion"], True)
    assert (runs, exits) == (8, 0)
    assert any(region.code.routines for region in registry.armed_of(module.run).regions)


RAISING = """
def dive(depth, x):
    if depth: return dive(depth - 1, x) + 1
    raise KeyError(x)
def run(work):
    total = 0
    for i in range(300):
        try: dive(5, i)
        except KeyError: total += 1
        for k in range(work): total += k * i % 7
    return total
"""


@needs_llvmlite
@pytest.mark.parametrize(("work", "pays"), [(0, False), (60, True)])
@isolated
def test_code_that_does_little_but_raise_stays_plain(work, pays):
    plain, module = load(RAISING), compiled("default", RAISING)
    with users_policy():
        for _ in range(20):
            assert module.run(work) == plain.run(work)
        regions = registry.armed_of(module.run).regions
        assert any(exit.op is ops.CALL_OUT for region in regions for exit in region.exits) == pays
