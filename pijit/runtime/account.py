"""The running counts of one region, from which the engine makes the tallies that the strategy judges."""

from pijit.strategy.facts import Usage


class Account:
    def __init__(self) -> None:
        self.seconds = 0.0  # that compiling it took
        self.born = self.surprised_at = 0.0
        self.has_arrays = False  # it has kernels
        self.near_arrays = False  # that, or its frame may work on large arrays
        self.is_in_doubt = False  # it is yet to be timed against plain code
        self.is_inherited = False  # the hook has had it from an earlier run
        self.lap = 0  # the passes after which it is next to be judged by the clock; 0 if never
        self.gain: float | None = None  # over plain code, if that has been measured
        self.is_racing = False  # they are being timed against plain passes
        self.exits = self.frames = 0  # and the frames that they restored
        self.gate_work_at_miss = 0  # what all its gate's entries had done when a frame last fitted none
        self.resumed_seconds = 0.0  # spent in resumed callees, which only run compiled because of it
        self.surprises = 0  # exits since which compiling again would give something else
        self.is_superseded = False  # it runs only until its successor has been compiled
        self.surprises_at_snapshot = 0  # the successor knows of so many
        self.lost_share = 0.0  # of the program's time, which runs plainly after those
        self.reviewed = Usage()  # at the last review
        self.credited = 0.0  # seconds of its savings that the budget has been told of
