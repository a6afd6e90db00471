"""An array's elements in C order: `flat` and `item`. `np.ndenumerate` is Python code over the former.

`a.flat` is virtual while it is only subscripted. A loop builds it, and then steps the real iterator in place.
"""

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.capture.numpy import arguments, complexes, items, scalars, shapes
from pijit.capture.numpy.shapes import Array
from pijit.capture.objects import conversions, functions, numbers, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.builder import Builder
from pijit.capture.walker.hints import Made
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout
from pijit.cpython.originals import operator
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.nodes import Shape, Value, ValueNode

KIND = kinds.exact(np.flatiter)
_ARRAY = Part("base", layout.FLAT_ARRAY, operator.attrgetter("base"))
_INDEX, _SIZE = Part.word("index", layout.FLAT_INDEX), Part.word("size", layout.FLAT_SIZE)


def indexes(cx: Interpreter, array: Array, position: Value) -> list[ValueNode]:
    """Give those of the element at a position. The first is out of range if that is."""
    if not array.rank or array.dtype.names is not None:
        raise Opaque("a position in such an array")
    rest, found = arguments.integer(cx, position), list[ValueNode]()
    for size in array.sizes[:0:-1]:
        found.append(cx.emit(ops.INT_OPS["mod"], rest, size))
        rest = cx.emit(ops.INT_OPS["floordiv"], rest, size)
    return [rest, *found[::-1]]


@builtins.rule(np.ndarray.item)
def _item(cx: Interpreter, a: Value, /, *at: Value) -> Value | None:
    array = shapes.describe_any(cx, a)
    if (len(at) > 1 and len(at) != array.rank) or array.dtype.kind not in "biufc":
        return None
    if not at:
        cx.guard(numbers.compare(cx, "==", shapes.product(cx, array.sizes), cx.const(1)))
        found = [cx.const(0)] * array.rank
    else:
        found = indexes(cx, array, at[0]) if len(at) == 1 else [arguments.integer(cx, index) for index in at]
    item = items.get(cx, array, found)
    return complexes.plain(cx, item) if array.dtype.kind == "c" else conversions.plain(cx, cx.node(item))


def _source(cx: Interpreter, iterator: ValueNode) -> Array:
    if cx.avoids(array_ops.FLAT_STEP) or not abi.has_known_objects():
        raise Opaque("a loop over flat")
    array = shapes.describe_any(cx, functions.get_part(cx, iterator, _ARRAY))
    if array.dtype.names is not None or not array.rank:
        raise Opaque("a loop over the elements of such an array")
    return array


def step(cx: Interpreter, iterator: ValueNode) -> Value | None:
    """Give the next element; None on the path where there is none."""
    array = _source(cx, iterator)
    index, size = (cx.emit(ops.PART_WORD, iterator, attr=part) for part in (_INDEX, _SIZE))
    if not cx.choose(numbers.compare(cx, "<", index, size)):
        return None
    item = items.load(cx, array.dtype, cx.emit(array_ops.FLAT_DATA, iterator, attr=array.rank))
    cx.state.block.work += scalars.WORK
    cx.emit(array_ops.FLAT_STEP, iterator, attr=array.rank)
    return item


def attribute(cx: Interpreter, owner: Value, name: str) -> Value | None:
    if name not in ("coords", "index") or virtuals.class_of(cx, owner) is not np.flatiter:
        return None
    owner = cx.node(owner)
    rank = _source(cx, owner).rank
    if name == "index":
        return cx.emit(ops.PART_WORD, owner, attr=_INDEX)
    cx.state.block.work += scalars.WORK
    return cx.virtual(forms.TUPLE, None, *(cx.emit(array_ops.FLAT_COORD, owner, attr=(rank, n)) for n in range(rank)))


@virtuals.builder(forms.FLAT)
def _build(cx: Builder, shape: Shape[None], fields: list[ValueNode]) -> ValueNode:
    array = cx.view_of(fields[0])
    node = cx.emit(ops.CALL_CONSTANT, array, cx.const("flat"), attr=getattr, kind=KIND)
    cx.hints.set(node, [Made(KIND, {_ARRAY.name: cx.hints.of(array)})])
    return node
