"""Leaves the reporting of floating-point errors to NumPy, so that they come from the user's own line."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

from pijit.arrays import abi
from pijit.arrays.abi import ERROR_STATE
from pijit.arrays.originals import np
from pijit.cpython.host import hidden
from pijit.cpython.originals import functools
from pijit.platform import c_library

FLAGS = c_library.FLOAT_FLAGS
T = TypeVar("T")
NUMPY_FLAGS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}
_give_errors = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)(abi.ufunc_api_function(abi.GIVE_ERRORS))


@functools.lru_cache(maxsize=4)
def _strict_form(state: Any) -> Any:
    modes: Any = {name: "raise" for name, mode in np.geterr().items() if mode != "ignore"}
    with np.errstate(**modes):
        return ERROR_STATE.get()


def strictly(function: Callable[..., T], *args: Any) -> T:
    """Call the function so that NumPy raises where it would report. The region then exits, and CPython repeats it."""
    state = ERROR_STATE.get()
    try:
        ERROR_STATE.set(_strict_form(state))
        return function(*args)
    finally:
        ERROR_STATE.set(state)


@hidden
def reports_underflow() -> bool:
    return np.geterr()["under"] != "ignore"


@hidden
def report(ufunc: np.ufunc, flags: int) -> None:
    """Warn, raise or call as the ufunc does with these flags. They come from an update that cannot be repeated."""
    if flags:
        raised = 0
        for name, flag in FLAGS.items():
            raised |= NUMPY_FLAGS[name] if flags & flag else 0
        _give_errors(ufunc.__name__.encode(), raised)
