"""Learns from an exception that has ended a region, although one of the region's own frames was to catch it."""

from pijit.cpython import memory
from pijit.feedback.store import feedback_of
from pijit.graph.nodes import RAISED, STOPPED, Then
from pijit.runtime.recipes import Recipe


def learn_of_error(units: list[Recipe], error: BaseException | None) -> bool:
    """Record the exception in the frames up to the one that catches it. True if that is news.

    The units come outermost first. There is no `error` if CPython has yet to raise it.
    """
    may_stop = error is None or memory.inherits(type(error), StopIteration)
    frames = [frame for unit in units for frame in unit.frames]
    links = [link for unit in units for link in (*(frame.link for frame in unit.frames[1:]), unit.link)]
    for depth in reversed(range(len(frames))):
        frame, link = frames[depth], links[depth]
        ends_loop = may_stop and link is not None and link.then is Then.NEXT
        if ends_loop or frame.listing.tried[frame.pc]:
            break
    else:
        return False
    leaves_unit = depth < len(frames) - len(units[-1].frames)
    if error is None and not leaves_unit:
        return False
    while frames[depth].hidden:
        depth -= 1
    is_news, failure = False, STOPPED if ends_loop else RAISED
    for distance, frame in enumerate(frame for frame in frames[depth:] if not frame.hidden):
        feedback = feedback_of(frame.listing)
        is_news |= failure not in feedback.site(frame.pc).failures
        feedback.site(frame.pc).failures.add(failure)
        if leaves_unit and distance:
            is_news |= not feedback.raises_to_caller
            feedback.raises_to_caller = True
    return is_news
