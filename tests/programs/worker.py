"""Check programs in a child process, so that a crash, a hang or a runaway allocation is only a result."""

import faulthandler
import multiprocessing
import resource
import tempfile
import traceback
from dataclasses import astuple, dataclass
from unittest import mock

from tests.modes import MODES
from tests.programs.harness import compare, observe

_BATCH = 250  # programs for each child
_MEMORY_LIMIT = 4 << 30
_POLL_OFTEN = 1500  # instructions, so that short runs of bytecode meet polls too
_START_SECONDS = 60
_PLAIN_SECONDS = 5


@dataclass(frozen=True)
class Outcome:
    failure: str | None = None  # "differs", "raises", "crashes" or "hangs"
    level: str = ""  # "plain" where the program itself is at fault
    detail: str = ""
    ran_compiled: bool = False
    ran_native: bool = False
    called_out: bool = False
    was_stored: bool = False  # it has run code that another process had compiled

    def __str__(self):
        return f"{self.level} {self.failure}: {self.detail}"


class Worker:
    def __init__(self, seconds, compilations, optimised, is_untouched=False):
        """If it `is_untouched`, nothing is set, so that the first program is what loads the compiler."""
        self.seconds = seconds
        self.settings = {
            "pijit.strategy.verdicts.MOST_FORCED_COMPILATIONS": compilations,
            "pijit.codegen.python_region.INSTRUCTIONS_BETWEEN_POLLS": _POLL_OFTEN,
            **({"pijit.codegen.native.region.FORCED_DRAFT_WORK": -1} if optimised else {}),
        }
        if is_untouched:
            self.settings = {}
        self.process = None
        self.served = 0

    def check(self, program, levels, store=None):
        """The first failure of the program at these levels, or what ran if there is none. `store` is a folder."""
        if self.process is None or self.served == _BATCH:
            self._start()
        self.served += 1
        self.connection.send((program, levels, store))
        ran_compiled = ran_native = called_out = was_stored = False
        for level in ("plain", *levels):
            outcome = self._receive(level)
            if outcome.failure:
                if (level, outcome.failure) != ("plain", "raises"):
                    self.close()  # its memory may be corrupt
                return outcome
            ran_compiled |= outcome.ran_compiled
            ran_native |= outcome.ran_native
            called_out |= outcome.called_out
            was_stored |= outcome.was_stored
        return Outcome(ran_compiled=ran_compiled, ran_native=ran_native, called_out=called_out, was_stored=was_stored)

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None

    def _start(self):
        self.close()
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.settings), daemon=True)
        self.process.start()
        theirs.close()
        self.served = 0
        if not self.connection.poll(_START_SECONDS):
            raise TimeoutError("the child process did not start")
        self.connection.recv()

    def _receive(self, level):
        seconds = _PLAIN_SECONDS if level == "plain" else self.seconds
        if not self.connection.poll(seconds):
            return Outcome("hangs", level, f"no answer in {seconds} s")
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return Outcome("crashes", level, f"exit code {self.process.exitcode}")


class Reloading:
    """Has each program compiled and stored by one process, and then run from the store by another."""

    def __init__(self, *settings):
        self._first, self._second = Worker(*settings), Worker(*settings)

    def check(self, program, levels):
        with tempfile.TemporaryDirectory() as store:
            outcome = self._first.check(program, levels, store)
            return outcome if outcome.failure else self._second.check(program, levels, store)

    def close(self):
        self._first.close()
        self._second.close()


def _serve(connection, settings):
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_LIMIT, _MEMORY_LIMIT))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    for name, value in settings.items():
        mock.patch(name, value).start()
    connection.send("ready")
    while True:
        program, levels, store = connection.recv()
        level = "plain"
        try:
            want = observe(program)
            connection.send(Outcome())
            for level in levels:
                verdict = compare(program, want, MODES[level] | ({"cache_dir": store} if store else {}))
                failure = "differs" if verdict.fault else None
                connection.send(Outcome(failure, level, *astuple(verdict)))
        except Exception:
            connection.send(Outcome("raises", level, traceback.format_exc()))
