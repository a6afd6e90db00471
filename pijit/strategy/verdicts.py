"""Judges a region by its exits: whether to compile it again, optimise it, or give it up."""

from typing import Any

from pijit.runtime.gate import Gate
from pijit.strategy import budget
from pijit.strategy.budget import EXIT_COST, INSTRUCTION_SECONDS

MOST_COMPILATIONS = 14  # at one gate
MOST_FORCED_COMPILATIONS = 6
LONG_COMPILATION = 0.6  # seconds
_MOST_REPEATS = 2
_PAUSE_AFTER = 300
_SHORTEST_KERNELS = 1e-3  # seconds between exits, below which the kernels of bytecode cannot repay them


def most_compilations(gate: Gate) -> int:
    return MOST_FORCED_COMPILATIONS if gate.routine.options.force else MOST_COMPILATIONS


def may_do_better(gate: Gate, region: Any) -> bool:
    history = gate.history
    has_hope = history.compilations < most_compilations(gate) and history.repeats < _MOST_REPEATS
    return bool(region.account.surprises) and has_hope


def exits_matter(gate: Gate, region: Any) -> bool:
    """Whether to compile again for the sake of the exits so far, sooner or later."""
    account = region.account
    is_cheap = account.seconds < LONG_COMPILATION or gate.routine.options.force
    return may_do_better(gate, region) and (is_cheap or _loses_noticeably(region))


def _loses_noticeably(region: Any) -> bool:
    return 200 * region.account.frames * EXIT_COST > region.work


def wants_recompiling(gate: Gate, region: Any) -> bool:
    account = region.account
    if not exits_matter(gate, region):
        return False
    if gate.routine.options.force or account.has_arrays:
        return True
    if account.exits < 2 or (gate.pc in gate.routine.listing.loops and not _loses_noticeably(region)):
        return False
    age, quiet = (budget.plain_clock() - moment for moment in (account.born, account.surprised_at))
    if age > account.seconds / 2:
        return True
    is_learning = account.seconds > LONG_COMPILATION and quiet < account.seconds / 8  # one compilation takes in all
    return not is_learning and account.frames * EXIT_COST * INSTRUCTION_SECONDS > account.seconds / 100


def deserves_optimising(gate: Gate, region: Any) -> bool:
    """Of a draft that has run for a while. Optimising takes about as long again as compiling it did."""
    routine, account = gate.routine, region.account
    has_lasted = budget.plain_clock() - account.born > account.seconds / 2
    has_earned = routine.is_invited or region.work * INSTRUCTION_SECONDS > account.seconds
    return routine.options.force or (has_lasted and has_earned)


def needs_a_pause(gate: Gate, region: Any) -> bool:
    """Forced code is kept whatever it costs, but code that keeps exiting runs plainly for a while."""
    if not gate.routine.options.force:
        return False
    account = region.account
    if gate.pc in gate.routine.listing.loops:
        return account.exits > _PAUSE_AFTER
    return account.exits > 10 * _PAUSE_AFTER and region.work < account.frames * EXIT_COST


def loses(gate: Gate, region: Any) -> bool:
    """Whether the exits since the last review have cost more than the region has saved."""
    account = region.account
    exits, work, credit, restored = account.reviewed
    if gate.routine.options.force or account.exits < max(64, 2 * exits):
        return False
    account.reviewed = account.exits, region.work, account.credit, account.frames
    planned = sum(exit.count for exit in region.exits if exit.planned)
    if account.has_arrays and not region.is_native and 2 * planned > account.exits:  # its kernels count no work
        return budget.plain_clock() - account.born < account.exits * _SHORTEST_KERNELS
    saved = (region.work - work) * (0.9 if region.is_native else 0.25)
    saved += (account.credit - credit) / INSTRUCTION_SECONDS / 20
    return saved < (account.frames - restored) * EXIT_COST and not may_do_better(gate, region)
