"""Tells the evaluator when a value is no longer needed, and whether it can die inside a region."""

import gc
import weakref
from types import BuiltinFunctionType, CellType, FunctionType, GeneratorType, MethodType

from pijit.arrays import classes
from pijit.codegen import support
from pijit.cpython import iterators, layout, memory
from pijit.cpython.originals import array, collections, itertools, operator
from pijit.graph import ops
from pijit.graph.flow import Flow
from pijit.graph.nodes import Block, Graph, ValueNode

# Their instances do nothing by dying, but let go of what the collector sees in them.
_QUIET = {
    *(object, tuple, list, dict, set, frozenset, collections.deque, collections.defaultdict, slice),
    *(bytearray, array.array, enumerate, zip, type(reversed([])), ValueError, map, filter),
    *(CellType, FunctionType, MethodType, BuiltinFunctionType, operator.itemgetter, operator.attrgetter),
    *(itertools.filterfalse, itertools.starmap, itertools.compress, itertools.chain, itertools.islice),
    *(iterators.ITEM_ITERATOR, *iterators.ITERATORS, *iterators.BUFFER_ITERATORS, *iterators.DICT_VIEWS),
}


def live_values(graph: Graph) -> dict[ValueNode, set[ValueNode]]:
    """Find, for each checkpoint and each call of a unit, the values that are still needed once it has begun."""
    blocks = Flow(graph).order[::-1]
    at_start: dict[Block, set[ValueNode]] = {block: set() for block in blocks}
    found, changed = {}, True
    while changed:
        changed = False
        for block in blocks:
            live = set(block.end_operands).union(*(at_start[after] for after in block.successors))
            for node in reversed(block.nodes):
                live.discard(node)
                if node.op is ops.CALL_UNIT and node.checkpoint:
                    found[node] = live.union(node.checkpoint.args)
                live.update(node.args)
                if node.op is ops.CHECKPOINT:
                    found[node] = set(live)
            live.difference_update(block.params)
            changed |= live != at_start[block]
            at_start[block] = live
    return found


def _held_by(address: int) -> list[int] | None:
    """List the addresses of what an object holds. Give None if its own death could run user code."""
    value = memory.object_at(address)
    cls = type(value)
    is_ndarray = cls is classes.ndarray
    if cls is GeneratorType:  # only one that a region has taken apart
        is_quiet = bool(memory.word(address + layout.GC_FLAGS) & layout.GC_FINALISED)
    else:
        base = next(each for each in memory.bases_of(cls) if memory.type_flags(each) & layout.IMMUTABLE_TYPE_FLAG)
        is_quiet = not memory.has_finaliser(cls) and (base in _QUIET or base in support.LEAVES or is_ndarray)
    if not is_quiet or weakref.getweakrefcount(value):
        return None
    held = gc.get_referents(value)
    if is_ndarray:
        if value.dtype.hasobject:
            return None
        held.append(value.base)
    return [*map(id, held)]


def dies_quietly(address: int) -> bool:
    """Whether giving up one reference to the object runs no user code. It goes by addresses, to add no references."""
    lost: dict[int, int] = {}
    pending = [address]
    while pending:
        address = pending.pop()
        lost[address] = lost.get(address, 0) + 1
        if lost[address] == memory.INTS[address >> 2]:
            if (held := _held_by(address)) is None:
                return False
            pending += held
    return True
