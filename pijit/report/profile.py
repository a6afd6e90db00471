"""Makes a profile of a recorded run: where its time went, what pijit cost, and what it saved."""

import linecache
import os
import site
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from pijit.cache.armed import ArmedCode
from pijit.cpython.originals import collections
from pijit.report import OWN, SHARES, WAITING, printable, saving, text
from pijit.report.causes import Causes, commonest, import_of
from pijit.report.model import Function, Hot, Phase, Run, Times, Track
from pijit.report.recording import Recorded
from pijit.report.samples import Sample, key_of, samples_of
from pijit.report.stories import Story
from pijit.report.watcher import STARTING, Spot

K = TypeVar("K", bound=Hashable)

_NOTABLE, _LEAST_SAMPLES = 0.01, 5  # a share of the time; and so many samples are more than chance
_MOST_HOT, _MOST_TRACKS, _SLICES = 10, 25, 80
_LIBRARIES = (os.path.dirname(os.__file__) + os.sep, *site.getsitepackages(), "<")


def _by_mode(samples: Iterable[Sample]) -> dict[str, float]:
    seconds = dict.fromkeys(SHARES, 0.0)
    for sample in samples:
        seconds[sample.mode] += sample.seconds
    return {mode: amount for mode, amount in seconds.items() if amount}


def _seconds(samples: Iterable[Sample]) -> float:
    return sum(sample.seconds for sample in samples)


def _is_library(file: str) -> bool:
    """Code that has no file is taken to be made by one, unless it is what the command line has run."""
    return (file.startswith(_LIBRARIES) and file not in ("<string>", "<stdin>")) or "-packages" + os.sep in file


def _as_import(sample: Sample) -> Sample:
    """Count a library's import as the work of the line that asked for it."""
    depth = import_of(sample.stack)
    if depth is None or not all(_is_library(spot.file) or spot.file[:1] == "<" for spot in sample.stack[:depth]):
        return sample
    return sample._replace(stack=sample.stack[depth:], subject="import")


class Profile:
    """Its seconds are those of the wall clock. Time without a core is spread evenly over all work."""

    def __init__(self, recorded: Recorded, armed: list[ArmedCode], can_store: bool) -> None:
        self._started, self._seconds = recorded.started, recorded.ended - recorded.started
        samples = samples_of(recorded)
        waited = _seconds(sample for sample in samples if sample.mode == WAITING)
        worked = _seconds(samples) - waited
        stretch = max(0.0, recorded.ended - recorded.watched - waited) / worked if worked > 0 else 1.0
        saved, speeds = saving.reckon(samples, recorded.stories)
        samples = [each if each.mode == WAITING else each._replace(seconds=each.seconds * stretch) for each in samples]
        self._samples = [_as_import(sample) for sample in samples if sample.stack]
        self._causes = Causes(self._samples, recorded.stories, armed, speeds, self._started, can_store)
        seconds = dict.fromkeys(SHARES, 0.0) | _by_mode(samples)
        costs = collections.defaultdict(float, {STARTING: max(0.0, self._seconds - sum(seconds.values()))})
        for sample in samples:
            if sample.mode == OWN:
                costs[sample.subject] += sample.seconds
        seconds[OWN] = sum(costs.values())
        functions, lines = self._grouped(key_of), self._grouped(lambda spot: (spot.file, spot.line))
        self.times = self._times(functions, lines)
        self.run = Run(
            seconds=self._seconds,
            cost_seconds=seconds[OWN],
            costs=dict(sorted(costs.items(), key=lambda pair: -pair[1])),
            saved_seconds=saved * stretch,
            plain_seconds=self._seconds - seconds[OWN] + saved * stretch,
            shares={mode: amount / self._seconds for mode, amount in seconds.items()},
            functions=self._hottest(functions.values(), are_lines=False),
            lines=self._hottest(lines.values(), are_lines=True),
            slices=self._slices(samples),
            timeline=self._timeline(recorded.stories),
        )

    def _grouped(self, key: Callable[[Spot], K]) -> dict[K, list[Sample]]:
        """Group the samples by their innermost spots, the largest group first."""
        groups = collections.defaultdict[K, list[Sample]](list)
        for sample in self._samples:
            groups[key(sample.stack[0])].append(sample)
        return dict(sorted(groups.items(), key=lambda pair: -_seconds(pair[1])))

    def _is_notable(self, samples: list[Sample]) -> bool:
        return len(samples) >= _LEAST_SAMPLES and _seconds(samples) >= _NOTABLE * self._seconds

    def _times(
        self, functions: dict[tuple[str, str, int], list[Sample]], lines: dict[tuple[str, int], list[Sample]]
    ) -> Times:
        times = Times({place: _by_mode(samples) for place, samples in lines.items()})
        times.functions = {key: set() for key, samples in functions.items() if self._is_notable(samples)}
        calling = collections.Counter[Spot]()
        for sample in self._samples:
            inner, *outer = sample.stack
            for file, line in {(spot.file, spot.line) for spot in outer} - {(inner.file, inner.line)}:
                seconds = times.lines.setdefault((file, line), {})
                seconds["callees"] = seconds.get("callees", 0.0) + sample.seconds
            calling.update(dict.fromkeys(outer, sample.seconds))
        for spot, amount in calling.most_common():
            if amount >= _NOTABLE * self._seconds and not _is_library(spot.file):
                times.functions.setdefault(key_of(spot), set())
        for spot in {*calling, *(sample.stack[0] for sample in self._samples)}:
            if key_of(spot) in times.functions:
                times.functions[key_of(spot)].add(spot.line or spot.first_line)
        return times

    def _hottest(self, groups: Iterable[list[Sample]], are_lines: bool) -> list[Hot]:
        return [self._hot(samples, are_lines) for samples in [*filter(self._is_notable, groups)][:_MOST_HOT]]

    def _hot(self, samples: list[Sample], is_line: bool) -> Hot:
        spot = commonest(samples, lambda sample: sample.stack[0])
        own = commonest(samples, lambda sample: next((at for at in sample.stack if not _is_library(at.file)), None))
        mode, cause, reason, remedy = self._causes.of(samples)
        return Hot(
            function=printable(spot.name),
            file=printable(spot.file),
            line=spot.line if is_line else spot.first_line,
            text=printable(linecache.getline(spot.file, spot.line).strip().expandtabs(4)) * is_line,
            share=_seconds(samples) / self._seconds,
            seconds=_by_mode(samples),
            mode=mode,
            cause=cause,
            reason=printable(reason),
            remedy=printable(remedy),
            called_from=printable(text.place(own.file, own.line)) if own and _is_library(spot.file) else "",
        )

    def _slices(self, samples: list[Sample]) -> list[dict[str, float]]:
        count = max(1, min(_SLICES, len(samples) // _LEAST_SAMPLES))
        parts: list[list[Sample]] = [[] for _ in range(count)]
        for sample in samples:
            parts[min(count - 1, int((sample.time - self._started) / self._seconds * count))].append(sample)
        return [{mode: amount / _seconds(part) for mode, amount in _by_mode(part).items()} for part in parts]

    def _timeline(self, stories: list[Story]) -> list[Track]:
        tracks = []
        for story in sorted(stories, key=lambda story: -sum(done.work + 1 for done in story.done)):
            starts = [time - self._started for time, _ in story.phases]
            spans = zip(story.phases, starts, [*starts[1:], self._seconds])
            if phases := [Phase(name, start, end) for (_, name), start, end in spans if name]:
                tracks.append(Track(printable(story.key[1]), printable(story.key[0]), story.line, phases))
        return sorted(tracks[:_MOST_TRACKS], key=lambda track: track.phases[0].start)

    def drop_idle_remedies(self, functions: list[Function]) -> None:
        """Nothing is gained by mending a line that takes no time, unless its exits do."""
        has_dear_exits = self.run.shares[OWN] > 10 * _NOTABLE
        for line in [line for function in functions for line in function.lines]:
            for note in line.notes if sum(line.seconds.values()) < _NOTABLE * self._seconds else ():
                note.remedy *= note.kind == "declined" or (has_dear_exits and note.count > 1000)
