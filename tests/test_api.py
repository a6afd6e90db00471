"""The public functions."""

import functools
import inspect
import pickle
import sys
import traceback
from types import FunctionType, MethodType
from unittest import mock

import cloudpickle
import pytest

import pijit
from pijit import options
from pijit.reasons import Reason
from tests.harness import SQUARES, assert_ran, compiled, isolated, load, output_of
from tests.modes import MODES, each_mode, needs_llvmlite

O0 = MODES["O0"]

SHAPES = """
import functools
class Shape:
    size = 3
    def method(self, x): return self.size * x + 1
    @staticmethod
    def static(x): return x * x + 1
    @classmethod
    def of_class(cls, x): return cls.size * x + 2
    @property
    def area(self): return self.size * self.size
    @functools.cached_property
    def volume(self): return self.size * self.size * self.size
"""

CALLS = """
def inner(x): return x * 2
def outer(x): return inner(x) + 1
def run(n):
    total = 0
    for i in range(n):
        total += outer(i)
    return total
"""


@pytest.fixture(autouse=True)
def _default_options(monkeypatch):
    monkeypatch.setattr(options, "_configured", {})


def report(function):
    return str(pijit.explain(function))


def mentions(function, reason):
    return all(part in report(function) for part in reason.value[0].split("{}"))


# The forms of `compile`.


@each_mode("evaluator", "O0", "O1")
def test_compile_gives_a_new_function(mode):
    plain = load(SQUARES).run
    code = plain.__code__
    fast = pijit.compile(plain, **MODES[mode])
    assert type(fast) is FunctionType
    assert fast(10) == plain(10) == 285
    assert plain.__code__ is code
    assert_ran(fast, mode)
    assert pijit.stats(plain) == pijit.stats(load(SQUARES).run)


@pytest.mark.parametrize("as_decorator", [False, True])
def test_compile_in_place(as_decorator):
    run = load(SQUARES).run
    assert (pijit.compile(inplace=True, **O0)(run) if as_decorator else pijit.compile(run, inplace=True, **O0)) is run
    assert run(10) == 285
    assert_ran(run, "O0")


@needs_llvmlite
@pytest.mark.parametrize("decorator", ["@pijit.compile", "@pijit.compile()"])
def test_decorator_without_options(decorator):
    run = load(f"import pijit\n{decorator}{SQUARES}").run
    assert run(100_000) == load(SQUARES).run(100_000)
    assert pijit.stats(run).native_regions


def test_decorator_with_options():
    run = load(f"import pijit\n@pijit.compile(force=True, jit_level='O0'){SQUARES}").run
    assert run(10) == 285
    assert_ran(run, "O0")


def test_lambda():
    fast = pijit.compile(lambda x, y=2: x * y + 1, **O0)
    assert (fast(3), fast(3, y=5)) == (7, 16)
    assert_ran(fast, "O0")


def test_bound_method():
    shape = load(SHAPES).Shape()
    fast = pijit.compile(shape.method, **O0)
    assert (type(fast), fast.__self__, fast(2)) == (MethodType, shape, 7)
    assert fast(3) == 10
    assert fast.__func__ is not shape.method.__func__
    assert_ran(fast, "O0")


@pytest.mark.parametrize(("name", "want"), [("static", 5), ("of_class", 8)])
def test_static_and_class_methods(name, want):
    cls = load(SHAPES).Shape
    cls.fast = pijit.compile(vars(cls)[name], **O0)
    assert type(vars(cls)["fast"]) is type(vars(cls)[name])
    assert cls.fast(2) == cls().fast(2) == want
    assert_ran(cls.fast, "O0")


def test_class():
    cls = load(SHAPES).Shape
    assert pijit.compile(cls, **O0) is cls
    for shape in cls(), cls():  # the first calls show the type of `size`
        assert (shape.method(2), shape.static(2), shape.of_class(2), shape.area, shape.volume) == (7, 5, 8, 9, 27)
    for function in cls.method, cls.static, cls.of_class, cls.area.fget, cls.volume.func:
        assert_ran(function, "O0")
    assert pijit.stats(cls).entries == 5


def test_compiling_twice():
    fast = pijit.compile(pijit.compile(load(SQUARES).run, **O0), **O0)
    assert fast(10) == 285
    assert_ran(fast, "O0")


def test_metadata():
    offset = 1

    def plain(a: int, /, b=2, *rest, c: float = 3.0, **more) -> float:
        """Adds."""
        return a + b + c + offset

    plain.extra = "kept"
    fast = pijit.compile(plain, **O0)
    assert fast(1) == 7.0
    names = "name qualname module doc defaults kwdefaults annotations closure".split()
    assert [getattr(fast, f"__{name}__") for name in names] == [getattr(plain, f"__{name}__") for name in names]
    assert fast.extra == "kept"
    assert fast.__globals__ is plain.__globals__
    assert inspect.signature(fast) == inspect.signature(plain)
    assert inspect.getsource(fast) == inspect.getsource(plain)


def test_generators_and_coroutines_stay_what_they_are():
    module = load("def generator(): yield 1\nasync def coroutine(): pass")
    assert inspect.iscoroutinefunction(pijit.compile(module.coroutine, **O0))
    fast = pijit.compile(module.generator, **O0)
    assert inspect.isgeneratorfunction(fast)
    assert list(fast()) == [1]


@pytest.mark.parametrize("call", [pijit.compile, pijit.stats, pijit.explain, pijit.reset])
@pytest.mark.parametrize("value", [3, "run", len, [].append, functools.partial(print), sys], ids=lambda v: type(v))
def test_what_is_not_a_function_is_refused(call, value):
    with pytest.raises(TypeError, match=f"pijit.{call.__name__} takes a Python function, method or class, not "):
        call(value)


def test_the_function_inside_a_cache_is_compiled_in_place():
    cached = functools.lru_cache(maxsize=8)(load(SQUARES).run)
    assert pijit.compile(cached, **O0) is cached
    assert (cached(4), cached(4), cached.cache_info().hits) == (14, 14, 1)
    assert pijit.stats(cached).compiled_runs == 1


@pytest.mark.parametrize("decorate", [property, functools.cached_property, lambda fn: staticmethod(staticmethod(fn))])
def test_other_decorators_are_to_be_swapped(decorate):
    with pytest.raises(TypeError, match="swap the decorators"):
        pijit.compile(decorate(lambda self: 1))


@pytest.mark.parametrize("value", [None, int])
def test_none_and_builtin_classes_are_refused(value):
    with pytest.raises(TypeError, match="takes a Python function, method or class"):
        pijit.compile(value)


# Reports.


def test_stats():
    run = compiled("O0", SQUARES).run
    first, process = pijit.stats(run), pijit.stats()
    assert not any(first)
    assert [run(10) for _ in range(3)] == [285] * 3
    stats = pijit.stats(run)
    assert (stats.compilations, stats.entries, stats.compiled_runs, stats.exits, stats.fallbacks) == (1, 1, 3, 0, 0)
    assert stats.compile_seconds > 0
    assert pijit.stats().compiled_runs == process.compiled_runs + 3
    assert not any(first)
    with pytest.raises(AttributeError):
        stats.exits = 1


def test_closures_of_one_definition_share_entries():
    make = load("def make(k): return lambda x: x * k + 1").make
    double, triple = (pijit.compile(make(k), **O0) for k in (2, 3))
    assert (double(5), triple(5)) == (11, 16)
    assert (pijit.stats(triple).compilations, pijit.stats(triple).compiled_runs) == (1, 2)


@each_mode("O0", "O1")
@pytest.mark.parametrize("everything", [False, True])
@isolated
def test_reset(mode, everything):
    run, other = compiled(mode, SQUARES).run, compiled("O0", SQUARES).run
    assert run(10) == other(10) == 285
    before = pijit.stats(run)
    pijit.reset(None if everything else run)
    assert pijit.stats(run) == before._replace(entries=0)
    assert pijit.stats(other).entries == (not everything)
    assert run(10) == 285
    assert (pijit.stats(run).compilations, pijit.stats(run).compiled_runs) == (2, 2)


@each_mode("O0", "O1")
@isolated
def test_reset_while_the_function_runs(mode):
    run = compiled(mode, "import pijit", SQUARES.replace("i * i", "i * i if i != 5 else pijit.reset() or 25")).run
    assert run(10) == run(10) == 285


def test_a_function_that_gains_nothing_gets_its_code_back():
    plain = load("def run(x): return x").run
    fast = pijit.compile(plain)
    assert fast.__code__ is not plain.__code__
    assert [fast(i) for i in range(2000)] == list(range(2000))
    assert fast.__code__ is plain.__code__
    assert mentions(fast, Reason.NO_GAIN)


@needs_llvmlite
@isolated
def test_a_long_function_compiles_in_bounded_time():
    assert compiled("O1", f"def run(x): {'x = x * x % 7; ' * 2000}return x").run(1) == 1


# Other processes.


def test_import_is_light():
    assert output_of("import sys, pijit; print({'numpy', 'llvmlite', 'bytecode'} & set(sys.modules))") == "set()"


def test_without_llvmlite():
    check = "run = pijit.compile(run, force=True); print(run(10), *pijit.stats(run)[-2:])"
    assert output_of("import sys; sys.modules['llvmlite'] = None; import pijit", SQUARES, check) == "285 1 0"


@each_mode("O0", "O1")
@isolated
def test_pickle_by_name(mode):
    module = sys.modules["sample"] = compiled(mode, SQUARES)
    assert module.run(10) == 285
    assert pickle.loads(pickle.dumps(module.run)) is module.run


@each_mode("O0", "O1")
@isolated
def test_cloudpickle_by_value(mode):
    run = compiled(mode, CALLS).run
    cold = cloudpickle.dumps(run)
    assert run(10) == 100
    assert_ran(run, mode)
    warm = cloudpickle.dumps(run)
    assert pickle.loads(cold)(10) == pickle.loads(warm)(10) == 100
    assert output_of(f"import pickle; print(pickle.loads({warm!r})(10))") == "100"


@each_mode("O0", "O1")
def test_a_cloudpickled_function_arms_again_with_its_options(mode):
    run = compiled(mode, CALLS, max_inline_depth=1).run
    report = (
        "print(run(10), run(10), pijit.stats(run).compilations > 0, registry.armed_of(run).options.max_inline_depth)"
    )
    load_it = f"import pickle, pijit; from pijit.cache import registry; run = pickle.loads({cloudpickle.dumps(run)!r})"
    assert output_of(load_it, report) == "100 100 True 1"


@needs_llvmlite
def test_a_worker_stops_compiling_copies_that_do_not_repay_it():
    sent = cloudpickle.dumps(pijit.compile(load(SQUARES.replace("run", "brief")).brief))
    compilations = []
    for _ in range(12):
        copy = pickle.loads(sent)
        assert copy(10) == 285
        compilations.append(pijit.stats(copy).compilations)
    assert compilations == [1] * 4 + [0] * 8


@each_mode("O0", "O1")
def test_a_traceback_outlasts_changes_of_its_frames_gates(mode):
    source = """
        def run(n):
            caught = []
            for i in range(n):
                try:
                    1 / (i % 3)
                except ZeroDivisionError as error:
                    caught.append(error)
                print(end="")
            for i in range(n):
                print(end="")
            print(end="")
            return caught + sorted([])
    """

    def places(run):
        return [[(at.lineno, at.colno) for at in traceback.extract_tb(error.__traceback__)] for error in run(3000)]

    for given in {}, {"force": False}:
        assert places(compiled(mode, source, **given).run) == places(load(source).run)


@each_mode("O0", "O1")
@isolated
def test_a_replaced_builtin_is_not_called_by_pijit(mode):
    source = "import os\ndef inner(i): return os.getpid() and i\ndef run(n): return [inner(i) for i in range(n)]"
    warm, cold = compiled(mode, source), compiled(mode, source)
    for _ in range(3):
        warm.run(3)
    assert_ran(warm.run, mode)
    with mock.patch("builtins.reversed") as replacement:
        results = warm.run(3), cold.run(3)
    assert (results, replacement.call_count) == (([0, 1, 2], [0, 1, 2]), 0)
