"""Carries out the orders to observe and compile. Importing this loads the compiler."""

from pijit.cache import entries
from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.cpython import probe
from pijit.engine import apart, compiler, diagnostics, events, exits, gates, ledger, numpy_support, running, trial
from pijit.engine.attempt import attempt, must_be_whole, obstacle
from pijit.engine.compiler import CapturedGraph
from pijit.engine.faults import GraphBreakError
from pijit.engine.following import arm_called_by_c, make_observer, resume_after
from pijit.engine.machine import MACHINE
from pijit.engine.outline import outline_of
from pijit.engine.states import Action, Order
from pijit.feedback.store import feedback_of
from pijit.graph.nodes import Leave, Program
from pijit.limits import TooDear
from pijit.reasons import Reason
from pijit.runtime import own_builtins
from pijit.strategy.constants import LONGEST_OBSERVATION, OPERATIONS_PER_SITE


def obey(gate: Gate, frame: int, order: Order) -> bool:
    """Observe or capture. True if the function's code has changed, or the gate is to be asked again at once."""
    if cause := obstacle(gate.armed):
        if not gate.armed.counters.totals.get("compilations"):  # else it has not been left plain
            probe.warn_of_waiting(cause)
        return False
    numpy_support.load()
    if order.action is Action.OBSERVE:
        _observe(gate, order)
    else:
        attempt(gate, lambda: _compile(gate, frame, order.allowance))
    return gate.observer is None


def _observe(gate: Gate, order: Order) -> None:
    gate.observer = make_observer(gate.armed, order.passes, LONGEST_OBSERVATION, gate)
    gate.observer.most_sites = order.allowance // OPERATIONS_PER_SITE + bool(order.allowance)
    gate.count_down(1, gate.armed.land)  # this pass asks again, before tracing has begun


def _compile(gate: Gate, frame: int, allowance: int) -> None:
    started = MACHINE.seconds_stopped()
    try:
        captured = compiler.build_graph(gate, frame, allowance)
    except TooDear:
        return gates.obey(gate, MACHINE.fire(gate, events.Abandoned(allowance)))
    breaks = diagnostics.breaks(captured.program)
    for end in breaks if must_be_whole(gate) else ():
        if end.reason.reason is not Reason.RAISES:
            raise GraphBreakError(diagnostics.describe_break(end))
    outline = outline_of(gate, captured)
    apart.back_callees(gate, captured.program.apart)
    order = MACHINE.fire(gate, events.Captured(outline))
    if order.action is Action.OBSERVE:
        return _observe(gate, order)
    if order.action not in (Action.GENERATE, Action.DECLINE):
        return gates.obey(gate, order)
    for end in breaks:
        gate.armed.note(end.place.listing, end.place.pc, end.reason)
    for place, cause in diagnostics.calls_out(captured.program):
        gate.armed.note(place.listing, place.pc, cause)
    for function in captured.program.called_by_c:
        arm_called_by_c(gate.armed, function)
    near_arrays = bool(outline.kernels) or gates.is_near_arrays(gate, frame)
    if order.action is Action.DECLINE:
        _resume_after_breaks(gate, captured.program, near_arrays)
        return gates.obey(gate, order)
    region = _generate(gate, captured)
    account = region.account
    account.seconds = MACHINE.seconds_stopped() - started
    account.born = account.surprised_at = MACHINE.now()
    account.has_arrays, account.near_arrays, account.is_in_doubt = bool(outline.kernels), near_arrays, order.is_in_doubt
    _install(gate, region)


def _generate(gate: Gate, captured: CapturedGraph) -> Region:
    feedback = feedback_of(gate.armed.listing)
    captured.program.assumptions.sort(key=lambda assumption: -feedback.misses(gate.pc, str(assumption.origin)))
    region = compiler.generate(gate, captured)
    region.on_exit = exits.on_exit
    return region


def _install(gate: Gate, region: Region) -> None:
    ledger.collect()
    ledger.enter(region)
    for loser in entries.add(gate, region):
        running.rearrange(loser)
    running.obey(gate, MACHINE.fire(gate, events.Compiled(region.size, trial.is_needed(gate, region))))
    gate.armed.counters.add("compilations")
    gate.armed.counters.add("native_regions", region.is_native)


def _resume_after_breaks(gate: Gate, program: Program, near_arrays: bool) -> None:
    """Give gates to what follows the region's breaks. That may pay, though the region would not."""
    for block in program.units[0].blocks:
        if isinstance(block.end, Leave) and block.end.planned:
            resume_after(gate.armed, block.end.checkpoint.attr.frames[0].pc, gate, near_arrays)


own_builtins.pin()
