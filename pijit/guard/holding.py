"""How compiled code holds the objects that it mentions, without changing when they die."""

import weakref
from collections.abc import Callable
from types import NoneType

from pijit.cpython import layout, memory
from pijit.cpython.listing import Listing
from pijit.graph.scope import Scope
from pijit.platform.light_typing import Any

Held = Callable[[], Any]  # gives the object, or None once that is dead

_ATOMS = frozenset(map(id, (int, float, complex, bool, str, bytes, NoneType)))


class Address(int):
    """That of an object, where a reference would keep it alive. A parcel names the object instead."""

    __slots__ = ()


def is_atom(value: Any, depth: int = 16) -> bool:
    """Whether the value is small, immutable and holds nothing else, so that keeping it alive is harmless.

    An equal one can stand in for it. Not so for a NaN, which containers know by its identity alone.
    """
    cls = type(value)
    if cls is tuple:
        return depth > 0 and len(value) <= 16 and all(is_atom(item, depth - 1) for item in value)
    return id(cls) in _ATOMS and (len(value) <= 256 if cls in (str, bytes) else value == value)


def hold(value: Any) -> Held:
    """Hold the value by a weak reference if it takes one, and else strongly."""
    if memory.field(type(value), layout.TYPE_WEAKLIST) and id(type(value)) not in _HELD_STRONGLY:
        return weakref.ref(value)
    return lambda: value


_HELD_STRONGLY = (id(type(hold.__code__)), id(frozenset), id(Listing))


def is_dead(held: Held) -> bool:
    return type(held) is weakref.ref and held() is None


def anchor_of(held: Held) -> Held:
    """Give the reference whose death ends this one: a scope lives as long as its module or function."""
    return held.anchor if type(held) is Scope else held
