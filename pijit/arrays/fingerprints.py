"""Recognises those of NumPy's loops whose results can be had faster than by calling them.

A function such as `exp` rounds some of the samples wrongly, in its own way, so that another has another checksum.
"""

import zlib

from numpy._core import multiarray

from pijit.arrays.originals import np
from pijit.cpython.originals import functools

_CPU_FEATURES = vars(multiarray)["_multiarray_umath"].__cpu_features__

# For float64 those of glibc 2.28 and later, and for float32 NumPy's own; all with fused multiply-add.
_KNOWN = {
    (np.exp, "d"): 0x38B7707F,
    (np.log, "d"): 0xB56E108C,
    (np.power, "d"): 0xB4147482,
    (np.remainder, "d"): 0x1989A20C,
    (np.sin, "d"): 0xC9A8D987,
    (np.cos, "d"): 0xB21D194C,
    (np.exp, "f"): 0x2F19BC68,
    (np.log, "f"): 0xB4A01853,
}


def checksum(ufunc: np.ufunc, code: str) -> int:
    samples = (np.arange(1, 20_000) * 0.000123456789).astype(code)
    return zlib.crc32((ufunc(samples, 3.0) if ufunc.nin == 2 else ufunc(samples)).tobytes())


@functools.cache
def prefers_second_zero() -> bool:
    """Whether `maximum` and `minimum` give the second of two zeros, in their vector loops and in the others."""
    for code in "fd":
        zeros = np.array([0.0, -0.0, -0.0, 0.0] * 67, code)
        for a, b in ((zeros[1:], -zeros[1:]), (zeros[::2], zeros[1::2]), (zeros, zeros[0]), (zeros[0], zeros)):
            if any((np.signbit(ufunc(a, b)) != np.signbit(b)).any() for ufunc in (np.maximum, np.minimum)):
                return False
    return True


@functools.cache
def is_known(ufunc: np.ufunc, code: str) -> bool:
    """Say whether our formula can stand for NumPy's loop on this machine.

    The formulas need fused multiply-add, and their tables a long double with more bits than a double.
    """
    if code == "f" and _CPU_FEATURES.get("AVX512F"):  # NumPy's loop is the same formula, with twice the lanes
        return False
    is_equipped = _CPU_FEATURES.get("FMA3") and np.longdouble(1) + 2.0**-63 != 1
    return bool(is_equipped) and (ufunc, code) in _KNOWN and checksum(ufunc, code) == _KNOWN[ufunc, code]
