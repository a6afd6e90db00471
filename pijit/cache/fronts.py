"""Chooses the entries that stand in a function's own code, and swaps `__code__` when that choice changes.

A swap de-specialises the function's call sites. So an entry takes the front for itself only the first time. If it
comes back after another has displaced it, they alternate, and all that have stood there share one code object.
"""

from types import FunctionType

from pijit.cache.armed import Gate
from pijit.codegen.region import Region


def bring_forward(gate: Gate, region: Region, function: FunctionType) -> None:
    """Give the function, which has reached the region through its gate, code that has the region in front."""
    armed, front = gate.armed, gate.front
    if front is None or region not in front.regions or front.is_outdated:
        others = [other for other in (*gate.regions, *gate.dormant) if other is not region and other.has_stood_in_front]
        armed.set_front(region.make_front([region, *others] if region.was_displaced else [region]))
        region.has_stood_in_front = True
        for other in others:
            other.was_displaced = True
    armed.adopt(function)
    armed.install()


def drop_if_outdated(gate: Gate) -> None:
    """Swap the front out if it has a region that is no longer one of the gate's entries."""
    front = gate.front
    if front is not None and not {*gate.regions, *gate.dormant}.issuperset(front.regions):
        gate.armed.set_front(None)
        gate.armed.install()
