"""The instructions that no builtin stands for call out to a copy of themselves, and the region goes on."""

import sys
from unittest import mock

import pytest

import pijit
from pijit.runtime import landing
from pijit.runtime.tickets import EXIT_NUMBER, INNERMOST
from tests.harness import compiled, isolated, load
from tests.modes import MODES, needs_llvmlite

SETUP = """
import functools, sys, traceback, types
log, SPARE = [], 0
def places(error): return repr(error), [(f.name, f.lineno, f.colno) for f in traceback.extract_tb(error.__traceback__)]
describe = functools.lru_cache(0)(places)  # which the region calls out to
def named(**keywords): return keywords
def proxy(x): return types.MappingProxyType({"a": x, "b": 2}) if x % 4 else None
class Shy(type):
    def __instancecheck__(cls, value): return log.append(sys._getframe(1).f_lineno) or value % 3 > 0
class Any(metaclass=Shy): pass
class Odd:
    __enter__ = staticmethod(lambda: log.append(sys._getframe(1).f_lineno))
    __exit__ = functools.partial(lambda cls, error, trace: log.append(cls))
ERRORS = [ZeroDivisionError, (KeyError, ArithmeticError), KeyError, None]
"""

# Most fail on some passes, so that their errors are compared too.
INSTRUCTIONS = {
    "from import": "from os import sep\nif x % 4 == 0: from os import absent\nr = sep",
    "merged mapping": "r = {'c': 1, **proxy(x)}",
    "merged keywords": "r = named(**({'a': 1} if x == 5 else {}), **proxy(x))",
    "class pattern": "match x:\n case Any(real=r): pass\n case _: r = None",
    "mapping pattern": "match proxy(x):\n case {'a': 1 | 2 as r}: pass\n case _: r = None",
    "computed except clause": "try: 1 / 0\nexcept [*ERRORS][x % 4] as error: r = repr(error)",
    "odd context manager": "with Odd() if x % 4 else x: r = x",
    "annotated function": "def f(a: int = x, *, b=2) -> str: return a, b, x\nr = f(), f.__annotations__, f.__module__",
    "class": "class C(*[object if x % 4 else bool]): log.append(x)\nr = C",
    "undefined global": "r = absent if x % 2 else missing(x)",
}
if sys.version_info >= (3, 12):
    INSTRUCTIONS["type parameters"] = "def f[T: int, *U](): pass\ntype A = x\nr = f.__type_params__, A.__module__"
if sys.version_info >= (3, 14):
    INSTRUCTIONS["template"] = "r = t'a{x}b{x!r:>3}'"


def breaks_in(landed):
    exits = [call.args[1][call.args[0][INNERMOST][EXIT_NUMBER]] for call in landed.call_args_list]
    return [exit.fallback for exit in exits if exit.planned]


def assert_goes_on(source):
    """Compare with plain code until compiling has settled. The last round is native, and meets no break."""
    plain, module = load(SETUP, source), compiled("O1", SETUP, source)
    for _ in range(8):
        before = pijit.stats(module.run).native_runs
        with mock.patch.object(landing, "prepare", wraps=landing.prepare) as landed:
            assert repr(module.run(8)) == repr(plain.run(8))
        assert module.log == plain.log
    assert pijit.stats(module.run).native_runs > before
    assert breaks_in(landed) == []


@needs_llvmlite
@pytest.mark.parametrize("name", INSTRUCTIONS)
@isolated
def test_the_region_goes_on(name):
    body = INSTRUCTIONS[name].replace("\n", "\n        ")
    source = f"""
    def step(x):
        {body}
        return r
    def run(n):
        results = []
        for x in range(n):
            try: results.append(step(x))
            except Exception as error: results.append(describe(error))
        return results
    """
    assert_goes_on(source)


COMING_AND_GOING = """
def run(n):
    global SPARE
    results = []
    for x in range(n):
        if x % 3: SPARE = x
        try: results.append(SPARE); del SPARE
        except NameError as error: results.append((error.args, error.name))
    return results
"""


@needs_llvmlite
@isolated
def test_a_global_is_defined_and_deleted():
    assert_goes_on(COMING_AND_GOING)


IN_A_MODULE = """
for x in range(300):
    try: total += 1 // (x % 3)
    except ZeroDivisionError as error: seen += [error.args]
"""


@needs_llvmlite
@isolated
def test_a_module_names_an_exception_in_a_loop():
    want, got = ({"total": 0, "seen": []} for _ in range(2))
    exec(IN_A_MODULE, want)
    with pijit.install_import_hook([], **MODES["O1"]) as hook:
        code, before = hook.arm_code(compile(IN_A_MODULE, "<module>", "exec")), pijit.stats().native_runs
        with mock.patch.object(landing, "prepare", wraps=landing.prepare) as landed:
            exec(code, got)
    assert got == want
    assert pijit.stats().native_runs > before
    assert len(breaks_in(landed)) < 10
