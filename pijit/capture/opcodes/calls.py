"""Calls and returns: finds what a call comes down to, and enters and leaves its frame."""

from typing import Any

from pijit.capture import standins
from pijit.capture.objects import classes, functions, generators, instances, numbers, sequences, virtuals
from pijit.capture.opcodes import containers, exceptions, iteration, unpacking
from pijit.capture.stdlib import builtins
from pijit.capture.walker import apart, closing, constants, inlining
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Frame, Invoke, Opaque, Outcome, Unexpected
from pijit.cpython import memory
from pijit.cpython.attribute_errors import after_getter
from pijit.cpython.listing import OPTIMIZED, SUSPENDS, Listing
from pijit.feedback.store import feedback_of
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Link, Return, Then, Value, Virtual
from pijit.graph.scope import Scope
from pijit.reasons import Reason

_CALL_WORK = 10  # what a call costs CPython, in instructions
_MOST_LENGTHS = 3  # of the starred arguments at one call


def resolve(cx: Interpreter, callee: Value, args: tuple[Value, ...], keywords: tuple[str, ...] = ()) -> Outcome:
    """The result of a call, or the call of a Python function that it comes down to."""
    if (result := constants.pure_call(cx, callee, args, keywords)) is not None:
        return result
    value = cx.narrow(callee)
    if isinstance(value, Virtual):
        shape = cx.state.shapes[value]
        if shape.form is forms.FUNCTION:
            return Invoke(value, args, keywords)
        if shape.form is forms.METHOD:
            return resolve(cx, shape.fields[0], (shape.fields[1], *args), keywords)
        if shape.form is forms.CLASS_METHOD:
            return builtins.call(cx, getattr(*shape.detail), list(args), keywords)
        if shape.form is forms.BUILTIN_METHOD:
            return builtins.call(cx, shape.detail, [shape.fields[0], *args], keywords)
    elif value.kind.test == "function":
        if value.is_const and builtins.has_rule(value.attr):
            return builtins.call(cx, value.attr, list(args), keywords)
        return Invoke(value, args, keywords)
    elif value.kind.test == "method":
        function = functions.get_part(cx, value, functions.METHOD_FUNCTION, value.kind.detail)
        return Invoke(function, (functions.get_part(cx, value, functions.METHOD_SELF), *args), keywords)
    elif value.kind.test == "builtin method":
        return builtins.call(
            cx, value.kind.detail, [functions.get_part(cx, value, functions.BUILTIN_SELF), *args], keywords
        )
    elif value.kind in builtins.INSTANCE_RULES:
        outcome: Any = builtins.INSTANCE_RULES[value.kind](cx, value, args, keywords)
        return resolve(cx, *outcome[:3]) if isinstance(outcome, Invoke) else outcome
    elif value.is_const and memory.inherits(type(value.attr), type) and memory.inherits(value.attr, BaseException):
        return exceptions.construct(cx, value.attr, args, keywords)
    elif value.is_const and memory.inherits(type(value.attr), type) and classes.is_mutable(value.attr):
        return instances.construct(cx, value.attr, args, keywords)
    elif value.is_const:
        return builtins.call_unbound(cx, value.attr, list(args), keywords)
    elif (unbound := builtins.unbound_method_in(cx, value)) is not None:
        return builtins.call_unbound(cx, unbound, list(args), keywords)
    _, _, method = containers.implementation(cx, value, "__call__")
    if method is None:
        raise Opaque(str(getattr(value, "kind", "this")), Reason.CALL)
    return Invoke(method, (value, *args), keywords)


def enter(cx: Interpreter, call: Invoke, operands: int, then: Then) -> None:
    resolved = resolve(cx, call.function, call.args, call.keywords)
    if not isinstance(resolved, Invoke):
        cx.finish(_finished(cx, resolved, call.finish, call.extras), operands, then)
        return
    if call.finish is not None:
        if resolved.finish is not None:
            raise Opaque("this chain of special methods")
        resolved = resolved._replace(finish=call.finish, extras=call.extras)
    call = resolved._replace(function=cx.narrow(resolved.function))
    if generators.shape_of(cx, call.function) is not None:
        _resume(cx, call, operands, then)
        return
    listing, scope, hidden = functions.definition(cx, call.function)
    code = listing.code
    if not hidden and not inlining.is_allowed(cx, listing, scope):
        raise Opaque(code.co_qualname, Reason.CALL)
    if not code.co_flags & OPTIMIZED:
        raise Opaque(code.co_qualname, Reason.CALL)
    if hidden and sum(frame.listing is listing for frame in cx.state.frames) > 3:
        raise Opaque("builtins nested so deep")
    slots = functions.bind(cx, call, listing)
    if code.co_flags & SUSPENDS:
        cx.finish(_finished(cx, _generator(cx, call, listing, scope, slots), call.finish, call.extras), operands, then)
        return
    if not hidden and inlining.is_better_alone(cx, call.function, listing):
        raise Opaque(code.co_qualname, Reason.CALL)
    if not hidden and apart.is_left_apart(cx, call.function, listing, slots):
        raise Opaque(code.co_qualname, Reason.APART)
    if not hidden and not cx.frame.hidden and inlining.strays(cx, listing, scope):
        is_observed = cx.options.compile_by_trace and not cx.options.force
        raise Unexpected(Reason.COLD) if is_observed else Opaque(code.co_qualname, Reason.CALL)
    if not hidden and len(listing.instructions) > inlining.TINY:
        cx.prune()
    cx.state.block.work += _CALL_WORK * (1 + 2 * (call.finish not in (None, after_getter)))
    link = Link(then, call.finish, tuple(extra.base for extra in call.extras))
    if hidden or inlining.should_inline(cx, listing, scope, slots):
        sites = cx.site.inner.setdefault(id(listing.code), {}) if hidden else feedback_of(listing).sites
        functions.run_prologue(cx, listing, slots)
        cx.state.frames.append(Frame(listing, scope, listing.start, slots, sites, link, hidden))
        cx.pop(operands, caller=True)
        cx.session.depth = max(cx.session.depth, len(cx.state.frames))
        cx.next = listing.start
    else:
        _deliver(cx, inlining.call_unit(cx, listing, scope, slots, link, operands), link)


def _generator(cx: Interpreter, call: Invoke, listing: Listing, scope: Scope, slots: list[Value]) -> Value:
    generators.require_inlinable(cx, listing)
    if not inlining.has_room_for_generator(cx, listing):
        raise Opaque(listing.code.co_qualname, Reason.CALL)
    if any(step.name == "get_iter" for step in listing.instructions[: listing.start]):
        slots += [iteration.inner_iterator(cx, slots[0]).base, cx.null]
    elif listing.instructions[listing.start].depth:
        raise Opaque("an asynchronous comprehension")
    return generators.create(cx, call, listing, scope, slots)


def _resume(cx: Interpreter, call: Invoke, operands: int, then: Then) -> None:
    """Send a virtual generator the call's argument. If that is a keyword's, throw it in instead."""
    if call.finish is not None or then is not Then.PUSH:
        raise Opaque("this use of a generator's method")
    generators.require_room(cx)
    link = Link(Then.SENT, None, (call.function, call.args[0].base))
    if call.keywords:
        exceptions.throw_into(cx, link, operands)
    else:
        generators.resume(cx, link, call.args[0])
        cx.pop(operands, caller=True)


def _finished(cx: Interpreter, answer: Value, finish: Any, extras: tuple[Value, ...]) -> Outcome:
    if finish is None or finish is after_getter:
        return answer
    view = cx.view(answer)
    if finish is standins.after_init and view is cx.none:
        return extras[0]
    known = isinstance(view, Virtual) or (kinds.is_final(view.kind) and view.kind.cls is not type(NotImplemented))
    if (finish is standins.after_operator and known) or (
        finish is standins.after_iter and known and iteration.is_iterator(cx, view)
    ):
        return answer
    if finish is standins.after_aiter and known and containers.implementation(cx, view, "__anext__")[2] is not None:
        return answer
    return Invoke(cx.const(finish), (answer, *extras))


def _deliver(cx: Interpreter, answer: Value, link: Link) -> None:
    cx.next, cx.pause = cx.frame.pc + 1, True
    cx.finish(_finished(cx, answer, link.finish, link.extras), 0, link.then)


def _return(cx: Interpreter, value: Value) -> None:
    exceptions.require_forgotten(cx)
    frame = cx.frame
    if frame.link is None:
        _return_from_unit(cx, value)
        return
    stop = exceptions.stop_iteration(cx, value) if frame.link.then is Then.SENT else None
    cx.state.frames.pop()
    cx.pause = True
    if frame.link.then.is_generator:
        generators.finish(cx, frame.link.extras[0])
    if stop is not None:
        cx.finish(stop, 0)
    elif frame.link.then is Then.ITERATE:
        iteration.end_loop(cx, value)
    else:
        _deliver(cx, value, frame.link)
    for slot in frame.slots:
        if slot is not value:
            cx.release(slot)


def _return_from_unit(cx: Interpreter, value: Value) -> None:
    frame, result = cx.frame, cx.real(value)
    if closing.any_must_be_closed(cx.state):
        raise Opaque(closing.SUBJECT)
    left = {}
    if cx.is_root:
        cx.guard(cx.emit(ops.FRAME_IS_PRIVATE))
    for index, slot in enumerate(frame.slots[: len(frame.listing.names)]):
        node = cx.state.built.get(slot, slot)  # type: ignore[arg-type]
        if not cx.is_root or isinstance(node, Virtual):
            frame.slots[index] = cx.null
        elif node.kind.holds_object and not node.is_const and index in frame.listing.rebound:
            left[index] = node
    cx.state.moved = True
    checkpoint = cx.checkpoint()
    cx.session.returned[frame.listing] = [*cx.session.returned.get(frame.listing, ()), *cx.hints.of(result)][:8]
    cx.end(Return(result, left, cx.place(), checkpoint))


@instruction
def yield_(cx: Interpreter, arg: None) -> None:
    cx.hint_as_seen(cx.stack[-1])
    link = cx.frame.link
    if link is None:
        raise Opaque(reason=Reason.SUSPENDS)
    if link.then is Then.SENT and cx.shape(link.extras[1], forms.EXCEPTION):  # the call is about to let go of it
        cx.frame.link = link._replace(extras=(link.extras[0], cx.none))
    exceptions.require_forgotten(cx)
    generator, *others = link.extras
    item = generators.suspend(cx, generator)
    cx.push(cx.virtual(forms.TUPLE, None, *others, item) if others and link.then is Then.ITERATE else item)
    cx.next, cx.pause = cx.frame.pc + 1, True
    if link.then is Then.SENT:
        for value in link.extras:
            cx.release(value)


@instruction
def return_(cx: Interpreter, arg: None) -> None:
    cx.hint_as_seen(cx.stack[-1])
    _return(cx, cx.stack[-1])


@instruction
def return_const(cx: Interpreter, value: Any) -> None:
    _return(cx, cx.const(value))


def callee_and_args(cx: Interpreter, slots: list[Value]) -> tuple[Value, tuple[Value, ...]]:
    first, second, *args = slots
    if cx.null in (first, second):
        return first if second is cx.null else second, tuple(args)
    return first, (second, *args)


@instruction
def call(cx: Interpreter, arg: tuple[int, tuple[str, ...]]) -> None:
    count, keywords = arg
    cx.hint_items_as_seen()
    cx.finish(Invoke(*callee_and_args(cx, cx.stack[-count - 2 :]), keywords), count + 2)


@instruction
def call_kw(cx: Interpreter, count: int) -> None:
    cx.hint_items_as_seen()
    cx.finish(Invoke(*callee_and_args(cx, cx.stack[-count - 3 : -1]), cx.node(cx.stack[-1]).attr), count + 3)


def _length_of_starred(cx: Interpreter, sequence: Value, sizes: list[int]) -> int:
    """Give each of a few lengths a path. The last needs no test until the guard on it has failed."""
    cls, is_known = virtuals.class_of(cx, cx.narrow(sequence)), not cx.failed(ops.GUARD)
    if 0 < len(sizes) <= _MOST_LENGTHS and sizes[0] >= 0 and sizes[-1] <= sequences.LONGEST_VIRTUAL:
        if len(sizes) == 1 and is_known:
            return sizes[0]
        for size in sizes if cls in (tuple, list) else ():
            if size == sizes[-1] and is_known:
                return size
            if cx.choose(numbers.compare(cx, "==", sequences.length(cx, cx.node(sequence), cls), cx.const(size))):
                return size
    raise Opaque("a call with starred arguments of unknown length")


@instruction
def call_star(cx: Interpreter, has_keywords: bool) -> None:
    operands = 3 + has_keywords
    callee, (sequence, *mapping) = callee_and_args(cx, cx.stack[-operands:][:2])[0], cx.stack[-operands:][2:]
    args = sequences.known_items(cx, cx.narrow(sequence))
    if args is None:
        hinted = cx.hints.lengths(cx.node(sequence), tuple, list)
        sizes = cx.site.lengths or hinted
        if not (sizes or cx.site.count or cx.options.force) and cx.options.compile_by_trace:
            raise Unexpected(Reason.COLD)
        args = tuple(unpacking.unpacked(cx, sequence, _length_of_starred(cx, sequence, sorted(sizes))))
    elif virtuals.class_of(cx, cx.narrow(sequence)) not in (tuple, list):
        raise Opaque("a call with such starred arguments")
    shape = cx.shape(mapping[0], forms.DICT) if mapping else None
    if mapping and mapping[0] is not cx.null and shape is None:
        raise Opaque("a call with a dict of keywords")
    cx.finish(Invoke(callee, (*args, *(shape.fields if shape else ())), shape.detail if shape else ()), operands)
