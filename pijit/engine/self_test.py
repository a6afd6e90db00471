"""Lets native code be made only where a child process has found every fact about the platform to be right.

A snapshot tries first, since it has loaded the compiler already and the program cannot see it. But it also shares all
that the program has done to the process. So unless it passes, a new interpreter decides. The verdict is kept beside the
installed package, or else in the store.
"""

import contextlib
import os
import sys

from pijit.codegen.native import availability
from pijit.cpython import signals
from pijit.cpython.originals import io
from pijit.platform import files, machine, unpatched
from pijit.platform.light_typing import Any
from pijit.platform.unpatched import system
from pijit.runtime import build
from pijit.runtime.disk import Disk, digest
from pijit.runtime.interruptions import OWN_FILES

PASSED = "passed"
_UNDECIDED = "could not be run (`pijit env` tries again)"
_HOME = os.path.dirname(OWN_FILES.rstrip(os.sep))
# Not inside the package, whose folder would then outlast its removal and could still be imported.
_FOLDER, _NAME = os.path.join(_HOME, "__pycache__"), f"pijit.{sys.implementation.cache_tag}.self-test"
_MOST_VERDICTS = 8  # machines of several models may share an installation
_NO_ANSWER, _ALL_PASS = 99, 100  # a child's statuses; the higher ones name a check
_PATIENCE, _PATIENCE_WITH_COPY, _GAP = 120, 10, 0.002  # seconds; a copy may wait for a lock of another thread's

_verdicts: list[str] = []  # this process's, once it has one


def is_ready(cache_dir: str | None) -> bool:
    """Load LLVM if need be, and say whether native code may be made now. The first no comes with a warning."""
    if not availability.is_ready():
        return False
    found = verdict(cache_dir)
    is_trusted = found == PASSED or (found == _UNDECIDED and machine.IS_PROVEN)
    return availability.goes_on(None if is_trusted else f"its self-test {found}")


def verdict(cache_dir: str | None, doubts_failure: bool = False) -> str:
    """Give the words that follow "the self-test". LLVM must be ready."""
    if not _verdicts:
        disk, key = Disk(cache_dir), _key()
        kept = [files.contents(os.sep.join([_FOLDER, _NAME])), disk.read(_NAME) or b""]
        known = dict(line.partition(" ")[::2] for text in kept for line in text.decode("latin-1").splitlines())
        if key not in known or (doubts_failure and known[key] != PASSED):
            known.pop(key, None)
            known[key], is_sure = _run(doubts_failure)
            if key and is_sure:
                _keep("".join(f"{name} {words}\n" for name, words in [*known.items()][-_MOST_VERDICTS:]), disk)
        _verdicts.append(known[key])
    return _verdicts[0]


def _key() -> str:
    llvm = sys.modules["llvmlite"].__version__
    return build.identity() and digest(ascii([build.identity(), llvm]).encode()).hex()


def _keep(text: str, disk: Disk) -> None:
    path, data = os.sep.join([_FOLDER, _NAME]), text.encode("latin-1")
    draft = f"{path}.{system.urandom(8).hex()}"
    try:
        if not system.access(_FOLDER, system.F_OK):
            system.mkdir(_FOLDER)
        with io.FileIO(draft, "x") as file:
            file.write(data)
        system.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            system.unlink(draft)
        disk.write(_NAME, data)


def _run(insists: bool) -> tuple[str, bool]:
    """Give the verdict, and whether it will hold for other processes."""
    from pijit.codegen.native import checks
    from pijit.platform import children

    first = _ask_copy()
    if first == _ALL_PASS:
        return PASSED, True
    if first is None and machine.IS_PROVEN and not insists:  # not worth a child that the program would see
        return _UNDECIDED, False
    llvm: Any = sys.modules["llvmlite"]
    source = f"from {__name__} import answer; answer()"
    second = children.status_of(source, [_HOME, os.path.dirname(llvm.__path__[0])], _PATIENCE)
    is_sure = second not in (None, _NO_ANSWER)
    status = second if is_sure else first
    if status is None or status == _NO_ANSWER:
        return _UNDECIDED, False
    if 0 <= status - _ALL_PASS < len(checks.SUBJECTS):
        return PASSED if status == _ALL_PASS else f"failed on {checks.SUBJECTS[status - _ALL_PASS]}", is_sure
    return "ended abnormally" + f", with status {status}" * is_sure, status in children.CRASHES


def _status() -> int:
    try:
        from pijit.codegen.native import checks

        return _ALL_PASS + checks.first_failure()
    except (ImportError, MemoryError, OSError):
        return _NO_ANSWER


def _ask_copy() -> int | None:
    """Give 0 if it ends without a word."""
    from pijit.engine import aside
    from pijit.platform import snapshot, threads

    take = aside.awaited(lambda post: post(bytes([_status()]))) if snapshot.IS_POSSIBLE else None
    if take is None:
        return None
    try:
        copy = threads.without_signals(take)
    except OSError:
        return None
    deadline = unpatched.perf_counter() + _PATIENCE_WITH_COPY
    try:
        while not (copy.result() or copy.has_ended()):
            if unpatched.perf_counter() > deadline:
                return None
            unpatched.sleep(_GAP)
            signals.give_turn()
        return int.from_bytes(copy.result())
    finally:
        copy.end()


def answer() -> None:
    """Run the checks in the new interpreter, and end it."""
    from pijit.platform import children

    children.crash_quietly()
    system._exit(_status())
