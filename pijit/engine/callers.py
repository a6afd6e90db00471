"""Finds the gates whose regions would take in the code at the gate that is asking."""

import sys
from types import FrameType

from pijit.cache import registry
from pijit.cache.armed import DOORSTEP, ArmedCode, Gate
from pijit.cpython.host import instruction_at
from pijit.cpython.listing import GENERATOR, SUSPENDS

_ASYNCHRONOUS = SUSPENDS & ~GENERATOR
_MOST_CALLERS = 8  # frames; capture inlines no deeper by default


def _is_ours(frame: FrameType) -> bool:
    package = dict.get(frame.f_globals, "__package__")
    return type(package) is str and package.partition(".")[0] == "pijit"


def _gates_around(armed: ArmedCode, frame: FrameType, pc: int | None) -> list[Gate]:
    if DOORSTEP in armed.gates:
        return [armed.gates[DOORSTEP]]
    listing = armed.listing
    loops = listing.enclosing_loops(instruction_at(frame.f_code, listing, frame.f_lasti) if pc is None else pc)
    return [armed.gates[at] for at in (*reversed(loops), listing.start) if at in armed.gates]


def _may_be_taken_in(frame: FrameType) -> bool:
    """Whether its caller could inline it. An event loop has C code resume a coroutine."""
    caller = frame.f_back
    if caller is None or not frame.f_code.co_flags & _ASYNCHRONOUS:
        return True
    return bool(caller.f_code.co_flags & SUSPENDS) or "send" in caller.f_code.co_names


def _innermost() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and _is_ours(frame):
        frame = frame.f_back
    return frame


def depth_of_stack() -> int:
    """Count the program's frames that stand between its top level and a doorstep, up to a few."""
    frame, depth = _innermost(), 0
    while frame is not None and depth < _MOST_CALLERS and frame.f_back is not None:
        if dict.get(frame.f_globals, "__name__") == "__main__" and frame.f_code.co_name == "<module>":
            break
        frame, depth = frame.f_back, depth + 1
    return depth


def callers_of(gate: Gate) -> list[Gate]:
    """Return those gates, nearest first: the loops around it and its function's start, and so on up the stack.

    In a recursion they repeat.
    """
    found: list[Gate] = []
    frame = _innermost()
    for depth in range(gate.pc == DOORSTEP, _MOST_CALLERS):  # a frame at its doorstep is not yet to be seen
        armed = None if frame is None else registry.armed_running(frame.f_code, gate.armed.options)
        if frame is None or armed is None or (depth and armed.has_lost):
            break
        found += [each for each in _gates_around(armed, frame, None if depth else gate.pc) if depth or each is not gate]
        frame = frame.f_back if _may_be_taken_in(frame) else None
    return found
