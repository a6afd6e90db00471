"""NumPy's pairwise sum of floats. Its eight running totals are the lanes of a vector here."""

from typing import Any

from pijit.codegen.native.function import Value
from pijit.codegen.native.kernels.lanes import WIDTH, Lanes, vector_of
from pijit.codegen.native.language import primitive, shared

_UNDIVIDED = 128  # elements
_AHEAD = 1024  # bytes; NumPy's loop asks for them early too
_SHORT = (2, 3, 4)  # as of points in space
_BYTES = {"double": 8, "float": 4}


@primitive
def _load(out: Any, type: str, address: Value) -> Value:
    return out.value(type, f"load {type}, {out.value('ptr', f'inttoptr {address} to ptr')}, align 1")


@primitive
def _store(out: Any, address: Value, value: Value) -> None:
    out.lines.append(f"store {value}, {out.value('ptr', f'inttoptr {address} to ptr')}, align 1")


@primitive
def _prefetch(out: Any, address: Value) -> None:
    hints = [Value("i32", text) for text in "031"]  # to read, into the nearest cache, as data
    out.call("llvm.prefetch.p0", "void", [out.value("ptr", f"inttoptr {address} to ptr"), *hints])


_add = primitive(lambda out, a, b: out.value(a.type, f"fadd {a}, {b.text}"))
_across = primitive(lambda out, element, totals: Lanes(out, element, totals.text).pairwise_total())


def half_of(count: int) -> int:
    """Where NumPy divides."""
    return count >> 1 & ~7


def _sum_short_rows(element: str, totals: int, source: int, rows: int, length: int) -> None:
    width = _BYTES[element]
    while rows:
        total = Value(element, "0.0")
        for index in range(length):
            total = _add(total, _load(element, source + index * width))
        _store(totals, total)
        totals, source, rows = totals + width, source + length * width, rows - 1


def _sum_rows(element: str, itself: Any, totals: int, source: int, rows: int, length: int, spare: int) -> None:
    """Sum each row pairwise.

    Each total starts as 0, as NumPy's do. `spare` is memory for two partial sums at each depth.
    """
    width, vector = _BYTES[element], vector_of(element)
    for short in _SHORT:
        if length == short:
            _sum_short_rows(element, totals, source, rows, short)
            return
    while rows:
        total, at, end = Value(element, "0.0"), source, source + length * width
        if length > _UNDIVIDED:
            half = half_of(length)
            if half + half == length:
                itself(spare, source, 2, half, spare + 16)
            else:
                itself(spare, source, 1, half, spare + 16)
                itself(spare + width, source + half * width, 1, length - half, spare + 16)
            total, at = _add(_load(element, spare), _load(element, spare + width)), end
        elif length >= WIDTH:
            lanes, at, last = _load(vector, at), at + WIDTH * width, source + (length & -WIDTH) * width
            while at != last:
                _prefetch(at + _AHEAD)
                lanes, at = _add(lanes, _load(vector, at)), at + WIDTH * width
            total = _add(total, _across(element, lanes))
        while at != end:
            total, at = _add(total, _load(element, at)), at + width
        _store(totals, total)
        totals, source, rows = totals + width, end, rows - 1


@shared
def sum_doubles(totals: int, source: int, rows: int, length: int, spare: int) -> int:
    _sum_rows("double", sum_doubles, totals, source, rows, length, spare)
    return 0


@shared
def sum_singles(totals: int, source: int, rows: int, length: int, spare: int) -> int:
    _sum_rows("float", sum_singles, totals, source, rows, length, spare)
    return 0


SUMS = {"d": sum_doubles, "f": sum_singles}
