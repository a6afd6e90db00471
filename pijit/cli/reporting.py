"""`--report`."""

import atexit
import os
import sys

from pijit import api
from pijit.cli.request import SUMMARY, Mistake, say
from pijit.graph.summary import Stages
from pijit.report import check_destination


def report_at_exit(destination: str, title: str) -> None:
    if destination != SUMMARY:
        try:
            destination = check_destination(destination)
        except ValueError as error:
            raise Mistake(error) from None
        Stages.keep_all = True
    atexit.register(_report, destination, title, os.getpid(), sys.path[not sys.flags.safe_path :])


def _report(destination: str, title: str, process: int, search_path: list[str]) -> None:
    if os.getpid() != process:
        return
    sys.path[:] = search_path  # the program's files must not pass for the libraries that are imported now
    explanation = api.explain()
    explanation.name = title
    if destination == SUMMARY:
        explanation.show(brief=True, file=sys.__stderr__)
        return
    try:
        explanation.save(destination)
    except OSError as error:
        say(f"cannot write {destination}: {error.strerror}")
