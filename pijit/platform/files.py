"""Reads small files and folders; on Linux, without letting go of the GIL.

Beside a busy thread, getting it back takes 5 ms, and Python's own functions let go at every system call.
"""

import ctypes
import sys

from pijit.platform import IS_LINUX, IS_MACOS
from pijit.platform.unpatched import system

if sys.platform == "win32":
    from pijit.platform import windows
if IS_LINUX:
    _LIBRARY = ctypes.PyDLL(None)
    _open_folder = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_char_p)(("opendir", _LIBRARY))
    _next_entry, _close_folder = (
        ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)((name, _LIBRARY)) for name in ("readdir", "closedir")
    )
    _read = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t)(("read", _LIBRARY))

NO_WAITING = vars(system).get("O_NONBLOCK", 0)  # as for a pipe that somebody has put in a file's place
_SOCKET_MODE = 0o14
_SOCKET = b"socket:"
_NAME = 19  # its offset in `struct dirent`
_PIECE = 1 << 14  # bytes


def _encoded(path: str) -> bytes:
    return path.encode(sys.getfilesystemencoding(), "surrogateescape")


def names(folder: str) -> list[str]:
    """List what is not hidden; nothing if the folder cannot be read."""
    if not IS_LINUX:
        try:
            return [name for name in system.listdir(folder) if not name.startswith(".")]
        except OSError:
            return []
    found = []
    if handle := _open_folder(_encoded(folder)):
        try:
            while entry := _next_entry(handle):
                found.append(ctypes.string_at(entry + _NAME))
        finally:
            _close_folder(handle)
    return [name.decode("latin-1") for name in found if not name.startswith(b".")]


def _contents_anywhere(path: str, most: int) -> bytes:
    try:
        handle = system.open(path, system.O_RDONLY | NO_WAITING | vars(system).get("O_BINARY", 0))
        try:
            return system.read(handle, min(most, system.fstat(handle).st_size))
        finally:
            system.close(handle)
    except OSError:
        return b""


def contents(path: str, most: int = 1 << 40) -> bytes:
    """Give the bytes, or at least so many of them; none if the file cannot be read."""
    if not IS_LINUX:
        return _contents_anywhere(path, most)
    pieces: list[bytes] = []
    if (handle := _LIBRARY.open(_encoded(path), system.O_RDONLY | system.O_NONBLOCK | system.O_CLOEXEC)) >= 0:
        try:
            buffer = ctypes.create_string_buffer(min(most, _PIECE))
            while len(pieces) * len(buffer) < most and (size := _read(handle, buffer, len(buffer))) > 0:
                pieces.append(memoryview(buffer)[:size].tobytes())
        finally:
            _LIBRARY.close(handle)
    return b"".join(pieces)


def is_private(folder: str) -> bool:
    """Whether only this user and the administrator can write there. It raises OSError if there is no such folder."""
    if sys.platform == "win32":
        return windows.is_private(folder)
    status = system.stat(folder)
    return status.st_uid in (system.geteuid(), 0) and not status.st_mode & 0o022


def lock_byte(file: int) -> None:
    """Lock the one at the file's position, until that is closed. It raises BlockingIOError if another process has."""
    if sys.platform == "win32":
        windows.lock_byte(file)
    else:
        system.lockf(file, system.F_TLOCK, 1)


def _is_socket(file: int) -> bool:
    try:
        return system.fstat(file).st_mode >> 12 == _SOCKET_MODE
    except OSError:
        return False


def has_sockets() -> bool:
    """Whether the process has one open, besides its standard streams. Windows has no list of them."""
    if not IS_LINUX:
        return IS_MACOS and any(_is_socket(int(name)) for name in names("/dev/fd") if int(name) > 2)
    target = ctypes.create_string_buffer(len(_SOCKET))
    links = (f"/proc/self/fd/{name}".encode() for name in names("/proc/self/fd") if int(name) > 2)
    return any(_LIBRARY.readlink(link, target, len(target)) > 0 and target.raw == _SOCKET for link in links)
