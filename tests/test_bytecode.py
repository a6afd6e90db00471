"""The rewrites of the bytecode back end: each where it applies, and where it must not."""

import signal
import sys
import threading
from types import FunctionType, SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pijit
from pijit.cache import registry
from pijit.codegen import bytecode, python_region
from pijit.cpython.emit import Assembler
from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome


@pytest.fixture(autouse=True)
def frequent_polls():
    with mock.patch.multiple(python_region, INSTRUCTIONS_BETWEEN_POLLS=200, SECONDS_BETWEEN_LOOKS=0):
        yield


class Pair:
    """One source, plain and at O0. Arguments are made anew for each."""

    def __init__(self, source, usual):
        self.plain, self.fast = load(source), compiled("O0", source)
        for _ in range(3):
            self.check(usual)
        assert_ran(self.fast.run, "O0")
        self.code = "".join(region.disassembly() for region in registry.armed_of(self.fast.run).regions)

    def check(self, arguments):
        want, got = (outcome(module.run, *arguments(module)) for module in (self.plain, self.fast))
        assert_same(want, got)


COUNTED = """
def run(start, stop, fail):
    i, seen = "none", []
    try:
        for i in range(start, stop, STEP):
            if i == fail + 50:
                break
            seen.append(60 // (i - fail))
    except ZeroDivisionError:
        seen.append("caught")
    return i, seen
"""


@pytest.mark.parametrize("step", [1, -1, 3])
def test_a_counted_loop_keeps_its_variable(step):
    pair = Pair(COUNTED.replace("STEP", str(step)), lambda module: (0, 9 * step, 999))
    assert "<class 'range'>" in pair.code

    @given(st.integers(-30, 30), st.integers(-30, 30), st.integers(-80, 30), st.sampled_from([0, 2**63]))
    @example(5, 5, 0, 0)
    @example(0, 20, 0, 0)
    def check(start, stop, fail, shift):
        pair.check(lambda module: (start + shift, stop + shift, fail + shift))

    check()


SECOND_COUNTER = """
def run(xs, ys):
    i, seen = "none", []
    try:
        for i, (x, y) in enumerate(zip(xs, ys), START):
            seen.append((i - 1, i, i + 2, 60 // x, y))
    except ZeroDivisionError:
        seen.append("caught")
    return i, seen
"""


@pytest.mark.parametrize("start", ["0", "1", "-3"])
@pytest.mark.parametrize("xs", [[], [0], [1] * 30, [1] * 20 + [0], [1] * 20 + [0.5] * 2, [1] * 50])
def test_counters_that_follow_from_the_position(start, xs):
    pair = Pair(SECOND_COUNTER.replace("START", start), lambda module: ([1, 2], "ab"))
    pair.check(lambda module: (xs, "abcd" * 10))


LINES = """
def run(matrix, rows, columns):
    for i in rows:
        for j in range(columns):
            matrix[i, j] += matrix[j % 2, i] * 2
            matrix[j, i] -= 1
"""


@pytest.mark.parametrize(
    ("layout", "rows", "columns"),
    [
        ("m", [-1, -4, 0], 4),
        ("m", [1, 4], 4),
        ("m", [-5], 0),
        ("m", [2], 5),
        ("m.T", [0, 3], 4),
        ("m[::-1, ::2]", [0, 1], 2),
        ("m[:0]", [0], 1),
        ("np.broadcast_to(m[0], (4, 4))", [0], 1),
    ],
)
def test_lines_of_a_matrix(layout, rows, columns):
    pair = Pair(LINES, lambda module: (np.arange(16).reshape(4, 4), [0, 1], 3))
    assert "line_cutter" in pair.code
    pair.check(lambda module: (eval(layout, {"np": np, "m": np.arange(16).reshape(4, 4)}), rows, columns))


FORMULA = """
def run(values, scale):
    for i in range(len(values)):
        values[i] = values[i] * scale * scale + values[i] * 0.0
"""


@pytest.mark.parametrize("value", [1e-300, 1e300, np.inf, np.nan, -0.0])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("under", ["raise", "ignore"])
def test_every_step_of_a_formula_is_reported(value, scale, under):
    pair = Pair(FORMULA, lambda module: (np.ones(3), 2.0))
    assert "are_quiet" in pair.code
    with np.errstate(all="raise", under=under):
        pair.check(lambda module: (np.array([1.0, value]), scale))


PRIVATE = """
def run(n, other, box):
    row = [0] * 3
    for i in range(n):
        row[i % 3] = row[(i + 1) % 3] + 1
        if i == 20:
            CHANGE
    return row[0]
"""


def type_tests(change):
    pair = Pair(PRIVATE.replace("CHANGE", change), lambda module: (30, 7, [[0]]))
    pair.check(lambda module: (30, np.int8(126), [[0]]))
    return pair.code.count("<class 'int'>")


@pytest.mark.parametrize(
    "change", ["row[0] = other", "row = [other] * 3", "box[0] = row; box[0][0] = other", "row = box[0] * 3"]
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_only_a_private_list_is_trusted(change):
    assert type_tests(change) > type_tests("row[0] = 5")


DROPPING = """
import sys
log = []
class Noisy:
    def __del__(self): log.append(sys._getframe(1).f_locals.get("i"))
class Vec:
    def __init__(self, x): self.x = x
class Holder:
    shared = []
    def __init__(self, n): self.own = [Vec(1.0) for _ in range(n)]
Holder(0).shared = None  # so that any instance may have its own, and it is looked up on each pass
def run(holder, n, log):
    holders = [holder] * 2
    for i in range(n):
        holders[i % 2].PLACE[i] = Vec(i * 0.5)
def arguments(spoil):
    holder = Holder(60)
    Holder.shared[:] = Holder(60).own
    log.clear()
    spoil(holder.PLACE[50])
    return holder, 60, log
"""


@pytest.mark.parametrize("place", ["own", "shared"])
@pytest.mark.parametrize(
    "spoil",
    [
        "setattr(v, 'x', Noisy())",
        "setattr(v, 'extra', Noisy())",
        "vars(v).update({1: Noisy()})",
        "__import__('weakref').finalize(v, lambda: log.append(sys._getframe(2).f_locals.get('i')))",
    ],
)
def test_what_a_loop_drops_dies_in_its_real_frame(place, spoil):
    pair = Pair(DROPPING.replace("PLACE", place), lambda module: module.arguments(id))
    assert ("are_inert" in pair.code) == (place == "own")
    pair.check(lambda module: module.arguments(eval(f"lambda v: {spoil}", vars(module))))
    assert pair.fast.log == [50]


def test_an_inlined_generator_stays_inlined_across_polls():
    run = compiled("O0", "def run(n): return sum(i * i for i in range(n))").run
    for _ in range(3):
        run(3)
    before = pijit.stats(run).compiled_runs
    assert run(1000) == 332833500
    assert pijit.stats(run).compiled_runs == before + 1


@isolated
def test_a_class_that_another_thread_assigns_is_noticed():
    source = """
        class Going:
            def stop(self): return False
        class Stopped:
            def stop(self): return True
        def run(flag, n):
            i = 0
            while not flag.stop() and i < n:
                i += 1
            return i
    """
    module = Pair(source, lambda module: (module.Going(), 3)).fast
    flag = module.Going()
    threading.Timer(0.05, setattr, (flag, "__class__", module.Stopped)).start()
    assert module.run(flag, 2**60) < 2**60


@isolated
def test_a_signal_loses_no_variable():
    source = """
        def run(n, log):
            count = 0
            try:
                while count < n:
                    log[0] = count = abs(count) + 1
            finally:
                log.append(count)
    """
    run = Pair(source, lambda module: (3, [0])).fast.run
    signal.signal(signal.SIGALRM, lambda number, frame: sys.exit())
    for delay in range(1, 30):
        log = [0]
        with pytest.raises(SystemExit):
            signal.setitimer(signal.ITIMER_REAL, 0.02 + delay / 10_000)
            run(2**60, log)
        assert log[1:] in ([], log[:1])


@pytest.mark.parametrize(
    ("body", "gains"),
    [("total += min(i, n, 7)", True), ("total += square(square(i % 9))", True), ("total ^= items[i]", False)],
)
def test_the_estimate_tells_gain_from_loss(body, gains):
    source = f"def square(x): return x * x\ndef run(n, items):\n total = 0\n for i in range(n): {body}\n return total"
    savings, generate = [], bytecode.generate

    def estimate_too(program, *rest):  # a graph loses its constants once it has been compiled
        savings.append(bytecode.saving(program))
        return generate(program, *rest)

    with mock.patch.object(bytecode, "generate", estimate_too):
        compiled("O0", source).run(3, [1, 2, 3])
    assert (savings[-1] > 0) == gains


def test_runs_that_are_too_short_to_pay_are_put_back():
    source = "def run(n):\n total = 0\n for i in range(n): total += min(i, n, 7)\n return total"
    run = load(source).run
    pijit.compile(run, inplace=True, jit_level="O0", perf_statistics=False)
    assert {run(2) for _ in range(2000)} == {1}
    stats = pijit.stats(run)
    assert (stats.compilations > 0, stats.entries) == (True, 0)


def test_a_handler_keeps_its_variables_from_being_shared():
    out = Assembler(["thing", "kept"])
    handler = out.new_label()
    out.load("thing")
    out.protect(handler)
    out.require_method("method")
    out.protect(None)
    out.load("thing")
    out.simple("RETURN_VALUE")
    out.place(handler)
    out.simple("POP_TOP")
    out.load("kept")
    out.simple("RETURN_VALUE")
    assert FunctionType(out.finish("sample"), {})(SimpleNamespace(method=1), "kept") == "kept"
