"""The one table of derivatives.

A rule has the function's parameters, and for each that may be active a formula for its adjoint. In a formula, `g` is
the adjoint of the result `y`, `a_shape` is the shape of the parameter `a`, and `shared` is the rule's own formula of
that name. Only what a formula names is saved. Broadcasting is undone afterwards. A call that does not fit the
parameters has no rule.

Formulas are text, since they are used in three ways: on arrays, on floats, and as a part of generated code.
"""

import re
import sys
from collections.abc import Callable
from typing import Any

from pijit.arrays.originals import np
from pijit.cpython import originals
from pijit.cpython.originals import functools, math, operator
from pijit.gradients import pullbacks

_NAME = re.compile(r"(?<![\w.])[a-z]\w*\b(?!=[^=])")  # neither an attribute nor a keyword
_ON_FLOATS = "sin cos sinh cosh exp log sqrt pi"
FLOAT_NAMES: dict[str, Any] = {name: getattr(math, name) for name in _ON_FLOATS.split()}
ARRAY_NAMES: dict[str, Any] = {name: value for name, value in vars(pullbacks).items() if name[0] != "_"}
ARRAY_NAMES |= {name: getattr(np, name) for name in _ON_FLOATS.split()}


class Formula:
    def __init__(self, text: str, parameters: tuple[str, ...]) -> None:
        self.text = text
        known = {"g", "y", "shared", *parameters, *(f"{name}_shape" for name in parameters)}
        self.names = tuple(name for name in dict.fromkeys(_NAME.findall(text)) if name in known)

    @functools.cached_property
    def on_arrays(self) -> Callable[..., Any]:
        """Takes the values of `names`."""
        return eval(f"lambda {', '.join(self.names)}: {self.text}", ARRAY_NAMES)  # type: ignore[no-any-return]

    def written_with(self, texts: dict[str, str]) -> str:
        """Give the formula with these expressions in the place of its names."""
        return _NAME.sub(lambda found: texts[found[0]] if found[0] in self.names else found[0], self.text)

    @functools.cached_property
    def suits_floats(self) -> bool:
        return set(compile(self.text, "", "eval").co_names) <= {*self.names, *FLOAT_NAMES}


class Rule:
    def __init__(self, signature: str, *formulas: str | None, shared: str | None = None, each: bool = False) -> None:
        self._signature, self._texts, self._shared = signature, formulas, shared
        self.is_elementwise = each

    @functools.cached_property
    def bind(self) -> Callable[..., dict[str, Any]]:
        return eval(f"lambda {self._signature}: locals()", {})  # type: ignore[no-any-return]

    @functools.cached_property
    def parameters(self) -> tuple[str, ...]:
        return self.bind.__code__.co_varnames

    @functools.cached_property
    def formulas(self) -> dict[str, Formula]:
        return {name: Formula(text, self.parameters) for name, text in zip(self.parameters, self._texts) if text}

    @functools.cached_property
    def shared(self) -> Formula | None:
        return Formula(self._shared, self.parameters) if self._shared else None

    @functools.cached_property
    def slopes(self) -> list[Callable[..., float]] | None:
        """For each operand of an element-wise rule, its slope as a function of `y` and the operands, all floats."""
        if not self.is_elementwise or tuple(self.formulas) != self.parameters:
            return None
        if not all(formula.suits_floats for formula in self.formulas.values()):
            return None
        head = f"lambda y, {', '.join(self.parameters)}, g=1.0: "
        return [eval(head + formula.text, FLOAT_NAMES) for formula in self.formulas.values()]


def _each(*formulas: str) -> Rule:
    return Rule(", ".join("ab"[: len(formulas)]) + ", /", *formulas, each=True)


def _reduction(formula: str, more: str = "dtype=None, *, ") -> Rule:
    return Rule(f"a, axis=None, {more}keepdims=False", formula)


_G, _Y = "kept(g, axis, keepdims)", "kept(y, axis, keepdims)"
_CENTRED = "(a - a.mean(axis=axis, keepdims=True)) / (counted(a.shape, axis) - ddof)"
_LOWER = "((a > min) + 0.5 * (a == min))"
_UPPER = "((np.maximum(a, min) < max) + 0.5 * (np.maximum(a, min) == max))"

# The keys are lists of names. One with a dot is looked up in that module, and the others in NumPy.
_TABLE: dict[str, Rule] = {
    "add operator.add": _each("g", "g"),
    "subtract operator.sub": _each("g", "-g"),
    "multiply operator.mul": _each("g * b", "g * a"),
    "divide operator.truediv": _each("g / b", "-g * y / b"),
    "power float_power operator.pow math.pow": _each("g * b * a ** (b - 1 + (b == 0))", "g * y * log(a + (a == 0))"),
    "remainder operator.mod": _each("g", "-g * (a // b)"),
    "fmod math.fmod": _each("g", "g * (y - a) / b"),
    "negative operator.neg": _each("-g"),
    "positive conjugate operator.pos builtins.float float64 float32": _each("g"),
    "absolute fabs builtins.abs math.fabs": _each("g * (2.0 * (a >= 0) - 1.0)"),
    "copysign math.copysign": _each("g * (2.0 * ((a >= 0) == (y >= 0)) - 1.0)", "g * 0.0"),
    "square": _each("g * 2.0 * a"),
    "reciprocal": _each("-g * y * y"),
    "sqrt math.sqrt": _each("g * 0.5 / y"),
    "cbrt math.cbrt": _each("g / (3.0 * y * y)"),
    "exp math.exp": _each("g * y"),
    "exp2 math.exp2": _each(f"g * y * {math.log(2)}"),
    "expm1 math.expm1": _each("g * (y + 1.0)"),
    "log math.log": _each("g / a"),
    "log2 math.log2": _each(f"g / (a * {math.log(2)})"),
    "log10 math.log10": _each(f"g / (a * {math.log(10)})"),
    "log1p math.log1p": _each("g / (1.0 + a)"),
    "logaddexp": _each("g * exp(a - y)", "g * exp(b - y)"),
    "logaddexp2": _each("g * 2.0 ** (a - y)", "g * 2.0 ** (b - y)"),
    "sin math.sin": _each("g * cos(a)"),
    "cos math.cos": _each("-g * sin(a)"),
    "tan math.tan": _each("g * (1.0 + y * y)"),
    "arcsin math.asin": _each("g / sqrt(1.0 - a * a)"),
    "arccos math.acos": _each("-g / sqrt(1.0 - a * a)"),
    "arctan math.atan": _each("g / (1.0 + a * a)"),
    "arctan2 math.atan2": _each("g * b / (a * a + b * b)", "-g * a / (a * a + b * b)"),
    "sinh math.sinh": _each("g * cosh(a)"),
    "cosh math.cosh": _each("g * sinh(a)"),
    "tanh math.tanh": _each("g * (1.0 - y * y)"),
    "arcsinh math.asinh": _each("g / sqrt(a * a + 1.0)"),
    "arccosh math.acosh": _each("g / sqrt(a * a - 1.0)"),
    "arctanh math.atanh": _each("g / (1.0 - a * a)"),
    "sinc": _each("g * (cos(pi * a) - y) / (a + (a == 0))"),
    "hypot math.hypot": _each("g * a / (y + (y == 0))", "g * b / (y + (y == 0))"),
    "deg2rad radians math.radians": _each(f"g * {math.pi / 180}"),
    "rad2deg degrees math.degrees": _each(f"g * {180 / math.pi}"),
    "maximum": _each("g * ((a > b) + 0.5 * (a == b))", "g * ((b > a) + 0.5 * (a == b))"),
    "minimum": _each("g * ((a < b) + 0.5 * (a == b))", "g * ((b < a) + 0.5 * (a == b))"),
    "fmax fmin": _each("g * ((a == y) * (b != y))", "g * (b == y)"),
    "math.erf scipy.special.erf": _each(f"g * {2 / math.sqrt(math.pi)} * exp(-a * a)"),
    "math.erfc scipy.special.erfc": _each(f"g * {-2 / math.sqrt(math.pi)} * exp(-a * a)"),
    "math.lgamma scipy.special.gammaln": _each("g * digamma(a)"),
    "math.gamma scipy.special.gamma": _each("g * y * digamma(a)"),
    "scipy.special.expit": _each("g * y * (1.0 - y)"),
    "scipy.special.logit": _each("g / (a * (1.0 - a))"),
    "scipy.special.ndtr": _each(f"g * {1 / math.sqrt(2 * math.pi)} * exp(-0.5 * a * a)"),
    "scipy.special.xlogy": _each("g * log(b)", "g * a / (b + (a == 0) * (b == 0))"),
    "where": Rule("test, a, b, /", None, "np.where(test, g, 0.0)", "np.where(test, 0.0, g)", each=True),
    "clip ndarray.clip": Rule(
        "a, min=None, max=None", f"g * {_LOWER} * {_UPPER}", f"g * (1 - {_LOWER}) * {_UPPER}", f"g * (1 - {_UPPER})"
    ),
    "nan_to_num": Rule("a, *, nan=0.0, posinf=None, neginf=None", "np.where(np.isfinite(a), g, 0.0)"),
    "copy ndarray.copy ndarray.__copy__": Rule("a, order='K'", "g"),
    "ndarray.__deepcopy__": Rule("a, memo", "g"),
    "astype ndarray.astype": Rule("a, dtype, *, order='K', casting=None, copy=True", "g"),
    "full": Rule("shape, fill_value, dtype=None, order='C'", None, "g"),
    "full_like": Rule("like, fill_value, dtype=None", "g * 0.0", "g"),
    "arange": Rule("start, stop=None, step=None, dtype=None"),
    "linspace": Rule(
        "start, stop, num=50, endpoint=True",
        "pull_linspace(g, num, endpoint, False)",
        "pull_linspace(g, num, endpoint, True)",
    ),
    # Reductions and scans.
    "sum ndarray.sum": _reduction(_G),
    "nansum": _reduction(f"{_G} * (a == a)"),
    "mean ndarray.mean": _reduction(f"{_G} / counted(a_shape, axis)"),
    "nanmean": _reduction(f"{_G} * (a == a) / (a == a).sum(axis=axis, keepdims=True)"),
    "prod ndarray.prod": _reduction(f"{_G} * product_of_others(a, axis)"),
    "max min amax amin nanmax nanmin ndarray.max ndarray.min": _reduction(f"shared_by({_G}, a == {_Y}, axis)", "*, "),
    "ptp": _reduction(
        f"shared_by({_G}, a == a.max(axis, keepdims=True), axis) - shared_by({_G}, a == a.min(axis, keepdims=True), axis)",  # noqa: E501
        "*, ",
    ),
    "var ndarray.var": _reduction(f"2.0 * {_G} * {_CENTRED}", "dtype=None, *, ddof=0, "),
    "std ndarray.std": _reduction(f"{_G} / {_Y} * {_CENTRED}", "dtype=None, *, ddof=0, "),
    "median": _reduction("pull_median(g, a, axis, keepdims)", "*, "),
    "cumsum ndarray.cumsum": Rule("a, axis=None, dtype=None", "pull_cumsum(g, a_shape, axis)"),
    "cumprod ndarray.cumprod": Rule("a, axis=None, dtype=None", "pull_cumprod(g, a, y, axis)"),
    "add.reduce": Rule("a, axis=0, *, keepdims=False", _G),
    "add.accumulate": Rule("a, axis=0", "pull_cumsum(g, a_shape, axis)"),
    "logaddexp.reduce": Rule("a, axis=0, *, keepdims=False", f"{_G} * exp(a - {_Y})"),
    "scipy.special.logsumexp": _reduction(f"{_G} * exp(a - {_Y})", "*, "),
    "roll": Rule("a, shift, axis=None", "np.roll(g, np.negative(shift), axis)"),
    "diag": Rule("v, k=0", "pull_diag(g, v_shape, k)"),
    "diff": Rule("a, n=1, axis=-1", "pull_diff(g, n, axis)"),
    "sort": Rule("a, axis=-1, kind=None, *, stable=None", "pull_sort(g, a, axis)"),
    "trace ndarray.trace": Rule("a, offset=0, axis1=0, axis2=1", "pull_trace(g, a_shape, offset, axis1, axis2)"),
    "bincount": Rule("x, weights=None, minlength=0", None, "g[x]"),
    "polyval": Rule("p, x", "pull_polyval(g, x, len(p))", "g * np.polyval(np.polyder(p), x)"),
    "interp": Rule(
        "x, xp, fp",
        "g * slope_of_interp(x, xp, fp)",
        "pull_interp(-g * slope_of_interp(x, xp, fp), x, xp)",
        "pull_interp(g, x, xp)",
    ),
    # Products.
    "matmul linalg.matmul operator.matmul": Rule(
        "a, b, /", "matmul_left(g, a_shape, b)", "matmul_right(g, a, b_shape)"
    ),
    "dot ndarray.dot": Rule("a, b", "pull_dot(g, a, b, 0)", "pull_dot(g, a, b, 1)"),
    "inner": Rule("a, b, /", "pull_dot(g, a, b, 0, -1)", "pull_dot(g, a, b, 1, -1)"),
    "vdot": Rule("a, b, /", "g * b.reshape(a_shape)", "g * a.reshape(b_shape)"),
    "outer linalg.outer": Rule("a, b", "(g @ b.ravel()).reshape(a_shape)", "(a.ravel() @ g).reshape(b_shape)"),
    "tensordot": Rule("a, b, axes=2", "pull_tensordot(g, a, b, axes, 0)", "pull_tensordot(g, a, b, axes, 1)"),
    "kron": Rule("a, b", "pull_kron(g, a, b, 0)", "pull_kron(g, a, b, 1)"),
    "cross linalg.cross": Rule("a, b", "np.linalg.cross(b, g)", "np.linalg.cross(g, a)"),
    "convolve": Rule("a, v, mode='full'", "pull_convolve(g, a.size, v)", "pull_convolve(g, v.size, a)"),
    # Linear algebra.
    "linalg.solve": Rule(
        "a, b", "pull_solve(shared, y, len(b_shape))", "shared", shared="solve_back(g, a, len(b_shape))"
    ),
    "linalg.inv": Rule("a", "-y.mT @ g @ y.mT"),
    "linalg.det": Rule("a", "g[..., None, None] * cofactors(a, y)"),
    "linalg.slogdet": Rule("a", "g[..., None, None] * np.linalg.inv(a).mT"),
    "linalg.cholesky": Rule("a, /, *, upper=False", "pull_cholesky(g, y, upper)"),
    "linalg.norm": Rule("x, ord=None, axis=None, keepdims=False", "pull_norm(g, x, y, ord, axis, keepdims)"),
}
# Python's `max` and `min` of two numbers, which keep the first at a tie.
CHOICES: dict[Any, Rule] = {max: _each("g * (not b > a)", "g * (b > a)"), min: _each("g * (not b < a)", "g * (b < a)")}
CONSTANT = Rule("")
LOG_TO_BASE = _each("g / (a * log(b))", "-g * y / (b * log(b))")

# These only move elements, so calling them on addresses says where each came from. Each has the parameters that hold
# elements, which come first, and the others that it may be given.
_ARRANGING = {
    "array asarray asanyarray ascontiguousarray asfortranarray": ("object", "dtype copy order ndmin"),
    "concatenate concat stack": ("arrays", "axis dtype"),
    "hstack vstack dstack column_stack block": ("tup", "dtype"),
    "append": ("arr values", "axis"),
    "delete": ("arr", "obj axis"),
    "reshape ravel resize squeeze expand_dims transpose swapaxes moveaxis broadcast_to": ("a", "shape order axis axes"),
    "flip fliplr flipud rot90 atleast_1d atleast_2d atleast_3d": ("m", "axis k axes"),
    "tile repeat": ("a", "reps repeats axis"),
    "take take_along_axis": ("a", "indices axis mode"),
    "diagflat diagonal tril triu": ("v", "k offset axis1 axis2"),
    "pad": ("array", "pad_width mode"),
    "ndarray.reshape ndarray.ravel ndarray.flatten ndarray.squeeze ndarray.transpose": ("self", "order axis"),
    "ndarray.repeat ndarray.take ndarray.diagonal ndarray.swapaxes": ("self", "repeats indices axis mode offset"),
    "ndarray.tolist ndarray.item": ("self", ""),
}
PADDINGS = ("constant", "edge", "reflect", "symmetric", "wrap")  # the modes that only move elements

# Their results do not change when the arguments change a little, and they write to nothing but `out`.
_STEPWISE = """
    zeros ones empty eye identity zeros_like ones_like empty_like shape ndim size result_type iscomplexobj isrealobj
    floor ceil trunc rint round around sign signbit floor_divide isnan isinf isfinite isclose allclose array_equal
    equal not_equal less less_equal greater greater_equal logical_and logical_or logical_not logical_xor isscalar
    argmax argmin argsort argpartition argwhere nonzero flatnonzero count_nonzero searchsorted digitize any all
    array2string array_repr array_str shares_memory may_share_memory errstate save savez savetxt
    ndarray.argmax ndarray.argmin ndarray.argsort ndarray.nonzero ndarray.any ndarray.all ndarray.round
    math.floor math.ceil math.trunc math.isnan math.isinf math.isfinite math.isclose operator.floordiv
"""


_ROUNDING = "round around ndarray.round"  # whose third argument is `out`


def _named(name: str) -> Any:
    """Find the real function, even if the program has patched its name. SciPy's have to be imported already."""
    head, _, last = name.rpartition(".")
    if head in ("builtins", "math", "operator"):
        return getattr(getattr(originals, head), last)
    if head == "scipy.special":
        return getattr(sys.modules.get(head), last, None)
    owner = getattr(np, head) if head else np
    return (owner, last) if isinstance(owner, np.ufunc) else getattr(owner, last)


RULES: dict[Any, Rule] = {}
ARRANGING = {
    _named(name): (len(held.split()), frozenset(others.split()))
    for names, (held, others) in _ARRANGING.items()
    for name in names.split()
}
STEPWISE = frozenset(map(_named, _STEPWISE.split()))
ROUNDING = frozenset(map(_named, _ROUNDING.split()))
OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"}
OPERATORS |= {"@": "matmul", "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor"}
UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": operator.pos, "~": operator.invert}


@functools.cache
def _fill(has_scipy: bool) -> None:
    RULES.update({found: rule for names, rule in _TABLE.items() for name in names.split() if (found := _named(name))})


def refresh() -> None:
    """Take in SciPy's functions, once the program has imported them."""
    _fill(hasattr(sys.modules.get("scipy.special"), "logsumexp"))


@functools.cache
def _einsum(count: int) -> Rule:
    operands = "".join(f"a{n}, " for n in range(count))
    formulas = [f"pull_einsum(g, subscripts, ({operands}), {n})" for n in range(count)]
    return Rule(f"subscripts, {operands}/, *, optimize=False", None, *formulas)


@functools.cache
def _outer(rule: Rule) -> Rule:
    texts = {"g": "g", "y": "y", "a": "a.reshape(a.shape + (1,) * b.ndim)", "b": "b"}
    left, right = (formula.written_with(texts) for formula in rule.formulas.values())
    return Rule("a, b, /", f"({left}).sum(axis=tuple(range(len(a_shape), g.ndim)))", right)


def rule_for(key: Any, args: tuple[Any, ...]) -> Rule | None:
    """Find the rule of a function, a method of arrays, or a ufunc with the name of its method."""
    if key is np.einsum:
        return _einsum(len(args) - 1) if args and type(args[0]) is str else None
    if key is math.log and len(args) == 2:
        return LOG_TO_BASE
    if type(key) is tuple and key[1] == "outer" and key[0] in RULES and RULES[key[0]].is_elementwise:
        return _outer(RULES[key[0]])
    return RULES.get(key)


def has_rule(key: Any) -> bool:
    is_outer = type(key) is tuple and key[1] == "outer"
    return is_outer or key is np.einsum or key in RULES or key in ARRANGING or key in STEPWISE


refresh()
REDUCTIONS = frozenset(RULES[function] for function in (np.sum, np.mean, np.max, np.prod, np.var, np.std))
