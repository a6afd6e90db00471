"""A write to a dict tells whom CPython's would: the dict's version, by which C extensions cache, and its watchers."""

import ctypes

import pytest

from pijit.cpython import layout, memory
from tests.harness import assert_ran, compiled, isolated, load
from tests.modes import needs_llvmlite

SETUP = """
import collections, enum
COUNT = 0
class Box:
    def __init__(self): self.x, self.y = 0, 0
class Key(enum.Enum):
    A = 1
box, stray = Box(), Box()
vars(stray).update(dict.fromkeys(map(str, range(40))))
table, keyed, ordered = {"x": 0}, {Key.A: 0}, collections.OrderedDict(x=0)
"""

# The statement, and the dict that it writes to.
WRITES = {
    "item": ("table['x'] = i", "table"),
    "object": ("table['x'] = [i]", "table"),
    "sum": ("table['x'] += 1000", "table"),
    "new item": ("table[len(table)] = i", "table"),
    "pop": ("table['y'] = 1; table.pop('y')", "table"),
    "update": ("table.update({'x': i})", "table"),
    "clear": ("table.clear(); table['x'] = i", "table"),
    "hashed key": ("keyed[Key.A] = i", "keyed"),
    "ordered": ("ordered['x'] = i", "ordered"),
    "global number": ("global COUNT; COUNT = i + 1000", "globals()"),
    "global object": ("global COUNT; COUNT = [i]", "globals()"),
    "field": ("box.x = i + 0.5", "vars(box)"),
    "field object": ("box.x = [i]", "vars(box)"),
    "field of a stray": ("stray.x = i + 0.5", "vars(stray)"),
    "deleted field": ("del box.y; box.y = i", "vars(box)"),
}


def source_of(name):
    return f"def run(n):\n    for i in range(1, n):\n        {WRITES[name][0]}\ndef target(): return {WRITES[name][1]}"


def warmed(name):
    module = compiled("O1", SETUP, source_of(name))
    module.target()
    for _ in range(5):
        module.run(5)
    assert_ran(module.run, "O1")
    return module


@needs_llvmlite
@pytest.mark.skipif(not layout.DICT_HAS_VERSION, reason="dicts have no version")
@pytest.mark.parametrize("name", WRITES)
def test_each_run_that_writes_leaves_a_version_that_no_dict_has_had(name):
    modules, versions = (warmed(name), warmed(name)), []
    for module in modules * 3:
        module.run(5)
        versions.append(memory.field(module.target(), layout.DICT_TAG))
    assert len(set(versions)) == len(versions)


@needs_llvmlite
@pytest.mark.skipif(not layout.DICT_HAS_VERSION, reason="dicts have no version")
def test_a_run_that_only_reads_leaves_the_version():
    module = compiled("O1", SETUP, "def run(n): return sum(table['x'] + stray.x + COUNT for _ in range(n))")
    tables = module.table, vars(module.stray), vars(module)
    module.run(5), module.run(5)
    versions = [memory.field(table, layout.DICT_TAG) for table in tables]
    module.run(5)
    assert_ran(module.run, "O1")
    assert [memory.field(table, layout.DICT_TAG) for table in tables] == versions


def events_of(table, action):
    events = []
    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, *[ctypes.c_void_p] * 3)(
        lambda event, *_: events.append(event) or 0
    )
    watcher = ctypes.pythonapi.PyDict_AddWatcher(callback)
    ctypes.pythonapi.PyDict_Watch(watcher, ctypes.py_object(table))
    action()
    ctypes.pythonapi.PyDict_ClearWatcher(watcher)
    return events


@needs_llvmlite
@pytest.mark.skipif(not layout.DICT_WATCHER_BITS, reason="dicts have no watchers")
@pytest.mark.parametrize("name", WRITES)
@isolated
def test_a_watcher_hears_what_it_hears_from_plain_code(name):
    plain, module = load(SETUP, source_of(name)), warmed(name)
    plain.target()
    plain.run(5)
    want, got = (events_of(each.target(), lambda each=each: each.run(5)) for each in (plain, module))
    assert got == want and want
