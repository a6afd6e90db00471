"""Finds the original of armed code, and of the copies that other tools make of it.

A copy, as `code.replace` makes it, runs plainly: armed code shows a `co_code` in which every gate is jumped over, and
only the instructions that it really runs have them open. So a copy needs none of pijit's constants, and can never
enter code that was compiled for other names or constants than its own.
"""

import weakref
from collections.abc import Callable, Sequence
from types import CodeType

from pijit.cpython import layout
from pijit.cpython.originals import functools
from pijit.platform.light_typing import Any, cast

GATE_STACK = 3  # the slots that armed code needs beyond its original's

_BYTES_DATA = bytes.__basicsize__ - 1
_KEPT_BY_ARMING = tuple(
    f"co_{name}"
    for name in "argcount posonlyargcount kwonlyargcount nlocals varnames freevars cellvars names flags filename name "
    "qualname firstlineno".split()
)

Body = tuple[bytes, bytes, bytes]
Outlived = Callable[["weakref.ref[CodeType]"], object]


def _body(code: CodeType) -> Body:
    return code.co_code, code.co_linetable, code.co_exceptiontable


def _open(instructions: int, jumps: Sequence[int]) -> None:
    from pijit.cpython.memory import BYTES  # reports use this module even where there is no ctypes

    for unit in jumps:
        BYTES[instructions + 2 * unit + 1] = 0


class OldStamp:
    """The last constant of armed code in the pickles of the first release, which was the original's listing."""

    code: CodeType


class Stamp:
    """The last constant of armed code, which says what it was made from."""

    __slots__ = ("added_stack", "armed", "body", "gates", "keeps", "original", "starts")

    def __init__(
        self, original: CodeType, keeps: object, starts: list[int] | None, added_stack: int = GATE_STACK
    ) -> None:
        self.original, self.keeps, self.added_stack = original, keeps, added_stack
        self.starts = starts  # the unit of each original instruction, unless all have moved alike
        self.armed: weakref.ref[CodeType] | None = None
        self.body: Body = (b"", b"", b"")
        self.gates: Sequence[int] = ()

    def seal(self, armed: CodeType, gates: Sequence[int], marks: Sequence[int], outlived: Outlived | None) -> None:
        """Open the jumps at these units. `outlived` is called if the code dies while a copy has its constants."""
        self.body, self.gates = _body(armed), gates  # CPython keeps the first `co_code` that it gives
        self.armed = weakref.ref(armed, outlived)
        _open(id(armed) + layout.CODE_INSTRUCTIONS, (*gates, *marks))

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.original, self.keeps, self.starts, self.added_stack, self.body, self.gates)


def _arrive(
    original: CodeType, keeps: object, starts: list[int] | None, added_stack: int, body: Body, gates: Sequence[int]
) -> Stamp:
    """Open the gates of code that is being unpickled, since they are what arms it again.

    A pickle holds each object once, so these are the very bytes from which the code is about to be made.
    """
    stamp = Stamp(original, keeps, starts, added_stack)
    stamp.body, stamp.gates = body, gates
    _open(id(body[0]) + _BYTES_DATA, gates)
    return stamp


def stamp_of(code: CodeType) -> Stamp | None:
    last = code.co_consts[-1] if code.co_consts else None
    return last if type(last) is Stamp else None


_originals: dict[int, tuple[CodeType, object]] = {}  # of each live copy


def original_of(code: CodeType) -> CodeType:
    """Give the code without its gates. For a changed copy of armed code, that is a new original with the changes."""
    last = code.co_consts[-1] if code.co_consts else None
    if type(last) is not Stamp:
        return cast(OldStamp, last).code if issubclass(type(last), OldStamp) else code
    if last.armed is not None and last.armed() is code:
        return last.original
    if _body(code) != last.body:  # its instructions were rewritten, so the dead gates cannot be taken out
        return code
    key = id(code)
    if key not in _originals:
        _originals.setdefault(
            key, (_without_gates(code, last), weakref.ref(code, functools.partial(_originals.pop, key)))
        )
    return _originals[key][0]


def _without_gates(copy: CodeType, stamp: Stamp) -> CodeType:
    original = stamp.original
    fields = {name: getattr(copy, name) for name in _KEPT_BY_ARMING}
    fields["co_names"] = copy.co_names[: len(original.co_names)]
    constants = copy.co_consts[: len(original.co_consts)]
    stack = max(original.co_stacksize, copy.co_stacksize - stamp.added_stack)
    is_unchanged = (
        all(value == getattr(original, name) for name, value in fields.items())
        and all(map(_is_same_constant, constants, original.co_consts))
        and stack == original.co_stacksize
    )
    return original if is_unchanged else original.replace(co_consts=constants, co_stacksize=stack, **fields)


def _is_same_constant(one: object, other: object) -> bool:
    """Say whether two constants are the same object, or the same number. Numbers lose their identity in a pickle."""
    if one is other or type(one) is not type(other):
        return one is other
    return one == other if type(one) is int else type(one) is float and repr(one) == repr(other)
