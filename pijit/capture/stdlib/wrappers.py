"""The classes of `itertools` that need more than a row of `graph/forms.py` (see `lazy.py` for those).

`chain` and `islice` are virtual. Those that only hand out what they were given stay real, since their steps run no user
code.
"""

from typing import Any

from pijit.capture.objects import numbers, sequences, virtuals
from pijit.capture.opcodes import iteration
from pijit.capture.stdlib import library
from pijit.capture.stdlib.builtins import Rule, constant, rule
from pijit.capture.walker.hints import ITEMS, Made, keys_of
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython.originals import itertools, math
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Value

_MOST_CHAINED_LOOPS = 32  # each part gets a loop of its own, so nested chains multiply


@rule(itertools.chain)
def _chain(cx: Interpreter, *parts: Value) -> Outcome | None:
    """Make a virtual chain, whose last, empty part keeps the arguments alive.

    All its iterators are made at once, which nobody can tell for these sources.
    """
    others = (shape for shape in cx.state.shapes.values() if shape.form is forms.CHAIN)
    if math.prod(len(shape.fields) - 1 for shape in others) * len(parts) > _MOST_CHAINED_LOOPS:
        return None
    inners = [iteration.inner_iterator(cx, part) for part in parts]
    if any(
        cx.shape(inner) is None and inner.base is not cx.real(part).base
        for inner, part in zip(inners, parts, strict=True)
    ):
        return None  # a dict's or a set's, which remembers its size
    if not all(iteration.stays_exhausted(cx, inner) for inner in inners):  # each step tries them all in turn
        return None
    sources = cx.virtual(forms.SEQUENCE_ITERATOR, tuple, cx.virtual(forms.TUPLE, None, *parts), cx.const(0))
    holder = cx.virtual(forms.ISLICE, None, sources, cx.const(0))
    return cx.virtual(forms.CHAIN, None, *inners, holder)


@rule(itertools.islice)
def _islice(cx: Interpreter, items: Value, first: Value, stop: Value | None = None, /) -> Outcome | None:
    start, stop = (cx.const(0), first) if stop is None else (first, stop)
    skipped = cx.const(0) if cx.narrow(start) is cx.none else numbers.as_int(cx, start)
    end = cx.const(kinds.INT_MAX) if cx.narrow(stop) is cx.none else numbers.as_int(cx, stop)
    for low, high in ((cx.const(0), skipped), (skipped, end)):
        cx.guard(numbers.compare(cx, "<=", low, high))
    inner = iteration.inner_iterator(cx, items)
    if skipped is not cx.const(0):
        source = cx.narrow(items)
        cls = virtuals.class_of(cx, source)
        if cls not in (list, tuple, str):
            return None
        cx.guard(numbers.compare(cx, "<=", skipped, sequences.length(cx, source, cls)))
        inner = cx.virtual(forms.SEQUENCE_ITERATOR, cls, source, skipped)
    return cx.virtual(forms.ISLICE, None, inner, numbers.binary(cx, "-", end, skipped))


def _real(cx: Interpreter, cls: type, args: list[Value], items: list[Any]) -> Outcome:
    return sequences.made(cx, cx.emit(ops.CALL_READ, *map(cx.real, args), attr=cls, kind=kinds.exact(cls)), items)


def _arrangements(cx: Interpreter, cls: type, pools: tuple[Value, ...], *rest: Value) -> Outcome:
    nodes = [cx.node(pool) for pool in pools]
    if not all(node.kind.cls in library.COLLECTIONS for node in nodes):
        raise Opaque(f"{cls.__name__} of an iterator")
    items = [[key for pool in cx.hints.of(node) for key in keys_of(pool)] or cx.hints.items(node) for node in nodes]
    items = [found or ([0] if node.kind.cls is range else []) for node, found in zip(nodes, items, strict=True)]
    parts = {ITEMS: items[0]} if len(nodes) == 1 else dict(enumerate(items))
    return _real(cx, cls, [*nodes, *rest], [Made(kinds.TUPLE, parts)])


@rule(itertools.product)
def _product(cx: Interpreter, *pools: Value, repeat: Value | None = None) -> Outcome | None:
    times = 1 if repeat is None else constant(cx, repeat, int)
    fits = 0 < len(pools) * times <= sequences.LONGEST_VIRTUAL
    return _arrangements(cx, itertools.product, pools * times) if fits else None


def _choosing(cls: type) -> Rule:
    def run(cx: Interpreter, pool: Value, size: Value | None = None, /) -> Outcome:
        return _arrangements(cx, cls, (pool,), *([] if size is None else [numbers.as_int(cx, size)]))

    return run


for _cls in (itertools.permutations, itertools.combinations, itertools.combinations_with_replacement):
    rule(_cls)(_choosing(_cls))


@rule(itertools.repeat)
def _repeat(cx: Interpreter, value: Value, times: Value | None = None, /) -> Outcome:
    count = [] if times is None else [numbers.as_int(cx, times)]
    return _real(cx, itertools.repeat, [value, *count], cx.hints.of(cx.real(value)))


@rule(itertools.count)
def _count(cx: Interpreter, start: Value | None = None, step: Value | None = None) -> Outcome | None:
    args = [cx.node(start or cx.const(0)), cx.node(step or cx.const(1))]
    if not all(node.kind in (kinds.INT, kinds.FLOAT) for node in args):
        return None
    return _real(cx, itertools.count, [*args], [example for node in args for example in cx.hints.of(node)])
