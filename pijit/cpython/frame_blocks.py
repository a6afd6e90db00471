"""Interpreter frames that stand for inlined calls while compiled code calls out.

They are never run, and lie in the data of a `bytes` object, a *block*. Nothing else tells them from the frames that
CPython makes. If the callee keeps or changes one, the region exits, and the real frame takes over what belongs to it.

    block:  the next free block; the number of entries; the entries
    entry:  the depth of the call in the region; the number of variables; the frame's object, if the region holds it;
            the frame with its variables

Between calls out, such an object is *parked*: it has a copy of its frame without variables.
"""

from collections.abc import Iterator
from types import FrameType

from pijit.cpython import layout
from pijit.cpython.host import hidden
from pijit.cpython.memory import WORDS, decref, incref, object_at, word
from pijit.platform.light_typing import NamedTuple

NEXT_FREE, ENTRY_COUNT, FIRST_ENTRY = range(layout.BYTES_DATA, layout.BYTES_DATA + 24, 8)
DEPTH, VARIABLES, HELD_OBJECT, FRAME = 0, 8, 16, 24
ENDED = -1  # in the place of the depth, once an exception has left the frame


def entry_size(variables: int) -> int:
    return FRAME + layout.FRAME_SLOTS + 8 * variables


class KeptFrame(NamedTuple):
    """A frame whose variables, frame object and dict of locals outlive the call out."""

    address: int
    variables: int
    block: bytes | FrameType | None  # which must live as long; None for the region's own frame, which is real already


def kept_frames(block: bytes) -> Iterator[tuple[int, KeptFrame]]:
    """Give the block's frames, each with its depth."""
    entry = id(block) + FIRST_ENTRY
    for _ in range(word(id(block) + ENTRY_COUNT)):
        variables = word(entry + VARIABLES)
        yield word(entry + DEPTH), KeptFrame(entry + FRAME, variables, block)
        entry += entry_size(variables)


def parked(holder: object) -> KeptFrame | None:
    return KeptFrame(id(holder) + layout.FRAME_OBJECT_DATA, 0, holder) if type(holder) is FrameType else None


@hidden
def take_over(frame: int, kept: KeptFrame) -> list[object]:
    """Move the kept frame's object and dict of locals to a real frame, and give what its variables held."""
    old, new = kept.address >> 3, frame >> 3
    if type(kept.block) is FrameType:
        WORDS[new + (layout.FRAME_OBJECT >> 3)] = id(incref(kept.block))
    else:
        for part in (layout.FRAME_OBJECT >> 3, layout.FRAME_NAMES >> 3):
            if WORDS[old + part]:
                WORDS[new + part], WORDS[old + part] = WORDS[old + part], 0
    if holder := WORDS[new + (layout.FRAME_OBJECT >> 3)]:
        WORDS[(holder + layout.FRAME_OBJECT_FRAME) >> 3] = frame
    return take_variables(kept)


@hidden
def take_variables(kept: KeptFrame) -> list[object]:
    first, released = (kept.address + layout.FRAME_SLOTS) >> 3, []
    for index in range(first, first + kept.variables):
        bits, WORDS[index] = WORDS[index], layout.NULL_SLOT
        if bits and not bits & 1:
            released.append(object_at(bits))
            decref(released[-1])
    return released
