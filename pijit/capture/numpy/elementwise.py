"""Ufuncs, operators, casts and stores, under NumPy 2 promotion."""

from collections.abc import Sequence
from typing import Any, TypeGuard

from pijit.arrays import abi, errors, failures
from pijit.arrays.originals import np
from pijit.arrays.steps import CALL_WORK, Axis, Basic, DType, Function, Input, Loop, Map, Store
from pijit.capture import standins
from pijit.capture.numpy import complexes, items, scalars, shapes, small
from pijit.capture.numpy.shapes import Array, Family, Sizes
from pijit.capture.objects import conversions, ndarrays, numbers
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.graph import array_ops, ops
from pijit.graph.kinds import BOOL, COMPLEX, FLOAT, INT
from pijit.graph.nodes import Value, ValueNode

Operand = Array | ValueNode  # or a number

BINARY: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.true_divide, "//": np.floor_divide}
BINARY |= {"%": np.remainder, "**": np.power, "<<": np.left_shift, ">>": np.right_shift}
BINARY |= {"&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor}
BINARY |= {
    "<": np.less,
    "<=": np.less_equal,
    "==": np.equal,
    "!=": np.not_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
UNARY: dict[str, Any] = {"-": np.negative, "+": np.positive, "~": np.invert, "abs": np.absolute}

BOOL_TYPE, INT64, FLOAT64, COMPLEX128 = map(np.dtype, "?ldD")
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
_WITH_SCALAR_PATHS = (np.power, abi.CLIP)  # their loops take another way when a later operand does not move
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.true_divide)
# These give the same for a float as for an array with no axes, which would need a kernel.
_ALWAYS_ALIKE = (*_ARITHMETIC, *map(BINARY.get, numbers.RELATIONS), np.floor, np.ceil, np.isnan, np.absolute, np.sqrt)
_BY_BITS: dict[Any, np.ufunc] = {np.remainder: np.bitwise_and, np.floor_divide: np.right_shift}
_CLASSES: dict[Any, Any] = {np.isnan: ("!=", None), np.isinf: ("==", np.inf), np.isfinite: ("<", np.inf)}
_SPECIAL_EXPONENTS = (-1.0, 0.0, 0.5, 1.0, 2.0)  # for which `**` may not be np.power


def operand(cx: Interpreter, value: Value) -> Operand:
    narrowed = cx.narrow(value)
    if ndarrays.is_array(cx, narrowed):
        return shapes.describe(cx, narrowed)
    if complexes.is_complex(cx, narrowed):
        return cx.emit(ops.RETYPE, complexes.plain(cx, narrowed), kind=COMPLEX)
    if conversions.is_scalar(narrowed) or numbers.kind_of(cx, narrowed) in (BOOL, INT, FLOAT, COMPLEX):
        return cx.node(narrowed)
    raise Opaque(f"a NumPy operation on {getattr(narrowed, 'kind', 'this')}")


def _sample(given: Operand) -> Any:
    """What stands for it in `np.result_type`: a Python number adapts to the other operands."""
    if isinstance(given, Array):
        return given.dtype
    if given.kind is COMPLEX and given.op is ops.RETYPE:  # so `operand` marks a `complex128`
        return COMPLEX128
    return given.kind.detail if conversions.is_scalar(given) else BOOL_TYPE if given.kind is BOOL else given.kind.cls(1)


def _number(cx: Interpreter, node: ValueNode, wanted: DType) -> tuple[ValueNode, DType]:
    """A number as one of Python's, with the value that it has as a `wanted`, or will have once it is rounded."""
    if node.kind is COMPLEX:
        if wanted.kind != "c":
            raise Opaque(f"a complex number as {wanted}")
        return node, COMPLEX128
    if wanted.kind in "biu":
        return conversions.convert(cx, node, wanted), BOOL_TYPE if wanted.kind == "b" else INT64
    is_single = wanted.char in "fF"
    value = conversions.plain(cx, node)
    if is_single and value.kind is INT:  # past 53 bits it would be rounded twice
        value = cx.emit(ops.INT_TO_EXACT_FLOAT, value)
    return conversions.convert(cx, value, np.dtype("f") if is_single else FLOAT64), FLOAT64


def _inputs(
    cx: Interpreter, operands: Sequence[Operand], wanted: Sequence[DType], axes: Sequence[tuple[Axis, ...]]
) -> tuple[list[ValueNode], tuple[Input, ...]]:
    """`axes` has an entry for each array."""
    nodes, inputs, relations = [], [], iter(axes)
    for given, dtype in zip(operands, wanted, strict=True):
        if isinstance(given, Array):
            if given.dtype.kind == "c" != dtype.kind:
                raise Opaque(f"a complex array as {dtype}")
            nodes.append(shapes.operand(cx, given))
            inputs.append(Input(given.dtype, dtype, next(relations)))
        else:
            node, passed = _number(cx, given, dtype)
            nodes.append(node)
            inputs.append(Input(passed, dtype, None))
    return nodes, tuple(inputs)


def emit_map(
    cx: Interpreter, function: Function, nodes: list[ValueNode], inputs: tuple[Input, ...], dtype: DType, sizes: Sizes
) -> ValueNode:
    for given in inputs:
        shapes.kind_for(given.wanted, len(sizes))
    if not sizes and isinstance(function, Basic):
        raise Opaque("an array with no axes")
    step = Map(shapes.setting(cx), inputs, len(sizes), dtype, function, row=shapes.row_of(cx, sizes))
    node = shapes.emit(cx, array_ops.MAP, [*nodes, *sizes], step, shapes.result_kind(dtype, len(sizes)))
    return shapes.hint_shape(cx, node, shapes.examples_of(cx, sizes)) if sizes else node


def combine(
    cx: Interpreter, function: Function, operands: Sequence[Operand], wanted: Sequence[DType], dtype: DType
) -> ValueNode:
    sizes, axes = shapes.broadcast(cx, [given.sizes for given in operands if isinstance(given, Array)])
    nodes, inputs = _inputs(cx, operands, wanted, axes)
    moving = [given for given in inputs[1:] if given.axes is not None]
    if function in _WITH_SCALAR_PATHS and moving and dtype.kind == "f":
        if not all(given.spans(len(sizes)) for given in moving):
            raise Opaque("a broadcast exponent or bound")
        cx.guard(numbers.compare(cx, "!=", shapes.product(cx, sizes), cx.const(1)))
    if function is np.power and dtype.kind == "i":  # its loop raises
        if moving:
            raise Opaque("an array of integer exponents")
        cx.guard(numbers.compare(cx, ">=", nodes[1], cx.const(0)))
    return emit_map(cx, function, nodes, inputs, dtype, sizes)


def _loop_types(cx: Interpreter, ufunc: np.ufunc, operands: Sequence[Operand]) -> tuple[DType, ...]:
    samples = list(map(_sample, operands))
    any_strong = any(isinstance(sample, np.dtype) for sample in samples)
    given = [
        sample if isinstance(sample, np.dtype) else np.result_type(*(samples if any_strong else [sample]))
        for sample in samples
    ]
    try:
        dtypes = ufunc.resolve_dtypes((*given, None))
    except TypeError:
        raise Opaque(f"{ufunc.__name__} of these types") from None
    for node, dtype in zip(operands, given, strict=True):
        if isinstance(node, ValueNode) and node.kind is INT and dtype.kind in "iu" and ufunc is not np.true_divide:
            conversions.fitted(cx, node, dtype)
    if ufunc in _LOGICAL and any_strong and all(map(isinstance, samples, [np.dtype] * 2)):
        return (BOOL_TYPE,) * len(dtypes)
    if (
        ufunc in _LOGICAL
        or (ufunc is np.ldexp and not isinstance(samples[0], np.dtype))
        or abi.loop_index(ufunc, dtypes) is None
    ):
        raise Opaque(f"{ufunc.__name__} of these types")
    return dtypes


def _is_power_of_two(given: Operand) -> TypeGuard[ValueNode]:
    return (
        isinstance(given, ValueNode)
        and given.is_const
        and given.kind is INT
        and given.attr > 0 == given.attr & given.attr - 1
    )


def _by_loop(cx: Interpreter, ufunc: np.ufunc, operands: Sequence[Operand], dtypes: tuple[DType, ...]) -> Value | None:
    """Apply a ufunc to single floats. That needs no kernel, which would take far longer to compile and to start."""
    nodes, index = [given for given in operands if isinstance(given, ValueNode)], abi.loop_index(ufunc, dtypes)
    is_real = set(dtypes[:-1]) == {FLOAT64} and dtypes[-1] in (FLOAT64, BOOL_TYPE)
    if len(nodes) < len(operands) or index is None or not is_real or cx.avoids(array_ops.LOOP):
        return None
    reals = [conversions.convert(cx, node, FLOAT64) for node in nodes]
    cx.state.block.work += CALL_WORK // 3
    if ufunc in _CLASSES:
        size, (relation, other) = cx.emit(ops.FLOAT_OPS["abs"], *reals), _CLASSES[ufunc]
        answer = numbers.compare(cx, relation, size, size if other is None else cx.const(other))
        return scalars.typed(cx, answer, scalars.NP_BOOL)
    is_direct = abi.HAS_SCALAR_PATH and len(nodes) == 1 and conversions.plain(cx, nodes[0]).kind is FLOAT
    loop = Loop(ufunc, index, dtypes[-1], 0 if is_direct else dtypes[-1].itemsize)
    return cx.emit(array_ops.LOOP, *reals, attr=loop, kind=shapes.kind_for(dtypes[-1], None))


def _types_as_asked(cx: Interpreter, ufunc: np.ufunc, operands: Sequence[Operand], dtype: DType) -> tuple[DType, ...]:
    """Give the types of the loop for a `dtype=` of floats, to which all operands can be cast safely."""
    dtypes = (dtype,) * ufunc.nargs
    is_safe = all(np.result_type(_sample(given), dtype) == dtype for given in operands)
    if dtype.kind not in "fc" or not is_safe or abi.loop_index(ufunc, dtypes) is None:
        raise Opaque(f"{ufunc.__name__} with this dtype")
    return dtypes


def _is_sole_float(array: Array) -> bool:
    return not array.rank and array.dtype == FLOAT64


def apply(cx: Interpreter, ufunc: np.ufunc, *values: Value, dtype: DType | None = None) -> Value:
    shapes.allow(cx, Family.OPERATORS)
    operands = [operand(cx, value) for value in values]
    if ufunc in _ALWAYS_ALIKE and all(isinstance(given, ValueNode) or _is_sole_float(given) for given in operands):
        operands = [operand(cx, items.sole(cx, value)) for value in values]
    *wanted, dtype = _loop_types(cx, ufunc, operands) if dtype is None else _types_as_asked(cx, ufunc, operands, dtype)
    if ufunc in _BY_BITS and dtype.kind in "iu" and _is_power_of_two(divisor := operands[1]):
        bits = divisor.attr - 1 if ufunc is np.remainder else divisor.attr.bit_length() - 1
        return combine(cx, _BY_BITS[ufunc], [operands[0], cx.const(bits)], wanted, dtype)
    if dtype == FLOAT64 and (result := small.apply(cx, ufunc, operands)) is not None:
        return result
    if (result := _by_loop(cx, ufunc, operands, (*wanted, dtype))) is not None:
        return result
    return complexes.typed(cx, combine(cx, ufunc, operands, wanted, dtype))


def where(cx: Interpreter, *values: Value) -> Value:
    condition, *choices = (operand(cx, value) for value in values)
    dtype = np.result_type(*map(_sample, choices))
    return combine(cx, Basic.WHERE, [condition, *choices], (BOOL_TYPE, dtype, dtype), dtype)


def cast(cx: Interpreter, array: Array, dtype: DType) -> ValueNode:
    return combine(cx, Basic.COPY, [array], [dtype], dtype)


def fill(cx: Interpreter, value: Value, dtype: DType, sizes: Sizes, model: Array | None = None) -> ValueNode:
    number = operand(cx, value)
    if isinstance(number, Array):
        raise Opaque("filling with an array")
    models = [model] if model else []
    nodes, inputs = _inputs(cx, [number, *models], [dtype, *(m.dtype for m in models)], [(Axis.SAME,) * len(sizes)])
    return emit_map(cx, Basic.FILL, nodes, inputs, dtype, sizes)


class _Witness(np.ndarray):
    """An array whose operators tell which ufunc they stand for."""

    def __array_ufunc__(self, ufunc: np.ufunc, *arguments: Any, **options: Any) -> Any:
        return ufunc


def _power(cx: Interpreter, base: Array, exponent: ValueNode) -> Value:
    """Emit `base ** exponent`. For a few exponents `**` is another ufunc; which those are depends on the release."""
    if exponent.kind in (INT, FLOAT) and not exponent.is_const:
        two = cx.const(exponent.kind.cls(2))
        exponent = two if cx.choose(numbers.compare(cx, "==", exponent, two)) else exponent
    if not exponent.is_const or conversions.is_scalar(exponent):
        if exponent.kind is not COMPLEX:
            for special in _SPECIAL_EXPONENTS if base.dtype.kind in "fc" else (2.0,):
                cx.guard(numbers.compare(cx, "!=", conversions.plain(cx, exponent), cx.const(special)))
        return apply(cx, np.power, base.value, exponent)
    sample = np.ones(1, base.dtype)
    ufunc = sample.view(_Witness) ** exponent.attr
    if ufunc is np.power:
        return apply(cx, np.power, base.value, exponent)
    if ufunc not in (np.square, np.sqrt, np.reciprocal) or ufunc(sample).dtype != (sample**exponent.attr).dtype:
        raise Opaque(f"** {exponent.attr} of {base.dtype}")
    return apply(cx, ufunc, base.value)


def operate(cx: Interpreter, symbol: str, left: Value, right: Value) -> Value:
    base, exponent = (operand(cx, value) if symbol == "**" else None for value in (left, right))
    if isinstance(base, Array) and isinstance(exponent, ValueNode):
        if exponent.op is ops.RETYPE and exponent.kind is COMPLEX:
            raise Opaque("a complex128 as an exponent")
        return _power(cx, base, exponent)
    if isinstance(exponent, Array) and not exponent.rank:
        raise Opaque("an exponent that is an array with no axes")
    result = apply(cx, BINARY[symbol], left, right)
    if symbol == "*" and _may_be_temporary(cx, right) and ndarrays.is_array(cx, result):
        product = shapes.describe(cx, result)
        if product.dtype.kind == "c":  # to reuse it NumPy swaps the operands, which changes a complex product's bits
            cx.guard(numbers.compare(cx, "<", shapes.product(cx, product.sizes), cx.const(abi.LEAST_ELIDED)))
    return result


def _may_be_temporary(cx: Interpreter, value: Value) -> bool:
    variables = cx.frame.slots[: len(cx.frame.listing.names)]
    return isinstance(value, ValueNode) and ndarrays.is_array(cx, value) and value.base not in variables


def store_result(cx: Interpreter, target: Value, result: Value) -> Outcome:
    """What `out=` and the in-place operators do with the result of a ufunc."""
    array, source = shapes.describe(cx, target), operand(cx, result)
    if not np.can_cast(_sample(source), array.dtype, "same_kind"):
        raise Opaque("a cast that raises")
    function = result.attr.function if isinstance(result, ValueNode) and result.op is array_ops.MAP else np.add
    is_reported = _may_report_afterwards(cx, result, array)
    store(cx, array, result, is_out=True, is_reported=is_reported)
    if not is_reported or cx.state.block.nodes[-1].op is not array_ops.STORE:
        return target
    facts = cx.const(errors.report), cx.const(function), cx.emit(array_ops.UNREPORTED)
    return builtins.invoke(cx, standins.after_update, target, *facts)


def _may_report_afterwards(cx: Interpreter, result: Value, target: Array) -> bool:
    """Whether the flags of a kernel with only this ufunc are all there is to say of it, so that it needs no undoing."""
    if not (isinstance(result, ValueNode) and result.op is array_ops.MAP):
        return False
    step: Map = result.attr
    if not step.rank or step.dtype != target.dtype or failures.is_quiet(step.function, step.inputs):
        return False
    if any(_cast_may_warn(given) or failures.depends_on_layout(step.function, given.wanted) for given in step.inputs):
        return False
    for arg, given in zip(result.args, step.inputs):  # a copy may take the place of a temporary that fusion spares
        is_fused = arg.op is array_ops.MAP and arg in cx.state.block.nodes and given.spans(step.rank)
        if is_fused and given.dtype.itemsize >= step.dtype.itemsize and _may_be_temporary(cx, arg):
            return False
    # Another ufunc may have a faster formula, whose flags are not NumPy's. That serves unless the target is an operand.
    return step.function in _ARITHMETIC or (not step.setting.relaxed and shapes.operand(cx, target) in result.args)


def _cast_may_warn(given: Input) -> bool:
    """Say whether casting the input may warn. A real number has been rounded already."""
    return given.dtype != given.wanted and given.dtype.kind in ("c" if given.axes is None else "fc")


@builtins.rule(errors.report)
def _report(cx: Interpreter, ufunc: Value, flags: Value) -> Value:
    cx.guard(numbers.truth(cx, cx.node(flags)), False)
    return cx.none


def store(cx: Interpreter, target: Array, value: Value, is_out: bool = False, is_reported: bool = False) -> None:
    shapes.allow(cx, Family.OPERATORS)
    shapes.kind_for(target.dtype, target.rank)
    if target.is_column:
        target = shapes.describe(cx, target.value)
    source = operand(cx, value)
    if small.store(cx, target, source):
        return
    given = [source.sizes] if isinstance(source, Array) else []
    if not target.rank or any(len(sizes) > target.rank for sizes in given):
        raise Opaque("this kind of store")
    sizes, axes = shapes.broadcast(cx, [target.sizes, *given])
    for own, common in zip(target.sizes, sizes, strict=True):
        shapes.require_same(cx, own, common)
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, target)))
    spanning = (Axis.SAME,) * target.rank
    nodes, inputs = _inputs(cx, [source, target], [target.dtype] * 2, [*axes[1:], spanning])
    step = Store(shapes.setting(cx), inputs, target.rank, target.dtype, is_out, is_reported)
    shapes.emit(cx, array_ops.STORE, [*nodes, *target.sizes], step, None)


def store_where(cx: Interpreter, target: Array, mask: Array, number: ValueNode) -> None:
    """Write the number to the elements that a mask of the target's shape selects, and touch no other."""
    for own, other in zip(target.sizes, mask.sizes, strict=True):
        shapes.require_same(cx, own, other)
    spanning = (Axis.SAME,) * target.rank
    nodes, inputs = _inputs(cx, [number, mask, target], [target.dtype, BOOL_TYPE, target.dtype], [spanning] * 2)
    step = Store(shapes.setting(cx), inputs, target.rank, target.dtype, is_out=False)
    shapes.emit(cx, array_ops.STORE, [*nodes, *target.sizes], step, None)
