"""The state machine of a gate: `TRANSITIONS` says what each event does in each state. All of this is pure."""

from collections.abc import Callable

from pijit.engine import events
from pijit.engine.states import NEED_COMPILER, NOTHING, Action, Order, State
from pijit.platform.light_typing import Any, NamedTuple
from pijit.reasons import Reason
from pijit.strategy import budget as budgets
from pijit.strategy import costs, heat, observing, payoff, verdicts
from pijit.strategy.constants import (
    BACKED_PASSES,
    DOUBTFUL_PRICE,
    FIRST_PASSES,
    FIRST_PAUSE,
    MOST_LOST_JOBS,
    QUICK_FETCHES,
    SHORTEST_REST,
)
from pijit.strategy.facts import Budget, Count, Mandate, Outline, Record, Tally

_MOST_FORWARDED = 1000  # functions; after that, something keeps making them of the old code


class Moment(NamedTuple):
    """All that a transition may look at, besides its event."""

    state: State
    record: Record
    budget: Budget
    now: float  # seconds that the program has run, without pijit's own work


class Move(NamedTuple):
    """What a transition gives."""

    state: State
    record: Record
    order: Order


def _stay(at: Moment) -> Move:
    return Move(at.state, at.record, NOTHING)


def _count(state: State, record: Record, now: float, passes: int) -> Move:
    """Start a count. The pass that has asked goes through the gate again, and is the first."""
    return Move(state, record._replace(span=Count(now, max(1, passes))), Order(Action.COUNT, passes))


def _rest(at: Moment, record: Record, seconds: float = 0.0, state: State = State.IDLE) -> Move:
    """Stop counting for a while. Only the hook shuts gates, since it takes a thread to open them again."""
    record = record._replace(backing={}, is_needed=False)
    if budgets.is_asked_and_large(record) and record.interval:
        return Move(state, record, Order(Action.COUNT, heat.passes_in(record, SHORTEST_REST)))
    if record.traits.mandate is not Mandate.HOOKED:
        return Move(state, record, Order(Action.COUNT, 1 if record.traits.near_arrays else FIRST_PASSES))
    if record.traits.is_stored:  # the objects that its entry mentions may exist by then
        return Move(state, record, Order(Action.SHUT, seconds=SHORTEST_REST * (record.fetches - QUICK_FETCHES) / 2))
    if seconds := budgets.too_early_by(at.budget, at.now) or seconds:
        return Move(state, record, Order(Action.SHUT, seconds=seconds))
    is_cold = heat.is_cold(record) and state is State.IDLE
    action = Action.SHUT_UNTIL_SEEN if is_cold and record.cold_spells else Action.SHUT
    order = Order(action, seconds=heat.rest(record, at.now - at.budget.opened_at))
    return Move(state, record._replace(cold_spells=record.cold_spells + is_cold), order)


def _retire(record: Record, reason: Reason | None) -> Move:
    return Move(State.RETIRED, record, Order(Action.RETIRE, reason=reason))


def _work_on(record: Record) -> Move:
    """Take the next step towards compiling a gate that is hot and affordable."""
    if observing.has_seen_enough(record) or not record.traits.may_observe:
        return Move(State.DUE, record, Order(Action.CAPTURE))
    return Move(State.OBSERVING, record, Order(Action.OBSERVE, observing.patience(record)))


# While its code runs plainly.


def _reached(at: Moment, event: events.Reached) -> Move:
    record = at.record._replace(traits=event.traits)
    if event.traits.is_stored and not event.traits.is_doorstep:
        return Move(State.IDLE, record, Order(Action.FETCH))
    return _begin(at, record)


def _not_fetched(at: Moment, event: events.NotFetched) -> Move:
    record = at.record._replace(fetches=at.record.fetches + 1)
    if record.fetches <= QUICK_FETCHES and record.traits.mandate is not Mandate.FORCED:
        return Move(State.IDLE, record, Order(Action.COUNT, 10**record.fetches))
    return _begin(at, record)


def _begin(at: Moment, record: Record) -> Move:
    traits = record.traits
    is_forced = traits.mandate is Mandate.FORCED
    if traits.has_verdict and not (is_forced or at.budget.is_lifted):
        return Move(State.RETIRED, record, Order(Action.RETIRE, reason=Reason.NO_GAIN_BEFORE))
    if traits.is_doorstep and (is_forced or traits.is_stored or traits.has_loops):  # a loop may be entered only once
        if is_forced or traits.is_stored or budgets.affords_gates(traits.depth, at.budget, at.now):
            return Move(State.IDLE, record, Order(Action.OPEN, share=sum(record.backing.values())))
        return _rest(at, record)
    if is_forced:
        return Move(State.DUE, record, Order(Action.CAPTURE))
    if record.compilations >= verdicts.most_compilations(record):
        return _retire(record, Reason.UNSTEADY)
    is_unknown = costs.goes_aside(record) and not (record.observations or record.compilations or traits.is_eager)
    if is_unknown and (delay := budgets.search_delay(at.budget, at.now)):
        return _rest(at, record, min(delay, (at.now - at.budget.opened_at) / 3))
    is_first = not (record.compilations or record.interval or costs.goes_aside(record))
    if traits.is_eager and is_first and budgets.affords(record, at.budget, at.now):
        return Move(State.GUESSING if traits.may_observe else State.DUE, record, Order(Action.CAPTURE))
    return _count(State.COUNTING, record, at.now, heat.first_passes(record))


def _counted(at: Moment, event: events.Passed) -> Move:
    is_outdated = at.record.span.since <= at.budget.claimed_until <= at.now  # its backers may be compiled by now
    record = heat.measured(
        at.record._replace(backing={}) if is_outdated and not at.record.is_needed else at.record, at.now
    )
    is_early = bool(budgets.too_early_by(at.budget, at.now))
    if more := heat.more_passes(record, is_early):
        span = record.span._replace(passes=record.span.passes + more)
        return Move(State.COUNTING, record._replace(span=span), Order(Action.COUNT, more))
    if heat.is_cold(record) or (is_early and record.traits.mandate is Mandate.HOOKED):
        return _rest(at, record)
    is_enough = budgets.affords(record, at.budget, at.now)
    order = Order(Action.BACK_CALLERS, share=record.share if is_enough else heat.own_share(record), is_enough=is_enough)
    return Move(State.DEFERRING, record._replace(span=Count(at.now)), order)


def _backed(at: Moment, event: events.Backed) -> Move:
    """Time that is spread over many small functions adds up in their callers, which are woken once it is enough."""
    backing = heat.with_backer(at.record.backing, event.by, event.share, event.is_enough)
    record = at.record._replace(backing=backing, is_needed=at.record.is_needed or event.is_needed)
    traits, share = record.traits._replace(mandate=event.mandate), min(1.0, sum(record.backing.values()))
    is_enough = budgets.affords(record._replace(traits=traits, share=share), at.budget, at.now)
    if is_enough and (at.state is State.IDLE or record.span.passes > BACKED_PASSES):  # it needs no long count now
        return Move(State.IDLE, record, Order(Action.COUNT))
    return Move(at.state, record, NOTHING)


def _callers_backed(at: Moment, event: events.CallersBacked) -> Move:
    record = at.record._replace(price=max(at.record.price, event.price_nearby))
    if not budgets.affords(record, at.budget, at.now) or (event.is_covered and record.traits.mandate is Mandate.HOOKED):
        return _rest(at, record)
    if record.traits.is_doorstep:
        return Move(State.IDLE, record, Order(Action.OPEN, share=record.share))
    if not event.callers or (record.observations and at.now > at.budget.claimed_until):  # it has had its wait
        return _work_on(record)
    span = Count(at.now, until=at.now + heat.wait_for_callers(record, event.callers))
    return _deferred(at._replace(record=record._replace(span=span)), events.Passed())


def _deferred(at: Moment, event: events.Passed) -> Move:
    record = at.record
    if record.span.since <= at.budget.claimed_until or record.traits.is_doorstep:  # a caller may take it in
        return _rest(at, record, SHORTEST_REST)
    if record.span.passes:
        record = record._replace(interval=heat.measured(record, at.now).interval)
    if passes := heat.passes_until(record, at.now):
        span = record.span._replace(passes=record.span.passes + passes)
        return Move(at.state, record._replace(span=span), Order(Action.COUNT, passes))
    return _work_on(record)


def _observed(at: Moment, event: events.Observed) -> Move:
    record = observing.after_sighting(at.record, event.sighting)
    if observing.looks_hopeless(record, event.sighting):
        return _retire(at.record, Reason.NO_GAIN)
    if budgets.is_asked_and_large(record) and not budgets.affords(record, at.budget, at.now):
        return _rest(at, record)
    passes = observing.passes_between(record)
    if observing.must_confirm(record) or (passes and not observing.has_seen_enough(record)):
        return _count(State.CONFIRMING, record, at.now, passes)
    return _work_on(record)


def _confirmed(at: Moment, event: events.Passed) -> Move:
    if not observing.must_confirm(at.record):
        return _work_on(at.record)
    record = heat.with_share(at.record) if observing.is_rate_settled(at.record) else heat.measured(at.record, at.now)
    if not record.seen.passes:  # no whole pass was seen, so nothing is known against its share
        record = record._replace(share=at.record.share)
    judged = record if observing.is_rate_reliable(record) or costs.goes_aside(record) else record._replace(share=1.0)
    return _work_on(record) if budgets.affords(judged, at.budget, at.now) else _rest(at, record)


def _retry(at: Moment, event: events.Passed) -> Move:
    """Give the last order again, which was interrupted or had to be put off."""
    return Move(at.state, at.record, Order(Action.CAPTURE)) if at.state is State.GUESSING else _work_on(at.record)


# While it is compiled.


def _affords_now(at: Moment) -> bool:
    traits = at.record.traits
    is_exempt = traits.mandate is not Mandate.HOOKED or (traits.is_eager and not verdicts.was_dear(at.record.price))
    has_to_wait = budgets.is_held_up(at.record, at.budget) or budgets.is_asked_and_large(at.record)
    return (is_exempt and not has_to_wait) or budgets.affords(at.record, at.budget, at.now)


def _due(at: Moment, event: events.Passed) -> Move:
    if _affords_now(at):
        return Move(State.DUE, at.record, Order(Action.CAPTURE))
    return _rest(at, at.record, state=State.DUE)


def _guessed(at: Moment, event: events.Captured) -> Move:
    return _work_on(at.record) if payoff.needs_feedback(at.record, event.outline) else _captured(at, event)


def _wait_for_budget(at: Moment, record: Record) -> Move:
    return _rest(at, record, state=State.DUE if record.compilations else State.IDLE)


def _captured(at: Moment, event: events.Captured) -> Move:
    record = payoff.with_outline(at.record, event.outline)
    if not payoff.pays(record, event.outline):
        return Move(State.RETIRED, record, Order(Action.DECLINE, reason=Reason.NO_GAIN))
    is_doubtful = not record.compilations and payoff.gains_little(record, event.outline)
    record = record._replace(price=2 * record.price + DOUBTFUL_PRICE) if is_doubtful else record
    needs_asking = event.outline.kernels or is_doubtful or at.budget.is_lifted  # else its allowance has seen to that
    if needs_asking and not budgets.affords_price(record, at.budget, at.now):
        return _wait_for_budget(at, record)
    return _generate(record, event.outline)


def _generate(record: Record, outline: Outline) -> Move:
    order = Order(Action.GENERATE, payoff.first_lap(record, outline), is_in_doubt=payoff.is_in_doubt(record, outline))
    return Move(State.DUE, record._replace(compilations=record.compilations + 1), order)


def _fetched(at: Moment, event: events.Fetched) -> Move:
    seen, share, own_part, price, repeats, _ = event.past
    record = at.record._replace(seen=seen, share=share, own_part=own_part, price=price, repeats=repeats)
    record = record._replace(observations=record.wanted_observations, replaced_size=-1)
    if not event.pays:
        return Move(State.RETIRED, record, Order(Action.DECLINE, reason=Reason.NO_GAIN))
    return _generate(record._replace(traits=record.traits._replace(is_stored=False)), event.outline)


def _dispatched(at: Moment, event: events.Dispatched) -> Move:
    return Move(State.AWAITING, at.record, Order(Action.RUN if event.has_entries else Action.WAIT))


def _wait(at: Moment, event: events.Passed | events.Nested | events.Broke) -> Move:
    return Move(at.state, at.record, Order(Action.WAIT, drops_region=isinstance(event, events.Broke)))


def _fared_meanwhile(at: Moment, event: events.Exited | events.Missed | events.WentStale | events.Proved) -> Move:
    if verdicts.is_behind(event.tally) or (isinstance(event, events.Missed) and verdicts.misses_too_often(event.tally)):
        return Move(at.state, at.record, Order(Action.WAIT))
    answers = {events.WentStale: Action.MEND, events.Proved: Action.KEEP_DRAFT}
    return Move(at.state, at.record, Order(answers.get(type(event), Action.NOTHING)))


def _lost(at: Moment, event: events.Lost) -> Move:
    record = at.record._replace(lost_jobs=MOST_LOST_JOBS if event.is_for_good else at.record.lost_jobs + 1)
    return Move(State.RUNNING, record, Order(Action.ARRANGE)) if event.has_entries else _wait_for_budget(at, record)


def _abandoned(at: Moment, event: events.Abandoned) -> Move:
    price = costs.price(4 * event.operations // 3, 0)  # it was three quarters done, at a guess
    return _wait_for_budget(at, at.record._replace(price=max(at.record.price, price)))


def _compiled(at: Moment, event: events.Compiled) -> Move:
    record = at.record._replace(repeats=at.record.repeats + (event.size == at.record.replaced_size))
    return _arranged(at._replace(record=record), events.Arranged(True, event.needs_trial))


def _rationed(at: Moment, move: Move, event: events.GateEvent) -> Move:
    """Hold back a test suite's forced code until it has earned its compilation. What is stored costs nothing."""
    from pijit.strategy import rationing

    record, action = move.record, move.order.action
    if action is Action.OPTIMISE and isinstance(event, events.Proved):
        is_done = rationing.has_been_tried(event.tally)
        return _retire(record, Reason.TRIED) if is_done else move._replace(order=Order(Action.KEEP_DRAFT))
    if action is Action.GENERATE:
        return move._replace(record=record._replace(span=Count()))
    if action in (Action.OPEN, Action.CAPTURE) and rationing.is_spent(record):
        return _retire(record, None)
    if action is not Action.CAPTURE:
        return move
    if not (passes := rationing.passes_owed(record, at.budget, at.now)):
        return move._replace(order=move.order._replace(allowance=rationing.allowance(record, at.budget, at.now)))
    if (record.traits.is_stored or record.compilations) and not isinstance(event, events.NotFetched):
        return move._replace(order=Order(Action.FETCH))
    record = record._replace(span=Count(passes=record.span.passes + passes))
    return Move(State.PAUSED if record.compilations else State.DUE, record, Order(Action.COUNT, passes))


# While it has entries.


def _arranged(at: Moment, event: events.Arranged) -> Move:
    if not event.has_entries:  # the last was evicted, so it has to prove hot again
        return Move(State.IDLE, at.record, Order(Action.COUNT))
    if event.needs_trial:
        return Move(State.ON_TRIAL, at.record, Order(Action.TRY))
    return Move(State.RUNNING, at.record, Order(Action.RUN))


def _resumed(at: Moment, event: events.Passed) -> Move:
    return Move(at.state, at.record, Order(Action.ARRANGE))


def _pause(at: Moment, event: events.Nested | None = None) -> Move:
    """Run plainly for a while, and a little longer each time."""
    pauses = at.record.pauses
    return Move(State.PAUSED, at.record._replace(pauses=pauses + 1), Order(Action.COUNT, FIRST_PAUSE + pauses))


def _recompile(at: Moment, tally: Tally, drops_region: bool) -> Move:
    """Compile at the next pass: another entry, or one in the place of the region."""
    is_forced = at.record.traits.mandate is Mandate.FORCED
    is_for_exits = drops_region and tally.surprises and not is_forced
    record = at.record._replace(replaced_size=tally.size if is_for_exits else -1)
    if record.compilations < verdicts.most_compilations(record):
        return Move(State.DUE, record, Order(Action.RECOMPILE, drops_region=drops_region))
    if not is_forced or (drops_region and tally.is_only):
        return Move(State.RETIRED, record, Order(Action.RETIRE, reason=Reason.UNSTEADY, drops_region=drops_region))
    state, record, order = _pause(at)  # forced code is kept, but a miss at every pass would take for ever
    return Move(state, record, Order(Action.RECOMPILE, order.passes, drops_region=drops_region))


def _replace(at: Moment, tally: Tally) -> Move:
    """Compile a successor. If a snapshot does that, a region that gains runs on meanwhile."""
    state, record, order = _recompile(at, tally, drops_region=True)
    keeps_running = state is State.DUE and costs.goes_aside(record) and verdicts.gains(tally)
    return Move(state, record, order._replace(keeps_running=keeps_running))


def _timed(at: Moment, event: events.Timed) -> Move:
    if verdicts.wins_trial(event.gain, event.margin):
        return Move(at.state, at.record, Order(Action.ARRANGE))
    if verdicts.may_do_better(at.record, event.tally):
        return _recompile(at, event.tally, drops_region=True)
    return _retire(at.record, Reason.NO_GAIN)


def _may_replace(at: Moment, tally: Tally) -> bool:
    """Whether to drop a region for a better one. One that gains goes on until its successor is worth its price."""
    is_due = at.budget.is_lifted or verdicts.has_waited_enough(at.record, tally)
    return not verdicts.gains(tally) or (is_due and _affords_now(at))


def _exited(at: Moment, event: events.Exited) -> Move:
    if verdicts.wants_recompiling(at.record, event.tally) and _may_replace(at, event.tally):
        return _replace(at, event.tally)
    if verdicts.loses(at.record, event.tally):
        return _retire(at.record, Reason.NO_GAIN)
    if at.state is not State.DUE and verdicts.needs_a_pause(at.record, event.tally):
        return _pause(at)
    return _stay(at)


def _missed(at: Moment, event: events.Missed) -> Move:
    """If its misses cost more than its entries save, the gate waits for the budget as plain code."""
    is_due = not event.tally.gate_work or _affords_now(at)
    if verdicts.misses_too_often(event.tally) or (is_due and verdicts.wants_another_entry(at.record, event.tally)):
        return _recompile(at, event.tally, drops_region=False)
    return _stay(at)


def _went_stale(at: Moment, event: events.WentStale) -> Move:
    if verdicts.loses(at.record, event.tally):  # the world changes too often for it
        return _recompile(at, event.tally, drops_region=True)
    return Move(at.state, at.record, Order(Action.MEND))


def _broke(at: Moment, event: events.Broke) -> Move:
    return _recompile(at, event.tally, drops_region=True)


def _proved(at: Moment, event: events.Proved) -> Move:
    if not verdicts.exits_matter(at.record, event.tally):
        is_due = verdicts.deserves_optimising(at.record, event.tally) and not budgets.is_held_up(at.record, at.budget)
        order = Order(Action.OPTIMISE if is_due else Action.KEEP_DRAFT, is_aside=costs.goes_aside(at.record))
        return Move(at.state, at.record, order)
    if _may_replace(at, event.tally):
        return _replace(at, event.tally)
    return Move(at.state, at.record, Order(Action.KEEP_DRAFT))


def _lapped(at: Moment, event: events.Lapped) -> Move:
    if verdicts.clearly_wins(event.tally):
        return Move(at.state, at.record, Order(Action.LAP))
    if at.state is State.RUNNING and verdicts.is_race_due(at.record, event.tally, at.budget):
        return Move(State.ON_TRIAL, at.record, Order(Action.RACE))
    return Move(at.state, at.record, Order(Action.LAP, 2 * event.tally.passes))


def _unpaid(at: Moment, event: events.Unpaid) -> Move:
    return _retire(at.record, Reason.NO_GAIN)


# At any time.


def _closed(at: Moment, event: events.Closed) -> Move:
    return _retire(at.record, None)


def _outdated(at: Moment, event: events.Outdated) -> Move:
    return _count(State.FORWARDING, Record(), at.now, 0)


def _forwarded(at: Moment, event: events.Passed) -> Move:
    span = at.record.span._replace(passes=at.record.span.passes + 1)
    if span.passes > _MOST_FORWARDED:
        return _closed(at, events.Closed())
    return Move(at.state, at.record._replace(span=span), Order(Action.FORWARD))


_CAPTURING = State.DUE, State.GUESSING
_OF_A_RUN = events.Exited, events.Missed, events.WentStale, events.Proved
_WITH_ENTRIES = State.ON_TRIAL, State.RUNNING, State.PAUSED
_MAY_EXIT = *_WITH_ENTRIES, State.DUE  # a region may be running in another thread, or further down the stack

_TABLE: list[tuple[tuple[State, ...], type, Callable[[Moment, Any], Move]]] = [
    ((State.IDLE,), events.Reached, _reached),
    ((State.IDLE,), events.NotFetched, _not_fetched),
    ((State.IDLE, State.OBSERVING, *_CAPTURING, State.AWAITING), events.Fetched, _fetched),
    ((State.IDLE, State.COUNTING), events.Backed, _backed),
    ((State.COUNTING,), events.Passed, _counted),
    ((State.DEFERRING,), events.CallersBacked, _callers_backed),
    ((State.DEFERRING,), events.Passed, _deferred),
    ((State.OBSERVING,), events.Observed, _observed),
    ((State.CONFIRMING,), events.Passed, _confirmed),
    ((State.OBSERVING, State.GUESSING), events.Passed, _retry),
    ((State.GUESSING,), events.Captured, _guessed),
    ((State.DUE,), events.Passed, _due),
    ((State.DUE,), events.NotFetched, _due),
    ((State.DUE,), events.Captured, _captured),
    (_CAPTURING, events.Abandoned, _abandoned),
    (_CAPTURING, events.Dispatched, _dispatched),
    ((*_CAPTURING, State.AWAITING), events.Lost, _lost),
    *[((State.AWAITING,), event, _wait) for event in (events.Passed, events.Nested, events.Broke)],
    *[((State.AWAITING,), event, _fared_meanwhile) for event in _OF_A_RUN],
    ((State.DUE,), events.Compiled, _compiled),
    ((State.ON_TRIAL,), events.Timed, _timed),
    (_WITH_ENTRIES, events.Passed, _resumed),
    (_WITH_ENTRIES, events.Arranged, _arranged),
    (_WITH_ENTRIES, events.Nested, _pause),
    (_MAY_EXIT, events.Exited, _exited),
    (_MAY_EXIT, events.Missed, _missed),
    (_MAY_EXIT, events.WentStale, _went_stale),
    (_MAY_EXIT, events.Broke, _broke),
    (_MAY_EXIT, events.Proved, _proved),
    ((*_MAY_EXIT, State.AWAITING), events.Lapped, _lapped),
    (_MAY_EXIT, events.Unpaid, _unpaid),
    ((State.RETIRED,), events.Passed, _closed),
    ((State.FORWARDING,), events.Passed, _forwarded),
    (tuple(State), events.Closed, _closed),
    (tuple(State), events.Outdated, _outdated),
]
# An event that has no row for a gate's state changes nothing.
TRANSITIONS = {(state, event): transition for states, event, transition in _TABLE for state in states}

_CLAIMING = State.OBSERVING, State.CONFIRMING


def advance(at: Moment, event: events.GateEvent) -> tuple[Move, Budget]:
    """Return what the event makes of a gate, and of the budget.

    A gate that is being observed is about to be compiled and may take in others, so it makes those wait.
    """
    transition = TRANSITIONS.get((at.state, type(event)))
    if transition is None:
        return _stay(at), at.budget
    move, budget = transition(at, event), at.budget
    if move.record.traits.least_work is not None:
        move = _rationed(at, move, event)
    if move.order.action in NEED_COMPILER:
        allowance = move.order.allowance or budgets.allowance(move.record, budget, at.now)
        is_aside = costs.goes_aside(move.record)
        move = move._replace(order=move.order._replace(allowance=allowance, is_aside=is_aside))
        budget = budget._replace(is_loaded=budget.is_loaded or not is_aside)
    if isinstance(event, events.Dispatched):
        budget = budgets.after_copying(budget, move.record.traits.snapshot_seconds)
    if move.state in _CLAIMING and not move.record.traits.is_eager:
        budget = budget._replace(claimed_until=at.now + SHORTEST_REST)
    elif move.order.action is Action.GENERATE:
        budget = budget._replace(claimed_until=at.now)
    elif at.state in _CLAIMING:
        budget = budget._replace(claimed_until=min(at.now, budget.claimed_until))
    return move, budget


def charge(budget: Budget, now: float, event: events.BudgetEvent) -> Budget:
    """Return what the event makes of the budget."""
    if isinstance(event, events.Spent):
        return budgets.after_spending(budget, event.seconds, event.mandate)
    if isinstance(event, events.Saved):
        return budgets.after_saving(budget, event.seconds)
    if isinstance(event, events.Copied):
        return budgets.after_copying(budget, event.seconds)
    if isinstance(event, events.WasQuiet):
        return budgets.after_quiet_run(budget, event.seconds)
    if isinstance(event, events.Collected):
        return budget._replace(functions=event.functions)
    if isinstance(event, events.Freed):
        return budget._replace(is_busy=False)
    if isinstance(event, events.Lifted):
        return budget._replace(is_lifted=True)
    return budgets.opened(budget, now)
