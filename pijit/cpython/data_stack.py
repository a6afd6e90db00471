"""Keeps deep, busy calls away from the end of a chunk of CPython's frame stack.

A chunk is 16 KB. CPython maps a new one for a frame that does not fit, and unmaps it when that frame returns. Calls
that go to and fro across that line pay two system calls and a page fault each, which can double the compiler's time.
"""

from collections.abc import Callable

from pijit.platform.light_typing import Any, TypeVar

T = TypeVar("T")


def in_one_chunk(action: Callable[..., T], *args: Any) -> T:
    """Run the action with room for several hundred frames."""
    return action(*args)


# A chunk's size is doubled until its first frame fits. This one just fails to fit in 128 KB, so as much again is left.
in_one_chunk.__code__ = in_one_chunk.__code__.replace(co_stacksize=1 << 14)
