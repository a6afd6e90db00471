"""Subscripts and `ufunc.at` that have an integer or an index array for each axis, or one mask among integers.

A write by index arrays may leave out the last axis. Each function declines all else, before it has had any effect.
"""

from typing import Any

from pijit.arrays.originals import np
from pijit.arrays.steps import Axis, Input, Picking
from pijit.arrays.views import AT, WHOLE, Index
from pijit.capture.numpy import shapes
from pijit.capture.numpy.shapes import Array, Sizes
from pijit.capture.objects import ndarrays, numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import operator
from pijit.graph import array_ops, kinds, ops
from pijit.graph.nodes import Value, ValueNode

_LONGEST_UNROLLED = 4  # elements of a row


def is_integer(cx: Interpreter, key: Value) -> bool:
    kind = numbers.kind_of(cx, key)
    return kind is kinds.INT or (kind.test == "scalar" and kind.detail.kind in "iu")


def without_integers(cx: Interpreter, array: Array, keys: list[Value]) -> tuple[Array, list[Array]] | None:
    """Give the view that the integers among the narrowed keys select, and the other keys, if those are arrays."""
    picks = [shapes.describe(cx, key) for key in keys if ndarrays.is_array(cx, key)]
    fixed = [key for key in keys if is_integer(cx, key)]
    if not picks or len(picks) + len(fixed) != len(keys) or len(keys) > array.rank or array.is_column:
        return None
    if not fixed:
        return array, picks
    if any(pick.rank != 1 and pick.dtype.kind == "b" for pick in picks):
        return None
    recipe = Index(tuple(AT if key in fixed else WHOLE for key in keys))
    return shapes.describe(cx, shapes.view(cx, array, recipe, *(numbers.as_int(cx, key) for key in fixed))), picks


def _indexes(cx: Interpreter, array: Array, picks: list[Array]) -> tuple[Sizes, tuple[Input, ...]] | None:
    """Give the shape that the loop runs over, and how each index relates to it."""
    if cx.avoids(array_ops.SCATTER) or cx.failed(array_ops.GATHER) or cx.failed(array_ops.SCATTER):
        return None
    if [(pick.dtype.kind, pick.rank) for pick in picks] == [("b", array.rank)] and array.rank in (1, 2):
        for own, other in zip(picks[0].sizes, array.sizes, strict=True):
            shapes.require_same(cx, own, other)
    elif not all(pick.dtype.kind in "iu" and pick.dtype != np.uint64 and pick.rank in (1, 2) for pick in picks):
        return None
    sizes, axes = shapes.broadcast(cx, [pick.sizes for pick in picks])
    return sizes, tuple(Input(pick.dtype, pick.dtype, own) for pick, own in zip(picks, axes, strict=True))


def _is_uneven(cx: Interpreter, array: Array) -> bool:
    return shapes.is_transposed(cx, array.value) or shapes.has_gaps_between_rows(cx, array.value)


def get(cx: Interpreter, array: Array, picks: list[Array]) -> ValueNode | None:
    is_masked = picks[0].dtype.kind == "b"
    if is_masked and array.rank > 1 and not any(_is_uneven(cx, each) for each in (array, *picks)):
        return None  # `lowering/picking.py` takes its axes as one
    if not (is_masked or len(picks) == array.rank) or (found := _indexes(cx, array, picks)) is None:
        return None
    sizes, indexes = found
    step = Picking(array.dtype, operator.getitem, indexes, len(sizes))
    operands = [shapes.operand(cx, each) for each in (array, *picks)]
    guess = [None] if is_masked else shapes.examples_of(cx, sizes)
    made = shapes.emit(cx, array_ops.GATHER, [*operands, *sizes], step, shapes.kind_for(array.dtype, len(guess)))
    return shapes.hint_shape(cx, made, guess)


def _row(cx: Interpreter, size: ValueNode) -> int:
    example = shapes.example_of(cx, size) or 0
    if not 0 < example <= _LONGEST_UNROLLED or cx.failed(array_ops.SAME_SIZE):
        return 0
    shapes.require_same(cx, size, cx.const(example))
    return example


def put(cx: Interpreter, function: Any, array: Array, picks: list[Array], source: Array | ValueNode) -> bool:
    """Assign or update. The source has the array's dtype, or is a real number that has been converted to it."""
    is_masked, rows = picks[0].dtype.kind == "b", array.sizes[len(picks) :]
    if is_masked and not (
        function is operator.setitem and isinstance(source, Array) and source.rank == array.rank == 1
    ):
        return False
    if len(rows) > 1 or (found := _indexes(cx, array, picks)) is None:
        return False
    sizes, values = (*found[0], *rows), Input(array.dtype, array.dtype, (Axis.SAME,) if is_masked else None)
    if isinstance(source, Array) and not is_masked:
        is_overrun = isinstance(function, np.ufunc) and array.rank == source.rank == 1 < len(sizes)
        if source.rank > len(sizes) or is_overrun:  # there NumPy does not broadcast, but reads on past the values
            return False
        common, (_, axes) = shapes.broadcast(cx, [sizes, source.sizes])
        for own, other in zip(sizes, common, strict=True):
            shapes.require_same(cx, own, other)
        values = values._replace(axes=axes)
    step = Picking(array.dtype, function, found[1], len(found[0]), values, _row(cx, rows[0]) if rows else None)
    if isinstance(source, ValueNode) and step.updates and array.dtype.kind == "f":
        cx.guard(numbers.compare(cx, "<", cx.emit(ops.FLOAT_OPS["abs"], source), cx.const(step.limit)))
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    operands = [shapes.operand(cx, each) if isinstance(each, Array) else each for each in (array, *picks, source)]
    shapes.emit(cx, array_ops.SCATTER, [*operands, *sizes], step, None)
    return True
