"""What capture knows of an array: its dtype, its sizes as nodes, and where its elements are."""

from collections.abc import Sequence
from enum import IntFlag
from typing import Any, NamedTuple

from pijit.arrays import abi
from pijit.arrays.kinds import ELEMENTS, array_kind
from pijit.arrays.originals import np
from pijit.arrays.steps import CALL_WORK, MOST_AXES, Axis, DType, Setting
from pijit.arrays.views import AT, NEW_AXIS, WHOLE, Column, Index, Recipe, Reshape, Transpose
from pijit.capture.objects import ndarrays, numbers, sequences, virtuals
from pijit.capture.walker.builder import Builder
from pijit.capture.walker.hints import Made
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython.originals import itertools, operator
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.array_ops import SAME_SIZE
from pijit.graph.nodes import EffectKind, Shape, Value, ValueNode

Sizes = tuple[ValueNode, ...]
_SHAPE = "shape"
_DEEPEST_VIEW = 6  # views of views that are not built; each use walks them all


class Family(IntFlag):
    """The bits of the option `infer_primitive_mask`."""

    CONSTRUCTORS = 1
    OPERATORS = 2
    FUNCTIONS = 4


class Array(NamedTuple):
    value: Value  # narrowed
    dtype: DType
    sizes: Sizes
    has_other_dtype: bool = False  # see `OTHER_ELEMENTS`; also times, records and their columns
    is_column: bool = False  # a field of records, or a view of that

    @property
    def rank(self) -> int:
        return len(self.sizes)


class Layout(NamedTuple):
    root: ValueNode  # the real array whose memory it is
    address: ValueNode
    strides: Sizes


def allow(cx: Interpreter, family: Family) -> None:
    options = cx.options
    if not (options.infer_primitive and options.infer_primitive_mask & family and abi.is_as_expected()):
        raise Opaque("this NumPy operation")
    if 0 < options.infer_primitive_max <= sum(node.op.others_run and node.op.on_arrays for node in cx.graph.nodes()):
        raise Opaque("a NumPy operation past infer_primitive_max")


def setting(cx: Interpreter) -> Setting:
    return Setting(cx.options.threads, cx.options.jit_level == "O2")


def kind_for(dtype: DType, rank: int | None) -> kinds.Kind:
    """Return the kind of an array; with no rank, that of a scalar."""
    element = (kinds.SCALARS if rank is None else ELEMENTS).get(dtype.type)
    if element is None or (rank or 0) > MOST_AXES:
        raise Opaque(f"a {dtype} scalar" if rank is None else f"an array of {dtype} with {rank} axes")
    return element if rank is None else array_kind(element, rank)


def result_kind(dtype: DType, rank: int) -> kinds.Kind:
    """Return the kind of an operation's result. That of a `complex128` scalar is that of its value."""
    return kinds.COMPLEX if not rank and dtype == np.complex128 else kind_for(dtype, rank or None)


def emit(cx: Interpreter, op: ops.Op, args: Sequence[ValueNode], attr: Any, kind: kinds.Kind | None) -> ValueNode:
    """Add an operation on whole arrays."""
    cx.state.block.work += CALL_WORK
    return cx.emit(op, *args, attr=attr, kind=kind, effect=EffectKind.ARRAY_STORE)


# Sizes.


def example_of(cx: Builder, size: ValueNode) -> int | None:
    return next((found for found in cx.hints.of(size) if type(found) is int), None)


def examples_of(cx: Interpreter, sizes: Sizes) -> list[int | None]:
    return [example_of(cx, size) for size in sizes]


def row_of(cx: Interpreter, sizes: Sizes) -> int:
    return (example_of(cx, sizes[-1]) or 0) if sizes else 0


def hint_shape(cx: Builder, node: ValueNode, shape: Sequence[int | None]) -> ValueNode:
    cx.hints.set(node, [Made(node.kind, {_SHAPE: list(shape)})])
    return node


def size_of(cx: Interpreter, node: ValueNode, axis: int) -> ValueNode:
    """Emit the size of a real array along an axis."""
    size = cx.emit(ops.ARRAY_SIZE, node, attr=axis)
    examples = (e.parts.get(_SHAPE, ()) if type(e) is Made else e.shape for e in cx.hints.of(node) if _is_example(e))
    cx.hints.set(
        size, [shape[axis] for shape in examples if len(shape) == node.kind.detail[1] and shape[axis] is not None]
    )
    if not cx.options.enable_dynamic_shape and node.base in cx.entry_known:
        return _fixed_on_entry(cx, node, axis, cx.const(example_of(cx, size)))
    return size


def _is_example(example: Any) -> bool:
    return type(example) is Made or type(example) is np.ndarray


def _fixed_on_entry(cx: Interpreter, node: ValueNode, axis: int, size: ValueNode) -> ValueNode:
    """A guard among those on the parameters' kinds, so that another size gets another entry."""
    if not any(guard.op is ops.ARRAY_SIZE and (guard.args, guard.attr) == ((node,), axis) for guard in cx.entry_guards):
        actual = ValueNode(ops.ARRAY_SIZE, (node,), axis, kinds.INT)
        guard = ValueNode(SAME_SIZE, (actual, size))
        guard.checkpoint = cx.graph.blocks[0].nodes[0]
        cx.entry_guards += [actual, guard]
    return size


def require_same(cx: Interpreter, a: ValueNode, b: ValueNode) -> None:
    if a.is_const and b.is_const and a is not b:
        raise Opaque("shapes that do not match")
    if a is not b:
        cx.emit(SAME_SIZE, a, b)


def _common_size(cx: Interpreter, sizes: list[ValueNode]) -> tuple[ValueNode, list[Axis]]:
    """Return the size to which these broadcast.

    They are taken to be equal, or to be 1 where their example is, until that fails here.
    """
    one = cx.const(1)
    open_sizes = list(dict.fromkeys(size for size in sizes if size is not one)) or [one]
    if len(open_sizes) > 1 and cx.failed(SAME_SIZE):
        common = open_sizes[0]
        for size in open_sizes[1:]:
            common = cx.emit(array_ops.BROADCAST, common, size)
        return common, [Axis.ONE if size is one else Axis.EITHER for size in sizes]
    spanning = [size for size in open_sizes if example_of(cx, size) != 1] or open_sizes
    common = next((size for size in spanning if size.is_const), spanning[0])
    for size in open_sizes:
        require_same(cx, size, common if size in spanning else one)
    return common, [Axis.SAME if size in spanning else Axis.ONE for size in sizes]


def broadcast(cx: Interpreter, shapes: Sequence[Sizes]) -> tuple[Sizes, list[tuple[Axis, ...]]]:
    """The shape of the result, and how each of the shapes relates to it."""
    sizes: list[ValueNode] = []
    axes: list[list[Axis]] = [[] for _ in shapes]
    for back in range(max(map(len, shapes), default=0), 0, -1):
        present = [n for n, shape in enumerate(shapes) if len(shape) >= back]
        common, relations = _common_size(cx, [shapes[n][-back] for n in present])
        sizes.append(common)
        for n, relation in zip(present, relations, strict=True):
            axes[n].append(relation)
    return tuple(sizes), list(map(tuple, axes))


def product(cx: Interpreter, sizes: Sizes) -> ValueNode:
    total = sizes[0] if sizes else cx.const(1)
    for size in sizes[1:]:
        examples = examples_of(cx, (total, size))
        total = cx.node(numbers.binary(cx, "*", total, size))
        cx.hints.set(total, [] if examples[0] is None or examples[1] is None else [examples[0] * examples[1]])
    return total


def _slice_bounds(cx: Interpreter, bounds: tuple[Value | None, ...]) -> list[ValueNode]:
    return sequences.slice_bounds(cx, tuple(bound or cx.none for bound in bounds))


def _slice_length(cx: Interpreter, size: ValueNode, bounds: tuple[Value | None, ...]) -> ValueNode:
    parts = [size, *_slice_bounds(cx, bounds)]
    length = cx.emit(array_ops.SLICE_LENGTH, *parts)
    known: list[Any] = [example_of(cx, part) if part is size or part.is_const else None for part in parts]
    if None not in known and known[-1]:
        cx.hints.set(length, [len(range(known[0])[slice(*known[1:])])])
    return length


def describe(cx: Interpreter, value: Value) -> Array:
    """Describe an array from which an operation may make a new one."""
    array = describe_any(cx, value)
    if array.is_column and array.dtype.type in ELEMENTS:  # a real one shows whether it is aligned
        cx.hints.set(cx.real(value), [Made(kind_for(array.dtype, array.rank))])
        array = describe_any(cx, value)
    return with_usual_dtype(array)


def with_usual_dtype(array: Array) -> Array:
    if array.has_other_dtype:
        raise Opaque("a NumPy operation on an array with a dtype object of its own")
    return array


def describe_any(cx: Interpreter, value: Value) -> Array:
    """Describe an array of which only the elements, views or sizes are wanted."""
    narrowed = cx.narrow(value)
    if not ndarrays.is_array(cx, narrowed):
        raise Opaque(f"a NumPy operation on {getattr(narrowed, 'kind', 'this')}")
    array = _describe(cx, narrowed)
    if array.rank > MOST_AXES:
        raise Opaque(f"an array of {array.dtype} with {array.rank} axes")
    return array


def field_of(dtype: Any, name: str) -> tuple[DType, int]:
    """Give the dtype and the offset of a field of records."""
    part, offset = (dtype.fields or {}).get(name, (dtype, -1))
    if offset < 0 or not part.itemsize:
        raise Opaque("a field of this type")
    return part, offset


def _describe(cx: Interpreter, value: Value) -> Array:
    if isinstance(value, ValueNode):
        element, rank = value.kind.detail
        return Array(value, element.detail, _sizes_of(cx, value, rank), element is not ELEMENTS.get(element.cls))
    form, detail, fields = cx.state.shapes[value]
    if form is forms.SMALL_ARRAY:
        return Array(value, np.dtype(np.float64), (cx.const(detail.length),))
    if form is forms.INTEGERS:
        return Array(value, np.dtype(np.intp), (cx.const(len(fields)),))
    parent = describe_any(cx, fields[0])
    if not detail.suits(parent.rank):  # a join has mixed it with views of other things
        raise Opaque("this view")
    if isinstance(detail, Column):
        return parent._replace(value=value, dtype=field_of(parent.dtype, detail.name)[0], is_column=True)
    if isinstance(detail, Transpose):
        return parent._replace(value=value, sizes=tuple(parent.sizes[axis] for axis in detail.axes))
    if isinstance(detail, Reshape):
        return parent._replace(value=value, sizes=tuple(map(cx.node, fields[1:])))
    rest, sizes = list(parent.sizes), []
    for entry, at in detail.entries(fields[1:]):
        size = cx.const(1) if entry == NEW_AXIS else rest.pop(0)
        if entry != AT:
            sizes.append(size if entry in (NEW_AXIS, WHOLE) else _slice_length(cx, size, at))
    return parent._replace(value=value, sizes=(*sizes, *rest))


def _sizes_of(cx: Interpreter, node: ValueNode, rank: int) -> Sizes:
    if not node.op.fuses:
        return tuple(size_of(cx, node, axis) for axis in range(rank))
    step, sizes = node.attr, node.args[len(node.attr.inputs) :]
    if node.op is array_ops.MAP:
        return sizes
    return (*sizes[: step.axes.start], *[cx.const(1)] * (len(step.axes) * step.keepdims), *sizes[step.axes.stop :])


def real(cx: Interpreter, array: Array) -> ValueNode:
    return cx.view_of(cx.real(array.value))


# Places.


def layout(cx: Interpreter, array: Array) -> Layout:
    """Return the array's owner, address and strides. The indexes of a view are checked here."""
    shape = cx.shape(array.value, forms.VIEW)
    if shape is None:
        node = real(cx, array)
        strides = tuple(cx.emit(ops.ARRAY_STRIDE, node, attr=axis) for axis in range(array.rank))
        return Layout(node, cx.emit(ops.ARRAY_DATA, node), strides)
    parent = describe_any(cx, shape.fields[0])
    root, address, outer = layout(cx, parent)
    if isinstance(shape.detail, Column):
        return Layout(root, cx.emit(array_ops.PART, address, attr=field_of(parent.dtype, shape.detail.name)[1]), outer)
    if isinstance(shape.detail, Transpose):
        return Layout(root, address, tuple(outer[axis] for axis in shape.detail.axes))
    if isinstance(shape.detail, Reshape):
        width = cx.const(array.dtype.itemsize)
        return Layout(root, address, tuple(product(cx, (width, *array.sizes[n + 1 :])) for n in range(array.rank)))
    axis, kept = 0, []
    for entry, at in shape.detail.entries(shape.fields[1:]):
        if entry == NEW_AXIS:
            kept.append(cx.const(0))
            continue
        size, stride = parent.sizes[axis], outer[axis]
        if entry == AT:
            address = cx.emit(ops.BUFFER_INDEX, address, cx.node(at), size, stride)
        elif entry == WHOLE:
            kept.append(stride)
        else:
            bounds = _slice_bounds(cx, at)
            address = cx.emit(array_ops.OFFSET, address, cx.emit(array_ops.SLICE_START, size, *bounds), stride)
            kept.append(cx.emit(ops.INT_OPS["mul"], stride, bounds[2]) if entry[2] else stride)
        axis += 1
    return Layout(root, address, (*kept, *outer[axis:]))


def address(cx: Interpreter, array: Array, at: list[ValueNode]) -> ValueNode:
    """Give that of an element, and check its indexes."""
    _, found, strides = layout(cx, array)
    for index, size, stride in zip(at, array.sizes, strides, strict=True):
        found = cx.emit(ops.BUFFER_INDEX, found, index, size, stride)
    return found


def operand(cx: Interpreter, array: Array, shifts: Sizes = ()) -> ValueNode:
    """The array as a kernel reads it: a view need not be built."""
    if not shifts and cx.shape(array.value, forms.VIEW) is None:
        return real(cx, array)
    root, address, strides = layout(cx, array)
    return cx.emit(array_ops.WINDOW, root, address, *array.sizes, *strides, *shifts)


def root_of(cx: Interpreter, array: Array) -> ValueNode:
    return layout(cx, array).root


def require_apart(cx: Interpreter, a: Array, b: Array) -> None:
    """Guard that the arrays to whose memory these belong do not overlap."""
    if cx.failed(array_ops.APART):
        raise Opaque("an operation on arrays that may overlap")
    cx.emit(array_ops.APART, root_of(cx, a), root_of(cx, b))


def _depth(cx: Interpreter, value: Value) -> int:
    shape = cx.shape(value, forms.VIEW)
    return 0 if shape is None else 1 + _depth(cx, shape.fields[0])


def view(cx: Interpreter, parent: Array, recipe: Recipe, *at: ValueNode) -> Value:
    """A virtual view, whose indexes have been checked."""
    is_deep = _depth(cx, parent.value) >= _DEEPEST_VIEW
    made = cx.virtual(forms.VIEW, recipe, cx.real(parent.value) if is_deep else parent.value, *at)
    layout(cx, describe_any(cx, made))
    return made


def is_transposed(cx: Interpreter, value: Value) -> bool:
    """Guess whether the array is in another order than C's."""
    if (shape := cx.shape(value, forms.VIEW)) is None:
        examples = cx.hints.live(value) if isinstance(value, ValueNode) else []
        return any(type(each) is np.ndarray and not each.flags.c_contiguous for each in examples)
    turns = isinstance(shape.detail, Transpose) and [*shape.detail.axes] != sorted(shape.detail.axes)
    return turns != is_transposed(cx, cx.view(shape.fields[0]))


def has_gaps_between_rows(cx: Interpreter, value: Value) -> bool:
    """Guess whether the array's axes cannot be taken as one."""
    if (shape := cx.shape(value, forms.VIEW)) is not None:
        cuts = [entry for entry in getattr(shape.detail, "pattern", ()) if type(entry) is tuple]
        return any(start or stop for start, stop, _ in cuts[1:])
    examples = cx.hints.live(value) if isinstance(value, ValueNode) else []
    return any(type(each) is np.ndarray and not _is_one_run(each) for each in examples)


def _is_one_run(array: Any) -> bool:
    axes = sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True) if size > 1)
    return all(stride * size == outer for (stride, size), (outer, _) in itertools.pairwise(axes))


def may_reshape(cx: Interpreter, array: Array) -> bool:
    if cx.avoids(array_ops.DENSE) or cx.failed(array_ops.DENSE) or cx.failed(SAME_SIZE):
        return False
    return array.rank > 0 and not (array.has_other_dtype or is_transposed(cx, array.value))


def reshaped(cx: Interpreter, array: Array, sizes: Sizes) -> Value | None:
    """Give a virtual view with these sizes, of which one may be the constant -1; None if NumPy has to reshape."""
    given = [size for size in sizes if size is not cx.const(-1)]
    examples = examples_of(cx, (*array.sizes, *given))
    if not (may_reshape(cx, array) and 0 < len(sizes) <= min(len(given) + 1, MOST_AXES)):
        return None
    if any(example is not None and example < 1 for example in examples):
        return None
    # The stride of an axis of size 1 counts only if the shape stays, since NumPy then keeps the strides.
    axes = zip(array.sizes, layout(cx, array).strides, strict=True)
    counted = [axis for axis in axes if axis[0] is not cx.const(1) or len(sizes) == array.rank]
    cx.emit(array_ops.DENSE, *(axis[part] for part in (0, 1) for axis in counted), attr=array.dtype.itemsize)
    for size in given:
        cx.emit(array_ops.DENSE, size, cx.const(1), attr=1)  # which says that it is positive
    total, known = product(cx, array.sizes), product(cx, tuple(given))
    if len(given) < len(sizes):
        rest = cx.node(numbers.binary(cx, "//", total, known)) if given else total
        if (whole := example_of(cx, total)) and (part := example_of(cx, known)):
            cx.hints.set(rest, [whole // part])
        sizes = tuple(rest if size is cx.const(-1) else size for size in sizes)
    require_same(cx, product(cx, sizes), total)
    return view(cx, array, Reshape(len(sizes)), *sizes)


def viewed(cx: Interpreter, array: Value) -> Value:
    """A view of the whole of a new array, for the functions of NumPy whose result is one."""
    return view(cx, describe(cx, array), Index((WHOLE,)))


@virtuals.builder(forms.VIEW)
def _build_view(cx: Builder, shape: Shape[Recipe], fields: list[ValueNode]) -> ValueNode:
    parent, recipe = cx.view_of(fields[0]), shape.detail
    pattern = recipe.pattern if isinstance(recipe, Index) else ()
    function: Any
    if isinstance(recipe, Column):
        return cx.emit(
            ops.CALL_CONSTANT, parent, cx.const(recipe.name), attr=operator.getitem, kind=kinds.exact(np.ndarray)
        )
    if isinstance(recipe, Transpose):
        function, key = np.ndarray.transpose, cx.const(recipe.axes)
    elif isinstance(recipe, Reshape):
        function, key = np.ndarray.reshape, cx.emit(ops.TUPLE_NEW, *fields[1:])
    else:
        keys = [_key(cx, at) for _, at in recipe.entries(fields[1:])]
        function, key = operator.getitem, keys[0] if len(keys) == 1 else cx.emit(ops.TUPLE_NEW, *keys)
    if parent.kind.test != "ndarray":  # a join has forgotten what it is
        return cx.emit(ops.CALL_CONSTANT, parent, key, attr=function, kind=kinds.exact(np.ndarray))
    element, rank = parent.kind.detail
    rank = recipe.rank if isinstance(recipe, Reshape) else rank + pattern.count(NEW_AXIS) - pattern.count(AT)
    node = cx.emit(ops.CALL_CONSTANT, parent, key, attr=function, kind=array_kind(element, rank))
    guess = [1 if entry == NEW_AXIS else None for entry in pattern if entry != AT]
    if isinstance(recipe, Reshape):
        guess = [example_of(cx, size) for size in fields[1:]]
    return hint_shape(cx, node, guess + [None] * (rank - len(guess)))


def _key(cx: Builder, at: Any) -> ValueNode:
    if type(at) is not tuple:
        return at or cx.none
    if all(bound is None or bound.is_const for bound in at):
        return cx.const(slice(*(bound and bound.attr for bound in at)))
    return cx.real(cx.virtual(forms.SLICE, None, *(bound or cx.none for bound in at)))
