"""Dicts, sets, deques, heaps and sorting give CPython's results, and run the user's code just as CPython does."""

import gc
import random
import sys
import traceback

import pytest

import pijit
from tests.container_programs import HOSTILE, ORDINARY, PRELUDE, SAMPLED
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


@pytest.mark.parametrize("name", [*ORDINARY, *HOSTILE])
def test_the_evaluator_agrees(name):
    stats = pijit.stats(settled((ORDINARY | HOSTILE)[name], "evaluator").run)
    assert stats.compiled_runs if name in ORDINARY else stats.compiled_runs + stats.exits


@pytest.mark.parametrize("name", ["deques", "counting", "heaps of objects"])
def test_bytecode_agrees(name):
    assert pijit.stats(settled(ORDINARY[name], "O0").run).compilations


KINDS_OF_ITEM = (
    lambda n: n * 8,
    lambda n: n / 2 if n % 3 else n // 2,
    lambda n: 2**53 + n if n % 2 else float(2**53 + n),
    lambda n: "prefix\xff\u0100"[: n % 9] + str(n),
    lambda n: (n % 5 - 3, str(n % 7)),
)


@needs_llvmlite
@pytest.mark.parametrize("name", SAMPLED)
def test_random_contents(name):
    plain, module, rng = load(PRELUDE, SAMPLED[name]), compiled("O1", PRELUDE, SAMPLED[name]), random.Random(1)
    for _ in range(600):
        item, spread = rng.choice(KINDS_OF_ITEM), rng.choice((4, 40, 400))
        sizes = [rng.randrange(rng.choice((3, 20, 200))) for _ in range(2)]
        xs, ys = ([item(rng.randrange(-spread, spread)) for _ in range(size)] for size in sizes)
        assert repr(module.run(xs, ys)) == repr(plain.run(xs, ys))
    assert pijit.stats(module.run).exits < 20 < pijit.stats(module.run).native_runs
