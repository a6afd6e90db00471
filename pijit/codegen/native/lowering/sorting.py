"""A stable sort of keys that are in a total order without user code: real numbers, strings, and sequences of those.

Any stable sort then gives the same result. Each key is compared with its final neighbours, and if those comparisons
need no user code, neither do any that CPython would have made.

It sorts records of two words: a *rank*, whose order implies that of the keys, and the key's address in its list.
"""

from pijit.codegen.native import offsets
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context, plain
from pijit.codegen.native.lowering.digits import compact_value, is_compact
from pijit.codegen.native.lowering.references import has_type, type_of
from pijit.codegen.native.lowering.values import word_or_least
from pijit.codegen.native.primitives import (
    Object,
    bits_of,
    c,
    load,
    require,
    select,
    set_word,
    to_real,
    to_word,
    unlikely,
    word,
)
from pijit.cpython import layout
from pijit.graph.kinds import INT_MAX, INT_MIN

_UNSURE = 2
_FAILED = offsets.ARGUMENTS
_RECORD = 16
_SHORT_RUN = 8 * _RECORD
_RANKED_CHARACTERS = 7
_NUMBER, _TEXT, _IN_A_TUPLE = 1, 2, 4  # sorts of rank


def _sign(is_less: bool, is_greater: bool) -> int:
    return to_word(is_greater) - to_word(is_less)


def _is_real(value: int) -> bool:
    if has_type(value, float):
        return plain.real_of_float(value) == plain.real_of_float(value)
    return plain.compares_like(type_of(value), int)


def _order_of_sequences(a: int, b: int, depth: int) -> int:
    size, other, index = word(a + layout.SIZE, "size"), word(b + layout.SIZE, "size"), 0
    while index < size and index < other:
        x, y = word(plain.items_of(a) + 8 * index, "item"), word(plain.items_of(b) + 8 * index, "item")
        answer = 0 if x == y else order_of_keys(x, y, depth + 1)
        if answer:
            return answer
        index += 1
    return _sign(size < other, size > other)


@shared
def order_of_keys(a: int, b: int, depth: int) -> int:
    """-1, 0, 1 or _UNSURE."""
    if plain.are_compact(a, b):
        return _sign(compact_value(a) < compact_value(b), compact_value(a) > compact_value(b))
    if has_type(a, str) and has_type(b, str):
        return c.PyUnicode_Compare(a, b)
    if plain.both_compare_like(a, b, tuple) or (has_type(a, list) and has_type(b, list)):
        return _order_of_sequences(a, b, depth) if depth < plain.DEEPEST else _UNSURE
    if not ((_is_real(a) and _is_real(b)) or (has_type(a, bytes) and has_type(b, bytes))):
        return _UNSURE
    if has_type(a, float) and has_type(b, float):
        return _sign(plain.real_of_float(a) < plain.real_of_float(b), plain.real_of_float(a) > plain.real_of_float(b))
    before, after = plain.compare(a, b, plain.LESS, 0), plain.compare(a, b, plain.GREATER, 0)
    return select(before | after < 0, _UNSURE, after - before)


def _rank_of_real(value: float) -> int:
    bits = bits_of(value + 0.0)  # the zeros are equal
    return bits ^ (bits >> 63 & INT_MAX)


def _rank_of_text(text: int) -> int:
    size, data, width = word(text + layout.SIZE), plain.str_data(text), plain.str_width(text)
    rank, index, code = 0, 0, 0
    while index < size and index < _RANKED_CHARACTERS and code != 255:
        code = load("u8", data + index) if width == 1 else c.PyUnicode_ReadChar(text, index)
        code = select(code > 255, 255, code)
        rank, index = rank | code << 8 * (_RANKED_CHARACTERS - 1 - index), index + 1
    return rank


def _rank(key: int) -> tuple[int, int]:
    """Give the sort of a key, or 0 if it has none, and its rank among those of that sort."""
    sort = 0
    if plain.compares_like(type_of(key), tuple) and word(key + layout.SIZE):
        sort, key = _IN_A_TUPLE, word(key + layout.TUPLE_ITEMS, "item")
    if has_type(key, int):
        value = compact_value(key) if is_compact(key) else word_or_least(key)
        return select(value == INT_MIN, 0, sort + _NUMBER), _rank_of_real(to_real(value))
    if has_type(key, float) and _is_real(key):
        return sort + _NUMBER, _rank_of_real(plain.real_of_float(key))
    if has_type(key, str) and load("u8", key + layout.STR_STATE) & layout.STR_COMPACT:
        return sort + _TEXT, _rank_of_text(key)
    return 0, 0


def _record(place: int) -> tuple[int, int]:
    return word(place, "state"), word(place + 8, "state")


def _write(place: int, record: tuple[int, int]) -> None:
    set_word(place, record[0], "state")
    set_word(place + 8, record[1], "state")


@shared
def key_is_less(a: int, b: int) -> int:
    answer = order_of_keys(word(a, "item"), word(b, "item"), 0)
    if answer == _UNSURE:
        context.put(_FAILED, 1)
    return to_word(answer < 0)


def _is_less(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return key_is_less(a[1], b[1]) != 0 if unlikely(a[0] == b[0]) else a[0] < b[0]


def _end_of_run(start: int, end: int) -> int:
    """Find the end of the records that are in order. A run in strictly reverse order is turned round."""
    falls = _is_less(_record(start + _RECORD), _record(start))
    stop = start + 2 * _RECORD
    while stop != end and _is_less(_record(stop), _record(stop - _RECORD)) == falls:
        stop += _RECORD
    last = stop - _RECORD
    while falls and start < last:
        first = _record(start)
        _write(start, _record(last))
        _write(last, first)
        start, last = start + _RECORD, last - _RECORD
    return stop


def _insert_each(start: int, place: int, end: int) -> None:
    while place != end:
        record, gap = _record(place), place
        while gap != start and _is_less(record, _record(gap - _RECORD)):
            _write(gap, _record(gap - _RECORD))
            gap -= _RECORD
        _write(gap, record)
        place += _RECORD


def _merge(target: int, right: int, end: int, left: int) -> None:
    left_end = left + right - target
    c.memcpy(left, target, right - target)
    while (left != left_end) & (right != end):
        first, second = _record(left), _record(right)
        overtakes = _is_less(second, first)
        _write(target, select(overtakes, second, first))
        step = to_word(overtakes) * _RECORD
        target, left, right = target + _RECORD, left + _RECORD - step, right + step
    c.memcpy(target, left, left_end - left)


@shared
def sort_records(start: int, end: int, spare: int) -> None:
    """Two or more."""
    stop = _end_of_run(start, end)
    if stop == end or context.get(_FAILED):
        return
    if end - start <= _SHORT_RUN:
        _insert_each(start, stop, end)
        return
    middle = start + ((end - start) >> 1 & -_RECORD)
    if stop < middle:
        sort_records(start, middle, spare)
    sort_records(middle, end, spare)
    _merge(start, middle, end, spare)


def _fill(records: int, keys: int, size: int, reverse: int) -> None:
    index, usual, alike = 0, 0, 1
    while index != size:
        place = keys + 8 * select(reverse, size - 1 - index, index)
        sort, rank = _rank(word(place, "item"))
        _write(records + _RECORD * index, (rank, place))
        alike &= to_word((sort != 0) & ((sort == usual) | (index == 0)))
        usual, index = sort, index + 1
    while not alike and index:
        index -= 1
        set_word(records + _RECORD * index, 0, "state")


@shared
def permute(items: int, shift: int, records: int, size: int, backwards: int) -> None:
    """Put the items in the order of the records. Each record's item stands `shift` bytes from its key."""
    spare, index = records + _RECORD * size, 0
    while index != size:
        item = word(word(records + _RECORD * index + 8, "state") + shift, "item")
        set_word(spare + 8 * select(backwards, size - 1 - index, index), item, "state")
        index += 1
    c.memcpy(items, spare, 8 * size)


@shared
def sort_items(items: int, keys: int, size: int, reverse: int) -> int:
    records = c.PyMem_Malloc((_RECORD + 8) * size)
    if not records:
        return 0
    context.put(_FAILED, 0)
    _fill(records, keys, size, reverse)
    sort_records(records, records + _RECORD * size, records + _RECORD * size)
    done = context.get(_FAILED) == 0
    if done:
        permute(items, items - keys, records, size, reverse)
        if keys != items:  # CPython releases them in rising order, and a list from its end
            permute(keys, 0, records, size, 1)
    c.PyMem_Free(records)
    return to_word(done)


def list_sort(items: Object, keys: Object, reverse: bool) -> None:
    size = word(items + layout.SIZE, "size")
    first, first_key = word(items + layout.LIST_ITEMS, "size"), word(keys + layout.LIST_ITEMS, "size")
    require(size < 2 or sort_items(first, first_key, size, reverse))


def list_vacate(items: Object) -> int:
    """Move the contents to a new list, and leave the mark by which `sort` knows that nothing has touched this one."""
    taken = c.PyList_New(0)
    require(taken)
    _exchange(items, taken)
    set_word(items + layout.LIST_CAPACITY, -1, "size")
    return taken


def _exchange(a: int, b: int) -> None:
    for offset in (layout.SIZE, layout.LIST_ITEMS, layout.LIST_CAPACITY):
        first = word(a + offset, "size")
        set_word(a + offset, word(b + offset, "size"), "size")
        set_word(b + offset, first, "size")


def list_refill(items: Object, taken: Object) -> None:
    require(word(items + layout.LIST_CAPACITY, "size") == -1)
    set_word(items + layout.LIST_CAPACITY, 0, "size")
    _exchange(items, taken)
