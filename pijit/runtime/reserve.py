"""Memory that is given up when there is no more, since leaving a region takes some.

No region starts without it. Its pages are never touched, so it costs only addresses.
"""

from types import CellType

from pijit.cpython.host import hidden

BYTES = 4 << 20
HELD = CellType(None)  # native code reaches into it


@hidden
def refill() -> None:
    if HELD.cell_contents is None:
        HELD.cell_contents = bytes(BYTES)


@hidden
def spend() -> None:
    HELD.cell_contents = None
