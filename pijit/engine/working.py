"""Carries out the orders that need more than a gate's own machinery: to fetch, observe and capture."""

from pijit.cache.armed import Gate
from pijit.cpython import probe
from pijit.cpython.originals import functools
from pijit.engine import background, events, faults, loading, numpy_support, running, stored
from pijit.engine.attempt import attempt, obstacle
from pijit.engine.deliveries import Report
from pijit.engine.following import observe
from pijit.engine.machine import MACHINE
from pijit.engine.states import Action, Order
from pijit.runtime import own_builtins

_COMPILER = "pijit.engine.compiling"


def obey(gate: Gate, frame: int, order: Order) -> bool:
    """True if the function's code has changed, or the gate is to be asked again at once."""
    if cause := obstacle(gate.armed, needs_llvm=order.action is Action.CAPTURE and not order.is_aside):
        if not gate.armed.counters.totals.get("compilations"):  # else it has not been left plain
            probe.warn_of_waiting(cause)
        return False
    if order.action is Action.RECEIVE:
        _receive(gate, frame)
    elif _fetch(gate, frame, afresh=order.action is Action.CAPTURE):
        return True
    elif order.action is Action.FETCH:
        order = MACHINE.fire(gate, events.NotFetched())
        if order.action in (Action.OBSERVE, Action.CAPTURE):
            return obey(gate, frame, order)
        running.obey(gate, order)
        return order.action is Action.RETIRE
    elif not (order.is_aside or loading.load(_COMPILER, gate)):
        faults.put_off(gate)
        return False
    elif order.action is Action.OBSERVE:
        numpy_support.load(numpy_support.FOR_RUNNING if order.is_aside else numpy_support.PARTS)
        observe(gate, frame, order)
    elif order.is_aside:
        _dispatch(gate, frame)
    else:
        from pijit.engine import compiling

        numpy_support.load()
        attempt(gate, lambda: compiling.compile_here(gate, frame, order.allowance))
    return gate.observer is None


def _fetch(gate: Gate, frame: int, afresh: bool) -> bool:
    if not stored.entries_for(gate, afresh):
        return False
    from pijit.engine import fetching

    found: list[bool] = []
    attempt(gate, lambda: found.append(fetching.from_store(gate, frame)))
    return any(found)


def _receive(gate: Gate, frame: int) -> None:
    from pijit.engine import fetching

    delivery, gate.delivery = gate.delivery, None
    assert delivery is not None
    attempt(gate, lambda: fetching.take_delivery(gate, frame, delivery))


def _compile_aside(gate: Gate, frame: int, report: Report) -> None:
    if loading.load(_COMPILER, gate):  # a file of the program's may have come to hide one that it imports
        from pijit.engine import compiling

        numpy_support.load()
        compiling.compile_aside(gate, frame, report)


def _dispatch(gate: Gate, frame: int) -> None:
    if not background.dispatch(gate, functools.partial(_compile_aside, gate, frame)):
        return running.obey(gate, MACHINE.fire(gate, events.Lost(bool(gate.regions))))
    for region in gate.regions:
        region.account.surprises_at_snapshot = region.account.surprises
    running.obey(gate, MACHINE.fire(gate, events.Dispatched(bool(gate.regions))))


own_builtins.pin()
