"""Turns what the watcher has seen into samples, each with its seconds and its place in the source."""

from typing import NamedTuple

from pijit.report import PLAIN, WAITING
from pijit.report.recording import Recorded
from pijit.report.stories import Key, Story
from pijit.report.watcher import Spot

_NEIGHBOURS = 20  # samples, which share their CPU time equally


class Sample(NamedTuple):
    time: float
    seconds: float
    mode: str
    stack: tuple[Spot, ...]  # the innermost first; for native code that is its gate
    subject: str
    story: Story | None  # of the gate whose native code ran


def key_of(spot: Spot) -> Key:
    return spot[:3]


def _as_seen(recorded: Recorded) -> list[Sample]:
    spots, sights, rows = recorded.samples
    by_address, seen = {story.address: story for story in recorded.stories if story.done}, []
    for mode, numbers, subject, gate in sights:
        stack, story = tuple(spots[number] for number in numbers), by_address.get(gate)
        if story is not None:
            inner = next((n + 1 for n, spot in enumerate(stack) if key_of(spot) == story.key), 0)
            stack = Spot(*story.key, story.line, ()), *stack[inner:]
        seen.append((mode, stack, subject, story))
    return [Sample(time, idle if seen[n][0] == WAITING else busy, *seen[n]) for time, busy, idle, n in rows]


def _with_lines(samples: list[Sample]) -> list[Sample]:
    """Deal out the samples of frames that ended before they were read, as their functions' other plain ones fell."""
    known: dict[Key, list[Spot]] = {}
    for sample in samples:
        if sample.mode == PLAIN and sample.stack[0].line:
            known.setdefault(key_of(sample.stack[0]), []).append(sample.stack[0])
    found = []
    for n, sample in enumerate(samples):
        if sample.stack and not (spot := sample.stack[0]).line:
            others = known.get(key_of(spot)) or [spot._replace(line=spot.first_line)]
            sample = sample._replace(stack=(others[n % len(others)], *sample.stack[1:]))
        found.append(sample)
    return found


def _evened(samples: list[Sample]) -> list[Sample]:
    """On a busy machine the watcher comes late, and just as the program gives way. That sample must not weigh more."""
    found, working = (
        samples.copy(),
        [n for n, sample in enumerate(samples) if sample.mode != WAITING and sample.seconds],
    )
    for first in range(0, len(working), _NEIGHBOURS):
        group = working[first : first + _NEIGHBOURS]
        seconds = sum(samples[n].seconds for n in group) / len(group)
        for n in group:
            found[n] = samples[n]._replace(seconds=seconds)
    return [sample for sample in found if sample.seconds]


def samples_of(recorded: Recorded) -> list[Sample]:
    """The seconds of work are CPU time, and those of waiting are by the wall clock."""
    return _with_lines(_evened(_as_seen(recorded)))
