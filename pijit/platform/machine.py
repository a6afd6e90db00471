"""Says which processors and systems pijit makes native code for."""

from pijit.platform.unpatched import system

SUPPORTED = "Linux on x86-64"


def is_supported() -> bool:
    return hasattr(system, "uname") and (system.uname().sysname, system.uname().machine) == ("Linux", "x86_64")
