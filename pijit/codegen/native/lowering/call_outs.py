"""Calls out: anything may run, since real frames stand and the region has put the process's context aside."""

from types import FunctionType, MethodType

from pijit.codegen.native import frame_plans as plans
from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.frame_plans import Manner
from pijit.codegen.native.language import seldom, specialised
from pijit.codegen.native.lowering import boundary, context, standing, system, unwinding
from pijit.codegen.native.lowering.references import (
    clear_shelves,
    decref_harmless,
    decref_shared,
    has_type,
    incref,
    type_of,
)
from pijit.codegen.native.lowering.standing import get, put
from pijit.codegen.native.lowering.values import own
from pijit.codegen.native.primitives import (
    Operand,
    address,
    ask,
    c,
    call_at,
    load,
    memory_of,
    require,
    select,
    stack_pointer,
    store,
    unlikely,
    word,
)
from pijit.cpython import layout, memory
from pijit.runtime.tickets import PAUSED_TRACING

_STARRED, _ONLY_RELEASES, _HEEDS_SIGNALS, _RELEASES_BACKWARDS, _RAISES_AGAIN, _RAISES, *_ = map(int, Manner)
_WAIT_MICROSECONDS = 50
_VECTORCALL = memory.field(FunctionType, layout.TYPE_VECTORCALL_OFFSET)
# What a run of a region keeps in the context, and needs again afterwards.
_OF_THE_RUN = (
    offsets.THREAD,
    offsets.FRAME,
    offsets.TABLE,
    offsets.BREAKER,
    offsets.WORK,
    offsets.WORK_LEFT,
    offsets.ALLOCATION_LIMIT,
    offsets.STACK_FLOOR,
    offsets.CALL_FLOOR,
)


def box(operand: Operand) -> int:
    return own(operand)


def call_out_guard() -> None:
    """Exit unless the callers' frames can stand, and the stack has room.

    The region's own frame was checked on entry.
    """
    if not ask("is_outermost"):
        require(ask("caller_record") != plans.CANNOT_STAND)
        require(stack_pointer() > context.get(offsets.CALL_FLOOR))


def _call_python(function: int, first: int, count: int, keywords: int, total: int) -> int:
    """Hand the arguments over, as the interpreter does, so that the callee can free them.

    The first thing that CPython does here is to take a reference to each, so giving up ours beforehand is safe.
    """
    while total:
        total -= 1
        decref_shared(get(first + 8 * total))
    result = call_at("i64", word(memory_of(symbols.USUAL_VECTORCALL)), function, first, count, keywords)
    decref_harmless(function)
    return result


def _release_operands(place: int, plan: int) -> None:
    count, index = get(plan + plans.ARGUMENTS) + 1, get(plan + plans.FIRST_RELEASED)
    step, left = select(get(plan + plans.MANNER) & _RELEASES_BACKWARDS, count - 1, 1), count
    while left:
        decref_harmless(get(place + 8 * index))
        index, left = index + select(index + step < count, step, step - count), left - 1


def _call(place: int, plan: int, table: int) -> int:
    """Make the call, and release its operands. Frames stand, so any finaliser may run."""
    callee, first, total = get(place), place + 8, get(plan + plans.ARGUMENTS)
    if get(plan + plans.MANNER) & _ONLY_RELEASES:
        result = incref(address(None))
    elif get(plan + plans.MANNER) & _RAISES_AGAIN:
        unwinding.raise_again(callee)
        result = 0
    elif get(plan + plans.MANNER) & _RAISES and unwinding.is_exception(get(first)):
        c.PyErr_SetObject(type_of(get(first)), get(first))
        result = 0
    elif get(plan + plans.MANNER) & _STARRED:
        result = c.PyObject_Call(callee, get(first), select(get(first + 8) == address(None), 0, get(first + 8)))
    else:
        keywords = get(table + get(plan + plans.KEYWORDS)) if get(plan + plans.KEYWORDS) else 0
        named = get(keywords + layout.SIZE) if keywords else 0
        if unlikely(has_type(callee, MethodType)):
            method, callee = callee, incref(get(callee + layout.METHOD_FUNCTION))
            first, total = place, total + 1
            put(first, incref(get(method + layout.METHOD_SELF)))
            decref_harmless(method)
        if has_type(callee, FunctionType) and get(callee + _VECTORCALL) == word(memory_of(symbols.USUAL_VECTORCALL)):
            return _call_python(callee, first, total - named, keywords, total)
        result = c.PyObject_Vectorcall(callee, first, total - named | layout.ARGUMENTS_OFFSET_FLAG, keywords)
        if first == place:
            decref_harmless(callee)
    _release_operands(place, plan)
    return result


@seldom
def wait_for_other_region() -> None:
    """Another thread's region has given up the GIL in a kernel, and will leave soon after that."""
    while context.get(offsets.ACTIVE):
        thread = c.PyEval_SaveThread()
        system.sleep(_WAIT_MICROSECONDS)
        c.PyEval_RestoreThread(thread)


@specialised
def call_out_from(record: int, plan: int) -> int:
    put(record + plans.PLAN, plan)
    standing.stand_frames(record, plan)
    if unlikely(context.get(offsets.SHELVED)):
        clear_shelves()
    saved = ()
    for offset in _OF_THE_RUN:
        saved = (*saved, context.get(offset))  # type: ignore[assignment]
    threshold, breaker = context.get(offsets.YOUNG) + layout.YOUNG_THRESHOLD, context.get(offsets.BREAKER)
    store("i32", threshold, context.get(offsets.THRESHOLD), "")
    if layout.C_CALLS_COUNT:  # the gate's call of the region is not the program's
        standing.change_recursion_room(1)
    context.put(offsets.ACTIVE, 0)

    place = record + plans.RECORD_ITEMS + plans.ITEM_BYTES * get(plan + plans.ITEMS) + 8
    table, thread, root = context.get(offsets.TABLE), context.get(offsets.THREAD), context.get(offsets.FRAME)
    result = _call(place, plan, table)
    heeds_signals = get(plan + plans.MANNER) & _HEEDS_SIGNALS
    if unlikely(load("u8", breaker, "volatile")) and result and heeds_signals and c.PyErr_CheckSignals():
        decref_harmless(result)
        result = 0
    is_caught = 0
    if unlikely(not result):
        unwinding.make_error(place)
        is_caught = unwinding.add_traceback(plan, table, thread, root)

    if unlikely(context.get(offsets.ACTIVE)):
        wait_for_other_region()
    context.put(offsets.ACTIVE, 1)
    for offset, value in zip(_OF_THE_RUN, saved):  # type: ignore[var-annotated]
        context.put(offset, value)
    context.put(offsets.THRESHOLD, load("i32", threshold, ""))
    store("i32", threshold, 0, "")
    context.put(offsets.CULPRIT, 0)
    context.note_others_have_run()
    if layout.C_CALLS_COUNT:
        standing.change_recursion_room(-1)
    if unlikely(is_caught):
        result = unwinding.end_frames(record, 0)
    standing.take_frames_down(record, plan)
    if unlikely(boundary.is_watched(context.get(offsets.THREAD), context.get(offsets.FRAME))):
        c.PyThreadState_EnterTracing(context.get(offsets.THREAD))  # the callee has started a tracer
        standing.hand_to_landing(incref(address(PAUSED_TRACING)))
    if unlikely(load("u8", breaker, "volatile")):
        standing.leave_soon()
    return result


def after_unit(record: int, head: int, payload: int) -> int:
    if get(record + plans.BLOCK):  # which is so if the unit has raised
        if unlikely(head == boundary.RAISED):
            head = unwinding.catch_from_unit(record, payload)
        standing.take_frames_down(record, get(record + plans.PLAN))
    return head
