"""Reads and writes single elements, of any dtype that has a kind."""

from collections.abc import Sequence
from typing import Any

from pijit.arrays.originals import np
from pijit.arrays.steps import DType, Vector
from pijit.arrays.views import AT, Index
from pijit.capture.numpy import complexes, scalars, shapes, times
from pijit.capture.numpy.shapes import Array
from pijit.capture.objects import conversions, ndarrays
from pijit.capture.walker.interpreter import Interpreter
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.form import Form
from pijit.graph.nodes import EffectKind, Value, ValueNode

_DOUBLE, _LONG = np.dtype(np.float64), np.dtype(np.int64)


def _pieces(cx: Interpreter, dtype: DType, address: ValueNode) -> tuple[DType, list[ValueNode]]:
    """Give the type and the addresses of the machine numbers of which an element consists."""
    if dtype != complexes.DTYPE and dtype.kind not in "mM":
        shapes.kind_for(dtype, None)
        return dtype, [address]
    addresses = [cx.emit(array_ops.PART, address, attr=offset) for offset in range(0, dtype.itemsize, 8)]
    return _DOUBLE if dtype.kind == "c" else _LONG, addresses


def load(cx: Interpreter, dtype: DType, address: ValueNode) -> Value:
    stored, addresses = _pieces(cx, dtype, address)
    kind = {"c": kinds.FLOAT, "m": kinds.INT, "M": kinds.INT}.get(dtype.kind) or shapes.kind_for(dtype, None)
    value, *rest = (cx.emit(ops.BUFFER_LOAD, each, attr=stored, kind=kind) for each in addresses)
    if dtype.kind == "c":
        return complexes.make(cx, value, *rest)
    if dtype.kind in "mM":
        return times.make(cx, dtype.type, times.unit_of(dtype), value)
    return cx.emit(ops.SCALAR_FIT, value, attr=conversions.limits(dtype), kind=kind) if dtype == np.uint64 else value


def store(cx: Interpreter, dtype: DType, address: ValueNode, value: Value) -> None:
    """The last exit comes before the first write."""
    stored, addresses = _pieces(cx, dtype, address)
    numbers: Sequence[ValueNode]
    if dtype.kind == "c":
        numbers = complexes.parts(cx, value)
    else:
        is_time = dtype.kind in "mM"
        numbers = [times.as_stored(cx, value, dtype) if is_time else conversions.convert(cx, cx.node(value), dtype)]
    for each, number in zip(addresses, numbers, strict=True):
        cx.emit(ops.BUFFER_STORE, each, number, attr=stored, effect=EffectKind.ARRAY_STORE)


def _small_fields(
    cx: Interpreter, array: Array, at: list[ValueNode], form: Form[Any] = forms.SMALL_ARRAY
) -> list[Value] | None:
    """The elements of a virtual vector, if the index is a constant that names one."""
    shape = cx.shape(array.value, form)
    fits = shape is not None and at[0].is_const and -len(shape.fields) <= at[0].attr < len(shape.fields)
    return list(shape.fields) if shape and fits else None


def get(cx: Interpreter, array: Array, at: list[ValueNode]) -> Value:
    if fields := _small_fields(cx, array, at) or _small_fields(cx, array, at, forms.INTEGERS):
        return scalars.typed(cx, cx.node(fields[at[0].attr]), shapes.kind_for(array.dtype, None))
    address = shapes.address(cx, array, at)
    if array.dtype.names is None:
        return load(cx, array.dtype, address)
    cx.state.block.work += 2 * scalars.WORK
    return cx.virtual(forms.RECORD, Index((AT,) * array.rank), array.value, *at)


def sole(cx: Interpreter, value: Value) -> Value:
    """Give the element of an array that has no axes, and anything else as it is."""
    narrowed = cx.narrow(value)
    if not ndarrays.is_array(cx, narrowed) or shapes.describe_any(cx, narrowed).rank:
        return value
    return get(cx, shapes.describe(cx, narrowed), [])


def put(cx: Interpreter, array: Array, at: list[ValueNode], value: Value) -> None:
    if (fields := _small_fields(cx, array, at)) is not None:
        fields[at[0].attr] = conversions.convert(cx, cx.node(value), array.dtype)
        cx.reshape(array.value, forms.SMALL_ARRAY, Vector(len(fields)), *fields)
        return
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    store(cx, array.dtype, shapes.address(cx, array, at), value)
