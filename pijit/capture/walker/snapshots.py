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
    ValueNode,
    Virtual,
)
from pijit.limits import Limit

_RAISING = ("throw", "reraise")


def _unbox_dead_variables(frame: Frame, known: dict[ValueNode, ValueNode]) -> None:
    """Replace each number in a dead variable by its value, since nobody will ask for its identity."""
    live, slots = frame.listing.live[frame.pc], frame.slots
    for index in range(len(frame.listing.names)):
        if not live >> index & 1 and (view := known.get(value := slots[index])) and view.kind.unboxed:  # type: ignore[arg-type]
            slots[index] = value if value.op is ops.PARAM else view  # type: ignore[union-attr]


def take(
    state: State, entry_known: dict[ValueNode, ValueNode], extra: list[ValueNode], waiting: bool, link: Link | None
) -> ValueNode:
    """A checkpoint that also holds `extra`. The state forgets the virtual objects that nothing leads to."""
    nodes: dict[Any, None] = {}
    shapes: dict[Virtual, Shape[Any]] = {}
    built, known, constant = state.built, state.known, ops.CONST

    def visit(values: Iterable[Any], depth: int = 1) -> None:
        for value in values:
            if type(value) is not Virtual or type(value := built.get(value, value)) is not Virtual:
                if value.op is not constant:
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
        if frame.link and frame.link.extras:
            visit(frame.link.extras)
        if frame.object.op is not constant:
            nodes[frame.object] = None
    frames = [FrameState(f.listing, f.scope, f.pc, tuple(f.slots), f.link, f.hidden, f.object) for f in state.frames]
    if link:
        visit(link.extras)
    if extra:
        visit([node for node in extra if node not in nodes])
    visit = None  # type: ignore[assignment]  # it is in a cycle, which would keep the state
    state.shapes = shapes.copy()
    args = tuple(nodes)
    leaves = frozenset(
        [n for n in args if n.kind.holds_object and (known.get(n) or entry_known.get(n) or n).kind.may_be_leaf]
    )
    return ValueNode(
        ops.CHECKPOINT,
        args,
        Snapshot(tuple(frames), shapes, dict(built), leaves, waiting, link, waiting and state.can_stand),
    )
