"""Turns the records of an exit into a `Resumption`: the one place where compiled state becomes CPython's again.

It calls no Python code of the standard library, not even `_replace`: that may be armed, and exit in its turn.
"""

import sys
from collections.abc import Callable
from types import CodeType, FunctionType

from pijit.cpython import frame_blocks, frames
from pijit.cpython.frame_blocks import KeptFrame, kept_frames
from pijit.cpython.host import Offsets, hidden
from pijit.cpython.listing import VARARGS, VARKEYWORDS, Listing
from pijit.cpython.memory import INTS
from pijit.cpython.originals import functools
from pijit.graph import forms
from pijit.graph.form import Form
from pijit.graph.forms import Continuation
from pijit.graph.nodes import Link
from pijit.platform.light_typing import Any
from pijit.runtime.raising import Raising
from pijit.runtime.rebuild import Rebuilder
from pijit.runtime.recipes import Exit, FrameRecipe
from pijit.runtime.resuming import Resumption, Target, become, raise_for_unit
from pijit.runtime.tickets import EXIT_NUMBER, FIRST_VALUE, OWN_VARIABLES, PAUSED_TRACING

HostOf = Callable[[Listing, bool], tuple[CodeType, Offsets]]
UnmovedHostOf = Callable[[Listing], tuple[CodeType, Offsets]]


def _blank(resume: Any, resumption: Any) -> Any:
    return resume(resumption)


def _blank_generator(resume: Any, resumption: Any) -> Any:
    resume(resumption)
    yield


async def _blank_coroutine(resume: Any, resumption: Any) -> Any:
    resume(resumption)


@functools.cache
def _blank_code(model: Any, size: int) -> CodeType:
    function = hidden(FunctionType(model.__code__, {})) if model is _blank else model
    return function.__code__.replace(co_stacksize=size)


def _blank_for(target: Target, model: Any) -> Any:
    """A function like the model whose frame has room for the target's, and which asks to become it."""
    size = len(target.listing.names) + target.code.co_stacksize
    return FunctionType(_blank_code(model, 8 + (size | 15)), target.namespace)


def _new_generator(target: Target, names: tuple[str, str], resumption: Resumption) -> Any:
    model = _blank_coroutine if target.listing.is_coroutine else _blank_generator
    generator = _blank_for(target, model)(become, resumption)
    frames.adopt_generator(generator, target.code)
    generator.__name__, generator.__qualname__ = names
    return generator


def _is_in_traceback(record: tuple[Any, ...], frame: FrameRecipe) -> bool:
    """Whether more than the record holds the frame's object. An entry keeps an offset into the original code."""
    if frame.object is None or record[FIRST_VALUE + frame.object] is frames.NULL:
        return False
    return INTS[id(record[FIRST_VALUE + frame.object]) >> 2] > 1


def prepare(
    records: list[tuple[Any, ...]], exits: list[Exit], host_of: HostOf, unmoved_of: UnmovedHostOf
) -> Resumption:
    """Rebuild the state that the records describe, outermost frame first."""
    resumption, raising = Resumption([]), Raising()
    link = None

    def with_frames(form: Form[Any], detail: Any, fields: list[Any]) -> object:
        if not form.is_generator:
            return raising.build(form, detail, fields)
        origin_depth = sys.get_coroutine_origin_tracking_depth()  # a callee may just have set it
        try:
            sys.set_coroutine_origin_tracking_depth(0)
            return _generator(resumption, host_of, form, detail, fields)
        finally:
            sys.set_coroutine_origin_tracking_depth(origin_depth)

    for record in reversed(records):
        recipe = exits[record[EXIT_NUMBER]].recipe
        assert recipe is not None
        hosts = [
            unmoved_of(frame.listing) if _is_in_traceback(record, frame) else host_of(frame.listing, frame.hidden)
            for frame in recipe.frames
        ]
        raising.offsets = [offsets for _, offsets in hosts]
        number, _, *delivered = record
        for position, cls in exits[number].boxes:
            delivered[position] = cls(delivered[position])
        resumption.released += delivered[recipe.delivered :]
        values = Rebuilder(recipe, delivered[: recipe.delivered], with_frames).values
        for depth, frame in enumerate(recipe.frames):
            link = _linked(frame.link, values) or link
            slots = [values[position] for position in frame.slots]
            stand = raising.enter(depth, slots, link is not None and link.then.is_generator)
            target = Target(frame.listing, *hosts[depth], frame.scope(), frame.pc, slots, link, stand)
            if link:
                kept = None if frame.object is None else frame_blocks.parked(values[frame.object])
                target = Target(*target[:-3], _blank_for(target, _blank), frame.hidden, kept)
            resumption.targets.append(target)
        link = _linked(recipe.link, values)
    if link is not None:  # the unit has raised, and its link may have to end a loop or explain the error
        resumption.targets.append(Target(*resumption.targets[-1][:5], [], link, None, raise_for_unit, True))
    return resumption


def keep_frames(resumption: Resumption, own_frame: int, kept: list[bytes | bool | None]) -> None:
    """Have the real frames go on from those that stood for a call out, where the callee has kept or changed them."""
    marks = [mark for mark in kept if type(mark) is not bytes]
    resumption.has_paused_tracing = PAUSED_TRACING in marks
    found = [pair for block in kept if type(block) is bytes for pair in kept_frames(block)]
    found += [(0, KeptFrame(own_frame, len(resumption.targets[0].listing.names), None))] * (OWN_VARIABLES in marks)
    for depth, frame in found:
        if depth == frame_blocks.ENDED:
            resumption.released += frame_blocks.take_variables(frame)
            continue
        target = resumption.targets[depth]
        target.slots[: frame.variables] = frames.read_slots(frame.address, frame.variables)
        resumption.targets[depth] = Target(*target[:-1], frame if frame.block else None)


def _linked(link: Link | None, values: list[Any]) -> Link | None:
    positions: Any = link and link.extras
    return link and Link(link.then, link.finish, tuple(values[position] for position in positions))


def _generator(
    resumption: Resumption, host_of: HostOf, form: Form[Continuation], detail: Continuation, fields: list[Any]
) -> object:
    listing, scope, pc, _ = detail
    *slots, name, qualified_name = fields
    names = name, qualified_name
    code, offsets = host_of(listing, False)
    if form is forms.NEW_GENERATOR:
        return _unstarted(listing, scope(), names, slots)
    target = Target(listing, code, offsets, scope(), max(pc - 1, 0), [*slots, None], None)
    generator = _new_generator(target, names, resumption if form is forms.RUNNING_GENERATOR else Resumption([target]))
    if form is forms.SUSPENDED_GENERATOR:
        generator.send(None)  # it takes up its state, and yields again
    elif form is forms.FINISHED_GENERATOR:
        generator.close()
    return generator


def _unstarted(listing: Listing, namespace: dict[str, Any], names: tuple[str, str], slots: list[Any]) -> Any:
    code = listing.code
    cells = {index for index, name in enumerate(listing.names) if name in code.co_cellvars}
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & (VARARGS | VARKEYWORDS)).bit_count()
    arguments = [slots[index].cell_contents if index in cells else slots[index] for index in range(count)]
    arguments[:1] = slots[len(listing.names) :][:1] or arguments[:1]  # its prologue has already made the iterator
    closure = tuple(slots[len(listing.names) - len(code.co_freevars) : len(listing.names)])
    positional, rest = arguments[: code.co_argcount], iter(arguments[code.co_argcount :])
    keywords = {name: next(rest) for name in code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]}
    positional += next(rest) if code.co_flags & VARARGS else ()
    generator = FunctionType(code, namespace, None, None, closure)(*positional, **keywords, **next(rest, {}))
    generator.__name__, generator.__qualname__ = names
    return generator
