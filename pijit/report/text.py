"""An explanation as lines of text, plain or in colour."""

import dataclasses
from collections.abc import Iterator
from typing import IO

from pijit.report.gain import describe_ratio
from pijit.report.model import Entry, Function, Line, Note

Row = list[tuple[str, str]]  # pieces of text, each with its role

_MOST = 10  # of the guards of an entry, and of each list in a summary
_INDENT = " " * 17
_STYLES = {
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


def _source_row(line: Line) -> Row:
    return [("faint", f"{line.number:5}  "), (line.mode, f"{line.mode:10}"), ("source", line.text)]


def listing(headline: str, functions: list[Function]) -> Iterator[Row]:
    yield [("title", headline)]
    for function in functions:
        yield []
        yield [("title", function.name), ("faint", f"  {function.file}:{function.line}")]
        for line in function.lines:
            yield _source_row(line)
            for entry in line.entries:
                yield from _entry_rows(entry)
            for note in line.notes:
                yield from _note_rows(note)


def _ranking(title: str, places: list[tuple[int, Function, Line, list[Row]]]) -> Iterator[Row]:
    if places:
        yield []
        yield [("title", title + f" ({_MOST} of {len(places)})" * (len(places) > _MOST))]
    for _, function, line, remarks in sorted(places, key=lambda place: -place[0])[:_MOST]:
        yield [("", f"  {function.name}"), ("faint", f"  {function.file}:{line.number}")]
        yield _source_row(dataclasses.replace(line, text=line.text.lstrip()))
        yield from remarks


def summary(headline: str, functions: list[Function]) -> Iterator[Row]:
    """What matters most in a large program."""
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
