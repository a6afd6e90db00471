"""The places of single elements: in records, in `flat` iterators and in memory maps. Also scalars that are objects."""

from pijit.codegen.native.lowering import values
from pijit.codegen.native.primitives import (
    Object,
    Pair,
    load,
    require,
    set_word,
    unsigned_quotient,
    unsigned_remainder,
    word,
)
from pijit.cpython import layout
from pijit.graph.kinds import COMPLEX, Kind


def buffer_part(start: int, k: int) -> int:
    return start + k


def record_data(record: Object, k: bool) -> int:
    if k:  # one that owns its memory is a copy, to which NumPy has rules of its own for writing
        flags = load("u32", record + layout.RECORD_FLAGS)
        mask = layout.NDARRAY_WRITEABLE | layout.NDARRAY_OWNS_DATA | layout.NDARRAY_WARNS_ON_WRITE
        require(flags & mask == layout.NDARRAY_WRITEABLE)
    return word(record + layout.RECORD_DATA)


def time_ticks(time: Object) -> int:
    return word(time + layout.SCALAR_VALUE, "number")


def complex_value(scalar: Object) -> Pair:
    return values.unbox(scalar, COMPLEX)


def array_as_base(array: Object, k: Kind) -> Object:
    require(values.has_geometry(array, k))
    return array


def _require_rank(iterator: int, rank: int) -> None:
    """The array may have been reshaped since the iterator was made."""
    require(load("i32", iterator + layout.FLAT_LAST_AXIS) == rank - 1)


def _is_contiguous(iterator: int) -> bool:
    return load("u8", iterator + layout.FLAT_IS_CONTIGUOUS) != 0


def _add(place: int, amount: int) -> None:
    set_word(place, word(place, "table") + amount, "table")


def flat_data(iterator: Object, k: int) -> int:
    _require_rank(iterator, k)
    return word(iterator + layout.FLAT_DATA, "table")


def flat_step(iterator: Object, k: int) -> None:
    """One over contiguous memory of several axes keeps no coordinates."""
    _add(iterator + layout.FLAT_INDEX, 1)
    if k > 1 and _is_contiguous(iterator):
        dtype = word(word(iterator + layout.FLAT_ARRAY) + layout.NDARRAY_DTYPE)
        _add(iterator + layout.FLAT_DATA, word(dtype + layout.DTYPE_ITEM_SIZE))
        return
    for axis in reversed(range(k)):
        coordinate = iterator + layout.FLAT_COORDINATES + 8 * axis
        if (k <= 2 and axis == 0) or word(coordinate, "table") < word(iterator + layout.FLAT_LAST + 8 * axis):
            _add(coordinate, 1)
            _add(iterator + layout.FLAT_DATA, word(iterator + layout.FLAT_STRIDES + 8 * axis))
            return
        set_word(coordinate, 0, "table")
        _add(iterator + layout.FLAT_DATA, -word(iterator + layout.FLAT_BACKSTRIDES + 8 * axis))


def flat_coordinate(iterator: Object, k: tuple[int, int]) -> int:
    rank, axis = k
    _require_rank(iterator, rank)
    index = word(iterator + layout.FLAT_INDEX, "table")
    if not _is_contiguous(iterator):
        return word(iterator + layout.FLAT_COORDINATES + 8 * axis, "table")
    require(word(iterator + layout.FLAT_SIZE) > 0)
    if axis:
        index = unsigned_remainder(index, word(iterator + layout.FLAT_FACTORS + 8 * (axis - 1)))
    return index if axis == rank - 1 else unsigned_quotient(index, word(iterator + layout.FLAT_FACTORS + 8 * axis))
