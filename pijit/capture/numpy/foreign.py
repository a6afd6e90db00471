"""The ufuncs of other libraries, such as `scipy.special`, on single numbers and on arrays of `float64`.

Their inner loops may warn or raise, so they are called out. But NumPy's search for the loop, and its arrays, take ten
times as long as most of those loops, and can be left out.
"""

from typing import Any

from pijit.arrays import abi
from pijit.arrays.kinds import array_kind
from pijit.arrays.originals import np
from pijit.arrays.steps import MOST_AXES
from pijit.capture.numpy import scalars, shapes
from pijit.capture.objects import conversions, ndarrays, numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import operator
from pijit.graph import array_ops
from pijit.graph.kinds import FLOAT, INT, SCALARS
from pijit.graph.nodes import Value, ValueNode

_DOUBLE = np.dtype(np.float64)
_GIVEN_AS: dict[object, Any] = {FLOAT: float, INT: int, scalars.FLOAT64: _DOUBLE, SCALARS[np.int64]: np.dtype(np.int64)}
_GIVEN_AS |= {array_kind(scalars.FLOAT64, rank): _DOUBLE for rank in range(1, MOST_AXES + 1)}


def _takes_doubles(ufunc: np.ufunc, nodes: list[ValueNode]) -> bool:
    doubles = (_DOUBLE,) * ufunc.nargs
    has_integer = any(node.kind in (INT, SCALARS[np.int64]) for node in nodes)
    if has_integer and not set("".join(ufunc.types)) <= set("fdgFDG->"):  # an integer may choose a loop of its own
        return False
    try:
        resolved = ufunc.resolve_dtypes((*(_GIVEN_AS[node.kind] for node in nodes), None))
    except TypeError:
        return False
    return resolved == doubles and abi.loop_index(ufunc, doubles) is not None


def _is_likely_suited(cx: Interpreter, value: Value) -> bool:
    if not isinstance(value, ValueNode):
        return ndarrays.is_array(cx, cx.view(value))
    seen = cx.seen_kinds(value)
    return 0 < len(seen) <= 2 and all(kind in _GIVEN_AS for kind in seen)


def call_of_loop(cx: Interpreter, ufunc: Any, args: list[Value]) -> list[Value] | None:
    """Give the callee and the arguments of a quicker call out, whose result is of `float64`."""
    if type(ufunc) is not np.ufunc or ufunc.signature is not None or (ufunc.nin, ufunc.nout) != (len(args), 1):
        return None
    if len(args) > abi.MOST_LOOP_INPUTS or not all(_is_likely_suited(cx, arg) for arg in args):
        return None
    shapes.allow(cx, shapes.Family.OPERATORS)
    nodes = [cx.node(arg) for arg in args]
    if not all(node.kind in _GIVEN_AS for node in nodes) or not _takes_doubles(ufunc, nodes):
        return None
    reals = [
        cx.real(arg)
        if node.kind is FLOAT or node.kind.test == "ndarray"
        else numbers.as_float(cx, conversions.plain(cx, node))
        for arg, node in zip(args, nodes, strict=True)
    ]
    return [cx.emit(array_ops.LOOP_CALLER, attr=operator.call), cx.const(ufunc), *reals]
