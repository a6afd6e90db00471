"""Steps of real iterators. The usual ones over deques and dicts are ours, and CPython takes all others."""

from pijit.codegen.native.lowering import probing
from pijit.codegen.native.lowering.references import drop, incref, is_number_or_string, type_of
from pijit.codegen.native.primitives import Object, address, c, call_at, require, set_word, unlikely, word
from pijit.cpython import layout
from pijit.cpython.iterators import DICT_VIEWS, RANGE_ITERATOR, TABLE_ITERATORS, TOOLS
from pijit.cpython.originals import collections, itertools
from pijit.graph.kinds import Kind

_DEQUE_ITERATOR = TABLE_ITERATORS[collections.deque]
_KEY_ITERATOR, _VALUE_ITERATOR, _ITEM_ITERATOR = (TABLE_ITERATORS[view] for view in DICT_VIEWS)
_TABLE_ITERATORS = set(TABLE_ITERATORS.values())


def _step_in_deque(iterator: int) -> int:
    """Give the next item, unless it is the last of its block, there is none, or the deque has changed."""
    index, left = word(iterator + layout.DEQUE_ITERATOR_INDEX, ""), word(iterator + layout.DEQUE_ITERATOR_LEFT, "")
    state = word(word(iterator + layout.DEQUE_ITERATOR_SOURCE, "") + layout.DEQUE_STATE, "table")
    has_changed = state != word(iterator + layout.DEQUE_ITERATOR_STATE, "")
    if unlikely(has_changed | (left == 0) | (index == layout.BLOCK_LENGTH - 1)):
        return 0
    set_word(iterator + layout.DEQUE_ITERATOR_INDEX, index + 1, "")
    set_word(iterator + layout.DEQUE_ITERATOR_LEFT, left - 1, "")
    return word(word(iterator + layout.DEQUE_ITERATOR_BLOCK, "") + layout.BLOCK_ITEMS + 8 * index, "table")


def _step_in_dict(iterator: int, part: int) -> int:
    """Give the next entry's key, or what stands `part` bytes after it, if that entry is in use and nothing is amiss."""
    table, left = word(iterator + layout.VIEW_SOURCE, ""), word(iterator + layout.DICT_ITERATOR_LEFT, "")
    if unlikely(not table or left <= 0 or probing.is_split(table)):
        return 0
    keys, index = probing.keys_of(table), word(iterator + layout.DICT_ITERATOR_INDEX, "")
    has_changed = word(table + layout.SIZE, "table") != word(iterator + layout.DICT_ITERATOR_USED, "")
    if unlikely(has_changed | (index >= word(keys + layout.KEYS_COUNT, "table"))):
        return 0
    place = probing.key_place(keys, index)
    if unlikely(not word(place + 8, "")):
        return 0
    set_word(iterator + layout.DICT_ITERATOR_INDEX, index + 1, "")
    set_word(iterator + layout.DICT_ITERATOR_LEFT, left - 1, "")
    return word(place + part, "")


def _held(value: int) -> int:
    return incref(value if value else address(None))


def _step_in_c(iterator: int, k: Kind) -> int:
    """A step may drop the iterator's source, or the previous item; we hold those, to release them by our rules."""
    offset = (
        layout.DEQUE_ITERATOR_SOURCE
        if k.cls is _DEQUE_ITERATOR
        else layout.VIEW_SOURCE
        if k.cls in _TABLE_ITERATORS
        else layout.ITERATOR_SOURCE
    )
    if k.cls is itertools.count and word(iterator + layout.COUNT_OBJECT, ""):
        for part in (layout.COUNT_OBJECT, layout.COUNT_STEP):
            require(is_number_or_string(type_of(word(iterator + part, ""))))
    held = () if k.cls is RANGE_ITERATOR or k.cls in TOOLS else (_held(word(iterator + offset, "")),)
    if k.cls is _ITEM_ITERATOR:
        pair = word(iterator + layout.DICT_ITERATOR_RESULT) + layout.TUPLE_ITEMS
        held = (*held, _held(word(pair, "")), _held(word(pair + 8, "")))  # type: ignore[assignment]
    item = call_at("i64", word(address(k.cls) + layout.TYPE_ITERNEXT), iterator)
    for value in held:
        drop(value)
    require(item or not c.PyErr_Occurred())
    return item


def iterator_next(iterator: Object, k: Kind) -> int:
    if k.cls is _DEQUE_ITERATOR:
        item = _step_in_deque(iterator)
    elif k.cls is _KEY_ITERATOR or k.cls is _VALUE_ITERATOR:
        item = _step_in_dict(iterator, 8 * (k.cls is _VALUE_ITERATOR))
    else:
        return _step_in_c(iterator, k)
    if unlikely(not item):
        return _step_in_c(iterator, k)
    return incref(item)
