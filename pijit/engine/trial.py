"""What is done with a new entry while it runs: timing it against plain code, relaxing its guards, and counting them.

A trial is a generator that does the first of these that is due. It tells the gate what to run for some passes, and is
sent the frame when they are over. Its result is the gain, if it has measured one.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator

from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.cpython import frames
from pijit.cpython.originals import bisect, collections, itertools, operator
from pijit.engine import diagnostics
from pijit.feedback import sizes
from pijit.guard.assumptions import Assumption
from pijit.guard.origins import Entry, FunctionPart
from pijit.guard.tests import Attr, Id
from pijit.platform import unpatched
from pijit.runtime.trigger import ALWAYS_MISS, Trigger
from pijit.strategy.constants import COUNTING_COST, INSTRUCTION_SECONDS

deque = collections.deque

Trial = Generator[None, int, float | None]

_SAMPLE_SECONDS = 1e-3
_MOST_LAPS = 1000  # in one sample
_MOST_VOID_SAMPLES = 10
_COUNTING_SECONDS = COUNTING_COST * INSTRUCTION_SECONDS  # which plain code would not pay
_CLEAR_WIN = 2  # needs no second sample


def is_needed(gate: Gate, region: Region) -> bool:
    options = gate.armed.options
    return region.account.is_in_doubt or options.log_guard_perf or bool(_relaxable(gate, region))


def start(gate: Gate, region: Region) -> Trial:
    trial = _trial(gate, region)
    next(trial)
    return trial


def _trial(gate: Gate, region: Region) -> Trial:
    frame = yield
    if region.account.is_in_doubt:
        gain = yield from _time(gate, region, frame)
        region.account.is_in_doubt = False
        gate.armed.set_timed(gate, False)
        return gain
    if _relaxable(gate, region):
        yield from _run_for(gate, itertools.repeat(region.run, gate.armed.options.relax_guard_count))
        region.drop_assumptions(_relaxable(gate, region))
        return None
    for digits in itertools.count() if gate.armed.options.log_guard_perf else ():
        yield from _run_for(gate, itertools.repeat(region.run, 10**digits - 10**digits // 10))
        diagnostics.show_guard_costs(gate, region, 10**digits)
    return None


def _run_for(gate: Gate, runs: Iterator[Callable[[], object]]) -> Generator[None, int, int]:
    gate.answer_with(map(operator.call, runs), gate.armed.land)
    return (yield)


# Timing. A lap lasts from the gate to a return, or to the same gate in a loop. No call is run twice.


def clock_into(times: list[float] | deque[float]) -> Iterator[None]:
    """Return an iterator that notes the time at each step, by C code alone."""
    return map(times.append, iter(unpatched.perf_counter, None))


def covered_gates(gate: Gate, region: Region) -> list[Gate]:
    """Return the gates of the loops that the region runs itself, which must not help the plain samples."""
    gates, listing = gate.armed.gates, gate.armed.listing
    whole = [header for header, end in listing.loops.items() if (listing, end) in region.summary.walked]
    return [gates[header] for header in whole if header in gates and header not in listing.enclosing_loops(gate.pc)]


@contextlib.contextmanager
def _shut(gates: list[Gate]) -> Iterator[None]:
    for gate in gates:
        gate.set_shut(True)
    try:
        yield
    finally:
        for gate in gates:
            gate.set_shut(gate.armed.gates.get(gate.pc) is not gate)


def margin(gate: Gate) -> float:
    """Return the part of the time by which compiled code has to win."""
    return gate.armed.options.perf_statistics_scale_10000x / 10_000


def _median(samples: list[float]) -> float:
    return sorted(samples)[len(samples) // 2]


def _laps(gate: Gate, starts: list[float], stops: list[float]) -> list[float]:
    """Return the seconds of each lap. A call that raised or recursed has no return of its own."""
    in_loop = bool(gate.armed.listing.enclosing_loops(gate.pc))
    stops = [*stops, float("inf")]
    ends = [(start, stops[bisect.bisect(stops, start)], after) for start, after in itertools.pairwise(starts)]
    return [min(stop, after) - start for start, stop, after in ends if in_loop or stop < after]


def _time(gate: Gate, region: Region, frame: int) -> Trial:
    """Return plain time over compiled time, for a unit of work; None if laps cannot be timed."""
    armed, wanted = gate.armed, gate.armed.options.perf_statistics_count
    if armed.stopwatch is None:
        armed.stopwatch, armed.stops = Trigger(), deque(maxlen=2 * _MOST_LAPS)
        armed.stopwatch.run = clock_into(armed.stops).__next__
    armed.set_timed(gate, True)
    compiled: list[float] = []
    plain: list[float] = []
    size, void = 1, 0
    while len(plain) < wanted:
        is_plain, surprises = len(plain) < len(compiled), region.account.surprises
        units = sizes.bulk(frames.read_slots(frame, len(armed.listing.names))) if size == 1 else 1
        starts: list[float] = []
        runs = zip(itertools.repeat(ALWAYS_MISS if is_plain else region.run, size), clock_into(starts), strict=False)
        with _shut(covered_gates(gate, region) if is_plain else []):
            frame = yield from _run_for(gate, map(operator.itemgetter(0), runs))
        laps = _laps(gate, [*starts, unpatched.perf_counter()], list(armed.stops))
        if not laps or region.account.surprises != surprises:
            void += 1
            if void > _MOST_VOID_SAMPLES:
                return None
        elif not is_plain and size < _MOST_LAPS and sum(laps) < _SAMPLE_SECONDS / 4:
            size = min(_MOST_LAPS, int(size * _SAMPLE_SECONDS / sum(laps)))
            del compiled[:], plain[:]
        else:
            (plain if is_plain else compiled).append((sum(laps) / len(laps) - _COUNTING_SECONDS * is_plain) / units)
            if is_plain and size == 1 and _median(plain) > _CLEAR_WIN * (1 + margin(gate)) * _median(compiled):
                break
    gain = armed.journal.gains[gate.pc] = _median(plain) / _median(compiled)
    if armed.options.log_perf:
        diagnostics.show_at(
            gate, f"compiled code runs at {gain:.2f} times plain speed, by {len(plain)} samples of each"
        )
    return gain


# Relaxing.


def _relaxable(gate: Gate, region: Region) -> list[Assumption]:
    """Return the guards on bindings that may be dropped. Those on layouts and on what exists keep memory safe."""
    options = gate.armed.options
    if not options.relax_guard_count:
        return []
    vouched = set(map(id, options.relax_guard_func))
    is_own = not vouched.isdisjoint(map(id, gate.armed.originals()))

    def is_relaxable(assumption: Assumption) -> bool:
        origin, test = assumption.origin, assumption.test
        if isinstance(origin, FunctionPart):
            return is_own or id(origin.owner()) in vouched
        if not isinstance(origin, Entry) or isinstance(test, Attr):
            return False
        return is_own or (isinstance(test, Id) and id(test.held()) in vouched)

    return list(filter(is_relaxable, region.assumptions))
