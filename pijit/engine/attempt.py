"""What surrounds any work of the compiler: room, its time, and its limits."""

from collections.abc import Callable

from pijit.cache.armed import ArmedCode, Gate
from pijit.cpython import collector, shadows
from pijit.engine import back_ends, gates
from pijit.engine.faults import GraphBreakError
from pijit.limits import TooLarge
from pijit.platform import unpatched
from pijit.runtime import room


def obstacle(armed: ArmedCode, needs_llvm: bool) -> str | None:
    """Say what keeps the compiler from working now, if anything."""
    is_native = back_ends.is_native(armed.options)
    file = None if is_native else shadows.over_bytecode()
    return f"{file} hides the package bytecode" if file else room.shortage(is_native and needs_llvm)


def must_be_whole(gate: Gate) -> bool:
    return gate.armed.options.compile_without_capture and bool(gate.armed.functions)


def attempt(gate: Gate, work: Callable[[], object]) -> None:
    """Do the work, or give the gate up if it passes a limit. `faults.py` deals with other errors."""
    armed, started = gate.armed, unpatched.thread_time()
    try:
        collector.paused(work)
        return
    except TooLarge as error:
        if not must_be_whole(gate):
            gates.give_up_all(gate, error.fallback)
            return
        cause = str(error.fallback)
    except GraphBreakError as error:
        cause = str(error)
    finally:
        armed.counters.add("compile_seconds", unpatched.thread_time() - started)
    raise GraphBreakError(f"{armed.listing.code.co_qualname} is not one graph: {cause}")
