"""Eight numbers at a time, with Python's operators, for writing formulas as LLVM IR."""

from collections.abc import Callable
from typing import Any

from pijit.arrays.originals import np
from pijit.codegen.native.function import Function, Value, as_value

WIDTH = 8
_REALS: dict[str, tuple[str, Any, str]] = {"double": ("i64", np.float64, "f64"), "float": ("i32", np.float32, "f32")}
_REAL_OF = {integer: real for real, (integer, _, _) in _REALS.items()}


def _operator(integer: str, real: str = "", swapped: bool = False) -> Callable[["Lanes", Any], "Lanes"]:
    def apply(self: "Lanes", other: Any) -> "Lanes":
        a, b = (self.like(other), self) if swapped else (self, self.like(other))
        name = real if self.element in _REALS else integer
        return self.emit("i1" if "cmp" in name else self.element, f"{name} {a.value}, {b.value.text}")

    return apply


def vector_of(element: str) -> str:
    return f"<{WIDTH} x {element}>"


class Lanes:
    """Every operation is rounded on its own. Integers are unsigned."""

    def __init__(self, out: Function, element: str, text: str) -> None:
        self.out, self.element, self.value = out, element, Value(vector_of(element), text)

    @classmethod
    def load(cls, out: Function, element: str, address: Value) -> "Lanes":
        pointer = out.value("ptr", f"inttoptr {address} to ptr")
        return cls(out, element, "").emit(element, f"load {vector_of(element)}, {pointer}, align 1")

    @classmethod
    def spread(cls, out: Function, number: Value) -> "Lanes":
        first = cls(out, number.type, "poison")
        first = first.emit(number.type, f"insertelement {first.value}, {number}, i32 0")
        return first.emit(number.type, f"shufflevector {first.value}, {first.value}, <{WIDTH} x i32> zeroinitializer")

    def store(self, address: Value) -> None:
        self.out.lines.append(f"store {self.value}, {self.out.value('ptr', f'inttoptr {address} to ptr')}, align 1")

    def emit(self, element: str, instruction: str) -> "Lanes":
        return Lanes(self.out, element, self.out.value(vector_of(element), instruction).text)

    def like(self, other: Any) -> "Lanes":
        if isinstance(other, Lanes):
            return other
        text = as_value(float(_REALS[self.element][1](other))).text if self.element in _REALS else other
        return Lanes(self.out, self.element, f"splat ({self.element} {text})")

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __truediv__, __rtruediv__ = _operator("sub", "fsub"), _operator("", "fdiv"), _operator("", "fdiv", True)
    __and__, __or__, __lshift__, __rshift__ = map(_operator, ("and", "or", "shl", "lshr"))
    __lt__, equals = _operator("icmp ult", "fcmp olt"), _operator("icmp eq", "fcmp oeq")

    def __neg__(self) -> "Lanes":
        return self.emit(self.element, f"fneg {self.value}")

    def call(self, name: str, *others: Any) -> "Lanes":
        args = [lanes.value for lanes in (self, *map(self.like, others))]
        result = self.out.call(f"llvm.{name}.v{WIDTH}{_REALS[self.element][2]}", self.value.type, args)
        return Lanes(self.out, self.element, result.text)

    def fma(self, factor: Any, addend: Any) -> "Lanes":
        return self.call("fma", factor, addend)

    def polynomial(self, coefficients: Any) -> "Lanes":
        """Evaluate a polynomial, whose coefficients start with the constant."""
        total = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total.fma(self, coefficient)
        return total

    def recast(self) -> "Lanes":
        """The bits of floats, or the floats with these bits."""
        element = _REALS[self.element][0] if self.element in _REALS else _REAL_OF[self.element]
        return self.emit(element, f"bitcast {self.value} to {vector_of(element)}")

    def bits_of(self, number: float) -> int:
        return int(_REALS[self.element][1](number).view(f"i{4 if self.element == 'float' else 8}"))

    def unless(self, keeps: "Lanes", other: Any) -> "Lanes":
        return self.emit(self.element, f"select {keeps.value}, {self.value}, {self.like(other).value}")

    def pairwise_total(self) -> Value:
        """((a + b) + (c + d)) + ((e + f) + (g + h))"""
        out, value, count = self.out, self.value, WIDTH
        while count > 1:
            evens, odds = (_shuffled(out, value, value, range(first, count, 2)) for first in (0, 1))
            value, count = out.value(evens.type, f"fadd {evens}, {odds.text}"), count // 2
        return out.value(self.element, f"extractelement {value}, i32 0")

    def rows_of(self, table: Value, columns: int) -> list["Lanes"]:
        """The columns of the rows of doubles that these numbers name. Whole rows load faster than a gather does."""
        out, offsets, rows = self.out, self * (8 * columns), []
        for lane in range(WIDTH):
            offset = out.value("i64", f"extractelement {offsets.value}, i32 {lane}")
            pointer = out.value("ptr", f"inttoptr {out.value('i64', f'add {table}, {offset.text}')} to ptr")
            rows.append(out.value(f"<{columns} x double>", f"load <{columns} x double>, {pointer}, align 8"))
        size = columns
        while len(rows) > 2:
            size *= 2
            rows = [_shuffled(out, a, b, range(size)) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        picks = (range(column, WIDTH * columns, columns) for column in range(columns))
        return [Lanes(out, "double", _shuffled(out, rows[0], rows[1], pick).text) for pick in picks]


def _shuffled(out: Function, a: Value, b: Value, lanes: range) -> Value:
    mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
    return out.value(f"<{len(lanes)} x {a.type.split()[-1]}", f"shufflevector {a}, {b}, {mask}")
