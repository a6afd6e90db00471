"""Carries out the order to capture, here or in a snapshot. Importing this loads the compiler."""

import contextlib
from collections.abc import Iterator

from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.cpython import signals
from pijit.cpython.listing import listing_of
from pijit.engine import apart, compiler, diagnostics, events, fetching, gates, installing, saving, self_test, stored
from pijit.engine.attempt import must_be_whole
from pijit.engine.compiler import CapturedGraph
from pijit.engine.deliveries import Outcome, Report
from pijit.engine.faults import GraphBreakError
from pijit.engine.following import observe
from pijit.engine.machine import MACHINE
from pijit.engine.outline import outline_of
from pijit.engine.states import Action
from pijit.feedback.store import feedback_of
from pijit.graph.nodes import Leave
from pijit.graph.summary import Summary
from pijit.limits import TooDear, TooLarge
from pijit.platform import unpatched
from pijit.reasons import Reason
from pijit.runtime import own_builtins
from pijit.store.catalogue import catalogue_of
from pijit.store.findings import Findings
from pijit.strategy import payoff

_LONGEST_CLAIM, _CLAIM_GAP = 5.0, 0.01  # seconds; the process that has a claim may have been stopped


def _findings(gate: Gate, captured: CapturedGraph) -> Findings:
    program = captured.program
    places = [(end.place, end.reason) for end in diagnostics.breaks(program)] + diagnostics.calls_out(program)
    ends = [block.end for block in program.units[0].blocks]
    return Findings(
        outline_of(gate, captured),
        [*{(place.listing, place.pc, cause): None for place, cause in places}],
        [(function, feedback_of(listing_of(function.__code__)).work) for function in program.apart],
        program.called_by_c,
        [end.checkpoint.attr.frames[0].pc for end in ends if isinstance(end, Leave) and end.planned],
    )


def _capture(gate: Gate, frame: int, allowance: int) -> CapturedGraph:
    saving.recall_lessons(gate, frame)
    captured = compiler.build_graph(gate, frame, allowance)
    feedback = feedback_of(gate.armed.listing)
    captured.program.assumptions.sort(key=lambda assumption: -feedback.misses(gate.pc, str(assumption.origin)))
    return captured


@contextlib.contextmanager
def _claim(gate: Gate) -> Iterator[bool]:
    """Wait while another process compiles the same gate. It gives whether one has stored something meanwhile."""
    item, disk = stored.new_item(gate), catalogue_of(gate.armed.options.cache_dir).disk
    known, deadline, claim = stored.entries_for(gate), unpatched.perf_counter() + _LONGEST_CLAIM, None
    while item is not None and unpatched.perf_counter() < deadline:
        try:
            claim = disk.claim(item._replace(serial="").file)
            break
        except BlockingIOError:
            unpatched.sleep(_CLAIM_GAP)
        signals.give_turn()
    with claim or contextlib.nullcontext():
        yield item is not None and not {*known}.issuperset(stored.entries_for(gate, afresh=True))


def compile_here(gate: Gate, frame: int, allowance: int) -> None:
    with _claim(gate) as is_stored:
        if not (is_stored and fetching.from_store(gate, frame)):
            try:
                _compile_here(gate, frame, allowance)
            finally:
                compiler.let_go_of_constants()


def _compile_here(gate: Gate, frame: int, allowance: int) -> None:
    started = MACHINE.seconds_stopped()
    try:
        captured = _capture(gate, frame, allowance)
    except TooDear:
        return gates.obey(gate, MACHINE.fire(gate, events.Abandoned(allowance)))
    for end in diagnostics.breaks(captured.program) if must_be_whole(gate) else ():
        if end.reason.reason is not Reason.RAISES:
            raise GraphBreakError(diagnostics.describe_break(end))
    findings = _findings(gate, captured)
    apart.back_callees(gate, findings.apart)
    order = MACHINE.fire(gate, events.Captured(findings.outline))
    if order.action is Action.OBSERVE:
        return observe(gate, frame, order)
    if order.action not in (Action.GENERATE, Action.DECLINE):
        return gates.obey(gate, order)

    def generate() -> tuple[Region, float]:
        region = compiler.generate(gate, captured)
        seconds = MACHINE.seconds_stopped() - started
        saving.save_region(gate, frame, captured.program, findings, region, seconds)
        return region, seconds

    installing.act_on(gate, frame, findings, order, generate)


def compile_aside(gate: Gate, frame: int, report: Report) -> None:
    """Do the same in a snapshot, where a fault harms nobody."""
    try:
        with _claim(gate) as is_stored:
            report(Outcome.STORED) if is_stored else _compile_aside(gate, frame, report)
    except TooLarge as error:
        report(Outcome.REFUSED, error.fallback.reason.name, error.fallback.subject)
    except (ImportError, MemoryError):
        return
    except Exception as error:
        report(Outcome.REFUSED, Reason.FAULT.name, repr(error))


def _compile_aside(gate: Gate, frame: int, report: Report) -> None:
    started = unpatched.process_time()
    captured = _capture(gate, frame, allowance=0)
    if not (captured.is_native and self_test.is_ready(gate.armed.options.cache_dir)):
        return report(Outcome.UNSTORABLE)
    findings = _findings(gate, captured)
    record = payoff.with_outline(gate.record, findings.outline)
    built = None
    if payoff.pays(record, findings.outline):
        summary = Summary(captured.program, gate.armed.listing, captured.stages)
        built = saving.Built(*compiler.build_native(gate, captured), summary)
    seconds = unpatched.process_time() - started
    saving.deliver(gate, frame, captured.program, findings, built, record, seconds, report)


own_builtins.pin()
