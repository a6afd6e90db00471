"""Finds the C functions that machine code calls, and says what is known of the system's own."""

import ctypes
import sys

from pijit.platform import IS_LINUX, IS_WINDOWS
from pijit.platform.machine import ARM, PROCESSOR

if sys.platform == "win32":
    from pijit.platform import windows

    _LIBRARIES = ctypes.pythonapi, windows.C_LIBRARY, windows.KERNEL
else:
    _LIBRARIES = (ctypes.CDLL(None),)

_FLAGS = (16, 8, 4, 2) if IS_WINDOWS else (1, 2, 4, 8) if PROCESSOR == ARM else (1, 4, 8, 16)
FLOAT_FLAGS = dict(zip(("invalid", "divide", "over", "under"), _FLAGS))  # as in `fenv.h`

FMOD_LOSES_SIGN = IS_WINDOWS  # of a zero, which some releases of CPython put right
FDOPEN = "_fdopen" if IS_WINDOWS else "fdopen"

# In units of the last place. glibc and musl share one `pow`, which states this bound; the others promise nothing.
POW_ERROR = 0.52 if IS_LINUX else 1.0


def address_of(name: str) -> int:
    """Find a function or variable of CPython's or of the system's. It raises AttributeError if there is none."""
    for library in _LIBRARIES:
        try:
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
        except AttributeError:
            continue
    raise AttributeError(f"no library has {name}")


def fuses_complex_products() -> bool:
    """Whether CPython's compiler has made one step of a product and a sum, as Clang does for Arm."""
    x = 1 + 2.0**-30
    return (complex(x, x) * complex(x, x)).real != 0 or (complex(x, x) * complex(x, -x)).imag != 0
