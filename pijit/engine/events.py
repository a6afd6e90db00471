"""What can happen to a gate, and to the budget. Events are plain data, so a run of them can be stored and replayed."""

from pijit.platform.light_typing import NamedTuple
from pijit.strategy.facts import Mandate, Outline, Past, Sighting, Tally, Traits

# Making a named tuple takes far longer than making a subclass of one, and every program loads these.


class _Bare(NamedTuple):
    pass


class _OfRegion(NamedTuple):
    tally: Tally


# While its code runs plainly.


class Reached(NamedTuple):
    """An idle gate has been passed."""

    traits: Traits


class Passed(_Bare):
    """Its countdown has ended."""


class Backed(NamedTuple):
    """A hot gate, whose code it would take in, has offered it its share."""

    by: int
    share: float
    is_enough: bool  # the budget would allow that gate to be compiled
    mandate: Mandate
    is_needed: bool  # no loop between the two could be compiled by itself


class CallersBacked(NamedTuple):
    """It has offered its own share to so many gates."""

    callers: int
    is_covered: bool = False  # it runs only because a region has exited, and that will be compiled again
    price_nearby: float = 0.0  # that has been found at another gate of the same nest of loops


class Observed(NamedTuple):
    """An observation has ended."""

    sighting: Sighting


# While it is compiled.


class Captured(NamedTuple):
    """Its code has been captured."""

    outline: Outline


class Abandoned(NamedTuple):
    """Capture has outgrown its allowance."""

    operations: int


class Dispatched(NamedTuple):
    """A snapshot has started to compile it."""

    has_entries: bool


class Lost(NamedTuple):
    """No snapshot could be taken, or nothing has come of it."""

    has_entries: bool
    is_for_good: bool = False


class Fetched(NamedTuple):
    """A parcel fits its frame: one from the store, or from a snapshot."""

    outline: Outline
    past: Past
    pays: bool


class NotFetched(_Bare):
    """None of its stored entries fits, at least for now."""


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


class Exited(_OfRegion):
    """A region has left its work to CPython."""


class Missed(_OfRegion):
    """The frame has fitted none of its entries."""


class WentStale(_OfRegion):
    """A region has found the world changed."""


class Broke(_OfRegion):
    """That region could not be adapted to the change."""


class Proved(_OfRegion):
    """A draft has run for a while."""


class Lapped(_OfRegion):
    """A region that may lose to plain code has made the passes that it was given."""


class Unpaid(_Bare):
    """The runs of a region are too short to pay for entering it."""


class Nested(_Bare):
    """A region has exited in the midst of another exit."""


# At any time.


class Closed(_Bare):
    """It is given up from outside: by a fault, a limit, a reset or the end of its hook."""


class Outdated(_Bare):
    """It stands in code that is no longer, or never was, its function's current code."""


GateEvent = (
    Reached
    | Passed
    | Backed
    | CallersBacked
    | Observed
    | Captured
    | Abandoned
    | Dispatched
    | Lost
    | Fetched
    | NotFetched
    | Compiled
    | Arranged
    | Timed
    | Exited
    | Missed
    | WentStale
    | Broke
    | Proved
    | Lapped
    | Unpaid
    | Nested
    | Closed
    | Outdated
)

# To the budget.


class AccountOpened(_Bare):
    """A hook has been installed."""


class Spent(NamedTuple):
    """pijit has worked on code with this mandate."""

    seconds: float
    mandate: Mandate


class Saved(NamedTuple):
    """The hook's regions have saved this much since they were last looked at."""

    seconds: float


class Copied(NamedTuple):
    """A snapshot has been taken, which will cost the program so much."""

    seconds: float


class WasQuiet(NamedTuple):
    """The program's last run has lasted so long, and has found nothing more to compile."""

    seconds: float


class Collected(NamedTuple):
    """A test suite has been imported, and so many functions are to share its ration."""

    functions: int


class Freed(_Bare):
    """It has ended."""


class Lifted(_Bare):
    """The user has asked for all that pays to be compiled and stored, however long that takes."""


BudgetEvent = AccountOpened | Spent | Saved | Copied | WasQuiet | Collected | Freed | Lifted
