"""Sums a captured program up in the plain facts by which the strategy judges it."""

from pijit.cache.armed import Gate
from pijit.cpython.listing import SUSPENDS, Listing
from pijit.engine import compiler
from pijit.feedback.store import feedback_of
from pijit.graph import ops
from pijit.graph.flow import Flow
from pijit.graph.kinds import Rep
from pijit.graph.nodes import RARE, Block, Leave, Program, ValueNode
from pijit.reasons import Reason
from pijit.strategy.constants import BOX_COST, BUILD_COST, ENTRY_COST, UNWINDING_COST
from pijit.strategy.facts import Outline

_CERTAIN = Reason.CALL, Reason.INSTRUCTION, Reason.SUSPENDS, Reason.RAISES  # breaks that no feedback would remove


def _leaves(blocks: list[Block]) -> list[Leave]:
    return [block.end for block in blocks if isinstance(block.end, Leave) and not block.end.is_light]


def _light_leaves(program: Program) -> list[Leave]:
    return [block.end for block in program.units[0].blocks if isinstance(block.end, Leave) and block.end.is_light]


def _is_certain(end: Leave) -> bool:
    return end.planned and not end.is_untried and end.reason.reason in _CERTAIN


def _runs(listing: Listing, pc: int) -> int:
    site = feedback_of(listing).sites.get(pc)
    return site.count if site else 0


def _cost_of_light_leave(end: Leave) -> int:
    """That of entering again is part of it."""
    boxes = sum(node.kind.rep is not Rep.OBJECT for node in end.checkpoint.args)
    return ENTRY_COST + BOX_COST * boxes + BUILD_COST * len(end.checkpoint.attr.aliases)


def _unwindings(nodes: list[ValueNode]) -> int:
    """Count how often the observer saw an exception reach a frame in which it would now be a real one."""
    places = set()
    for snapshot in (node.attr for node in nodes if node.op is ops.CHECKPOINT and node.attr.catch):
        visible = [frame for frame in snapshot.frames if not frame.hidden]
        places |= {(frame.listing, frame.pc) for frame in visible[-snapshot.catch.left - 1 :]}
    return sum(feedback_of(listing).site(pc).raises for listing, pc in places)


def _call_outs_per_step(program: Program, nodes: list[ValueNode]) -> float:
    costs = {node.place[:2]: node.attr.cost for node in nodes if node.op is ops.CALL_OUT and node.place}
    costs |= {end.place[:2]: _cost_of_light_leave(end) for end in _light_leaves(program)}
    spent = sum(cost * _runs(*at) for at, cost in costs.items())
    spent += UNWINDING_COST * _unwindings(nodes)
    return spent and spent / max(1, sum(_runs(*at) for at in program.walked - costs.keys()))


def _work_before_break(block: Block) -> float:
    return block.work if any(end.planned for end in _leaves([block])) else float("inf")


def _enters_loops(program: Program) -> bool:
    snapshots = [end.checkpoint.attr for end in _leaves(program.units[0].blocks) if end.checkpoint]
    return any(frame.listing.loops and not frame.hidden for snapshot in snapshots for frame in snapshot.frames[1:])


def outline_of(gate: Gate, captured: compiler.CapturedGraph) -> Outline:
    program, options, listing = captured.program, gate.armed.options, gate.armed.listing
    root, flow = program.units[0], Flow(program.units[0])
    blocks = [block for unit in program.units for block in unit.blocks]
    nodes = [node for block in blocks for node in block.nodes]
    kernels = [node for node in nodes if node.op.is_kernel]
    # A break at an instruction that was also walked is only one of that instruction's cases.
    opaque = {end.place.site for end in _leaves(blocks) if end.planned and end.place[:2] not in program.walked}
    needs_estimate = not (captured.is_native or options.force or kernels)
    is_untimed = listing.code.co_flags & SUSPENDS or (not kernels and compiler.gains_only_in_front(captured, options))
    # Only feedback says how much work there is between two yields.
    is_unweighed = bool(_light_leaves(program)) and not any(_runs(*at) for at in program.walked)
    steps, calls_out = sum(_runs(*at) for at in program.walked), any(node.op is ops.CALL_OUT for node in nodes)
    return Outline(
        is_native=captured.is_native,
        operations=len(nodes),
        kernels=len(kernels),
        stores_arrays=any(node.op.writes for node in kernels),
        has_loop=flow.has_cycle(),
        has_units=len(program.units) > 1,
        enters_loops=_enters_loops(program),
        is_complete=all(end.planned and not end.is_untried for end in _leaves(blocks)) and not is_unweighed,
        is_settled=all(map(_is_certain, _leaves(root.blocks))) and not is_unweighed,
        has_break=any(end.planned and end.reason.reason is not Reason.RAISES for end in _leaves(root.blocks)),
        work_before_break=max(map(_work_before_break, root.blocks)),
        straight_work=flow.straight_work(),
        assumptions=len(program.assumptions),
        observed_operations=sum(
            site.count
            for site in {node.place.site for node in nodes if node.place and (node.op.exits or node.op.pinned)}
        ),
        observed_breaks=sum(site.count for site in opaque if site.count > RARE),
        call_outs_per_step=_call_outs_per_step(program, nodes),
        bytecode_saving=compiler.bytecode_saving(program) if needs_estimate else 0.0,
        may_be_timed=options.perf_statistics and not is_untimed,
        in_loop=bool(listing.enclosing_loops(gate.pc)),
        observed_steps=steps if calls_out and not kernels else float("inf"),
        suspends=bool(listing.code.co_flags & SUSPENDS),
        counts_passes=captured.is_native and program.counted_gate is not None,
    )
