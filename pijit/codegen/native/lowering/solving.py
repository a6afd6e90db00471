"""Inverts, factors and solves with one small matrix of doubles, by the inner loop that NumPy would call.

The rest of NumPy's call takes several times as long as LAPACK does.
"""

from typing import Any

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import primitive, shared
from pijit.codegen.native.lowering.jobs import tiles
from pijit.codegen.native.lowering.jobs.memory import place, put
from pijit.codegen.native.lowering.jobs.setup import new_array
from pijit.codegen.native.lowering.references import decref_harmless
from pijit.codegen.native.lowering.sequences import array_data, array_size, array_stride
from pijit.codegen.native.primitives import below, c, call_at, load, word
from pijit.cpython import layout

_LARGEST = 32  # rows or columns
_NAMES = ("inv", "cholesky_lo", "solve", "solve1")  # their result has the shape of their last operand
_DOUBLE = np.dtype(np.float64)
# The loop's arguments, where a kernel's numbers would be: three addresses, three sizes and nine strides.
_ADDRESSES, _SIZES, _STRIDES = job.NUMBERS, job.NUMBERS + 24, job.NUMBERS + 48


@primitive
def loop_for(out: Any, function: Any, args: tuple[Any, ...]) -> int | None:
    """Give the number of the loop, if the routine is one of those and has no stack of matrices."""
    if type(function) is not np.ufunc or function.__name__ not in _NAMES:
        return None
    ranks = [arg.kind.detail[1] for arg in args[: function.nin]]
    is_single = ranks[0] == 2 and ranks[-1] == 2 - (function.__name__ == "solve1")
    return abi.loop_index(function, (_DOUBLE,) * function.nargs) if is_single else None


def _rank(array: int) -> int:
    return load("i32", array + layout.NDARRAY_RANK, "")


def _describe(array: int, index: int, strides: int) -> int:
    """Give where the next array's strides go."""
    put(_ADDRESSES + 8 * index, array_data(array))
    put(_STRIDES + 8 * index, 0)
    put(strides, array_stride(array, 0))
    put(strides + 8, array_stride(array, _rank(array) - 1))
    return strides + 8 * _rank(array)


@shared
def solve(ufunc: int, offset: int, count: int, matrix: int, last: int) -> int:
    """Give 0 where NumPy is to do the work, as for a singular matrix. With one operand, `last` is the matrix."""
    rows, columns = array_size(matrix, 0), array_size(last, _rank(last) - 1)
    if array_size(matrix, 1) != rows or array_size(last, 0) != rows:
        return 0
    if not (below(rows - 2, _LARGEST) and below(columns - 2, _LARGEST)):
        return 0
    put(job.RESULT_SIZES, rows)
    put(job.RESULT_SIZES + 8, columns)
    result = new_array(word(matrix + layout.NDARRAY_DTYPE, ""), _rank(last), place(job.RESULT_SIZES), 0)
    if not result:
        return 0
    strides = _describe(matrix, 0, _STRIDES + 8 * count + 8)
    _describe(result, count, _describe(last, 1, strides) if count == 2 else strides)
    for index, size in enumerate((1, rows, columns)):
        put(_SIZES + 8 * index, size)
    tiles.clear_flags()
    function, data = word(word(ufunc + abi.UFUNC_LOOPS, "") + offset, ""), word(ufunc + abi.UFUNC_LOOP_DATA, "")
    call_at("i64", function, place(_ADDRESSES), place(_SIZES), place(_STRIDES), word(data + offset, "") if data else 0)
    if tiles.raised() or c.PyErr_Occurred():
        decref_harmless(result)
        return 0
    return result
