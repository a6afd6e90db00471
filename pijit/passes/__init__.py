"""Rewrites of a captured graph. Folding, load reuse and escape analysis have already happened during capture."""

from collections.abc import Callable

from pijit.cpython.data_stack import in_one_chunk
from pijit.graph.checker import check_graph
from pijit.graph.nodes import Graph
from pijit.passes.cleanup import merge_blocks, remove_unused
from pijit.passes.deferring import defer_writes
from pijit.passes.hoisting import hoist_invariants
from pijit.passes.sharing import protect_from_threads

# `fusion.py` adds a pass to each list, once the program has imported NumPy.
PASSES: list[Callable[[Graph], None]] = [merge_blocks, hoist_invariants, remove_unused]
NATIVE_PASSES: list[Callable[[Graph], None]] = [defer_writes, protect_from_threads]  # they follow, but not for bytecode


def optimise(
    graph: Graph, check: bool, show: Callable[[str, Graph], None] | None = None, is_for_bytecode: bool = False
) -> None:
    for run in (None, *PASSES, *(() if is_for_bytecode else NATIVE_PASSES)):
        name = run.__name__ if run else "capture"
        if run:
            in_one_chunk(run, graph)
        if show:
            show(name, graph)
        if check:
            try:
                check_graph(graph)
            except Exception as error:
                error.add_note(f"after {name}")
                raise
