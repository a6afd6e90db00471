"""Chooses the callees that a region leaves to regions of their own.

Such a call is a call out. An exit in the callee then costs its caller nothing, and compiles only the callee again.
"""

from types import FunctionType

from pijit.capture.walker import inlining
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.listing import Listing
from pijit.feedback.store import feedback_of
from pijit.graph.nodes import SELDOM, Value, ValueNode
from pijit.strategy import cutting

_NODES_PER_INSTRUCTION = 2  # of a unit that is yet to be captured, with what it inlines


def _expected_size(cx: Interpreter) -> int:
    waiting = (unit for variants in cx.session.units.values() for unit in variants if not unit.graph.blocks)
    return cx.session.size + cx.size + _NODES_PER_INSTRUCTION * sum(len(unit.listing.instructions) for unit in waiting)


def _is_taken_in(cx: Interpreter, listing: Listing) -> bool:
    is_unit = any(other is listing for other, _ in cx.session.units)
    return is_unit or any(frame.listing is listing for frame in cx.state.frames)


def is_left_apart(cx: Interpreter, function: Value, listing: Listing, slots: list[Value]) -> bool:
    feedback, known = feedback_of(listing), function.attr if isinstance(function, ValueNode) else None
    may_arm = type(known) is FunctionType and cx.terms.may_arm is not None and cx.terms.may_arm(known)
    is_armed = may_arm or inlining.is_armed(function, listing)
    if not cx.calls_out or listing is cx.session.root or inlining.takes_generator(cx, slots):
        return False
    if feedback.keeps_exiting:
        is_apart = is_armed or cutting.may_run_plainly(feedback.work_per_call)
    elif not is_armed or _is_taken_in(cx, listing):
        is_apart = False
    elif SELDOM in cx.site.failures:
        is_apart = True
    else:
        is_apart = cutting.is_worth_a_region(feedback.work_per_call, _expected_size(cx))
    if is_apart and is_armed:
        cx.session.apart[function.attr] = None  # type: ignore[union-attr]
    return is_apart
