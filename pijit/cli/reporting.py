"""`--report`."""

from __future__ import annotations

import os
import sys

from pijit import api, options
from pijit.cli.ending import at_exit
from pijit.cli.request import SUMMARY, Mistake, Request, say
from pijit.cpython import probe
from pijit.graph.summary import Stages
from pijit.platform.light_typing import TYPE_CHECKING
from pijit.report import check_destination

if TYPE_CHECKING:
    from pijit.report.recording import Recording

_NO_TIMES = "the report has no times"


def report_at_exit(request: Request, destination: str) -> None:
    if destination != SUMMARY:
        try:
            destination = check_destination(destination)
        except ValueError as error:
            raise Mistake(error) from None
        Stages.keep_all = destination.lower().endswith(".html")
    recordings: list[Recording] = []
    process, search_path = os.getpid(), sys.path[not sys.flags.safe_path :]
    # Before the engine is imported, so that it has stopped by then.
    at_exit(request, lambda: _report(request, destination, process, search_path, recordings))
    if not options.resolve({}).disable and probe.can_compile():
        from pijit.report.recording import Recording

        try:
            recordings.append(Recording())
        except OSError as error:
            say(f"{_NO_TIMES}: {error}")


def _can_store() -> bool:
    from pijit.cli import preparing

    try:
        preparing.check(options.resolve({}))
    except Mistake:
        return False
    return True


def _report(
    request: Request, destination: str, process: int, search_path: list[str], recordings: list[Recording]
) -> None:
    if os.getpid() != process:
        return
    try:
        runs = [recording.stop() for recording in recordings]
    except OSError as error:
        runs = []
        say(f"{_NO_TIMES}: {error}")
    sys.path[:] = search_path  # the program's files must not pass for the libraries that are imported now
    explanation = api.explain()
    explanation.name = request.title
    for run in runs:
        if request.typed:
            run.lend_source(*request.typed)
        explanation._add(run, _can_store())
    if destination == SUMMARY:
        explanation.show(brief=True, file=sys.__stderr__)
        return
    try:
        explanation.save(destination)
    except OSError as error:
        say(f"cannot write {destination}: {error.strerror}")
