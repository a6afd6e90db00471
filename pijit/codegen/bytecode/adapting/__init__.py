"""Turns the one graph that capture makes into one that bytecode can run, before the usual passes.

Machine words become unbounded integers, addresses become names and indexes, and whatever loses a reference is first
tested for being harmless to drop. An operation that has no good form in bytecode is refused: the region must end at its
instruction, and the compiler has it captured again with that end.
"""

import importlib

from pijit.codegen.bytecode.adapting import buffers, numbers, objects
from pijit.codegen.bytecode.adapting.checkpoints import drop_needless_checkpoints
from pijit.codegen.bytecode.adapting.rewriter import REWRITES, Refused, Rewriter
from pijit.codegen.bytecode.meanings import has_spelling
from pijit.cpython.listing import Listing
from pijit.graph import ops
from pijit.graph.attributes import GlobalName
from pijit.graph.nodes import Graph, Program, Site, Terms

__all__ = ["adapt", "buffers", "numbers", "objects", "terms"]

Ends = dict[tuple[Listing, int] | Site, str]


def terms(ends: Ends) -> Terms:
    rows = ops.OPS.values()
    slow = frozenset(op for op in rows if op.slow_in_bytecode)
    return Terms(slow, frozenset(op for op in rows if op.called_in_bytecode), ends)


def _adapt_unit(graph: Graph, is_root: bool, absent_fields: set[str], globals_: list[GlobalName], ends: Ends) -> None:
    if any(node.op.on_arrays and node.op.others_run for node in graph.nodes()):
        importlib.import_module(f"{__name__}.arrays")  # it needs NumPy
    drop_needless_checkpoints(graph)
    cx = Rewriter(graph, absent_fields, globals_)
    for node in cx.walk():
        try:
            if node.op in REWRITES:
                REWRITES[node.op](cx, node)
            if node not in cx.removed and not has_spelling(node.op):
                raise Refused
        except Refused as refusal:
            assert node.place is not None
            where = node.place.site if refusal.keeps_stand_in else (node.place.listing, node.place.pc)
            ends.setdefault(where, f"{refusal.subject or node.op} without native code")
            cx.abandon_block()
    if is_root:
        objects.guard_taken_variables(graph)


def adapt(program: Program) -> Ends:
    """Rewrite the program in place. If it gives instructions at which the region must end, the program is spoilt."""
    ends: Ends = {}
    absent_fields, globals_ = objects.absent_fields(program), objects.assumed_globals(program)
    for graph in program.units:
        _adapt_unit(graph, graph is program.units[0], absent_fields, globals_, ends)
    program.is_for_bytecode = True
    return ends
