"""Has a snapshot of the process do the compiler's work, one job at a time, and brings the result to its gate."""

from __future__ import annotations

import marshal
import weakref
from collections.abc import Callable

from pijit.cache.armed import Gate
from pijit.engine import events
from pijit.engine.deliveries import Delivery, Outcome, Report
from pijit.engine.machine import MACHINE
from pijit.engine.states import State
from pijit.platform import unpatched
from pijit.platform.light_typing import TYPE_CHECKING
from pijit.runtime import helper, turn

if TYPE_CHECKING:
    from pijit.codegen.region import Region
    from pijit.platform.snapshot import Snapshot

_LOOK = 0.02  # seconds between looks at a job
_STUCK_SECONDS = 3  # of the program's time, in which the worker has had none: another thread held a lock that it needs


class _Job:
    def __init__(self, gate: Gate, region: Region | None, snapshot: Snapshot) -> None:
        self.gate, self.snapshot = weakref.ref(gate), snapshot
        self.region = weakref.ref(region) if region else lambda: None
        self.is_delivered = False
        self.progress = 0.0, unpatched.process_time()  # the worker's time, and the program's when that last grew

    def deliver(self, result: bytes) -> None:
        global _has_delivered
        _has_delivered |= bool(result)
        name, seconds, *details = marshal.loads(result) if result else (Outcome.LOST.name, 0.0)
        self.is_delivered = True
        if (gate := self.gate()) is not None:
            gate.delivery = Delivery(Outcome[name], seconds, details, self.region)
            _summoned[gate] = None

    def is_stuck(self, now: float) -> bool:
        if (seconds := self.snapshot.busy_seconds()) != self.progress[0]:
            self.progress = seconds, now
        return now - self.progress[1] > _STUCK_SECONDS


_job: _Job | None = None
_has_delivered = False
_summoned: weakref.WeakKeyDictionary[Gate, None] = weakref.WeakKeyDictionary()


def note_if_free() -> None:
    """Tell the budget that the job has ended. The helper thread cannot, since it does not always have the turn."""
    if MACHINE.budget.is_busy and _job is None:
        MACHINE.charge(events.Freed())


def has_delivered() -> bool:
    return _has_delivered


def dispatch(gate: Gate, work: Callable[[Report], None], region: Region | None = None) -> bool:
    """Start the work in a snapshot, which sees the gate's frame as it is now. False if that cannot be done."""
    from pijit.engine import aside

    def start() -> bool:
        global _job
        _job = take and _Job(gate, region, take())
        return _job is not None

    take = aside.prepared(work)
    return _job is None and bool(helper.call(start))


def _summon() -> None:
    """Have the gates with a delivery ask at their next pass."""
    while _summoned:
        gate, _ = _summoned.popitem()
        if gate.state not in (State.RETIRED, State.FORWARDING):
            gate.count_down(0, gate.armed.land)
            gate.set_shut(False)


def _look_after_job(now: float) -> float:
    global _job
    if _job is not None:
        if _job.is_stuck(now) or (_job.gate() is None and not _job.is_delivered):
            _job.snapshot.end()
        has_ended = _job.snapshot.has_ended()
        if not _job.is_delivered and ((result := _job.snapshot.result()) or has_ended):
            _job.deliver(result)
        if has_ended:
            _job = None
    turn.if_free(_summon)
    return now + _LOOK if _job is not None or _summoned else helper.NEVER


def _end_job() -> None:
    if _job is not None:
        _job.snapshot.end()
    _look_after_job(0.0)
    _summon()


helper.CHORES.append(_look_after_job)
helper.BEFORE_STOPPING.append(_end_job)
