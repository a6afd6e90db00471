"""Comparing and hashing objects where that runs no user code. Where it might, the operation declines."""

import sys
from types import NoneType
from typing import Any

from pijit.codegen.meanings.world import Declined, require
from pijit.cpython import layout, memory
from pijit.cpython.originals import operator

LESS, EQUAL, UNEQUAL = 0, 2, 3
_RELATIONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
_DEEPEST = 6  # of containers in containers; each level takes a few of the program's frames
_BYTES: tuple[type, ...] = () if sys.flags.bytes_warning else (bytes,)
_ATOMS = (object, int, float, str, complex, *_BYTES)
_SEQUENCES: tuple[Any, ...] = (tuple, list)


def _slot(value: object, offset: int) -> int:
    return memory.field(type(value), offset)


_COMPARED_LIKE = {memory.field(cls, layout.TYPE_COMPARE): cls for cls in (*_ATOMS, *_SEQUENCES, set, dict)}
_COMPARED_LIKE[_slot(None, layout.TYPE_COMPARE)] = object
_HASHED_LIKE = {memory.field(cls, layout.TYPE_HASH): cls for cls in (*_ATOMS, bytes, NoneType, frozenset, tuple)}


def _compared_like(value: object) -> Any:
    """Find the builtin class whose comparisons the value has, or None."""
    return _COMPARED_LIKE.get(_slot(value, layout.TYPE_COMPARE))


def contents_of(container: Any) -> list[Any]:
    """List the items of a list, tuple or set, or the keys and values of a dict. A subclass has no say."""
    base = next(cls for cls in (*_SEQUENCES, set, frozenset, dict) if memory.inherits(type(container), cls))
    return [*dict.keys(container), *dict.values(container)] if base is dict else [*base.__iter__(container)]


def compares_plainly(value: object, depth: int = 0) -> bool:
    """Whether all of it compares without user code, with anything of which that holds too."""
    base = _compared_like(value)
    if base is None or base in _ATOMS:
        return base is not None
    return depth < _DEEPEST and all(compares_plainly(item, depth + 1) for item in contents_of(value))


def hashes_plainly(value: object, depth: int = 0) -> bool:
    base = _HASHED_LIKE.get(_slot(value, layout.TYPE_HASH))
    if base is not tuple:
        return base is not None
    return depth < _DEEPEST and all(hashes_plainly(item, depth + 1) for item in contents_of(value))


def _prints_plainly(value: Any, depth: int = 0) -> bool:
    cls = type(value)
    if cls is tuple or cls is list:
        return depth < _DEEPEST and all(_prints_plainly(item, depth + 1) for item in value)
    return any(cls is known for known in (int, float, str, bool, complex, NoneType, *_BYTES))


def equal(a: object, b: object, depth: int = 0) -> bool:
    """Compare two items as containers do: by identity first."""
    return a is b or compare(a, b, EQUAL, depth)


def compare(a: Any, b: Any, relation: int, depth: int = 0) -> bool:
    """Compare two objects. Sequences are compared no further than CPython goes."""
    base, other = _compared_like(a), _compared_like(b)
    require(base and other and depth < _DEEPEST)
    if base is other and base in _SEQUENCES:
        xs, ys = contents_of(a), contents_of(b)
        is_equality = relation in (EQUAL, UNEQUAL)
        for x, y in () if base is list and is_equality and len(xs) != len(ys) else zip(xs, ys):
            if x is not y and not compare(x, y, EQUAL, depth + 1):
                return relation == UNEQUAL if is_equality else compare(x, y, relation, depth + 1)
        a, b = len(xs), len(ys)
    elif base is other:
        require(compares_plainly(a, depth) and compares_plainly(b, depth))
    try:
        return bool(_RELATIONS[relation](a, b))
    except TypeError:
        raise Declined from None


def plain_guard(value: object, *, k: str) -> None:
    is_list = type(value) is list  # hashing it raises, which is harmless
    require(_prints_plainly(value) if k == "P" else compares_plainly(value) and (is_list or hashes_plainly(value)))


def plain_is_key(value: object) -> bool:
    return hashes_plainly(value) and compares_plainly(value)


def plain_hash(value: object) -> int:
    require(hashes_plainly(value))
    return hash(value)


class _Lane(int):
    """An item whose hash is its value, however large."""

    __hash__ = int.__index__


def tuple_hash(*lanes: int) -> int:
    return hash(tuple(map(_Lane, lanes)))


def plain_compare(a: object, b: object, *, k: int) -> bool:
    return compare(a, b, k)


def plain_try_compare(a: object, b: object, *, k: int) -> int:
    try:
        return int(compare(a, b, k))
    except Declined:
        return -1


def plain_shared(a: object, b: object) -> int:
    count = 0
    for x, y in zip(contents_of(a), contents_of(b)):
        if x is not y and plain_try_compare(x, y, k=EQUAL) != 1:
            break
        count += 1
    return count


def plain_count(sequence: object, value: object) -> int:
    return sum(equal(item, value) for item in contents_of(sequence))


def list_find(sequence: object, value: object) -> int:
    for index, item in enumerate(contents_of(sequence)):
        if equal(item, value):
            return index
    return -1
