"""Catches the exception of a call out or a unit: gives it its traceback, and ends the frames that it leaves."""

from types import FunctionType

from pijit.codegen.native import frame_plans as plans
from pijit.codegen.native import offsets
from pijit.codegen.native.frame_plans import Manner
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import boundary, context, standing, values
from pijit.codegen.native.lowering.calls import take_made_error
from pijit.codegen.native.lowering.references import count_of, decref_shared, has_type, incref, type_of
from pijit.codegen.native.lowering.standing import get, put
from pijit.codegen.native.primitives import Object, Operand, address, ask, c, store, to_word
from pijit.cpython import frame_blocks as blocks
from pijit.cpython import layout
from pijit.cpython.late_errors import Unmade

_CATCHES, _CATCHES_ONLY, _RAISES_AGAIN = map(int, (Manner.CATCHES, Manner.CATCHES_ONLY, Manner.RAISES_AGAIN))
_PASSES_ON = int(Manner.PASSES_ON)
_NO_OBJECT = 1  # no frame of the unit catches, or the region's own, which keeps its object itself


def catch_has_raised(call: Operand) -> bool:
    return ask("caught") != 0


def catch_frame_object(call: Operand) -> int:
    return ask("caught")


def catch_error_of_unit(call: Operand) -> int:
    return incref(values.head(call))


def frame_object_is_private(holder: int) -> bool:
    return not holder or count_of(holder) == 1


def error_matches(error: Object, cls: Object) -> bool:
    return c.PyType_IsSubtype(type_of(error), cls) != 0


def is_exception(value: int) -> bool:
    return get(type_of(value) + layout.TYPE_FLAGS) & layout.EXCEPTION_FLAG != 0


def raise_again(error: int) -> None:
    c.PyErr_Restore(incref(type_of(error)), incref(error), c.PyException_GetTraceback(error))


def _is_for_the_region(plan: int, table: int, thread: int, root: int) -> bool:
    manner = get(plan + plans.MANNER)
    if manner & _RAISES_AGAIN:
        return True
    if (
        not manner & _CATCHES
        or c.PyErr_ExceptionMatches(address(MemoryError))
        or c.PyErr_Occurred() == address(Unmade)
        or boundary.is_watched(thread, root)
    ):
        return False
    if not get(plan + plans.CLASSES):
        return True
    matches = c.PyErr_ExceptionMatches(get(table + get(plan + plans.CLASSES))) != 0
    return matches == (manner & _CATCHES_ONLY != 0)


def make_error(scratch: int) -> None:
    """Have the pending error be an instance. That may run its class's own code, so it belongs to the call out."""
    if layout.ERRORS_ARE_MADE_LATE:
        c.PyErr_Fetch(scratch, scratch + 8, scratch + 16)
        trace = get(scratch + 16)
        c.PyErr_NormalizeException(scratch, scratch + 8, scratch + 16)
        if get(scratch + 16) != trace:  # that code has raised
            c.PyException_SetTraceback(get(scratch + 8), get(scratch + 16))
            decref_shared(get(scratch))
            decref_shared(get(scratch + 16))
            put(scratch, incref(address(Unmade)))
            put(scratch + 16, 0)
        c.PyErr_Restore(get(scratch), get(scratch + 8), get(scratch + 16))


@shared
def add_traceback(plan: int, table: int, thread: int, root: int) -> int:
    """Add the standing frames to the traceback of the pending error. False if the unit does not catch that."""
    if not _is_for_the_region(plan, table, thread, root):
        return 0
    innermost = holder = c.PyThreadState_GetFrame(thread)
    left = get(plan + plans.LEFT)
    while left and holder:
        decref_shared(holder)
        holder, left = c.PyFrame_GetBack(holder), left - 1
    if not holder:
        c.PyErr_NoMemory()
        return 0
    decref_shared(holder)
    frame, traced = get(innermost + layout.FRAME_OBJECT_FRAME), get(plan + plans.TRACED)
    while traced:
        if traced & 1:
            c.PyTraceBack_Here(get(frame + layout.FRAME_OBJECT))
        frame, traced = get(frame + layout.FRAME_PREVIOUS), traced >> 1
    return 1


def _function_for(frame: int, code: int, model: int) -> int:
    """Give a function that keeps the namespaces of an ended frame alive. Frames share one where they can."""
    if model and get(model + layout.FUNCTION_GLOBALS) == get(frame + layout.FRAME_GLOBALS):
        return incref(model)
    return boundary.insist(c.PyFunction_New, code, get(frame + layout.FRAME_GLOBALS))


def _function_of_last_frame(error: int) -> int:
    """Find the function of the frame that the exception has left last; 0 if there is none."""
    entry = c.PyException_GetTraceback(error)
    if not entry:
        return 0
    decref_shared(entry)
    frame = get(get(entry + layout.TRACEBACK_FRAME) + layout.FRAME_OBJECT_FRAME)
    function = standing.read_slot(frame + layout.FRAME_FUNCTION)
    return function if function and has_type(function, FunctionType) else 0


def _end_frame(frame: int, keeps_caller: int, model: int) -> int:
    """Give the frame's object a copy of its own, as CPython does, and return its function.

    The entry is then taken down like any other.
    """
    entry, holder = frame - blocks.FRAME, get(frame + layout.FRAME_OBJECT)
    copy, code = standing.copy_to_object(frame), standing.read_slot(frame + layout.FRAME_CODE)
    function = _function_for(frame, code, model)
    put(copy + layout.FRAME_CODE, standing.as_slot(incref(code)))
    if function:
        put(copy + layout.FRAME_FUNCTION, function)
        put(copy + layout.FRAME_BUILTINS, get(function + layout.FUNCTION_BUILTINS))
    else:
        put(copy + layout.FRAME_FUNCTION, incref(standing.read_slot(frame + layout.FRAME_FUNCTION)))
        incref(get(frame + layout.FRAME_GLOBALS))
    store("u8", copy + layout.FRAME_OWNER, layout.OWNED_BY_FRAME_OBJECT, "")
    offset = layout.FRAME_SLOTS + 8 * get(entry + blocks.VARIABLES)
    while offset != layout.FRAME_SLOTS:
        offset -= 8
        if standing.read_slot(frame + offset):
            put(copy + offset, standing.as_slot(incref(standing.read_slot(frame + offset))))
    if keeps_caller:
        put(holder + layout.FRAME_OBJECT_BACK, incref(get(get(frame + layout.FRAME_PREVIOUS) + layout.FRAME_OBJECT)))
    c.PyObject_GC_Track(holder)
    put(frame + layout.FRAME_NAMES, 0)
    put(frame + layout.FRAME_OBJECT, 0)
    put(entry + blocks.DEPTH, blocks.ENDED)
    standing.release_item(holder, False)
    return function


@shared
def end_frames(record: int, model: int) -> int:
    """End the frames that the exception leaves, and return it. The region holds the next frame's object from now on."""
    plan, frame = get(record + plans.PLAN), get(standing.current_frame_place())
    error, left, orphans = take_made_error(), get(plan + plans.LEFT), get(plan + plans.ORPHANS)
    while left:
        model = _end_frame(frame, to_word(not orphans & 1), model)
        frame, left, orphans = get(frame + layout.FRAME_PREVIOUS), left - 1, orphans >> 1
    if frame == context.get(offsets.FRAME) or get(plan + plans.MANNER) & _PASSES_ON:
        put(record + plans.CAUGHT, _NO_OBJECT)
    else:
        put(frame - blocks.FRAME + blocks.HELD_OBJECT, get(frame + layout.FRAME_OBJECT))
        put(record + plans.CAUGHT, incref(get(frame + layout.FRAME_OBJECT)))
    return error


@shared
def catch_from_unit(record: int, error: int) -> int:
    """Take over the exception of a unit. Return it, or `EXITED` with the error pending if the caller has to exit."""
    model = _function_of_last_frame(error)
    raise_again(error)
    decref_shared(error)
    thread, root = context.get(offsets.THREAD), context.get(offsets.FRAME)
    if add_traceback(get(record + plans.PLAN), context.get(offsets.TABLE), thread, root):
        return end_frames(record, model)
    return boundary.EXITED
