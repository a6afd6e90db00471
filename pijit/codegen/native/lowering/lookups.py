"""Questions to objects of any class, as in `cpython/lookups.py`. An answer of -1 means that user code might run.

What a class has under a name is cached for the whole process, by the class's version and the name's hash. A lookup
gives a borrowed object, with its `Answer` in the low bits.
"""

from types import FunctionType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType

from pijit.codegen.native import symbols
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import objects, plain, probing, tables
from pijit.codegen.native.lowering.references import decref_harmless, fresh_values, has_type, incref, type_of
from pijit.codegen.native.primitives import (
    Object,
    Stolen,
    address,
    below,
    c,
    load,
    memory_of,
    require,
    select,
    set_word,
    to_word,
    unlikely,
    word,
)
from pijit.cpython import layout, lookups
from pijit.cpython.lookups import Answer

_UNSURE, _VALUE, _ABSENT, _FUNCTION, _C_METHOD, _PROPERTY = map(int, Answer)
_ANSWER_BITS, _IS_NEW_FIELD = 7, 1
# How an entry is used. Up to _METHOD, an instance's own value comes first.
_MISSING, _PLAIN, _METHOD, _SLOT, _ITEM, _CLASS, _GETTER, _OF_CLASS, _UNKNOWN = range(9)
# An entry. It owns NAME. FOUND is what the class has, and RESULT the lookup's if the instance has nothing. PLACE is the
# offset of a slot, an item or an inline field; for the last it is -1 as long as the class shares only NAMES names.
_VERSION, _NAME, _USE, _FOUND, _RESULT, _PLACE, _NAMES, _IS_SETTABLE, _ENTRY_BYTES = range(0, 72, 8)
_ENTRIES, _LONGEST_NAME = 2048, 100
_CACHE = symbols.zeros("lookups", _ENTRIES * _ENTRY_BYTES // 8)
_GENERIC, _HOOKED, _OF_TYPE = range(0, 24, 8)
_TRUTH_SLOTS = (
    (layout.TYPE_NUMBER_METHODS, layout.NUMBER_BOOL),
    (layout.TYPE_MAPPING_METHODS, layout.METHODS_LENGTH),
    (layout.TYPE_SEQUENCE_METHODS, layout.METHODS_LENGTH),
)


def _get(place: int) -> int:
    return word(place, "")


def _flags(cls: int) -> int:
    return _get(cls + layout.TYPE_FLAGS)


def _looks_up_as(cls: int, way: int) -> bool:
    return _get(cls + layout.TYPE_GETATTR) == word(memory_of(symbols.GETATTRS) + way)


def _shared_keys(cls: int) -> int:
    """A class without inline fields may still share keys among the dicts of its instances."""
    wanted = layout.HEAP_TYPE_FLAG | layout.MANAGED_DICT_FLAG
    return _get(cls + layout.TYPE_SHARED_KEYS) if _flags(cls) & wanted == wanted else 0


def _is_plain(value: int) -> bool:
    """A descriptor's class can change while that of its owner stays the same, so this is never cached."""
    return _get(type_of(value) + layout.TYPE_DESCRIPTOR_GET) == 0


def _slot_offset(cls: int, found: int) -> int:
    definition = _get(found + layout.MEMBER_DEFINITION)
    is_plain = load("i32", definition + layout.MEMBER_TYPE) == layout.MEMBER_IS_OBJECT
    if not is_plain or load("i32", definition + layout.MEMBER_FLAGS):
        return 0
    fits = c.PyType_IsSubtype(cls, _get(found + layout.DESCRIPTOR_CLASS))
    return _get(definition + layout.MEMBER_OFFSET) if fits else 0


def _use_of(cls: int, found: int, missing: int) -> tuple[int, int, int]:
    """Give an entry's USE, RESULT and PLACE."""
    if _looks_up_as(cls, _OF_TYPE):
        return _OF_CLASS, 0, 0
    is_hooked = _looks_up_as(cls, _HOOKED) and (
        c._PyType_Lookup(cls, address("__getattribute__")) == address(lookups.USUAL_LOOKUP)
    )
    if not (is_hooked | _looks_up_as(cls, _GENERIC)):
        return _UNKNOWN, 0, 0
    if not found:
        return _MISSING, missing, -1
    if has_type(found, FunctionType):
        return _METHOD, found | _FUNCTION, -1
    if has_type(found, MethodDescriptorType) | has_type(found, WrapperDescriptorType):
        return _METHOD, found | _C_METHOD, -1
    if found == address(lookups.CLASS_OF):
        return _CLASS, 0, 0
    if has_type(found, property) & (missing == _ABSENT):
        return _GETTER, 0, 0
    if has_type(found, lookups.TUPLE_GETTER) and c.PyType_IsSubtype(cls, address(tuple)):
        return _ITEM, 0, _get(found + layout.TUPLE_GETTER_INDEX)
    offset = _slot_offset(cls, found) if has_type(found, MemberDescriptorType) else 0
    return select(offset, _SLOT, _PLAIN), select(offset, missing, found | _VALUE), select(offset, offset, -1)


@shared
def find_shared_name(entry: int, keys: int) -> None:
    index, count, name = 0, _get(keys + layout.KEYS_COUNT), _get(entry + _NAME)
    set_word(entry + _NAMES, count, "")
    while index != count:
        if plain.str_equal(_get(probing.key_place(keys, index)), name):
            set_word(entry + _PLACE, 8 * index, "")
        index += 1


def _version_of(cls: int) -> int:
    return load("u32", cls + layout.TYPE_VERSION, "")


def _place_in_cache(cls: int, name: int) -> int:
    return memory_of(_CACHE) + _ENTRY_BYTES * ((_version_of(cls) ^ _get(name + layout.STR_HASH)) & (_ENTRIES - 1))


@shared
def fill_entry(cls: int, name: int) -> int:
    """Give the entry for a name that may not be the very string that the cache has."""
    plain.hash_of(name)
    entry = _place_in_cache(cls, name)
    if _version_of(cls) and _get(entry + _VERSION) == _version_of(cls) and plain.str_equal(_get(entry + _NAME), name):
        return entry
    found = c._PyType_Lookup(cls, name)  # this gives the class a version, if it can have one
    use, result, place = _use_of(cls, found, select(_looks_up_as(cls, _GENERIC), _ABSENT, _UNSURE))
    is_settable = _get(cls + layout.TYPE_SETATTR) == _get(address(object) + layout.TYPE_SETATTR)
    if use == _SLOT:
        is_settable &= _flags(_get(found + layout.DESCRIPTOR_CLASS)) & layout.IMMUTABLE_TYPE_FLAG == 0
    else:
        is_settable &= (use <= _PLAIN) & (_flags(cls) & layout.MANAGED_DICT_FLAG != 0)
    entry, version = _place_in_cache(cls, name), select(_version_of(cls), _version_of(cls), -1)
    old, parts = _get(entry + _NAME), (version, incref(name), use, found, result, place, 0, to_word(is_settable))
    for index, part in enumerate(parts):
        set_word(entry + 8 * index, part, "")
    if old:
        decref_harmless(old)
    return entry


def _entry(cls: int, name: int) -> int:
    entry = _place_in_cache(cls, name)
    if unlikely((_get(entry + _NAME) != name) | (_get(entry + _VERSION) != _version_of(cls))):
        return fill_entry(cls, name)
    return entry


def _is_name(name: int) -> bool:
    return has_type(name, str) and word(name + layout.SIZE, "") <= _LONGEST_NAME


def _managed_dict(owner: int) -> int:
    table = _get(owner + layout.MANAGED_DICT)
    return select(table & 1, 0, table)


def _inline_values(owner: int) -> int:
    """Find the fields of an instance that has shared keys and no dict; 0 if it has none."""
    values = fresh_values(owner)
    if layout.VALUES_STYLE == "embedded":
        return select(load("u8", values + layout.VALUES_VALID, ""), values, 0)
    return select(values > 1, values, 0)


def _own_place(owner: int, entry: int) -> int:
    """Find where the instance would keep the field: 0 if nowhere, and -1 if only CPython can tell."""
    cls = type_of(owner)
    keys, offset = _shared_keys(cls), _get(cls + layout.TYPE_DICT_OFFSET)
    if _flags(cls) & layout.MANAGED_DICT_FLAG:
        table = _managed_dict(owner)
    elif offset < 0:
        return -1
    else:
        table = _get(owner + offset) if offset else 0
    if not table:
        values = _inline_values(owner) if keys and _flags(cls) & layout.HAS_VALUES_FLAG else 0
    elif not probing.is_split(table):
        return tables.dict_slot(table, _get(entry + _NAME))
    elif probing.keys_of(table) != keys:
        return -1
    else:
        values = _get(table + layout.DICT_VALUES) + layout.VALUES_ITEMS
    if not values:
        return 0
    if _get(entry + _PLACE) < 0 and unlikely(_get(entry + _NAMES) != _get(keys + layout.KEYS_COUNT)):
        find_shared_name(entry, keys)
    return select(_get(entry + _PLACE) < 0, 0, values + _get(entry + _PLACE))


def _in_class(owner: int, name: int, on_meta: int) -> int:
    if on_meta == address(lookups.NAME_OF) and _flags(owner) & layout.HEAP_TYPE_FLAG:
        return _get(owner + layout.TYPE_NAME_OBJECT) | _VALUE
    if on_meta:
        return select(on_meta == address(lookups.CLASS_OF), type_of(owner) | _VALUE, _UNSURE)
    found = _get(_entry(owner, name) + _FOUND)
    if not found:
        return _ABSENT
    return select(has_type(found, FunctionType) | _is_plain(found), found | _VALUE, _UNSURE)


@shared
def find_attribute(owner: int, name: int) -> int:
    if unlikely(not _is_name(name)):
        return _UNSURE
    entry = _entry(type_of(owner), name)
    use, found, place = _get(entry + _USE), _get(entry + _FOUND), _get(entry + _PLACE)
    if use <= _METHOD:
        if use == _PLAIN and not _is_plain(found):
            return _UNSURE
        place = _own_place(owner, entry)
        if place > 0 and _get(place):
            return _get(place) | _VALUE
        return select(place < 0, _UNSURE, _get(entry + _RESULT))
    if use == _SLOT:
        return select(_get(owner + place), _get(owner + place) | _VALUE, _get(entry + _RESULT))
    if use == _GETTER:
        getter = _get(found + layout.PROPERTY_GETTER)
        return getter | _PROPERTY if getter and has_type(getter, FunctionType) else _UNSURE
    if use == _CLASS:
        return type_of(owner) | _VALUE
    if use == _ITEM and below(place, _get(owner + layout.SIZE)):
        return _get(owner + layout.TUPLE_ITEMS + 8 * place) | _VALUE
    return _in_class(owner, name, found) if use == _OF_CLASS else _UNSURE


def lookup_find(owner: Object, name: Object) -> int:
    return find_attribute(owner, name)


def lookup_is(found: int, k: int) -> bool:
    return found & _ANSWER_BITS == k


def lookup_value(found: int) -> Object:
    return found & ~_ANSWER_BITS


def lookup_guard(condition: bool) -> None:
    require(condition)


@shared
def find_place(owner: int, name: int) -> int:
    if unlikely(not _is_name(name)):
        return 0
    entry = _entry(type_of(owner), name)
    use, found = _get(entry + _USE), _get(entry + _FOUND)
    if not _get(entry + _IS_SETTABLE):
        return 0
    if use == _SLOT:
        return owner + _get(entry + _PLACE)
    if use == _PLAIN and (not _is_plain(found) or _get(type_of(found) + layout.TYPE_DESCRIPTOR_SET)):
        return 0
    place = _own_place(owner, entry)
    if place <= 0:
        return 0
    return place if _get(place) else select(_managed_dict(owner), 0, place | _IS_NEW_FIELD)


def lookup_place(owner: Object, name: Object) -> int:
    return find_place(owner, name)


def lookup_has_place(place: int) -> bool:
    return place != 0


def lookup_put(owner: Object, place: int, value: Stolen) -> int:
    table = _managed_dict(owner) if _flags(type_of(owner)) & layout.MANAGED_DICT_FLAG else 0
    if unlikely(table):
        tables.prepare_write(table)
        tables.track_for(table, value)
    if place & _IS_NEW_FIELD:
        place -= _IS_NEW_FIELD
        objects.add_field(owner, fresh_values(owner), place - fresh_values(owner))
    old = _get(place)
    set_word(place, value, "")
    return old if old else incref(address(None))


def _is_instance_of_class(value: int, wanted: int) -> int:
    cls, meta = type_of(value), type_of(wanted)
    if cls == wanted:
        return 1
    if meta != address(type):
        check = _get(_entry(meta, address("__instancecheck__")) + _FOUND)
        if not _flags(meta) & layout.METACLASS_FLAG or check != address(lookups.USUAL_INSTANCE_CHECK):
            return -1
    if c.PyType_IsSubtype(cls, wanted):
        return 1
    entry = _entry(cls, address("__class__"))  # failing that, CPython asks the object
    return select((_get(entry + _USE) != _UNKNOWN) & (_get(entry + _FOUND) == address(lookups.CLASS_OF)), 0, -1)


@shared
def is_instance_of(value: int, wanted: int) -> int:
    is_tuple = has_type(wanted, tuple)
    index, answer = 0, 0
    while (answer == 0) & (index != (word(wanted + layout.SIZE) if is_tuple else 1)):
        answer = _is_instance_of_class(value, word(wanted + layout.TUPLE_ITEMS + 8 * index, "") if is_tuple else wanted)
        index += 1
    return answer


def lookup_instance(value: Object, wanted: Object) -> int:
    return is_instance_of(value, wanted)


@shared
def truth_of(value: int) -> int:
    cls, has_hook = type_of(value), False
    for methods, offset in _TRUTH_SLOTS:
        has_hook |= _get(cls + methods) != 0 and _get(_get(cls + methods) + offset) != 0
    if not has_hook:
        return 1
    is_plain = False
    for each in lookups.PLAINLY_TRUTHFUL:
        is_plain |= cls == address(each)
    return c.PyObject_IsTrue(value) if is_plain else -1


def lookup_truth(value: Object) -> int:
    return truth_of(value)
