"""Virtual generators and coroutines. Each runs inline, as a frame of its own, from one yield to the next."""

from collections.abc import Iterable
from typing import Any

from pijit.capture.objects import functions
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Frame, Invoke, Opaque
from pijit.cpython.listing import ASYNC_GENERATOR, SUSPENDS, Listing
from pijit.feedback.store import feedback_of
from pijit.graph import forms
from pijit.graph.nodes import Link, Shape, Value
from pijit.graph.scope import Scope
from pijit.reasons import Reason


def require_inlinable(cx: Interpreter, listing: Listing) -> None:
    """An asynchronous generator is not: its event loop takes hold of it at the first step."""
    code = listing.code
    if code.co_name == "<genexpr>" and not cx.options.enable_generator_expression_to_tuple:
        raise Opaque("a generator expression")
    is_recursive = not listing.is_coroutine and any(frame.listing is listing for frame in cx.state.frames)
    is_plain = not (listing.is_coroutine or listing.guards_a_yield)
    if is_recursive or code.co_flags & SUSPENDS == ASYNC_GENERATOR or cx.keeps_real(listing):
        raise Opaque(code.co_qualname, Reason.CALL)
    if not (is_plain or cx.calls_out):
        raise Opaque(f"{code.co_qualname}, which is a coroutine or yields inside try or with,")


def create(cx: Interpreter, call: Invoke, listing: Listing, scope: Scope, slots: list[Value]) -> Value:
    functions.run_prologue(cx, listing, slots)
    names = functions.names_of(cx, call.function, listing)
    return cx.virtual(forms.NEW_GENERATOR, forms.Continuation(listing, scope, listing.start), *slots, *names)


def shape_of(cx: Interpreter, value: Value) -> Shape[forms.Continuation] | None:
    shape: Any = cx.shape(value)
    return shape if shape is not None and shape.form.is_generator else None


def slots_of(shape: Shape[forms.Continuation]) -> list[Value]:
    return list(shape.fields[: -forms.NAMES_OF_GENERATOR])


def can_take(cx: Interpreter, shape: Shape[forms.Continuation], sent: Value) -> bool:
    """Whether it would run on, if it were sent this value."""
    return shape.form is forms.SUSPENDED_GENERATOR or (shape.form is forms.NEW_GENERATOR and cx.view(sent) is cx.none)


def require_room(cx: Interpreter) -> None:
    if len(cx.state.frames) > cx.options.max_inline_depth + 4:
        raise Opaque("generators nested so deep")


def resume(cx: Interpreter, link: Link, sent: Value) -> None:
    """Push the frame of the generator that is the link's first extra."""
    shape = cx.shape_of(link.extras[0])
    listing, scope, pc, laps = shape.detail
    slots = slots_of(shape) + [sent.base] * (shape.form is forms.SUSPENDED_GENERATOR)
    cx.set_running(link.extras[0])
    cx.state.frames.append(Frame(listing, scope, pc, slots, feedback_of(listing).sites, link, False, laps))
    cx.session.depth = max(cx.session.depth, len(cx.state.frames))
    cx.next = pc


def suspend(cx: Interpreter, generator: Value) -> Value:
    """Move the running frame into its generator, and give what it yields."""
    if any(shape.form.is_of_exception for shape in _shapes_among(cx, cx.stack[len(cx.frame.listing.names) : -1])):
        raise Opaque("a yield in a handler")
    if _is_made_from(cx, cx.stack[:-1], generator):
        raise Opaque("a generator that holds itself")
    frame = cx.state.frames.pop()
    item, names = frame.slots.pop(), cx.shape_of(generator).fields
    detail = forms.Continuation(frame.listing, frame.scope, frame.pc + 1, frame.laps)
    cx.reshape(generator, forms.SUSPENDED_GENERATOR, detail, *frame.slots, *names)
    return item


def _is_made_from(cx: Interpreter, values: list[Value], part: Value) -> bool:
    """Whether an exit would need the part before it could build these values."""
    needed = list(values)
    for value in needed:
        if (shape := cx.shape(value)) is not None:
            needed += [field for field in shape.fields[: shape.form.made_from] if field not in needed]
    return part in needed


def _shapes_among(cx: Interpreter, values: Iterable[Value]) -> list[Shape[Any]]:
    return [shape for shape in map(cx.shape, values) if shape is not None]


def finish(cx: Interpreter, generator: Value) -> None:
    _, (listing, scope, _, _), fields = cx.shape_of(generator)
    names = fields[-forms.NAMES_OF_GENERATOR :]
    cx.reshape(generator, forms.FINISHED_GENERATOR, forms.Continuation(listing, scope), *names)
