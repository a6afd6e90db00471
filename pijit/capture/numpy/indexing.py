"""Subscripts and data attributes of arrays."""

from typing import Any

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.arrays.views import AT, NEW_AXIS, WHOLE, Column, Index, Transpose
from pijit.capture.numpy import arguments, elementwise, flat, items, picking, records, routines, scalars, shapes
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import classes, conversions, numbers, sequences, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout
from pijit.cpython.originals import operator
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.kinds import INT
from pijit.graph.nodes import Value, ValueNode


def _keys(cx: Interpreter, key: Value) -> list[Value]:
    narrowed = cx.narrow(key, INT)
    parts = arguments.items(cx, narrowed) if virtuals.class_of(cx, narrowed) is tuple else (narrowed,)
    return [cx.narrow(part, INT) for part in parts]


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


def at_indexes(cx: Interpreter, array: Array, index: Index, at: list[ValueNode]) -> Value:
    if _is_element(array, index):
        return items.get(cx, array, at)
    cx.state.block.work += 2 * scalars.WORK
    return shapes.view(cx, array, index, *at)


def _advanced_sample(cx: Interpreter, array: Array, keys: list[Value]) -> Any:
    """The result's like for an index with arrays in it; None if it has none."""
    advanced = [key for key in keys if virtuals.class_of(cx, key) in (np.ndarray, list)]
    if not advanced:
        return None
    shapes.allow(cx, Family.OPERATORS)
    shapes.with_usual_dtype(array)
    if abi.WARNS_OF_IDLE_INDEXES and len(advanced) < array.rank:  # a routine has no frame to warn from
        if any(set(sequences.slice_fields(cx, key) or ()) - {cx.none} for key in keys):
            raise Opaque("this kind of indexing")
        cx.guard(numbers.truth(cx, shapes.product(cx, array.sizes)))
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
    if array.dtype.names and array.rank and virtuals.class_of(cx, cx.narrow(key)) is str:
        cx.state.block.work += 4 * scalars.WORK
        return shapes.view(cx, array, Column(records.field_name(cx, array.dtype, key)))
    if not keys and not array.rank:
        return items.sole(cx, owner)
    if keys[array.rank :] == [cx.const(...)] and all(picking.is_integer(cx, key) for key in keys[:-1]):
        like = np.zeros((), shapes.with_usual_dtype(array).dtype)
        return routines.call(cx, operator.getitem, [owner, key], like, is_view=True)
    if (like := _advanced_sample(cx, array, keys)) is not None:
        parts = picking.without_integers(cx, array, keys) if len(keys) in (1, array.rank) else None
        return (parts and picking.get(cx, *parts)) or routines.call(cx, operator.getitem, [owner, key], like)
    return at_indexes(cx, array, *_basic(cx, keys, array.rank))


def _put_advanced(cx: Interpreter, array: Array, key: Value, keys: list[Value], value: Value) -> None:
    source = elementwise.operand(cx, value)
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    target, picks = picking.without_integers(cx, array, keys) or (array, [])
    if isinstance(source, Array):
        if source.dtype != array.dtype:
            raise Opaque("a cast in a store through an index array")
        if not (picks and picking.put(cx, operator.setitem, target, picks, source)):
            routines.store(cx, operator.setitem, [array.value, key, value])
        return
    kind, plain = shapes.kind_for(array.dtype, None), conversions.convert(cx, source, array.dtype)
    may_be_own_mask = array.dtype.itemsize == 1  # NumPy reads the mask as it writes
    may_fuse = not (may_be_own_mask or cx.avoids(array_ops.STORE) or cx.failed(array_ops.KERNEL_STORE))
    if may_fuse and len(picks) == 1 and picks[0].dtype.kind == "b" and picks[0].rank == target.rank > 0:
        elementwise.store_where(cx, target, picks[0], scalars.typed(cx, plain, kind))
    elif not (picks and picking.put(cx, operator.setitem, target, picks, plain)):
        routines.store(cx, operator.setitem, [array.value, key, scalars.typed(cx, plain, kind)])


_INTEGERS = (INT, kinds.SCALARS[np.int64])
_UPDATES = {elementwise.FLOAT64: (*_INTEGERS, kinds.FLOAT, scalars.FLOAT64), elementwise.INT64: _INTEGERS}


def update(cx: Interpreter, ufunc: np.ufunc, owner: Value, key: Value, value: Value) -> bool:
    """Do `ufunc.at`, if the values choose the loop for the array's own dtype."""
    array, source = shapes.describe(cx, owner), elementwise.operand(cx, value)
    suits = source.dtype == array.dtype if isinstance(source, Array) else source.kind in _UPDATES.get(array.dtype, ())
    parts = picking.without_integers(cx, array, _keys(cx, key)) if suits and array.dtype.kind in "fiu" else None
    if parts is None:
        return False
    given = source if isinstance(source, Array) else conversions.convert(cx, source, array.dtype)
    return picking.put(cx, ufunc, *parts, given)


def put(cx: Interpreter, owner: Value, key: Value, value: Value) -> None:
    array, keys = shapes.describe_any(cx, owner), _keys(cx, key)
    if _advanced_sample(cx, array, keys) is not None:
        _put_advanced(cx, array, key, keys, value)
        return
    index, at = _basic(cx, keys, array.rank)
    if _is_element(array, index):
        items.put(cx, array, at, value)
        return
    whole = all(entry == WHOLE for entry in index.pattern)
    target = owner if whole else shapes.view(cx, array, index, *at)
    if cx.shape(target, forms.VIEW) is not None and cx.shape(target) == cx.shape(value):  # as after `a[i:] += b`
        cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    else:
        elementwise.store(cx, shapes.describe_any(cx, target), value)


def _mapped(cx: Interpreter, owner: Value) -> Array:
    """Describe a `memmap` as the array that it is. Its own code sees to all but single elements."""
    node = cx.node(owner)
    examples = [np.ndarray.view(each, np.ndarray) for each in cx.hints.live(node) if type(each) is np.memmap]
    kind = kinds.kind_of(examples[0]) if examples else kinds.ANY
    if kind.test != "ndarray" or kind.detail[0].test == "record" or cx.failed(array_ops.AS_BASE):
        raise Opaque("a subscript of this memmap")
    return shapes.describe_any(cx, cx.emit(array_ops.AS_BASE, node, attr=kind, kind=kind))


def geometry_of_map(cx: Interpreter, owner: Value, name: str) -> Value | None:
    """Give the `shape`, `size`, `ndim` or `__len__` of a narrowed value, if it is a `memmap`."""
    if name not in ("shape", "size", "ndim", "__len__") or virtuals.class_of(cx, owner) is not np.memmap:
        return None
    if any(
        classes.find(cx, np.memmap, each).builtin_owner not in (np.ndarray, object)
        for each in (name, "__getattribute__")
    ):
        return None
    array = _mapped(cx, owner)
    return (array.sizes[0] if array.rank else None) if name == "__len__" else attribute(cx, array.value, name)


def _element_of_other(cx: Interpreter, owner: Value, key: Value) -> tuple[Array, list[ValueNode]] | None:
    if (shape := cx.shape(owner, forms.FLAT)) is not None:
        array = shapes.describe_any(cx, shape.fields[0])
        return array, flat.indexes(cx, array, key)
    if virtuals.class_of(cx, owner) is not np.memmap:
        return None
    array = _mapped(cx, owner)
    index, at = _basic(cx, _keys(cx, key), array.rank)
    return (array, at) if _is_element(array, index) else None


def get_other(cx: Interpreter, owner: Value, key: Value) -> Value | None:
    """Subscript a record, `flat` or a `memmap`, which has been narrowed; None for anything else."""
    if records.is_record(cx, owner):
        cx.state.block.work += 2 * scalars.WORK
        return items.load(cx, *records.field(cx, owner, key, is_written=False))
    element = _element_of_other(cx, owner, key)
    return element and items.get(cx, *element)


def _put_flat_slice(cx: Interpreter, array: Array, key: Value, value: Value) -> None:
    """Do `array.flat[start:stop:step] = value`. NumPy would repeat or cut short a vector, and not mind an overlap."""
    source, vector = elementwise.operand(cx, value), shapes.reshaped(cx, array, (cx.const(-1),))
    if vector is None or cx.failed(array_ops.KERNEL_STORE):
        raise Opaque("a slice of flat")
    target = shapes.describe(cx, get(cx, vector, key))
    if isinstance(source, Array):
        if (source.dtype, source.rank) != (array.dtype, 1):
            raise Opaque("a slice of flat")
        shapes.require_apart(cx, array, source)
        shapes.require_same(cx, source.sizes[0], target.sizes[0])
    elif array.dtype != elementwise.FLOAT64 or source.kind not in (INT, kinds.FLOAT, scalars.FLOAT64):
        raise Opaque("a slice of flat")
    elementwise.store(cx, target, value)


def put_other(cx: Interpreter, owner: Value, key: Value, value: Value) -> bool:
    if (shape := cx.shape(owner, forms.FLAT)) is not None and sequences.slice_fields(cx, cx.narrow(key, INT)):
        _put_flat_slice(cx, shapes.describe(cx, shape.fields[0]), key, value)
        return True
    if records.is_record(cx, owner):
        cx.state.block.work += 4 * scalars.WORK
        items.store(cx, *records.field(cx, owner, key, is_written=True), value)
        return True
    if (element := _element_of_other(cx, owner, key)) is not None:
        items.put(cx, *element, value)
    return element is not None


builtins.rule(np.ndarray.__getitem__)(lambda cx, owner, key, /: get_other(cx, cx.narrow(owner), key))


def transposed(cx: Interpreter, array: Array, axes: tuple[int, ...] | None = None) -> Value:
    return shapes.view(cx, array, Transpose(tuple(reversed(range(array.rank))) if axes is None else axes))


_FLAGS = dict.fromkeys(("contiguous", "c_contiguous"), layout.NDARRAY_C_ORDER)
_FLAGS |= dict.fromkeys(("fortran", "f_contiguous"), layout.NDARRAY_FORTRAN_ORDER)


def flag(cx: Interpreter, owner: Value, name: str) -> Value | None:
    if (shape := cx.shape(owner, forms.FLAGS)) is None or name not in _FLAGS:
        return None
    return cx.emit(array_ops.HAS_FLAG, shapes.real(cx, shapes.describe_any(cx, shape.fields[0])), attr=_FLAGS[name])


def attribute(cx: Interpreter, owner: Value, name: str) -> Value | None:
    """Return one of an array's data attributes; None for any other name."""
    following = cx.frame.listing.instructions[cx.frame.pc + 1]
    if name == "flags" and following.name == "load_attr" and following.arg in _FLAGS:  # it is a copy, which ages
        return cx.virtual(forms.FLAGS, None, owner)
    if name not in ("shape", "ndim", "size", "dtype", "itemsize", "T", "real", "imag", "flat"):
        return None
    if name == "flat":
        return cx.virtual(forms.FLAT, None, owner)
    array = (shapes.describe if name in ("dtype", "real", "imag") else shapes.describe_any)(cx, owner)
    if name == "itemsize" and array.dtype.names:  # the kind of a record knows its fields, but not its size
        return None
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
