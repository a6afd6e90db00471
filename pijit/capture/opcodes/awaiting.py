"""`yield from`, `await` and `async for`, where what they wait for is virtual. All else is left to CPython."""

from pijit.capture import standins
from pijit.capture.objects import generators
from pijit.capture.opcodes import containers, iteration
from pijit.capture.walker import inlining
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque
from pijit.cpython import layout
from pijit.cpython.listing import COROUTINE, ITERABLE_COROUTINE
from pijit.graph import forms
from pijit.graph.nodes import Link, Shape, Then, Value, ValueNode
from pijit.reasons import Reason


@instruction
def get_awaitable(cx: Interpreter, arg: None) -> None:
    shape = cx.shape(cx.stack[-1], forms.NEW_GENERATOR)
    if shape is None or not shape.detail.listing.code.co_flags & (COROUTINE | ITERABLE_COROUTINE):
        raise Opaque(reason=Reason.SUSPENDS)


@instruction
def get_aiter(cx: Interpreter, arg: None) -> None:
    owner, _, method = containers.implementation(cx, cx.stack[-1], "__aiter__")
    if method is None:
        raise Opaque(reason=Reason.SUSPENDS)
    cx.finish(Invoke(method, (owner,), finish=standins.after_aiter), 1)


@instruction
def get_anext(cx: Interpreter, arg: None) -> None:
    owner, _, method = containers.implementation(cx, cx.stack[-1], "__anext__")
    if method is None or not method.kind.detail[1].is_coroutine:  # any other result has yet to be made awaitable
        raise Opaque(reason=Reason.SUSPENDS)
    cx.finish(Invoke(method, (owner,)), 0)


@instruction
def send(cx: Interpreter, arg: None) -> None:
    receiver, sent = cx.stack[-1 - layout.ITERATOR_SLOTS], cx.stack[-1]
    shape, is_inlined = generators.shape_of(cx, receiver), cx.frame.link is not None
    if shape is not None and generators.can_take(cx, shape, sent) and (is_inlined or shape.detail.listing.is_coroutine):
        _send_to_generator(cx, receiver, shape)
    elif is_inlined and cx.view(sent) is cx.none and _is_stepped_inline(cx, receiver):
        cx.stack.pop()
        iteration.step(cx, receiver)
    else:
        raise Opaque(reason=Reason.SUSPENDS)


def _is_stepped_inline(cx: Interpreter, iterator: Value) -> bool:
    view = cx.view(iterator)
    return iteration.is_iterator(cx, view) and not iteration.needs_stand_in(cx, view)


def _send_to_generator(cx: Interpreter, generator: Value, shape: Shape[forms.Continuation]) -> None:
    listing, scope, _, _ = shape.detail
    link, slots = Link(Then.ITERATE, None, (generator,)), generators.slots_of(shape)
    if shape.form is forms.NEW_GENERATOR and listing.is_coroutine and _is_only_on_stack(cx, generator):
        arguments = _before_prologue(cx, shape)
        if arguments is not None and not inlining.should_inline(cx, listing, scope, slots):
            result = _call_as_unit(cx, shape, arguments, link)
            generators.finish(cx, generator)
            iteration.end_loop(cx, result)
            cx.pause = True
            return
    if sum(frame.listing is listing for frame in cx.state.frames) > 1:
        raise Opaque(reason=Reason.SUSPENDS)
    generators.require_room(cx)
    generators.resume(cx, link, cx.stack.pop())


def _is_only_on_stack(cx: Interpreter, generator: Value) -> bool:
    places = [*(frame.slots for frame in cx.state.frames), *(shape.fields for shape in cx.state.shapes.values())]
    return sum(values.count(generator) for values in places) == 1


def _before_prologue(cx: Interpreter, shape: Shape[forms.Continuation]) -> list[Value] | None:
    """Give a new coroutine's variables without the cells around them, which a unit makes for itself."""
    listing, slots = shape.detail.listing, generators.slots_of(shape)
    for step in listing.instructions[: listing.start]:
        if step.name == "make_cell":
            if (cell := cx.shape(slots[step.arg], forms.CELL)) is None:
                return None
            slots[step.arg] = cell.fields[0]
    return slots if len(slots) == len(listing.names) else None


def _call_as_unit(cx: Interpreter, shape: Shape[forms.Continuation], arguments: list[Value], link: Link) -> ValueNode:
    """A coroutine that runs to its end is a plain call. If it suspends, the region exits."""
    return inlining.call_unit(cx, shape.detail.listing, shape.detail.scope, arguments, link, 1)
