"""Records a state as CPython would need it to go on, with its values in the order in which they would be released."""

from collections.abc import Iterable
from typing import Any

from pijit.capture.walker.state import Frame, State
from pijit.cpython.semantics import FRAMES_CLEAR_BACKWARDS
from pijit.graph import ops
from pijit.graph.nodes import (
    FrameState,
    Link,
    Shape,
    Snapshot,
    Value,
    ValueNode,
    Virtual,
)
from pijit.limits import Limit

_RAISING = ("throw", "reraise")


def _unbox_dead_variables(frame: Frame, known: dict[ValueNode, ValueNode]) -> None:
    """Replace each number in a dead variable by its value, since nobody will ask for its identity."""
    live = frame.listing.live[frame.pc]
    for index, value in enumerate(frame.slots[: len(frame.listing.names)]):
        if (
            not live >> index & 1
            and isinstance(value, ValueNode)
            and value in known
            and known[value].kind.unboxed
            and value.op is not ops.PARAM
        ):
            frame.slots[index] = known[value]


def take(
    state: State, entry_known: dict[ValueNode, ValueNode], extra: list[ValueNode], waiting: bool, link: Link | None
) -> ValueNode:
    """A checkpoint that also holds `extra`. The state forgets the virtual objects that nothing leads to."""
    nodes: dict[Any, None] = {}
    shapes: dict[Virtual, Shape[Any]] = {}
    built, known = state.built, state.known

    def visit(values: Iterable[Value], depth: int = 1) -> None:
        for value in values:
            value = built.get(value, value) if isinstance(value, Virtual) else value
            if not isinstance(value, Virtual):
                nodes[value] = nodes.pop(value, None)  # it dies with the last reference
            elif value not in shapes:
                form, detail, fields = shapes[value] = state.shapes[value]
                Limit.NESTING.check(depth)
                visit(form.in_order_of_release(detail, fields), depth + 1)

    innermost = state.frames[-1]
    may_unwind = waiting or innermost.listing.instructions[innermost.pc].name in _RAISING
    for frame in reversed(state.frames) if may_unwind else ():  # an exception empties the stacks from the top
        visit(frame.slots[len(frame.listing.names) :][::-1])
    for frame in state.frames[:: -1 if may_unwind else 1]:
        if known:
            _unbox_dead_variables(frame, known)
        rest = frame.slots[: len(frame.listing.names)] if may_unwind else frame.slots
        visit(rest[::-1] if FRAMES_CLEAR_BACKWARDS else rest)
        if frame.link:
            visit(frame.link.extras)
        if not frame.object.is_const:
            nodes[frame.object] = None
    frames = [FrameState(f.listing, f.scope, f.pc, tuple(f.slots), f.link, f.hidden, f.object) for f in state.frames]
    visit(link.extras if link else ())
    visit([node for node in extra if node not in nodes])
    state.shapes = shapes.copy()
    args = tuple([node for node in nodes if node.op is not ops.CONST])
    leaves = frozenset(
        [n for n in args if n.kind.holds_object and (known.get(n) or entry_known.get(n) or n).kind.may_be_leaf]
    )
    return ValueNode(
        ops.CHECKPOINT,
        args,
        Snapshot(tuple(frames), shapes, dict(built), leaves, waiting, link, waiting and state.can_stand),
    )
