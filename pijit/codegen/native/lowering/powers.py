"""Powers and complex products, whose last bit depends on the C library and on CPython's compiler."""

from pijit.codegen.native.primitives import Pair, bits_of, cpythons_product, real_function, real_of
from pijit.platform import c_library

_EXPONENT_BITS, _EPSILON, _FAR_FROM_ZERO = 0x7FF << 52, 2.0**-52, 1e-40
_CLEAR = round(0.98 - c_library.POW_ERROR, 2)  # of the last place
_FUSES_PRODUCTS = c_library.fuses_complex_products()


def _is_clearly_nearest(result: float, error: float) -> bool:
    """Whether the true value lies so near that the C library, within its stated error, must round to it too."""
    lowest_bit = real_of((bits_of(result) - 1) & _EXPONENT_BITS) * _EPSILON
    is_near = real_function("fabs", error) < _CLEAR * lowest_bit
    return is_near & (result > _FAR_FROM_ZERO) & (result < 1 / _FAR_FROM_ZERO)


def is_square_clear(a: float) -> bool:
    return _CLEAR > 0 and _is_clearly_nearest(a * a, real_function("fma", a, a, -(a * a)))


def is_root_clear(a: float, root: float) -> bool:
    return _CLEAR > 0 and _is_clearly_nearest(root, real_function("fma", -root, root, a) / (root + root))


def complex_product(a: Pair, b: Pair) -> Pair:
    return cpythons_product(a, b) if _FUSES_PRODUCTS else (a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0])
