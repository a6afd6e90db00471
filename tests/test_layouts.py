"""Fields are found wherever CPython keeps them, which depends on the class and on the instance's history."""

import random

import pytest

import pijit
from tests.harness import runs
from tests.modes import MODES, each_mode


class Slotted:
    __slots__ = ("kept",)


def ordinary():
    return type("Ordinary", (), {})()


def with_its_dict_made():
    instance = ordinary()
    vars(instance)
    return instance


def with_a_dict_of_its_own():
    instance = ordinary()
    instance.__dict__ = {"other": 0}
    return instance


def with_many_fields():
    instance = ordinary()
    for number in range(40):
        setattr(instance, f"field{number}", number)
    return instance


def built_on(base):
    return lambda: type("Derived", (base,), {})()


MAKERS = {
    "ordinary": ordinary,
    "dict made": with_its_dict_made,
    "own dict": with_a_dict_of_its_own,
    "many fields": with_many_fields,
    **{base.__name__: built_on(base) for base in (Slotted, list, dict, random.Random)},
}


def count_up(instance, passes):
    for number in range(passes):
        instance.total += number
        instance.last = [instance.total]
    return instance.total


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("name", MAKERS)
def test_fields_are_read_and_written(name, mode):
    compiled, instance = pijit.compile(count_up, **MODES[mode]), MAKERS[name]()
    pijit.reset(compiled)
    instance.total = instance.last = 0
    before = runs(compiled, mode)
    assert [compiled(instance, 100) for _ in range(4)] == [4950, 9900, 14850, 19800]
    assert (instance.total, instance.last) == (19800, [19800])
    assert runs(compiled, mode) > before


def tally(text, scale):
    counts = {}
    for character in text:
        counts[character] = counts.get(character, 0) + 1
        counts[ord(character) * scale] = 0
    return counts


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("scale", [1, 2**40, 0.5])
def test_keys_that_have_no_object_yet(scale, mode):
    compiled = pijit.compile(tally, **MODES[mode])
    before = runs(compiled, mode)
    assert [compiled("abc\u20acab", scale) for _ in range(3)] == [tally("abc\u20acab", scale)] * 3
    assert runs(compiled, mode) > before
