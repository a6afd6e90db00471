"""What a trace knows of its values, and the guards that make that true of every pass."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from pijit.gradients.calls import inherited
from pijit.gradients.recording import NUMBERS
from pijit.gradients.rules import Rule
from pijit.gradients.source import Refused, Source, Value
from pijit.gradients.tape import FLOATS

SETTINGS = (str, type(None), type(...))


class BackEnd(Protocol):
    """Each method is told of an operation whose value has been computed, and gives the result its `slope`."""

    def ask(self, value: Value) -> None: ...
    def apply(self, rule: Rule, given: dict[str, Value], result: Value) -> None: ...
    def subscript(self, owner: Value, key: list[Value], text: str, result: Value) -> None: ...
    def pack(self, items: list[Value], result: Value) -> None: ...
    def store(self, owner: Value, key: list[Value], text: str, value: Value) -> None: ...


def is_array(value: Value) -> bool:
    return type(value.example) is np.ndarray


def is_basic(key: list[Value]) -> bool:
    return all(type(part.example) in (slice, *SETTINGS) or _is_index(part) for part in key)


def _is_index(value: Value) -> bool:
    return type(value.example) is int or isinstance(value.example, np.integer)


def reduced_axes(given: dict[str, Value]) -> tuple[int, ...]:
    """List the axes that a reduction takes out, counted from the last, which is -1."""
    rank, axis = np.ndim(given["a"].example), given["axis"].example
    axes = range(rank) if axis is None or not rank else axis if type(axis) is tuple else (axis,)
    return tuple(int(axis) % rank - rank for axis in axes)


class Guarding:
    def __init__(self, source: Source, back_end: BackEnd) -> None:
        self.source, self.back_end = source, back_end
        self.premises: list[Callable[[], bool]] = []  # on classes and functions; checked before each gradient
        self.largest = 0  # the size of any array
        self._loaded: dict[str, Value] = {}

    def constant(self, example: Any) -> Value:
        value = Value(self.source.name(example), example, is_constant=True)
        if type(example) is tuple or type(example) is slice:
            parts = (example.start, example.stop, example.step) if isinstance(example, slice) else example
            value.items = [self.constant(part) for part in parts]
        return value

    def load(self, text: str, example: Any) -> Value:
        """Read something that was there before the stretch."""
        if text not in self._loaded:
            self._loaded[text] = Value(self.source.assign(text), example, is_outer=True)
        return self._loaded[text]

    def typed(self, value: Value) -> Any:
        """Guard the value's class, and return it."""
        example, text = value.example, value.text
        if not value.is_typed:
            value.is_typed = True
            self.source.guard(f"type({text}) is {self.source.name(type(example))}")
            if is_array(value):
                if example.dtype.kind not in "biuf" or not example.ndim:
                    raise Refused
                usual = np.dtype(example.dtype.type)  # an equal one, as from a pickle, is dearer to compare
                test = f"is {self.source.name(usual)}" if example.dtype is usual else f"== {example.dtype.str!r}"
                self.source.guard(f"{text}.dtype {test} and {text}.ndim == {example.ndim}")
                self._measure(value)
        return type(example)

    def _measure(self, value: Value) -> None:
        """Guard which axes have the size 1, since that decides what is broadcast."""
        self.largest = max(self.largest, value.example.size)
        value.sizes = [self.source.once(f"{value.text}.shape[{axis}]", "i") for axis in range(value.example.ndim)]
        for text, size in zip(value.sizes, value.example.shape):
            self.source.guard(f"{text} {'==' if size == 1 else '!='} 1")

    def fixed(self, value: Value) -> Any:
        """Guard that the value is what it is now, and return that."""
        if value.items is not None:
            for item in value.items:
                self.fixed(item)
        elif not value.is_constant:
            if self.typed(value) is tuple:
                value.items = self._unpack(value, len(value.example))
                return self.fixed(value)
            if value.fields is not None or value.method or isinstance(value.example, (np.ndarray, list, *FLOATS)):
                raise Refused
            name = self.source.name(value.example)
            self.source.guard(f"{value.text} {'==' if type(value.example) in (int, str) else 'is'} {name}")
            value.text, value.is_constant = name, True
        return value.example

    def text(self, value: Value) -> str:
        """Give the expression for an argument of NumPy's, and guard all that its behaviour depends on."""
        if value.items is None and self.typed(value) is tuple:
            value.items = self._unpack(value, len(value.example))
        if value.items is not None:
            inner = "".join(f"{self.text(item)}, " for item in value.items)
            return {tuple: "({})", list: "[{}]", slice: "slice({})"}[type(value.example)].format(inner)
        if isinstance(value.example, (*SETTINGS, type, np.dtype)):
            self.fixed(value)
        elif not is_array(value) and type(value.example) not in NUMBERS:
            raise Refused
        return value.text

    def is_active(self, value: Value) -> bool:
        if value.items is not None:
            return any([self.is_active(item) for item in value.items])  # noqa: C419
        if value.is_outer and not value.is_asked:
            value.is_asked = True
            self.typed(value)
            if isinstance(value.example, FLOATS) or (is_array(value) and value.example.dtype.kind == "f"):
                self.back_end.ask(value)
        return value.slope is not None

    def computed(self, text: str, example: Any, is_certain: bool = False) -> Value:
        """Make a result. Unless the operands' types make its own `is_certain`, that is guarded."""
        if type(example) not in (*NUMBERS, np.ndarray, range):
            raise Refused
        value = Value(self.source.assign(text, may_move=is_certain and type(example) is np.ndarray), example)
        value.is_typed = is_certain
        self.largest = max(self.largest, example.size if is_array(value) else 0)
        self.typed(value)
        return value

    def _presume(self, cls: type, name: str) -> Any:
        found = inherited(cls, name)
        self.premises.append(lambda: inherited(cls, name) is found)
        return found

    def _unpack(self, value: Value, count: int) -> list[Value]:
        raise NotImplementedError
