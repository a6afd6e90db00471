"""Numeric builtins and `math`."""

from typing import Any

from pijit.capture.objects import conversions, ndarrays, numbers, virtuals
from pijit.capture.opcodes import operators
from pijit.capture.standins import consumers
from pijit.capture.stdlib.builtins import Rule, invoke, rule
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Outcome
from pijit.cpython import semantics
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import math, operator
from pijit.cpython.semantics import FRAMES_CLEAR_BACKWARDS
from pijit.graph import forms, kinds, ops
from pijit.graph.kinds import BOOL, FLOAT, INT
from pijit.graph.nodes import Value, ValueNode


def _number(cx: Interpreter, value: Value) -> ValueNode | None:
    """The value as one of Python's machine numbers, if it is that or a NumPy scalar."""
    narrowed = cx.narrow(value)
    node = conversions.plain(cx, narrowed) if isinstance(narrowed, ValueNode) else None
    return node if node is not None and node.kind in (BOOL, INT, FLOAT) else None


def _rounding(function: Any) -> Rule:
    def run(cx: Interpreter, value: Value | None = None, /) -> Outcome | None:
        if value is None:
            return cx.const(0) if function is int else None
        subject = cx.narrow(value)
        if numbers.kind_of(cx, subject) in (kinds.UINT, kinds.BIG):
            return subject
        kind = numbers.kind_of(cx, subject)
        is_double = kind.test == "scalar" and kind.detail.char == "d"
        node = _number(cx, value) if function is int or kind.cls in (int, float) or is_double else None
        if node is None or cx.failed(ops.FLOAT_TO_INT):
            return None
        return (
            cx.emit(ops.FLOAT_TO_INT, node, attr=int if function is math.trunc else function)
            if node.kind is FLOAT
            else numbers.as_int(cx, node)
        )

    return run


_function: Any
for _function in (int, round, math.floor, math.ceil, math.trunc):
    rule(_function)(_rounding(_function))

rule(operator.index)(lambda cx, value, /: cx.narrow(value) if virtuals.class_of(cx, cx.narrow(value)) is int else None)


@rule(float)
def _float(cx: Interpreter, value: Value | None = None, /) -> Outcome | None:
    if value is None:
        return cx.const(0.0)
    node = cx.narrow(value)
    if isinstance(node, ValueNode) and node.is_const and type(node.attr) is str and node.attr in ("inf", "-inf"):
        return cx.const(float(node.attr))
    if numbers.kind_of(cx, node) is FLOAT:
        return value
    node = ndarrays.numpy.sole(cx, node) if ndarrays.is_array(cx, node) else node
    number = node if numbers.kind_of(cx, node) is kinds.UINT else _number(cx, node)
    return number and numbers.as_float(cx, number)


@rule(complex)
def _complex(cx: Interpreter, real: Value, imag: Value, /) -> Outcome | None:
    if not all(numbers.kind_of(cx, cx.narrow(part)) in (BOOL, INT, FLOAT) for part in (real, imag)):
        return None
    return cx.emit(ops.COMPLEX_OPS["make"], numbers.as_float(cx, real), numbers.as_float(cx, imag))


@rule(divmod)
def _divmod(cx: Interpreter, left: Value, right: Value, /) -> Outcome | None:
    a, b = cx.narrow(left), cx.narrow(right)
    if not all(numbers.kind_of(cx, value) in (INT, FLOAT) for value in (a, b)):
        return None
    return cx.virtual(forms.TUPLE, None, numbers.binary(cx, "//", a, b), numbers.binary(cx, "%", a, b))


@rule(math.gcd)
def _gcd(cx: Interpreter, left: Value, right: Value, /) -> Outcome | None:
    if not all(numbers.kind_of(cx, cx.narrow(value)) is INT for value in (left, right)) or cx.failed(ops.INT_GCD):
        return None
    return cx.emit(ops.INT_GCD, cx.node(left), cx.node(right), attr=math.gcd)


rule(pow)(lambda cx, a, b, /: operators.binary_operator(cx, "**", a, b))
rule(int.bit_length)(
    lambda cx, value, /: cx.emit(ops.INT_OPS["bit_length"], cx.node(value)) if cx.node(value).kind is INT else None
)

# Those that give just what the C library gives, wherever that is finite.
LIBM = {getattr(math, name): 1 for name in ("sqrt", "fabs", *semantics.UNARY_OF_C)}
LIBM |= {getattr(math, name): 2 for name in ("copysign", *semantics.BINARY_OF_C)}


def _math(function: Any, op: ops.Op, count: int) -> Rule:
    def run(cx: Interpreter, *args: Value) -> Outcome | None:
        nodes = [_number(cx, arg) for arg in args]
        if len(nodes) != count or None in nodes or cx.failed(op):
            return None
        return cx.emit(op, *(numbers.as_float(cx, node) for node in nodes if node), attr=function)

    return run


for _function, _count in LIBM.items():
    rule(_function)(_math(_function, ops.FLOAT_MATH, _count))
for _function in (math.isnan, math.isinf, math.isfinite):
    rule(_function)(_math(_function, ops.FLOAT_TEST, 1))


def _extreme(function: Any, symbol: str) -> Rule:
    def run(cx: Interpreter, *args: Value, key: Value | None = None, default: Value | None = None) -> Outcome | None:
        if not args or (default is not None and len(args) > 1):
            return None
        if len(args) > 1 and key is None and all(_number(cx, arg) for arg in args):
            best = args[0]
            for arg in args[1:]:
                better = operators.truth(cx, operators.comparison(cx, symbol, arg, best))  # type: ignore[arg-type]
                best = numbers.select(cx, better, arg, best)  # type: ignore[arg-type]
            return best
        items = args[0] if len(args) == 1 else cx.virtual(forms.TUPLE, None, *args)
        if len(args) > 1 and not FRAMES_CLEAR_BACKWARDS:  # the default is not needed, and releases them first to last
            default = cx.virtual(forms.TUPLE, None, key or cx.none, *reversed(args))
        return invoke(
            cx,
            consumers.extreme,
            items,
            key or cx.none,
            default or cx.const(MISSING),
            cx.const(function),
            cx.const(function is max),
        )

    return run


rule(min)(_extreme(min, "<"))
rule(max)(_extreme(max, ">"))
