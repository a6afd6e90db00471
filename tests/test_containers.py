"""Dicts, sets, deques, heaps and sorting give CPython's results, and run the user's code just as CPython does."""

import gc
import sys
import traceback

import pytest

import pijit
from tests.container_programs import HOSTILE, ORDINARY, PRELUDE
from tests.harness import compiled, load
from tests.modes import needs_llvmlite

SIZE = 30


def observed(module):
    module.log.clear()
    try:
        result = repr(module.run(SIZE))
    except Exception as error:
        result = repr(error), [(frame.name, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    return result, list(module.log)


def settled(source, mode="O1"):
    """It is compared with plain code at each stage of its compiling."""
    want, module = observed(load(PRELUDE, source)), compiled(mode, PRELUDE, source, test_graph_ir=True)
    assert "NameError" not in str(want)
    for _ in range(12):
        before = pijit.stats(module.run).compilations
        assert observed(module) == want
        if pijit.stats(module.run).compilations == before:
            break
    return module


def blocks_gained(module):
    gc.collect()
    before = sys.getallocatedblocks()
    for _ in range(8):
        module.run(SIZE)
    gc.collect()
    return sys.getallocatedblocks() - before


@needs_llvmlite
@pytest.mark.parametrize("name", ORDINARY)
def test_it_stays_in_native_code(name):
    module = settled(ORDINARY[name])
    before = pijit.stats(module.run)
    assert min(blocks_gained(module) for _ in range(3)) < 8  # a draft may be optimised meanwhile
    after = pijit.stats(module.run)
    report = str(pijit.explain(module.run))
    assert after.exits - before.exits <= 1 and after.native_runs - before.native_runs in (24, 25), report


@needs_llvmlite
@pytest.mark.parametrize("name", HOSTILE)
def test_user_code_runs_as_in_cpython(name):
    stats = pijit.stats(settled(HOSTILE[name]).run)
    assert stats.compilations and stats.native_runs + stats.exits


@pytest.mark.parametrize("name", ["deques", "counting", "heaps of objects"])
def test_bytecode_agrees(name):
    assert pijit.stats(settled(ORDINARY[name], "O0").run).compilations
