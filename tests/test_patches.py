"""A rule belongs to the real function, whenever and however its name was patched."""

import re
from pathlib import Path

import numpy
import pytest

import pijit
from pijit.arrays.originals import is_numpys, np
from pijit.runtime.own_builtins import ALWAYS_BORROWED, BORROWED_BY_IMPORT
from tests.harness import output_of
from tests.modes import each_mode

# Every function of these modules is replaced by a spy, except those for which the compiler is known to wait.
SPYING = """
import builtins, importlib, sys, numpy
calls, spies, real = [], {}, {}

def spy_on(module, name, function):
    def spy(*args, **keywords):
        if sys._getframe(1).f_globals is not globals():
            calls.append((module.__name__, name, sys._getframe(1).f_code.co_filename))
        return function(*args, **keywords)
    spies[id(spy)], real[module, name] = spy, function
    setattr(module, name, spy)

def patch(but):
    names = "array bisect cmath collections functools heapq itertools math operator struct".split()
    for module in [*map(importlib.import_module, names), numpy, numpy.linalg]:
        for name, value in vars(module).copy().items():
            is_class_of_numpy = isinstance(value, type) and module.__name__.startswith("numpy")
            is_public = name[0] != "_" and name in vars(module).get("__all__", [name])
            if callable(value) and is_public and not is_class_of_numpy and (module.__name__, name) not in but:
                spy_on(module, name, value)
"""
WORK = """
import heapq, itertools, math, operator
def work(n, a):
    total, heap = 0, []
    for i, (x, y) in enumerate(itertools.pairwise(range(n))):
        total += math.floor(i / 3) + operator.add(x, y) + a.sum() + (a * 2.5)[1]
        heapq.heappush(heap, -i)
    return total, heap
"""


def borrowed():
    tables = [ALWAYS_BORROWED, {"numpy": "issubdtype"}, *BORROWED_BY_IMPORT.values()]
    return {(module, name) for table in tables for module, names in table.items() for name in names.split()}


@each_mode("O0", "O1")
@pytest.mark.parametrize("is_early", [True, False], ids=["before the import", "after it"])
def test_pijit_neither_calls_nor_keeps_a_replacement(is_early, mode, tmp_path):
    steps = ["import pijit", f"patch({borrowed()})"]
    checks = f"""
        before, a = set(sys.modules), numpy.arange(50.0)
        fast = pijit.compile(work, force=True, compile_with_try=False, jit_level={mode!r})
        got = fast(9, a)
        assert pijit.stats(fast).compilations, pijit.explain(fast)
        want = work(9, a)
        assert got == want
        assert {{call for call in calls if call[2] != "<string>"}} == set(), set(calls)
        loaded = [(name, vars(sys.modules[name])) for name in set(sys.modules) - before]
        kept = [(name, key) for name, names in loaded for key, value in names.items() if id(value) in spies]
        assert not kept, kept

        for (module, name), function in real.items():
            setattr(module, name, function)
        again = pijit.compile(work, force=True, compile_with_try=False, jit_level={mode!r})
        pijit.reset()
        assert again(9, a) == want
        print(pijit.stats(again).native_runs > 0)
    """
    output = output_of(SPYING, WORK, *(steps[::-1] if is_early else steps), checks, PIJIT_CACHE_DIR=str(tmp_path))
    assert output == str(mode == "O1")


REPLACEMENTS = {
    "Python functions": "lambda *args: 7, lambda a: 1.0, lambda *args: None, lambda a: 2",
    "mocks": "*(mock.Mock(return_value=value) for value in (7, 1.0, None, 2))",
    "other C functions": "math.ceil, numpy.max, list.append, numpy.negative",
}


@each_mode("O0", "O1")
@pytest.mark.parametrize("replacements", REPLACEMENTS)
def test_a_replacement_does_not_get_the_rule(replacements, mode):
    source = f"""
        import heapq, math, numpy, random
        from unittest import mock
        def work(n, a):
            total, heap = 0, []
            for i in range(n):
                total += math.floor(i / 3) + numpy.sum(a) + numpy.sum(numpy.sqrt(a) + a)
                heapq.heappush(heap, -i)
            return total, heap
        a, kept = numpy.arange(9.0), (math.floor, numpy.sum, heapq.heappush, numpy.sqrt)
        new = math.floor, numpy.sum, heapq.heappush, numpy.sqrt = [{REPLACEMENTS[replacements]}]
        import pijit
        fast = pijit.compile(work, force=True, compile_with_try=False, jit_level={mode!r})
        assert fast(9, a) == work(9, a) and pijit.stats(fast).compilations
        assert [getattr(each, "call_count", count) for each, count in zip(new, (18, 36, 18, 18))] == [18, 36, 18, 18]
        math.floor, numpy.sum, heapq.heappush, numpy.sqrt = kept
        pijit.reset()
        assert fast(9, a) == work(9, a)
        print(pijit.stats(fast).native_runs > 0)
    """
    assert output_of(source) == str(mode == "O1")


@each_mode("O0", "O1")
def test_numpys_own_code_sees_a_patch(mode):
    source = f"""
        import numpy, pijit
        def work(a): return numpy.sum(a)
        fast = pijit.compile(work, force=True, compile_with_try=False, jit_level={mode!r})
        a, add = numpy.arange(1.0, 5), numpy.add
        found = []
        for numpy.add in (add, numpy.multiply) * 3:
            found.append(float(fast(a)))
        print(found, pijit.stats(fast).compiled_runs > 0)
    """
    assert output_of(source) == f"{[10.0, 24.0] * 3} True"


@pytest.mark.parametrize("target", ["builtins.abs", "builtins.round", "itertools.chain", "math.floor"])
def test_the_compiler_waits_while_other_code_would_meet_a_replacement(target):
    source = f"""
        import builtins, itertools, math, sys
        sys.modules.pop("random", None)
        def work(x): return abs(x) + round(x) + math.floor(x) + len(list(itertools.chain([x])))
        calls, real, {target} = [], {target}, lambda x: calls.append(x) or real(x)
        import pijit
        fast = pijit.compile(work, force=True, compile_with_try=False, jit_level="O0")
        calls.clear()
        print(fast(-1.5), len(calls), pijit.stats(fast).compilations)
        {target} = real
        print({{fast(-1.5) for _ in range(2000)}}, len(calls), pijit.stats(fast).compilations > 0)
    """
    assert output_of(source) == "-1.5 1 0\n{-1.5} 1 True"


@each_mode("O0", "O1")
def test_the_compiler_does_not_count_with_a_patched_counter(mode):
    source = f"""
        import collections, numpy, pijit
        def work(a, n):
            for i in range(n):
                a = a * i + a
            return a.tolist()
        fast = pijit.compile(work, force=True, compile_with_try=False, jit_level={mode!r})
        collections.Counter.__missing__ = lambda self, key: 5
        collections.Counter.update = lambda self, *args: None
        print(fast(numpy.ones(40), 4) == [24.0] * 40, pijit.stats(fast).compiled_runs > 0)
    """
    assert output_of(source) == "True True"


@each_mode("O0", "O1")
def test_running_code_calls_no_replaced_builtin(mode):
    source = f"""
        import builtins, os, sys, pijit
        def numbers(n): yield from (n, n)
        def inner(i): return os.getpid() and i
        def work(n): return [inner(i) for i in numbers(n)]
        fast = pijit.compile(work, force=True, compile_with_try=False, jit_level={mode!r})
        for _ in range(3): fast(3)
        calls, real = [], vars(builtins).copy()
        def spy(function):
            return lambda *args, **named: calls.append((function, sys._getframe(1))) or function(*args, **named)
        spies = {{name: spy(value) for name, value in real.items() if type(value) is type(len)}}
        namespace = vars(builtins)
        namespace.update(spies)
        got = fast(3)
        namespace.update(real)
        print(got, calls, pijit.stats(fast).compilations > 0)
    """
    assert output_of(source) == "[3, 3] [] True"


def test_without_a_patch_the_originals_are_numpys_public_functions():
    for module, originals in ((numpy, np), (numpy.linalg, np.linalg)):
        public = {name: value for name, value in vars(module).items() if name in module.__all__ and is_numpys(value)}
        assert len(public) > 30
        assert [name for name, value in public.items() if getattr(originals, name) is not value] == []


def test_pijit_takes_no_function_from_a_module_that_programs_patch():
    """It would get the replacement. `cpython/originals.py` and `arrays/originals.py` give the real ones.

    Gradients are exempt: they stand in for the program's own operations, and their rules are keyed on the originals.
    """
    names = "array|bisect|cmath|collections|functools|heapq|itertools|math|operator|struct|numpy"
    pattern, root = re.compile(rf"^ *(import|from) ({names})( |$)", re.MULTILINE), Path(pijit.__file__).parent
    found = {str(path.relative_to(root)) for path in root.rglob("*.py") if pattern.search(path.read_text())}
    assert {path for path in found if not path.startswith("gradients/")} == {
        "cpython/originals.py",
        "arrays/originals.py",
    }


@each_mode("O0", "O1")
def test_mocks_of_files_and_hashes_are_not_called(mode, tmp_path):
    """With a constant hash, one function would get another's machine code."""
    targets = "builtins.open os.getpid os.mkdir os.replace os.stat os.uname os.path.join pathlib.Path.mkdir"
    source = f"""
        import contextlib, pijit
        from unittest import mock
        def compiled(body):
            return pijit.compile(eval(f"lambda x: {{body}}"), force=True, compile_with_try=False, jit_level={mode!r})
        compiled("x + 1")(5)
        with contextlib.ExitStack() as stack:
            names = "{targets} tempfile.mkstemp hashlib.sha256 hashlib.blake2b".split()
            mocks = {{name: stack.enter_context(mock.patch(name)) for name in names}}
            results = compiled("x * 3")(5), compiled("x - 9")(5)
        print(results, [name for name in names if mocks[name].called], pijit.stats().compiled_runs)
    """
    assert output_of(source, PIJIT_CACHE_DIR=str(tmp_path / "new" / "cache")) == "(15, -4) [] 3"
    assert len(list(tmp_path.glob("new/cache/*"))) >= 3 * (mode == "O1")


@each_mode("O0", "O1")
def test_a_program_that_refuses_all_imports_for_a_while(mode):
    source = f"""
        import pijit
        from unittest import mock
        fast = pijit.compile(lambda n: sum(range(n)) + 1, force=True, jit_level={mode!r})
        with mock.patch("builtins.__import__", side_effect=ImportError):
            first = fast(5)
        print(first, {{fast(5) for _ in range(5000)}}, pijit.stats(fast).compiled_runs > 0)
    """
    assert output_of(source) == "11 {11} True"
