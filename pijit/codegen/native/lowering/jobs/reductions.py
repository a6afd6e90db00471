"""Reduces what a kernel computes, in NumPy's order and with NumPy's own loops."""

from typing import Any

from pijit.arrays import abi
from pijit.codegen.native.function import Value
from pijit.codegen.native.kernels import job
from pijit.codegen.native.kernels.choices import SHORT_ROW
from pijit.codegen.native.kernels.lanes import WIDTH, Lanes
from pijit.codegen.native.language import primitive, seldom, shared
from pijit.codegen.native.lowering.jobs.memory import (
    CALL,
    PARTS,
    POINTERS,
    SUMS,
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
from pijit.codegen.native.lowering.jobs.sums import half_of
from pijit.codegen.native.lowering.jobs.tiles import UNLIMITED, compute, divided_up, note_flags, point_at, raised
from pijit.codegen.native.lowering.picking import FLAGS, chosen_bits
from pijit.codegen.native.primitives import (
    below,
    c,
    call_at,
    load,
    select,
    set_word,
    store,
    unsigned_quotient,
    unsigned_remainder,
    word,
)

_IN_ORDER = 8  # floats; NumPy adds fewer than so many in order
_LONG_RUN = 2048  # bools; NumPy takes the last few hundred of a run one at a time
_SIGN = -1 << 63  # these as `_bits` gives them
_DOUBLE_INFINITY, _DOUBLE_NAN, _SINGLE_INFINITY, _SINGLE_NAN = (top << 48 for top in (0x7FF0, 0x7FF8, 0x7F80, 0x7FC0))


def _reads_in_place() -> bool:
    return has(job.AS_IS) and get(job.AXES) == 1 and stride(0, 0) == constant(job.RESULT_SIZE)


def _goes_by_runs() -> bool:
    """Whether it reduces an array with gaps, and NumPy's loop can take each run of elements where it is."""
    if not has(job.AS_IS) or not get(job.AXES) or _reads_in_place() or role(0) & job.ROLLED:
        return False
    if get(job.INNER) > 1:
        return least(size(0), get(job.INNER)) >= SHORT_ROW
    if has(job.PAIRWISE) and (size(0) < get(job.LENGTH) or has(job.BY_BUFFER)):
        return False
    return least(size(0), get(job.LENGTH)) >= SHORT_ROW


def _repeats_numpy() -> bool:
    """Whether each extreme can come from the very call that NumPy makes, so that no zero or NaN is in doubt."""
    return has(job.SIGNED_ZEROS) and has(job.WHOLE_ROWS) and _reads_in_place() and get(job.LENGTH) >= SHORT_ROW


def may_divide_row() -> bool:
    return not (has(job.BY_BUFFER | job.IN_ORDER) or _goes_by_runs() or _repeats_numpy())


@shared
def elements(state: int, start: int, count: int) -> int:
    """Where these elements stand, one after the other."""
    use_job_of(state)
    if _reads_in_place():
        return get(operand(0) + job.ADDRESS) + start * constant(job.RESULT_SIZE)
    compute(state, start, start + count)
    return state + TILE


def _most_elements() -> int:
    return select(_reads_in_place(), UNLIMITED, constant(job.AT_ONCE))


def _decide(total: int, source: int, last: int) -> None:
    """Do `any` or `all` of a run of bools, whose last vector starts at `last`."""
    neutral = -constant(job.IDENTITY)
    while source < last and chosen_bits(source) == neutral:
        source += FLAGS
    if chosen_bits(least(source, last)) != neutral:
        store("u8", total, neutral + 1, "")


@shared
def fold(state: int, totals: int, step: int, source: int, source_step: int, count: int) -> None:
    """NumPy's loop for `totals = function(totals, source)`. With a step of 0 it reduces."""
    use_job_of(state)
    if has(job.DECIDES) and (step == 0) & (source_step == 1) & below(count - FLAGS, _LONG_RUN):
        _decide(totals, source, source + count - FLAGS)
        return
    call = state + CALL
    for index, value in enumerate((totals, source, totals, step, source_step, step, count)):
        set_word(call + 8 * index, value, "")
    call_at("i64", get(job.FOLD), call, call + 48, call + 24, get(job.FOLD_DATA))


@shared
def start_totals(state: int, totals: int, count: int) -> None:
    use_job_of(state)
    width = constant(job.RESULT_SIZE)
    if not constant(job.IDENTITY) | constant(job.IDENTITY + 8):
        c.memset(totals, 0, count * width)
        return
    c.memcpy(totals, get(job.PLAN) + job.IDENTITY, width * (count != 0))
    done = 1
    while done < count:
        c.memcpy(totals + done * width, totals, least(done, count - done) * width)
        done *= 2


def _bits(at: int) -> int:
    """Load the bits of a float, with its sign as the highest."""
    return word(at, "") if constant(job.RESULT_SIZE) == 8 else load("u32", at, "") << 32


def _is_nan(bits: int) -> bool:
    return below(select(constant(job.RESULT_SIZE) == 8, _DOUBLE_INFINITY, _SINGLE_INFINITY), bits & ~_SIGN)


def _is_in_doubt(total: int) -> bool:
    return (_bits(total) << 1 == 0) | _is_nan(_bits(total))


@primitive
def _has_opposite(out: Any, element: str, source: Value, total: Value) -> Value:
    """Whether one of a vector of floats differs from the total in its sign alone."""
    lanes = Lanes.load(out, element, source)
    bits = total if element == "i64" else out.value(element, f"trunc {total} to {element}")
    totals = Lanes.spread(out, bits)
    found = (lanes - totals).equals(-1 << int(element[1:]) - 1)
    return out.value("i1", f"icmp ne {out.value('i8', f'bitcast {found.value} to i8')}, 0")


def _skip_like_zeros(element: str, width: int, total: int, source: int, length: int) -> int:
    """Count the first elements, among which there is no zero of the other sign than the total's."""
    index = 0
    while index + WIDTH <= length and not _has_opposite(element, source + index * width, total):
        index += WIDTH
    return index


@shared
def refuse_unclear_extremes(state: int, totals: int, source: int, rows: int, length: int) -> None:
    """Leave a maximum or minimum to NumPy if its bits are in doubt.

    NumPy's loops choose differently between the two zeros, and only some keep the bits of an unusual NaN.
    """
    use_job_of(state)
    usual_nan = select(constant(job.RESULT_SIZE) == 8, _DOUBLE_NAN, _SINGLE_NAN)
    while rows:
        index = select(_is_in_doubt(totals), 0, length)
        if _bits(totals) << 1 == 0:
            if constant(job.RESULT_SIZE) == 8:
                index = _skip_like_zeros("i64", 8, _bits(totals), source, length)
            else:
                index = _skip_like_zeros("i32", 4, _bits(totals) >> 32, source, length)
        while index != length:
            bits = _bits(source + index * constant(job.RESULT_SIZE))
            if (bits ^ _bits(totals) == _SIGN) | (_is_nan(bits) & (bits != usual_nan)):
                note_flags(state, job.REFUSED)
            index += 1
        rows, totals, source = rows - 1, totals + constant(job.RESULT_SIZE), source + length * constant(job.RESULT_SIZE)


@shared
def reduce_rows(state: int, totals: int, source: int, rows: int, length: int) -> None:
    use_job_of(state)
    if get(job.ROW_SUMS):
        call_at("i64", get(job.ROW_SUMS), totals, source, rows, length, state + SUMS)
        return
    width, index = constant(job.RESULT_SIZE), 0
    start_totals(state, totals, rows)
    if get(job.FOLD_MANY) and length << has(job.COMPLEX) < select(has(job.PAIRWISE), _IN_ORDER, SHORT_ROW):
        call_at("i64", get(job.FOLD_MANY), totals, source, rows, length * width, length, width)
    else:
        note_flags(state, raised())  # some loops clear them
        while index != rows:
            fold(state, totals + index * width, 0, source + index * length * width, width, length)
            index += 1
    if has(job.SIGNED_ZEROS):
        refuse_unclear_extremes(state, totals, source, rows, length)


def _half(count: int) -> int:
    """Where NumPy's pairwise sum divides."""
    return (count & ~7) >> 1 if has(job.COMPLEX) else half_of(count)


@shared
def reduce_tree(state: int, total: int, start: int, count: int, spare: int) -> None:
    use_job_of(state)
    if count <= _most_elements():
        reduce_rows(state, total, elements(state, start, count), 1, count)
        return
    if not has(job.PAIRWISE | job.SIGNED_ZEROS):  # integers and bools may be taken in any order
        start_totals(state, total, 1)
        while count:
            part = least(count, constant(job.AT_ONCE))
            fold(state, total, 0, elements(state, start, part), constant(job.RESULT_SIZE), part)
            start, count = start + part, count - part
        return
    half = _half(count)
    reduce_tree(state, spare, start, half, spare + 2 * job.WIDEST)
    reduce_tree(state, spare + constant(job.RESULT_SIZE), start + half, count - half, spare + 2 * job.WIDEST)
    reduce_rows(state, total, spare, 1, 2)


def _is_decided(total: int) -> bool:
    return has(job.DECIDES) and load("u8", total, "") != constant(job.IDENTITY)


def _reduce_long_row(state: int, total: int, start: int, stop: int) -> None:
    if not has(job.BY_BUFFER | job.IN_ORDER):
        reduce_tree(state, total, start, stop - start, state + PARTS)
        return
    start_totals(state, total, 1)
    in_order = select(has(job.DECIDES), _most_elements(), constant(job.AT_ONCE))  # NumPy's loop ends early too
    while start != stop and not _is_decided(total):
        count = least(stop - start, select(has(job.IN_ORDER), in_order, abi.BUFFER_SIZE))
        if has(job.IN_ORDER):
            fold(state, total, 0, elements(state, start, count), constant(job.RESULT_SIZE), count)
        else:
            reduce_tree(state, state + PARTS, start, count, state + PARTS + job.WIDEST)
            fold(state, total, 0, state + PARTS, constant(job.RESULT_SIZE), 1)
        start += count


def results() -> int:
    return get(operand(constant(job.COUNT)) + job.ADDRESS)


def _reduce_innermost(state: int, row: int, stop: int) -> None:
    length = get(job.LENGTH)
    at_once = unsigned_quotient(least(_most_elements(), 8 * job.BLOCK), length)
    while row != stop:
        totals, rows = results() + row * constant(job.RESULT_SIZE), least(stop - row, at_once)
        if rows:
            reduce_rows(state, totals, elements(state, row * length, rows * length), rows, length)
        else:
            _reduce_long_row(state, totals, row * length, row * length + length)
        row += select(rows, rows, 1)


def _reduce_piece(state: int, piece: int) -> None:
    """One of the subtrees of a single long row."""
    start, count, bit = 0, get(job.LENGTH), get(job.PIECES) >> 1
    while bit:
        half = _half(count)
        start, count, bit = start + select(piece & bit, half, 0), select(piece & bit, count - half, half), bit >> 1
    reduce_tree(state, place(job.PARTIALS) + piece * constant(job.RESULT_SIZE), start, count, state + PARTS)


@seldom
def finish_reduction(state: int) -> int:
    """Give a reduction its result if it had no elements, or one row that was done in pieces."""
    use_job_of(state)
    if not get(job.TOTAL):
        start_totals(state, results(), get(job.OUTER) * get(job.INNER))
        return 0
    count = get(job.PIECES)
    while count > 1:
        count >>= 1
        reduce_rows(state, state + TILE, place(job.PARTIALS), count, 2)
        c.memcpy(select(count > 1, place(job.PARTIALS), results()), state + TILE, count * constant(job.RESULT_SIZE))
    return 0


def columns_at_once() -> int:
    return select(_reads_in_place() or _goes_by_runs(), 8 * job.BLOCK, constant(job.AT_ONCE))


@shared
def fold_runs(state: int, totals: int, step: int, start: int, count: int, rows: int) -> None:
    """Fold elements of the array where they are: so many from `start` on, and then again in each further row."""
    use_job_of(state)
    while rows:
        done, alike = 0, 1
        while done != count:
            line = unsigned_quotient(start + done, size(0))
            column = start + done - line * size(0)
            length = least(count - done, size(0) - column)
            point_at(state, column, line, 1, length)
            source, left = word(state + POINTERS, ""), size(1) - unsigned_remainder(line, size(1))
            lines = 1  # those that follow at equal distances need no search
            if step and size(0) == get(job.INNER):
                alike = lines = least(rows, left)
            elif not step and length == size(0):
                lines = least(unsigned_quotient(count - done, length), left)
            index = 0
            while index != lines:
                if not step and _is_decided(totals):
                    return
                fold(state, totals + done * step, step, source + index * stride(0, 1), stride(0, 0), length)
                index += 1
            done += length * select(step, 1, lines)
        rows, start = rows - alike, start + alike * get(job.INNER)


def _reduce_outer(state: int, task: int, stop: int) -> None:
    """Reduce along an outer axis. Each task adds up rows, in order, for some of the columns."""
    width, inner, length = constant(job.RESULT_SIZE), get(job.INNER), get(job.LENGTH)
    most = columns_at_once()
    bands = divided_up(inner, most)
    while task != stop:
        outer, column = unsigned_quotient(task, bands), unsigned_remainder(task, bands) * most
        totals, columns = results() + (outer * inner + column) * width, least(inner - column, most)
        start_totals(state, totals, columns)
        row, at_once = 0, select(bands == 1, unsigned_quotient(most, inner), 1)
        if _goes_by_runs():
            fold_runs(state, totals, width, outer * length * inner + column, columns, length)
            row = length
        while row != length:
            last = least(length, row + at_once)
            source = elements(state, (outer * length + row) * inner + column, (last - row) * columns)
            if get(job.FOLD_MANY) and last - row > 3:
                call_at("i64", get(job.FOLD_MANY), totals, source, columns, width, last - row, columns * width)
                row = last
            elif not has(job.PAIRWISE):
                note_flags(state, raised())  # some loops clear them
            while row != last:
                fold(state, totals, width, source, width, columns)
                row, source = row + 1, source + columns * width
        task += 1


def _reduce_rows_by_runs(state: int, row: int, stop: int) -> None:
    length, source, left = get(job.LENGTH), 0, 0
    start_totals(state, results() + row * constant(job.RESULT_SIZE), stop - row)
    while row != stop:
        total = results() + row * constant(job.RESULT_SIZE)
        if size(0) != length:
            fold_runs(state, total, 0, row * length, length, 1)
        else:
            if not left:
                point_at(state, 0, row, 1, length)
                source, left = word(state + POINTERS, ""), size(1) - unsigned_remainder(row, size(1))
            fold(state, total, 0, source, stride(0, 0), length)
            source, left = source + stride(0, 1), left - 1
        if has(job.SIGNED_ZEROS) and _is_in_doubt(total):
            reduce_tree(state, total, row * length, length, state + PARTS)
        row += 1


def _find_extremes(state: int, row: int, stop: int) -> None:
    """NumPy starts from a row's first element."""
    width, length = constant(job.RESULT_SIZE), get(job.LENGTH)
    while row != stop:
        total, source = results() + row * width, get(operand(0) + job.ADDRESS) + row * length * width
        c.memcpy(total, source, width)
        fold(state, total, 0, source + width, width, length - 1)
        row += 1


@shared
def reduce_tasks(state: int, start: int, stop: int) -> int:
    use_job_of(state)
    if get(job.INNER) > 1:
        _reduce_outer(state, start, stop)
    elif _goes_by_runs():
        _reduce_rows_by_runs(state, start, stop)
    elif _repeats_numpy():
        _find_extremes(state, start, stop)
    elif get(job.PIECES) == 1:
        _reduce_innermost(state, start, stop)
    else:
        while start != stop:
            _reduce_piece(state, start)
            start += 1
    return 0
