"""Sorting, heaps and bisection. All comparing comes before any moving, so that it can decline."""

from typing import Any

from pijit.codegen.meanings.plain import LESS, compare
from pijit.codegen.meanings.world import require
from pijit.cpython import layout, memory
from pijit.cpython.originals import bisect

_VACATED = -1  # the capacity by which `list.sort` knows that nothing has touched the list


class _Plainly:
    """Stands for an item in one of CPython's own algorithms."""

    __slots__ = ("item",)

    def __init__(self, item: object) -> None:
        self.item = item

    def __lt__(self, other: "_Plainly") -> bool:
        return compare(self.item, other.item, LESS)


def list_bisect(items: list[Any], value: object, *, k: bool) -> int:
    return (bisect.bisect_right if k else bisect.bisect_left)(items, _Plainly(value), key=_Plainly)


def list_sort(items: list[Any], keys: list[Any], reverse: bool) -> None:
    old_items, old_keys = list.copy(items), list.copy(keys)
    order = sorted(range(len(old_items)), key=lambda index: _Plainly(old_keys[index]), reverse=reverse)
    list.__setitem__(items, slice(None), [old_items[index] for index in order])
    if keys is not items:  # CPython releases them in rising order, and a list from its end
        keys[:] = [old_keys[index] for index in (order if reverse else order[::-1])]


def _capacity_word(items: list[Any]) -> int:
    return (id(items) + layout.LIST_CAPACITY) >> 3


def list_vacate(items: list[Any]) -> list[Any]:
    taken = list.copy(items)
    list.clear(items)
    memory.WORDS[_capacity_word(items)] = _VACATED
    return taken


def list_refill(items: list[Any], taken: list[Any]) -> None:
    require(memory.WORDS[_capacity_word(items)] == _VACATED)
    memory.WORDS[_capacity_word(items)] = 0
    list.extend(items, taken)
    taken.clear()


def _sift_into(heap: list[Any], size: int, root: int, item: object, is_max: bool) -> Any:
    """Put the item in the root's stead, and give what stood there. As `heapq` does, go down to a leaf and back up."""

    def comes_first(a: object, b: object) -> bool:
        return compare(b, a, LESS) if is_max else compare(a, b, LESS)

    path = [root]
    while (child := 2 * path[-1] + 1) < size:
        path.append(child + (child + 1 < size and not comes_first(heap[child], heap[child + 1])))
    while len(path) > 1 and comes_first(item, heap[path[-1]]):
        path.pop()
    for place in reversed(path):
        heap[place], item = item, heap[place]
    return item


def heap_replace(heap: list[Any], item: object, *, k: bool) -> Any:
    require(heap)
    return _sift_into(heap, len(heap), 0, item, k)


def heap_pop(heap: list[Any]) -> Any:
    require(heap)
    top = _sift_into(heap, len(heap) - 1, 0, heap[-1], False)
    heap.pop()
    return top


def heap_push(heap: list[Any], item: object) -> None:
    path = [len(heap)]
    while path[-1] and compare(item, heap[(path[-1] - 1) >> 1], LESS):
        path.append((path[-1] - 1) >> 1)
    heap.append(None)
    for place in reversed(path):
        heap[place], item = item, heap[place]


def heap_make(heap: list[Any], *, k: bool) -> None:
    copy = heap.copy()
    for root in reversed(range(len(copy) >> 1)):
        _sift_into(copy, len(copy), root, copy[root], k)
    heap[:] = copy
