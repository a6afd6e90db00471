"""What becomes of an exception in pijit's own work: the code runs plainly, for a while or for good."""

import sys
from contextlib import suppress

from pijit.cache.armed import ArmedCode, Gate
from pijit.cpython import frames, memory, originals, signals
from pijit.engine.gates import LATER, close
from pijit.reasons import Fallback, Reason
from pijit.runtime import reserve
from pijit.runtime.interruptions import is_interruption, without_own_context, without_own_frames

_MOST_DOUBLINGS = 20
_AMPLE_RECURSION_ROOM = 700  # calls; a compiler that runs out of so many would do so at every try


class GraphBreakError(RuntimeError):
    """Says that a function is not one graph, as `compile_without_capture` demands."""


def _is_passing(error: BaseException) -> bool:
    """Whether the stack or the memory ran short, imports are refused, or another thread changed a table being read."""
    if isinstance(error, ImportError):
        return sys.modules["builtins"].__import__ is not originals.builtins.__import__
    if isinstance(error, RecursionError):
        return memory.INTS[frames.recursion_index()] < _AMPLE_RECURSION_ROOM
    return reserve.spend_for(error) or (type(error) is RuntimeError and "during iteration" in str(error))


def put_off(gate: Gate) -> None:
    """Have the gate ask again later: each time for longer, since the cause may last."""
    armed = gate.armed
    if armed.gates.get(gate.pc) is gate:
        gate.count_down(LATER << min(armed.setbacks, _MOST_DOUBLINGS), armed.land)
        armed.setbacks += 1


def absorb(error: BaseException, gate: Gate) -> bool:
    """Put the gate off, or give it up. False if the program is to see the error."""
    if is_interruption(error):
        return False
    if isinstance(error, GraphBreakError):  # at every call
        gate.count_down(0, gate.armed.land)
        return False
    if _is_passing(error):
        put_off(gate)
        return True
    armed = gate.armed
    is_absorbed = give_up_gates(error, armed, [gate])
    armed.install()
    return is_absorbed


def absorb_while_observing(armed: ArmedCode, error: BaseException) -> bool:
    """Do the same for an observation, which just ends. The frame is between any two instructions, so a signal waits."""
    if is_interruption(error):
        return signals.raise_soon(without_own_frames(without_own_context(error)))
    return _is_passing(error) or give_up_gates(error, armed, [])


def give_up_gates(error: BaseException, armed: ArmedCode, gates: list[Gate]) -> bool:
    """Retire these gates, and put the fault on record. False if the program is to see it. The caller installs."""
    if is_interruption(error):
        return False
    for gate in gates:
        close(gate)
    armed.note(armed.listing, max([0, *(gate.pc for gate in gates[:1])]), Fallback(Reason.FAULT, repr(error)))
    if armed.options.compile_with_try:
        _log(error, armed.listing.code.co_qualname)
    return armed.options.compile_with_try


def _log(error: BaseException, name: str) -> None:
    with suppress(ImportError, AttributeError):  # the program is in the midst of importing it, or refuses imports
        import logging

        logging.getLogger("pijit").debug("could not compile %s", name, exc_info=error)
