"""Does some work in a copy of this process, of which the program learns nothing.

The system is asked directly, so no handler of `fork` runs, no `SIGCHLD` comes, and `os.wait` does not see the copy.
The work is done by a copy of that copy, which is never waited for, so that its time and memory are not counted as those
of the program's children. Both die with the thread that has started them. Only Linux has such calls.
"""

import _signal  # type: ignore[import-not-found]
import contextlib
import ctypes
import mmap
from collections.abc import Callable
from zlib import crc32

from pijit.platform import IS_LINUX, files, machine, threads, unpatched
from pijit.platform.unpatched import system

Post = Callable[[bytes], None]

MOST_BYTES = 32 << 20  # of the result; only the pages that it fills are ever made
_CLONE, _ALL_CHILDREN = 220 if machine.PROCESSOR == machine.ARM else 56, 0x40000000
_ON_PARENTS_DEATH, _MAY_DUMP_CORE = 1, 4  # for `prctl`
_WORKER, _LENGTH, _HAS_NO_FILES, _CHECKSUM, _HEADER_BYTES = 0, 1, 2, 3, 32
_LOOKS, _GAP_MICROSECONDS = 200, 100  # while the copy has the program's files
IS_POSSIBLE = IS_LINUX and machine.is_supported()
if IS_POSSIBLE:
    _LIBRARY = ctypes.PyDLL(None)
    _call_system = ctypes.PYFUNCTYPE(*[ctypes.c_long] * 7)(("syscall", _LIBRARY))


def private_megabytes() -> float:
    """Give the memory whose pages the program would have to copy, as it writes to them after a snapshot."""
    _, resident, of_files, *_ = files.contents("/proc/self/statm", 200).split() or (0, 0, 0)
    return (int(resident) - int(of_files)) * mmap.PAGESIZE / 2**20


def _die_with(parent: int) -> None:
    _LIBRARY.prctl(_ON_PARENTS_DEATH, ctypes.c_long(_signal.SIGKILL))
    if system.getppid() != parent:
        system._exit(1)


def _withdraw() -> None:
    """Be the first to go if memory runs out, and leave no trace."""
    for _ in range(3):
        system.open("/dev/null", system.O_RDWR)
    with contextlib.suppress(OSError):  # as in a server that has changed its user
        system.write(system.open("/proc/self/oom_score_adj", system.O_WRONLY), b"1000")
    _LIBRARY.prctl(_MAY_DUMP_CORE, ctypes.c_long(0))


class Snapshot:
    """Start it on a thread that takes no signals. `in_copy` calls its argument, which copies the process.

    A copy `gives_way` to the program, unless that is waiting for it or being watched. It may keep one `file` open.
    """

    def __init__(
        self,
        work: Callable[[Post], object],
        in_copy: Callable[[Callable[[], int]], int],
        gives_way: bool = True,
        file: int = -1,
    ) -> None:
        if not IS_POSSIBLE:
            raise OSError("only Linux can copy a process unnoticed")
        self._gives_way, self._file = gives_way, file
        self._shared = mmap.mmap(-1, MOST_BYTES)
        self._header = memoryview(self._shared).cast("q")
        parent = system.getpid()
        self._keeper = in_copy(map(_call_system, *[[word] for word in (_CLONE, 0, 0, 0, 0, 0)]).__next__)
        if self._keeper < 0:
            raise OSError("the process cannot be copied")
        if not self._keeper:
            try:
                self._keep(parent, work)
            finally:
                system._exit(0)
        self._wait_for_files()

    def _wait_for_files(self) -> None:
        """Keep the GIL until the copy has closed them. Else a port, lock or pipe would outlast the program's close."""
        for _ in range(_LOOKS):
            if self._header[_HAS_NO_FILES]:
                return
            _LIBRARY.usleep(_GAP_MICROSECONDS)

    def _keep(self, parent: int, work: Callable[[Post], object]) -> None:
        for name in files.names("/proc/self/fd"):  # some builds' `closerange` tries every number
            if int(name) != self._file:
                _LIBRARY.close(int(name))
        self._header[_HAS_NO_FILES] = 1
        _die_with(parent)
        _withdraw()
        if self._gives_way:
            system.nice(5 if threads.usable_cores() > 1 else 13)  # the latter leaves the program 95% of its only core
        keeper = system.getpid()
        _LIBRARY.signal(_signal.SIGCHLD, ctypes.c_long(_signal.SIG_IGN))
        if worker := _call_system(_CLONE, _signal.SIGCHLD, 0, 0, 0, 0):
            self._header[_WORKER] = max(0, worker)
            system.wait()  # it fails, once the worker has gone
        else:
            _die_with(keeper)
            work(self._post)

    def _post(self, result: bytes) -> None:
        self._shared[_HEADER_BYTES : _HEADER_BYTES + len(result)] = result
        self._header[_CHECKSUM], self._header[_LENGTH] = crc32(result), len(result)

    def result(self) -> bytes:
        """Give what the work has posted, if anything. The work may go on after that."""
        found = self._shared[_HEADER_BYTES : _HEADER_BYTES + self._header[_LENGTH]]
        return found if crc32(found) == self._header[_CHECKSUM] else b""  # on Arm, the length may arrive first

    def busy_seconds(self) -> float:
        """Give the worker's CPU time, or 0 while there is no worker."""
        try:
            return unpatched.clock_gettime(~self._header[_WORKER] << 3 | 2) if self._header[_WORKER] else 0.0
        except OSError:
            return 0.0

    def has_ended(self, waits: bool = False) -> bool:
        try:
            if self._keeper and system.waitpid(self._keeper, _ALL_CHILDREN | (not waits) * system.WNOHANG)[0]:
                self._keeper = 0
        except ChildProcessError:
            self._keeper = 0
        return not self._keeper

    def end(self) -> None:
        if not self.has_ended():
            _LIBRARY.kill(self._header[_WORKER] or self._keeper, _signal.SIGKILL)
            _LIBRARY.kill(self._keeper, _signal.SIGCONT)
            self.has_ended(waits=True)
