"""Finds what code that is not followed may have kept: an entry of a cache, or an attribute that `__lt__` has set.

Such a value may have been computed from active ones, and looks like a constant. So it is handed on tainted.
"""

import functools
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from pijit.cpython.listing import listing_of
from pijit.gradients import unseen
from pijit.gradients.locating import is_own
from pijit.gradients.tape import FLOATS, Tape, fresh
from pijit.gradients.trees import map_quickly

# Code in C calls these, as for sorting, printing and `if`.
_NOT_FOLLOWED = [f"__{name}__" for name in "lt le gt ge eq ne bool len hash contains index int repr str format".split()]


def suspected(tape: Tape, value: Any, what: str) -> Any:
    """Return the value with each of its floats and arrays tainted."""
    leaves = unseen.reach([value]).values()
    for array in leaves:
        if type(array) is np.ndarray and array.dtype.kind == "f":
            unseen.taint(tape, array, what)
    if not any(isinstance(leaf, FLOATS) for leaf in leaves):
        return value

    def tainted(leaf: Any) -> Any:
        if isinstance(leaf, FLOATS):
            unseen.taint(tape, leaf := fresh(leaf), what)  # the original may be a constant elsewhere
        elif not isinstance(leaf, np.ndarray) and any(isinstance(x, FLOATS) for x in unseen.reach([leaf]).values()):
            raise unseen.refusal(tape, what)
        return leaf

    return map_quickly(tainted, value)


# Caches.


def call_cached(tape: Tape, function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Call a function under `functools.lru_cache`."""
    hits, result = function.cache_info().hits, unseen.call(tape, function, args, keywords)
    if function.cache_info().hits == hits or not unseen.any_active(tape, unseen.reach([args, keywords])):
        return result
    return suspected(tape, result, f"the cache of {unseen.name_of(function)} has no derivative rule")


def _addresses(tape: Tape, key: Any) -> list[int]:
    if isinstance(key, tuple):
        return [address for part in key for address in _addresses(tape, part)]
    return [tape.nodes.get(id(key), 0)]


class _Probe:
    """Finds the key that a dict holds for an equal one."""

    __array_ufunc__ = None  # so that NumPy's floats leave the comparison to it

    def __init__(self, key: Any) -> None:
        self.key = self.held = key

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        self.held = other
        return other is self.key or bool(other == self.key)


def looked_up(tape: Tape | None, table: dict[Any, Any], key: Any, found: Any) -> Any:
    """What was kept for an equal float has that float's derivative, and not this one's."""
    if tape is None or not any(addresses := _addresses(tape, key)):
        return found
    probe = _Probe(key)
    if not dict.__contains__(table, probe) or _addresses(tape, probe.held) == addresses:
        return found
    return suspected(tape, found, "an entry that a dict has kept for an equal float has no derivative rule")


def get(tape: Tape, method: Any, key: Any, /, *default: Any) -> Any:
    """Call the method `get` of a dict."""
    return looked_up(tape, method.__self__, key, method(key, *default))


# Attributes.


@functools.lru_cache(maxsize=1024)
def kept_names(cls: type) -> frozenset[str]:
    """List the attributes that the special methods which are not followed may set, also through other methods."""
    names: set[str] = set()
    pending, seen = list(_NOT_FOLLOWED), set(_NOT_FOLLOWED)
    while pending:
        name = pending.pop()
        for base in cls.__mro__:
            member = vars(base).get(name)
            if isinstance(member, functools.cached_property):
                names.add(name)
                member = member.func
            member = member.fget if isinstance(member, property) else member
            if type(member) is FunctionType and is_own(member.__code__):
                names |= _stored(member.__code__)
                pending += set(member.__code__.co_names) - seen
                seen.update(member.__code__.co_names)
    return frozenset(names)


def _stored(code: CodeType) -> set[str]:
    return {instruction.arg for instruction in listing_of(code).instructions if instruction.name == "store_attr"}


def attribute(tape: Tape, owner: Any, name: str, found: Any) -> Any:
    """Check an attribute that is among the `kept_names`."""
    if unseen.any_active(tape, unseen.reach([found])) or not unseen.any_active(tape, unseen.reach([owner])):
        return found
    what = f"{type(owner).__name__}.{name} may have been set in a special method such as __lt__, which is not followed"
    return suspected(tape, found, what)
