"""Filling dicts, sets and deques from iterables. Each step hashes its key just once, as the C code does."""

from pijit.capture.standins import register
from pijit.capture.standins.consumers import as_iterable
from pijit.cpython.originals import collections, itertools
from pijit.platform.light_typing import Any

count_elements = collections._count_elements  # type: ignore[attr-defined]
deque = collections.deque
chain = itertools.chain

append, add, is_disjoint = list.append, set.add, set.isdisjoint
store, discard_key, update = dict.__setitem__, dict.pop, dict.update
push, push_left = deque.append, deque.appendleft
_PADDING = object()


def update_set(members: set[Any], iterable: Any) -> None:
    for item in iterable:
        add(members, item)
        del item


def set_with(members: set[Any], iterable: Any) -> set[Any]:
    update_set(members, iterable)
    return members


def frozenset_of(iterable: Any) -> frozenset[Any]:
    """Make a frozenset. The items wait in a list for as long as nobody could tell when they are hashed."""
    items: list[Any] = []
    rest = as_iterable(iter(iterable))
    for item in rest:
        append(items, item)
        if not is_plain_key(item):
            return _frozen_with(items, rest)
    return frozen(items)


def is_plain_key(value: Any) -> bool:
    """Whether the value hashes and compares without user code. Only its rule can tell, so after an exit it says no."""
    return False


def frozen(items: list[Any]) -> frozenset[Any]:
    return frozenset(items)


def _frozen_with(items: list[Any], rest: Any) -> frozenset[Any]:
    return frozenset(chain(items, rest))


def has_none_of(members: set[Any], iterable: Any) -> bool:
    for item in iterable:
        if not is_disjoint(members, (item,)):
            return False
        del item
    return True


def count_all(table: dict[Any, Any], iterable: Any) -> None:
    for item in iterable:
        count_elements(table, (item,))
        del item


def from_keys(iterable: Any, value: Any) -> dict[Any, Any]:
    table: dict[Any, Any] = {}
    for key in iterable:
        store(table, key, value)
        del key
    return table


def update_dict(table: dict[Any, Any], pairs: Any) -> None:
    rest, count = as_iterable(iter(pairs)), 0
    for pair in rest:
        if not ((type(pair) is tuple or type(pair) is list) and len(pair) == 2):
            update(table, _resumed(table, count, pair, rest))
            return
        store(table, pair[0], pair[1])
        count += 1  # noqa: SIM113  (`enumerate` would hold the pair)
        del pair


def dict_of(pairs: Any) -> dict[Any, Any]:
    table: dict[Any, Any] = {}
    update_dict(table, pairs)
    return table


def _resumed(table: dict[Any, Any], count: int, pair: Any, rest: Any) -> Any:
    """Give the remaining pairs, after as many dummies as have gone by, since CPython's errors number the pair."""

    def padding() -> Any:
        for _ in range(count):
            yield _PADDING, None
        discard_key(table, _PADDING, None)

    return chain(padding(), (pair,), rest)


def extend_deque(queue: deque[Any], iterable: Any, is_right: bool) -> None:
    for item in iterable:
        push(queue, item) if is_right else push_left(queue, item)
        del item


def deque_with(queue: deque[Any], iterable: Any) -> deque[Any]:
    extend_deque(queue, iterable, True)
    return queue


register(globals(), left_to_cpython=(_frozen_with, _resumed))
