"""Common operations of C that have rules, and so need no call out."""

import pytest

import pijit
from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome
from tests.modes import each_mode

SETUP = """
import abc, array, collections, functools, math, os, re, sys, time
from datetime import date, datetime, time as clock, timedelta, timezone, tzinfo
from fractions import Fraction
log = []
class Noisy:
    def __init__(self, name): self.name = name
    def __del__(self): log.append(self.name)
class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...
    @classmethod
    def unit(cls): return cls(1)
class Square(Shape):
    def __init__(self, side): self.side = side
    def area(self): return self.side ** 2
    @classmethod
    def unit(cls): return super().unit()
class Made:
    def __new__(cls, x, scale=1):
        self = super().__new__(cls)
        self.first = x * scale
        return self
class Both(Made):
    def __new__(cls, x, **named):
        return super().__new__(cls, x + 1, **named)
    def __init__(self, x, scale=7): self.second = x - scale
class Chooser:
    def __new__(cls, x):
        return x if x % 3 == 0 else object.__new__(Chosen) if x % 3 == 1 else Square(x)
class Chosen(Chooser):
    def __init__(self, x): log.append(x)
class Answers(Made):
    def __init__(self, x): return x if x == 9 else None
class Ignores:
    def __new__(cls, *args, **named): return object.__new__(cls)
class Nosy(type):
    def __getattribute__(cls, name):
        log.extend([name] * (name == "__new__"))
        return super().__getattribute__(name)
class Watched(Made, metaclass=Nosy): pass
class Nested:
    def __new__(cls, depth, parts, key=None):
        self = object.__new__(cls)
        self.inner = Nested(depth - 1, [parts], key=(depth, parts)) if depth else None
        return self
    def __init__(self, depth, parts, key=None): self.parts, self.key = parts, key
class Zone(tzinfo):
    def utcoffset(self, moment):
        log.append(sys._getframe(1).f_code.co_name)
        return timedelta(hours=1)
class Day(date):
    def __new__(cls, *args):
        log.append(args)
        return super().__new__(cls, *args)
class Resets:
    def __set__(self, owner, value):
        log.append(value)
        if value != 9: owner.__dict__["edges"] = value
class Graph:
    edges = Resets()
    def __init__(self, edges): self.edges = edges
class Logs:
    def __set__(self, owner, value): log.append(value)
class Deaf: field = Logs()
class Options:
    def __init__(self): self.__dict__["options"] = {"a": 1}
    def __getattr__(self, name): return self.__dict__["options"][name]
class Masked(Square): __dict__ = property(lambda self: {"side": "mask"})
class Walked(Square):
    def __iter__(self): return (self.side // k for k in (2, 1, self.side - 9.5, 3))
class Listed(Noisy):
    def __iter__(self): return iter([Noisy(-1), Noisy(-2)])
class Sized(Walked):
    def __len__(self): return log.append("len") or 4
class Count(int):
    def __int__(self): return -1
GRAPH, DEAF, SETTINGS, SQUARE, BITS, WORDS = Graph(3), Deaf(), Options(), Square(2), int.bit_count, ["a", "B"]
vars(SQUARE)
def takes(a, b=2, **rest): return a, b, list(rest.items())
def hands_on(*args, **named): return takes(*args, **named)
DAY, NOON, SPAN = date(2020, 2, 20), datetime(2020, 2, 20, 12, 30, 5), timedelta(3, 7, 11)
UTC, ZONED = NOON.replace(tzinfo=timezone.utc), NOON.replace(tzinfo=Zone())
CLOCK, TIME, RANGE, SLICE = clock(1, 2, 3), time.gmtime(10**9), range(2, 10**30, 5), slice("a", None, 2.5)
PATTERN = re.compile(r"(?P<word>[a-z]+)(\\d)?")
MATCH, IN_BYTES = PATTERN.search("  abc "), re.match(b"(a)", b"a")
QUEUE, OPTIONS, THIRD = collections.deque([], 5), {"z": 1, "b": 2.5, "y": "text"}, Fraction(1, 3)
TABLES = [{"b": 1, "z": 2}, {"z": 1, "b": 2}, {}, {"y": 1, "z": 2}, {"y": 1}, vars(Square(2))]
MOMENTS = [NOON] * 6 + [UTC, ZONED]
"""

RUN = """
def run(n):
    found = []
    for i in range(n):
        found.append(({}))
    return found
"""

WITH_RULES = {
    "abstract base": "Square(i).area(), Square.unit().side",
    "new": "Made(i).first, Made(i, scale=3).first, Made(i)",
    "new and init": "Both(i), Both(i, scale=2).second",
    "new of another class": "Chooser(i)",
    "fractions": "((THIRD + i) * (1 - THIRD) / 7).numerator, Fraction(i, 6).denominator",
    "parts of integers": "i.numerator, i.denominator, (i << 70).numerator, (i > 3).numerator",
    "gcd": "math.gcd(i - 5, 12), math.gcd(0, -i), math.gcd(-i * 10**17, i * 6 - 18)",
    "date fields": "DAY.year + i, DAY.month, NOON.day, NOON.hour, NOON.tzinfo, CLOCK.minute, SPAN.days, SPAN.seconds",
    "members": "TIME.tm_year + i, TIME.tm_zone, RANGE.stop, SLICE.start, SLICE.stop, QUEUE.maxlen, PATTERN.groups",
    "names": "takes.__name__, takes.__qualname__, takes.__closure__, Square.__qualname__, len.__name__",
    "id": "id(DAY) == id(MOMENTS), id(MOMENTS[i % 8]) == id(NOON), id(log) - id(log)",
    "making dates": "date(2020, 1, i + 1), datetime(2020, 1, 2, minute=i), timedelta(hours=i / 7, days=-i)",
    "date methods": "DAY.weekday(), NOON.date().isoformat(), DAY.replace(day=1), SPAN.total_seconds()",
    "parsing dates": "date.fromordinal(i + NOON.toordinal()), datetime.fromisoformat('2020-01-02T03:04Z').isoformat()",
    "date arithmetic": "DAY + SPAN * i, DAY - (DAY - SPAN), NOON - (NOON + i * SPAN), SPAN / (i + 1), SPAN * i // SPAN",
    "date order": "DAY + SPAN * (i - 3) < DAY, NOON == UTC, UTC + SPAN > UTC, SPAN * i >= SPAN",
    "groups": "MATCH.group(), MATCH.group(i % 3), MATCH['word'], MATCH.group(2, 1), MATCH.groups(), IN_BYTES[1]",
    "places of groups": "MATCH.span(), MATCH.start(i % 3), MATCH.end('word'), MATCH.groupdict(), MATCH.lastgroup",
    "own dicts": "SETTINGS.a, SQUARE.__dict__['side'] + i, vars(SQUARE).get('y'), WORDS[i % 2] in vars(SQUARE)",
    "descriptor that only sets": "GRAPH.edges, setattr(DEAF, 'field', i), DEAF.field",
    "special methods": "i.__int__(), (i / 2).__int__(), int.__float__(i), WORDS.__len__(), WORDS.__getitem__(i % 2)",
    "iterables": "list(Walked(i)), tuple(Walked(2)), sorted(Walked(i), key=abs, reverse=True)",
    "unbound method": "BITS(i), BITS(-i << 61)",
    "keywords": "takes(i, **OPTIONS), hands_on(i, x=i, **OPTIONS)",
}

# These leave the rule's path part of the way through the loop.
AT_THE_EDGE = {
    "init that answers": "Answers(i)",
    "metaclass that sees __new__ looked up": "Watched(i).first",
    "new that recurses": "Nested(i % 4, (i, Square([i])), key=Square(i))",
    "order of finalisers": "Ignores(Noisy(1), Noisy(2), c=Noisy(3), d=Noisy(4)) and log.append(i)",
    "object.__new__ of another base": "object.__new__(Square if i < 9 else Day)",
    "abstract class": "object.__new__(Square if i < 9 else Shape)",
    "class that turns abstract": "Square(i), i == 8 and setattr(Square, '__abstractmethods__', frozenset('f'))",
    "gcd of the least word": "math.gcd(-(2**63 - 9) - i, 0)",
    "no such date": "date(2021, 2, 20 + i)",
    "date out of range": "DAY + SPAN * 10**i",
    "repeated date argument": "date(2020, 1, 2, day=3) if i > 8 else date(2020, day=3, month=1)",
    "subclass of date": "(DAY if i < 9 else Day(2020, 1, 1)) + SPAN",
    "time zones": "MOMENTS[i % 8] == UTC, MOMENTS[i % 8].isoformat()",
    "naive and aware": "MOMENTS[i % 8] - NOON",
    "no such group": "MATCH.group(i // 3)",
    "field behind a descriptor": "Graph(i).edges",
    "descriptor that learns to get": "GRAPH.edges, i == 8 and setattr(Resets, '__get__', lambda *_: 'got')",
    "field seen through the dict": "setattr(SQUARE, 'side', i / 2), vars(SQUARE)['side'], SQUARE.side",
    "field written through the dict": "SQUARE.side, vars(SQUARE).__setitem__('side', i), SQUARE.side",
    "dict that is yet to be made": "(SQUARE if i < 6 else Square(i) if i < 9 else Masked(1)).__dict__['side']",
    "dict with other keys": "vars(SQUARE).get('side' if i < 9 else 1), i == 5 and vars(SQUARE).update({1: 2})",
    "special method of a subclass": "int.__int__(i if i < 9 else Count(i)), WORDS.__getitem__(i // 5)",
    "iterable with a length": "sorted(Walked(i) if i < 6 else Sized(i) if i < 9 else Walked(9.5))",
    "iterable with finalisers": "len(tuple(Listed(i))), len(list(Listed(i))), log.append(0)",
    "other unbound method": "[BITS, BITS, int.bit_length, str.lower][i // 3](i)",
    "changing lengths": "takes(*[(1,), (1, 2), [3], ()][i // 3])",
    "changing keywords": "takes(i, **TABLES[i // 2])",
    "repeated keyword": "takes(i, y=1, **TABLES[i // 3])",
    "keyword that is no string": "takes(i, **(OPTIONS if i < 9 else {1: 2}))",
}


def compare(mode, *sources):
    plain, module = load(SETUP, *sources), compiled(mode, SETUP, *sources)
    for _ in range(3):
        assert_same(*(outcome(lambda each=each: (each.run(12), each.log)) for each in (plain, module)))
        assert repr(plain.log) == repr(module.log)
    return module


def calls_out(function):
    return [line.strip() for line in str(pijit.explain(function)).splitlines() if "calls out" in line]


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("name", WITH_RULES)
def test_rule_is_exact_and_makes_no_call_out(name, mode):
    module = compare(mode, RUN.format(WITH_RULES[name]))
    if mode != "O0":
        assert_ran(module.run, mode)
        exits = pijit.stats(module.run).exits
        module.run(12)
        assert (calls_out(module.run), pijit.stats(module.run).exits) == ([], exits), str(pijit.explain(module.run))


@each_mode("evaluator", "O1")
@pytest.mark.parametrize("name", AT_THE_EDGE)
def test_rule_gives_way_to_cpython(name, mode):
    stats = pijit.stats(compare(mode, RUN.format(AT_THE_EDGE[name])).run)
    assert stats.compiled_runs or stats.exits


CACHED = """
@functools.lru_cache(maxsize={size})
def cached(*key):
    log.append(key)
    return Noisy(key)
def run(n):
    found = []
    for i in range(5 * n):
        found.append((cached(i * i % 7).name, cached(i % 2, "a").name, cached(i % 3 / 2).name, cached().name))
    return found, cached.cache_info()
"""


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("size", [0, 1, 7, 100])
def test_bounded_cache_counts_and_evicts_alike(size, mode):
    module = compare(mode, CACHED.format(size=size))
    if mode != "O0":
        assert_ran(module.run, mode)
        assert all(
            "that misses" in line for line in calls_out(module.run) if "lru_cache " in line or "wrapper is" in line
        )


@each_mode("O1")
@isolated
def test_audit_hooks_hear_of_id_and_of_audited_members(mode):
    source = """
    def hear(event, args):  # the compiler asks for ids too
        if event in HEARD and args[0] in MINE and sys._getframe(1).f_globals is globals(): log.append(event)
    def listen(): sys.addaudithook(hear)
    try: 1 / 0
    except ZeroDivisionError as error: TRACE = error.__traceback__
    HEARD, MINE = ("builtins.id", "object.__getattr__"), (id(DAY), TRACE)
    """
    sources = SETUP, source, RUN.format("id(DAY) > 0, TRACE.tb_frame is None")
    plain, module = load(*sources), compiled(mode, *sources)
    module.run(5)
    assert_ran(module.run, mode)
    module.log.clear(), plain.log.clear()
    module.listen(), module.run(5)
    heard = module.log.copy()
    plain.listen(), plain.run(5)
    assert heard == plain.log == ["builtins.id", "object.__getattr__"] * 5
