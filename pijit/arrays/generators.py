"""How native code draws from one of NumPy's generators without calling its method. All of it is probed.

The numbers come from the C functions that NumPy exports for CFFI's sake. A draw cannot be undone, so it checks first,
and is stricter than NumPy wherever that is simpler.
"""

import ctypes
import sys
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.linalg import _umath_linalg

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.arrays.steps import DType, Routine
from pijit.cpython import memory
from pijit.cpython.originals import functools, math
from pijit.platform import LONG_BYTES

FILL, BOUNDED, INTERVAL = "random_bounded_uint{}_fill", "random_bounded_uint64", "random_interval"
BINOMIAL_WORDS = 32  # room for the `binomial_t` in which `random_binomial` keeps what follows from its last parameters
HAS_GAUSS, GAUSS = 8, 16  # in the `aug_bitgen_t` of a `RandomState`
SVD: Any = vars(_umath_linalg).get("svd_f")
_SAMPLES = 50
_CHECKSUMS = {"Generator": 0x6164A257, "RandomState": 0xFB55C3BE}


def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))


class Parameter(NamedTuple):
    """The limits are of its bits, so that a NaN and a negative zero are outside them."""

    name: str
    default: float | None = None
    limits: tuple[int, int] | None = None
    is_whole: bool = False


class Distribution(NamedTuple):
    exported: str
    parameters: tuple[Parameter, ...] = ()
    is_whole: bool = False
    is_legacy: bool = False  # a `RandomState` uses the same function


_NOT_NEGATIVE, _POSITIVE = (0, _bits(math.inf)), (1, _bits(math.inf))
_SCALE = Parameter("scale", 1.0, _NOT_NEGATIVE)
_PLACED = (Parameter("loc", 0.0), _SCALE)
UNIFORM = Distribution("random_uniform", (Parameter("low", 0.0), Parameter("high", 1.0)), is_legacy=True)
UNIT = Distribution("random_standard_uniform", is_legacy=True)
BINOMIAL = Distribution(
    "random_binomial", (Parameter("n", None, (0, 1 << 62), True), Parameter("p", None, (0, _bits(1)))), True
)
INTEGERS = Distribution(
    FILL.format(64), (Parameter("low", is_whole=True), Parameter("high", is_whole=True)), True, True
)
DISTRIBUTIONS = {
    **dict.fromkeys(("random", "random_sample"), UNIT),
    **dict.fromkeys(("integers", "randint"), INTEGERS),
    "uniform": UNIFORM,
    "binomial": BINOMIAL,
    "standard_normal": Distribution("random_standard_normal"),
    "standard_exponential": Distribution("random_standard_exponential"),
    "normal": Distribution("random_normal", _PLACED),
    **{name: Distribution(f"random_{name}", _PLACED, is_legacy=True) for name in ("laplace", "logistic", "gumbel")},
    **{name: Distribution(f"random_{name}", (_SCALE,)) for name in ("exponential", "rayleigh")},
    **{
        name: Distribution(f"random_{name}", (Parameter("df", None, _POSITIVE),))
        for name in ("chisquare", "standard_t")
    },
    "lognormal": Distribution("random_lognormal", (Parameter("mean", 0.0), Parameter("sigma", 1.0, _NOT_NEGATIVE))),
    "gamma": Distribution("random_gamma", (Parameter("shape", None, _NOT_NEGATIVE), _SCALE)),
    "beta": Distribution("random_beta", (Parameter("a", None, _POSITIVE), Parameter("b", None, _POSITIVE))),
    "poisson": Distribution("random_poisson", (Parameter("lam", 1.0, (0, _bits(1e18))),), True, True),
    "geometric": Distribution("random_geometric", (Parameter("p", None, (1, _bits(1))),), True),
}


class Places(NamedTuple):
    """Offsets in a generator."""

    bits: int  # of its `bitgen_t`
    lock: int
    lock_class: type
    legacy: int  # of the `aug_bitgen_t`; 0 in a `Generator`


@dataclass(frozen=True)
class Draw(Routine):
    """The operands are the generator, the parameters, and the sizes of the result. The function is the method."""

    places: Places
    ranks: tuple[int, ...]  # of the parameters; 0 for a number
    dtype: DType
    most: int  # elements; for more, the method's own cost is lost in the work, and it lets other threads run

    @property
    def rank(self) -> int:
        return self.count - 1 - len(self.ranks)

    @property
    def distribution(self) -> Distribution:
        return DISTRIBUTIONS[self.name]

    @property
    def is_polar(self) -> bool:
        return bool(self.places.legacy) and self.name in ("normal", "standard_normal")

    def __call__(self, generator: Any, *args: Any) -> Any:
        parameters, sizes = args[: len(self.ranks)], args[len(self.ranks) :]
        if sizes and self.distribution is INTEGERS:
            return self.function(generator, *parameters, sizes, self.dtype)
        return self.function(generator, *parameters, sizes or None)


@dataclass(frozen=True)
class Choice(Draw):
    """The parameters are the population, a count or a vector, and perhaps the probabilities."""

    replaces: bool
    tolerance: float  # of the sum of the probabilities

    def __call__(self, generator: Any, *args: Any) -> Any:
        (population, *weights), sizes = args[: len(self.ranks)], args[len(self.ranks) :]
        chosen = self.function(generator, population, sizes or None, self.replaces, *weights)
        return chosen.copy() if sizes and chosen.base is not None else chosen


@dataclass(frozen=True)
class Shuffle(Draw):
    def __call__(self, generator: Any, *args: Any) -> None:
        self.function(generator, *args)


def draws_short_longs(cls: type, name: str) -> bool:
    """Whether the method works in C's `long`, as the legacy generator's do, and that has only 32 bits."""
    is_whole = DISTRIBUTIONS[name].is_whole if name in DISTRIBUTIONS else name in ("choice", "shuffle", "permutation")
    return LONG_BYTES < 8 and cls.__name__ == "RandomState" and is_whole


def _sample(cls: type) -> Any:
    return cls(sys.modules["numpy.random._pcg64"].PCG64(0))


@functools.cache
def places_in(cls: type) -> Places | None:
    generator = _sample(cls)
    source, fields = generator._bit_generator, ctypes.string_at(id(generator), cls.__basicsize__)
    bits = fields.find(ctypes.string_at(memory.field(source.capsule, abi.CAPSULE_POINTER), abi.BITS_BYTES))
    lock, legacy = (fields.find(word.to_bytes(8, sys.byteorder)) for word in (id(source.lock), id(generator) + bits))
    has_functions = all(map(abi.distribution, (BOUNDED, INTERVAL, *map(FILL.format, (8, 16, 32, 64)))))
    if min(bits, lock) < 0 or (legacy < 0) != (cls.__name__ == "Generator") or not has_functions:
        return None
    return Places(bits, lock, type(source.lock), max(legacy, 0)) if type(source.lock).__module__ == "_thread" else None


def _has_polar_method(cls: type, legacy: int) -> bool:
    """Whether normal numbers come in pairs by Marsaglia's method, with no product and sum fused."""
    generator, twin = _sample(cls), _sample(cls)
    has_spare = ctypes.c_int.from_address(id(generator) + legacy + HAS_GAUSS)
    spare = ctypes.c_double.from_address(id(generator) + legacy + GAUSS)
    for _ in range(_SAMPLES):
        x, y = 2 * twin.random_sample() - 1, 2 * twin.random_sample() - 1
        if 0 < (square := x * x + y * y) < 1:
            factor = math.sqrt(-2 * math.log(square) / square)
            seen = generator.normal(0.3, 0.7), has_spare.value, spare.value, generator.standard_normal(), spare.value
            if seen != (0.3 + 0.7 * (factor * y), 1, factor * x, factor * x, 0):
                return False
    return True


def _agrees(cls: type, name: str, bits: int) -> bool:
    row, generator, twin = DISTRIBUTIONS[name], _sample(cls), _sample(cls)
    given = [40 if parameter.is_whole else 0.25 * n for n, parameter in enumerate(row.parameters, 1)]
    passed: list[Any] = [ctypes.c_double(value) for value in ((0.25, 0.25) if row is UNIFORM else given)]
    if row is BINOMIAL:
        passed = [passed[1], ctypes.c_int64(40), (ctypes.c_int64 * BINOMIAL_WORDS)()]
    function = ctypes.PYFUNCTYPE(ctypes.c_int64 if row.is_whole else ctypes.c_double)(abi.distribution(row.exported))
    drawn = [function(ctypes.c_void_p(id(twin) + bits), *passed) for _ in range(_SAMPLES)]
    return bool(drawn == getattr(generator, name)(*given, _SAMPLES).tolist())


def checksum(cls: type) -> int:
    """Sum up the methods whose steps native code repeats. A `Generator` may change them in any release."""
    generator, rows, weights = _sample(cls), np.arange(60).reshape(20, 3), np.arange(8) / 28
    integers = generator.integers if cls.__name__ == "Generator" else generator.randint
    generator.shuffle(rows)
    drawn = [rows, generator.permutation(50), integers(0, rows + 1), integers(-5, 1 << 40, 9)]
    drawn += [integers(3, 99, 9, code) for code in "BHi"]
    drawn += [generator.choice(70, 30), generator.choice(8, 30, True, weights)]
    drawn += [generator.choice(*sizes, False) for sizes in ((40, 30), (10_000, 300), (10_001, 200))]
    return zlib.crc32(b"".join(array.tobytes() for array in drawn))


@functools.cache
def is_known(cls: type, name: str) -> bool:
    """Whether native code would draw just what the method does."""
    places, row = places_in(cls), DISTRIBUTIONS.get(name)
    if places is None:
        return False
    if row is None or row is INTEGERS:
        return checksum(cls) == _CHECKSUMS[cls.__name__]
    if places.legacy and not row.is_legacy:
        return name in ("normal", "standard_normal") and _has_polar_method(cls, places.legacy)
    return bool(abi.distribution(row.exported)) and _agrees(cls, name, places.bits)


@functools.cache
def correlates_by_svd(cls: type) -> bool:
    """Whether `multivariate_normal` multiplies normal numbers by just the factor that capture builds."""
    generator, twin, mean = _sample(cls), _sample(cls), np.arange(7) / 3
    cov = 1 / (1 + abs(mean - mean[:, None]))
    if SVD is None:
        return False
    u, s, vh = SVD(cov)
    for size in (None, 1, 9):
        normals = twin.standard_normal((size or 1, len(mean)))
        product = normals @ (u * np.sqrt(s)).T if cls.__name__ == "Generator" else normals.dot(np.sqrt(s)[:, None] * vh)
        if generator.multivariate_normal(mean, cov, size).tobytes() != (mean + product).tobytes():
            return False
    return True


@functools.cache
def correlates_into_view(cls: type) -> bool:
    return _sample(cls).multivariate_normal([0.0], [[1.0]]).base is not None


@functools.cache
def chooses_into_view(cls: type) -> bool:
    """Whether numbers that are chosen without replacement come as a view. That depends on the release."""
    return _sample(cls).choice(9, 3, False).base is not None
