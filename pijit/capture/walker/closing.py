"""Finds the virtual generators that cannot just vanish: closing them would run a handler, or give a warning."""

from typing import Any

from pijit.capture.walker.state import State
from pijit.cpython import layout
from pijit.cpython.listing import Listing
from pijit.graph import forms
from pijit.graph.nodes import Link, Shape, Value, Virtual

SUBJECT = "dropping a generator or coroutine that has not ended"


def any_generator(state: State) -> bool:
    return True in [shape.form.is_generator for shape in state.shapes.values()]


def _delegate(state: State, shape: Shape[Any]) -> Virtual | None:
    """The generator for which a suspended one waits. It is closed with that, whoever else has it."""
    if shape.form is not forms.SUSPENDED_GENERATOR or not shape.detail.listing.delegates_at(shape.detail.pc - 1):
        return None
    inner = shape.fields[-forms.NAMES_OF_GENERATOR - layout.ITERATOR_SLOTS]
    return (
        inner
        if isinstance(inner, Virtual) and inner not in state.built and state.shapes[inner].form.is_generator
        else None
    )


def _must_be_closed(shape: Shape[Any]) -> bool:
    if shape.form is forms.NEW_GENERATOR:
        return bool(shape.detail.listing.is_coroutine)  # it was never awaited
    return shape.form is forms.SUSPENDED_GENERATOR and shape.detail.listing.tried[shape.detail.pc - 1]


def any_must_be_closed(state: State) -> bool:
    return any(map(_must_be_closed, state.shapes.values()))


def _reachable(state: State, link: Link | None) -> set[Virtual]:
    links = [link, *(frame.link for frame in state.frames)]
    pending: list[Value] = [value for frame in state.frames for value in frame.slots]
    pending += [value for each in links if each for value in each.extras]
    found: set[Virtual] = set()
    for value in pending:
        if isinstance(value, Virtual) and value not in found and value not in state.built:
            found.add(value)
            pending += state.shapes[value].fields
    return found


def lost_generators(state: State, link: Link | None = None) -> list[Listing]:
    """Give the code of those to which nothing leads any more."""
    waiting = [
        (handle, shape)
        for handle, shape in state.shapes.items()
        if shape.form.is_generator and (_must_be_closed(shape) or _delegate(state, shape))
    ]
    reachable = _reachable(state, link) if waiting else set()
    return [
        shape.detail.listing
        for handle, shape in waiting
        if handle not in reachable and (_must_be_closed(shape) or _delegate(state, shape) in reachable)
    ]
