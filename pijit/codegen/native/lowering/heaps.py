"""Sifting in heaps whose items compare without user code. `k` says whether the largest is at the top."""

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import plain
from pijit.codegen.native.lowering.references import decref_harmless, incref
from pijit.codegen.native.primitives import Object, c, require, select, set_word, word
from pijit.cpython import layout


def _at(heap: int, index: int) -> int:
    return word(word(heap + layout.LIST_ITEMS, "size") + 8 * index, "item")


def _comes_first(a: int, b: int, is_max: int) -> int:
    return plain.less(select(is_max, b, a), select(is_max, a, b))


@shared
def sift_into(heap: int, root: int, item: int, is_max: int) -> int:
    """Put the item in the root's stead, and give what stood there; or 0, before any change, if it cannot compare."""
    size, place = word(heap + layout.SIZE, "size"), root
    while 2 * place + 1 < size:
        place = 2 * place + 1
        if place + 1 < size:
            answer = _comes_first(_at(heap, place), _at(heap, place + 1), is_max)
            if answer < 0:
                return 0
            place += 1 - answer
    while place != root:
        answer = _comes_first(item, _at(heap, place), is_max)
        if answer < 0:
            return 0
        if not answer:
            break
        place = (place - 1) >> 1
    while True:
        moved = _at(heap, place)
        set_word(word(heap + layout.LIST_ITEMS, "size") + 8 * place, item, "item")
        if place == root:
            return moved
        item, place = moved, (place - 1) >> 1


def heap_replace(heap: Object, item: Object, k: bool) -> int:
    require(word(heap + layout.SIZE, "size"))
    old = sift_into(heap, 0, item, k)
    require(old)
    incref(item)
    return old


def heap_make(heap: Object, k: bool) -> None:
    """Make the list a heap. The work is done in a copy, so that it can exit."""
    size = word(heap + layout.SIZE, "size")
    copy, left = c.PyList_GetSlice(heap, 0, size), size >> 1
    require(copy)
    while left and sift_into(copy, left - 1, _at(copy, left - 1), k):
        left -= 1
    if not left:
        c.memmove(word(heap + layout.LIST_ITEMS, "size"), word(copy + layout.LIST_ITEMS, "size"), 8 * size)
    decref_harmless(copy)
    require(not left)
