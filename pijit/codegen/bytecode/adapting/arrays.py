"""Whole arrays. A kernel in bytecode calls NumPy, so it needs real views in the place of windows."""

from pijit.arrays import abi, blocked
from pijit.arrays.exactness import is_exact
from pijit.arrays.originals import np
from pijit.arrays.steps import Plan, Routine
from pijit.codegen.bytecode import rows
from pijit.codegen.bytecode.adapting.buffers import axis_of, subscripted, view_along
from pijit.codegen.bytecode.adapting.rewriter import Refused, Rewriter, const, rewrites
from pijit.graph import array_ops
from pijit.graph.nodes import Graph, ValueNode


def _view_of(cx: Rewriter, operand: ValueNode, rank: int) -> ValueNode:
    if operand.op is not array_ops.WINDOW:
        return operand
    sizes, wanted = operand.args[2:][:rank], [*map(axis_of, operand.args[2 + rank :][:rank])]
    view, axes = view_along(cx, cx.notes[operand.args[1]])
    order = tuple(axes.index(axis) for axis in wanted if axis is not None)
    if not axes or not all(size.is_const and size.attr == 1 for size, axis in zip(sizes, wanted) if axis is None):
        raise Refused
    if order != tuple(range(len(axes))):
        view = cx.add(rows.TRANSPOSE, view, attr=order)
    if None in wanted:
        view = subscripted(cx, view, [const(None if axis is None else slice(None)) for axis in wanted])
    return view


@rewrites(array_ops.MAP, array_ops.REDUCE, array_ops.STORE)
def _step(cx: Rewriter, node: ValueNode) -> None:
    step, source = node.attr, node.args[0]
    is_out = node.op is array_ops.STORE and step.is_out and source.op is array_ops.MAP
    if is_out and not is_exact(source.attr.function, step.dtype):
        raise Refused
    views = [_view_of(cx, arg, len(given.axes or ())) for arg, given in zip(node.args, step.inputs)]
    shifts = source.args[2 + 2 * len(step.inputs[0].axes) :] if source.op is array_ops.WINDOW else ()
    if shifts:  # the step is a copy of them
        roll = Routine(step.setting, abi.implementation(np.roll), 3, False)
        cx.become(array_ops.CALL, *views, cx.add(rows.INDEX_TUPLE, *shifts), const(tuple(range(step.rank))), attr=roll)
    else:
        node.args = (*views, *node.args[len(views) :])


@rewrites(array_ops.PRODUCT)
def _product(cx: Rewriter, node: ValueNode) -> None:
    node.args = tuple(_view_of(cx, arg, rank) for arg, rank in zip(node.args, node.attr.ranks, strict=True))


def write_kernels(graph: Graph) -> None:
    """Give each plan that fusion has made its Python function."""
    for node in graph.nodes():
        if isinstance(node.attr, Plan) and node.op.is_kernel:
            node.attr.function = node.attr.function or blocked.function_for(node.attr)
