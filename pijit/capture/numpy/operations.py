"""What instructions do with arrays and scalars. Importing this module registers that, and the rules for functions."""

from pijit.arrays.originals import np
from pijit.arrays.views import AT, Index
from pijit.capture.numpy import (
    draws,
    dtypes,
    elementwise,
    eliding,
    foreign,
    functions,  # noqa: F401
    indexing,
    routines,
    scalars,
    shapes,
)
from pijit.capture.objects import adopting, ndarrays
from pijit.capture.objects.ndarrays import is_array
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython.iterators import ITEM_ITERATOR
from pijit.graph.nodes import Value, ValueNode


class _Operations:
    get, put = staticmethod(indexing.get), staticmethod(indexing.put)

    def binary(self, cx: Interpreter, symbol: str, a: Value, b: Value, in_place: bool) -> Outcome:
        if not (is_array(cx, a) or is_array(cx, b)):
            return scalars.binary(cx, symbol, cx.node(a), cx.node(b))
        in_place = in_place and is_array(cx, a)
        if symbol != "@":
            result = elementwise.operate(cx, symbol, a, b)
            target = a if in_place else eliding.spare_for(cx, symbol, a, b, result)
            return result if target is None else elementwise.store_result(cx, target, result)
        if in_place:
            raise Opaque("@= of arrays")
        return routines.matrix_product(cx, np.matmul, a, b)

    def compare(self, cx: Interpreter, symbol: str, a: Value, b: Value) -> Value:
        if is_array(cx, a) or is_array(cx, b):
            return elementwise.operate(cx, symbol, a, b)
        return scalars.compare(cx, symbol, cx.node(a), cx.node(b))

    def unary(self, cx: Interpreter, symbol: str, value: Value) -> Value:
        if is_array(cx, value):
            return elementwise.apply(cx, elementwise.UNARY[symbol], value)
        return scalars.unary(cx, symbol, cx.node(value))

    def sizes(self, cx: Interpreter, array: Value) -> shapes.Sizes:
        return shapes.describe_any(cx, array).sizes

    def row(self, cx: Interpreter, array: Value, index: ValueNode) -> Value:
        return indexing.at_indexes(cx, shapes.describe_any(cx, array), Index((AT,)), [index])

    def call_of_loop(self, cx: Interpreter, callee: object, args: list[Value]) -> list[Value] | None:
        try:
            return foreign.call_of_loop(cx, callee, args)
        except Opaque:
            return None

    def attribute(self, cx: Interpreter, owner: Value, name: str) -> Value | None:
        if is_array(cx, owner):
            return indexing.attribute(cx, owner, name)
        return dtypes.attribute(cx, owner, name) or draws.method(cx, owner, name)

    def compare_others(self, cx: Interpreter, symbol: str, a: Value, b: Value) -> Value | None:
        return dtypes.equality(cx, symbol, a, b)


ndarrays.numpy = _Operations()
adopting.INDEXED[ITEM_ITERATOR] = np.ndarray
