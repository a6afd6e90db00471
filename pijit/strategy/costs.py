"""The cost model: what plain code takes, what compiled code saves, and what compiling costs."""

from pijit.strategy.constants import (
    ARRAY_CALL_WORK,
    BYTECODE_SAVING,
    CALLEE_WORK,
    COMPILING_SECONDS,
    ELEMENTS_PER_INSTRUCTION,
    EXIT_COST,
    INSTRUCTION_SECONDS,
    JOB_BURDEN,
    JOB_SECONDS,
    KERNEL_SECONDS,
    LOADING_SECONDS,
    MEGABYTE_SECONDS,
    MOST_LOST_JOBS,
    NATIVE_SAVING,
    OPERATION_SECONDS,
    PLEDGED_COMPILATIONS,
    SNAPSHOT_SECONDS,
    WATCHING_SECONDS,
    WORKING_SET,
)
from pijit.strategy.facts import Budget, Record, Sighting, Usage


def work_seen(sighting: Sighting) -> float:
    """Return the work that an observation saw, that of NumPy included."""
    arrays = sighting.array_calls * ARRAY_CALL_WORK + sighting.array_elements / ELEMENTS_PER_INSTRUCTION
    return sighting.instructions + arrays


def is_bulk(sighting: Sighting) -> bool:
    """Whether more time went into the elements of arrays than into all else."""
    return 2 * sighting.array_elements / ELEMENTS_PER_INSTRUCTION > work_seen(sighting)


def work_per_pass(record: Record) -> float:
    """Return the work that follows one pass of a gate: as observed, or else as guessed from the bytecode."""
    if record.seen.passes:
        return max(1.0, work_seen(record.seen) / record.seen.passes)
    guess = record.traits.instructions + record.traits.calls * CALLEE_WORK
    return max(guess, work_seen(record.seen) / max(1, record.observations))


def seconds_saved(usage: Usage, is_native: bool) -> float:
    """Return what a region has saved, less what its exits have cost. Its resumed callees gain at least a little."""
    work = usage.work + usage.resumed_seconds / INSTRUCTION_SECONDS * (1 - NATIVE_SAVING)
    return (work * (NATIVE_SAVING if is_native else BYTECODE_SAVING) - usage.frames * EXIT_COST) * INSTRUCTION_SECONDS


def price(operations: int, kernels: int) -> float:
    """Return what compiling takes, beyond the time for a small region. A large one is seldom right the first time."""
    each_time = max(0.0, operations * OPERATION_SECONDS - COMPILING_SECONDS)
    return PLEDGED_COMPILATIONS * each_time + kernels * KERNEL_SECONDS


def operations_for(seconds: float) -> int:
    """Return the size of a region of that price."""
    return int((seconds / PLEDGED_COMPILATIONS + COMPILING_SECONDS) / OPERATION_SECONDS)


def snapshot_seconds(megabytes: float) -> float:
    return SNAPSHOT_SECONDS + min(megabytes, WORKING_SET) * MEGABYTE_SECONDS


def goes_aside(record: Record) -> bool:
    """Whether a snapshot compiles the gate, while the program runs on."""
    return record.traits.snapshot_seconds > 0 and record.lost_jobs < MOST_LOST_JOBS


def job_seconds(record: Record) -> float:
    """Return how long the program will have to wait for snapshots, until the gate has a region that lasts."""
    return JOB_SECONDS + record.price


def seconds_to_compile(record: Record, budget: Budget) -> float:
    """Return what compiling a gate is expected to cost the program."""
    if goes_aside(record):
        return WATCHING_SECONDS + record.traits.snapshot_seconds + JOB_BURDEN * job_seconds(record)
    return (0.0 if budget.is_loaded else LOADING_SECONDS) + COMPILING_SECONDS + record.price


def seconds_credited(usage: Usage, is_native: bool, gain: float | None = None) -> float:
    """Return what the budget may count on of that. Work that goes into tables and text saves half as much.

    A `gain` that has been measured may show that it saves even less.
    """
    part = 0.5 if gain is None else min(0.5, 1 - 1 / max(1.0, gain))
    return seconds_saved(Usage(int(usage.work * part), frames=usage.frames // 2), is_native)
