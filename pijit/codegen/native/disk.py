"""Object code on disk, under the hash of all that it was made from. A cache that fails costs only time."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_MOST_BYTES = 128 << 20
_CHECKSUM_BYTES = 32
_SUFFIX = ".pijit-code"


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


class DiskCache:
    def __init__(self, folder: str | None) -> None:
        self.folder = None if folder is None else Path(os.path.expanduser(folder))

    def _is_private(self) -> bool:
        """Say whether only this user can write to the folder, which matters since what is read there is run."""
        assert self.folder is not None
        status = self.folder.stat()
        return status.st_uid == os.geteuid() and not status.st_mode & 0o022

    def read(self, key: str) -> bytes | None:
        with contextlib.suppress(OSError):
            if self.folder is not None and self._is_private():
                data = (self.folder / (key + _SUFFIX)).read_bytes()
                if data[:_CHECKSUM_BYTES] == _checksum(key, data[_CHECKSUM_BYTES:]):
                    return data[_CHECKSUM_BYTES:]
        return None

    def write(self, key: str, code: bytes) -> None:
        if self.folder is None:
            return
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._is_private():
                handle, name = tempfile.mkstemp(_SUFFIX, dir=self.folder)
                try:
                    with open(handle, "wb") as file:
                        file.write(_checksum(key, code) + code)
                    os.replace(name, self.folder / (key + _SUFFIX))
                finally:
                    Path(name).unlink(missing_ok=True)
                if key.startswith("0"):  # now and then, since it reads the whole folder
                    self.trim()

    def files(self) -> list[Path]:
        return [] if self.folder is None else list(self.folder.glob("*" + _SUFFIX))

    def trim(self, most_bytes: int = _MOST_BYTES) -> None:
        """Remove the oldest files that are ours, until the rest fit."""
        files = [(path.stat(), path) for path in self.files()]
        for status, path in sorted(files, key=lambda file: file[0].st_mtime, reverse=True):
            most_bytes -= status.st_size
            if most_bytes < 0:
                path.unlink(missing_ok=True)
