"""Runs a new instance of this Python."""

import sys

from pijit.platform import IS_MACOS, IS_WINDOWS, unpatched
from pijit.platform.unpatched import system

if sys.platform == "win32":
    from pijit.platform import windows

# The statuses of a process that has done what it may not, rather than been stopped from outside.
CRASHES = range(-1 << 30, -1 << 29) if IS_WINDOWS else (-4, -5, -6, -7, -8, -10, -11, *[-9] * IS_MACOS)
_GAP = 0.005  # seconds
_KILL = 9


def _status_of(command: list[str], patience: float) -> int | None:
    if sys.platform == "win32":
        return windows.status_of(command, patience)
    silence = [(system.POSIX_SPAWN_OPEN, stream, "/dev/null", system.O_RDWR, 0) for stream in range(3)]
    child = system.posix_spawn(command[0], command, system.environ, file_actions=silence)
    deadline = unpatched.perf_counter() + patience
    while not (ended := system.waitpid(child, system.WNOHANG))[0]:
        if unpatched.perf_counter() > deadline:
            system.kill(child, _KILL)
            system.waitpid(child, 0)
            return None
        unpatched.sleep(_GAP)
    return system.waitstatus_to_exitcode(ended[1])


def status_of(source: str, folders: list[str], patience: float) -> int | None:
    """Run one line that sees only the standard library and these folders. The status of a crash is negative.

    It is None if the line cannot be run, or takes too long. In a program that embeds Python, `sys.executable` may be
    that program, which must not be started again.
    """
    name = (sys.executable or "").replace("\\", "/").rpartition("/")[2]
    if not name.lower().startswith("python"):
        return None
    path = ",".join(f"bytes.fromhex('{each.encode(errors='surrogatepass').hex()}')" for each in folders)
    start = "import sys; sys.path[:] = [each for each in sys.path if each.startswith(sys.base_prefix)]"
    start += f" + [each.decode(errors='surrogatepass') for each in [{path}]]; "
    try:
        return _status_of([sys.executable, "-SP" + "B" * sys.dont_write_bytecode, "-c", start + source], patience)
    except Exception:  # also if the program has reaped it, or an audit hook has refused
        return None


def crash_quietly() -> None:
    """See to it that a crash of this process leaves no core file and opens no window."""
    if sys.platform == "win32":
        windows.crash_quietly()
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def give_place_to(command: list[str]) -> None:
    """Have the command replace this process. On Windows that waits instead, and leaves Ctrl+C to the other."""
    if sys.platform != "win32":
        system.execv(command[0], command)
    import signal
    import subprocess

    child = subprocess.Popen(command, close_fds=False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    system._exit((child.wait() + 2**31) % 2**32 - 2**31)
