"""Says which processors and systems pijit makes native code for."""

from pijit.platform.unpatched import system

SUPPORTED = "Linux on x86-64"


def is_supported() -> bool:
    return hasattr(system, "uname") and (system.uname().sysname, system.uname().machine) == ("Linux", "x86_64")


def identity() -> bytes:
    """Describe the processor's features, and the C library, whose results may have been worked into code."""
    handle = system.open("/proc/cpuinfo", system.O_RDONLY)
    try:
        lines = system.read(handle, 1 << 13).splitlines()  # the first processor's are enough, and far quicker
    finally:
        system.close(handle)
    library = system.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in system.confstr_names else ""
    return next((line for line in lines if line.startswith(b"flags")), b"") + str(library).encode()
