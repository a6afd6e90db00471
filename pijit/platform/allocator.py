"""Keeps the C library from handing a program's temporaries back to the system at every pass."""

import ctypes

from pijit.platform import IS_LINUX

_BYTES = 8 << 20


def keep_freed_memory(size: int = _BYTES) -> None:
    """Free one large block, after which glibc keeps up to twice as much at the top of its heap.

    Until then, whether it does depends on what happens to lie there. pijit changes that, and a loop over arrays that
    has been lucky without it would then spend a third of its time on page faults.
    """
    if not IS_LINUX:
        return
    library = ctypes.PyDLL(None)
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", library))
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("free", library))(allocate(size))
