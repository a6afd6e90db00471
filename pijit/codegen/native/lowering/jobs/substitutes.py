"""Kernels that stand in for the generated one where it would lose to NumPy.

One calls a lone ufunc's own loop on the operands where they are, and one `memmove`, as NumPy does. The third copies the
operands that have gaps, as NumPy's buffers do, so that the vector loop can run.
"""

from pijit.arrays import abi
from pijit.codegen.native.kernels import job
from pijit.codegen.native.kernels.choices import SHORT_ROW
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering.jobs.memory import (
    CALL,
    IS_GATHERED,
    POINTERS,
    STARTS,
    constant,
    get,
    has,
    least,
    place,
    put,
    role,
    size,
    stride,
    use_job_of,
)
from pijit.codegen.native.lowering.jobs.tiles import UNLIMITED
from pijit.codegen.native.primitives import c, call_at, entry_of, load, select, set_word, store, word

_LEAST_MOVED = 512  # bytes
_MOST_LANES = 64  # so many elements leave nothing for a kernel's last loop, which goes by the operands' own strides


def _loop_operand(position: int) -> int:
    return constant(job.LOOP_OPERANDS + 16 * position)


def _number_for(position: int) -> int:
    return place(job.PARTIALS + job.WIDEST * position)


def _convert_numbers() -> None:
    """Give each number the type that the loop takes. An integer's low bytes come first, so it needs nothing."""
    position = 0
    while position != constant(job.LOOP_INPUTS):
        if _loop_operand(position) < 0:
            source, target = place(job.NUMBERS + job.WIDEST * ~_loop_operand(position)), _number_for(position)
            set_word(target, word(source, ""), "")
            types = constant(job.LOOP_OPERANDS + 16 * position + 8)
            set_word(target + 8, select(types >> 8 == ord("D"), word(source + 8, ""), 0), "")
            if types & 255 == ord("f"):
                store("f32", target, load("f64", source, ""), "")
        position += 1


@shared
def call_own_loop(pointers: int, rows: int, count: int, scratch: int) -> int:
    state = pointers - POINTERS
    use_job_of(state)
    if count == 1:  # some loops take another way for one element in place
        return call_at("i64", get(job.OWN_KERNEL), pointers, rows, count, scratch)
    call, ufunc, position, downs = state + CALL, get(job.UFUNCS), 0, state + STARTS + 8 * job.MOST_LOOP_OPERANDS
    loop = word(word(ufunc + abi.UFUNC_LOOPS) + 8 * constant(job.LOOP))
    data = word(word(ufunc + abi.UFUNC_LOOP_DATA) + 8 * constant(job.LOOP))
    while position <= constant(job.LOOP_INPUTS):
        index, at, step, down = _loop_operand(position), _number_for(position), 0, 0
        if index >= 0:
            at, step, down = word(pointers + 8 * index, ""), stride(index, 0), stride(index, 1)
        set_word(state + STARTS + 8 * position, at, "")
        set_word(downs + 8 * position, down, "")
        set_word(call + job.LOOP_STEPS + 8 * position, step, "")
        position += 1
    set_word(call + job.LOOP_COUNT, count, "")
    while rows:
        for offset in range(0, 8 * job.MOST_LOOP_OPERANDS, 8):
            start = word(state + STARTS + offset, "")
            set_word(call + offset, start, "")
            set_word(state + STARTS + offset, start + word(downs + offset, ""), "")
        call_at("i64", loop, call, call + job.LOOP_COUNT, call + job.LOOP_STEPS, data)
        rows -= 1
    return 0


@shared
def move_rows(pointers: int, rows: int, count: int, scratch: int) -> int:
    use_job_of(pointers - POINTERS)
    last = constant(job.COUNT) - 1
    source, target = word(pointers, ""), word(pointers + 8 * last, "")
    while rows:
        c.memmove(target, source, count * (role(0) & job.ITEM_SIZE))
        rows, source, target = rows - 1, source + stride(0, 1), target + stride(last, 1)
    return 0


def _is_unusual(index: int) -> bool:
    """Whether the operand keeps the kernel's vector loop from running."""
    expected = select(role(index) & job.STILL, 0, role(index) & job.ITEM_SIZE)
    return (stride(index, 0) != expected) & (role(index) & job.UNREAD == 0)


def _gather_as(type: str, width: int, target: int, source: int, step: int, count: int) -> None:
    end = target + count * width
    while target != end:
        for lane in range(8):
            store(type, target + lane * width, load(type, source + lane * step, ""), "")
        target, source = target + 8 * width, source + 8 * step


def _gather(target: int, source: int, step: int, count: int, width: int) -> None:
    for known, type in ((1, "u8"), (2, "u16"), (4, "u32"), (8, "i64")):
        if width == known:
            _gather_as(type, known, target, source, step, count)


@shared
def call_on_copies(pointers: int, rows: int, count: int, scratch: int) -> int:
    state = pointers - POINTERS
    use_job_of(state)
    operands, starts, flags, row = constant(job.COUNT), state + STARTS, 0, 0
    c.memcpy(starts, pointers, 8 * operands + 8)
    while row != rows:
        column = 0
        while column != count:
            whole = least(count - column, job.BLOCK) & -_MOST_LANES
            length, index, copy = select(whole, whole, count - column), 0, scratch + constant(job.SCRATCH)
            while index != operands:
                at = word(starts + 8 * index, "") + row * stride(index, 1) + column * stride(index, 0)
                if whole and _is_unusual(index):
                    copy -= job.BLOCK * (role(index) & job.ITEM_SIZE)
                    _gather(copy, at, stride(index, 0), whole, role(index) & job.ITEM_SIZE)
                    at = copy
                set_word(pointers + 8 * index, at, "")
                index += 1
            tile = word(starts + 8 * operands, "") + (row * count + column) * constant(job.RESULT_SIZE)
            set_word(pointers + 8 * operands, tile, "")
            set_word(state + IS_GATHERED, whole, "")
            flags |= call_at("i64", get(job.OWN_KERNEL), pointers, 1, length, scratch)
            column += length
        row += 1
    set_word(state + IS_GATHERED, 0, "")
    return flags


@shared
def choose_substitute() -> None:
    """Replace the job's kernel if its rows are long enough for one of these, and lie so that it pays."""
    unusual, fixed, index = 0, 0, 0
    while index != constant(job.COUNT):
        is_copyable = (role(index) & (job.READ | job.STILL) == job.READ) & (role(index) & job.ITEM_SIZE != job.WIDEST)
        unusual, fixed = unusual | _is_unusual(index), fixed | _is_unusual(index) & (not is_copyable)
        index += 1
    put(job.OWN_KERNEL, get(job.KERNEL))
    if has(job.BY_LOOP):
        # Only a loop that rounds correctly is sure to give the same bits for a target with gaps.
        is_safe = not (has(job.STORES) and role(index - 3) & job.FORWARD and _is_unusual(index - 1))
        if is_safe and size(0) >= select(unusual, SHORT_ROW, constant(job.LEAST_DENSE)):
            _convert_numbers()
            put(job.KERNEL, entry_of(call_own_loop))
            put(job.MOST_AT_ONCE, UNLIMITED)
    elif has(job.CLONES) and not unusual and size(0) * (role(0) & job.ITEM_SIZE) >= _LEAST_MOVED:
        put(job.KERNEL, entry_of(move_rows))
    elif has(job.GATHERS) and unusual and not fixed and size(0) >= _MOST_LANES:
        put(job.KERNEL, entry_of(call_on_copies))
