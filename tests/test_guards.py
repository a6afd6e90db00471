"""Guards pass on what they were made from, run no user code, and notice every change that matters."""

import array
import collections
import copy
import functools
import gc
import math
import weakref
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import pijit
from pijit.cache import registry
from pijit.cpython.memory import MISSING
from pijit.graph import kinds
from pijit.graph.printer import describe
from pijit.guard.assumptions import Assumption
from pijit.guard.holding import hold, is_atom
from pijit.guard.origins import Alive, Bases, Definer, Entry, FunctionPart, Inherited, InheritedAfter, SharedField
from pijit.guard.tests import Attr, Equal, Id, Repr, Type
from pijit.strategy import verdicts
from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome
from tests.modes import each_mode, needs_llvmlite

many = settings(max_examples=10 * settings().max_examples)

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.sampled_from([2**63 - 1, 2**63, 2**64, -(2**63) - 1]),
    st.floats(),
    st.complex_numbers(),
    st.sampled_from(["", "a", "\xe9", "text"]),
    st.binary(max_size=5),
)
atoms = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=5)
OBJECTS = [
    *(len, math.sin, [].append, dict.fromkeys, str.upper, math, int, collections.Counter, is_atom, lambda: 0),
    *([], {}, set(), frozenset(), range(3), bytearray(), collections.Counter(), collections.Counter().update, object()),
    *(np.zeros(2), np.zeros((2, 2), "i1"), np.zeros(2, ">f8"), np.zeros(2, object), np.float32(1), np.float16(1)),
    *(array.array("d"), array.array("L"), np.bool_(True)),
]
values = atoms | st.integers(0, len(OBJECTS) - 1).map(OBJECTS.__getitem__)

HOSTILE = """
import types
touched = []
def hooks():
    def hook(name):
        def method(*args):
            touched.append(name)
            raise RuntimeError(name)
        return method
    names = "eq ne hash bool len iter repr str getattribute getattr instancecheck subclasscheck index float".split()
    return {f"__{name}__": hook(name) for name in names} | {"__class__": property(hook("class"))}
Meta = type("Meta", (type,), hooks())
Odd = Meta("Odd", (), hooks() | {"method": lambda self: 1})
cases = {
    "class": Odd,
    "instance": Odd(),
    "instance of an ordinary metaclass": type("Plain", (), hooks())(),
    "int": Meta("Int", (int,), hooks())(1),
    "float": type("Float", (float,), hooks())(1.0),
    "module": type("Module", (types.ModuleType,), hooks())("name"),
    "in a tuple": (1, Odd()),
    "bound method": types.MethodType(lambda self: 1, Odd()),
    "method of a callable": types.MethodType(Odd, 1),
    "builtin method": list.append.__get__(Meta("List", (list,), hooks())()),
    "builtin method of a class": type.mro.__get__(Odd),
}
"""
each_hostile = pytest.mark.parametrize("name", list(load(HOSTILE).cases))


def fact_about(origin):
    value = origin.read()
    is_plain = is_atom(value) or type(origin) is Bases  # which gives addresses
    return Assumption(origin, Attr(False) if value is MISSING else Equal(value) if is_plain else Id(hold(value)))


@many
@given(values, values)
def test_a_kind_matches_its_value_and_no_other_class(value, other):
    kind, other_kind = kinds.kind_of(value), kinds.kind_of(other)
    assert kinds.kind_of(value) is kind
    assert kinds.matches(value, kind)
    assert kinds.admits(kinds.ANY, kind)
    assert type(other) is type(value) or not kinds.matches(other, kind)
    union = kinds.join((kind, other_kind))
    assert union is kinds.join((other_kind, kind))
    assert kinds.matches(value, union) and kinds.matches(other, union)
    assert kinds.covers(union, kind) and kinds.admits(union, kind)


@many
@given(values, values)
def test_an_assumption_holds_until_its_origin_changes(value, other):
    namespace = {"name": value}
    fact = fact_about(Entry(lambda: namespace, "global", "name"))
    assert fact.holds()
    assert str(fact).startswith("global name ")
    namespace["name"] = other
    assert not fact.holds() or other is value or (is_atom(other) and repr(other) == repr(value))
    del namespace["name"]
    assert not fact.holds()


@pytest.mark.parametrize(
    ("first", "second"),
    [(0.0, -0.0), (1, True), (1, 1.0), (0j, complex(0, -0.0)), ("a", b"a"), (1.0, np.float64(1)), ((1,), (1, 1))],
)
def test_equal_tells_apart(first, second):
    for a, b in (first, second), (second, first), ((first,), (second,)):
        if is_atom(a):
            assert Equal(a).passes(a)
            assert not Equal(a).passes(b)


containers = st.lists(atoms, max_size=3) | st.dictionaries(scalars, atoms, max_size=3)


@many
@given(containers, containers | values)
def test_equal_passes_only_a_container_that_prints_alike(value, other):
    test = Equal(copy.copy(value))
    assert test.passes(value)
    assert not test.passes(other) or repr(other) == repr(value)
    value.append(None) if type(value) is list else value.update(extra=None)
    assert not test.passes(value)


@many
@given(values, values)
def test_type_and_repr_pass_on_their_own_value_and_its_like(value, other):
    by_type, by_repr = Type(hold(type(value))), Repr(Repr.of(value))
    assert by_type.passes(value) and by_repr.passes(value)
    assert by_type.passes(other) == (type(other) is type(value))
    assert by_repr.passes(other) == (repr(other) == repr(value))
    assert not by_type.passes(MISSING) and not by_repr.passes(MISSING)


def test_repr_fails_rather_than_raises():
    assert not Repr("text").passes(load(HOSTILE).cases["instance"])


def test_equal_passes_a_nan():
    assert Equal(float("nan")).passes(float("nan"))


def test_an_assumption_about_the_dead_fails():
    module = load("class Gone:\n    size = 1\ndef gone(x=1): pass")
    identity = Id(hold(module.gone))
    facts = [fact_about(Inherited(module.Gone, "size")), fact_about(FunctionPart(module.gone, "__defaults__"))]
    facts.append(Assumption(Alive(weakref.ref(module.Gone)), Attr(True)))
    assert all(fact.holds() for fact in facts)
    del module.Gone, module.gone
    gc.collect()
    assert not any(fact.holds() or not str(fact) for fact in facts)
    assert not identity.passes(None)


@each_hostile
def test_kinds_run_no_user_code(name):
    module = load(HOSTILE)
    value = module.cases[name]
    kind = kinds.kind_of(value)
    assert kinds.matches(value, kind)
    assert kind.is_alive
    for other in map(kinds.kind_of, [1, 1.0, *OBJECTS]):
        kinds.matches(value, kinds.join((other, kinds.NONE)))
        kinds.admits(kind, other), kinds.is_final(kind), kinds.is_leaf(kind), repr(kind)
    assert module.touched == []


@each_hostile
def test_assumptions_run_no_user_code(name):
    module = load(HOSTILE)
    value, cls = module.cases[name], type(module.cases[name])
    origins = [Entry(lambda: module.cases, "global", name), Inherited(cls, "method"), Inherited(cls, "absent")]
    origins += [kind(cls, "method") for kind in (Definer, Bases, SharedField)]
    origins.append(InheritedAfter(cls, cls, "method"))
    assert all(fact_about(origin).holds() for origin in origins)
    tests = [*map(Equal, (1, 1.0, (1, 2), [1], {1: 2})), Id(hold(len)), Type(hold(int)), Attr(False)]
    assert not any(test.passes(value) for test in tests)
    assert module.touched == []


@each_hostile
def test_describing_runs_no_user_code(name):
    module = load(HOSTILE)
    assert describe(module.cases[name])
    assert module.touched == []


@each_mode("O0", "O1")
@isolated
def test_compiled_code_runs_no_more_user_code_than_plain(mode):
    source = """
        def run(value):
            count = 0
            for item in (value, current, None):
                count += item is value
            return count
    """
    module = compiled(mode, HOSTILE, source)
    for value in module.cases.values():
        module.current = value
        if mode == "O0":
            pijit.reset(module.run)
        assert module.run(value) == 2
        pijit.explain(module.run)
        assert module.touched == []
    assert_ran(module.run, mode)


# The source, the arguments that it is compiled for, and others that only this kind of guard tells from those.
LONE_GUARDS = {
    "kind": ("def run(xs): return xs[0] + xs[0] > 0", "[1],", "[np.int8(100)],"),
    "truth": ("def run(pair):\n a, b = pair\n return a", "[1, 2],", "[1, 2, 3],"),
    "bound": ("def run(n):\n for i in range(n): pass\n return [i]", "3,", "0,"),
    "unshadowed": (
        "class Thing:\n def get(self): return 1\ndef run(thing): return thing.get()\n"
        "def with_dict(**fields):\n thing = Thing()\n thing.__dict__ = fields\n return thing",
        "with_dict(),",
        "with_dict(get=int),",
    ),
    "plain": (
        "class Nosy:\n def __repr__(self): return str(sys._getframe(1).f_locals['n'])\n"
        "def run(xs, n):\n n += 1\n return repr(xs)",
        "[1], 1",
        "[Nosy()], 1",
    ),
    "sizes": ("def run(a, b): return a * b + a", "np.ones(3), np.ones(3)", "np.ones(3), np.arange(4.0)"),
}


@each_mode("O0", "O1")
@pytest.mark.parametrize("name", LONE_GUARDS)
@isolated
def test_a_guard_that_stands_alone(name, mode):
    source, usual, other = LONE_GUARDS[name]
    plain, fast = (make("import sys, numpy as np", source) for make in (load, functools.partial(compiled, mode)))

    def compare(arguments):
        assert_same(*(outcome(module.run, *eval(arguments, vars(module))) for module in (plain, fast)))

    for _ in range(3):
        compare(usual)
    if (name, mode) != ("plain", "O0"):  # bytecode leaves that call to CPython
        assert_ran(fast.run, mode)
    compare(other)


WORLD = """
import builtins, types
__builtins__ = dict(vars(builtins))
SCALE = 2
settings = types.ModuleType("settings")
settings.offset = 1
class Base:
    size = 3
    def method(self, x): return x + self.size
class Other:
    size = 30
    def method(self, x): return x - self.size
class Thing(Base):
    pass
thing = Thing()
def helper(x, y=1): return x + y
def rival(x, y=5): return x * y
def named(x, *, z=2): return x * z
def run(n):
    total = 0
    for i in range(n):
        total += helper(i) * SCALE + thing.method(i) + abs(-i) + settings.offset
    return named(total)  # last, since bytecode leaves it to CPython
"""

CHANGES = [
    "SCALE = {}",
    "globals().pop('SCALE', None)",
    "settings.offset = {}",
    "helper, rival = rival, helper",
    "helper.__code__, rival.__code__ = rival.__code__, helper.__code__",
    "helper.__defaults__ = ({},)",
    "helper.__defaults__ = None",
    "named.__kwdefaults__ = dict(z={})",
    "named.__kwdefaults__['z'] = {}",
    "abs = lambda x: {}",
    "globals().pop('abs', None)",
    "__builtins__['abs'] = float",
    "Base.size = {}",
    "Thing.size = {}",
    "Thing.size = property(lambda self: {})",
    "vars(thing)['size'] = {}",
    "Base.method = lambda self, x: {}",
    "Thing.method = staticmethod(lambda x: {})",
    "thing.method = lambda x: {}",
    "Base.method.__code__ = Other.method.__code__",
    "Thing.__bases__ = (Other,)",
    "Thing.__getattribute__ = lambda self, name: float",
    "thing.__class__ = Other",
    "thing = Thing()",
]
HARMLESS_CHANGES = ["unrelated = {}", "Other.size = {}", "SCALE = int('2')", "rival.__defaults__ = ({},)"]


class Twins:
    """One world, plain and compiled."""

    def __init__(self, mode):
        self.plain, self.fast = load(WORLD), compiled(mode, WORLD)
        for _ in range(3):  # until the entry at the start is one that runs to the end
            self.call(3)
        assert_ran(self.fast.run, mode)

    def change(self, statement):
        def attempt(module):
            try:
                exec(statement, vars(module))
            except Exception as error:
                return repr(error)

        assert attempt(self.fast) == attempt(self.plain)

    def call(self, n):
        assert_same(outcome(self.plain.run, n), outcome(self.fast.run, n))


@each_mode("O0", "O1")
@pytest.mark.parametrize("change", CHANGES)
@isolated
def test_a_change_is_noticed(change, mode):
    twins = Twins(mode)
    twins.change(change.format(11))
    with mock.patch.object(verdicts, "most_compilations", return_value=0):  # the first entry is the one on trial
        twins.call(3)


@each_mode("O0", "O1")
@isolated
def test_guards_give_one_verdict_in_any_order_and_a_pass_means_agreement(mode):
    @settings(max_examples=settings().max_examples // 2)
    @given(st.lists(st.sampled_from([*CHANGES, *HARMLESS_CHANGES * 8]), max_size=2), st.randoms(use_true_random=True))
    def check(changes, rng):
        twins = Twins(mode)
        armed = registry.armed_of(twins.fast.run)
        region = armed.gates[armed.listing.start].regions[0]
        rng.shuffle(region.assumptions)
        region.refresh()
        assert not region.broken_assumptions()
        for change in changes:
            twins.change(change.format(11))
        passes, before = not region.broken_assumptions(), pijit.stats(twins.fast.run).guard_misses
        assert passes or not set(changes) <= set(HARMLESS_CHANGES)
        with mock.patch.object(verdicts, "most_compilations", return_value=0):
            twins.call(3)
        assert passes or pijit.stats(twins.fast.run).guard_misses > before

    check()


@each_mode("O0", "O1")
@isolated
def test_specialised_code_agrees_whatever_a_global_becomes(mode):
    source = "def run(n): return [(VALUE, VALUE == i, not VALUE, type(VALUE)) for i in range(n)]"

    @settings(max_examples=settings().max_examples // 2)
    @given(scalars, st.lists(atoms | containers, max_size=3))
    @example(0.0, [-0.0, 0, False])
    def check(first, later):
        plain, fast = load(source), compiled(mode, source)
        for value in (first, *later):
            plain.VALUE = fast.VALUE = value
            assert_same(outcome(plain.run, 2), outcome(fast.run, 2))

    before = pijit.stats().compiled_runs
    check()
    assert pijit.stats().compiled_runs > before


@each_mode("O0", "O1")
@isolated
def test_calls_between_changes(mode):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.twins = Twins(mode)

        @rule(change=st.sampled_from(CHANGES), value=st.sampled_from(["0", "1", "True", "0.0", "-0.0", "2**70"]))
        def change(self, change, value):
            self.twins.change(change.format(value))

        @rule(n=st.integers(1, 4))
        def call(self, n):
            self.twins.call(n)

        def teardown(self):
            self.twins.call(3)

    examples = settings().max_examples // (5 if mode == "O1" else 1)
    run_state_machine_as_test(Machine, settings=settings(max_examples=examples, stateful_step_count=12))


# Each reads, writes through another name for the same place, and reads again.
REREADS = {
    "field": "before = box.x; same_box.x = n; return before, box.x",
    "deleted field": "box.x = n; before = box.x; del same_box.x; return before, box.x",
    "global": "return [(get(), put(i + n)) for i in range(99)]",
    "cell": "before = read(); write(n); return before, read()",
    "item": "before = items[0]; same_items[0] = n; return before, items[0]",
    "append": "before = len(items); same_items.append(n); return before, len(items)",
    "reverse": "before = items[0]; same_items.reverse(); return before, items[0]",
    "entry": "before = table['key']; same_table['key'] = n; return before, table['key']",
    "pop": "table[1] = n; before = 1 in table; same_table.pop(1); return before, 1 in table",
    "element": "before = array[0]; same_array[0] = n; return before, array[0]",
}
ALIASES = """
import numpy as np
class Box:
    def __init__(self): self.x = 0
COUNT = 0
def get(): return COUNT
def put(n):
    global COUNT
    COUNT = n
def cells(value=0):
    def write(n):
        nonlocal value
        value = n
    return lambda: value, write
read, write = cells()
box = same_box = Box()
items = same_items = [0, 1]
table = same_table = {"key": 0}
array = same_array = np.zeros(2)
"""


@needs_llvmlite
@pytest.mark.parametrize("name", REREADS)
def test_a_write_ends_what_was_known_of_its_place(name):
    source = f"def run(n): {REREADS[name]}"
    plain, fast = load(ALIASES, source), compiled("O1", ALIASES, source)
    for n in range(1, 5):
        assert_same(outcome(plain.run, n), outcome(fast.run, n))
    assert pijit.stats(fast.run).native_regions
