"""What a program can tell about the objects that compiled code hands on: which they are, their classes and names."""

import pytest

import pijit
from tests.harness import assert_ran, compiled, load, output_of
from tests.modes import MODES, each_mode

ALL_MODES = each_mode("evaluator", "O0", "O1")


def compilations(function):
    return pijit.stats(function).compilations


def answers(mode, source):
    """What the source's `ask` gives. It must be the same whether or not `run` is compiled."""
    module = compiled(mode, source)
    got = module.ask()
    assert got == load(source).ask()
    return module, got


# Each has `put`, which stores an object, and `run`, which gives it back.
PLACES = {
    "global": "def put(x): global X; X = x\ndef run(c): return X",
    "default of get": "def put(x): global X; X = x\ndef run(c): return {c: 1}.get(2, X)",
    "one of two numbers": "def put(x): global X; X = x\ndef run(c):\n y = X if c else c + 0.5\n return y",
    "stored": "class B: pass\nb = B(); b.x = 0.5\ndef put(x): global X; X = x\ndef run(c): b.x = X; return b.x",
    "class attribute": "class C: pass\ndef put(x): C.x = x\ndef run(c): return C.x",
    "module attribute": "import types\nm = types.ModuleType('m')\ndef put(x): m.x = x\ndef run(c): return m.x",
    "default": "def f(x=0): return x\ndef put(x): f.__defaults__ = (x,)\ndef run(c): return f()",
    "cell": "def make():\n x = 0\n def put(y):\n  nonlocal x; x = y\n return put, lambda c: x\nput, run = make()",
    "item of a list": "T = [0]\ndef put(x): T[0] = x\ndef run(c): return T[0]",
    "item of a tuple": "def put(x): global T; T = (x,)\ndef run(c): return T[0]",
    "item of a dict": "T = {}\ndef put(x): T['k'] = x\ndef run(c): return T['k']",
    "beside its equal": "def put(x): global X, Y; X, Y = x, eval(repr(x))\ndef run(c): return (Y, X)[1]",
}
ASK_FOR_EACH = """
def ask():
    found = []
    for _ in range(3):
        put(x := {})
        found.append(run(1) is x)
    return found
"""
MAKERS = ["'_'.join('ab')", "float('1e10')", "int('1000')", "int('9' * 30)", "tuple([1.5, 2])"]


@ALL_MODES
@pytest.mark.parametrize("place", PLACES)
def test_an_equal_object_is_not_the_same_one(place, mode):
    for maker in MAKERS:
        module, got = answers(mode, PLACES[place] + ASK_FOR_EACH.format(maker))
        assert got == [True] * 3, maker
        if (place, mode) not in (("default of get", "O0"), ("default of get", "evaluator")):
            assert_ran(module.run, mode)


GETTERS = {
    "__getattr__": "class C:\n def __getattr__(self, name): return fail()\ndef run(c): return c.colour",
    "method": "class C:\n def __getattr__(self, name): return fail()\ndef run(c): return c.colour()",
    "property": "class C:\n colour = property(lambda self: fail())\ndef run(c): return c.colour",
    "getattr": "class C:\n colour = property(lambda self: fail())\ndef run(c): return getattr(c, 'colour')",
    "descriptor": "class D:\n def __get__(self, *_): return fail()\nclass C: colour = D()\ndef run(c): return c.colour",
}
ASK_FOR_ERROR = """
error = None
def fail():
    if error is not None:
        raise error
    return int
def ask():
    global error
    run(c := C())
    found = []
    for error in (AttributeError("no"), AttributeError("no", name=None), AttributeError("no", obj=1)):
        try:
            run(c)
        except AttributeError:
            found.append((error.name, error.obj is c))
    return found
"""


@ALL_MODES
@pytest.mark.parametrize("getter", GETTERS)
def test_an_attribute_error_says_what_was_asked_for(getter, mode):
    module = compiled(mode, GETTERS[getter], ASK_FOR_ERROR)
    assert module.ask() == [("colour", True), (None, False), (None, False)]
    if getter in ("property", "getattr") or (mode == "O1" and getter != "method"):
        assert_ran(module.run, mode)


@ALL_MODES
@pytest.mark.parametrize("ending", ["iterator", "(id(0), iterator)[1]"], ids=["returned", "at an exit"])
def test_an_exhausted_iterator_keeps_its_class(ending, mode):
    source = f"""
        import array, numpy
        class Text(str): pass
        def run(items, make):
            iterator = make(items)
            for _ in iterator:
                pass
            return {ending}
        def ask():
            return [(type(it := run(ITEMS, MAKE)), next(it, None)) for _ in range(2)]
    """
    forward = "array.array('i',[1]) numpy.ones(1) 'a' 'é' Text('é') b'a' bytearray(1) [1] (1,)".split()
    for make, items in [*(("iter", each) for each in forward), *(("reversed", each) for each in ("[1]", "'é'"))]:
        module, _ = answers(mode, source.replace("ITEMS", items).replace("MAKE", make))
        assert compilations(module.run)


@ALL_MODES
@pytest.mark.parametrize("steps", range(4))
@pytest.mark.parametrize("callee", ["first", "handlers[0]"])
def test_a_generator_has_its_functions_names(callee, steps, mode):
    source = f"""
        def make():
            def wrapper():
                yield 1
                yield 2
            return wrapper
        first = make()
        def run(handlers):
            generator = {callee}()
            {"next(generator, 0); " * steps}return generator
        def ask():
            found = []
            for name in "abc":
                first.__name__, first.__qualname__ = name, name.upper()
                found.append((run([first]).__name__, run([first]).__qualname__))
            return found
    """
    module, got = answers(mode, source)
    assert got == [("a", "A"), ("b", "B"), ("c", "C")]
    assert compilations(module.run)


@ALL_MODES
@pytest.mark.parametrize(
    "nan",
    ["complex(1.0, x - x)", "complex(x - x, 1.0)", "complex(1.0, x - x) if x else 1", "numpy.float64(x) * numpy.nan"],
)
def test_a_computed_nan_is_one_object(nan, mode):
    source = f"""
        import numpy
        def run(x):
            z = {nan}
            pair = [z, z]
            return pair[0] is pair[1], z in [z], len({{z, z}})
        def ask():
            return run(float("inf"))
    """
    module, got = answers(mode, source)
    assert got == (True, True, 1)
    assert compilations(module.run)


LOOKING_UP = """
import inspect, logging, sys, traceback, tracemalloc, warnings
import pijit

async def task(): pass
def origin():
    coroutine = task()
    coroutine.close()
    return [name for _, _, name in coroutine.cr_origin]
def allocated():
    tracemalloc.start(5)
    block = bytearray(9999)
    found = [frame.lineno for frame in tracemalloc.get_object_traceback(block)]
    tracemalloc.stop()
    return found
def warned():
    with warnings.catch_warnings(record=True, action="always") as caught:
        for level in range(1, 5):
            warnings.warn("x", stacklevel=level)
    return [each.lineno for each in caught]
def names(): return [sys._getframe(depth).f_code.co_name for depth in range(5)]
def extracted(): return [frame.name for frame in traceback.extract_stack(limit=5)]
def inspected(): return [frame.function for frame in inspect.stack()[:5]]
def current(): return [each.f_code.co_name for each, _ in traceback.walk_stack(*sys._current_frames().values())][:5]

class Box:
    def __init__(self, look): self.seen = inner(look)
def inner(look):
    sys.setprofile(None)  # a break
    return look()
def called(look): return inner(look)
def constructed(look): return Box(look).seen
def mapped(look): return list(map(inner, [look, look]))
def generated(look): return list(inner(look) for _ in range(2))
def ask(function, look): return function(look)

for look in (allocated, warned, names, extracted, inspected, current, origin):
    sys.set_coroutine_origin_tracking_depth(5 * (look is origin))
    for function in (called, constructed, mapped, generated):
        fast = pijit.compile(function, force=True, compile_with_try=False, jit_level=LEVEL)
        want, got = (ask(each, look) for each in (function, fast))
        assert want == got, (look, function, want, got)
        assert pijit.stats(fast).compilations
"""


@each_mode("O0", "O1")
def test_the_stack_shows_none_of_pijit_above_rebuilt_frames(mode):
    assert output_of(f"LEVEL = {mode!r}", LOOKING_UP) == ""


@ALL_MODES
def test_the_truth_of_a_big_integer_forks_once(mode):
    source = """
        def run(a, b):
            return (1 if a else 2), (not b or 3), (a and b)
        def ask():
            return run(10**30, 10**40)
    """
    assert_ran(answers(mode, source)[0].run, mode)


@ALL_MODES
def test_constants_are_not_squared_without_end_on_a_path_that_never_runs(mode):
    source = "def run(c):\n x = 3\n if c:\n" + "  x *= x\n" * 40 + " return x\ndef ask(): return run(False)"
    assert_ran(answers(mode, source)[0].run, mode)


@each_mode("O0", "O1")
def test_an_exception_in_reduce_releases_its_arguments_as_cpython_does(mode):
    source = """
        import functools
        log = []
        class Noisy:
            def __init__(self, n): self.n = n
            def __del__(self): log.append(self.n)
        def combine(a, b):
            if b.n == 2:
                del a, b
                raise ValueError
            return Noisy(a.n + 10)
        def run():
            try:
                functools.reduce(combine, map(Noisy, range(5)))
            except ValueError:
                return log
        def ask():
            return run()
    """
    module, got = answers(mode, source)
    assert got == [0, 1, 2, 10]
    assert compilations(module.run)


@each_mode("O1")
def test_bisect_asks_a_declining_comparison_as_often_as_cpython_does(mode):
    source = """
        import bisect
        log = []
        class Declining:
            def __init__(self, n): self.n = n
            def __lt__(self, other): return log.append("<") or NotImplemented
            def __gt__(self, other): return log.append(">") or self.n > other.n
        def run(items, item):
            return bisect.bisect_left(items, item), bisect.bisect(items, item, 1)
        def ask():
            return [run([*map(Declining, range(8))], Declining(3)) for _ in range(3)], log
    """
    assert compilations(answers(mode, source)[0].run)


@each_mode("O1")
def test_the_graphs_of_pprint_are_well_formed(mode):
    """A guard on one way to a join lets that way's checkpoint unbox a dead variable, which then needs a parameter."""
    source = f"""
        import pijit
        pijit.install_import_hook("pprint", **{MODES[mode]})
        import pprint
        values = [2, 2.0, 2j, "", [], [1, 2], (), (1,), (1, 2), {{}}, {{1: 2}}, b"ab", True, None, ..., bytearray(b"g")]
        answers = {{(pprint.isrecursive(value), pprint.isreadable(value)) for value in values * 3}}
        print(answers, pijit.stats(pprint.PrettyPrinter._safe_repr).native_runs > 0)
    """
    assert output_of(source) == "{(False, True)} True"


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("step", ["o.G = i; total += G", "G = i; total += o.G", "total += h(); o.h = other"])
def test_a_field_is_a_global_where_an_instance_has_the_modules_dict(step, mode):
    source = f"""
        class Space: pass
        def h(): return 1
        def other(): return 2
        G, usual, shared = 100, Space(), Space()
        usual.G, usual.h, shared.__dict__ = 7, h, globals()
        def run(o):
            {"global G" if step.startswith("G") else ""}
            total = 0
            for i in range(50):
                {step}
            return total
        def ask():
            return [run(o) for o in (usual, usual, shared, shared, usual)]
    """
    assert pijit.stats(answers(mode, source)[0].run).compiled_runs
