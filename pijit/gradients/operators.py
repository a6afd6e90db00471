"""Operators, as twins apply them."""

import operator
from types import FunctionType
from typing import Any

import numpy as np

from pijit.gradients import recording, rules, unseen
from pijit.gradients.calls import CONTAINERS, MISSING, callee, in_python, inherited, numeric, special
from pijit.gradients.iterating import iterable
from pijit.gradients.locating import is_own
from pijit.gradients.recording import NUMBERS, is_plain
from pijit.gradients.tape import CURRENT


class Operator:
    """One of the binary operators, or its form in place."""

    def __init__(self, stem: str, in_place: bool) -> None:
        self.key = getattr(operator, f"__{stem}__")
        self.function = getattr(operator, f"__i{stem}__") if in_place else self.key
        self.in_place, self.rule = in_place, rules.RULES.get(self.key)
        self.names = f"__i{stem}__", f"__{stem}__", f"__r{stem}__"

    def __call__(self, a: Any, b: Any) -> Any:
        left, right, tape = type(a), type(b), CURRENT.get(None)
        if tape is None:
            return self.function(a, b)
        if left in NUMBERS and right in NUMBERS:
            if self.rule and self.rule.slopes:
                return recording.on_numbers(tape, self.rule, self.function, (a, b))
            return self.function(a, b)
        if left in CONTAINERS and (right in CONTAINERS or right is int or left is str):
            return self.function(a, unseen.spelt(b) if left is str else b)
        own, forward, reflected = self.names
        if in_python(left, forward) or in_python(right, reflected) or (self.in_place and in_python(left, own)):
            return self._dispatch(a, b)
        if left is list and self.in_place and right is not np.ndarray and forward == "__add__":
            return self.function(a, iterable(b))
        if not (self.in_place and left is np.ndarray):
            is_repeated = right in (list, tuple) and left is not np.ndarray
            is_repeated |= left in (list, tuple) and isinstance(b, np.integer) and forward == "__mul__"
            return self.function(a, b) if is_repeated else numeric(tape, self.key, self.function, (a, b), {})
        if is_plain((a, b)):
            rule, given = self.rule or rules.CONSTANT, {"a": a, "b": b}
            return recording.with_rule(tape, rule, self.function, given, lambda: self.function(a, b), a)
        return unseen.call(tape, self.function, (a, b), {})

    def _dispatch(self, a: Any, b: Any) -> Any:
        own, forward, reflected = self.names
        left, right = type(a), type(b)
        tries = [(a, forward, b)] + [(b, reflected, a)] * (left is not right)
        if issubclass(right, left) and inherited(right, reflected) is not inherited(left, reflected):
            tries.reverse()
        if isinstance(a, np.floating) and not any(hasattr(right, name) for name in ("__len__", "__array__", "real")):
            defers = hasattr(right, "__array_priority__") or hasattr(right, "__array_ufunc__")
            tries = [(b, reflected, a if defers else callee(float)(a))]  # what NumPy's loop over objects does
        elif left in (float, int) and not issubclass(right, left):
            del tries[0]
        for owner, name, other in [(a, own, b)] * self.in_place + tries:
            if inherited(type(owner), name) is not MISSING:
                result = special(owner, name)(other)
                if result is not NotImplemented:
                    return result
        return unseen.call(CURRENT.get(), self.function, (a, b), {})  # which raises


BINARY = {(sign, flag): Operator(stem, flag) for sign, stem in rules.OPERATORS.items() for flag in (False, True)}


def binary(a: Any, b: Any, sign: str, in_place: bool) -> Any:
    return BINARY[sign, in_place](a, b)


# Each with the methods of its left operand and of its right one.
COMPARISONS = {
    sign: (getattr(operator, stem), f"__{stem}__", f"__{reflected}__")
    for sign, stem, reflected in map(str.split, ("< lt gt", "<= le ge", "== eq eq", "!= ne ne", "> gt lt", ">= ge le"))
}


def _is_own(cls: type, name: str) -> bool:
    method = inherited(cls, name) if in_python(cls, name) else None
    return type(method) is FunctionType and is_own(method.__code__)


def compare(a: Any, b: Any, sign: str, gives_bool: bool) -> Any:
    """The program's own comparisons may give a float, such as the slack of a constraint."""
    function, forward, reflected = COMPARISONS[sign]
    left, right = type(a), type(b)
    if not (_is_own(left, forward) or (left in (float, int) and _is_own(right, reflected))):
        result = function(a, b)
        return bool(result) if gives_bool else result
    tries = [(a, forward, b), (b, reflected, a)]
    for owner, name, other in tries[:: -1 if left is not right and issubclass(right, left) else 1]:
        cls = type(owner)
        result = special(owner, name)(other) if _is_own(cls, name) else inherited(cls, name)(owner, other)
        if result is not NotImplemented:
            return bool(result) if gives_bool else result
    if sign in ("==", "!="):
        return (a is b) == (sign == "==")
    raise TypeError(f"'{sign}' not supported between instances of '{left.__name__}' and '{right.__name__}'")


def unary(value: Any, sign: str) -> Any:
    tape, function = CURRENT.get(None), rules.UNARY[sign]
    return function(value) if tape is None else numeric(tape, function, function, (value,), {})
