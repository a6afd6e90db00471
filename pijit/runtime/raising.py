"""Builds what belongs to the virtual exceptions of a snapshot; `graph/forms.py` describes the forms."""

import sys
from collections.abc import Callable
from types import FrameType, FunctionType, TracebackType

from pijit.cpython import frames, layout
from pijit.cpython.host import Offsets
from pijit.cpython.listing import Listing
from pijit.graph import forms
from pijit.graph.form import Form
from pijit.platform.light_typing import Any


class _Handling:
    def __init__(self, exception: BaseException) -> None:
        self.exception = exception


class _Mentions(list[tuple[Any, int]]):
    """The references to a frame that does not stand yet: their holders, and where."""

    depth: int


def _own_frame(getframe: Any) -> Any:
    return getframe()


def _finished_frame(namespace: dict[str, Any], size: int) -> FrameType:
    frame: FrameType = FunctionType(_own_frame.__code__.replace(co_stacksize=size + 4), namespace)(sys._getframe)
    frames.replace_reference(frame, layout.FRAME_OBJECT_BACK, None)
    return frame


class Raising:
    """Follows the frames of one exit, outermost first. A frame has no object until it stands, so the references to it
    are noted, and written then.
    """

    def __init__(self) -> None:
        self.offsets: list[Offsets] = []  # of the frames of the unit that is being built
        self._innermost = sys.exception()
        self._current = frames.handled_exception()  # unlike that, this is kept for each generator
        self._mentions: dict[int, _Mentions] = {}  # by depth

    def build(self, form: Form[Any], detail: Any, fields: list[Any]) -> object:
        if form is forms.OUTER_EXCEPTION:
            return self._innermost
        if form is forms.HANDLING:
            return _Handling(*fields)
        if form is forms.LIVE_FRAME:
            mentions = self._mentions.setdefault(detail, _Mentions())
            mentions.depth = detail
            return mentions
        if form is forms.DEAD_FRAME:
            return self._dead_frame(*detail, *fields)
        if form is forms.POSITION:
            return detail  # `enter` knows its frame
        return None if form is forms.HANDLED else self._traceback(*detail, *fields)

    def _waiting_unit(self, depth: int, pc: int) -> int:
        return self.offsets[depth].pad(pc) + 1

    def _dead_frame(self, listing: Listing, scope: Any, pc: int, *fields: Any) -> FrameType:
        *variables, back = fields
        frame = _finished_frame(scope(), len(variables) + listing.code.co_stacksize)
        frames.rewrite(frames.frame_address(frame), listing.code, listing.instructions[pc].raw[-1].start, variables, 1)
        if type(back) is _Mentions:
            back.append((frame, layout.FRAME_OBJECT_BACK))
        else:
            frames.replace_reference(frame, layout.FRAME_OBJECT_BACK, back)
        return frame

    def _traceback(self, listing: Listing, pc: int, rest: Any, frame: Any) -> TracebackType:
        if type(frame) is FrameType:
            return TracebackType(rest, frame, 2 * listing.instructions[pc].raw[-1].start, listing.line(pc))
        entry = TracebackType(rest, _finished_frame({}, 0), 2 * self._waiting_unit(frame.depth, pc), listing.line(pc))
        frame.append((entry, layout.TRACEBACK_FRAME))
        return entry

    def enter(self, depth: int, slots: list[Any], is_generator: bool) -> Callable[[], None] | None:
        """Put the earlier exceptions on the frame's stack, and return what is to be done once it stands."""
        if is_generator:
            self._current = None
        earlier: dict[int, Any] = {}
        for index, value in enumerate(slots):
            if type(value) is forms.Position:
                slots[index] = frames.stack_position(self._waiting_unit(depth, value.pc))
            elif type(value) is _Handling:
                if id(value) not in earlier:
                    earlier[id(value)] = self._current
                    self._current = self._innermost = value.exception
                slots[index] = earlier[id(value)]
        handled, mentions = self._current if earlier else None, self._mentions.pop(depth, ())

        def stand() -> None:
            for holder, offset in mentions:
                frames.replace_reference(holder, offset, sys._getframe(1))
            if handled is not None:
                frames.set_handled_exception(handled)

        return stand if earlier or mentions else None
