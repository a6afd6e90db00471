"""Shuts gates for a while. A shut gate costs nothing, and so cannot count its way back: a thread opens it.

A gate that had little to do stays shut until the thread finds its function running, so cold code costs nothing.
The thread exists only while a gate is shut, takes no signals, and has gone before the process forks or exits.
"""

import atexit
import os
import sys
import weakref
from types import CodeType

from pijit.cpython import collector
from pijit.cpython.copies import original_of
from pijit.cpython.originals import itertools, math, operator
from pijit.platform import threads, unpatched
from pijit.platform.light_typing import NamedTuple
from pijit.runtime.trigger import Trigger

chain = itertools.chain
starmap = itertools.starmap
attrgetter = operator.attrgetter

_PATIENCE = 5  # seconds; a signal handler may have come in between, and the thread may never go
_IDLE_WAIT = 2.0  # seconds between looks at a program that is waiting
_TICK = 0.1  # seconds; gates wake together, since compiled code has to exit whenever the thread runs
_LOOKS, _LONGEST_GAP = 30, 0.5  # the gap between looks at what is running is this part of the time run, up to seconds


class _Sleeper(NamedTuple):
    deadline: float
    gate: weakref.ref[Trigger]
    awaited: int  # the address of the code that must first be seen running, or 0


_sleepers: dict[int, _Sleeper] = {}
_bell, _running, _changing = unpatched.allocate_lock(), unpatched.allocate_lock(), unpatched.RLock()
_thread_id = 0
_next_look = 0.0
_may_sleep = True


def shut_for(gate: Trigger, seconds: float, until_seen: CodeType | None = None) -> None:
    """Shut a gate for so many seconds of CPU time.

    What counting costs is to be small beside the work done in between.
    """
    with _changing:
        if not _may_sleep or not (_running.locked() or _start()):
            return
        deadline = math.ceil((unpatched.process_time() + seconds) / _TICK) * _TICK
        _sleepers[id(gate)] = _Sleeper(deadline, weakref.ref(gate), 0 if until_seen is None else id(until_seen))
        gate.set_shut(True)
        if deadline < _next_look:
            _ring()


def wake(gate: Trigger) -> None:
    with _changing:
        if _sleepers.pop(id(gate), None):
            gate.set_shut(False)


def _start() -> bool:
    _running.acquire()
    try:
        unpatched.start_new_thread(_watch, ())
    except RuntimeError:  # no more threads are to be had
        _running.release()
        return False
    return True


def _ring() -> None:
    if _bell.locked():
        _bell.release()


def _running_code() -> set[int]:
    """Return the ids of the code that each thread is running.

    C code alone handles the frames: one that is held when its function returns would keep its variables alive.
    """
    innermost = chain.from_iterable(map(dict.values, starmap(sys._current_frames, [()])))
    return {id(original_of(code)) for code in list(map(attrgetter("f_code"), innermost))}


def _wake_those_due(now: float) -> float:
    """Open the gates whose rest is over, and return when to look again."""
    running, soon, next_look = _running_code(), now + min(_LONGEST_GAP, max(_TICK, now / _LOOKS)), math.inf
    for key, (deadline, held, awaited) in list(_sleepers.items()):
        gate = held()
        if gate is None:
            del _sleepers[key]
        elif deadline > now:
            next_look = min(next_look, deadline)
        elif awaited and awaited not in running:
            next_look = min(next_look, soon)
        else:
            wake(gate)
    return next_look


def _watch() -> None:
    global _thread_id, _next_look
    threads.block_signals()
    _thread_id = unpatched.get_native_id()
    least = _TICK / 4
    while True:
        with _changing:
            # The program's finalisers are not to run on this thread.
            _next_look = collector.paused(_wake_those_due, unpatched.process_time())
            if not _sleepers:
                _running.release()
                return
        before = unpatched.process_time()
        _bell.acquire(timeout=max(least, _next_look - before))
        least = min(2 * least, _IDLE_WAIT) if unpatched.process_time() - before < least / 50 else _TICK / 4


@atexit.register
def _stop() -> None:
    """Open every gate, and wait for the thread to go: CPython warns of a fork if the system still lists it."""
    global _may_sleep, _thread_id
    with _changing:
        _may_sleep = False
        while _sleepers:
            if (gate := _sleepers.popitem()[1].gate()) is not None:
                gate.set_shut(False)
        _ring()
    if _running.acquire(timeout=_PATIENCE):
        while _thread_id and threads.is_listed(_thread_id):
            unpatched.sleep(1e-4)
        _thread_id = 0
        _running.release()


def _allow() -> None:
    global _may_sleep
    _may_sleep = True


def _allow_in_child() -> None:
    """A thread that did not come along may have held a lock."""
    global _changing, _running
    _changing, _running = unpatched.RLock(), unpatched.allocate_lock()
    _allow()


os.register_at_fork(before=_stop, after_in_parent=_allow, after_in_child=_allow_in_child)
