"""Kinds and machine numbers. The evaluator itself exits where an integer result does not fit its word."""

from typing import Any

from pijit.codegen.meanings.world import require
from pijit.codegen.support import unbox
from pijit.cpython.originals import operator
from pijit.graph import kinds
from pijit.graph.kinds import CHAR, FLOAT, INT, INT_MAX, INT_MIN, UINT, UINT_MAX, Kind, Rep

_EXACT = 1 << 53  # floats hold every integer up to this
_WORD_BITS = 64


def fits(value: int, kind: Kind) -> bool:
    return 0 <= value <= UINT_MAX if kind is UINT else INT_MIN <= value <= INT_MAX


def kind_test(value: Any, *, k: Kind) -> bool:
    if k.test == "union":
        return any(kind_test(value, k=member) for member in k.members)
    if not kinds.matches(value, k):
        return False
    return k.rep is not Rep.WORD or (len(value) == 1 if k is CHAR else fits(int(value), k))


def kind_guard(value: Any, *, k: Kind) -> Any:
    require(kind_test(value, k=k))
    return unbox(value, k)


def retype(value: Any, *, kind: Kind) -> Any:
    """Read the same bits as another kind."""
    if type(value) is str:
        return ord(value)
    if type(value) is not int:
        return value
    return value & UINT_MAX if kind is UINT else (value - INT_MIN & UINT_MAX) + INT_MIN


def int_overflows(a: int, b: int, *, k: str) -> bool:
    return not fits(getattr(operator, k)(a, b), INT)


def _exactly(a: int) -> float:
    require(abs(a) <= _EXACT)
    return float(a)


def int_truediv(a: int, b: int) -> float:
    return _exactly(a) / _exactly(b)


def word_add(a: int, b: int) -> int:
    return a + b & UINT_MAX


def word_sub(a: int, b: int) -> int:
    return a - b & UINT_MAX


def word_mul(a: int, b: int) -> int:
    return a * b & UINT_MAX


def word_lshift(a: int, b: int) -> int:
    require(b < _WORD_BITS)
    return a << b & UINT_MAX


def word_change_sign(a: int) -> int:
    require(0 <= a <= INT_MAX)
    return a


def number_of(value: Any) -> Any:
    require(kind_test(value, k=FLOAT) or kind_test(value, k=INT))
    return value


def number_to_float(a: float, *, k: bool) -> float:
    return _exactly(a) if isinstance(a, int) and not k else float(a)
