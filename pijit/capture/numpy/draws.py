"""Random numbers from NumPy's generators.

A draw is native code where `arrays/generators.py` knows the way, and until that has failed at its place. Next best is
the method itself, called from the region, if it runs no Python code and raises before it draws. Anything else is a call
out.
"""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

from pijit.arrays import generators
from pijit.arrays.generators import DISTRIBUTIONS, INTEGERS, Parameter
from pijit.arrays.originals import np
from pijit.arrays.steps import DType, Routine
from pijit.arrays.views import NEW_AXIS, WHOLE, Index
from pijit.capture.numpy import arguments, elementwise, indexing, reductions, routines, shapes
from pijit.capture.numpy.elementwise import FLOAT64, INT64, Operand
from pijit.capture.numpy.shapes import Array, Family, Sizes
from pijit.capture.objects import conversions, ndarrays, numbers, sequences, virtuals
from pijit.capture.standins import variates
from pijit.capture.stdlib import builtins
from pijit.capture.walker.hints import Made
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython.originals import functools, math
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.nodes import Value, ValueNode

_SIZED_BY_ARGUMENTS = {"rand": "random_sample", "randn": "standard_normal"}
_MOST = 1 << 16  # elements of a native draw
_MOST_BESIDE_METHOD = 256  # the same where the method runs no Python code
_COV_TOLERANCE = 0.9e-8  # a little less than NumPy's
_DRAWS = (array_ops.DRAW, array_ops.DRAW_INTEGER, array_ops.DRAW_ARRAY, array_ops.SHUFFLE)
_methods: dict[int, dict[str, Any]] = {}  # by the identity of the class


class _Source:
    """A generator, at one call of one of its methods."""

    def __init__(self, cx: Interpreter, generator: Value, cls: type) -> None:
        self.cx, self.generator, self.cls = cx, generator, cls
        self.is_legacy = cls.__name__ == "RandomState"

    def is_native(self, name: str, sizes: Sizes | None = None, most: int = _MOST) -> bool:
        """With sizes, the draw involves arrays."""
        cx = self.cx
        if any(map(cx.failed, _DRAWS)) or not generators.is_known(self.cls, name):
            return False
        if sizes is None:
            return True
        return not cx.avoids(array_ops.DRAW_ARRAY) and math.prod(n or 1 for n in shapes.examples_of(cx, sizes)) <= most

    def emit(
        self, op: ops.Op, recipe: Any, name: str, given: Sequence[Operand], sizes: Sizes, kind: Any, *details: Any
    ) -> ValueNode:
        """`details` are the recipe's fields from its dtype on."""
        cx, method = self.cx, _methods[id(self.cls)][name]
        nodes = [shapes.real(cx, each) if isinstance(each, Array) else each for each in given]
        ranks = tuple(each.rank if isinstance(each, Array) else 0 for each in given)
        args = [cx.real(self.generator), *nodes, *sizes]
        draw = recipe(shapes.setting(cx), method, len(args), False, generators.places_in(self.cls), ranks, *details)
        node = shapes.emit(cx, op, args, draw, kind)
        return shapes.hint_shape(cx, node, shapes.examples_of(cx, sizes)) if sizes else node

    def call(self, name: str, given: Sequence[ValueNode], sizes: Sizes, kind: kinds.Kind) -> ValueNode:
        cx = self.cx
        shape = [cx.real(cx.virtual(forms.TUPLE, None, *sizes))] if len(sizes) > 1 else sizes
        args = [cx.real(self.generator), *given, *shape]
        routine = Routine(shapes.setting(cx), _methods[id(self.cls)][name], len(args), False)
        node = shapes.emit(cx, array_ops.CALL_STORE, args, routine, kind if sizes else kinds.exact(kind.cls))
        if sizes:
            return shapes.hint_shape(cx, node, shapes.examples_of(cx, sizes))
        return cx.emit(ops.UNBOX, node, attr=kind, kind=kind)


def _sizes(cx: Interpreter, size: Value | None) -> Sizes:
    if size is None or arguments.is_absent(cx, size):
        return ()
    if not (sizes := arguments.sizes(cx, size)):
        raise Opaque("a random array with no axes")
    return sizes


def _operand(cx: Interpreter, value: Value) -> Operand:
    """A list or a tuple is made an array first, as the method would."""
    if virtuals.class_of(cx, cx.narrow(value)) in (list, tuple):
        like = routines.tried(np.array, routines.nested_sample(cx, value))
        value = routines.call(cx, np.array, [value], like)
    found = elementwise.operand(cx, value)
    if isinstance(found, Array) and not found.rank:
        raise Opaque("a parameter that is an array with no axes")
    return found


def _converted(cx: Interpreter, given: Operand, is_whole: bool) -> Operand:
    wanted = INT64 if is_whole else FLOAT64
    own = given.dtype if isinstance(given, Array) else np.dtype(given.kind.cls)
    if own.kind not in ("iu" if is_whole else "biuf") or not np.can_cast(own, wanted):
        raise Opaque(f"a parameter of {own}")
    if isinstance(given, Array):
        return given if own == wanted else shapes.describe(cx, elementwise.cast(cx, given, wanted))
    return conversions.convert(cx, given, wanted)


def _variates(source: _Source, name: str, given: Sequence[Operand], sizes: Sizes, dtype: DType) -> Value | None:
    cx, row = source.cx, DISTRIBUTIONS[name]
    arrays = [each for each in given if isinstance(each, Array)]
    sizes = sizes or max((array.sizes for array in arrays), key=len, default=())
    number = kinds.FLOAT if not row.is_whole else kinds.SCALARS[np.int64] if name == "integers" else kinds.INT
    kind = shapes.kind_for(dtype, len(sizes)) if sizes else number
    runs_python = bool(arrays or (sizes and row is INTEGERS))
    most = _MOST if runs_python else _MOST_BESIDE_METHOD
    if not source.is_native(name, sizes or None, most):
        nodes = [each for each in given if isinstance(each, ValueNode)]
        return None if runs_python else source.call(name, nodes, sizes, kind)
    if any(array.rank > len(sizes) for array in arrays) or (arrays and cx.failed(array_ops.SAME_SIZE)):
        return None
    for array in arrays:
        for own, common in zip(reversed(array.sizes), reversed(sizes)):
            shapes.require_same(cx, own, common)
    op = array_ops.DRAW_ARRAY if sizes else array_ops.DRAW_INTEGER if row.is_whole else array_ops.DRAW
    return source.emit(op, generators.Draw, name, given, sizes, kind, dtype, most)


def _bound(cx: Interpreter, parameters: Sequence[Parameter], args: Sequence[Value], named: dict[str, Value]) -> Any:
    """Give the values of the parameters and the size; None if they do not fit, or there are other arguments."""
    names = [*(parameter.name for parameter in parameters), "size"]
    if len(args) > len(names) or not named.keys() <= set(names[len(args) :]):
        return None
    found = {each.name: cx.const(each.default) for each in parameters if each.default is not None}
    values = {"size": cx.none, **found, **dict(zip(names, args)), **named}
    return [values[name] for name in names] if len(values) == len(names) else None


def _distribution(name: str, source: _Source, /, *args: Value, **named: Value) -> Value | None:
    cx, row = source.cx, DISTRIBUTIONS[name]
    if (values := _bound(cx, row.parameters, args, named)) is None:
        return None
    given = [_converted(cx, _operand(cx, value), each.is_whole) for value, each in zip(values, row.parameters)]
    return _variates(source, name, given, _sizes(cx, values[-1]), INT64 if row.is_whole else FLOAT64)


def _sized_by_arguments(name: str, source: _Source, /, *counts: Value) -> Value | None:
    sizes = arguments.sizes(source.cx, source.cx.virtual(forms.TUPLE, None, *counts))
    return _variates(source, _SIZED_BY_ARGUMENTS[name], (), sizes, FLOAT64)


def _integers(
    source: _Source,
    low: Value,
    high: Value | None = None,
    size: Value | None = None,
    dtype: Value | None = None,
    endpoint: Value | None = None,
) -> Value | None:
    cx, sizes, wanted = source.cx, _sizes(source.cx, size), arguments.dtype(source.cx, dtype) or INT64
    bounds = [cx.const(0), low] if high is None or arguments.is_absent(cx, high) else [low, high]
    given = [_converted(cx, _operand(cx, bound), True) for bound in bounds]
    first, last = given
    if (source.is_legacy and endpoint is not None) or (dtype is not None and (not sizes or dtype is cx.none)):
        return None
    if arguments.flag(cx, endpoint):
        if isinstance(last, Array):
            return None
        given[1] = conversions.fitted(cx, cx.node(numbers.binary(cx, "+", last, cx.const(1))), INT64)
    if wanted is not INT64:
        if wanted.kind not in "iu" or isinstance(first, Array) or isinstance(given[1], Array):
            return None
        conversions.fitted(cx, first, wanted)
        conversions.fitted(cx, cx.node(numbers.binary(cx, "-", given[1], cx.const(1))), wanted)
    return _variates(source, "randint" if source.is_legacy else "integers", given, sizes, wanted)


def _shuffled(source: _Source, array: Array) -> None:
    source.emit(array_ops.SHUFFLE, generators.Shuffle, "shuffle", [array], (), None, array.dtype, _MOST)


def _shuffle(source: _Source, x: Value) -> Value | None:
    cx = source.cx
    if not ndarrays.is_array(cx, cx.narrow(x)):
        return None
    array = shapes.describe(cx, x)
    if not array.rank or not source.is_native("shuffle", array.sizes):
        return None
    array = shapes.describe(cx, shapes.real(cx, array))
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.real(cx, array)))
    _shuffled(source, array)
    return cx.none


def _permutation(source: _Source, x: Value) -> Value | None:
    cx, given = source.cx, _operand(source.cx, x)
    if isinstance(given, Array):
        if given.rank != 1 or not source.is_native("shuffle", given.sizes):
            return None
        result = elementwise.cast(cx, given, given.dtype)
    elif given.kind in (kinds.INT, kinds.SCALARS[np.int64]):
        count = conversions.plain(cx, given)
        if not source.is_native("shuffle", (count,)):
            return None
        result = routines.call(cx, np.arange, [count], np.zeros(1, INT64), shape=shapes.examples_of(cx, (count,)))
    else:
        return None
    _shuffled(source, shapes.describe(cx, result))
    return result


def _choice(
    source: _Source, a: Value, size: Value | None = None, replace: Value | None = None, p: Value | None = None
) -> Outcome | None:
    cx = source.cx
    sizes, replaces, population = _sizes(cx, size), arguments.flag(cx, replace, True), _operand(cx, a)
    if not source.is_native("choice", sizes) or (isinstance(population, Array) and population.rank > 1):
        return None
    given, tolerance = [population if isinstance(population, Array) else _converted(cx, population, True)], 0.0
    if p is not None and not arguments.is_absent(cx, p):
        weights = _operand(cx, p)
        if not (replaces and isinstance(weights, Array) and weights.rank == 1):
            return None
        given.append(_converted(cx, weights, False))
        # NumPy allows the whole root, but adds up more carefully. It heeds the precision of an array, not of a list.
        has_precision = weights.dtype.kind == "f" and ndarrays.is_array(cx, cx.narrow(p))
        tolerance = 0.9 * math.sqrt(np.finfo(weights.dtype if has_precision else FLOAT64).eps)
    details = (_MOST, replaces, tolerance)
    if not sizes:
        return _one_choice(source, given, details) if replaces else None
    first = given[0]
    is_view = not replaces and not isinstance(first, Array) and generators.chooses_into_view(source.cls)
    if is_view and len(sizes) > 1:
        return None
    if is_view and source.is_legacy and isinstance(first, ValueNode):
        cx.guard(numbers.compare(cx, "<=", sizes[0], first))
        order = _permutation(source, first)
        return order and builtins.invoke(cx, variates.after_permutation, order, sizes[0])
    dtype = first.dtype if isinstance(first, Array) else INT64
    kind = shapes.kind_for(dtype, len(sizes))
    chosen = source.emit(array_ops.DRAW_ARRAY, generators.Choice, "choice", given, sizes, kind, dtype, *details)
    return shapes.viewed(cx, chosen) if is_view else chosen


def _one_choice(source: _Source, given: list[Operand], details: tuple[Any, ...]) -> Value | None:
    cx, population = source.cx, given[0]
    draw = functools.partial(source.emit, array_ops.DRAW_INTEGER, generators.Choice, "choice")
    if not isinstance(population, Array):
        return draw(given, (), kinds.INT, INT64, *details)
    if population.dtype == np.uint64:  # its element may not fit a word, and no exit can follow a draw
        return None
    kind = shapes.kind_for(population.dtype, None)
    _, start, (step,) = shapes.layout(cx, population)
    index = draw([population.sizes[0], *given[1:]], (), kinds.INT, INT64, *details)
    return cx.emit(ops.BUFFER_LOAD, cx.emit(array_ops.OFFSET, start, index, step), attr=population.dtype, kind=kind)


def _require_all(cx: Interpreter, flags: Value) -> None:
    array = shapes.describe(cx, flags)
    cx.guard(conversions.plain(cx, reductions.reduce(cx, np.logical_and, array, range(array.rank), False)))


def _decomposed(cx: Interpreter, cov: Array) -> list[Array]:
    """Give the singular value decomposition, and exit unless it shows that NumPy would accept the covariance."""
    apply = functools.partial(elementwise.apply, cx)
    _require_all(cx, apply(np.isfinite, cov.value))
    found = routines.call(cx, generators.SVD, [cov.value], (), may_warn=True)
    guess = shapes.examples_of(cx, cov.sizes)
    examples = {
        index: [Made(shapes.kind_for(FLOAT64, rank), {"shape": guess[:rank]})] for index, rank in enumerate((2, 1, 2))
    }
    cx.hints.set(found, [Made(kinds.TUPLE, {**examples, -1: examples[2]})])
    parts = [shapes.describe(cx, sequences.item(cx, found, tuple, cx.const(index))) for index in examples]
    _, s, vh = parts
    scaled = apply(np.multiply, indexing.transposed(cx, vh), s.value)
    again = routines.call(cx, np.ndarray.dot, [scaled, vh.value], routines.sample(cov), may_warn=True)
    allowed = apply(np.multiply, apply(np.add, apply(np.absolute, cov.value), cx.const(1.0)), cx.const(_COV_TOLERANCE))
    _require_all(cx, apply(np.less, apply(np.absolute, apply(np.subtract, again, cov.value)), allowed))
    return parts


def _multivariate_normal(source: _Source, mean: Value, cov: Value, size: Value | None = None) -> Outcome | None:
    cx, sizes = source.cx, _sizes(source.cx, size)
    centre, spread = (_converted(cx, _operand(cx, value), False) for value in (mean, cov))
    if not (isinstance(centre, Array) and isinstance(spread, Array)) or (centre.rank, spread.rank) != (1, 2):
        return None
    shape = (*(sizes or [cx.const(1)]), *centre.sizes)
    has_failed = any(map(cx.failed, (ops.GUARD, array_ops.SAME_SIZE, array_ops.CALL, array_ops.KERNEL)))
    if has_failed or len(sizes) > 1 or not source.is_native("standard_normal", shape):
        return None
    if not generators.correlates_by_svd(source.cls):
        return None
    for own in spread.sizes:
        shapes.require_same(cx, own, centre.sizes[0])
    cx.guard(numbers.compare(cx, ">", shapes.product(cx, shape), cx.const(0)))
    u, s, vh = _decomposed(cx, spread)
    roots = shapes.describe(cx, elementwise.apply(cx, np.sqrt, s.value))
    if source.is_legacy:
        factor = elementwise.apply(cx, np.multiply, shapes.view(cx, roots, Index((WHOLE, NEW_AXIS))), vh.value)
    else:
        factor = indexing.transposed(cx, shapes.describe(cx, elementwise.apply(cx, np.multiply, u.value, roots.value)))
    kind = shapes.kind_for(FLOAT64, 2)
    normals = source.emit(array_ops.DRAW_ARRAY, generators.Draw, "standard_normal", (), shape, kind, FLOAT64, _MOST)
    finish = variates.correlated_view if generators.correlates_into_view(source.cls) else variates.correlated
    product = cx.const(np.ndarray.dot if source.is_legacy else np.matmul)
    rows = cx.virtual(forms.SLICE, None, cx.none, cx.none, cx.none) if sizes else cx.const(0)
    return builtins.invoke(cx, finish, normals, product, factor, centre.value, rows)


_RULES: dict[str, Any] = {name: functools.partial(_distribution, name) for name in DISTRIBUTIONS}
_RULES |= {name: functools.partial(_sized_by_arguments, name) for name in _SIZED_BY_ARGUMENTS}
_RULES |= {"integers": _integers, "randint": _integers, "multivariate_normal": _multivariate_normal}
_RULES |= {"choice": _choice, "shuffle": _shuffle, "permutation": _permutation}


def _call(name: str, cls: type, own: object, cx: Interpreter, /, *args: Value, **named: Value) -> Outcome | None:
    """`own` is the generator of a function of `np.random`. Without one, the first argument is the generator."""
    shapes.allow(cx, Family.CONSTRUCTORS)
    if own is not None:
        args = (cx.const(own), *args)
    elif not (args and virtuals.class_of(cx, cx.narrow(args[0])) is cls):
        return None
    source = _Source(cx, args[0], cls)
    try:
        inspect.signature(_RULES[name]).bind(source, *args[1:], **named)
    except TypeError:
        return None
    outcome: Outcome | None = _RULES[name](source, *args[1:], **named)
    return outcome


def _register() -> bool:
    module: Any = sys.modules.get("numpy.random")
    if not hasattr(module, "test"):  # its last name
        return False
    for cls in () if _methods else (module._generator.Generator, module.mtrand.RandomState):
        names = [name for name in _RULES if name in vars(cls) and not generators.draws_short_longs(cls, name)]
        _methods[id(cls)] = {name: vars(cls)[name] for name in names}
        for name, function in _methods[id(cls)].items():
            builtins.rule(function)(functools.partial(_call, name, cls, None))
            bound = vars(module.mtrand).get(name)
            if bound is not None and getattr(bound, "__func__", None) is function:
                builtins.rule(bound)(functools.partial(_call, name, cls, bound.__self__))
    return True


def method(cx: Interpreter, owner: Value, name: str) -> Value | None:
    """Return the bound method of a random generator; None if the owner is none, or the name has no rule."""
    _register()
    function = _methods.get(id(virtuals.class_of(cx, owner)), {}).get(name)
    return None if function is None else cx.virtual(forms.METHOD, None, cx.const(function), owner)


builtins.LATE.append(_register)
