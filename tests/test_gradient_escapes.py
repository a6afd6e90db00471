"""Floats that pass through code in C, text and caches keep their gradients, or raise."""

import copy
import dataclasses
import functools
import itertools
import json
import operator

import numpy as np
import pytest

import pijit

START = np.array([0.71, 1.37, 2.13])


class Bound:
    def __init__(self, level):
        self.level = level

    def __gt__(self, other):
        return self.level * self.level - other

    def __round__(self, digits=None):
        return 2 * self.level


class Items(list):
    def __init__(self, items):
        super().__init__(items)


class Particle:
    def __init__(self, speed):
        self.speed, self._energy = speed, None

    def energy(self):
        if self._energy is None:
            self._energy = self.speed**2
        return self._energy

    def __lt__(self, other):
        return self.energy() < other.energy()


def rounded_in_place(x):
    weights, total = np.ones(100), 0.0
    for step in range(4):
        total += np.sum(weights * x[step % 3])
        np.round(weights * 1.7, 0, weights)
    x = x.copy()
    x.round(0, x)
    return total + x.sum()


def compared(x):
    first, second = Particle(x[0]), Particle(x[1])
    return (first if first < second else second).energy()


def memo_of_one_call(x):
    memo, rate = {}, x[0]
    memo[2, rate] = rate * rate
    return memo[2, rate] + memo.get((2, rate)) + memo.get(rate, 1.0)


FOLLOWED = {
    "positional out": rounded_in_place,
    "scalar to integer": lambda x: (x[0] * 3).astype(int) * x[1],
    "scalar methods": lambda x: x[0].copy() * x[1].sum() * x[2].clip(0, 5) * x[0].astype(np.float64),
    "copied scalars": lambda x: copy.deepcopy([x[0]])[0] * copy.copy(x[1]),
    "list subclass": lambda x: sum(Items(x)) ** 2,
    "union": lambda x: sum(set().union(x)),
    "dict of rows": lambda x: sum(dict(x[:2].reshape(1, 2)).values()),
    "starmap of rows": lambda x: sum(itertools.starmap(operator.mul, x[:2].reshape(1, 2))),
    "repeated list": lambda x: sum([x[0]] * np.int64(3)),
    "comparisons that give floats": lambda x: (Bound(x[0]) > x[1]) * (float(x[1]) < Bound(x[2])),
    "own rounding": lambda x: round(Bound(x[0])),
    "kept by a comparison": compared,
    "memo": memo_of_one_call,
    "other text": lambda x: len(f"{x[0]:.1f}") * float("2.5") * x[0],
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_it_is_followed(name):
    f = FOLLOWED[name]
    both = pijit.value_and_grad(f)
    for x in (START, START + 0.01, START + 0.02):
        value, gradient = both(x)
        assert value == f(x)
        assert gradient == pytest.approx([(f(x + h) - f(x - h)) / 2e-6 for h in np.eye(3) * 1e-6], abs=1e-5)


@functools.cache
def cached_square(x):
    return x * x


def memoised(x, memo={}):  # noqa: B006
    if (key := tuple(x)) not in memo:
        memo[key] = np.sum(x * x)
    return memo[key]


REFUSED = {
    "cache of .*cached_square": lambda x: cached_square(x[0]),
    "a dict has kept": memoised,
    "Particle._energy": lambda x: min(Particle(speed) for speed in x).energy(),
    "float has read": lambda x: float(str(x[0])),
    "float has read a float": lambda x: float(f"{x[0]:.17g}"),
    "back from text": lambda x: sum(json.loads(json.dumps(x.tolist()))),
    "a view of float64 as int64": lambda x: x.view(np.int64).view(float)[0],
    "sum has no derivative": lambda x: x[0].sum(initial=x[1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_it_is_refused(message):
    f = REFUSED[message]
    f(START)  # as an optimiser asks for the value first
    gradient = pijit.grad(f)
    for _ in range(3):
        with pytest.raises(TypeError, match=rf"line \d+.*{message}"):
            gradient(START)


def test_a_cached_property_of_an_argument_is_computed_again():
    @dataclasses.dataclass
    class Noise:
        width: float

        @functools.cached_property
        def variance(self):
            return self.width**2

    noise = Noise(3.0)
    assert noise.variance == 9.0
    assert pijit.grad(lambda noise: noise.variance)(noise) == Noise(6.0)


@dataclasses.dataclass(frozen=True)
class Spring:
    stiffness: float

    def __post_init__(self):
        vars(self).update(frequency=self.stiffness**0.5, modes=np.arange(3) * self.stiffness, name="spring")


@pytest.mark.parametrize("name", ["frequency", "modes"])
def test_what_an_argument_has_derived_from_its_fields_is_no_constant(name):
    with pytest.raises(TypeError, match=rf"Spring\.{name}, which `__post_init__` has set"):
        pijit.grad(lambda springs: np.sum(getattr(springs[0], name)) * springs[0].stiffness)([Spring(4.0)])
    assert pijit.grad(lambda spring: spring.stiffness**2 * len(spring.name))(Spring(4.0)).stiffness == 48.0
