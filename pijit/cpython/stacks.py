"""Looks at what the other threads are running, without making a frame object or a reference to any of their data."""

import ctypes
from types import CodeType, FunctionType

from pijit.cpython import gil, layout, memory
from pijit.cpython.memory import BYTES, WORDS, object_at
from pijit.platform.light_typing import NamedTuple

_MOST_FRAMES = 100  # of one thread
_of_state = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)
_first_thread = _of_state(("PyInterpreterState_ThreadHead", ctypes.pythonapi))
_next_thread = _of_state(("PyThreadState_Next", ctypes.pythonapi))
_SWITCHES = gil.switch_count_address() >> 3
_CODE, _FUNCTION = id(CodeType), id(FunctionType)


class Running(NamedTuple):
    code: CodeType
    offset: int  # as in `f_lasti`
    depth: int  # 0 for an innermost frame
    function: int  # its address


class Glance:
    """The addresses in it hold until another thread runs.

    That can happen only after a call or at the end of a loop's pass, so each read follows a test with neither between.
    """

    def __init__(self) -> None:
        self.frames: list[Running] = []
        own = memory.thread_state()
        self._switches = WORDS[_SWITCHES] if _SWITCHES else None
        thread = _SWITCHES and _first_thread(WORDS[(own + layout.THREAD_INTERPRETER) >> 3])
        while thread:
            if WORDS[_SWITCHES] != self._switches:
                return
            holder = WORDS[(thread + layout.THREAD_C_FRAME) >> 3] if layout.THREAD_C_FRAME else thread
            is_other = holder and thread != own  # a thread of C lists its state before it fills that, without the GIL
            self._walk(WORDS[(holder + layout.CURRENT_FRAME) >> 3] if is_other else 0)
            thread = _next_thread(thread) if WORDS[_SWITCHES] == self._switches else 0

    def _walk(self, frame: int) -> None:
        for depth in range(_MOST_FRAMES):
            if not frame or WORDS[_SWITCHES] != self._switches:
                return
            is_real = BYTES[frame + layout.FRAME_OWNER] < layout.OWNED_BY_FRAME_OBJECT  # else it marks a call from C
            code = WORDS[(frame + layout.FRAME_CODE) >> 3] & ~1
            function = WORDS[(frame + layout.FRAME_FUNCTION) >> 3] & ~1
            offset = WORDS[(frame + layout.FRAME_INSTRUCTION) >> 3] - code - layout.CODE_INSTRUCTIONS
            frame = WORDS[(frame + layout.FRAME_PREVIOUS) >> 3]
            is_real = is_real and function != 0 and WORDS[(function + layout.TYPE) >> 3] == _FUNCTION
            if is_real and WORDS[(code + layout.TYPE) >> 3] == _CODE:
                self.frames.append(Running(object_at(code), offset, depth, function))

    def function_of(self, frame: Running) -> FunctionType | None:
        """Give the frame's function, unless it is too late."""
        return object_at(frame.function) if WORDS[_SWITCHES] == self._switches else None
