"""Finds how many cores the process is meant to keep busy, apart from its affinity, which may change at any time."""

import os
from collections.abc import Iterator

from pijit.platform import IS_LINUX, IS_MACOS, files, threads

AFFINITY_BYTES = 1024  # room for the mask of as many processors as Linux can be built for
THREAD_CLOCK, WALL_CLOCK = (16, 6) if IS_MACOS else (3, 1)  # for `clock_gettime`
UNLIMITED = 1 << 20
_ESCAPES = {"\\040": " ", "\\011": "\t", "\\012": "\n", "\\134": "\\"}  # of paths in `mountinfo`


def allowance(process: str = "/proc/self") -> int:
    """Give the least of `OMP_NUM_THREADS` and the quotas. A part of a core does not count: it would be throttled."""
    wish = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]  # the rest is for nested teams
    quotas = [_quota(folder) for folder in _groups(process)] if IS_LINUX else [threads.usable_cores()]
    return min([_positive(wish) or UNLIMITED, *quotas])


def _positive(text: str) -> int:
    text = text.strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else 0


def _text(path: str) -> str:
    return os.fsdecode(files.contents(path))


def _unescaped(path: str) -> str:
    for escape, character in _ESCAPES.items():
        path = path.replace(escape, character)
    return path


def _groups(process: str) -> Iterator[str]:
    """Yield the folders of the control groups that may limit the process's time: its own, and those above them."""
    paths = {}
    for line in _text(f"{process}/cgroup").split("\n"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if path and (not controllers or "cpu" in controllers.split(",")):
            paths["cgroup" if controllers else "cgroup2"] = path
    for line in _text(f"{process}/mountinfo").split("\n") if paths else ():
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        if system[0] in paths and (system[0] == "cgroup2" or "cpu" in system[-1].split(",")):
            root, own = _unescaped(mount[3]).rstrip("/") + "/", paths[system[0]].rstrip("/") + "/"
            names = own.removeprefix(root).split("/") if own.startswith(root) else [""]  # a container sees only a part
            yield from ("/".join([_unescaped(mount[4]), *names[:depth]]) for depth in range(len(names)))


def _quota(folder: str) -> int:
    words = _text(f"{folder}/cpu.max").split() or [_text(f"{folder}/cpu.cfs_{name}_us") for name in ("quota", "period")]
    time, period = _positive(words[0]), _positive(words[-1])
    return max(time // period, 1) if time and period else UNLIMITED
