"""Judges a captured graph by its complexity, before any code is generated for it."""

from collections.abc import Callable
from typing import Any

from pijit.cpython.listing import SUSPENDS
from pijit.graph.flow import Flow
from pijit.graph.nodes import Leave, Program
from pijit.reasons import Reason
from pijit.runtime.gate import Gate
from pijit.strategy.budget import EXIT_COST, NATIVE_ENTRY_COST

_LEAST_SAVING = 0.1  # of the time, for bytecode


def has_array_work(program: Program) -> bool:
    """Its size is not known until it runs, so it is taken to pay until it has been timed."""
    return any(node.op.is_kernel for unit in program.units for node in unit.nodes())


def is_in_doubt(program: Program, gate: Gate, is_native: bool) -> bool:
    """Whether to time it against plain code. A native loop needs no plain samples, which may take long."""
    options, listing = gate.routine.options, gate.routine.listing
    if options.force or not options.perf_statistics or listing.code.co_flags & SUSPENDS or _enters_loops(program):
        return False
    repeats = len(program.units) > 1 or Flow(program.units[0]).has_cycle()
    if repeats and listing.enclosing_loops(gate.pc):  # a lap would be one plain pass, but many compiled ones
        return False
    # A kernel that works in place keeps a copy with which to undo that, and so can lose to NumPy.
    stores = any(node.op.is_kernel and node.op.writes for unit in program.units for node in unit.nodes())
    return stores or not (repeats and is_native)


def is_safe_guess(program: Program, gate: Gate) -> bool:
    """Whether a graph that was captured without feedback is likely to be the final one, or is the only chance."""

    blocks = [block for unit in program.units for block in unit.blocks]
    complete = all(getattr(block.end, "planned", True) for block in blocks)
    if has_array_work(program):
        return complete
    if not (len(program.units) > 1 or Flow(program.units[0]).has_cycle() or _enters_loops(program)):
        return False
    return not gate.routine.listing.loops or (complete and sum(len(block.nodes) for block in blocks) < 700)


def is_settled(program: Program) -> bool:
    """Whether every path returns or ends at something opaque, so that feedback would add nothing."""
    ends: list[Any] = [block.end for block in program.units[0].blocks if not block.successors]
    certain = (Reason.CALL, Reason.INSTRUCTION, Reason.SUSPENDS, Reason.RAISES)
    return all(not hasattr(end, "planned") or (end.planned and end.reason.reason in certain) for end in ends)


def _enters_loops(program: Program) -> bool:
    """Whether the region ends inside a callee with loops, which will then go on in code that has gates."""
    ends = [getattr(block.end, "checkpoint", None) for block in program.units[0].blocks]
    return any(frame.listing.loops and not frame.hidden for end in ends if end for frame in end.attr.frames[1:])


def _leaves_too_often(program: Program) -> bool:
    """Whether opaque operations were seen to run so often that going round them would cost more than the rest gains."""
    blocks: list[Any] = [block for unit in program.units for block in unit.blocks]
    ends = [block.end.place for block in blocks if getattr(block.end, "planned", False)]
    opaque = {place.site for place in ends if place[:2] not in program.walked}  # else it is only one of its cases
    compiled = {node.place.site for block in blocks for node in block.nodes if node.place}
    return sum(site.count for site in opaque if site.count > 3) * EXIT_COST > 20 * sum(site.count for site in compiled)


def pays(program: Program, gate: Gate, bytecode_saving: Callable[[], float] | None) -> bool:
    """Whether the graph is worth generating. `bytecode_saving()` estimates the gain, unless it is to be native."""

    if has_array_work(program):
        return True
    root = program.units[0]
    flow = Flow(root)
    if gate.routine.options.force:
        is_first = gate.pc == gate.routine.listing.start
        return flow.has_cycle() or any(
            not getattr(block.end, "planned", False) or block.work >= (2 if is_first else 12) for block in root.blocks
        )
    if gate.history.eager and _enters_loops(program) and not flow.has_cycle():
        return True
    if _leaves_too_often(program):
        return False
    if bytecode_saving is None:
        leaves = any(
            isinstance(b.end, Leave) and b.end.planned and b.end.reason.reason is not Reason.RAISES for b in root.blocks
        )
        least = NATIVE_ENTRY_COST + len(program.assumptions) + EXIT_COST * leaves
        return len(program.units) > 1 or flow.has_cycle() or flow.straight_work() > least
    return bytecode_saving() > _LEAST_SAVING
