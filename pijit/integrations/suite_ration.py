"""Rations the compiling of a test suite, and remembers from run to run which code has had its turn."""

import marshal
import weakref
from collections.abc import Iterable

from pijit.cache.armed import ArmedCode
from pijit.engine import back_ends, events
from pijit.engine.machine import MACHINE
from pijit.options import Options
from pijit.runtime import turn
from pijit.runtime.disk import Disk, digest
from pijit.store import catalogue
from pijit.strategy import rationing

Memory = tuple[bytes, float, list[str]]  # a run's mark, the most work that was asked, and the code that has run


class Ration:
    def __init__(self, names: list[str], options: Options) -> None:
        setting = catalogue.setting_of(options) if back_ends.is_native(options) else ""  # nothing else is stored
        self._disk = Disk(options.cache_dir if setting else None)
        self._file = f"-suites/{digest(ascii([sorted(names), setting]).encode()).hex()}"
        data = self._disk.read(self._file)
        self._earlier: Memory = marshal.loads(data) if data else (b"", 0.0, [])
        self._known, self._options = frozenset(self._earlier[2]), options
        self._mark = b""
        self._digests: weakref.WeakKeyDictionary[ArmedCode, str] = weakref.WeakKeyDictionary()
        self._run: set[str] = set()

    def least_work(self, armed: ArmedCode) -> float | None:
        """None for what the program itself has asked to have compiled."""
        if armed.is_explicit or armed.options.key != self._options.key:
            return None
        if (name := self._digests.get(armed)) is None:
            item = catalogue.item_for(armed.section, armed.listing.code, 0, self._options)
            name = self._digests[armed] = item.code if item else ""
            self._run.add(name)
        if not name or name not in self._known:
            return 0.0
        return rationing.NEVER if self._mark and self._mark == self._earlier[0] else self._earlier[1]

    def begin_tests(self, tests: Iterable[str], sources: Iterable[bytes], functions: int) -> None:
        """The same tests of the same sources have nothing new to compile."""
        self._mark = digest(b"".join([ascii(sorted(tests)).encode(), *sources]))
        turn.when_free(MACHINE.charge, events.Collected(functions))

    def memory(self) -> Memory:
        return self._mark, rationing.most_work_asked(MACHINE.budget), list(self._run)

    def remember(self, memories: list[Memory]) -> None:
        """Each of the run's processes has one. Only those that have collected tests have a mark."""
        marks, works, names = zip(*memories, self._earlier)
        memory = next(filter(None, marks), b""), max(works), sorted(set().union(*names))
        self._disk.write(self._file, marshal.dumps(memory))
