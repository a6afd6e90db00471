"""Learns from the exits of a region, and plans the way back to real frames."""

import functools
import os
import sys
from typing import Any

from pijit import compiler, diagnostics, driver, entries
from pijit.cache import Routine
from pijit.capture.entry import DEAD_VARIABLES
from pijit.codegen.region import Region
from pijit.control.attempt import attempt, has_room
from pijit.control.gates import ask_again, give_up, make_observer, pause, resume_after, routine_of_callee
from pijit.cpython.frames import MISS, NULL
from pijit.cpython.host import Offsets, build_host, hide
from pijit.cpython.listing import Listing
from pijit.graph import kinds, ops
from pijit.graph.nodes import HOISTED
from pijit.guard.assumptions import Assumption, Entry, Equal, Id, is_atom, is_dead
from pijit.platform import unpatched
from pijit.reasons import Fallback, Reason
from pijit.report.journal import cause_of
from pijit.runtime import landing, turn
from pijit.runtime.gate import Gate
from pijit.runtime.interruptions import is_interruption
from pijit.runtime.observer import Observer, note, note_layout
from pijit.runtime.recipes import PROVED, STALE, UNPAID, Exit, FrameRecipe
from pijit.runtime.resuming import Plan
from pijit.strategy import budget, verdicts

_CALLS_LIKE_AN_EXIT = 100  # a poll this deep counts against the region, as when recursion outgrows its stack
_landing: set[int] = set()  # the threads that are in the midst of an exit
os.register_at_fork(after_in_child=_landing.clear)
_model_hosts: dict[Listing, tuple[Any, Offsets]] = {}


def _on_miss(gate: Gate, region: Region, number: int) -> bool:
    """The region did not start. True if it can now."""
    account, options = region.account, gate.routine.options
    gate.routine.counters.add("guard_misses")
    account.exits += 1
    account.frames += 1
    if number == STALE:
        return _on_stale(gate, region)
    gate.history.misses[""] += 1
    if options.print_guard:
        diagnostics.show_at(
            gate, f"a guard failed: {', '.join(region.summary.type_guards) or 'the frame is as before'}"
        )
    if options.force or account.exits >= 3 or gate.routine.listing.loops or account.has_arrays:
        if len(gate.regions) > 1:
            compiler.entry_site(gate).failures.add(DEAD_VARIABLES)
        ask_again(gate)
        return gate.history.due
    return False


def _on_stale(gate: Gate, region: Region) -> bool:
    history, options = gate.history, gate.routine.options
    is_worth_it = not verdicts.loses(gate, region)
    if is_worth_it and region.is_native and region.refresh():
        return True
    broken = region.broken_assumptions()
    history.misses.update(str(assumption.origin) for assumption in broken)
    if options.print_guard:
        diagnostics.show_at(gate, f"a guard failed: {', '.join(map(str, broken)) or 'something has died'}")
    if options.log_guard_perf:
        diagnostics.show_guard_costs(gate, region, None)
    if is_worth_it and broken and entries.swap_for_shelved(gate, region):
        return True
    compiler.entry_site(gate).failures.update(
        str(assumption.origin) for assumption in broken if history.compilations > 1 or _is_data(assumption)
    )
    ask_again(gate, without=region)
    if is_worth_it and broken and history.due:
        entries.shelve(gate, region)
    return False


def _on_proof(gate: Gate, region: Region) -> bool:
    if verdicts.exits_matter(gate, region):
        ask_again(gate, without=region)
        return True
    started = budget.elapsed()
    attempt(gate, _improve, gate, region)
    budget.spend(gate.routine, budget.elapsed() - started)
    return True


def _improve(gate: Gate, region: Region) -> bool:
    region.improve(now=verdicts.deserves_optimising(gate, region) and has_room(gate.routine))
    entries.arrange(gate, gate.regions)
    return True


def _is_data(assumption: Assumption) -> bool:
    test = assumption.test
    is_value = isinstance(test, Equal) or (isinstance(test, Id) and is_atom(test.held()) and not is_dead(test.held))
    return is_value and isinstance(assumption.origin, Entry)


def _learn(exit: Exit, culprit: Any) -> bool:
    """Record why a guard failed. True if that is news."""
    if exit.place is None or exit.op in (ops.POLL, ops.CHECKPOINT):
        return False
    if exit.op is ops.VALUES_OF:
        return note_layout(culprit) or exit.count == 1
    site = exit.place.site
    size = len(site.failures)
    if exit.op is not None:
        site.failures.add(HOISTED if exit.hoisted else exit.op.name)
    news = culprit is not NULL and note(site, exit.place.operand, kinds.kind_of(culprit))
    return news or exit.op is None or (len(site.failures) > size and exit.adapts)


def _frames_of(region: Region, record: tuple[Any, ...]) -> list[FrameRecipe]:
    recipe = region.exits[record[0]].recipe
    return [] if recipe is None else recipe.frames


def _on_real_exit(gate: Gate, region: Region, records: list[tuple[Any, ...]]) -> Observer | None:
    routine, account, options = gate.routine, region.account, gate.routine.options
    number, culprit = records[0][:2]
    exit = region.exits[number]
    exit.count += 1
    if exit.op is ops.POLL and len(records) <= 2:
        return None
    if exit.op is not ops.POLL or len(records) >= _CALLS_LIKE_AN_EXIT:
        account.exits += max(1, len(records) // _CALLS_LIKE_AN_EXIT)
        account.frames += sum(len(_frames_of(region, record)) or 1 for record in records)
    observer = None
    if exit.planned:
        for counter in region.counters:
            counter[0] += 1
        if exit.count == 1 and exit.recipe is not None and not exit.recipe.frames[-1].hidden:
            inner = routine_of_callee(routine, exit.recipe.frames[-1].listing)
            if resume_after(inner, exit.recipe.frames[-1].pc, gate):
                inner.install()
    elif exit.op is not ops.POLL:
        routine.counters.add("exits" if exit.recipe else "guard_misses")
        if options.print_guard and exit.count == 1 and exit.place is not None:
            diagnostics.show(
                f"{diagnostics.where(exit.place.listing, exit.place.pc)}: a guard failed: {cause_of(exit)}"
            )
        news = _learn(exit, culprit) or (exit.count == 1 and exit.op is ops.GUARD_KIND)
        if news:
            account.surprises, account.surprised_at = account.surprises + 1, budget.plain_clock()
        if (news or account.surprises) and exit.count <= 3 and not options.force and options.compile_by_trace:
            observer = make_observer(routine, 1500, 30_000)
    if len(records) > 2:
        _resume_recursion(routine, region, records)
    if verdicts.wants_recompiling(gate, region):
        ask_again(gate, without=region)
    elif verdicts.loses(gate, region):
        give_up(gate, Fallback(Reason.NO_GAIN))
    elif verdicts.needs_a_pause(gate, region):
        pause(gate)
    return observer


def _resume_recursion(routine: Routine, region: Region, records: list[tuple[Any, ...]]) -> None:
    """The frames of a recursion have most of their work ahead, and may call a function that is not armed."""
    waiting = [frame for record in records[1:] for frame in _frames_of(region, record) if not frame.hidden]
    for listing, pc in {(frame.listing, frame.pc) for frame in waiting}:
        if sum(frame.listing is listing for frame in waiting) > 3:
            inner = routine_of_callee(routine, listing)
            if any(step.is_call for step in listing.instructions[pc + 1 :]) or listing.enclosing_loops(pc):
                at = listing.next_gate(pc + 1)
                if at is not None and driver.add_gate(inner, at, eager=True):
                    inner.install()


def _host_of(
    routine: Routine, watched: tuple[Any, Offsets] | None, listing: Listing, hidden: bool
) -> tuple[Any, Offsets]:
    if watched and listing is routine.listing and not hidden:
        return watched
    if not hidden:
        return routine_of_callee(routine, listing).host_for_exit()
    if listing not in _model_hosts:
        code, offsets = build_host(listing, {}, MISS, None)
        _model_hosts[listing] = hide(code), offsets
    return _model_hosts[listing]


def on_exit(gate: Gate, ticket: tuple[Any, ...], frame: int, may_learn: bool) -> Plan:
    """The plan that resumes the frames. With `may_learn` false nothing else happens, so it can be called again."""
    thread = unpatched.get_ident()
    if thread in _landing:  # the landing itself has called armed code, which must not exit again and again
        if gate.regions:
            pause(gate)
        return _plan(gate, ticket, frame, may_learn=False)
    try:
        _landing.add(thread)
        return _plan(gate, ticket, frame, may_learn)
    finally:
        _landing.discard(thread)


def _react(gate: Gate, region: Region, records: list[tuple[Any, ...]]) -> tuple[bool, Observer | None]:
    """Whether the gate is to be asked again at once, and who is to watch what follows."""
    number = records[0][0]
    if region not in gate.regions:
        return False, None
    if number == UNPAID:
        give_up(gate, Fallback(Reason.NO_GAIN))
        return False, None
    if number < 0:
        return _on_proof(gate, region) if number == PROVED else _on_miss(gate, region, number), None
    return False, _on_real_exit(gate, region, records)


def _plan(gate: Gate, ticket: tuple[Any, ...], frame: int, may_learn: bool) -> Plan:
    region, records, doomed, error, held_signals = ticket
    routine, number = gate.routine, records[0][0]
    again, observer = (turn.if_free(_react, gate, region, records) if may_learn else None) or (False, None)
    watched = driver.watched_host(frame)
    if number < 0 or region.exits[records[-1][0]].recipe is None:
        plan = driver.stay(gate, watched, again)
    else:
        plan = landing.prepare(records, region.exits, functools.partial(_host_of, routine, watched))
        plan.old_count = driver.slot_count(gate)
        if len(plan.targets) > 1 and region.exits[number].planned:
            plan.account = region.account
    plan.released[:0], plan.held_signals = doomed or (), held_signals
    from_handler = error is not None and ((region.is_native and error.__traceback__) or is_interruption(error))
    if from_handler or (error is not None and region.exits[number].op is ops.ITERATOR_NEXT):
        plan.error = error  # any other operation is simply done again, and raises in CPython
    if observer is not None:
        count = sum(not state.hidden for record in records for state in _frames_of(region, record))
        plan.settled = lambda: observer.start(sys._getframe(1), count or 1)
    return plan
