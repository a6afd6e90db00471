"""Makes a snapshot a safe place for the compiler: none of the program's code is to run there."""

import _imp
import importlib.machinery
import marshal
import sys
import warnings
from _contextvars import copy_context
from collections.abc import Callable

from pijit.cpython import abstract_classes, audit, gil
from pijit.cpython.data_stack import in_one_chunk
from pijit.engine.deliveries import Outcome, Report
from pijit.platform import snapshot, unpatched
from pijit.platform.light_typing import Any
from pijit.platform.snapshot import Post, Snapshot

_put_away: list[object] = []  # so that no finaliser runs


def _shut_out_program() -> None:
    machinery: Any = importlib.machinery
    _put_away.extend([[*sys.meta_path], sys.stdout, sys.stderr, [*warnings.filters]])
    sys.meta_path[:] = machinery.BuiltinImporter, machinery.FrozenImporter, machinery.PathFinder
    sys.stdout = sys.stderr = None
    warnings.simplefilter("ignore")
    vars(sys.modules["_frozen_importlib"])["_module_locks"].clear()  # their threads have not come along
    abstract_classes.note_token()


def _can_copy() -> bool:
    return not (_imp.lock_held() or audit.is_audited()) and bool(gil.switch_count_address())


def awaited(work: Callable[[Post], None]) -> Callable[[], Snapshot] | None:
    """Give what starts work that this thread will wait for. None if no snapshot can be taken now."""

    def run(post: Post) -> None:
        _shut_out_program()
        work(post)

    return (lambda: Snapshot(run, gil.in_copy, gives_way=False)) if _can_copy() else None


def prepared(work: Callable[[Report], None]) -> Callable[[], Snapshot] | None:
    """Give what starts the work, with this thread's context. None if no snapshot can be taken now."""
    if not _can_copy():
        return None
    context = copy_context()

    def run(post: Post) -> None:
        def report(outcome: Outcome, *details: Any) -> None:
            result = marshal.dumps((outcome.name, unpatched.process_time(), *details))
            post(result) if len(result) < snapshot.MOST_BYTES // 2 else report(Outcome.UNSTORABLE)

        _shut_out_program()
        context.run(in_one_chunk, work, report)

    return lambda: Snapshot(run, gil.in_copy)
