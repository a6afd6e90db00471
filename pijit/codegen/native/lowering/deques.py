"""`deque`: a chain of blocks. Within a block the work is ours, and CPython adds and removes blocks. `k` is the side."""

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import plain
from pijit.codegen.native.lowering.calls import call_with
from pijit.codegen.native.lowering.references import decref_harmless, drop, incref
from pijit.codegen.native.primitives import Object, address, below, c, require, select, set_word, unlikely, word
from pijit.cpython import layout
from pijit.cpython.originals import collections

deque = collections.deque

_LAST = layout.BLOCK_LENGTH - 1


def _get(place: int) -> int:
    return word(place, "table")


def _bump(place: int, amount: int) -> None:
    set_word(place, _get(place) + amount, "table")


def _index_field(queue: int, is_right: bool) -> int:
    return queue + (layout.DEQUE_RIGHT_INDEX if is_right else layout.DEQUE_LEFT_INDEX)


def _end(queue: int, is_right: bool) -> int:
    """The address of the outermost item."""
    block = _get(queue + (layout.DEQUE_RIGHT_BLOCK if is_right else layout.DEQUE_LEFT_BLOCK))
    return block + layout.BLOCK_ITEMS + 8 * _get(_index_field(queue, is_right))


def _move_end(queue: int, is_right: bool, outward: int) -> None:
    _bump(_index_field(queue, is_right), outward if is_right else -outward)
    _bump(queue + layout.SIZE, outward)
    _bump(queue + layout.DEQUE_STATE, 1)


def _is_at(queue: int, is_right: bool, index: int) -> bool:
    return _get(_index_field(queue, is_right)) == index


def _push_through_c(queue: int, value: int, is_right: bool) -> int:
    done = call_with(address(deque.append if is_right else deque.appendleft), (queue, value))
    if done:
        decref_harmless(done)
    return done


def deque_has_room(is_full: bool) -> None:
    require(not is_full)


def deque_push(queue: Object, value: Object, k: bool) -> None:
    """Where there is room."""
    if unlikely(_is_at(queue, k, _LAST if k else 0)):
        require(_push_through_c(queue, value, k))
    else:
        _move_end(queue, k, 1)
        set_word(_end(queue, k), incref(value), "table")


def deque_shift(queue: Object, value: Object, k: bool) -> int:
    """Where it is full, and not empty. The result is the item that falls off the other end."""
    old = _get(_end(queue, not k))
    if unlikely(_is_at(queue, k, _LAST if k else 0) | _is_at(queue, not k, _LAST if k else 0)):
        incref(old)
        require(_push_through_c(queue, value, k))
    else:
        _move_end(queue, not k, -1)
        _move_end(queue, k, 1)
        set_word(_end(queue, k), incref(value), "table")
    return old


def deque_pop(queue: Object, k: bool) -> int:
    require(_get(queue + layout.SIZE))
    if unlikely(_is_at(queue, k, 0 if k else _LAST)):
        return call_with(address(deque.pop if k else deque.popleft), (queue,))
    item = _get(_end(queue, k))
    _move_end(queue, k, -1)
    return item


@shared
def place_in_deque(queue: int, index: int) -> int:
    """Find the address of an item, from the nearer end; 0 if the index is out of range."""
    size = _get(queue + layout.SIZE)
    index = select(index < 0, index + size, index)
    if not below(index, size):
        return 0
    if index < size >> 1:
        block, index = _get(queue + layout.DEQUE_LEFT_BLOCK), index + _get(_index_field(queue, False))
    else:
        block, index = _get(queue + layout.DEQUE_RIGHT_BLOCK), index + 1 - size + _get(_index_field(queue, True))
    while index > _LAST:
        block, index = _get(block + layout.BLOCK_NEXT), index - layout.BLOCK_LENGTH
    while index < 0:
        block, index = _get(block + layout.BLOCK_PREVIOUS), index + layout.BLOCK_LENGTH
    return block + layout.BLOCK_ITEMS + 8 * index


def deque_get(queue: Object, index: int) -> Object:
    place = place_in_deque(queue, index)
    require(place)
    return _get(place)


def deque_set(queue: Object, index: int, value: Object) -> int:
    place = place_in_deque(queue, index)
    require(place)
    old = _get(place)
    set_word(place, incref(value), "table")
    return old


def deque_contains(queue: Object, value: Object) -> bool:
    block, index, left = (
        _get(queue + layout.DEQUE_LEFT_BLOCK),
        _get(_index_field(queue, False)),
        _get(queue + layout.SIZE),
    )
    while left:
        if index > _LAST:
            block, index = _get(block + layout.BLOCK_NEXT), 0
        same = plain.equal(_get(block + layout.BLOCK_ITEMS + 8 * index), value)
        if same:
            require(same > 0)
            return True
        index, left = index + 1, left - 1
    return False


def deque_clear(queue: Object) -> None:
    contents = c.PySequence_List(queue)  # so that they are released by our rules
    require(contents)
    c.PyList_Reverse(contents)
    decref_harmless(call_with(address(deque.clear), (queue,)))
    drop(contents)
