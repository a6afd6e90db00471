"""Products of vectors and matrices, by the loop of `np.matmul`, which calls the routines that NumPy always does."""

from pijit.arrays import abi
from pijit.arrays.classes import storage_of
from pijit.arrays.originals import np
from pijit.arrays.steps import CALL_WORK, Product
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import context, sharing
from pijit.codegen.native.lowering.arrays import data_of, size_and_stride
from pijit.codegen.native.lowering.jobs import driver, tiles
from pijit.codegen.native.lowering.jobs.memory import get, operand, place, put
from pijit.codegen.native.lowering.jobs.setup import allocate
from pijit.codegen.native.lowering.references import decref_harmless
from pijit.codegen.native.primitives import Operand, address, c, call_at, load, require, select, store, unlikely, word

# The loop's arguments, where a kernel's numbers would be: three addresses, four sizes and nine strides.
_ADDRESSES, _SIZES, _STRIDES = job.NUMBERS, job.NUMBERS + 24, job.NUMBERS + 56
_LONG = 1_000_000  # multiplications


@shared
def multiply_matrices(loop: int, shares: int) -> int:
    """0 if NumPy would have something to report."""
    thread = c.PyEval_SaveThread() if shares else 0
    tiles.clear_flags()
    function, data = (
        word(word(address(np.matmul) + abi.UFUNC_LOOPS) + loop),
        word(address(np.matmul) + abi.UFUNC_LOOP_DATA),
    )
    call_at("i64", function, place(_ADDRESSES), place(_SIZES), place(_STRIDES), word(data + loop))
    flags = tiles.raised()
    if shares:
        c.PyEval_RestoreThread(thread)
    if flags and driver.is_reported(flags):
        if get(operand(0) + job.OBJECT):
            decref_harmless(get(operand(0) + job.OBJECT))
        return 0
    return 1


def array_kernel_product(k: Product, left: Operand, right: Operand, *objects: Operand) -> tuple[int]:
    first, second = k.ranks
    rows, row_step = size_and_stride(left, first, 0) if first == 2 else (1, 0)
    inner, left_step = size_and_stride(left, first, first - 1)
    other, right_step = size_and_stride(right, second, 0)
    columns, column_step = size_and_stride(right, second, 1) if second == 2 else (1, 0)
    require(inner == other)
    put(job.RESULT_SIZES, rows if first == 2 else columns)
    put(job.RESULT_SIZES + 8, columns)
    put(operand(0) + job.OBJECT, address(k.dtype))
    put(job.IS_REVERSED, 0)
    result, width = allocate(0, first + second - 2, place(job.RESULT_SIZES)), k.dtype.itemsize
    require(result)
    steps = row_step, left_step, right_step, column_step, columns * width, width
    for index, value in enumerate((data_of(left), data_of(right), result, 1, rows, inner, columns, 0, 0, 0)):
        put(_ADDRESSES + 8 * index, value)
    for index, size in enumerate((rows, inner, inner, columns, rows, columns)):
        put(_STRIDES + 24 + 8 * index, select(size == 1, 0, steps[index]))
    shares = unlikely(rows * inner * columns > _LONG) and sharing.has_company()
    if unlikely(shares):
        sharing.begin(objects)
    succeeded = multiply_matrices(8 * k.loop, shares)
    if unlikely(shares):
        sharing.end(objects)
    require(succeeded)
    context.add_work(CALL_WORK)
    if k.is_dot and inner == 1:  # `dot` then multiplies, without adding to a zero
        store(
            storage_of(k.dtype),
            result,
            load(storage_of(k.dtype), data_of(left), "") * load(storage_of(k.dtype), data_of(right), ""),
            "",
        )
    return (0,)
