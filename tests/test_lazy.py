"""Every lazy builtin does what the real one does: in a region, across an exit at any point, and when it escapes.

A new row in `pijit/graph/forms.py` needs a line in `EXAMPLES`.
"""

import functools

import pytest

import pijit
from pijit.graph import forms  # noqa: F401  (its rows fill LAZY)
from pijit.graph.lazy import LAZY, Lazy, State
from tests.harness import assert_ran, assert_same, compiled, load, outcome
from tests.modes import each_mode

# Expressions over the iterable `xs`, and `f`, which is a function of one or two numbers.
EXAMPLES = {
    "map": ["map(f, xs)", "map(f, xs, range(9))"],
    "filter": ["filter(f, xs)", "filter(None, xs)"],
    "filterfalse": ["filterfalse(f, xs)"],
    "starmap": ["starmap(f, zip(xs, range(9)))"],
    "compress": ["compress(xs, selectors=[1, 0, 1, 1, 1])"],
    "takewhile": ["takewhile(f, xs)"],
    "pairwise": ["pairwise(xs)", "pairwise(map(f, xs))", "pairwise(f(x) for x in xs)"],
}
CASES = [pytest.param(example, id=example) for examples in EXAMPLES.values() for example in examples]

PRELUDE = """
from itertools import *
log = []
def f(x, y=0):
    log.append((x, y))
    if 70 in (x, y):
        id(x)  # it has no rule, so the region exits in the midst of a step
    if 80 in (x, y):
        raise ValueError(x)
    if 90 in (x, y):
        raise StopIteration
    return x + y
"""
INPUTS = [[1, 2, 3, 4], [], [5], [1, 0, 2, 3], [1.5, 2, 70, 3, 0, 70], [1, 2, 80, 3], [80, 1], [1, 2, 90, 3]]
USES = {
    "loop": "return [item for item in {}]",
    "escape": "it = {}\n for item in it:\n  break\n return it",
    "after the end": "it = {}\n for item in it:\n  log.append(item)\n return it",
}


def rest_of(module, items):
    """The class of the result, all that it still gives, and the calls of `f`."""
    result = module.run(items)
    steps = [outcome(lambda: next(iter(result), None)) for _ in range(6)]
    return type(result).__name__, result if type(result) is list else steps, module.log


def test_every_row_has_an_example():
    assert {form.name for form in LAZY.values()} == set(EXAMPLES)


@each_mode("O0", "O1")
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("example", CASES)
def test_it_behaves_as_the_real_one(example, use, mode):
    source = "def run(xs):\n " + USES[use].format(example)
    plain, module = load(PRELUDE, source), compiled(mode, PRELUDE, source)
    for items in INPUTS:
        assert_same(
            outcome(functools.partial(rest_of, plain), items), outcome(functools.partial(rest_of, module), items)
        )
    assert pijit.stats(module.run).compilations


@each_mode("O1")
@pytest.mark.parametrize("example", CASES)
def test_a_loop_over_it_stays_in_the_region(example, mode):
    module = compiled(mode, PRELUDE, f"def run(xs):\n for item in {example}:\n  log.append(item)")
    module.run(INPUTS[0])
    assert_ran(module.run, mode)
    assert pijit.stats(module.run).exits == 0


@each_mode("O1")
@pytest.mark.parametrize("example", CASES)
def test_a_running_one_is_taken_over(example, mode):
    """The first pass exits, so the region at the loop's header meets a real iterator that has begun."""
    source = f"def run(xs):\n for n, item in enumerate({example}):\n  log.append(item)\n  if not n: id(n)\n return log"
    plain, module = load(PRELUDE, source), compiled(mode, PRELUDE, source)
    assert module.run(INPUTS[0]) == plain.run(INPUTS[0])
    assert_ran(module.run, mode)
    assert "made elsewhere" not in " ".join(str(pijit.explain(module.run)).split())


def test_a_member_that_cannot_be_found_is_refused():
    with pytest.raises(ValueError, match="the member count of filter was found in 0 places"):
        Lazy(filter, lambda test, items, /: ..., "items", State("count", lambda marker: filter(None, [])))
