"""Fields, cells, globals and calls of C functions."""

from typing import Any

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import probing, tables
from pijit.codegen.native.lowering.references import (
    count_of,
    fresh_values,
    incref,
    take_from_shelf,
    type_of,
)
from pijit.codegen.native.lowering.values import own, store_number, to_mixed
from pijit.codegen.native.primitives import (
    Object,
    Operand,
    Stolen,
    address,
    ask,
    c,
    call_at,
    load,
    require,
    set_word,
    store,
    unlikely,
    word,
)
from pijit.cpython import layout, memory
from pijit.graph.attributes import Field, Part
from pijit.graph.kinds import Kind, Rep

_STYLE = layout.VALUES_STYLE
_NO_ARGUMENTS = ()


@shared
def values_in_dict(instance: int) -> int:
    """Once `__dict__` has been asked for, the values belong to it, until it gets keys of its own."""
    table = word(instance + layout.MANAGED_DICT, "table")
    if table and word(table + layout.DICT_KEYS, "table") == word(type_of(instance) + layout.TYPE_SHARED_KEYS):
        return word(table + layout.DICT_VALUES, "table")
    return 0


def instance_values(instance: Object, k: bool) -> int:
    """Give the address of an instance's fields.

    Unless `k` allows for one, exit if it has a dict, which would have to hear of each write.
    """
    if _STYLE == "embedded":
        values = instance + ask("instance_size") + layout.VALUES_ITEMS
        require(load("u8", values + layout.VALUES_VALID))
        require(k or not word(instance + layout.MANAGED_DICT, "table"))
        return values
    found = word(instance + layout.VALUES_WORD)
    inline = found & 1 if _STYLE == "tagged" else found
    if not k:
        require(inline)
    elif not inline:
        found = values_in_dict(instance)
        require(found)
        return found
    return found + (_STYLE == "tagged")


def field_find(holder: int, k: Field) -> Object:
    return word(holder + k.offset, "field")


def field_get(holder: int, k: Field) -> Object:
    value = field_find(holder, k)
    require(value)
    return value


def _note_new_field(values: int, offset: int, known_size: int | None = None) -> None:
    size_at = values + layout.VALUES_SIZE
    size = load("u8", size_at, "table") if known_size is None else known_size
    order_at = values + 8 * load("u8", size_at - 1, "table") + size if _STYLE == "embedded" else size_at - size - 1
    store("u8", order_at, offset >> 3, "table")
    store("u8", size_at, size + 1, "table")


@shared
def add_field(instance: int, values: int, offset: int) -> int:
    """Give a new inline field its place in the instance's own order, and None as its value; 0 if a dict has to know."""
    has_dict = word(instance + layout.MANAGED_DICT, "table")
    if not has_dict & 1 if _STYLE == "tagged" else has_dict:
        return 0
    _note_new_field(values, offset)
    set_word(values + offset, incref(address(None)), "field")
    return 1


def _make_present(holder: int, k: Field, may_be_new: bool) -> None:
    """Add the field if it is empty, or exit. Until a site has met an empty field, it does not expect one."""
    if not may_be_new:
        require(field_find(holder, k))
    elif unlikely(not field_find(holder, k)):
        if k.inline:
            require(add_field(ask("owner_of_values"), holder, k.offset))
        else:
            set_word(holder + k.offset, incref(address(None)), "field")


def may_write_own_dict(instance: int) -> bool:
    table = _own_dict(instance)
    return not table or tables.may_write(table)


def field_set(holder: int, value: Stolen, k: Field) -> int:
    if ask("may_have_dict"):
        require(may_write_own_dict(ask("owner_of_values")))
    _make_present(holder, k, ask("may_add_field"))
    if layout.DICTS_TRACK_LAZILY and ask("may_have_dict") and not ask("operand_is_leaf", 1):
        track_dict(ask("owner_of_values"))
    old = field_find(holder, k)
    set_word(holder + k.offset, value, "field")
    return old


@shared
def track_dict(instance: int) -> None:
    """A dict that held only numbers is unknown to the collector, and must become known when it holds more."""
    table = word(instance + layout.MANAGED_DICT, "table")
    if table and not table & 1 and not word(table + layout.GC_NEXT, "table"):
        c.PyObject_GC_Track(table)


def field_set_number(holder: int, value: Operand, k: Field) -> None:
    if ask("may_have_dict"):
        require(may_write_own_dict(ask("owner_of_values")))
    if ask("may_add_field") and unlikely(not field_find(holder, k)):
        if value.kind.rep in (Rep.REAL, Rep.MIXED):  # no exit once the field is there
            require(to_mixed(value.kind, value.value)[2] == to_mixed(value.kind, value.value)[2])
        _make_present(holder, k, True)
    require(field_find(holder, k))
    store_number(holder + k.offset, "field", value)


@shared
def empty_instance(cls: int) -> int:
    used = take_from_shelf(cls)
    return used if used else call_at("i64", word(address(object) + layout.TYPE_NEW), cls, address(_NO_ARGUMENTS), 0)


def instance_new(k: tuple[Kind, tuple[Field, ...]], *values: Stolen) -> int:
    kind, fields = k
    instance = empty_instance(address(kind.cls))
    require(instance)
    inline = fresh_values(instance) if memory.shared_keys(kind.cls) else 0
    count = 0
    for field, value in zip(fields, values):
        set_word((inline if field.inline else instance) + field.offset, value, "field")
        if field.inline:
            _note_new_field(inline, field.offset, count)
            count += 1
    return instance


def _own_dict(instance: int) -> int:
    """The dict of an instance, if it has been made."""
    table = word(instance + layout.MANAGED_DICT, "table")
    return 0 if table & 1 else table


def instance_dict(instance: Object) -> Object:
    return _own_dict(instance)


@shared
def field_slot(instance: int, name: int) -> int:
    """Wherever the instance keeps the field; 0 or less if it has none, or if only CPython can tell."""
    table, keys = _own_dict(instance), word(type_of(instance) + layout.TYPE_SHARED_KEYS)
    if table and not word(table + layout.DICT_VALUES, "table"):
        return tables.dict_slot(table, name)
    if not word(type_of(instance) + layout.TYPE_FLAGS) & layout.HAS_VALUES_FLAG or (
        table and word(table + layout.DICT_KEYS, "table") != keys
    ):
        return 0
    values = word(table + layout.DICT_VALUES, "table") + layout.VALUES_ITEMS if table else fresh_values(instance)
    entries, index = probing.first_entry(keys), 0
    while values > 1 and index != word(keys + layout.KEYS_COUNT, "table"):
        if word(entries + 16 * index, "table") == name:
            return values + 8 * index
        index += 1
    return 0


def instance_entry(instance: Object, name: Object, k: int) -> int:
    table = _own_dict(instance)
    if table and not word(table + layout.DICT_VALUES, "table"):
        tables.require_no_namespace(table)
        keys = word(table + layout.DICT_KEYS, "table")
        entry = probing.first_entry(keys) + 16 * k
        plausible = (load("u8", keys + layout.KEYS_KIND, "table") != 0) & (k < word(keys + layout.KEYS_COUNT, "table"))
        if not unlikely(not (plausible and word(entry, "table") == name)):
            return entry + 8
    slot = field_slot(instance, name)
    require(slot > 0)
    return slot


def unshadowed_guard(instance: Object, method: Operand, name: Object) -> None:
    table = _own_dict(instance)
    require(
        not table
        or (
            tables.dict_slot(table, name) == 0
            if not word(table + layout.DICT_VALUES, "table")
            else not c.PyDict_GetItem(table, name)
        )
    )


def attribute_set(instance: Object, name: Object, value: Object) -> int:
    table = _own_dict(instance)
    tables.require_no_namespace(table)
    require(may_write_own_dict(instance))
    keys = word(type_of(instance) + layout.TYPE_SHARED_KEYS)
    if keys and not (table and not word(table + layout.DICT_VALUES, "table")):  # its values must not have to move
        require(word(keys + layout.KEYS_USABLE, "table") > 0 or field_slot(instance, name) > 0)
    old = c.PyObject_GenericGetAttr(instance, name)
    if not old:
        c.PyErr_Clear()
        old = incref(address(None))
    require(c.PyObject_GenericSetAttr(instance, name, value) == 0)
    return old


def attribute_delete(instance: Object, name: Object) -> None:
    if word(type_of(instance) + layout.TYPE_FLAGS) & layout.MANAGED_DICT_FLAG:
        tables.require_no_namespace(_own_dict(instance))
        require(may_write_own_dict(instance))
    require(c.PyObject_GenericSetAttr(instance, name, 0) == 0)


def part_get(owner: Object, k: Part) -> Object:
    return word(owner + k.offset) & ~1 if layout.TAGGED_SLOTS else word(owner + k.offset)  # it may be a frame's slot


def part_word(owner: Object, k: Part) -> int:
    return load("i64" if k.size == 8 else "i32", owner + k.offset, "table")


def part_increment(owner: Object, k: Part) -> None:
    set_word(owner + k.offset, word(owner + k.offset, "table") + 1, "table")


def descriptor_get(owner: Object, k: object) -> int:
    value = call_at("i64", word(type_of(address(k)) + layout.TYPE_DESCRIPTOR_GET), address(k), owner, 0)
    require(value)
    return value


def object_id(value: Object, k: object) -> int:
    return value


def memo_recall(memo: Object, link: Object) -> int:
    older, newer = word(link + layout.LINK_OLDER, "table"), word(link + layout.LINK_NEWER, "table")
    set_word(older + layout.LINK_NEWER, newer, "table")
    set_word(newer + layout.LINK_OLDER, older, "table")
    newest = word(memo + layout.LINK_OLDER, "table")
    set_word(newest + layout.LINK_NEWER, link, "table")
    set_word(memo + layout.LINK_OLDER, link, "table")
    set_word(link + layout.LINK_OLDER, newest, "table")
    set_word(link + layout.LINK_NEWER, memo, "table")
    set_word(memo + layout.MEMO_HITS, word(memo + layout.MEMO_HITS, "table") + 1, "table")
    return incref(word(link + layout.LINK_RESULT, "table"))


def _replace(slot: int, value: int) -> int:
    old = word(slot, "field")
    set_word(slot, value, "field")
    return old if old else incref(address(None))


def cell_get(cell: Object) -> Object:
    value = word(cell + layout.CELL_VALUE, "field")
    require(value)
    return value


def cell_set(cell: Object, value: Stolen) -> int:
    return _replace(cell + layout.CELL_VALUE, value)


def cell_set_number(cell: Object, value: Operand) -> None:
    if unlikely(not word(cell + layout.CELL_VALUE, "field")):
        set_word(cell + layout.CELL_VALUE, own(value), "field")
    else:
        store_number(cell + layout.CELL_VALUE, "field", value)


def global_get(k: Any) -> Object:
    return word(ask("slot_of", k), "field")


def global_set(value: Stolen, k: Any) -> int:
    require(tables.may_write(address(k.owner)))
    return _replace(ask("slot_of", k), value)


def global_set_number(value: Operand, k: Any) -> None:
    require(tables.may_write(address(k.owner)))
    store_number(ask("slot_of", k), "field", value)


def frame_is_private() -> bool:
    holder = word(ask("frame_address") + layout.FRAME_OBJECT, "")
    return not holder or count_of(holder) == 1
