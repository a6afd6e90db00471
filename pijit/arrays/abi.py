"""NumPy's C structures and its floating-point error state. `is_as_expected` checks them against live objects."""

import ctypes
import gc
import sys
from typing import Any

from numpy._core import multiarray, umath

from pijit.arrays.originals import identity, np
from pijit.cpython import layout, memory
from pijit.cpython.originals import functools

UFUNC_LOOPS, UFUNC_LOOP_DATA, UFUNC_LOOP_COUNT, UFUNC_NAME, UFUNC_TYPES = 32, 40, 48, 56, 64
MOST_LOOP_INPUTS = 7  # of a loop that is called on single numbers
NEW_FROM_DESCR = 94  # in the table of the C API
GIVE_ERRORS = 46  # `PyUFunc_GiveFloatingpointErrors`, in that of the ufuncs
BITS_STATE, BITS_NEXT_DOUBLE, BITS_BYTES = 0, 24, 40  # in the `bitgen_t` of a random generator
CAPSULE_POINTER = 16

# The error state: three bits of mode for each kind of error, 0 for "ignore", and the size of the iterator's buffers.
ERROR_STATE = vars(umath)["_extobj_contextvar"]
STATE_MODES, STATE_BUFFER_SIZE = 0, 8
MODE_SHIFTS = {"divide": 0, "over": 3, "under": 6, "invalid": 9}
BUFFER_SIZE = 8192  # the default, in elements; a sum that casts adds up so many at a time
LEAST_ELIDED = 16_384  # elements, below which no temporary of any dtype is reused for a result
SCRATCH_BYTES = 65_536  # what one of NumPy's own buffers takes; we may make a copy of this size where it makes none

with np.errstate(all="raise", under="ignore"):
    np.setbufsize(BUFFER_SIZE)
    RAISING_STATE = ERROR_STATE.get()

DISPATCHER: type = vars(multiarray)["_multiarray_umath"]._ArrayFunctionDispatcher
_DISPATCHER_CHOOSER, _DISPATCHER_IMPLEMENTATION = 32, 40

_RELEASE = [*map(int, identity().split(".")[:2])]
# From 2.4 on, a ufunc of one float does without arrays, and its loop gets no stride for the result.
HAS_SCALAR_PATH = _RELEASE >= [2, 4]
WARNS_OF_IDLE_INDEXES = _RELEASE < [2, 3]  # one that is out of bounds, where the result has no elements
TAKES_ELLIPSIS_AS_OUT = _RELEASE >= [2, 3]  # which asks for an array even if the result has no axes

CLIP: np.ufunc = vars(umath)["clip"]


def api_function(number: int) -> int:
    return memory.word(memory.field(vars(multiarray)["_ARRAY_API"], CAPSULE_POINTER) + 8 * number)


def ufunc_api_function(number: int) -> int:
    return memory.word(memory.field(vars(umath)["_UFUNC_API"], CAPSULE_POINTER) + 8 * number)


@functools.cache
def distribution(name: str) -> int:
    """Give the address of a function of NumPy's `distributions.h`; else 0."""
    found = getattr(ctypes.CDLL(sys.modules["numpy.random._generator"].__file__), name, None)
    return (found and ctypes.cast(found, ctypes.c_void_p).value) or 0


def implementation(function: Any) -> Any:
    """The C function behind a public one, without the Python code that looks for overrides."""
    return function.__wrapped__


def chooser_of(dispatcher: Any) -> object:
    """Give the function that picks the arguments in which a public function looks for overrides, or None."""
    is_as_laid_out = memory.field(dispatcher, _DISPATCHER_IMPLEMENTATION) == id(implementation(dispatcher))
    address = is_as_laid_out and memory.field(dispatcher, _DISPATCHER_CHOOSER)
    return memory.object_at(address) if address else None


@functools.cache
def loop_index(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...]) -> int | None:
    """Which of the ufunc's public inner loops takes and gives these types."""
    codes = "".join(dtype.char for dtype in dtypes)
    signature = f"{codes[:-1]}->{codes[-1]}"
    if signature not in ufunc.types:
        return None
    index = ufunc.types.index(signature)
    return index if memory.word(memory.field(ufunc, UFUNC_LOOPS) + 8 * index) else None


@functools.cache
def sums_by_buffer() -> bool:
    """Whether this release starts its pairwise sum afresh at each bufferful, even where nothing is cast."""
    values = np.zeros(BUFFER_SIZE + 1)
    values[[0, -2, -1]] = 2.0**60, -(2.0**60), 1.0  # the last survives only if the others have cancelled before
    with np.errstate():
        np.setbufsize(BUFFER_SIZE)
        return bool(values.sum() == 1.0)


@functools.cache
def is_as_expected() -> bool:
    state = memory.field(RAISING_STATE, CAPSULE_POINTER)
    modes = ctypes.c_int.from_address(state + STATE_MODES).value
    return (
        {name for name, shift in MODE_SHIFTS.items() if not modes >> shift & 7} == {"under"}
        and memory.word(state + STATE_BUFFER_SIZE) == BUFFER_SIZE
        and memory.INTS[(id(np.add) + UFUNC_LOOP_COUNT) >> 2] == np.add.ntypes
        and ctypes.string_at(memory.field(np.add, UFUNC_NAME)) == b"add"
    )


@functools.cache
def has_known_objects() -> bool:
    """Whether records, times and `flat` iterators are laid out as `cpython/layout.py` says."""
    table, time = np.zeros(1, [("a", "f8")]), np.datetime64(1, "h")
    record, flat, unit = table[0], table.flat, memory.field(time, layout.TIME_UNIT)
    dtype = time.dtype
    return (
        (memory.field(record, layout.RECORD_BASE), memory.field(flat, layout.FLAT_ARRAY)) == (id(table),) * 2
        and memory.field(record, layout.RECORD_DTYPE) == id(table.dtype)
        and memory.field(table.dtype, layout.DTYPE_FIELDS) in map(id, gc.get_referents(table.dtype.fields))
        and memory.word(memory.field(dtype, layout.DTYPE_TIME_DATA) + layout.TIME_DATA_UNIT) == unit
    )
