"""Says what machine code depends on, besides the program: pijit, the interpreter, the processor and the libraries."""

import os
import sys

from pijit.cpython.originals import functools, io
from pijit.platform import machine
from pijit.platform.unpatched import system
from pijit.runtime.disk import digest
from pijit.runtime.interruptions import OWN_FILES


def _sources(folder: str) -> list[bytes]:
    found = []
    for name in sorted(system.listdir(folder)):
        if name.endswith(".py"):
            with io.FileIO(folder + name) as file:
                found.append(file.readall())
        elif name.isidentifier() and name != "__pycache__":
            found += _sources(folder + name + os.sep)
    return found


@functools.cache
def identity() -> str:
    """Give a name that another release or an edited copy does not have; "" if pijit is not in a folder."""
    try:
        return digest(b"\0".join([*_sources(OWN_FILES), sys.version.encode(), machine.identity()])).hex()
    except OSError:
        return ""


def numpy_identity() -> str:
    """Name the NumPy that pijit's array support has been loaded for, with the loops that it has chosen; else ""."""
    if "pijit.arrays.kinds" not in sys.modules:
        return ""
    from pijit.arrays import originals

    return originals.identity()
