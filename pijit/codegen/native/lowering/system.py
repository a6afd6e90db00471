"""What machine code asks of the system. No other lowering calls a function that only some systems have."""

from pijit.codegen.native import symbols
from pijit.codegen.native.language import seldom, shared
from pijit.codegen.native.primitives import (
    below,
    c,
    count_of_ones,
    leading_zeros,
    load,
    memory_of,
    select,
    set_word,
    shift_down,
    unsigned_quotient,
    unsigned_remainder,
    wide_division_instruction,
    word,
)
from pijit.platform import IS_LINUX, IS_MACOS, IS_WINDOWS, address_space, cores, machine, processor

COUNTS_FAULTS = IS_LINUX  # and can map pages in advance
_IS_MUSL = IS_LINUX and not machine.glibc_version()
_ANSWER = symbols.zeros("answer", cores.AFFINITY_BYTES // 8)  # of a system call; only the region's thread makes them
_SECOND, _FOR_EVER = 1_000_000_000, 0xFFFFFFFF
_USUAL_STACK_BYTES = 8 << 20
_LOWER_HALF = 0xFFFFFFFF


def thread_identity() -> int:
    """The number that `threading.get_ident` gives."""
    return c.GetCurrentThreadId() if IS_WINDOWS else c.pthread_self()


def sleep(microseconds: int) -> None:
    c.Sleep(1) if IS_WINDOWS else c.usleep(microseconds)


@seldom
def find_stack(bounds: int) -> int:
    """Write the lowest address of this thread's stack, and after it the highest. 0 if they cannot be found."""
    answer = memory_of(_ANSWER)
    if IS_WINDOWS:
        c.GetCurrentThreadStackLimits(answer, bounds + 8)
        set_word(bounds, word(answer, "") + address_space.GUARD_BYTES, "")
        return 1
    if IS_MACOS:
        high, size = c.pthread_get_stackaddr_np(c.pthread_self()), c.pthread_get_stacksize_np(c.pthread_self())
    else:
        if c.pthread_getattr_np(c.pthread_self(), answer):
            return 0
        c.pthread_attr_getstack(answer, bounds, bounds + 8)
        c.pthread_attr_destroy(answer)
        high, size = word(bounds, "") + word(bounds + 8, ""), word(bounds + 8, "")
    if _IS_MUSL and c.gettid() == c.getpid():  # it reports only what the first thread has used so far
        c.getrlimit(address_space.STACK_LIMIT, answer)
        size = select(below(word(answer, ""), _USUAL_STACK_BYTES), word(answer, ""), _USUAL_STACK_BYTES)
    set_word(bounds, high - size, "")
    set_word(bounds + 8, high, "")
    return 1


def start_thread(handle: int, function: int) -> bool:
    """Write the new thread's handle at this address. The function's result may have 32 bits."""
    if IS_WINDOWS:
        set_word(handle, c._beginthreadex(0, 0, function, 0, 0, 0), "")
        return word(handle, "") != 0
    return c.pthread_create(handle, 0, function, 0) == 0


def join_thread(handle: int) -> int:
    """Give its result. After this, all that it has written can be read, however weakly the processor orders that."""
    thread = word(handle, "")
    if IS_WINDOWS:
        c.WaitForSingleObject(thread, _FOR_EVER)
        c.GetExitCodeThread(thread, handle)
        c.CloseHandle(thread)
    else:
        c.pthread_join(thread, handle)
    return load("u32", handle, "")


@seldom
def nanoseconds(clock: int) -> int:
    """Windows counts a thread's time in ticks of 16 ms, so the wall clock stands in for that."""
    answer = memory_of(_ANSWER)
    if IS_WINDOWS:
        c.QueryPerformanceCounter(answer)
        c.QueryPerformanceFrequency(answer + 8)
        ticks, rate = word(answer, ""), word(answer + 8, "")
        return unsigned_quotient(ticks, rate) * _SECOND + unsigned_quotient(
            unsigned_remainder(ticks, rate) * _SECOND, rate
        )
    c.clock_gettime(clock, answer)
    return word(answer, "") * _SECOND + word(answer + 8, "")


def allowed_cores() -> int:
    """Ask Linux each time, since a worker may be pinned long after its code was compiled."""
    if not IS_LINUX:
        return cores.UNLIMITED
    answer, count, offset = memory_of(_ANSWER), 0, 0
    if c.sched_getaffinity(0, cores.AFFINITY_BYTES, answer):
        return 1
    while offset != cores.AFFINITY_BYTES:
        count, offset = count + count_of_ones(word(answer + offset, "")), offset + 8
    return count


def page_faults(scratch: int) -> int:
    """Those of this thread so far."""
    c.getrusage(address_space.THREAD_USAGE, scratch)
    return word(scratch + address_space.MINOR_FAULTS, "")


def map_in_advance(start: int, size: int) -> None:
    c.madvise(start, size, address_space.POPULATE_WRITE)


def _half_of_quotient(rest: int, half: int, divisor: int) -> int:
    """Divide a word and a half by a divisor whose top bit is set. A guess by its upper half is 2 too high at most."""
    upper, lower = shift_down(divisor, 32), divisor & _LOWER_HALF
    guess, left = unsigned_quotient(rest, upper), unsigned_remainder(rest, upper)
    while left <= _LOWER_HALF and (below(_LOWER_HALF, guess) or below(left << 32 | half, guess * lower)):
        guess, left = guess - 1, left + upper
    return guess


@shared
def long_quotient(high: int, low: int, divisor: int) -> int:
    """Knuth's division, in two steps of 32 bits."""
    shift = leading_zeros(divisor)
    high, low, divisor = high << shift | shift_down(shift_down(low, 1), 63 - shift), low << shift, divisor << shift
    first = _half_of_quotient(high, shift_down(low, 32), divisor)
    rest = (high << 32 | shift_down(low, 32)) - first * divisor
    return first << 32 | _half_of_quotient(rest, low & _LOWER_HALF, divisor)


def wide_division(high: int, low: int, divisor: int) -> tuple[int, int]:
    """The unsigned quotient and remainder of two words, of which the upper is below the divisor."""
    if processor.WIDE_DIVISION:
        return wide_division_instruction(high, low, divisor)
    quotient = long_quotient(high, low, divisor)
    return quotient, low - quotient * divisor
