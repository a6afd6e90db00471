"""Bounds the compiling of a test suite, whose code is forced, and spends it on the code that runs most.

Each compilation is earned by running plainly. The work that takes rises steeply as the ration is used up.
"""

from pijit.strategy import costs
from pijit.strategy.constants import (
    COMPILING_SECONDS,
    FIRST_PAUSE,
    FIRST_RATIONED_WORK,
    LAST_RATIONED_WORK,
    RATION,
    RATION_FACTOR,
    TRIED_WORK,
)
from pijit.strategy.facts import Budget, Record, Tally

NEVER = float("inf")  # as the least work, for code that has had its turn in a like run


def _seconds_allowed(budget: Budget, now: float) -> float:
    return RATION + RATION_FACTOR * (now - budget.opened_at)


def _work_asked(part_used: float) -> float:
    return float(FIRST_RATIONED_WORK * (LAST_RATIONED_WORK / FIRST_RATIONED_WORK) ** min(1.0, part_used))


def most_work_asked(budget: Budget) -> float:
    """Return what no code that is still plain has done, so that asking it of that code again compiles nothing."""
    return _work_asked(budget.forced_seconds / RATION)


def passes_owed(record: Record, budget: Budget, now: float) -> int:
    """Return how many more passes the gate has to run plainly before it is compiled, or asks again."""
    least, counted, allowed = record.traits.least_work or 0.0, record.span.passes, _seconds_allowed(budget, now)
    if budget.functions is None:  # what runs in imports would use up the ration before any test
        return max(1, counted)
    if least == NEVER or budget.forced_seconds + record.price > allowed:
        return max(FIRST_PAUSE, counted)
    if record.traits.is_stored and not record.compilations:  # what it had does not fit, so something has changed
        least = 0.0
    used = budget.forced_seconds / allowed
    is_ample = used < 1 / 2 and 0 < budget.functions * COMPILING_SECONDS < RATION  # there is enough for all
    asked = max(least, 0.0 if is_ample else _work_asked(used))
    wanted = asked * (1 + record.price / COMPILING_SECONDS) * 2**record.compilations
    passes = int(wanted / costs.work_per_pass(record))
    return passes - counted if counted < 0.75 * passes else 0  # more is asked all the time, and asking takes time too


def has_been_tried(tally: Tally) -> bool:
    """Whether a region has run enough for a test. It is a draft that is never optimised, and may well be slow."""
    return tally.total.work >= TRIED_WORK


def is_spent(record: Record) -> bool:
    """Whether a gate that is never to be compiled has nothing to wait for in the store either."""
    has_hope = record.traits.is_stored or record.compilations
    return record.traits.least_work == NEVER and (not has_hope or record.span.passes > TRIED_WORK / FIRST_PAUSE)


def allowance(record: Record, budget: Budget, now: float) -> int:
    """Return the operations of the largest region: one that takes a small part of what is left, or has been earned."""
    left = _seconds_allowed(budget, now) - budget.forced_seconds
    return costs.operations_for(max(left / 4, 2 * record.price))
