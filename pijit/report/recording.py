"""Records a run for its report: samples from outside the process, and the story of each gate."""

from __future__ import annotations

from types import CodeType

from pijit.engine.machine import MACHINE
from pijit.platform import unpatched
from pijit.platform.light_typing import NamedTuple
from pijit.report.stories import Key, Stories, Story, key_of_code
from pijit.report.watcher import Samples, Watcher


def _keys_in(code: CodeType) -> set[Key]:
    return {key_of_code(code)}.union(*(_keys_in(inner) for inner in code.co_consts if type(inner) is CodeType))


class Recorded(NamedTuple):
    started: float  # the process, by the wall clock
    watched: float  # from then on
    ended: float
    samples: Samples
    stories: list[Story]

    def lend_source(self, code: CodeType, source: str | bytes) -> None:
        """Make the lines of a program without a file known, unless other code has its name, as `exec` gives that."""
        import contextlib
        import linecache
        from importlib.util import decode_source

        seen = {spot[:3] for spot in self.samples.spots}.union(*(story.functions for story in self.stories))
        if {key for key in seen if key[0] == code.co_filename} - _keys_in(code):
            return
        with contextlib.suppress(SyntaxError, UnicodeError):  # `compile` lets bad bytes pass in a comment
            text = decode_source(source) if isinstance(source, bytes) else source
            lines = [line + "\n" for line in text.split("\n")]
            linecache.cache[code.co_filename] = len(text), None, lines, code.co_filename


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
