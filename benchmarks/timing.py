"""Time one contender against plain Python, in one process. PyPy runs this too, so it keeps to Python 3.9."""

import time

_QUIET = 1.6  # warming up lasts this many times as long as compiling did
_MEASURE_SECONDS = 1
_WINDOW = 3  # calls that must bring no gain
_GAIN = 0.95
_LEAST_ROUNDS = 3
_MOST_ROUNDS = 15


def timed(function, *arguments):
    """Return the seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def warm_up(run, compile_seconds, least_seconds, most_seconds):
    """Call `run`, which returns its own time, until it has stopped compiling and getting faster."""
    start = time.perf_counter()
    times, compiled, quiet_since = [], compile_seconds(), 0
    while time.perf_counter() - start < most_seconds or len(times) < 2:
        times.append(run())
        elapsed = time.perf_counter() - start
        if compile_seconds() != compiled:
            compiled, quiet_since = compile_seconds(), elapsed
        settled = len(times) > _WINDOW and elapsed >= max(least_seconds, _QUIET * quiet_since)
        if settled and min(times[-_WINDOW:]) >= _GAIN * min(times[:-_WINDOW]):
            return


def best_times(*runs):
    """The best time of each. They take turns, so that a busy machine slows them alike."""
    deadline = time.perf_counter() + _MEASURE_SECONDS
    rounds = []
    while len(rounds) < _LEAST_ROUNDS or (len(rounds) < _MOST_ROUNDS and time.perf_counter() < deadline):
        rounds.append([run() for run in runs])
    return [min(times) for times in zip(*rounds)]
