"""What the frames of a snapshot need in order to stand for a call out, whichever back end makes them."""

import weakref
from collections.abc import Iterator
from types import FunctionType

from pijit.cpython import layout, memory
from pijit.graph import forms, ops
from pijit.graph.attributes import CallOut
from pijit.graph.kinds import Kind
from pijit.graph.nodes import FrameState, Graph, Snapshot, ValueNode, Virtual
from pijit.graph.scope import Scope
from pijit.guard.holding import hold
from pijit.runtime.instructions import blank_function, function_in

FrameParts = dict[Scope, tuple[FunctionType, object]]


def variables_of(snapshot: Snapshot, frame: FrameState) -> list[ValueNode]:
    slots = frame.slots[: len(frame.listing.names)]
    return [value if isinstance(value, ValueNode) else snapshot.aliases[value] for value in slots]


def frames_as_shown(snapshot: Snapshot, call: CallOut | None) -> list[FrameState]:
    *outer, last = snapshot.frames
    return [*outer, last if call is None or call.shown_pc is None else last._replace(pc=call.shown_pc)]


def handled_in(snapshot: Snapshot) -> ValueNode | None:
    """Find the exception of the innermost handler that is running."""
    stacks = [value for frame in snapshot.frames for value in frame.slots[len(frame.listing.names) :]]
    shapes = [snapshot.shapes[value] for value in stacks if isinstance(value, Virtual) and value in snapshot.shapes]
    found = [shape.fields[0] for shape in shapes if shape.form is forms.HANDLING]
    return found[-1] if found and isinstance(found[-1], ValueNode) else None


def _has_signature(kind: Kind) -> bool:
    return any(member.test in ("function", "method", "ndarray", "record") for member in kind.members)


def _may_change(kind: Kind) -> bool:
    classes = [member.cls for member in kind.members if member.cls is not None]
    return _has_signature(kind) or not all(memory.type_flags(cls) & layout.IMMUTABLE_TYPE_FLAG for cls in classes)


def changeable_objects(graph: Graph) -> dict[ValueNode, bool]:
    """Those of which the unit knows what a callee could change: the class, a function's code or an array's shape.

    Each has whether that is more than the class.
    """
    nodes = [node for block in graph.blocks for node in (*block.params, *block.nodes)]
    known = [(node.base, node.kind) for node in nodes]
    known += [(node.args[0].base, node.attr) for node in nodes if node.op is ops.TEST_KIND]
    found = {node: False for node, kind in known if _may_change(kind)}
    return found | {node: True for node, kind in known if node in found and _has_signature(kind)}


def _mentioned_in(detail: object) -> Iterator[object]:
    if isinstance(detail, tuple):
        for part in detail:
            yield from _mentioned_in(part)
    elif isinstance(detail, Scope):
        yield detail.anchor()
    elif isinstance(detail, Kind):
        yield detail.cls


def borrowed_by(snapshot: Snapshot) -> list[object]:
    """What the region holds only weakly, though real frames and objects would keep it alive."""
    values = [value for frame in snapshot.frames if frame.hidden for value in frame.slots]
    values += [value for frame in snapshot.frames for value in frame.slots[len(frame.listing.names) :]]
    values += [value for frame in snapshot.frames if frame.link for value in frame.link.extras]
    values += [value for shape in snapshot.shapes.values() for value in shape.fields]
    found = [value.attr for value in values if isinstance(value, ValueNode) and value.is_const]
    found += _mentioned_in(tuple(frame.scope for frame in snapshot.frames[1:] if not frame.hidden))
    found += _mentioned_in(tuple(shape.detail for shape in snapshot.shapes.values()))
    return [value for value in found if type(hold(value)) is weakref.ref and not memory.is_static(value)]


def function_and_builtins(scope: Scope, known: FrameParts) -> tuple[FunctionType, object]:
    """Return a function and the builtins for the frames of a scope.

    Of a frame's function, CPython reads only the module's name. This one does not keep the globals alive.
    """
    if scope not in known:
        model = FunctionType(blank_function.__code__, scope())
        name = model.__module__
        function = (function_in if type(name) is str else blank_function)(name)
        known[scope] = function, model.__builtins__  # type: ignore[attr-defined, unused-ignore]
    return known[scope]
