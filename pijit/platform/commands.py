"""Where installers put a package's commands, and in what form."""

import os
import sys

from pijit.platform import IS_WINDOWS

_HEAD_BYTES, _LAUNCHER_BYTES = 4096, 1 << 20


def own_folder() -> str:
    folder = os.path.dirname(sys.executable)
    return os.path.join(folder, "Scripts") if IS_WINDOWS and os.path.basename(folder) != "Scripts" else folder


def files(name: str) -> list[str]:
    """On Windows, conda puts the script beside a launcher. pip appends it as a zip file, which Python can run."""
    return [f"{name}-script.py", f"{name}.exe", name] if IS_WINDOWS else [name]


def head_of(path: str) -> str:
    """Give the start of the command's script, which names its interpreter."""
    with open(path, "rb") as file:
        data = file.read(_LAUNCHER_BYTES if IS_WINDOWS else _HEAD_BYTES)
    if IS_WINDOWS and path.endswith("-script.py") and not data.startswith(b"#!"):
        return f'#!"{os.path.dirname(os.path.dirname(path))}\\python.exe"'
    if IS_WINDOWS and data.startswith(b"MZ"):
        launcher, archive, _ = data.rpartition(b"PK\x03\x04")
        data = launcher[launcher.rfind(b"#!") :] if archive else b""
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")
