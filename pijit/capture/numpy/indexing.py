"""Subscripts and data attributes of arrays."""

from typing import Any

from pijit.arrays.originals import np
from pijit.arrays.steps import Vector
from pijit.arrays.views import AT, NEW_AXIS, WHOLE, Index, Transpose
from pijit.capture.numpy import arguments, elementwise, routines, scalars, shapes
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import conversions, ndarrays, numbers, sequences, virtuals
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython.originals import operator
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.kinds import INT
from pijit.graph.nodes import EffectKind, Value, ValueNode


def _keys(cx: Interpreter, key: Value) -> list[Value]:
    narrowed = cx.narrow(key, INT)
    items = arguments.items(cx, narrowed) if virtuals.class_of(cx, narrowed) is tuple else (narrowed,)
    return [cx.narrow(item, INT) for item in items]


def _integer(cx: Interpreter, value: Value) -> ValueNode:
    if numbers.kind_of(cx, value) in (kinds.ANY, kinds.BOOL):
        raise Opaque("this kind of indexing")
    return numbers.as_int(cx, value)


def _basic(cx: Interpreter, keys: list[Value], rank: int) -> tuple[Index, list[ValueNode]]:
    ellipsis = cx.const(Ellipsis)
    free = rank - sum(key is not cx.none and key is not ellipsis for key in keys)
    pattern: list[Any] = []
    at: list[ValueNode] = []
    for key in keys:
        if (fields := sequences.slice_fields(cx, key)) is not None:
            bounds = [cx.narrow(field, INT) for field in fields]
            pattern.append(tuple(bound is not cx.none for bound in bounds))
            at += [_integer(cx, bound) for bound in bounds if bound is not cx.none]
        elif key is cx.none or key is ellipsis:
            pattern += [NEW_AXIS] if key is cx.none else [WHOLE] * free
        else:
            pattern.append(AT)
            at.append(_integer(cx, key))
    is_empty_view = ellipsis in keys and pattern == [AT] * rank
    if free < 0 or not pattern or keys.count(ellipsis) > 1 or is_empty_view:
        raise Opaque("this kind of indexing")
    return Index(tuple(pattern)), at


def _is_element(array: Array, index: Index) -> bool:
    return index.is_row and len(index.pattern) == array.rank


def _address(cx: Interpreter, array: Array, at: list[ValueNode]) -> ValueNode:
    _, address, strides = shapes.layout(cx, array)
    for index, size, stride in zip(at, array.sizes, strides, strict=True):
        address = cx.emit(ops.BUFFER_INDEX, address, index, size, stride)
    return address


def _small_fields(cx: Interpreter, array: Array, at: list[ValueNode]) -> list[Value] | None:
    """The elements of a virtual vector, if the index is a constant that names one."""
    shape = cx.shape(array.value, forms.SMALL_ARRAY)
    fits = shape is not None and at[0].is_const and -len(shape.fields) <= at[0].attr < len(shape.fields)
    return list(shape.fields) if shape and fits else None


def _element(cx: Interpreter, array: Array, at: list[ValueNode]) -> ValueNode:
    kind = shapes.kind_for(array.dtype, None)
    if (fields := _small_fields(cx, array, at)) is not None:
        return scalars.typed(cx, cx.node(fields[at[0].attr]), kind)
    value = cx.emit(ops.BUFFER_LOAD, _address(cx, array, at), attr=array.dtype, kind=kind)
    is_unsigned = array.dtype == np.uint64
    return cx.emit(ops.SCALAR_FIT, value, attr=conversions.limits(array.dtype), kind=kind) if is_unsigned else value


def _set_element(cx: Interpreter, array: Array, at: list[ValueNode], value: Value) -> None:
    shapes.kind_for(array.dtype, None)
    stored = conversions.convert(cx, cx.node(value), array.dtype)
    if (fields := _small_fields(cx, array, at)) is not None:
        fields[at[0].attr] = stored
        cx.reshape(array.value, forms.SMALL_ARRAY, Vector(len(fields)), *fields)
        return
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    cx.emit(ops.BUFFER_STORE, _address(cx, array, at), stored, attr=array.dtype, effect=EffectKind.ARRAY_STORE)


def at_indexes(cx: Interpreter, array: Array, index: Index, at: list[ValueNode]) -> Value:
    if _is_element(array, index):
        return _element(cx, array, at)
    cx.state.block.work += 2 * scalars.WORK
    return shapes.view(cx, array, index, *at)


def _advanced_sample(cx: Interpreter, array: Array, keys: list[Value]) -> Any:
    """The result's like for an index with arrays in it; None if it has none."""
    advanced = [key for key in keys if virtuals.class_of(cx, key) in (np.ndarray, list)]
    if not advanced:
        return None
    shapes.allow(cx, Family.OPERATORS)
    shapes.with_usual_dtype(array)
    samples: list[Any] = []
    for key in keys:
        if key in advanced:
            found = routines.tried(np.array, routines.nested_sample(cx, key))
            samples.append(np.zeros((1,) * found.ndim, found.dtype))
        else:
            entry = _basic(cx, [key], 2)[0].pattern[0]
            samples.append(Ellipsis if key is cx.const(Ellipsis) else {AT: 0, NEW_AXIS: None}.get(entry, slice(None)))  # type: ignore[arg-type]
    return routines.tried(operator.getitem, routines.sample(array), tuple(samples))


def get(cx: Interpreter, owner: Value, key: Value) -> Value:
    array, keys = shapes.describe_any(cx, owner), _keys(cx, key)
    if (like := _advanced_sample(cx, array, keys)) is not None:
        return routines.call(cx, operator.getitem, [owner, key], like)
    return at_indexes(cx, array, *_basic(cx, keys, array.rank))


def _put_advanced(cx: Interpreter, array: Array, key: Value, keys: list[Value], value: Value) -> None:
    source = elementwise.operand(cx, value)
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    mask = shapes.describe(cx, keys[0]) if len(keys) == 1 and ndarrays.is_array(cx, keys[0]) else None
    if isinstance(source, Array):
        if source.dtype != array.dtype:
            raise Opaque("a cast in a store through an index array")
        routines.store(cx, operator.setitem, [array.value, key, value])
        return
    shapes.kind_for(array.dtype, None)
    number = scalars.typed(cx, conversions.convert(cx, source, array.dtype), kinds.SCALARS[array.dtype.type])
    may_be_own_mask = array.dtype.itemsize == 1  # NumPy reads the mask as it writes
    may_fuse = not (may_be_own_mask or cx.avoids(array_ops.STORE) or cx.failed(array_ops.KERNEL_STORE))
    if may_fuse and mask is not None and mask.dtype.kind == "b" and mask.rank == array.rank > 0:
        elementwise.store_where(cx, array, mask, number)
    else:
        routines.store(cx, operator.setitem, [array.value, key, number])


def put(cx: Interpreter, owner: Value, key: Value, value: Value) -> None:
    array, keys = shapes.describe_any(cx, owner), _keys(cx, key)
    if _advanced_sample(cx, array, keys) is not None:
        _put_advanced(cx, array, key, keys, value)
        return
    index, at = _basic(cx, keys, array.rank)
    if _is_element(array, index):
        _set_element(cx, array, at, value)
        return
    whole = all(entry == WHOLE for entry in index.pattern)
    target = owner if whole else shapes.view(cx, array, index, *at)
    if cx.shape(target, forms.VIEW) is not None and cx.shape(target) == cx.shape(value):  # as after `a[i:] += b`
        cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    else:
        elementwise.store(cx, shapes.describe_any(cx, target), value)


def transposed(cx: Interpreter, array: Array, axes: tuple[int, ...] | None = None) -> Value:
    return shapes.view(cx, array, Transpose(tuple(reversed(range(array.rank))) if axes is None else axes))


def attribute(cx: Interpreter, owner: Value, name: str) -> Value | None:
    """Return one of an array's data attributes; None for any other name."""
    if name not in ("shape", "ndim", "size", "dtype", "itemsize", "T", "real", "imag"):
        return None
    array = (shapes.describe if name in ("dtype", "real", "imag") else shapes.describe_any)(cx, owner)
    if name == "shape":
        return cx.virtual(forms.TUPLE, None, *array.sizes)
    if name == "size":
        return shapes.product(cx, array.sizes)
    if name == "T":
        return transposed(cx, array)
    if name == "real" and array.dtype.kind != "c":
        return owner
    if name in ("real", "imag"):
        return routines.call(cx, getattr, [owner, cx.const(name)], getattr(routines.sample(array), name))
    return cx.const(getattr(routines.sample(array), name))
