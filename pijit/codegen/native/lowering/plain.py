"""Comparing and hashing objects where that runs no user code. An answer of -1 means that it might.

Containers are compared in CPython's order and no further than CPython goes, so they cost no more.
"""

import sys

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import probing
from pijit.codegen.native.lowering.digits import compact_value, digit_count, is_compact
from pijit.codegen.native.lowering.references import decref_harmless, has_type, is_number_or_string, type_of
from pijit.codegen.native.lowering.values import LONGEST_INT
from pijit.codegen.native.primitives import (
    Object,
    address,
    c,
    load,
    require,
    select,
    set_word,
    shift_down,
    to_word,
    word,
)
from pijit.cpython import layout

_BYTES_ARE_QUIET = not sys.flags.bytes_warning
DEEPEST = 12
_LONGEST_SMALL_KEY, _DEEPEST_SMALL_KEY = 32, 2
_PRIMES = (11400714785074694791, 14029467366897019727, 2870177450012600261)
FIRST_LANE = _PRIMES[2]
LESS, AT_MOST, EQUAL, UNEQUAL, GREATER, AT_LEAST = range(6)
# Their comparisons look into no other object, unless both are containers of one sort.
_COMPARED_BY_C = (object, type(None), int, float, str, complex, tuple, list, set, dict) + (bytes,) * _BYTES_ARE_QUIET


def items_of(sequence: int) -> int:
    """Give the address of the items of a list or a tuple."""
    return word(sequence + layout.LIST_ITEMS, "size") if has_type(sequence, list) else sequence + layout.TUPLE_ITEMS


def compares_like(cls: int, base: type) -> bool:
    return word(cls + layout.TYPE_COMPARE) == word(address(base) + layout.TYPE_COMPARE)


def _hashes_like(cls: int, base: type) -> bool:
    return word(cls + layout.TYPE_HASH) == word(address(base) + layout.TYPE_HASH)


def _behaves_like(cls: int, base: type) -> bool:
    return compares_like(cls, base) & _hashes_like(cls, base)


@shared
def is_plain(value: int, printing: int, depth: int) -> int:
    cls = type_of(value)
    if printing and cls == address(int):
        return to_word(digit_count(value) <= LONGEST_INT)
    if is_number_or_string(cls) or cls == address(bool) or value == address(None) or cls == address(complex):
        return 1
    if cls == address(tuple) or cls == address(list) or (not printing and _behaves_like(cls, tuple)):
        item = items_of(value)
        end = item + 8 * word(value + layout.SIZE, "size")
        while item != end:
            inner = word(item, "item")
            if (printing or not is_number_or_string(type_of(inner))) and (
                depth == DEEPEST or not is_plain(inner, printing, depth + 1)
            ):
                return 0
            item += 8
        return 1
    if _BYTES_ARE_QUIET and cls == address(bytes):
        return 1
    return to_word(not printing and _behaves_like(cls, object) | _behaves_like(cls, int) | _behaves_like(cls, str))


def plain_guard(value: Object, k: str) -> None:
    require(is_plain(value, k == "P", 0))


@shared
def is_small_key(value: int, depth: int) -> int:
    """Whether it is hashable and plain, as far as a bounded look can tell."""
    cls = type_of(value)
    if is_number_or_string(cls):
        return 1
    if not _behaves_like(cls, tuple):
        return to_word(cls != address(list) and is_plain(value, 0, 0))
    size = word(value + layout.SIZE)
    if size > _LONGEST_SMALL_KEY or depth > _DEEPEST_SMALL_KEY:
        return 0
    while size:
        size -= 1
        item = word(value + layout.TUPLE_ITEMS + 8 * size, "item")
        if not is_number_or_string(type_of(item)) and not is_small_key(item, depth + 1):
            return 0
    return 1


def plain_is_key(value: Object) -> bool:
    return is_small_key(value, 0) != 0


def real_of_float(number: int) -> float:
    return load("f64", number + layout.FLOAT_VALUE, "number")


def are_compact(a: int, b: int) -> bool:
    return has_type(a, int) and has_type(b, int) and is_compact(a) & is_compact(b)


def str_data(text: int) -> int:
    state = load("u8", text + layout.STR_STATE)
    return text + layout.STR_ASCII_DATA if state & layout.STR_ASCII else text + layout.STR_COMPACT_DATA


def str_width(text: int) -> int:
    return load("u8", text + layout.STR_STATE) >> layout.STR_KIND_SHIFT & 7


@shared
def same_text(a: int, b: int) -> int:
    """Say whether two strings of one length are equal."""
    if not load("u8", a + layout.STR_STATE) & load("u8", b + layout.STR_STATE) & layout.STR_COMPACT:
        return to_word(c.PyUnicode_Compare(a, b) == 0)
    if str_width(a) != str_width(b):
        return 0
    size, first, second = word(a + layout.SIZE) * str_width(a), str_data(a), str_data(b)
    if size > 32:
        return to_word(c.memcmp(first, second, size) == 0)
    while size >= 8:
        if word(first) != word(second):
            return 0
        size, first, second = size - 8, first + 8, second + 8
    return to_word((word(first) ^ word(second)) & ((1 << 8 * size) - 1) == 0)  # the aligned word of the final zero


def str_equal(a: Object, b: Object) -> bool:
    return a == b or (word(a + layout.SIZE) == word(b + layout.SIZE) and same_text(a, b) != 0)


def equal(a: int, b: int, depth: int = 0) -> int:
    """Compare for equality as containers compare their items: by identity first."""
    if a == b:
        return 1
    return to_word(compact_value(a) == compact_value(b)) if are_compact(a, b) else equal_objects(a, b, depth)


def equal_keys(a: int, b: int) -> int:
    """Compare two keys for equality, with a quick way for strings."""
    return to_word(str_equal(a, b)) if has_type(a, str) & has_type(b, str) else equal(a, b)


@shared
def equal_objects(a: int, b: int, depth: int) -> int:
    if has_type(a, str) and has_type(b, str):
        return to_word(str_equal(a, b))
    if has_type(a, float) and has_type(b, float):
        return to_word(real_of_float(a) == real_of_float(b))
    if has_type(a, tuple) and has_type(b, tuple) and word(a + layout.SIZE) == word(b + layout.SIZE) and depth < DEEPEST:
        offset = layout.TUPLE_ITEMS
        while offset != layout.TUPLE_ITEMS + 8 * word(a + layout.SIZE):
            same = equal(word(a + offset, "item"), word(b + offset, "item"), depth + 1)
            if same != 1:
                return same
            offset += 8
        return 1
    if compares_like(type_of(a), object) and compares_like(type_of(b), object):
        return 0
    return compare(a, b, EQUAL, depth)


def _holds(relation: int, is_less: bool, is_same: bool) -> int:
    """Say whether a relation holds of two things in a total order.

    Each relation has three bits: for less, the same, and greater.
    """
    return 0b110_100_101_010_011_001 >> 3 * relation + select(is_less, 0, select(is_same, 1, 2)) & 1


def _is_equality(relation: int) -> bool:
    return (relation == EQUAL) | (relation == UNEQUAL)


def _as_equality(relation: int, same: int) -> int:
    return select(same < 0, -1, same ^ to_word(relation == UNEQUAL))


def _compare_sequences(a: int, b: int, relation: int, depth: int) -> int:
    size, other, is_list = word(a + layout.SIZE, "size"), word(b + layout.SIZE, "size"), compares_like(type_of(a), list)
    if is_list and size != other and _is_equality(relation):
        return _as_equality(relation, 0)
    first = word(a + layout.LIST_ITEMS, "size") if is_list else a + layout.TUPLE_ITEMS
    second = word(b + layout.LIST_ITEMS, "size") if is_list else b + layout.TUPLE_ITEMS
    index = 0
    while index < size and index < other:
        x, y = word(first + 8 * index, "item"), word(second + 8 * index, "item")
        same = equal(x, y, depth)
        if same != 1:
            return _as_equality(relation, same) if same or _is_equality(relation) else compare(x, y, relation, depth)
        index += 1
    return _holds(relation, size < other, size == other)


def _has_answer(key: int, code: int, members: int, wanted: int, depth: int) -> int:
    place = probing.probe_set(members, code, equal, key, depth)
    return -1 if place < 0 else to_word(to_word(place != 0) == wanted)


@shared
def all_are_in(walked: int, probed: int, wanted: int, depth: int) -> int:
    """Say whether all members of one set are in another; or, if `wanted` is 0, whether none is."""
    return probing.each_member(walked, _has_answer, probed, wanted, depth)


def _compare_sets(a: int, b: int, relation: int, depth: int) -> int:
    size, other = probing.set_size(a), probing.set_size(b)
    if _is_equality(relation):
        first, second = word(a + layout.SET_HASH, "table"), word(b + layout.SET_HASH, "table")
        differ = (size != other) | ((first != -1) & (second != -1) & (first != second))
        return _as_equality(relation, 0 if differ else all_are_in(a, b, 1, depth))
    if not _holds(relation, size < other, size == other):
        return 0
    return all_are_in(select(relation < EQUAL, a, b), select(relation < EQUAL, b, a), 1, depth)


def _has_entry(key: int, code: int, value: int, table: int, depth: int) -> int:
    slot = probing.probe_dict(table, code, equal, key, depth)
    return equal(value, word(slot, ""), depth) if slot > 0 else slot


def _compare_dicts(a: int, b: int, relation: int, depth: int) -> int:
    if not _is_equality(relation) or probing.is_split(a):
        return -1
    differ = probing.dict_size(a) != probing.dict_size(b)
    return _as_equality(relation, 0 if differ else probing.each_entry(a, _has_entry, b, depth))


def _is_compared_by_c(value: int) -> bool:
    found = False
    for base in _COMPARED_BY_C:
        found = found | compares_like(type_of(value), base)
    return found


def both_compare_like(a: int, b: int, base: type) -> bool:
    return compares_like(type_of(a), base) & compares_like(type_of(b), base)


@shared
def compare(a: int, b: int, relation: int, depth: int) -> int:
    if depth == DEEPEST:
        return -1
    if both_compare_like(a, b, tuple) | both_compare_like(a, b, list):
        return _compare_sequences(a, b, relation, depth + 1)
    if both_compare_like(a, b, set):
        return _compare_sets(a, b, relation, depth + 1)
    if both_compare_like(a, b, dict):
        return _compare_dicts(a, b, relation, depth + 1)
    if not _is_compared_by_c(a) & _is_compared_by_c(b):
        return -1
    answer = c.PyObject_RichCompare(a, b, relation)
    if not answer:
        c.PyErr_Clear()
        return -1
    decref_harmless(answer)
    return to_word(answer == address(True))


def _less_simple(a: int, b: int) -> int:
    if are_compact(a, b):
        return to_word(compact_value(a) < compact_value(b))
    if has_type(a, float) and has_type(b, float):
        return to_word(real_of_float(a) < real_of_float(b))
    return compare(a, b, LESS, 0)


@shared
def less(a: int, b: int) -> int:
    if has_type(a, tuple) and has_type(b, tuple):
        size, other, index = word(a + layout.SIZE), word(b + layout.SIZE), 0
        while index < size and index < other:
            x, y = word(a + layout.TUPLE_ITEMS + 8 * index, "item"), word(b + layout.TUPLE_ITEMS + 8 * index, "item")
            if has_type(x, float) and has_type(y, float) and x != y and real_of_float(x) != real_of_float(y):
                return to_word(real_of_float(x) < real_of_float(y))
            same = equal(x, y)
            if same != 1:
                return -1 if same < 0 else _less_simple(x, y)
            index += 1
        return to_word(size < other)
    return _less_simple(a, b)


def plain_try_compare(a: Object, b: Object, k: int) -> int:
    return less(a, b) if k == LESS else compare(a, b, k, 0)


def plain_compare(a: Object, b: Object, k: int) -> bool:
    answer = plain_try_compare(a, b, k)
    require(answer >= 0)
    return answer != 0


def plain_shared(a: Object, b: Object) -> int:
    size, other, index = word(a + layout.SIZE), word(b + layout.SIZE), 0
    while index < size and index < other:
        offset = layout.TUPLE_ITEMS + 8 * index
        if equal(word(a + offset, "item"), word(b + offset, "item")) != 1:
            break
        index += 1
    return index


def plain_count(sequence: Object, value: Object, k: type) -> int:
    item = word(sequence + layout.LIST_ITEMS, "size") if k is list else sequence + layout.TUPLE_ITEMS
    found, end = 0, item + 8 * word(sequence + layout.SIZE, "size")
    while item != end:
        same = equal(word(item, "item"), value)
        require(same >= 0)
        found, item = found + same, item + 8
    return found


# Hashing.


def hash_of_small(value: int) -> int:
    """Give the hash of an integer below 2**61 - 1 in size."""
    return select(value == -1, -2, value)


def with_lane(total: int, lane: int) -> int:
    """A step of the xxHash of tuples."""
    total += lane * _PRIMES[1]
    return (total << 31 | shift_down(total, 33)) * _PRIMES[0]


def hash_of_lanes(total: int, size: int) -> int:
    total += size ^ (_PRIMES[2] ^ 3527539)
    return select(total == -1, 1546275796, total)


def _hash_of_tuple(items: int, depth: int) -> int:
    keeps_hash = layout.TUPLE_HASH and has_type(items, tuple)
    if keeps_hash and word(items + layout.TUPLE_HASH, "table") != -1:
        return word(items + layout.TUPLE_HASH, "table")
    size, index, total = word(items + layout.SIZE), 0, FIRST_LANE
    while index != size:
        item = word(items + layout.TUPLE_ITEMS + 8 * index, "item")
        is_small = has_type(item, int) and is_compact(item)
        lane = hash_of_small(compact_value(item)) if is_small else hash_of(item, depth + 1)
        if lane == -1:
            return -1
        total = with_lane(total, lane)
        index += 1
    if keeps_hash:
        set_word(items + layout.TUPLE_HASH, hash_of_lanes(total, size), "table")
    return hash_of_lanes(total, size)


@shared
def hash_object(key: int, depth: int) -> int:
    cls = type_of(key)
    if cls == address(int) and is_compact(key):
        return hash_of_small(compact_value(key))
    if _hashes_like(cls, tuple):
        return _hash_of_tuple(key, depth) if depth < DEEPEST else -1
    found = False
    for base in (object, int, float, str, bytes, complex, type(None), frozenset):
        found = found | _hashes_like(cls, base)
    return c.PyObject_Hash(key) if found else -1


def hash_of(key: int, depth: int = 0) -> int:
    known = word(key + layout.STR_HASH, "table") if has_type(key, str) else -1
    return hash_object(key, depth) if known == -1 else known


def tuple_hash(*lanes: int) -> int:
    total = FIRST_LANE
    for lane in lanes:
        total = with_lane(total, lane)
    return hash_of_lanes(total, len(lanes))


def plain_hash(key: Object) -> int:
    code = hash_of(key)
    require(code != -1)
    return code
