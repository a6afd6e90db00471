"""A region as bytecode. Behind a gate it is a hidden function; from a function's start it also stands in its front."""

from collections.abc import Sequence

from pijit.codegen import bytecode
from pijit.codegen.bytecode.front import Front, FrontEntry, FrontWriter, can_stand_in_front
from pijit.codegen.bytecode.stubs import Context
from pijit.codegen.exits import Exits
from pijit.codegen.python_region import Body, PythonRegion
from pijit.codegen.region import GateView, Region, RunCounters
from pijit.cpython import frames
from pijit.cpython.copies import original_of
from pijit.cpython.fuel import Fuel
from pijit.graph.nodes import Program
from pijit.platform.unpatched import perf_counter
from pijit.runtime import own_builtins
from pijit.runtime.recipes import NOT_IN_FRONT, UNPAID
from pijit.strategy.constants import MOST_NEEDLESS_MISSES, NEEDLESS_MISSES_SECONDS


class BytecodeRegion(PythonRegion):
    def __init__(self, program: Program, gate: GateView, land: object, counters: RunCounters) -> None:
        self._entry: FrontEntry | None = None
        self._needless_misses, self._counted_since = 0, perf_counter()
        super().__init__(program, gate, land, counters, self._generate)

    def _generate(self, program: Program, exits: Exits, fuel: Fuel) -> Body:
        body = bytecode.generate(program, exits, fuel)
        if can_stand_in_front(program):
            self._entry = FrontWriter(Context(program, exits, fuel), program, self).write_entry()
        self.fits_front = self._entry is not None
        return body

    def make_front(self, regions: Sequence[Region]) -> Front:
        entries = [region._entry for region in regions if isinstance(region, BytecodeRegion) and region._entry]
        return Front(regions, entries)

    def _detour(self, frame: int) -> int | None:
        """Open the front, which has missed or was shut. Only the engine can write a new one."""
        gate, function = self.gate, frames.function_of(frame)
        code, front = function.__code__, gate.front
        is_armed = original_of(code) is gate.armed.listing.code is not code  # else an exit has made the frame
        if not (self.fits_front and is_armed and gate.regions and gate.run is gate.regions[0].run):
            return None
        if self._misses_too_often():
            return UNPAID
        if front is not None and self in front.regions and front.open(function):
            return None
        return None if own_builtins.are_replaced() else NOT_IN_FRONT

    def _misses_too_often(self) -> bool:
        """Count a call that has needlessly come through the gate. A region that repeats is judged by its work."""
        self._needless_misses += 1
        if self._needless_misses < MOST_NEEDLESS_MISSES or self.counts_runs or self.work:
            return False
        self._needless_misses, since, self._counted_since = 0, self._counted_since, perf_counter()
        return self._counted_since - since < NEEDLESS_MISSES_SECONDS
