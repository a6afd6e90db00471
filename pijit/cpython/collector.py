"""Holds the cycle collector off without `gc.disable`, which another thread may be using at the same time."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from pijit.cpython import layout, memory
from pijit.cpython.memory import INTS

T = TypeVar("T")

_CREDIT = 1 << 29  # allocations
_young_generation = functools.cache(memory.young_generation)


def paused(action: Callable[..., T], *args: Any) -> T:
    """For work that makes many objects, and hardly any garbage."""
    count = (_young_generation() + layout.YOUNG_COUNT) >> 2
    if not _young_generation() or INTS[count] < 0:
        return action(*args)
    try:
        INTS[count] -= _CREDIT
        return action(*args)
    finally:
        if INTS[count] < 0:  # unless someone has collected meanwhile
            INTS[count] += _CREDIT
