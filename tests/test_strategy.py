"""What is compiled without `force`, and what waiting costs."""

import functools
import gc
import os
import signal
import time
import warnings
import weakref
from unittest import mock

import numpy as np
import pytest

import pijit
from pijit import options
from pijit.cache import registry
from pijit.cache.watches import WATCHES
from pijit.cpython.listing import original_of
from pijit.engine import events, timing
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action
from pijit.frontends.hook import Hook
from pijit.runtime import alarm, helper
from pijit.strategy import budget, verdicts
from pijit.strategy.facts import Budget, Record
from tests.harness import SQUARES, compiled, isolated, load, output_of
from tests.modes import each_mode, needs_llvmlite, users_policy

ARRAYS = """
def whole(a): return a * a + 2.0 * a - 1.0
def interrupted(a):
    print(end="")
    return a * a + 2.0 * a - 1.0
def stepping(a):
    for _ in range(12):
        print(end="")
        a = a * 0.5 + a * a * 0.25
    return a
"""


def hooked(source, **given):
    namespace = {"__name__": "sample"} | given
    hook = Hook([], options.resolve({"compile_with_try": False}))
    hook.arms_everything = True  # samples go by the real clock
    hook.install()
    exec(hook.arm_code(compile(source, "<hooked>", "exec")), namespace)
    return namespace


def gates(function):
    return list(registry.armed_of(function).gates.values())


def threads():
    return set(os.listdir("/proc/self/task"))


def until(condition):
    while not condition():
        time.sleep(0)  # rests go by CPU time


def without_budget():
    return mock.patch.multiple(budget, affords=lambda *_: True, affords_price=lambda *_: True)


def too_early(seconds):
    return mock.patch.object(budget, "too_early_by", return_value=seconds)


@isolated
def test_a_waiting_gate_is_shut_and_then_opened_by_a_thread_that_goes():
    before, run = threads(), hooked(SQUARES)["run"]
    with too_early(1000):
        assert run(50_000) == load(SQUARES).run(50_000)
    (shut,) = [gate for gate in gates(run) if gate.is_shut]
    shut.run = None  # which would raise if the gate were passed
    assert run(10) == 285
    WATCHES.clear()  # or it would stay, to take samples
    alarm.shut_for(shut, shut.armed.land, 0.01, None, 0.0)
    until(lambda: not shut.is_shut and threads() <= before)
    assert run(10) == 285


@isolated
def test_a_cold_gate_stays_shut_until_its_function_is_seen_running():
    idle, busy = (hooked(SQUARES.replace("run", name))[name] for name in ("idle", "busy"))
    with too_early(1000):
        idle(50_000), busy(50_000)
    idle_gate, busy_gate = (next(gate for gate in gates(run) if gate.is_shut) for run in (idle, busy))
    for gate in idle_gate, busy_gate:
        alarm.shut_for(gate, gate.armed.land, 0.01, gate.armed.listing.code, 0.0)
    with mock.patch.object(alarm, "shut_for"), too_early(1000):
        until(lambda: busy(1_000_000) and not busy_gate.is_shut)
    assert idle_gate.is_shut


@isolated
def test_a_fork_finds_no_thread_and_no_shut_gate():
    before, run = threads(), hooked(SQUARES)["run"]
    with too_early(1000):
        run(50_000)
    assert threads() - before
    with warnings.catch_warnings(record=True, action="always") as caught:
        child = os.fork()
    is_open = not any(gate.is_shut for gate in gates(run))
    if not child:
        os._exit(not is_open)
    assert (os.waitpid(child, 0)[1], is_open, caught) == (0, True, [])


@isolated
def test_the_thread_takes_no_signal():
    run = hooked(SQUARES)["run"]
    with too_early(1000):
        run(50_000)
    until(lambda: helper._thread_id)
    with open(f"/proc/self/task/{helper._thread_id}/status") as status:
        blocked = next(int(line.split()[1], 16) for line in status if line.startswith("SigBlk"))
    assert blocked >> signal.SIGINT - 1 & 1


def test_a_short_program_loads_no_compiler():
    program = f"""
import sys, pijit
from pijit import options
from pijit.engine.machine import MACHINE
from pijit.frontends import hook
clock = MACHINE.read_clock
MACHINE.read_clock = lambda: min(clock(), 0.4)
exec(hook.Hook([], options.resolve({{}})).arm_code(compile({SQUARES!r}, "<short>", "exec")))
print(run(1_000_000) > 0, sorted({{"numpy", "llvmlite", "pijit.capture", "pijit.graph"}} & set(sys.modules)))
"""
    assert output_of(program) == "True []"


@needs_llvmlite
@isolated
def test_a_loop_that_is_entered_once_is_compiled_while_it_runs():
    before = pijit.stats().native_regions
    source = "while not has_compiled():\n    for i in range(100_000):\n        total = i * i"
    namespace = hooked(source, has_compiled=lambda: pijit.stats().native_regions > before)
    assert namespace["total"] == 99_999**2


@pytest.mark.parametrize(
    ("seconds", "debt", "least_share"), [(1, 0, 0.11), (1, 1, 0.61), (20, 0, 0.006), (20, 2, 0.51), (1000, 5, 0.05)]
)
def test_the_debt_allowed_goes_by_share_and_time(seconds, debt, least_share):
    def affords(share, **changes):
        return budget.affords(Record(share=share), Budget(debt=debt, is_loaded=True)._replace(**changes), seconds)

    assert affords(least_share)
    assert not affords(least_share / 2)
    assert affords(least_share / 2, saved=1.3 * seconds)
    assert affords(0.11, debt=0)


@pytest.mark.parametrize(
    "source", ["def run(x): return x + 1", "def run(x): return [print(end=''), dir(x), id(x), dir(x)]"]
)
@isolated
def test_hot_code_with_nothing_to_gain_gets_its_code_back(source):
    run = hooked(source)["run"]
    with without_budget():
        while run.__code__ is not original_of(run.__code__):
            run(1)
    assert pijit.stats(run).compilations == 0


@needs_llvmlite
@pytest.mark.parametrize("name", ["whole", "interrupted", "stepping"])
@pytest.mark.parametrize("by_hook", [False, True])
@isolated
def test_few_calls_on_large_arrays_are_hot(name, by_hook):
    plain, array = getattr(load(ARRAYS), name), np.linspace(0, 1, 2_000_000)
    run = hooked(ARRAYS)[name] if by_hook else pijit.compile(plain, compile_with_try=False)
    with without_budget():
        for _ in range(40 if by_hook else 3):
            result = run(array)
            if pijit.stats(run).native_regions:
                break
    assert pijit.stats(run).native_regions
    assert np.array_equal(result, plain(array))


@each_mode("O0", "O1")
@isolated
def test_the_code_of_a_dropped_function_is_released(mode):
    run = compiled(mode, SQUARES).run
    assert run(10) == 285
    (region,) = registry.armed_of(run).regions
    held = weakref.ref(region._library if mode == "O1" else region)
    del run, region
    for _ in range(200):  # the hosts of the latest exits are kept
        assert compiled("O0", "def run(x): return x * x + x").run(2) == 6
    for _ in range(3):
        gc.collect()
    assert held() is None


@isolated
def test_exits_inside_a_landing_do_not_nest():
    with pijit.install_import_hook(["weakref", "collections", "functools", "enum"], force=True, jit_level="O0"):
        run = compiled("O0", "def run(n):\n    for i in range(n):\n        print(end='')\n    return i").run
        assert [run(20) for _ in range(20)] == [19] * 20


@needs_llvmlite
@pytest.mark.parametrize("plain_seconds", [0.5, 5.0])
@isolated
def test_a_loop_of_stores_into_arrays_is_timed_as_a_whole(plain_seconds):
    plain = load("def run(a, b):\n    for _ in range(3):\n        a += b * b").run
    run, a = pijit.compile(plain, compile_with_try=False), np.zeros(10_000)
    with mock.patch.object(timing, "_laps", side_effect=[[1.0], [plain_seconds]] * 3):
        for _ in range(10):
            run(a, np.ones(10_000))
    assert (a == 30).all()
    assert pijit.stats(run).native_regions == 1
    assert (run.__code__ is plain.__code__) == (plain_seconds < 1)
    assert not any(gate.is_shut for gate in gates(run))


CALLING_OUT = """
def run(n, call):
    total = 0
    for i in range(n):
        total += call(i) * i % 7 + i * i % 5 + (i >> 3) % 3
    return total
"""


@needs_llvmlite
@pytest.mark.parametrize("calls", [1, 2000], ids=["at its loop", "at its start"])
@pytest.mark.parametrize("slowness", [0.5, 2])
@isolated
def test_a_native_loop_that_loses_by_the_clock_is_put_back(calls, slowness):
    def sample(gate, region, size, is_plain, real=timing._sample):
        before = region.work
        frame, laps = yield from real(gate, region, size, is_plain)
        assert laps
        assert (region.work == before) == is_plain
        return frame, [1.0] * size if is_plain else [slowness * (size - 3) / 2]

    plain, arguments = load(CALLING_OUT).run, (400_000 // calls, functools.partial(pow, exp=3, mod=11))
    run = pijit.compile(load(CALLING_OUT).run, compile_with_try=False)
    with (
        users_policy(),
        mock.patch.object(timing, "_sample", sample),
        mock.patch.multiple(
            verdicts, clearly_wins=lambda tally: False, is_race_due=lambda record, tally, budget: tally.passes > 100
        ),
    ):
        recording, want = MACHINE.record(), plain(*arguments)
        assert [run(*arguments) for _ in range(calls)] == [want] * calls
    assert Action.RACE in [decision.order.action for decision in recording.decisions]
    assert bool(pijit.stats(run).entries) == (slowness < 1)


@needs_llvmlite
@isolated
def test_blind_capture_does_not_take_in_a_whole_library():
    run = compiled("O1", "import re\ndef run(tail, text):\n    return re.sub('^' + tail, '', text)").run
    for _ in range(3):
        assert run("a", "abc") == "bc"
    assert pijit.stats(run).native_runs
    assert all(len(region.summary.walked) < 1000 for region in registry.armed_of(run).regions)


@isolated
def test_bytecode_with_small_arrays_that_exits_at_every_pass_is_given_up():
    source = """
        def run(rows, layers):
            found = []
            for x in rows:
                for layer in layers:
                    x = x * layer["scale"] + 1.0
                found.append((x * x + x).max())
            return found
    """
    run, arguments = compiled("O0", source, force=False).run, (np.ones((400, 16)), [{"scale": 0.5}] * 4)
    with mock.patch("pijit.strategy.verdicts.SHORTEST_KERNELS", 10):  # however slow the machine is
        for _ in range(12):
            assert run(*arguments) == load(source).run(*arguments)
    assert pijit.stats(run).compilations
    assert not pijit.stats(run).entries


@isolated
def test_a_hot_loop_finds_the_gates_of_its_callers():
    namespace, recording = hooked(SQUARES + "\ndef outer(n): return run(n) + 1"), MACHINE.record()
    (doorstep,) = gates(namespace["outer"])
    with mock.patch("pijit.strategy.heat.own_share", return_value=1.0), too_early(0):
        namespace["outer"](3_000_000)
    assert doorstep.number in {gate for _, gate, event in recording.happenings if isinstance(event, events.Backed)}
