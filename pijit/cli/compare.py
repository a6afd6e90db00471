"""`--compare` runs a program plainly and compiled, each in a process of its own, on the same input."""

import contextlib
import difflib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from typing import IO, NamedTuple

from pijit.cli.request import FILE, Request, say
from pijit.cpython.originals import itertools
from pijit.report import printable

_MOST_LINES = 40  # of a difference
_LAST_REMARKS = re.compile(rb"(?:pijit: include: .*\n)+\Z")  # which only the end of a run can give


class Finished(NamedTuple):
    seconds: float
    status: int
    output: bytes
    errors: bytes


class ReplayedInput:
    """Standard input, replayed for each run. It is read as the runs go, since it may never end."""

    def __init__(self) -> None:
        self._chunks = [b""] if sys.stdin is None or sys.stdin.isatty() else []
        self._reading = threading.Lock()

    def feed(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            for index in itertools.count():
                if index == len(self._chunks):
                    with self._reading:
                        if index == len(self._chunks):
                            self._chunks.append(os.read(0, 1 << 16))
                if not self._chunks[index]:
                    return
                pipe.write(self._chunks[index])
                pipe.flush()


def _run(arguments: list[str], given: ReplayedInput, **variables: str) -> Finished:
    # The same seed for both, or the order of a set would pass for a difference.
    environment = {"PYTHONHASHSEED": "1"} | dict(os.environ) | variables
    command = [sys.executable, *subprocess._args_from_interpreter_flags(), *arguments]  # type: ignore[attr-defined]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=errors, env=environment)
        threading.Thread(target=given.feed, args=[child.stdin], daemon=True).start()
        status, seconds = child.wait(), time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        return Finished(seconds, status, output.read(), errors.read())


def _difference(title: str, plain: bytes, compiled: bytes) -> list[str]:
    if plain == compiled:
        return []
    before, after = (text.decode(errors="backslashreplace").split("\n") for text in (plain, compiled))
    first = next((n for n, pair in enumerate(zip(before, after)) if pair[0] != pair[1]), min(len(before), len(after)))
    shown = slice(max(first - 2, 0), first + _MOST_LINES)  # a diff of everything could take longer than the program
    lines = difflib.unified_diff(before[shown], after[shown], "plain", "pijit", n=2, lineterm="")
    return [f"{title} differs from line {first + 1}:", *(printable(line) for line in lines if line[:2] != "@@")]


def compare(request: Request) -> int:
    program, given = request.for_python(), ReplayedInput()
    flags = [flag for flag in request.flags if flag != "--compare"]
    # By its path, an installed command would be a mere script, whose workers are left alone.
    named = [*request.python_flags, FILE, os.path.basename(request.program[0]), *request.program[1:]]
    try:
        plain = _run(program, given, PIJIT_DISABLE="1")
        compiled = _run(["-m", "pijit", *flags, *(named if request.is_installed else program)], given)
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    if (
        compiled.status == 2 and plain.status != 2 and compiled.errors and not _without_our_remarks(compiled.errors)
    ):  # it could not start
        sys.stderr.buffer.write(compiled.errors)
        return 2
    remarks = b"".join(_LAST_REMARKS.findall(compiled.errors))
    for stream, data in ((sys.stdout, plain.output), (sys.stderr, plain.errors + remarks)):
        stream.buffer.write(data)
        stream.flush()
    differences = [
        *_difference("standard output", plain.output, compiled.output),
        *_difference("standard error", plain.errors, _without_our_remarks(compiled.errors.removesuffix(remarks))),
        *[f"the exit status differs: {plain.status} plainly, {compiled.status} with pijit"]
        * (plain.status != compiled.status),
    ]
    print(
        f"plain  {plain.seconds:8.2f} s",
        f"pijit  {compiled.seconds:8.2f} s   {plain.seconds / compiled.seconds:.1f}x the speed, compiling included",
        *differences or [f"the output and the exit status ({plain.status}) are the same"],
        sep="\n",
        file=sys.stderr,
    )
    return 1 if differences or plain.status else 0


def _without_our_remarks(errors: bytes) -> bytes:
    """Drop pijit's own lines from the start of a child's error output. This process has printed them already."""
    while errors.startswith(b"pijit: "):
        errors = errors.partition(b"\n")[2]
    return errors
