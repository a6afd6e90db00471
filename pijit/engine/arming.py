"""Arms code, and takes its entries and gates away again."""

import atexit
import sys
import weakref
from types import CodeType

from pijit.cache import registry
from pijit.cache.armed import DOORSTEP, ArmedCode, Callbacks, Gate, forget_hosts, living
from pijit.cache.journal import Journal
from pijit.cpython import frames
from pijit.cpython.copies import stamp_of
from pijit.cpython.host import has_loops
from pijit.cpython.listing import OPTIMIZED, SUSPENDS
from pijit.engine import driver, faults, gates, pickling, stored
from pijit.engine.states import State
from pijit.limits import Limit, is_too_long
from pijit.options import Options, resolve
from pijit.runtime import turn
from pijit.runtime.trigger import ALWAYS_MISS


def may_gain(code: CodeType, options: Options) -> bool:
    """Whether the code deserves gates. A generator is compiled with its consumer, unless it has a loop of its own."""
    is_function = bool(code.co_flags & OPTIMIZED) and (options.force or not code.co_flags & SUSPENDS)
    return is_function or (code.co_name != "<genexpr>" and has_loops(code))


def arm(code: CodeType, options: Options, explicit: bool, with_gates: bool = True) -> ArmedCode:
    """Give the code its first gates. `explicit` says that the user has named it as hot."""
    armed = registry.armed_for(code, options, CALLBACKS)
    if explicit:
        armed.is_explicit = armed.is_invited = True
    if not with_gates:
        return armed
    try:
        if is_too_long(code):
            armed.note(armed.listing, 0, Limit.FUNCTION.fallback)
        elif explicit or armed.is_open or not armed.may_have_doorstep or not code.co_flags & OPTIMIZED:
            gates.open_gates(armed, at_start=True)
        else:
            gates.add_gate(armed, DOORSTEP)
    except Exception as error:
        if not faults.give_up_gates(error, armed, list(armed.gates.values())):
            raise
    return armed


def _follow_copies(armed: ArmedCode, dead: weakref.ref[CodeType]) -> None:
    """Arm the functions to which another tool has given a copy of armed code, now that this code itself has gone."""
    if armed.gates and not sys.is_finalizing() and not frames.is_traced():
        turn.if_free(_arm_copies, armed, dead)


def _arm_copies(armed: ArmedCode, dead: weakref.ref[CodeType]) -> None:
    for function in registry.all_functions():
        stamp = stamp_of(function.__code__)
        if stamp is not None and stamp.armed is dead:
            heir = arm(function.__code__, armed.options, armed.is_explicit)
            heir.adopt(function)
            if armed.group is not None:
                heir.join(armed.group)


def arrive(code: CodeType, pristine: CodeType, pc: int, changed: dict[str, object], explicit: bool) -> Gate:
    """Unpickle a gate: arm its code here, and give a gate that moves the function to that."""
    armed = registry.armed_for(code, resolve(changed), CALLBACKS)
    if not armed.forwarders:
        arm(code, armed.options, pickling.admit(armed) and explicit)
        armed.pristine = pristine
        for index, value in enumerate(code.co_consts):
            if type(value) is CodeType and (inner := registry.armed_running(value, armed.options)):
                inner.holders.append((weakref.ref(code), index))
    return gates.forward(Gate(armed, pc, State.IDLE))


def _reduce_gate(gate: Gate) -> tuple[object, ...]:
    return arrive, pickling.belongings(gate)


CALLBACKS = Callbacks(driver.land, faults.give_up_gates, _follow_copies, _reduce_gate)


def reset(chosen: list[ArmedCode] | None) -> None:
    """Drop the entries and the feedback of this code, or of all, and give it new gates."""
    from pijit.feedback import store  # it needs the graph's types, which arming does not

    for armed in registry.all_armed() if chosen is None else chosen:
        for listing in (armed.listing, *list(vars(armed).get("related", ()))):
            turn.when_free(store.forget, listing)
        turn.when_free(_reset, armed)
    if chosen is None:
        turn.when_free(store.forget_all)
        pickling.forget_copies()
        stored.SPURNED.update(stored.WRITTEN)
    forget_hosts()


def _reset(armed: ArmedCode) -> None:
    if DOORSTEP in armed.gates:  # it has no entries yet, and the functions that have its code are not known
        return
    if is_too_long(armed.listing.code):
        return
    stored.SPURNED.update(stored.items_of(armed))
    gates.close_all(armed)
    armed.setbacks = 0
    armed.notes.clear()
    armed.journal = Journal(armed.listing)
    armed.related.clear()
    if armed.functions or armed.holders:
        gates.open_gates(armed, at_start=True)


@atexit.register
def _silence_gates() -> None:
    """Make every gate miss, as the process ends.

    Finalisers may run armed code after our modules are gone. LLVM must not be torn down under a daemon thread.
    """
    turn.take(turn.PATIENCE)
    for armed in registry.all_armed():
        for gate in (*armed.gates.values(), *living(vars(armed).get("forwarders"))):
            gate.run = ALWAYS_MISS
            gate.shut_front()
