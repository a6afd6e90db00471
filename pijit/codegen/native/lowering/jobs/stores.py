"""What a job needs if it stores: a test for overlap, and a temporary with which to finish or undo the store."""

from pijit.arrays.originals import np
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering.jobs.memory import (
    constant,
    get,
    has,
    magnitude,
    operand,
    place,
    put,
    role,
    size,
    stride,
)
from pijit.codegen.native.lowering.jobs.setup import make_contiguous, new_array
from pijit.codegen.native.primitives import address, c, entry_of, select, set_word, word
from pijit.cpython import layout

_BYTE = np.dtype(np.uint8)


@shared
def reach(index: int, upwards: int) -> int:
    """The address of the operand's first byte, or of the one after its last."""
    end, axis = get(operand(index) + job.ADDRESS) + upwards * (role(index) & job.ITEM_SIZE), 0
    while axis != get(job.AXES):
        end += select((stride(index, axis) > 0) == (upwards != 0), stride(index, axis) * (size(axis) - 1), 0)
        axis += 1
    return end


def _is_same_view(index: int, target: int) -> bool:
    same = get(operand(index) + job.ADDRESS) == get(operand(target) + job.ADDRESS)
    differences, axis = (role(index) ^ role(target)) & (job.ITEM_SIZE | job.ROLLED), 0
    while axis != get(job.AXES):
        differences |= select(size(axis) > 1, stride(index, axis) ^ stride(target, axis), 0)
        axis += 1
    return same & (differences == 0)


def _reads_what_it_writes(target: int) -> bool:
    index, low, high = 0, reach(target, 0), reach(target, 1)
    while role(index) & job.READ:
        if reach(index, 0) < high and reach(index, 1) > low and not _is_same_view(index, target):
            return True
        index += 1
    return False


def _overlaps_itself(target: int) -> bool:
    extent, axis = role(target) & job.ITEM_SIZE, 0
    while axis != get(job.AXES):
        if size(axis) > 1 and magnitude(stride(target, axis)) < extent:
            return True
        extent, axis = extent + magnitude(stride(target, axis)) * (size(axis) - 1), axis + 1
    return False


@shared
def prepare_store() -> int:
    """The kernel writes to the target and keeps its old values; or, where it also reads it, to a temporary."""
    target = constant(job.COUNT) - 3
    put(job.COPY_BACK, entry_of(copy_to_target))
    if _overlaps_itself(target):
        return 0
    put(job.IN_PLACE, not _reads_what_it_writes(target))
    if role(target) & job.FORWARD and (not get(job.IN_PLACE) or get(job.TOTAL) == 1):
        return 0
    if (
        has(job.MOVES)
        and not get(job.IN_PLACE)
        and (stride(0, 0) != stride(target, 0) or (role(0) ^ role(target)) & job.ITEM_SIZE)
    ):
        return 0
    if has(job.UNDOES) or not get(job.IN_PLACE):
        put(job.RESULT_SIZES, get(job.TOTAL) * (role(target) & job.ITEM_SIZE))
        put(job.TEMPORARY, new_array(address(_BYTE), 1, place(job.RESULT_SIZES), 0))
        if not get(job.TEMPORARY):
            return 0
    make_contiguous(target + 1, word(get(job.TEMPORARY) + layout.NDARRAY_DATA, "") if get(job.TEMPORARY) else 0)
    c.memcpy(place(operand(target + 2)), place(operand(target + 1 - get(job.IN_PLACE))), job.SHIFTS)
    return 1


@shared
def copy_to_target(pointers: int, rows: int, count: int, scratch: int) -> int:
    """A kernel that fills the target from the temporary."""
    index = constant(job.COUNT) - 3
    width, target, source = (
        role(index) & job.ITEM_SIZE,
        word(pointers + 8 * index, ""),
        word(pointers + 8 * index + 8, ""),
    )
    run = select(stride(index, 0) == width, count, 1)
    while rows:
        column = 0
        while column != count:
            if run == 1 and width == 8:
                set_word(target + column * stride(index, 0), word(source + column * 8, ""), "")
            else:
                c.memcpy(target + column * stride(index, 0), source + column * width, run * width)
            column += run
        rows, target, source = rows - 1, target + stride(index, 1), source + stride(index + 1, 1)
    return 0
