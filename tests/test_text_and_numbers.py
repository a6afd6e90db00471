"""The short cuts that native code takes for strings and numbers give just what CPython gives."""

import math
import random
import tracemalloc

import pytest

import pijit
from pijit.codegen.native.images import RUNTIMES
from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome
from tests.modes import each_mode, needs_llvmlite

PIECES = ["", "a", "bc", "a longer piece", "\xe9", "x", "\u20ac!", "y", "\U0001f600", "z", "\xff\xfe", ""]

GROWING = {
    "alone": "text += piece",
    "spelt out": "text = text + piece",
    "kept": "text += piece; kept.append(text)",
    "kept before": "old = text; text += piece; kept.append(old)",
    "twice": "text += text[:3] + piece; text += text",
    "as a key": "text += piece; table[text] = len(text); del table[text]",
    "by character": "\n        for each in piece: text += each",
    "in a callee": "text = grow(text, piece); kept.append(grow(text, 'tail'))",
    "in a tuple": "pair = text, piece; text += piece; kept.append(pair[0])",
    "formatted": "text += f'{piece}|{len(text)}{piece}'",
}


def agree(source, mode, *calls):
    plain, fast = load(source), compiled(mode, source)
    for arguments in calls * 3:
        assert_same(outcome(plain.run, *arguments), outcome(fast.run, *arguments))
    assert_ran(fast.run, mode)
    return fast


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("name", GROWING)
@isolated
def test_a_growing_string_changes_no_other(name, mode):
    source = f"""
def grow(text, piece):
    for _ in range(len(piece)):
        text += piece
    return text
def run(text, pieces):
    kept, table = [], {{}}
    for piece in pieces:
        {GROWING[name].strip()}
    return text, kept
"""
    if (name, mode) != ("as a key", "O0"):  # it has no dicts
        agree(source, mode, ("", PIECES), ("".join(["given ", "text"]), PIECES[::-1]), ("ab", ["c", 1]))


@each_mode("O0", "O1")
@isolated
def test_a_long_string_grows_in_place(mode):
    run = compiled(
        mode, "def run(n):\n    text = ''\n    for i in range(n):\n        text += 'abcdefgh'\n    return text"
    ).run
    assert run(10) == "abcdefgh" * 10
    assert_ran(run, mode)
    for _ in range(3):
        run(1000)
    if mode == "O0":  # that leaves it to CPython
        assert "long string" in str(pijit.explain(run))
        return
    tracemalloc.start()
    assert len(run(50_000)) == 400_000
    assert tracemalloc.get_traced_memory()[1] < 600_000


@needs_llvmlite
@isolated
def test_integers_as_text():
    numbers = [sign * (10**power + step) for power in range(19) for step in (-1, 0, 1) for sign in (1, -1)]
    source = "def run(numbers):\n    return [(str(n), repr(n), f'{n}', f'<{n}>') for n in numbers]"
    agree(source, "O1", ([*numbers, 2**63 - 1, 1 - 2**63],), ([1, -(2**63), 2**64, True],))


@needs_llvmlite
@pytest.mark.parametrize("odd", ["-12", " 7 ", "1_000", "007", "\u0663", "9" * 18, "9" * 19, "9" * 400, "", "1x", "-"])
@isolated
def test_text_as_integers(odd):
    source = "def run(texts):\n    return [int(text) for text in texts], [int(each) for each in texts[-1]]"
    agree(source, "O1", (["0", "12", "345"],), (["1", odd, "2"],), ([odd],))


@needs_llvmlite
@isolated
def test_squares_and_roots_by_power_have_the_c_librarys_bits():
    draw = random.Random(1)
    values = [math.ldexp(1 + draw.random(), draw.randint(-140, 140)) for _ in range(100_000)]
    values += [math.nextafter(edge, towards) for edge in (1.0, 2**0.5, 2.0, 4.0) for towards in (0, edge, 9)]
    source = "def run(values):\n    return [(x ** 2, (-x) ** 2.0, x ** 0.5) for x in values]"
    plain, fast = load(source), compiled("O1", source)
    assert fast.run(values) == plain.run(values)
    assert_ran(fast.run, "O1")
    for odd in (0.0, -0.0, -1.0, 1e200, 1e-200, 5e-324, math.inf):
        assert_same(outcome(plain.run, [odd]), outcome(fast.run, [odd]))


@needs_llvmlite
@isolated
def test_recursion_through_a_generator_expression_stays_in_one_region():
    source = """
        def count(tree):
            return 1 + sum(count(child) for child in tree)
        def run(tree):
            return [count(tree) for _ in range(3)]
    """
    fast = agree(source, "O1", ([[[], [[]]], [], [[[[]]]]],))
    assert not pijit.stats(fast.run).fallbacks


LONG = """
def run(pairs):
    results = []
    for a, b in pairs:
        results.append((a * b, a // b, a % b))
    return results
"""


def long_integers(rng):
    """Runs of ones and zeros make the carries, and the guesses of a quotient that have to be taken back."""
    digits = rng.choice([rng.randrange(1, 9), rng.randrange(1, 30), rng.randrange(254, 259)])
    edges = [0, 1, 2**29, 2**29 - 1, 2**30 - 1, 2**30 - 2]
    parts = [rng.choice([*edges, rng.getrandbits(30), rng.getrandbits(rng.randrange(30))]) for _ in range(digits)]
    return rng.choice([1, -1]) * sum(part << 30 * place for place, part in enumerate(parts))


@needs_llvmlite
@isolated
def test_products_and_quotients_of_long_integers():
    rng, fast = random.Random(1), compiled("O1", LONG)
    pairs = [(2**100, 3**70)] + [(long_integers(rng), long_integers(rng) or 1) for _ in range(2000)]
    pairs += [(b * long_integers(rng) + rng.choice([0, 1, -1, b - 1]), b) for _, b in pairs]
    pairs = [(a, b) for a, b in pairs if min(abs(a), abs(b)).bit_length() < 9000 and abs(a) >= 2**64]
    expected = load(LONG).run(pairs)
    for _ in range(4):
        before, results = pijit.stats(fast.run).native_runs, fast.run(pairs)
        assert results == expected
    assert pijit.stats(fast.run).native_runs == before + 1
    small = {value: value for value in range(-5, 257)}
    assert all(value is small.get(value, value) for row in results for value in row)
    assert any("long_integers.floor_division" in name for name in RUNTIMES[True].images | RUNTIMES[False].images)
