"""A tool that starts inside compiled code hears each real frame end once, and nothing of those that stand between."""

import sys

import pytest

from tests.harness import assert_ran, compiled, isolated, load
from tests.modes import needs_llvmlite

pytestmark = needs_llvmlite

SOURCE = """
import ctypes, sys
out = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("PyObject_CallNoArgs", ctypes.pythonapi))  # it has no rule
notes, turns, plan = [], [0], {"start": None, "fails": False}
def note(frame, event, arg):
    if not event.startswith("c_"):
        notes.append((event, frame.f_code.co_name, frame.f_lineno))
def start_profiler():
    sys.setprofile(note)
def note_return(code, *_):
    if code.co_name in globals() or code.co_name in ("resume", "become"):  # a gate's own work is a known gap
        notes.append(("return", code.co_name))
def start_monitoring():
    tools, events = sys.monitoring, sys.monitoring.events
    tools.use_tool_id(3, "test")
    tools.register_callback(3, events.PY_RETURN, note_return)
    tools.register_callback(3, events.PY_UNWIND, lambda code, *_: notes.append(("unwind", code.co_name)))
    tools.set_events(3, events.PY_RETURN | events.PY_UNWIND)
def stop():
    sys.setprofile(None)
    if plan["start"] is start_monitoring:
        sys.monitoring.set_events(3, 0)
        sys.monitoring.free_tool_id(3)
def callee():
    turns[0] += 1
    if turns[0] == 30 and plan["start"]:
        plan["start"]()
        if plan["fails"]:
            raise KeyError
    return 1
def inner(i):
    return out(callee) + i
def outer(i):
    return inner(i) * 2
def steps(i):
    yield inner(i)
def run(n):
    total = 0
    for i in range(n):
        try:
            STATEMENT
        except KeyError:
            total = -total
    return total
def events(start, fails):
    plan.update(start=start, fails=fails)
    notes.clear()
    turns[0] = 0
    total = run(32)
    stop()
    return total, notes[:]
"""

STATEMENTS = {
    "own frame": "total += out(callee)",
    "inlined": "total += outer(i)",
    "generator": "for step in steps(i): total += step",
}
TOOLS = ["start_profiler", "start_monitoring"] if hasattr(sys, "monitoring") else ["start_profiler"]


@pytest.mark.parametrize("place", STATEMENTS)
@isolated
def test_a_tool_that_a_callee_starts_hears_each_frame_end_once(place):
    source = SOURCE.replace("STATEMENT", STATEMENTS[place])
    for tool in TOOLS:
        for fails in (False, True):
            plain, module = load(source), compiled("O1", source)
            for _ in range(3):
                module.run(40)
            assert_ran(module.run, "O1")
            want, got = (each.events(getattr(each, tool), fails) for each in (plain, module))
            assert len(want[1]) > 4
            assert got == want, (tool, fails)
