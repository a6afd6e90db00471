"""Generated programs behave the same plainly, in the graph evaluator and in both back ends."""

import contextlib
import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.harness import TIMEOUT
from tests.heap import first_difference
from tests.modes import MODES, each_mode
from tests.programs.generator import (
    Program,
    generate,
    generate_suspending,
    generate_with_calls_out,
    generate_with_hazard,
)
from tests.programs.harness import compare, observe
from tests.programs.hazards import HAZARDS
from tests.programs.shrink import shrink
from tests.programs.worker import Worker

# A program may rightly leave compiled code in every call, so these are shares of all the programs tried.
LEAST_COMPILED = 0.8
LEAST_NATIVE = 0.5
LARGE_EVERY = 5  # a large program takes ten times as long


@each_mode("evaluator", "O0", "O1")
def test_programs_are_exact(mode):
    verdicts = []

    # A smaller seed is no smaller a program, so Hypothesis does not shrink.
    @settings(max_examples=2 * settings().max_examples, phases=[Phase.generate])
    @given(st.integers(0, 2**32))
    def check(seed):
        size = "small" if seed % LARGE_EVERY != 1 else "large"
        program = generate(seed, size)
        verdict = compare(program, observe(program), MODES[mode])
        command = f"python -m tests.programs --shrink {seed} --size {size} --levels {mode}"
        assert verdict.fault is None, f"{verdict.fault}\n{command}"
        verdicts.append(verdict)

    check()
    assert sum(verdict.ran_compiled for verdict in verdicts) >= LEAST_COMPILED * len(verdicts)
    if mode == "O1":
        assert sum(verdict.ran_native for verdict in verdicts) >= LEAST_NATIVE * len(verdicts)


@each_mode("O0", "O1")
@pytest.mark.parametrize("hazard", HAZARDS)
def test_programs_are_exact_among_hazards(hazard, mode, monkeypatch):
    """In a new process, since an audit hook stays for good, and a fault here is often a crash."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    first = 0 if settings().derandomize else random.randrange(2**32)
    seeds, outcomes = range(first, first + settings().max_examples), []
    with contextlib.closing(Worker(TIMEOUT, 6, False, HAZARDS[hazard].meets_first_import)) as worker:
        for seed in seeds:
            outcome = worker.check(generate_with_hazard(seed, hazard), [mode])
            command = f"python -m tests.programs --hazard {hazard} --shrink {seed} --levels {mode}"
            assert outcome.failure is None, f"{outcome}\n{command}"
            outcomes.append(outcome)
    ran = sum(outcome.ran_native if mode == "O1" else outcome.ran_compiled for outcome in outcomes)
    assert ran >= LEAST_NATIVE * len(seeds)


@each_mode("O1")
def test_programs_that_call_out_are_exact(mode, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    first = 0 if settings().derandomize else random.randrange(2**32)
    seeds, outcomes = range(first, first + settings().max_examples // 2), []
    with contextlib.closing(Worker(TIMEOUT, 6, False, False)) as worker:
        for seed in seeds:
            outcomes.append(worker.check(generate_with_calls_out(seed, "small"), [mode]))
            command = f"python -m tests.programs --calls-out --size small --shrink {seed} --levels {mode}"
            assert outcomes[-1].failure is None, f"{outcomes[-1]}\n{command}"
    assert sum(outcome.called_out for outcome in outcomes) >= LEAST_NATIVE * len(seeds)


@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_short_run_tries_every_exposed_statement(hazard):
    assert len(HAZARDS[hazard].templates["exposed"]) <= 2 * settings.get_profile("quick").max_examples


def test_an_asynchronous_generator_that_returns_early_is_valid_python():
    program = generate_suspending(400845, "small")
    assert "async def body" in program.source
    assert "if i == at:\n            return\n" in program.source
    assert len(observe(program)) == len(program.calls)


def test_capture_keeps_no_generator_alive_that_a_widened_loop_has_seen():
    with contextlib.closing(Worker(seconds=60, compilations=6, optimised=False)) as worker:
        outcome = worker.check(generate_suspending(7059, "small"), ["evaluator"])
    assert outcome.failure is None, str(outcome)
    assert outcome.ran_compiled


def test_programs_mostly_finish_and_are_sometimes_surprised():
    raised = [[dict(call)["raised"] != "None" for call in observe(generate(seed))] for seed in range(60)]
    assert sum(any(calls[:3]) for calls in raised) <= 3
    assert 10 <= sum(any(calls[3:]) for calls in raised) <= 50


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("return 0.0", "return -0.0"),
        ("return 1", "return True"),
        ("xs[0] = 1", "xs[0] = 2"),
        ("return xs", "return xs[:]"),
        ("LOG.extend('ab')", "LOG.extend('ba')"),
        ("main.missing", "main.absent"),
        ("xs[9]", "pass\n    xs[9]"),
        ("warnings.warn('w')", "pass"),
    ],
)
def test_harness_tells_programs_apart(one, other):
    want, got = (
        observe(Program(f"import warnings\nLOG = []\ndef main(xs):\n    {body}", ("([0],)",))) for body in (one, other)
    )
    assert first_difference(want[0], got[0]) is not None


def test_shrinking_keeps_only_what_fails():
    program = Program("a = 1\nif a:\n    b = 2\n    culprit()\nc = 3\n", ("(1,)", "(2,)"))
    assert shrink(program, lambda candidate: "culprit" in candidate.source) == Program("culprit()\n", ())
