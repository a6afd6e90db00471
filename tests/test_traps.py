"""Programs on which the obvious model of a construct would differ from CPython."""

import pytest

import pijit
from tests.harness import assert_ran, compiled, load
from tests.modes import each_mode

PRELUDE = """
import collections, itertools
import numpy as np
log = []
"""

TRAPS = {
    "a list that is short for a while": """
        def run(n):
            seen = []
            for make in list, bytearray, lambda items: __import__("array").array("q", items):
                items = make(range(n))
                for item in items:
                    kept = items[:]
                    del items[:]
                    print(end="")
                    items += kept
                    seen.append(item)
                    if len(seen) > 50:
                        break
            return seen
    """,
    "a reversed list that is short for a while": """
        def run(n):
            items, seen = list(range(n)), []
            for item in reversed(items):
                kept = items[:]
                items.clear()
                print(end="")
                items += kept
                seen.append(item)
            return seen
    """,
    "an iterator that escapes past the end of its list": """
        def run(n):
            items = list(range(n))
            forward, backward = iter(items), reversed(items)
            next(forward), next(forward), next(backward)
            del items[: n % 2 * n]
            log.extend((forward, backward))
            items += range(n)
            return [list(log.pop()), list(log.pop())]
    """,
    "a field that is new to its class": """
        class Box:
            pass
        def run(n, box=Box()):
            seen = []
            for i in range(n):
                seen.append(hasattr(box, "size"))
                box.size = i
            return seen
    """,
    "a field that comes to hide a method": """
        class Box:
            def size(self): return 1
        def run(n):
            boxes, seen = [Box() for _ in range(n)], []
            for box in boxes:
                seen.append(box.size())
                box.size = int
                seen.append(box.size())
            return seen
    """,
    "an item of a deque with a finaliser": """
        import collections
        class Noisy:
            def __init__(self, seen): self.seen = seen
            def __del__(self): self.seen.append("died")
        def drain(queue, seen):
            while len(queue):
                queue.popleft()
                seen.append("taken")
        def run(n):
            seen = []
            drain(collections.deque([Noisy(seen) for _ in range(n)]), seen)
            return seen
    """,
    "a list whose methods call those of list": """
        class Stack(list):
            def pop(self): return super().pop() + 1
            def insert(self, item): super().insert(0, item)
        def run(n, stack=Stack()):
            total = 0
            for i in range(n):
                stack.insert(i)
                total += stack.pop()
            return total
    """,
    "an integer that outgrows a limit beyond any word": """
        def run(n):
            x, steps = n + 2, 0
            while x < 10**30:
                x, steps = x * 3, steps + 1
            return x, steps, (x ^ -5) & 0xFFFFFFFFFFFFFFFF
    """,
    "an integer with operators of its own": """
        class Odd(int):
            def __rmul__(self, other): return "mine"
            def __float__(self): return 0.5
        def run(n, odd=Odd(1)):
            return [([1, 2][i % 2], [i] * odd, float(odd)) for i in range(n)]
    """,
    "a chain looks at a dict only when it gets there": """
        import collections, itertools
        def run(n):
            total, table = 0, collections.defaultdict(int)
            for i in range(n):
                total += i
            for x in itertools.chain(range(n), table):
                total += table[x % 3] + 1
            return total
    """,
    "an enumerate outlives an error of its source": """
        def run(n):
            out, numbered = [], enumerate(map(lambda x: 6 // (x % 3), range(n)))
            while len(out) < n:
                try:
                    for pair in numbered:
                        out.append(pair)
                except ZeroDivisionError:
                    out.append(None)
            return out
    """,
    "a machine integer beside the ends of its range": """
        def run(n):
            out = []
            for i in range(n):
                low, high = -(2**63) + 1 + (i & 1) - (i >> 1 & 1), 2**63 - 1 - (i & 1)
                for x in [low, high]:
                    out += [x >= -(2**63), x > -(2**63), x == -(2**63), 2**63 - 1 >= x, x < 2**63 - 1, x != 2**63 - 1]
                    out += [x < 2**63, 10**20 > x, x == 2**64, x != -(10**20), -(10**20) >= x]
                out += [low >= -(2**63), low > -(2**63), low == -(2**63)]
            return out
    """,
    "a generator's result is in its StopIteration": """
        def once():
            yield 1
            return 7
        def run(n):
            total = 0
            for i in range(n):
                items = once()
                try:
                    total += next(items) + next(items)
                except StopIteration as stop:
                    total += stop.value
            return total
    """,
    "StopIteration in a generator": """
        def firsts(rows):
            for row in rows:
                yield next(iter(row))
        def run(n):
            total = 0
            for i in range(n):
                try:
                    total += sum(firsts([[1], range(i % 2)]))
                except StopIteration:
                    total += 100
                except RuntimeError:
                    total += 1000
            return total
    """,
    "an exception that outlives its handler": """
        def caught(i):
            try:
                return 1 // (i % 2)
            except ZeroDivisionError as error:
                return error
        def run(n):
            out = []
            for i in range(n):
                last = caught(i)
                if i == n - 2:
                    out.append(last.__traceback__.tb_frame.f_locals["i"])
            return out
    """,
    "a keyword default that is missing": """
        def scaled(x, *, by=1, offset): return x * by
        def run(n):
            total = 0
            for i in range(n):
                try:
                    total += scaled(i) if i % 2 else scaled(i, offset=1)
                except KeyError:
                    total += 100
                except TypeError:
                    total += 1000
            return total
    """,
    "a hook that is another method of the base": """
        class D(dict):
            __setattr__ = dict.__setitem__
        def run(n):
            d = D()
            for i in range(n):
                d.x = i
            return d, vars(d)
    """,
    "a subscript that is dict.get": """
        class D(dict):
            __getitem__ = dict.get
        def run(n):
            d = D()
            t = 0
            for i in range(n):
                try:
                    t += d[i] is None
                except KeyError:
                    t += 100
            return t
    """,
    "an __iter__ that is list.__reversed__": """
        class L(list):
            __iter__ = list.__reversed__
        X = L([1, 2, 3])
        def run(n):
            o = []
            for x in X:
                o.append(x)
            return o
    """,
    "a builtin method in an unrelated class": """
        class B:
            append = list.append
            __len__ = list.__len__
        X = B()
        def run(n):
            return len(X)
    """,
    "a slot under a second name": """
        class A:
            __slots__ = ("a",)
        A.b = A.a
        O = A()
        O.a = 0
        def run(n):
            t = 0
            v = A()
            v.a = 1
            v.b = 2
            for i in range(n):
                t += O.a
                O.b = i
                t += O.a
            return t, v.a
    """,
    "a __str__ that is __repr__": """
        class E(KeyError):
            __str__ = Exception.__repr__
        def run(n):
            o = []
            for i in range(n):
                try:
                    raise E(i)
                except E as e:
                    o.append(str(e))
            return o
    """,
    "an iterator that its __iter__ rewinds": """
        class R:
            def __iter__(self):
                self.i = 0
                return self
            def __next__(self):
                self.i += 1
                if self.i > 4:
                    raise StopIteration
                return self.i * 1.5
        def k(x):
            log.append(x)
            return x
        def run(n):
            return sum(R()), max(R(), key=k)
    """,
    "an iterator without __iter__": """
        class I:
            def __init__(self):
                self.i = 0
            def __next__(self):
                self.i += 1
                if self.i > 4:
                    raise StopIteration
                return self.i
        class R:
            def __iter__(self):
                return I()
        def run(n):
            return sum(R()), max(R())
    """,
    "sorted asks for the length": """
        class R:
            def __iter__(self):
                return iter([3, 1, 2])
            def __len__(self):
                log.append("len")
                return 3
        def run(n):
            return sorted(R(), key=lambda x: -x), sorted(R(), reverse=True)
    """,
    "a factory that fills in its own key": """
        def f():
            D[1] = 5
            return 7
        D = collections.defaultdict(f)
        class E(collections.defaultdict):
            def __setitem__(self, k, v):
                log.append(k)
                dict.__setitem__(self, k, v)
        F = E(int)
        def run(n):
            D.clear()
            F.clear()
            return D[1], D[1], F[2]
    """,
    "two globals that are NaN": """
        A = float("nan")
        B = float("nan")
        XS = [A, B, 1.0]
        def run(n):
            o = []
            for x in XS:
                o.append((x is A, x is B))
            return A is B, o, A in XS, [A, B], len({A, B})
    """,
    "np.nan keeps its identity": """
        def run(n):
            o = []
            for i in range(n):
                o.append(np.nan if i % 2 else i * 1.5)
            return [x is np.nan for x in o], o.count(np.nan)
    """,
    "equal globals that are not the same": """
        A = int("1000")
        B = int("1000")
        S = "".join("ab")
        T = "".join("ab")
        F = float("1.5")
        G = float("1.5")
        XS = [A, S, F]
        def run(n):
            return A is B, S is T, F is G, XS[0] is A, XS[0] is B, XS[2] is F, XS[2] is G
    """,
    "a global that is replaced by its like": """
        A = float("nan")
        XS = [A]
        def set_():
            global A
            A = float("nan")
            XS[0] = A
        def inner():
            return XS[0] is A
        def run(n):
            r = XS[0] is A
            exec("set_()")
            return r
    """,
    "a bytearray added to itself": """
        def run(n):
            b = bytearray(b"ab")
            b += b if n % 2 else b"c"
            return b
    """,
    "pairwise after its end": """
        def run(n):
            a = iter(range(n + 4))
            it = itertools.pairwise(zip(a, range(2)))
            x = [p for p in it]
            y = [p for p in it]
            return x, y, next(a)
    """,
    "a chain past a map that has stopped": """
        def f(x):
            if x == 2:
                raise StopIteration
            return x
        def run(n):
            return [x for x in itertools.chain(map(f, range(n)), [10, 11])]
    """,
    "a chain past a zip": """
        def run(n):
            a = iter(range(20))
            return [x for x in itertools.chain(zip(a, range(2)), [10, 11, 12])], next(a)
    """,
    "islice after its end": """
        def run(n):
            a = iter(range(20))
            it = itertools.islice(zip(a, range(2)), 9)
            return [x for x in it], [x for x in it], next(a)
    """,
    "the length of an instance's dict": """
        class A:
            def __init__(self):
                self.a = 1
                self.b = 2
        O = A()
        D = vars(O)
        def run(n):
            if n % 2:
                return None
            del O.b
            x = len(D)
            O.b = 5
            return x, len(D)
    """,
}


def observed(module, n):
    module.log.clear()
    try:
        result = module.run(n)
    except Exception as error:
        result = error
    return repr((result, module.log))


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("name", TRAPS)
def test_it_means_what_it_means_to_cpython(name, mode):
    plain, module = load(PRELUDE, TRAPS[name]), compiled(mode, PRELUDE, TRAPS[name], test_graph_ir=True)
    for n in (8, 8, 8, 7, 7):
        want = observed(plain, n)
        assert "NameError" not in want
        assert observed(module, n) == want
    assert pijit.stats(module.run).compilations
    if mode == "O1":
        assert_ran(module.run, mode)


NOISY = """
import functools, math
class Noisy:
    def __init__(self, name): self.name = name; log.append(name)
    def __del__(self): log.append(-self.name)
    def __bool__(self): return self.name != 3
    def __gt__(self, other): return self.name % 3 > other.name % 3
    def __add__(self, other): return Noisy(self.name + 10)
    __radd__ = __mul__ = __rmul__ = __add__
def noisy():
    for name in range(1, 5):
        yield Noisy(name)
"""


@each_mode("O1")
@pytest.mark.parametrize(
    "consumer",
    [
        "sum(noisy())",
        "sum(noisy(), 0.5)",
        "all(noisy())",
        "max(noisy())",
        "max(noisy(), key=lambda item: Noisy(item.name + 10))",
        "math.prod(noisy())",
        "functools.reduce(lambda a, b: a + b, noisy())",
        "[item.name for item in itertools.filterfalse(None, noisy())]",
    ],
)
def test_a_builtin_lets_go_of_its_items_when_cpython_does(consumer, mode):
    source = f"def run(n):\n    {consumer}\n    log.append(0)"
    plain, module = load(PRELUDE, NOISY, source), compiled(mode, PRELUDE, NOISY, source)
    assert [observed(module, 0) for _ in range(6)] == [observed(plain, 0)] * 6
    assert_ran(module.run, mode)
