"""How the instructions reach what NumPy does with arrays and scalars, without importing it.

A value can have the kind of an array or a scalar only after `capture/numpy/operations.py` has set `numpy` below.
"""

from typing import Protocol, cast

from pijit.arrays import classes
from pijit.capture.objects import virtuals
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Outcome
from pijit.graph.nodes import Value, ValueNode


class Operations(Protocol):
    """At least one operand is an array or a scalar, and those that are have been narrowed."""

    def binary(self, cx: Interpreter, symbol: str, a: Value, b: Value, in_place: bool) -> Outcome: ...
    def compare(self, cx: Interpreter, symbol: str, a: Value, b: Value) -> Value: ...
    def unary(self, cx: Interpreter, symbol: str, value: Value) -> Value: ...
    def sizes(self, cx: Interpreter, array: Value) -> tuple[ValueNode, ...]: ...
    def row(self, cx: Interpreter, array: Value, index: ValueNode) -> Value: ...
    def sole(self, cx: Interpreter, array: Value) -> Value: ...
    def get(self, cx: Interpreter, array: Value, key: Value) -> Value: ...
    def put(self, cx: Interpreter, array: Value, key: Value, value: Value) -> None: ...

    def call_of_loop(self, cx: Interpreter, callee: object, args: list[Value]) -> list[Value] | None:
        """Return what to call out instead, if the callee is a ufunc with a loop for these numbers; else None."""

    def attribute(self, cx: Interpreter, owner: Value, name: str) -> Value | None:
        """Return an attribute of any owner, if NumPy's part has a rule for it; else None."""

    # These take any narrowed values, and decline all but records, times, complex scalars, dtypes, `flat` and `memmap`.

    def operate_on_others(self, cx: Interpreter, symbol: str, a: Value, b: Value | None) -> Value | None: ...
    def get_other(self, cx: Interpreter, owner: Value, key: Value) -> Value | None: ...
    def put_other(self, cx: Interpreter, owner: Value, key: Value, value: Value) -> bool: ...
    def length_of_other(self, cx: Interpreter, value: Value) -> Value | None: ...
    def is_flat(self, cx: Interpreter, value: Value) -> bool: ...
    def step_flat(self, cx: Interpreter, iterator: ValueNode) -> Value | None: ...


numpy = cast("Operations", None)


def is_array(cx: Interpreter, value: Value) -> bool:
    """Whether a narrowed value is an array of numbers."""
    if isinstance(value, ValueNode):
        return value.kind.test == "ndarray"
    return classes.ndarray is not None and virtuals.class_of(cx, value) is classes.ndarray


def attribute(cx: Interpreter, owner: Value, name: str) -> Value | None:
    return None if classes.ndarray is None else numpy.attribute(cx, owner, name)


def call_of_loop(cx: Interpreter, callee: object, args: list[Value]) -> list[Value] | None:
    return None if classes.ndarray is None else numpy.call_of_loop(cx, callee, args)


def operate_on_others(cx: Interpreter, symbol: str, a: Value, b: Value | None = None) -> Value | None:
    return None if classes.ndarray is None else numpy.operate_on_others(cx, symbol, a, b)


def get_other(cx: Interpreter, owner: Value, key: Value) -> Value | None:
    return None if classes.ndarray is None else numpy.get_other(cx, owner, key)


def put_other(cx: Interpreter, owner: Value, key: Value, value: Value) -> bool:
    return classes.ndarray is not None and numpy.put_other(cx, owner, key, value)


def length_of_other(cx: Interpreter, value: Value) -> Value | None:
    return None if classes.ndarray is None else numpy.length_of_other(cx, value)


def is_flat(cx: Interpreter, value: Value) -> bool:
    return classes.ndarray is not None and numpy.is_flat(cx, value)
