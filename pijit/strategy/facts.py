"""The values from which the strategy decides. They are plain data, and hold nothing of the program."""

from collections.abc import Mapping
from enum import Enum

from pijit.platform.light_typing import NamedTuple
from pijit.strategy.constants import FIRST_LOOK


class Mandate(Enum):
    """Who has asked for a piece of code to be compiled."""

    FORCED = "forced"  # the option `force`
    NAMED = "named"  # it was given to `pijit.compile`
    INVITED = "invited"  # such code calls it
    HOOKED = "hooked"  # nobody: it has to earn that


class Traits(NamedTuple):
    """What can be told of a gate without running its code."""

    mandate: Mandate = Mandate.HOOKED
    is_eager: bool = False  # it need not prove hot
    may_observe: bool = True
    is_doorstep: bool = False
    is_start: bool = False
    is_loop: bool = False
    has_loops: bool = False  # its function has
    has_entries: bool = False  # some gate of its function has
    near_arrays: bool = False  # its frame may work on large ones
    instructions: int = 1  # in its loop, or in the rest of its function
    calls: int = 0  # among them
    depth: int = 0  # the frames below its own; known only for a doorstep with loops
    sampled: float = 0.0  # the share of the time that the latest samples give it, with all that it calls
    is_stored: bool = False  # the store has entries that it has not had
    has_verdict: bool = False  # an earlier run has found that compiling it does not pay
    is_retried: bool = False  # its function was given up, and has stayed hot
    snapshot_seconds: float = 0.0  # what the program loses by a snapshot; 0 if none may compile it
    least_work: float | None = None  # to be done plainly before it is compiled, if it is forced but rationed


class Sighting(NamedTuple):
    """What an observation saw, or the sum of several."""

    instructions: int = 0
    array_calls: int = 0
    array_elements: int = 0
    opaque_calls: int = 0  # of C code that no region can call
    passes: int = 0  # 0 if it did not see a whole one
    functions: int = 0
    news: int = 0
    array_sites: int = 0  # the instructions that made its array calls
    sites: int = 0  # the instructions that were counted


class Outline(NamedTuple):
    """What a captured program is like."""

    is_native: bool
    operations: int
    kernels: int
    stores_arrays: bool  # a kernel works in place
    has_loop: bool
    has_units: bool  # it calls functions that are compiled apart, as recursion needs
    enters_loops: bool  # it ends inside a callee with loops, which will then go on in code that has gates
    is_complete: bool  # no path ends for want of feedback
    is_settled: bool  # every path returns or ends at something opaque, so feedback would add nothing
    has_break: bool  # a path leaves an operation to CPython, other than raising
    work_before_break: float  # the most in any block; infinite if some block does not end in a break
    straight_work: int
    assumptions: int
    observed_operations: int  # how often its operations were seen to run
    observed_breaks: int  # the same, of those that it leaves to CPython
    call_outs_per_step: float  # what they cost, for each instruction of its own that the observer has counted
    bytecode_saving: float  # an estimate, as a part of the time; 0 unless it decides
    may_be_timed: bool  # the options allow it, each call ends in a return, and it is entered through its gate
    in_loop: bool  # its gate stands in one
    observed_steps: float = float("inf")  # how often the observer has counted its own instructions
    suspends: bool = False  # its function is a generator or a coroutine
    counts_passes: bool = False  # of its gate, so that a loop can be timed too


class Usage(NamedTuple):
    """What a region has done over some stretch of its life."""

    work: int = 0
    exits: int = 0
    frames: int = 0  # that the exits have restored
    resumed_seconds: float = 0.0  # spent in resumed callees, which only run compiled because of it


class Tally(NamedTuple):
    """How a region has fared."""

    is_native: bool
    has_arrays: bool
    is_only: bool  # its gate has no other entry
    size: int  # of its code
    seconds: float  # that compiling it took
    age: float
    quiet: float  # seconds since its last surprise
    surprises: int  # exits since which compiling again would give something else
    total: Usage
    recent: Usage | None = None  # since the last review, if another is due
    breaks: int = 0  # exits that were planned; known only then
    gate_work: int = 0  # of all its gate's entries
    work_since_miss: int = 0  # the same, since a frame last fitted none of them
    is_inherited: bool = False  # the hook has had it from an earlier run
    passes: int = 0  # in the lap that has just ended
    lost_share: float = 0.0  # of the program's time, as measured by gates that its exits have made hot


class Count(NamedTuple):
    """A stretch of a gate's passes."""

    since: float = 0.0
    passes: int = 0  # up to the end of the current countdown
    until: float = 0.0  # the time at which it stops waiting for callers


class Record(NamedTuple):
    """What the events of one gate add up to."""

    traits: Traits = Traits()
    span: Count = Count()
    interval: float = 0.0  # seconds from one pass to the next, as last measured
    share: float = 1.0  # of the program's time
    own_part: float = 1.0  # of the work that follows it; callees that are compiled apart do the rest
    backing: Mapping[int, float] = {}  # the shares of hot gates that it would take in, by their numbers
    is_needed: bool = False  # one of those stands in no loop that could be compiled without this gate
    cold_spells: int = 0
    seen: Sighting = Sighting()
    observations: int = 0
    wanted_observations: int = 1
    price: float = 0.0  # the seconds that compiling it would take, beyond those for a small region
    compilations: int = 0
    replaced_size: int = -1  # of the region that exits have had compiled again
    repeats: int = 0  # how often that gave the same code
    pauses: int = 0
    fetches: int = 0  # that have found no stored entry fit to run
    lost_jobs: int = 0  # in snapshots


class Past(NamedTuple):
    """What a stored entry keeps of its gate's record."""

    seen: Sighting
    share: float
    own_part: float
    price: float
    repeats: int
    seconds: float  # that compiling it took


class Budget(NamedTuple):
    """What the events of the whole process add up to."""

    opened_at: float = 0.0
    first_look: float = FIRST_LOOK  # until then nothing new is compiled
    debt: float = 0.0  # seconds that the hook has spent since then, less those that it has saved
    saved: float = 0.0
    named_seconds: float = 0.0  # spent on the functions that were given to `pijit.compile`
    invited_seconds: float = 0.0  # and on what they call
    forced_seconds: float = 0.0  # and on forced code
    functions: int | None = None  # that share a test suite's ration; None while it is being imported
    is_loaded: bool = False  # the compiler has been asked for
    is_busy: bool = False  # a snapshot is at work
    is_lifted: bool = False  # the run is there to fill the store
    claimed_until: float = -1.0  # up to then, code that was being observed or compiled may have taken in other code

    def plain_age(self, now: float) -> float:
        """Give the seconds that plain code would have taken to get so far."""
        return now - self.opened_at + max(0.0, self.saved)
