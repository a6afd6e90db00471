"""Has a kernel compute a range of a job's elements, tile by tile."""

from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering.jobs.memory import (
    FLAGS,
    POINTERS,
    SCRATCH,
    TILE,
    constant,
    get,
    has,
    least,
    operand,
    place,
    role,
    size,
    stride,
    use_job_of,
)
from pijit.codegen.native.primitives import (
    c,
    call_at,
    select,
    set_word,
    unsigned_quotient,
    unsigned_remainder,
    word,
)

UNLIMITED = 1 << 60


def divided_up(total: int, each: int) -> int:
    return unsigned_quotient(total + each - 1, each)


def note_flags(state: int, flags: int) -> None:
    set_word(state + FLAGS, word(state + FLAGS, "") | flags, "")


def raised() -> int:
    return c.fetestexcept(job.ALL_FLAGS) & job.ALL_FLAGS


def clear_flags() -> None:
    if raised():  # looking is cheaper than clearing
        c.feclearexcept(job.ALL_FLAGS)


def point_at(state: int, column: int, row: int, rows: int, length: int) -> tuple[int, int]:
    """Set the operands' pointers, and return the rows and columns from there in which none of them wraps round."""
    axis, at = 0, column
    while axis == 0 or axis < get(job.AXES):
        index = 0
        while index != constant(job.COUNT):
            own, pointer = at, state + POINTERS + 8 * index
            if role(index) & job.ROLLED and axis < get(job.AXES):
                own -= get(operand(index) + job.SHIFTS + 8 * axis)
                own += select(own < 0, size(axis), 0)
                length = select(axis == 0, least(length, size(0) - own), length)
                rows = select(axis == 1, least(rows, size(1) - own), rows)
            start = word(select(axis, pointer, place(operand(index) + job.ADDRESS)), "")
            set_word(pointer, start + own * stride(index, axis), "")
            index += 1
        axis, at = axis + 1, row
        if axis + 1 < get(job.AXES):
            at, row = unsigned_remainder(row, size(axis)), unsigned_quotient(row, size(axis))
    return rows, length


@shared
def compute(state: int, start: int, stop: int) -> int:
    """Have the kernel do these elements, counted in the order of traversal. What is to be reduced goes to the tile."""
    use_job_of(state)
    tile = state + TILE
    while start != stop:
        column, row, most = start, 0, least(stop - start, get(job.MOST_AT_ONCE))
        if start >= size(0):
            row = unsigned_quotient(start, size(0))
            column = start - row * size(0)
        length, rows, done = least(size(0) - column, most), 1, 0
        if length == size(0) and get(job.AXES) > 1:
            rows = least(unsigned_quotient(most, length), size(1) - unsigned_remainder(row, size(1)))
        while done != length:
            rows, count = point_at(state, column + done, row, rows, length - done)
            rows = select((count != length) & has(job.REDUCES), 1, rows)  # the tile is filled in order
            set_word(state + POINTERS + 8 * constant(job.COUNT), tile, "")
            note_flags(state, call_at("i64", get(job.KERNEL), state + POINTERS, rows, count, state + SCRATCH))
            done, tile = done + count, tile + rows * count * constant(job.RESULT_SIZE)
        start += rows * length
    return 0
