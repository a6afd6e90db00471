"""How far a program may fall behind plain Python, in the hope of a gain.

Nobody knows how long a program will go on, so code is worked on once it has taken about as long as the work would.
"""

from pijit.strategy import costs
from pijit.strategy.constants import (
    ADVANCE,
    EARLY_GATE_SECONDS,
    HORIZON,
    LOADING_SECONDS,
    LONG_COMPILATION,
    PLEDGED_COMPILATIONS,
    UPKEEP,
)
from pijit.strategy.facts import Budget, Mandate, Record


def opened(budget: Budget, now: float) -> Budget:
    """Start a new account, so that a new hook neither pays for what earlier ones lost nor spends what they gained."""
    return budget._replace(opened_at=now, debt=0.0, saved=0.0)


def after_spending(budget: Budget, seconds: float, mandate: Mandate) -> Budget:
    """Charge pijit's own time. What the user has asked for by name is not charged."""
    if mandate is Mandate.HOOKED:
        return budget._replace(debt=budget.debt + seconds)
    if mandate is Mandate.INVITED:
        return budget._replace(invited_seconds=budget.invited_seconds + seconds)
    return budget


def after_saving(budget: Budget, seconds: float) -> Budget:
    """Credit what the hook's regions have saved. Only a little of it can be put by."""
    return budget._replace(debt=max(-2 * ADVANCE, budget.debt - seconds), saved=budget.saved + seconds)


def too_early_by(budget: Budget, now: float) -> float:
    """Return the seconds until the program has run for as long as loading the compiler takes."""
    return 0.0 if budget.is_loaded else max(0.0, LOADING_SECONDS - now)


def _stake(record: Record, budget: Budget, now: float) -> float:
    """Return the seconds that the gate's code has taken, for all that is known, with a bonus where compiling pays."""
    return record.share * (now - budget.opened_at + max(0.0, budget.saved))


def _is_pledged(record: Record) -> bool:
    return 0 < record.compilations < PLEDGED_COMPILATIONS


def _is_free(record: Record) -> bool:
    is_asked_for = record.traits.mandate in (Mandate.FORCED, Mandate.NAMED)
    is_cheap = record.traits.mandate is Mandate.INVITED or record.price < LONG_COMPILATION
    return is_asked_for or (_is_pledged(record) and is_cheap)


def affords(record: Record, budget: Budget, now: float) -> bool:
    """Whether to observe or capture the gate now."""
    if _is_free(record):
        return True
    if record.traits.mandate is Mandate.INVITED:
        return budget.invited_seconds <= now + ADVANCE
    stake = _stake(record, budget, now)
    horizon = 1 if record.price > LONG_COMPILATION else HORIZON  # a large region seldom saves most of its time
    may_repay = max(0.0, budget.debt) + costs.seconds_to_compile(record, budget) <= horizon * stake
    credit = ADVANCE * record.share + UPKEEP * stake + max(0.0, budget.saved)
    has_credit = _is_pledged(record) or budget.debt <= credit
    return may_repay and has_credit and record.price <= stake and not too_early_by(budget, now)


def allowance(record: Record, budget: Budget, now: float) -> int:
    """Return the operations beyond which a region is too dear as yet, so that work on it can stop; 0 if any will do."""
    if record.traits.mandate is not Mandate.HOOKED:
        return 0
    return costs.operations_for(max(LONG_COMPILATION, _stake(record, budget, now)))


def affords_price(record: Record, budget: Budget, now: float) -> bool:
    """Whether to go on from a capture that has shown the gate's price. What it has cost so far is gone either way."""
    is_on_account = record.traits.mandate is Mandate.HOOKED and not _is_pledged(record)
    return not is_on_account or record.price <= _stake(record, budget, now)


def affords_gates(depth: int, budget: Budget, now: float) -> bool:
    """Whether to put gates into the loops of a function with `depth` armed callers, which takes a millisecond or so.

    A program that ends soon cannot repay that. But a loop that is entered only once, and so must not be missed, tends
    to be near the top.
    """
    return not too_early_by(budget, now) or budget.debt * min(depth, 3) < EARLY_GATE_SECONDS
