"""The machine code of the self-test. Each function relies on some fact about the platform, just as a region would."""

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import powers, system
from pijit.codegen.native.primitives import (
    bits_of,
    c,
    c_math,
    call_at,
    entry_of,
    exported_data,
    load,
    on_stack,
    set_word,
    stack_pointer,
    store,
    to_real,
    to_word,
    word,
)
from pijit.cpython import layout
from pijit.platform import c_library

_FRAME_WORDS = 6000  # a dozen pages; Windows wants them touched in order
_ALL_FLAGS = sum(c_library.FLOAT_FLAGS.values())


@shared
def pass_on(function: int, a: float, b: int, x: float, y: int, z: int, last: float) -> float:
    return call_at("double", function, last, z, y, x, b, a, 7)


@shared
def apply(function: int, a: float, b: float) -> float:
    return call_at("double", function, a, b)


@shared
def compare_texts(first: int, second: int) -> int:
    return c.PyUnicode_Compare(first, second)


@shared
def find_none() -> int:
    return exported_data("_Py_NoneStruct")


@shared
def divide(high: int, low: int, divisor: int, wants_rest: int) -> int:
    quotient, rest = system.wide_division(high, low, divisor)
    return rest if wants_rest else quotient


@shared
def store_quotient(a: float, b: float, target: int) -> None:
    store("f64", target, a / b, "")


@shared
def flags_of_quotient(a: float, b: float, scratch: int) -> int:
    c.feclearexcept(_ALL_FLAGS)
    store_quotient(a, b, scratch)
    return c.fetestexcept(_ALL_FLAGS) & _ALL_FLAGS


@shared
def wrong_squares(count: int) -> int:
    """Count the numbers for which a region would take a product, though `pow` gives something else."""
    wrong = 0
    while count:
        x, count = to_real(count) / 7001.0, count - 1
        if powers.is_square_clear(x):
            wrong += to_word(x * x != c_math("pow", x, 2.0))
    return wrong


@shared
def multiply(a: float, b: float, x: float, y: float, target: int) -> int:
    for index, part in enumerate(powers.complex_product((a, b), (x, y))):
        set_word(target + 8 * index, bits_of(part), "")
    return 0


@shared
def place_in_stack(bounds: int) -> int:
    return stack_pointer() if system.find_stack(bounds) else 0


@shared
def is_thread(identity: int) -> int:
    return to_word(system.thread_identity() == identity)


@shared
def use_large_frame(unused: int) -> int:
    lowest = on_stack(_FRAME_WORDS)
    set_word(lowest, _FRAME_WORDS, "")
    return word(lowest, "")


@shared
def runs_thread(handle: int) -> int:
    """Where no thread is to be had, kernels do without."""
    if not system.start_thread(handle, entry_of(use_large_frame)):
        return 1
    return to_word(system.join_thread(handle) == _FRAME_WORDS)


@shared
def read_clock(clock: int) -> int:
    return system.nanoseconds(clock)


@shared
def count_cores() -> int:
    return system.allowed_cores()


@shared
def count_faults(scratch: int) -> int:
    return system.page_faults(scratch) if system.COUNTS_FAULTS else 0


@shared
def sees_signal(announce: int, interpreter: int) -> int:
    flag = exported_data("_PyRuntime") + layout.RUNTIME_SIGNALS_PENDING
    before = load("i32", flag, "volatile")
    call_at("i64", announce, interpreter)
    return to_word((before == 0) & (load("i32", flag, "volatile") == 1))
