"""`operator`, `functools`, abstract classes and other small parts of the library, in compiled code."""

import pytest

import pijit
from pijit.capture.standins.functional import OPERATORS
from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome
from tests.modes import each_mode, needs_llvmlite

PRELUDE = """
import abc, cmath, collections, collections.abc, functools, math, operator
from functools import cache, lru_cache, partial, reduce
from operator import attrgetter, itemgetter
log = []
Point = collections.namedtuple("Point", "x y")
class Loud:
    def __init__(self, value): self.value = value
    def __hash__(self): log.append("hash"); return 1
    def __eq__(self, other): log.append("eq"); return self.value == getattr(other, "value", other)
    def __getitem__(self, key): log.append(key); return self.value
    def __mul__(self, other): log.append("mul"); return self.value * other
    __rmul__ = __mul__
    @property
    def x(self): log.append("x"); return self.value
def weigh(a, b=1, *, c=1, d=0): return a * b * c + d
def named(*args, **given): return args, list(given.items())
class Shape(abc.ABC): pass
class Square(Shape): pass
class Stranger: pass
class Pretender:
    __class__ = Square
"""
# A loop's body; the calls that stay in the region; and calls that may not, which come after those.
CASES = {
    "itemgetter": (
        "out.append(f(x))",
        ["itemgetter(1), [(1, 2), (3, 4)]", "itemgetter(0), [(1, 2)]"],
        ["itemgetter(5), [(1, 2)]", "itemgetter(1, 0), [(1, 2)]", "itemgetter(1), [Loud(2)]", "itemgetter('a'), [{}]"],
    ),
    "several items": (
        "out.append(f(x))",
        ["itemgetter('b', 'a'), [{'a': 1, 'b': 2}]"],
        ["itemgetter(('b', 'a')), [{('b', 'a'): 3}]", "itemgetter('a', 'b'), [Loud(1), {'a': 1}]"],
    ),
    "attrgetter": (
        "out.append(f(x))",
        ["attrgetter('x'), [Point(1, 2), Point(3, 4)]"],
        ["attrgetter('y'), [Point(1, 2)]", "attrgetter('x.real', 'y'), [Point(1, 2)]", "attrgetter('x'), [Loud(1), 2]"],
    ),
    "new getters": (
        "out.append((max(x, key=itemgetter(1)), attrgetter('y', 'x')(x[0])))",
        ["None, [[Point(1, 2), Point(0, 3)]]"],
        ["None, [[(1, 2)]]"],
    ),
    "partial": (
        "out.append(f(x, d=1))",
        ["partial(weigh, 2, c=3), [1, 2]", "partial(weigh, 5, c=7), [3]"],
        [
            "partial(weigh, 2, d=3), [1]",
            "partial(weigh, c=3), [1]",
            "partial(weigh, 1, 2, c=3), [1]",
            "partial(named, 1, c=3), [1]",
            "partial(weigh, *[getattr(functools, 'Placeholder', 4)], 2), [1]",
        ],
    ),
    "the order of a partial's keywords": (
        "out.append(f(x, z=0))",
        ["partial(named, a=1), [1]"],
        ["partial(named, a=1, b=2), [1]", "partial(named, b=2, a=1), [1]"],
    ),
    "reduce": (
        "out.append((reduce(f, x), reduce(f, (n for n in x), 10), math.prod(x), math.prod(x, start=0.1)))",
        ["operator.sub, [[1, 2, 3], [4]]"],
        ["weigh, [[1, 2.5], []]", "operator.mul, [[2, Loud(3), 2**70]]", "operator.add, [5]", "max, [[1, 'a']]"],
    ),
    "cache": (
        "out.append((f(x), f(x, 2)))",
        ["cache(weigh), [1, 2, 1, 3, 2]"],
        [
            "cache(weigh), [1, 1.0, True, 'a']",
            "cache(weigh), [1, Loud(1), Loud(1), 1]",
            "cache(named), [(1, 2), (1, 2), [3]]",
            "lru_cache(2)(weigh), [1, 2, 1, 3, 2]",
            "lru_cache(None, typed=True)(weigh), [1, 1.0, 1]",
        ],
    ),
    "abstract classes": (
        "out.append((isinstance(x, Shape), isinstance(x, (int, collections.abc.Sized))))",
        ["None, [Square(), Stranger(), [], 1]"],
        ["None, [Pretender()]", "Shape.register(Stranger) and None, [Square(), Stranger(), [], 1]"],
    ),
    "strict zip": (
        "out.append([a * b for a, b in zip(x[0], x[1], strict=True)]); kept = zip(*x, strict=True)",
        ["None, [([1, 2], [3, 4]), ([], [])]"],
        ["None, [([1, 2], [3])]", "None, [([1], [3, 4])]", "None, [([1, 2], [3, Loud(4)])]", "None, [([1], iter([]))]"],
    ),
    "the name of a class": (
        "out.append(type(x).__name__ + Square.__name__)",
        ["None, [1, Square()]"],
        ["setattr(Square, '__name__', 'Box'), [1, Square()]"],
    ),
    "complex functions": (
        "low, high = range(2); out.append((cmath.exp(1j * x), cmath.sqrt(x - high), cmath.phase(x), cmath.log(x)))",
        ["None, [0.5, 2.0]"],
        ["None, [0.0]", "None, [1e400]", "None, [-1000j]"],
    ),
    "whole slices": ("out.append(x[:] is x)", ["None, [(1, 2), [1], ()]"], ["None, [Point(1, 2)]"]),
    "characters": (
        "out.append([each in x for each in 'a\\xe9\\u20ac'])",
        ["None, ['', 'ba', 'b' * 40 + 'a', '\\u20ac' * 40]"],
        ["None, [['a']]"],
    ),
    "join": ("out.append('-'.join(x))", ["None, [{'a': 1}, {'b'}, collections.deque('cd')]"], ["None, [{1: 1}]"]),
    "format": (
        "out.append('{0} {1:>4}{0!r}'.format(x, x))",
        ["None, [1, 'a']"],
        ["None, [None]", "None, [Point(1, 2)]"],
    ),
}


def observed(module, arguments):
    function, items = eval(arguments, vars(module))
    del module.log[:]
    result = outcome(module.run, function, items)
    return result, module.log[:], function.cache_info()[:] if hasattr(function, "cache_info") else None


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("name", CASES)
@isolated
def test_same_as_cpython(name, mode):
    body, usual, odd = CASES[name]
    source = f"def run(f, items):\n    out = []\n    for x in items:\n        {body}\n    return out"
    plain, fast = load(PRELUDE + source), compiled(mode, PRELUDE + source)

    def compare(calls):
        for arguments in calls:
            assert_same(observed(plain, arguments), observed(fast, arguments))

    compare(usual * 6)
    if mode == "O1":
        before = pijit.stats(fast.run)
        compare(usual)
        after = pijit.stats(fast.run)
        assert (after.native_runs - before.native_runs, after.exits) == (len(usual), before.exits), pijit.explain(
            fast.run
        )
        assert "not compiled" not in str(pijit.explain(fast.run))
    compare([call for call in odd for _ in range(3)] + usual)
    assert_ran(fast.run, mode)


@needs_llvmlite
@isolated
def test_each_operator():
    unary = [name for name, formula in OPERATORS.items() if formula.__code__.co_argcount == 1]
    calls = [f"operator.{name}(a)" for name in unary]
    calls += [f"operator.{name}(a, b)" for name in OPERATORS if name not in (*unary, "matmul", "getitem", "contains")]
    calls += ["operator.contains([a], b)", "operator.getitem([a], 0)"]
    source = f"import operator\ndef run(a, b): return {', '.join(calls)}"
    plain, fast = load(source), compiled("O1", source)
    for arguments in (7, 3), (3, 3), (-7, 2), (7, 0), (7.5, 2), (True, 1), ("a", 1):
        assert_same(outcome(plain.run, *arguments), outcome(fast.run, *arguments))
    assert_ran(fast.run, "O1")


RECURSIONS = {
    "cache": "@functools.cache\ndef down(n): return down(n - 1) + 1 if n else end()",
    "sum": "def down(n): return sum(down(n - 1) for _ in range(1)) + 1 if n else end()",
}


@needs_llvmlite
@pytest.mark.parametrize("name", RECURSIONS)
@isolated
def test_models_use_up_no_recursion_depth(name):
    source = f"""
import functools
def end(): return len(str(print(end="")))
{RECURSIONS[name]}
def run(n):
    return [down(n), down(n)]
"""
    plain, fast = load(source), compiled("O1", source)
    for depth in 3, 5, 8, 20, 450:
        assert fast.run(depth) == plain.run(depth)
    if name == "cache":
        assert fast.down.cache_info() == plain.down.cache_info()
    assert_ran(fast.run, "O1")
    assert "def down" in str(pijit.explain(fast.run))


@needs_llvmlite
@pytest.mark.parametrize("extra", [0, 1, -1])
@isolated
def test_a_running_strict_zip_stays_strict(extra):
    source = """
        def run(first, second, out):
            for a, b in zip(first, second, strict=True):
                if a == 2:
                    print(end="")
                out.append(a + b)
    """
    plain, fast = load(source), compiled("O1", source)
    for _ in range(3):
        want, got = (outcome(module.run, [*range(9)], [*range(9 + extra)], []) for module in (plain, fast))
        assert_same(want, got)
    assert_ran(fast.run, "O1")
    assert "made elsewhere" not in str(pijit.explain(fast.run))
