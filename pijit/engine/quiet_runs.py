"""Remembers that a run has found nothing more to compile, so that the next with the same arguments need not look."""

import atexit
import marshal
import sys

from pijit.cache.watches import WATCHES
from pijit.cpython import release
from pijit.engine import back_ends, background, events, stored
from pijit.engine.machine import MACHINE
from pijit.options import Options
from pijit.platform import machine
from pijit.runtime import own_builtins
from pijit.runtime.disk import Disk
from pijit.store import catalogue

_mark: list[str] = []  # once the last run has been recalled


def _file() -> str:
    return f"{stored.main_section()}/quiet"


def _setting(options: Options) -> list[object]:
    """Give what a run has to share with the last. Reading pijit's own files, as the store does, would take too long."""
    values = catalogue.may_store(options) and catalogue.shaping_values(options)
    return [values, back_ends.is_native(options), release.BUILD, machine.identity()]


def recall(options: Options) -> None:
    """Tell the budget of the last run, unless that has been done."""
    if not _mark:
        arguments = vars(sys).get("argv")
        if not stored.main_is_file():  # one `-c`, or one prompt, says nothing of the next
            return
        texts = [each for each in arguments[1:] if type(each) is str] if type(arguments) is list else []
        _mark.append(stored.program_mark(_setting(options), *texts))
        data = Disk(options.cache_dir).read(_file())
        mark, seconds = marshal.loads(data) if data else ("", 0.0)
        if mark == _mark[0]:
            MACHINE.charge(events.WasQuiet(seconds))


@atexit.register
def _remember() -> None:
    """A run that has compiled something may leave more to be done. A job that it has outrun would be outrun again."""
    budget, now = MACHINE.budget, MACHINE.now()
    has_compiled = budget.is_loaded or background.has_delivered()
    is_quiet = now > 2 * budget.first_look and not has_compiled
    if (budget.is_lifted or is_quiet) and _mark and WATCHES and not own_builtins.are_replaced():
        Disk(WATCHES[0].options.cache_dir).write(_file(), marshal.dumps((_mark[0], now)))
