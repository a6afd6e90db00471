"""Puts what compiling has given to use, wherever and whenever that was done."""

from collections.abc import Callable

from pijit.cache import entries
from pijit.cache.armed import Gate
from pijit.cache.stats import PROCESS
from pijit.codegen.region import Region, RunCounters
from pijit.cpython.originals import array
from pijit.engine import events, exits, gates, ledger, running, stored, trial
from pijit.engine.following import arm_called_by_c, resume_after
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action, Order
from pijit.store.findings import Findings
from pijit.strategy.facts import Mandate

_UNCOUNTED = array.array("q", [0])
LISTENERS: list[Callable[[Region], None]] = []


def run_counters(gate: Gate, is_native: bool) -> RunCounters:
    armed, name = gate.armed, "native_runs" if is_native else "other_runs"
    return (getattr(armed.counters, name), getattr(PROCESS, name)) if armed.options.force else (_UNCOUNTED,) * 2


def act_on(
    gate: Gate, frame: int, findings: Findings, order: Order, make_region: Callable[[], tuple[Region, float]]
) -> None:
    """Carry out the order to generate or decline. `make_region` also gives the seconds that compiling took."""
    armed, has_arrays = gate.armed, bool(findings.outline.kernels)
    for note in findings.notes:
        armed.note(*note)
    for function in findings.called_by_c:
        arm_called_by_c(armed, function)
    near_arrays = has_arrays or gates.is_near_arrays(gate, frame)
    if order.action is Action.DECLINE:
        for pc in findings.breaks:  # what follows them may pay, though the region would not
            resume_after(armed, pc, gate, near_arrays)
        return gates.obey(gate, order)
    region, seconds = make_region()
    region.on_exit, account = exits.on_exit, region.account
    account.seconds = seconds
    account.born = account.surprised_at = MACHINE.now()
    account.has_arrays, account.near_arrays, account.is_in_doubt = has_arrays, near_arrays, order.is_in_doubt
    account.is_inherited = armed.mandate is Mandate.HOOKED and bool(region.item) and region.item not in stored.WRITTEN
    if order.passes and (region.is_draft or not account.is_inherited):  # else an earlier run has kept it
        running.start_lap(region, order.passes)
    ledger.collect()
    for old in [old for old in gate.regions if old.account.is_superseded]:
        account.surprises += old.account.surprises - old.account.surprises_at_snapshot
        entries.remove(gate, old)
    ledger.enter(region)
    for loser in entries.add(gate, region):
        running.rearrange(loser)
    running.obey(gate, MACHINE.fire(gate, events.Compiled(region.size, trial.is_needed(gate, region))))
    armed.counters.add("compilations")
    armed.counters.add("native_regions", region.is_native)
    for listener in LISTENERS:
        listener(region)
