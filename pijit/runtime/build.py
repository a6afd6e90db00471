"""Says what machine code depends on, besides the program: pijit, the interpreter, the processor and the libraries."""

import os
import sys
from zlib import crc32

from pijit.cpython import release
from pijit.cpython.originals import functools
from pijit.platform import files, machine
from pijit.runtime.disk import digest
from pijit.runtime.interruptions import OWN_FILES


def _sources(folder: str) -> list[bytes]:
    found = []
    for name in sorted(files.names(folder)):
        if name.endswith(".py"):
            found.append(crc32(files.contents(folder + name)).to_bytes(4))
        elif name.isidentifier() and name != "__pycache__":
            found += _sources(folder + name + os.sep)
    return found


@functools.cache
def identity() -> str:
    """Give a name that another release or an edited copy does not have; "" if pijit is not in a folder."""
    sources, processor = _sources(OWN_FILES), machine.identity()
    interpreter = f"{release.BUILD} {sys.flags.bytes_warning}"  # under -b, comparing bytes may run a handler
    return digest(b"\0".join([*sources, interpreter.encode(), processor])).hex() if sources and processor else ""
