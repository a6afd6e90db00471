"""Random numbers from NumPy's generators, by their own methods. Those here run no Python code, and raise before they
draw."""

import sys
from collections.abc import Sequence
from typing import Any

from pijit.arrays import generators
from pijit.arrays.originals import np
from pijit.arrays.steps import Routine
from pijit.capture.numpy import arguments, elementwise, shapes
from pijit.capture.numpy.shapes import Family, Sizes
from pijit.capture.objects import conversions, numbers, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import functools, math
from pijit.graph import array_ops, forms, kinds, ops
from pijit.graph.nodes import Value, ValueNode

# The parameters before `size`, with their defaults; None where there is none.
_REAL: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("random", "random_sample", "standard_normal", "standard_exponential")},
    **{name: {"loc": 0.0, "scale": 1.0} for name in ("normal", "laplace")},
    "uniform": {"low": 0.0, "high": 1.0},
    "exponential": {"scale": 1.0},
    "lognormal": {"mean": 0.0, "sigma": 1.0},
    "gamma": {"shape": None, "scale": 1.0},
    "beta": {"a": None, "b": None},
}
_WHOLE = {name: {"low": None, "high": ...} for name in ("integers", "randint")}  # with a size they call `np.prod`
_SIZED_BY_ARGUMENTS = ("rand", "randn")
_NORMAL, _UNIFORM = ("normal", "standard_normal"), ("random", "random_sample", "rand", "uniform")
_methods: dict[int, dict[str, Any]] = {}  # by the identity of the class


def _draw(cx: Interpreter, function: Any, args: list[Value], kind: kinds.Kind) -> ValueNode:
    routine = Routine(shapes.setting(cx), function, len(args), False)
    boxed = kinds.exact(kind.cls) if kind.unboxed else kind
    node = shapes.emit(cx, array_ops.CALL_STORE, [cx.real(arg) for arg in args], routine, boxed)
    return cx.emit(ops.UNBOX, node, attr=kind, kind=kind) if kind.unboxed else node


def _reals(cx: Interpreter, function: Any, args: list[Value], sizes: Sizes | None) -> ValueNode:
    if sizes is None:
        return _draw(cx, function, args, kinds.FLOAT)
    node = _draw(cx, function, args, shapes.kind_for(elementwise.FLOAT64, len(sizes)))
    return shapes.hint_shape(cx, node, shapes.examples_of(cx, sizes))


def _direct(cx: Interpreter, name: str, generator: Value, reals: Sequence[Value]) -> ValueNode | None:
    """Draw one float without a call of the method, whose checks become guards."""
    cls, is_normal = virtuals.class_of(cx, cx.narrow(generator)), name in _NORMAL
    if not (name in (*_NORMAL, *_UNIFORM) and (offset := generators.offset_of_bits(cls))):
        return None
    normal = "random_standard_normal" if is_normal and cls.__name__ == "Generator" else ""
    if (is_normal and not (normal and generators.exported(normal))) or cx.failed(ops.GUARD):
        return None
    scaling = [conversions.convert(cx, cx.node(real), elementwise.FLOAT64) for real in reals]
    if scaling:
        scaling[1] = scaling[1] if is_normal else cx.emit(ops.FLOAT_OPS["sub"], scaling[1], scaling[0])
        for relation, limit in ((">", 0.0), ("<", math.inf)):
            cx.guard(numbers.compare(cx, relation, scaling[1], cx.const(limit)))
    method = _methods[id(cls)]["standard_normal" if is_normal else "random"]
    draw = generators.Draw(shapes.setting(cx), method, 1, False, offset, normal)
    variate = shapes.emit(cx, array_ops.DRAW, [cx.real(generator)], draw, None)
    if not scaling:
        return variate
    return cx.emit(ops.FLOAT_OPS["add"], scaling[0], cx.emit(ops.FLOAT_OPS["mul"], scaling[1], variate))


def _integer(cx: Interpreter, name: str, generator: Value, limits: list[ValueNode]) -> ValueNode:
    cls, is_legacy = virtuals.class_of(cx, cx.narrow(generator)), name == "randint"
    kind, method = kinds.INT if is_legacy else kinds.SCALARS[np.int64], _methods[id(cls)][name]
    offset, function = generators.offset_of_bits(cls), "random_bounded_uint64_fill"
    if not (offset and generators.exported(function)):
        return _draw(cx, method, [generator, *limits], kind)
    low, high = [cx.const(0), *limits][-2:]
    cx.guard(numbers.compare(cx, "<", low, high))
    draw = generators.Draw(shapes.setting(cx), method, 3, False, offset, function, is_legacy)
    return shapes.emit(cx, array_ops.DRAW_INTEGER, [cx.real(generator), low, high], draw, kind)


def _call(name: str, function: Any, cls: type | None, cx: Interpreter, /, *args: Value, **named: Value) -> Value | None:
    """Emit a call of a function that draws random numbers. With a class, the first argument is the generator."""
    shapes.allow(cx, Family.CONSTRUCTORS)
    owner, given = list(args[: cls is not None]), args[cls is not None :]
    if cls is not None and not (owner and virtuals.class_of(cx, cx.narrow(owner[0])) is cls):
        return None
    generator = owner[0] if owner else cx.const(function.__self__)
    if name in _SIZED_BY_ARGUMENTS:
        if not (given or named) and (variate := _direct(cx, name, generator, ())):
            return variate
        counts = tuple(arguments.integer(cx, count) for count in given)
        return None if named else _reals(cx, function, [*owner, *counts], counts or None)
    defaults = (_REAL | _WHOLE)[name]
    names = [*defaults, "size"]
    if len(given) > len(names) or not named.keys() <= set(names[len(given) :]):
        return None
    bound = dict(zip(names, given)) | named
    if any(default is None and key not in bound for key, default in defaults.items()):
        return None
    size = None if arguments.is_absent(cx, bound.get("size")) else bound["size"]
    if name in _WHOLE:
        limits = [cx.node(bound[key]) for key in defaults if key in bound]
        is_single = size is None and all(limit.kind in (kinds.INT, kinds.SCALARS[np.int64]) for limit in limits)
        return _integer(cx, name, generator, [conversions.plain(cx, limit) for limit in limits]) if is_single else None
    operands = [elementwise.operand(cx, bound.get(key) or cx.const(default)) for key, default in defaults.items()]
    reals: list[Value] = [n for n in operands if isinstance(n, ValueNode) and n.kind is not kinds.COMPLEX]
    sizes = None if size is None else arguments.sizes(cx, size)
    if len(reals) != len(operands) or sizes == ():
        return None
    if sizes is None and (variate := _direct(cx, name, generator, reals)):
        return variate
    shape = [] if sizes is None else [sizes[0] if len(sizes) == 1 else cx.virtual(forms.TUPLE, None, *sizes)]
    return _reals(cx, function, [*owner, *reals, *shape], sizes)


def _register() -> bool:
    module: Any = sys.modules.get("numpy.random")
    if not hasattr(module, "test"):  # its last name
        return False
    for cls in () if _methods else (module._generator.Generator, module.mtrand.RandomState):
        names = [name for name in (*_REAL, *_WHOLE, *_SIZED_BY_ARGUMENTS) if name in vars(cls)]
        _methods[id(cls)] = {name: vars(cls)[name] for name in names}
        for name, function in _methods[id(cls)].items():
            builtins.rule(function)(functools.partial(_call, name, function, cls))
            bound = vars(module.mtrand).get(name)
            if getattr(bound, "__func__", None) is function:
                builtins.rule(bound)(functools.partial(_call, name, bound, None))
    return True


def method(cx: Interpreter, owner: Value, name: str) -> Value | None:
    """Return the bound method of a random generator; None if the owner is none, or the name has no rule."""
    _register()
    function = _methods.get(id(virtuals.class_of(cx, owner)), {}).get(name)
    return None if function is None else cx.virtual(forms.METHOD, None, cx.const(function), owner)


builtins.LATE.append(_register)
