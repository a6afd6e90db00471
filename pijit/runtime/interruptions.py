"""Exceptions that a signal handler, or another thread, raises in the midst of our work. They must look as if we had
not been there.
"""

import _signal  # type: ignore[import-not-found]
import opcode
import os
import sys

from pijit.cpython import signals
from pijit.cpython.host import hidden
from pijit.platform import unpatched
from pijit.platform.light_typing import Any

# Code that is installed without its source keeps the file names that it was compiled under.
OWN_FILES = os.path.dirname(os.path.dirname((lambda: None).__code__.co_filename)) + os.sep
_RAISE = opcode.opmap["RAISE_VARARGS"]


@hidden
def _handlers() -> list[Any]:
    return list(map(unpatched.getsignal, range(1, _signal.NSIG)))


@hidden
def _was_given_its_caller(frame: Any) -> bool:
    """Say whether the frame got its caller's frame as an argument.

    A signal handler does, whatever wraps it, and even if it has since put another in its place.
    """
    if frame.f_back is None or frame.f_code.co_filename.startswith(OWN_FILES):
        return False
    given = [item for value in frame.f_locals.values() for item in (value if type(value) is tuple else (value,))]
    return id(frame.f_back) in map(id, given)


@hidden
def _in_handler(trace: Any) -> Any:
    """The part of a traceback that starts in a signal handler, or None."""
    codes = [getattr(handler, "__code__", None) for handler in _handlers()]
    while trace is not None and id(trace.tb_frame.f_code) not in map(id, codes):
        if _was_given_its_caller(trace.tb_frame):
            break
        trace = trace.tb_next
    return trace


@hidden
def _came_from_nowhere(error: BaseException) -> bool:
    """Say whether a handler in C raised the error, or `PyThreadState_SetAsyncExc`.

    That has neither a `raise` nor a message.
    """
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    if trace is not None and trace.tb_frame.f_code is signals.run_waiting_handlers.__code__:
        return True
    by_statement = trace is not None and trace.tb_frame.f_code.co_code[trace.tb_lasti] == _RAISE
    return not (by_statement or error.args or isinstance(error, MemoryError | StopIteration))


@hidden
def is_interruption(error: BaseException) -> bool:
    """Whether it came from outside, rather than from the code that it passed through."""
    return not isinstance(error, Exception) or _came_from_nowhere(error) or _in_handler(error.__traceback__) is not None


@hidden
def without_own_frames(error: Any) -> Any:
    """Drop our frames from the traceback, and those of the libraries that we called."""
    trace, is_through_ours = error.__traceback__, False
    while trace is not None:
        is_through_ours |= trace.tb_frame.f_code.co_filename.startswith(OWN_FILES)
        trace = trace.tb_next
    return error.with_traceback(_in_handler(error.__traceback__)) if is_through_ours else error


@hidden
def without_own_context(error: BaseException) -> BaseException:
    """Drop our exceptions from its `__context__`, and keep a handler's own. Call this outside any `except` of ours."""
    last, handled = error, sys.exception()
    is_from_handler = _in_handler(error.__traceback__) is not None
    while is_from_handler and (context := last.__context__) is not None and context is not handled:
        trace = context.__traceback__
        if trace is None or trace.tb_frame.f_code.co_filename.startswith(OWN_FILES):
            break
        last = context
    if handled is not error:
        last.__context__ = handled
    return error
