"""Asks Linux and its C library what memory the process may have."""

import ctypes
import mmap

from pijit.platform import unpatched

MINOR_FAULTS = 64  # the offset of their count in `struct rusage`
POPULATE_WRITE = 23  # the advice to `madvise` that maps pages in advance

_ATTRIBUTE_WORDS = 16  # more than any `pthread_attr_t` has
_LIBRARY = ctypes.PyDLL(None)
_WORD = ctypes.c_ssize_t


def map_pages(size: int) -> int:
    """Give the address of new pages of zeros. Unlike those of an `mmap` object, they outlast the interpreter."""
    request = ctypes.PYFUNCTYPE(*[_WORD] * 7)(("mmap", _LIBRARY))
    address: int = request(0, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    if address == -1:
        raise MemoryError
    return address


def unmap_pages(address: int, size: int) -> None:
    _LIBRARY.munmap(_WORD(address), _WORD(size))


def make_executable(address: int, size: int) -> None:
    """systemd, SELinux and `prctl` can forbid this, at any time."""
    if _LIBRARY.mprotect(_WORD(address), _WORD(size), mmap.PROT_READ | mmap.PROT_EXEC):
        raise PermissionError("this process may not make memory executable")


def can_allocate(size: int) -> bool:
    try:
        mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
    except OSError:
        return False
    return True


def can_make_executable() -> bool:
    page = map_pages(mmap.PAGESIZE)
    try:
        make_executable(page, mmap.PAGESIZE)
    except PermissionError:
        return False
    finally:
        unmap_pages(page, mmap.PAGESIZE)
    return True


def stack_end() -> int:
    """Give the lowest address to which this thread's C stack may grow, or 0 if the C library cannot tell."""
    library = ctypes.PyDLL(None)
    attributes, low, size = (ctypes.c_int64 * _ATTRIBUTE_WORDS)(), ctypes.c_size_t(), ctypes.c_size_t()
    if library.pthread_getattr_np(ctypes.c_size_t(unpatched.get_ident()), attributes):
        return 0
    library.pthread_attr_getstack(attributes, ctypes.byref(low), ctypes.byref(size))
    library.pthread_attr_destroy(attributes)
    if unpatched.get_native_id() == unpatched.system.getpid() and not hasattr(library, "gnu_get_libc_version"):
        import resource

        limit = resource.getrlimit(resource.RLIMIT_STACK)[0]  # musl reports only what the first thread has used so far
        return 0 if limit == resource.RLIM_INFINITY else low.value + size.value - limit
    return low.value
