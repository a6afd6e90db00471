"""Moves single references out of the slots of a waiting frame, and back in."""

from pijit.cpython import layout
from pijit.cpython.memory import INTS, WORDS, decref, incref, object_at


def _word_of(frame: int, index: int) -> int:
    return ((frame + layout.FRAME_SLOTS) >> 3) + index


def empty_slot(frame: int, index: int) -> None:
    """Give up the slot's reference. The caller must have one of its own."""
    word = _word_of(frame, index)
    bits, WORDS[word] = WORDS[word], layout.NULL_SLOT
    if bits and not bits & 1:
        decref(object_at(bits))


def fill_slot(frame: int, index: int, value: object) -> None:
    """Give an empty slot a reference."""
    is_immortal = layout.TAGGED_SLOTS and INTS[id(value) >> 2] < 0
    WORDS[_word_of(frame, index)] = id(value) | 1 if is_immortal else id(incref(value))
