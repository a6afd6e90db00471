"""Imports the heavier parts of the engine, when nothing stands in the way of that."""

import importlib
import sys

from pijit.cache.armed import Gate
from pijit.cpython import probe


def _obstacle() -> str | None:
    from pijit.cpython import shadows

    if file := shadows.over_standard_library():
        return f"{file} hides a module of the standard library"
    from pijit.runtime import room

    return room.shortage(natively=False)


def load(module: str, gate: Gate) -> bool:
    """False if that cannot be done now."""
    if module in sys.modules:
        return True
    try:
        if cause := _obstacle():
            probe.warn_of_waiting(cause)
            return False
        importlib.import_module(module)
    except (ImportError, AttributeError):  # the program is itself in the midst of importing one of our dependencies
        if not gate.armed.options.compile_with_try:
            raise
        return False
    return True
