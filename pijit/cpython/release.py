"""Tells reports and the command line what depends on the release. It works without ctypes."""

import sys
from types import CodeType

from pijit.cpython.layout import since

BUILD = sys.version  # with the date and the compiler
MAIN_HAS_ANNOTATIONS = since(v11=True, v14=False)


def describe() -> str:
    import platform

    return f"{platform.python_implementation()} {' '.join(sys.version.split())}"


def source_line(code: CodeType, number: int) -> str:
    """Return a line of the code's source.

    From 3.13.3 on, what was typed at the prompt is filed under its code rather than under a file's name.
    """
    import linecache

    typed = getattr(linecache, "_getline_from_code", None)
    return linecache.getline(code.co_filename, number) or (typed(code, number) if typed else "")
