"""Decides whether this interpreter is one that pijit knows, before anything relies on its layouts."""

import sys
import warnings

from pijit.cpython import layout
from pijit.cpython.originals import functools
from pijit.platform import ABI_FLAGS, LONG_BYTES, unpatched


def _unknown_build() -> str | None:
    if sys.implementation.name != "cpython" or layout.MINOR not in layout.SUPPORTED:
        return f"{sys.implementation.name} 3.{layout.MINOR} is not a Python that it knows"
    if sys.maxsize < 2**32 or sys.byteorder != "little" or hasattr(sys, "gettotalrefcount") or "t" in ABI_FLAGS:
        return "it needs a 64-bit release build with the GIL"
    return None


def _own_jit_is_on() -> bool:
    """3.13 has no `sys._jit`. If it was built with a JIT, it has a C function that gives the active optimiser."""
    import ctypes

    if hasattr(sys, "_jit"):
        return bool(sys._jit.is_enabled())
    library = ctypes.pythonapi
    return hasattr(library, "_Py_GetOptimizer") and bool(
        ctypes.PYFUNCTYPE(ctypes.c_size_t)(("_Py_GetOptimizer", library))()
    )


def _frames_are_as_expected() -> bool:
    from pijit.cpython import frames, memory

    # No variable may hold the frame's object: that cycle would keep every caller's frame.
    code, thread = sys._getframe().f_code, memory.thread_state()
    frame = frames.frame_address(sys._getframe())
    room = memory.INTS[frames.recursion_index()]
    expected = {
        frame + layout.FRAME_CODE: id(code),
        frame + layout.FRAME_GLOBALS: id(globals()),
        frame + layout.FRAME_OBJECT: id(sys._getframe()),
        frame + layout.FRAME_SLOTS + 8 * code.co_varnames.index("code"): id(code),
        id(_frames_are_as_expected) + layout.FUNCTION_CODE: id(code),
    }
    position = memory.word(frame + layout.FRAME_INSTRUCTION) - id(code) - layout.CODE_INSTRUCTIONS
    return (
        all(memory.word(address) & ~1 == value for address, value in expected.items())
        and 0 <= position < len(code.co_code)
        and (lambda: memory.INTS[(thread + layout.THREAD_RECURSION) >> 2])() == room - 1
        and (frames.is_traced() or (lambda: frames.calling_frame())() == frame)
    )


def _longs_are_as_expected() -> bool:
    """Check what follows a `long` of C. `O0` relies on that too."""
    from pijit.cpython import memory

    numbers, offsets = (
        iter(range(-7, 20, 3)),
        (layout.RANGE_ITERATOR_START, layout.RANGE_ITERATOR_STEP, layout.RANGE_ITERATOR_LENGTH),
    )
    depth = memory.INTS[(memory.thread_state() + layout.THREAD_ORIGIN_DEPTH) >> 2]
    found = [memory.number(numbers, offset, LONG_BYTES) for offset in offsets]
    return found == [-7, 3, 9] and depth == sys.get_coroutine_origin_tracking_depth()


def objects_are_as_expected() -> bool:
    from pijit.cpython import memory, signals

    class Sample:
        def __init__(self) -> None:
            self.first, self.second = memory, Sample

    instance, items, pair, text = Sample(), [memory], (memory, Sample), "".join(["a", "b"])
    return (
        memory.word(memory.field(items, layout.LIST_ITEMS)) == id(memory)
        and memory.field(pair, layout.TUPLE_ITEMS + 8) == id(Sample)
        and memory.BYTES[id(text) + layout.STR_ASCII_DATA + 1] == ord("b")
        and sys.int_info.bits_per_digit == layout.DIGIT_BITS
        and memory.field_names(Sample) == ["first", "second"]
        and memory.word(memory.inline_values(instance) + 8) == id(Sample)
        and memory.young_generation() != 0
        and signals.main_thread() in (unpatched.get_ident(), *sys._current_frames())
    )


def _obstacle() -> str | None:
    if problem := _unknown_build():
        return problem
    try:
        if _own_jit_is_on():
            return "CPython's own JIT is switched on"
        if not _longs_are_as_expected():
            return "this build's structures are not as expected"
        return None if _frames_are_as_expected() else "this build's frames are not as expected"
    except (ImportError, OSError, AttributeError, ValueError) as error:  # no ctypes, or no symbols for it to find
        return f"it cannot reach the interpreter through ctypes ({error!r})"


@functools.cache
def can_compile() -> bool:
    problem = _obstacle()
    if problem:
        warn(f"pijit leaves all code plain: {problem}")
    return problem is None


def warn(message: str) -> None:
    """Give a warning that is never raised, since the program is right and runs on."""
    try:
        warnings.warn_explicit(message, RuntimeWarning, "<pijit>", 0, module="pijit")
    except RuntimeWarning as warning:
        warnings.showwarning(warning, RuntimeWarning, "<pijit>", 0)


@functools.cache
def warn_of_waiting(cause: str) -> None:
    """Say once for each cause that compiling is put off."""
    warn(f"pijit compiles nothing while {cause}")
