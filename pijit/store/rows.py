"""Reads rows: the data that says how to find or make each object of a parcel.

A row is a verb, a key and the numbers of its operands, which are earlier rows. A negative number stands for a literal.
The first rows are given: what the frame at the gate has.
"""

import weakref
from collections.abc import Callable
from types import CodeType

from pijit.cpython import frames, memory
from pijit.cpython.listing import Listing, listing_of
from pijit.cpython.originals import functools
from pijit.feedback.store import feedback_of
from pijit.graph import array_ops, deferred_ops, ops  # noqa: F401  (each defines operations)
from pijit.graph.nodes import Site
from pijit.graph.printer import describe
from pijit.graph.scope import Scope, scope_of_frame
from pijit.guard.holding import Address, hold
from pijit.platform.light_typing import Any, NamedTuple
from pijit.store import paths
from pijit.store.facts import facts_of

Row = tuple[str, Any, tuple[int, ...]]


class Mismatch(Exception):
    """This process differs from the one that wrote the rows, at least for now."""


class Given(NamedTuple):
    variables: list[object]  # with the stack
    scope: Scope
    namespace: dict[str, Any]
    code: CodeType


def given_by(frame: int, listing: Listing, count: int) -> Given:
    scope = scope_of_frame(frames.function_of(frame), listing.code)
    return Given(frames.read_slots(frame, count), scope, scope(), listing.code)


def _object(names: tuple[str, ...], cls: type, *values: object) -> object:
    made: object = object.__new__(cls)
    for name, value in zip(names, values):
        object.__setattr__(made, name, value)
    return made


def _inner_site(pc: int, outer: Site, code: CodeType) -> Site:
    sites = outer.inner.setdefault(id(code), {})
    return sites.get(pc) or sites.setdefault(pc, Site())


def _found(value: object) -> object:
    if value is memory.MISSING:
        raise Mismatch("an object has gone")
    return value


def _same(what: str, answer: object, expected: object) -> None:
    is_plain = type(expected) in (int, tuple) and type(answer) is type(expected)
    if answer is not expected and not (is_plain and answer == expected):
        raise Mismatch(f"{what} has changed")


def _stepping(step: Callable[[Any, Any], object]) -> Callable[[Any, Any], object]:
    return lambda key, owner: _found(step(owner, key))


# Each is given the row's key and its operands.
_VERBS: dict[str, Callable[..., object]] = {
    **{name: _stepping(step) for name, step in paths.STEPS.items()},
    "module": paths.module,
    "same": _same,
    "missing": lambda _: memory.MISSING,
    "read": lambda _, origin: _found(origin.read()),
    "call": lambda _, function, *args: function(*args),
    "tuple": lambda _, *items: items,
    "list": lambda _, *items: [*items],
    "set": lambda _, *items: {*items},
    "dict": lambda _, *parts: dict(zip(parts[::2], parts[1::2])),
    "record": lambda _, cls, *items: tuple.__new__(cls, items),
    "object": _object,
    "member": lambda name, cls: cls[name],
    "partial": lambda _, function, args, keywords: functools.partial(function, *args, **keywords),
    "weak": lambda _, value: weakref.ref(value),
    "hold": lambda _, value: hold(value),
    "address": lambda _, value: Address(id(value)),
    "scope": lambda _, anchor: Scope(anchor),
    "listing": lambda _, code: listing_of(code),
    "pairs": lambda pcs, *listings: {(listing, pc) for listing, own in zip(listings, pcs) for pc in own},
    "operation": ops.OPS.__getitem__,
    "site": lambda pc, listing: feedback_of(listing).site(pc),
    "inner site": _inner_site,
    "new site": lambda _: Site(),
}
_GONE = (LookupError, TypeError, ValueError, AttributeError)  # what a step raises if an object is of another sort


def _check(checked: set[int], data: object, value: object, *parts: object) -> object:
    """Two objects must also stay two, since code may rely on that."""
    now, own = facts_of(value)
    if now != data or [*map(id, own)] != [*map(id, parts)] or id(value) in checked:
        raise Mismatch(f"{describe(value)} has changed")
    checked.add(id(value))
    return value


class Reader:
    """Works through rows as far as it is asked to."""

    def __init__(self, rows: list[Row], literals: list[object], given: Given) -> None:
        self._rows, self._done = rows, len(given)
        self._values: list[Any] = [*given, *[None] * len(rows), *literals[::-1]]
        self._verbs = _VERBS | {"check": functools.partial(_check, set())}  # no cycle may hold the frame's objects

    def value(self, number: int) -> Any:
        """Give the value of a row. It raises Mismatch if that or any earlier one fails."""
        verbs, values, given = self._verbs, self._values, len(Given._fields)
        fetch, rows = values.__getitem__, self._rows[self._done - given : max(0, number + 1 - given)]
        try:
            for index, (verb, key, operands) in enumerate(rows, self._done):
                values[index] = verbs[verb](key, *map(fetch, operands))
        except _GONE as error:
            raise Mismatch(f"a path has gone: {error!r}") from None
        self._done = max(self._done, number + 1)
        return values[number]

    def leniently(self) -> Callable[[int], Any]:
        """Work through all rows, and give a function for their values. Those that fail, or need one, are MISSING."""
        failed: set[int] = set()
        for number, (verb, _, operands) in enumerate(self._rows, self._done):
            try:
                if not failed.isdisjoint(operands):
                    raise Mismatch
                self.value(number)
            except Mismatch:
                self._done = number + 1
                for lost in (number, *operands[: verb == "check"]):
                    failed.add(lost)
                    self._values[lost] = memory.MISSING
        return self._values.__getitem__
