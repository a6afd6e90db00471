"""Asks the system about threads."""

import _signal  # type: ignore[import-not-found]
from collections.abc import Callable

from pijit.platform import IS_LINUX
from pijit.platform.light_typing import TypeVar
from pijit.platform.unpatched import system

T = TypeVar("T")


def block_signals() -> None:
    """Keep all signals from this thread, so that they interrupt the system calls of the program's own."""
    if hasattr(_signal, "pthread_sigmask"):
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())


def without_signals(action: Callable[[], T]) -> T:
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        return action()
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def is_listed(native_id: int) -> bool:
    """Say whether the system still counts the thread, as it does for a moment after the thread's last instruction."""
    return IS_LINUX and system.access(f"/proc/self/task/{native_id}", system.F_OK)


def usable_cores() -> int:
    return len(system.sched_getaffinity(0)) if hasattr(system, "sched_getaffinity") else system.cpu_count() or 1
