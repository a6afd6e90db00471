"""Sites of many types, and computed names, look their answers up as they run, and call out only for user code."""

import sys

import pytest

import pijit
from tests.harness import assert_same, compiled, fork, isolated, load, outcome
from tests.modes import each_mode

SETUP = """
import collections, types
log = []
class Noisy:
    def __del__(self): log.append("gone")
class Base:
    __slots__, __match_args__, shared = (), ("x",), 5
    def get(self): return self.x + 1
    def twice(self, k): return k * 2
    @property
    def half(self): return self.x / 2
def make(n, *bases, **members):
    return type(f"C{n}", (Base, *bases), members)
def filled(cls, n, *args):
    item = cls(*args)
    item.y, item.x = -n, n
    return item
CLASSES = [make(n) for n in range(6)] + [make(n, __slots__=("x", "y")) for n in range(6, 9)]
CLASSES += [make(9, list), make(10, Exception), make(11, get=lambda self: "own", shared=6)]
ITEMS = [filled(cls, n) for n, cls in enumerate(CLASSES)]
vars(ITEMS[1]), setattr(ITEMS[2], "__dict__", {"x": 2.5, "y": None}), setattr(ITEMS[3], "shared", "hidden")
SETTABLE = ITEMS[:10] + ITEMS[11:]
Pair = collections.namedtuple("Pair", "y x")
MIXED = [*ITEMS[:9], Pair(1, 2), types.SimpleNamespace(x=3), make(12, x=4)]
PLAIN = [0, 1.5, "", "a", None, (), [1], {}, {2}, b"", True]
VALUES = PLAIN + ITEMS[:3]
NAMES, STARRED = ["x", "y", "shared", "absent"], [(1,), (1, 2), (1, 2, "a")]
def pick(items, i): return items[i % len(items)]
"""

RUN = """
def run(n):
    found = []
    for i in range(n):
        item, mixed, value = pick(ITEMS, i), pick(MIXED, i), pick(VALUES, i)
        {}
        found.append(r)
    return found, log
"""

QUIET = {
    "fields": "r = item.x, item.shared, mixed.x",
    "methods": "r = item.get(), item.twice(i), item.half",
    "classes": "r = type(item).__name__, item.__class__.shared, type(mixed) is Pair",
    "stores": "item = pick(SETTABLE, i); item.y = [i]; item.x += 1; r = item.x, item.y",
    "computed names": "name = pick(NAMES, i // 3); r = getattr(item, name, 0), hasattr(ITEMS[0], name)",
    "computed method": "r = getattr(item, 'tw' + 'ice'[: 3 + i])(i)",
    "computed store": "setattr(pick(SETTABLE, i), pick(NAMES, i // 5 % 2), i); r = item.x, item.y",
    "isinstance": "r = isinstance(mixed, Base), isinstance(value, (str, Base)), isinstance(item, CLASSES[i % 9])",
    "starred arguments": "r = (lambda a, b=7, *c: (a, b, c))(*pick(STARRED, i))",
    "truth": "r = not value, 1 if value else 2",
    "equality": "r = pick(PLAIN, i) == pick(PLAIN, i // 2), pick(PLAIN, i) != 1",
    "patterns": "match mixed:\n            case Base(x, shared=s): r = x, s\n            case _: r = None",
}

# Each happens once the cache is warm.
CHANGES = {
    "new class attribute": "CLASSES[0].shared = 7",
    "new method": "Base.get = lambda self: 'new'",
    "property over a field": "CLASSES[0].x = property(lambda self: log.append('get') or 9)",
    "field over a method": "ITEMS[4].get = lambda: 'field'",
    "value that becomes a descriptor": "Plain.__get__, Plain.__set__ = lambda *_: 'got', lambda *_: log.append(1)",
    "new property": "Base.half = property(lambda self: 'other')",
    "new class": "ITEMS[0].__class__ = CLASSES[11]",
    "deleted field": "del ITEMS[5].x",
    "deleted slot": "del ITEMS[7].x",
    "deleted dict": "del ITEMS[0].__dict__",
    "field that was deleted and comes back": "del ITEMS[0].y, ITEMS[1].y, ITEMS[6].y; ITEMS[4].y = Noisy()",
    "hook for missing ones": "del ITEMS[7].x; CLASSES[7].__getattr__ = lambda self, name: len(name)",
    "hook for all": "CLASSES[4].__getattribute__ = lambda o, n: log.append(n) or object.__getattribute__(o, n)",
    "hook for stores": "CLASSES[4].__setattr__ = lambda self, name, value: log.append(name)",
    "false class": "CLASSES[0].__bases__ = (type('Liar', (Base,), {'__slots__': (), '__class__': CLASSES[5]}),)",
    "new truth": "CLASSES[0].__len__ = lambda self: 0; CLASSES[1].__bool__ = lambda self: False",
    "new equality": "CLASSES[0].__eq__ = lambda self, other: 'maybe'",
    "name that is no string": "NAMES[1] = 3",
}
if sys.version_info < (3, 12):  # later releases cache the old getter themselves, and crash
    CHANGES["property with a new getter"] = "Base.half.__init__(lambda self: 'other')"
EVERYTHING = """
        pick(SETTABLE, i).y = i
        r = item.x, item.shared, item.get(), item.half, getattr(item, pick(NAMES, i // 3), 0), not value, value == 1
        r += isinstance(item, pick(CLASSES, i + 5)), [list(vars(each)) for each in ITEMS[: i // 47]]
"""


@pytest.fixture(autouse=True)
def _a_second_type_is_many(monkeypatch):
    """Forced code learns one class from each exit, and would be compiled nine times over."""
    monkeypatch.setattr("pijit.capture.walker.narrowing.MOST_KINDS", 1)


def compare(plain, module):
    assert_same(*(outcome(each.run, 48) for each in (plain, module)))


def settled(mode, *sources):
    """Give both modules, once a run of the compiled one has gone as far as it can."""
    plain, module = load(*sources), compiled(mode, *sources)
    for _ in range(20):
        runs = pijit.stats(module.run).compiled_runs
        compare(plain, module)
        if pijit.stats(module.run).compiled_runs > runs:
            return plain, module
    raise AssertionError(str(pijit.explain(module.run)))


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("name", QUIET)
def test_no_frames_stand_where_no_user_code_runs(name, mode):
    _, module = settled(mode, SETUP, RUN.format(QUIET[name]))
    assert "calls out" not in str(pijit.explain(module.run))


@each_mode("evaluator", "O1")
@isolated
def test_changes_are_noticed(mode, monkeypatch):
    extra = "class Plain: pass\nCLASSES[4].y = CLASSES[4].x = Plain()"
    plain, module = settled(mode, SETUP, extra, RUN.format(EVERYTHING.strip()))
    monkeypatch.setattr("pijit.strategy.verdicts.most_compilations", lambda record: 0)  # to save the time

    def differs(change):
        for each in (plain, module):
            exec(change, vars(each))
        compare(plain, module)
        return 0

    assert [name for name, change in CHANGES.items() if fork(lambda change=change: differs(change))] == []


@each_mode("evaluator", "O1")
def test_only_the_objects_that_need_it_call_out(mode):
    loud = """
    class Loud(Base):
        def __getattr__(self, name): return log.append(name) or 3
        def __setattr__(self, name, value): log.append(value)
        def __bool__(self): return log.append("bool") or False
    ITEMS[10] = Loud()
    """
    plain, module = settled(mode, SETUP, loud, RUN.format("item.y = i; r = item.x, item.twice(i), not item"))
    for _ in range(3):
        compare(plain, module)
    assert "calls out" in str(pijit.explain(module.run))
