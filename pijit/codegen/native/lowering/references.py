"""Reference counts, and freeing objects without running user code."""

import types
from typing import Any

from pijit.arrays import classes
from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.language import seldom, shared
from pijit.codegen.native.lowering import array_shelf, context, piles
from pijit.codegen.native.primitives import (
    address,
    below,
    c,
    call_at,
    entry_of,
    load,
    memory_of,
    require,
    select,
    set_word,
    store,
    to_word,
    trailing_zeros,
    unlikely,
    word,
)
from pijit.cpython import layout, quiet_classes
from pijit.cpython.semantics import FRAMES_CLEAR_BACKWARDS

_COUNT = f"i{layout.REFCOUNT_BITS}"
LAST_TAG = 4095  # a mixed value's first word is an object only above this

_CLASS_SHELVES, _LONGEST_SHELVED_TUPLE, _SHELF_SHIFT = 8, 4, 8
_SHELF_WORDS = 1 << _SHELF_SHIFT - 3
_SHELF_COUNT = _CLASS_SHELVES + _LONGEST_SHELVED_TUPLE
_SHELVES = symbols.zeros("shelves", _SHELF_COUNT * _SHELF_WORDS)
_SHELVES_IN_USE = symbols.zeros("shelves_in_use", 1)  # a bit for each
_WAITING_VALUE = symbols.zeros("waiting", 1)


def _place_of(cls: int) -> int:
    return (cls >> symbols.QUIET_SHIFTS[0] ^ cls >> symbols.QUIET_SHIFTS[1]) & symbols.QUIET_PLACES - 1


def type_of(value: int) -> int:
    return word(value + layout.TYPE)


def has_type(value: int, cls: type) -> bool:
    return type_of(value) == address(cls)


def numpy_object(index: int) -> int:
    """The address of one of NumPy's classes or constants; 0 until the program has imported it."""
    return word(memory_of(symbols.NUMPY_CLASSES) + 8 * index, "state")


def count_of(value: int) -> int:
    return load(_COUNT, value, "count")


def set_count(value: int, count: int) -> None:
    store(_COUNT, value, count, "count")


def is_mortal(count: int) -> bool:
    return (count << 32) >= 0 if layout.HAS_IMMORTALS else True


def incref(value: int) -> int:
    count = count_of(value)
    set_count(value, count + to_word(is_mortal(count)))
    return value


def decref_shared(value: int) -> None:
    """Give up a reference that is known not to be the last."""
    count = count_of(value)
    set_count(value, count - to_word(is_mortal(count)))


def _deallocate(value: int) -> None:
    set_count(value, 0)
    c._Py_Dealloc(value)


@shared
def free(value: int) -> None:
    """Give up the last reference."""
    if not piles.keep_leaf(value):
        _deallocate(value)


def decref_harmless(value: int) -> None:
    """Give up a reference to something that holds the last reference to nothing but numbers and strings."""
    count = count_of(value)
    if unlikely(count == 1):
        free(value)
    else:
        set_count(value, count - to_word(is_mortal(count)))


def drop(value: int) -> bool:
    """Give up a reference. True if a finaliser is due, for which the region must leave."""
    count = count_of(value)
    if unlikely(count == 1):
        return release(value) != 0
    if unlikely(context.get(offsets.DOOMED)):
        return release_holder(value) != 0
    if is_mortal(count):
        set_count(value, count - 1)
    return False


def drop_or_exit(value: int) -> None:
    count = count_of(value)
    if unlikely(count == 1):
        require(release(value) == 0)
    else:
        set_count(value, count - to_word(is_mortal(count)))


def is_object(head: int) -> bool:
    return below(LAST_TAG, head)


def is_number_or_string(cls: int) -> bool:
    return (cls == address(float)) | (cls == address(int)) | (cls == address(str))


@seldom
def doom(value: int) -> None:
    """Hand a reference to the landing, which releases it in a real frame."""
    if not context.get(offsets.DOOMED):
        context.put(offsets.DOOMED, c.PyList_New(0))
    if context.get(offsets.DOOMED) and c.PyList_Append(context.get(offsets.DOOMED), value) == 0:
        decref_shared(value)


@shared
def keep_for_later(child: int, unused: int) -> int:
    """Take a reference to something that a dying object holds, so that it does not die with it."""
    cls = type_of(child)
    if is_number_or_string(cls) or word(cls + layout.TYPE_FLAGS) & (1 << 31) or not is_mortal(count_of(child)):
        return 0
    top, size = context.get(offsets.STACK_TOP), context.get(offsets.STACK_END)
    incref(child)
    if unlikely(top == size):
        grown = c.PyMem_RawRealloc(context.get(offsets.STACK), 2 * size + 4096)
        if not grown:
            doom(child)
            return 0
        context.put(offsets.STACK, grown)
        context.put(offsets.STACK_END, 2 * size + 4096)
    set_word(context.get(offsets.STACK) + top, child, "state")
    context.put(offsets.STACK_TOP, top + 8)
    return 0


@shared
def keep_key_first(child: int, unused: int) -> int:
    """A dict shows each value before its key, but releases the key first."""
    value = word(memory_of(_WAITING_VALUE), "state")
    set_word(memory_of(_WAITING_VALUE), select(value, 0, child), "state")
    if value:
        keep_for_later(child, 0)
        keep_for_later(value, 0)
    return 0


@shared
def count_if_dying(child: int, unused: int) -> int:
    """Stops a traversal at the second child that would die with its holder."""
    if is_number_or_string(type_of(child)) or count_of(child) != 1:
        return 0
    is_second = word(memory_of(_WAITING_VALUE), "state")
    set_word(memory_of(_WAITING_VALUE), 1, "state")
    return is_second


def _loses_several(value: int) -> bool:
    found = call_at("i32", word(type_of(value) + layout.TYPE_TRAVERSE), value, entry_of(count_if_dying), 0)
    set_word(memory_of(_WAITING_VALUE), 0, "state")
    return found != 0


def fresh_values(instance: int) -> int:
    """Where the fields stand, of an instance that has no dict."""
    if layout.VALUES_STYLE == "embedded":
        return instance + word(type_of(instance) + layout.TYPE_SIZE) + layout.VALUES_ITEMS
    return word(instance + layout.VALUES_WORD, "") + (layout.VALUES_STYLE == "tagged")


def _shelf_of(cls: int) -> int:
    """Emptied instances wait here to be used again, until the region ends: a count, then the objects."""
    return memory_of(_SHELVES) + 8 * _SHELF_WORDS * ((cls >> 4 ^ cls >> 9) & (_CLASS_SHELVES - 1))


def take_from_shelf(cls: int) -> int:
    shelf = _shelf_of(cls)
    count = word(shelf, "state")
    if count and type_of(word(shelf + 8 * count, "state")) == cls:
        set_word(shelf, count - 1, "state")
        return word(shelf + 8 * count, "state")
    return 0


def _shelf_of_tuples(size: int) -> int:
    return memory_of(_SHELVES) + 8 * _SHELF_WORDS * (_CLASS_SHELVES + size - 1)


def take_tuple_from_shelf(size: int) -> int:
    if not below(size - 1, _LONGEST_SHELVED_TUPLE):
        return 0
    shelf = _shelf_of_tuples(size)
    count = word(shelf, "state")
    if not count:
        return 0
    set_word(shelf, count - 1, "state")
    return word(shelf + 8 * count, "state")


def _shelve_tuple(items: int) -> bool:
    """Empty a short tuple, last item first as CPython does. Give up at an item that dies and may hold others."""
    size = word(items + layout.SIZE, "size")
    if not (below(size - 1, _LONGEST_SHELVED_TUPLE) and word(items + layout.GC_NEXT, "")):  # a new one is tracked
        return False
    shelf, slot = _shelf_of_tuples(size), items + layout.TUPLE_ITEMS + 8 * size
    count = word(shelf, "state") + 1
    if count == _SHELF_WORDS:
        return False
    while slot != items + layout.TUPLE_ITEMS:
        slot -= 8
        item = word(slot, "")
        if not item or (count_of(item) == 1 and not is_number_or_string(type_of(item))):
            return False
        set_word(slot, 0, "")
        if count_of(item) == 1:
            free(item)
        else:
            decref_shared(item)
    if layout.TUPLE_HASH:
        set_word(items + layout.TUPLE_HASH, -1, "")
    _shelve(shelf, count, items)
    return True


def _shelve(shelf: int, count: int, value: int) -> None:
    set_word(shelf, count, "state")
    set_word(shelf + 8 * count, value, "state")
    in_use = word(memory_of(_SHELVES_IN_USE), "state")
    set_word(memory_of(_SHELVES_IN_USE), in_use | 1 << (shelf - memory_of(_SHELVES) >> _SHELF_SHIFT), "state")
    context.put(offsets.SHELVED, 1)


def _put_on_shelf(instance: int) -> bool:
    """Empty a simple instance with inline fields, which is several times cheaper than freeing and making one."""
    cls = type_of(instance)
    if cls == numpy_object(classes.NDARRAY):
        return array_shelf.shelve_array(instance) != 0
    if (
        not word(cls + layout.TYPE_FLAGS) & layout.HAS_VALUES_FLAG
        or word(cls + layout.TYPE_SIZE) != symbols.BARE.__basicsize__
    ):
        return False
    if word(cls + layout.TYPE_WEAKLIST) != symbols.BARE.__weakrefoffset__:  # a slot may stand in that place
        return False
    table, shelf = word(instance + layout.MANAGED_DICT, ""), _shelf_of(cls)
    count = word(shelf, "state") + 1
    if count == _SHELF_WORDS or (not table & 1 if layout.VALUES_STYLE == "tagged" else table):
        return False
    values = fresh_values(instance)
    if not (load("u8", values + layout.VALUES_VALID, "") if layout.VALUES_STYLE == "embedded" else values):
        return False
    slot = values + 8 * word(word(cls + layout.TYPE_SHARED_KEYS) + layout.KEYS_COUNT, "")
    while slot != values:
        slot -= 8
        field = word(slot, "")
        if field:
            set_word(slot, 0, "")
            if not is_number_or_string(type_of(field)):
                keep_for_later(field, 0)
                decref_harmless(field)
            elif count_of(field) == 1:
                free(field)
            else:
                decref_shared(field)
    store("u8", values + layout.VALUES_SIZE, 0, "")
    _shelve(shelf, count, instance)
    return True


@shared
def free_emptied_instances() -> None:
    """Free the instances and tuples that wait to be reused.

    The collector still tracks them, so nobody else may run until they are gone.
    """
    in_use = word(memory_of(_SHELVES_IN_USE), "state")
    set_word(memory_of(_SHELVES_IN_USE), 0, "state")
    while in_use:
        shelf = memory_of(_SHELVES) + (trailing_zeros(in_use) << _SHELF_SHIFT)
        while word(shelf, "state"):
            _deallocate(word(shelf + 8 * word(shelf, "state"), "state"))
            set_word(shelf, word(shelf, "state") - 1, "state")
        in_use &= in_use - 1


@shared
def clear_shelves() -> None:
    free_emptied_instances()
    array_shelf.clear_array_shelf()
    context.put(offsets.SHELVED, 0)


def _is_simple(value: int) -> bool:
    cls = type_of(value)
    weak_list = word(cls + layout.TYPE_WEAKLIST)
    if cls == address(types.GeneratorType):  # one that has ended, or that a region has taken apart
        has_ended = load("u8", value + layout.GENERATOR_STATE, "") == layout.GENERATOR_CLEARED
        is_closed = word(value + layout.GC_FLAGS, "") & layout.GC_FINALISED != 0
        return (has_ended | is_closed) and not word(value + weak_list, "")
    if word(cls + layout.TYPE_FINALIZE) | word(cls + layout.TYPE_DEL) or (weak_list and word(value + weak_list, "")):
        return False
    if cls == numpy_object(classes.NDARRAY):
        kind = load("u8", word(value + layout.NDARRAY_DTYPE) + layout.DTYPE_KIND)
        return (kind == ord("f")) | (kind == ord("i")) | (kind == ord("u")) | (kind == ord("b")) | (kind == ord("c"))
    if (cls == numpy_object(classes.RECORD)) | (cls == numpy_object(classes.FLAT)):  # if its array lives on
        array = word(value + select(cls == numpy_object(classes.FLAT), layout.FLAT_ARRAY, layout.RECORD_BASE), "")
        return array != 0 and count_of(array) != 1
    while word(cls + layout.TYPE_DEALLOC) == word(memory_of(symbols.USER_DEALLOC)):
        cls = word(cls + layout.TYPE_BASE)
    is_dict = word(cls + layout.TYPE_FLAGS) & layout.DICT_FLAG
    if layout.DICT_WATCHER_BITS and is_dict and word(value + layout.DICT_TAG, "table") & layout.DICT_WATCHER_BITS:
        return False
    place = _place_of(cls)
    while word(memory_of(symbols.QUIET) + 16 * place, "") != cls:
        if not word(memory_of(symbols.QUIET) + 16 * place, ""):
            return False
        place = place + 1 & symbols.QUIET_PLACES - 1
    zone = word(memory_of(symbols.QUIET) + 16 * place + 8, "")
    if zone == quiet_classes.UNORDERED:
        return not _loses_several(value)
    return not (zone and load("u8", value + layout.HAS_ZONE, "") and count_of(word(value + zone, "")) == 1)


def _has_only_string_keys(table: int) -> bool:
    return load("u8", word(table + layout.DICT_KEYS, "table") + layout.KEYS_KIND, "table") != 0


def _let_go_of_last(first: int, end: int) -> int:
    """Release a dying sequence's items, last first, until one would die and may hold others. Give the rest's end."""
    while end != first:
        item = word(end - 8, "item")  # null in the unused result of an empty `itertools.product`
        if item and count_of(item) != 1:
            decref_shared(item)
        elif item:
            if not is_number_or_string(type_of(item)):
                return end
            free(item)
        end -= 8
    return end


@shared
def empty_slots(first: int, end: int) -> None:
    """Release the items that are left, or stack them so that they are released in CPython's order."""
    while first != end:
        item = word(first, "item")
        if item:
            keep_for_later(item, 0)
            decref_harmless(item)
        first += 8


def _take_list_apart(items: int) -> None:
    first = word(items + layout.LIST_ITEMS, "size")
    end = _let_go_of_last(first, first + 8 * word(items + layout.SIZE, "size"))
    if end != first:
        empty_slots(first, end)
    piles.give_up_buffer(first, word(items + layout.LIST_CAPACITY, "size"))
    for part in (layout.SIZE, layout.LIST_ITEMS, layout.LIST_CAPACITY):
        set_word(items + part, 0, "size")
    c.PyObject_GC_UnTrack(items)
    if not piles.keep(piles.LISTS, items):
        _deallocate(items)


def _keep_children(value: int) -> None:
    """Stack them so that they are released in CPython's order."""
    cls = type_of(value)
    if cls == address(tuple):
        item = value + layout.TUPLE_ITEMS
        end = item + 8 * word(value + layout.SIZE, "size")
        left = _let_go_of_last(item, end)
        empty_slots(item, left)
        c.memset(item, 0, end - item)
    elif cls == numpy_object(classes.NDARRAY):
        if word(value + layout.NDARRAY_BASE):
            keep_for_later(word(value + layout.NDARRAY_BASE), 0)
    elif word(cls + layout.TYPE_FLAGS) & layout.COLLECTED_FLAG:
        is_frame = cls == address(types.FrameType)
        if is_frame and word(value + layout.FRAME_OBJECT_BACK, ""):  # it is visited first, but released last
            keep_for_later(word(value + layout.FRAME_OBJECT_BACK, ""), 0)
        low = context.get(offsets.STACK_TOP)
        has_any_keys = word(cls + layout.TYPE_FLAGS) & layout.DICT_FLAG != 0 and not _has_only_string_keys(value)
        if not (has_any_keys and cls == address(dict)):
            call_at("i32", word(cls + layout.TYPE_TRAVERSE), value, entry_of(keep_for_later), 0)
        if has_any_keys:  # what is stacked twice dies at the later place
            call_at("i32", word(address(dict) + layout.TYPE_TRAVERSE), value, entry_of(keep_key_first), 0)
        high, stack = context.get(offsets.STACK_TOP) - 8, context.get(offsets.STACK)
        while low < high and not (FRAMES_CLEAR_BACKWARDS and is_frame):
            first = word(stack + low, "state")
            set_word(stack + low, word(stack + high, "state"), "state")
            set_word(stack + high, first, "state")
            low, high = low + 8, high - 8


@shared
def release(value: int) -> int:
    """Give up the last reference. The answer is not 0 if anything is doomed."""
    if is_number_or_string(type_of(value)):
        free(value)
        return 0
    return release_holder(value)


@shared
def release_holder(value: int) -> int:
    """Free one object at a time. From the first that needs user code on, all are doomed."""
    while True:
        if unlikely(context.get(offsets.DOOMED)):  # even if it is shared, since its other holders may be doomed
            doom(value)
        elif count_of(value) != 1:
            decref_shared(value)
        elif has_type(value, list):
            _take_list_apart(value)
        elif not (has_type(value, tuple) or _is_simple(value)):
            doom(value)
        elif not (_shelve_tuple(value) if has_type(value, tuple) else _put_on_shelf(value)):
            _keep_children(value)
            _deallocate(value)
        top = context.get(offsets.STACK_TOP) - 8
        if top < 0:
            return context.get(offsets.DOOMED)
        context.put(offsets.STACK_TOP, top)
        value = word(context.get(offsets.STACK) + top, "state")


def if_object(action: Any, head: int, certain: bool) -> Any:
    if certain:
        return action(head)
    if is_object(head):
        action(head)
    return None


def require_nothing_doomed() -> None:
    require(context.get(offsets.DOOMED) == 0)
