"""Reckons what compiled code has saved: its gate's passes at their plain pace, less the time that they did take."""

import marshal
from typing import NamedTuple

from pijit.cache.watches import WATCHES
from pijit.engine import stored
from pijit.report import NATIVE, OWN, WAITING
from pijit.report.samples import Sample, key_of
from pijit.report.stories import Story
from pijit.runtime.disk import Disk
from pijit.strategy.constants import BYTECODE_SAVING, COUNTING_COST, INSTRUCTION_SECONDS

_LEAST_SAMPLES = 8  # that give a gate's share of the time in which its passes were counted
_LONG_COUNT = 0.15  # seconds; its pace is better than that of a parcel, which comes from one short count


class Saving(NamedTuple):
    seconds: float
    speeds: dict[Story, float]  # of each gate's code, with all that it calls, over the plain speed


def _reach(story: Story, sample: Sample) -> tuple[int, int] | None:
    """Say how far out on the stack the code that the gate's entries cover stands, if it does."""
    if sample.mode == WAITING:
        return None
    other = sample.story
    is_around = other is not None and other.key == story.key and other.line < story.line
    for depth in reversed(range(is_around, len(sample.stack))):
        spot = sample.stack[depth]
        if spot.line in story.lines and key_of(spot) == story.key:
            return depth, -story.line
    return (0, -story.line) if other is story else None


def _counted_pace(story: Story, samples: list[Sample], plainly: list[float]) -> float:
    """Give the seconds that plain code took for a pass of the gate, with all that it calls; 0 if that is not known."""
    last = max((stretch.end for stretch in story.stretches), default=0.0)
    during = [
        n
        for n, sample in enumerate(samples)
        if sample.time <= last and sample.mode not in (OWN, WAITING)
        if any(start < sample.time <= end for start, end, *_ in story.stretches)
    ]
    if len(during) < _LEAST_SAMPLES or not (whole := sum(samples[n].seconds for n in during)):
        return 0.0
    share = sum(plainly[n] for n in during if _reach(story, samples[n])) / whole
    interval = sum(each.seconds for each in story.stretches) / sum(each.passes for each in story.stretches)
    return share * max(interval / 2, interval - COUNTING_COST * INSTRUCTION_SECONDS)


class _Paces:
    """Those that reports of this program have counted at length. Code from the store never runs plainly."""

    def __init__(self) -> None:
        self._disk = Disk(WATCHES[0].options.cache_dir if WATCHES else None)
        self._file, self._mark = f"{stored.main_section()}/paces", stored.program_mark()
        mark, paces = marshal.loads(data) if (data := self._disk.read(self._file)) else ("", {})
        self._paces: dict[tuple[object, ...], float] = paces if mark == self._mark else {}

    def best(self, story: Story, counted: float) -> float:
        key = *story.key, story.pc
        if counted and sum(stretch.seconds for stretch in story.stretches) > _LONG_COUNT:
            self._paces[key] = counted
            self._disk.write(self._file, marshal.dumps((self._mark, self._paces)))
        return self._paces.get(key) or counted or story.stored_pace or story.work_per_pass * INSTRUCTION_SECONDS


def reckon(samples: list[Sample], stories: list[Story]) -> Saving:
    """Work out what each sample would have taken plainly. Where gates are nested, the outer one has the last word."""
    plainly, claims, unseen = [sample.seconds for sample in samples], [(-1, 0)] * len(samples), 0.0
    paces, speeds = _Paces(), {}
    for story in sorted((story for story in stories if story.changes), key=lambda story: story.changes[0]):
        # A region that does not count its passes does count its instructions.
        passes = sum(done.passes or done.work / story.work_per_pass for done in story.done if done.is_native)
        if not passes:
            unseen += sum(done.work for done in story.done) * BYTECODE_SAVING * INSTRUCTION_SECONDS
            continue
        plain_seconds = passes * paces.best(story, _counted_pace(story, samples, plainly))
        reached = {n: at for n, sample in enumerate(samples) if (at := _reach(story, sample))}
        own = [n for n in reached if story.has_entries_at(samples[n].time)]
        seconds, native = sum(samples[n].seconds for n in own), [n for n in own if samples[n].mode == NATIVE]
        if len(own) >= _LEAST_SAMPLES:
            speeds[story] = plain_seconds / seconds
        if not native:  # it was too fast to be seen, or hardly ran
            unseen += max(0.0, plain_seconds - seconds) if len(own) < _LEAST_SAMPLES else 0.0
        for n in native:  # what it calls out to takes as long as ever
            if reached[n] > claims[n]:
                plainly[n], claims[n] = (
                    max(0.0, samples[n].seconds + (plain_seconds - seconds) / len(native)),
                    reached[n],
                )
    return Saving(unseen + sum(plainly) - sum(sample.seconds for sample in samples), speeds)
