"""Reads and rewrites running interpreter frames.

When a Python function returns to a Python caller, the interpreter reloads the caller's code, position and stack height
from its frame. So a callee can make its caller go on at any instruction with any values, which is how exits work.
"""

import ctypes
import sys
from types import CodeType, FrameType, FunctionType

from pijit.cpython import layout, memory
from pijit.cpython.host import Switch, hidden
from pijit.cpython.layout import CODE_INSTRUCTIONS, FRAME_INSTRUCTION, FRAME_SLOTS, NULL_SLOT, TAGGED_SLOTS
from pijit.cpython.memory import BYTES, INTS, SHORTS, WORDS, decref, incref, object_at, thread_state, word
from pijit.cpython.originals import array, functools
from pijit.platform.light_typing import Any


class Marker:
    """A unique value that keeps its identity when pickled."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


NULL: Any = Marker("NULL")  # an empty slot
KEEP: Any = Marker("KEEP")  # a slot that is to stay as it is
MISS: Any = Marker("MISS")  # a gate's answer: go on with the original code


_without_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("Py_IsInitialized", ctypes.pythonapi))
_restore_error = ctypes.PYFUNCTYPE(None, *[ctypes.c_size_t] * 3)(("PyErr_Restore", ctypes.pythonapi))
_enter_tracing = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("PyThreadState_EnterTracing", ctypes.pythonapi))
_leave_tracing = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("PyThreadState_LeaveTracing", ctypes.pythonapi))
set_handled_exception = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyErr_SetHandledException", ctypes.pythonapi))


class TaggedInt(int):
    """An integer that the interpreter keeps in a stack slot without an object."""


def is_traced() -> bool:
    """Then no hidden function may run: 3.11 reports its return, and tracers that keep a stack lose their place."""
    return sys.gettrace() is not None or sys.getprofile() is not None


@hidden
def current_frame_index() -> int:
    """Find the one of `WORDS` in which this thread keeps its innermost frame."""
    holder = thread_state()
    if layout.THREAD_C_FRAME:
        holder = WORDS[(holder + layout.THREAD_C_FRAME) >> 3]
    return (holder + layout.CURRENT_FRAME) >> 3


@hidden
def calling_frame() -> int:
    """The frame that called the Python function that calls this one."""
    holder = thread_state()
    if layout.THREAD_C_FRAME:
        holder = WORDS[(holder + layout.THREAD_C_FRAME) >> 3]
    frame = WORDS[(holder + layout.CURRENT_FRAME) >> 3]
    return WORDS[(WORDS[(frame + layout.FRAME_PREVIOUS) >> 3] + layout.FRAME_PREVIOUS) >> 3]


def visible_frame() -> FrameType:
    """The nearest frame that is not hidden. In hidden code, 3.11's `sys._getframe()` gives the hidden frame itself."""
    return sys._getframe(1)


def frame_address(frame: FrameType) -> int:
    return WORDS[(id(frame) + layout.FRAME_OBJECT_FRAME) >> 3]


def function_of(frame: int) -> FunctionType:
    function: FunctionType = object_at(word(frame + layout.FRAME_FUNCTION) & ~1)
    return function


def code_of(frame: int) -> CodeType:
    code: CodeType = object_at(word(frame + layout.FRAME_CODE) & ~1)
    return code


def unit_of(frame: int) -> int:
    return (word(frame + FRAME_INSTRUCTION) - (word(frame + layout.FRAME_CODE) & ~1) - CODE_INSTRUCTIONS) // 2


def runs_in_its_globals(frame: int) -> bool:
    return word(frame + layout.FRAME_NAMES) == word(frame + layout.FRAME_GLOBALS)


def is_shared(frame: int) -> bool:
    """Whether someone holds the frame's object, and so can read its variables after it returns."""
    holder = word(frame + layout.FRAME_OBJECT)
    return bool(holder) and INTS[holder >> 2] > 1


@hidden
def _untagged(bits: int) -> Any:
    return TaggedInt(bits >> 2) if bits & 2 else object_at(bits & ~1)


object_in_slot = _untagged if TAGGED_SLOTS else object_at  # given the bits of a slot that is not empty


def read_slot(frame: int, index: int) -> Any:
    bits = WORDS[((frame + FRAME_SLOTS) >> 3) + index]
    return object_in_slot(bits) if bits > 1 else NULL


def read_slots(frame: int, count: int) -> list[Any]:
    return [read_slot(frame, index) for index in range(count)]


@hidden
def rewrite(frame: int, code: CodeType, unit: int, slots: list[Any], old_count: int) -> list[Any]:
    """Make a waiting frame stand at `unit` of `code` with these slots, and return what it held before.

    The writes contain no call, so a signal handler cannot come between them. After an interruption this can be called
    again, at the price of leaked references.
    """
    first = (frame + FRAME_SLOTS) >> 3
    old = WORDS[first : first + old_count].tolist()
    bits = []
    for index, value in enumerate(slots):
        if value is KEEP:
            bits.append(old[index])
            old[index] = 0
        elif value is NULL:
            bits.append(NULL_SLOT)
        elif type(value) is TaggedInt:
            bits.append(value << 2 | 3)
        elif TAGGED_SLOTS and INTS[id(value) >> 2] < 0:
            bits.append(id(value) | 1)
        else:
            bits.append(id(incref(value)))
    old.append(WORDS[(frame + layout.FRAME_CODE) >> 3])
    code_address = id(incref(code))
    count, width = len(bits), max(len(bits), old_count)
    view = array.array("q", bits + [NULL_SLOT] * (width - count))

    WORDS[first : first + width] = view
    WORDS[(frame + layout.FRAME_CODE) >> 3] = code_address
    WORDS[(frame + FRAME_INSTRUCTION) >> 3] = code_address + CODE_INSTRUCTIONS + 2 * unit
    if TAGGED_SLOTS:
        WORDS[(frame + layout.FRAME_TOP) >> 3] = (first + count) << 3
    else:
        INTS[(frame + layout.FRAME_TOP) >> 2] = count

    released = [object_at(address) for address in old if address and not address & 1]
    for value in released:
        decref(value)
    return released


@hidden
def continue_at(frame: int, code: CodeType, unit: int) -> None:
    """Make the frame go on at `unit` when its callee returns. Nothing that could raise may follow."""
    WORDS[(frame + FRAME_INSTRUCTION) >> 3] = id(code) + CODE_INSTRUCTIONS + 2 * unit - layout.INSTRUCTION_LAG
    if layout.FRAME_RETURN_OFFSET:
        SHORTS[(frame + layout.FRAME_RETURN_OFFSET) >> 1] = 0


@hidden
def release_signals() -> None:
    """Native code hides pending signals as it exits, so that their handlers find the frames restored."""
    if layout.BREAKER_IN_THREAD:
        BYTES[thread_state() + layout.EVAL_BREAKER] |= layout.SIGNAL_BITS
    _without_gil()  # taking the GIL again works the flag out afresh


@hidden
def raise_as_it_is(error: BaseException) -> None:
    """Unlike `raise`, this leaves its context alone."""
    trace = error.__traceback__
    _restore_error(id(incref(type(error))), id(incref(error)), 0 if trace is None else id(incref(trace)))


@hidden
def raise_unmade(cls: type[BaseException], arguments: tuple[object, ...]) -> None:
    """Raise as C code does, which on 3.11 leaves it to the next handler to call the class."""
    _restore_error(id(incref(cls)), id(incref(arguments)), 0)


def adopt_generator(generator: Any, code: CodeType) -> None:
    """Prepare a blank generator whose frame is about to be rewritten to run `code`."""
    if layout.GENERATOR_CODE:
        old = object_at(word(id(generator) + layout.GENERATOR_CODE))
        WORDS[(id(generator) + layout.GENERATOR_CODE) >> 3] = id(incref(code))
        decref(old)


@functools.cache
def failed_generators_keep_their_caller() -> bool:
    """Whether `f_back` is set in the frame of a generator that has raised. Even patch releases differ."""
    try:
        next(1 // zero > 0 for zero in (0,))
    except ZeroDivisionError as error:
        entry: Any = error.__traceback__
    answer = entry.tb_next.tb_frame.f_back is not None
    del entry  # it holds this frame, and so every caller's
    return answer


def stack_position(unit: int) -> int:
    """An instruction's position, as a handler finds it on the stack."""
    return TaggedInt(unit) if TAGGED_SLOTS else unit


def handled_exception() -> BaseException | None:
    """What the running generator is handling, or the thread outside all generators."""
    address = word(word(thread_state() + layout.THREAD_HANDLED))
    return object_at(address) if address else None


def replace_reference(holder: object, offset: int, value: object) -> None:
    """Replace the reference at an offset in an object. None stands for a null pointer."""
    index = (id(holder) + offset) >> 3
    old, WORDS[index] = WORDS[index], 0 if value is None else id(incref(value))
    if old:
        decref(object_at(old))


def recursion_index() -> int:
    """Where in `INTS` this thread counts the calls it may still make."""
    return (thread_state() + layout.THREAD_RECURSION) >> 2


def frames_are_replaced() -> bool:
    """Whether a debugger or another JIT evaluates frames, in which case a callee cannot move its caller."""
    return bool(word(word(thread_state() + layout.THREAD_INTERPRETER) + memory.INTERPRETER_EVAL_HOOK))


@hidden
def is_monitored(frame: int) -> bool:
    """Whether a `sys.monitoring` tool listens to the frame's code, or coroutines record where they are made."""
    if INTS[(thread_state() + layout.THREAD_ORIGIN_DEPTH) >> 2]:
        return True
    if not layout.CODE_MONITORING:
        return False
    data = WORDS[((WORDS[(frame + layout.FRAME_CODE) >> 3] & ~1) + layout.CODE_MONITORING) >> 3]
    start = data + layout.ACTIVE_MONITORS
    return bool(data) and bool(int.from_bytes(BYTES[start : start + 8], "little") & layout.MONITORING_TOOLS)


def set_switch(code: CodeType, switch: Switch, skips: bool) -> None:
    """Make a jump skip its code, or not.

    Only its argument changes, so this is safe in code that is running, specialised or instrumented.
    """
    BYTES[id(code) + CODE_INSTRUCTIONS + 2 * switch.unit + 1] = switch.length * skips


def _make_function() -> Any:
    return lambda: None


def swap_code(function: FunctionType, code: CodeType) -> None:
    """Set a function's code, and give it a version again.

    Callers specialise only on a function with a version, which from 3.13 is its code's, and is lost in a swap.
    """
    function.__code__ = code
    if layout.SWAP_LOSES_FUNCTION_VERSION:
        maker = _make_function.__code__
        constants = tuple([code if type(value) is CodeType else value for value in maker.co_consts])
        model = FunctionType(maker.replace(co_consts=constants), {})()
        INTS[(id(function) + layout.FUNCTION_VERSION) >> 2] = INTS[(id(model) + layout.FUNCTION_VERSION) >> 2]


def replace_constant(code: CodeType, index: int, value: object) -> None:
    """Change one of the code's constants in place, such as the code of an inner function."""
    old = code.co_consts[index]
    WORDS[((id(code.co_consts) + layout.TUPLE_ITEMS) >> 3) + index] = id(incref(value))
    decref(old)
    if layout.TUPLE_HASH:
        WORDS[(id(code.co_consts) + layout.TUPLE_HASH) >> 3] = -1


class _Token:
    __slots__ = ("__del__",)


@hidden
def tracing_token() -> object:
    """Return an object whose death lets the tool that a callee has started see the frames.

    The innermost frame drops it, since 3.12 would report the returns of the hidden frames as that frame's.
    """
    if sys.version_info >= (3, 12):
        sys.monitoring.restart_events()  # the one call that instruments the code that the frames have been given
    token = _Token()
    token.__del__ = functools.partial(_leave_tracing, thread_state())  # type: ignore[attr-defined]
    return token


@hidden
def pause_tracing(frame: int) -> object:
    """If a tool listens to this frame, keep all events from it until the result dies.

    A tool hears of a hidden frame that returns or unwinds, and mostly takes that for the end of the nearest real one.
    """
    thread = thread_state()  # a profiler would hear of a call of `sys.getprofile`
    is_hooked = WORDS[(thread + layout.THREAD_TRACER) >> 3] or WORDS[(thread + layout.THREAD_PROFILER) >> 3]
    if not is_hooked and not is_monitored(frame):
        return None
    token = _Token()
    token.__del__ = functools.partial(_leave_tracing, thread)  # type: ignore[attr-defined]
    _enter_tracing(thread)  # no signal handler can run between that store and this call
    return token
