"""Decides where a program is cut into regions that are compiled apart."""

from pijit.strategy.constants import CUT, EXIT_COST, LARGE_PROGRAM, SMALL_PROGRAM


def is_worth_a_region(work_per_call: float, nodes: int) -> bool:
    """Whether to leave a callee out of a program of that size.

    The more a call does, the less it matters that it is a call out. The larger the program, the dearer a surprise.
    """
    return nodes > LARGE_PROGRAM or (nodes > SMALL_PROGRAM and work_per_call * nodes > CUT)


def may_run_plainly(work_per_call: float) -> bool:
    """Whether a callee that keeps exiting, and that has no gates, is better left to CPython from its start."""
    return work_per_call < EXIT_COST
