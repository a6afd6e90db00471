"""The clock that the engine reads, unless it is given another."""

from pijit.platform import unpatched

_wall_start, _cpu_start = unpatched.perf_counter(), unpatched.process_time()
_before_fork = 0.0


def running_seconds() -> float:
    """Return the seconds for which the process has run. Neither waiting nor the threads of a library count."""
    return min(unpatched.perf_counter() - _wall_start, unpatched.process_time() - _cpu_start)


def _note_fork() -> None:
    global _before_fork
    _before_fork = running_seconds()


def _go_on_in_child() -> None:
    """Make the clock go on from the parent's time after a fork. A child's CPU clock starts from nothing."""
    global _cpu_start
    _cpu_start = unpatched.process_time() - _before_fork


unpatched.register_at_fork(before=_note_fork, after_in_child=_go_on_in_child)
