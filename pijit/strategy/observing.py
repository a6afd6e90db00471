"""Decides how long hot code is observed before it is compiled, and whether it is worth compiling at all."""

from pijit.strategy import costs, heat
from pijit.strategy.constants import (
    ENTRY_COST,
    EXIT_COST,
    FIRST_PATIENCE,
    INSTRUCTION_SECONDS,
    LITTLE_NEWS,
    LONGEST_OBSERVATION,
    MANY_FUNCTIONS,
    MOST_OBSERVATIONS,
    OBSERVATION_GAP,
    OPERATIONS_PER_SITE,
    PATIENCE,
    UPSET_RATES,
    WINDOW,
)
from pijit.strategy.facts import Mandate, Record, Sighting


def patience(record: Record) -> int:
    """Return the instructions without news after which the next observation ends.

    The first should last for a whole pass, since all that comes after a long inner loop would be left to exits.
    """
    if record.observations or record.traits.mandate is not Mandate.HOOKED:
        return PATIENCE
    one_pass = int(record.interval * record.share / INSTRUCTION_SECONDS)
    least = PATIENCE if record.traits.is_loop else FIRST_PATIENCE
    return max(least, one_pass) if one_pass < LONGEST_OBSERVATION and not record.traits.near_arrays else least


def is_full_of_breaks(sighting: Sighting) -> bool:
    """Whether going round the calls that are left to CPython would cost more than all the rest takes."""
    return sighting.opaque_calls > 2 and sighting.opaque_calls * EXIT_COST > costs.work_seen(sighting)


def looks_hopeless(record: Record, sighting: Sighting) -> bool:
    """Whether what ran was too short to gain, or too full of calls that are left to CPython.

    The record has the sighting already. Code with calls may have taken a short way, as a recursion does at its leaves.
    """
    is_straight = record.seen.instructions > 0 and not record.traits.has_loops
    is_known = is_straight and (has_seen_enough(record) or not record.traits.calls)
    is_tiny = is_known and costs.work_seen(record.seen) < ENTRY_COST * record.observations
    return not record.traits.is_eager and (is_tiny or is_full_of_breaks(sighting))


def _has_seen_little(record: Record, seen: Sighting) -> bool:
    """Whether its passes were so short that it may be a dispatcher, of which they have shown a few of many ways."""
    may_dispatch = record.traits.mandate is Mandate.HOOKED and record.traits.calls > 0 and not seen.array_calls
    return may_dispatch and seen.passes > 0 and seen.instructions < PATIENCE


def after_sighting(record: Record, sighting: Sighting) -> Record:
    """Add an observation to the record, and work out how many are needed."""
    count, functions = record.observations + 1, max(record.seen.functions, sighting.functions)
    passes = sighting.passes or bool(record.seen.passes)  # once it is known, a pass that was cut short counts as one
    earlier = record.seen if record.seen.passes or not passes else Sighting()
    seen = Sighting(*map(sum, zip(earlier, sighting._replace(passes=passes))))._replace(functions=functions)
    if costs.is_bulk(sighting):  # its passes are few and slow, and one shows the types of its arrays
        wanted = count
    elif functions >= MANY_FUNCTIONS and record.traits.mandate is Mandate.HOOKED:
        wanted = count + MANY_FUNCTIONS if sighting.news or count == 1 else record.wanted_observations
    else:
        wanted = count + (sighting.news > LITTLE_NEWS * count or _has_seen_little(record, seen))
    # Two operations fuse, at a guess. The hook also reckons with loops that are unrolled, and with other shapes.
    kernels = sighting.array_sites // (1 if record.traits.mandate is Mandate.HOOKED else 2)
    price = max(record.price, costs.price(OPERATIONS_PER_SITE * sighting.sites, kernels))
    return record._replace(
        seen=seen, observations=count, wanted_observations=min(wanted, MOST_OBSERVATIONS), price=price
    )


def has_seen_enough(record: Record) -> bool:
    return record.observations >= record.wanted_observations


def must_confirm(record: Record) -> bool:
    """Whether the gate's share is measured again between observations. One guessed from bytecode is often too large."""
    return record.traits.mandate is Mandate.HOOKED and bool(record.interval)


def is_rate_reliable(record: Record) -> bool:
    """Whether to act on the rate that follows an observation."""
    return has_seen_enough(record) or record.observations > UPSET_RATES


def is_rate_settled(record: Record) -> bool:
    """Whether a reliable one is known, so that further observations need not wait for another."""
    return record.observations > UPSET_RATES + 1


def passes_between(record: Record) -> int:
    """Return the passes from one observation to the next. They are spread out, to see more of a program's phases."""
    if must_confirm(record):
        return heat.passes_in(record, OBSERVATION_GAP if is_rate_settled(record) else WINDOW)
    return int(PATIENCE / 2 * record.observations**2 / costs.work_per_pass(record))
