"""Calls of NumPy's own C functions, for what a kernel would do no better."""

from collections.abc import Mapping, Sequence
from typing import Any

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.arrays.steps import Product, Routine
from pijit.capture.numpy import shapes
from pijit.capture.numpy.shapes import Array
from pijit.capture.objects import ndarrays, numbers, sequences, virtuals
from pijit.capture.walker.hints import Made, kind_of_example
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import array_ops, kinds, ops
from pijit.graph.nodes import Value, ValueNode


def sample(array: Array) -> Any:
    """An array of the same dtype and rank with one element, from which NumPy itself tells us a result's kind."""
    return np.zeros((1,) * array.rank, array.dtype)


def nested_sample(cx: Interpreter, value: Value) -> Any:
    """Return a sample of a number, an array or a list of them.

    It makes sure that converting the value runs no user code.
    """
    narrowed = cx.narrow(value)
    if ndarrays.is_array(cx, narrowed):
        return sample(shapes.describe(cx, narrowed))
    if (items := sequences.known_items(cx, narrowed)) is not None and virtuals.class_of(cx, narrowed) in (list, tuple):
        return [nested_sample(cx, item) for item in items]
    kind = numbers.kind_of(cx, narrowed)
    if kind in (kinds.BOOL, kinds.INT, kinds.FLOAT, kinds.COMPLEX) or kind.test == "scalar":
        return kind.cls(0)
    if virtuals.class_of(cx, narrowed) is np.complex128:
        return np.complex128(0)
    if kind not in (kinds.LIST, kinds.TUPLE):
        raise Opaque(f"making an array of {kind}")
    node = cx.node(narrowed)
    item_kinds = set(map(kind_of_example, cx.hints.items(node)))
    if len(item_kinds) != 1 or cx.failed(array_ops.ALL_OF_KIND):
        raise Opaque("making an array of such a list")
    (kind,) = item_kinds
    if not (kind in (kinds.INT, kinds.FLOAT) or kind.test in ("scalar", "ndarray")):
        raise Opaque(f"making an array of a list of {kind}")
    if kind.test == "ndarray" and kind.detail[0].test in ("record", "time"):
        raise Opaque(f"making an array of a list of {kind}")
    cx.emit(array_ops.ALL_OF_KIND, node, attr=kind)
    return [np.zeros((1,) * kind.detail[1], kind.detail[0].detail) if kind.test == "ndarray" else kind.cls(0)]


def tried(function: Any, *samples: Any, **named: Any) -> Any:
    try:
        return function(*samples, **named)
    except (TypeError, ValueError, IndexError):
        raise Opaque(f"{function.__name__} with such arguments") from None


def call(
    cx: Interpreter,
    function: Any,
    args: Sequence[Value],
    like: Any,
    may_warn: bool = False,
    shape: Sequence[int | None] = (),
    named: Mapping[str, Value] | None = None,
    is_view: bool = False,
) -> ValueNode:
    """Emit a call of NumPy's C code. The result is of the same kind as `like`. `shape` is a guess at its sizes."""
    kind = kinds.kind_of(like)
    if kind.test == "ndarray":
        shapes.kind_for(like.dtype, like.ndim)
    args = [*args, *(named or {}).values()]
    routine = Routine(shapes.setting(cx), function, len(args), may_warn, keywords=tuple(named or ()), is_view=is_view)
    node = shapes.emit(cx, array_ops.CALL, [cx.view_of(cx.real(arg)) for arg in args], routine, None)
    result = cx.emit(ops.GUARD_KIND, node, attr=kind, kind=kind)
    cx.state.known[node] = result
    if not kind.unboxed:
        result.viewed = node
    if type(like) is tuple and like:
        parts = [[Made(kinds.kind_of(part))] for part in like]
        cx.hints.set(result, [Made(kind, {**dict(enumerate(parts)), -1: parts[-1]})])
    return shapes.hint_shape(cx, result, shape) if kind.test == "ndarray" else result


def store(cx: Interpreter, function: Any, args: Sequence[Value]) -> None:
    """Emit a call of NumPy's C code that writes. It must check everything before it does, and never warn."""
    routine = Routine(shapes.setting(cx), function, len(args), False)
    shapes.emit(cx, array_ops.CALL_STORE, [cx.view_of(cx.real(arg)) for arg in args], routine, kinds.NONE)


def fill(cx: Interpreter, function: Any, args: Sequence[Value], named: Mapping[str, Value]) -> None:
    """Emit a call that writes its `out`, and may fail after that. It must do no harm to repeat it."""
    given = [cx.view_of(cx.real(arg)) for arg in (*args, *named.values())]
    routine = Routine(shapes.setting(cx), function, len(given), True, keywords=tuple(named))
    shapes.emit(cx, array_ops.CALL_STORE, given, routine, None)


def _may_multiply_directly(cx: Interpreter, function: Any, a: Array, b: Array) -> bool:
    """`dot` agrees with `matmul` only on arrays without gaps, and on matrices only if no axis has a single element."""
    is_complex_matrix = a.dtype.kind == "c" and function is np.matmul and 2 in (a.rank, b.rank)
    if a.dtype != b.dtype or not (a.dtype.kind == "f" or is_complex_matrix) or {a.rank, b.rank} - {1, 2}:
        return False
    if function is np.matmul:
        return True
    sizes = [size for array in (a, b) if array.rank == 2 for size in array.sizes]
    is_open = cx.failed(ops.GUARD) or any((shapes.example_of(cx, size) or 2) < 2 for size in sizes)
    if cx.failed(array_ops.SAME_SIZE):
        return False
    is_wide = cx.const(True)
    for size in sizes:
        is_wide = cx.node(numbers.binary(cx, "&", is_wide, numbers.compare(cx, ">", size, cx.const(1))))
    if is_open and not cx.choose(is_wide):
        return False
    cx.guard(is_wide)
    for array in (a, b):
        step = cx.const(a.dtype.itemsize)
        axes = [*zip(array.sizes, shapes.layout(cx, array).strides, strict=True)]
        for size, stride in axes if shapes.is_transposed(cx, array.value) else axes[::-1]:
            shapes.require_same(cx, stride, step)
            step = shapes.product(cx, (size, step))
    return True


def matrix_product(cx: Interpreter, function: Any, left: Value, right: Value) -> ValueNode:
    shapes.allow(cx, shapes.Family.OPERATORS)
    a, b = shapes.describe(cx, left), shapes.describe(cx, right)
    like = tried(function, sample(a), sample(b))
    outer = (*a.sizes[:-1], *b.sizes[1:]) if max(a.rank, b.rank) <= 2 else ()
    guess = shapes.examples_of(cx, outer)
    if not _may_multiply_directly(cx, function, a, b):
        return call(cx, function, [left, right], like, True, guess)
    loop = abi.loop_index(np.matmul, (a.dtype,) * 3)
    assert loop is not None
    product = Product(shapes.setting(cx), a.dtype, (a.rank, b.rank), loop, function)
    done = shapes.emit(cx, array_ops.PRODUCT, [shapes.operand(cx, a), shapes.operand(cx, b)], product, None)
    if not outer:
        return cx.emit(array_ops.RESULT, done, attr=(0, a.dtype), kind=kinds.kind_of(like))
    return shapes.hint_shape(cx, cx.emit(array_ops.PRODUCT_OUTPUT, done, kind=kinds.kind_of(like)), guess)
