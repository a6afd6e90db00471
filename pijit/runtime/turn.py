"""One thread at a time decides, compiles or resets. Meanwhile the gates of all others go on plainly.

This is no lock, since a signal handler that raised just after `acquire` would leave that held. Threads change places
only at calls and loops, so a test and an assignment with neither between them are one step.
"""

from collections.abc import Callable

from pijit.cpython.host import hidden
from pijit.cpython.originals import math
from pijit.platform.light_typing import Any, TypeVar
from pijit.platform.unpatched import get_ident, perf_counter, register_at_fork, sleep

T = TypeVar("T")

PATIENCE = 10  # seconds, at a fork or the exit; the compiler may need a lock that the waiting thread holds
_LOST = -1  # stands for a thread that was compiling at a fork, and has left the child's LLVM in an unknown state

BRIEF: list[int] = []  # the helper thread; a gate had better wait for that than ask again many passes later
_BRIEF_SECONDS = 0.05

_holder: int | None = None
_waiting: set[int] = set()  # they go before any gate
_took_for_fork: set[int] = set()


def is_ours() -> bool:
    return _holder == get_ident()


@hidden
def _outwait(holder: int | None) -> None:
    deadline = perf_counter() + _BRIEF_SECONDS
    while _holder == holder and perf_counter() < deadline:
        sleep(_BRIEF_SECONDS / 500)


@hidden
def if_free(action: Callable[..., T], *args: Any) -> T | None:
    global _holder
    thread = get_ident()
    if _holder in BRIEF and _holder != thread:
        _outwait(_holder)
    if _holder is not None or _waiting:
        return None
    try:
        _holder = thread
        return action(*args)
    finally:
        _holder = None


def take(patience: float) -> None:
    global _holder
    thread, deadline = get_ident(), perf_counter() + patience
    try:
        _waiting.add(thread)
        while _holder not in (thread, _LOST) and perf_counter() < deadline:
            if _holder is None:
                _holder = thread
            else:
                sleep(0.001)
    finally:
        _waiting.discard(thread)


def when_free(action: Callable[..., T], *args: Any) -> T:
    """Wait for the turn and run the action. A signal handler or a finaliser may ask during its own thread's turn."""
    global _holder
    thread, was_ours = get_ident(), is_ours()
    try:
        take(math.inf)
        return action(*args)
    finally:
        if _holder == thread and not was_ours:
            _holder = None


def _before_fork() -> None:
    """Take the turn, since a child could never finish what another thread was compiling, nor use LLVM's lock."""
    if not is_ours():
        _took_for_fork.add(get_ident())
        take(PATIENCE)


def _after_fork() -> None:
    global _holder
    if get_ident() in _took_for_fork and is_ours():
        _holder = None
    _took_for_fork.discard(get_ident())


def _in_child() -> None:
    global _holder
    _after_fork()
    _waiting.clear()
    _took_for_fork.clear()
    if _holder not in (None, get_ident()):
        _holder = _LOST


register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
