"""A changed copy of armed code, as `code.replace` makes it, is the function's new original."""

import gc
import pickle
import sys
import traceback
import types

import cloudpickle
import pytest

import pijit
from tests.harness import assert_ran, compiled, isolated, load, runs, write_files
from tests.modes import MODES, each_mode

SOURCE = """
LOW, HIGH = 1, 2

def run(n, divisor=1):
    def inner(i):
        return i * 1000
    total = 0
    for i in range(n):
        total += (inner(i) + 700 + LOW) // divisor
    return total
"""


def swapped(items, old, new):
    return tuple(new if type(item) is type(old) and item == old else item for item in items)


def with_other_inner(code):
    inner = next(value for value in code.co_consts if type(value) is types.CodeType)
    changed = inner.replace(co_consts=swapped(inner.co_consts, 1000, 2000))
    return code.replace(co_consts=swapped(code.co_consts, inner, changed))


CHANGES = {
    "nothing": lambda code: code.replace(),
    "name": lambda code: code.replace(co_name="other"),
    "filename": lambda code: code.replace(co_filename="<other>"),
    "line": lambda code: code.replace(co_firstlineno=100),
    "constant": lambda code: code.replace(co_consts=swapped(code.co_consts, 700, 900)),
    "global": lambda code: code.replace(co_names=swapped(code.co_names, "LOW", "HIGH")),
    "variable": lambda code: code.replace(co_varnames=swapped(code.co_varnames, "total", "result")),
    "inner code": with_other_inner,
}


def behaviour(function):
    value = function(50)
    with pytest.raises(ZeroDivisionError) as caught:
        function(50, 0)
    frame, line = list(traceback.walk_tb(caught.tb))[-1]
    return value, frame.f_code.co_name, frame.f_code.co_filename, line, sorted(frame.f_locals)


def plainly(change):
    function = load(SOURCE).run
    function.__code__ = change(function.__code__)
    return behaviour(function)


@each_mode("O0", "O1")
@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_compiled_in_its_turn(mode, has_run, change):
    function = compiled(mode, SOURCE).run
    if has_run:
        function(50)
    function.__code__ = CHANGES[change](function.__code__)
    before = runs(function, mode)
    assert behaviour(function) == plainly(CHANGES[change])
    assert runs(function, mode) > before
    pijit.reset(function)
    assert behaviour(function) == plainly(CHANGES[change])


@each_mode("O0", "O1")
def test_a_copy_in_a_new_function_leaves_the_first_alone(mode):
    module = compiled(mode, SOURCE)
    want = module.run(50)
    other = types.FunctionType(CHANGES["constant"](module.run.__code__), vars(module), None, (1,))
    assert behaviour(other) == plainly(CHANGES["constant"])
    other = pijit.compile(other, **MODES[mode])
    assert (other(50), module.run(50)) == (want + 50 * 200, want)
    assert_ran(other, mode)


@each_mode("O0", "O1")
def test_a_compiled_caller_sees_the_change(mode):
    module = compiled(mode, SOURCE, "callee = run\ndef run(n):\n    return callee(n) + callee(n)")
    pijit.compile(module.callee, inplace=True, **MODES[mode])
    want, kept = module.run(50), module.callee.__code__
    module.callee.__code__ = CHANGES["constant"](kept)
    assert [module.run(50) for _ in range(3)] == [want + 100 * 200] * 3
    module.callee.__code__ = kept
    assert module.run(50) == want
    assert_ran(module.run, mode)


@each_mode("O0", "O1")
@pytest.mark.parametrize("extra", [(), ("one more",)])
@isolated
def test_constants_may_be_replaced_wholesale(mode, extra):
    constants = swapped(load(SOURCE).run.__code__.co_consts, 700, 900) + extra
    function = compiled(mode, SOURCE).run
    want = function(50) + 50 * 200
    function.__code__ = function.__code__.replace(co_consts=constants)
    assert function(50) == want
    function = pijit.compile(function, **MODES[mode])
    assert function(50) == want
    assert_ran(function, mode)


def test_code_that_is_changed_as_it_is_unpickled():
    function = pickle.loads(cloudpickle.dumps(compiled("O0", SOURCE).run))
    function.__code__ = CHANGES["constant"](function.__code__)
    assert [function(50) for _ in range(3)] == [plainly(CHANGES["constant"])[0]] * 3


@isolated
def test_changes_made_by_a_hooked_module_last(tmp_path):
    source = """
        import types

        @types.coroutine
        def pause(steps):
            yield steps

        async def task():
            await pause(3)

        def run(times):
            return sum(step for _ in range(times) for step in task().__await__())

        def triple(n):
            return 3000 * n

        code = triple.__code__
        triple.__code__ = code.replace(co_consts=tuple(4000 if c == 3000 else c for c in code.co_consts))
        del code
    """
    write_files(tmp_path, {"scheduler.py": source})
    sys.path.insert(0, str(tmp_path))
    with pijit.install_import_hook("scheduler", **MODES["O0"]):
        import scheduler

        gc.collect()  # the module's own code has the first code of each function
        assert (scheduler.run(100), scheduler.triple(1), scheduler.triple(2)) == (300, 4000, 8000)
        assert_ran(scheduler.triple, "O0")
    assert (scheduler.run(100), scheduler.triple(1)) == (300, 4000)
    assert all(type(value).__module__ == "builtins" for value in scheduler.triple.__code__.co_consts)
