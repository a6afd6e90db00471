"""The formulas that are too long for the table of rules. `g` is the adjoint of the result `y`."""

import functools
import math
import string
from typing import Any

import numpy as np

_BLOCK = 32  # columns of a triangle that are inverted at once; NumPy has only the general routine


def sum_to(g: Any, shape: tuple[int, ...]) -> Any:
    """Undo broadcasting."""
    if g.shape == shape:
        return g
    added = g.ndim - len(shape)
    axes = tuple(n for n in range(g.ndim) if n < added or shape[n - added] == 1 != g.shape[n])
    if not axes:
        return g
    total = g.sum(axis=axes, keepdims=True)
    return total.reshape(total.shape[max(added, 0) :])


def kept(reduced: Any, axis: Any, keepdims: bool) -> Any:
    """Put back the axes that a reduction has taken out."""
    return reduced if keepdims or axis is None else np.expand_dims(reduced, axis)


def counted(shape: tuple[int, ...], axis: Any) -> int:
    return math.prod(shape if axis is None else [shape[n] for n in (axis if type(axis) is tuple else (axis,))])


def shared_by(g: Any, chosen: Any, axis: Any) -> Any:
    """Share an adjoint equally among the elements that tie."""
    if np.count_nonzero(chosen) == np.size(g):
        return g * chosen
    return g / chosen.sum(axis=axis, keepdims=True) * chosen


def product_of_others(a: Any, axis: Any) -> Any:
    zeros = a == 0
    rest = np.where(zeros, 1.0, a)
    others_are_nonzero = zeros.sum(axis=axis, keepdims=True) - zeros == 0
    return rest.prod(axis=axis, keepdims=True) / rest * others_are_nonzero


def pull_cumsum(g: Any, shape: tuple[int, ...], axis: int | None) -> Any:
    return np.flip(np.cumsum(np.flip(g, axis), axis), axis).reshape(shape)


def pull_cumprod(g: Any, a: Any, y: Any, axis: int | None) -> Any:
    if np.all(y != 0):
        return pull_cumsum(g * y, a.shape, axis) / a
    g, values, y = (np.moveaxis(x, axis or 0, 0) for x in (g, a.reshape(y.shape), y))
    found = g.copy()
    for n in range(len(g) - 2, -1, -1):
        found[n] += found[n + 1] * values[n + 1]
    found[1:] *= y[:-1]
    return np.moveaxis(found, 0, axis or 0).reshape(a.shape)


def pull_diff(g: Any, n: int, axis: int) -> Any:
    for _ in range(n):
        g = -np.diff(g, axis=axis, prepend=0.0, append=0.0)
    return g


def pull_sort(g: Any, a: Any, axis: int | None) -> Any:
    found = np.empty(g.shape)
    np.put_along_axis(found, np.argsort(a, axis, stable=True), g, axis or 0)
    return found.reshape(a.shape)


def pull_median(g: Any, a: Any, axis: int | None, keepdims: bool) -> Any:
    weights = np.zeros(a.size if axis is None else a.shape)
    along, g = np.moveaxis(weights, axis or 0, 0), kept(g, axis, keepdims)
    along[len(along) // 2] += 0.5
    along[(len(along) - 1) // 2] += 0.5
    return g * pull_sort(weights, a, axis)


def pull_trace(g: Any, shape: tuple[int, ...], offset: int, axis1: int, axis2: int) -> Any:
    diagonal = np.eye(shape[axis1], shape[axis2], offset)
    return np.moveaxis(np.asarray(g)[..., None, None] * diagonal, (-2, -1), (axis1, axis2))


def pull_diag(g: Any, shape: tuple[int, ...], k: int) -> Any:
    if len(shape) == 1:
        return np.diagonal(g, k)
    found = np.zeros(shape)
    corner = found[max(-k, 0) :, max(k, 0) :]
    np.einsum("ii->i", corner[: len(g), : len(g)])[...] = g
    return found


def pull_linspace(g: Any, num: int, endpoint: bool, of_stop: bool) -> Any:
    shares = np.linspace(0.0, 1.0, num, endpoint)
    return np.tensordot(shares if of_stop else 1 - shares, g, 1)


def pull_polyval(g: Any, x: Any, count: int) -> Any:
    return np.array([np.sum(g * (1.0 * x) ** power) for power in reversed(range(count))])


def _interval(x: Any, xp: Any) -> tuple[Any, Any]:
    right = np.clip(np.searchsorted(xp, x, side="right"), 1, len(xp) - 1)
    return right, (x - xp[right - 1]) / (xp[right] - xp[right - 1])


def slope_of_interp(x: Any, xp: Any, fp: Any) -> Any:
    right, share = _interval(x, xp)
    return (fp[right] - fp[right - 1]) / (xp[right] - xp[right - 1]) * ((share >= 0) & (share <= 1))


def pull_interp(g: Any, x: Any, xp: Any) -> Any:
    right, share = _interval(np.ravel(x), xp)
    g, share = np.ravel(g), np.clip(share, 0, 1)
    return np.bincount(right, g * share, len(xp)) + np.bincount(right - 1, g * (1 - share), len(xp))


def pull_convolve(g: Any, size: int, other: Any) -> Any:
    missing = size + other.size - 1 - g.size
    return np.correlate(np.pad(g, (missing // 2, missing - missing // 2)), np.ravel(other), "valid")


def digamma(x: Any) -> Any:
    reflected = np.where(x <= 0, np.pi / np.tan(np.pi * x), 0.0)
    x = np.where(x <= 0, 1 - x, x)
    steps = sum(1 / (x + n) for n in range(16))
    x = x + 16
    series = np.polyval([1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], 1 / (x * x))
    return np.log(x) - 0.5 / x - series - steps - reflected


# Products.


def matmul_left(g: Any, shape: tuple[int, ...], b: Any) -> Any:
    if b.ndim == 1:
        return g[..., None] * b
    return (b @ g[..., None])[..., 0] if len(shape) == 1 else g @ b.mT


def matmul_right(g: Any, a: Any, shape: tuple[int, ...]) -> Any:
    if a.ndim == 1:
        return g * a if len(shape) == 1 else a[:, None] * g[..., None, :]
    return (g[..., None, :] @ a)[..., 0, :] if len(shape) == 1 else a.mT @ g


def _spelt_out(subscripts: str, operands: tuple[Any, ...]) -> tuple[list[str], str]:
    """Give the letters of each operand and of the result, with no ellipsis and nothing implied."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    widths = [np.ndim(operand) - len(term) + 3 if "..." in term else 0 for term, operand in zip(terms, operands)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)[: max(widths)]
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1))
    terms = [term.replace("...", spare[len(spare) - width :]) for term, width in zip(terms, widths)]
    return terms, output.replace("...", spare)


def pull_einsum(g: Any, subscripts: str, operands: tuple[Any, ...], position: int) -> Any:
    terms, output = _spelt_out(subscripts, operands)
    term, shape = terms.pop(position), np.shape(operands[position])
    others = operands[:position] + operands[position + 1 :]
    letters, given = "".join(dict.fromkeys(term)), ",".join([output, *terms])
    found = "".join(letter for letter in letters if letter in given)
    part = np.einsum(f"{given}->{found}", g, *others, optimize=math.prod(shape) * np.size(g) > 1 << 16)
    part = np.expand_dims(part, tuple(n for n, letter in enumerate(letters) if letter not in found))
    whole = np.zeros(shape)
    diagonal = np.einsum(f"{term}->{letters}", whole) if term else whole
    diagonal[...] = sum_to(part, diagonal.shape)
    return whole


def pull_tensordot(g: Any, a: Any, b: Any, axes: Any, position: int) -> Any:
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    pairs: Any = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else map(np.atleast_1d, axes)
    for of_a, of_b in zip(*pairs):
        right[of_b] = left[of_a]
    output = "".join(letter for letter in left + right if (letter in left) != (letter in right))
    return pull_einsum(g, f"{''.join(left)},{''.join(right)}->{output}", (a, b), position)


def pull_dot(g: Any, a: Any, b: Any, position: int, axis_of_b: int = -2) -> Any:
    if not a.ndim or not b.ndim:
        return g * (a if position else b)
    if b.ndim == 1 or (b.ndim == 2 and axis_of_b == -2):
        return matmul_right(g, a, b.shape) if position else matmul_left(g, a.shape, b)
    return pull_tensordot(g, a, b, (-1, axis_of_b), position)


def pull_kron(g: Any, a: Any, b: Any, position: int) -> Any:
    rank, shape = max(a.ndim, b.ndim), (b if position else a).shape
    a, b = np.array(a, ndmin=rank), np.array(b, ndmin=rank)
    blocks = np.reshape(g, [size for pair in zip(a.shape, b.shape) for size in pair])
    return np.tensordot(blocks, a if position else b, (range(1 - position, 2 * rank, 2), range(rank))).reshape(shape)


# Linear algebra.


def solve_back(g: Any, a: Any, rank: int) -> Any:
    return np.linalg.solve(a.mT, g[..., None])[..., 0] if rank == 1 else np.linalg.solve(a.mT, g)


def pull_solve(back: Any, y: Any, rank: int) -> Any:
    return -back[..., :, None] * y[..., None, :] if rank == 1 else -back @ y.mT


def cofactors(a: Any, determinant: Any) -> Any:
    if np.all(determinant != 0):
        return determinant[..., None, None] * np.linalg.inv(a).mT
    u, singular, vh = np.linalg.svd(a)
    sign = np.linalg.det(u) * np.linalg.det(vh)
    return sign[..., None, None] * (u * product_of_others(singular, -1)[..., None, :]) @ vh


@functools.lru_cache(maxsize=4)
def _lower_half(size: int) -> Any:
    return np.tri(size) - 0.5 * np.eye(size)


def pull_cholesky(g: Any, y: Any, upper: bool) -> Any:
    """Go back over the columns of the factorisation, a block at a time. NumPy reads only one triangle."""
    if upper:
        return pull_cholesky(g.mT, y.mT, upper=False).mT
    size, both = y.shape[-1], np.empty(y.shape)  # the adjoint plus its transpose
    for first in reversed(range(0, size, _BLOCK)):
        block, later = slice(first, first + _BLOCK), slice(first + _BLOCK, size)
        corner, below = y[..., block, block], y[..., later, block]
        inverse = np.linalg.inv(corner)
        side = (g[..., later, block] - both[..., later, later] @ below) @ inverse
        inner = corner.mT @ (g[..., block, block] - side.mT @ below) * _lower_half(corner.shape[-1])
        middle = inverse.mT @ inner @ inverse
        both[..., later, block], both[..., block, later], both[..., block, block] = side, side.mT, middle + middle.mT
    return both * _lower_half(size)


def pull_norm(g: Any, a: Any, y: Any, order: Any, axis: Any, keepdims: bool) -> Any:
    g, y = kept(g, axis, keepdims), kept(y, axis, keepdims)
    if order is None or order in ("fro", "f"):
        return g / y * a
    axes = tuple(range(a.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    signs = np.where(a >= 0, 1.0, -1.0)
    if len(axes) == 1:
        if np.isinf(order):
            return signs * shared_by(g, np.abs(a) == y, axes)
        return g * signs * (np.abs(a) / y) ** (order - 1) if order else np.zeros(a.shape)
    if order in (2, -2, "nuc"):
        u, _, vh = np.linalg.svd(np.moveaxis(a, axes, (-2, -1)), full_matrices=False)
        chosen = slice(None) if order == "nuc" else [0 if order == 2 else -1]
        return g * np.moveaxis(u[..., chosen] @ vh[..., chosen, :], (-2, -1), axes)
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    sums = np.abs(a).sum(axis=summed, keepdims=True)
    extreme = (np.max if order > 0 else np.min)(sums, axis=compared, keepdims=True)
    return signs * shared_by(g, sums == extreme, compared)


def fitted(g: Any, shape: tuple[int, ...]) -> Any:
    """Give an adjoint exactly this shape."""
    if np.shape(g) == shape:
        return g
    return np.broadcast_to(sum_to(np.asarray(g), shape), shape)[()]
