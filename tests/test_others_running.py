"""Whoever runs in the midst of a region finds a whole world, and the region notices what they have done to it."""

import gc
import sys
import threading
import time

import numpy as np
import pytest

from tests.harness import assert_ran, compiled, isolated, load, runs
from tests.modes import each_mode, needs_llvmlite

LARGE = 200_000  # elements, for which a kernel gives up the GIL
PASSES = 30


def while_meddling(meddle, function, *args):
    """Call the function while a second thread meddles, exactly when the function gives up the GIL of its own accord."""
    turns, stop = [], threading.Event()

    def keep_meddling():
        while not stop.is_set():
            turns.append(meddle())
            time.sleep(1e-5)

    thread = threading.Thread(target=keep_meddling, daemon=True)
    sys.setswitchinterval(1000)
    thread.start()
    before = len(turns)
    result = function(*args)
    assert len(turns) > before
    stop.set()
    thread.join()
    return result


def move_entries(table):
    extra = [f"job{n}" for n in range(50)]
    table.update(dict.fromkeys(extra, 0))
    for key in extra:
        del table[key]


WORK = """
import numpy as np
class Counter:
    def __init__(self): self.hits = 0
def one(a):
    return int(np.tanh(a).sum() > 0)
def one_deep_down(a, depth):
    return one_deep_down(a, depth - 1) if depth else one(a)
"""

UPDATES = {
    "a probe is not reused": ("table['hits'] += one(a)", "table['hits']"),
    "nor across a unit": ("table['hits'] += one_deep_down(a, 5)", "table['hits']"),
    "nor the place of a field": ("counter.hits += one(a)", "counter.hits"),
    "nor that of a byte": ("buffer[0] += one(a)", "buffer[0]"),
    "nor that of an item": ("items[0] += one(a)", "items[0]"),
}


@needs_llvmlite
@pytest.mark.parametrize("name", UPDATES)
@isolated
def test_no_update_is_lost_when_another_thread_moves_its_place(name):
    update, read = UPDATES[name]
    module = compiled(
        "O1",
        WORK,
        f"""
        def run(table, counter, buffer, items, a, n):
            first = {read}
            for _ in range(n):
                {update}
            return {read} - first
        """,
    )
    table, counter, buffer, items = {"hits": 0}, module.Counter(), bytearray(1), [0]
    vars(counter).update(dict.fromkeys(map(str, range(40))))  # it leaves its class's layout
    args = table, counter, buffer, items, np.ones(LARGE)
    for _ in range(4):
        module.run(*args, 3)
    assert_ran(module.run, "O1")

    def meddle():
        move_entries(table)
        move_entries(vars(counter))
        for sequence in (buffer, items):
            sequence.extend(bytes(5000))
            del sequence[1:]

    assert while_meddling(meddle, module.run, *args, PASSES) == PASSES


READS = {
    "a length": "len(items)",
    "an item": "items[-1]",
    "a field": "counter.hits",
    "a value": "table['hits']",
    "a member": "len(items) - 1 if len(items) in members else -1",
}


@needs_llvmlite
@pytest.mark.parametrize("name", READS)
@isolated
def test_what_was_read_before_a_kernel_is_read_again_after_it(name):
    """The clock is read only once, so a stale read would lag behind it."""
    module = compiled(
        "O1",
        WORK,
        f"""
        def run(items, counter, table, members, clock, a):
            before = {READS[name]}
            one(a)
            return clock[0], {READS[name]}, before
        """,
    )
    items, counter, table, members, clock = [0], module.Counter(), {"hits": 0}, {1}, bytearray(1)
    args = items, counter, table, members, clock, np.ones(LARGE)
    module.run(*args)

    def meddle():
        if clock[0] < 250:
            counter.hits = table["hits"] = clock[0] = len(items)
            items.append(clock[0])
            members.add(len(items))

    before = runs(module.run, "O1")
    found = while_meddling(meddle, lambda: [module.run(*args) for _ in range(PASSES)])
    assert runs(module.run, "O1") > before
    assert all(after == now + (name == "a length") for now, after, _ in found)


@needs_llvmlite
@pytest.mark.parametrize("call", ["one(a)", "one_deep_down(a, 5)"])
@isolated
def test_an_array_that_another_thread_reshapes_is_measured_again(call):
    module = compiled(
        "O1",
        WORK,
        f"""
        def run(grid, rows, a):
            before = grid.shape[0]
            {call}
            return rows[0], grid.shape[0], grid.shape[1], before
        """,
    )
    grid, rows, a = np.zeros((2, 6)), [2], np.ones(LARGE)
    for _ in range(3):
        module.run(grid, rows, a)
    assert_ran(module.run, "O1")

    def meddle():
        rows[0] = 5 - rows[0]
        grid.resize((rows[0], 12 // rows[0]), refcheck=False)

    found = while_meddling(meddle, lambda: [module.run(grid, rows, a) for _ in range(PASSES)])
    assert all(now == height and height * width == 12 for now, height, width, _ in found)


@needs_llvmlite
@isolated
def test_the_collector_shows_another_thread_only_whole_instances():
    module = compiled(
        "O1",
        WORK,
        """
        def run(latest, a, n):
            for _ in range(n):
                latest[0] = Counter()
                one(a)
        """,
    )
    args, seen = ([module.Counter()], np.ones(LARGE)), []
    module.run(*args, 3)
    assert_ran(module.run, "O1")
    gc.freeze()

    def meddle():
        seen.extend(hasattr(each, "hits") for each in gc.get_objects() if type(each) is module.Counter)

    while_meddling(meddle, module.run, *args, PASSES)
    assert seen and all(seen)


AUDITED = """
import array
def make(kept):
    kept.append(lambda: kept)
    return array.array("i", [len(kept)])
def run(n):
    kept = []
    return [make(kept) for _ in range(n)]
"""


@each_mode("O0", "O1")
@pytest.mark.parametrize("hook_comes", ["first", "later"])
@isolated
def test_an_audit_hook_hears_of_each_call_once_in_the_real_frame(mode, hook_comes):
    plain, module, heard = load(AUDITED), compiled(mode, AUDITED), []

    def hook(event, args):
        if event == "array.__new__" and args[0] == "i":
            frame = sys._getframe(1)
            heard.append((args, frame.f_code.co_name, frame.f_lineno))

    if hook_comes == "later":
        for _ in range(3):
            module.run(3)
        assert_ran(module.run, mode)
    sys.addaudithook(hook)
    assert plain.run(5) == module.run(5)
    assert heard[:5] == heard[5:] and len(heard) == 10
