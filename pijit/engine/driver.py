"""Answers a gate that asks: tells the state machine what has happened, and has its order carried out."""

import sys

from pijit.cache import registry
from pijit.cache.armed import Gate
from pijit.cpython import collector, frames, signals
from pijit.cpython.copies import original_of
from pijit.cpython.host import hidden
from pijit.cpython.late_errors import is_due, raise_at_next_handler
from pijit.cpython.memory import INTS
from pijit.engine import background, events, faults, gates, ledger, loading
from pijit.engine.gates import LATER
from pijit.engine.machine import MACHINE
from pijit.engine.states import NEED_MORE, Action, Order, State
from pijit.engine.staying import stay, watched_host
from pijit.runtime import alarm, own_builtins, reserve, turn
from pijit.runtime.interruptions import is_interruption, without_own_context, without_own_frames
from pijit.runtime.resuming import Resumption, resume
from pijit.runtime.tickets import EXIT_NUMBER, HELD_SIGNALS, INNERMOST, RECORDS, REGION, Ticket
from pijit.runtime.trigger import MOVER
from pijit.strategy import heat
from pijit.strategy.constants import WINDOW

_WORKER = "pijit.engine.working"
_COMPILER_RECURSION_ROOM = 200
_MOST_LANDINGS = 100  # attempts at one


def _event_at(gate: Gate, frame: int) -> events.GateEvent:
    if gate.state is State.IDLE:
        return events.Reached(gates.traits_of(gate, frame))
    observer, gate.observer = gate.observer, None
    if gate.state is State.OBSERVING and observer is not None:
        return events.Observed(observer.sighting())
    return events.Passed()


def _answer(gate: Gate, frame: int) -> bool:
    """Answer a gate whose countdown has ended. True if the frame should move to its newest host code."""
    armed = gate.armed
    if gate.state is not State.FORWARDING:
        gate.count_down(LATER, armed.land)  # in case of an interruption
    if gate.state is State.ON_TRIAL and gate.trial is not None and gate.delivery is None:
        from pijit.engine import running

        running.go_on_with_trial(gate, frame)
        return True
    if not armed.is_invited and gate.state is not State.IDLE:
        ledger.collect()
    background.note_if_free()
    if gate.delivery is not None and gate.state not in (State.RETIRED, State.FORWARDING):
        return _obey(gate, frame, Order(Action.RECEIVE))
    order = MACHINE.fire(gate, _event_at(gate, frame))
    if order.action is Action.BACK_CALLERS:
        order = MACHINE.fire(gate, gates.back_callers(gate, order))
    return _obey(gate, frame, order)


def _obey(gate: Gate, frame: int, order: Order) -> bool:
    armed = gate.armed
    if order.action is Action.FORWARD:
        if original_of(frames.code_of(frame)) is not armed.listing.code:  # unpickled, and changed before it ran
            return False
        armed.adopt(frames.function_of(frame))
        return True
    if order.action is Action.ARRANGE:
        from pijit.engine import running

        running.rearrange(gate)
        return False
    if order.action not in NEED_MORE and order.action is not Action.OPEN and order.reason is None:
        gates.obey(gate, order)
        return False
    function = frames.function_of(frame)
    if order.action is not Action.RETIRE and own_builtins.are_replaced():
        return False
    if order.action is Action.OPEN:
        armed.adopt(function, function.__code__)
        gates.open_gates(armed, at_start=True, order=order)
        return True
    if armed.holders and registry.armed_running(function.__code__, armed.options) is armed:
        armed.adopt(function)
    if order.action is Action.RETIRE:
        gates.obey(gate, order)
        return True
    return signals.undisturbed(lambda: collector.paused(_work, gate, frame, order))


def _work(gate: Gate, frame: int, order: Order) -> bool:
    was_loaded = _WORKER in sys.modules
    if not loading.load(_WORKER, gate):
        faults.put_off(gate)
        return False
    if order.is_aside and order.action is Action.OBSERVE and gate.record.interval and not was_loaded:
        gate.count_down(heat.passes_in(gate.record, WINDOW), land)  # so that no one request waits for both
        return False
    from pijit.engine import working

    return working.obey(gate, frame, order)


@hidden
def _answer_off_the_clock(gate: Gate, frame: int) -> bool:
    try:
        MACHINE.stop_clock()
        return _answer(gate, frame)
    finally:
        MACHINE.start_clock(gate.armed.mandate)


@hidden
def _answer_in_turn(gate: Gate, frame: int) -> bool | None:
    return False if alarm.keeps_pace(gate) else turn.if_free(_answer_off_the_clock, gate, frame)


@hidden
def _decide(gate: Gate, frame: int) -> Resumption | None:
    blocked = frames.is_monitored(frame) or INTS[frames.recursion_index()] < _COMPILER_RECURSION_ROOM
    moves = None if blocked or frames.frames_are_replaced() else _answer_in_turn(gate, frame)
    if moves is None:
        gate.count_down(LATER, land)
    resumption = stay(gate, watched_host(frame), through_gate=True) if moves else None
    observer = gate.observer
    if observer is not None and not observer.has_started:
        observer.start(frames.visible_frame(), 1)
    return resumption


@hidden
def _may_go_on(gate: Gate, error: BaseException) -> bool:
    """Deal with what was raised while the frame waited at the gate, untouched. False if it is to be raised there.

    Without us, that time would have been spent further on. So an interruption is raised there, and not before a `try`.
    """
    gate.count_down(LATER, land)
    if not is_interruption(error):
        return faults.absorb(error, gate)
    return signals.raise_soon(without_own_frames(without_own_context(error)))


@hidden
def _resumption_after(gate: Gate, ticket: Ticket, frame: int) -> Resumption:
    """Prepare the landing of an exit, again and again if it is interrupted.

    The region's state is in the ticket alone, so the frames must stand before any error is seen.
    """
    setback, attempts = None, 0
    while True:
        try:
            resumption = ticket[REGION].on_exit(ticket, frame, attempts == 0)
            break
        except BaseException as error:
            attempts += 1
            if attempts == _MOST_LANDINGS:
                raise
            if not reserve.spend_for(error) and setback is None:
                setback = error
    try:
        if setback is not None and not faults.absorb(setback, gate):
            resumption.error = without_own_context(setback) if is_interruption(setback) else setback
    except BaseException as error:
        resumption.error = error
    setback = None  # its traceback holds the ticket's values
    return resumption


@hidden
def land(gate: Gate) -> object:
    """Answer a gate's stub. This may move the calling frame, so it must be the stub's direct callee."""
    resumption: Resumption | None
    ticket, gate.ticket = gate.ticket, None
    if ticket is MOVER:  # type: ignore[comparison-overlap]
        return -MOVER  # type: ignore[operator]
    # No function is called before this test, since an error in that would lose the state that a ticket holds.
    if ticket is None or ticket[RECORDS][INNERMOST][EXIT_NUMBER] < 0:  # no region has started
        try:
            frame = frames.calling_frame()
            resumption = _decide(gate, frame) if ticket is None else ticket[REGION].on_exit(ticket, frame, True)
        except BaseException as caught:
            setback = caught  # dealt with below, where a signal handler does not find it in `sys.exception()`
        else:
            del ticket
            return None if resumption is None else resume(frame, resumption.old_count, resumption)
        try:
            if ticket is not None and ticket[HELD_SIGNALS]:
                frames.release_signals()
            if _may_go_on(gate, setback):
                return None
            raise setback
        finally:
            del setback
    holds, resumption, targets, late = False, None, 0, None
    try:
        try:
            holds = signals.hold()
            frame = frames.calling_frame()
        except MemoryError as error:
            reserve.spend_for(error)
            holds = holds or signals.hold()
            frame = frames.calling_frame()
        resumption = _resumption_after(gate, ticket, frame)
        resumption.holds_handlers, holds = holds, False
        targets, late = len(resumption.targets), resumption.late
        del ticket
        return resume(frame, resumption.old_count, resumption)
    except BaseException as error:
        if late is None or not is_due(late, error, targets):
            raise
    finally:
        if resumption is not None:
            _pause, resumption.pause = resumption.pause, None
        if holds or (resumption is not None and resumption.holds_handlers):
            signals.release()
    return raise_at_next_handler(late)


own_builtins.pin()
