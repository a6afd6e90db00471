"""Gives the exception of a call out or a unit a path: to a handler, to the end of a loop, or on to the unit's caller.

It is a real object, and so are its traceback and the frames that it has left.
"""

from typing import NamedTuple

from pijit.capture.opcodes import exceptions
from pijit.capture.walker import closing, snapshots
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Restart
from pijit.cpython.attribute_errors import after_getter
from pijit.cpython.frames import failed_generators_keep_their_caller
from pijit.cpython.originals import functools
from pijit.graph import forms, ops
from pijit.graph.attributes import Catch
from pijit.graph.nodes import RAISED, STOPPED, Link, Return, Then, ValueNode

_MOST_FRAMES = 60  # each has a bit in a word


class Route(NamedTuple):
    """The way of an exception from the running instruction."""

    catcher: int  # the depth of the frame that goes on, or `CALLER`
    ends_loop: bool  # it is the `StopIteration` that ends that frame's loop
    catch: Catch


def _bits(flags: list[bool]) -> int:
    return sum(flag << place for place, flag in enumerate(flags))


def find_route(cx: Interpreter, has_entry: bool = False, callee: Link | None = None) -> Route:
    """Find where an exception would go.

    With `has_entry`, its traceback already mentions the running frame. `callee` leads to the unit that raises it.
    """
    frames = cx.state.frames
    stops = cx.has_failed_with(STOPPED) and not has_entry
    if stops and callee and callee.then is Then.NEXT:
        catcher = len(frames) - 1
    else:
        catcher = exceptions.catcher_of(cx, StopIteration if stops else BaseException)
    links = [link for link in (*(frame.link for frame in frames[catcher + 1 :]), callee) if link]
    ends_loop = stops and any(link.then is Then.NEXT for link in links)
    if ends_loop and frames[catcher].listing.instructions[frames[catcher].pc].name != "for_iter":
        raise Opaque("the result of an iterator")
    if not (ends_loop or cx.may_catch) or len(links) > _MOST_FRAMES:
        raise Opaque("an exception that the region does not catch")
    # C code between the frames does something about these.
    special: tuple[type, ...] = (StopIteration,) * any(
        link.then is Then.NEXT or link.then.is_generator for link in links
    )
    special += (AttributeError,) * (not ends_loop and any(link.finish is after_getter for link in links))
    passes_on = catcher == exceptions.CALLER
    if passes_on and closing.any_must_be_closed(cx.state):
        raise Opaque(closing.SUBJECT)
    left = [frame for frame in reversed(frames[catcher + 1 :]) if not frame.hidden]
    traced = [not (has_entry and frame is cx.frame) for frame in left]
    traced.append(not (ends_loop or passes_on or frames[catcher].hidden or (has_entry and frames[catcher] is cx.frame)))
    are_generators = [frame.link is not None and frame.link.then.is_generator for frame in left]
    orphans = 0 if failed_generators_keep_their_caller() else _bits(are_generators)
    return Route(catcher, ends_loop, Catch(len(left), _bits(traced), orphans, special, ends_loop, passes_on))


def expected_route(cx: Interpreter, callee: Link | None = None) -> Route | None:
    """Give the route if the instruction has been seen to raise, and the region can go on from there."""
    try:
        return find_route(cx, callee=callee) if cx.has_failed_with(RAISED) or cx.has_failed_with(STOPPED) else None
    except Opaque:
        return None


def follow(cx: Interpreter, call: ValueNode, route: Route, position: int) -> None:
    """Go on from a call that has raised."""
    frames = cx.state.frames
    error = call if call.op is ops.CALL_OUT else cx.emit(ops.RAISED_BY_UNIT, call)
    if route.catch.passes_on:
        assert call.checkpoint is not None
        cx.end(Return(error, {}, cx.place(), call.checkpoint, raises=True))
        return
    holder = max(depth for depth in range(route.catcher + 1) if not frames[depth].hidden)
    if holder or not cx.is_root:
        frames[holder].object = cx.emit(ops.CATCHER, call)
    exceptions.unwind(cx, error, route.catcher, position, route.ends_loop)


def branch_off_if_raised(cx: Interpreter, call: ValueNode, route: Route) -> None:
    cx.branch_off(cx.emit(ops.HAS_RAISED, call), functools.partial(follow, cx, call, route, cx.frame.pc))


def require_real_exceptions(cx: Interpreter) -> None:
    """Start capture again if a callee could see a virtual exception, so that it is raised for real."""
    state, known = cx.state, cx.session.lessons.raising_for_real
    if any(shape.form is forms.TRACEBACK for shape in state.shapes.values()):
        shapes = snapshots.take(state.copy(state.block), cx.entry_known, [], False, None).attr.shapes.values()
        places = {shape.detail for shape in shapes if shape.form is forms.TRACEBACK}
        if places - known:
            known |= places
            raise Restart
        if places:
            raise Opaque("a call in a handler")
    if state.is_handling:
        raise Opaque("a call in a handler")
