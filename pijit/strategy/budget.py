"""How far behind plain Python the hook may let a program fall, in the hope of a gain."""

import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from pijit.platform import unpatched
from pijit.report.stats import PROCESS

INSTRUCTION_SECONDS = 5e-9  # that CPython takes for a simple one; the unit of all work and cost
GATE_SECONDS = 40e-9  # of a pass that is only counted
NATIVE_ENTRY_COST = 22
EXIT_COST = 2500  # for each frame

_COMPILER_AFTER = 0.6  # seconds of running, before which loading the compiler cannot pay
_COMPILING_SECONDS = 0.2  # of a small region
_LOADING_SECONDS = {"pijit.control": 0.2, "pijit.codegen.native.region": 0.3}
_EARLY_GATE_SECONDS = (float("inf"), 0.04, 0.025, 0.012)  # by depth
_REINVESTED = 0.8  # of the least that the work of compiled code would have taken plainly
_BARREN_AFTER, _BARREN_DEBT, _BARREN_SAVINGS = 2.0, 0.6, 0.1  # seconds, seconds, and a share of the debt
_PROOF_OF_GAIN, _TRUST = 0.04, 3  # once this share of the time has been saved, the debt may be so many times as high
_MOST_SURPLUS = 5.0  # seconds
_EARLY_HORIZON, _ADVANCE_SECONDS, _LATE_HORIZON = 2.5, 6, 0.25

_wall_start, _cpu_start = unpatched.perf_counter(), unpatched.process_time()
_spent = _saved = _debt = _opened_at = _before_fork = 0.0
_stopped_at: float | None = None
_counted: weakref.WeakKeyDictionary[Any, float] = weakref.WeakKeyDictionary()  # of each region's savings


def elapsed() -> float:
    """Seconds of running. Neither waiting nor the threads of a library count."""
    return min(unpatched.perf_counter() - _wall_start, unpatched.process_time() - _cpu_start)


def plain_clock() -> float:
    """Stands still while we observe, decide and compile."""
    return (elapsed() if _stopped_at is None else _stopped_at) - _spent


def stop_clock() -> None:
    global _stopped_at
    _stopped_at = elapsed()


def start_clock(routine: Any) -> None:
    global _stopped_at
    if _stopped_at is not None:
        spend(routine, elapsed() - _stopped_at)
    _stopped_at = None


def _is_on_account(routine: Any) -> bool:
    """What the user has asked for by name is not the hook's doing."""
    return not (routine.is_invited or routine.options.force)


def spend(routine: Any, seconds: float) -> None:
    global _spent, _debt
    _spent += seconds
    _debt += seconds * _is_on_account(routine)


def open_account() -> None:
    """A new hook neither pays for what earlier ones lost, nor spends what they gained."""
    global _debt, _saved, _opened_at
    _collect_savings()
    _debt, _saved, _opened_at = 0.0, 0.0, elapsed()


def _note_fork() -> None:
    global _before_fork
    _before_fork = elapsed()


def _go_on_in_child() -> None:
    """A child's CPU clock starts from nothing."""
    global _cpu_start
    _cpu_start = unpatched.process_time() - _before_fork


os.register_at_fork(before=_note_fork, after_in_child=_go_on_in_child)


def credit(region: Any) -> None:
    """Count what the region has saved since it was last counted, and keep an eye on it."""
    global _debt, _saved
    if _is_on_account(region.gate.routine):
        total = (region.work * _REINVESTED - region.account.frames * EXIT_COST) * INSTRUCTION_SECONDS
        news = total - _counted.get(region, 0.0)
        _debt, _saved = max(-_MOST_SURPLUS, _debt - news), _saved + news
        _counted[region] = total


def _collect_savings() -> None:
    for region in list(_counted):
        credit(region)


def time_until_compiler() -> float:
    return 0.0 if "pijit.control" in sys.modules else max(0.0, _COMPILER_AFTER - elapsed())


def is_barren() -> bool:
    """Whether much has been tried, and hardly anything gained."""
    if _debt < _BARREN_DEBT or elapsed() - _opened_at < _BARREN_AFTER:
        return False
    _collect_savings()
    return _saved < _BARREN_SAVINGS * _debt


def affords(share: float) -> bool:
    """Whether to work on code that takes this share of the program's time.

    The debt that it may run up is a multiple of the time that it has taken. The multiple falls, so that a program that
    gains nothing is tried early and then left in peace.
    """
    if time_until_compiler():
        return False
    now = elapsed() - _opened_at
    _collect_savings()
    trust = _TRUST if _saved >= _PROOF_OF_GAIN * now > 0 else 1
    allowed = share * trust * min(_EARLY_HORIZON * now, _ADVANCE_SECONDS + _LATE_HORIZON * now)
    loading = sum(seconds for name, seconds in _LOADING_SECONDS.items() if name not in sys.modules)
    return max(0.0, _debt) + loading + _COMPILING_SECONDS <= allowed


def affords_gates(depth: Callable[[], int]) -> bool:
    """Whether to put gates into a function's loops, which takes a millisecond or so, with `depth()` armed callers.

    A program that ends soon cannot repay that. But a loop that is entered only once, and so must not be missed, tends
    to be near the top.
    """
    if not time_until_compiler() or _debt < _EARLY_GATE_SECONDS[-1]:
        return True
    return _debt < _EARLY_GATE_SECONDS[min(depth(), len(_EARLY_GATE_SECONDS) - 1)]


def affords_invited() -> bool:
    """What a compiled function calls may have half of the time."""
    return 2 * PROCESS.totals.get("compile_seconds", 0.0) <= unpatched.perf_counter() - _wall_start + 2
