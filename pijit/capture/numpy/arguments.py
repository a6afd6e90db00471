"""The arguments that NumPy's functions take, as far as capture understands them."""

from collections.abc import Sequence
from typing import TypeVar

from pijit.arrays.kinds import ELEMENTS
from pijit.arrays.originals import np
from pijit.arrays.steps import DType
from pijit.capture.numpy.shapes import Sizes
from pijit.capture.objects import numbers, sequences
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Value, ValueNode

T = TypeVar("T")


def is_absent(cx: Interpreter, value: Value | None) -> bool:
    return value is None or cx.narrow(value) is cx.none


def integer(cx: Interpreter, value: Value) -> ValueNode:
    if numbers.kind_of(cx, cx.narrow(value, kinds.INT)) is kinds.BOOL:
        raise Opaque("a bool in the place of an integer")
    return numbers.as_int(cx, value)


def items(cx: Interpreter, value: Value) -> tuple[Value, ...]:
    """Return the items of a tuple or list whose length is known or steady. Anything else is the only item."""
    narrowed = cx.narrow(value, kinds.INT)
    if isinstance(narrowed, ValueNode) and narrowed.kind in (kinds.TUPLE, kinds.LIST) and not narrowed.is_const:
        if (found := sequences.steady_items(cx, narrowed, narrowed.kind.cls)) is None:
            raise Opaque("a sequence of unknown length")
        return found
    known = sequences.known_items(cx, narrowed)
    return (narrowed,) if known is None else known


def sizes(cx: Interpreter, value: Value) -> Sizes:
    found = tuple(integer(cx, item) for item in items(cx, value))
    for size in found:
        cx.guard(numbers.compare(cx, ">=", size, cx.const(0)))
    return found


def steady(cx: Interpreter, value: Value, cls: type[T]) -> T:
    """An int or bool that decides the form of the result. One that is no constant is guarded to stay as it is."""
    node = cx.node(value)
    example = next((found for found in cx.hints.of(cx.real(value)) if type(found) is cls), None)
    if node.kind.cls is not cls or example is None or (cx.failed(ops.GUARD) and not node.is_const):
        raise Opaque(f"an argument that is not a steady {cls.__name__}")
    cx.guard(numbers.compare(cx, "==", node, cx.const(example)))
    return example


def axis(cx: Interpreter, value: Value, rank: int) -> int:
    found = steady(cx, value, int)
    if not -rank <= found < rank:
        raise Opaque(f"axis {found} of a value that is taken to have {rank} {'axis' if rank == 1 else 'axes'}")
    return found % rank


def axes(cx: Interpreter, value: Value | None, rank: int) -> Sequence[int]:
    """Return the axes of a reduction, as a range if they are neighbours."""
    if value is None or is_absent(cx, value):
        found = list(range(rank))
    elif cx.shape(value, forms.LIST) or getattr(cx.narrow(value), "kind", None) is kinds.LIST:
        found = []
    else:
        found = sorted(axis(cx, item, rank) for item in items(cx, value))
    if not found or len(set(found)) < len(found):
        raise Opaque("a reduction over these axes")
    return range(found[0], found[-1] + 1) if found[-1] - found[0] < len(found) else tuple(found)


def text(cx: Interpreter, value: Value) -> str:
    return str(builtins.constant(cx, value, str))


def flag(cx: Interpreter, value: Value | None, default: bool = False) -> bool:
    return default if value is None else steady(cx, value, bool)


def dtype(cx: Interpreter, value: Value | None) -> DType | None:
    if value is None or is_absent(cx, value):
        return None
    node = cx.node(value)
    given = node.attr if node.is_const else None
    if given is None and isinstance(example := next(iter(cx.hints.of(node)), None), np.dtype):
        given = np.dtype(example.type)
        cx.guard(cx.emit(ops.IS, node, cx.const(given)))
    for found in map(np.dtype, ELEMENTS):
        python = {"bool": bool, "int64": int, "float64": float, "complex128": complex}.get(found.name)
        if given is not None and (given is found or given is found.type or given is python):
            return found
        if type(given) is str and given in (found.name, found.char, found.str[1:]):
            return found
    raise Opaque("this dtype")
