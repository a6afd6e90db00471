"""Carries out the orders for a gate that has entries."""

from pijit.cache import entries
from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.engine import apart, events, gates, ledger, trial
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action, Order
from pijit.reasons import Fallback


def obey(gate: Gate, order: Order, region: Region | None = None) -> None:
    """Carry out the order. `region` is the one that its event was about."""
    if order.action is Action.RECOMPILE or order.drops_region:
        gate.armed.journal.recompiling(gate.pc, region if order.drops_region else None)
    if region is not None and order.drops_region:
        ledger.collect()
        apart.note_rare_calls(region)
        entries.remove(gate, region)
    if order.action is Action.ARRANGE:
        rearrange(gate)
    elif order.action is Action.TRY:
        gate.trial = trial.start(gate, gate.regions[0])
        gate.count_down(0, gate.armed.land)
    elif order.action is Action.RUN:
        _end_trial(gate)
        gate.run = gate.regions[0].run
    elif order.action is Action.RECOMPILE:
        _end_trial(gate)
        gate.count_down(order.passes, gate.armed.land)
    else:
        gates.obey(gate, order)


def _end_trial(gate: Gate) -> None:
    gate.trial = None
    gate.armed.set_timed(gate, False)


def rearrange(gate: Gate) -> None:
    """Go on with the entries that the gate has now."""
    entries.arrange(gate, gate.regions)
    needs_trial = bool(gate.regions) and trial.is_needed(gate, gate.regions[0])
    if not needs_trial:
        _end_trial(gate)
    obey(gate, MACHINE.fire(gate, events.Arranged(bool(gate.regions), needs_trial)))


def go_on_with_trial(gate: Gate, frame: int) -> None:
    """Take the trial's next step, now that the passes that it asked for are over."""
    assert gate.trial is not None
    region = gate.regions[0]
    try:
        gate.trial.send(frame)
        return
    except StopIteration as end:
        gain = end.value
    margin = trial.margin(gate)
    order = MACHINE.fire(gate, events.Timed(gain, margin, ledger.tally(region)))
    if order.reason is not None and not order.drops_region:  # its loops have lost with it
        for covered in trial.covered_gates(gate, region):
            gates.give_up(covered, Fallback(order.reason))
    obey(gate, order, region)
