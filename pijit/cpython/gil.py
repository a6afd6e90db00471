"""Finds the count of the times that the GIL has changed hands, and mends the lock in a snapshot."""

import sys
from collections.abc import Callable

from pijit.cpython import layout, memory
from pijit.cpython.originals import functools
from pijit.cpython.signals import by_negation
from pijit.platform import LONG_BYTES

_IN_INTERPRETER = layout.since(v11=False, v12=True)  # else in the runtime's state
_SEARCHED_WORDS = layout.since(v11=128, v12=2048)
_HOLDER, _LOCKED = 8, 16  # after the switch interval
_SWITCHES = 24 if LONG_BYTES == 8 else _LOCKED  # a shorter count shares a word with the flag, which is then 1
_WAITING_BYTES = 176  # after the count: two conditions and two mutexes, which are all zeros while nobody waits
_DROP_REQUEST = layout.since(v11=4, v13=0)  # after the interpreter's flag, or among its bits


@functools.cache
def switch_count_address() -> int:
    """0 if it cannot be found. The lock is known by its contents, since its place differs between builds."""
    thread = memory.thread_state()
    start = memory.word(thread + layout.THREAD_INTERPRETER) if _IN_INTERPRETER else memory.RUNTIME
    interval = sys.getswitchinterval() * 1e6
    for lock in range(start, start + 8 * _SEARCHED_WORDS, 8):
        is_ours = memory.word(lock + _HOLDER) == thread and memory.INTS[(lock + _LOCKED) >> 2] == 1
        if is_ours and abs(memory.word(lock) - interval) < 1:
            return lock + _SWITCHES
    return 0


def in_copy(copy_process: Callable[[], int]) -> int:
    """Call what copies the process, and mend the copy's GIL: the threads that were waiting for it have not come along.

    No call may come between the two, since the interpreter would hand the lock to one of those.
    """
    thread, waiting = memory.thread_state(), switch_count_address() + 8
    holder = thread if layout.BREAKER_IN_THREAD else memory.word(thread + layout.THREAD_INTERPRETER)
    breaker, copying, unused = holder + layout.EVAL_BREAKER, by_negation(copy_process), bytes(_WAITING_BYTES)
    process: int = -copying
    if not process:
        memory.BYTES[waiting : waiting + _WAITING_BYTES] = unused
        memory.BYTES[breaker] = memory.BYTES[breaker + _DROP_REQUEST] = 0
    return process
