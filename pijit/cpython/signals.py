"""Chooses the moment at which the main thread runs its signal handlers.

CPython runs them after any call of C and at any loop, but only in the thread that it takes for the main one. So they
wait while it is told that it has none. Each function here does its part without giving them a turn.
"""

import ctypes
import sys
from collections.abc import Callable

from pijit.cpython import layout
from pijit.cpython.host import hidden
from pijit.cpython.memory import RUNTIME, WORDS
from pijit.cpython.originals import functools
from pijit.platform import unpatched
from pijit.platform.light_typing import Any, TypeVar

T = TypeVar("T")

_MAIN_THREAD = (RUNTIME + layout.RUNTIME_MAIN_THREAD) >> 3
_add_pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)(
    ("Py_AddPendingCall", ctypes.pythonapi)
)
_truth = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)(("PyObject_IsTrue", ctypes.pythonapi))
run_handlers: Callable[[], int] = ctypes.PYFUNCTYPE(ctypes.c_int)(("Py_MakePendingCalls", ctypes.pythonapi))


def by_negation(function: Callable[[], Any]) -> Any:
    """Make an object whose negation calls the function. Unlike a call, an operator gives handlers no turn."""
    return type("Negated", (), {"__neg__": staticmethod(function)})()


_this_thread = by_negation(unpatched.get_ident)
_holder = [0]  # noted beforehand, since releasing must not need memory


def main_thread() -> int:
    """Return the main thread's identity, as CPython has it while handlers are not waiting."""
    return WORDS[_MAIN_THREAD] or _holder[0]


@hidden
def hold() -> bool:
    """Make handlers wait. False if there is nothing to release: they are waiting, or are another thread's concern."""
    if WORDS[_MAIN_THREAD] != -_this_thread:
        return False
    _holder[0], WORDS[_MAIN_THREAD] = WORDS[_MAIN_THREAD], 0
    return True


def is_holding() -> bool:
    """Whether this thread has made them wait."""
    return not WORDS[_MAIN_THREAD] and _holder[0] == -_this_thread


@hidden
def release() -> None:
    """Let handlers run again. CPython may have forgotten those that have waited, so `run_handlers` must follow."""
    WORDS[_MAIN_THREAD] = _holder[0]


_handled: list[BaseException | None] = []  # by the program, while `undisturbed` makes handlers wait


@hidden
def undisturbed(action: Callable[..., T], *args: Any) -> T:
    """Make handlers wait until the action ends or calls `give_turn`, so that they neither see nor break it."""
    if WORDS[_MAIN_THREAD] != -_this_thread:
        return action(*args)
    import threading  # noqa: F401  (it asks CPython for the main thread, once)

    failure = None
    try:
        hold()
        _handled[:] = [sys.exception()]
        result = action(*args)
    except BaseException as error:
        failure = error  # raised below, so that no handler finds it in `sys.exception()`
    try:
        del _handled[:]
        release()
        run_waiting_handlers()
        if failure is not None:
            raise failure
    finally:
        del failure
    return result


@hidden
def give_turn() -> None:
    """Run the handlers that `undisturbed` keeps waiting, unless an exception of the action's own is being handled."""
    if _handled and _holder[0] == -_this_thread and sys.exception() is _handled[0]:
        try:
            release()
            run_waiting_handlers()
        finally:
            hold()


def run_waiting_handlers() -> None:
    """Run the handlers that are due. In a traceback, this visible frame stands for a handler that has none."""
    run_handlers()


class _Postponed:
    """Raises its error when a pending call asks `PyObject_IsTrue` about it."""

    error: Any = None

    @hidden
    def __bool__(self) -> bool:
        try:
            raise self.error
        finally:
            self.error = None


_postponed = _Postponed()
_schedule = by_negation(functools.partial(_add_pending_call, ctypes.cast(_truth, ctypes.c_void_p), _postponed))


@hidden
def raise_soon(error: BaseException) -> bool:
    """Have the main thread raise it where it would next run a handler. False in any other thread."""
    if WORDS[_MAIN_THREAD] != -_this_thread or _postponed.error is not None:
        return False
    _postponed.error = error
    status: int = -_schedule
    return status == 0
