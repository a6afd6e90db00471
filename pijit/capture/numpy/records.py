"""The records of structured arrays. One that the region takes from an array is virtual: the array and its indexes."""

from pijit.arrays.originals import np
from pijit.arrays.steps import DType
from pijit.arrays.views import Index
from pijit.capture.numpy import shapes
from pijit.capture.objects import virtuals
from pijit.capture.walker.builder import Builder
from pijit.capture.walker.hints import Made
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython.originals import operator
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.nodes import Shape, Value, ValueNode


def is_record(cx: Interpreter, value: Value) -> bool:
    """The value has been narrowed."""
    return value.kind.test == "record" if isinstance(value, ValueNode) else cx.shape(value, forms.RECORD) is not None


def field_name(cx: Interpreter, dtype: DType, key: Value) -> str:
    """Give the name of the field that a constant key stands for."""
    node, names = cx.node(key), dtype.names or ()
    if node.is_const and node.kind is kinds.INT and 0 <= node.attr < len(names):
        return names[node.attr]  # type: ignore[no-any-return]
    example = next((each for each in cx.hints.of(node) if type(each) is str), None)
    if node.kind is not kinds.STR or example not in names or (cx.failed(ops.GUARD) and not node.is_const):
        raise Opaque("such a field of a record")
    if not node.is_const:
        cx.guard(cx.emit(ops.STR_EQUAL, node, cx.const(example)))
    return example


def field(cx: Interpreter, record: Value, key: Value, is_written: bool) -> tuple[DType, ValueNode]:
    """Give the dtype and the address of a field."""
    if (shape := cx.shape(record, forms.RECORD)) is None:
        node = cx.node(record)
        dtype, start = node.kind.detail, cx.emit(array_ops.RECORD_DATA, node, attr=is_written)
    else:
        array = shapes.describe_any(cx, shape.fields[0])
        if len(shape.fields) != 1 + array.rank:  # a join has mixed it with records of other arrays
            raise Opaque("this record")
        dtype, start = array.dtype, shapes.address(cx, array, [*map(cx.node, shape.fields[1:])])
        if is_written:
            cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    part, offset = shapes.field_of(dtype, field_name(cx, dtype, key))
    return part, cx.emit(array_ops.PART, start, attr=offset)


@virtuals.builder(forms.RECORD)
def _build(cx: Builder, shape: Shape[Index], fields: list[ValueNode]) -> ValueNode:
    parent, *at = map(cx.view_of, fields)
    key = at[0] if len(at) == 1 else cx.emit(ops.TUPLE_NEW, *at)
    node = cx.emit(ops.CALL_CONSTANT, parent, key, attr=operator.getitem, kind=kinds.exact(np.void))
    cx.hints.set(node, [Made(parent.kind.detail[0])] if parent.kind.test == "ndarray" else [])
    return node
