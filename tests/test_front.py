"""A function compiled from its start at O0 has its guards and its specialised body in its own code object."""

import contextlib
import dis
import gc
import inspect
import pickle
import signal
import sys
import threading
import traceback
import types
import weakref
from pathlib import Path
from unittest import mock

import pytest

import pijit
from pijit.codegen.bytecode.region import BytecodeRegion
from pijit.codegen.python_region import PythonRegion
from tests.harness import assert_same, compiled, isolated, load, outcome

BLEND = """
def lerp(a, b, t): return a + (b - a) * t
def scaled(x, by=2): return x * by
def run(a, b, /, t=0.5):
    mixed = lerp(a, b, t)
    return scaled(mixed) / a
"""

LEDGER = """
import signal
import sys
class Account:
    def __init__(self): self.total, self.count = 0, 0
    def fee(self, amount): return 100 // amount
def run(account, amounts):
    seen = 0
    try:
        for amount in amounts:
            account.count += 1
            account.total += account.fee(amount)
            seen += 1
    except ZeroDivisionError:
        return sorted(locals()), seen, sys._getframe().f_lineno
    return seen
"""


def in_front(function, *args):
    """The outcome of a call that must not reach the gate."""
    before = pijit.stats(function)
    with mock.patch.object(BytecodeRegion, "_parameters", autospec=True, side_effect=PythonRegion._parameters) as gates:
        result = outcome(function, *args)
    after = pijit.stats(function)
    assert not any(call.args[0].fits_front for call in gates.call_args_list), "it reached the gate"
    assert any(getattr(after, name) > getattr(before, name) for name in ("compiled_runs", "exits", "guard_misses"))
    return result


def warm(source, *arguments):
    module = compiled("O0", source)
    for _ in range(4):
        for args in arguments:
            module.run(*(args(module) if callable(args) else args))
    return module


def names(function):
    return [(step.opname, step.argrepr) for step in dis.get_instructions(function)]


def test_dis_shows_the_guards_then_the_body_then_the_original():
    run, plain = warm(BLEND, (1.0, 3.0, 0.5)).run, load(BLEND).run
    steps = names(run)
    guard, body = steps.index(("LOAD_ATTR", "__code__")), steps.index(("BINARY_OP", "-"))
    returned = steps.index(("RETURN_VALUE", ""), body)
    assert steps.index(("LOAD_CONST", "<class 'float'>")) < guard < body < returned
    assert not any(name == "CALL" for name, _ in steps[body:returned][:6])
    tail = iter(steps[returned:])
    assert all(step in tail for step in names(plain)[1:])
    assert_same(outcome(plain, 2.0, 4.0, 0.25), in_front(run, 2.0, 4.0, 0.25))


def test_the_code_keeps_the_functions_own_shape():
    module, plain = warm(LEDGER, lambda module: (module.Account(), [1, 2])), load(LEDGER).run
    in_front(module.run, module.Account(), [1, 2])
    assert inspect.signature(module.run) == inspect.signature(plain)
    for name in "varnames nlocals cellvars freevars flags name qualname filename firstlineno".split():
        assert getattr(module.run.__code__, f"co_{name}") == getattr(plain.__code__, f"co_{name}")
    assert hash(module.run.__code__)


@pytest.mark.parametrize("amounts", [[1, 2, 0, 3], [1, 2.5, 4], [5, "text"], []])
def test_an_exit_restores_the_effects_and_the_variables(amounts):
    fast, plain = warm(LEDGER, lambda module: (module.Account(), [1, 2])), load(LEDGER)
    assert_same(outcome(plain.run, plain.Account(), amounts), in_front(fast.run, fast.Account(), amounts))


def test_an_error_has_its_traceback():
    assert_same(outcome(load(BLEND).run, 0.0, 1.0, 0.5), in_front(warm(BLEND, (1.0, 3.0, 0.5)).run, 0.0, 1.0, 0.5))


def test_a_hidden_method_leaves_the_first_argument_in_place():
    def hidden(module):
        account = module.Account()
        account.__dict__["fee"] = abs
        return account, [1, 2]

    fast, plain = warm(LEDGER, lambda module: (module.Account(), [1, 2])), load(LEDGER)
    assert_same(outcome(plain.run, *hidden(plain)), outcome(fast.run, *hidden(fast)))


def test_arguments_are_finalised_in_the_usual_order():
    source = """
        log = []
        class Noisy:
            def __init__(self, name): self.name = name
            def __del__(self): log.append(self.name)
            def size(self): return 1
        def run(first, second): return first.size() + second.size()
        def calls(count):
            for _ in range(count): run(Noisy("first"), Noisy("second"))
            return log
    """
    fast = compiled("O0", source)
    assert fast.calls(6) == load(source).calls(6)
    in_front(fast.run, fast.Noisy(""), fast.Noisy(""))


@isolated
def test_what_a_signal_handler_raises_passes_the_frame_once():
    source = """
        def run(n, big):
            count = 0
            while count < n:
                count += abs(big * count) >= 0
    """
    run = warm(source, (3, 1.5j)).run
    in_front(run, 3, 1.5j)
    signal.signal(signal.SIGALRM, lambda number, frame: sys.exit())
    for delay in range(20):
        with pytest.raises(SystemExit) as caught:
            signal.setitimer(signal.ITIMER_REAL, 0.005 + delay / 10_000)
            run(2**60, 1.5j)
        assert [entry.name for entry in traceback.extract_tb(caught.tb)][1:] == ["run", "<lambda>"]


def test_a_closure_reads_its_own_cells():
    source = "def make(k):\n def run(x): return x * k + 1\n return run\nrun = make(3)"
    run = warm(source, (2,)).run
    other = types.FunctionType(run.__code__, run.__globals__, closure=(types.CellType(5),))
    assert_same(outcome(lambda x: 7, 2), in_front(run, 2))
    assert other(2) == 11


def test_a_miss_swaps_the_code_and_entries_that_alternate_share_one():
    run, kinds = compiled("O0", BLEND).run, [(1.0, 3.0, 0.5), (1, 3, 2)]
    codes = []
    for args in kinds * 20:
        run(*args)
        codes.append(run.__code__)
    assert codes[0] is not codes[1] and all(code is codes[-1] for code in codes[6:])
    for args in kinds:
        assert_same(outcome(load(BLEND).run, *args), in_front(run, *args))


def test_entries_for_two_states_of_the_world_share_one_code_object():
    module = compiled("O0", BLEND + "def rival(x): return -x")
    worlds, codes = {module.scaled: 4.0, module.rival: -2.0}, []
    for _ in range(10):
        for module.scaled, expected in worlds.items():
            assert [module.run(1.0, 3.0, 0.5) for _ in range(2)] == [expected] * 2
            codes.append(module.run.__code__)
    assert all(code is codes[-1] for code in codes[8:])
    for module.scaled, expected in worlds.items():
        assert_same(outcome(lambda *args, result=expected: result, 1.0, 3.0, 0.5), in_front(module.run, 1.0, 3.0, 0.5))


def test_a_harmless_change_swaps_nothing():
    module = warm(LEDGER, lambda module: (module.Account(), [1, 2]))
    code, module.Account.note = module.run.__code__, "a new version of the class"
    assert module.run(module.Account(), [1, 2]) == 2
    in_front(module.run, module.Account(), [1, 2])
    assert module.run.__code__ is code


def test_the_same_code_with_other_globals_misses():
    module = warm("SCALE = 2\ndef get(): return SCALE\ndef run(x): return x * SCALE + get()", (1,))
    in_front(module.run, 1)
    assert types.FunctionType(module.run.__code__, vars(module) | {"SCALE": 10})(1) == 12


def test_a_copy_of_the_code_runs_its_own_constants():
    module = warm("def run(x): return x + 1000", (1,))
    code = module.run.__code__
    changed = code.replace(co_consts=tuple(5000 if value == 1000 else value for value in code.co_consts))
    assert types.FunctionType(changed, vars(module))(1) == 5001
    assert_same(outcome(lambda x: 1001, 1), in_front(module.run, 1))


def test_a_pickled_copy_is_compiled_again():
    cloudpickle = pytest.importorskip("cloudpickle")
    module = warm(LEDGER, lambda module: (module.Account(), [1, 2]))
    in_front(module.run, module.Account(), [1, 2])
    run = pickle.loads(cloudpickle.dumps(pickle.loads(cloudpickle.dumps(module.run))))
    before = pijit.stats().compiled_runs
    assert [run(module.Account(), [1, 2, 4]) for _ in range(4)] == [3] * 4
    assert pijit.stats().compiled_runs > before


@pytest.mark.parametrize("install", [sys.settrace, sys.setprofile])
@isolated
def test_a_tracer_sees_the_original(install):
    def events(run):
        seen = []

        def note(frame, event, arg):
            seen.append((frame.f_code.co_name, event, frame.f_lineno, sorted(frame.f_locals)))
            return note

        install(note)
        run(1.0, 3.0, 0.5)
        install(None)
        return seen

    run = warm(BLEND, *[(1.0, 3.0, 0.5)] * 10).run
    in_front(run, 1.0, 3.0, 0.5)
    assert events(run) == events(load(BLEND).run)
    run(1.0, 3.0, 0.5)
    in_front(run, 1.0, 3.0, 0.5)


@pytest.mark.skipif(not hasattr(sys, "monitoring"), reason="there is no sys.monitoring")
@isolated
def test_a_tool_that_listens_to_this_code_alone_sees_its_lines():
    run, lines = warm(BLEND, (1.0, 3.0, 0.5)).run, []
    in_front(run, 1.0, 3.0, 0.5)
    sys.monitoring.use_tool_id(3, "test")
    sys.monitoring.register_callback(3, sys.monitoring.events.LINE, lambda code, line: lines.append(line))
    sys.monitoring.set_local_events(3, run.__code__, sys.monitoring.events.LINE)
    run(1.0, 3.0, 0.5)
    assert lines == [5, 6]


def test_the_code_keeps_nothing_alive():
    module = warm(LEDGER, lambda module: (module.Account(), [1, 2]))
    in_front(module.run, module.Account(), [1, 2])
    code, held = module.run.__code__, [weakref.ref(each) for each in (module.Account, module.Account.fee, module.run)]
    del module
    gc.collect()
    assert [reference() for reference in held] == [None] * 3
    dis.Bytecode(code).dis()


def test_recursive_code_does_not_hold_itself():
    module = warm("def run(n): return n if n < 2 else run(n - 1) + run(n - 2)", (9,))
    in_front(module.run, 9)
    held = weakref.ref(module.run.__code__)
    del module
    gc.collect()
    assert held() is None


def test_a_dead_callee_is_a_miss():
    module = warm(BLEND, (1.0, 3.0, 0.5))
    module.lerp = None
    with pytest.raises(TypeError, match="not callable"):
        module.run(1.0, 3.0, 0.5)


@isolated
def test_a_frame_goes_on_in_code_that_has_been_swapped():
    source = """
        def run(flags, step):
            count = 0
            while flags[0]:
                count += step
                flags[1] = True
            return count > 0
    """
    run, flags, results = warm(source, ([False, False], 1)).run, [True, False], []
    thread = threading.Thread(target=lambda: results.append(run(flags, 1)))
    thread.start()
    while not flags[1]:
        thread.join(0.001)
    old = weakref.ref(run.__code__)
    pijit.reset(run)
    assert run.__code__ is not old()
    flags[0] = False
    thread.join()
    assert results == [True]


@pytest.mark.parametrize("source", [BLEND, LEDGER])
@isolated
def test_no_state_is_lost_near_the_recursion_limit(source):
    def arguments(module):
        return (0.0, 1.0, 0.5) if source is BLEND else (module.Account(), [1, 0])

    module = warm(source, (1.0, 3.0, 0.5) if source is BLEND else lambda module: (module.Account(), [1, 2]))
    seen = set()

    def descend():
        with contextlib.suppress(RecursionError):
            descend()
        try:
            seen.add(module.run(*arguments(module))[1])
        except ZeroDivisionError:
            seen.add(1)

    descend()
    assert seen == {1}


def under_the_users_policy(name):
    module = load((Path(__file__).parent.parent / "benchmarks" / "workloads" / "straight.py").read_text())
    plain, arguments = getattr(module, name), getattr(module, f"{name}_args")()
    fast = pijit.compile(plain, jit_level="O0")
    assert {fast(*arguments) for _ in range(3000)} == {plain(*arguments)}
    return module, fast, arguments


@pytest.mark.parametrize(("name", "pays"), [("ease", True), ("norm", False)])
def test_straight_code_gets_a_front_only_where_that_pays(name, pays):
    module, fast, _ = under_the_users_policy(name)
    assert (("LOAD_ATTR", "__code__") in names(fast)) == pays
    assert (fast.__code__ is getattr(module, name).__code__) == (not pays)


def test_long_runs_go_through_the_gate_and_short_ones_do_not():
    source = "def run(n):\n total = 0\n for i in range(n): total += min(i, n, 7)\n return total"
    run = pijit.compile(load(source).run, jit_level="O0", perf_statistics=False)
    for n, entries in (200, 0), (20_000, 3), (200, 0):
        assert {run(n) for _ in range(20)} == {7 * n - 28}
        with mock.patch.object(
            BytecodeRegion, "_parameters", autospec=True, side_effect=PythonRegion._parameters
        ) as gate:
            assert [run(n) for _ in range(3)] == [7 * n - 28] * 3
        assert (gate.call_count, pijit.stats(run).entries > 0) == (entries, True)


def test_a_front_that_keeps_missing_is_given_up():
    module, fast, arguments = under_the_users_policy("ease")
    assert pijit.stats(fast).entries == 1
    with mock.patch("pijit.codegen.bytecode.region.perf_counter", return_value=0.0):
        for module.Point.version in range(600):
            fast(*arguments)
    assert fast.__code__ is module.ease.__code__
