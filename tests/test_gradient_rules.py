"""Each rule against finite differences, and against JAX where that is installed."""

import importlib.util
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pijit
from pijit.gradients import rules
from tests.slopes import check, flat

UNARY = """
    negative positive conjugate absolute fabs square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos
    tan
    arcsin arccos arctan sinh cosh tanh arcsinh arctanh sinc deg2rad radians rad2deg degrees nan_to_num copy
""".split()
BINARY = """
    add subtract multiply divide power float_power remainder fmod copysign logaddexp logaddexp2 arctan2 hypot maximum
    minimum fmax fmin
""".split()
REDUCTIONS = "sum nansum mean nanmean prod max min amax amin nanmax nanmin ptp var std median".split()

# `x` and `y` are floats, `u` and `v` vectors of 3, `w` of 12, `a` and `b` of 3 by 4, `s` square, and `t` 2 by 3 by 4.
IN_JAX = [
    *(f"np.{name}(a) + np.{name}(x) + np.{name}(u)[:, None]" for name in UNARY),
    *(f"np.{name}(a, u[:, None]) + np.{name}(x, b)" for name in BINARY),
    *(f"np.{name}(u, v) + np.{name}(x, y)" for name in BINARY),
    *(f"np.{name}(a) + np.{name}(t, axis=1) + np.{name}(t, -1, keepdims=True)[:, 0]" for name in REDUCTIONS),
    *(f"t.{name}(axis=(0, 2)) * u.{name}()" for name in "sum mean prod max min var std".split()),
    *(
        f"(a {sign} u[:, None]) + (x {sign} b) + (u {sign} y)[:, None] + (x {sign} y)"
        for sign in "+ - * / ** %".split()
    ),
    *(f"np.linalg.norm(w, {order})" for order in "None 1 2 3 np.inf -np.inf".split()),
    *(f"np.linalg.norm(t, {order}, (1, 2))" for order in "'fro' 'nuc' 1 -1 2 -2 np.inf".split()),
    *(f"np.convolve(w, u, '{mode}') * np.convolve(a[0], w, '{mode}').sum()" for mode in ("full", "same", "valid")),
    *(f"np.pad(a, 2, mode='{mode}')" for mode in rules.PADDINGS),
    *"""
    np.arccosh(1 + a); -a + (+b) + abs(a - b) + a**2 + 2**a + a**-1.5; a // 0.3 * b + np.floor(4 * a) * b + np.sign(b)
    np.where(a > b, a, x) + np.where(u > 0.5, 0.0, v)[:, None]
    np.clip(a, 0.3, 0.6) + a.clip(b - 0.1, x) + a.clip(max=y)
    a.copy() * a.astype(np.float64); np.full((2, 3), x) * np.full_like(u, y); np.linspace(x, y, 5); a.var(ddof=1)
    np.cumsum(a) + a.cumsum(1).ravel(); np.cumprod(a, 0) * u.cumprod()[:, None]; np.cumprod(a * (a > 0.4), 1)
    np.prod(a * (a > 0.3), 0); np.add.reduce(a) + np.add.accumulate(b); np.logaddexp.reduce(t, 1)
    np.diff(a) + np.diff(b, 2, axis=0)[:, 1:]; np.sort(a) + np.sort(b, 0); np.roll(a, 1) + np.roll(b, (1, -1), (0, 1))
    np.trace(s) + a.trace(1) + np.trace(t, 0, 1, 2); np.bincount(np.array([0, 2, 0]), u); np.polyval(u, a)
    np.interp(a, np.cumsum(u) - 0.2, v); np.average(a, 0, u); np.trapezoid(w, np.cumsum(w))
    u @ v + u @ a + a.T @ v + (s @ a)[0]; t @ a.T + s @ t @ a[0]. reshape(4, 1); u @ t + (t @ a[0]).sum()
    np.matmul(s, a); np.dot(u, v) + np.dot(x, u) + s.dot(v); np.dot(s, t); np.dot(t, a.T); np.inner(a, t)
    np.vdot(a, b); np.outer(a, u); np.subtract.outer(u, a) * np.multiply.outer(v, b); np.kron(a, u); np.kron(s, a)
    np.tensordot(t, a) + np.tensordot(t, s, (1, 0)).sum(); np.tensordot(t, a, ([2, 1], [1, 0])); np.cross(u, a.T)
    np.einsum('ij,kj->ik', a, b); np.einsum('ii', s) + np.einsum('ii->i', s); np.einsum('...j,ij', t, a)
    np.einsum('i,ij,j->', u, s, v); np.einsum('bij->j', t); np.einsum('ij,ij->ij', a, b[:1]); np.einsum('ij->ji', a)
    np.linalg.solve(s, u) + np.linalg.solve(s, a).T; np.linalg.solve(t[..., :3] + s, v); np.linalg.inv(s)
    np.linalg.det(s) + np.linalg.det(t[..., 1:]); np.linalg.slogdet(s)[1]; np.linalg.cholesky(s @ s.T)
    np.linalg.cholesky(s @ s.T, upper=True); np.linalg.norm(a, axis=1) + np.linalg.norm(u); np.linalg.matrix_power(s, 3)
    a[1] + a[-1, 2] + b[::-1, None, 1] + t[..., 0, 1:2].sum(); a[np.array([0, 0, 2])]; w[w > 0.5].sum(); a[a[:, 0] > 0]
    a[np.array([0, 0, 2]), np.array([1, 1, 3])]; t[:, np.array([2, 0]), 1:]; a.T.reshape(2, 6)
    a.T.ravel('F') + a.flatten()
    np.array([[x, 1.0], [y, x]]); np.array([u, v]); np.asarray([x, y]) * np.array(u)[:2]
    np.concatenate([u, v, np.ones(2)])
    np.stack([a, b], axis=1); np.hstack([u, x]); np.vstack([a, b[0]]); np.dstack([a, b]); np.column_stack([u, a])
    np.block([[a, s]]); np.append(u, x); np.delete(w, 3); np.resize(u, (2, 4)); np.squeeze(np.expand_dims(u, 0))
    np.transpose(t, (1, 2, 0)) * np.moveaxis(t, 0, 2); np.swapaxes(t, 0, 1); np.broadcast_to(u, (2, 3)) * v
    np.flip(a) + np.fliplr(b) + np.flipud(a) + np.rot90(b).T; np.atleast_2d(x) * np.atleast_1d(u); np.tile(u, (2, 2))
    np.repeat(a, 2, axis=0) + b.repeat(2, 0); np.take(a, np.array([1, 1]), axis=1); np.split(w, 3)[1]
    np.take_along_axis(a, np.argsort(b), 1); np.diag(u) + np.diag(s) + np.diagflat(v) + s.diagonal()
    np.tril(a) - np.triu(b, 1)
    """.replace("\n", ";").split(";"),
]
IN_JAX = [text.strip() for text in IN_JAX if text.strip()]
ONLY_HERE = [
    *(f"math.{name}(x)" for name in "fabs sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos".split()),
    *(f"math.{name}(x)" for name in "atan sinh cosh tanh asinh atanh radians degrees erf erfc lgamma gamma".split()),
    *(f"math.{name}(x, y)" for name in "pow fmod copysign atan2 hypot log".split()),
    *"""
    math.acosh(1 + x); math.lgamma(-x); math.hypot(x, y, 2.0); math.dist(u, v); math.fsum(w); math.prod(w); sum(a)
    sum(w, x)
    max(x, y) * min(x, y, 0.5) + max(u); pow(x, y) + divmod(x, y)[1] + round(x, 1)
    float(u[0]) * np.float64(x) * u[1].item()
    np.array(a.tolist()) * a.item(5); np.sum([x, y]) * u * [x, 1, y]; np.fromiter((z * z for z in u), float)
    np.linalg.cholesky(np.eye(72) + np.outer(np.tile(w, 6), np.tile(w, 6))); np.diag(a, 1) + np.diag(np.diag(u, -1), -1)
    np.cov(a); np.gradient(w) * np.gradient(a, x, axis=1).ravel()
    np.linalg.cholesky(s); np.linalg.det(np.outer(u, v) * [[1], [1], [0]] + a[:, :3] * (x - 0.0) * [[1], [1], [0]])
    a.T.ravel('K'); np.lib.stride_tricks.sliding_window_view(w, 3) * u; np.meshgrid(u, v, copy=False)[1] * s
    """.strip()
    .replace("\n", ";")
    .split(";"),
]
SCIPY = "erf(a) erfc(a) gammaln(a) gamma(a) expit(a) logit(a) ndtr(a) xlogy(a,b) logsumexp(a,axis=1)".split()
SHAPES = {"x": (), "y": (), "u": 3, "v": 3, "w": 12, "a": (3, 4), "b": (3, 4), "s": (3, 3), "t": (2, 3, 4)}


def function_of(text, **names):
    names = {"np": np, "math": math, **names}
    source = f"""
def f(point):
    {", ".join(SHAPES)} = point
    result = {text.strip()}
    return np.sum(result * np.cos(np.arange(np.size(result))).reshape(np.shape(result)))
"""
    exec(source, names)
    return names["f"]


def point_of(seed):
    rng = np.random.default_rng(seed)
    point = {name: rng.uniform(0.1, 0.9, shape) if shape else rng.uniform(0.1, 0.9) for name, shape in SHAPES.items()}
    point["s"] += 2 * np.eye(3)
    return list(point.values())


few = settings(max_examples=settings.default.max_examples // 10)


@pytest.mark.parametrize("text", IN_JAX + ONLY_HERE)
@few
@given(seed=st.integers(0, 2**32))
def test_a_rule_agrees_with_finite_differences(text, seed):
    check(function_of(text), point_of(seed), calls=2, step=1e-7)


@pytest.mark.parametrize("text", SCIPY)
def test_the_rules_for_scipy(text):
    check(function_of(f"special.{text}", special=pytest.importorskip("scipy.special")), point_of(1), calls=2)


def test_every_rule_is_tested():
    texts = " ".join(IN_JAX + ONLY_HERE + SCIPY)
    for names in (*rules._TABLE, *rules._ARRANGING):
        last = [name.rpartition(".")[2] for name in names.split()]
        assert names in ("arange", "ndarray.__deepcopy__") or any(f"{name}(" in texts for name in last), names


@pytest.fixture
def jax():
    if importlib.util.find_spec("jax") is None:
        pytest.skip("JAX is not installed")
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


@pytest.mark.parametrize("text", IN_JAX)
def test_a_rule_agrees_with_jax(text, jax):
    point = point_of(2)
    expected = jax.grad(function_of(text, np=jax.numpy))(point)
    found = pijit.grad(function_of(text))(point)
    np.testing.assert_allclose(flat(found), flat(expected), rtol=1e-9, atol=1e-12)


KINKS = {
    "np.abs(v - 1).sum()": [1, 1, -1],
    "np.maximum(v, 1).sum() + 4 * np.minimum(v[0], v[1])": [2.5, 2.5, 0],
    "v.max() + 4 * v[:2].min()": [2.5, 2.5, 0],
    "np.clip(v, 0, 1).sum()": [0.5, 0.5, 0.5],
    "(v**0).sum() + (v**2).sum() + v[2] ** v[0]": [2, 2, 1],
    "v.prod() + np.round(v).sum()": [0, 0, 1],
    "np.sort(v) @ np.arange(3.0)": [1, 2, 0],
    "np.sqrt(v).sum()": [0.5, 0.5, np.inf],
}


@pytest.mark.parametrize("text", KINKS)
def test_ties_and_kinks(text):
    gradient = pijit.grad(eval(f"lambda v: {text}"))
    assert [gradient(np.array([1.0, 1.0, 0.0])).tolist() for _ in range(3)] == [KINKS[text]] * 3


@pytest.mark.parametrize("text", KINKS)
def test_ties_and_kinks_are_those_of_jax(text, jax):
    function = eval(f"lambda v: {text}", {"np": jax.numpy})
    assert jax.grad(function)(jax.numpy.array([1.0, 1.0, 0.0])).tolist() == KINKS[text]
