"""Loops. An iterator that the region made stays virtual, and a generator runs inline, as a frame of its own."""

from collections.abc import Callable

from pijit.capture import standins
from pijit.capture.objects import buffers, generators, ndarrays, numbers, sequences, virtuals
from pijit.capture.opcodes import advancing, containers
from pijit.capture.standins import steps
from pijit.capture.walker.hints import ITEMS, Made, keys_of
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython import iterators, layout
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Link, Then, Value, ValueNode

_COUNTING = (forms.ENUMERATE, forms.ISLICE)  # they can stand around any iterator, even one that needs a frame
REAL_ITERATORS = frozenset(map(kinds.exact, iterators.ITERATORS))
_TABLE_ITERATORS = frozenset(map(kinds.exact, iterators.TABLE_ITERATORS.values()))


def is_iterator(cx: Interpreter, value: Value) -> bool:
    shape = cx.shape(value)
    return shape.is_iterator if shape else value.kind in REAL_ITERATORS or ndarrays.is_flat(cx, value)  # type: ignore[union-attr]


def stays_exhausted(cx: Interpreter, iterator: Value) -> bool:
    """Whether a step after the end does nothing. `zip` takes from its first source, and `map` may even go on."""
    shape = cx.shape(iterator)
    if shape is None:
        return True
    answer = shape.form.stays_exhausted
    return all(stays_exhausted(cx, source) for source in shape.sources) if answer is None else answer


def is_one_step_in_c(cx: Interpreter) -> bool:
    """Whether the loop that starts here is a builtin's, over a dict, set or deque, with no Python function in it.

    Programs count on no other thread running in `max(table)`, where a new key would be a RuntimeError.
    """
    frame = cx.frame
    if not (frame.hidden and frame.listing.instructions[frame.pc].name == "for_iter"):
        return False
    parts = [frame.slots[-layout.ITERATOR_SLOTS]]
    for part in parts:
        if (shape := cx.shape(part)) and shape.sources and shape.form is not forms.CHAIN:
            parts += shape.fields

    def may_run_python(value: Value) -> bool:
        if shape := cx.shape(value):
            return shape.form.runs_python
        return any(
            kind.test in ("function", "method") for kind in cx.hints.kinds(cx.real(value)) if value is not cx.null
        )

    is_over_table = any(getattr(cx.view(part), "kind", None) in _TABLE_ITERATORS for part in parts)
    return is_over_table and not any(map(may_run_python, (*parts, *frame.slots)))


def iterator_of(cx: Interpreter, iterable: Value) -> Outcome:
    value = cx.narrow(iterable)
    if ndarrays.is_flat(cx, value):
        return cx.node(value)
    if is_iterator(cx, value):
        return value
    owner, base, method = containers.implementation(cx, value, "__iter__")
    if method is not None:
        return Invoke(method, (owner,), finish=standins.after_iter, extras=(owner,))
    if base is range:
        start, stop, step = sequences.range_bounds(cx, owner)
        if not (step.is_const and abs(step.attr) == 1):
            cx.emit(ops.INT_OPS["add"], stop, step)  # the last step must not overflow
        return cx.virtual(forms.RANGE_ITERATOR, None, start, stop, step)
    if base in (list, tuple, str):
        return cx.virtual(forms.SEQUENCE_ITERATOR, base, owner, cx.const(0))
    if buffers.is_buffer(cx, owner):
        return cx.virtual(forms.SEQUENCE_ITERATOR, None, owner, cx.const(0))
    if base in iterators.TABLE_ITERATORS:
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
        return cx.virtual(forms.REVERSED_ITERATOR, cls, value, last)
    start, _, step = sequences.range_bounds(cx, value)
    add, sub, mul = (ops.INT_OPS[name] for name in ("add", "sub", "mul"))
    back = cx.const(-step.attr) if step.is_const else cx.emit(ops.INT_OPS["neg"], step)
    stop = cx.emit(sub, start, step)
    cx.emit(add, stop, back)
    return cx.virtual(forms.RANGE_ITERATOR, None, cx.emit(add, start, cx.emit(mul, cx.node(last), step)), stop, back)


def end_loop(cx: Interpreter, result: Value) -> None:
    """Leave the loop of the current instruction, whose iterator is exhausted. `yield from` also takes its result."""
    header = cx.frame.listing.instructions[cx.frame.pc]
    cx.pop(layout.ITERATOR_SLOTS)
    if header.name == "send":
        cx.push(result)
    cx.next = header.target


def _is_private(cx: Interpreter, handle: Value) -> bool:
    """Whether only the running loop has the iterator, so that it is gone if a step raises."""
    places = [frame.slots for frame in cx.state.frames if not frame.hidden]
    places += [list(shape.fields) for shape in cx.state.shapes.values()]
    return sum(slots.count(handle) for slots in places) <= (not cx.frame.hidden)


def needs_stand_in(cx: Interpreter, iterator: Value) -> bool:
    """Whether a step of the iterator is a call of its stand-in."""
    shape = cx.shape(iterator)
    return shape is not None and shape.form.has_stand_in and not advancing.is_inline(cx, iterator)


def _call_of_step(cx: Interpreter, iterator: Value) -> Invoke:
    """Give the call of the iterator's stand-in. Sources that step together are zipped, which capture does inline."""
    form, detail, fields = cx.shape_of(iterator)
    if form is forms.ZIP and detail:
        raise Opaque("a strict zip of such iterators")
    if form is forms.MAP and len(fields) > 2:
        form, fields = forms.STARMAP, (fields[0], cx.virtual(forms.ZIP, False, *fields[1:]))
    elif form is forms.COMPRESS:
        fields = (cx.virtual(forms.ZIP, False, *fields),)
    function = getattr(steps, f"{form.name}_step")
    itself = (iterator,) if function.__code__.co_varnames[0] == "self" else ()
    return Invoke(cx.const(function), (*itself, *fields[: form.made_from]))


def step(cx: Interpreter, value: Value) -> None:
    iterator, counters, limits = cx.narrow(value), list[Value](), list[Value]()
    while (shape := cx.shape(iterator)) and shape.form in _COUNTING and not advancing.is_inline(cx, iterator):
        if shape.form is forms.ISLICE and not cx.choose(numbers.truth(cx, cx.node(shape.fields[1]))):
            advancing.let_go(cx, iterator, cx.const(0))
            end_loop(cx, cx.none)
            return
        (limits if shape.form is forms.ISLICE else counters).append(iterator)
        iterator = cx.narrow(shape.fields[0])
    if len(counters) > 1:
        raise Opaque("this combination of iterators")

    def count() -> tuple[Value, ...]:
        """Take the step of the iterators around it, and give the item's number if one of them adds that."""
        for handle in limits:
            inner, left = cx.shape_of(handle).fields
            cx.reshape(handle, forms.ISLICE, None, inner, advancing.stepped(cx, cx.node(left), cx.const(-1)))
        return tuple(advancing.count(cx, handle) for handle in counters)

    def deliver(item: Value | None) -> None:
        if item is None:
            for handle in limits if not stays_exhausted(cx, iterator) else ():
                advancing.let_go(cx, handle, cx.const(0))
            end_loop(cx, cx.none)
        else:
            number = count()
            cx.push(cx.virtual(forms.TUPLE, None, *number, item) if number else item)

    if shape is not None and shape.form.is_generator and shape.is_iterator:
        _resume(cx, iterator, count)
    elif advancing.is_inline(cx, iterator):
        deliver(advancing.advance(cx, iterator))
    elif ndarrays.is_flat(cx, iterator):
        deliver(ndarrays.numpy.step_flat(cx, cx.node(iterator)))
    elif isinstance(iterator, ValueNode) and iterator.kind in REAL_ITERATORS:
        item = cx.emit(ops.ITERATOR_NEXT, iterator, attr=iterator.kind)
        made = [example for example in cx.hints.of(iterator) if type(example) is Made]
        cx.hints.set(item, [found for example in made for found in example.parts.get(ITEMS, ())])
        cx.split(cx.emit(ops.IS_BOUND, item), lambda found: deliver(item if found else None))
    else:
        if needs_stand_in(cx, iterator):
            call = _call_of_step(cx, iterator)
        elif (method := containers.implementation(cx, iterator, "__next__")[2]) is not None:
            call = Invoke(method, (iterator,))
        else:
            raise Opaque(f"a loop over {getattr(iterator, 'kind', 'this iterator')} that was made elsewhere")
        around = [*counters, *limits]  # they take their step first, which an exception would make wrong
        is_loop = cx.frame.listing.instructions[cx.frame.pc].name == "for_iter"
        if not is_loop or len(around) > 1 or not all(_is_private(cx, handle) for handle in around):
            raise Opaque("this combination of iterators")
        number = count()
        cx.finish(call._replace(finish=steps.numbered, extras=number) if number else call, 0, Then.NEXT)


def _resume(cx: Interpreter, generator: Value, count: Callable[[], tuple[Value, ...]]) -> None:
    if cx.shape(generator, forms.FINISHED_GENERATOR) is not None:
        end_loop(cx, cx.none)
    else:
        generators.require_room(cx)
        generators.resume(cx, Link(Then.ITERATE, None, (generator, *count())), cx.none)


@instruction
def get_iter(cx: Interpreter, arg: None) -> None:
    cx.finish(iterator_of(cx, cx.stack[-1]), 1, Then.ITERATOR)


@instruction
def for_iter(cx: Interpreter, arg: None) -> None:
    step(cx, cx.stack[-layout.ITERATOR_SLOTS])
