"""The hook's own thread. It does chores from time to time, and is where snapshots are taken.

It exists only while a chore is left, takes no signals, and has gone before the process forks or exits.
"""

import atexit
from collections.abc import Callable

from pijit.cpython import collector
from pijit.cpython.originals import array
from pijit.platform import threads, unpatched
from pijit.platform.light_typing import TypeVar
from pijit.runtime import turn

T = TypeVar("T")
Chore = Callable[[float], float]  # it is given the process's CPU time, and says when it is next due

NEVER = float("inf")
_PATIENCE = 5  # seconds; a signal handler may have come in between, and the thread may never go
_LATE = 0.009  # seconds; any sooner than CPython's own switch, and every sample would find the code that gives way
_HANDING_OVER = 2e-4  # seconds
_SHORTEST_WAIT, _IDLE_WAIT = 0.002, 0.5  # seconds; the latter is between looks at a program that is waiting

CHORES: list[Chore] = []  # compiled code has to exit whenever the thread runs, so they are all done together
BEFORE_STOPPING: list[Callable[[], None]] = []
IS_RUNNING = array.array("q", [0])  # native code reads it

_bell, _running, changing = unpatched.allocate_lock(), unpatched.allocate_lock(), unpatched.RLock()
_requests: list[Callable[[], None]] = []
_thread_id = 0
_next_round = 0.0
_may_run = True


def start(due: float = NEVER) -> bool:
    """See to it that the thread runs, and does its chores by then. False if it cannot."""
    with changing:
        if _may_run and _running.acquire(False):
            try:
                unpatched.start_new_thread(_work, ())
            except RuntimeError:  # no more threads are to be had
                _running.release()
        elif due < _next_round:
            _ring()
        return _may_run and _running.locked()


def give_way() -> float:
    """Let the thread have the GIL if it is late, and give the seconds until it next would be.

    A program that keeps letting go for an instant starves it, and pays for waking it each time.
    """
    if IS_RUNNING[0] and unpatched.process_time() > _next_round + _LATE:
        with changing:
            _ring()
        unpatched.sleep(_HANDING_OVER)
    return _next_round + _LATE - unpatched.process_time()


def _ring() -> None:
    if _bell.locked():
        _bell.release()


def call(action: Callable[[], T]) -> T | None:
    """Have the thread call this, and wait for the result. None if it does not, or fails."""
    results: list[T] = []
    done = unpatched.allocate_lock()

    def request() -> None:
        try:
            results.append(action())
        except (OSError, MemoryError):
            return
        finally:
            done.release()

    done.acquire()
    with changing:
        if not start(due=-NEVER):
            return None
        _requests.append(request)
    try:
        done.acquire(timeout=_PATIENCE)
    finally:
        with changing:  # so that it is either over or never begun
            _requests.clear()
    return results[0] if results else None


def _do_round() -> float:
    while _requests:
        _requests.pop()()
    now = unpatched.process_time()
    return min([chore(now) for chore in CHORES], default=NEVER) if _may_run else NEVER


def _work() -> None:
    global _thread_id, _next_round
    threads.block_signals()
    turn.BRIEF[:] = [unpatched.get_ident()]
    _thread_id, least, IS_RUNNING[0] = unpatched.get_native_id(), _SHORTEST_WAIT, 1
    while True:
        with changing:
            try:
                _next_round = NEVER
                _next_round = collector.paused(_do_round)  # the program's finalisers are not to run on this thread
            except (Exception, KeyboardInterrupt):  # for want of memory, say; the next gate that rests starts another
                return
            finally:
                if _next_round == NEVER:
                    IS_RUNNING[0], turn.BRIEF[:] = 0, []
                    _running.release()
            if _next_round == NEVER:
                return
        before = unpatched.process_time()
        wait = max(least, _next_round - before)
        _bell.acquire(timeout=wait)
        least = min(2 * wait, _IDLE_WAIT) if unpatched.process_time() - before < wait / 50 else _SHORTEST_WAIT


@atexit.register
def _stop() -> None:
    """Wait for the thread to go: CPython warns of a fork if the system still lists it."""
    global _may_run, _thread_id
    with changing:
        _may_run = False
        for action in BEFORE_STOPPING:
            action()
        _ring()
    if _running.acquire(timeout=_PATIENCE):
        while _thread_id and threads.is_listed(_thread_id):
            unpatched.sleep(1e-4)
        _thread_id = 0
        _running.release()


def _allow() -> None:
    """The next gate that rests starts the thread again. Now would be too soon, since CPython has yet to count."""
    global _may_run
    _may_run = True


def _go_on_in_child() -> None:
    """A thread that did not come along may have held a lock."""
    global changing, _running
    changing, _running = unpatched.RLock(), unpatched.allocate_lock()
    _allow()


unpatched.register_at_fork(before=_stop, after_in_parent=_allow, after_in_child=_go_on_in_child)
