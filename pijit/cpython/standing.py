"""Stands frames for a call out from Python, as `native/lowering/standing.py` does from machine code."""

from collections.abc import Sequence
from types import CodeType, FunctionType

from pijit.cpython import frame_blocks as blocks
from pijit.cpython import frames, layout, slots
from pijit.cpython.frames import KEEP, NULL
from pijit.cpython.host import hidden
from pijit.cpython.memory import WORDS, decref, object_at, word
from pijit.cpython.originals import operator
from pijit.platform.light_typing import Any, NamedTuple, Protocol

_call = operator.call


class Inlined(NamedTuple):
    """The frame of a call that a region has made within itself."""

    depth: int
    code: CodeType
    unit: int
    function: FunctionType
    namespace: dict[str, Any]
    builtins: object
    variables: Sequence[object]


class Manner(Protocol):
    """A `CallOut`."""

    @property
    def keywords(self) -> tuple[str, ...]: ...
    @property
    def is_starred(self) -> bool: ...
    @property
    def only_releases(self) -> bool: ...
    @property
    def first_released(self) -> int: ...
    @property
    def releases_backwards(self) -> bool: ...


def _put(address: int, value: int) -> None:
    WORDS[address >> 3] = value


def _fill(frame: int, variables: Sequence[object]) -> None:
    for index, value in enumerate(variables):
        if value is not KEEP:
            _put(frame + layout.FRAME_SLOTS + 8 * index, layout.NULL_SLOT)
            if value is not NULL:
                slots.fill_slot(frame, index, value)


def _addresses(frame: int, count: int) -> list[int]:
    return [word(frame + layout.FRAME_SLOTS + 8 * index) & ~1 for index in range(count)]


def _is_wanted(frame: int) -> bool:
    holder = word(frame + layout.FRAME_OBJECT)
    parts = [offset for offset in (layout.FRAME_OBJECT_TRACE, layout.FRAME_OBJECT_EXTRA_LOCALS) if offset and holder]
    return frames.is_shared(frame) or any(map(word, (frame + layout.FRAME_NAMES, *(holder + part for part in parts))))


class Standing:
    """The region's own frame and the inlined ones, for the length of one call. KEEP marks a variable in place."""

    def __init__(self, root: int, from_end: int, variables: Sequence[object], inlined: Sequence[Inlined]) -> None:
        size = sum(blocks.entry_size(len(each.variables)) for each in inlined)
        self._root, self._block = root, bytes(blocks.FIRST_ENTRY - layout.BYTES_DATA + size)
        self._position = word(root + layout.FRAME_INSTRUCTION)
        self._filled = [index for index, value in enumerate(variables) if value is not KEEP]
        host = frames.code_of(root)
        end = id(host) + layout.CODE_INSTRUCTIONS + 2 * word(id(host) + layout.SIZE)
        _put(root + layout.FRAME_INSTRUCTION, end - 2 * from_end)
        _fill(root, variables)
        self._top, self._before = root, {root: _addresses(root, len(variables))}
        _put(id(self._block) + blocks.ENTRY_COUNT, len(inlined))
        entry = id(self._block) + blocks.FIRST_ENTRY
        for each in inlined:
            self._push(entry, each)
            entry += blocks.entry_size(len(each.variables))

    def _push(self, entry: int, each: Inlined) -> None:
        frame, count = entry + blocks.FRAME, len(each.variables)
        _put(entry + blocks.DEPTH, each.depth)
        _put(entry + blocks.VARIABLES, count)
        _put(frame + layout.FRAME_CODE, id(each.code) | layout.BORROWED_TAG)
        _put(frame + layout.FRAME_FUNCTION, id(each.function) | layout.BORROWED_TAG)
        _put(frame + layout.FRAME_GLOBALS, id(each.namespace))
        _put(frame + layout.FRAME_BUILTINS, id(each.builtins))
        _put(frame + layout.FRAME_INSTRUCTION, id(each.code) + layout.CODE_INSTRUCTIONS + 2 * each.unit)
        _put(frame + layout.FRAME_TOP, frame + layout.FRAME_SLOTS + 8 * count if layout.TAGGED_SLOTS else count)
        _put(frame + layout.FRAME_PREVIOUS, self._top)
        _fill(frame, each.variables)
        self._top, self._before[frame] = frame, _addresses(frame, count)

    @hidden
    def call(self, operands: list[Any], how: Manner) -> object:
        """Call the first operand with the rest, and release them. The innermost frame that stands is the caller."""
        current, keywords, is_starred = frames.current_frame_index(), how.keywords, how.is_starred
        step = -1 if how.releases_backwards else 1
        order = [(how.first_released + step * n) % len(operands) for n in range(len(operands))]
        own, top, count = WORDS[current], self._top, len(operands) - len(keywords)
        named = (operands[2] or {}) if is_starred else dict(zip(keywords, operands[count:], strict=True))
        given = (operands[0], *operands[1]) if is_starred else tuple(operands[:count])
        try:
            WORDS[current] = top
            return (
                None if how.only_releases else _call(*given, **named)
            )  # through C, which leaves the current frame alone
        finally:
            del given, named
            for index in order:
                operands[index] = None
            WORDS[current] = own

    def take_down(self) -> list[bytes | bool | None]:
        """Give what the landing has to take over: the block, and None for the variables of the region's own frame."""
        changed = {frame for frame, before in self._before.items() if _addresses(frame, len(before)) != before}
        root, *inlined = self._before
        _put(root + layout.FRAME_INSTRUCTION, self._position)
        for index in () if root in changed else self._filled:
            slots.empty_slot(root, index)
        kept: list[bytes | bool | None] = [None] if root in changed else []
        if any(frame in changed or _is_wanted(frame) for frame in inlined):
            _put(inlined[0] + layout.FRAME_PREVIOUS, 0)
            return [*kept, self._block]
        for frame in inlined:
            if holder := word(frame + layout.FRAME_OBJECT):
                decref(object_at(holder))
            for index in range(len(self._before[frame])):
                slots.empty_slot(frame, index)
        return kept
