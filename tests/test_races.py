"""A race stops a native loop between its passes, and runs some of them plainly."""

import contextlib
import functools
from unittest import mock

import pytest

import pijit
from pijit.cache import registry
from pijit.engine import timing
from pijit.engine.deliveries import Delivery, Outcome
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action, State
from pijit.runtime import turn
from pijit.strategy import payoff, verdicts
from tests.harness import isolated, load
from tests.modes import needs_llvmlite, users_policy

pytestmark = needs_llvmlite

LOOPS = """
count = 0

class Box:
    total = 0

def numbers(n):
    for i in range(n):
        yield i * 3

def over_list(n, call, log):
    for i, x in enumerate(list(range(n))):
        log.append(call(x) * i % 7 + x * x % 5)

def over_generator(n, call, log):
    for x in numbers(n):
        log.append(call(x) * x % 7 + x * x % 5)

def over_dict(n, call, log):
    for key, x in dict.fromkeys(range(n), 3).items():
        log.append(call(key) * x % 7 + key * key % 5)

def while_with_writes(n, call, log):
    global count
    box, last = Box(), None
    box.total = 0
    while n:
        n -= 1
        count += n % 3
        box.total += count % 7
        log.append((last, n * n % 5))
        last = [n]
    return count, box.total

def with_finally(n, call, log):
    for i in range(n):
        try:
            if i % 5 == 0:
                continue
            log.append(call(i) * i % 7 + i * i % 5)
        finally:
            log.append(-i)

def nested(n, call, log):
    for i in range(n // 4):
        for j in range(i % 9):
            log.append(call(i) * j % 7 + i * j % 5)
        log.append(i)
"""
CALL = functools.partial(pow, exp=3, mod=11)


@contextlib.contextmanager
def tiny_laps(is_race_due):
    with (
        users_policy(),
        mock.patch.object(payoff, "FIRST_LAP", 1),
        mock.patch.object(timing, "_MOST_LAPS", 5),
        mock.patch.multiple(verdicts, clearly_wins=lambda tally: False, is_race_due=is_race_due),
        mock.patch.object(verdicts, "wins_trial", return_value=True),
    ):
        yield MACHINE.record()


@pytest.mark.parametrize(
    "name", ["over_list", "over_generator", "over_dict", "while_with_writes", "with_finally", "nested"]
)
@isolated
def test_each_pass_runs_once(name):
    def outcome(run):
        log = []
        return [run(n, CALL, log) for n in (5000, *range(40))], log

    with tiny_laps(lambda record, tally, budget: tally.is_only and tally.passes > 2) as recording:
        got = outcome(pijit.compile(getattr(load(LOOPS), name), compile_with_try=False))
    assert got == outcome(getattr(load(LOOPS), name))
    assert Action.RACE in [decision.order.action for decision in recording.decisions]


@isolated
def test_a_loop_runs_on_if_its_lap_ends_while_another_thread_has_the_turn():
    run = pijit.compile(load(LOOPS).over_list, compile_with_try=False)
    with tiny_laps(lambda record, tally, budget: False):
        run(5000, CALL, [])
        regions = registry.armed_of(run).regions
        before = sum(region.work for region in regions)
        for region in regions:
            region.ask_after(1)
        with mock.patch.object(turn, "_holder", -1):
            run(5000, CALL, [])
    assert sum(region.work for region in regions) - before > 5000


@isolated
def test_what_a_snapshot_delivers_during_a_race_is_received():
    def sample(gate, *arguments, real=timing._sample, **keywords):
        if not delivered:
            delivered.append(gate)
            gate.delivery = Delivery(Outcome.LOST, 0.0, [], lambda: None)
        return real(gate, *arguments, **keywords)

    delivered, run = [], pijit.compile(load(LOOPS).over_list, compile_with_try=False)
    with tiny_laps(lambda record, tally, budget: tally.is_only), mock.patch.object(timing, "_sample", sample):
        run(5000, CALL, [])
    assert (delivered[0].delivery, delivered[0].state) == (None, State.RUNNING)
