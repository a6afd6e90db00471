"""Work that the command does after the program, which must not change how the process ends."""

import atexit
import contextlib
from collections.abc import Callable

from pijit.cli.request import Request


def at_exit(request: Request, work: Callable[[], None]) -> None:
    atexit.register(_run, request, work)


def _run(request: Request, work: Callable[[], None]) -> None:
    """Python ends by SIGINT if the last source text that it ran was interrupted, and imports run some of their own."""
    try:
        work()
    finally:
        if request.was_interrupted:
            with contextlib.suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")
