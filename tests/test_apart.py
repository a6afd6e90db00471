"""Programs that are cut into regions which are compiled apart, and what the budget allows of large ones."""

import pijit
from pijit.cache import registry
from pijit.engine import events
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action
from pijit.reasons import Reason
from tests.harness import isolated, load
from tests.modes import needs_llvmlite, users_policy
from tests.test_strategy import hooked

pytestmark = needs_llvmlite


def run_in_turns(source, calls, seconds_per_call, arguments, head_start=0):
    """Call the program's hooked `run` under a clock that goes by the calls, and compare some results."""
    now, plain = 0.0, load(source)
    with users_policy(lambda: now) as has_run:
        recording, fast = MACHINE.record(), hooked(source)
        for n in range(calls):
            now, result = head_start + n * seconds_per_call, fast["run"](*arguments(n))
            assert n % 20 or result == plain.run(*arguments(n))
        return fast, recording, has_run()


def left_apart(function):
    causes = [str(cause) for _, _, cause in registry.armed_of(function).notes if cause.reason is Reason.CALLS_OUT]
    return {cause.split()[2] for cause in causes if "by itself" in cause}


def statements(count):
    return "".join(f"        x = (x * {n + 2} + i) % 1009\n" for n in range(count))


EXITING = """
def peek(x):
    return len(locals()) + x  # no region can go past this
def run(n, x):
    for i in range(n):
        x = (x * 3 + i) % 1009
        if i % 40 == 7:
            x = peek(x)
    return x
"""


@isolated
def test_a_callee_that_keeps_exiting_no_longer_ends_its_callers_region():
    fast, _, has_run = run_in_turns(EXITING, 5000, 2e-4, lambda n: (400, n))
    assert has_run
    assert left_apart(fast["run"]) == {"peek"}
    regions = registry.armed_of(fast["run"]).regions
    assert regions
    assert sum(region.account.exits for region in regions) < 100  # of some 20,000 calls; a sample may cause one


LARGE = f"""
def inner(n, x, scale):
    for i in range(n):
        x = (x + i * scale) % 1009
    return int(x)
def run(n, x, scale):
    for i in range(n):
{statements(300)}        x = inner(3000, x, scale)
    return x
"""


@isolated
def test_a_surprise_in_a_long_callee_of_a_large_region_compiles_only_the_callee():
    fast, _, has_run = run_in_turns(LARGE, 4000, 4e-4, lambda n: (1, n, 1 if n < 3000 else 0.5), head_start=60)
    assert has_run
    assert left_apart(fast["run"]) == {"inner"}
    assert pijit.stats(fast["inner"]).compilations >= 2


HUGE = f"def run(n, x):\n    for i in range(n):\n{statements(700)}    return x"


@isolated
def test_a_large_region_waits_until_the_program_has_run_for_as_long_as_it_costs():
    _, recording, has_run = run_in_turns(HUGE, 20_000, 2.3e-4, lambda n: (4, n))
    gates = [happening for happening in recording.happenings if happening.gate is not None]
    times = {
        decision.order.action: happening.now for happening, decision in zip(gates, recording.decisions, strict=True)
    }
    first_look = min(happening.now for happening in gates if isinstance(happening.event, events.Observed))
    assert has_run
    assert first_look < 1 < 2 < times[Action.GENERATE]


@isolated
def test_so_does_a_large_function_that_is_given_to_compile():
    now, want = 0.0, load(HUGE).run(4, 1)
    with users_policy(lambda: now) as has_run:
        run = pijit.compile(load(HUGE).run, compile_with_try=False)
        while not has_run():
            now += 2.3e-4
            assert run(4, 1) == want
            assert now < 10
    assert now > 2
