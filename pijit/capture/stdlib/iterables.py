"""Builtins that make or consume iterators."""

from types import GeneratorType

from pijit.capture import standins
from pijit.capture.objects import classes, numbers, sequences, virtuals
from pijit.capture.opcodes import containers, failures, iteration
from pijit.capture.standins import consumers
from pijit.capture.stdlib import generators
from pijit.capture.stdlib.builtins import constant, invoke, rule
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Outcome
from pijit.cpython import memory, semantics
from pijit.cpython.listing import Listing
from pijit.graph import forms
from pijit.graph.nodes import Value


@rule(slice)
def _slice(cx: Interpreter, first: Value, stop: Value | None = None, step: Value | None = None, /) -> Outcome:
    return cx.virtual(forms.SLICE, None, *((cx.none, first) if stop is None else (first, stop)), step or cx.none)


@rule(range)
def _range(cx: Interpreter, first: Value, stop: Value | None = None, step: Value | None = None, /) -> Outcome:
    given = (cx.const(0), first) if stop is None else (first, stop)
    bounds = [numbers.as_int(cx, bound) for bound in (*given, step or cx.const(1))]
    cx.guard(numbers.truth(cx, bounds[2]))
    return cx.virtual(forms.RANGE, None, *bounds)


@rule(enumerate)
def _enumerate(cx: Interpreter, iterable: Value, start: Value | None = None) -> Outcome:
    count = numbers.as_int(cx, start or cx.const(0))
    cx.guard(numbers.compare(cx, "<", count, cx.const(1 << 62)))
    return cx.virtual(forms.ENUMERATE, None, iteration.inner_iterator(cx, iterable), count)


@rule(zip)
def _zip(cx: Interpreter, first: Value, /, *others: Value, strict: Value | None = None) -> Outcome:
    is_strict = strict is not None and constant(cx, strict, bool)
    return cx.virtual(forms.ZIP, is_strict, *(iteration.inner_iterator(cx, iterable) for iterable in (first, *others)))


rule(iter)(lambda cx, iterable, /: iteration.iterator_of(cx, iterable))
rule(reversed)(lambda cx, iterable, /: iteration.reversed_of(cx, iterable))
rule(any)(lambda cx, iterable, /: invoke(cx, consumers.any_of, iterable))
rule(all)(lambda cx, iterable, /: invoke(cx, consumers.all_of, iterable))


def is_lazy(cx: Interpreter, value: Value) -> bool:
    """Whether the value is an iterator whose items the region itself would compute."""
    shape = cx.shape(cx.narrow(value))
    return shape is not None and shape.is_iterator


def is_only_iterated(cx: Interpreter, value: Value) -> bool:
    """Whether it has `__iter__` in Python, and making a list or tuple of it calls no other method of its own.

    A region on a budget does not ask: the method's generators may be so large that it would have to wait for them.
    """
    if cx.terms.allowance or semantics.LIST_SIZES_ITERATOR:
        return False
    owner, _, method = containers.implementation(cx, value, "__iter__")
    if method is None:
        return False
    cls = virtuals.class_of(cx, owner)
    return all(classes.find(cx, cls, name).form == "missing" for name in ("__len__", "__length_hint__"))


@rule(consumers.as_iterable)
def _as_iterable(cx: Interpreter, value: Value, /) -> Outcome:
    iterator = cx.narrow(value)
    is_builtin = iteration.is_iterator(cx, iterator) or virtuals.class_of(cx, iterator) is GeneratorType
    return iterator if is_builtin else invoke(cx, consumers.relayed, iterator)


def _returns_a_value(listing: Listing) -> bool:
    steps = listing.instructions
    return any(
        (step.name == "return_const" and step.arg is not None)
        or (
            step.name == "return"
            and (pc in listing.joins or (steps[pc - 1].name, steps[pc - 1].arg) != ("load_const", None))
        )
        for pc, step in enumerate(steps)
    )


@rule(next)
def _next(cx: Interpreter, value: Value, default: Value | None = None, /) -> Outcome | None:
    iterator = cx.narrow(value)
    iterator = cx.node(iterator) if cx.shape(iterator, forms.FLAT) else iterator
    if not iteration.is_iterator(cx, iterator):
        method = containers.implementation(cx, iterator, "__next__")[2]
        return Invoke(method, (iterator,)) if method is not None and default is None else None
    if default is not None:
        return invoke(cx, consumers.next_of, iterator, default)
    if (shape := cx.shape(iterator)) is not None and shape.form.is_generator and _returns_a_value(shape.detail.listing):
        return generators.send(cx, iterator, cx.none)
    pending = [iterator]
    while pending:  # the stand-in raises a StopIteration of its own, so none may come from within
        if (shape := cx.shape(inner := pending.pop())) is None or not shape.form.is_iterator:
            continue
        if shape.form.is_generator and _returns_a_value(shape.detail.listing):
            return None
        if shape.form is not forms.ZIP and iteration.needs_stand_in(cx, inner):
            return None
        pending += shape.fields
    return invoke(cx, consumers.next_or_stop, iterator)


@rule(sum)
def _sum(cx: Interpreter, iterable: Value, /, start: Value | None = None) -> Outcome | None:
    total = start or cx.const(0)
    cls = virtuals.class_of(cx, cx.narrow(total))
    if cls is None or any(memory.inherits(cls, refused) for refused in (str, bytes, bytearray)):
        return None
    return invoke(
        cx, consumers.compensated_sum if semantics.SUM_IS_COMPENSATED else consumers.plain_sum, iterable, total
    )


@rule(list)
def _list(cx: Interpreter, iterable: Value | None = None, /) -> Outcome | None:
    if iterable is None:
        return cx.virtual(forms.LIST, None)
    if (known := sequences.copied(cx, iterable, forms.LIST)) is not None:
        return known
    return invoke(cx, consumers.list_of, iterable) if is_lazy(cx, iterable) or is_only_iterated(cx, iterable) else None


@rule(tuple)
def _tuple(cx: Interpreter, iterable: Value, /) -> Outcome | None:
    if cx.is_in_numpy and cx.is_tried and virtuals.class_of(cx, cx.narrow(iterable)) is int:  # its test for a sequence
        return invoke(cx, standins.fail, failures.as_raised_by(cx, tuple, 0))
    if (known := sequences.copied(cx, iterable, forms.TUPLE)) is not None:
        return known
    if not (is_lazy(cx, iterable) or is_only_iterated(cx, iterable)):
        return None
    return invoke(cx, consumers.collect_for, cx.const(tuple), iterable)


@rule(str.join)
def _join(cx: Interpreter, separator: Value, iterable: Value, /) -> Outcome | None:
    if not is_lazy(cx, iterable):
        return None
    return invoke(cx, consumers.collect_for, cx.virtual(forms.BUILTIN_METHOD, str.join, separator), iterable)
