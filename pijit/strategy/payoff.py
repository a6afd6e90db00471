"""Judges a captured program by its outline, before any code is generated for it."""

from pijit.strategy import costs, heat
from pijit.strategy.constants import (
    ENTRY_COST,
    EXIT_COST,
    FIRST_LAP,
    INSTRUCTIONS_PER_STEP,
    LARGEST_GUESS,
    LEAST_SAVING,
    NATIVE_SAVING,
)
from pijit.strategy.facts import Mandate, Outline, Record


def _repeats(outline: Outline) -> bool:
    return outline.has_loop or outline.has_units


def price(outline: Outline) -> float:
    return costs.price(outline.operations, outline.kernels if outline.is_native else 0)


def with_outline(record: Record, outline: Outline) -> Record:
    return heat.without_callees(record, outline)._replace(price=price(outline))


def _breaks_too_often(record: Record, outline: Outline) -> bool:
    """Whether operations that are left to CPython were seen to run so often that the rest could not make up for it.

    The observer stops early and counts only some instructions, so this gives the graph the benefit of the doubt.
    """
    weight = costs.work_seen(record.seen) / record.seen.instructions if record.seen.instructions else 1.0
    return outline.observed_breaks * EXIT_COST > ENTRY_COST * outline.observed_operations * weight


def _is_mostly_calls_out(outline: Outline) -> bool:
    """Whether standing the frames for calls out would take more than the rest of the region saves."""
    return outline.call_outs_per_step > INSTRUCTIONS_PER_STEP * NATIVE_SAVING


def pays(record: Record, outline: Outline) -> bool:
    """Whether the program is worth generating."""
    traits = record.traits
    if traits.mandate is Mandate.FORCED:
        least = 2 if traits.is_start else ENTRY_COST // 2
        return bool(outline.kernels) or outline.has_loop or outline.work_before_break >= least
    if traits.is_eager and (outline.kernels or (outline.enters_loops and not outline.has_loop)):
        return True
    if _breaks_too_often(record, outline):
        return False
    if outline.kernels:  # their size is not known until they run, so they are taken to pay until they are timed
        return True
    if _is_mostly_calls_out(outline) or (traits.mandate is Mandate.HOOKED and record.own_part < LEAST_SAVING):
        return False
    if not outline.is_native:
        return outline.bytecode_saving > LEAST_SAVING
    least = ENTRY_COST + outline.assumptions + EXIT_COST * outline.has_break
    return _repeats(outline) or outline.straight_work > least


def gains_little(record: Record, outline: Outline) -> bool:
    """Whether a hooked region leaves a notable part of its time to calls out, or to suspending."""
    return record.traits.mandate is Mandate.HOOKED and (record.own_part < 1 - LEAST_SAVING or outline.suspends)


def needs_feedback(record: Record, outline: Outline) -> bool:
    """Whether to observe after all, where a program was captured from the live values alone."""
    return not is_safe_guess(record, outline) and (pays(record, outline) or not outline.is_settled)


def is_safe_guess(record: Record, outline: Outline) -> bool:
    """Whether a program that was captured without feedback is likely to be the final one, or is the only chance."""
    if outline.kernels:
        return outline.is_complete
    if not (_repeats(outline) or outline.enters_loops):
        return False
    return not record.traits.has_loops or (outline.is_complete and outline.operations < LARGEST_GUESS)


def is_in_doubt(record: Record, outline: Outline) -> bool:
    """Whether to time it against plain code. A native loop needs no plain samples, which may take long."""
    if record.traits.mandate is Mandate.FORCED or not outline.may_be_timed or outline.enters_loops:
        return False
    if _repeats(outline) and outline.in_loop:  # a lap would be one plain pass, but many compiled ones
        return False
    # A kernel that works in place keeps a copy with which to undo that, and so can lose to NumPy.
    return outline.stores_arrays or not (_repeats(outline) and outline.is_native)


def first_lap(record: Record, outline: Outline) -> int:
    """Return the passes after which a region that is not timed at once asks to be; 0 if it never does."""
    may_lose = outline.counts_passes and outline.may_be_timed and not is_in_doubt(record, outline)
    return FIRST_LAP if may_lose else 0
