"""Loops. An iterator that the region made stays virtual, and a generator runs inline, as a frame of its own."""

from collections.abc import Callable
from typing import Any

from pijit.capture import standins
from pijit.capture.objects import buffers, numbers, sequences, virtuals
from pijit.capture.opcodes import containers
from pijit.capture.standins import steps
from pijit.capture.walker.hints import ITEMS, Made, keys_of
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Frame, Invoke, Opaque, Outcome
from pijit.cpython import iterators, layout
from pijit.cpython.originals import itertools
from pijit.feedback.store import feedback_of
from pijit.graph import kinds, ops
from pijit.graph.nodes import Link, Shape, Then, Value, ValueNode, Virtual
from pijit.reasons import Reason

_SIMPLE = ("range iterator", "sequence iterator", "reversed iterator", "exhausted", "enumerate", "zip", "pairwise")
GENERATORS = ("new generator", "suspended generator", "finished generator")
ITERATORS = (*_SIMPLE, *GENERATORS, "islice", "wrapper")
_STEPS: dict[Any, Any] = {
    map: steps.map_step,
    zip: steps.zip_step,
    filter: steps.filter_step,
    itertools.filterfalse: steps.filter_step,
    itertools.starmap: steps.starmap_step,
    itertools.compress: steps.compress_step,
    itertools.chain: steps.chain_step,
}
REAL_ITERATORS = frozenset(map(kinds.exact, iterators.ITERATORS))
_TABLE_ITERATORS = frozenset(map(kinds.exact, iterators.TABLE_ITERATORS.values()))
_PASSING_ON = ("enumerate", "zip", "wrapper")


def is_iterator(cx: Interpreter, value: Value) -> bool:
    shape = cx.shape(value)
    return shape.form in ITERATORS if shape else value.kind in REAL_ITERATORS  # type: ignore[union-attr]


def stays_exhausted(cx: Interpreter, iterator: Value) -> bool:
    """Whether a step after the end does nothing. `zip` takes from its first source, and `map` may even go on."""
    shape = cx.shape(iterator)
    if shape is not None and shape.form == "enumerate":
        return stays_exhausted(cx, shape.fields[0])
    return shape is None or shape.form not in ("zip", "wrapper") or shape.detail is itertools.chain


def is_one_step_in_c(cx: Interpreter) -> bool:
    """Whether the loop that starts here is a builtin's, over a dict, set or deque, with no Python function in it.

    Programs count on no other thread running in `max(table)`, where a new key would be a RuntimeError.
    """
    frame = cx.frame
    if not (cx.native and frame.hidden and frame.listing.instructions[frame.pc].name == "for_iter"):
        return False
    parts = [frame.slots[-layout.ITERATOR_SLOTS]]
    for part in parts:
        if (shape := cx.shape(part)) and shape.form in _PASSING_ON and shape.detail is not itertools.chain:
            parts += shape.fields

    def may_run_python(value: Value) -> bool:
        if shape := cx.shape(value):
            return shape.form in ("function", "method", *GENERATORS)
        return any(
            kind.test in ("function", "method") for kind in cx.hints.kinds(cx.real(value)) if value is not cx.null
        )

    is_over_table = any(getattr(cx.view(part), "kind", None) in _TABLE_ITERATORS for part in parts)
    return is_over_table and not any(map(may_run_python, (*parts, *frame.slots)))


def _let_go(cx: Interpreter, handle: Any, rest: Value) -> None:
    """`islice` and `pairwise` drop their source at their end."""
    form, _, (source, _) = cx.state.shapes[handle]
    if cx.shape(source, "exhausted") is None:
        cx.reshape(handle, form, None, cx.virtual("exhausted", (tuple, True)), rest)
        cx.release(source)


def iterator_of(cx: Interpreter, iterable: Value) -> Outcome:
    value = cx.narrow(iterable)
    if is_iterator(cx, value):
        return value
    owner, base, method = containers.implementation(cx, value, "__iter__")
    if method is not None:
        return Invoke(method, (owner,), finish=standins.after_iter, extras=(owner,))
    if base is range:
        start, stop, step = sequences.range_bounds(cx, owner)
        if not (step.is_const and abs(step.attr) == 1):
            cx.emit(ops.INT_OPS["add"], stop, step)  # the last step must not overflow
        return cx.virtual("range iterator", None, start, stop, step)
    if base in (list, tuple, str):
        return cx.virtual("sequence iterator", base, owner, cx.const(0))
    if buffers.is_buffer(cx, owner):
        return cx.virtual("sequence iterator", None, owner, cx.const(0))
    if base in iterators.TABLE_ITERATORS and cx.native:
        node = cx.node(owner)
        result = cx.emit(ops.CALL_READ, node, attr=iter, kind=kinds.exact(iterators.TABLE_ITERATORS[base]))
        return sequences.made(cx, result, [key for example in cx.hints.of(node) for key in keys_of(example)])
    raise Opaque(f"a loop over {getattr(value, 'kind', 'this')}")


def inner_iterator(cx: Interpreter, iterable: Value) -> Value:
    found = iterator_of(cx, iterable)
    if isinstance(found, Invoke):
        raise Opaque("wrapping an iterator that is written in Python")
    return found


def reversed_of(cx: Interpreter, iterable: Value) -> Value:
    value = cx.narrow(iterable)
    cls = virtuals.class_of(cx, value)
    if cls not in (range, list, tuple, str):
        raise Opaque("reversed of this")
    last = numbers.binary(cx, "-", sequences.length(cx, value, cls), cx.const(1))
    if cls is not range:
        return cx.virtual("reversed iterator", cls, value, last)
    start, _, step = sequences.range_bounds(cx, value)
    add, sub, mul = (ops.INT_OPS[name] for name in ("add", "sub", "mul"))
    back = cx.const(-step.attr) if step.is_const else cx.emit(ops.INT_OPS["neg"], step)
    stop = cx.emit(sub, start, step)
    cx.emit(add, stop, back)
    return cx.virtual("range iterator", None, cx.emit(add, start, cx.emit(mul, cx.node(last), step)), stop, back)


def _is_simple(cx: Interpreter, value: Value) -> bool:
    shape = cx.shape(value)
    if shape is None or shape.form not in _SIMPLE:
        return False
    inner = shape.fields if shape.form == "zip" else shape.fields[:1] if shape.form in ("enumerate", "pairwise") else ()
    return all(_is_simple(cx, field) for field in inner)


def _stepped(cx: Interpreter, position: ValueNode, step: ValueNode) -> ValueNode:
    if position.is_const and step.is_const and abs(position.attr + step.attr) < kinds.INT_MAX:
        return cx.const(position.attr + step.attr)
    return cx.emit(ops.INT_STEP, position, step)


def _advance(cx: Interpreter, handle: Any) -> Value | None:
    """The next item of a simple virtual iterator; None when it is exhausted."""
    form, detail, fields = cx.state.shapes[handle]
    if form == "exhausted":
        return None
    if form == "zip":
        items: list[Value] = []
        for inner in fields:
            if (item := _advance(cx, inner)) is None:
                if detail == "strict" and (items or any(_advance(cx, other) is not None for other in fields[1:])):
                    raise Opaque(reason=Reason.RAISES)
                return None
            items.append(item)
        return cx.virtual("tuple", None, *items)
    if form == "enumerate":
        item = _advance(cx, fields[0])
        return None if item is None else cx.virtual("tuple", None, _count(cx, handle), item)
    if form == "pairwise":
        old: Any = cx.view(fields[1])
        has_begun = old is not cx.null and (isinstance(old, Virtual) or cx.choose(cx.emit(ops.IS_BOUND, old.base)))
        first = fields[1] if has_begun else _advance(cx, fields[0])
        second = first and _advance(cx, fields[0])
        cx.reshape(handle, form, None, fields[0], second or cx.null)
        cx.release(fields[1])
        if second is None:
            _let_go(cx, handle, cx.null)
        return first and second and cx.virtual("tuple", None, first, second)
    if form == "range iterator":
        position, stop, step = (cx.node(field) for field in fields)
        rising = cx.choose(numbers.compare(cx, ">", step, cx.const(0)))
        if not cx.choose(numbers.compare(cx, "<" if rising else ">", position, stop)):
            return None
        cx.reshape(handle, form, None, _stepped(cx, position, step), stop, step)
        return position
    source, index = cx.narrow(fields[0]), cx.node(fields[1])
    size = buffers.length(cx, source) if detail is None else sequences.length(cx, source, detail)
    forward = form == "sequence iterator"
    if not (forward or cx.choose(numbers.compare(cx, ">=", index, cx.const(0)))) or not cx.choose(
        numbers.compare(cx, "<", index, size)
    ):
        cls = virtuals.class_of(cx, source) if detail is None else detail
        cx.reshape(handle, "exhausted", (cls, forward), *_width_of(cx, source) if cls is str and forward else ())
        cx.release(fields[0])
        return None
    item = buffers.item(cx, source, index) if detail is None else sequences.item(cx, source, detail, index)
    cx.reshape(handle, form, detail, fields[0], _stepped(cx, index, cx.const(1 if forward else -1)))
    return item


def _width_of(cx: Interpreter, text: Value) -> tuple[Value]:
    """The class of a string's iterator depends on whether it is ASCII. So an exhausted one keeps the plain string."""
    node = cx.node(text)
    return (text if node.kind.cls is str else cx.emit(ops.CALL_CONSTANT, node, attr=str.__str__, kind=kinds.STR),)


def _count(cx: Interpreter, handle: Any) -> ValueNode:
    inner, count = cx.state.shapes[handle].fields
    node = cx.node(count)
    cx.reshape(handle, "enumerate", None, inner, _stepped(cx, node, cx.const(1)))
    return node


def end_loop(cx: Interpreter, result: Value) -> None:
    """The iterator of the current instruction is exhausted. `yield from` also takes its result."""
    step = cx.frame.listing.instructions[cx.frame.pc]
    cx.pop(layout.ITERATOR_SLOTS)
    if step.name == "send":
        cx.push(result)
    cx.next = step.target


def _is_private(cx: Interpreter, handle: Value) -> bool:
    """Whether only the running loop has the iterator, so that it is gone if a step raises."""
    places = [frame.slots for frame in cx.state.frames if not frame.hidden]
    places += [list(shape.fields) for shape in cx.state.shapes.values()]
    return sum(slots.count(handle) for slots in places) <= (not cx.frame.hidden)


def _step_of_wrapper(cx: Interpreter, shape: Shape) -> Invoke:
    if shape.detail == "strict":
        raise Opaque("a strict zip of such iterators")
    cls, fields = zip if shape.form == "zip" else shape.detail, shape.fields
    if cls is map and len(fields) > 2:
        cls, fields = itertools.starmap, (fields[0], cx.virtual("zip", None, *fields[1:]))
    elif cls is itertools.compress:
        fields = (cx.virtual("zip", None, *fields),)
    elif cls in (filter, itertools.filterfalse):
        fields = (*fields, cx.const(cls is filter))
    return Invoke(cx.const(_STEPS[cls]), fields)


def _step(cx: Interpreter, value: Value) -> None:
    iterator, counters, limits = cx.narrow(value), list[Any](), list[Any]()
    while (shape := cx.shape(iterator)) and shape.form in ("enumerate", "islice") and not _is_simple(cx, iterator):
        if shape.form == "islice" and not cx.choose(numbers.truth(cx, cx.node(shape.fields[1]))):
            _let_go(cx, iterator, cx.const(0))
            end_loop(cx, cx.none)
            return
        (limits if shape.form == "islice" else counters).append(iterator)
        iterator = cx.narrow(shape.fields[0])
    if len(counters) > 1:
        raise Opaque("this combination of iterators")

    def count() -> tuple[Value, ...]:
        """Take the step of the iterators around it, and give the item's number if one of them adds that."""
        for handle in limits:
            inner, left = cx.state.shapes[handle].fields
            cx.reshape(handle, "islice", None, inner, _stepped(cx, cx.node(left), cx.const(-1)))
        return tuple(_count(cx, handle) for handle in counters)

    def deliver(item: Value | None) -> None:
        if item is None:
            for handle in limits if not stays_exhausted(cx, iterator) else ():
                _let_go(cx, handle, cx.const(0))
            end_loop(cx, cx.none)
        else:
            number = count()
            cx.push(cx.virtual("tuple", None, *number, item) if number else item)

    if shape is not None and shape.form in GENERATORS:
        _resume(cx, iterator, count)  # type: ignore[arg-type]
    elif _is_simple(cx, iterator):
        deliver(_advance(cx, iterator))
    elif isinstance(iterator, ValueNode) and iterator.kind in REAL_ITERATORS:
        item = cx.emit(ops.ITERATOR_NEXT, iterator, attr=iterator.kind)
        made = [example for example in cx.hints.of(iterator) if type(example) is Made]
        cx.hints.set(item, [found for example in made for found in example.parts.get(ITEMS, ())])
        cx.split(cx.emit(ops.IS_BOUND, item), lambda found: deliver(item if found else None))
    else:
        if shape is not None and shape.form in ("wrapper", "zip"):
            step = _step_of_wrapper(cx, shape)
        elif (method := containers.implementation(cx, iterator, "__next__")[2]) is not None:
            step = Invoke(method, (iterator,))
        else:
            raise Opaque(f"a loop over {getattr(iterator, 'kind', 'this iterator')} that was made elsewhere")
        around = [*counters, *limits]  # they take their step first, which an exception would make wrong
        is_loop = cx.frame.listing.instructions[cx.frame.pc].name == "for_iter"
        if not is_loop or len(around) > 1 or not all(_is_private(cx, handle) for handle in around):
            raise Opaque("this combination of iterators")
        number = count()
        cx.finish(step._replace(finish=steps.numbered, extras=number) if number else step, 0, Then.NEXT)


def _resume(cx: Interpreter, generator: Virtual, count: Callable[[], tuple[Value, ...]]) -> None:
    form, detail, fields = cx.state.shapes[generator]
    if form == "finished generator":
        end_loop(cx, cx.none)
        return
    if len(cx.state.frames) > cx.options.max_inline_depth + 4:
        raise Opaque("generators nested so deep")
    listing, scope, pc, laps = detail
    slots = list(fields[:-2]) if form == "new generator" else [*fields[:-2], cx.none]
    extras = (generator, *count())
    cx.reshape(generator, "running generator", (listing, scope), *fields[-2:])
    cx.state.frames.append(
        Frame(listing, scope, pc, slots, feedback_of(listing).sites, Link(Then.ITERATE, None, extras), False, laps)
    )
    cx.session.depth = max(cx.session.depth, len(cx.state.frames))
    cx.next = pc


@instruction
def get_iter(cx: Interpreter, arg: None) -> None:
    cx.finish(iterator_of(cx, cx.stack[-1]), 1, Then.ITERATOR)


@instruction
def for_iter(cx: Interpreter, arg: None) -> None:
    _step(cx, cx.stack[-layout.ITERATOR_SLOTS])


@instruction
def send(cx: Interpreter, arg: None) -> None:
    iterator = cx.stack[-1 - layout.ITERATOR_SLOTS]
    shape = cx.shape(iterator)
    if cx.stack[-1] is not cx.none or cx.frame.link is None or shape is None or shape.form == "wrapper":
        raise Opaque(reason=Reason.SUSPENDS)
    cx.stack.pop()
    _step(cx, iterator)


def finish_generator(cx: Interpreter, generator: Any) -> None:
    _, detail, names = cx.state.shapes[generator]
    cx.reshape(generator, "finished generator", detail, *names)


def suspend(cx: Interpreter) -> None:
    frame = cx.frame
    if frame.link is None:
        raise Opaque(reason=Reason.SUSPENDS)
    generator: Any = frame.link.extras[0]
    count = frame.link.extras[1:]
    item = frame.slots.pop()
    names = cx.state.shapes[generator].fields
    detail = frame.listing, frame.scope, frame.pc + 1, frame.laps
    cx.reshape(generator, "suspended generator", detail, *frame.slots, *names)
    cx.state.frames.pop()
    cx.push(cx.virtual("tuple", None, *count, item) if count else item)
    cx.next, cx.pause = cx.frame.pc + 1, True
