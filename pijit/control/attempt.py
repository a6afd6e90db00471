"""What surrounds any work of the compiler: room, the clock, the collector and limits."""

from collections.abc import Callable
from typing import Any

from pijit import compiler
from pijit.cache import Routine
from pijit.control.gates import give_up_all
from pijit.cpython import collector, signals
from pijit.faults import GraphBreakError
from pijit.limits import TooLarge
from pijit.platform import unpatched
from pijit.runtime import room
from pijit.runtime.gate import Gate
from pijit.runtime.interruptions import any_handler_is_traceless


def has_room(routine: Routine) -> bool:
    return room.to_compile(compiler.is_native(routine.options))


def attempt(gate: Gate, work: Callable[..., bool], *args: Any) -> bool:
    """What the work answers; True if the gate has been given up instead. `pijit/faults.py` deals with other errors."""
    routine, started = gate.routine, unpatched.perf_counter()
    try:
        if any_handler_is_traceless():
            return signals.undisturbed(collector.paused, work, *args)
        return collector.paused(work, *args)
    except TooLarge as error:
        if not must_be_whole(gate):
            give_up_all(gate, error.fallback)
            return True
        cause = str(error.fallback)
    except GraphBreakError as error:
        cause = str(error)
    finally:
        routine.counters.add("compile_seconds", unpatched.perf_counter() - started)
    raise GraphBreakError(f"{routine.listing.code.co_qualname} is not one graph: {cause}")


def must_be_whole(gate: Gate) -> bool:
    routine = gate.routine
    return routine.options.compile_without_capture and bool(routine.functions)
