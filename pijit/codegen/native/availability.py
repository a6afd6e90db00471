"""Finds out whether native code can be made, before LLVM is asked: it would end the process rather than say no.

The first obstacle gives one warning, and all that is compiled from then on is `O0`.
"""

import os

from pijit.cpython import probe, release, signals
from pijit.cpython.originals import functools
from pijit.platform import machine
from pijit.platform.light_typing import Any

OLDEST_LLVMLITE = (0, 45)

_is_given_up = False


def seems_possible() -> bool:
    """Answer without loading LLVM, which code that is never compiled should not pay for."""
    return not _is_given_up and _is_installed()


def can_load() -> bool:
    """Say whether machine code that exists already can be run now."""
    from pijit.platform import address_space

    is_allowed = not seems_possible() or address_space.can_make_executable()
    return goes_on(None if is_allowed else "this process may not make memory executable") and seems_possible()


def is_ready() -> bool:
    """Load LLVM if need be, and say whether it can be used now."""
    return can_load() and goes_on(_toolchain_problem())


def source_of(module: str) -> bytes:
    """Read one of pijit's own modules, from a folder or from an archive."""
    spec: Any = __spec__
    root = spec.origin.rsplit(os.sep, __name__.count(".") + 1)[0]
    return bytes(spec.loader.get_data(os.sep.join([root, *module.split(".")]) + ".py"))


def goes_on(problem: str | None) -> bool:
    global _is_given_up
    if problem is not None:
        _is_given_up = True
        probe.warn(f"pijit stays at O0: {problem}")
    return problem is None


@functools.cache
def _is_installed() -> bool:
    """llvmlite is optional, so its absence deserves no warning."""
    if not release.is_importable("llvmlite"):
        return False
    if not machine.is_supported():
        return goes_on(f"native code needs {machine.SUPPORTED}")
    return goes_on(None if probe.objects_are_as_expected() else "this build's objects are not as expected")


@functools.cache
def _toolchain_problem() -> str | None:
    try:
        source_of(__name__)
    except OSError:
        return "native code is made from pijit's own source files, and they are not installed"
    return signals.undisturbed(_load_llvm)


def _load_llvm() -> str | None:
    try:
        import llvmlite

        version = tuple(map(int, llvmlite.__version__.split(".")[:2]))
        if version < OLDEST_LLVMLITE:
            oldest = ".".join(map(str, OLDEST_LLVMLITE))
            return f"native code needs llvmlite {oldest} or later, and this is {llvmlite.__version__}"
        import llvmlite.binding
    except (MemoryError, RecursionError):  # these pass
        raise
    except Exception as error:
        return f"llvmlite cannot be imported ({error!r})"
    return None
