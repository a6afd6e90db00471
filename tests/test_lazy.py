"""Every lazy builtin does what the real one does: in a region, across an exit at any point, and when it escapes.

A new row in `pijit/graph/forms.py` needs a line in `EXAMPLES`.
"""

import contextlib
import functools
import re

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
    "accumulate": [
        "accumulate(xs)",
        "accumulate(xs, f)",
        "accumulate(xs, initial=0)",
        "accumulate(xs, func=f, initial=70.5)",
        "accumulate(map(f, xs), None, initial=None)",
        "accumulate((f(x) for x in xs), max)",
    ],
}
CASES = [pytest.param(example, id=example) for examples in EXAMPLES.values() for example in examples]

PRELUDE = """
from itertools import *
log = []
def leave():
    locals()
def f(x, y=0):
    log.append((x, y))
    if 70 in (x, y):
        locals()  # the region exits in the midst of a step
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
    source = (
        f"def run(xs):\n for n, item in enumerate({example}):\n  log.append(item)\n  if not n: leave()\n return log"
    )
    plain, module = load(PRELUDE, source), compiled(mode, PRELUDE, source)
    assert module.run(INPUTS[0]) == plain.run(INPUTS[0])
    assert_ran(module.run, mode)
    assert "made elsewhere" not in " ".join(str(pijit.explain(module.run)).split())


@each_mode("O0", "O1")
@pytest.mark.parametrize("arguments", ["xs", "xs, max", "xs, lambda a, b: a * b, initial=2", "xs, initial=0"])
def test_a_sum_over_accumulate_stays_in_the_region(arguments, mode):
    source = f"def run(xs):\n return sum(accumulate({arguments}))"
    plain, module = load(PRELUDE, source), compiled(mode, PRELUDE, source)
    assert module.run([3, 1, 4, 1, 5]) == plain.run([3, 1, 4, 1, 5])
    assert_ran(module.run, mode)
    assert pijit.stats(module.run).exits == 0


NOISY = """
import sys
class Noisy:
    def __init__(self, name):
        self.name = name
    def __add__(self, other):
        log.append(("add", self.name, other.name))
        if other.name == "exit":
            sys.setprofile(None)
        if other.name == "raise":
            raise ValueError(self.name)
        return Noisy(self.name + other.name)
    def __call__(self, total, item):
        return total + item
    def __del__(self):
        log.append(("del", self.name))
def noisy(names):
    return [Noisy(name) for name in names]
"""
ENDINGS = {
    "end": "pass",
    "break": "if len(log) > 3: break",
    "exit and break": "if len(log) > 3: sys.setprofile(None); break",
}


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    "arguments",
    [
        "map(Noisy, xs)",
        "map(Noisy, xs), Noisy('func'), initial=Noisy('initial')",
        "noisy(xs), Noisy('func')",
        "held.pop(), held.pop(), initial=held.pop()",
    ],
)
def test_accumulate_releases_objects_as_the_real_one_does(arguments, ending, mode):
    source = f"""
    def run(xs, held):
        for item in accumulate({arguments}):
            log.append(item.name)
            del item
            {ENDINGS[ending]}
        log.append("after")
    """

    def effects(module, names):
        module.log.clear()
        held = [module.Noisy("initial"), module.Noisy("func"), module.noisy(names)]
        return outcome(lambda: module.run(names, held)), module.log.copy()

    plain, module = load(PRELUDE, NOISY, source), compiled(mode, PRELUDE, NOISY, source)
    for names in [["a", "b", "c", "d"], [], ["a"], ["a", "exit", "c"], ["a", "raise", "c"]] * 2:
        assert effects(module, names) == effects(plain, names)
    assert_ran(module.run, mode)


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("steps", range(3))
def test_an_unfinished_accumulate_releases_its_members_in_order(steps, mode):
    source = f"""
    def run(held):
        it = accumulate(held.pop(), held.pop(), initial=held.pop())
        {"next(it); " * steps}del it
        log.append("after")
    """
    plain, module = load(PRELUDE, NOISY, source), compiled(mode, PRELUDE, NOISY, source)
    for each in (plain, module):
        each.run([each.Noisy("initial"), each.Noisy("func"), each.noisy("abc")])
    assert module.log == plain.log
    assert_ran(module.run, mode)


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("arguments", ["xs, initial=start", "xs, func, initial=start"])
def test_accumulate_takes_any_values(arguments, use, mode):
    source = "def run(xs, func, start):\n " + USES[use].format(f"accumulate({arguments})")

    def result(module, xs, func, start):
        module.log.clear()
        found = iter(module.run(xs, module.f if func == "f" else func, start))
        return [outcome(lambda: next(found)) for _ in range(6)], module.log

    plain, module = load(PRELUDE, source), compiled(mode, PRELUDE, source)
    for case in [
        ([1, 2, 3], None, None),
        ([1, 2, 3], "f", 0),
        ([], "f", False),
        ([2**62, 2**62, 0.5, 1j], None, 1),
        ([1, "a", 2], None, None),
        ([None, None], None, None),
        ([[1], [2], [3]], None, []),
        ("abc", None, ""),
        ([1, 2, 3], lambda total, item: None, None),
        ([1, 2], 5, None),
        (5, None, 1),
    ]:
        assert_same(*(outcome(functools.partial(result, each), *case) for each in (plain, module)))
    assert_ran(module.run, mode)


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("arguments", ["xs, again", "map(again, xs)", "map(again, xs), initial=100"])
def test_accumulate_may_be_stepped_from_within_its_step(arguments, mode):
    source = f"""
    def run(xs):
        def again(x, y=0):
            if x in (1, 4):
                log.append(next(it))
            return x + y
        it = accumulate({arguments})
        for item in it:
            log.append(item)
        return log
    """
    plain, module = load(PRELUDE, source), compiled(mode, PRELUDE, source)
    for xs in ([2, 3, 5], [3, 4, 5, 6], [1, 2, 3, 4, 5]):
        assert_same(outcome(plain.run, xs), outcome(module.run, xs))
    assert_ran(module.run, mode)


MORTAL = """
class Mortal:
    def __init__(self, name):
        self.name = name
    def __call__(self, item, *others):
        if item.name == "raise":
            raise ValueError
        return Mortal("key of " + item.name)
    def __lt__(self, other):
        if "odd" in self.name:
            raise ValueError
        return self.name < other.name
    def __del__(self):
        log.append(self.name)
"""
FINE, RAISING, UNORDERED = ["a", "b", "c", "d"], ["a", "b", "raise", "d"], ["b", "a", "odd", "d"]
# In these, `F` is a function and `X` a list, which nothing else holds.
DYING = {
    **{f"it = {name}(F, X); del it": [FINE] for name in ("map", "filter", "filterfalse", "starmap", "takewhile")},
    **{f"it = {name}(X, X); del it": [FINE] for name in ("zip", "chain", "compress")},
    "it = map(F, X, X, X); del it": [FINE],
    "a, b = map(F, X)": [FINE, RAISING],
    "a, b, c, d, e, f = filter(F, X)": [FINE, RAISING],
    "list(map(F, X))": [FINE, RAISING],
    "any(map(F, X))": [FINE],
    "min(map(F, X), key=F)": [FINE],
    "min(F, F, F, key=F)": [FINE],
    "sorted(map(F, X), key=F)": [FINE, RAISING, UNORDERED],
}


@each_mode("evaluator")
@pytest.mark.parametrize("statement", DYING)
def test_objects_die_in_cpythons_order(statement, mode):
    source = f"def run(held):\n {re.sub('[FX]', 'held.pop()', statement)}\n log.append('after')"

    def deaths(module, names):
        held = [
            module.Mortal(f"F{n}") if letter == "F" else [module.Mortal(name) for name in names]
            for n, letter in enumerate(re.findall("[FX]", statement))
        ]
        for n, items in enumerate(held):
            if type(items) is list:
                items.append(module.Mortal(f"end{n}"))
        del items
        held.reverse()
        module.log.clear()
        with contextlib.suppress(ValueError):
            module.run(held)
        return module.log.copy()

    plain, module = load(PRELUDE, MORTAL, source), compiled(mode, PRELUDE, MORTAL, source)
    for names in DYING[statement] * 2:
        assert deaths(module, names) == deaths(plain, names)
    assert pijit.stats(module.run).compilations


def test_a_member_that_cannot_be_found_is_refused():
    with pytest.raises(ValueError, match="the member count of filter was found in 0 places"):
        Lazy(filter, lambda test, items, /: ..., "items", State("count", lambda marker: filter(None, [])))


def test_an_order_of_release_that_lacks_a_member_is_refused():
    with pytest.raises(ValueError, match="must name each member of filter once"):
        Lazy(filter, lambda test, items, /: ..., "items", releases="items")
