"""Gathers what was compiled, guarded and left plain, by function and source line."""

from __future__ import annotations

import sys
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

_GIVEN_UP = (Reason.NO_GAIN, Reason.TOO_LARGE, Reason.UNSTEADY, Reason.FAULT)
_MODES = ("", "plain", "bytecode", "native")  # a line has the best of its instructions' modes, unless it breaks
_MOST_LINES_TO_ASSEMBLE = 5000  # of IR, which has to be compiled again for that
_CONTEXT = 2  # lines, around those of a module that are worth showing


@dataclass
class Note:
    kind: str  # "break", "exit", "recompile" or "declined"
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


class _Survey:
    def __init__(self) -> None:
        self.listings: dict[Listing, None] = {}
        self.lines: dict[tuple[str, int], Line] = {}
        self.broken: set[tuple[str, int]] = set()

    def line(self, listing: Listing, number: int) -> Line:
        file = listing.code.co_filename
        if (file, number) not in self.lines:
            self.lines[file, number] = Line(number, printable(source_line(listing.code, number).rstrip().expandtabs(4)))
        return self.lines[file, number]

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
        for where, pc, cause in list(armed.notes):
            if cause.reason is Reason.NO_GAIN and (gain := armed.journal.gains.get(pc)):
                cause = Fallback(Reason.MEASURED, f"{gain:.2f}")
            self.note(where, pc, "declined" if cause.reason in (*_GIVEN_UP, Reason.MEASURED) else "break", cause)

    def function(self, listing: Listing) -> Function:
        code, span = listing.code, _span(listing)
        lines = [self.line(listing, number) for number in span]
        if code.co_name == "<module>":
            telling = [line.number for line in lines if line.notes or line.entries or line.mode not in ("", "plain")]
            own = _lines_of(listing, range(len(listing.instructions)))
            near = {number + step for number in own.intersection(telling) for step in range(-_CONTEXT, _CONTEXT + 1)}
            lines = [line for line in lines if line.number in near & own]
        return Function(printable(code.co_qualname), printable(code.co_filename), span.start, lines)

    def functions(self, first: set[Listing]) -> list[Function]:
        def order(listing: Listing) -> tuple[bool, str, int]:
            return listing not in first, listing.code.co_filename, listing.code.co_firstlineno

        for listing in list(self.listings):
            self.mark(listing, range(len(listing.instructions)), "plain")
        for place in self.broken:
            self.lines[place].mode = "plain"
        found = [self.function(listing) for listing in sorted(self.listings, key=order)]
        # A comprehension, lambda or inner function is shown once, as a part of what encloses it.
        shown: set[int] = set()
        for function in sorted(found, key=lambda function: (function.name.endswith(">"), -len(function.lines))):
            function.lines = [line for line in function.lines if id(line) not in shown]
            shown.update(map(id, function.lines))
        return [function for function in found if function.lines]


def survey(chosen: list[ArmedCode], everything: list[ArmedCode]) -> list[Function]:
    """Describe the chosen code, what it calls, and what has become of it inside the regions of `everything` else."""
    found = _Survey()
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


def why_nothing_is_compiled(chosen: list[ArmedCode], is_watched: bool) -> str:
    if not (chosen or is_watched):
        return "was not given to pijit, or pijit is disabled"
    if any(armed.notes for armed in chosen):
        return "runs as plain Python"
    if sys.gettrace() or sys.getprofile():
        return "runs as plain Python while a debugger, profiler or coverage tool is active"
    return "has not run enough to be compiled"
