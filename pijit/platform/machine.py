"""Says which processors and systems pijit makes native code for."""

from pijit.platform.unpatched import system

SUPPORTED = "Linux on x86-64"


def is_supported() -> bool:
    return hasattr(system, "uname") and (system.uname().sysname, system.uname().machine) == ("Linux", "x86_64")


def identity() -> bytes:
    """Describe the processor's features, and the C library, whose results may have been worked into code."""
    from pijit.platform import files

    lines = files.contents("/proc/cpuinfo", 1 << 12).splitlines()  # the first processor's are enough, and far quicker
    library = system.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in system.confstr_names else ""
    return b"".join([line + str(library).encode() for line in lines if line.startswith(b"flags")][:1])
