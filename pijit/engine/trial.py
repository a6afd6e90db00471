"""What is done with a new entry while it runs: timing it against plain code, relaxing its guards, and counting them.

A trial is a generator that does the first of these that is due. It tells the gate what to run for some passes, and is
sent the frame when they are over. Its result is the gain, if it has measured one.
"""

from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.cpython.originals import itertools
from pijit.engine import diagnostics, timing
from pijit.engine.timing import Trial, run_for
from pijit.guard.assumptions import Assumption
from pijit.guard.origins import Entry, FunctionPart
from pijit.guard.tests import Attr, Id


def is_needed(gate: Gate, region: Region) -> bool:
    options = gate.armed.options
    is_timed = region.account.is_in_doubt or region.account.is_racing
    return is_timed or options.log_guard_perf or bool(_relaxable(gate, region))


def start(gate: Gate, region: Region) -> Trial:
    trial = _trial(gate, region)
    next(trial)
    return trial


def _trial(gate: Gate, region: Region) -> Trial:
    frame = yield
    if region.account.is_in_doubt or region.account.is_racing:
        gain = yield from (timing.race if region.account.is_racing else timing.time_calls)(gate, region, frame)
        region.account.is_in_doubt = region.account.is_racing = False
        gate.armed.set_timed(gate, False)
        return gain
    if _relaxable(gate, region):
        yield from run_for(gate, itertools.repeat(region.run, gate.armed.options.relax_guard_count))
        region.drop_assumptions(_relaxable(gate, region))
        return None
    for digits in itertools.count() if gate.armed.options.log_guard_perf else ():
        yield from run_for(gate, itertools.repeat(region.run, 10**digits - 10**digits // 10))
        diagnostics.show_guard_costs(gate, region, 10**digits)
    return None


def _relaxable(gate: Gate, region: Region) -> list[Assumption]:
    """Return the guards on bindings that may be dropped. Those on layouts and on what exists keep memory safe."""
    options = gate.armed.options
    if not options.relax_guard_count:
        return []
    vouched = set(map(id, options.relax_guard_func))
    is_own = not vouched.isdisjoint(map(id, gate.armed.originals()))

    def is_relaxable(assumption: Assumption) -> bool:
        origin, test = assumption.origin, assumption.test
        if isinstance(origin, FunctionPart):
            return is_own or id(origin.owner()) in vouched
        if not isinstance(origin, Entry) or isinstance(test, Attr):
            return False
        return is_own or (isinstance(test, Id) and id(test.held()) in vouched)

    return list(filter(is_relaxable, region.assumptions))
