"""Memory that is given up when there is no more, since leaving a region takes some.

No region starts without it. Its pages are never touched, so it costs only addresses.
"""

import ctypes
from types import CellType

from pijit.cpython.host import hidden

BYTES = 4 << 20
HELD = CellType(None)  # native code reaches into it


@hidden
def refill() -> None:
    if HELD.cell_contents is None:
        HELD.cell_contents = bytes(BYTES)


@hidden
def spend_for(error: BaseException | None) -> bool:
    """Give it up if the error says that memory has run out, as ctypes does in a way of its own."""
    if type(error) is MemoryError or (type(error) is ctypes.ArgumentError and "MemoryError" in error.args[0]):
        HELD.cell_contents = None
        return True
    return False
