"""The files of the store: checksummed, and at most one folder deep. A store that fails costs only time.

They are read and written by the system's own calls, since the program may have put mocks in `os`, `pathlib` or `open`.
"""

import os
from _blake2 import blake2b  # programs patch the names in `hashlib`

from pijit.cpython.originals import io
from pijit.platform import files
from pijit.platform.unpatched import system

_MOST_BYTES = 128 << 20
_CHECKSUM_BYTES = 16
_SUFFIX = ".pijit-code"
_CLAIMS = "claims" + _SUFFIX


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_CHECKSUM_BYTES).digest()


def _checksum(name: str, data: bytes) -> bytes:
    return digest(ascii(name).encode() + data)


def _make_folder(folder: str, mode: int) -> None:
    parent = folder.rpartition(os.sep)[0]
    if parent and not system.access(parent, system.F_OK):
        _make_folder(parent, 0o777)
    try:
        system.mkdir(folder, mode)
    except FileExistsError:
        return


def _require_trusted(folder: str) -> None:
    """What is read there is run, so only this user or the administrator may be able to write it."""
    if not files.is_private(folder):
        raise PermissionError(13, "others can write to it", folder)


class Disk:
    """A file's name is `section/name`, or just `name`."""

    def __init__(self, folder: str | None) -> None:
        self.folder = None if folder is None else os.path.expanduser(folder).replace("/", os.sep) or os.curdir

    def section(self, name: str, make: bool = False) -> str:
        """Give the path of a section, or of the store itself for "". It raises OSError if that cannot be used."""
        if self.folder is None:
            raise FileNotFoundError(2, "it is turned off", "the store")
        path = f"{self.section('', make)}{os.sep}{name}" if name else self.folder
        if make:
            _make_folder(path, 0o755 if name else 0o700)
        _require_trusted(path)
        return path

    def _path(self, name: str, make: bool = False) -> str:
        section, _, rest = name.rpartition("/")
        return f"{self.section(section, make)}{os.sep}{rest}{_SUFFIX}"

    def _listed(self, section: str) -> list[str]:
        try:
            return files.names(self.section(section))
        except OSError:
            return []

    def sections(self) -> list[str]:
        return [name for name in self._listed("") if not name.endswith(_SUFFIX)]

    def names(self, section: str) -> list[str]:
        return [name.removesuffix(_SUFFIX) for name in self._listed(section) if name.endswith(_SUFFIX)]

    def read(self, name: str) -> bytes | None:
        try:
            data = files.contents(self._path(name), _MOST_BYTES)
        except OSError:
            return None
        contents = data[_CHECKSUM_BYTES:]
        return contents if data[:_CHECKSUM_BYTES] == _checksum(name, contents) else None

    def write(self, name: str, data: bytes) -> bool:
        draft, checksum = system.urandom(8).hex(), _checksum(name, data)
        try:
            path = self._path(name, make=True)
            with io.BufferedWriter(io.FileIO(system.open(self._path(draft), _NEW_FILE, 0o644), "w")) as file:
                file.write(checksum + data)
            system.replace(self._path(draft), path)
            if checksum[0] < 16:  # now and then, since it reads the whole folder
                self.trim()
        except OSError:
            return False
        finally:
            self.remove(draft)
        return True

    def remove(self, name: str) -> None:
        try:
            system.unlink(self._path(name))
        except OSError:
            return

    def claim(self, name: str) -> "io.FileIO | None":
        """Try to be the only process that works on this name, until the result is closed or the process ends.

        It raises BlockingIOError if another is, and gives None if the store cannot tell.
        """
        file = None
        try:
            path = f"{self.section('', make=True)}{os.sep}{_CLAIMS}"
            file = io.FileIO(system.open(path, system.O_WRONLY | system.O_CREAT | files.NO_WAITING, 0o644), "w")
            file.seek(int.from_bytes(digest(ascii(name).encode())[:3]))
            files.lock_byte(file.fileno())
        except OSError as error:
            if file is not None:
                file.close()
            if file is not None and isinstance(error, BlockingIOError):
                raise
            return None
        return file

    def sizes(self) -> dict[str, int]:
        """Give the size of each file that is ours, newest first."""
        found = []
        for section in ("", *self.sections()):
            for name in self.names(section):
                try:
                    status = system.stat(self._path(f"{section}/{name}"))
                except OSError:
                    continue
                found.append((status.st_mtime, f"{section}/{name}".lstrip("/"), status.st_size))
        return {name: size for _, name, size in sorted(found, reverse=True)}

    def trim(self, most_bytes: int = _MOST_BYTES) -> None:
        """Remove the oldest files that are ours, until the rest fit."""
        emptied = set()
        for name, size in self.sizes().items():
            most_bytes -= max(1, size)
            if most_bytes < 0:
                self.remove(name)
                emptied.add(name.rpartition("/")[0])
        for section in emptied - {""}:
            if not self._listed(section):
                system.rmdir(self.section(section))


_NEW_FILE = system.O_WRONLY | system.O_CREAT | system.O_EXCL
