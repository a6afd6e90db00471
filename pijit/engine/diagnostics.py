"""What the output options show."""

import contextlib
from collections.abc import Iterator

from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.cpython.listing import Listing
from pijit.cpython.originals import functools
from pijit.feedback.store import VARIABLES, feedback_of
from pijit.graph import ops
from pijit.graph.nodes import Graph, Leave, Place, Program
from pijit.graph.printer import format_graph
from pijit.platform import unpatched
from pijit.platform.light_typing import Any
from pijit.reasons import Fallback, Reason


def logger() -> Any:
    import logging  # slow to import, and seldom needed

    return logging.getLogger("pijit")


def show(text: str) -> None:
    logger().warning("%s", text)


def where(listing: Listing, pc: int) -> str:
    return f"{listing.code.co_qualname} ({listing.code.co_filename}:{listing.line(pc)})"


def show_at(gate: Gate, text: str) -> None:
    show(f"{where(gate.armed.listing, gate.pc)}: {text}")


@contextlib.contextmanager
def timing(gate: Gate, stage: str) -> Iterator[None]:
    started = unpatched.perf_counter()
    yield
    if gate.armed.options.log_perf:
        show_at(gate, f"{stage} took {1000 * (unpatched.perf_counter() - started):.2f} ms")


def breaks(program: Program) -> list[Leave]:
    """Where the program leaves an operation to CPython."""
    ends = (block.end for unit in program.units for block in unit.blocks)
    return [end for end in ends if isinstance(end, Leave) and end.planned]


def calls_out(program: Program) -> list[tuple[Place, Fallback]]:
    """Where the program has CPython do one operation, and goes on."""
    nodes = (node for unit in program.units for node in unit.nodes() if node.op is ops.CALL_OUT)
    return [(node.place, Fallback(Reason.CALLS_OUT, str(node.attr.cause))) for node in nodes if node.place]


def describe_break(end: Leave) -> str:
    return f"graph break in {where(end.place.listing, end.place.pc)}: {end.reason}"


def _dot(graph: Graph) -> str:
    numbers = {block: n for n, block in enumerate(graph.blocks)}
    name = graph.name.replace("\\", "\\\\").replace('"', '\\"')
    lines = [f'b{n} [label="b{n}: {type(block.end).__name__.lower()}"];' for block, n in numbers.items()]
    lines += [f"b{n} -> b{numbers[after]};" for block, n in numbers.items() for after in block.successors]
    return "\n    ".join((f'digraph "{name}" {{', *lines)) + "\n}"


def _traceback(program: Program) -> str:
    def chain(frames: Any) -> str:
        return " > ".join(where(frame.listing, frame.pc) for frame in frames if not frame.hidden)

    snapshots = [node.attr for unit in program.units for node in unit.nodes() if node.op is ops.CHECKPOINT]
    callers = {snapshot.frames[-1].listing: chain(snapshot.frames[:-1]) for snapshot in reversed(snapshots)}
    lines = sorted(
        f"inlined {listing.code.co_qualname}" + f" into {callers.get(listing)}" * bool(callers.get(listing))
        for listing in {listing for listing, _ in program.walked} - {snapshots[0].frames[0].listing}
    )
    stops = [f"stopped at {chain(end.checkpoint.attr.frames)}: {end.reason}" for end in breaks(program)]
    return "\n    ".join(("captured", *lines, *(stops or ["ran to the end"])))


def show_capture(gate: Gate, program: Program) -> None:
    options = gate.armed.options
    for unit in program.units:
        if options.print_bb:
            show_at(gate, f"basic blocks\n{format_graph(unit)}")
        if options.print_cfg:
            show(_dot(unit))
    if options.print_tb:
        show_at(gate, _traceback(program))
    if options.log_graph_break:
        outs = [f"graph break in {where(at.listing, at.pc)}: {cause}" for at, cause in calls_out(program)]
        for line in dict.fromkeys([*map(describe_break, breaks(program)), *outs]):
            show(line)


def show_region(gate: Gate, region: Region) -> None:
    options = gate.armed.options
    if options.print_guard:
        guards = dict.fromkeys((*region.summary.type_guards, *map(str, region.assumptions)))
        show_at(gate, "\n    ".join(("guards", *(guards or ["none"]))))
    if options.print_reuse_graph and region.is_reused:
        show_at(gate, "reuses the native code of an equal graph")


def show_guard_costs(gate: Gate, region: Region, checks: int | None) -> None:
    """Native code checks a guard by comparing words, which cannot be timed; this times the check in Python."""
    misses = functools.partial(feedback_of(gate.armed.listing).misses, gate.pc)
    lines = [f"the types of the variables: {misses(VARIABLES)} misses"]
    for assumption in region.assumptions:
        started = unpatched.perf_counter_ns()
        assumption.holds()
        took = unpatched.perf_counter_ns() - started
        lines.append(f"{assumption}: {misses(str(assumption.origin))} misses, {took} ns in Python")
    show_at(gate, "\n    ".join((f"{checks} checks of each guard" if checks else "after a miss", *lines)))
