"""Decides which loops get blocks of their own for each pass, in which their items and indexes are constants."""

from typing import Any

from pijit.capture.walker.builder import Builder
from pijit.capture.walker.constants import known_items
from pijit.cpython import layout
from pijit.graph import forms
from pijit.graph.nodes import Value, ValueNode

_MOST_INSTRUCTIONS = 300  # in all the passes together
_CALL = 25  # a guess at an inlined callee's instructions
_MOST_IN_NUMPY = 8  # passes; its loops go over axes or arguments, and little is left of each pass with those known
_ROOM = 900  # nodes of the unit so far


def _number(value: Value) -> Any:
    return value.attr if isinstance(value, ValueNode) and value.is_const else None


def _fuses(cx: Builder) -> bool:
    """Whether arrays are at hand. Operations on them fuse across passes, which pays for nested and filtered loops."""
    values = cx.state.checkpoint.args if cx.state.checkpoint else ()
    return any(kind.test == "ndarray" for node in values for kind in cx.hints.kinds(node))


def _passes_left(cx: Builder, iterator: Value) -> int | None:
    shape = cx.shape(iterator)
    if shape is None:
        return None
    form, detail, fields = shape
    if form in (forms.EXHAUSTED, forms.FINISHED_GENERATOR):
        return 0
    if form is forms.RANGE_ITERATOR:
        bounds = [*map(_number, fields)]
        return None if None in bounds else len(range(*bounds)[: _MOST_INSTRUCTIONS + 1])
    if form in (forms.SEQUENCE_ITERATOR, forms.REVERSED_ITERATOR):
        index = _number(fields[1])
        if index is None or (items := known_items(cx, fields[0])) is None:
            return None
        return max(0, len(items) - index) if form is forms.SEQUENCE_ITERATOR else index + 1
    if form in (forms.NEW_GENERATOR, forms.SUSPENDED_GENERATOR):
        listing = detail.listing
        is_straight = len(listing.loops) == 1 and not any("branch" in step.name for step in listing.instructions)
        left = _passes_left(cx, fields[0]) if listing.code.co_name == "<genexpr>" else None
        return left if is_straight or left is None else left + 1 if _fuses(cx) else None
    inner = [_passes_left(cx, source) for source in shape.sources if form in (forms.ENUMERATE, forms.ZIP)]
    return min((count for count in inner if count is not None), default=None)


def pays(cx: Builder) -> bool:
    """Whether to unroll the next pass of the loop at whose header the state stands."""
    frame = cx.frame
    listing, end = frame.listing, frame.listing.loops[frame.pc]
    if listing.instructions[frame.pc].name == "send":  # there is no second pass with a generator that is new
        return cx.shape(frame.slots[-1 - layout.ITERATOR_SLOTS], forms.NEW_GENERATOR) is not None
    if not cx.options.loop_unrolling or listing.instructions[frame.pc].name != "for_iter":
        return False
    body = listing.instructions[frame.pc : end + 1]
    if cx.is_in_numpy and not frame.hidden and listing.code.co_name != "<genexpr>" and len(cx.state.frames) > 1:
        passes = _passes_left(cx, frame.slots[-layout.ITERATOR_SLOTS])
        most = _MOST_IN_NUMPY if cx.size <= _ROOM else 1  # a single pass is no larger than the loop
        return passes is not None and passes <= min(most, cx.options.max_loop_unrolling)
    if cx.size > _ROOM:
        return False
    if any(frame.pc < header <= end for header in listing.loops) and not (
        listing.code.co_name == "<genexpr>" and _fuses(cx)
    ):
        return False
    if listing.code.co_name != "<genexpr>" and any(step.name == "yield" for step in body):
        return False
    passes = _passes_left(cx, frame.slots[-layout.ITERATOR_SLOTS])
    size = sum(_CALL if step.is_call else 1 for step in body)
    return passes is not None and passes <= cx.options.max_loop_unrolling and passes * size <= _MOST_INSTRUCTIONS
