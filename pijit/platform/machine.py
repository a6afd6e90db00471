"""Says which processor and system this is, and whether pijit makes native code for them."""

import sys

from pijit.platform import IS_LINUX, IS_MACOS, IS_WINDOWS
from pijit.platform.unpatched import system

X86, ARM = "x86_64", "aarch64"
SUPPORTED = "Linux or macOS on x86-64 or 64-bit Arm, or Windows on x86-64"

if sys.platform == "win32":
    PROCESSOR = ARM if sys.winver.endswith("arm64") else X86
else:
    PROCESSOR = system.uname().machine.replace("arm64", ARM)

IS_PROVEN = IS_LINUX and PROCESSOR == X86  # all the tests run on real machines of this sort
_ARM_FEATURES = 6, 16, 26  # for `getauxval`; the first is the size of a page, for which machine code is laid out
_APPLE_FEATURES = b"brand_string", b"features", b"leaf7_features", b"extfeatures"


def is_supported() -> bool:
    return PROCESSOR in ((X86, ARM) if IS_LINUX or IS_MACOS else (X86,) if IS_WINDOWS else ())


def glibc_version() -> str:
    """Give "" for any other C library. musl knows the question, but has no answer."""
    try:
        return system.confstr("CS_GNU_LIBC_VERSION") or ""
    except (AttributeError, ValueError, OSError):
        return ""


def _linux_features() -> bytes:
    import ctypes

    from pijit.platform import files

    if PROCESSOR == ARM:
        read = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(("getauxval", ctypes.PyDLL(None)))
        return str([*map(read, _ARM_FEATURES)]).encode()
    lines = files.contents("/proc/cpuinfo", 1 << 12).splitlines()  # the first processor's are enough, and far quicker
    return next((line for line in lines if line.startswith(b"flags")), b"")


def _apple_features() -> bytes:
    import ctypes

    def read(name: bytes) -> bytes:
        text, size = ctypes.create_string_buffer(1 << 12), ctypes.c_size_t(1 << 12)
        ctypes.PyDLL(None).sysctlbyname(b"machdep.cpu." + name, text, ctypes.byref(size), None, ctypes.c_size_t(0))
        return text.value

    return b" ".join(map(read, _APPLE_FEATURES))


def identity() -> bytes:
    """Describe the processor's features, and the C library, whose results may have been worked into code."""
    if sys.platform == "win32":
        from pijit.platform import windows

        return windows.identity()
    if IS_MACOS:  # whether code may be run at all depends on how the executable is signed
        return _apple_features() + ascii([system.uname().version, sys.base_prefix]).encode()
    features = _linux_features() if IS_LINUX else b""
    return features and features + glibc_version().encode()
