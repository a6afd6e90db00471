"""Reads small files and folders without letting go of the GIL.

Beside a busy thread, getting it back takes 5 ms, and Python's own functions let go at every system call.
"""

import ctypes
import sys

from pijit.platform.unpatched import system

_LIBRARY = ctypes.PyDLL(None)
_open_folder = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_char_p)(("opendir", _LIBRARY))
_next_entry, _close_folder = (
    ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)((name, _LIBRARY)) for name in ("readdir", "closedir")
)
_read = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t)(("read", _LIBRARY))
_SOCKET = b"socket:"
_NAME = 19  # its offset in `struct dirent`
_PIECE = 1 << 14  # bytes


def _encoded(path: str) -> bytes:
    return path.encode(sys.getfilesystemencoding(), "surrogateescape")


def names(folder: str) -> list[str]:
    """List what is not hidden; nothing if the folder cannot be read."""
    found = []
    if handle := _open_folder(_encoded(folder)):
        try:
            while entry := _next_entry(handle):
                found.append(ctypes.string_at(entry + _NAME))
        finally:
            _close_folder(handle)
    return [name.decode("latin-1") for name in found if not name.startswith(b".")]


def contents(path: str, most: int = 1 << 40) -> bytes:
    """Give the bytes, or at least so many of them; none if the file cannot be read."""
    pieces: list[bytes] = []
    if (handle := _LIBRARY.open(_encoded(path), system.O_RDONLY | system.O_NONBLOCK | system.O_CLOEXEC)) >= 0:
        try:
            buffer = ctypes.create_string_buffer(min(most, _PIECE))
            while len(pieces) * len(buffer) < most and (size := _read(handle, buffer, len(buffer))) > 0:
                pieces.append(memoryview(buffer)[:size].tobytes())
        finally:
            _LIBRARY.close(handle)
    return b"".join(pieces)


def has_sockets() -> bool:
    """Whether the process has one open, besides its standard streams."""
    target = ctypes.create_string_buffer(len(_SOCKET))
    links = (f"/proc/self/fd/{name}".encode() for name in names("/proc/self/fd") if int(name) > 2)
    return any(_LIBRARY.readlink(link, target, len(target)) > 0 and target.raw == _SOCKET for link in links)
