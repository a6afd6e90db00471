"""Lists, tuples, strings and buffers."""

from typing import Any

from pijit.arrays.classes import storage_of
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import lists, piles, plain
from pijit.codegen.native.lowering.calls import call_with
from pijit.codegen.native.lowering.lists import first_slot
from pijit.codegen.native.lowering.references import decref_harmless, drop, has_type, incref, take_tuple_from_shelf
from pijit.codegen.native.lowering.text import substring
from pijit.codegen.native.lowering.values import store_number
from pijit.codegen.native.primitives import (
    Constants,
    Object,
    Operand,
    Stolen,
    address,
    ask,
    below,
    c,
    load,
    memory_of,
    require,
    select,
    set_word,
    store,
    unlikely,
    unsigned_quotient,
    word,
)
from pijit.cpython import layout
from pijit.graph import kinds
from pijit.graph.kinds import CHAR, LIST, Kind

_CHARACTER_TESTS = (str.isdigit, str.isalpha, str.isalnum, str.isspace, str.isupper, str.islower)
_CHARACTER_CLASSES = Constants(
    "classes", [sum(test(chr(code)) << n for n, test in enumerate(_CHARACTER_TESTS)) for code in range(256)]
)

_LONGEST_SCANNED = 32  # characters; CPython searches a longer string faster


def list_length(items: Object) -> int:
    return lists.length(items)


def fixed_length(value: Object) -> int:
    return word(value + layout.SIZE)


def sized_length(value: Object, k: Kind) -> int:
    return word(value + (layout.SET_USED if k.cls in (set, frozenset) else layout.SIZE), "table")


def dict_length(table: Object) -> int:
    return word(table + layout.SIZE, "table")


def _position(index: int, size: int) -> int:
    if unlikely(not below(index, size)):
        index += size
        require(below(index, size))
    return index


def _slot(items: int, index: int) -> int:
    return first_slot(items) + 8 * _position(index, list_length(items))


def list_get(items: Object, index: int) -> Object:
    return word(_slot(items, index), "item")


def tuple_get(items: Object, index: int) -> Object:
    return word(items + layout.TUPLE_ITEMS + 8 * _position(index, fixed_length(items)), "item")


def list_set(items: Object, index: int, value: Stolen) -> int:
    slot = _slot(items, index)
    old = word(slot, "item")
    set_word(slot, value, "item")
    return old


def list_set_number(items: Object, index: int, value: Operand) -> None:
    store_number(_slot(items, index), "item", value)


def _fill(first: int, values: tuple[int, ...]) -> None:
    for index, value in enumerate(values):
        set_word(first + 8 * index, value, "item")


def list_new(*values: Stolen) -> int:
    items = lists.new_list(len(values))
    require(items)
    _fill(first_slot(items), values)
    return items


@shared
def empty_tuple(size: int) -> int:
    used = take_tuple_from_shelf(size)
    return used if used else c.PyTuple_New(size)


def tuple_new(*values: Stolen) -> int:
    items = empty_tuple(len(values))
    require(items)
    _fill(items + layout.TUPLE_ITEMS, values)
    return items


def _grow(items: int) -> int:
    """Make room for one more item, and return its address."""
    size = list_length(items)
    if unlikely(size >= word(items + layout.LIST_CAPACITY, "size")):
        require(lists.grow_full_list(items))
    else:
        set_word(items + layout.SIZE, size + 1, "size")
    return first_slot(items) + 8 * size


def list_append(items: Object, value: Stolen) -> None:
    set_word(_grow(items), value, "item")


def list_insert(items: Object, index: int, value: Stolen) -> None:
    size = list_length(items)
    index = select(index < 0, select(index + size < 0, 0, index + size), select(index > size, size, index))
    _grow(items)
    slot = first_slot(items) + 8 * index
    lists.shift_slots(slot + 8 * (size - index), slot, -8)
    set_word(slot, value, "item")


def list_pop(items: Object, index: int) -> int:
    size = list_length(items)
    position = size - 1 if ask("operand_is", 1, -1) else _position(index, size)
    require(size)
    slot = first_slot(items) + 8 * position
    value = word(slot, "item")
    if position != size - 1:
        lists.shift_slots(slot, slot + 8 * (size - 1 - position), 8)
    set_word(items + layout.SIZE, size - 1, "size")
    return value


def _clamped(index: int, size: int, step: int) -> int:
    low, high = select(step < 0, -1, 0), select(step < 0, size - 1, size)
    return select(index < 0, select(index + size < 0, low, index + size), select(index >= size, high, index))


def span(size: int, start: int, stop: int, step: int) -> tuple[int, int]:
    """The first index and the number of items."""
    require((step != 0) & (step != kinds.INT_MIN))
    start, stop = _clamped(start, size, step), _clamped(stop, size, step)
    distance = select(step < 0, start - stop, stop - start)
    return start, unsigned_quotient(distance - 1, select(step < 0, -step, step)) + 1 if distance > 0 else 0


@shared
def slice_through_c(sequence: int, start: int, stop: int, step: int) -> int:
    bounds = c.PyLong_FromLongLong(start), c.PyLong_FromLongLong(stop), c.PyLong_FromLongLong(step)
    key = c.PySlice_New(*bounds)
    result = c.PyObject_GetItem(sequence, key) if key else 0
    for made in (key, *bounds):
        if made:
            decref_harmless(made)
    return result


def slice_get(sequence: Object, start: int, stop: int, step: int, k: Kind) -> int:
    if k.cls in (list, tuple):
        first, count = span(list_length(sequence), start, stop, step)
        if k is not LIST and (count == list_length(sequence)) & (step == 1) & has_type(sequence, tuple):
            return incref(sequence)
        result = lists.new_list(count) if k is LIST else empty_tuple(count)
        require(result)
        source = first_slot(sequence) if k is LIST else sequence + layout.TUPLE_ITEMS
        target = first_slot(result) if k is LIST else result + layout.TUPLE_ITEMS
        lists.copy_items(target, source + 8 * first, step, count)
        return result
    if k.cls is str and step == 1:
        first, count = span(fixed_length(sequence), start, stop, 1)
        result = substring(sequence, first, count)
    else:
        result = slice_through_c(sequence, start, stop, step)
    require(result)
    return result


@shared
def replace_items(target: int, source: int, step: int, count: int) -> None:
    """CPython releases the old items of a plain slice last to first, and those of an extended one first to last."""
    index, direction = select(step == 1, count - 1, 0), select(step == 1, -1, 1)
    while count:
        place = target + 8 * step * index
        old = word(place, "item")
        set_word(place, incref(word(source + 8 * index, "item")), "item")
        drop(old)
        index, count = index + direction, count - 1


def list_set_slice(items: Object, start: int, stop: int, step: int, source: Object) -> None:
    first, count = span(list_length(items), start, stop, step)
    if count == list_length(source) and source != items:
        replace_items(first_slot(items) + 8 * first, plain.items_of(source), step, count)
        return
    require(step == 1)
    old = c.PyList_GetSlice(items, first, first + count)  # so that the old items are released by our rules
    require(old)
    failed = c.PyList_SetSlice(items, first, first + count, source)
    drop(old)
    require(failed == 0)


def list_find(sequence: Object, value: Object, k: Kind) -> int:
    first = first_slot(sequence) if k is LIST else sequence + layout.TUPLE_ITEMS
    index, size = 0, list_length(sequence)
    while index != size:
        same = plain.equal(word(first + 8 * index, "item"), value)
        if same:
            require(same > 0)
            return index
        index += 1
    return -1


def _is_less(a: int, b: int) -> bool:
    answer = plain.less(a, b)
    require(answer >= 0)
    return answer != 0


def _at(items: int, index: int) -> int:
    return word(first_slot(items) + 8 * index, "item")


def _put(items: int, index: int, value: int) -> None:
    set_word(first_slot(items) + 8 * index, value, "item")


def list_bisect(items: Object, value: Object, k: bool) -> int:
    low, high = 0, list_length(items)
    while low < high:
        middle = (low + high) >> 1
        if _is_less(value, _at(items, middle)) if k else not _is_less(_at(items, middle), value):
            high = middle
        else:
            low = middle + 1
    return low


def heap_push(heap: Object, value: Stolen) -> None:
    """Push a value on a heap. All comparing comes before any moving, so that it can exit."""
    end = place = list_length(heap)
    while place and _is_less(value, _at(heap, (place - 1) >> 1)):
        place = (place - 1) >> 1
    _grow(heap)
    while end != place:
        _put(heap, end, _at(heap, (end - 1) >> 1))
        end = (end - 1) >> 1
    _put(heap, place, value)


def heap_pop(heap: Object) -> int:
    """Pop a heap's least item.

    As `heapq` does: follow the smaller children to a leaf, then back up to where the last item belongs.
    """
    size = list_length(heap) - 1
    require(size >= 0)
    last, place = _at(heap, size), 0
    while 2 * place + 1 < size:
        place = 2 * place + 1
        if place + 1 < size:
            place += not _is_less(_at(heap, place), _at(heap, place + 1))
    while place and _is_less(last, _at(heap, place)):
        place = (place - 1) >> 1
    set_word(heap + layout.SIZE, size, "size")
    while True:
        moved = _at(heap, place)
        _put(heap, place, last)
        if not place:
            return moved
        last, place = moved, (place - 1) >> 1


# Strings.


def _code_at(text: int, index: int) -> int:
    state = load("u8", text + layout.STR_STATE)
    if unlikely(state & piles.PLAIN_ASCII != piles.PLAIN_ASCII):
        return wide_code_at(text, index)
    return load("u8", text + layout.STR_ASCII_DATA + index)


@shared
def wide_code_at(text: int, index: int) -> int:
    if not load("u8", text + layout.STR_STATE) & layout.STR_COMPACT:
        return c.PyUnicode_ReadChar(text, index)
    width, data = plain.str_width(text), plain.str_data(text)
    return (
        load("u8", data + index)
        if width == 1
        else load("u16", data + 2 * index)
        if width == 2
        else load("u32", data + 4 * index)
    )


def str_get(text: Object, index: int) -> int:
    return _code_at(text, _position(index, fixed_length(text)))


def str_ord(text: Operand) -> int:
    if text.kind is CHAR:
        return text.value
    require(fixed_length(text.value) == 1)
    return _code_at(text.value, 0)


def str_chr(code: int) -> int:
    require(below(code, 0x110000))
    return code


def str_contains(text: Object, part: Operand) -> bool:
    if part.kind is not CHAR:
        return c.PyUnicode_Contains(text, part.value) > 0
    index, size = 0, fixed_length(text)
    if size > _LONGEST_SCANNED:
        return c.PyUnicode_FindChar(text, part.value, 0, size, 1) >= 0
    while index != size:
        if _code_at(text, index) == part.value:
            return True
        index += 1
    return False


def _passes(text: int, test: Any) -> bool:
    answer = call_with(address(test), (text,))
    decref_harmless(answer)
    return answer == address(True)


def str_test(text: Operand, k: Any) -> bool:
    if text.kind is not CHAR:
        return _passes(text.value, k)
    if unlikely(not below(text.value, 256)):
        boxed = c.PyUnicode_FromOrdinal(text.value)
        answer = _passes(boxed, k)
        decref_harmless(boxed)
        return answer
    return word(memory_of(_CHARACTER_CLASSES) + 8 * text.value) & (1 << _CHARACTER_TESTS.index(k)) != 0


# Buffers.


def buffer_data(buffer: Object, k: Kind) -> int:
    if k.cls is bytes:
        return buffer + layout.BYTES_DATA
    return word(buffer + (layout.BYTEARRAY_DATA if k.cls is bytearray else layout.ARRAY_DATA), "table")


def array_data(array: Object) -> int:
    return word(array + layout.NDARRAY_DATA)


def array_size(array: Object, k: int) -> int:
    return word(word(array + layout.NDARRAY_SHAPE) + 8 * k)


def array_stride(array: Object, k: int) -> int:
    return word(word(array + layout.NDARRAY_STRIDES) + 8 * k)


def array_writeable(array: Object) -> bool:
    return (
        load("u32", array + layout.NDARRAY_FLAGS) & (layout.NDARRAY_WRITEABLE | layout.NDARRAY_WARNS_ON_WRITE)
        == layout.NDARRAY_WRITEABLE
    )


def buffer_index(start: int, index: int, size: int, stride: int) -> int:
    return start + _position(index, size) * stride


def buffer_load(place: int, k: Any) -> Any:
    value = load(storage_of(k), place, "buffer")
    return value != 0 if k.kind == "b" else value


def buffer_store(place: int, value: Operand, k: Any) -> None:
    store(storage_of(k), place, value.value, "buffer")
