"""Stand-ins for some of NumPy's inner loops. They use the formulas of `exact_math`, and the loop where those fail.

Each takes the arguments of the loop as a kernel lays them out, the loop with its data, and some memory. Operands are
contiguous, and may be read and written up to the next multiple of eight elements.
"""

from typing import Any

from pijit.arrays.originals import np
from pijit.codegen.native.kernels import exact_math, job
from pijit.codegen.native.kernels.lanes import WIDTH, Lanes
from pijit.codegen.native.language import primitive, shared
from pijit.codegen.native.lowering.jobs.memory import SCRATCH, least
from pijit.codegen.native.lowering.jobs.tiles import note_flags, raised
from pijit.codegen.native.primitives import (
    below,
    call_at,
    load,
    real_of,
    select,
    set_word,
    shift_down,
    store,
    to_real,
    trailing_zeros,
    truncate,
    word,
)

# The memory: a bit for each element that is certain; and the places, operands and results of the others.
_PLACES = job.BLOCK // 8
_OPERANDS = _PLACES + 8 * job.BLOCK
_RESULTS = _OPERANDS + 8 * job.BLOCK + 64
MEMORY_BYTES = _RESULTS + 8 * job.BLOCK + 64

_lanes = primitive(lambda out, element, address: Lanes.load(out, element, address))
_spread = primitive(lambda out, number: Lanes.spread(out, number))
_parts = primitive(lambda out, lanes: lanes.value)
_doubles = primitive(lambda out, value: Lanes(out, "double", value.text))


def call_loop(call: int, loop: int, data: int, memory: int) -> None:
    note_flags(memory - SCRATCH, raised())  # some loops clear them
    call_at("i64", loop, call, call + job.LOOP_COUNT, call + job.LOOP_STEPS, data)


@shared
def settle_doubts(call: int, loop: int, data: int, memory: int, last: int) -> None:
    """`last` is the offset of the results among the loop's operands."""
    source, target, count = word(call, ""), word(call + last, ""), word(call + job.LOOP_COUNT, "")
    width, first, found = word(call + job.LOOP_STEPS, ""), 0, 0
    while first < count:
        doubts = ~word(memory + (first >> 3), "") & shift_down(-1, select(count - first < 64, 64 - count + first, 0))
        while doubts:
            at = (first + trailing_zeros(doubts)) * width
            set_word(memory + _PLACES + 8 * found, at, "")
            set_word(memory + _OPERANDS + width * found, word(source + at, ""), "")
            found, doubts = found + 1, doubts & doubts - 1
        first += 64
        if 2 * found > first + 32:  # picking them out would not pay
            call_loop(call, loop, data, memory)
            return
    if not found:
        return
    set_word(call, memory + _OPERANDS, "")
    set_word(call + last, memory + _RESULTS, "")
    set_word(call + job.LOOP_COUNT, found, "")
    call_loop(call, loop, data, memory)
    while found:
        found -= 1
        at = target + word(memory + _PLACES + 8 * found, "")
        if width == 8:
            set_word(at, word(memory + _RESULTS + 8 * found, ""), "")
        else:
            store("u32", at, load("u32", memory + _RESULTS + 4 * found, ""), "")


def _apply(formula: Any, element: str, call: int, loop: int, data: int, memory: int) -> None:
    source, target, count, index = word(call, ""), word(call + 8, ""), word(call + job.LOOP_COUNT, ""), 0
    while index < count:
        at = index * (8 if element == "double" else 4)
        exact_math.record(formula(_lanes(element, source + at)), target + at, memory + (index >> 3))
        index += WIDTH
    settle_doubts(call, loop, data, memory, 8)


@shared
def exp_of_doubles(call: int, loop: int, data: int, memory: int) -> None:
    _apply(exact_math.exp_of_double, "double", call, loop, data, memory)


@shared
def log_of_doubles(call: int, loop: int, data: int, memory: int) -> None:
    _apply(exact_math.log_of_double, "double", call, loop, data, memory)


@shared
def sin_of_doubles(call: int, loop: int, data: int, memory: int) -> None:
    _apply(exact_math.sine_of_double, "double", call, loop, data, memory)


@shared
def cos_of_doubles(call: int, loop: int, data: int, memory: int) -> None:
    _apply(exact_math.cosine_of_double, "double", call, loop, data, memory)


@shared
def exp_of_singles(call: int, loop: int, data: int, memory: int) -> None:
    _apply(exact_math.exp_of_single, "float", call, loop, data, memory)


@shared
def log_of_singles(call: int, loop: int, data: int, memory: int) -> None:
    _apply(exact_math.log_of_single, "float", call, loop, data, memory)


def _powers(call: int, memory: int, is_root: bool, factors: int, is_inverse: bool) -> None:
    source, target, count, index = word(call, ""), word(call + 16, ""), word(call + job.LOOP_COUNT, ""), 0
    while index < count:
        x, usual, first, second = exact_math.start_power(_lanes("double", source + 8 * index), is_root)
        high, low, left = _parts(first), _parts(second), factors
        while left:
            product = exact_math.times(_doubles(high), _doubles(low), x)
            high, low, left = _parts(product[0]), _parts(product[1]), left - 1
        if is_inverse:
            quotient = exact_math.inverse(_doubles(high), _doubles(low))
            high, low = _parts(quotient[0]), _parts(quotient[1])
        answer = exact_math.finish_power(_doubles(high), _doubles(low), usual)
        exact_math.record(answer, target + 8 * index, memory + (index >> 3))
        index += WIDTH


@shared
def power_of_doubles(call: int, loop: int, data: int, memory: int) -> None:
    """Raise doubles to one exponent that is a small multiple of a half. Any other goes to NumPy's loop."""
    bits = word(word(call + 8, ""), "")
    size = real_of(least(bits & ~(-1 << 63), _LARGEST + 1))
    halves = truncate(size * 2.0)
    if halves < 3 or to_real(halves) != size * 2.0:
        call_loop(call, loop, data, memory)
        return
    if halves & 1:
        _powers(call, memory, True, halves >> 1, bits < 0)
    else:
        _powers(call, memory, False, (halves >> 1) - 1, bits < 0)
    settle_doubts(call, loop, data, memory, 16)


@shared
def remainder_of_doubles(call: int, loop: int, data: int, memory: int) -> None:
    bits = word(word(call + 8, ""), "")
    if not below(bits - _LEAST_DIVISOR, _MOST_DIVISOR - _LEAST_DIVISOR):
        call_loop(call, loop, data, memory)
        return
    source, target, count, index = word(call, ""), word(call + 16, ""), word(call + job.LOOP_COUNT, ""), 0
    divisor = _spread(real_of(bits))
    while index < count:
        answer = exact_math.remainder_of_double(_lanes("double", source + 8 * index), divisor)
        exact_math.record(answer, target + 8 * index, memory + (index >> 3))
        index += WIDTH
    settle_doubts(call, loop, data, memory, 16)


_LEAST_DIVISOR, _MOST_DIVISOR = (int(np.float64(2.0**exponent).view(np.int64)) for exponent in (-400, 400))
_LARGEST = int(np.float64(exact_math.LARGEST_EXPONENT).view(np.int64))
SHORTCUTS: dict[tuple[Any, str], Any] = {
    (np.exp, "d"): exp_of_doubles,
    (np.log, "d"): log_of_doubles,
    (np.power, "d"): power_of_doubles,
    (np.remainder, "d"): remainder_of_doubles,
    (np.sin, "d"): sin_of_doubles,
    (np.cos, "d"): cos_of_doubles,
    (np.exp, "f"): exp_of_singles,
    (np.log, "f"): log_of_singles,
}
