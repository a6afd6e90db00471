"""Sorting, heaps, bisection and the comparison of sequences."""

from types import FunctionType

from pijit.capture.standins import register
from pijit.cpython.layout import LIST_CAPACITY
from pijit.cpython.memory import WORDS, lookup
from pijit.cpython.originals import functools, itertools
from pijit.cpython.semantics import BISECT_ASKS_DIRECTLY
from pijit.platform.light_typing import Any

partial = functools.partial
repeat = itertools.repeat

append, pop, clear, copy, insert, assign = list.append, list.pop, list.clear, list.copy, list.insert, list.__setitem__
sort, reverse_list = list.sort, list.reverse


def compare_tuples(a: tuple[Any, ...], b: tuple[Any, ...], index: int, relation: int) -> Any:
    """Compare two tuples whose items before the index are equal."""
    while index < len(a) and index < len(b):
        x, y = item_at(a, index), item_at(b, index)
        if x is not y and not x == y:  # noqa: SIM201
            return relation == 3 if relation in (2, 3) else related(x, y, relation)
        index += 1
    return related(len(a), len(b), relation)


def item_at(items: tuple[Any, ...], index: int) -> Any:
    """Give an item. Its rule hints that the item has an order of its own, since such a one has led here."""
    return items[index]


def related(x: Any, y: Any, relation: int) -> Any:
    if relation < 2:
        return x < y if relation == 0 else x <= y
    if relation < 4:
        return x == y if relation == 2 else x != y
    return x > y if relation == 4 else x >= y


def contains(items: Any, value: Any, inverted: bool) -> bool:
    for item in items:
        if item is value or item == value:
            return not inverted
    return inverted


def position(items: list[Any], value: Any) -> int:
    index = 0
    while index < len(items):
        if items[index] is value or items[index] == value:
            return index
        index += 1
    return -1


def index_of(items: list[Any], value: Any) -> int:
    index = position(items, value)
    return index if index >= 0 else _refuse_absent(list.index, value)


def remove(items: list[Any], value: Any) -> None:
    index = position(items, value)
    if index < 0:
        _refuse_absent(list.remove, value)
    del items[index : index + 1]


def _refuse_absent(method: Any, value: Any) -> Any:
    return method([], value)


# Sorting.


def sorted_by(iterable: Any, key: Any, reverse: bool) -> list[Any]:
    items = list(iterable)
    _outlasts, _key_outlasts = iterable, key  # see `consumers.py`
    if key is None:
        sort(items, reverse=reverse)
    else:
        arrange(items, keys_for(items, key), reverse)
    return items


def sort_by(items: list[Any], key: Any, reverse: bool) -> None:
    """Sort a list in place by a key. As in C, the key function sees an empty list."""
    taken = vacate(items)
    try:
        arrange(taken, keys_for(taken, key), reverse)
    finally:
        is_untouched = refill(items, taken)
    if not is_untouched:
        raise ValueError("list modified during sort")


def keys_for(items: list[Any], key: Any) -> list[Any]:
    keys: list[Any] = []
    for item in items:
        append(keys, key(item))
    return keys


def arrange(items: list[Any], keys: list[Any], reverse: bool) -> None:
    """Hand the keys over to `sort`, which compares and releases them as its own."""
    reverse_list(keys)
    sort(items, key=partial(next, map(pop, repeat(keys))), reverse=reverse)


def vacate(items: list[Any]) -> list[Any]:
    taken = copy(items)
    clear(items)
    WORDS[(id(items) + LIST_CAPACITY) >> 3] = -1
    return taken


def refill(items: list[Any], taken: list[Any]) -> bool:
    capacity = (id(items) + LIST_CAPACITY) >> 3
    is_untouched = WORDS[capacity] == -1
    if is_untouched:
        WORDS[capacity] = 0
    assign(items, slice(None), taken)
    return is_untouched


# Heaps. The items are swapped as it goes, and read anew after each comparison, which may have changed the list.


def check_size(heap: list[Any], size: int) -> None:
    if len(heap) != size:
        raise RuntimeError("list changed size during iteration")


def check_filled(heap: list[Any]) -> None:
    if not heap:
        raise IndexError("index out of range")


def rise(heap: list[Any], root: int, place: int) -> None:
    size = len(heap)
    while place > root:
        parent = (place - 1) >> 1
        is_less = True if heap[place] < heap[parent] else False  # noqa: SIM210
        check_size(heap, size)
        if not is_less:
            break
        heap[parent], heap[place] = heap[place], heap[parent]
        place = parent


def sink(heap: list[Any], root: int) -> None:
    size, place = len(heap), root
    while place < size >> 1:
        child = 2 * place + 1
        if child + 1 < size:
            child += 0 if heap[child] < heap[child + 1] else 1
            check_size(heap, size)
        heap[child], heap[place] = heap[place], heap[child]
        place = child
    rise(heap, root, place)


def heap_push(heap: list[Any], item: Any) -> None:
    append(heap, item)
    rise(heap, 0, len(heap) - 1)


def heap_pop(heap: list[Any]) -> Any:
    """Pop from a heap that is not empty."""
    last = pop(heap)
    return heap_replace(heap, last) if heap else last


def heap_replace(heap: list[Any], item: Any) -> Any:
    check_filled(heap)
    top = heap[0]
    heap[0] = item
    sink(heap, 0)
    return top


def heap_push_pop(heap: list[Any], item: Any) -> Any:
    return heap_replace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[Any]) -> None:
    """Make a heap of a short list. CPython takes the subtrees of a long one in another order."""
    for root in range((len(heap) >> 1) - 1, -1, -1):
        sink(heap, root)


def bisect(items: Any, value: Any, low: int, high: int, key: Any, is_right: bool) -> int:
    is_direct = BISECT_ASKS_DIRECTLY
    while low < high:
        middle = (low + high) >> 1
        item = items[middle]
        if key is not None:
            item = key(item)
        first, second = (value, item) if is_right else (item, value)
        if is_direct and share_own_less(first, second):
            is_less = type(first).__lt__(first, second)
            if is_less is NotImplemented:
                is_direct, is_less = False, first < second
        else:
            is_less = first < second
        if is_less if is_right else not is_less:
            high = middle
        else:
            low = middle + 1
        del is_less, first, second, item
    return low


def share_own_less(a: Any, b: Any) -> bool:
    return type(a) is type(b) and type(lookup(type(a), "__lt__")) is FunctionType


def insort(items: list[Any], value: Any, low: int, high: int, is_right: bool) -> None:
    insert(items, bisect(items, value, low, high, None, is_right), value)


register(globals(), left_to_cpython=(_refuse_absent,))
