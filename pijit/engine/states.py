"""The states of a gate, and the orders that the state machine gives."""

from enum import Enum, auto

from pijit.platform.light_typing import NamedTuple
from pijit.reasons import Reason


class State(Enum):
    IDLE = auto()  # it is new or resting, and its next pass starts a count
    COUNTING = auto()  # its share of the time is being measured
    DEFERRING = auto()  # it is hot, and lets its callers go first
    OBSERVING = auto()  # a trace function watches what follows it
    CONFIRMING = auto()  # it counts again, between two observations or after the last
    GUESSING = auto()  # it is being captured from the live values alone
    DUE = auto()  # it is being compiled, or will be at its next pass
    AWAITING = auto()  # a snapshot is compiling it
    ON_TRIAL = auto()  # its newest entry runs under watch: it is timed, or its guards are counted
    RUNNING = auto()  # its entries answer it
    PAUSED = auto()  # its entries are left out for some passes
    RETIRED = auto()  # it is shut for good
    FORWARDING = auto()  # it stands in outdated code, and moves the functions that pass it to the current code

    __hash__ = object.__hash__  # that of `Enum` calls `hash`, which the program may have replaced


class Action(Enum):
    NOTHING = auto()
    COUNT = auto()  # ask again after `passes`
    SHUT = auto()  # for `seconds`
    SHUT_UNTIL_SEEN = auto()  # and after that, until its function is found running
    BACK_CALLERS = auto()  # tell them of its `share`, and answer with `CallersBacked`
    OPEN = auto()  # put the function's gates in the place of this doorstep, and back the first with its `share`
    FORWARD = auto()
    RETIRE = auto()  # for the `reason`, if there is one to report
    FETCH = auto()  # install a stored entry, and answer with `Fetched` or `NotFetched`
    OBSERVE = auto()  # until there have been `passes` instructions without news
    CAPTURE = auto()  # and answer with `Captured`, or with `Abandoned` if it outgrows the `allowance`
    WAIT = auto()  # shut, until the snapshot has delivered
    RECEIVE = auto()  # what it has
    GENERATE = auto()  # and answer with `Compiled`; its first lap has `passes`
    DECLINE = auto()  # retire it, and give gates to what follows its breaks
    TRY = auto()  # start the trial of its first entry
    LAP = auto()  # answer with `Lapped` after `passes`; never, for 0
    RACE = auto()  # time passes of its entry against plain ones, and answer with `Timed`
    RUN = auto()
    ARRANGE = auto()  # answer with `Arranged`
    MEND = auto()  # adapt the region to the changed world, or answer with `Broke`
    OPTIMISE = auto()
    KEEP_DRAFT = auto()
    RECOMPILE = auto()  # ask again after `passes`


class Order(NamedTuple):
    action: Action
    passes: int = 0
    seconds: float = 0.0
    share: float = 0.0
    allowance: int = 0  # the operations of the largest region that the budget allows; 0 for any
    is_enough: bool = False  # the share is, for the budget
    reason: Reason | None = None
    drops_region: bool = False  # that which the event was about
    keeps_running: bool = False  # but only once its successor is there
    is_aside: bool = False  # a snapshot is to do it; a capture is then answered with `Dispatched` or `Lost`
    is_in_doubt: bool = False  # the new region is to be timed against plain code


NOTHING = Order(Action.NOTHING)
NEED_COMPILER = Action.OBSERVE, Action.CAPTURE
NEED_MORE = *NEED_COMPILER, Action.FETCH, Action.RECEIVE  # than is loaded with the gates
