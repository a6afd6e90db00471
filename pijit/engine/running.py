"""Carries out the orders for a gate that has entries."""

from pijit.cache import entries
from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.engine import apart, events, gates, ledger, timing, trial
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
        gate.outdated.append(region.item)
        region.account.is_superseded = True
        if not order.keeps_running:
            entries.remove(gate, region)
    if order.action is Action.ARRANGE:
        rearrange(gate)
    elif order.action is Action.LAP and region is not None:
        start_lap(region, order.passes)
    elif order.action in (Action.TRY, Action.RACE):
        gate.regions[0].account.is_racing |= order.action is Action.RACE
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


def start_lap(region: Region, passes: int) -> None:
    region.account.lap = passes
    region.ask_after(passes)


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
    margin = 0.0 if region.account.is_racing else timing.margin(gate)
    try:
        gate.trial.send(frame)
        return
    except StopIteration as end:
        gain = end.value
    region.account.gain = gain or region.account.gain
    order = MACHINE.fire(gate, events.Timed(gain, margin, ledger.tally(region)))
    if order.reason is not None and not order.drops_region:  # its loops have lost with it
        for covered in timing.covered_gates(gate, region):
            gates.give_up(covered, Fallback(order.reason))
    obey(gate, order, region)
