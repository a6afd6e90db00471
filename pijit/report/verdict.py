"""Says in a few words why none of some code is compiled."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a report must work where nothing can be armed
    from pijit.cache.armed import ArmedCode


def why_nothing_is_compiled(chosen: list[ArmedCode], is_watched: bool) -> str:
    if not (chosen or is_watched):
        return "was not given to pijit, or pijit is disabled"
    from pijit.engine.states import State
    from pijit.strategy import heat
    from pijit.strategy.facts import Mandate

    gates = [gate for armed in chosen for gate in list(armed.gates.values())]
    if any(gate.state is State.AWAITING for gate in gates):
        return "is still being compiled"
    if any(armed.notes for armed in chosen):
        return "runs as plain Python"
    if sys.gettrace() or sys.getprofile():
        return "runs as plain Python while a debugger, profiler or coverage tool is active"
    judged = [gate for gate in gates if gate.record.interval and gate.state in (State.IDLE, State.DUE)]
    if not all(heat.is_cold(gate.record) for gate in judged):
        return "waits for the budget: it has not yet taken as long as compiling it would"
    if judged or all(armed.mandate is Mandate.HOOKED for armed in chosen):
        return "has not taken enough of the program's time to be compiled"
    return "has not run enough to be compiled"
