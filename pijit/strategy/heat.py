"""Finds hot code by counting passes, and says how long the rest of it waits."""

from collections.abc import Mapping

from pijit.strategy import costs
from pijit.strategy.constants import (
    BACKED_PASSES,
    C_BURDEN,
    COUNTING_COST,
    FIRST_LOOK,
    FIRST_PASSES,
    INSTRUCTION_SECONDS,
    INSTRUCTIONS_PER_STEP,
    LEAST_WORK,
    LONGEST_GAP,
    LONGEST_OBSERVATION,
    LONGEST_REST,
    MOST_OVERHEAD,
    NAMED_WORK,
    NOTABLE_SHARE,
    RETRY_FACTOR,
    RETRY_SECONDS,
    SAMPLES,
    SAMPLING_PART,
    SHORTEST_GAP,
    SHORTEST_REST,
    SLOW_PASS,
    WINDOW,
)
from pijit.strategy.facts import Budget, Mandate, Outline, Record

_SHORTEST_SPAN = 1e-6  # seconds; a clock may not have moved at all


def _is_urgent(record: Record) -> bool:
    """Whether the user has said that the function is hot, and none of it is compiled yet."""
    return record.traits.mandate is Mandate.NAMED and not record.traits.has_entries


def _least_work(record: Record) -> int:
    return NAMED_WORK if _is_urgent(record) else LEAST_WORK


def _suspects_arrays(record: Record) -> bool:
    return record.traits.near_arrays and not record.observations


def _takes_backing(record: Record) -> bool:
    """Whether its callees and the samples speak for it, as they do until its own work is known.

    It gains nothing to compile a rare caller around a loop that has a gate of its own, nor could all of it be observed.
    """
    is_frequent = record.interval <= LONGEST_OBSERVATION * INSTRUCTION_SECONDS
    is_needed = record.is_needed and not (record.traits.is_loop and record.traits.mandate is Mandate.HOOKED)
    return bool(record.backing or record.traits.sampled) and not record.seen.passes and (is_needed or is_frequent)


def first_passes(record: Record) -> int:
    """Return how many passes to count before the first look at their rate."""
    if _suspects_arrays(record) or record.backing or record.traits.sampled:
        return 1
    return max(1, min(FIRST_PASSES, int(_least_work(record) / costs.work_per_pass(record))))


def measured(record: Record, now: float) -> Record:
    """Return the record with the rate and the share that the passes counted so far give."""
    return with_share(record._replace(interval=max(now - record.span.since, _SHORTEST_SPAN) / record.span.passes))


def with_share(record: Record) -> Record:
    share, sampled = own_share(record), record.traits.sampled * record.own_part
    if _takes_backing(record):
        share = max(share, sampled, sum(record.backing.values()) * record.own_part)
    elif record.seen.passes:
        share = max(share, min(sampled, MOST_OVERHEAD * share))
    return record._replace(share=min(1.0, share))


def own_share(record: Record) -> float:
    """Return the part of the program's time that follows the gate's passes, without what others say of it."""
    if _suspects_arrays(record) and record.interval > SLOW_PASS:
        return 1.0
    plain_interval = max(record.interval - COUNTING_COST * INSTRUCTION_SECONDS, record.interval / 2)
    return min(1.0, costs.work_per_pass(record) * INSTRUCTION_SECONDS / plain_interval) * record.own_part


def saving_share(record: Record) -> float:
    """Return the part of the program's time that compiling the gate would save.

    That goes by how much of its time its instructions explain. The rest is spent in C, which takes longer to call.
    """
    if record.compilations or not record.observations:
        return record.share
    if not (record.seen.passes and record.interval):
        return record.share / MOST_OVERHEAD
    explained = MOST_OVERHEAD * own_share(record)
    return max(0.0, min(record.share, explained - C_BURDEN * max(0.0, record.traits.sampled - explained)))


def _part_of(record: Record, work: float) -> float:
    return min(1.0, work / max(1, record.seen.instructions))


def share_of_callee(record: Record, work: float) -> float:
    """Return the share of a callee that was seen to do so much work."""
    return record.share / record.own_part * _part_of(record, work)


def without_callees(record: Record, outline: Outline) -> Record:
    """Return the record with the share of what the region would do itself, and not lose again in calls out."""
    if not record.seen.instructions:
        return record
    share = record.share / record.own_part
    own_part = _part_of(record, 2 * INSTRUCTIONS_PER_STEP * outline.observed_steps)  # with the benefit of the doubt
    spent_on_calls_out = 0.0 if outline.kernels else outline.call_outs_per_step / INSTRUCTIONS_PER_STEP
    own_part = max(NOTABLE_SHARE, own_part * (1 - spent_on_calls_out))
    return record._replace(share=share * own_part, own_part=own_part)


def is_cold(record: Record) -> bool:
    return record.traits.mandate is Mandate.HOOKED and record.share < NOTABLE_SHARE


def more_passes(record: Record, is_early: bool) -> int:
    """Return how many more passes to count before the gate is judged; 0 if there have been enough."""
    counted = record.span.passes
    if _takes_backing(record):
        return 0 if _is_urgent(record) else max(0, min(BACKED_PASSES, passes_in(record, WINDOW)) - counted)
    if is_cold(record):
        return 0
    work = costs.work_per_pass(record)
    if _suspects_arrays(record) and record.interval > SLOW_PASS:
        work = record.interval / INSTRUCTION_SECONDS
    wanted = _least_work(record) / work
    if record.traits.mandate is Mandate.HOOKED and not is_early:
        wanted = max(wanted, WINDOW / record.interval)
    # A rate that comes from a few passes may be far too high, so the count grows by steps.
    return 0 if counted >= 0.9 * wanted else 1 + int(min(wanted - counted, BACKED_PASSES * counted))


def wait_for_callers(record: Record, callers: int) -> float:
    """Return the seconds for which hot code lets its callers go first, since compiling one of them takes it in.

    Each of those waits for fewer callers, so the outermost that runs often wins.
    """
    return callers * WINDOW * (0.1 if _is_urgent(record) else 1)


def passes_until(record: Record, now: float) -> int:
    """Return the passes after which a gate that waits for its callers looks again; 0 if it has waited enough."""
    left = record.span.until - now
    if left < (record.span.until - record.span.since) / 20:
        return 0
    return passes_in(record, left if record.span.passes else left / 2)  # the first rate comes from few passes


def with_backer(backing: Mapping[int, float], by: int, share: float, is_enough: bool) -> Mapping[int, float]:
    """Add a callee's share to a caller's. One that is enough by itself may include the others, so it is not added."""
    if not is_enough:
        return {**backing, by: share}
    return backing if sum(backing.values()) >= share else {by: share}


def passes_in(record: Record, seconds: float) -> int:
    """Return how many passes take that long, at the gate's last rate."""
    return max(1, int(seconds / record.interval))


def rest(record: Record, age: float) -> float:
    """Return the seconds for which a gate stays shut. The older the hook and the less at stake, the longer."""
    if is_cold(record):
        return min(LONGEST_REST, SHORTEST_REST * 3.0 ** min(record.cold_spells, 5))
    return min(LONGEST_REST, max(SHORTEST_REST, age * min(0.5, SHORTEST_REST / record.share)))


def sampling_gap(budget: Budget, now: float, cost: float) -> float:
    """Return the seconds until the next sample. The last has had this `cost`, with waiting for the GIL."""
    age = budget.plain_age(now)
    is_idle = budget.first_look - now > FIRST_LOOK / 2 and now > FIRST_LOOK / 8  # it looks only for stored code
    gap = min(LONGEST_GAP, max(SHORTEST_GAP, age / SAMPLES * (0.25 if budget.is_lifted else 4 if is_idle else 1)))
    return gap if budget.is_lifted else max(gap, cost / SAMPLING_PART * min(1.0, age / (4 * FIRST_LOOK)))


def retry_time(now: float) -> float:
    """Return when code that has just been given up is tried again, if it is still hot."""
    return RETRY_FACTOR * now + RETRY_SECONDS
