"""The checks of the self-test. A wrong fact may crash them, so they are only ever run in a process of their own."""

import ctypes
from collections.abc import Callable
from typing import Any

from pijit.codegen.native import engine, language, linking, symbols
from pijit.codegen.native.images import Library, Runtime
from pijit.codegen.native.lowering import specimens
from pijit.cpython import gil, layout, memory
from pijit.cpython.originals import math
from pijit.cpython.semantics import BINARY_OF_C, UNARY_OF_C
from pijit.platform import IS_LINUX, IS_WINDOWS, address_space, c_library, cores, files, threads, unpatched
from pijit.platform.signatures import SIGNATURES

_REALS = [0.0, -0.0, 1.0, math.inf, math.nan, 5e-324, 1e22, *((-1.11) ** n / 9 for n in range(60))]
_TYPES = {int: ctypes.c_int64, float: ctypes.c_double, None: None}
_ALL_BITS = (1 << 64) - 1
_DEEPEST = 1 << 30  # bytes; a stack without a limit ends at the mapping below it, which may grow meanwhile
_NAP = 0.002  # seconds
_FAULTS_IN_STATUS = 7  # their place in a thread's `stat`, after its name


class _Compiled:
    """Has each specimen as a function of its name, and some memory for it to write to."""

    def __init__(self) -> None:
        own = [each for each in vars(specimens).values() if hasattr(each, "is_shared")]
        code = engine.object_code(engine.shared_text(own, ()), engine.Effort.DRAFT)
        self._library = Library(linking.image_of(code), Runtime())
        self.words = (ctypes.c_int64 * 32)()
        self.scratch = ctypes.addressof(self.words)

    def __getattr__(self, name: str) -> Any:
        function = getattr(specimens, name)
        *params, result = map(_TYPES.get, function.__annotations__.values())
        prototype = ctypes.PYFUNCTYPE(result, *filter(None, params))
        return vars(self).setdefault(name, prototype(self._library.addresses[language.symbol_of(function)]))


def _calls(native: _Compiled) -> bool:
    seen: list[float] = []
    real, whole = ctypes.c_double, ctypes.c_int64
    callback = ctypes.PYFUNCTYPE(real, real, whole, whole, real, whole, real, whole)(
        lambda *args: seen.extend(args) or 0.25  # type: ignore[func-returns-value]
    )
    result = native.pass_on(ctypes.cast(callback, ctypes.c_void_p).value, 1.5, -2, 3.5, 4 << 40, 5, 6.5)
    return [result, *seen] == [0.25, 6.5, 5, 4 << 40, 3.5, -2, 1.5, 7]


def _c_functions(native: _Compiled) -> bool:
    found = native.compare_texts(id("a"), id("b")), native.find_none()
    return all(map(c_library.address_of, SIGNATURES)) and found == (-1, id(None))


def _division(native: _Compiled) -> bool:
    for divisor in (3, (1 << 32) + 1, 3**40, (1 << 63) + (1 << 32) - 1, _ALL_BITS):
        for high, low in ((0, 5), (divisor - 1, _ALL_BITS), (divisor // 3, 7**22)):
            got = [native.divide(high, low, divisor, wants_rest) & _ALL_BITS for wants_rest in range(2)]
            if got != [*divmod(high << 64 | low, divisor)]:
                return False
    return True


def _flags(native: _Compiled) -> bool:
    causes = {"invalid": (0.0, 0.0), "divide": (1.0, 0.0), "over": (1e300, 1e-300), "under": (1e-300, 1e300)}
    raised = {name: native.flags_of_quotient(*operands, native.scratch) for name, operands in causes.items()}
    return raised == c_library.FLOAT_FLAGS and not native.flags_of_quotient(1.0, 3.0, native.scratch)


def _plainly(function: Callable[..., float], *args: float) -> str:
    try:
        return repr(function(*args))
    except (ValueError, OverflowError):
        return ""


def _mathematics(native: _Compiled) -> bool:
    """A region exits if a result is not finite, or is a remainder of zero with the wrong sign."""
    pairs = [*zip(_REALS, _REALS[3:]), *zip(_REALS[3:], _REALS), *zip(_REALS[7:], reversed(_REALS))]
    cases = [(name, (x,)) for name in UNARY_OF_C for x in _REALS] + [
        (name, pair) for name in BINARY_OF_C for pair in pairs
    ]
    for name, args in cases:
        got = native.apply(symbols.address_of(f"libm.{name}"), args[0], args[-1])
        if math.isfinite(got) and (got or name != "fmod") and repr(got) != _plainly(getattr(math, name), *args):
            return False
    return all(native.apply(symbols.address_of("libm.hypot"), *pair) == abs(complex(*pair)) for pair in pairs[-20:])


def _squares(native: _Compiled) -> bool:
    return not native.wrong_squares(30_000)


def _complex_products(native: _Compiled) -> bool:
    parts = (ctypes.c_double * 2).from_address(native.scratch)
    for n in range(1, 30):
        a, b = complex(1 / n, n / 7), complex(n / 3, -1 / (n + 6))
        native.multiply(a.real, a.imag, b.real, b.imag, native.scratch)
        if complex(*parts) != a * b:
            return False
    return True


def _stack(native: _Compiled) -> bool:
    """A stack that cannot be found is taken to have no room, which is safe."""
    place, (low, high) = native.place_in_stack(native.scratch), native.words[:2]
    low = max(low, high - _DEEPEST)
    return not place or all(address_space.stack_end() <= low < each < high for each in (place, memory.stack_pointer()))


def _threads(native: _Compiled) -> bool:
    return bool(native.is_thread(unpatched.get_ident()) and native.runs_thread(native.scratch))


def _switches(native: _Compiled) -> bool:
    address, has_run = gil.switch_count_address(), unpatched.allocate_lock()
    before = address and memory.word(address)
    try:
        has_run.acquire()
        unpatched.start_new_thread(has_run.release, ())
    except RuntimeError:
        return True
    return has_run.acquire() and (not address or memory.word(address) != before)


def _signals(native: _Compiled) -> bool:
    if not layout.RUNTIME_SIGNALS_PENDING:
        return True
    interpreter = memory.word(memory.thread_state() + layout.THREAD_INTERPRETER)
    memory.INTS[(memory.RUNTIME + layout.RUNTIME_SIGNALS_PENDING) >> 2] = 0  # one of the program's may be waiting
    return bool(native.sees_signal(c_library.address_of("_PyEval_SignalReceived"), interpreter))


def _clocks(native: _Compiled) -> bool:
    first, start, second = unpatched.perf_counter(), native.read_clock(cores.WALL_CLOCK), unpatched.perf_counter()
    unpatched.sleep(_NAP)
    third, end, last = unpatched.perf_counter(), native.read_clock(cores.WALL_CLOCK), unpatched.perf_counter()
    busy = unpatched.thread_time() - _NAP, native.read_clock(cores.THREAD_CLOCK) / 1e9, unpatched.thread_time() + _NAP
    return (third - second) / 2 <= (end - start) / 1e9 <= 2 * (last - first) and (IS_WINDOWS or [*busy] == sorted(busy))


def _usage(native: _Compiled) -> bool:
    """Some sandboxes count no page faults, and some tell no affinity."""

    def counts() -> tuple[list[bytes], int]:
        fields = files.contents("/proc/thread-self/stat").rpartition(b") ")[2].split()
        return fields[_FAULTS_IN_STATUS : _FAULTS_IN_STATUS + 1], native.count_faults(native.scratch)

    if not IS_LINUX:
        return True
    before, (known, _) = counts()[1], counts()
    memory.BYTES[address_space.map_pages(1)] = 1
    (later, _), after = counts(), counts()[1]
    return (later == known or after > before) and native.count_cores() in (1, threads.usable_cores())


LOADING = "making and loading machine code"
CHECKS = {
    "the calling convention": _calls,
    "the table of C functions": _c_functions,
    "the division of long integers": _division,
    "the floating-point flags": _flags,
    "the C library's mathematics": _mathematics,
    "the accuracy of pow": _squares,
    "the rounding of complex products": _complex_products,
    "the bounds of the stack": _stack,
    "threads": _threads,
    "the count of the GIL's switches": _switches,
    "the flag of waiting signals": _signals,
    "the clocks": _clocks,
    "the counts of cores and page faults": _usage,
}
SUBJECTS = ["", LOADING, *CHECKS]


def first_failure() -> int:
    """Give the index in `SUBJECTS` of the first check that fails, or 0. An error of the moment's is raised."""
    subject = LOADING
    try:
        native = _Compiled()
        for subject, check in CHECKS.items():
            if not check(native):
                return SUBJECTS.index(subject)
    except (MemoryError, OSError):
        raise
    except Exception:
        return SUBJECTS.index(subject)
    return 0
