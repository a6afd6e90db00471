"""Finds out whether any audit hook is installed, which Python has no function for.

`PySys_Audit` returns at once if there is none. Otherwise it first builds the event's arguments, so with a format that
is no format it fails, before any hook has been called.
"""

import ctypes

from pijit.cpython.host import hidden

EVENT = NO_FORMAT = b"?"
_audit = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)(("PySys_Audit", ctypes.pythonapi))


@hidden
def is_audited() -> bool:
    try:
        _audit(EVENT, NO_FORMAT)
    except SystemError:
        return True
    return False
