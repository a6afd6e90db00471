"""Leaves the reporting of floating-point errors to NumPy, so that they come from the user's own line."""

from collections.abc import Callable
from typing import Any

from pijit.arrays.abi import ERROR_STATE
from pijit.arrays.originals import np
from pijit.cpython.host import hidden
from pijit.cpython.originals import functools

FLAGS = {"invalid": 1, "divide": 4, "over": 8, "under": 16}  # the processor's

# Operands for which an operation has just one error. "most" and "least" are the limits of the normal numbers.
CAUSES: dict[np.ufunc, dict[str, tuple[Any, Any]]] = {
    np.add: {"invalid": (np.inf, -np.inf), "over": ("most", "most")},
    np.subtract: {"invalid": (np.inf, np.inf), "over": ("most", "-most")},
    np.multiply: {"invalid": (np.inf, 0), "over": ("most", 2), "under": ("least", "least")},
    np.true_divide: {"invalid": (0, 0), "divide": (1, 0), "over": ("most", 0.5), "under": ("least", "most")},
}


@functools.lru_cache(maxsize=4)
def _strict_form(state: Any) -> Any:
    modes: Any = {name: "raise" for name, mode in np.geterr().items() if mode != "ignore"}
    with np.errstate(**modes):
        return ERROR_STATE.get()


def strictly(function: Callable[..., Any], *args: Any) -> Any:
    """NumPy raises where it would report. The region then exits, and CPython repeats the operation."""
    state = ERROR_STATE.get()
    try:
        ERROR_STATE.set(_strict_form(state))
        return function(*args)
    finally:
        ERROR_STATE.set(state)


@hidden
def reports_underflow() -> bool:
    return np.geterr()["under"] != "ignore"


def _causes(ufunc: np.ufunc, dtype: np.dtype[Any], flags: int) -> Any:
    info = np.finfo(dtype)
    limits = {"most": info.max, "-most": -info.max, "least": info.smallest_normal}
    pairs = [pair for name, pair in CAUSES[ufunc].items() if flags & FLAGS[name]]
    return [np.array([limits.get(pair[side], pair[side]) for pair in pairs], dtype) for side in (0, 1)]


@hidden
def report(ufunc: np.ufunc, array: Any, flags: int) -> None:
    """An update that cannot be repeated has raised these flags. The same ufunc raises them again, on other numbers."""
    if flags:
        ufunc(*_causes(ufunc, array.dtype, flags))
