"""`exp`, `log` and `tanh` as vector instructions, for `O2`. Each is within 4 units in the last place."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pijit.arrays.originals import np
from pijit.arrays.steps import DType
from pijit.codegen.native.function import Value
from pijit.codegen.native.kernels.vectors import Vectors
from pijit.cpython.originals import math


class _Format(NamedTuple):
    fraction: int  # bits
    bias: int
    ln2_high: float  # its product with any exponent is exact
    ln2_low: float
    exp_terms: int
    log_terms: int


_FORMATS = {
    8: _Format(52, 1023, 0.6931471803691238, 1.9082149292705877e-10, 13, 11),
    4: _Format(23, 127, 0.693359375, -2.1219444005469057e-4, 7, 5),
}
_FLAT = 20.0  # from here on tanh is 1


class _Math:
    def __init__(self, vectors: Vectors, dtype: DType) -> None:
        self.vectors, self.dtype, self.format = vectors, dtype, _FORMATS[dtype.itemsize]
        self.integers = np.dtype(f"i{dtype.itemsize}")

    def _real(self, value: Any) -> Value:
        return value if isinstance(value, Value) else self.vectors.constant(self.dtype.type(value), self.dtype)

    def _op(self, name: str, *args: Any) -> Value:
        return self.vectors.strict(name, self.vectors.type(self.dtype), *map(self._real, args))

    def _whole(self, name: str, a: Value, b: Any) -> Value:
        return self.vectors.plain(name, a, b if isinstance(b, Value) else self.vectors.constant(b, self.integers))

    def _test(self, relation: str, a: Value, b: float) -> Value:
        return self.vectors.compare(relation, self.dtype, a, self._real(b))

    def _as(self, dtype: DType, value: Value) -> Value:
        return self.vectors.convert("bitcast", value, self.vectors.type(dtype))

    def _limited(self, relation: str, x: Value, limit: float) -> Value:
        return self.vectors.select(self._test(relation, x, limit), self._real(limit), x)

    def _polynomial(self, x: Value, coefficients: list[float]) -> Value:
        total = self._real(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self._op("fmuladd", total, x, coefficient)
        return total

    def _rounder(self) -> Value:
        """Adding it rounds to an integer, which then stands in the low bits."""
        return self._real(1.5 * 2**self.format.fraction)

    def _split(self, x: Value) -> tuple[Value, Value]:
        """The integer k and the real p for which exp(x) = 2**k * (1 + p)."""
        shifted = self._op("fmuladd", x, 1 / math.log(2), self._rounder())
        k = self._op("fsub", shifted, self._rounder())
        rest = self._op("fmuladd", k, -self.format.ln2_low, self._op("fmuladd", k, -self.format.ln2_high, x))
        series = self._polynomial(rest, [1 / math.factorial(n) for n in range(2, self.format.exp_terms + 1)])
        exponent = self._whole("sub", self._as(self.integers, shifted), self._as(self.integers, self._rounder()))
        return exponent, self._op("fmuladd", self._op("fmul", series, rest), rest, rest)

    def _power_of_two(self, k: Value) -> Value:
        return self._as(self.dtype, self._whole("shl", self._whole("add", k, self.format.bias), self.format.fraction))

    def exp(self, x: Value) -> Value:
        """Scaling in two steps overflows and underflows where it should."""
        limit = (self.format.bias + self.format.fraction + 3) * math.log(2)
        k, p = self._split(self._limited("lt", self._limited("gt", x, limit), -limit))
        half = self._whole("ashr", k, 1)
        scale = self._power_of_two(half)
        return self._op("fmul", self._op("fmuladd", p, scale, scale), self._power_of_two(self._whole("sub", k, half)))

    def tanh(self, x: Value) -> Value:
        size = self._limited("gt", self.vectors.magnitude(x), _FLAT)
        k, p = self._split(self._op("fadd", size, size))
        scale = self._power_of_two(k)
        grown = self._op("fmuladd", p, scale, self._op("fsub", scale, 1))  # exp(2 * size) - 1
        result = self._op("fdiv", grown, self._op("fadd", grown, 2))
        return self.vectors.intrinsic("copysign", [x.type], x.type, [result, x])

    def log(self, x: Value) -> Value:
        """Compute the logarithm. All but positive normal numbers are left to NumPy."""
        fraction = self.format.fraction
        is_normal = self._test("ge", x, float(np.finfo(self.dtype).tiny))
        self.vectors.require(self.vectors.plain("and", is_normal, self._test("lt", x, math.inf)))
        bits = self._as(self.integers, x)
        k = self._whole("ashr", self._whole("sub", bits, self._as(self.integers, self._real(math.sqrt(0.5)))), fraction)
        f = self._op("fsub", self._as(self.dtype, self._whole("sub", bits, self._whole("shl", k, fraction))), 1)
        s = self._op("fdiv", f, self._op("fadd", f, 2))
        square = self._op("fmul", s, s)
        tail = self._op(
            "fmul", square, self._polynomial(square, [2 / (2 * n + 3) for n in range(self.format.log_terms)])
        )
        small = self._op("fmuladd", s, self._op("fsub", tail, f), f)  # 2s is f - sf
        whole = self._as(self.dtype, self._whole("add", k, self._as(self.integers, self._rounder())))
        exponent = self._op("fsub", whole, self._rounder())
        return self._op(
            "fmuladd", exponent, self.format.ln2_high, self._op("fmuladd", exponent, self.format.ln2_low, small)
        )


FUNCTIONS: dict[Any, Callable[[_Math, Value], Value]] = {np.exp: _Math.exp, np.log: _Math.log, np.tanh: _Math.tanh}


def apply(vectors: Vectors, ufunc: Any, dtype: DType, x: Value) -> Value:
    return FUNCTIONS[ufunc](_Math(vectors, dtype), x)
