"""What surrounds any work of the compiler: room, its time, and its limits."""

from collections.abc import Callable

from pijit.cache.armed import ArmedCode, Gate
from pijit.cpython import collector, shadows
from pijit.engine import compiler, gates
from pijit.engine.faults import GraphBreakError
from pijit.limits import TooLarge
from pijit.platform import unpatched
from pijit.reasons import Fallback
from pijit.runtime import room


def obstacle(armed: ArmedCode) -> str | None:
    """Say what keeps the compiler from working now, if anything."""
    is_native = compiler.is_native(armed.options)
    file = None if is_native else shadows.over_bytecode()
    return f"{file} hides the package bytecode" if file else room.shortage(is_native)


def has_room(armed: ArmedCode) -> bool:
    return obstacle(armed) is None


def must_be_whole(gate: Gate) -> bool:
    return gate.armed.options.compile_without_capture and bool(gate.armed.functions)


def attempt(gate: Gate, work: Callable[[], object]) -> None:
    """Do the work, or give the gate up if it passes a limit. `faults.py` deals with other errors."""
    armed, started = gate.armed, unpatched.perf_counter()
    try:
        collector.paused(work)
        return
    except TooLarge as error:
        if not must_be_whole(gate):
            _give_up_all(gate, error.fallback)
            return
        cause = str(error.fallback)
    except GraphBreakError as error:
        cause = str(error)
    finally:
        armed.counters.add("compile_seconds", unpatched.perf_counter() - started)
    raise GraphBreakError(f"{armed.listing.code.co_qualname} is not one graph: {cause}")


def _give_up_all(gate: Gate, fallback: Fallback) -> None:
    """Retire the gate, and the function's others that have not compiled. Each would take as long to find the same."""
    for other in list(gate.armed.gates.values()):
        if other is not gate and not other.regions:
            gates.close(other)
    gates.give_up(gate, fallback)
