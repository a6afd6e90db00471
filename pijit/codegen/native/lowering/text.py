"""Making strings. ASCII is copied here; the rest is left to CPython."""

from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context, piles
from pijit.codegen.native.lowering.calls import call_with
from pijit.codegen.native.lowering.references import count_of, decref_harmless, incref
from pijit.codegen.native.lowering.values import box, is_kind, unbox
from pijit.codegen.native.primitives import (
    Object,
    Operand,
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
from pijit.graph.kinds import CHAR, INT, INT_MIN

_PIECES = ("u64", 8), ("u32", 4), ("u16", 2), ("u8", 1)
_NAMES, _LONGEST_NAME = 256, 100
_JOINED_NAMES = symbols.zeros("joined_names", 3 * _NAMES)  # each row owns two parts and their result
_MOST_DIGITS = 18  # that always fit in a word


def _length(text: int) -> int:
    return word(text + layout.SIZE, "")


def _is_ascii(text: int) -> bool:
    return load("u8", text + layout.STR_STATE, "") & piles.PLAIN_ASCII == piles.PLAIN_ASCII


def _copy_bytes(target: int, source: int, size: int) -> int:
    """Give the place after them. A short run is moved as two pieces that may overlap."""
    if size > 16:
        c.memcpy(target, source, size)
        return target + size
    for type, width in _PIECES:
        if size >= width:
            store(type, target, load(type, source, ""), "")
            store(type, target + size - width, load(type, source + size - width, ""), "")
            return target + size
    return target


def _copy(target: int, text: int) -> int:
    return _copy_bytes(target, text + layout.STR_ASCII_DATA, _length(text))


@shared
def substring(text: int, first: int, count: int) -> int:
    if count < 2 or count == _length(text) or not _is_ascii(text):  # CPython has objects for the first two
        return c.PyUnicode_Substring(text, first, first + count)
    result = piles.new_ascii(count)
    if result:
        _copy_bytes(result + layout.STR_ASCII_DATA, text + layout.STR_ASCII_DATA + first, count)
    return result


def _part(index: int) -> int:
    return word(context.place(offsets.ARGUMENTS) + 8 * index, "state")


def _joined_by_cpython(count: int) -> int:
    if count == 2:
        return c.PyUnicode_Concat(_part(0), _part(1))
    parts = c.PyTuple_New(count)
    if not parts:
        return 0
    while count:
        count -= 1
        set_word(parts + layout.TUPLE_ITEMS + 8 * count, incref(_part(count)), "")
    result = c.PyUnicode_Join(address(""), parts)
    decref_harmless(parts)
    return result


@shared
def joined(count: int) -> int:
    index, total, longest = 0, 0, 0
    while index != count:
        if unlikely(not _is_ascii(_part(index))):
            return _joined_by_cpython(count)
        size = _length(_part(index))
        index, total, longest = index + 1, total + size, select(size > longest, size, longest)
    if longest == total:  # CPython may hand back that very part
        return _joined_by_cpython(count)
    result = piles.new_ascii(total)
    index, place = 0, result + layout.STR_ASCII_DATA
    while result and index != count:
        index, place = index + 1, _copy(place, _part(index))
    return result


def _is_name(text: int) -> bool:
    return load("u8", text + layout.STR_STATE, "") & layout.STR_INTERNED != 0 and _length(text) <= _LONGEST_NAME


@shared
def joined_pair() -> int:
    """Two names give the same object each time, as in `"visit_" + name`, so that its hash and lookups are kept."""
    if not (_is_name(_part(0)) and _is_name(_part(1))):
        return joined(2)
    code = word(_part(0) + layout.STR_HASH, "") + 3 * word(_part(1) + layout.STR_HASH, "")
    row = memory_of(_JOINED_NAMES) + 24 * (code & _NAMES - 1)
    if (word(row, "") == _part(0)) & (word(row + 8, "") == _part(1)):
        return incref(word(row + 16, ""))
    result = joined(2)
    if result:
        for index, text in enumerate((_part(0), _part(1), result)):
            old = word(row + 8 * index, "")
            set_word(row + 8 * index, incref(text), "")
            if old:
                decref_harmless(old)
    return result


def str_concatenate(*parts: Object) -> int:
    for index, part in enumerate(parts):
        context.put(offsets.ARGUMENTS + 8 * index, part)
    result = joined_pair() if len(parts) == 2 and ask("has_constant_operand") else joined(len(parts))
    require(result)
    return result


def _width(text: int) -> int:
    """Give the width of a string's characters, in an order in which each holds those before it."""
    return 0 if _is_ascii(text) else load("u8", text + layout.STR_STATE, "") >> layout.STR_KIND_SHIFT & 7


@shared
def extended(text: int, tail: int) -> int:
    """Append to a string, in place if nothing else holds it. It takes the reference to `text`, unless it fails."""
    size, more = _length(text), _length(tail)
    if count_of(text) != 1 or not size or not more or _width(tail) > _width(text):
        result = c.PyUnicode_Concat(text, tail)
        if result:
            decref_harmless(text)
        return result
    context.put(offsets.ARGUMENTS, text)
    if c.PyUnicode_Resize(context.place(offsets.ARGUMENTS), size + more):
        return 0
    if _is_ascii(_part(0)):
        _copy(_part(0) + layout.STR_ASCII_DATA + size, tail)
    else:
        c.PyUnicode_CopyCharacters(_part(0), size, tail, 0, more)
    return _part(0)


def str_extend(text: Object, tail: Object) -> int:
    if not ask("owns_operand", 0):
        return str_concatenate(text, tail)
    result = extended(text, tail)
    require(result)
    ask("give_up_operand", 0)
    return result


@shared
def numeral(value: int) -> int:
    if below(value, 10):
        return box(CHAR, ord("0") + value)
    rest, size = select(value < 0, -value, value), select(value < 0, 1, 0)
    left = rest
    while left:
        left, size = unsigned_quotient(left, 10), size + 1
    result = piles.new_ascii(size)
    if result:
        store("u8", result + layout.STR_ASCII_DATA, ord("-"), "")
        while rest:
            size -= 1
            left = unsigned_quotient(rest, 10)
            store("u8", result + layout.STR_ASCII_DATA + size, ord("0") + rest - 10 * left, "")
            rest = left
    return result


def int_to_str(value: int) -> int:
    result = numeral(value)
    require(result)
    return result


@shared
def parsed(text: int) -> int:
    """Read an integer from a string.

    The least word stands for failure. Whatever is not just a few digits is read by CPython.
    """
    place = text + layout.STR_ASCII_DATA
    if _is_ascii(text) and below(_length(text) - 1, _MOST_DIGITS):
        end, value = place + _length(text), 0
        while place != end and below(load("u8", place, "") - ord("0"), 10):
            place, value = place + 1, 10 * value + load("u8", place, "") - ord("0")
        if place == end:
            return value
    number = call_with(address(int), (text,)) if _length(text) < 10 * _MOST_DIGITS else 0
    if not number:
        return INT_MIN
    value = unbox(number, INT) if is_kind(number, INT) else INT_MIN
    decref_harmless(number)
    return value


def int_parse(text: Operand) -> int:
    if text.kind is CHAR:
        require(below(text.value - ord("0"), 10))
        return text.value - ord("0")
    value = parsed(text.value)
    require(value != INT_MIN)
    return value
