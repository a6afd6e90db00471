"""Follows execution where a region does not go: with gates in its callees and after its breaks, and with observers."""

from collections.abc import Callable
from types import FunctionType, MethodType

from pijit.cache import registry
from pijit.cache.armed import ArmedCode, Gate
from pijit.cpython import frames
from pijit.cpython.listing import SUSPENDS, Listing, listing_of, original_of
from pijit.cpython.originals import functools
from pijit.engine import back_ends, faults, gates
from pijit.engine.machine import MACHINE
from pijit.engine.states import Order
from pijit.feedback.observer import Observer
from pijit.feedback.store import feedback_of, note_variable
from pijit.limits import is_too_long
from pijit.platform import files
from pijit.strategy.constants import BRIEF_OBSERVATION, LONGEST_OBSERVATION, OPERATIONS_PER_SITE
from pijit.strategy.facts import Mandate

_MOST_EAGER_GATES = 12  # each that is tried and retired costs a capture and a new host
_MOST_RESUMING_GATES = 64  # each costs a new host, which takes as long as the function is
_ARRAY_STEPS = ("binary", "compare", "unary", "set_item", "set_slice")


def armed_callee(armed: ArmedCode, listing: Listing) -> ArmedCode:
    """Return the armed code of a function that `armed` calls, with gates at its loops."""
    found = armed if listing is armed.listing else armed.related.get(listing)
    if found is None:
        found = armed.related[listing] = registry.armed_for(listing.code, armed.options, armed.callbacks)
        found.counters.parent = found.counters.parent if found.is_open or found.gates else armed.counters
        if found.group is None and armed.group is not None:
            found.join(armed.group)
        found.is_invited |= armed.is_invited
    if not found.is_open:
        gates.open_gates(found, at_start=False)
    return found


def arm_called_by_c(armed: ArmedCode, function: FunctionType) -> None:
    """Give gates to a function that named code calls through C, where no region can take it in."""
    options, code = armed.options, function.__code__
    if not armed.is_invited or options.force or options.allowed_inline_modules is not None or code.co_flags & SUSPENDS:
        return
    if original_of(code) is code and function not in options.pijit_forbidden and not is_too_long(code):
        callee = armed_callee(armed, listing_of(code))
        gates.open_gates(callee, at_start=True)
        callee.adopt(function)


def _never(callee: object) -> bool:
    return False


def _test_for_breaks() -> Callable[[object], bool]:
    from pijit.capture import handlers  # noqa: F401  (it has all the rules loaded)
    from pijit.capture.stdlib.builtins import is_opaque

    return is_opaque


def make_observer(armed: ArmedCode, patience: int, most: int, gate: Gate | None = None) -> Observer:
    """Return an observer that works for this code. With a `gate`, it counts the passes there."""
    absorb = MethodType(faults.absorb_while_observing, armed)  # after a call of C, a waiting signal would be raised
    header = (armed.listing, gate.pc) if gate is not None and gate.pc in armed.listing.loops else None
    spend = functools.partial(MACHINE.spend, armed.mandate)
    may_give_up = gate is not None and not gate.is_eager
    ends_region = _never if back_ends.is_native(armed.options) else _test_for_breaks()  # native code calls out
    if armed.mandate is Mandate.HOOKED and most > BRIEF_OBSERVATION and files.has_sockets():
        most = BRIEF_OBSERVATION
    return Observer(patience, most, armed.keep_alive, ends_region, spend, absorb, header, may_give_up)


def observe(gate: Gate, frame: int, order: Order) -> None:
    listing = gate.armed.listing
    for index, value in enumerate(frames.read_slots(frame, len(listing.names))):
        if value is not frames.NULL:
            note_variable(feedback_of(listing).entry_site(gate.pc), index, value)
    gate.observer = make_observer(gate.armed, order.passes, LONGEST_OBSERVATION, gate)
    gate.observer.most_sites = order.allowance // OPERATIONS_PER_SITE + bool(order.allowance)
    gate.count_down(1, gate.armed.land)  # this pass asks again, before tracing has begun


def resume_after(armed: ArmedCode, pc: int, before: Gate, near_arrays: bool) -> bool:
    """Let compiled code take over again after the instruction, if work follows that no loop's gate would reach.

    That is a call, or an operator where there are arrays. Only arrays can repay an exit at each pass of a loop.
    """
    listing = armed.listing
    at = listing.next_gate(pc + 1) if listing.instructions[pc].falls_through else None
    if at is None or len(armed.gates) + len(armed.retired) > len(listing.loops) + _MOST_RESUMING_GATES:
        return False
    around = listing.enclosing_loops(at)
    ends = [header for header in listing.loops if header >= at] + [listing.loops[header] for header in around]
    ahead = listing.instructions[at : min(ends, default=len(listing.instructions))]
    if near_arrays and any(step.is_call or step.name in _ARRAY_STEPS for step in ahead):
        is_eager = before.is_eager or armed.is_explicit
    elif not around and (armed.options.force or any(step.is_call for step in ahead)):
        is_eager = before.is_eager
    else:
        return False
    return gates.add_gate(armed, at, is_eager and len(armed.retired) < _MOST_EAGER_GATES)
