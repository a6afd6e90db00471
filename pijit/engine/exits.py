"""Learns from the exits of a region, tells the state machine of them, and prepares the way back to real frames."""

import sys
from types import CodeType, FunctionType

from pijit.cache import entries, fronts
from pijit.cache.armed import ArmedCode, Gate, gate_of
from pijit.cache.journal import cause_of
from pijit.codegen.region import Region
from pijit.cpython import collector, signals
from pijit.cpython.frames import MISS, NULL, frame_address, function_of
from pijit.cpython.host import Offsets, build_host, hide
from pijit.cpython.late_errors import Unmade
from pijit.cpython.listing import Listing
from pijit.cpython.originals import functools
from pijit.engine import apart, background, diagnostics, events, gates, ledger, optimising, running, staying
from pijit.engine.errors import learn_of_error
from pijit.engine.following import armed_callee, make_observer, resume_after
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action, State
from pijit.feedback.observer import Observer
from pijit.feedback.store import VARIABLES, feedback_of, note_layout, note_operand
from pijit.graph import kinds, ops
from pijit.graph.nodes import DEAD_VARIABLES, FINALISED, HOISTED, LEFT, RAISED, STUBBORN, Place, Site, needed_as_object
from pijit.guard.assumptions import Assumption
from pijit.guard.holding import is_atom, is_dead
from pijit.guard.origins import Entry
from pijit.guard.tests import Equal, Id
from pijit.platform import unpatched
from pijit.platform.light_typing import cast
from pijit.reasons import Reason
from pijit.runtime import landing, turn
from pijit.runtime.interruptions import is_interruption
from pijit.runtime.recipes import LAPPED, NOT_IN_FRONT, PROVED, STALE, UNPAID, Exit, FrameRecipe, Recipe
from pijit.runtime.resuming import Resumption
from pijit.runtime.tickets import (
    CULPRIT,
    DOOMED,
    ERROR,
    EXIT_NUMBER,
    INNERMOST,
    OUTERMOST,
    RECORDS,
    REGION,
    ExitRecord,
    Ticket,
)
from pijit.strategy import verdicts
from pijit.strategy.constants import LONGEST_OBSERVATION, PATIENCE
from pijit.strategy.facts import Mandate

Host = tuple[CodeType, Offsets]

_REPEATED = 2  # exits at one place, from which a call out is better
_STUBBORN_EXITS = 16  # at one guard, from which nothing has been learnt
_NO_GUARDS = (ops.POLL, ops.CHECKPOINT, ops.CALL_OUT, ops.CALL_UNIT, ops.GUARD_CALL_OUT)
_SETTLED = 8  # exits at one place, from which their rate is known
_OBSERVED_EXITS = 3  # of each kind; what follows them is watched, so that one recompilation learns all of it
_CALLS_LIKE_AN_EXIT = 100  # a poll this deep counts even against forced code, as when recursion outgrows its stack
_landing: set[int] = set()  # the threads that are in the midst of an exit
unpatched.register_at_fork(after_in_child=_landing.clear)
_stand_in_hosts: dict[Listing, Host] = {}


def _on_miss(gate: Gate, region: Region, number: int) -> bool:
    """Learn from a region that did not start. True if the gate is to be asked again at once."""
    armed, feedback = gate.armed, feedback_of(gate.armed.listing)
    armed.counters.add("guard_misses")
    region.account.exits += 1
    region.account.frames += 1
    if number == STALE:
        return _on_stale(gate, region)
    feedback.note_miss(gate.pc, VARIABLES)
    if armed.options.print_guard:
        guards = ", ".join(region.summary.type_guards)
        diagnostics.show_at(gate, f"a guard failed: {guards or 'the frame is as before'}")
    tally = ledger.tally(region, may_review=gate.state is State.AWAITING)
    order, region.account.gate_work_at_miss = MACHINE.fire(gate, events.Missed(tally)), tally.gate_work
    if order.action is not Action.NOTHING and len(gate.regions) > 1:
        feedback.entry_site(gate.pc).failures.add(DEAD_VARIABLES)
    running.obey(gate, order, region)
    return gate.state is State.DUE


def _on_stale(gate: Gate, region: Region) -> bool:
    options, feedback = gate.armed.options, feedback_of(gate.armed.listing)
    order = MACHINE.fire(gate, events.WentStale(ledger.tally(region, may_review=True)))
    may_mend = order.action is Action.MEND
    if may_mend and region.is_native and region.refresh():
        return True
    broken = region.broken_assumptions()
    for assumption in broken:
        feedback.note_miss(gate.pc, str(assumption.origin))
    if options.print_guard:
        diagnostics.show_at(gate, f"a guard failed: {', '.join(map(str, broken)) or 'something has died'}")
    if options.log_guard_perf:
        diagnostics.show_guard_costs(gate, region, None)
    if may_mend and broken and entries.swap_for_dormant(gate, region):
        running.rearrange(gate)
        return True
    feedback.entry_site(gate.pc).failures.update(
        str(assumption.origin) for assumption in broken if gate.record.compilations > 1 or _is_data(assumption)
    )
    running.obey(gate, MACHINE.fire(gate, events.Broke(ledger.tally(region))) if may_mend else order, region)
    if may_mend and broken and gate.state is State.DUE:
        entries.make_dormant(gate, region)
    return False


def _on_proof(gate: Gate, region: Region) -> bool:
    """Optimise, keep or replace a draft that has run for a while. The gate is then asked again at once."""
    ledger.collect()
    order = MACHINE.fire(gate, events.Proved(ledger.tally(region)))
    if order.action not in (Action.OPTIMISE, Action.KEEP_DRAFT):
        running.obey(gate, order, region)
        return True
    try:
        MACHINE.stop_clock()
        optimising.obey(gate, region, order)
    finally:
        MACHINE.start_clock(gate.armed.mandate)
    running.rearrange(gate)
    return True


def _on_lap(gate: Gate, region: Region) -> bool:
    """The gate is then asked again at once."""
    if region.account.is_racing and gate.state is State.ON_TRIAL and region is gate.regions[0]:
        gate.count_down(0, gate.armed.land)
    else:
        region.ask_after(0)
        running.obey(gate, MACHINE.fire(gate, events.Lapped(ledger.tally(region))), region)
    return True


def _bring_forward(gate: Gate, region: Region, function: FunctionType) -> None:
    try:
        MACHINE.stop_clock()
        signals.undisturbed(collector.paused, fronts.bring_forward, gate, region, function)
    finally:
        MACHINE.start_clock(gate.armed.mandate)


def _is_data(assumption: Assumption) -> bool:
    test = assumption.test
    is_value = isinstance(test, Equal) or (isinstance(test, Id) and is_atom(test.held()) and not is_dead(test.held))
    return is_value and isinstance(assumption.origin, Entry)


def _note(site: Site, failure: str) -> bool:
    is_news = failure not in site.failures
    site.failures.add(failure)
    return is_news


def _note_surprise(region: Region) -> None:
    region.account.surprises, region.account.surprised_at = region.account.surprises + 1, MACHINE.now()


def _learn(exit: Exit, culprit: object, has_finaliser: bool) -> bool:
    """Record why a guard failed. True if that is news."""
    if exit.place is None or exit.op in (ops.POLL, ops.CALL_OUT, ops.CALL_UNIT):
        return False
    if exit.op is ops.CHECKPOINT:
        return has_finaliser and exit.count >= _REPEATED and _note(exit.place.site, FINALISED)
    if exit.op is ops.VALUES_OF:
        return note_layout(feedback_of(exit.place.listing), culprit) or exit.count == 1
    site = exit.place.site
    size = len(site.failures)
    if exit.fallback is not None and exit.fallback.reason is Reason.COLD:
        site.failures.add(LEFT)
    if exit.op is not None:
        site.failures.add(HOISTED if exit.hoisted else exit.op.name)
    news = culprit is not NULL and note_operand(site, exit.place.operand, kinds.kind_of(culprit))
    return news or exit.op is None or (len(site.failures) > size and exit.adapts)


def _ends_with_error(exit: Exit, units: int) -> bool:
    """Whether a callee has raised, or a unit is about to."""
    if exit.planned:
        return units > 1 and exit.fallback is not None and exit.fallback.reason is Reason.RAISES
    return exit.op is not None and exit.op.waits


def _may_have_general_form(region: Region, place: Place) -> bool:
    is_in_stand_in = place.site is not feedback_of(place.listing).sites.get(place.pc)
    return is_in_stand_in or place.listing.instructions[place.pc].name in region.summary.general_forms


def _may_be_cured(op: ops.Op, site: Site, has_taught: bool) -> bool:
    """Whether capture will now do otherwise. A handler around a guard helps only if the instruction does raise."""
    return has_taught and (op.adapts or op is ops.GUARD_KIND or op is ops.GUARD or RAISED in site.failures)


def _learn_of_stubborn_guards(region: Region) -> bool:
    """Have the instructions whose guards keep failing take their general form. True if that is news."""
    places = [
        (exit.place, exit.is_lone)
        for exit in region.exits
        if exit.count >= _REPEATED and verdicts.outweighs_work(exit.count, region.work)
        if exit.place and exit.op and not (exit.op in _NO_GUARDS or exit.hoisted)
        if exit.is_lone or not exit.op.on_arrays
        if not _may_be_cured(exit.op, exit.place.site, exit.has_taught)
    ]
    if not region.is_native:
        return False
    # A kernel may have taught this already at another gate, and then this region is as outdated as that one.
    news = [_note(place.site, STUBBORN) or lone for place, lone in places if _may_have_general_form(region, place)]
    return any(news)


def _units_of(region: Region, records: list[ExitRecord]) -> list[Recipe]:
    """Return the recipes of these records, outermost first."""
    recipes = [region.exits[record[EXIT_NUMBER]].recipe for record in records[::-1]]
    return [recipe for recipe in recipes if recipe is not None]


def _frames_of(region: Region, records: list[ExitRecord]) -> list[FrameRecipe]:
    return [frame for recipe in _units_of(region, records) for frame in recipe.frames]


def _on_real_exit(gate: Gate, region: Region, ticket: Ticket, has_finaliser: bool) -> Observer | None:
    """Learn from a region that has left its work to CPython.

    Return the observer that is to watch what follows, if any.
    """
    account, is_forced, records = region.account, gate.armed.options.force, ticket[RECORDS]
    exit, frames = region.exits[records[INNERMOST][EXIT_NUMBER]], _frames_of(region, records)
    exit.count += 1
    for frame in frames[1:]:
        feedback_of(frame.listing).exits += 1
    if exit.op is ops.POLL and len(records) <= 2:
        return None
    if exit.op is not ops.POLL or not is_forced or len(records) >= _CALLS_LIKE_AN_EXIT:
        account.exits += max(1, len(records) // _CALLS_LIKE_AN_EXIT)
        account.frames += len(frames) or 1
    observer = None
    if exit.planned or exit.op in (ops.CALL_OUT, ops.CALL_UNIT, ops.CHECKPOINT):
        for counter in region.counters:  # no guess has failed, so it has run as far as it can
            counter[0] += 1
    has_error = region.is_native and exit.count >= _REPEATED and _ends_with_error(exit, len(records))
    if has_error and learn_of_error(_units_of(region, records), ticket[ERROR]):
        _note_surprise(region)
        observer = _observer_after(gate, region, exit)  # which finds out how often exceptions come
    if exit.planned:
        _on_break(gate, region, exit)
        if exit.count >= _SETTLED and exit.count.bit_count() == 1:
            _spare_generators(gate, region, exit, records)
    elif exit.op is not ops.POLL:
        observer = _on_failed_guard(gate, region, exit, records[INNERMOST][CULPRIT], has_finaliser)
    if ledger.is_review_due(region) and not (account.surprises or is_forced) and apart.contain_exits(gate, region):
        _note_surprise(region)
    if len(records) > 2:
        _resume_recursion(gate.armed, _frames_of(region, records[1:]))
    if account.surprises or is_forced or ledger.is_review_due(region):  # else there is nothing to decide
        running.obey(gate, MACHINE.fire(gate, events.Exited(ledger.tally(region, may_review=True))), region)
    return observer


def _on_break(gate: Gate, region: Region, exit: Exit) -> None:
    if exit.is_untried and exit.count == _REPEATED and exit.place is not None:
        exit.place.site.failures.add(LEFT)
        _note_surprise(region)
    if exit.count == 1 and exit.recipe is not None and not exit.recipe.frames[-1].hidden:
        inner = armed_callee(gate.armed, exit.recipe.frames[-1].listing)
        if resume_after(inner, exit.recipe.frames[-1].pc, gate, region.account.near_arrays):
            inner.install()


def _spare_generators(gate: Gate, region: Region, exit: Exit, records: list[ExitRecord]) -> None:
    """Where a break builds generators so often that inlining them is a loss, have calls out make them instead."""
    is_loss = verdicts.outweighs_work(exit.count, region.work)
    if not (region.is_native or gate.armed.options.interpret_captured_code) or not is_loss:
        return
    built = [detail for unit in _units_of(region, records) for form, detail, _ in unit.shapes if form.is_generator]
    site = feedback_of(gate.armed.listing).entry_site(gate.pc)
    if any([_note(site, needed_as_object(detail.listing)) for detail in built]):  # noqa: C419  (each is noted)
        _note_surprise(region)


def _on_failed_guard(gate: Gate, region: Region, exit: Exit, culprit: object, has_finaliser: bool) -> Observer | None:
    armed, options = gate.armed, gate.armed.options
    armed.counters.add("exits" if exit.recipe else "guard_misses")
    if options.print_guard and exit.count == 1 and exit.place is not None:
        diagnostics.show(f"{diagnostics.where(exit.place.listing, exit.place.pc)}: a guard failed: {cause_of(exit)}")
    if _learn(exit, culprit, has_finaliser) or (exit.count == 1 and exit.op is ops.GUARD_KIND):
        exit.has_taught = True
        _note_surprise(region)
    if exit.count >= _STUBBORN_EXITS and exit.count.bit_count() == 1 and _learn_of_stubborn_guards(region):
        _note_surprise(region)
    return _observer_after(gate, region, exit)


def _observer_after(gate: Gate, region: Region, exit: Exit) -> Observer | None:
    options = gate.armed.options
    if region.account.surprises and exit.count <= _OBSERVED_EXITS and not options.force and options.compile_by_trace:
        return make_observer(gate.armed, PATIENCE, LONGEST_OBSERVATION // _OBSERVED_EXITS)
    return None


def _resume_recursion(armed: ArmedCode, outer: list[FrameRecipe]) -> None:
    """Give gates to the frames of a recursion: they have most of their work ahead, and may call unarmed code.

    Under the hook they have to prove hot, since each would compile the whole recursion again.
    """
    waiting = [frame for frame in outer if not frame.hidden]
    for listing, pc in {(frame.listing, frame.pc) for frame in waiting}:
        if sum(frame.listing is listing for frame in waiting) > 3:
            inner = armed_callee(armed, listing)
            if any(step.is_call for step in listing.instructions[pc + 1 :]) or listing.enclosing_loops(pc):
                at = listing.next_gate(pc + 1)
                if at is not None and gates.add_gate(inner, at, is_eager=inner.mandate is not Mandate.HOOKED):
                    inner.install()


def _host_of(armed: ArmedCode, watched: Host | None, listing: Listing, hidden: bool) -> Host:
    if watched and listing is armed.listing and not hidden:
        return watched
    if not hidden:
        return armed_callee(armed, listing).host_for_exit()
    if listing not in _stand_in_hosts:
        code, offsets = build_host(listing, {}, MISS, None)
        _stand_in_hosts[listing] = hide(code), offsets
    return _stand_in_hosts[listing]


def _unmoved_host_of(armed: ArmedCode, listing: Listing) -> Host:
    return armed_callee(armed, listing).unmoved_host


def on_exit(ticket: Ticket, frame: int, may_learn: bool) -> Resumption:
    """Return how the frames go on. With `may_learn` false nothing else happens, so it can be called again."""
    thread, region = unpatched.get_ident(), cast(Region, ticket[REGION])
    if thread in _landing:  # the landing itself has called armed code, which must not exit again and again
        gates.obey(gate_of(region), MACHINE.fire(gate_of(region), events.Nested()))
        return _resumption(region, ticket, frame, may_learn=False)
    try:
        _landing.add(thread)
        return _resumption(region, ticket, frame, may_learn)
    finally:
        _landing.discard(thread)


def _react(gate: Gate, region: Region, ticket: Ticket, frame: int) -> tuple[bool, Observer | None]:
    """Return whether the gate is to be asked again at once, and who is to watch what follows."""
    records = ticket[RECORDS]
    has_finaliser = not ticket[DOOMED] or any(value is not None for value in ticket[DOOMED])  # None only asks to exit
    number = records[INNERMOST][EXIT_NUMBER]
    background.note_if_free()
    if region not in gate.regions:
        gate.shut_front()  # a dormant entry may stand there; through the gate it becomes one that is learnt from
        return False, None
    if number == NOT_IN_FRONT:
        _bring_forward(gate, region, function_of(frame))
        return True, None
    if number == UNPAID:
        running.obey(gate, MACHINE.fire(gate, events.Unpaid()))
        return False, None
    if number == LAPPED:
        return _on_lap(gate, region), None
    if number < 0:
        return _on_proof(gate, region) if number == PROVED else _on_miss(gate, region, number), None
    return False, _on_real_exit(gate, region, ticket, has_finaliser)


def _cannot_be_repeated(exit: Exit) -> bool:
    return exit.op is not None and exit.op.error_stands


def _not_yet_raised_in(frame: int, error: BaseException) -> BaseException:
    """Drop the entry that the traceback got when a front caught the error, since it gets one again."""
    trace = error.__traceback__
    if trace is not None and frame_address(trace.tb_frame) == frame:
        BaseException.with_traceback(error, trace.tb_next)
    return error


def _raise_as_if_made_late(resumption: Resumption, unmade: Unmade) -> None:
    targets = resumption.targets
    handled = [depth for depth, at in enumerate(targets) if at.listing.handlers[at.pc] and not at.is_hidden]
    resumption.late, resumption.error = unmade, unmade.args[0]
    unmade.trace, unmade.frames = unmade.args[0].__traceback__, len(targets) - max(handled, default=0)


def _ends_lap(region: Region, number: int, resumption: Resumption) -> bool:
    """Whether it has exited at its own gate because its passes are over, which it is to find out there."""
    if not (region.has_lapped and region.exits[number].op is ops.POLL and len(resumption.targets) == 1):
        return False
    target = resumption.targets[0]
    return target.pc == gate_of(region).pc and target.pc in target.offsets.gate_pads


def _resumption(region: Region, ticket: Ticket, frame: int, may_learn: bool) -> Resumption:
    _, records, doomed, error, kept, held_signals = ticket
    gate, number = gate_of(region), records[INNERMOST][EXIT_NUMBER]
    reaction = turn.if_free(_react, gate, region, ticket, frame) if may_learn else None
    if reaction is None and number == LAPPED and not region.account.is_racing:
        region.ask_after(gates.LATER)  # else each pass would come here, for as long as another thread compiles
    again, observer = reaction or (False, None)
    watched = staying.watched_host(frame)
    if number < 0 or region.exits[records[OUTERMOST][EXIT_NUMBER]].recipe is None:
        resumption = staying.stay(gate, watched, again)
    else:
        host_of = functools.partial(_host_of, gate.armed, watched)
        resumption = landing.prepare(records, region.exits, host_of, functools.partial(_unmoved_host_of, gate.armed))
        landing.keep_frames(resumption, frame, kept or [])
        resumption.old_count = staying.slot_count(gate)
        resumption.through_gate = _ends_lap(region, number, resumption) and not held_signals
        if len(resumption.targets) > 1 and region.exits[number].planned:
            resumption.account = region.account
    resumption.released[:0], resumption.held_signals = doomed or (), held_signals
    from_handler = error is not None and ((region.is_native and error.__traceback__) or is_interruption(error))
    if from_handler or (error is not None and number >= 0 and _cannot_be_repeated(region.exits[number])):
        assert error is not None
        # Any other operation is done again, and raises in CPython.
        op = region.exits[number].op if number >= 0 else None
        is_of_callee = op is ops.CALL_OUT or (op is ops.CALL_UNIT and region.is_native)
        resumption.error = error if is_of_callee else _not_yet_raised_in(frame, error)
        resumption.is_error_whole = not from_handler or is_of_callee
        if type(error) is Unmade:
            _raise_as_if_made_late(resumption, error)
    if observer is not None:
        count = sum(not state.hidden for state in _frames_of(region, records))
        resumption.settled = lambda: observer.start(sys._getframe(1), count or 1)
    return resumption
