"""Object code on disk, under the hash of all that it was made from. A cache that fails costs only time.

It is read and written by the system's own calls, since the program may have put mocks in `os`, `pathlib` or `open`.
"""

import contextlib
import os
from _blake2 import blake2b  # programs patch the names in `hashlib`

from pijit.cpython.originals import io
from pijit.platform.unpatched import system

_MOST_BYTES = 128 << 20
_CHECKSUM_BYTES = 32
_SUFFIX = ".pijit-code"


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_CHECKSUM_BYTES).digest()


def _checksum(key: str, code: bytes) -> bytes:
    return digest(key.encode() + code)


def _make_folder(folder: str, mode: int) -> None:
    parent = folder.rpartition(os.sep)[0]
    if parent and not system.access(parent, system.F_OK):
        _make_folder(parent, 0o777)
    with contextlib.suppress(FileExistsError):
        system.mkdir(folder, mode)


class DiskCache:
    def __init__(self, folder: str | None) -> None:
        self.folder = None if folder is None else os.path.expanduser(folder) or os.curdir

    def _path(self, name: str) -> str:
        return f"{self.folder}{os.sep}{name}"

    def _is_private(self) -> bool:
        """Say whether only this user can write to the folder, which matters since what is read there is run."""
        assert self.folder is not None
        status = system.stat(self.folder)
        return status.st_uid == system.geteuid() and not status.st_mode & 0o022

    def read(self, key: str) -> bytes | None:
        with contextlib.suppress(OSError):
            if self.folder is not None and self._is_private():
                with io.FileIO(self._path(key + _SUFFIX)) as file:
                    data = file.readall()
                if data[:_CHECKSUM_BYTES] == _checksum(key, data[_CHECKSUM_BYTES:]):
                    return data[_CHECKSUM_BYTES:]
        return None

    def write(self, key: str, code: bytes) -> None:
        if self.folder is None:
            return
        with contextlib.suppress(OSError):
            _make_folder(self.folder, 0o700)
            if self._is_private():
                name = self._path(system.urandom(8).hex() + _SUFFIX)
                handle = system.open(name, system.O_WRONLY | system.O_CREAT | system.O_EXCL, 0o600)
                try:
                    with io.BufferedWriter(io.FileIO(handle, "w")) as file:
                        file.write(_checksum(key, code) + code)
                    system.replace(name, self._path(key + _SUFFIX))
                except BaseException:
                    system.unlink(name)
                    raise
                if key.startswith("0"):  # now and then, since it reads the whole folder
                    self.trim()

    def files(self) -> list[str]:
        if self.folder is None or not system.access(self.folder, system.R_OK | system.X_OK):
            return []
        return [self._path(name) for name in system.listdir(self.folder) if name.endswith(_SUFFIX)]

    def trim(self, most_bytes: int = _MOST_BYTES) -> None:
        """Remove the oldest files that are ours, until the rest fit."""
        files = [(system.stat(path), path) for path in self.files()]
        for status, path in sorted(files, key=lambda file: file[0].st_mtime, reverse=True):
            most_bytes -= status.st_size
            if most_bytes < 0:
                with contextlib.suppress(FileNotFoundError):
                    system.unlink(path)
