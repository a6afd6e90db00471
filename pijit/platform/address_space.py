"""Asks the system and its C library what memory the process may have."""

import ctypes
import mmap
import sys

from pijit.platform import IS_MACOS, machine, unpatched

if sys.platform == "win32":
    from pijit.platform import windows
else:
    _LIBRARY = ctypes.PyDLL(None)

GUARD_BYTES = 16 << 10  # at the end of a stack on Windows
# Of Linux.
THREAD_USAGE, MINOR_FAULTS = 1, 64  # for `getrusage`, and the offset of their count in its answer
POPULATE_WRITE = 23  # the advice to `madvise` that maps pages in advance
STACK_LIMIT = 3  # for `getrlimit`

_ATTRIBUTE_WORDS = 16  # more than any `pthread_attr_t` has
_WORD = ctypes.c_ssize_t


def map_pages(size: int) -> int:
    """Give the address of new pages of zeros. Unlike those of an `mmap` object, they outlast the interpreter."""
    if sys.platform == "win32":
        address = windows.map_pages(size)
    else:
        request = ctypes.PYFUNCTYPE(*[_WORD] * 7)(("mmap", _LIBRARY))
        address: int = request(0, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
    if address in (0, -1):
        raise MemoryError
    return address


def unmap_pages(address: int, size: int) -> None:
    if sys.platform == "win32":
        windows.unmap_pages(address)
    else:
        _LIBRARY.munmap(_WORD(address), _WORD(size))


def _renew_instructions(address: int, size: int) -> None:
    """On Arm, the cache of instructions does not see what has been written as data."""
    if IS_MACOS:
        _LIBRARY.sys_icache_invalidate(_WORD(address), _WORD(size))
    elif machine.PROCESSOR == machine.ARM:
        ctypes.PyDLL("libgcc_s.so.1")["__clear_cache"](_WORD(address), _WORD(address + size))


def make_executable(address: int, size: int) -> None:
    """systemd, SELinux, `prctl` and Windows' exploit protection can forbid this, at any time.

    The pages are never writable and executable at once, so Apple silicon needs no `MAP_JIT` for them.
    """
    if sys.platform == "win32":
        is_allowed = windows.make_executable(address, size)
    else:
        _renew_instructions(address, size)
        is_allowed = not _LIBRARY.mprotect(_WORD(address), _WORD(size), mmap.PROT_READ | mmap.PROT_EXEC)
    if not is_allowed:
        raise PermissionError("this process may not make memory executable")


def physical_bytes() -> int:
    if sys.platform == "win32":
        return windows.physical_bytes()
    return unpatched.system.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def can_allocate(size: int) -> bool:
    try:
        unmap_pages(map_pages(size), size)
    except MemoryError:
        return False
    return True


def can_make_executable() -> bool:
    page = map_pages(mmap.PAGESIZE)
    try:
        make_executable(page, mmap.PAGESIZE)
    except OSError:
        return False
    finally:
        unmap_pages(page, mmap.PAGESIZE)
    return True


def stack_end() -> int:
    """Give the lowest address to which this thread's C stack may grow, or 0 if the C library cannot tell."""
    if sys.platform == "win32":
        return windows.stack_end() + GUARD_BYTES
    library, thread = ctypes.PyDLL(None), ctypes.c_size_t(unpatched.get_ident())
    if IS_MACOS:
        top, length = (ctypes.PYFUNCTYPE(_WORD)((f"pthread_get_stack{part}_np", library)) for part in ("addr", "size"))
        return int(top(thread) - length(thread))
    attributes, low, size = (ctypes.c_int64 * _ATTRIBUTE_WORDS)(), ctypes.c_size_t(), ctypes.c_size_t()
    if library.pthread_getattr_np(thread, attributes):
        return 0
    library.pthread_attr_getstack(attributes, ctypes.byref(low), ctypes.byref(size))
    library.pthread_attr_destroy(attributes)
    if unpatched.get_native_id() == unpatched.system.getpid() and not machine.glibc_version():
        limits = (_WORD * 2)()
        library.getrlimit(STACK_LIMIT, limits)  # musl reports only what the first thread has used so far
        return 0 if limits[0] < 0 else low.value + size.value - int(limits[0])
    return low.value
