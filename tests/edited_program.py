"""A program in two files, and the ways in which each part of it can be edited. The first way is the original."""

from tests.harness import write_files

WAYS = {
    "imports": [
        "from math import floor as snap",
        "from math import ceil as snap",
        "snap = int",
        "def snap(x): return 3",
    ],
    "module": ["import math as tools", "import cmath as tools", "class tools: sqrt = staticmethod(abs)"],
    "builtin": ["", "abs = float", "def len(items): return 9", "max = min"],
    "constant": ["3", "4", "3.0", "True", "2**70", "-0.0"],
    "table": ["(1, 2, 3)", "(3, 2, 1)", "[1, 2, 3]", "(1, 2, 3.0)", "(1, 2)", "b'abc'"],
    "names": ["{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}", "{'a': 5, 'b': 2}", "{'b': 2}"],
    "vowels": ["frozenset('aeiou')", "frozenset('bcd')", "'aeiou'"],
    "default": ["2", "5", "2.5", "None"],
    "keyword": ["1", "7"],
    "parameters": ["x, factor", "factor, x"],
    "body": ["x * factor + bias", "x * factor - bias", "x * factor + bias + 1", "x * factor // bias"],
    "lines": ["", "\n\n"],
    "rate": ["rate = 2", "rate = 3", "rate = property(lambda self: self.b)", "pass"],
    "bases": ["Base", "Other", "Other, Base", "Base, Other", "Base, metaclass=ABCMeta"],
    "slots": ["pass", "__slots__ = 'a', 'b'", "__slots__ = 'b', 'a', 'A'"],
    "fields": [
        "self.a = a; self.b = b",
        "self.b = b; self.a = a",
        "self.A = 0; self.a = a; self.b = b",
        "self.a = b; self.b = a",
        "self.b = b",
    ],
    "override": [
        "pass",
        "def value(self): return self.b - self.a",
        "def __getattribute__(self, name): return 5 if name == 'a' else super().__getattribute__(name)",
        "def __setattr__(self, name, value): super().__setattr__(name, value + 1)",
        "def __bool__(self): return self.a > 3",
        "a = property(lambda self: 11, lambda self, value: None)",
    ],
    "pair": ["'left right'", "'right left'"],
    "record": ["low: int; high: int", "high: int; low: int", "low: int; high: int; extra: int = 0"],
    "members": ["RED = 1; BLUE = 2", "RED = 2; BLUE = 1", "BLUE = 2; RED = 1", "RED = 1; BLUE = 1"],
    "closed_over": ["10", "20", "0.5"],
    "registered": ["", "Shape.register(Point)"],
    "error": ["Exception", "KeyError"],
    "patch": ["", "Base.value = Other.value", "weigh.__defaults__ = (9,)", "Other = Base"],
}
ORIGINAL = dict.fromkeys(WAYS, 0)

_LIBRARY = """\
{lines}from abc import ABC, ABCMeta
from collections import namedtuple
from dataclasses import dataclass
from enum import Enum
{imports}
{module}
{builtin}
CONSTANT, TABLE, NAMES, VOWELS = {constant}, {table}, {names}, {vowels}
def weigh({parameters}={default}, *, bias={keyword}):
    return {body}
def measure(i):
    return abs(-i) + len(TABLE) + max(i, 4) + snap(i / 2) + tools.sqrt(i * i) + TABLE[i % 3] * CONSTANT + NAMES["a"]
class Base:
    {rate}
    def value(self): return self.a * self.rate + self.b
class Other:
    rate = 100
    def value(self): return -self.a
class Point({bases}):
    {slots}
    def __init__(self, a, b): {fields}
    {override}
class Shape(ABC): pass
class Odd({error}): pass
Pair = namedtuple("Pair", {pair})
@dataclass
class Range: {record}
class Colour(Enum): {members}
def adder(step):
    return lambda x: x + step
add = adder({closed_over})
def check(i):
    try:
        if i % 2: raise Odd
    except LookupError: return 1
    except Exception: return 2
    return 0
{registered}
{patch}
"""
_PROGRAM = """
    import library
    from library import Colour, Pair, Point, Range, Shape

    def inputs():
        return [Point(i, i + 10) for i in range(8)]

    def run(points):
        seen = []
        for i, point in enumerate(points):
            point.b += 1
            made = Point(i, 2)
            seen.append(library.weigh(i) + library.measure(i) + point.value() + made.value() + library.add(i))
            seen.append(Pair(i, 1).left + Range(i, 2).high + Colour.RED.value + (Colour.RED is Colour.BLUE))
            seen.append(("abcdefgh"[i] in library.VOWELS) + 2 * isinstance(point, Shape) + 4 * library.check(i))
            seen.append(8 * isinstance(point, library.Other) + (16 if point else 0))
            seen.append(made)
        return seen
"""


def write(folder, choices):
    parts = {part: ways[choices[part]] for part, ways in WAYS.items()}
    write_files(folder, {"library.py": _LIBRARY.format(**parts), "program.py": _PROGRAM})
