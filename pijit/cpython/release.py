"""Tells reports and the command line what depends on the release. It works without ctypes."""

import sys
from importlib import _bootstrap
from types import CodeType

from pijit.cpython.layout import since

BUILD = sys.version  # with the date and the compiler
MAIN_HAS_ANNOTATIONS = since(v11=True, v14=False)


def describe() -> str:
    import platform

    return f"{platform.python_implementation()} {' '.join(sys.version.split())}"


def is_importable(name: str) -> bool:
    """Answer for a top-level module as `importlib.util.find_spec` does. On 3.11 that module imports several others."""
    if name in sys.modules:
        return sys.modules[name] is not None
    return _bootstrap._find_spec(name, None) is not None  # type: ignore[attr-defined]


def source_line(code: CodeType, number: int) -> str:
    """Return a line of the code's source.

    From 3.13.3 on, what was typed at the prompt is filed under its code rather than under a file's name.
    """
    import linecache

    typed = getattr(linecache, "_getline_from_code", None)
    return linecache.getline(code.co_filename, number) or (typed(code, number) if typed else "")
