"""Tells the evaluator when a value is no longer needed, and whether it can die inside a region."""

import gc
import weakref
from types import FunctionType, GeneratorType, MethodType
from typing import Any

from pijit.arrays import classes
from pijit.codegen import support
from pijit.cpython import layout, memory, quiet_classes
from pijit.graph import ops
from pijit.graph.flow import Flow
from pijit.graph.nodes import Block, Graph, ValueNode


def live_values(graph: Graph) -> dict[ValueNode, set[ValueNode]]:
    """Find, for each checkpoint and each call that waits, the values that are still needed once it has begun."""
    blocks = Flow(graph).order[::-1]
    at_start: dict[Block, set[ValueNode]] = {block: set() for block in blocks}
    found, changed = {}, True
    while changed:
        changed = False
        for block in blocks:
            live = set(block.end_operands).union(*(at_start[after] for after in block.successors))
            for node in reversed(block.nodes):
                live.discard(node)
                if node.op.waits and node.checkpoint:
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
    if cls is GeneratorType:  # one that has ended, or that a region has taken apart
        has_ended = memory.BYTES[address + layout.GENERATOR_STATE] == layout.GENERATOR_CLEARED
        is_quiet, base = has_ended or bool(memory.word(address + layout.GC_FLAGS) & layout.GC_FINALISED), cls
    else:
        base = next(each for each in memory.bases_of(cls) if memory.type_flags(each) & layout.IMMUTABLE_TYPE_FLAG)
        is_quiet = not memory.has_finaliser(cls) and (
            base in quiet_classes.FOUND or base in support.LEAVES or is_ndarray
        )
    if not is_quiet or weakref.getweakrefcount(value):
        return None
    held = gc.get_referents(value)
    if (zone := quiet_classes.FOUND.get(base, 0)) > 0 and memory.BYTES[address + layout.HAS_ZONE]:
        held.append(memory.object_at(memory.word(address + zone)))
    if is_ndarray:
        if value.dtype.hasobject:
            return None
        held.append(value.base)
    return [*map(id, held)]


def dies_quietly(*addresses: int) -> bool:
    """Whether giving up a reference to each object runs no user code. It goes by addresses, to add no references."""
    lost: dict[int, int] = {}
    pending = [*addresses]
    while pending:
        address = pending.pop()
        lost[address] = lost.get(address, 0) + 1
        if lost[address] == memory.INTS[address >> 2]:
            if (held := _held_by(address)) is None:
                return False
            pending += held
    return True


def signature_of(value: object) -> object:
    """The geometry of an array, the code of a function or method, and else the class."""
    value = value.__func__ if type(value) is MethodType else value
    if type(value) is classes.ndarray:
        array: Any = value
        return array.shape, array.strides, id(array.dtype), array.flags.num, memory.field(array, layout.NDARRAY_DATA)
    return id(value.__code__ if type(value) is FunctionType else type(value))
