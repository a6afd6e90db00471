"""Shuts gates for a while. A shut gate costs nothing, and so cannot count its way back: the helper thread opens it.

A gate that had little to do stays shut until its function is seen running, so cold code costs nothing.
"""

import weakref
from collections.abc import Container
from types import CodeType

from pijit.platform import unpatched
from pijit.platform.light_typing import NamedTuple
from pijit.runtime import helper
from pijit.runtime.trigger import Trigger

_TICK = 0.05  # seconds; gates wake together
_SLOW_PASS = 2.5e-6  # seconds; counting such passes costs less than two percent


class _Sleeper(NamedTuple):
    deadline: float
    gate: weakref.ref[Trigger]
    awaited: int  # the address of the code that must first be seen running, or 0


class _Pacemaker(NamedTuple):
    """One gate with few passes rests without being shut. It asks now and then, to give way to the helper thread."""

    gate: weakref.ref[Trigger]
    land: object
    interval: float
    asked_at: float
    passes: int  # that it was given then


_sleepers: dict[int, _Sleeper] = {}
_pacemaker: _Pacemaker | None = None


def shut_for(gate: Trigger, land: object, seconds: float, until_seen: CodeType | None, interval: float) -> bool:
    """Have a gate rest for so many seconds of CPU time, if that can be done. `interval` is that of its passes."""
    global _pacemaker
    now = unpatched.process_time()
    deadline = ((now + seconds) // _TICK + 1) * _TICK
    with helper.changing:
        if not helper.start(deadline):
            return False
        _sleepers[id(gate)] = _Sleeper(deadline, weakref.ref(gate), 0 if until_seen is None else id(until_seen))
        gate.count_down(0, land)
        is_wanted = _pacemaker is None or now > _pacemaker.asked_at + 4 * _TICK or interval < _pacemaker.interval / 8
        if _SLOW_PASS < interval < _TICK and is_wanted:
            if _pacemaker is not None and (silent := _pacemaker.gate()) is not None:
                silent.count_down(0, land)
                silent.set_shut(True)
            _pacemaker = _Pacemaker(weakref.ref(gate), land, interval, now, int(_TICK / 10 / interval))
            gate.count_down(_pacemaker.passes, land)
        else:
            gate.set_shut(True)
        return True


def keeps_pace(gate: Trigger) -> bool:
    """Whether the gate has asked only as the pacemaker. Call this whenever one asks."""
    global _pacemaker
    seconds = max(_TICK / 25, min(_TICK, helper.give_way()))
    with helper.changing:
        if _pacemaker is None or _pacemaker.gate() is not gate:
            return False
        now, land = unpatched.process_time(), _pacemaker.land
        interval = min(_pacemaker.interval, (now - _pacemaker.asked_at) / (_pacemaker.passes + 1))
        if interval > _SLOW_PASS:
            _pacemaker = _Pacemaker(_pacemaker.gate, land, interval, now, int(seconds / interval))
            gate.count_down(_pacemaker.passes, land)
        else:  # its passes have become too quick to count
            _pacemaker = None
            gate.count_down(0, land)
            gate.set_shut(True)
        return True


def wake(gate: Trigger) -> None:
    global _pacemaker
    with helper.changing:
        if _sleepers.pop(id(gate), None):
            gate.set_shut(False)
        if _pacemaker is not None and _pacemaker.gate() is gate:
            gate.count_down(0, _pacemaker.land)
            _pacemaker = None


def wake_seen(running: Container[int], now: float) -> None:
    """Open the gates that have rested, and have been waiting for one of these code objects to be seen."""
    for deadline, held, awaited in list(_sleepers.values()):
        if awaited in running and deadline <= now and (gate := held()) is not None:
            wake(gate)


def _wake_those_due(now: float) -> float:
    soonest = helper.NEVER
    for key, (deadline, held, awaited) in list(_sleepers.items()):
        if (gate := held()) is None:
            del _sleepers[key]
        elif not awaited and deadline <= now:
            wake(gate)
        elif not awaited:
            soonest = min(soonest, deadline)
    return soonest


def _wake_all() -> None:
    for gate in filter(None, [sleeper.gate() for sleeper in list(_sleepers.values())]):
        wake(gate)


helper.CHORES.append(_wake_those_due)
helper.BEFORE_STOPPING.append(_wake_all)
