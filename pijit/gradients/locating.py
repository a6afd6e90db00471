"""Tells the program's code from libraries', and finds the line that an error is to name."""

import os
import sys
import sysconfig
from collections.abc import Callable
from types import CodeType, FrameType

_LIBRARIES = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")})


def is_own(code: CodeType) -> bool:
    """Whether the code is the program's, and not a library's."""
    return not code.co_filename.startswith(_LIBRARIES)


def location(is_twin: Callable[[CodeType], bool]) -> str:
    """Name the innermost line that is being followed, of the program's own code if there is one."""
    frame: FrameType | None = sys._getframe()
    found = []
    while frame is not None:
        if is_twin(frame.f_code):
            found.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_qualname))
        frame = frame.f_back
    own = [place for place in found if not place[0].startswith(_LIBRARIES)] or found
    return "{}, line {}, in {}".format(*own[0]) if own else "the function itself"
