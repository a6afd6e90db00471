"""How far a program may fall behind plain Python, in the hope of a gain.

Nobody knows how long a program will go on, so code is worked on once it has taken about as long as the work would.
"""

from pijit.strategy import costs, heat
from pijit.strategy.constants import (
    ADVANCE,
    ADVANCE_ASIDE,
    EARLY_GATE_SECONDS,
    FIRST_LOOK,
    HORIZON,
    HORIZON_ASIDE,
    INSTALLING_PART,
    LATE_UPKEEP,
    LEAST_SHARE,
    LEAST_STAKE,
    LONG_COMPILATION,
    LONGEST_IMPORT,
    PLEDGED_COMPILATIONS,
    PREPARING_FACTOR,
    PREPARING_SECONDS,
    QUIET_FACTOR,
    RETRY_SECONDS,
    SEARCH_ADVANCE,
    SEARCH_UPKEEP,
    SHORT_PROGRAM,
    UPKEEP,
    UPKEEP_ASIDE,
)
from pijit.strategy.facts import Budget, Mandate, Record


def opened(budget: Budget, now: float) -> Budget:
    """Start a new account, so that a new hook neither pays for what earlier ones lost nor spends what they gained."""
    return budget._replace(opened_at=now, debt=0.0, saved=0.0)


def after_spending(budget: Budget, seconds: float, mandate: Mandate) -> Budget:
    """Charge pijit's own time. What the user has asked for by name has accounts of its own."""
    if mandate is Mandate.HOOKED:
        return budget._replace(debt=budget.debt + seconds)
    if mandate is Mandate.INVITED:
        return budget._replace(invited_seconds=budget.invited_seconds + seconds)
    if mandate is Mandate.NAMED:
        return budget._replace(named_seconds=budget.named_seconds + seconds)
    return budget._replace(forced_seconds=budget.forced_seconds + seconds)


def after_saving(budget: Budget, seconds: float) -> Budget:
    """Credit what the hook's regions have saved. Only a little of it can be put by."""
    return budget._replace(debt=max(-2 * ADVANCE, budget.debt - seconds), saved=budget.saved + seconds)


def after_copying(budget: Budget, seconds: float) -> Budget:
    """Charge a snapshot. Its pages are copied while the program runs, where no clock of ours sees it."""
    return budget._replace(debt=budget.debt + seconds, is_busy=True)


def after_quiet_run(budget: Budget, seconds: float) -> Budget:
    """Note that the same program has run for so long before, and has found nothing more to compile."""
    return budget._replace(first_look=max(FIRST_LOOK, min(RETRY_SECONDS, QUIET_FACTOR * seconds)))


def too_early_by(budget: Budget, now: float) -> float:
    """Return the seconds until the program has run for long enough to be worked on at all."""
    return 0.0 if budget.is_loaded or budget.is_lifted else max(0.0, budget.first_look - now)


def _stake(record: Record, budget: Budget, now: float) -> float:
    """Return the seconds that the gate's code has taken, for all that is known, with a bonus where compiling pays."""
    return record.share * budget.plain_age(now)


def _repays_installing(record: Record, budget: Budget, now: float) -> bool:
    return _stake(record, budget, now) >= LEAST_STAKE + INSTALLING_PART * record.price


def _is_pledged(record: Record) -> bool:
    return 0 < record.compilations < PLEDGED_COMPILATIONS


def is_asked_and_large(record: Record) -> bool:
    """Whether the user has asked for it, but its price is more than is advanced to any program."""
    return record.traits.mandate in (Mandate.NAMED, Mandate.INVITED) and record.price > ADVANCE


def _left_for_asked(record: Record, budget: Budget, now: float) -> float:
    return _stake(record, budget, now) - budget.named_seconds - budget.invited_seconds


def _is_free(record: Record) -> bool:
    is_asked_for = record.traits.mandate in (Mandate.FORCED, Mandate.NAMED)
    most = ADVANCE if costs.goes_aside(record) else LONG_COMPILATION
    is_cheap = record.traits.mandate is Mandate.INVITED or record.price < most
    return is_asked_for or (_is_pledged(record) and is_cheap)


def _late_advance(age: float) -> float:
    """Return what is advanced by degrees to a program that has turned out not to be short."""
    return min(ADVANCE, LATE_UPKEEP * max(0.0, age - SHORT_PROGRAM))


def _credit(budget: Budget, share: float, now: float, is_aside: bool) -> float:
    """In the background most of the debt is for finding hot code, which goes on whatever this gate's share is."""
    saved, age = max(0.0, budget.saved), now - budget.opened_at
    if is_aside:
        return ADVANCE_ASIDE * share + UPKEEP_ASIDE * age + _late_advance(age) + saved
    return (ADVANCE + UPKEEP * (age + saved)) * share + saved


def is_held_up(record: Record, budget: Budget) -> bool:
    return budget.is_busy and costs.goes_aside(record)


def affords(record: Record, budget: Budget, now: float) -> bool:
    """Whether to observe or capture the gate now."""
    stake, is_aside = _stake(record, budget, now), costs.goes_aside(record)
    if is_held_up(record, budget):
        return False
    if is_asked_and_large(record) and not budget.is_lifted:
        return record.price <= _left_for_asked(record, budget, now)
    if _is_free(record):
        return True
    if budget.is_lifted:
        has_patience = budget.debt <= PREPARING_SECONDS + PREPARING_FACTOR * (now - budget.opened_at)
        return has_patience and _repays_installing(record, budget, now) and record.share >= LEAST_SHARE
    if record.traits.mandate is Mandate.INVITED:
        return budget.invited_seconds <= now + ADVANCE
    if too_early_by(budget, now):
        return False
    owed = max(0.0, budget.debt) + costs.seconds_to_compile(record, budget)
    has_credit = _is_pledged(record) or budget.debt <= _credit(budget, record.share, now, is_aside)
    if is_aside:
        ahead = HORIZON_ASIDE * budget.plain_age(now) - costs.job_seconds(record)
        is_begun = record.observations > 0 and not record.compilations
        share = heat.saving_share(record)  # a small one is the less sure, so its cost counts up to twice
        return (has_credit or is_begun) and owed * (2 - share) <= share * ahead and 2 * record.price <= stake
    horizon = 1 if record.price > LONG_COMPILATION else HORIZON  # a large region seldom saves most of its time
    return has_credit and owed <= horizon * stake and record.price <= stake


def is_on_account(record: Record, budget: Budget) -> bool:
    """Whether the size of the gate's region is the program's to pay for."""
    return record.traits.mandate is Mandate.HOOKED and not (budget.is_lifted or costs.goes_aside(record))


def allowance(record: Record, budget: Budget, now: float) -> int:
    """Return the operations beyond which a region is too dear as yet, so that work on it can stop; 0 if any will do."""
    if record.traits.mandate in (Mandate.NAMED, Mandate.INVITED) and not budget.is_lifted:
        return costs.operations_for(max(ADVANCE, _left_for_asked(record, budget, now)))
    if not is_on_account(record, budget):
        return 0
    return costs.operations_for(max(LONG_COMPILATION, _stake(record, budget, now)))


def affords_price(record: Record, budget: Budget, now: float) -> bool:
    """Whether to go on from a capture that has shown the gate's price. What it has cost so far is gone either way."""
    if is_asked_and_large(record):
        return affords(record, budget, now)
    if budget.is_lifted and record.traits.mandate is Mandate.HOOKED:
        return _is_pledged(record) or _repays_installing(record, budget, now)
    return not is_on_account(record, budget) or _is_pledged(record) or record.price <= _stake(record, budget, now)


def search_delay(budget: Budget, now: float) -> float:
    """Return the seconds until there is credit to look for more hot code. Savings may bring it sooner."""
    if budget.is_lifted or budget.is_loaded:
        return 0.0
    age = now - budget.opened_at
    credit = SEARCH_ADVANCE + SEARCH_UPKEEP * age + _late_advance(age) + max(0.0, budget.saved)
    return max(0.0, budget.debt - credit) / SEARCH_UPKEEP


def affords_arming(budget: Budget, now: float, is_importing: bool) -> bool:
    """Whether to arm what samples have found hot. That starts a little before it could be worked on."""
    if is_importing and now < LONGEST_IMPORT:
        return False
    has_credit = budget.debt <= _credit(budget, 1.0, now, is_aside=not budget.is_loaded) and not search_delay(
        budget, now
    )
    return budget.is_lifted or (too_early_by(budget, now) < FIRST_LOOK / 8 and has_credit)


def affords_module(budget: Budget, now: float) -> bool:
    """Whether to arm the loops of one more module, as a large library is imported. Else samples have to find them."""
    return budget.is_lifted or budget.debt < EARLY_GATE_SECONDS + _credit(budget, 0.0, now, True) / 2


def affords_gates(depth: int, budget: Budget, now: float) -> bool:
    """Whether to put gates into the loops of a function with `depth` callers, which takes a millisecond or so.

    A program that ends soon cannot repay that. But a loop that is entered only once, and so must not be missed, tends
    to be near the top.
    """
    return not too_early_by(budget, now) or budget.debt * min(depth, 3) < EARLY_GATE_SECONDS
