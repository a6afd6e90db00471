"""What becomes of an exception in pijit's own work: the code runs plainly, for a while or for good."""

from typing import Any

from pijit.cpython import frames, memory, signals
from pijit.reasons import Fallback, Reason
from pijit.runtime import reserve
from pijit.runtime.gate import Gate
from pijit.runtime.interruptions import is_interruption, without_own_frames

LATER = 500  # passes, after which a gate that could not be answered asks again
_MOST_DOUBLINGS = 20
_AMPLE_RECURSION_ROOM = 700  # calls; a compiler that runs out of so many would do so at every try


class GraphBreakError(RuntimeError):
    """Under `compile_without_capture`."""


def _is_passing(error: BaseException) -> bool:
    """The stack or the memory ran short, or another thread changed a table that was being read."""
    if isinstance(error, RecursionError):
        return memory.INTS[frames.recursion_index()] < _AMPLE_RECURSION_ROOM
    return reserve.spend_for(error) or (type(error) is RuntimeError and "during iteration" in str(error))


def put_off(gate: Gate) -> None:
    """Each time for longer, since the cause may last."""
    routine = gate.routine
    if routine.gates.get(gate.pc) is gate:
        gate.count_down(LATER << min(routine.setbacks, _MOST_DOUBLINGS), routine.land)
        routine.setbacks += 1


def absorb(error: BaseException, gate: Gate) -> bool:
    """False if the program is to see the error."""
    if is_interruption(error):
        return False
    if isinstance(error, GraphBreakError):  # at every call
        gate.count_down(0, gate.routine.land)
        return False
    if _is_passing(error):
        put_off(gate)
        return True
    routine = gate.routine
    is_absorbed = give_up_gates(error, routine, [gate])
    routine.install()
    return is_absorbed


def absorb_while_observing(routine: Any, error: BaseException) -> bool:
    """The same; the compiler does without the rest. The frame is between any two instructions, so a signal waits."""
    if is_interruption(error):
        return signals.raise_soon(without_own_frames(error))
    return _is_passing(error) or give_up_gates(error, routine, [])


def give_up_gates(error: BaseException, routine: Any, gates: list[Gate]) -> bool:
    """The same, where there is no gate to ask again. The caller installs."""
    if is_interruption(error):
        return False
    for gate in gates:
        routine.retire(gate)
    routine.note(routine.listing, max([0, *(gate.pc for gate in gates[:1])]), Fallback(Reason.FAULT, repr(error)))
    if routine.options.compile_with_try:
        _log(error, routine.listing.code.co_qualname)
    return routine.options.compile_with_try


def _log(error: BaseException, name: str) -> None:
    import contextlib

    with contextlib.suppress(ImportError, AttributeError):  # the program is itself in the midst of importing it
        import logging

        logging.getLogger("pijit").debug("could not compile %s", name, exc_info=error)
