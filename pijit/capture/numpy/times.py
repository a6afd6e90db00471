"""`datetime64` and `timedelta64` scalars, as counts of their unit. NaT and overflow are left to NumPy."""

from typing import NamedTuple

from pijit.arrays.kinds import time_kind
from pijit.arrays.originals import np
from pijit.arrays.steps import DType
from pijit.capture.numpy import arguments, scalars
from pijit.capture.objects import conversions, numbers, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.builder import Builder
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython.originals import functools
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.kinds import INT, INT_MAX
from pijit.graph.nodes import Shape, Value, ValueNode

_SECOND = 10**9
_LENGTHS = {"W": 604_800 * _SECOND, "D": 86_400 * _SECOND, "h": 3600 * _SECOND, "m": 60 * _SECOND, "s": _SECOND}
_LENGTHS |= {"ms": 10**6, "us": 10**3, "ns": 1}  # in nanoseconds. Years and months have no fixed length
_MOMENT, _SPAN = np.datetime64, np.timedelta64
_INT64 = kinds.SCALARS[np.int64]
_SUMS = {("+", _MOMENT, _SPAN): _MOMENT, ("+", _SPAN, _MOMENT): _MOMENT, ("+", _SPAN, _SPAN): _SPAN}
_SUMS |= {("-", _MOMENT, _SPAN): _MOMENT, ("-", _MOMENT, _MOMENT): _SPAN, ("-", _SPAN, _SPAN): _SPAN}


class Time(NamedTuple):
    cls: type
    unit: str
    ticks: ValueNode


def _checked(cx: Interpreter, ticks: ValueNode) -> ValueNode:
    """The least word is NaT."""
    if ticks.is_const and ticks.kind is INT:
        return ticks
    if ticks.kind is not INT:
        raise Opaque("a time out of range")
    return cx.emit(ops.SCALAR_FIT, ticks, attr=(-INT_MAX, INT_MAX), kind=INT)


def make(cx: Interpreter, cls: type, unit: str, ticks: ValueNode) -> Value:
    cx.state.block.work += 2 * scalars.WORK
    return cx.virtual(forms.TIME, (cls, unit), _checked(cx, ticks))


def is_time(cx: Interpreter, value: Value) -> bool:
    """The value has been narrowed."""
    return value.kind.test == "time" if isinstance(value, ValueNode) else cx.shape(value, forms.TIME) is not None


def _of(cx: Interpreter, value: Value) -> Time:
    narrowed = cx.narrow(value)
    if (shape := cx.shape(narrowed, forms.TIME)) is not None:
        return Time(*shape.detail, cx.node(shape.fields[0]))
    if not is_time(cx, narrowed):
        raise Opaque("this operand beside a time")
    node = cx.node(narrowed)
    return Time(node.kind.cls, unit_of(node.kind.detail), _checked(cx, cx.emit(array_ops.TICKS, node)))


def unit_of(dtype: DType) -> str:
    return np.datetime_data(dtype)[0]


def _in_unit(cx: Interpreter, time: Time, unit: str) -> ValueNode:
    if time.unit == unit:
        return time.ticks
    if not {time.unit, unit} <= _LENGTHS.keys() or _LENGTHS[time.unit] < _LENGTHS[unit]:
        raise Opaque(f"a time in {time.unit} as one in {unit}")
    return _checked(cx, cx.emit(ops.INT_OPS["mul"], time.ticks, cx.const(_LENGTHS[time.unit] // _LENGTHS[unit])))


def as_stored(cx: Interpreter, value: Value, dtype: DType) -> ValueNode:
    time = _of(cx, value)
    if time.cls is not dtype.type:
        raise Opaque(f"storing this in {dtype}")
    return _in_unit(cx, time, unit_of(dtype))


def _scaled(cx: Interpreter, span: Time, factor: Value) -> Value | None:
    if span.cls is not _SPAN or numbers.kind_of(cx, factor) not in (INT, _INT64):
        return None
    return make(cx, _SPAN, span.unit, cx.emit(ops.INT_OPS["mul"], span.ticks, conversions.plain(cx, cx.node(factor))))


def binary(cx: Interpreter, symbol: str, left: Value, right: Value) -> Value | None:
    if symbol == "*":
        span, factor = (left, right) if is_time(cx, left) else (right, left)
        return _scaled(cx, _of(cx, span), factor)
    a, b = _of(cx, left), _of(cx, right)
    unit = min(a.unit, b.unit, key=lambda unit: _LENGTHS.get(unit, 0))
    x, y = _in_unit(cx, a, unit), _in_unit(cx, b, unit)
    if (cls := _SUMS.get((symbol, a.cls, b.cls))) is not None:
        return make(cx, cls, unit, cx.emit(ops.INT_OPS[numbers.NAMES[symbol]], x, y))
    if symbol in numbers.RELATIONS and a.cls is b.cls:
        return scalars.typed(cx, numbers.compare(cx, symbol, x, y), scalars.NP_BOOL)
    if symbol not in ("/", "//", "%") or not a.cls is b.cls is _SPAN:
        return None
    cx.guard(numbers.truth(cx, y))
    if symbol == "/":
        quotient = cx.emit(ops.FLOAT_OPS["truediv"], numbers.as_float(cx, x), numbers.as_float(cx, y))
        return scalars.typed(cx, quotient, scalars.FLOAT64)
    result = cx.emit(ops.INT_OPS[numbers.NAMES[symbol]], x, y)
    return make(cx, _SPAN, unit, result) if symbol == "%" else scalars.typed(cx, result, _INT64)


def unary(cx: Interpreter, symbol: str, value: Value) -> Value | None:
    time = _of(cx, value)
    if time.cls is not _SPAN or symbol not in ("-", "abs"):
        return None
    return make(cx, _SPAN, time.unit, cx.emit(ops.INT_OPS[numbers.UNARY[symbol]], time.ticks))


def astype(cx: Interpreter, value: Value, dtype: DType) -> Value | None:
    return scalars.typed(cx, _of(cx, value).ticks, _INT64) if dtype == np.int64 else None


def _construct(cls: type, cx: Interpreter, count: Value, unit: Value, /) -> Value | None:
    name = arguments.text(cx, unit)
    if numbers.kind_of(cx, cx.narrow(count)) is not INT or name not in (*_LENGTHS, "Y", "M"):
        return None
    return make(cx, cls, name, cx.node(count))


for _cls in (_MOMENT, _SPAN):
    builtins.rule(_cls)(functools.partial(_construct, _cls))


@virtuals.builder(forms.TIME)
def _build(cx: Builder, shape: Shape[tuple[type, str]], fields: list[ValueNode]) -> ValueNode:
    cls, unit = shape.detail
    return cx.emit(ops.CALL_CONSTANT, cx.view_of(fields[0]), cx.const(unit), attr=cls, kind=time_kind(cls, unit))
