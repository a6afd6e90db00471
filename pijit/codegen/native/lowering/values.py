"""Boxing, unboxing and the tests of kinds."""

from typing import Any

from pijit.arrays import classes
from pijit.arrays.classes import fields_of, storage_of, unit_of
from pijit.codegen.native import symbols
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import digits, piles
from pijit.codegen.native.lowering.digits import compact_value, digit, is_compact, signed_size
from pijit.codegen.native.lowering.references import (
    count_of,
    decref_harmless,
    decref_shared,
    has_type,
    incref,
    is_number_or_string,
    is_object,
    numpy_object,
    type_of,
)
from pijit.codegen.native.primitives import (
    Mixed,
    Object,
    Operand,
    address,
    ask,
    below,
    bits_of,
    c,
    load,
    memory_of,
    real_of,
    require,
    select,
    set_word,
    shift_down,
    store,
    to_word,
    unlikely,
    word,
)
from pijit.cpython import layout, memory
from pijit.cpython.copies import Stamp
from pijit.graph import kinds
from pijit.graph.kinds import BOOL, CHAR, COMPLEX, FLOAT, INT, UINT, Kind, Rep
from pijit.runtime import samples

_PYTHON_NUMBERS = tuple(kind for kind in kinds.UNBOXED if kind.test != "scalar")
FIRST_SCALAR_TAG = len(_PYTHON_NUMBERS) + 1
LONGEST_INT = 300  # digits, past which CPython may divide and print in Python code
_SMALL_LOW, _SMALL_HIGH = layout.SMALL_INTS[0], layout.SMALL_INTS[-1]

# Integers.


@shared
def fits_word(number: int, unsigned: int) -> int:
    size = signed_size(number)
    if unsigned:
        return to_word((size >= 0) & ((size < 3) | (size == 3 and digit(number, 2) < 16)))
    return to_word(below(size + 2, 5) or (below(size + 3, 7) and digit(number, 2) < 8))


@shared
def low_word(number: int) -> int:
    """The value of an integer of two or three digits, modulo 2**64."""
    size = signed_size(number)
    value = digit(number, 0) | digit(number, 1) << layout.DIGIT_BITS
    if not below(size + 2, 5):
        value |= digit(number, 2) << 2 * layout.DIGIT_BITS
    return select(size < 0, -value, value)


@shared
def word_or_least(number: int) -> int:
    """Give an integer's value as a word.

    The least word stands for "too large", so that number's own object does not count as fitting.
    """
    return low_word(number) if fits_word(number, 0) else kinds.INT_MIN


def int_inside(number: Object) -> int:
    require(is_compact(number))
    return compact_value(number)


def _is_kept(value: int) -> bool:
    """Whether CPython has one object for the integer."""
    return below(value - _SMALL_LOW, _SMALL_HIGH - _SMALL_LOW + 1)


def _kept_int(value: int) -> int:
    cached = word(memory_of(symbols.SMALL_INTS) + 8 * (value - _SMALL_LOW))
    return cached if layout.HAS_IMMORTALS else incref(cached)


def box_int(value: int, make: Any = piles.new_int) -> int:
    return _kept_int(value) if _is_kept(value) else make(value)


@shared
def boxed_int(value: int) -> int:
    return box_int(value, piles.of_int)


@shared
def boxed_float(value: float) -> int:
    return piles.of_float(value)


# Any kind.


def box(kind: Kind, value: Any) -> int:
    """A new reference; null for lack of memory."""
    if kind is INT:
        return box_int(value)
    if kind is UINT:
        return c.PyLong_FromUnsignedLongLong(value)
    if kind is FLOAT:
        return piles.of_float(value)
    if kind is COMPLEX:
        return c.PyComplex_FromDoubles(*value)
    if kind is BOOL:
        return incref(select(value, address(True), address(False)))
    if kind is CHAR:
        return (
            incref(word(memory_of(symbols.CHARACTERS) + 8 * value))
            if below(value, 256)
            else c.PyUnicode_FromOrdinal(value)
        )
    return _box_scalar(kind.tag - FIRST_SCALAR_TAG, value)


def _box_scalar(index: int, value: Any) -> int:
    """The index, into `SCALAR_ELEMENTS`, is a constant."""
    element = classes.SCALAR_ELEMENTS[index]
    if element.kind == "b":
        return incref(select(value, numpy_object(classes.TRUE), numpy_object(classes.FALSE)))
    scalar = c.PyType_GenericAlloc(numpy_object(classes.FIRST_SCALAR + index), 0)
    if scalar:
        store(storage_of(element), scalar + layout.SCALAR_VALUE, value, "number")
    return scalar


def to_mixed(kind: Kind, value: Any) -> Mixed:
    if kind.rep is Rep.MIXED:
        return value
    if kind.rep is Rep.OBJECT:
        return value, 0, 0.0
    if kind.rep is Rep.PAIR:
        return kind.tag, bits_of(value[1]), value[0]
    return (kind.tag, 0, value) if kind.rep is Rep.REAL else (kind.tag, to_word(value), 0.0)


def payload(kind: Kind, mixed: Mixed) -> Any:
    if kind.rep is Rep.PAIR:
        return mixed[2], real_of(mixed[1])
    return mixed[2] if kind.rep is Rep.REAL else mixed[1] != 0 if kind.rep is Rep.FLAG else mixed[1]


@shared
def box_tagged(tag: int, whole: int, real: float) -> int:
    for kind in _PYTHON_NUMBERS:
        if tag == kind.tag:
            return box(kind, payload(kind, (tag, whole, real)))
    for index, element in enumerate(classes.SCALAR_ELEMENTS):
        if tag == FIRST_SCALAR_TAG + index:
            return _box_scalar(index, real if element.kind == "f" else whole)
    return 0


def own(operand: Operand, keeps_identity: bool = True) -> int:
    """A new reference to any value. A NaN is boxed only at exits, where all its uses get the one object."""
    kind, value = operand.kind, operand.value
    if kind.rep is Rep.OBJECT:
        return incref(value)
    if kind.rep is Rep.MIXED:
        if is_object(value[0]):
            return incref(value[0])
        if keeps_identity:
            require(value[2] == value[2])
            require((value[0] != COMPLEX.tag) | (real_of(value[1]) == real_of(value[1])))
        boxed = box_tagged(*value)
    else:
        if keeps_identity and kind.rep is Rep.REAL:
            require(value == value)
        if keeps_identity and kind.rep is Rep.PAIR:
            require((value[0] == value[0]) & (value[1] == value[1]))
        if kind in (INT, FLOAT) and not ask("is_small"):
            boxed = boxed_int(value) if kind is INT else boxed_float(value)
        else:
            boxed = box(kind, value)
    require(boxed)
    return boxed


def is_kind(value: int, kind: Kind) -> bool:
    """Whether an object is of the kind."""
    if kind.test == "union":
        found = False
        for member in kinds.ordered(kind):
            found = found | is_kind(value, member)
        return found
    if kind.test == "identity":
        return value == address(kind.subject)
    if kind is kinds.NONE:
        return value == address(None)
    if kind.test in ("type", "float", "complex"):
        return has_type(value, kind.cls)
    if kind is BOOL:
        return (value == address(True)) | (value == address(False))
    if kind is CHAR or not has_type(value, kind.cls):
        return False
    if kind is INT:
        return fits_word(value, 0) != 0 if unlikely(not is_compact(value)) else True
    if kind is UINT:
        return fits_word(value, 1) != 0
    if kind.test == "scalar" and storage_of(kind.detail) == "u64":
        return word(value + layout.SCALAR_VALUE, "number") >= 0
    if kind.test == "function":
        return _is_definition(value, kind)
    if kind.test == "method":
        return is_kind(word(value + layout.METHOD_FUNCTION), kind.detail)
    if kind.test == "builtin method":
        return word(value + layout.BUILTIN_DEFINITION) == word(address(kind.detail) + layout.DESCRIPTOR_DEFINITION)
    if kind.test == "array":
        return word(value + layout.ARRAY_DESCRIPTOR) == word(
            address(samples.sample_array(kind.detail)) + layout.ARRAY_DESCRIPTOR
        )
    if kind.test == "time":
        return word(value + layout.TIME_UNIT) == unit_of(kind.detail)
    if kind.test == "record":
        return _is_dtype_of(word(value + layout.RECORD_DTYPE), kind)
    return has_geometry(value, kind) if kind.test == "ndarray" else True


def has_geometry(array: int, kind: Kind) -> bool:
    aligned = load("i32", array + layout.NDARRAY_FLAGS) & layout.NDARRAY_ALIGNED != 0
    has_rank = load("i32", array + layout.NDARRAY_RANK) == kind.detail[1]
    return aligned & has_rank & _is_dtype_of(word(array + layout.NDARRAY_DTYPE), kind.detail[0])


def _is_native(dtype: int, cls: int, unit: int) -> bool:
    """Whether the dtype has this class of scalars, in the machine's byte order, and this unit if that is not 0."""
    if word(dtype + layout.DTYPE_SCALAR_TYPE) != cls or load("u8", dtype + layout.DTYPE_BYTE_ORDER) == ord(">"):
        return False
    return unit == 0 or word(word(dtype + layout.DTYPE_TIME_DATA) + layout.TIME_DATA_UNIT) == unit


def _nth(items: int, index: int) -> int:
    return word(items + layout.TUPLE_ITEMS + 8 * index, "")


@shared
def has_fields(dtype: int, wanted: int, void: int) -> int:
    """Compare a dtype with what `fields_of` has given. Of a field that is `void` there, only the place matters."""
    if word(dtype + layout.DTYPE_SCALAR_TYPE) != void:
        return 0
    fields, index = word(dtype + layout.DTYPE_FIELDS, ""), word(wanted + layout.SIZE, "")
    if not fields or not has_type(fields, dict) or c.PyDict_Size(fields) != index:
        return 0
    while index:
        index -= 1
        row = _nth(wanted, index)
        found = c.PyDict_GetItem(fields, _nth(row, 0))
        if not found or low_word(_nth(found, 1)) != low_word(_nth(row, 2)):
            return 0
        if c.PyUnicode_Compare(_nth(word(dtype + layout.DTYPE_NAMES, ""), index), _nth(row, 0)):
            return 0
        if _nth(row, 1) != void and not _is_native(_nth(found, 0), _nth(row, 1), low_word(_nth(row, 3))):
            return 0
    return 1


def _is_dtype_of(dtype: int, element: Kind) -> bool:
    if element.test == "record":
        return has_fields(dtype, address(fields_of(element.detail)), address(element.cls)) != 0
    if element.test == "time":
        return _is_native(dtype, address(element.cls), unit_of(element.detail))
    if element.test != "other dtype":
        return dtype == address(element.detail)
    is_native = load("u8", dtype + layout.DTYPE_BYTE_ORDER) != ord(">")
    has_class = word(dtype + layout.DTYPE_SCALAR_TYPE) == address(element.cls)
    return is_native & has_class & (dtype != address(element.detail))


def _is_definition(function: int, kind: Kind) -> bool:
    scope, listing = kind.detail
    return word(function + layout.FUNCTION_GLOBALS) == address(scope) and is_code_of(
        word(function + layout.FUNCTION_CODE), listing
    )


_STAMP_ORIGINAL, _STAMP_ARMED = (memory.member_offset(vars(Stamp)[name]) for name in ("original", "armed"))


def is_code_of(code: int, listing: Any) -> bool:
    if code == address(listing.code):
        return True
    constants = word(code + layout.CODE_CONSTANTS)
    size = word(constants + layout.SIZE)
    if size == 0:
        return False
    stamp = word(constants + layout.TUPLE_ITEMS + 8 * size - 8)
    if not has_type(stamp, Stamp) or word(stamp + _STAMP_ORIGINAL) != address(listing.code):
        return False
    armed = word(stamp + _STAMP_ARMED)  # another tool's copy of armed code has the same stamp
    return armed != address(None) and word(armed + layout.WEAKREF_OBJECT) == code


def unbox(value: int, kind: Kind) -> Any:
    if kind is INT or kind is UINT:
        return low_word(value) if unlikely(not is_compact(value)) else compact_value(value)
    if kind is FLOAT:
        return load("f64", value + layout.FLOAT_VALUE, "number")
    if kind is COMPLEX:
        return load("f64", value + layout.COMPLEX_REAL, "number"), load("f64", value + layout.COMPLEX_IMAG, "number")
    if kind is BOOL:
        return value == address(True)
    if kind.test == "scalar" and kind.rep is Rep.FLAG:
        return load("u8", value + layout.SCALAR_VALUE, "number") != 0
    return load(storage_of(kind.detail), value + layout.SCALAR_VALUE, "number") if kind.test == "scalar" else value


def _has_tag(value: Mixed, static: Kind, kind: Kind) -> bool:
    other = UINT if kind is INT else INT
    if kind in (INT, UINT) and other in static.members:
        return (value[0] == kind.tag) | ((value[0] == other.tag) & (value[1] >= 0))
    return value[0] == kind.tag


def kind_test(operand: Operand, k: Kind) -> bool:
    static, value = operand.kind, operand.value
    if static.rep is not Rep.MIXED:
        return (not ask("may_meet_null") or value != 0) and is_kind(value, k)
    if k.unboxed and _has_tag(value, static, k):
        return True
    return static.holds_object and is_object(value[0]) and is_kind(value[0], k)


def kind_assume(operand: Operand, k: Kind) -> Any:
    static, value = operand.kind, operand.value
    if static.rep is not Rep.MIXED:
        return unbox(value, k)
    if not k.unboxed:
        return value[0]
    if k is CHAR or not kinds.may_be_boxed(static, k):
        return payload(k, value)
    return unbox(value[0], k) if is_object(value[0]) else payload(k, value)


def _unbox_or_exit(value: int, kind: Kind) -> Any:
    if kind is not INT:
        require(is_kind(value, kind))
        return unbox(value, kind)
    require(has_type(value, int))
    if unlikely(not is_compact(value)):  # one test of the size, not two
        wide = word_or_least(value)
        require(wide != kinds.INT_MIN)
        return wide
    return compact_value(value)


def kind_guard(operand: Operand, k: Kind) -> Any:
    static, value = operand.kind, operand.value
    if static.rep is Rep.OBJECT and k is INT:
        require(not ask("may_meet_null") or value != 0)
        return _unbox_or_exit(value, k)
    if ask("has_twin_operand") and operand.node and operand.node.op.twin_of:  # most likely a deferred write's number
        known = ask("surely_a_number", operand)
        if known.kind is k:
            return known.value
        mixed = to_mixed(known.kind, known.value)
        number = payload(k, mixed)
        if unlikely(mixed[0] != k.tag):
            require(kind_test(operand, k))
            number = kind_assume(operand, k)
        return number
    if static.rep is Rep.MIXED and k.unboxed and k is not CHAR and kinds.may_be_boxed(static, k):  # one branch, not two
        if _has_tag(value, static, k):
            return payload(k, value)
        require(is_object(value[0]))
        return _unbox_or_exit(value[0], k)
    require(kind_test(operand, k))
    return kind_assume(operand, k)


def kind_unbox(operand: Operand, k: Kind) -> Any:
    return unbox(operand.value, k)


def head(operand: Operand) -> int:
    """The object, or else a tag, which equals no object."""
    if operand.kind is BOOL:
        return select(operand.value, address(True), address(False))
    return (
        operand.value[0]
        if operand.kind.rep is Rep.MIXED
        else operand.kind.tag
        if operand.kind.unboxed
        else operand.value
    )


def shadow(boxed: Operand, number: Operand) -> Mixed:
    _, whole, real = to_mixed(number.kind, number.value)
    original = head(boxed)
    return select(is_object(original), original, number.kind.tag), whole, real


def is_same(a: Operand, b: Operand) -> bool:
    return head(a) == head(b)


def is_bound(a: Operand) -> bool:
    return ask("surely_a_number", a) is not a or head(a) != 0


def bound_guard(a: Operand) -> None:
    require(head(a) != 0)


def guard(condition: bool, k: bool) -> None:
    require(condition if k else not condition)


def retype(operand: Operand) -> Any:
    return operand.value


def select_(condition: bool, yes: Operand, no: Operand) -> Any:
    return select(condition, yes.value, no.value)


def _replace(slot: int, alias: str, old: int, new: int) -> None:
    set_word(slot, new, alias)
    decref_harmless(old)


def _may_drop(old: int) -> bool:
    return count_of(old) != 1 or is_number_or_string(type_of(old))


@shared
def store_boxed(slot: int, tag: int, whole: int, real: float) -> int:
    """The general case of `store_number`; 0 if it has to exit."""
    old = word(slot, "")
    if tag == INT.tag and count_of(old) == 1 and has_type(old, int) and _overwrite_int(old, whole):
        return 1
    if real != real or not _may_drop(old):
        return 0
    new = (
        box_int(whole) if tag == INT.tag else piles.of_float(real) if tag == FLOAT.tag else box_tagged(tag, whole, real)
    )
    if new:
        _replace(slot, "", old, new)
    return new


def store_number(slot: int, alias: str, operand: Operand) -> None:
    """Store in a slot that holds something, reusing the old number's object if nothing else refers to it."""
    old, value = word(slot, alias), operand.value
    if operand.kind is BOOL:
        require(count_of(old) != 1)
        new = select(value, address(True), address(False))
        if layout.HAS_IMMORTALS or new != old:
            decref_shared(old)
            set_word(slot, new if layout.HAS_IMMORTALS else incref(new), alias)
    elif operand.kind is FLOAT and not unlikely(
        (count_of(old) != 1) | (type_of(old) != address(float)) | (value != value)
    ):
        store("f64", old + layout.FLOAT_VALUE, value, "number")
    elif operand.kind is INT and ask("is_small"):
        if not _store_int(slot, alias, old, value):
            require(store_boxed(slot, INT.tag, value, 0.0))
    else:
        require(store_boxed(slot, *to_mixed(operand.kind, value)))


def _store_int(slot: int, alias: str, old: int, value: int) -> bool:
    """The cases that neither make nor free an object."""
    if count_of(old) == 1:
        return has_type(old, int) and _overwrite_int(old, value)
    if not _is_kept(value):
        return False
    decref_shared(old)
    set_word(slot, _kept_int(value), alias)
    return True


def _overwrite_int(old: int, value: int) -> bool:
    if digits.fits_one_digit(value) and not _is_kept(value):
        digits.set_one_digit(old, value)
        return True
    if below(value - digits.BASE, digits.BASE * digits.BASE - digits.BASE) and not is_compact(old):
        set_word(old + layout.SIZE, 16 if layout.INT_HAS_TAG else 2, "number")
        store("u32", old + layout.INT_DIGITS, value & (digits.BASE - 1), "number")
        store("u32", old + layout.INT_DIGITS + 4, shift_down(value, layout.DIGIT_BITS), "number")
        return True
    return False
