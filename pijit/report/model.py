"""Gathers what was compiled, guarded and left plain, by function and source line."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pijit.cache.journal import exits_taken
from pijit.cpython.release import source_line
from pijit.reasons import Fallback, Reason
from pijit.report import printable

if TYPE_CHECKING:  # a report must work where nothing can be armed
    from pijit.cache.armed import ArmedCode
    from pijit.codegen.region import Region
    from pijit.cpython.listing import Listing

_GIVEN_UP = (Reason.NO_GAIN, Reason.NO_GAIN_BEFORE, Reason.TOO_LARGE, Reason.UNSTEADY, Reason.FAULT)
FOR_BREAKS = {reason.name for reason in (Reason.NO_GAIN, Reason.MEASURED, Reason.SLIM_GAIN, Reason.COSTLY_EXITS)}
_MODES = ("", "plain", "bytecode", "native")  # a line has the best of its instructions' modes, unless it breaks
_MOST_LINES_TO_ASSEMBLE = 5000  # of IR, which has to be compiled again for that
_CONTEXT = 2  # lines, around those of a module that are worth showing


@dataclass
class Note:
    kind: str  # "break", "exit", "recompile", "declined" or "store"
    reason: str  # the name of a `Reason`
    text: str
    remedy: str
    count: int


@dataclass
class Entry:
    """A region, at the line where it starts."""

    mode: str
    start: str
    guards: list[str]  # on types and values
    bindings: list[str]  # names that must go on meaning what they do
    gain: float | None
    instructions: int  # that it has spared CPython
    stages: Callable[[], dict[str, str]]


@dataclass
class Line:
    number: int
    text: str
    mode: str = ""
    entries: list[Entry] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # in a recorded run, by where they went

    @property
    def is_telling(self) -> bool:
        return bool(self.notes or self.entries or self.seconds) or self.mode not in ("", "plain")


@dataclass
class Function:
    name: str
    file: str
    line: int
    lines: list[Line]

    @property
    def entries(self) -> list[Entry]:
        return [entry for line in self.lines for entry in line.entries]

    @property
    def is_compiled(self) -> bool:
        return any(line.mode in ("native", "bytecode") or line.entries for line in self.lines)


@dataclass
class Hot:
    """A function or a line that has taken much of the time."""

    function: str
    file: str
    line: int
    text: str  # of a line
    share: float
    seconds: dict[str, float]  # by where they went
    mode: str  # where most did
    cause: str  # the name of a `Why` or a `Reason`
    reason: str
    remedy: str
    called_from: str  # the program's own line, for a library's code


@dataclass
class Phase:
    name: str
    start: float
    end: float


@dataclass
class Track:
    """What a gate went through."""

    function: str
    file: str
    line: int
    phases: list[Phase]


@dataclass
class Run:
    """Where the time of a recorded run went."""

    seconds: float
    cost_seconds: float
    costs: dict[str, float]  # by what pijit did, the largest first
    saved_seconds: float
    plain_seconds: float  # that plain Python would have taken
    shares: dict[str, float]
    functions: list[Hot]
    lines: list[Hot]
    slices: list[dict[str, float]]  # the shares in each of some equal parts of the run
    timeline: list[Track]


@dataclass
class Times:
    """What a recorded run adds to the source."""

    lines: dict[tuple[str, int], dict[str, float]] = field(default_factory=dict)
    functions: dict[tuple[str, str, int], set[int]] = field(default_factory=dict)  # hottest first, with their lines


def _lines_of(listing: Listing, pcs: Iterable[int]) -> set[int]:
    return {line for pc in pcs for raw in listing.instructions[pc].raw if (line := listing.positions[raw.start][0])}


def _span(listing: Listing) -> range:
    last = max((end or 0 for _, end, *_ in listing.positions), default=0)
    return range(listing.code.co_firstlineno, max(last, listing.code.co_firstlineno) + 1)


def _guards_of(region: Region) -> tuple[list[str], list[str]]:
    from pijit.guard import origins, tests

    guards = dict.fromkeys(region.summary.type_guards)
    bindings: dict[str, None] = {}
    for assumption in region.assumptions:
        origin = assumption.origin
        is_descriptor = isinstance(origin, origins.Inherited) and isinstance(assumption.test, tests.Equal)
        if not is_descriptor and not isinstance(assumption.test, tests.Id | tests.Attr):
            guards[str(assumption)] = None
        elif not isinstance(origin, origins.Alive | origins.FunctionPart | origins.Bases):
            bindings[origin.name if isinstance(origin, origins.Entry) else str(origin)] = None
    return list(map(printable, guards)), list(map(printable, bindings))


def _stages_of(region: Region) -> Callable[[], dict[str, str]]:
    stages, disassembly = region.summary.stages, getattr(region, "disassembly", str)

    def texts() -> dict[str, str]:
        found = stages.texts() | {"bytecode": disassembly()}
        if 0 < found.get("LLVM IR", "").count("\n") < _MOST_LINES_TO_ASSEMBLE:
            from pijit.codegen.native.engine import assembly

            found["assembly"] = assembly(found["LLVM IR"])
        return {name: text for name, text in found.items() if text}

    return texts


def _runs_loop(region: Region, listing: Listing, header: int) -> bool:
    """Whether the region goes round the loop, rather than leaving it to CPython in its first pass."""
    end = listing.loops[header]
    left_at = [exit.place for exit in region.exits if exit.planned and exit.count and exit.place]
    own = region.gate.armed.listing
    is_left = any(header <= at.pc <= end if at.listing is listing else at.listing is not own for at in left_at)
    return (listing, end) in region.summary.walked and not is_left


def refusals(armed: ArmedCode) -> dict[int, Fallback]:
    """Say why each gate that has been given up was, by its position."""
    found, margin = {}, armed.options.perf_statistics_scale_10000x / 10_000
    for listing, pc, cause in list(armed.notes):
        gate, gain = armed.gates.get(pc), armed.journal.gains.get(pc)
        if listing is not armed.listing or cause.reason not in _GIVEN_UP or (gate and gate.regions):
            continue
        if cause.reason is Reason.NO_GAIN and gain and gain < 1 + margin:
            cause = Fallback(Reason.MEASURED if gain < 1 else Reason.SLIM_GAIN, f"{gain:.2f}")
        elif cause.reason is Reason.NO_GAIN and gain:  # it had won its trial
            cause = Fallback(Reason.COSTLY_EXITS)
        if pc not in found or cause.reason is not Reason.NO_GAIN_BEFORE:
            found[pc] = cause
    return found


def breaks_of(armed: ArmedCode) -> list[tuple[Listing, int, Fallback]]:
    """List what capture has left to CPython, in the code and in its callees."""
    return [(listing, pc, cause) for listing, pc, cause in list(armed.notes) if cause.reason not in _GIVEN_UP]


class _Survey:
    def __init__(self, times: Times) -> None:
        self.times = times
        self.regions: list[Region] = []
        self.declined: list[tuple[Listing, int, Fallback]] = []
        self.listings: dict[Listing, None] = {}
        self.lines: dict[tuple[str, int], Line] = {}
        self.broken: set[tuple[str, int]] = set()

    def line(self, listing: Listing, number: int) -> Line:
        file = listing.code.co_filename
        return self.lines.get((file, number)) or self._new_line(file, number, source_line(listing.code, number))

    def _new_line(self, file: str, number: int, text: str) -> Line:
        seconds = self.times.lines.get((file, number), {})
        self.lines[file, number] = Line(number, printable(text.rstrip().expandtabs(4)), seconds=seconds)
        return self.lines[file, number]

    def unarmed(self, key: tuple[str, str, int], timed: set[int]) -> Function:
        """Show a function of which only samples tell."""
        file, name, first = key
        numbers = {*range(first, max(timed) + 1)}
        if name == "<module>":
            numbers &= {number + step for number in timed for step in range(-_CONTEXT, _CONTEXT + 1)}
        lines = [
            self.lines.get((file, n)) or self._new_line(file, n, linecache.getline(file, n)) for n in sorted(numbers)
        ]
        for line in lines:
            line.mode = line.mode or "plain" * (line.number in timed)
        return Function(printable(name), printable(file), first, lines)

    def line_at(self, listing: Listing, pc: int) -> Line:
        self.listings[listing] = None
        return self.line(listing, listing.line(max(pc, listing.start)))

    def mark(self, listing: Listing, pcs: Iterable[int], mode: str) -> None:
        self.listings[listing] = None
        for number in _lines_of(listing, [pc for pc in pcs if pc >= listing.start]):
            line = self.line(listing, number)
            line.mode = max(line.mode, mode, key=_MODES.index)

    def note(self, listing: Listing, pc: int, kind: str, cause: Fallback, count: int = 0) -> None:
        notes, text = self.line_at(listing, pc).notes, printable(str(cause))
        if same := [note for note in notes if (note.kind, note.text) == (kind, text)]:
            same[0].count += count
        else:
            notes.append(Note(kind, cause.reason.name, text, cause.remedy, count))

    def add_coverage(self, region: Region, only: set[Listing] | None = None) -> None:
        self.regions.append(region)
        for listing, pc in region.summary.walked:
            if only is None or listing in only:
                self.mark(listing, [pc], "native" if region.is_native else "bytecode")
        for exit in region.exits:
            if exit.planned and exit.place and exit.fallback and (only is None or exit.place.listing in only):
                listing, pc = exit.place[:2]
                self.note(listing, pc, "break", exit.fallback, exit.count)
                self.broken.add((listing.code.co_filename, listing.line(pc)))
        for event in exits_taken(region):
            if only is None or event.listing in only:
                self.note(event.listing, event.pc, "exit", event.cause, event.exits)

    def add_armed(self, armed: ArmedCode) -> None:
        listing = armed.listing
        for pc, gate in list(armed.gates.items()):
            start = "this loop" if pc in listing.loops else "the start" if pc == listing.start else "here"
            for region in gate.regions:
                mode, gain = "native" if region.is_native else "bytecode", armed.journal.gains.get(pc)
                entry = Entry(mode, start, *_guards_of(region), gain, max(region.work, 0), _stages_of(region))
                self.line_at(listing, pc).entries.append(entry)
                self.add_coverage(region)
        for event in list(armed.journal.events):
            self.note(event.listing, event.pc, "exit" if event.exits else "recompile", event.cause, event.exits or 1)
        for where, pc, cause in breaks_of(armed):
            self.note(where, pc, "break", cause)
        for (pc, _), cause in list(armed.journal.mismatches.items()):
            self.note(listing, pc, "store", cause)
        self.declined += [(listing, pc, cause) for pc, cause in refusals(armed).items()]

    def add_declined(self, listing: Listing, pc: int, cause: Fallback) -> None:
        """A loop that was declined is plain, unless another gate's region runs it after all."""
        if pc in listing.loops:
            running = [h for h in listing.loops if any(_runs_loop(region, listing, h) for region in self.regions)]
            if pc in running:
                return
            inner = {at for header in running if header > pc for at in range(header, listing.loops[header] + 1)}
            lines = _lines_of(listing, range(pc, listing.loops[pc] + 1)) - _lines_of(listing, inner)
            self.broken |= {(listing.code.co_filename, number) for number in lines}
        self.note(listing, pc, "declined", cause)

    def function(self, listing: Listing) -> Function:
        code, span = listing.code, _span(listing)
        lines = [self.line(listing, number) for number in span]
        if code.co_name == "<module>":
            telling = [line.number for line in lines if line.is_telling]
            own = _lines_of(listing, range(len(listing.instructions)))
            near = {number + step for number in own.intersection(telling) for step in range(-_CONTEXT, _CONTEXT + 1)}
            lines = [line for line in lines if line.number in near & own]
        return Function(printable(code.co_qualname), printable(code.co_filename), span.start, lines)

    def functions(self, first: set[Listing]) -> list[Function]:
        def order(listing: Listing) -> tuple[bool, str, int]:
            return listing not in first, listing.code.co_filename, listing.code.co_firstlineno

        for declined in self.declined:
            self.add_declined(*declined)
        for listing in list(self.listings):
            self.mark(listing, range(len(listing.instructions)), "plain")
        for place in self.broken:
            if place in self.lines:
                self.lines[place].mode = "plain"
        if not any(note.kind in ("break", "exit") for line in self.lines.values() for note in line.notes):
            for note in [note for line in self.lines.values() for note in line.notes if note.reason in FOR_BREAKS]:
                note.remedy = ""
        found = [self.function(listing) for listing in sorted(self.listings, key=order)]
        listed = {(each.code.co_filename, each.code.co_qualname, each.code.co_firstlineno) for each in self.listings}
        found += [self.unarmed(key, timed) for key, timed in self.times.functions.items() if key not in listed]
        hottest = [(printable(file), printable(name), line) for file, name, line in self.times.functions]
        ranks = {key: rank for rank, key in enumerate(hottest)}
        found.sort(key=lambda function: ranks.get((function.file, function.name, function.line), len(ranks)))
        # A comprehension, lambda or inner function is shown once, as a part of what encloses it.
        shown: set[int] = set()
        for function in sorted(found, key=lambda function: (function.name.endswith(">"), -len(function.lines))):
            function.lines = [line for line in function.lines if id(line) not in shown]
            shown.update(map(id, function.lines))
        return [function for function in found if function.lines]


def survey(chosen: list[ArmedCode], everything: list[ArmedCode], times: Times) -> list[Function]:
    """Describe the chosen code, what it calls, and what has become of it inside the regions of `everything` else."""
    found = _Survey(times)
    own = {armed.listing for armed in chosen}
    found.listings = dict.fromkeys(armed.listing for armed in chosen)
    pending = list(chosen)
    for armed in pending:
        found.add_armed(armed)
        pending += [inner for inner in list(armed.related.values()) if inner is not None and inner not in pending]
    for armed in everything:
        if armed not in pending and any(armed.options.key == mine.options.key for mine in chosen):
            for region in armed.regions:
                found.add_coverage(region, only=own)
    return found.functions(first=own)
