"""What can happen to a gate, and to the budget. Events are plain data, so a run of them can be stored and replayed."""

from typing import NamedTuple

from pijit.strategy.facts import Outline, Sighting, Standing, Tally, Traits

# While its code runs plainly.


class Reached(NamedTuple):
    """An idle gate has been passed."""

    traits: Traits


class Passed(NamedTuple):
    """Its countdown has ended."""


class Backed(NamedTuple):
    """A hot gate, whose code it would take in, has offered it its share."""

    by: int
    share: float
    is_enough: bool  # the budget would allow that gate to be compiled
    standing: Standing
    is_needed: bool  # no loop between the two could be compiled by itself


class CallersBacked(NamedTuple):
    """It has offered its own share to so many gates."""

    callers: int


class Observed(NamedTuple):
    """An observation has ended."""

    sighting: Sighting


# While it is compiled.


class Captured(NamedTuple):
    """Its code has been captured."""

    outline: Outline


class Compiled(NamedTuple):
    """It has a new entry."""

    size: int
    needs_trial: bool


# While it has entries.


class Arranged(NamedTuple):
    """Its entries have been put in order, or one has gone."""

    has_entries: bool
    needs_trial: bool


class Timed(NamedTuple):
    """The trial of its first entry has ended."""

    gain: float | None  # plain time over compiled time, if that was measured
    margin: float
    tally: Tally


class Exited(NamedTuple):
    """A region has left its work to CPython."""

    tally: Tally


class Missed(NamedTuple):
    """The frame has fitted none of its entries."""

    tally: Tally


class WentStale(NamedTuple):
    """A region has found the world changed."""

    tally: Tally


class Broke(NamedTuple):
    """That region could not be adapted to the change."""

    tally: Tally


class Proved(NamedTuple):
    """A draft has run for a while."""

    tally: Tally


class Unpaid(NamedTuple):
    """The runs of a region are too short to pay for entering it."""


class Nested(NamedTuple):
    """A region has exited in the midst of another exit."""


# At any time.


class Closed(NamedTuple):
    """It is given up from outside: by a fault, a limit, a reset or the end of its hook."""


class Outdated(NamedTuple):
    """It stands in code that is no longer, or never was, its function's current code."""


GateEvent = (
    Reached
    | Passed
    | Backed
    | CallersBacked
    | Observed
    | Captured
    | Compiled
    | Arranged
    | Timed
    | Exited
    | Missed
    | WentStale
    | Broke
    | Proved
    | Unpaid
    | Nested
    | Closed
    | Outdated
)

# To the budget.


class AccountOpened(NamedTuple):
    """A hook has been installed."""


class Spent(NamedTuple):
    """pijit has worked on code of this standing."""

    seconds: float
    standing: Standing


class Saved(NamedTuple):
    """The hook's regions have saved this much since they were last looked at."""

    seconds: float


BudgetEvent = AccountOpened | Spent | Saved
