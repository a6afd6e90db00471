"""Makes real frames go on from a plan.

The functions that stand between those frames are hidden, and hold no value longer than the frames do.
"""

from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from pijit.cpython import attribute_errors, frames, layout, signals
from pijit.cpython.frames import NULL
from pijit.cpython.host import Offsets, hidden
from pijit.cpython.listing import Listing
from pijit.cpython.memory import INTS
from pijit.cpython.protocol import Then
from pijit.platform.unpatched import perf_counter
from pijit.runtime import reserve
from pijit.runtime.interruptions import without_own_frames

_BLANK_SLOTS = 2  # the parameters of the blank functions


class Target(NamedTuple):
    """One frame to resume."""

    listing: Listing
    code: CodeType
    offsets: Offsets
    namespace: Any
    pc: int
    slots: list[Any]
    link: Any  # to the frame before it, with values as its extras
    stand: Callable[[], None] | None = None  # called from it, once it stands
    blank: Any = None  # the function whose frame becomes this one
    is_hidden: bool = False  # it stands for C code


class Plan:
    def __init__(self, targets: list[Target], old_count: int = 0, through_gate: bool = False) -> None:
        self.targets = targets
        self.old_count = old_count  # of the first frame's slots
        self.through_gate = through_gate  # the gate at its instruction is asked again
        self.released: list[Any] = []  # let go of once the innermost frame stands
        self.error: BaseException | None = None  # raised there
        self.settled: Callable[[], None] | None = None  # called there
        self.held_signals = False  # the region has lowered their flag, which is raised again there
        self.holds_handlers = False  # until then
        self.account: Any = None  # which is credited with the time that the inner frames take
        self.depth = frames.recursion_index()


@hidden
def _keep(plan: Plan, error: BaseException) -> None:
    """Until the frames stand. A want of memory is for the program's own next allocation to find."""
    if not reserve.spend_for(error):
        plan.error = error


@hidden
def become(plan: Plan) -> None:
    try:
        frame = frames.calling_frame()
    except BaseException as interruption:
        _keep(plan, interruption)
        frame = frames.calling_frame()
    held = [plan]  # the parameter may be borrowed from the frame that is about to be rewritten
    resume(frame, _BLANK_SLOTS, held[0])


@hidden
def resume(frame: int, old_count: int, plan: Plan) -> None:
    """Make `frame`, whose callee called this, the plan's next target, after running the frames that it waits for.

    Signal handlers wait, but at any call another thread may raise an exception in this one.
    """
    listing, code, offsets, _, pc, slots, _, stand, _, _ = plan.targets[0]
    del plan.targets[0], _
    try:
        plan.released += frames.rewrite(frame, code, offsets.pad(pc) + 1, slots, old_count)
    except BaseException as interruption:
        _keep(plan, interruption)
        plan.released += frames.rewrite(frame, code, offsets.pad(pc) + 1, slots, old_count)
    try:
        stand = stand and stand()
    except BaseException as interruption:
        _keep(plan, interruption)
    stand = stand and stand()  # not in the handler above, whose end would undo it
    if not plan.targets:
        del slots
        _let_go(plan)
        if plan.settled is not None:
            try:
                plan.settled()
            except BaseException as interruption:
                without_own_frames(interruption)
                raise
        frames.continue_at(frame, code, offsets.gate_pads[pc] if plan.through_gate else offsets.pad(pc))
        return

    then, finish, extras = plan.targets[0].link
    step, after = listing.instructions[pc], pc + (then is not Then.AGAIN)
    kept = slots = [frames.KEEP for _ in slots]
    account, plan.account = plan.account, None
    started = account and perf_counter()
    # This call and its caller are not the user's, nor is a model or the call of `next`.
    unowned = 2 + plan.targets[0].is_hidden + (then is Then.ITERATE and layout.C_CALLS_COUNT)
    INTS[plan.depth] += unowned
    try:
        if then is Then.ITERATE:
            pushed = [(*extras[1:], next(extras[0])) if extras[1:] else next(extras[0])]
        else:
            pushed = [plan.targets[0].blank(become, plan)]
            pushed = [finish(pushed.pop(), *extras)] if finish else pushed
    except StopIteration as stop:
        if then not in (Then.ITERATE, Then.NEXT):
            raise
        kept, pushed, after = kept[: -layout.ITERATOR_SLOTS], [stop.value] if step.name == "send" else [], step.target
    except AttributeError as error:
        if finish is attribute_errors.after_getter:
            attribute_errors.explain(error, *extras)
        raise
    finally:
        INTS[plan.depth] -= unowned
        del extras
    if account:
        account.credit += perf_counter() - started
    if then is Then.DISCARD:
        pushed = []
    elif then is Then.ITERATOR:
        pushed += [NULL] * (layout.ITERATOR_SLOTS - 1)
    frames.rewrite(frame, code, offsets.pad(pc) + 1, kept + pushed, len(slots))
    del pushed
    frames.continue_at(frame, code, offsets.pad(after))


@hidden
def _let_go(plan: Plan) -> None:
    """All frames stand, so finalisers and handlers may run."""
    held_handlers, plan.holds_handlers = plan.holds_handlers, False
    if held_handlers:
        signals.release()
    try:
        while plan.released:
            del plan.released[0]
    finally:
        if plan.held_signals:
            frames.release_signals()
        if held_handlers:
            signals.run_handlers()
    if plan.error is not None:
        raise _taken_error(plan)


@hidden
def _taken_error(plan: Plan) -> Any:
    error, plan.error = plan.error, None
    return without_own_frames(error)
