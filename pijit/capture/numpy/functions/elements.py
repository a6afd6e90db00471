"""Rules for the ufuncs, and of other functions and methods that work element by element."""

from pijit.arrays import abi, failures
from pijit.arrays.originals import np, ufuncs
from pijit.arrays.steps import Axis, Basic, Input
from pijit.arrays.views import NEW_AXIS, WHOLE, Index
from pijit.capture.numpy import arguments, elementwise, indexing, routines, scalars, shapes, small, times
from pijit.capture.numpy.functions import constructors, searching
from pijit.capture.numpy.functions.registry import MaybeValue, by_name, rule
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import conversions, ndarrays, numbers
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Outcome
from pijit.cpython import memory
from pijit.graph import kinds, ops
from pijit.graph.nodes import Value


def _with_out(cx: Interpreter, result: Value, out: MaybeValue) -> Outcome:
    if out is None or arguments.is_absent(cx, out):
        return result
    if cx.narrow(out) is cx.const(...) and abi.TAKES_ELLIPSIS_AS_OUT:
        return constructors.as_any_array(cx, result)
    return elementwise.store_result(cx, shapes.describe(cx, out).value, result)


def _left_to_numpy(cx: Interpreter, ufunc: np.ufunc, args: tuple[Value, ...]) -> MaybeValue:
    """Call `fmax` and its like on arrays. A kernel's search for doubtful values would cost more than the work."""
    if not failures.depends_on_layout(ufunc, elementwise.FLOAT64):
        return None
    arrays = [given for arg in args if isinstance(given := elementwise.operand(cx, arg), shapes.Array)]
    if not any(array.rank and array.dtype.kind == "f" for array in arrays):
        return None
    shapes.allow(cx, Family.OPERATORS)
    is_complex = any(numbers.kind_of(cx, cx.narrow(arg)) is kinds.COMPLEX for arg in args)
    like = None if is_complex else routines.tried(ufunc, *(routines.nested_sample(cx, arg) for arg in args))
    casts = len(arrays) < len(args) or any(array.dtype != arrays[0].dtype for array in arrays)
    guess = shapes.examples_of(cx, max((array.sizes for array in arrays), key=len))
    return None if like is None else routines.call(cx, ufunc, args, like, may_warn=casts, shape=guess)


def _ufunc(ufunc: np.ufunc) -> builtins.Rule:
    def run(
        cx: Interpreter,
        *args: Value,
        out: MaybeValue = None,
        dtype: MaybeValue = None,
        where: MaybeValue = None,
        casting: MaybeValue = None,
        subok: MaybeValue = None,
    ) -> Outcome | None:
        arguments.flag(cx, subok)
        is_plain_product = ufunc is np.multiply and len(args) == 2 and out is dtype is where is casting is None
        if is_plain_product and (product := small.multiply(cx, *args)) is not None:
            return product
        if where is not None and cx.narrow(where) is not cx.const(True):
            return None
        if casting is not None and arguments.text(cx, casting) not in ("same_kind", "unsafe"):
            return None
        takes_positional_out = out is None and ufunc not in (np.maximum, np.minimum)  # there it is deprecated
        if not ufunc.nin <= len(args) <= ufunc.nin + takes_positional_out:
            return None
        if len(args) > ufunc.nin and cx.narrow(args[-1]) is cx.const(...):  # it is allowed only as a keyword
            return None
        if out is dtype is None and len(args) == ufunc.nin and (called := _left_to_numpy(cx, ufunc, args)):
            return called
        result = elementwise.apply(cx, ufunc, *args[: ufunc.nin], dtype=arguments.dtype(cx, dtype))
        return _with_out(cx, result, (*args, out)[ufunc.nin])

    return run


for _function in ufuncs():
    if _function.nout == 1 and _function.signature is None:
        builtins.rule(_function)(_ufunc(_function))


@by_name("where")
def _where(cx: Interpreter, condition: Value, /, *choices: Value) -> MaybeValue:
    if not choices:
        return searching.nonzero(cx, condition)
    return elementwise.where(cx, condition, *choices) if len(choices) == 2 else None


@rule(Family.FUNCTIONS, np.clip)
def _clip_anything(cx: Interpreter, a: Value, a_min: Value, a_max: Value, out: MaybeValue = None) -> Outcome | None:
    if ndarrays.is_array(cx, cx.narrow(a)):
        return _clip(cx, a, a_min, a_max, out)
    given = [cx.node(value) for value in (a, a_min, a_max)]
    reals = (kinds.FLOAT, scalars.FLOAT64)
    if out is not None or given[0].kind not in reals or any(bound.kind not in (*reals, kinds.INT) for bound in given):
        return None
    return elementwise.apply(cx, abi.CLIP, *given)


@rule(Family.OPERATORS, np.ndarray.clip)
def _clip(
    cx: Interpreter, a: Value, /, min: MaybeValue = None, max: MaybeValue = None, out: MaybeValue = None
) -> Outcome | None:
    array, low, high = shapes.describe(cx, a), min or cx.none, max or cx.none
    bounds = [bound for bound in (low, high) if not arguments.is_absent(cx, bound)]
    ufunc = abi.CLIP if len(bounds) == 2 else np.maximum if bounds == [low] else np.minimum
    for bound in map(cx.narrow, bounds):  # NumPy leaves out a Python int that is no bound at all
        if array.dtype.kind in "iu" and numbers.kind_of(cx, bound) is kinds.INT:
            conversions.fitted(cx, cx.node(bound), array.dtype)
    return _with_out(cx, elementwise.apply(cx, ufunc, a, *bounds), out) if bounds else None


@rule(Family.OPERATORS, np.ndarray.astype)
def _astype(cx: Interpreter, a: Value, /, dtype: Value, *, copy: MaybeValue = None) -> Value:
    array, wanted = shapes.describe(cx, a), arguments.dtype(cx, dtype) or elementwise.FLOAT64
    if not arguments.flag(cx, copy, True) and wanted == array.dtype:
        return a
    if array.rank or array.dtype.kind == "c":
        return elementwise.cast(cx, array, wanted)
    return routines.call(cx, np.ndarray.astype, [a, cx.const(wanted)], np.zeros((), wanted), may_warn=True)


@rule(Family.OPERATORS, np.ndarray.copy)
def _copy(cx: Interpreter, a: Value, /, order: MaybeValue = None) -> MaybeValue:
    """Copy the array as its method does: by default in C order, whatever the array's is."""
    array, how = shapes.describe(cx, a), "C" if order is None else arguments.text(cx, order)
    if how not in ("C", "K"):
        return None
    if array.rank == 1 or how == "K":
        return constructors.copied(cx, array, array.dtype)
    return routines.call(cx, np.ndarray.copy, [a], routines.sample(array), shape=shapes.examples_of(cx, array.sizes))


@rule(Family.OPERATORS, np.ndarray.fill)
def _fill(cx: Interpreter, a: Value, value: Value, /) -> MaybeValue:
    if ndarrays.is_array(cx, cx.narrow(value)):
        return None
    elementwise.store(cx, shapes.describe(cx, a), value)
    return cx.none


@by_name("round", "around")
def _round(cx: Interpreter, a: Value, decimals: MaybeValue = None) -> MaybeValue:
    array, places = shapes.describe(cx, a), arguments.integer(cx, decimals or cx.const(0))
    if array.dtype.kind != "f":
        return None
    if places is cx.const(0):
        return elementwise.apply(cx, np.rint, a)
    sample, guess = routines.sample(array), shapes.examples_of(cx, array.sizes)
    return routines.call(cx, np.ndarray.round, [a, places], sample.round(1), may_warn=True, shape=guess)


def _item(cx: Interpreter, scalar: Value, /) -> MaybeValue:
    return conversions.plain(cx, cx.node(scalar)) if conversions.is_scalar(cx.narrow(scalar)) else None


def _truth_of_scalar(cx: Interpreter, scalar: Value, /) -> MaybeValue:
    number = _item(cx, scalar)
    return number and scalars.typed(cx, numbers.truth(cx, number), scalars.NP_BOOL)


def _scalar_astype(cx: Interpreter, scalar: Value, /, dtype: Value, *, copy: MaybeValue = None) -> MaybeValue:
    wanted = arguments.dtype(cx, dtype) or elementwise.FLOAT64
    arguments.flag(cx, copy)
    if times.is_time(cx, cx.narrow(scalar)):
        return times.astype(cx, scalar, wanted)
    node = cx.node(scalar)
    if not (conversions.is_scalar(node) and np.can_cast(node.kind.detail, wanted)):
        return None
    kind = shapes.kind_for(wanted, None)
    return scalars.typed(cx, conversions.convert(cx, node, wanted), kind)


for _name, _rule in {"item": _item, "any": _truth_of_scalar, "all": _truth_of_scalar, "astype": _scalar_astype}.items():
    builtins.rule(*{memory.lookup(cls, _name) for cls in kinds.SCALARS})(_rule)  # type: ignore[arg-type]


@rule(Family.OPERATORS, np.ndarray.conj, np.ndarray.conjugate)
def _conjugate(cx: Interpreter, a: Value, /) -> MaybeValue:
    array = shapes.describe(cx, a)
    return a if array.dtype.kind != "c" else elementwise.apply(cx, np.conjugate, a) if array.rank else None


@rule(Family.FUNCTIONS, np.copyto)
def _copyto(
    cx: Interpreter, dst: Value, src: Value, casting: MaybeValue = None, where: MaybeValue = None
) -> MaybeValue:
    target, source = shapes.describe(cx, dst), elementwise.operand(cx, src)
    is_real = not isinstance(source, Array) and source.kind in (kinds.INT, kinds.FLOAT, scalars.FLOAT64)
    suits = (
        source.dtype == target.dtype if isinstance(source, Array) else is_real and target.dtype == elementwise.FLOAT64
    )
    if not suits or (casting is not None and arguments.text(cx, casting) not in ("same_kind", "unsafe")):
        return None
    if where is None:
        elementwise.store(cx, target, src)
        return cx.none
    mask = shapes.describe(cx, where)
    if isinstance(source, Array) or mask.dtype.kind != "b" or not 0 < mask.rank == target.rank:
        return None
    for own, other in zip(target.sizes, mask.sizes, strict=True):
        shapes.require_same(cx, own, other)
    indexing.put(cx, dst, where, src)
    return cx.none


@rule(Family.FUNCTIONS, np.ufunc.at)
def _at(cx: Interpreter, ufunc: Value, a: Value, indices: Value, b: Value, /) -> MaybeValue:
    function = builtins.constant(cx, ufunc, np.ufunc)
    return cx.none if function in (np.add, np.subtract) and indexing.update(cx, function, a, indices, b) else None


@rule(Family.FUNCTIONS, np.ufunc.outer)
def _outer(cx: Interpreter, ufunc: Value, a: Value, b: Value, /) -> MaybeValue:
    function, left, right = builtins.constant(cx, ufunc, np.ufunc), shapes.describe(cx, a), shapes.describe(cx, b)
    if left.rank != 1 or right.rank != 1 or function.nin != 2 or not builtins.has_rule(function) or function.signature:
        return None
    return elementwise.apply(cx, function, shapes.view(cx, left, Index((WHOLE, NEW_AXIS))), b)


by_name("outer")(lambda cx, a, b: _outer(cx, cx.const(np.multiply), a, b))


@by_name("roll")
def _roll(cx: Interpreter, a: Value, shift: Value, axis: MaybeValue = None) -> MaybeValue:
    array = shapes.describe(cx, a)
    amounts = [arguments.integer(cx, item) for item in arguments.items(cx, shift)]
    flattens = axis is None or arguments.is_absent(cx, axis)
    if axis is None or flattens:
        along = [0] * (array.rank == 1)
    else:
        along = [arguments.axis(cx, item, array.rank) for item in arguments.items(cx, axis)]
    if len(set(along)) != len(along) or len(along) != len(amounts) or not along:
        return None
    shifts = [cx.const(0)] * array.rank
    for position, amount in zip(along, amounts, strict=True):
        shifts[position] = cx.emit(ops.INT_OPS["mod"], amount, array.sizes[position])
    inputs = (Input(array.dtype, array.dtype, (Axis.SAME,) * array.rank),)
    rolled = shapes.operand(cx, array, tuple(shifts))
    result = elementwise.emit_map(cx, Basic.COPY, [rolled], inputs, array.dtype, array.sizes)
    return shapes.viewed(cx, result) if flattens else result
