"""Tests in Python whether an iterator in a frame looks as a region expects, so that it can be taken apart."""

from pijit.cpython import frames, layout, memory
from pijit.cpython.listing import original_of
from pijit.cpython.memory import word
from pijit.graph.nodes import Expect, Paused


def _is_paused(address: int, paused: Paused) -> bool:
    generator, frame = memory.object_at(address), address + layout.GENERATOR_FRAME
    state = layout.GENERATOR_SUSPENDED if paused.line else layout.GENERATOR_CREATED
    if memory.BYTES[address + layout.GENERATOR_STATE] != state or frames.is_shared(frame):
        return False
    code, expected = generator.gi_code, paused.listing.code
    if original_of(code) is not expected or frames.function_of(frame).__globals__ is not paused.scope():
        return False
    if generator.__name__ is not expected.co_name or generator.__qualname__ is not expected.co_qualname:
        return False
    return not paused.line or [*code.co_positions()][frames.unit_of(frame)][0] == paused.line


def disown_generators(address: int, expect: Expect) -> None:
    """Their virtual twins now run in their place, so they are to be freed without being closed."""
    if expect.paused:
        memory.WORDS[(address + layout.GC_FLAGS) >> 3] |= layout.GC_FINALISED
    for offset, inner in expect.parts:
        disown_generators(word(address + offset) & ~1, inner)


def _has_its_indexes(address: int, expect: Expect, paused: Paused) -> bool:
    """Test the tagged indexes that stand beside sequences on a generator's stack, in the place of iterators."""
    first = layout.GENERATOR_FRAME + layout.FRAME_SLOTS + 8 * len(paused.listing.names)
    indexed = [offset for offset, _ in expect.parts if offset >= first and offset + 8 not in dict(expect.words)]
    return layout.ITERATOR_SLOTS == 1 or all(word(address + offset + 8) & 3 == 3 for offset in indexed)


def has_shape(address: int, expect: Expect) -> bool:
    if address <= 1 or address & 1 or word(address + layout.TYPE) != id(expect.kind.cls):
        return False
    if expect.private and memory.INTS[address >> 2] != expect.private:
        return False
    if expect.paused and not (_is_paused(address, expect.paused) and _has_its_indexes(address, expect, expect.paused)):
        return False
    return (
        all(word(address + offset) == word(address + twin) for offset, twin in expect.twins)
        and all(word(address + offset) == value for offset, value in expect.words)
        and all(has_shape(word(address + offset) & ~1, inner) for offset, inner in expect.parts)
    )
