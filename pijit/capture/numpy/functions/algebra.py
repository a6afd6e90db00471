"""Rules for products and of linear algebra, which NumPy's own routines compute."""

from typing import Any

from numpy._core import multiarray
from numpy.linalg import _umath_linalg

from pijit.arrays import abi
from pijit.arrays.originals import is_numpys, np
from pijit.arrays.views import Index
from pijit.capture.numpy import arguments, elementwise, routines, shapes
from pijit.capture.numpy.functions.registry import MaybeValue, by_name, rule
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import numbers
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import functools
from pijit.graph import array_ops
from pijit.graph.nodes import Value

_C = vars(multiarray)
_LAPACK = vars(_umath_linalg)

for _function, _routine in ((np.matmul, np.matmul), (np.dot, abi.implementation(np.dot)), (np.ndarray.dot,) * 2):
    builtins.rule(_function)(functools.partial(lambda f, cx, a, b, /: routines.matrix_product(cx, f, a, b), _routine))


def _samples(cx: Interpreter, *arrays: Value) -> list[Any]:
    return [routines.sample(shapes.describe(cx, array)) for array in arrays]


def _of_two(function: Any) -> builtins.Rule:
    def run(cx: Interpreter, a: Value, b: Value, /) -> Value:
        return routines.call(cx, function, [a, b], routines.tried(function, *_samples(cx, a, b)), may_warn=True)

    return run


for _name in ("inner", "vdot"):
    by_name(_name)(_of_two(abi.implementation(getattr(np, _name))))


@by_name("einsum")
def _einsum(cx: Interpreter, subscripts: Value, /, *operands: Value) -> Value:
    like = routines.tried(_C["c_einsum"], arguments.text(cx, subscripts), *_samples(cx, *operands))
    return routines.call(cx, _C["c_einsum"], [subscripts, *operands], like, may_warn=True)


def _correlating(function: Any) -> builtins.Rule:
    def run(cx: Interpreter, a: Value, v: Value, mode: Value, /) -> MaybeValue:
        if arguments.text(cx, mode) not in ("valid", "same", "full"):
            return None
        like = routines.tried(function, *_samples(cx, a, v), "full")
        return routines.call(cx, function, [a, v, mode], like, may_warn=True)

    return run


for _name in ("correlate", "correlate2"):
    rule(Family.FUNCTIONS, _C[_name])(_correlating(_C[_name]))


@by_name("convolve")
def _convolve(cx: Interpreter, a: Value, v: Value, mode: MaybeValue = None) -> MaybeValue:
    long, short = shapes.describe(cx, a), shapes.describe(cx, v)
    if long.rank != 1 or short.rank != 1:
        return None
    if cx.choose(numbers.compare(cx, ">", short.sizes[0], long.sizes[0])):
        long, short = short, long
    backwards = shapes.view(cx, short, Index(((False, False, True),)), cx.const(-1))
    return _correlating(_C["correlate"])(cx, long.value, backwards, mode or cx.const("full"))  # type: ignore[return-value]


@by_name("interp")
def _interp(cx: Interpreter, x: Value, xp: Value, fp: Value) -> MaybeValue:
    operands = [elementwise.operand(cx, value) for value in (x, xp, fp)]
    samples = [routines.sample(given) if isinstance(given, Array) else given.kind.cls(0) for given in operands]
    if any(map(np.iscomplexobj, samples)):
        return None
    return routines.call(cx, _C["interp"], [x, xp, fp], routines.tried(_C["interp"], *samples), may_warn=True)


def _axes(cx: Interpreter, value: Value) -> list[tuple[int, ...]]:
    entries = [arguments.items(cx, entry) for entry in arguments.items(cx, value)]
    return [tuple(arguments.steady(cx, axis, int) for axis in entry) for entry in entries]


@builtins.rule_for_others_of(np.ufunc)
def _generalised(function: np.ufunc, cx: Interpreter, /, *args: Value, **named: Value) -> MaybeValue:
    """Call one of the generalised ufuncs behind `linalg` and `fft`."""
    is_usual = len(args) == function.nin and named.keys() <= {"signature", "axes", "out"}
    if not (is_usual and function.signature and is_numpys(function) and cx.is_in_numpy):
        return None
    shapes.allow(cx, Family.FUNCTIONS)
    operands = [elementwise.operand(cx, arg) for arg in args]
    arrays = [given for given in operands if isinstance(given, Array)]
    if "out" in named:
        out = shapes.describe(cx, named["out"])
        if "axes" not in named or "signature" in named or cx.failed(array_ops.CALL_STORE):
            return None
        _axes(cx, named["axes"])
        for array in arrays:
            shapes.require_apart(cx, out, array)
        routines.fill(cx, function, args, named)
        return named["out"]
    if named.keys() != {"signature"} or len(arrays) < len(args):
        return None
    with np.errstate(all="ignore"):
        ones = [routines.sample(array) + array.dtype.type(1) for array in arrays]
        like = routines.tried(function, *ones, signature=arguments.text(cx, named["signature"]))
    return routines.call(cx, function, args, like, may_warn=True, named=named)


def _lapack(cx: Interpreter, name: str, *values: Value) -> MaybeValue:
    """Emit a call of one of NumPy's LAPACK routines.

    A singular matrix raises the flag for an invalid value, so the call fails, and NumPy says what is wrong.
    """
    arrays = [shapes.describe(cx, value) for value in values]
    if any(array.dtype != np.float64 for array in arrays) or arrays[0].rank < 2:
        return None
    like = routines.tried(_LAPACK[name], *(sample + 1 for sample in _samples(cx, *values)))
    guess = shapes.examples_of(cx, arrays[-1].sizes) if arrays[-1].rank == like.ndim else []
    return routines.call(cx, _LAPACK[name], values, like, may_warn=True, shape=guess)


@rule(Family.FUNCTIONS, np.linalg.solve)
def _solve(cx: Interpreter, a: Value, b: Value) -> MaybeValue:
    return _lapack(cx, "solve1" if shapes.describe(cx, b).rank == 1 else "solve", a, b)


for _name, _routine in {"inv": "inv", "det": "det", "cholesky": "cholesky_lo"}.items():
    rule(Family.FUNCTIONS, getattr(np.linalg, _name))(
        functools.partial(lambda r, cx, a, /: _lapack(cx, r, a), _routine)
    )
