"""The Python, bytecode and native forms of every guard agree, whatever becomes of the world."""

import contextlib
import ctypes
import gc
import weakref

from hypothesis import given
from hypothesis import strategies as st

from pijit.codegen.bytecode.front import Front, FrontEntry
from pijit.codegen.native.filling import WordRows
from pijit.cpython.frames import MISS
from pijit.cpython.host import build_host
from pijit.cpython.listing import listing_of
from pijit.graph.scope import Scope
from pijit.guard import origins, tests
from pijit.guard.assumptions import Assumption
from pijit.guard.holding import hold
from pijit.guard.origins import Alive, Bases, ClassName, Definer, Entry, FunctionPart, Inherited, SharedField
from pijit.guard.tests import Attr, Equal, Id, Repr, Type
from tests.harness import isolated, load

WORLD = """
import builtins, types
__builtins__ = dict(vars(builtins))
SCALE, ITEMS, TABLE = 1000, [1, 2.0], {"a": 1}
settings = types.ModuleType("settings")
settings.offset = 1.5
class Descriptor:
    def __get__(self, instance, cls): return 1
class Rival(Descriptor):
    pass
class Base:
    size = 3
    special = Descriptor()
    def method(self): return 1
class Other:
    def method(self): return 2
class Thing(Base):
    pass
thing = Thing()
def helper(x, y=1): return x
def rival(x, y=5): return y
def inner(): return 0
def probe(): return False if probe else (SCALE, helper, thing)
"""

CHANGES = [
    *("SCALE = 7", "SCALE = int('1000')", "SCALE = 1000.0", "del SCALE", "absent = 1", "del absent"),
    *("ITEMS.append(3)", "ITEMS[1] = 2", "ITEMS = [1, 2.0]", "ITEMS = (1, 2.0)", "TABLE['a'] = 2", "TABLE = {'a': 1}"),
    *("globals().update({f'name{n}': n for n in range(99)})", "unrelated = 1"),
    *("settings.offset = 2.5", "settings.offset = float('1.5')", "del settings.offset", "del settings"),
    *("helper, rival = rival, helper", "helper = None", "del helper", "inner = rival", "del inner"),
    *("helper.__code__ = rival.__code__", "helper.__defaults__ = (2,)", "helper.__defaults__ = (int('1'),)"),
    *("abs = min", "del abs", "__builtins__['abs'] = min", "__builtins__['extra'] = 1", "del __builtins__['min']"),
    *("Base.size = 4", "Thing.size = 3", "del Base.size", "Base.absent = 1", "Base.unrelated = 1"),
    *("Base.method = Other.method", "Thing.method = Other.method", "Thing.__bases__ = (Other,)"),
    *("Base.__dict__['special'].__class__ = Rival", "Base.special = Descriptor()", "Base.special = 1"),
    *("Thing.__name__ = 'Renamed'", "Thing.__name__ = 'Thing'", "thing.field = 1", "thing.other = 1"),
    *("thing.__class__ = Other", "thing = Thing()", "del Thing, thing"),
]


def assumptions_about(module):
    scope, thing, base = Scope(module.probe), module.Thing, module.Base

    def name(text, view="global"):
        return Entry(scope, view, text)

    setting = Entry(weakref.ref(module.settings), "module attribute", "offset")
    attribute = Entry(weakref.ref(base), "class attribute", "size")
    bases = Bases(thing, "__mro__")
    rows = [
        [(name("SCALE"), Equal(1000))],
        [(name("SCALE"), Id(hold(module.SCALE)))],
        [(name("SCALE"), Attr(True))],
        [(name("absent"), Attr(False))],
        [(name("ITEMS"), Equal(list(module.ITEMS)))],
        [(name("TABLE"), Equal(dict(module.TABLE)))],
        [(name("ITEMS"), Repr("[1, 2.0]"))],
        [(name("helper"), Id(hold(module.helper)))],
        [(name("inner"), Id(hold(module.inner)))],
        [(name("thing"), Type(hold(thing)))],
        [(name("abs"), Attr(False)), (name("abs", "builtin"), Id(hold(abs)))],
        [(name("min", "builtin"), Attr(True))],
        [(setting, Equal(1.5))],
        [(attribute, Attr(True))],
        [(attribute, Equal(3))],
        [(Inherited(thing, "method"), Id(hold(base.method)))],
        [(Inherited(thing, "absent"), Attr(False))],
        [(Inherited(thing, "special"), Type(hold(module.Descriptor)))],
        [(origins.InheritedAfter(thing, thing, "method"), Id(hold(base.method)))],
        [(Definer(thing, "size"), Id(hold(base)))],
        [(bases, Equal(bases.read()))],
        [(ClassName(thing, "__name__"), Equal("Thing"))],
        [(origins.OwnName(thing, "__name__"), Equal("Thing"))],
        [(SharedField(thing, "field"), Attr(False))],
        [(FunctionPart(module.helper, "__code__"), Id(hold(module.helper.__code__)))],
        [(FunctionPart(module.helper, "__defaults__"), Equal((1,)))],
        [(Alive(weakref.ref(module.inner)), Attr(True))],
    ]
    return scope, [[Assumption(*pair) for pair in row] for row in rows]


class BytecodeForm:
    """A function that answers True from behind the guards, and False from its tail."""

    def __init__(self, module, scope, assumptions):
        listing = listing_of(module.probe.__code__)
        entry = FrontEntry(listing, scope, assumptions)
        entry.body.constant(True)
        entry.body.simple("RETURN_VALUE")
        self.front = Front([], [entry])
        code, offsets = build_host(listing, {}, MISS, None, front=self.front.splice)
        self.front.move_to(code, offsets.front)
        self.function = type(module.probe)(code, vars(module))
        self.passes()  # from 3.12, the first call may give the code its table of listeners

    def refresh(self):
        assert self.front.open(self.function)

    def passes(self):
        return self.function()


class NativeForm:
    """Compares the rows in order, as machine code does."""

    def __init__(self, assumptions):
        self.assumptions, self.rows = assumptions, None

    def refresh(self):
        self.rows = WordRows()
        for assumption in self.assumptions:
            assumption.watch(self.rows)

    def passes(self):
        words = self.rows.found.items()
        return all(ctypes.c_int64.from_address(address).value == bits for address, bits in words)


class Guards:
    def __init__(self):
        self.module = load(WORLD)
        scope, self.rows = assumptions_about(self.module)
        self.forms = [[BytecodeForm(self.module, scope, row), NativeForm(row)] for row in self.rows]
        assert [str(each) for row in self.rows for each in row if not each.holds()] == []
        self.check()

    @staticmethod
    def holds(row):
        return all(assumption.holds() for assumption in row)

    def change(self, statement):
        with contextlib.suppress(NameError, AttributeError, KeyError, TypeError):
            exec(statement, vars(self.module))
        if statement.startswith("del Thing"):
            gc.collect()

    def check(self):
        """A quick form never passes what the Python form fails, and once refreshed it passes all the rest."""
        failed = set()
        for number, (row, forms) in enumerate(zip(self.rows, self.forms)):
            for form in forms:
                if self.holds(row):
                    form.refresh()
                    assert form.passes(), f"{type(form).__name__} misses: {row[0]}"
                elif not (isinstance(form, NativeForm) and isinstance(row[0].test, Repr)):  # those last for one run
                    assert not form.passes(), f"{type(form).__name__} passes: {row[0]}"
                    failed.add(number)
        return failed


def test_the_world_has_every_origin_and_every_test():
    used = {
        type(part) for row in assumptions_about(load(WORLD))[1] for each in row for part in (each.origin, each.test)
    }
    for module, base in (origins, origins.Origin), (tests, tests.Test):
        assert {cls for cls in vars(module).values() if isinstance(cls, type) and issubclass(cls, base)} - used == {
            base
        }


@isolated
def test_each_change_alone():
    failed = set()
    for statement in CHANGES:
        guards = Guards()
        guards.change(statement)
        failed |= guards.check()
    assert failed == set(range(len(guards.rows)))


@isolated
def test_the_forms_agree_under_random_changes():
    @given(st.lists(st.lists(st.sampled_from(CHANGES), min_size=1, max_size=3), min_size=3, max_size=8))
    def check(rounds):
        guards = Guards()
        for statements in rounds:
            for statement in statements:
                guards.change(statement)
            guards.check()

    check()
