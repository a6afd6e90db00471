"""How native code draws a number from one of NumPy's generators without calling its method. All of it is probed."""

import ctypes
import sys
from dataclasses import dataclass
from typing import Any

from pijit.arrays import abi
from pijit.arrays.steps import Routine
from pijit.cpython import memory
from pijit.cpython.originals import functools

_SAMPLES = 50


@dataclass(frozen=True)
class Draw(Routine):
    """The function is the method that does the same, under the generator's lock."""

    offset: int  # of the `bitgen_t` in the generator
    exported: str  # the C function that does the work; none for a uniform float, which the bit generator gives
    is_masked: bool = False  # how integers are brought into their range


def _sample(cls: type) -> Any:
    return cls(sys.modules["numpy.random._pcg64"].PCG64(0))


@functools.cache
def offset_of_bits(cls: type) -> int:
    """0 if it is not found, or if the compiler has fused the product and the sum that scale a variate."""
    generator, twin = _sample(cls), _sample(cls)
    for _ in range(_SAMPLES):
        if generator.normal(0.3, 0.7) != 0.3 + 0.7 * twin.standard_normal():
            return 0
        if generator.uniform(0.3, 1.1) != 0.3 + (1.1 - 0.3) * twin.random():
            return 0
    bits = ctypes.string_at(memory.field(generator._bit_generator.capsule, abi.CAPSULE_POINTER), abi.BITS_BYTES)
    return max(ctypes.string_at(id(generator), cls.__basicsize__).find(bits), 0)


@functools.cache
def exported(name: str) -> int:
    """A function of NumPy's `distributions.h`, which it exports for CFFI's sake; else 0."""
    found = getattr(ctypes.CDLL(sys.modules["numpy.random._generator"].__file__), name, None)
    return (found and ctypes.cast(found, ctypes.c_void_p).value) or 0
