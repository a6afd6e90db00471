"""The ticket that a region leaves at its gate when it exits.

Native code builds it, so it is a plain tuple, and so is each of its records. These are the names of their parts.
"""

from collections.abc import Callable

from pijit.platform.light_typing import Any, Final, Protocol
from pijit.runtime.resuming import Resumption

REGION: Final = 0
RECORDS: Final = 1  # one for each unit that exited
DOOMED: Final = 2  # the objects whose release is due
ERROR: Final = 3  # that an operation has raised
KEPT: Final = 4  # what a call out leaves to the landing: blocks of frames, and the two marks below
HELD_SIGNALS: Final = 5  # whether the region has lowered the flag of waiting signals

OWN_VARIABLES: Final = None  # a callee has changed those of the region's own frame, which are in place
PAUSED_TRACING: Final = True  # so that a tracer that a callee has started does not see the landing

INNERMOST: Final = 0  # the order of the records
OUTERMOST: Final = -1

EXIT_NUMBER: Final = 0  # below zero if the region has not started; see `recipes.py`
CULPRIT: Final = 1  # the value that failed a guard
FIRST_VALUE: Final = 2  # of those that the exit delivers

ExitRecord = tuple[Any, ...]


class Leaver(Protocol):
    """What a region is to the gate at which it leaves a ticket."""

    on_exit: "OnExit"


Ticket = tuple[
    Leaver, list[ExitRecord], list[object] | None, BaseException | None, list[bytes | bool | None] | None, bool
]
OnExit = Callable[[Ticket, int, bool], Resumption]  # given the frame, and whether it may learn from the exit
