"""An explanation as lines of text, plain or in colour."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import IO

from pijit.report import NATIVE, OWN, PLAIN, WAITING, C
from pijit.report.gain import describe_ratio
from pijit.report.model import Entry, Function, Hot, Line, Note, Run

Row = list[tuple[str, str]]  # pieces of text, each with its role

_MOST = 10  # of the guards of an entry, and of each list in a summary
_INDENT = " " * 17
_MOST_HOT = 4  # functions, and lines; so many fit a screen
_LONGEST_SOURCE = 70
SHARE_NAMES = {NATIVE: "native code", PLAIN: "plain Python", C: "C", OWN: "pijit", WAITING: "waiting"}
_STYLES = {
    C: "blue",
    "title": "bold",
    "faint": "dim",
    "native": "green",
    "bytecode": "cyan",
    "plain": "yellow",
    "break": "yellow",
    "declined": "yellow",
    "exit": "magenta",
    "recompile": "magenta",
}


def times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def describe_entry(entry: Entry) -> str:
    facts = [f"{'native code' if entry.mode == 'native' else 'bytecode'} runs from {entry.start}"]
    if entry.gain:
        facts.append(describe_ratio(entry.gain))
    if entry.instructions:
        facts.append(f"{entry.instructions:,} instructions so far")
    return "; ".join(facts)


def describe_note(note: Note) -> str:
    return note.text + f", {times(note.count)}" * (note.count > (note.kind == "recompile"))


def describe_run(name: str, run: Run) -> tuple[str, str]:
    saved = run.saved_seconds
    outcome = f"{'saved' if saved > 0 else 'lost'} about {abs(saved):.2f} s" if abs(saved) >= 0.005 else "saved nothing"
    speed = f"{run.plain_seconds / run.seconds:.1f}x the plain speed"
    return (
        f"{name} ran for {run.seconds:.2f} s; plain Python would take about {run.plain_seconds:.2f} s ({speed})",
        f"pijit cost {run.cost_seconds:.2f} s (most of all for {next(iter(run.costs))}); compiled code {outcome}",
    )


def place(file: str, line: int) -> str:
    """A file is named from the working folder, or from the library's."""
    inside = file.removeprefix(os.path.join(os.path.dirname(os.__file__), ""))
    with contextlib.suppress(OSError):  # the program may have removed it
        inside = inside.removeprefix(os.path.join(os.getcwd(), ""))
    return f"{inside.rpartition('-packages' + os.sep)[2]}:{line}"


def _hot_rows(title: str, found: list[Hot], given: set[str]) -> Iterator[Row]:
    if found:
        yield []
        yield [("title", title)]
    for hot in found[:_MOST_HOT]:
        cut = hot.text if len(hot.text) <= _LONGEST_SOURCE else hot.text[: _LONGEST_SOURCE - 3] + "..."
        where = place(hot.file, hot.line) + f", from {hot.called_from}" * bool(hot.called_from)
        subject = ("source", cut) if cut else ("", hot.function)
        yield [("", f"{hot.share:5.0%}  "), (hot.mode, f"{hot.mode:9}"), subject, ("faint", f"  {where}")]
        is_repeated = hot.mode == NATIVE and hot.reason in given
        yield [("", f"{'':16}{'native code runs from here, as above' if is_repeated else hot.reason}")]
        given.add(hot.reason)
        if hot.remedy and hot.remedy not in given:
            given.add(hot.remedy)
            yield [("faint", f"{'':16}remedy: {hot.remedy}")]


def overview(name: str, run: Run) -> Iterator[Row]:
    first, second = describe_run(name, run)
    shares = [(mode, f"{SHARE_NAMES[mode]} {share:.0%}   ") for mode, share in run.shares.items()]
    yield from ([("title", first)], [("", second)], shares)
    given: set[str] = set()
    yield from _hot_rows("Hottest functions", run.functions, given)
    yield from _hot_rows("Hottest lines", run.lines, given)


def own_seconds(line: Line) -> float:
    return sum(line.seconds.get(mode, 0.0) for mode in SHARE_NAMES)


def _entry_rows(entry: Entry) -> Iterator[Row]:
    yield [(entry.mode, f"{_INDENT}^ {describe_entry(entry)}")]
    for title, facts in (("guards", entry.guards), ("bindings", entry.bindings)):
        if facts:
            more = f" and {len(facts) - _MOST} more" * (len(facts) > _MOST)
            yield [("faint", f"{_INDENT}  {title}: {', '.join(facts[:_MOST])}{more}")]


def _note_rows(note: Note) -> Iterator[Row]:
    yield [(note.kind, f"{_INDENT}^ {note.kind}: {describe_note(note)}")]
    if note.remedy:
        yield [("faint", f"{_INDENT}  remedy: {note.remedy}")]


def _source_row(line: Line, run: Run | None) -> Row:
    share = own_seconds(line) / run.seconds if run else 0.0
    marks = (
        [(line.mode, f"{line.mode:10}")] if share < 0.005 else [(line.mode, f"{line.mode:6}"), ("", f"{share:3.0%} ")]
    )
    return [("faint", f"{line.number:5}  "), *marks, ("source", line.text)]


def listing(headline: str, functions: list[Function], run: Run | None) -> Iterator[Row]:
    yield [("title", headline)]
    for function in functions:
        yield []
        yield [("title", function.name), ("faint", f"  {function.file}:{function.line}")]
        for line in function.lines:
            yield _source_row(line, run)
            for entry in line.entries:
                yield from _entry_rows(entry)
            for note in line.notes:
                yield from _note_rows(note)


def _ranking(title: str, places: list[tuple[int, Function, Line, list[Row]]]) -> Iterator[Row]:
    if places:
        yield []
        yield [("title", title + f" ({_MOST} of {len(places)})" * (len(places) > _MOST))]
    for _, function, line, remarks in sorted(places, key=lambda found: -found[0])[:_MOST]:
        yield [("", f"  {function.name}"), ("faint", f"  {function.file}:{line.number}")]
        yield _source_row(dataclasses.replace(line, text=line.text.lstrip()), None)
        yield from remarks


def summary(headline: str, functions: list[Function]) -> Iterator[Row]:
    """What matters most in a large program, where there are no samples to go by."""
    entries, departures, declined = [], [], []
    for function in functions:
        for line in function.lines:
            entries += [(each.instructions, function, line, [next(_entry_rows(each))]) for each in line.entries]
            departures += [(note.count, function, line, list(_note_rows(note))) for note in line.notes if note.count]
        notes = [(note, line) for line in function.lines for note in line.notes]
        if not function.is_compiled and any(note.kind == "declined" for note, _ in notes):
            note, line = min(notes, key=lambda pair: pair[0].reason == "NO_GAIN")  # a break says more
            declined.append((len(notes), function, line, list(_note_rows(note))))
    yield [("title", headline)]
    yield from _ranking("Busiest compiled code", entries)
    yield from _ranking("Most frequent breaks, exits and recompilations", departures)
    yield from _ranking("Hot, but left plain", declined)


def plain(found: Iterator[Row]) -> str:
    return "\n".join("".join(text for _, text in row).rstrip() for row in found)


def show(found: Iterator[Row], file: IO[str] | None) -> None:
    from rich.console import Console
    from rich.syntax import Syntax
    from rich.text import Text

    syntax = Syntax("", "python", theme="ansi_dark", background_color="default")

    def styled(role: str, text: str) -> Text:
        return syntax.highlight(text)[: len(text)] if role == "source" and text else Text(text, _STYLES.get(role, ""))

    console = Console(file=file, soft_wrap=True)
    for row in found:
        line = Text.assemble(*(styled(*piece) for piece in row))
        line.rstrip()
        console.print(line)
