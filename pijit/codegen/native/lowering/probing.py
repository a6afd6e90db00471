"""The hash tables inside dicts and sets. The probing is ours, so that it can stop before a key's `__eq__` would run.

A probe asks `matches(stored, *wanted)` of each key with the right hash: 1 ends it, 0 goes on, and -1 gives up.
"""

from typing import Any

from pijit.codegen.native.primitives import load, select, shift_down, store, word
from pijit.cpython import layout

_EMPTY = -1
_LINEAR_PROBES = 9


def first_entry(keys: int) -> int:
    return keys + layout.KEYS_INDICES + (1 << load("u8", keys + layout.KEYS_LOG_INDEX_BYTES, "table"))


def keys_of(table: int) -> int:
    return word(table + layout.DICT_KEYS, "table")


def is_split(table: int) -> bool:
    """Whether it shares its keys with the other instances of a class."""
    return word(table + layout.DICT_VALUES, "table") != 0


def has_only_strings(keys: int) -> bool:
    return load("u8", keys + layout.KEYS_KIND, "table") != 0


def key_place(keys: int, index: int) -> int:
    """Give the address of an entry's key.

    The value follows the key, and the hash comes before it unless all keys are strings.
    """
    return first_entry(keys) + select(has_only_strings(keys), 16 * index, 24 * index + 8)


def _index_at(keys: int, log_size: int, position: int) -> int:
    indices = keys + layout.KEYS_INDICES
    if log_size < 8:
        return load("i8", indices + position, "table")
    if log_size < 16:
        return load("i16", indices + 2 * position, "table")
    return load("i32", indices + 4 * position, "table") if log_size < 32 else word(indices + 8 * position, "table")


def probe_dict(table: int, code: int, matches: Any, *wanted: int) -> int:
    """The address of the key's value; 0 if it is absent; -1 if only CPython can tell."""
    if is_split(table) or code == -1:
        return -1
    keys = keys_of(table)
    log_size = load("u8", keys + layout.KEYS_LOG_SIZE, "table")
    mask = (1 << log_size) - 1
    position, perturb = code & mask, code
    while True:
        index = _index_at(keys, log_size, position)
        if index == _EMPTY:
            return 0
        if index >= 0:
            place = key_place(keys, index)
            stored = word(place, "table")
            if word(select(has_only_strings(keys), stored + layout.STR_HASH, place - 8), "table") == code:
                same = matches(stored, *wanted)
                if same:
                    return select(same > 0, place + 8, -1)
        perturb = shift_down(perturb, 5)
        position = (5 * position + perturb + 1) & mask


def enter_index(keys: int, code: int, index: int) -> None:
    """Name a new entry at the first free position, in a table of fewer than 2**32."""
    log_size = load("u8", keys + layout.KEYS_LOG_SIZE, "table")
    indices, mask = keys + layout.KEYS_INDICES, (1 << log_size) - 1
    position, perturb = code & mask, code
    while _index_at(keys, log_size, position) >= 0:
        perturb = shift_down(perturb, 5)
        position = (5 * position + perturb + 1) & mask
    if log_size < 8:
        store("i8", indices + position, index, "table")
    elif log_size < 16:
        store("i16", indices + 2 * position, index, "table")
    else:
        store("i32", indices + 4 * position, index, "table")


def probe_set_for_place(members: int, code: int, matches: Any, *wanted: int) -> int:
    """The address of the stored key; minus that of the empty entry that ends the search; or -1 as for a dict."""
    if code == -1:
        return -1
    mask = word(members + layout.SET_MASK, "table")
    position, perturb = code & mask, code
    while True:
        entry = word(members + layout.SET_TABLE, "table") + 16 * position
        last = entry + select(position + _LINEAR_PROBES <= mask, 16 * _LINEAR_PROBES, 0)
        while entry <= last:
            stored = word(entry, "table")
            if not stored:
                return -entry
            if word(entry + 8, "table") == code:
                same = matches(stored, *wanted)
                if same:
                    return select(same > 0, entry, -1)
            entry += 16
        perturb = shift_down(perturb, 5)
        position = (5 * position + perturb + 1) & mask


def probe_set(members: int, code: int, matches: Any, *wanted: int) -> int:
    """The address of the stored key; 0 or -1 as for a dict."""
    place = probe_set_for_place(members, code, matches, *wanted)
    return select(place < -1, 0, place)


def set_size(members: int) -> int:
    return word(members + layout.SET_USED, "table")


def dict_size(table: int) -> int:
    return word(table + layout.SIZE, "table")


def each_member(members: int, visit: Any, *rest: int) -> int:
    """Ask `visit(key, hash, *rest)` in the order of iteration. The first answer that is not 1 is the result."""
    entry = word(members + layout.SET_TABLE, "table")
    last = entry + 16 * word(members + layout.SET_MASK, "table")
    while entry <= last:
        key, code = word(entry, "table"), word(entry + 8, "table")
        if (key != 0) & (code != -1):
            answer = visit(key, code, *rest)
            if answer != 1:
                return answer
        entry += 16
    return 1


def each_entry(table: int, visit: Any, *rest: int) -> int:
    """The same for a dict that is not split, with `visit(key, hash, value, *rest)`."""
    keys, index = keys_of(table), 0
    while index != word(keys + layout.KEYS_COUNT, "table"):
        place = key_place(keys, index)
        key = word(place, "table")
        if key:
            code = word(select(has_only_strings(keys), key + layout.STR_HASH, place - 8), "table")
            answer = visit(key, code, word(place + 8, ""), *rest)
            if answer != 1:
                return answer
        index += 1
    return 1
