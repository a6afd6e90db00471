"""Past a limit a function runs plainly and says why. Below them, the compiler's work grows as the code does."""

import itertools
import sys
import time
from pathlib import Path

import pytest

import pijit
from pijit.limits import Limit
from tests.harness import assert_ran, compiled, isolated, load
from tests.modes import each_mode, needs_llvmlite


def function(*lines, before=()):
    return "\n".join([*before, "def run(x, xs):", " total = x", *(f" {line}" for line in lines), " return total"])


def repeated(count, *lines):
    return [line.format(n=n) for n in range(count) for line in lines]


def agrees(source, mode):
    plain, run = load(source).run, compiled(mode, source).run
    assert [run(3, [1, 2, 3, 4]) for _ in range(3)] == [plain(3, [1, 2, 3, 4])] * 3
    return run


def assert_is_plain_because_of(limit, source, mode="O1"):
    run = agrees(source, mode)
    assert f"over {limit.most:,} {limit.what}" in " ".join(str(pijit.explain(run)).split())
    assert pijit.stats(run).compilations == 0
    assert run.__code__.co_code == load(source).run.__code__.co_code
    return run


LONG = repeated(Limit.FUNCTION.most // 4, "total += {n}")
LOOPS = repeated(20, "for i in range(x): total += xs[i] * {n}")
VARIABLES = repeated(40, "v{n} = xs[0] = x + {n}")

# These would take seconds to reach, so the tests lower them.
LOWERED = {
    Limit.GRAPH: (100, LOOPS),
    Limit.PROGRAM: (100, LOOPS),
    Limit.WALK: (200, LOOPS),
    Limit.STATE: (300, VARIABLES),
    Limit.MEMORY: (20, LOOPS),
    Limit.EXIT: (20, VARIABLES),
    Limit.MACHINE_CODE: (500, LOOPS),
}


@needs_llvmlite
@pytest.mark.parametrize("limit", LOWERED, ids=lambda limit: limit.name)
def test_a_limit_on_size(limit, monkeypatch):
    most, lines = LOWERED[limit]
    monkeypatch.setattr(limit, "most", most)
    assert_is_plain_because_of(limit, function(*lines))


@needs_llvmlite
@pytest.mark.parametrize("lines", [LOOPS, VARIABLES], ids=["loops", "variables"])
def test_the_same_is_compiled_under_the_real_limits(lines):
    assert_ran(agrees(function(*lines), "O1"), "O1")


def test_the_limit_on_time(monkeypatch):
    clock = itertools.count(time.thread_time() + 5, 5)
    monkeypatch.setattr("pijit.platform.unpatched.thread_time", clock.__next__)
    assert_is_plain_because_of(Limit.SECONDS, function(*LOOPS * 5), "O0")


def test_a_function_that_is_too_long_is_not_even_looked_at():
    run = assert_is_plain_because_of(Limit.FUNCTION, function(*LONG), "O0")
    pijit.reset(run)
    assert run(0, []) == sum(range(len(LONG)))
    assert pijit.stats(run).compile_seconds == 0


def test_the_caller_of_a_function_that_is_too_long_is_compiled():
    callee = function(*LONG).replace("def run", "def long")
    assert_ran(agrees(function("total += long(x, xs)", *LOOPS, before=[callee]), "O0"), "O0")


@each_mode("O0", "O1")
def test_the_limit_on_nesting(mode):
    def nested(depth):
        return function("total = ()", *["total = (total, x); xs[0] = x"] * depth)

    assert_ran(agrees(nested(Limit.NESTING.most - 1), mode), mode)
    assert_is_plain_because_of(Limit.NESTING, nested(Limit.NESTING.most + 1), mode)


@needs_llvmlite
def test_the_limit_on_arguments(monkeypatch):
    def call(count):
        numbers = ", ".join(f"x + {n}" for n in range(count))
        return function("for i in xs:", f" total += math.hypot({numbers})", before=["import math"])

    assert_ran(agrees(call(21), "O1"), "O1")
    monkeypatch.setattr(Limit.ARGUMENTS, "most", 20)
    assert_is_plain_because_of(Limit.ARGUMENTS, call(21))


def test_one_failure_settles_all_the_loops_of_a_function(monkeypatch):
    from pijit.engine import compiler

    captures, capture = [], compiler.capture
    monkeypatch.setattr(compiler, "capture", lambda *args: captures.append(args) or capture(*args))
    monkeypatch.setattr(Limit.GRAPH, "most", 50)
    assert_is_plain_because_of(Limit.GRAPH, function(*LOOPS), "O0")
    assert len(captures) == 1


def test_the_manual_states_every_limit():
    page = (Path(__file__).parent.parent / "docs" / "limits.md").read_text()
    assert [limit for limit in Limit if f"| {limit.most:,} {limit.what} |" not in page] == []


SHAPES = {
    "one long formula": lambda size: function("y = x / 2", "total = y" + " * 0.5 + y" * 5 * size),
    "values that only exits need": lambda size: function("y = x / 9", *["y = y * y; xs[0] = x"] * size),
    "loops that share their variable": lambda size: function(*repeated(size, "for i in range(x): total += i + {n}")),
    "branches": lambda size: function(*repeated(size, "if total & 1: total += xs[0] + {n}")),
    "calls": lambda size: function(
        *repeated(size, "total = f{n}(total)"), before=repeated(size, "def f{n}(x): return x + {n} if x else 1")
    ),
}


def calls_made_to_compile(source, mode):
    """A measure of the compiler's time that does not depend on the machine."""
    from pijit.engine import compiling

    count, compile_ = itertools.count(), compiling._compile_here

    def counted(*args):
        sys.setprofile(lambda *event: next(count))
        try:
            return compile_(*args)
        finally:
            sys.setprofile(None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiling, "_compile_here", counted)
        assert_ran(agrees(source, mode), mode)
    return next(count)


@each_mode("O0", "O1")
@pytest.mark.parametrize("shape", SHAPES)
def test_five_times_the_code_takes_about_five_times_the_work(shape, mode):
    agrees(SHAPES[shape](2), mode)  # what is done once in a process
    small, large = (calls_made_to_compile(SHAPES[shape](size), mode) for size in (6, 30))
    assert small < large < 7 * small


WORD = "total = x * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF"
PAIR = ["class Pair:", " def first(self): return 1", " def second(self): return 2"]
DOUBLING = {
    "a hash that is masked late": function(WORD, *["total += (total << 5) + x"] * 40, "total &= 0xFFFFFFFF"),
    "nested chains": function(
        *(" " * n + f"for i{n} in chain(range(x - 2), xs[:1], (x,), xs[:1], (x,), xs[:1]):" for n in range(4)),
        " " * 4 + "total += i0",
        "for i in xs: total += i",
        before=["from itertools import chain"],
    ),
    "choices between methods": function(
        "pair = Pair()", *repeated(20, "v{n} = pair.first if x & {n} else pair.second"), "total = v3()", before=PAIR
    ),
}


@needs_llvmlite
@pytest.mark.parametrize("name", DOUBLING)
@isolated
def test_a_line_does_not_double_the_work(name):
    assert_ran(agrees(DOUBLING[name], "O1"), "O1")


def test_a_tree_of_calls_is_not_inlined_whole(monkeypatch):
    monkeypatch.setattr("pijit.capture.walker.inlining._FULL", 100)
    monkeypatch.setattr(Limit.GRAPH, "most", 500)
    callees = [f"def f{n}(x): return f{n + 1}(x) + f{n + 1}(x + 1) + f{n + 1}(x + 2) if x > 1 else x" for n in range(6)]
    source = function("total += f0(x)", before=[*callees, "def f6(x): return x"])
    assert_ran(agrees(source, "O0"), "O0")
