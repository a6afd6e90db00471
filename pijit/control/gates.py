"""Changes to a routine's gates, which both compiling and exits make."""

import functools
from types import MethodType

from pijit import cache, driver, entries, faults
from pijit.cache import Routine
from pijit.capture.stdlib.builtins import is_opaque
from pijit.codegen.region import Region
from pijit.cpython.listing import Listing
from pijit.reasons import Fallback, Reason
from pijit.runtime.gate import Gate
from pijit.runtime.observer import Observer
from pijit.strategy import budget, verdicts

_MOST_EAGER_GATES = 12  # each that is tried and retired costs a capture and a new host
_MOST_RESUMING_GATES = 64  # each costs a new host, which takes as long as the function is
_FIRST_PAUSE = 50  # passes
_ARRAY_STEPS = ("binary", "compare", "unary", "set_item", "set_slice")


def routine_of_callee(routine: Routine, listing: Listing) -> Routine:
    """The routine of a function that `routine` calls."""
    found = routine if listing is routine.listing else routine.related.get(listing)
    if found is None:
        found = routine.related[listing] = cache.routine_for(listing.code, routine.options, driver.land)
        found.counters.parent = found.counters.parent if found.is_open or found.gates else routine.counters
        found.is_invited |= routine.is_invited
    if not found.is_open:
        driver.open_gates(found, at_start=False)
    return found


def make_observer(routine: Routine, patience: int, most: int, gate: Gate | None = None) -> Observer:
    absorb = MethodType(faults.absorb_while_observing, routine)  # after a call of C, a waiting signal would be raised
    return Observer(patience, most, routine.related, is_opaque, functools.partial(budget.spend, routine), absorb, gate)


def give_up(gate: Gate, fallback: Fallback) -> None:
    gate.routine.note(gate.routine.listing, gate.pc, fallback)
    gate.routine.journal.dropping(gate.regions)
    for region in gate.regions:
        budget.credit(region)
        gate.routine.has_lost |= region.account.seconds > verdicts.LONG_COMPILATION
    gate.routine.retire(gate)
    gate.routine.install()


def give_up_all(gate: Gate, fallback: Fallback) -> None:
    """The routine's other gates would each take as long to find the same, unless they have compiled already."""
    for other in list(gate.routine.gates.values()):
        if other is not gate and not other.regions:
            gate.routine.retire(other)
    give_up(gate, fallback)


def resume_after(routine: Routine, pc: int, before: Gate) -> bool:
    """Let compiled code take over again after the instruction, if work follows that no loop's gate would reach.

    That is a call, or an operator where there are arrays. Only arrays can repay an exit at each pass of a loop.
    """
    listing, history = routine.listing, before.history
    at = listing.next_gate(pc + 1) if listing.instructions[pc].falls_through else None
    if at is None or len(routine.gates) + len(routine.retired) > len(listing.loops) + _MOST_RESUMING_GATES:
        return False
    around = listing.enclosing_loops(at)
    ends = [header for header in listing.loops if header >= at] + [listing.loops[header] for header in around]
    ahead = listing.instructions[at : min(ends, default=len(listing.instructions))]
    if history.near_arrays and any(step.is_call or step.name in _ARRAY_STEPS for step in ahead):
        eager = history.eager or routine.is_explicit or history.suspects_arrays
    elif not around and (routine.options.force or any(step.is_call for step in ahead)):
        eager = history.eager
    else:
        return False
    return driver.add_gate(routine, at, eager and len(routine.retired) < _MOST_EAGER_GATES)


def pause(gate: Gate) -> None:
    """Run forced code plainly for a while, and a little longer each time."""
    gate.count_down(_FIRST_PAUSE + gate.history.pauses, driver.land)
    gate.history.pauses += 1


def ask_again(gate: Gate, without: Region | None = None) -> None:
    """Have the gate compile at its next pass, and drop the region that `without` names."""
    gate.routine.journal.recompiling(gate.pc, without)
    gate.history.replaced_size = -1
    if without is not None:
        budget.credit(without)
        if without.account.surprises and not gate.routine.options.force:
            gate.history.replaced_size = without.size
    regions = [region for region in gate.regions if region is not without]
    entries.arrange(gate, regions)
    if gate.history.compilations < verdicts.most_compilations(gate):
        gate.history.due = True
        gate.count_down(0, driver.land)
    elif not gate.routine.options.force or not regions:
        give_up(gate, Fallback(Reason.UNSTEADY))
    else:  # forced code is kept, but a miss at every pass would take for ever
        pause(gate)
