"""Arms code, and answers the gates. What is only needed once something is hot is in `control/`, imported then."""

import atexit
import importlib
import sys
import weakref
from types import CodeType, FrameType, FunctionType
from typing import Any

from pijit import cache, faults, strategy
from pijit.cache import DOORSTEP, Routine
from pijit.cpython import frames, signals
from pijit.cpython.copies import original_of, stamp_of
from pijit.cpython.host import Offsets, has_loops, hidden, instruction_at, offsets_of
from pijit.cpython.listing import OPTIMIZED, SUSPENDS
from pijit.cpython.memory import INTS
from pijit.limits import Limit, is_too_long
from pijit.options import Options
from pijit.report.journal import Journal
from pijit.runtime import own_builtins, reserve, turn
from pijit.runtime.gate import ALWAYS_MISS, Gate
from pijit.runtime.interruptions import is_interruption, without_own_frames
from pijit.runtime.resuming import Plan, Target, resume
from pijit.strategy import budget
from pijit.strategy.history import History, Step

_COMPILER_RECURSION_ROOM = 200
_MOST_CALLERS = 8
_MOST_FORWARDED = 1000
_MOST_LANDINGS = 100  # attempts at one


def add_gate(routine: Routine, pc: int, eager: bool = False) -> bool:
    gate = routine.add_gate(pc)
    if gate is not None:
        strategy.start(gate, eager)
    return gate is not None


def forward(gate: Gate) -> Gate:
    """Make a gate in outdated code move the functions that pass it to their routine's current code."""
    gate.routine.forwarders[gate] = None
    gate.history = History()
    gate.set_shut(False)
    gate.count_down(0, land)
    return gate


def open_gates(routine: Routine, at_start: bool) -> None:
    """Give the routine its gates: at its loops, and at its start if it is a function that the user has armed."""
    listing, doorstep = routine.listing, routine.gates.get(DOORSTEP)
    if (at_start or doorstep) and listing.code.co_flags & OPTIMIZED and listing.next_gate(listing.start) is not None:
        is_new = add_gate(routine, listing.start, eager=routine.is_explicit)
        if is_new and doorstep and not routine.is_explicit:
            strategy.hand_over(doorstep, routine.gates[listing.start])
    if doorstep:
        routine.retire(doorstep)
        forward(doorstep)
    if not routine.is_open:
        routine.is_open = True
        for pc in listing.loop_gates:
            add_gate(routine, pc)
    routine.install()


def may_gain(code: CodeType, options: Options) -> bool:
    """A generator is compiled with its consumer, unless it has a loop of its own."""
    is_function = bool(code.co_flags & OPTIMIZED) and (options.force or not code.co_flags & SUSPENDS)
    return is_function or (code.co_name != "<genexpr>" and has_loops(code))


def arm(code: CodeType, options: Options, explicit: bool, gates: bool = True) -> Routine:
    routine = cache.routine_for(code, options, land)
    if explicit:
        routine.is_explicit = routine.is_invited = True
    if not gates:
        return routine
    try:
        if is_too_long(code):
            routine.note(routine.listing, 0, Limit.FUNCTION.fallback)
        elif explicit or routine.is_open or not routine.may_have_doorstep or not code.co_flags & OPTIMIZED:
            open_gates(routine, at_start=True)
        else:
            add_gate(routine, DOORSTEP)
    except Exception as error:
        if not faults.give_up_gates(error, routine, list(routine.gates.values())):
            raise
    return routine


def _follow_copies(routine: Routine, dead: weakref.ref[CodeType]) -> None:
    """Arm the functions to which another tool has given a copy of armed code, now that this code itself has gone."""
    if routine.gates and not sys.is_finalizing() and not frames.is_traced():
        turn.if_free(_arm_copies, routine, dead)


def _arm_copies(routine: Routine, dead: weakref.ref[CodeType]) -> None:
    for function in cache.all_functions():
        stamp = stamp_of(function.__code__)
        if stamp is not None and stamp.armed is dead:
            heir = arm(function.__code__, routine.options, routine.is_explicit)
            heir.adopt(function)
            if routine.group is not None:
                heir.group = routine.group
                heir.group.add(heir)


Routine.follow_copies = _follow_copies


def reset(routines: list[Routine]) -> None:
    for routine in routines:
        turn.when_free(_reset, routine)
    cache.forget_hosts()


def _reset(routine: Routine) -> None:
    if DOORSTEP in routine.gates:  # it has no entries yet, and the functions that have its code are not known
        return
    if is_too_long(routine.listing.code):
        return
    routine.close()
    routine.notes.clear()
    routine.journal = Journal(routine.listing)
    routine.related.clear()
    routine.listing.sites.clear()
    if routine.functions or routine.holders:
        open_gates(routine, at_start=True)


@atexit.register
def _close_gates() -> None:
    """Finalisers may run armed code after our modules are gone. LLVM must not be torn down under a daemon thread."""
    turn.take(turn.PATIENCE)
    for routine in cache.all_routines():
        for gate in (*routine.gates.values(), *cache.living(vars(routine).get("forwarders", {}))):
            gate.run = ALWAYS_MISS


def _is_ours(frame: FrameType) -> bool:
    package = dict.get(frame.f_globals, "__package__")
    return type(package) is str and package.partition(".")[0] == __package__


def _callers(gate: Gate) -> list[Gate]:
    found: list[Gate] = []
    frame: Any = sys._getframe()
    while frame is not None and _is_ours(frame):
        frame = frame.f_back
    for depth in range(_MOST_CALLERS):
        if depth or gate.pc != DOORSTEP:  # a frame at its doorstep is not yet to be seen
            routine = frame and cache.routine_running(frame.f_code, gate.routine.options)
            if routine is None or (depth and routine.has_lost):
                break
            found += _gates_around(routine, frame, None if depth else gate.pc)
            frame = frame.f_back
    return [caller for caller in dict.fromkeys(found) if caller is not gate]


def _gates_around(routine: Routine, frame: FrameType, pc: int | None) -> list[Gate]:
    if DOORSTEP in routine.gates:
        return [routine.gates[DOORSTEP]]
    listing = routine.listing
    loops = listing.enclosing_loops(instruction_at(frame.f_code, listing, frame.f_lasti) if pc is None else pc)
    return [routine.gates[at] for at in (*reversed(loops), listing.start) if at in routine.gates]


def _answer(gate: Gate, frame: int) -> bool:
    """The gate's countdown has ended. True if the frame should move to the routine's newest code."""
    routine: Routine = gate.routine
    history = gate.history
    function: FunctionType = frames.function_of(frame)
    if routine.gates.get(gate.pc) is not gate:
        history.counted += 1
        if history.counted > _MOST_FORWARDED:  # something keeps making functions of the old code
            gate.run = ALWAYS_MISS
        if original_of(frames.code_of(frame)) is not routine.listing.code:  # unpickled, and changed before it ran
            return False
        routine.adopt(function)
        return True
    gate.count_down(faults.LATER, land)  # in case of an interruption
    if gate.regions and not history.due:
        from pijit import control

        return control.go_on(gate, frame)
    step = strategy.next_step(gate, frame, lambda: _callers(gate))
    if step is Step.WAIT or own_builtins.are_replaced():
        return False
    if gate.pc == DOORSTEP:
        routine.adopt(function, function.__code__)
        open_gates(routine, at_start=True)
        return True
    if routine.holders and cache.routine_running(function.__code__, routine.options) is routine:
        routine.adopt(function)
    control = _control(routine)
    if control is None:
        faults.put_off(gate)
        return False
    return control.advance(gate, frame, step)


def _control(routine: Routine) -> Any:
    """None if it cannot be loaded now."""
    if "pijit.control" in sys.modules:
        from pijit import control

        return control
    from pijit.runtime import room

    if not room.to_compile(natively=False):
        return None
    try:
        return signals.undisturbed(importlib.import_module, "pijit.control")
    except (ImportError, AttributeError):  # the program is itself in the midst of importing one of our dependencies
        if not routine.options.compile_with_try:
            raise
        return None


def slot_count(gate: Gate) -> int:
    listing = gate.routine.listing
    return len(listing.names) + (0 if gate.pc == DOORSTEP else listing.instructions[gate.pc].depth)


def watched_host(frame: int) -> tuple[CodeType, Offsets] | None:
    """A traceback keeps an offset into its frame's code, so a frame that anyone holds must stay on its host."""
    code = frames.code_of(frame)
    offsets = offsets_of(code) if frames.is_shared(frame) else None
    return offsets and (code, offsets)


def stay(gate: Gate, host: tuple[CodeType, Offsets] | None, through_gate: bool) -> Plan:
    """The frame keeps its state, and moves to its routine's newest code, unless a `host` is given."""
    code, offsets = host or gate.routine.host_for_exit()
    pc, count = max(gate.pc, 0), slot_count(gate)
    target = Target(gate.routine.listing, code, offsets, None, pc, [frames.KEEP] * count, None)
    return Plan([target], old_count=count, through_gate=through_gate and gate.pc in offsets.gate_pads)


@hidden
def _answer_off_the_clock(gate: Gate, frame: int) -> bool:
    try:
        budget.stop_clock()
        return _answer(gate, frame)
    finally:
        budget.start_clock(gate.routine)


@hidden
def _decide(gate: Gate, frame: int) -> Plan | None:
    blocked = frames.is_monitored(frame) or INTS[frames.recursion_index()] < _COMPILER_RECURSION_ROOM
    moves = None if blocked or frames.frames_are_replaced() else turn.if_free(_answer_off_the_clock, gate, frame)
    if moves is None:
        gate.count_down(faults.LATER, land)
    plan = stay(gate, watched_host(frame), through_gate=True) if moves else None
    observer = gate.history.observer
    if observer is not None and not observer.has_started:
        observer.start(frames.visible_frame(), 1)
    return plan


@hidden
def _may_go_on(gate: Gate, error: BaseException) -> bool:
    """Something was raised while the frame waited at the gate, untouched.

    Without us, that time would have been spent further on. So an interruption is raised there, and not before a `try`.
    """
    gate.count_down(faults.LATER, land)
    if not is_interruption(error):
        return faults.absorb(error, gate)
    return signals.raise_soon(without_own_frames(error))


@hidden
def _plan_exit(gate: Gate, ticket: tuple[Any, ...], frame: int) -> Plan:
    """The region's state is in the ticket alone, so the frames must stand before any error is seen."""
    setback, attempts = None, 0
    while True:
        try:
            plan = ticket[0].on_exit(gate, ticket, frame, attempts == 0)
            break
        except BaseException as error:
            attempts += 1
            if attempts == _MOST_LANDINGS:
                raise
            if not reserve.spend_for(error) and setback is None:
                setback = error
    try:
        if setback is not None and not faults.absorb(setback, gate):
            plan.error = setback
    except BaseException as error:
        plan.error = error
    setback = None  # its traceback holds the ticket's values
    return plan


@hidden
def land(gate: Gate) -> None:
    """Called by a gate's stub. It may move the calling frame, so it must be the stub's direct callee."""
    plan: Plan | None
    ticket, gate.ticket = gate.ticket, None
    if ticket is None or ticket[1][0][0] < 0:  # no region has started
        try:
            frame = frames.calling_frame()
            plan = _decide(gate, frame) if ticket is None else ticket[0].on_exit(gate, ticket, frame, True)
        except BaseException as error:
            if ticket is not None and ticket[4]:
                frames.release_signals()
            if _may_go_on(gate, error):
                return
            raise
        del ticket
        if plan is not None:
            resume(frame, plan.old_count, plan)
        return
    holds, plan = False, None
    try:
        try:
            holds = signals.hold()
            frame = frames.calling_frame()
        except MemoryError as error:
            reserve.spend_for(error)
            holds = holds or signals.hold()
            frame = frames.calling_frame()
        plan = _plan_exit(gate, ticket, frame)
        plan.holds_handlers, holds = holds, False
        del ticket
        resume(frame, plan.old_count, plan)
    finally:
        if holds or (plan is not None and plan.holds_handlers):
            signals.release()
