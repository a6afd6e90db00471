"""Carries out the orders for a draft that has run for a while."""

from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.cpython.originals import functools
from pijit.engine import background, events, numpy_support
from pijit.engine.attempt import attempt, obstacle
from pijit.engine.deliveries import Report
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action, Order
from pijit.runtime import own_builtins


def improve(region: Region, report: Report | None = None) -> None:
    from pijit.engine import improving

    numpy_support.load()
    improving.improve(region, report)


def obey(gate: Gate, region: Region, order: Order) -> None:
    region.put_off_improving()
    if order.action is not Action.OPTIMISE or own_builtins.are_replaced():
        return
    if not order.is_aside:
        if obstacle(gate.armed, needs_llvm=True) is None:
            attempt(gate, lambda: improve(region))
    elif background.dispatch(gate, functools.partial(improve, region), region):
        MACHINE.charge(events.Copied(gate.record.traits.snapshot_seconds))
