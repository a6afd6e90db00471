"""What a job needs if it stores: a test for overlap, and a temporary with which to finish or undo the store."""

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import seldom, shared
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
from pijit.codegen.native.lowering.references import has_type
from pijit.codegen.native.lowering.sharing import has_company_of_program
from pijit.codegen.native.primitives import address, c, entry_of, load, remainder, select, set_word, word
from pijit.cpython import layout

_BYTE = np.dtype(np.uint8)

# How an operand may lie to the target: it is the same view; its bounds overlap the target's; it may share elements
# with it; and NumPy makes a copy because of that.
_SAME, _NEAR, _OVERLAPS, _COPIED = 1, 2, 4, 8


@shared
def reach(index: int, upwards: int, period: int) -> int:
    """The address of the operand's first byte, or of the one after its last. With a period, the axes that move by
    multiples of it are left out."""
    end, axis = get(operand(index) + job.ADDRESS) + upwards * (role(index) & job.ITEM_SIZE), 0
    while axis != get(job.AXES):
        if not period or remainder(stride(index, axis), period):
            end += select((stride(index, axis) > 0) == (upwards != 0), stride(index, axis) * (size(axis) - 1), 0)
        axis += 1
    return end


@seldom
def interleaves(index: int, target: int) -> int:
    """Whether the operand lies in the gaps of the target, as one column of a matrix does in those of another."""
    axis = 0
    while axis != get(job.AXES):
        period = magnitude(stride(target, axis))
        if period:
            low, other = reach(target, 0, period), reach(index, 0, period)
            offset = remainder(remainder(other - low, period) + period, period)
            if offset >= reach(target, 1, period) - low and offset + reach(index, 1, period) - other <= period:
                return 1
        axis += 1
    return 0


def _is_same_view(index: int, target: int) -> bool:
    same = get(operand(index) + job.ADDRESS) == get(operand(target) + job.ADDRESS)
    differences, axis = (role(index) ^ role(target)) & (job.ITEM_SIZE | job.ROLLED), 0
    while axis != get(job.AXES):
        differences |= select(size(axis) > 1, stride(index, axis) ^ stride(target, axis), 0)
        axis += 1
    return same & (differences == 0)


def _relations(target: int) -> int:
    """How the operands lie to the target."""
    index, low, high, found = 0, reach(target, 0, 0), reach(target, 1, 0), 0
    while role(index) & job.READ:
        if reach(index, 0, 0) < high and reach(index, 1, 0) > low:
            if _is_same_view(index, target):
                found |= _SAME
            elif interleaves(index, target):
                found |= _NEAR
            else:
                is_ahead = (get(job.AXES) == 1) & (reach(index, 0, 0) > low)
                found |= _NEAR | _OVERLAPS | select(is_ahead | has(job.MOVES), 0, _COPIED)
        index += 1
    return found


def _overlaps_itself(target: int) -> bool:
    extent, axis = role(target) & job.ITEM_SIZE, 0
    while axis != get(job.AXES):
        if size(axis) > 1 and magnitude(stride(target, axis)) < extent:
            return True
        extent, axis = extent + magnitude(stride(target, axis)) * (size(axis) - 1), axis + 1
    return False


def _may_be_watched() -> bool:
    """Whether another thread or process could see elements change that are then put back."""
    root = get(job.TARGET_ROOT)
    owner = select(word(root + layout.NDARRAY_BASE, ""), word(root + layout.NDARRAY_BASE, ""), root)
    if not has_type(owner, np.ndarray) or not load("i32", owner + layout.NDARRAY_FLAGS, "") & layout.NDARRAY_OWNS_DATA:
        return True
    return has_company_of_program() != 0


def _is_copied_at_once(target: int, relations: int) -> bool:
    """Do an assignment here if it is to the same view, which NumPy skips, or shifts a vector within its memory."""
    width = role(target) & job.ITEM_SIZE
    is_shift = has(job.MOVES) and relations & _OVERLAPS and (stride(0, 0) == width) & (stride(target, 0) == width)
    if not has(job.COPIES) or not (is_shift or relations == _SAME):
        return False
    if is_shift:
        c.memmove(get(operand(target) + job.ADDRESS), get(operand(0) + job.ADDRESS), get(job.TOTAL) * width)
    put(job.TOTAL, 0)
    return True


def _depends_on_numpy(target: int, relations: int) -> bool:
    """Whether the result would depend on the way that NumPy takes through operands that are near the target."""
    if role(target) & job.FORWARD and (relations & _NEAR or get(job.TOTAL) == 1):
        return True
    is_unlike = stride(0, 0) != stride(target, 0) or (role(0) ^ role(target)) & job.ITEM_SIZE
    return has(job.MOVES) and relations & _OVERLAPS != 0 and is_unlike != 0


@shared
def prepare_store() -> int:
    """Choose where the kernel writes: to the target, keeping its old values if it may have to undo that, or to a
    temporary that is copied to the target once all is well. 0 if NumPy has to do the work."""
    target = constant(job.COUNT) - 3
    put(job.COPY_BACK, entry_of(copy_to_target))
    if _overlaps_itself(target):
        return 0
    relations = _relations(target)
    if _is_copied_at_once(target, relations):
        return 1
    if _depends_on_numpy(target, relations):
        return 0
    reads_target = relations & select(has(job.REPEATS), _OVERLAPS | _SAME, _OVERLAPS)
    put(job.IN_PLACE, not reads_target and not (has(job.UNDOES) and _may_be_watched()))
    if has(job.UNDOES) or not get(job.IN_PLACE):
        put(job.RESULT_SIZES, get(job.TOTAL) * (role(target) & job.ITEM_SIZE))
        if has(job.MASKED) or (has(job.LONE) and not relations & _COPIED and get(job.RESULT_SIZES) > abi.SCRATCH_BYTES):
            return 0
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
