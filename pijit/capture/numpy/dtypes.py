"""What code asks of the usual dtypes and of scalars. Capture knows the answers, so they become constants."""

from typing import Any

from numpy._core import multiarray

from pijit.arrays.kinds import ELEMENTS
from pijit.arrays.originals import is_numpys, np
from pijit.arrays.steps import DType
from pijit.capture.numpy import arguments, scalars, shapes
from pijit.capture.numpy.functions.registry import rule
from pijit.capture.numpy.shapes import Family
from pijit.capture.objects import conversions, ndarrays, numbers
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.graph import kinds
from pijit.graph.nodes import Value, ValueNode

_FIXED = frozenset("type kind char itemsize num names fields subdtype hasobject isnative shape ndim base".split())
_OF_SCALARS = frozenset("dtype shape ndim size itemsize".split())
_COMPARABLE = (bool, int, float, complex, object, np.object_, np.float16, np.longdouble, *ELEMENTS)


def _usual(value: Value) -> DType | None:
    is_dtype = isinstance(value, ValueNode) and value.is_const and value.kind.test == "identity"
    return value.attr if is_dtype and issubclass(type(value.attr), np.dtype) else None  # type: ignore[union-attr]


def attribute(cx: Interpreter, owner: Value, name: str) -> Value | None:
    if (dtype := _usual(owner)) is not None and name in _FIXED:
        return cx.const(getattr(dtype, name))
    if not (isinstance(owner, ValueNode) and conversions.is_scalar(owner)):
        return None
    if name in ("real", "imag"):
        return owner if name == "real" else scalars.typed(cx, cx.const(owner.kind.cls(0).item()), owner.kind)
    return cx.const(getattr(owner.kind.cls(0), name)) if name in _OF_SCALARS else None


def equality(cx: Interpreter, symbol: str, a: Value, b: Value) -> Value | None:
    """Compare a dtype with another, or with a class."""
    if symbol not in ("==", "!=") or (dtype := _usual(a)) is None or not (isinstance(b, ValueNode) and b.is_const):
        return None
    if _usual(b) is None and not any(b.attr is cls for cls in _COMPARABLE):
        return None
    return cx.const((dtype == b.attr) == (symbol == "=="))


def _promoted(cx: Interpreter, value: Value) -> Any:
    """What stands for an argument of `result_type`."""
    narrowed = cx.narrow(value)
    if ndarrays.is_array(cx, narrowed):
        return shapes.describe(cx, narrowed).dtype
    kind = numbers.kind_of(cx, narrowed)
    is_number = kind in (kinds.BOOL, kinds.INT, kinds.FLOAT, kinds.COMPLEX) or kind.test == "scalar"
    return kind.cls(1) if is_number else _named(cx, value)


def _named(cx: Interpreter, value: Value) -> DType:
    dtype = arguments.dtype(cx, value)
    return np.dtype(float) if dtype is None else dtype


@builtins.rule(np.result_type)
def _result_type(cx: Interpreter, first: Value, /, *others: Value) -> Value:
    return cx.const(np.result_type(*(_promoted(cx, value) for value in (first, *others))))


@builtins.rule(np.promote_types)
def _promote_types(cx: Interpreter, a: Value, b: Value, /) -> Value | None:
    if arguments.is_absent(cx, a) or arguments.is_absent(cx, b):
        return None
    return cx.const(np.promote_types(_named(cx, a), _named(cx, b)))


@rule(Family.FUNCTIONS, np.issubdtype)
def _issubdtype(cx: Interpreter, a: Value, b: Value, /) -> Value | None:
    given = [cx.node(value) for value in (a, b)]
    classes = [node.attr if node.is_const and is_numpys(node.attr) else _named(cx, node).type for node in given]
    is_valid = all(isinstance(cls, type) and issubclass(cls, np.generic) for cls in classes)
    return cx.const(issubclass(classes[0], classes[1])) if is_valid else None


builtins.rule(np.dtype)(lambda cx, dtype, /: cx.const(_named(cx, dtype)))


@builtins.rule(vars(multiarray)["normalize_axis_index"])
def _normalize_axis_index(cx: Interpreter, axis: Value, ndim: Value, msg_prefix: Value | None = None) -> Value:
    return cx.const(arguments.axis(cx, axis, arguments.steady(cx, ndim, int)))
