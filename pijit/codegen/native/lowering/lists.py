"""Making and growing lists, with parts from the piles. Each gets the capacity that CPython would give it."""

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import piles
from pijit.codegen.native.lowering.references import decref_shared, incref
from pijit.codegen.native.primitives import address, c, select, set_word, unlikely, word
from pijit.cpython import layout

_LONGEST_SHIFT = 128  # bytes; wider loads would have to wait for the narrow stores before them


def length(items: int) -> int:
    return word(items + layout.SIZE, "size")


def first_slot(items: int) -> int:
    return word(items + layout.LIST_ITEMS, "size")


def _give_buffer(items: int, buffer: int, size: int, capacity: int) -> None:
    set_word(items + layout.LIST_ITEMS, buffer, "size")
    set_word(items + layout.SIZE, size, "size")
    set_word(items + layout.LIST_CAPACITY, capacity, "size")


@shared
def new_list(size: int) -> int:
    """A list whose slots are yet to be filled; null for lack of memory."""
    if not piles.count(piles.LISTS):
        return c.PyList_New(size)
    buffer = piles.take_sized(piles.BUFFERS, size)
    if size and not buffer:
        buffer = c.PyMem_Malloc(8 * size)
        if unlikely(not buffer):
            return c.PyErr_NoMemory()
    items = piles.take(piles.LISTS)
    _give_buffer(items, buffer, size, size)
    c.PyObject_GC_Track(items)
    return items


@shared
def grow_full_list(items: int) -> int:
    """Add a slot that is yet to be filled; 0 for lack of memory."""
    size, old = length(items), first_slot(items)
    capacity = size + 1 + (size + 1 >> 3) + 6 & ~3
    buffer = piles.take_sized(piles.BUFFERS, capacity)
    if not buffer:
        if c.PyList_Append(items, address(None)):
            return 0
        decref_shared(address(None))
        return 1
    if size:
        c.memcpy(buffer, old, 8 * size)
    piles.give_up_buffer(old, size)
    _give_buffer(items, buffer, size + 1, capacity)
    return 1


@shared
def copy_items(target: int, source: int, step: int, count: int) -> None:
    end = target + 8 * count
    while target != end:
        set_word(target, incref(word(source, "item")), "item")
        target, source = target + 8, source + 8 * step


@shared
def shift_slots(gap: int, goal: int, step: int) -> None:
    """Move a gap to the goal, by filling it from the next slot in that direction."""
    low, size = select(step > 0, gap, goal), select(step > 0, goal - gap, gap - goal)
    if size > _LONGEST_SHIFT:
        c.memmove(select(step > 0, low, low + 8), select(step > 0, low + 8, low), size)
        return
    while gap != goal:
        set_word(gap, word(gap + step, "item"), "item")
        gap += step


@shared
def concatenated(a: int, b: int) -> int:
    items = new_list(length(a) + length(b))
    if items:
        copy_items(first_slot(items), first_slot(a), 1, length(a))
        copy_items(first_slot(items) + 8 * length(a), first_slot(b), 1, length(b))
    return items
