"""Finds the keys of a dict or a set that have a given hash, without comparing or hashing any.

Another thread may resize the table at any call or loop. So each pass first checks that the table has not moved, and
makes no call before its last read.
"""

from pijit.cpython import layout
from pijit.cpython.memory import BYTES, WORDS, object_at

_WORD = (1 << 64) - 1
_EMPTY = -1
_LINEAR_PROBES = 9
_INDEXES = {size: BYTES.cast(code) for size, code in ((1, "b"), (2, "h"), (4, "i"), (8, "q"))}  # type: ignore[call-overload]


def dict_keys_with_hash(table: object, code: int) -> list[object] | None:
    """List a dict's keys with this hash, as CPython would meet them. Give None if the table has changed meanwhile."""
    home = (id(table) + layout.DICT_KEYS) >> 3
    keys = WORDS[home]
    log_size, log_bytes = BYTES[keys + layout.KEYS_LOG_SIZE], BYTES[keys + layout.KEYS_LOG_INDEX_BYTES]
    has_only_strings, width = BYTES[keys + layout.KEYS_KIND], 1 << log_bytes - log_size
    indexes, first_index = _INDEXES[width], (keys + layout.KEYS_INDICES) // width
    entries, mask = (keys + layout.KEYS_INDICES + (1 << log_bytes)) >> 3, (1 << log_size) - 1
    position, perturb, found = code & mask, code & _WORD, dict[int, object]()
    while WORDS[home] == keys and BYTES[keys + layout.KEYS_LOG_SIZE] == log_size:
        index = indexes[first_index + position]
        if index == _EMPTY:
            return [*found.values()]
        if index >= 0:
            key = WORDS[entries + (2 * index if has_only_strings else 3 * index + 1)]
            if WORDS[(key + layout.STR_HASH) >> 3 if has_only_strings else entries + 3 * index] == code:
                found[key] = object_at(key)
        perturb >>= 5
        position = (5 * position + perturb + 1) & mask
    return None


def members_with_hash(members: object, code: int) -> list[object] | None:
    """List a set's members with this hash, in the same way."""
    home, mask_home = (id(members) + layout.SET_TABLE) >> 3, (id(members) + layout.SET_MASK) >> 3
    entries, mask = WORDS[home], WORDS[mask_home]
    position, perturb, step, found = code & mask, code & _WORD, 0, dict[int, object]()
    while WORDS[home] == entries and WORDS[mask_home] == mask:
        entry = (entries >> 3) + 2 * (position + step)
        if not WORDS[entry]:
            return [*found.values()]
        if WORDS[entry + 1] == code:
            key = WORDS[entry]
            found[key] = object_at(key)
        step += 1
        if step > _LINEAR_PROBES or position + _LINEAR_PROBES > mask:
            perturb >>= 5
            position, step = (5 * position + perturb + 1) & mask, 0
    return None
