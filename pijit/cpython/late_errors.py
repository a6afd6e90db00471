"""Raises what an exception's constructor has raised as 3.11 does, which calls it only at the first handler.

There that error takes the place of the first, and its own traceback that of the frames which the first has left.
"""

from types import TracebackType

from pijit.cpython import frames
from pijit.cpython.host import hidden


class Unmade(BaseException):
    """Carries such an error, as its argument, out of a region that has called the constructor at once."""

    trace: TracebackType | None  # as the constructor has left it
    frames: int  # from that of the first handler, or the region's outermost, to its innermost


class _RaisesWhenMade(BaseException):
    @hidden
    def __init__(self, error: BaseException, trace: TracebackType | None) -> None:
        frames.raise_as_it_is(BaseException.with_traceback(error, trace))


@hidden
def is_due(unmade: Unmade, error: BaseException, depth: int) -> bool:
    """Whether this is its error, which has come through so many frames and is about to reach that one."""
    return unmade.args[0] is error and unmade.frames == depth


@hidden
def raise_at_next_handler(unmade: Unmade) -> None:
    frames.raise_unmade(_RaisesWhenMade, (unmade.args[0], unmade.trace))
