"""What the strategies know of each gate and each region."""

import collections
from enum import Enum
from functools import cached_property
from typing import Any

from pijit.runtime.gate import Gate
from pijit.strategy import budget


class Step(Enum):
    WAIT = "wait"
    GUESS = "guess"  # compile from the live values alone, if that looks safe; else observe
    GLANCE = "glance"  # observe briefly, since most code can be retired on that alone
    RETIRE = "retire"
    OBSERVE = "observe"
    COMPILE = "compile"


class History:
    """Of one gate. The hook makes thousands, so all starts out as the class's."""

    eager = False  # compile without waiting for evidence
    passes = 0  # that the current countdown lasts

    # The current measurement.
    since: float | None = None
    counted = 0  # passes
    rate: float | None = None  # passes in a second, once it is over
    work_per_pass = 0.0
    suspects_arrays = False  # all the time between passes is taken for the gate's own

    cold_spells = 0  # the times that it was found to have next to nothing to do
    share = 0.0  # of the program's time
    backers: dict[int, float] | None = None  # the shares of hot code that it calls
    promoted = False  # for their sake
    is_outer = False  # they run in a loop that can be compiled without it
    deferred_at = 0.0

    guessed = False  # or glanced
    observations = 0
    observer: Any = None  # the latest
    functions = 0  # the most that one observation saw
    last_news = 0  # the observation that brought it
    seen_work = seen_passes = 0
    taken_in = 0  # observations
    is_confirmed: bool | None = None  # its share; False while that is being measured
    has_rested = False  # since then
    near_arrays = False  # its frame may work on large ones

    compilations = 0
    repeats = 0  # compilations for the sake of exits that gave the same code again
    pauses = 0
    replaced_size = -1
    due = False  # an exit has asked for a new entry
    review: Any = None  # of the newest entry

    @cached_property
    def misses(self) -> collections.Counter[str]:
        """By the origin that had changed; "" stands for the variables."""
        return collections.Counter()


class Account:
    """Of one region."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds  # that compiling it took
        self.born = self.surprised_at = budget.plain_clock()
        self.has_arrays = False
        self.is_in_doubt = False  # it is yet to be timed against plain code
        self.credit = 0.0  # seconds spent in resumed callees, which only run compiled because of it
        self.exits = self.frames = 0  # and the frames that they restored
        self.surprises = 0  # exits since which compiling again would give something else
        self.reviewed = 0, 0, 0.0, 0  # exits, work, credit and frames at the last review


def count_down(gate: Gate, passes: int) -> None:
    gate.history.passes = passes
    gate.count_down(passes, gate.routine.land)
