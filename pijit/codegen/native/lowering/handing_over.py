"""The light way out of a region, for its own frame alone: a generator's at a yield, say. It takes no Python code.

The region writes the frame's slots, and answers as for an exit. Only a Python callee can move a frame, so `land` is
called all the same, and at once has `move_frame` do that. Nothing else can run in between.
"""

from pijit.codegen.native import offsets
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context
from pijit.codegen.native.lowering.references import decref_harmless, incref
from pijit.codegen.native.lowering.standing import as_slot, get, put
from pijit.codegen.native.lowering.values import own
from pijit.codegen.native.offsets import Header
from pijit.codegen.native.primitives import Operand, address, store, word
from pijit.cpython import layout
from pijit.cpython.copies import GATE_STACK
from pijit.graph.kinds import Rep
from pijit.runtime.trigger import MOVER, TICKET_OFFSET

_PAD, _AT_GATE, _COUNT = range(offsets.ARGUMENTS, offsets.ARGUMENTS + 24, 8)


def boxed_or_null(operand: Operand) -> int:
    if operand.kind.rep is Rep.MIXED and not operand.value[0]:
        return 0
    return own(operand, False)


def put_slot(frame: int, index: int, at_gate: int, value: int) -> None:
    """A slot that the frame did not have at the gate waits above those that the gate's stub is using."""
    put(frame + layout.FRAME_SLOTS + 8 * (index + GATE_STACK * (index >= at_gate)), as_slot(value))


def ask_for_move(pad: int, at_gate: int, count: int) -> int:
    """Give the region's answer. The pad is so many bytes from the end of the frame's host."""
    for offset, value in ((_PAD, pad), (_AT_GATE, at_gate), (_COUNT, count)):
        context.put(offset, value)
    table = context.get(offsets.TABLE)
    ticket = word(table + Header.GATE, "") + TICKET_OFFSET
    decref_harmless(get(ticket))
    put(ticket, incref(address(MOVER)))
    return incref(get(table + Header.LAND))


@shared
def move_frame() -> int:
    frame = context.get(offsets.FRAME)
    slot = frame + layout.FRAME_SLOTS + 8 * context.get(_AT_GATE)
    top = frame + layout.FRAME_SLOTS + 8 * context.get(_COUNT)
    while slot < top:
        put(slot, get(slot + 8 * GATE_STACK))
        slot += 8
    if layout.TAGGED_SLOTS:
        put(frame + layout.FRAME_TOP, top)
    else:
        store("i32", frame + layout.FRAME_TOP, context.get(_COUNT), "")
    host = get(frame + layout.FRAME_CODE) & ~layout.BORROWED_TAG
    end = host + layout.CODE_INSTRUCTIONS + 2 * get(host + layout.SIZE)
    put(frame + layout.FRAME_INSTRUCTION, end - context.get(_PAD) - layout.INSTRUCTION_LAG)
    if layout.FRAME_RETURN_OFFSET:
        store("u16", frame + layout.FRAME_RETURN_OFFSET, 0, "")
    return incref(address(None))
