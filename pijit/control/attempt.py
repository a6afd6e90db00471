"""What surrounds any work of the compiler: room on the stack, the clock, and faults."""

import gc
import time

from pijit import compiler, diagnostics, driver
from pijit.cache import Routine
from pijit.control.gates import give_up
from pijit.cpython import memory
from pijit.limits import TooLarge
from pijit.reasons import Fallback, Reason
from pijit.runtime.gate import Gate
from pijit.runtime.interruptions import is_interruption

_LLVM_STACK_BYTES = 200_000


def has_stack_for_llvm(routine: Routine) -> bool:
    return not compiler.is_native(routine.options) or memory.stack_room() >= _LLVM_STACK_BYTES


class GraphBreakError(RuntimeError):
    """Under `compile_without_capture`."""


class Compiling:
    """Around all of the compiler's work: it counts the time, and gives the gate up after a fault."""

    is_settled: bool | None = None  # None: try again later

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def __enter__(self) -> "Compiling":
        self._started, self._collects = time.perf_counter(), gc.isenabled()
        gc.disable()  # the compiler makes many objects, and hardly any garbage
        return self

    def __exit__(self, cls: object, error: BaseException | None, trace: object) -> bool:
        gate, routine = self._gate, self._gate.routine
        if self._collects:
            gc.enable()
        routine.counters.add("compile_seconds", time.perf_counter() - self._started)
        if error is None or is_interruption(error):
            return False
        if isinstance(error, RecursionError):
            return True
        is_too_large = isinstance(error, TooLarge | OverflowError)
        if isinstance(error, GraphBreakError) or (is_too_large and must_be_whole(gate)):
            gate.count_down(0, driver.land)
            cause = Fallback(Reason.TOO_LARGE) if is_too_large else error
            raise GraphBreakError(f"{routine.listing.code.co_qualname} is not one graph: {cause}") from None
        give_up(gate, Fallback(Reason.TOO_LARGE) if is_too_large else Fallback(Reason.FAULT, repr(error)))
        self.is_settled = True
        if not is_too_large and routine.options.compile_with_try:
            diagnostics.logger().debug("could not compile %s", routine.listing.code.co_qualname, exc_info=error)
        return is_too_large or routine.options.compile_with_try


def must_be_whole(gate: Gate) -> bool:
    routine = gate.routine
    return routine.options.compile_without_capture and bool(routine.functions)
