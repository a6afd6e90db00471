"""Finds the gates whose regions would take in the code at the gate that is asking."""

import sys
from types import FrameType

from pijit.cache import registry
from pijit.cache.armed import DOORSTEP, ArmedCode, Gate
from pijit.cpython.host import instruction_at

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


def callers_of(gate: Gate) -> list[Gate]:
    """Return those gates, nearest first: the loops around it and its function's start, and so on up the stack."""
    found: list[Gate] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and _is_ours(frame):
        frame = frame.f_back
    for depth in range(gate.pc == DOORSTEP, _MOST_CALLERS):  # a frame at its doorstep is not yet to be seen
        armed = None if frame is None else registry.armed_running(frame.f_code, gate.armed.options)
        if frame is None or armed is None or (depth and armed.has_lost):
            break
        found += _gates_around(armed, frame, None if depth else gate.pc)
        frame = frame.f_back
    return [caller for caller in dict.fromkeys(found) if caller is not gate]
