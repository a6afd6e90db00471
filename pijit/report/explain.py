"""What `pijit.explain` returns."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from pijit.cpython.originals import collections
from pijit.report import check_destination, gain, model, printable, text, verdict

if TYPE_CHECKING:  # a report must work where nothing can be armed
    from pijit.cache.armed import ArmedCode
    from pijit.report.model import Run
    from pijit.report.profile import Profile
    from pijit.report.recording import Recorded


class Explanation:
    """What was compiled, guarded and left plain, by source line, at the moment of asking. `str()` is the report."""

    def __init__(
        self,
        name: str,
        chosen: list[ArmedCode],
        everything: list[ArmedCode] | None = None,
        fn: Any = None,
        is_watched: bool = False,
    ) -> None:
        self.name = name
        self._chosen, self._everything, self._fn = chosen, everything or [], fn
        self._is_watched = is_watched
        self._gain: gain.Gain | None = None
        self._profile: Profile | None = None
        self._survey()

    def _survey(self) -> None:
        chosen = self._chosen
        self._verdict = verdict.why_nothing_is_compiled(chosen, self._is_watched)
        self._seconds = sum(armed.counters.totals.get("compile_seconds", 0.0) for armed in chosen)
        if self._fn is None:  # of many, only those that have something to tell
            chosen = [armed for armed in chosen if armed.regions or armed.notes]
        times = self._profile.times if self._profile else model.Times()
        self._functions = model.survey(chosen, self._everything, times)
        if self._profile is not None:
            self._profile.drop_idle_remedies(self._functions)

    def _add(self, recorded: Recorded, can_store: bool) -> None:
        """Start from the time of this run."""
        from pijit.report.profile import Profile

        self._profile = Profile(recorded, self._everything, can_store)
        self._survey()

    @property
    def _run(self) -> Run | None:
        return self._profile.run if self._profile else None

    def measure(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Call the function with these arguments many times, compiled and plainly, and add the gain to the report."""
        self._gain = gain.measure(self._fn, args, kwargs)
        self._survey()
        return self

    @property
    def _headline(self) -> str:
        return printable(self._summary + (f"; {self._gain}" if self._gain else ""))

    @property
    def _summary(self) -> str:
        if not any(function.is_compiled for function in self._functions):
            return f"{self.name} {'has no compiled code at its end' if self._run else self._verdict}"
        modes = collections.Counter(line.mode for function in self._functions for line in function.lines if line.mode)
        counts = ", ".join(f"{modes[mode]} {mode}" for mode in ("native", "bytecode", "plain") if modes[mode])
        inlined = not any(function.entries for function in self._functions)
        ending = "compiled as a part of its callers" if inlined else f"compiling took {self._seconds:.2f} s"
        return f"{self.name}: {modes.total()} line{'s' * (modes.total() != 1)} ({counts}); {ending}"

    def _rows(self, brief: bool) -> Iterator[text.Row]:
        if run := self._run:
            yield from text.overview(printable(self.name), run)
            if brief and run.functions:
                return
            yield []
        headline, functions = self._headline, self._functions
        yield from text.summary(headline, functions) if brief else text.listing(headline, functions, run)

    def __str__(self) -> str:
        return text.plain(self._rows(brief=False))

    __repr__ = __str__

    def show(self, brief: bool = False, file: IO[str] | None = None) -> None:
        """Print the report, in colour on a terminal. If `brief`, only what matters most."""
        text.show(self._rows(brief), file)

    def to_dict(self) -> dict[str, Any]:
        def without_stages(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: value for name, value in fields if name != "stages"}

        functions = [dataclasses.asdict(function, dict_factory=without_stages) for function in self._functions]
        return {
            "name": self.name,
            "summary": self._headline,
            "compile_seconds": self._seconds,
            "measured": self._gain and self._gain._asdict(),
            "run": self._run and dataclasses.asdict(self._run),
            "functions": functions,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_html(self) -> str:
        """One page that needs no other file, with the graph and the generated code at each stage."""
        from pijit.report.page import render

        return render("page.html", self._headline, self._functions, with_stages=True, name=self.name, run=self._run)

    def _repr_html_(self) -> str:
        from pijit.report.page import render

        return render("report.html", self._headline, self._functions, with_stages=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report in the form that the name asks for: `.html`, `.json` or `.txt`."""
        file = Path(check_destination(path))
        write = {"html": self.to_html, "json": self.to_json, "txt": self.__str__}[file.name.lower().rpartition(".")[2]]
        file.write_text(write() + "\n", encoding="utf-8")
