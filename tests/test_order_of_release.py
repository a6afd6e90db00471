"""A real object that dies in native code lets go of what it holds in CPython's order."""

import pytest

import pijit
from tests.harness import compiled, load
from tests.modes import each_mode, needs_llvmlite

SOURCE = """
import functools, operator, types
from collections import OrderedDict, defaultdict, deque
from itertools import *
log = []
class Mortal:
    def __init__(self, name): self.name = name
    def __del__(self): log.append(self.name)
    def __call__(self, *args): return self
    def __iter__(self): return self
    def __next__(self): return Mortal("from " + self.name)
class Slotted: __slots__ = ("first", "second", "__dict__")
class Table(dict): pass
class Items(list): pass
def started(iterator):
    next(iterator)
    return iterator
def having(owner, **fields):
    for name in fields:
        setattr(owner, name, fields[name])
    return owner
def closure(a, b, c):
    return lambda x=a, *, y=b: c
def run(held):
    held.pop()
    log.append("after")
"""
HOLDERS = """
    {a: b, c: d}; {1: a, b: c, "x": d}; {"x": a, "y": b}; defaultdict(a, {b: c}); OrderedDict({a: b, c: d})
    having(Table({a: b}), x=c); having(Items([a, b]), x=c); having(Slotted(), x=a, first=b, second=c)
    deque([a, b, c]); slice(a, b, c); having(closure(a, b, c), x=d); types.MethodType(a, b)
    types.SimpleNamespace(x=a, y=b); having(ValueError(a), x=b, __context__=ValueError(c), __cause__=ValueError(d))
    started(enumerate(a)); started(zip(a, b)); map(a, b, c); filter(a, b); iter(a, b); started(accumulate(a, b))
    started(chain(a, b)); started(combinations([a, b, c], 2)); started(product([a, b], [c, d])); compress(a, b)
    started(cycle(a)); dropwhile(a, b); takewhile(a, b); filterfalse(a, b); starmap(a, b); started(groupby(a, b))
    started(pairwise(a)); started(zip_longest(a, b, fillvalue=c)); operator.methodcaller("x", a, y=b)
    having(functools.partial(a, b, y=c), x=d)
"""


def deaths(module, holder):
    held = [eval(f"lambda a, b, c, d: {holder}", vars(module))(*map(module.Mortal, "abcd"))]
    module.log.clear()
    module.run(held)
    return module.log.copy()


@needs_llvmlite
def test_what_an_object_holds_dies_in_order():
    plain, fast = load(SOURCE), compiled("O1", SOURCE)
    for holder in HOLDERS.strip().replace("\n", ";").split(";"):
        pijit.reset(fast.run)  # or it would learn to leave the release to CPython
        exits = pijit.stats(fast.run).exits
        assert deaths(fast, holder) == deaths(plain, holder), holder
        assert pijit.stats(fast.run).exits > exits


OWNERS = {
    "instance": "having(Mortal('owner'), x=Mortal('old'))",
    "list": "[Mortal('first'), Mortal('old'), Mortal('last')]",
    "dict": "{0: Mortal('first'), 1: Mortal('old'), 2: Mortal('last')}",
}
WRITES = [("instance", write) for write in ("{}.x = 3", "del {}.x", "setattr({}, 'xy'[i // 9], 3)")]
WRITES += [(owner, write) for owner in ("list", "dict") for write in ("{}[1] = 3", "del {}[1]", "{}.pop(1)")]


@each_mode("evaluator", "O1")
@pytest.mark.parametrize(("owner", "write"), WRITES)
def test_a_write_releases_the_old_value_and_a_temporary_owner_in_order(owner, write, mode):
    source = f"def run(held):\n for i in range(len(held)):\n  {write.format('held.pop()')}\n  log.append('after')"
    plain, fast = load(SOURCE, source), compiled(mode, SOURCE, source)
    for module, count in [(plain, 1)] + [(fast, 4)] * 4:  # once it is warm, 3.14 has another order for some
        module.run([eval(OWNERS[owner], vars(module)) for _ in range(count)])
    assert fast.log == plain.log * 16
    assert pijit.stats(fast.run).exits


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("write", ["[:] = 1, 2, 3", "[1:] = [1, 2]", "[:] = 1, 2", "[::2] = 1, 2", "[::-1] = 1, 2, 3"])
def test_a_slice_releases_its_old_items_in_order(write, mode):
    source = f"def run(lists):\n for items in lists:\n  items{write}\n  log.append('after')\n return lists"
    plain, fast = load(SOURCE, source), compiled(mode, SOURCE, source)
    for module in [plain, fast] * 3:
        lists = module.run([eval(OWNERS["list"], vars(module)) for _ in range(3)])
        module.log.append([[item for item in items if type(item) is int] for items in lists])
        del lists
    assert fast.log == plain.log
    assert pijit.stats(fast.run).exits or pijit.stats(fast.run).compiled_runs


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("statement", ["held.pop()", "held[0][:] = 1, 2, 3"])
def test_an_item_that_a_finalised_one_shares_dies_in_its_own_place(statement, mode):
    source = f"def run(held):\n {statement}\n log.append('after')"
    plain, fast = load(SOURCE, source), compiled(mode, SOURCE, source)
    holder = "[a, b, having(c, shared=a)]"
    assert deaths(fast, holder) == deaths(plain, holder)
    assert pijit.stats(fast.run).exits
