"""Holds the cycle collector off without `gc.disable`, which another thread may be using at the same time."""

from collections.abc import Callable

from pijit.cpython import layout, memory
from pijit.cpython.memory import INTS
from pijit.cpython.originals import functools
from pijit.platform import unpatched
from pijit.platform.light_typing import Any, TypeVar

T = TypeVar("T")

_CREDIT = 1 << 29  # allocations


@functools.cache
def _count_index() -> int:
    """Find where in `INTS` the collector counts new objects, or give 0."""
    young = memory.young_generation()
    if young:
        unpatched.register_at_fork(after_in_child=_resume_in_child)
    return young and (young + layout.YOUNG_COUNT) >> 2


def _resume_in_child() -> None:
    """End a pause after a fork, since the thread that began it may not have come along."""
    if INTS[_count_index()] < 0:
        INTS[_count_index()] += _CREDIT


def paused(action: Callable[..., T], *args: Any) -> T:
    """Run the action with the collector held off. That suits work that makes many objects, and hardly any garbage."""
    count = _count_index()
    if not count or INTS[count] < 0:
        return action(*args)
    try:
        INTS[count] -= _CREDIT
        return action(*args)
    finally:
        if INTS[count] < 0:  # unless someone has collected meanwhile
            INTS[count] += _CREDIT
