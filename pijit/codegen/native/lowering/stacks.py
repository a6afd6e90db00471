"""How much of the C stack native code may take. Calls between Python functions take none of it."""

from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context, system
from pijit.codegen.native.primitives import c, load, memory_of, select, set_word, stack_pointer, to_word, word
from pijit.cpython import layout
from pijit.graph.kinds import INT_MAX

_UNIT_BYTES = 1024 * 1024  # for the units of one run
_MARGIN = 32 * 1024  # that they leave of a small stack, for C functions and signal handlers
_CALL_OUT_BYTES = 1024 * 1024  # at most, for regions inside one another's calls out
_C_CALLS_LEFT = 600  # likewise, where CPython counts them
_THREADS = 16  # whose stacks are remembered, since the main one's takes long to find
_OWNER, _LOW, _HIGH, _ROW_BYTES = range(0, 32, 8)
_STACKS = symbols.zeros("stacks", _THREADS * _ROW_BYTES // 8)


def _bounds(thread: int) -> tuple[int, int]:
    """The lowest address of the thread's stack, and the highest. An unknown stack has no room."""
    owner = c.PyThreadState_GetID(thread)
    row = memory_of(_STACKS) + _ROW_BYTES * (owner & (_THREADS - 1))
    if word(row + _OWNER, "") != owner:
        if not system.find_stack(row + _LOW):
            return stack_pointer(), stack_pointer()
        set_word(row + _OWNER, owner, "")
    return word(row + _LOW, ""), word(row + _HIGH, "")


@shared
def has_room_for_units() -> int:
    """Set the floor for this run of the region, unless that has been done. 1 if the stack is still above it."""
    if context.get(offsets.STACK_FLOOR) != INT_MAX:
        return 0
    limit, usual = _bounds(context.get(offsets.THREAD))[0] + _MARGIN, stack_pointer() - _UNIT_BYTES
    context.put(offsets.STACK_FLOOR, select(limit > usual, limit, usual))
    return to_word(stack_pointer() > limit)


def has_room_to_call_out(thread: int) -> bool:
    """Three quarters of the stack stay the callee's. Deeper recursion runs plainly, and takes no more."""
    low, high = _bounds(thread)
    share = (high - low) >> 2
    context.put(offsets.CALL_FLOOR, high - select(share < _CALL_OUT_BYTES, share, _CALL_OUT_BYTES))
    if layout.THREAD_C_RECURSION and load("i32", thread + layout.THREAD_C_RECURSION, "") < _C_CALLS_LEFT:
        return False
    return stack_pointer() > context.get(offsets.CALL_FLOOR)
