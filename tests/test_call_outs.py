"""A region calls anything, and the callee finds the frames and the world that plain code would show it."""

import importlib.util

import pytest

import pijit
from pijit.cache import registry
from tests.harness import assert_same, compiled, fork, isolated, load, outcome
from tests.modes import MODES, each_mode, needs_llvmlite

SETUP = """
import ctypes, gc, logging, sys, threading, time, traceback, warnings, weakref
import numpy as np
out = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("PyObject_CallNoArgs", ctypes.pythonapi))  # it has no rule
SCALE, notes, turns = 2, [], [0]
class Box:
    size = 1
    def __init__(self, value): self.value = value
    def get(self): return self.value
class Other(Box):
    def get(self): return -self.value
class Odd(type(sys)):
    one = property(lambda self: 11)
    def __getattr__(self, name): raise AttributeError(name)  # or else 3.14 itself overlooks the new class
units = type(sys)("units")
units.one = 1
def helper(x): return x + units.one
def ours(frame):
    while frame is not None and frame.f_globals is globals():
        yield frame
        frame = frame.f_back
def shown(value):
    return repr(value) if type(value) in (int, float, str, tuple) else type(value).__name__
def now_and_then():
    turns[0] += 1
    return turns[0] % 7 == 0
def overwrite(frame, **values):
    variables = frame.f_locals
    variables.update({name: value for name, value in values.items() if name in variables})
    if type(variables) is dict:
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
box, grid = Box(5), np.arange(12).reshape(2, 6)
"""

WORK = """
def inner(x, box, grid):
    local, pair, before = x * 1.5, (x, "a"), (box.get(), grid.shape[1], helper(x), SCALE, Box.size)
    answer = out(chosen[0])
    return answer, local, pair, x, before, (box.get(), grid.shape[1], helper(x), SCALE, Box.size)
def middle(x, box, grid):
    name = f"n{x}"
    return inner(x, box, grid), name, x
def down(depth, x, box, grid):
    local = depth + 0.5
    return (down(depth - 1, x, box, grid) if depth else middle(x, box, grid)), local
def each(x, box, grid):
    for local in range(2):
        yield inner(x + local, box, grid), local
"""

PLACES = {
    "own frame": "(box.get(), helper(x), SCALE, out(chosen[0]), box.get(), helper(x), SCALE, grid.shape[1])",
    "inlined": "middle(x, box, grid)",
    "units": "down(6, x, box, grid)",
    "generator": "list(each(x, box, grid))",
    "comprehension": "[inner(x + k, box, grid) for k in (1, 2)]",
}

RUN = """
def run(n, box, grid):
    found, local = [], 0.5
    for x in range(n):
        local += x
        try:
            found.append(({place}, x, local))
        except KeyError as error:
            trace = [(f.name, f.lineno, f.colno) for f in traceback.extract_tb(error.__traceback__)]
            found.append((error.args, repr(error.__context__), trace))
    return found, list(map(shown, notes))
"""

CALLEES = {
    "returns": "return 1",
    "reads lines": "return [(f.f_code.co_name, f.f_lineno) for f in ours(sys._getframe(1))]",
    "reads columns": "return [(f.name, f.colno) for f in traceback.extract_stack() if '<sample' in f.filename]",
    "reads variables": "return [{k: shown(v) for k, v in f.f_locals.items()} for f in ours(sys._getframe(1))]",
    "writes variables": "now_and_then() and [overwrite(f, local=77) for f in ours(sys._getframe(1))]",
    "writes a number twice": """
        for _ in range(2 * now_and_then()):  # the second may get the address of the variable's own number
            [overwrite(f, local=f.f_locals.get("local", 0) + 1.0) for f in ours(sys._getframe(1))]
    """,
    "writes a parameter": "now_and_then() and [overwrite(f, box=Box(turns[0])) for f in ours(sys._getframe(1))]",
    "keeps frames": """
        frame = sys._getframe(1)
        seen = [(old.f_code.co_name, old.f_lineno, old is frame, shown(old.f_locals.get("local"))) for old in notes]
        notes[:] = ours(frame) if now_and_then() else notes
        return seen
    """,
    "raises": "return {}['key'] if now_and_then() else 0",
    "raises with a context": """
        if now_and_then():
            try: 1 / 0
            except ZeroDivisionError: raise KeyError(turns[0])
    """,
    "warns": """
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for level in (2, 3):
                warnings.warn("careful", stacklevel=level)
        return [each.lineno for each in caught if each.filename.startswith("<sample")]
    """,
    "logs": "return logging.getLogger().findCaller(stacklevel=2)[1:3]",
    "rebinds a number": "global SCALE; SCALE += now_and_then()",
    "rebinds a function": """
        global helper
        if now_and_then(): helper = lambda x, k=turns[0]: x - k
    """,
    "replaces code": "if turns[0] > 20 or now_and_then(): helper.__code__ = (lambda x: x * 3).__code__",
    "changes a class": "Box.size += now_and_then()",
    "changes a method": "if now_and_then(): Box.get = lambda self, k=turns[0]: k",
    "changes an object's class": "if now_and_then(): box.__class__ = Other if type(box) is Box else Box",
    "changes a module's class": "if now_and_then(): units.__class__ = Odd if type(units) is type(sys) else type(sys)",
    "hides a method": "if now_and_then(): box.get = lambda: 'own'",
    "reshapes": "if now_and_then(): grid.resize(grid.shape[::-1], refcheck=False)",
    "adds globals": "globals()[f'name{now_and_then() and turns[0]}'] = 1",
    "collects": "gc.collect(0); return gc.get_threshold()",
    "comes back": """
        if not notes:
            notes.append(1)
            return run(2, box, grid), notes.pop()
    """,
    "waits for a thread that runs the same code": """
        if not notes and now_and_then():
            notes.append(1)
            thread = threading.Thread(target=run, args=(2, box, grid))
            thread.start(), thread.join(), notes.pop()
    """,
}


def assert_calls_out(function):
    assert "calls out" in str(pijit.explain(function))
    assert pijit.stats(function).compiled_runs or pijit.stats(function).exits


def compare(plain, module):
    for _ in range(2):
        assert_same(*(outcome(lambda each=each: each.run(16, each.box, each.grid)) for each in (plain, module)))


def source_of(name, body):
    return f"\n    def {name}():" + (body if "\n" in body else f"\n        {body}")


def assert_all_callees_agree(mode, place):
    """The callees take turns in forked children, so that the region is compiled only once for them all."""
    callees = [source_of(f"callee{n}", body) for n, body in enumerate(CALLEES.values())]
    sources = SETUP, WORK, *callees, "chosen = [callee0]", RUN.format(place=PLACES[place])
    plain, module = load(*sources), compiled(mode, *sources)

    def differs(number):
        for each in (plain, module):
            each.chosen[0] = getattr(each, f"callee{number}")
        compare(plain, module)
        return 0

    differs(0)
    assert_calls_out(module.run)
    assert [name for number, name in enumerate(CALLEES) if fork(lambda number=number: differs(number))] == []
    return module


@each_mode("O1", "evaluator")
@pytest.mark.parametrize("place", PLACES)
@isolated
def test_a_callee_sees_and_does_what_it_would_in_plain_code(mode, place):
    assert_all_callees_agree(mode, place)


@needs_llvmlite
@isolated
def test_the_routine_of_a_hot_call_out_does_the_same(monkeypatch):
    monkeypatch.setattr("pijit.codegen.native.filling.HOT_CALLS", 3)
    module = assert_all_callees_agree("O1", "units")
    assert any(region.code.routines for region in registry.armed_of(module.run).regions)


TRACING = """
def trace(frame, event, arg):
    is_known_gap = event == "line" and sys.version_info < (3, 12)
    if frame.f_code.co_name != "callee" and not is_known_gap:
        notes.append((frame.f_code.co_name, event, frame.f_lineno))
    return trace
def callee():
    sys.settrace(None)
    if turns[0] < 14 and now_and_then():
        for frame in ours(sys._getframe(1)):
            frame.f_trace = trace
        sys.settrace(trace)
chosen = [callee]
"""


@needs_llvmlite
@pytest.mark.parametrize("place", ["own frame", "inlined"])
@isolated
def test_a_tracer_that_a_callee_starts_sees_the_programs_frames_and_no_others(place):
    sources = SETUP, WORK, TRACING, RUN.format(place=PLACES[place])
    plain, module = load(*sources), compiled("O1", *sources)
    for each in (plain, module):
        each.turns[0] = 14
    compare(plain, module)
    for each in (plain, module):
        each.turns[0] = 0
    compare(plain, module)
    assert plain.notes
    assert_calls_out(module.run)


ODD = """
import collections, datetime, decimal, fractions, io, pathlib, re, sys, threading, weakref
D, log = decimal.Decimal, []
class Meta(type):
    def __call__(cls, *args, **named): return cls.__name__, args, named
class Made(metaclass=Meta): pass
class Odd(D):
    def scaled(self): return super().scaleb(2), super().real
class Noisy:
    def __init__(self, n): self.n = n
    def __del__(self): log.append((self.n, sys._getframe(1).f_lineno))
class Loud(D):
    def __del__(self): log.append(int(self))
    def __index__(self): return int(self)
class Row(collections.deque):
    def __del__(self): log.append("row")
class Slot(threading.local):
    n = property(None, slice)
    def __del__(self): log.append("slot")
def lines(x): return io.StringIO("a\\nb\\n" * (x % 3))
def guarded(x):
    try: yield x; yield -x
    finally: log.append(x)
local, lock, DAY = threading.local(), threading.RLock(), datetime.date(2020, 2, 27)
"""

# Each fails on some passes, where it can, so that its error is compared too.
INSTRUCTIONS = {
    "call": "r = re.Pattern.match(re.compile('a+'), 'aab' if x % 5 else x).span()",
    "call with keywords": "r = datetime.time(1, minute=x * 5), Made(x, k=x)",
    "starred call": "r = datetime.time(*(x * 2, 1), **{'second': x}), D(*[x]), Made(*lines(x))",
    "attribute": "r = (D(x) if x % 5 else DAY).imag",
    "method": "r = D(x).sqrt(), DAY.replace(day=x).isoformat()",
    "super": "r = Odd(x).scaled()",
    "stored attribute": "local.n = x; r = local.n",
    "deleted attribute": "x % 3 and setattr(local, 'm', 1); del local.m; r = 0",
    "with": "with lock, decimal.localcontext(prec=x % 4 + 1), lines(x) as file: r = D(1) / 3, file.read()",
    "import": "import json; from os import sep; r = json.__name__, sep",
    "operator": "r = D(7) / D(x % 4); r += 1; r = -r, DAY + datetime.timedelta(x)",
    "comparison": "r = D(x) < (D(5) if x % 5 else DAY), D(x) == 3, x in collections.deque([D(3)])",
    "truth": "r = not D(x % 2), D(x % 3) or 'zero', D(x % 3) and 'some', 1 if D(x % 4) else 2",
    "format": "r = f'{D(x):.2f} {DAY!r:>30} {DAY} {DAY:%Y} {D(x):{x}q}' if x % 7 == 0 else f'{D(x)!s} {DAY:%d}'",
    "item": "m = re.match('(a)(b)', 'ab'); w = collections.OrderedDict(); w[D(x)] = 1; r = m[x % 4]; del w[D(x)]",
    "slice": "v = memoryview(bytearray(b'abcdef')).cast('c'); v[1:3] = v[x % 7 : x % 7 + 2]; r = v[:4].tobytes()",
    "display": "r = sorted({D(x), *lines(0), D(1)}), {D(k): k for k in (x, 1)}, [*lines(x)], {D(k) for k in (x,)}",
    "unpacking": "a, b = lines(x); c, *d = lines(x + 1); r = a, b, c, d",
    "loop": "r = [line for line in lines(x)], [m.start() for m in re.finditer('a', 'a' * x)]",
    "eval from C": "a, b = map(eval, ['x', 'DAY']); r = a, b, [*map(eval, ['x'])], sum(map(eval, ['x', 'x']))",
    "eval from C beside a __new__": "r = [*map(eval, ['x'])], fractions.Fraction(x, 3)",
    "starred call that asks for its caller": "r = type(*['Made', (), {}]).__module__",
    "abandoned generator": "for r in guarded(x): break",
    "finaliser": "n = Noisy(x); log.append('kept'); n = None; log.append('gone'); r = D(x)",
    "operands of a call die": "r = Loud(1).fma(Loud(2), third=Loud(3)), Loud(4) < Loud(5), Loud(6) + Loud(7)",
    "operands of a store die": "Row([1, 2])[Loud(1)] = Loud(3); Slot().n = Loud(4); del Row([1])[Loud(0)]; r = 0",
}


@each_mode("O1", "evaluator")
@pytest.mark.parametrize("name", INSTRUCTIONS)
@isolated
def test_an_instruction_without_a_rule_calls_out(mode, name):
    source = f"""
    def step(x):
        {INSTRUCTIONS[name]}
        return r
    def run(n):
        for x in range(n):
            try: log.append(step(x))
            except Exception as error: log.append((repr(error), error.__traceback__.tb_next.tb_lineno))
        return repr(log)
    """
    plain, module = load(ODD, source), compiled(mode, ODD, source)
    for _ in range(3):
        assert module.run(15) == plain.run(15)
    assert_calls_out(module.run)


RECURSION = """
def down(n):
    return len(gc.get_threshold()) + down(n + 1)
def run():
    try: down(0)
    except RecursionError as error:
        return type(error), min(200, len(traceback.extract_tb(error.__traceback__)))
"""


@needs_llvmlite
@isolated
def test_endless_recursion_through_calls_out_raises():
    plain, module = load(SETUP, RECURSION), compiled("O1", SETUP, RECURSION)
    for _ in range(3):
        assert module.run() == plain.run()
    assert_calls_out(module.run)


GREENLETS = """
import greenlet
def inner(x, name):
    half = x / 2
    return greenlet.getcurrent().parent.switch(), half, name, sys._getframe().f_back.f_lineno
def work(name):
    return [inner(x, name) for x in range(30)]
def run():
    workers = [greenlet.greenlet(work) for _ in range(3)]
    answers = [worker.switch(f"w{n}") for n, worker in enumerate(workers)]
    workers.pop().throw()
    while any(workers):
        turns[0] += 1
        answers += [worker.switch(turns[0]) for worker in workers if worker]
    return answers[1:]
"""


@needs_llvmlite
@pytest.mark.skipif(not importlib.util.find_spec("greenlet"), reason="needs greenlet")
@isolated
def test_greenlets_switch_in_the_midst_of_calls_out():
    plain, module = load(SETUP, GREENLETS), load(SETUP, GREENLETS)
    pijit.compile(module.work, inplace=True, **MODES["O1"])
    for _ in range(3):
        assert module.run() == plain.run()
    assert_calls_out(module.work)
