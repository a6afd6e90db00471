"""The text of one generated function, and the values that it computes with."""

import ast
import builtins
import math
import re
from collections import Counter
from collections.abc import Iterable
from types import FunctionType
from typing import Any, NamedTuple

from pijit.gradients.tape import LATEST_MASK

INLINED = "pijit.gradients"  # the module of those generated functions that are compiled as a part of their twin
APART = "pijit.gradients.arrays"  # the module of the others
COMMIT = "pass"  # the line after which nothing can be undone
_VARIABLE = re.compile(r"\b[a-z]\d+\b")


class Refused(Exception):
    """The stretch does something for which no code is generated."""


class NeedsArrays(Exception):
    """The stretch cannot be differentiated number by number."""


class Value:
    """What an expression gave on the pass that is being traced, and what generated code knows of it on any pass."""

    def __init__(self, text: str, example: Any, *, is_outer: bool = False, is_constant: bool = False) -> None:
        self.text, self.example = text, example
        self.is_constant = is_constant
        self.is_typed = not is_outer  # whether its class is known, with an array's dtype and its axes of size 1
        self.is_outer = is_outer  # whether it was there before the stretch, so that the tape knows if it is active
        self.is_asked = False  # whether the tape has been asked that
        self.shadow = ""  # the expression for the address that came with it
        self.slope: Any = None  # how it depends on active values, in the terms of the back end; None if it does not
        self.items: list[Value] | None = None  # of a tuple, list or slice that has not been built
        self.fields: dict[str, Value] | None = None  # of an instance that has not been built
        self.method: tuple[Any, Value] | None = None  # the function and the owner of a method that has not been bound
        self.viewed: Value | None = None  # the array that it is a view of
        self.is_new = False  # whether it is sure to be an array with memory of its own
        self.is_private = False  # whether it is that, and has no views
        self.sizes: list[str] = []  # the expressions for an array's shape

    @property
    def root(self) -> "Value":
        return self.viewed.root if self.viewed else self


class Line(NamedTuple):
    text: str
    number: int  # in the program's file
    target: str = ""  # the variable that it assigns
    is_optional: bool = False  # whether it may go if nothing reads that variable
    may_move: bool = False  # whether it may be put into its only use


class Source:
    def __init__(self, namespace: dict[str, Any], number: int) -> None:
        self.namespace, self.number = namespace, number
        self.lines: list[Line] = []
        self._count = 0
        self._guards: set[str] = set()
        self._known: dict[str, str] = {}

    def variable(self, letter: str = "v") -> str:
        self._count += 1
        return f"{letter}{self._count}"

    def add(self, text: str) -> None:
        self.lines.append(Line(text, self.number))

    def assign(self, text: str, letter: str = "v", *, is_optional: bool = False, may_move: bool = False) -> str:
        target = self.variable(letter)
        self.lines.append(Line(text, self.number, target, is_optional, may_move))
        return target

    def once(self, text: str, letter: str = "v") -> str:
        """Give a variable with the value of an expression that is always the same, and has no effect."""
        if text not in self._known:
            self._known[text] = self.assign(text, letter, is_optional=True)
        return self._known[text]

    def address_of(self, number: str, shadow: str) -> str:
        """Give a variable with the address of a float that was there before the stretch."""
        key, slot = self.variable("j"), self.variable("j")
        found = (
            f"tape.latest[{slot} + 1] if tape.latest[{slot} := ({key} := id({number})) >> 4 & {LATEST_MASK}] == {key}"
        )
        found += f" else tape.nodes.get({key}, 0) if tape.latest[{slot}] else 0"
        return self.assign(f"{shadow} if {shadow} >= 0 else {found}" if shadow else found, "n")

    def place_of(self, array: str) -> str:
        """Give a variable with the place of an array that was there before the stretch."""
        text = f"tape.places.get(id({array}))"
        if text not in self._known:
            place = self._known[text] = self.assign(text, "p")
            self.add(f"if {place} is None: {place} = tape.place_of({array})")
        return self._known[text]

    def guard(self, condition: str) -> None:
        if condition not in self._guards:
            self._guards.add(condition)
            self.add(f"if not ({condition}): return None")

    def name(self, value: Any) -> str:
        """Give an expression for this very object."""
        if value is None or value is ... or type(value) in (bool, str):
            return repr(value)
        if type(value) is int or (type(value) is float and math.isfinite(value)):
            return f"({value!r})"
        known = next((name for name, other in self.namespace.items() if other is value and name[0] == "K"), None)
        self.namespace[known := known or f"K{len(self.namespace)}"] = value
        return known

    def tidy(self) -> None:
        """Drop what is not needed, and write each array that is used once into its use, where it can be fused."""
        uses: Counter[str] = Counter()
        kept = []
        for line in reversed(self.lines):
            if line.text == COMMIT:  # what is used after it has to be computed before it
                uses += uses
            if uses[line.target] or not line.is_optional:
                uses.update(_VARIABLE.findall(line.text))
                kept.append(line)
        moved: dict[str, str] = {}
        self.lines = []
        for line in reversed(kept):
            text = _VARIABLE.sub(lambda found: moved.pop(found[0], found[0]), line.text)
            if line.may_move and uses[line.target] == 1 and text.count("(") < 40:
                moved[line.target] = f"({text})"
            else:
                self.lines.append(line._replace(text=text))

    def load_first(self) -> None:
        """Move what needs no new array to the front, so that nothing stands between the operations to be fused."""
        late: set[str] = set()
        early, rest = [], []
        for line in self.lines:
            if line.may_move or late.intersection(_VARIABLE.findall(line.text)):
                late.add(line.target)
                rest.append(line)
            else:
                early.append(line)
        self.lines = early + rest

    def mentions(self) -> set[str]:
        return {name for line in self.lines for name in _VARIABLE.findall(line.text)}

    def text(self, parameters: Iterable[str], is_tried: bool = False) -> tuple[str, list[int]]:
        """Give the function and its lines' numbers. If it `is_tried`, it returns None for errors before `COMMIT`."""
        tried = [line.text for line in self.lines].index(COMMIT) + 1 if is_tried else 0
        rows = [(f"{line.target} = {line.text}" if line.target else line.text, line.number) for line in self.lines]
        if tried:
            body = [("    " + text, number) for text, number in rows[:tried]]
            rows[:tried] = [("try:", rows[0][1]), *body, ("except Exception: return None", rows[0][1])]
        text = f"def made({', '.join(parameters)}):\n" + "".join(f"    {row}\n" for row, _ in rows)
        return text, [rows[0][1], *(number for _, number in rows)]


def define(text: str, numbers: list[int], namespace: dict[str, Any], filename: str, name: str) -> FunctionType:
    """Make the function. It has the program's file and lines, so warnings and reports point there."""
    namespace["__builtins__"] = vars(builtins)
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            number = numbers[node.lineno - 1]
            vars(node).update(lineno=number, end_lineno=number, col_offset=0, end_col_offset=0)
    code = next(item for item in compile(tree, filename, "exec").co_consts if hasattr(item, "co_code"))
    return FunctionType(code.replace(co_name=name, co_qualname=name), namespace)
