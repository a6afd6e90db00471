"""Operations on all of a dict or a set. CPython does the work, once it is certain that no user code would run.

It takes the stored hashes, so only different keys with the same hash are compared. No check walks more than it does.
"""

from typing import Any

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import plain, probing
from pijit.codegen.native.lowering.calls import call_with
from pijit.codegen.native.lowering.probing import probe_dict, probe_set, set_size
from pijit.codegen.native.lowering.references import (
    count_of,
    decref_harmless,
    decref_shared,
    has_type,
    is_number_or_string,
    type_of,
)
from pijit.codegen.native.lowering.tables import add_member, dict_slot, insert_entry, prepare_write, track_for
from pijit.codegen.native.primitives import Object, Stolen, address, ask, c, require, select, set_word, to_word, word
from pijit.cpython import layout

_LONGEST_INERT = 32
_REPEATS = 16


@shared
def is_inert(value: int, depth: int) -> int:
    """Whether freeing it would surely run no user code."""
    cls = type_of(value)
    if is_number_or_string(cls) or cls == address(bool) or value == address(None):
        return 1
    if (cls != address(tuple) and cls != address(list)) or depth > 1:
        return 0
    size = word(value + layout.SIZE, "size")
    while (
        size > 0 and size <= _LONGEST_INERT and is_inert(word(plain.items_of(value) + 8 * size - 8, "item"), depth + 1)
    ):
        size -= 1
    return to_word(size == 0)


def _may_be_dropped(key: int, code: int) -> int:
    return to_word(count_of(key) != 1 or is_inert(key, 0))


def _is_risky(stored: int, key: int, drops: int) -> int:
    if stored == key:
        return 0
    is_safe = plain.equal(stored, key) >= 0
    return to_word(not (is_safe and (not drops or _may_be_dropped(stored, 0) & _may_be_dropped(key, 0))))


def _meets_no_risk(key: int, code: int, members: int, drops: int) -> int:
    return to_word(probe_set(members, code, _is_risky, key, drops) == 0)


def _member_is_safe(key: int, code: int, members: int) -> int:
    """Say whether looking the key up in the set runs no user code.

    Of two keys that could run user code together, one is not small and plain.
    """
    return (
        1 if is_number_or_string(type_of(key)) or plain.is_small_key(key, 0) else _meets_no_risk(key, code, members, 0)
    )


@shared
def members_are_safe(members: int) -> int:
    return probing.each_member(members, _member_is_safe, members)


def _key_is_safe(key: int, code: int, value: int, table: int) -> int:
    if is_number_or_string(type_of(key)) or plain.is_small_key(key, 0):
        return 1
    return to_word(probe_dict(table, code, _is_risky, key, 0) == 0)


@shared
def keys_are_safe(table: int) -> int:
    return 1 if probing.has_only_strings(probing.keys_of(table)) else probing.each_entry(table, _key_is_safe, table)


@shared
def items_are_keys(sequence: int) -> int:
    item = plain.items_of(sequence)
    end = item + 8 * word(sequence + layout.SIZE, "size")
    while item != end and (
        is_number_or_string(type_of(word(item, "item"))) or plain.is_small_key(word(item, "item"), 0)
    ):
        item += 8
    return to_word(item == end)


@shared
def with_member(members: int, key: int) -> int:
    """A step of a display: the set; or 0, for good, once it has been given up."""
    if members and not add_member(members, key, plain.hash_of(key)):
        decref_harmless(members)
        return 0
    return members


def keys_new_set(*keys: Object) -> int:
    members = c.PySet_New(0)
    for key in keys:
        members = with_member(members, key)
    require(members)
    return members


@shared
def with_entry(table: int, key: int, value: int) -> int:
    if not table:
        return 0
    slot = dict_slot(table, key)
    if (slot > 0 and c.PyDict_SetItem(table, key, value) == 0) or (slot == 0 and insert_entry(table, key, value)):
        return table
    decref_harmless(table)
    return 0


def keys_new_dict(*parts: Object) -> int:
    table = c.PyDict_New()
    for index in range(0, len(parts), 2):
        table = with_entry(table, parts[index], parts[index + 1])
    require(table)
    return table


def dict_like(template: Object, *values: Stolen) -> int:
    table = c.PyDict_Copy(template)
    require(table)
    first = probing.first_entry(probing.keys_of(table))
    for index, value in enumerate(values):
        decref_shared(address(None))
        set_word(first + 16 * index + 8, value, "")
        if not ask("operand_is_leaf", index + 1):
            track_for(table, value)
    return table


def keys_guard(source: Object, k: type) -> None:
    require(keys_are_safe(source) if k is dict else members_are_safe(source) if k is set else items_are_keys(source))


def _may_meet(key: int, code: int, own: int, other: int, drops: int) -> int:
    return _meets_no_risk(key, code, other, drops) if _member_is_safe(key, code, own) else 0


@shared
def sets_may_meet(walked: int, probed: int, drops: int) -> int:
    """Whether the keys of the first may be looked up in the second, and put in a new table."""
    return probing.each_member(walked, _may_meet, walked, probed, drops)


def _pick(key: int, code: int, probed: int, wanted: int, result: int) -> int:
    place = probe_set(probed, code, plain.equal, key)
    if place < 0:
        return 0
    return add_member(result, key, code) if to_word(place != 0) == wanted else 1


@shared
def picked_members(model: int, walked: int, probed: int, wanted: int) -> int:
    """A new set like the model, of those that are in the other, or are not; 0 if only CPython can tell."""
    result = c.PySet_New(0) if has_type(model, set) else c.PyFrozenSet_New(0)
    if result and probing.each_member(walked, _pick, probed, wanted, result) != 1:
        decref_harmless(result)
        return 0
    return result


@shared
def members_may_be_dropped(members: int) -> int:
    return probing.each_member(members, _may_be_dropped)


def _combined_by_c(a: int, b: int, symbol: str, function: Any) -> int:
    walks_first = set_size(b) > set_size(a) if symbol == "&=" else symbol == "-=" and set_size(b) >> 3 > set_size(a)
    drops = symbol in ("-=", "^=")
    require(not drops or a != b)
    require(sets_may_meet(select(walks_first, a, b), select(walks_first, b, a), drops))
    require(members_are_safe(a) if symbol == "^" else symbol != "&=" or members_may_be_dropped(a))
    return call_with(address(function), (a, b))


def set_combine(a: Object, b: Object, k: tuple[str, Any]) -> int:
    """Apply a set operator.

    The order of the result depends on which set is walked, so that is chosen as CPython chooses.
    """
    symbol, function = k
    if symbol == "&" and a != b:
        is_smaller = set_size(b) > set_size(a)
        result = picked_members(a, select(is_smaller, a, b), select(is_smaller, b, a), 1)
    elif symbol == "-" and set_size(a) >> 2 <= set_size(b):
        result = picked_members(a, a, b, 0)
    else:
        result = _combined_by_c(a, b, symbol, function)
    require(result)
    return result


def set_change(a: Object, b: Object, k: tuple[str, Any]) -> int:
    return set_combine(a, b, k)


@shared
def items_may_meet(members: int, sequence: int, most: int) -> int:
    """Say whether the items can be looked up in the set without user code.

    The answer is no once more than `most` have been found.
    """
    item = plain.items_of(sequence)
    end = item + 8 * word(sequence + layout.SIZE, "size")
    while item != end:
        key = word(item, "item")
        place = probe_set(members, plain.hash_of(key), plain.equal, key) if plain.is_small_key(key, 0) else -1
        most -= to_word(place > 0)
        if place < 0 or most < 0:
            return 0
        item += 8
    return 1


def set_sift(members: Object, sequence: Object, k: Any) -> int:
    """The intersection or the difference. CPython ends the first once it has found all the members."""
    size = word(sequence + layout.SIZE, "size")
    require(items_may_meet(members, sequence, _REPEATS * set_size(members) if k is set.intersection else size))
    result = call_with(address(k), (members, sequence))
    require(result)
    return result


def set_disjoint(a: Object, b: Object) -> bool:
    if a == b:
        return set_size(a) == 0
    is_smaller = set_size(b) > set_size(a)
    answer = plain.all_are_in(select(is_smaller, a, b), select(is_smaller, b, a), 0, 0)
    require(answer >= 0)
    return answer != 0


def _may_be_stored(key: int, code: int, value: int, table: int, losses: int) -> int:
    if probe_dict(table, code, _is_risky, key, 0):
        return 0
    slot = probe_dict(table, code, plain.equal, key) if losses else 0
    return to_word(not slot or count_of(word(slot, "")) > losses or is_inert(word(slot, ""), 0))


@shared
def may_take_entries(table: int, source: int, losses: int) -> int:
    """A value that is replaced may lose so many references."""
    if probing.is_split(table) | probing.is_split(source):
        return 0
    return to_word(keys_are_safe(source) and probing.each_entry(source, _may_be_stored, table, losses) == 1)


def dict_merge(table: Object, source: Object) -> None:
    prepare_write(table)
    size, other = probing.dict_size(table), probing.dict_size(source)
    require(may_take_entries(table, source, select(size < other, size, other)) if size else keys_are_safe(source))
    require(not probing.is_split(table) and c.PyDict_Update(table, source) == 0)


def dict_union(a: Object, b: Object) -> int:
    require(keys_are_safe(a) and may_take_entries(a, b, 0))
    result = c.PyNumber_Or(a, b)
    require(result)
    return result


def dict_value_at(table: Object, key: Object, k: int) -> Object:
    keys = probing.keys_of(table)
    require(not probing.is_split(table) and word(keys + layout.KEYS_COUNT, "table") > k)
    place = probing.key_place(keys, k)
    require(word(place, "table") == key)
    return word(place + 8, "")


def dict_pop_last(table: Object) -> int:
    prepare_write(table)
    require(not probing.is_split(table))
    result = call_with(address(dict.popitem), (table,))
    require(result)
    return result


def _holds_value(key: int, code: int, value: int, wanted: int) -> int:
    same = plain.equal(value, wanted)
    return select(same < 0, -1, 1 - same)


def values_contain(view: Object, value: Object) -> bool:
    table = word(view + layout.VIEW_SOURCE)
    require(not probing.is_split(table))
    answer = probing.each_entry(table, _holds_value, value)
    require(answer >= 0)
    return answer == 0
