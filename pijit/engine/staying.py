"""Lets a frame go on from a gate with the state that it has."""

from types import CodeType

from pijit.cache.armed import DOORSTEP, Gate
from pijit.cpython import frames
from pijit.cpython.host import Offsets, offsets_of
from pijit.runtime.resuming import Resumption, Target


def slot_count(gate: Gate) -> int:
    listing = gate.armed.listing
    return len(listing.names) + (0 if gate.pc == DOORSTEP else listing.instructions[gate.pc].depth)


def watched_host(frame: int) -> tuple[CodeType, Offsets] | None:
    """Return the host that the frame must stay on, if anyone holds it: a traceback keeps an offset into its code."""
    code = frames.code_of(frame)
    offsets = offsets_of(code) if frames.is_shared(frame) else None
    return None if offsets is None else (code, offsets)


def stay(gate: Gate, host: tuple[CodeType, Offsets] | None, through_gate: bool) -> Resumption:
    """Keep the frame's state, and move it to its newest host code, unless a `host` is given."""
    code, offsets = host or gate.armed.host_for_exit()
    pc, count = max(gate.pc, 0), slot_count(gate)
    target = Target(gate.armed.listing, code, offsets, None, pc, [frames.KEEP] * count, None)
    return Resumption([target], old_count=count, through_gate=through_gate and gate.pc in offsets.gate_pads)
