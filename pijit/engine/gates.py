"""Makes gates, and carries out the orders that need no compiler."""

import sys
from collections.abc import Callable

from pijit.cache.armed import DOORSTEP, ArmedCode, Gate, living
from pijit.cpython import frames, host
from pijit.cpython.listing import OPTIMIZED, SUSPENDS
from pijit.engine import back_ends, events, ledger, stored
from pijit.engine.callers import callers_of, depth_of_stack
from pijit.engine.machine import MACHINE
from pijit.engine.states import NOTHING, Action, Order, State
from pijit.feedback import samples, sizes
from pijit.reasons import Fallback, Reason
from pijit.runtime import alarm
from pijit.store.catalogue import section_of
from pijit.strategy import costs, heat, verdicts
from pijit.strategy.facts import Mandate, Traits

LATER = 500  # passes, after which a gate that could not be answered asks again
RATIONS: list[Callable[[ArmedCode], float | None]] = []  # while a test suite runs: the least work of its code


def add_gate(armed: ArmedCode, pc: int, is_eager: bool = False) -> bool:
    """Give the code a new gate, unless it has or had one there. The caller installs."""
    if pc in armed.gates or pc in armed.retired:
        return False
    gate = Gate(armed, pc, State.IDLE, is_eager)
    # Most code runs only once. But a loop needs gates of its own from the first call on, since there may be no second.
    at_once = is_eager or armed.options.force or (pc == DOORSTEP and host.has_loops(armed.listing.code))
    gate.count_down(0 if at_once else 1, armed.land)
    armed.add_gate(gate)
    return True


def open_gates(armed: ArmedCode, at_start: bool, order: Order = NOTHING) -> None:
    """Give the code its gates: at its loops, and at its start if it is a function that the user has armed.

    The `order` is its doorstep's, if that has found it hot.
    """
    listing, doorstep = armed.listing, armed.gates.get(DOORSTEP)
    if (at_start or doorstep) and listing.code.co_flags & OPTIMIZED and listing.next_gate(listing.start) is not None:
        is_new = add_gate(armed, listing.start, is_eager=armed.is_explicit)
        if is_new and doorstep and order.share:
            back(armed.gates[listing.start], doorstep, order, doorstep.record.is_needed)
    if doorstep:
        armed.remove_gate(doorstep)
        forward(doorstep)
    if not armed.is_open:
        armed.is_open = True
        for pc in (*listing.loop_gates, *listing.resuming_gates):
            add_gate(armed, pc)
    armed.install()


def forward(gate: Gate) -> Gate:
    """Make a gate in outdated code move the functions that pass it to the current code."""
    gate.armed.forwarders[gate] = None
    obey(gate, MACHINE.fire(gate, events.Outdated()))
    gate.set_shut(False)
    return gate


def close(gate: Gate) -> None:
    """Retire the gate, whatever its state. The caller installs."""
    obey(gate, MACHINE.fire(gate, events.Closed()))


def close_all(armed: ArmedCode) -> None:
    """Retire every gate of the code, but so that it can be armed again."""
    for gate in [*armed.gates.values(), *living(armed.forwarders)]:
        close(gate)
    armed.retired.clear()
    armed.is_open = armed.has_lost = False


def give_up(gate: Gate, fallback: Fallback) -> None:
    """Retire the gate, and put the reason on record."""
    MACHINE.fire(gate, events.Closed())
    _retire(gate, fallback)


def give_up_all(gate: Gate, fallback: Fallback) -> None:
    """Retire the gate, and the function's others that have not compiled. Each would take as long to find the same."""
    for other in list(gate.armed.gates.values()):
        if other is not gate and not other.regions:
            close(other)
    give_up(gate, fallback)


def hurry(armed: ArmedCode) -> None:
    """End the rest of the gates that have yet to be compiled."""
    for gate in [*armed.gates.values()]:
        if gate.state is State.IDLE:
            alarm.wake(gate)


def reopen(armed: ArmedCode) -> None:
    """Give code that is still hot the gates back that it has lost. Its feedback stays."""
    armed.retired.clear()
    armed.is_open = armed.has_lost = False
    armed.is_retried, armed.retry_at = True, float("inf")
    open_gates(armed, at_start=True)


def _retire(gate: Gate, fallback: Fallback, is_declined: bool = False) -> None:
    armed, is_hooked = gate.armed, gate.armed.mandate is Mandate.HOOKED
    if fallback.reason is Reason.NO_GAIN_BEFORE:
        stored.recall_verdict(gate)
    elif is_hooked or (is_declined and armed.mandate is not Mandate.FORCED):  # nothing would ever retry the latter
        stored.add_verdict(gate)
    if is_hooked and fallback.reason is not Reason.TOO_LARGE:
        armed.retry_at = heat.retry_time(MACHINE.now())
    armed.note(armed.listing, max(0, gate.pc), fallback)
    armed.journal.dropping(gate.regions)
    ledger.collect()
    armed.has_lost |= any(verdicts.was_dear(region.account.seconds) for region in gate.regions)
    armed.remove_gate(gate)
    armed.install()


def back(caller: Gate, gate: Gate, order: Order, is_needed: bool) -> None:
    event = events.Backed(gate.number, order.share, order.is_enough, caller.armed.mandate, is_needed)
    obey(caller, MACHINE.fire(caller, event))


def _is_own_loop(gate: Gate) -> bool:
    """Whether the gate heads a loop that can be compiled by itself. A generator's is compiled with its consumer."""
    listing = gate.armed.listing
    return gate.pc != DOORSTEP and gate.pc in listing.loops and not listing.code.co_flags & SUSPENDS


def _price_nearby(gate: Gate) -> float:
    """A region from any loop of a nest takes in all of it, and one from the start every loop."""
    if not gate.armed.is_invited or gate.pc == DOORSTEP:
        return 0.0
    listing = gate.armed.listing
    nest = listing.enclosing_loops(gate.pc)[:1]
    others = [other for other in gate.armed.gates.values() if other.pc in listing.loops and not other.regions]
    return max([other.record.price for other in others if nest in ([], listing.enclosing_loops(other.pc)[:1])] or [0.0])


def back_callers(gate: Gate, order: Order) -> events.CallersBacked:
    """Offer the gate's share to its callers, up to the first that is compiled: what runs below that is its concern."""
    backed, in_loop = {gate}, _is_own_loop(gate)
    for caller in callers_of(gate):
        if caller in backed:  # a recursion is as good as a loop
            in_loop = True
        elif in_loop and caller.armed is not gate.armed and caller.armed.listing.is_coroutine:
            break  # compiling it costs more than a plain loop, and gains less
        elif caller.record.compilations:
            is_covered = any(ledger.blame(region, order.share) for region in caller.regions)
            return events.CallersBacked(len(backed) - 1, is_covered, _price_nearby(gate))
        else:
            back(caller, gate, order, is_needed=not in_loop)
            backed.add(caller)
            in_loop = in_loop or _is_own_loop(caller)
    return events.CallersBacked(len(backed) - 1, False, _price_nearby(gate))


def obey(gate: Gate, order: Order) -> None:
    """Carry out an order that needs neither a frame nor the compiler."""
    armed = gate.armed
    if order.action is Action.COUNT:
        alarm.wake(gate)
        gate.count_down(order.passes, armed.land)
    elif order.action in (Action.SHUT, Action.SHUT_UNTIL_SEEN):
        awaited = armed.listing.code if order.action is Action.SHUT_UNTIL_SEEN else None
        if not alarm.shut_for(gate, armed.land, order.seconds, awaited, gate.record.interval):
            gate.count_down(LATER, armed.land)
    elif order.action is Action.WAIT:
        gate.count_down(0, gate.armed.land)
        gate.set_shut(gate.delivery is None)
        if MACHINE.witness is not None and gate.is_shut:
            MACHINE.witness.waits(gate)
    elif order.action in (Action.RETIRE, Action.DECLINE):
        if order.reason is None:
            gate.armed.remove_gate(gate)
        else:
            _retire(gate, Fallback(order.reason), order.action is Action.DECLINE)
    else:
        assert order.action is Action.NOTHING, order


def is_near_arrays(gate: Gate, frame: int) -> bool:
    if "numpy" not in sys.modules:
        return False
    variables = frames.read_slots(frame, len(gate.armed.listing.names))
    return sizes.may_work_on_large_arrays(frames.function_of(frame), variables)


def _meet(gate: Gate, frame: int) -> None:
    """Find out where the code belongs in the store, and give it the gates for which that has entries."""
    armed = gate.armed
    armed.section = section_of(frames.function_of(frame).__globals__)
    if gate.pc != DOORSTEP:
        pcs = stored.gates_of(armed.section, armed.listing.code, armed.options)
        if sum([add_gate(armed, pc) for pc in sorted(pcs)]):
            armed.install()


def _sampled_share(gate: Gate) -> float:
    listing = gate.armed.listing
    if gate.pc == DOORSTEP or gate.pc == listing.start:
        return samples.share(listing.code, None)
    return samples.share(listing.code, range(gate.pc, listing.loops.get(gate.pc, -1) + 1))


def _snapshot_seconds(armed: ArmedCode) -> float:
    if armed.mandate is not Mandate.HOOKED or not back_ends.may_go_aside(armed.options):
        return 0.0
    from pijit.platform import snapshot

    return costs.snapshot_seconds(snapshot.private_megabytes())


def traits_of(gate: Gate, frame: int) -> Traits:
    """Describe the gate for the strategy. Nothing is decoded for a doorstep."""
    armed, listing, is_doorstep = gate.armed, gate.armed.listing, gate.pc == DOORSTEP
    if not (gate.record.span.passes or gate.record.fetches):
        _meet(gate, frame)
    has_loops = host.has_loops(listing.code) if is_doorstep else bool(listing.loops)
    opens_at_once = is_doorstep and has_loops
    if is_doorstep:
        instructions, calls = host.rough_size(listing.code)
    else:
        steps = listing.instructions[gate.pc : listing.loops.get(gate.pc, len(listing.instructions)) + 1]
        instructions, calls = len(steps), sum([step.is_call for step in steps])
    return Traits(
        mandate=armed.mandate,
        is_eager=gate.is_eager,
        may_observe=armed.options.compile_by_trace,
        is_doorstep=is_doorstep,
        is_start=not is_doorstep and gate.pc == listing.start,
        is_loop=not is_doorstep and gate.pc in listing.loops,
        has_loops=has_loops,
        has_entries=armed.is_explicit and bool(armed.regions),
        near_arrays=not opens_at_once and armed.mandate is not Mandate.FORCED and is_near_arrays(gate, frame),
        instructions=instructions,
        calls=calls,
        depth=depth_of_stack() if opens_at_once else 0,
        sampled=_sampled_share(gate) if armed.mandate is Mandate.HOOKED else 0.0,
        is_stored=bool(stored.entries_for(gate)),
        has_verdict=stored.verdict_on(gate) is not None,
        is_retried=armed.is_retried,
        snapshot_seconds=_snapshot_seconds(armed),
        least_work=RATIONS[-1](armed) if RATIONS else None,
    )
