"""Dicts and sets, one key at a time."""

from typing import Any

from pijit.codegen.native import offsets
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context, plain, probing
from pijit.codegen.native.lowering.digits import compact_value, is_compact
from pijit.codegen.native.lowering.probing import probe_dict, probe_set
from pijit.codegen.native.lowering.references import decref_harmless, drop, has_type, incref, type_of
from pijit.codegen.native.lowering.values import own, store_number
from pijit.codegen.native.primitives import (
    Object,
    Operand,
    address,
    ask,
    below,
    c,
    entry_of,
    load,
    require,
    select,
    set_word,
    store,
    to_word,
    unlikely,
    unsigned_remainder,
    word,
)
from pijit.cpython import layout
from pijit.graph.kinds import INT

_MODULUS = (1 << 61) - 1


def _hash_of_number(value: int) -> int:
    if unlikely(not below(value + _MODULUS - 1, 2 * _MODULUS - 1)):
        size = unsigned_remainder(select(value < 0, -value, value), _MODULUS)
        value = select(value < 0, -size, size)
    return plain.hash_of_small(value)


@shared
def equals_boxed_number(stored: int, value: int) -> int:
    boxed = c.PyLong_FromLongLong(value)
    if not boxed:
        return -1
    same = plain.equal(stored, boxed)
    decref_harmless(boxed)
    return same


def _equals_number(stored: int, value: int) -> int:
    if unlikely(not (has_type(stored, int) and is_compact(stored))):
        return equals_boxed_number(stored, value)
    return to_word(compact_value(stored) == value)


# A tuple that has not been built stands among the context's arguments: for each item an object, or 0 and an integer.


def _part(index: int) -> tuple[int, int]:
    return context.get(offsets.ARGUMENTS + 16 * index), context.get(offsets.ARGUMENTS + 16 * index + 8)


def _hash_of_parts(count: int) -> int:
    index, total = 0, plain.FIRST_LANE
    while index != count:
        item, value = _part(index)
        lane = plain.hash_of(item) if item else _hash_of_number(value)
        if lane == -1:
            return -1
        index, total = index + 1, plain.with_lane(total, lane)
    return plain.hash_of_lanes(total, count)


def _equals_parts(stored: int, count: int) -> int:
    if not plain.compares_like(type_of(stored), tuple) or word(stored + layout.SIZE) != count:
        return -1
    index = 0
    while index != count:
        item, value = _part(index)
        theirs = word(stored + layout.TUPLE_ITEMS + 8 * index, "item")
        same = plain.equal(theirs, item) if item else _equals_number(theirs, value)
        if same != 1:
            return same
        index += 1
    return 1


@shared
def dict_slot(table: int, key: int) -> int:
    return probe_dict(table, plain.hash_of(key), plain.equal_keys, key)


@shared
def dict_slot_of_number(table: int, key: int) -> int:
    return probe_dict(table, _hash_of_number(key), _equals_number, key)


@shared
def dict_slot_of_parts(table: int, count: int) -> int:
    return probe_dict(table, _hash_of_parts(count), _equals_parts, count)


@shared
def set_slot(members: int, key: int) -> int:
    return probe_set(members, plain.hash_of(key), plain.equal_keys, key)


@shared
def set_slot_of_number(members: int, key: int) -> int:
    return probe_set(members, _hash_of_number(key), _equals_number, key)


@shared
def set_slot_of_parts(members: int, count: int) -> int:
    return probe_set(members, _hash_of_parts(count), _equals_parts, count)


def sure(slot: int) -> int:
    require(slot != -1)
    return slot


def _find(table: int, key: tuple[Operand, ...], of_object: Any, of_number: Any, of_parts: Any) -> int:
    if len(key) == 1:
        return sure(of_number(table, key[0].value) if key[0].kind is INT else of_object(table, ask("borrow", key[0])))
    for index, part in enumerate(key):
        context.put(offsets.ARGUMENTS + 16 * index, 0 if part.kind is INT else ask("borrow", part))
        if part.kind is INT:
            context.put(offsets.ARGUMENTS + 16 * index + 8, part.value)
    return sure(of_parts(table, len(key)))


def dict_probe(table: Object, *key: Operand) -> int:
    return _find(table, key, dict_slot, dict_slot_of_number, dict_slot_of_parts)


def dict_find(slot: int) -> Object:
    return word(slot, "") if slot else 0


def dict_find_name(table: Object, name: Object) -> Object:
    require(has_type(name, str) & probing.has_only_strings(probing.keys_of(table)))
    return c.PyDict_GetItemWithError(table, name)


def dict_set_number(table: Object, slot: int, value: Operand) -> None:
    prepare_write(table)
    store_number(slot, "", value)


@shared
def renew_version(table: int) -> int:
    """Give the dict a version that none has had. 0 if it has a watcher, whom only CPython may call."""
    tag, version = word(table + layout.DICT_TAG, "table"), context.get(offsets.NEXT_VERSION)
    if tag & layout.DICT_WATCHER_BITS:
        return 0
    context.put(offsets.NEXT_VERSION, version + layout.DICT_VERSION_STEP)
    set_word(table + layout.DICT_TAG, version | tag & (layout.DICT_VERSION_STEP - 1), "table")
    return 1


def may_write(table: int) -> bool:
    """Announce a write to the dict. One new version serves for all writes until somebody else has had a look."""
    tag = word(table + layout.DICT_TAG, "table")
    if not layout.DICT_HAS_VERSION:
        return tag & layout.DICT_WATCHER_BITS == 0
    return not unlikely(tag < context.get(offsets.FIRST_UNSEEN_VERSION)) or renew_version(table) != 0


def require_no_namespace(table: int) -> None:
    """Exit if the dict is a namespace about which the region has assumed things, since a write would get past those."""
    for namespace in ask("namespaces"):
        require(table != namespace)


def prepare_write(table: int) -> None:
    """What comes before any change to a dict, whether we make it or CPython does."""
    require_no_namespace(table)
    require(may_write(table))


def _is_collected(value: int) -> bool:
    return word(type_of(value) + layout.TYPE_FLAGS) & layout.COLLECTED_FLAG != 0


def _bump(place: int, amount: int) -> None:
    set_word(place, word(place, "table") + amount, "table")


def track_for(table: int, value: int) -> None:
    """Show the dict to the collector if the value needs that.

    Some releases hide a dict from the collector until it holds a container.
    """
    if layout.DICTS_TRACK_LAZILY and not word(table + layout.GC_NEXT, "") and _is_collected(value):
        c.PyObject_GC_Track(table)


@shared
def insert_entry(table: int, key: int, value: int) -> int:
    """Add a key that is known to be absent. CPython does it if the table must grow or change its sort."""
    keys = probing.keys_of(table)
    index, all_strings = word(keys + layout.KEYS_COUNT, "table"), probing.has_only_strings(keys)
    is_unseen = layout.DICTS_TRACK_LAZILY and not word(table + layout.GC_NEXT, "")
    if (
        word(keys + layout.KEYS_USABLE, "table") <= 0
        or (all_strings and not has_type(key, str))
        or (is_unseen and _is_collected(key) | _is_collected(value))
        or load("u8", keys + layout.KEYS_LOG_SIZE, "table") >= 32
    ):
        return to_word(c.PyDict_SetItem(table, key, value) == 0)
    code, place = plain.hash_of(key), probing.key_place(keys, index)
    probing.enter_index(keys, code, index)
    if not all_strings:
        set_word(place - 8, code, "table")
    set_word(place, incref(key), "table")
    set_word(place + 8, incref(value), "")
    store("u32", keys + layout.KEYS_VERSION, 0, "table")
    _bump(keys + layout.KEYS_COUNT, 1)
    _bump(keys + layout.KEYS_USABLE, -1)
    _bump(table + layout.SIZE, 1)
    return 1


def dict_insert(table: Object, key: Object, value: Object) -> None:
    prepare_write(table)
    require(insert_entry(table, key, value))


def dict_replace(table: Object, slot: int, value: Object) -> int:
    prepare_write(table)
    if not ask("operand_is_leaf", 2):
        track_for(table, value)
    old = word(slot, "")
    set_word(slot, incref(value), "")
    return old


def dict_set(table: Object, key: Operand, value: Object) -> int:
    slot = dict_probe(table, key)
    if slot:
        return dict_replace(table, slot, value)
    prepare_write(table)
    boxed = own(key)
    done = insert_entry(table, boxed, value)
    decref_harmless(boxed)
    require(done)
    return incref(address(None))


def dict_pop(table: Object, key: Object) -> int:
    prepare_write(table)
    slot = dict_slot(table, key)
    require(slot > 0)
    value, stored = incref(word(slot, "")), incref(word(slot - 8, "table"))
    c.PyDict_DelItem(table, key)
    drop(stored)
    return value


def set_contains(members: Object, *key: Operand) -> bool:
    return _find(members, key, set_slot, set_slot_of_number, set_slot_of_parts) != 0


@shared
def add_member(members: int, key: int, code: int) -> int:
    """Add a key to a set. CPython does it if the table must grow, or has gaps that it might use."""
    place = probing.probe_set_for_place(members, code, plain.equal, key)
    if place >= -1:
        return to_word(place > 0)
    size = probing.set_size(members) + 1
    if word(members + layout.SET_FILL, "table") >= size or 5 * size >= 3 * word(members + layout.SET_MASK, "table"):
        return to_word(_with_hash(c.PySet_Add, code, members, key))
    set_word(-place, incref(key), "table")
    set_word(8 - place, code, "table")
    set_word(members + layout.SET_FILL, size, "table")
    set_word(members + layout.SET_USED, size, "table")
    return 1


def set_add(members: Object, key: Object) -> None:
    require(add_member(members, key, plain.hash_of(key)))


def set_discard(members: Object, key: Object) -> None:
    slot = sure(set_slot(members, key))
    if slot:
        stored = incref(word(slot, "table"))
        c.PySet_Discard(members, key)
        drop(stored)


def table_clear(table: Object, k: type) -> None:
    if k is not set:
        require(not probing.is_split(table))
        prepare_write(table)
    contents = c.PySequence_List(table) if k is set else c.PyDict_Items(table)  # so that they are released by our rules
    require(contents)
    c.PyList_Reverse(contents)
    c.PySet_Clear(table) if k is set else c.PyDict_Clear(table)
    drop(contents)


def _differs(stored: int, other: int) -> int:
    return to_word(stored != other)


@shared
def slot_of_hash(table: int, code: int, other: int, is_set: int) -> int:
    """Where a stored key stands that has this hash, and is not `other`."""
    if is_set:
        return probe_set(table, code, _differs, other)
    slot = probe_dict(table, code, _differs, other)
    return slot - 8 if slot > 0 else slot


def hashed_key(table: Object, code: int, k: type) -> Object:
    slot = slot_of_hash(table, code, 0, k is set)
    if not slot:
        return 0
    require(slot > 0 and not slot_of_hash(table, code, word(slot, "table"), k is set))
    return word(slot, "table")


@shared
def place_of_key(table: int, code: int, key: int, is_set: int) -> int:
    if is_set:
        return probe_set(table, code, plain.equal, key)
    slot = probe_dict(table, code, plain.equal, key)
    return slot - 8 if slot > 0 else slot


def hashed_equal(table: Object, code: int, key: Object, k: type) -> Object:
    place = sure(place_of_key(table, code, key, k is set))
    return word(place, "table") if place else 0


def hashed_value(table: Object, code: int, key: Object) -> Object:
    return word(place_of_key(table, code, key, False) + 8, "")


@shared
def known_hash(key: int) -> int:
    return context.get(offsets.KNOWN_HASH)


def _with_hash(function: Any, code: int, table: int, key: int, *rest: int) -> bool:
    """Call a function of the C API on a key whose hash is known.

    CPython has no public way to take a hash, so the key's class gives the known one for the length of the call.
    """
    slot = type_of(key) + layout.TYPE_HASH
    usual = word(slot, "")
    context.put(offsets.KNOWN_HASH, code)
    set_word(slot, entry_of(known_hash), "")
    status = function(table, key, *rest)
    set_word(slot, usual, "")
    return status >= 0


def hashed_set(table: Object, code: int, key: Object, value: Object) -> int:
    prepare_write(table)
    slot = place_of_key(table, code, key, False)
    old = incref(word(slot + 8, "") if slot else address(None))
    require(_with_hash(c.PyDict_SetItem, code, table, key, value))
    return old


def hashed_add(members: Object, code: int, key: Object) -> None:
    require(add_member(members, key, code))


def hashed_pop(table: Object, code: int, key: Object, k: type) -> int:
    if k is not set:
        prepare_write(table)
    value = incref(address(None) if k is set else hashed_value(table, code, key))
    require(_with_hash(c.PySet_Discard if k is set else c.PyDict_DelItem, code, table, incref(key)))
    drop(key)
    return value
