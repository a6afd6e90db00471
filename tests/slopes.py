"""Checks a gradient against plain Python and finite differences."""

import copy

import numpy as np

import pijit
from pijit import options
from pijit.gradients.trees import map_leaves
from pijit.gradients.twins import workshop_for

FORCED = {"force": True, "compile_with_try": False}


def leaves(tree):
    found = []
    map_leaves(lambda path, leaf: found.append(leaf), tree)
    return found


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in leaves(tree)])


def variants(function, **chosen):
    """How many functions have been generated for the stretches of this one."""
    return sum(len(site.variants) for site in workshop_for(options.resolve(chosen)).code_for(function).sites)


def difference(function, point, direction, rest, step):
    def at(distance):
        return function(map_leaves(lambda path, x, d: x + distance * d, point, direction), *copy.deepcopy(rest))

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


def check(function, point, *rest, calls=3, step=1e-5, **chosen):
    """The first call follows each operation, and later ones run generated code. Returns the gradient."""
    rng = np.random.default_rng(0)
    direction = map_leaves(lambda path, x: rng.normal(size=x.shape) if np.ndim(x) else rng.normal(), point)
    plain, expected = function(*copy.deepcopy((point, *rest))), difference(function, point, direction, rest, step)
    differentiated, found = pijit.value_and_grad(function, **chosen), []
    for _ in range(calls):
        value, gradient = differentiated(point, *copy.deepcopy(rest))
        assert (type(value), float(value).hex()) == (type(plain), float(plain).hex())
        assert [np.shape(leaf) for leaf in leaves(gradient)] == [np.shape(leaf) for leaf in leaves(point)]
        found.append(flat(gradient))
        scale = np.abs(found[-1] * flat(direction)).sum() + 1e-2 * abs(plain) + 1e-3
        assert abs(found[-1] @ flat(direction) - expected) <= 1e-6 * scale
        np.testing.assert_allclose(found[-1], found[0], rtol=1e-9, atol=1e-11 * scale)
    return gradient
