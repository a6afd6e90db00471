"""What a job in a snapshot brings back to its gate."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum

from pijit.platform.light_typing import Any, NamedTuple


class Outcome(Enum):
    PARCEL = "the item and the parcel follow"
    IMPROVED = "the machine code follows"
    STORED = "another process has meanwhile stored an entry"
    REFUSED = "the reason and its subject follow"
    UNSTORABLE = "it can be compiled only in the program's own process; the reason may follow"
    LOST = "it has ended without a word"


Report = Callable[..., None]  # takes the outcome and its details


class Delivery(NamedTuple):
    outcome: Outcome
    seconds: float  # of CPU time, that the job has taken
    details: list[Any]
    region: Callable[[], object]  # gives the one that was to be improved
