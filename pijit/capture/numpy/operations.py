"""What instructions do with arrays and scalars. Importing this module registers that, and the rules for functions."""

from pijit.arrays.originals import np
from pijit.arrays.views import AT, Index
from pijit.capture.numpy import (
    complexes,
    draws,
    dtypes,
    elementwise,
    eliding,
    flat,
    foreign,
    functions,  # noqa: F401
    indexing,
    items,
    routines,
    scalars,
    shapes,
    times,
)
from pijit.capture.objects import adopting, conversions, ndarrays, numbers, virtuals
from pijit.capture.objects.ndarrays import is_array
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython.iterators import ITEM_ITERATOR
from pijit.graph.kinds import COMPLEX
from pijit.graph.nodes import Value, ValueNode


class _Operations:
    get, put = staticmethod(indexing.get), staticmethod(indexing.put)
    get_other, put_other = staticmethod(indexing.get_other), staticmethod(indexing.put_other)
    sole = staticmethod(items.sole)
    step_flat = staticmethod(flat.step)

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
        if name != "__len__" and (found := indexing.geometry_of_map(cx, owner, name)) is not None:
            return found
        found = (
            indexing.flag(cx, owner, name) or dtypes.attribute(cx, owner, name) or complexes.attribute(cx, owner, name)
        )
        return found or flat.attribute(cx, owner, name) or draws.method(cx, owner, name)

    def operate_on_others(self, cx: Interpreter, symbol: str, a: Value, b: Value | None) -> Value | None:
        if b is None:
            if times.is_time(cx, a):
                return times.unary(cx, symbol, a)
            return complexes.unary(cx, symbol, a) if complexes.is_complex(cx, a) else None
        if times.is_time(cx, a) or times.is_time(cx, b):
            return times.binary(cx, symbol, a, b)
        pair = numbers.kind_of(cx, a), numbers.kind_of(cx, b)
        if pair == (COMPLEX, scalars.FLOAT64) and symbol in ("+", "-", "*", "/"):  # Python takes that for a float
            return numbers.binary(cx, symbol, a, conversions.plain(cx, cx.node(b)))
        if complexes.is_complex(cx, a) or complexes.is_complex(cx, b) or pair == (scalars.FLOAT64, COMPLEX):
            return complexes.binary(cx, symbol, a, b)
        return dtypes.equality(cx, symbol, a, b)

    def length_of_other(self, cx: Interpreter, value: Value) -> Value | None:
        return indexing.geometry_of_map(cx, value, "__len__")

    def is_flat(self, cx: Interpreter, value: Value) -> bool:
        return virtuals.class_of(cx, value) is np.flatiter


ndarrays.numpy = _Operations()
adopting.INDEXED[ITEM_ITERATOR] = np.ndarray
