"""Samples a program from a copy of its process. The program does not stop for it, and native code does not exit."""

from __future__ import annotations

import marshal
import sys

from pijit.codegen.native import offsets
from pijit.cpython import gil
from pijit.cpython.onlooker import TORN, Frame, Onlooker, own_thread
from pijit.cpython.originals import array, functools
from pijit.platform import files, snapshot, threads, unpatched
from pijit.platform.light_typing import NamedTuple
from pijit.platform.snapshot import Post, Snapshot
from pijit.platform.unpatched import system
from pijit.report import NATIVE, OWN, PLAIN, WAITING, C
from pijit.runtime.interruptions import OWN_FILES
from pijit.runtime.trigger import NATIVE_CONTEXT

_GAP, _SAMPLES = 0.002, 3000  # seconds at least; and so many for each time that the age grows by a factor of e
_LONGEST_SLEEP = 0.05  # seconds, for which the program's end may have to wait
_TICK = 0.01  # seconds, by which another process's CPU clock may lag
_PATIENCE = 5  # seconds
_ATTEMPTS = 4
# pijit's frames below which the program itself runs.
_RUNNERS = "__main__ cli/ frontends/ integrations/ runtime/resuming capture/standins/ codegen/python_region"
_PASSAGES = tuple(OWN_FILES + start for start in _RUNNERS.split())
# What pijit is doing, by the first of these files that has a frame.
_CHORES = {
    "engine/compiling.py": "compiling",
    "engine/fetching.py": "installing",
    "feedback/observer.py": "observing",
    "engine/working.py": "observing",
    "engine/exits.py": "exits from compiled code",
    "runtime/resuming.py": "exits from compiled code",
}
STARTING, _SEARCHING = "starting", "finding hot code"


class Spot(NamedTuple):
    """An instruction. The first three fields name its function."""

    file: str
    name: str
    first_line: int
    line: int  # 0 if the frame had ended before it could be read
    span: tuple[int | None, ...]  # its last line, and its columns


class Sight(NamedTuple):
    """What a sample has seen."""

    mode: str
    stack: tuple[int, ...] = ()  # the numbers of spots, the innermost first
    subject: str = ""  # what C works on, or what pijit does
    gate: int = 0  # the address of the one whose native code runs


class Samples(NamedTuple):
    spots: list[Spot]
    sights: list[Sight]
    rows: list[tuple[float, float, float, int]]  # when, the seconds of work and of waiting since the last, the sight


def _is_own_work(frames: list[Frame]) -> bool:
    """It is unless the innermost of pijit's frames is there to run the program, and is not importing for itself."""
    for depth, frame in enumerate(frames):
        if frame.code.file.startswith(OWN_FILES):
            is_importing = frames[max(0, depth - 1)].code.name in ("_find_and_load", "_handle_fromlist")
            return is_importing or not frame.code.file.startswith(_PASSAGES)
    return False


class _Sampler:
    def __init__(self, onlooker: Onlooker, process: int) -> None:
        self._onlooker, self._process = onlooker, process
        self.spots: dict[Spot, int] = {}
        self._context = 0

    def _is_running(self, thread: int) -> bool:
        status = files.contents(f"/proc/{self._process}/task/{self._onlooker.native_id(thread)}/stat", 100)
        return status.rpartition(b") ")[2][:1] == b"R"

    def _stack(self, frames: list[Frame], has_ended: bool = False) -> tuple[int, ...]:
        numbers: list[int] = []
        for code, unit, _ in frames:
            if not code.file.startswith(OWN_FILES):
                line, *span = code.positions[unit] if unit < len(code.positions) else (0,)
                is_lost = has_ended and not numbers
                spot = Spot(code.file, code.name, code.line, *((0, ()) if is_lost else (line or 0, (*span,))))
                numbers.append(self.spots.setdefault(spot, len(self.spots)))
        return (*numbers[:1], *reversed(dict.fromkeys(reversed(numbers[1:]))))  # a recursion counts where it starts

    def _native_state(self) -> memoryview:
        self._context = self._context or self._onlooker.word(NATIVE_CONTEXT.buffer_info()[0])
        size = offsets.TABLE + 8
        return memoryview(self._onlooker.read(self._context, size) if self._context else bytes(size)).cast("Q")

    def _look_at(self, thread: int, has_gil: bool) -> Sight:
        look, state, activity = self._onlooker, self._native_state(), ""
        for _ in range(_ATTEMPTS):
            frames = look.frames(thread)
            if state[offsets.ACTIVE >> 3] and state[offsets.THREAD >> 3] == thread:
                gate = look.word(state[offsets.TABLE >> 3] + offsets.Header.GATE)
                return Sight(NATIVE, self._stack(frames), gate=gate)
            if _is_own_work(frames) or not (stack := self._stack(frames)):
                break
            activity, subject = look.activity(next(f for f in frames if not f.code.file.startswith(OWN_FILES)))
            if activity != "gate":
                is_in_c = activity in ("C", "call out") or not has_gil
                return Sight(C, stack, subject) if is_in_c else Sight(PLAIN, self._stack(frames, activity == "ended"))
            if self._native_state() == state:  # else native code has started since, and the moment has passed
                break
        own_files = [frame.code.file.removeprefix(OWN_FILES) for frame in frames]
        is_starting = not any(file.startswith(("engine/", "runtime/")) for file in own_files) and activity != "gate"
        chores = [chore for file, chore in _CHORES.items() if file in own_files]
        return Sight(OWN, subject=chores[0] if chores else STARTING if is_starting else _SEARCHING)

    def take(self) -> Sight | None:
        look = self._onlooker
        for _ in range(_ATTEMPTS):
            try:
                if thread := next(filter(self._is_running, filter(None, [look.holder(), *look.threads()])), 0):
                    return self._look_at(thread, has_gil=thread == look.holder())
                return Sight(WAITING, self._stack(look.frames(look.main)))
            except TORN:
                continue
        return None


def _watch(file: int, process: int, main: tuple[int, int], is_over: int, post: Post) -> None:
    sys.path[:] = [each for each in sys.path if each.startswith(sys.base_prefix)]  # not the program's
    onlooker, clock = Onlooker(file, main), ~process << 3 | 2
    sampler, sights, rows = _Sampler(onlooker, process), dict[Sight, int](), []
    started = last = unpatched.perf_counter()
    counted = unpatched.clock_gettime(clock)
    while not onlooker.word(is_over):
        unpatched.sleep(min(_LONGEST_SLEEP, max(_GAP, (last - started) / _SAMPLES)))
        now = unpatched.perf_counter()
        if now - last >= (last - started) / _SAMPLES and (sight := sampler.take()) is not None:
            used = unpatched.clock_gettime(clock)
            busy = 0.0 if sight.mode == WAITING else max(0.0, min(now - last, used - counted))
            rows.append((now, busy, now - last - busy, sights.setdefault(sight, len(sights))))
            last, counted = now, max(counted + busy, used - _TICK)  # threads side by side count once
    post(marshal.dumps(([*map(tuple, sampler.spots)], [*map(tuple, sights)], rows)))


class Watcher:
    """Start it on the main thread. It raises OSError if the system does not allow it."""

    def __init__(self) -> None:
        if not snapshot.IS_POSSIBLE:
            raise OSError("samples can be taken only on Linux")
        if not gil.switch_count_address():
            raise OSError("this build's GIL cannot be found")
        self._is_over = array.array("q", [0])
        # The right to read is checked as the file is opened, and a process may always read itself.
        file = system.open("/proc/self/mem", system.O_RDONLY)
        given = file, system.getpid(), own_thread(), self._is_over.buffer_info()[0]
        try:
            self._copy = threads.without_signals(
                lambda: Snapshot(functools.partial(_watch, *given), gil.in_copy, False, file)
            )
        finally:
            system.close(file)

    def stop(self) -> Samples:
        self._is_over[0], deadline = 1, unpatched.perf_counter() + _PATIENCE
        while not (self._copy.result() or self._copy.has_ended()) and unpatched.perf_counter() < deadline:
            unpatched.sleep(_GAP)
        self._copy.end()
        if not (result := self._copy.result()):
            raise OSError("the process that took the samples has ended early")
        spots, sights, rows = marshal.loads(result)
        return Samples([Spot(*each) for each in spots], [Sight(*each) for each in sights], rows)
