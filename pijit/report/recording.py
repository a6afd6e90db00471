"""Records a run for its report: samples from outside the process, and the story of each gate."""

from __future__ import annotations

from pijit.engine.machine import MACHINE
from pijit.platform import unpatched
from pijit.platform.light_typing import NamedTuple
from pijit.report.stories import Stories, Story
from pijit.report.watcher import Samples, Watcher


class Recorded(NamedTuple):
    started: float  # the process, by the wall clock
    watched: float  # from then on
    ended: float
    samples: Samples
    stories: list[Story]


class Recording:
    """Both ends raise OSError if there can be no samples."""

    def __init__(self) -> None:
        self._watcher, self._stories = Watcher(), Stories()
        self._watched = unpatched.perf_counter()
        self._started = self._watched - unpatched.process_time()
        MACHINE.witness = self._stories

    def stop(self) -> Recorded:
        MACHINE.witness, ended = None, unpatched.perf_counter()
        return Recorded(self._started, self._watched, ended, self._watcher.stop(), self._stories.close())
