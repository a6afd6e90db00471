"""Programs for `test_containers.py`. Each has `run(n)`, and notes in `log` whatever user code a container runs."""

PRELUDE = """
import bisect, heapq
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, field

log = []
NAN = float("nan")
Point = namedtuple("Point", "x y")

class Loud:
    "It has the hash of its number, and so meets that number in any table."
    def __init__(self, n): self.n = n
    def __repr__(self): return f"Loud({self.n})"
    def __hash__(self): log.append(("hash", self.n)); return hash(self.n)
    def __eq__(self, other): log.append(("eq", self.n, repr(other))); return self.n == getattr(other, "n", None)
    def __lt__(self, other): log.append(("lt", self.n, other.n)); return self.n < other.n

class Mortal:
    def __init__(self, n, seen=()): self.n, self.seen = n, seen
    def __repr__(self): return f"Mortal({self.n})"
    def __del__(self): log.append(("del", self.n, len(self.seen)))

class MortalInt(int):
    def __del__(self): log.append(("del", int(self)))

@dataclass(order=True)
class Event:
    time: float
    name: str = field(compare=False, default="")

def scattered(i): return i * 7919 % 101 - 50
"""

# These stay in their region.
ORDINARY = {
    "set algebra": """
def run(n):
    out, a = [], set()
    for i in range(n):
        b = {scattered(i), i % 7, (i % 3 - 2, 0), 1.0}
        a |= b
        a -= {i - 3, (-1, 0)}
        c = frozenset(b)
        out.append((list(a & b), list(b - a), list(c ^ a), list(c | a), list(a.intersection([i, 1, i % 7]))))
        out.append((a == b, a != a, b <= a, b < b, a > c, c >= b, a.isdisjoint(b), b.issubset(a), a.issuperset(c)))
        if i % 9 == 8:
            a &= {1, 2, 3, i}
            a ^= b
    return out, list(a)
""",
    "filling sets": """
def run(n):
    out, seen = [], set()
    for i in range(n):
        seen.update([scattered(i), i])
        seen.update(x * 64 for x in range(i % 3))
        seen.discard(i - 2)
        state = frozenset(x * 8 for x in range(i % 5))
        seen.add(state)
        out.append((list(state), list({*range(i % 4), 9}), list(set([i, 8, 16])), seen.isdisjoint([i - 2, -99])))
        out.append((list(seen.copy().difference([i])), frozenset([0, 8]) in seen, list({state, i}), seen.pop()))
    return out
""",
    "tuple keys": """
def run(n):
    table, seen, total = {(1.0, True): 5, Point(2, 2): 7, (2**61 - 1, -(2**62)): 9}, set(), 0
    for i in range(40 * n):
        x, y = i % 11 - 3, i % 7 - 3
        table[x, y] = table.get((x, y), 0) + 1
        if (x, "ab"[i & 1], y * 0.5) not in seen:
            seen.add((x, "ab"[i & 1], y * 0.5))
        total += table.get((2**61 - 4 + x, -(2**62)), 0) + ((x << 40, y) in table) + (x << 59 in seen)
        table[x << 40, y] = i * 0.5
        seen.add(y << 59)
        if i % 13 == 0:
            del table[x, y]
    return table, list(seen), total
""",
    "tuples with enums as keys": """
import enum
class Way(enum.Enum): UP = 1; DOWN = 2
def run(n):
    table, seen, queue, way = {(0, 0.0, Way.UP): 9}, set(), deque([(5, 5, Way.UP)]), Way.UP
    for i in range(9 * n):
        way = Way.UP if i % 4 else Way.DOWN
        table[i % 5 - 3, i % 3 - 2, way] = table.get((i % 5 - 3, i % 3 - 2, way), 0) + 1
        queue.append((i % 7 - 3, 0, way))
        state = queue.popleft()
        seen.discard(state) if state in seen else seen.add(state)
        if i % 11 == 0:
            table.pop(state, None)
    return table, list(seen), [(0, 0, way) in table, (-1, -2, way) in table]
""",
    "the most common": """
def run(n):
    out = []
    for i in range(1, n):
        counts = Counter("abracadabra"[: i % 11 + 1])
        out.append((counts.most_common(1), counts.most_common(), counts == Counter("ab")))
    return out
""",
    "growing dicts": """
def run(n):
    names, numbers = {}, {}
    for i in range(40 * n):
        names[str(scattered(i) * i) if i < 900 else i] = i
        numbers.setdefault(i * 1024, []).append(i)
        if i % 5 == 4:
            numbers.popitem()
            numbers.pop((i - 3) * 1024)
    return names, numbers, dict(names.items()) == names, dict(numbers.items()) == numbers
""",
    "displays": """
def run(n):
    out = []
    for i in range(n):
        row = {"id": i, "half": i / 2, "tags": [i], "a": None, "b": 1, "c": "x", "d": (i, i)}
        row["tags"].append(row)
        out.append((row, {**row, "id": -i}, {i % 2: [i], 1.0: 2, (i, i): 3}, list({i, 8, 16, 8.0, (i,), 24, 32})))
    return out
""",
    "whole dicts": """
def run(n):
    out, table = [], {"a": 1}
    for i in range(n):
        made = dict(zip("abc", range(i, 99)))
        table.update(made)
        table.update([(i % 4, [i]), [0.5, i]])
        table |= {i % 3: (i, i)}
        table.update(k=i)
        out.append(dict(made, a=0))
        out.append((dict(table), table.copy() == table, made != table, made | {1: 2}, {**made, **table, "z": i}))
        out.append((dict.fromkeys(made, i), dict.fromkeys(x % 3 for x in range(i)), dict(made.items())))
        out.append((i in made.values(), 3 in table.keys(), len(table.items()), list(set(table)), sorted(made)))
    return out
""",
    "counting": """
def run(n):
    out, total, groups = [], Counter(), defaultdict(list)
    for i in range(n):
        counts = Counter((x % 3, i % 2) for x in range(i))
        total.update("abcab"[: i % 6])
        total[i % 4] += 1
        groups[i % 3, "x"].append(counts[0, 0])
        out.append(dict(counts))
    return out, total, groups
""",
    "ordered": """
def run(n):
    out, cache = [], OrderedDict()
    for i in range(9 * n):
        key = scattered(i * i) % 23 if i > 9 else str(i)
        if key in cache:
            cache.move_to_end(key) if i % 5 else cache.move_to_end(key, last=False)
        cache[key] = [i]
        if len(cache) > 9:
            out.append(cache.popitem(last=False) if i % 3 else cache.popitem())
        out.append(cache.pop(i % 50, None))
        try:
            cache.move_to_end(i % 30)
        except KeyError as error:
            out.append(error.args)
        if 7 in cache:
            del cache[7]
    return out, cache
""",
    "deques": """
def run(n):
    out, queue, window, tiny = [], deque(x for x in range(3)), deque(maxlen=70), deque([1, 2], 1)
    for i in range(12 * n):
        queue.append(i) if i % 3 else queue.appendleft([i])
        queue.extend([i, i])
        queue.extendleft(x for x in range(i % 2))
        queue.rotate(i % 5 - 2)
        queue[i] = -i
        window.append([i]) if i % 200 < 150 else window.appendleft([i])
        tiny.extend((i, -i))
        out.append((queue.popleft(), queue.pop(), queue[-i // 2], queue[i // 2]))
        out.append(([i - 60] in window, window[0], tiny[0]))
    kept = queue.copy()
    queue.clear()
    return out, kept, queue, window
""",
    "loops over deques and dicts": """
def run(n):
    out, queue, table = [], deque(maxlen=80), {}
    for i in range(3 * n):
        queue.append(i) if i % 5 else queue.appendleft(i)
        table[i * 7 % 100] = i
        table.pop(i * 3 % 100, None)
        out.append((sum(queue), [x for x in queue][-3:], [key for key in table][:9], sum(v for v in table.values())))
    return out
""",
    "sorting": """
def run(n):
    out = []
    for i in range(n):
        numbers = [scattered(x * i) // 3 for x in range(2 * i)]
        numbers += [0.0, -0.0, True, 2**53 + 1, 2.0**53, -(2**70)][: i % 7]
        words = [("abcdefgh\\xff\\u0100\\u0101"[x % 11 :] + "z" * (x % 3))[: x % 13] for x in range(i)]
        pairs = list(zip(numbers, words))
        out.append((sorted(numbers), sorted(words, reverse=True), sorted(pairs), sorted(x for x in range(i, 0, -1))))
        out.append(sorted(pairs, key=lambda pair: (len(pair[1]) % 2, [pair[0]]), reverse=i % 2 == 0))
        pairs.sort(key=lambda pair: pair[0] // 4, reverse=i % 3 == 0)
        numbers.sort(reverse=True)
        out.append((pairs, numbers))
    return out
""",
    "heaps of tuples": """
def run(n):
    out, heap, ordered = [], [(scattered(i) % 5, [i]) for i in range(n)], []
    heapq.heapify(heap)
    for i in range(n):
        heapq.heappush(heap, (i % 4 * 0.5, [i]))
        out.append((heapq.heappop(heap), heapq.heapreplace(heap, (i, [])), heapq.heappushpop(heap, (i % 7, [0]))))
        bisect.insort_left(ordered, scattered(i) % 9 * (1.0 if i % 2 else 1))
        out.append((bisect.bisect(ordered, 4), bisect.bisect_left(ordered, 4, i // 2, i)))
        out.append(bisect.bisect_right(ordered, 8, key=lambda x: 2 * x))
    return out, heap, ordered
""",
    "heaps of objects": """
def run(n):
    out, heap = [], [Event(scattered(i) % 5 * 1.0, str(i)) for i in range(n)]
    heapq.heapify(heap)
    for i in range(n):
        heapq.heappush(heap, Event(i % 4 * 1.0, "new"))
        out.append(heapq.heappop(heap))
    return out, heap
""",
    "ties between objects": """
def run(n):
    heap = []
    for i in range(n):
        heapq.heappush(heap, (i % 3, Event(scattered(i) * 1.0)))
    out = []
    while heap:
        out.append(heapq.heappop(heap))
    return out
""",
    "comparing": """
VALUES = [[], [1], [1, [2]], [1.0, [2, 3]], [NAN], [1, [2]]], [(), (1,), Point(1, 2), (1, 2), (NAN, 1), (NAN, 2)]
def run(n):
    out = []
    for group in VALUES:
        for a in group:
            for b in group:
                out.append((a == b, a != b, a < b, a <= b, a > b, a >= b, {1: a} == {1.0: b}, group.count(a), a == {1}))
                out.append(((len(a), n) < (len(b), 5), (len(a), 0.5) >= (len(b), n)))
    return out
""",
}

# User code runs in the midst of these, or they fail.
HOSTILE = {
    "sets with loud members": """
def run(n):
    out = []
    for i in range(n // 3):
        a, b = set(range(i, 40)), {Loud(3), Loud(-1), Loud(-2), 5} if i % 4 == 3 else {3, 5, i}
        log.append("made")
        out.append((len(a & b), len(b & a), len(a - b), len(b - a), len(a | b), len(a ^ b), a == b, b <= a))
        out.append((a.isdisjoint(b), len(set(b)), len(b.intersection([3, 5])), len(dict.fromkeys(b))))
        a -= b
        a |= b
    return out
""",
    "containers that change under a loop": """
def changed(container, items, change):
    try:
        for count, item in enumerate(items):
            log.append(item)
            if count == 2:
                change(container)
    except RuntimeError as error:
        log.append(str(error))
def swap_key(table):
    del table[next(iter(table))]
    table[99] = 1
def run(n):
    for i in range(n // 3):
        for change in deque.pop, deque.rotate, lambda queue: queue.__setitem__(4, -1):
            changed(queue := deque(range(5 + i)), queue, change)
        for change in dict.popitem, swap_key, lambda table: table.update({4: -1}):
            changed(table := dict.fromkeys(range(5 + i), 0), table, change)
            changed(table := dict.fromkeys(range(5 + i), 0), table.values(), change)
""",
    "loud items": """
def run(n):
    out = []
    for i in range(n // 3):
        items = [1, 2, Loud(1) if i % 4 == 3 else 3, 2, (Loud(1),) if i == 5 else 4]
        counts = Counter()
        counts.update(log.append("next") or item for item in items)
        out.append((len(set(items)), len(frozenset(log.append("next") or item for item in items)), counts))
        out.append((dict(zip(items, items)), dict.fromkeys(items), len({items[2], 1}), {items[2]: 1, 1: 2}))
    return out
""",
    "dicts with loud keys": """
def run(n):
    out = []
    for i in range(n // 3):
        a, b = {1: 1, (1, 2): 2}, {Loud(1): 0, Loud(-1): 1, Loud(-2): Loud((1, 2))} if i % 4 == 3 else {1: i, 3: 4}
        b[Loud((1, 2)) if i == 5 else 0] = 0
        out.append((a | b, b.copy(), dict(b), a == b, (1, i - 3) in b, 7 in b.values()))
        a.update(b)
        out.append(a)
    return out
""",
    "ordered with loud keys": """
def run(n):
    cache = OrderedDict()
    for i in range(3 * n):
        cache[Loud(-1 - i % 2) if i in (20, 21) else i] = Mortal(i, cache)
        cache.move_to_end(i // 2 if i // 2 in cache else i)
        if i % 7 == 6:
            cache.popitem(last=False)
        if i == 70:
            dict.__setitem__(cache, 71, None)
            dict.__setitem__(cache, 500, None)
    keys = list(OrderedDict.__iter__(cache))
    cache.clear()
    return keys
""",
    "what is replaced dies at once": """
def run(n):
    for i in range(n // 4):
        table, members, window = {}, {MortalInt(1), MortalInt(2), 3}, deque(maxlen=2)
        table.update({1: Mortal(1, table), 2: 0})
        table[2] = table[1]
        table.update({1: 0, 2: 0, 3: 0, 4: 0})
        members -= {1, 3}
        members &= {5}
        window.extend(Mortal(x) for x in range(4))
        window[0] = Mortal(9)
        log.append("then")
        window.clear()
        members.update(MortalInt(7) for _ in range(3) if not log.append("next"))
        members.clear()
""",
    "odd pairs": """
def run(n):
    out = []
    for odd in [(1, 2)] * 5 + ["ab", (1, 2, 3), 5, [[], 1], iter([3, 4])]:
        table = {}
        try:
            table.update([(0, 0), (9, 9), odd, (8, 8)])
        except (TypeError, ValueError) as error:
            out.append((repr(error), getattr(error, "__notes__", None)))
        out.append(table)
    return out
""",
    "sorting what has no total order": """
def run(n):
    out = []
    for odd in [1] * 4 + [NAN, "a", None]:
        items = [3, 1, 2.5, odd, 0, 7, odd, 2]
        pairs = [(x % 3, Loud(x)) for x in range(3 if odd == 1 else 6)]
        try:
            out.append(sorted(pairs))
            items.sort(key=lambda x: x)
        except TypeError as error:
            out.append(str(error))
        out.append(items)
    return out
""",
    "keys that look at the list": """
def run(n):
    out = []
    for i in range(8):
        items = [3, 1, 2, 0]
        def key(x):
            out.append(len(items))
            if i == 5:
                items.append(x)
                items.pop()
            return 1 // (x - 2 if i == 6 else 9), -x, Mortal(x) if i == 7 else 0
        try:
            items.sort(key=key, reverse=i > 2)
        except (ValueError, ZeroDivisionError) as error:
            out.append(repr(error))
        items.append(9)
        out.append(items)
    return out
""",
    "heaps of loud objects": """
def run(n):
    out, heap, ordered = [], [Loud(scattered(i) % 9) for i in range(n)], []
    heapq.heapify(heap)
    for i in range(n):
        heapq.heappush(heap, Loud(i % 5))
        out.append((heapq.heappop(heap), heapq.heapreplace(heap, Loud(i)), heapq.heappushpop(heap, Loud(i % 7))))
        bisect.insort(ordered, Loud(i % 4))
    return out, heap, ordered
""",
    "an order that declines": """
class Shy(Loud):
    def __lt__(self, other): return NotImplemented if Loud.__lt__(self, other) else False
    def __gt__(self, other): return Loud.__lt__(other, self)
def run(n):
    items, total = [Shy(i) for i in range(9)], 0
    for i in range(9):
        total += bisect.bisect_left(items, Shy(i))
    return total
""",
    "a heap that changes": """
class Meddler:
    def __init__(self, n, heap): self.n, self.heap = n, heap
    def __lt__(self, other):
        if self.n == -20:
            self.heap.pop()
        return self.n < other.n
def run(n):
    heap = []
    for i in range(n):
        heapq.heappush(heap, Meddler(-i, heap))
        log.append([item.n for item in heap])
""",
    "searching among loud objects": """
def run(n):
    out = []
    for i in range(n // 3):
        items = [1, Loud(2), Loud(i % 4), (0, Loud(1)), Loud(3)]
        out.append((Loud(3) in items, items[1] not in items, (0, Loud(i % 3)) < items[3], (0, Loud(1)) != items[3]))
        try:
            items.remove(Loud(i % 5))
            out.append(items.index(Loud(i % 3 + 1)))
            [1, 2].index(i)
        except ValueError as error:
            out.append(str(error))
    return out
""",
}

# Each is given many random pairs of lists. The order of a set depends on the sizes that it has had.
SAMPLED = {
    "sets": """
def run(xs, ys):
    a, b, out = set(), set(ys), []
    a.update(xs)
    for x in xs[::5]:
        a.discard(x)
    for first, second in ((a, b), (b, a), (a, a), (set(a), a)):
        out.append((list(first & second), list(first - second), list(first | second), list(first ^ second)))
        out.append((first == second, first < second, first >= second, first.isdisjoint(second)))
    out.append((list(frozenset({x for x in xs})), list(frozenset(x for x in ys)), list(frozenset(a)), list({*xs, *b})))
    a.update(ys)
    b -= a
    return out, list(a), list(b), list(a.intersection(xs))
""",
    "order": """
def run(xs, ys):
    heap, pairs = xs[:], list(zip(xs, ys))
    heapq.heapify(heap)
    taken = [heapq.heappushpop(heap, y) for y in ys]
    pairs.sort(key=lambda pair: pair[0], reverse=len(xs) % 2 == 0)
    return heap, taken, pairs, sorted(sorted(xs) + sorted(ys, reverse=True) + xs[:3])
""",
}
