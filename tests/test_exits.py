"""An exit at any pass of a loop changes nothing.

Each program is compiled for small integers. One is then replaced by a value that it did not expect, or an exit
is forced.
"""

from fractions import Fraction
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pijit
from pijit.codegen import evaluator, python_region
from pijit.strategy import verdicts
from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome
from tests.modes import each_mode

ORDINARY = [3, 1, 4, 1, 5, 9, 2, 6]
SURPRISES = [2.5, None, 0, 2**62, 2**70, -(2**63), True, "text", Fraction(1, 3), float("nan")]

PROGRAMS = {
    "for loop": """
        def run(xs, log):
            total = 0
            for x in xs:
                log.append(total)
                total += x * x + 60 // x
                log.append(x)
            return total
    """,
    "nested loops with a handler": """
        def run(xs, log):
            i = total = 0
            while i < len(xs):
                try:
                    for j in range(2):
                        total += 60 // xs[i] + j * xs[i]
                except (TypeError, ZeroDivisionError):
                    log.append((i, j))
                finally:
                    i += 1
            return total
    """,
    "inlined calls": """
        calls = 0
        def inner(x, log, scale=3):
            global calls
            calls += 1
            log.append(calls)
            return 60 // x + x * scale
        def outer(x, log):
            before = len(log)
            return before + inner(x, log, scale=5) - inner(2, log)
        def run(xs, log):
            global calls
            calls = total = 0
            for x in xs:
                total = total + outer(x, log)
            return total, calls
    """,
    "closure": """
        def run(xs, log):
            total = 0
            def add(x):
                nonlocal total
                total += 1
                total += 60 // x + x * x
            for x in xs:
                add(x)
                log.append(total)
            return total
    """,
    "virtual cells and dicts": """
        def adder(step):
            return lambda value: value + step
        def run(xs, log):
            total = 0
            for x in xs:
                add, record = adder(x), {"x": x, "total": total}
                total += 60 // x + x * x
                log.append(add(record["total"]))
            return total
    """,
    "constructors": """
        class Base:
            def __init__(self, x):
                self.first = x
                self.second = 60 // x
        class Point(Base):
            def __init__(self, x):
                super().__init__(x)
                self.third = x * x
        def run(xs, log):
            total = 0
            for x in xs:
                point = Point(x)
                total += point.second + point.third
            return total, point
    """,
    "operators": """
        class Number:
            def __init__(self, n): self.n = n
            def __add__(self, other): return Number(self.n + other * other)
            def __rsub__(self, other): return Number(60 // other - self.n)
            def __lt__(self, other): return self.n < other * 2
        def run(xs, log):
            total = Number(0)
            for x in xs:
                total += x
                total = x - total
            return total, total < xs[0]
    """,
    "reflected operator and truth": """
        class Shy:
            def __init__(self, n): self.n = n
            def __mul__(self, other):
                return NotImplemented if self.n * self.n < 10 else 1
            def __bool__(self): return self.n + 1 > 4
        class Bold:
            def __rmul__(self, other): return 60 // other.n
        def run(xs, log):
            bold = Bold()
            for x in xs:
                log.append(Shy(x) * bold)
                if not Shy(x):
                    log.append(x)
    """,
    "properties and items": """
        class Box:
            def __init__(self, xs): self.xs, self.at, self.sum = xs, 0, 0
            @property
            def value(self):
                self.at += 1
                return self.xs[self.at - 1] * 2
            @value.setter
            def value(self, x): self.sum += 60 // x
            def __getitem__(self, i): return self.xs[i] + 1
        def run(xs, log):
            box = Box(xs)
            for i in range(len(xs)):
                box.value = box.value
                log.append(box[i])
            return box
    """,
    "recursion": """
        def walk(xs, low, high, log):
            if high - low == 1:
                log.append(low)
                return xs[low] * xs[low] + 60 // xs[low]
            middle = (low + high) // 2
            return walk(xs, low, middle, log) - walk(xs, middle, high, log)
        def run(xs, log):
            return walk(xs, 0, len(xs), log)
    """,
    "suspended generator": """
        def numbered(xs, log):
            n = 0
            for x in xs:
                log.append(n)
                yield n, x
                n += 1
            log.append("done")
        def run(xs, log):
            total = 0
            for n, x in numbered(xs, log):
                total += n * x + 60 // x
            return total
    """,
    "running generators": """
        def scaled(xs, log):
            for x in xs:
                log.append(x)
                yield 60 // x + x * x
        def doubled(values):
            for value in values:
                yield value
                yield value + 1
        def run(xs, log):
            total = 0
            for value in doubled(scaled(xs, log)):
                total += value
            return total
    """,
    "yield from": """
        def inner(xs):
            count = 0
            for x in xs:
                yield x * x
                count += 60 // x
            return count
        def outer(xs, log):
            yield 1
            log.append((yield from inner(xs)))
            yield from xs
        def run(xs, log):
            total = 0
            for value in outer(xs, log):
                total += value
            return total
    """,
    "sum": """
        def run(xs, log):
            return sum(0.1 * x + 1e16 * (x - 4) / x for x in xs)
    """,
    "any and all": """
        def run(xs, log):
            return all(60 // x > 1 for x in xs), any(x * x > 100 for x in xs)
    """,
    "min and max with a key": """
        def run(xs, log):
            def key(x):
                log.append(x)
                return x * x % 7 + 60 // x
            return min(xs, key=key), max(xs, key=key)
    """,
    "sorted with a key": """
        def run(xs, log):
            def key(x):
                log.append(x)
                return x * x % 7
            return sorted(xs, key=key, reverse=True)
    """,
    "enumerate, zip and reversed": """
        def run(xs, log):
            total = 0
            for i, (x, y, z) in enumerate(zip(xs, reversed(xs), range(100, 0, -3)), 5):
                total += i * x - 60 // y + z
                log.append(i)
            return total
    """,
    "one iterator used twice": """
        def run(xs, log):
            items = iter(xs)
            for x, y in zip(items, items):
                log.append(x * x + 60 // y)
            return list(items)
    """,
    "comprehensions": """
        def run(xs, log):
            x = "outer"
            return [[x * y for y in range(2)] for x in xs if 60 // x], x
    """,
    "aliased virtual objects": """
        class Node:
            def __init__(self, items): self.items, self.next = items, None
        def run(xs, log):
            total = 0
            for x in xs:
                items = [1, 2]
                pair = (items, items)
                first, second = Node(items), Node(pair[1])
                first.next, second.next = second, first
                total += x * x + 60 // x
                second.next.items[0] = total
                log.append(pair[0][0] + second.items[0])
                if type(x) is not int:
                    log.append((first, second, pair))
            return total, first, pair
    """,
}


@each_mode("O0", "O1")
@pytest.mark.parametrize("name", PROGRAMS)
@isolated
def test_exit_at_any_pass(name, mode):
    plain, fast = load(PROGRAMS[name]), compiled(mode, PROGRAMS[name], test_graph_ir=True)

    def compare(xs):
        assert_same(outcome(plain.run, list(xs), []), outcome(fast.run, list(xs), []))

    @given(st.integers(0, len(ORDINARY) - 1), st.sampled_from(SURPRISES))
    @example(4, 2.5)
    @example(len(ORDINARY) - 1, None)
    @example(1, 2**62)
    @example(2, 0)
    def surprise(index, value):
        compare([*ORDINARY[:index], value, *ORDINARY[index + 1 :]])

    for _ in range(4):
        compare(ORDINARY)
    assert_ran(fast.run, mode)
    before = pijit.stats().exits
    with mock.patch.object(verdicts, "wants_recompiling", return_value=False):  # so that a surprise stays one
        surprise()
    assert pijit.stats().exits > before or mode != "O1", pijit.explain(fast.run)
    compare(ORDINARY)


def exits_change_nothing(name, mode, owner, method, may_exit):
    """Make one call of the method fail, among those that `may_exit` accepts, however well it would have gone."""
    plain, fast = load(PROGRAMS[name]), compiled(mode, PROGRAMS[name])
    want, original, calls = outcome(plain.run, list(ORDINARY), []), getattr(owner, method), []

    def run_failing(chosen):
        def attempt(*args):
            if may_exit(*args):
                calls.append(None)
                if len(calls) == chosen:
                    return False
            return original(*args)

        calls.clear()
        with mock.patch.object(owner, method, attempt):
            assert_same(want, outcome(fast.run, list(ORDINARY), []))

    for _ in range(4):
        run_failing(None)
    assert_ran(fast.run, mode)
    with mock.patch.object(verdicts, "wants_recompiling", return_value=False):
        given(st.integers(1, len(calls)))(run_failing)()


@pytest.mark.parametrize("name", PROGRAMS)
def test_any_operation_may_exit_at_any_pass(name):
    def may_exit(activation, node):
        return node.op.exits and node.place is not None

    exits_change_nothing(name, "evaluator", evaluator.Activation, "passes", may_exit)


@pytest.mark.parametrize("name", PROGRAMS)
def test_bytecode_may_leave_or_go_on_at_any_poll(name):
    with mock.patch.object(python_region, "INSTRUCTIONS_BETWEEN_POLLS", 0):
        exits_change_nothing(name, "O0", python_region.Run, "may_go_on", lambda run: True)


@each_mode("evaluator", "O1")
def test_a_closure_escapes_with_what_only_an_exit_can_build(mode):
    source = """
    from itertools import pairwise
    def keep(pairs, log):
        next(pairs)
        log.append(lambda: next(pairs))
    def run(log):
        for i in range(9):
            keep(pairwise([0, i, 1]), log)
    """
    module, log = compiled(mode, source), []
    module.run(log)
    assert [read() for read in log] == [(i, 1) for i in range(9)]
    assert_ran(module.run, mode)


@each_mode("O0", "O1")
@isolated
def test_a_loop_is_entered_again_after_an_exit(mode):
    source = PROGRAMS["for loop"]
    plain, fast = load(source), compiled(mode, source)
    xs = [*ORDINARY, 2.0, *ORDINARY * 20]
    assert_same(outcome(plain.run, xs, []), outcome(fast.run, xs, []))
    assert 0 < pijit.stats(fast.run).exits < 10
    assert_ran(fast.run, mode)
