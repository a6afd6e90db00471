"""Counts of what has happened, for one function or the process."""

from pijit.cpython.originals import array
from pijit.platform.light_typing import NamedTuple


class Stats(NamedTuple):
    compilations: int = 0
    entries: int = 0
    native_regions: int = 0
    guard_misses: int = 0
    exits: int = 0
    compile_seconds: float = 0.0
    fallbacks: int = 0
    compiled_runs: int = 0
    native_runs: int = 0


class Counters:
    def __init__(self, parent: "Counters | None" = None) -> None:
        self.parent = parent
        self.totals: dict[str, float] = {}
        # Compiled code adds to these itself.
        self.native_runs, self.other_runs = array.array("q", [0]), array.array("q", [0])

    def add(self, name: str, amount: float = 1) -> None:
        self.totals[name] = self.totals.get(name, 0) + amount
        if self.parent is not None:
            self.parent.add(name, amount)

    def snapshot(self, entries: int) -> Stats:
        native = self.native_runs[0]
        return Stats(entries=entries, compiled_runs=native + self.other_runs[0], native_runs=native, **self.totals)  # type: ignore[arg-type]


PROCESS = Counters()
