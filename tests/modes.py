"""The option sets under which compiled code is compared with plain code."""

import contextlib
import importlib.util
import itertools
from unittest import mock

import pytest

_FORCED = {"force": True, "compile_with_try": False, "test_graph_ir": True}

MODES = {
    "default": {},
    "evaluator": {**_FORCED, "interpret_captured_code": True},
    "O0": {**_FORCED, "jit_level": "O0"},
    "O1": {**_FORCED, "jit_level": "O1"},
}

HAS_LLVMLITE = importlib.util.find_spec("llvmlite") is not None
needs_llvmlite = pytest.mark.skipif(not HAS_LLVMLITE, reason="llvmlite is not installed")


def each_mode(*names):
    """Run a test once for each of these modes, whose name it gets as `mode`."""
    return pytest.mark.parametrize(
        "mode", [pytest.param(name, marks=[needs_llvmlite] if name == "O1" else []) for name in names]
    )


@contextlib.contextmanager
def users_policy(seconds=None):
    """For code that is not forced. Decisions go by the clock `seconds()`, or by one that ticks at each reading.

    It gives a function that says whether compiled code has run since; `stats` counts the runs only of forced code.
    """
    from pijit.engine import compiler
    from pijit.engine.machine import MACHINE
    from pijit.strategy.facts import Budget

    regions, generate = [], compiler.generate

    def keep(*arguments):
        regions.append(generate(*arguments))
        return regions[-1]

    clock = seconds or itertools.count(0, 1e-3).__next__
    with (
        mock.patch.multiple(MACHINE, read_clock=clock, budget=Budget(), _spent=0.0),
        mock.patch("pijit.runtime.alarm.shut_for", return_value=False),  # it goes by the real clock
        mock.patch("pijit.engine.back_ends.may_go_aside", return_value=False),  # and so does a snapshot
        mock.patch.object(compiler, "generate", keep),
    ):
        yield lambda: any(region.work for region in regions)
