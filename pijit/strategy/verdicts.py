"""Judges a region by its exits: whether to compile it again, optimise it, or give it up."""

from pijit.strategy import costs
from pijit.strategy.constants import (
    CLEAR_GAIN,
    EXIT_COST,
    FIRST_REVIEW,
    FORCED_EXITS,
    INSTRUCTION_SECONDS,
    LEAST_SAVING,
    LONG_COMPILATION,
    MOST_COMPILATIONS,
    MOST_FORCED_COMPILATIONS,
    MOST_REPEATS,
    NOTABLE_LOSS,
    RACE_WORK,
    SHORTEST_KERNELS,
    WINDOW,
)
from pijit.strategy.facts import Budget, Mandate, Record, Tally, Usage


def _is_forced(record: Record) -> bool:
    return record.traits.mandate is Mandate.FORCED


def most_compilations(record: Record) -> int:
    return MOST_FORCED_COMPILATIONS if _is_forced(record) else MOST_COMPILATIONS


def may_do_better(record: Record, tally: Tally) -> bool:
    """Whether compiling again would give something else."""
    return bool(tally.surprises) and record.compilations < most_compilations(record) and record.repeats < MOST_REPEATS


def gains(tally: Tally) -> bool:
    return costs.seconds_saved(tally.total, tally.is_native) > 0


def _loses_notably(tally: Tally) -> bool:
    return tally.total.frames * EXIT_COST > NOTABLE_LOSS * tally.total.work or tally.lost_share > 0


def exits_matter(record: Record, tally: Tally) -> bool:
    """Whether to compile again for the sake of the exits so far, sooner or later."""
    if tally.is_inherited and tally.total.exits < FIRST_REVIEW and not tally.has_arrays:
        return False  # a program's first passes take paths that it never takes again
    is_stray = record.traits.mandate is Mandate.HOOKED and tally.total.exits < 2
    is_cheap = (tally.seconds < LONG_COMPILATION and not is_stray and not costs.goes_aside(record)) or _is_forced(
        record
    )
    return may_do_better(record, tally) and (is_cheap or _loses_notably(tally))


def will_take_over(record: Record, tally: Tally) -> bool:
    """Whether the region exits steadily for reasons that it has learnt, so that a successor will go further."""
    return may_do_better(record, tally) and tally.total.exits > max(FIRST_REVIEW, tally.age / WINDOW)


def _has_lasted(tally: Tally) -> bool:
    return tally.age > tally.seconds / 2


def wants_recompiling(record: Record, tally: Tally) -> bool:
    """Whether to do that now. It waits for the surprises to end, so that one compilation takes in all of them."""
    if not exits_matter(record, tally):
        return False
    if _is_forced(record) or tally.has_arrays:
        return True
    if tally.total.exits < 2 or (record.traits.is_loop and not _loses_notably(tally)):
        return False
    return _has_lasted(tally) or tally.quiet > tally.seconds / 8


def wants_another_entry(record: Record, tally: Tally) -> bool:
    """Whether to compile for a frame that fits no entry.

    A stray call of a small function is not worth that, nor is the first pass of a long loop whose next one fits.
    """
    if _is_forced(record) or tally.has_arrays:
        return True
    is_repaid = tally.work_since_miss * LEAST_SAVING > EXIT_COST
    if record.traits.mandate is Mandate.HOOKED and record.traits.is_loop and is_repaid:
        return False
    return record.traits.has_loops or tally.total.exits > 2


def misses_too_often(tally: Tally) -> bool:
    """Whether misses have cost half of what all the gate's entries have done."""
    return tally.total.exits > FIRST_REVIEW and outweighs_work(2 * tally.total.exits, tally.gate_work)


def is_rare(exits: int, work: int) -> bool:
    return exits * EXIT_COST < NOTABLE_LOSS * work


def _has_earned_another_compilation(record: Record, tally: Tally) -> bool:
    saved = costs.seconds_saved(Usage(tally.total.work), tally.is_native)
    return record.traits.mandate is not Mandate.HOOKED or saved > 2 * (
        costs.seconds_to_compile(record, Budget()) if costs.goes_aside(record) else tally.seconds
    )


def has_waited_enough(record: Record, tally: Tally) -> bool:
    """Whether to replace a region that gains. A dear one that seldom exits first has to earn that, or lose as much."""
    cost_of_exits = tally.total.frames * EXIT_COST
    if not was_dear(record.price) or cost_of_exits > LEAST_SAVING * tally.total.work:
        return True
    lost = cost_of_exits * INSTRUCTION_SECONDS + tally.lost_share * tally.age
    return lost > tally.seconds or _has_earned_another_compilation(record, tally)


def deserves_optimising(record: Record, tally: Tally) -> bool:
    """Whether to optimise a draft that has run for a while, which takes about as long again as compiling it did."""
    return _is_forced(record) or (_has_lasted(tally) and _has_earned_another_compilation(record, tally))


def needs_a_pause(record: Record, tally: Tally) -> bool:
    """Whether forced code, which is kept whatever it costs, exits so often that it is to run plainly for a while."""
    if not _is_forced(record):
        return False
    if record.traits.is_loop:
        return tally.total.exits > FORCED_EXITS
    return tally.total.exits > 10 * FORCED_EXITS and costs.seconds_saved(tally.total, is_native=True) < 0


def outweighs_work(exits: int, work: float) -> bool:
    """Whether so many exits at one guard have cost more than a call out on every pass could."""
    return exits * EXIT_COST > work


def is_review_due(exits: int, exits_at_last_review: int) -> bool:
    return exits >= max(FIRST_REVIEW, 2 * exits_at_last_review)


def loses(record: Record, tally: Tally) -> bool:
    """Whether the region is behind plain code, with no hope of better."""
    if _is_forced(record) or tally.recent is None:
        return False
    if tally.has_arrays and not tally.is_native and 2 * tally.breaks > tally.total.exits:
        return tally.age < tally.total.exits * SHORTEST_KERNELS
    return is_behind(tally) and not may_do_better(record, tally)


def is_behind(tally: Tally) -> bool:
    """Whether a review is due, and the exits since the last have cost more than the region has saved."""
    return tally.recent is not None and costs.seconds_saved(tally.recent, tally.is_native) < 0


def clearly_wins(tally: Tally) -> bool:
    """Whether it would, even if all the program's time since it was compiled had been its own."""
    return tally.total.work * INSTRUCTION_SECONDS > CLEAR_GAIN * tally.age


def is_race_due(record: Record, tally: Tally, budget: Budget) -> bool:
    """The hook has its first attempts raced at once. Any other may settle first, and a draft be optimised."""
    if record.traits.mandate is Mandate.HOOKED and not (budget.is_lifted or record.traits.is_retried):
        return tally.is_only and tally.age > WINDOW and tally.quiet > WINDOW
    has_lasted = min(tally.age, tally.quiet) > 2 * tally.seconds
    return tally.is_only and has_lasted and tally.total.work > RACE_WORK


def wins_trial(gain: float | None, margin: float) -> bool:
    """Whether a region that was timed at `gain` times the plain speed is kept. One that could not be timed is."""
    return gain is None or gain >= 1 + margin


def was_dear(seconds: float) -> bool:
    """Whether a region took so long to compile that, once it is given up, its callers are not tried in its place."""
    return seconds > LONG_COMPILATION
