"""Dicts and sets. CPython does the work, once it is certain that comparing their keys would run no user code."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pijit.codegen.lifetimes import dies_quietly
from pijit.codegen.meanings.plain import compares_plainly, contents_of, equal, plain_hash, plain_is_key
from pijit.codegen.meanings.world import Declined, World, require
from pijit.cpython import hash_tables, layout, memory
from pijit.cpython.frames import NULL
from pijit.cpython.originals import collections

OrderedDict = collections.OrderedDict


class ValueAddress(NamedTuple):
    """The address of a value in a dict. None stands for the null address."""

    table: dict[Any, Any]
    key: object


def _is_dict(table: object) -> bool:
    return memory.inherits(type(table), dict)


def _with_hash(table: object, code: int) -> list[object]:
    found = (hash_tables.dict_keys_with_hash if _is_dict(table) else hash_tables.members_with_hash)(table, code)
    if found is None:
        raise Declined
    return found


def hashed_equal(table: object, code: int, key: object) -> Any:
    """Find the stored key that equals this one, or NULL."""
    for stored in _with_hash(table, code):
        if equal(stored, key):
            return stored
    return NULL


def _stored_key(table: object, *parts: object) -> Any:
    """Find the stored key that equals the one part, or the tuple of several."""
    key = parts[0] if len(parts) == 1 else parts
    return hashed_equal(table, plain_hash(key), key)


def dict_probe(table: dict[Any, Any], *parts: object) -> ValueAddress | None:
    require(not memory.field(table, layout.DICT_VALUES))  # an instance's, whose keys its class shares
    key = parts[0] if len(parts) == 1 else parts
    return None if _stored_key(table, key) is NULL else ValueAddress(table, key)


def dict_find(entry: ValueAddress | None) -> Any:
    return NULL if entry is None else dict.get(entry.table, entry.key, NULL)


def dict_find_name(table: dict[Any, Any], name: object) -> Any:
    require(type(name) is str and memory.BYTES[memory.field(table, layout.DICT_KEYS) + layout.KEYS_KIND])
    return dict.get(table, name, NULL)


def hashed_set(table: dict[Any, Any], code: int, key: object, value: object, *, world: World) -> Any:
    """Store a value. CPython asks the key for its hash again, but capture has made sure that nobody can tell."""
    world.require_unwatched(table)
    old = dict.get(table, key)
    dict.__setitem__(table, key, value)
    return old


def dict_set(table: dict[Any, Any], key: object, value: object, *, world: World) -> Any:
    dict_probe(table, key)
    return hashed_set(table, hash(key), key, value, world=world)


def dict_insert(table: dict[Any, Any], key: object, value: object, *, world: World) -> None:
    dict_set(table, key, value, world=world)


def dict_replace(table: dict[Any, Any], entry: ValueAddress, value: object, *, world: World) -> Any:
    return dict_set(table, entry.key, value, world=world)


def dict_set_number(table: dict[Any, Any], entry: ValueAddress, value: object, *, world: World) -> None:
    world.drop(dict_set(table, entry.key, value, world=world))


def dict_pop(table: dict[Any, Any], key: object, *, world: World) -> Any:
    world.require_unwatched(table)
    require(dict_probe(table, key))
    world.drop(_stored_key(table, key))
    return dict.pop(table, key)


def set_contains(members: object, *parts: object) -> bool:
    return _stored_key(members, *parts) is not NULL


def set_add(members: set[Any], key: object) -> None:
    _stored_key(members, key)
    set.add(members, key)


def set_discard(members: set[Any], key: object, *, world: World) -> None:
    world.drop(_stored_key(members, key))
    set.discard(members, key)


def table_clear(table: Any, *, k: Any, world: World) -> None:
    world.require_unwatched(table)
    world.drop(*(table if k is set else [part for pair in dict.items(table) for part in pair]))
    k.clear(table)


def hashed_key(table: object, code: int) -> Any:
    found = _with_hash(table, code)
    require(len(found) <= 1)
    return found[0] if found else NULL


def hashed_value(table: dict[Any, Any], code: int, key: object) -> Any:
    return dict.get(table, key)


def hashed_add(members: set[Any], code: int, key: object) -> None:
    set.add(members, key)


def hashed_pop(table: Any, code: int, key: object, *, k: type, world: World) -> Any:
    world.require_unwatched(table)
    world.drop(key)
    return set.discard(table, key) if k is set else dict.pop(table, key)


# All of a table.


def _require_keys(keys: Iterable[object]) -> None:
    require(all(map(plain_is_key, keys)))


def _require_stored_keys(*tables: Any) -> None:
    """Decline unless the keys compare plainly. CPython takes their hashes from the table."""
    for table in tables:
        require(all(map(compares_plainly, [*dict.keys(table)] if _is_dict(table) else contents_of(table))))


def keys_guard(source: object, *, k: type) -> None:
    if k in (dict, set):
        _require_stored_keys(source)
    else:
        _require_keys(contents_of(source))


def keys_new_set(*keys: object) -> set[object]:
    _require_keys(keys)
    return set(keys)


def keys_new_dict(*parts: object) -> dict[object, object]:
    _require_keys(parts[::2])
    return dict(zip(parts[::2], parts[1::2]))


def dict_like(template: dict[str, None], *values: object) -> dict[str, object]:
    return dict(zip(template, values))


def set_combine(a: object, b: object, *, k: tuple[str, Any]) -> Any:
    _require_stored_keys(a, b)
    return k[1](a, b)


def set_change(a: object, b: object, *, k: tuple[str, Any], world: World) -> Any:
    old = contents_of(a)
    result = set_combine(a, b, k=k)
    world.drop(*old)
    return result


def set_sift(members: object, sequence: object, *, k: Any) -> Any:
    _require_stored_keys(members)
    _require_keys(contents_of(sequence))
    return k(members, sequence)


def set_disjoint(a: Any, b: Any) -> bool:
    _require_stored_keys(a, b)
    return bool((set if memory.inherits(type(a), set) else frozenset).isdisjoint(a, b))


def dict_merge(table: dict[Any, Any], source: dict[Any, Any], *, world: World) -> None:
    world.require_unwatched(table)
    _require_stored_keys(source)
    _require_keys(dict.keys(source))
    require(dies_quietly(*[id(dict_find(dict_probe(table, key))) for key in [*dict.keys(source)]]))
    dict.update(table, source)


def dict_union(a: dict[Any, Any], b: dict[Any, Any]) -> dict[Any, Any]:
    _require_stored_keys(a, b)
    return a | b


def dict_value_at(table: dict[Any, Any], key: object, *, k: int) -> object:
    stored, value = [*table.items()][k]
    require(stored is key)
    return value


def dict_pop_last(table: dict[Any, Any], *, world: World) -> tuple[object, object]:
    world.require_unwatched(table)
    return dict.popitem(table)


def values_contain(view: Iterable[object], value: object) -> bool:
    return any(equal(item, value) for item in [*view])


# `OrderedDict`, which looks up all its keys again whenever its dict has grown.


def _require_in_step(table: Any) -> None:
    keys = memory.field(table, layout.DICT_KEYS)
    has_room = memory.word(keys + layout.KEYS_USABLE) > 0 and not memory.BYTES[keys + layout.KEYS_KIND]
    if not (has_room and memory.field(table, layout.ORDERED_KEYS) == keys):
        _require_stored_keys(table)


def ordered_set(table: Any, key: object, value: object, *, world: World) -> Any:
    world.require_unwatched(table)
    old = dict_find(dict_probe(table, key))
    if old is NULL:
        _require_in_step(table)
    OrderedDict.__setitem__(table, key, value)
    return old


def ordered_pop(table: Any, key: object, *, world: World) -> Any:
    world.require_unwatched(table)
    value = dict_find(dict_probe(table, key))
    require(value is not NULL)
    world.drop(_stored_key(table, key))
    OrderedDict.__delitem__(table, key)
    return value


def ordered_end(table: Any, *, k: bool) -> Any:
    node = memory.field(table, layout.ORDERED_LAST if k else layout.ORDERED_FIRST)
    require(node)
    return memory.object_at(memory.word(node + layout.NODE_KEY))


def ordered_move(table: Any, key: object, *, k: bool) -> None:
    require(dict_probe(table, key))
    OrderedDict.move_to_end(table, key, k)
