"""Times an entry against plain code, in turns, on the program's own calls and passes. Nothing is run twice.

A lap lasts from the gate to a return, or to the same gate in a loop.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator

from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.cpython import frames
from pijit.cpython.originals import bisect, collections, itertools, operator
from pijit.engine import diagnostics
from pijit.feedback import sizes
from pijit.platform import unpatched
from pijit.runtime.trigger import ALWAYS_MISS, Trigger
from pijit.strategy.constants import COUNTING_COST, EXIT_COST, INSTRUCTION_SECONDS

deque = collections.deque

Trial = Generator[None, int, float | None]

_SAMPLE_SECONDS = 1e-3
_MOST_LAPS = 1000  # in one sample
_MOST_VOID_SAMPLES = 10
_COUNTING_SECONDS = COUNTING_COST * INSTRUCTION_SECONDS  # which plain code would not pay
_EXIT_SECONDS = 4 * EXIT_COST * INSTRUCTION_SECONDS  # nor a loop the exit that ends its sample, with cold caches
_CLEAR_WIN = 2  # needs no second sample
_RACE_SAMPLES = 3  # for each that is taken of calls


def run_for(gate: Gate, runs: Iterator[Callable[[], object]]) -> Generator[None, int, int]:
    gate.answer_with(map(operator.call, runs), gate.armed.land)
    return (yield)


def clock_into(times: list[float] | deque[float]) -> Iterator[None]:
    """Return an iterator that notes the time at each step, by C code alone."""
    return map(times.append, iter(unpatched.perf_counter, None))


def covered_gates(gate: Gate, region: Region) -> list[Gate]:
    """Return the gates of the loops that the region runs itself, which must not help the plain samples."""
    gates, listing = gate.armed.gates, gate.armed.listing
    whole = [header for header, end in listing.loops.items() if (listing, end) in region.summary.walked]
    others = [header for header in whole if header not in listing.enclosing_loops(gate.pc)]
    last = listing.loops.get(gate.pc, len(listing.instructions))  # what follows a loop may never come back to it
    return [gates[header] for header in others if header in gates and gate.pc <= header <= last]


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


def _start_stopwatch(gate: Gate) -> None:
    armed = gate.armed
    if armed.stopwatch is None:
        armed.stopwatch, armed.stops = Trigger(), deque(maxlen=2 * _MOST_LAPS)
        armed.stopwatch.run = clock_into(armed.stops).__next__
    armed.set_timed(gate, True)


def _sample(gate: Gate, region: Region, size: int, is_plain: bool) -> Generator[None, int, tuple[int, list[float]]]:
    """Answer the gate so many times, or until the region's lap ends. Give the frame, and the seconds of each lap."""
    starts: list[float] = []
    runs = zip(itertools.repeat(ALWAYS_MISS if is_plain else region.run, size), clock_into(starts), strict=False)
    runs_only = map(operator.itemgetter(0), runs)
    with _shut(covered_gates(gate, region) if is_plain else []):
        frame = yield from run_for(gate, runs_only)
    ends = [unpatched.perf_counter()] * (len(starts) == size)  # else the last start has only found the lap over
    return frame, _laps(gate, starts + ends, list(gate.armed.stops))


def _report(gate: Gate, plain: list[float], compiled: list[float]) -> float:
    gain = gate.armed.journal.gains[gate.pc] = _median(plain) / _median(compiled)
    if gate.armed.options.log_perf:
        diagnostics.show_at(
            gate, f"compiled code runs at {gain:.2f} times plain speed, by {len(plain)} samples of each"
        )
    return gain


def time_calls(gate: Gate, region: Region, frame: int) -> Trial:
    """Return plain time over compiled time, for a unit of work; None if laps cannot be timed."""
    _start_stopwatch(gate)
    compiled: list[float] = []
    plain: list[float] = []
    size, void = 1, 0
    while len(plain) < gate.armed.options.perf_statistics_count:
        is_plain, surprises = len(plain) < len(compiled), region.account.surprises
        units = sizes.bulk(frames.read_slots(frame, len(gate.armed.listing.names))) if size == 1 else 1
        frame, laps = yield from _sample(gate, region, size, is_plain)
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
    return _report(gate, plain, compiled)


def race(gate: Gate, region: Region, frame: int) -> Trial:
    """Do the same for a native region with loops, which counts its passes. Those may differ much in length."""
    _start_stopwatch(gate)
    compiled: list[float] = []
    plain: list[float] = []
    size, exit_seconds = 1, _EXIT_SECONDS * (gate.pc in gate.armed.listing.loops)
    while len(plain) < _RACE_SAMPLES * gate.armed.options.perf_statistics_count:
        region.ask_after(size)
        _, laps = yield from _sample(gate, region, 2 * size + 3, is_plain=False)
        seconds = sum(laps) * region.has_lapped
        region.ask_after(0)
        if 0 < seconds < _SAMPLE_SECONDS and 4 * size < _MOST_LAPS and not plain:
            size *= 4
            continue
        _, laps = yield from _sample(gate, region, size, is_plain=True)
        if not (seconds and laps):
            return None
        compiled.append(max(seconds - exit_seconds, seconds / 2) / size)
        plain.append(sum(laps) / len(laps) - _COUNTING_SECONDS)
        if len(plain) > 2 and min(plain) > _median(compiled) * (1 + 1 / len(plain)):  # plain code starts cold
            break
    return _report(gate, plain, compiled)
