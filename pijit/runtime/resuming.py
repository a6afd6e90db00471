"""Makes real frames go on as a `Resumption` says.

The functions that stand between those frames are hidden, and hold no value longer than the frames do.
"""

from collections.abc import Callable
from types import CodeType

from pijit.cpython import attribute_errors, frame_blocks, frames, layout, signals
from pijit.cpython.frames import NULL
from pijit.cpython.host import Offsets, hidden
from pijit.cpython.late_errors import Unmade, is_due, raise_at_next_handler
from pijit.cpython.listing import Listing
from pijit.cpython.memory import INTS
from pijit.cpython.protocol import Then
from pijit.platform.light_typing import Any, NamedTuple
from pijit.platform.unpatched import perf_counter
from pijit.runtime import reserve
from pijit.runtime.account import Account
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
    kept: frame_blocks.KeptFrame | None = None  # whose object becomes this one's


class Resumption:
    """The frames that are to go on after an exit, outermost first, and what is due once they stand."""

    def __init__(self, targets: list[Target], old_count: int = 0, through_gate: bool = False) -> None:
        self.targets = targets
        self.old_count = old_count  # of the first frame's slots
        self.through_gate = through_gate  # the gate at its instruction is asked again
        self.released: list[Any] = []  # let go of once the innermost frame stands
        self.error: BaseException | None = None  # raised there
        self.is_error_whole = False  # a callee has raised it, and it has its context and traceback
        self.late: Unmade | None = None  # holds that error, if it has to be raised anew for the first handler
        self.settled: Callable[[], None] | None = None  # called there
        self.held_signals = False  # the region has lowered their flag, which is raised again there
        self.has_paused_tracing = False  # until then
        self.holds_handlers = False  # until then
        self.pause: object = None  # of tracing; the caller of `resume` takes it, so that it ends with that hidden frame
        self.account: Account | None = None  # which is credited with the time that the inner frames take
        self.depth = frames.recursion_index()


@hidden
def _keep(resumption: Resumption, error: BaseException) -> None:
    """Keep an error until the frames stand. A want of memory is for the program's own next allocation to find."""
    if not reserve.spend_for(error):
        resumption.error = error


@hidden
def become(resumption: Resumption) -> object:
    try:
        frame = frames.calling_frame()
    except BaseException as interruption:
        _keep(resumption, interruption)
        frame = frames.calling_frame()
    held = [resumption]  # the parameter may be borrowed from the frame that is about to be rewritten
    targets, late = len(resumption.targets), resumption.late
    try:
        return resume(frame, _BLANK_SLOTS, held[0])
    except BaseException as error:
        if late is None or not is_due(late, error, targets):
            raise
    finally:
        _pause, held[0].pause = held[0].pause, None
    return raise_at_next_handler(late)


@hidden
def raise_for_unit(_: object, resumption: Resumption) -> None:
    """Stand for a unit that has ended with the resumption's error."""
    del resumption.targets[0]
    _token = frames.tracing_token() if resumption.has_paused_tracing else None
    _let_go(resumption)


@hidden
def resume(frame: int, old_count: int, resumption: Resumption) -> object:
    """Make `frame`, whose callee called this, the resumption's next target, after running the frames that it waits for.

    Signal handlers wait, but at any call another thread may raise an exception in this one. The result is for the frame
    to drop.
    """
    listing, code, offsets, _, pc, slots, _, stand, _, _, stood = resumption.targets[0]
    del resumption.targets[0], _
    try:
        resumption.released += frames.rewrite(frame, code, offsets.pad(pc) + 1, slots, old_count)
    except BaseException as interruption:
        _keep(resumption, interruption)
        resumption.released += frames.rewrite(frame, code, offsets.pad(pc) + 1, slots, old_count)
    try:
        resumption.released += frame_blocks.take_over(frame, stood) if stood else ()
        stand = stand and stand()
    except BaseException as interruption:
        _keep(resumption, interruption)
    stand = stand and stand()  # not in the handler above, whose end would undo it
    if not resumption.targets:
        del slots
        token = resumption.pause = frames.tracing_token() if resumption.has_paused_tracing else None
        _let_go(resumption)
        if resumption.settled is not None:
            try:
                resumption.settled()
            except BaseException as interruption:
                without_own_frames(interruption)
                raise
        frames.continue_at(frame, code, offsets.gate_pads[pc] if resumption.through_gate else offsets.pad(pc))
        return token

    then, finish, extras = resumption.targets[0].link
    step, after = listing.instructions[pc], pc + (then is not Then.AGAIN)
    kept = slots = [frames.KEEP for _ in slots]
    account, resumption.account = resumption.account, None
    started = 0.0 if account is None else perf_counter()
    is_generator = then is Then.ITERATE or then is Then.SENT
    # This call and its caller are not the user's, nor is a model or the call of `next`.
    unowned = 2 + resumption.targets[0].is_hidden + (is_generator and layout.C_CALLS_COUNT)
    INTS[resumption.depth] += unowned
    try:
        if is_generator:
            pushed = [extras[0].send(None)]
            pushed = [(*extras[1:], pushed.pop())] if then is Then.ITERATE and extras[1:] else pushed
        else:
            pushed = [resumption.targets[0].blank(become, resumption)]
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
        INTS[resumption.depth] -= unowned
        del extras
        resumption.pause = frames.pause_tracing(frame)
    if account:
        account.resumed_seconds += perf_counter() - started
    if then is Then.DISCARD:
        pushed = []
    elif then is Then.ITERATOR:
        pushed += [NULL] * (layout.ITERATOR_SLOTS - 1)
    frames.rewrite(frame, code, offsets.pad(pc) + 1, kept + pushed, len(slots))
    del pushed
    frames.continue_at(frame, code, offsets.pad(after))
    return None


@hidden
def _let_go(resumption: Resumption) -> None:
    """Let handlers run and release what is due, now that all frames stand."""
    held_handlers, resumption.holds_handlers = resumption.holds_handlers, False
    if held_handlers:
        signals.release()
    try:
        while resumption.released:
            del resumption.released[0]
    finally:
        if resumption.held_signals:
            frames.release_signals()
        if held_handlers:
            signals.run_handlers()
    if resumption.is_error_whole:
        frames.raise_as_it_is(_taken_error(resumption))
    if resumption.error is not None:
        raise _taken_error(resumption)


@hidden
def _taken_error(resumption: Resumption) -> Any:
    error, resumption.error = resumption.error, None
    return error if resumption.is_error_whole else without_own_frames(error)
