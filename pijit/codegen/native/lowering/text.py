"""Making strings. ASCII is copied here; the rest is left to CPython."""

from pijit.codegen.native import offsets
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context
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

_PLAIN_ASCII = layout.STR_ASCII | layout.STR_COMPACT
_LONGEST_INLINE_COPY = 8
_MOST_DIGITS = 18  # that always fit in a word


def _length(text: int) -> int:
    return word(text + layout.SIZE, "")


def _is_ascii(text: int) -> bool:
    return load("u8", text + layout.STR_STATE, "") & _PLAIN_ASCII == _PLAIN_ASCII


def _copy(target: int, text: int) -> int:
    """Copy an ASCII string, and give the place after it."""
    source, end = text + layout.STR_ASCII_DATA, target + _length(text)
    if end - target > _LONGEST_INLINE_COPY:
        c.memcpy(target, source, end - target)
        return end
    while target != end:
        store("u8", target, load("u8", source, "volatile"), "")  # or LLVM would make this a call again
        target, source = target + 1, source + 1
    return end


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
    result = c.PyUnicode_New(total, 127)
    index, place = 0, result + layout.STR_ASCII_DATA
    while result and index != count:
        index, place = index + 1, _copy(place, _part(index))
    return result


def str_concatenate(*parts: Object) -> int:
    for index, part in enumerate(parts):
        context.put(offsets.ARGUMENTS + 8 * index, part)
    result = joined(len(parts))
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
    result = c.PyUnicode_New(size, 127)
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
