"""The state machine of a gate, by events alone and under a clock that is the test's."""

import pickle
import re
import typing
from pathlib import Path
from unittest import mock

import pytest

import pijit
from pijit.cpython.listing import listing_of
from pijit.engine import events, life
from pijit.engine.machine import MACHINE, Happening, replay
from pijit.engine.states import Action, State
from pijit.feedback import store
from pijit.graph import kinds
from pijit.options import OPTIONS, Options
from pijit.runtime import alarm
from pijit.runtime.trigger import Trigger
from pijit.strategy import constants
from pijit.strategy.facts import Budget, Mandate, Outline, Sighting, Tally, Traits, Usage
from tests.harness import compiled, isolated, load
from tests.modes import needs_llvmlite, users_policy
from tests.test_strategy import hooked

PROGRAM = """
def cold(x): return x + 1
def step(x, i): return (x * 3 + i) % 1009
def run(n, x):
    for i in range(n):
        x = step(x, i)
    return x
"""


@needs_llvmlite
@isolated
def test_a_recorded_run_replays_to_the_same_decisions():
    """Each call of `run` takes 0.2 ms by the clock. The hook's policy decides, and results are plain Python's."""
    calls, plain = 0, load(PROGRAM)
    with users_policy(lambda: calls * 2e-4) as has_run:
        recording, fast = MACHINE.record(), hooked(PROGRAM)
        fast["cold"](1)
        while calls < 8000:
            x = 1 if calls < 6000 else 1.5
            assert fast["run"](500, x) == plain.run(500, x)
            calls += 1
        assert has_run()
    assert [pijit.stats(fast[name]).entries for name in ("cold", "step")] == [0, 0]
    assert pijit.stats(fast["run"]).compilations == 2
    assert {State.DEFERRING, State.OBSERVING, State.CONFIRMING, State.DUE, State.RUNNING} <= {
        decision.state for decision in recording.decisions
    }

    happenings = pickle.loads(pickle.dumps([*recording.happenings]))  # samples still add to it
    with mock.patch.object(MACHINE, "read_clock", side_effect=AssertionError):
        assert replay(recording.budget, happenings) == recording.decisions
        hurried = [happening._replace(now=happening.now / 100) for happening in happenings]
        assert Action.GENERATE not in {decision.order.action for decision in replay(recording.budget, hurried)}


def test_every_state_and_event_is_in_the_table():
    assert {state for state, _ in life.TRANSITIONS} == set(State)
    assert {event for _, event in life.TRANSITIONS} == set(typing.get_args(events.GateEvent))


def test_a_gate_that_asks_is_answered_in_every_state():
    """After an interruption, it may ask in any of them."""
    asked = {state for state, event in life.TRANSITIONS if event in (events.Passed, events.Reached)}
    assert asked == set(State)


def test_the_manual_names_every_state():
    page = (Path(__file__).parent.parent / "docs" / "strategy.md").read_text()
    assert set(re.findall(r"^\| `([A-Z_]+)` \|", page, re.M)) == {state.name for state in State}


def test_every_option_has_a_type():
    assert list(Options.__annotations__) == list(OPTIONS)


# Runs that are written by hand.

LOOP = Traits(is_loop=True, has_loops=True, instructions=100)  # a microsecond for each pass
GRAPH = Outline(True, 50, 0, False, True, False, False, True, True, False, 1e9, 50, 0, 1000, 0, 0.0, True, True, True)


class Script:
    """One gate that is passed at a steady rate."""

    def __init__(self, now, interval=1e-6, traits=LOOP, budget=None):
        self.now, self.interval, self.budget, self.happenings = now, interval, budget or Budget(), []
        self.tell(events.Reached(traits))

    def tell(self, event):
        """Return the first order after the event that is not to count on."""
        self.happenings.append(Happening(self.now, 0, event))
        _, self.state, order = replay(self.budget, self.happenings)[-1]
        self.action = order.action
        if order.action is Action.COUNT and self.state is not State.PAUSED:
            self.now += order.passes * self.interval
            return self.tell(events.Passed())
        return self.tell(events.CallersBacked(0)) if order.action is Action.BACK_CALLERS else order.action

    def observe(self, instructions=1000, **seen):
        return self.tell(events.Observed(Sighting(instructions, passes=10, functions=1, **seen)))


def running():
    script = Script(1.0)
    assert (script.observe(), script.tell(events.Captured(GRAPH))) == (Action.CAPTURE, Action.GENERATE)
    assert script.tell(events.Compiled(1000, needs_trial=False)) is Action.RUN
    return script


def tally(work, exits, surprises=0):
    usage = Usage(work, exits, exits)
    return Tally(True, False, True, 1000, 0.1, 1.0, 1.0, surprises, usage, usage)


@pytest.mark.parametrize(
    ("now", "interval", "action"),
    [(0.2, 1e-6, Action.SHUT), (1, 1e-6, Action.OBSERVE), (1, 1e-5, Action.SHUT), (5, 1e-5, Action.OBSERVE)],
)
def test_code_is_observed_once_it_has_taken_about_as_long_as_compiling_would(now, interval, action):
    assert Script(now, interval).action is action


def test_cold_code_is_shut_after_one_count_and_then_until_it_is_seen():
    script = Script(100.0, interval=1e-2)
    assert (script.action, len(script.happenings)) == (Action.SHUT, 2)
    assert script.tell(events.Reached(LOOP)) is Action.SHUT_UNTIL_SEEN


def test_a_share_that_observing_does_not_bear_out_ends_the_work():
    assert Script(1.0).observe(instructions=30) is Action.SHUT


def test_news_brings_another_observation():
    script = Script(1.0)
    assert [script.observe(news=news) for news in (50, 20, 0)] == [Action.OBSERVE, Action.OBSERVE, Action.CAPTURE]


def test_short_passes_of_code_with_calls_are_observed_until_they_add_up():
    script, brief = Script(1.0, traits=LOOP._replace(calls=1)), Sighting(constants.PATIENCE // 4, passes=5)
    assert [script.tell(events.Observed(brief)) for _ in range(4)] == [Action.OBSERVE] * 3 + [Action.CAPTURE]


@pytest.mark.parametrize(("calls", "later", "action"), [(2, 3000, "CAPTURE"), (2, 15, "RETIRE"), (0, 0, "RETIRE")])
def test_one_tiny_call_condemns_only_code_that_calls_nothing(calls, later, action):
    script = Script(2.0, interval=1e-7, traits=Traits(is_start=True, instructions=20, calls=calls, sampled=1.0))
    answer = script.tell(events.Observed(Sighting(15, passes=1)))
    assert (answer is Action.OBSERVE) == bool(calls)
    while answer is Action.OBSERVE:
        answer = script.tell(events.Observed(Sighting(later, passes=1)))
    assert answer.name == action


@isolated
def test_a_resting_gate_whose_passes_quicken_stops_asking():
    gate, land, asked = Trigger(), object(), 0
    assert alarm.shut_for(gate, land, 100.0, None, interval=alarm._TICK / 2)
    for _ in range(100_000):
        if not gate.is_shut and -gate is land:
            asked += alarm.keeps_pace(gate)
    alarm.wake(gate)
    assert asked < 100


def test_calls_that_cannot_be_compiled_are_outweighed_only_by_large_arrays():
    assert Script(1.0).observe(opaque_calls=10, array_calls=50, array_elements=5000) is Action.RETIRE
    assert Script(1.0).observe(opaque_calls=10, array_calls=50, array_elements=5_000_000) is Action.CAPTURE


@pytest.mark.parametrize(
    ("now", "mandate", "action"),
    [(1, Mandate.HOOKED, Action.SHUT), (10, Mandate.HOOKED, Action.GENERATE), (10, Mandate.NAMED, Action.GENERATE)],
)
def test_many_kernels_wait_until_the_program_has_run_long_enough(now, mandate, action):
    script = Script(now, traits=LOOP._replace(mandate=mandate))
    script.observe()
    assert script.tell(events.Captured(GRAPH._replace(kernels=60))) is action


def test_code_is_not_even_captured_while_its_kernels_would_cost_too_much():
    assert [Script(now).observe(array_sites=60) for now in (1, 10)] == [Action.SHUT, Action.CAPTURE]


def test_a_caller_in_a_long_count_is_woken_once_its_callees_have_enough():
    """It is called every 0.1 s, and only drives a generator."""
    happenings = [
        Happening(0.1, 0, events.Reached(Traits(is_start=True, instructions=8))),
        Happening(0.6, 0, events.Backed(1, 0.2, False, Mandate.HOOKED, is_needed=True)),
        Happening(1.0, 0, events.Backed(2, 0.3, False, Mandate.HOOKED, is_needed=True)),
        Happening(1.1, 0, events.Reached(Traits(is_start=True, instructions=8))),
        Happening(1.2, 0, events.Passed()),
        Happening(1.2, 0, events.CallersBacked(0)),
    ]
    states = [decision.state.name for decision in replay(Budget(), happenings)]
    assert states == ["COUNTING", "COUNTING", "IDLE", "COUNTING", "DEFERRING", "OBSERVING"]


@pytest.mark.parametrize(
    ("fared", "action"),
    [(tally(10**7, 64), Action.NOTHING), (tally(1000, 64), Action.RETIRE), (tally(1000, 64, 1), Action.RECOMPILE)],
)
def test_a_region_that_loses_by_its_exits_is_compiled_again_or_put_back(fared, action):
    assert running().tell(events.Exited(fared)) is action


def test_a_capture_that_outgrows_its_allowance_is_tried_again_with_a_larger_one():
    def allowance():
        return replay(script.budget, script.happenings)[-1].order.allowance

    script = Script(2.0)
    assert script.observe() is Action.CAPTURE
    first = allowance()
    assert script.tell(events.Abandoned(first)) is Action.SHUT
    assert script.tell(events.Reached(LOOP)) is Action.SHUT
    script.now = 10.0
    assert script.tell(events.Reached(LOOP)) is Action.CAPTURE
    assert allowance() > 2 * first


@pytest.mark.parametrize(
    ("changes", "action"),
    [
        ({}, Action.NOTHING),
        ({"total": Usage(10**9, 4000, 4000)}, Action.RECOMPILE),
        ({"lost_share": 0.5, "age": 5.0}, Action.RECOMPILE),
        ({"total": Usage(10**6, 64, 64)}, Action.RECOMPILE),
        ({"total": Usage(1000, 64, 64)}, Action.RECOMPILE),
    ],
    ids=["gains", "has earned it", "has lost as much", "exits often", "loses"],
)
def test_a_dear_region_that_gains_is_not_replaced_at_once(changes, action):
    fared, script = tally(10**7, 64, surprises=1)._replace(seconds=2.0, recent=None), Script(10.0)
    script.observe(), script.tell(events.Captured(GRAPH._replace(operations=3000)))
    assert script.tell(events.Compiled(1000, needs_trial=False)) is Action.RUN
    assert script.tell(events.Exited(fared._replace(**changes))) is action


@pytest.mark.parametrize(("operations", "action"), [(500, Action.GENERATE), (12_000, Action.SHUT)])
def test_preparing_stores_no_region_that_takes_longer_to_install_than_it_could_save(operations, action):
    script = Script(0.5, budget=Budget(is_lifted=True))
    assert script.observe() is Action.CAPTURE
    assert script.tell(events.Captured(GRAPH._replace(operations=operations))) is action


def test_a_hook_that_is_installed_late_does_not_rest_for_the_time_before_it():
    script = Script(600.0, budget=Budget(opened_at=600.0, is_loaded=True))
    assert script.action is Action.SHUT
    assert replay(script.budget, script.happenings)[-1].order.seconds == constants.SHORTEST_REST


@pytest.mark.parametrize("changes", [{"call_outs_per_step": 1.0}, {"suspends": True}])
def test_a_region_that_gains_little_waits_longer(changes):
    actions = []
    for now in 1, 10:
        script = Script(now)
        script.observe()
        actions.append(script.tell(events.Captured(GRAPH._replace(**changes))))
    assert actions == [Action.SHUT, Action.GENERATE]


@pytest.mark.parametrize(("gate_work", "action"), [(10**9, Action.NOTHING), (10**5, Action.RECOMPILE)])
def test_a_gate_whose_misses_outweigh_its_work_does_not_run_on_while_it_waits_for_the_budget(gate_work, action):
    script = running()
    for _ in range(constants.PLEDGED_COMPILATIONS - 1):
        script.tell(events.Missed(tally(0, 1))), script.tell(events.Passed())
        script.tell(events.Captured(GRAPH)), script.tell(events.Compiled(1, False))
    script.happenings.append(Happening(script.now, None, events.Spent(100.0, Mandate.HOOKED)))
    assert script.tell(events.Missed(tally(0, 1000)._replace(gate_work=gate_work))) is action
    assert action is Action.NOTHING or script.tell(events.Passed()) is Action.SHUT


def test_a_gate_that_never_settles_is_given_up():
    script = running()
    script.now = 1000.0
    for _ in range(constants.MOST_COMPILATIONS - 1):
        assert script.tell(events.Missed(tally(0, 1))) is Action.RECOMPILE
        script.tell(events.Passed()), script.tell(events.Captured(GRAPH)), script.tell(events.Compiled(1, False))
    assert script.tell(events.Missed(tally(0, 1))) is Action.RETIRE


# Feedback.

WORDS = """
def run(wide, masks):
    total = 0
    for mask in masks:
        total += (wide[0] & mask) >> 60
    return total
"""


@needs_llvmlite
def test_where_one_integer_needs_all_bits_other_masks_may_too():
    plain, module = load(WORDS), compiled("O1", WORDS)
    for masks in [1, 2], [2**63 + 1, 3]:
        assert module.run([2**64 - 1], masks) == plain.run([2**64 - 1], masks)
    assert (pijit.stats(module.run).native_runs, pijit.stats(module.run).exits) == (2, 0)
    assert module.run([2**64 - 1], [-5]) == plain.run([2**64 - 1], [-5])


WINDOWS = """
from collections import deque
def run(window, n):
    for i in range(n):
        window.append(i)
    return list(window)
"""


@needs_llvmlite
def test_a_bounded_deque_is_expected_to_fill():
    module = compiled("O1", WINDOWS)
    assert module.run(module.deque(maxlen=3), 10) == [7, 8, 9]
    assert (pijit.stats(module.run).native_runs, pijit.stats(module.run).exits) == (1, 0)


UNPACKING = """
import struct
def run(packets):
    total = 0
    for packet in packets:
        first, *samples = struct.unpack("4h", packet)
        total += first + sum(samples) + max(samples)
    return total
"""


@needs_llvmlite
@isolated
def test_the_items_that_only_c_code_has_seen_are_no_surprise():
    packets, module = [bytes(range(n % 9, n % 9 + 8)) for n in range(3000)], compiled("default", UNPACKING)
    with users_policy() as has_run:
        assert [module.run(packets) for _ in range(5)] == [load(UNPACKING).run(packets)] * 5
        assert has_run()
    assert pijit.stats(module.run).exits == 0


LEARNING = """
class Box:
    def __init__(self): self.size = 2
LIMIT = 3
def inner(box, x):
    locals()  # it ends the region
    return box.size * x
def run(boxes, x):
    total = 0
    for box in boxes:
        total += box.size * x + LIMIT
    return total + inner(box, x)
"""


@needs_llvmlite
@pytest.mark.parametrize("resets_all", [False, True])
@isolated
def test_reset_forgets_all_feedback(resets_all):
    module = compiled("O1", LEARNING)
    run, inner = listing_of(module.run.__code__), listing_of(module.inner.__code__)
    odd = module.Box()
    odd.__dict__ = {"other": 0, "size": 2}
    for module.LIMIT, x in (3, 1), (3, 1), (4, 1), (4, 1.5), (4, 1.5):
        module.run([module.Box(), odd], x)

    def known():
        own, start = store.feedback_of(run), run.start
        return {
            "sites": bool(own.sites),
            "what not to assume": bool(own.entry_site(start).failures),
            "misses": bool(own.misses(start, store.VARIABLES) + own.misses(start, "global LIMIT")),
            "a callee's sites": bool(store.feedback_of(inner).sites),
            "a callee's exits": bool(store.feedback_of(inner).exits),
            "layouts": bool(store.straying_of(kinds.exact(module.Box))),
        }

    assert known() == dict.fromkeys(known(), True)
    pijit.reset(None if resets_all else module.run)
    assert known() == dict.fromkeys(known(), False)
