"""Turns the addresses in buffers and arrays back into subscripts.

An address is reached from the start of a buffer in steps, each an index or a slice along one axis. The stride of a step
says which axis that is.
"""

from typing import NamedTuple

from pijit.codegen.bytecode import rows
from pijit.codegen.bytecode.adapting.rewriter import Refused, Rewriter, const, rewrites
from pijit.graph import array_ops, ops
from pijit.graph.kinds import ANY, INT_MAX
from pijit.graph.nodes import ValueNode

_SCALAR_WORK = 14  # what making a scalar costs NumPy, in instructions


class Subscript(NamedTuple):
    axis: int  # of the whole buffer
    at: tuple[ValueNode, ...]  # an index, or the three bounds of a slice
    guard: ValueNode | None  # that the index is in range


class Path(NamedTuple):
    buffer: ValueNode
    rank: int  # 0 for a buffer that is no ndarray
    steps: tuple[Subscript, ...] = ()


def axis_of(stride: ValueNode) -> int | None:
    """Say along which of the buffer's axes a stride moves. Give None for an axis that a view has added."""
    if stride.op is rows.STRIDE:
        return axis_of(stride.args[0])
    return None if stride.is_const else int(stride.attr)


@rewrites(ops.INT_OPS["mul"])
def _stride_of_a_slice(cx: Rewriter, node: ValueNode) -> None:
    if node.args[0].op in (ops.ARRAY_STRIDE, rows.STRIDE):
        cx.become(rows.STRIDE, *node.args)


@rewrites(ops.BUFFER_DATA, ops.ARRAY_DATA)
def _start(cx: Rewriter, node: ValueNode) -> None:
    (buffer,) = node.args
    cx.notes[node] = Path(buffer, buffer.kind.detail[1] if node.op is ops.ARRAY_DATA else 0)
    cx.removed.add(node)


@rewrites(array_ops.SLICE_START, array_ops.WINDOW)
def _part_of_an_address(cx: Rewriter, node: ValueNode) -> None:
    cx.removed.add(node)


@rewrites(ops.BUFFER_INDEX, array_ops.OFFSET)
def _step(cx: Rewriter, node: ValueNode) -> None:
    start, index, *size, stride = node.args
    path: Path = cx.notes[start]
    at = index.args[1:] if index.op is array_ops.SLICE_START else (index,)
    axis = axis_of(stride) if path.rank else 0
    steps = () if axis is None else (Subscript(axis, at, node if size else None),)
    cx.notes[node] = path._replace(steps=path.steps + steps)
    if size:
        cx.become(rows.GUARD_INDEX, index, *size)
    else:
        cx.removed.add(node)


def _spare_guards(cx: Rewriter, steps: tuple[Subscript, ...]) -> None:
    """Drop the guards of indexes that a subscript is about to test, if nothing has happened since."""
    for guard in filter(None, (step.guard for step in steps)):
        if cx.homes[guard] is cx.block and guard.checkpoint is cx.checkpoint:
            cx.removed.add(guard)


def _key(cx: Rewriter, at: tuple[ValueNode, ...]) -> ValueNode:
    """Make the subscript for one axis. Without bounds it is the whole axis."""
    if len(at) == 1:
        return at[0]
    if at and at[2].is_const and at[2].attr == 1:  # NumPy reads an absent bound faster
        is_usual = [bound.is_const and bound.attr == usual for bound, usual in zip(at, (0, INT_MAX, 1))]
        at = tuple(const(None) if is_absent else bound for bound, is_absent in zip(at, is_usual))
    if all(bound.is_const for bound in at):
        return const(slice(*[bound.attr for bound in at] or [None]))
    return cx.add(rows.SLICE, *at)


def subscripted(cx: Rewriter, array: ValueNode, keys: list[ValueNode]) -> ValueNode:
    return cx.add(rows.VIEW, array, keys[0] if len(keys) == 1 else cx.add(rows.INDEX_TUPLE, *keys))


def view_along(cx: Rewriter, path: Path) -> tuple[ValueNode, list[int]]:
    """Build the view to which the steps lead, and list the axes that it still has."""
    view, axes, steps = path.buffer, list(range(path.rank)), list(path.steps)
    while steps:
        taken: dict[int, tuple[ValueNode, ...]] = {}
        while steps and steps[0].axis not in taken:
            taken[steps[0].axis] = steps[0].at
            del steps[0]
        view = subscripted(cx, view, [_key(cx, taken.get(axis, ())) for axis in axes if axis <= max(taken)])
        axes = [axis for axis in axes if len(taken.get(axis, ())) != 1]
    _spare_guards(cx, path.steps)
    return view, axes


def _element(cx: Rewriter, address: ValueNode) -> tuple[ValueNode, ValueNode]:
    """Give what to subscript, and with what. A memory view reads an array's elements without making NumPy scalars."""
    path: Path = cx.notes[address]
    sliced = max((count for count, step in enumerate(path.steps, 1) if len(step.at) > 1), default=0)
    view, axes = view_along(cx, path._replace(steps=path.steps[:sliced]))
    indexes = [step.at[0] for step in sorted(path.steps[sliced:], key=lambda step: step.axis)]
    if path.rank and (not indexes or len(indexes) != len(axes)):
        raise Refused
    _spare_guards(cx, path.steps)
    cx.block.work += _SCALAR_WORK * (path.rank > 0)
    view = cx.add(rows.BUFFER_VIEW, view, kind=ANY) if path.rank else view
    return view, indexes[0] if len(indexes) == 1 else cx.add(rows.INDEX_TUPLE, *indexes)


@rewrites(ops.BUFFER_LOAD)
def _load(cx: Rewriter, node: ValueNode) -> None:
    cx.become(rows.ITEM_GET, *_element(cx, node.args[0]))


@rewrites(ops.BUFFER_STORE)
def _store(cx: Rewriter, node: ValueNode) -> None:
    """Store an element. Those of a short vector follow one another with no checkpoint between, and cannot fail."""
    cx.become(rows.ITEM_SET if cx.checkpoint else rows.SURE_ITEM_SET, *_element(cx, node.args[0]), node.args[1])
