"""What the instruction handlers work with: the stack, calls, and the ends and forks of the running path."""

from collections.abc import Callable
from typing import Any

from pijit.capture import standins
from pijit.capture.objects import virtuals
from pijit.capture.walker.builder import FAILURES, IMPURE
from pijit.capture.walker.narrowing import Narrower
from pijit.capture.walker.session import Session
from pijit.capture.walker.state import Invoke, Opaque, Outcome, Restart, State, Unexpected
from pijit.cpython import layout
from pijit.cpython.listing import SUSPENDS, Listing
from pijit.cpython.originals import functools
from pijit.feedback.store import feedback_of
from pijit.graph import kinds
from pijit.graph.nodes import STUBBORN, Branch, Graph, Leave, Then, Value, ValueNode, Virtual
from pijit.reasons import Fallback, Reason

_MOST_PURE_STEPS = 300
_KEEPS_FAILING = Fallback(Reason.OPERATION, "an operation whose checks keep failing")
_DEEPEST_FORMULA = 4  # operations between a condition and the call that it tests

Handler = Callable[["Interpreter", Any], None]
Enter = Callable[["Interpreter", Invoke, int, Then], None]  # starts a call, which takes so many operands
Check = Callable[..., Value | None]
HANDLERS: dict[str, Handler] = {}
GENERAL_FORMS: dict[str, Handler] = {}  # for where those raise `Opaque`


def instruction(handler: Handler) -> Handler:
    """Register a handler. It leaves its operands on the stack until nothing can stop it, since it may be run again."""
    HANDLERS[handler.__name__.rstrip("_")] = handler
    return handler


def failure(*keys: Any) -> Callable[[Check], Check]:
    """Register what finds the error of these instructions or calls; see `failures.py`."""

    def register(check: Check) -> Check:
        FAILURES.update(dict.fromkeys(keys, check))
        return check

    return register


def passes_errors_on(unit: Listing) -> bool:
    """Whether the unit hands its exceptions to its caller. A coroutine exits, since CPython has to end its frame."""
    return feedback_of(unit).raises_to_caller and not unit.is_coroutine


class Interpreter(Narrower):
    def __init__(self, session: Session, graph: Graph, enter: Enter, is_root: bool) -> None:
        super().__init__(session, graph)
        self._enter, self.is_root = enter, is_root
        self.next: int | None = None  # where the running frame goes on; None once the path has ended
        self.pause = False  # let other paths catch up before going on
        self._released = False  # the instruction may have dropped a last reference
        self.cause = Fallback(Reason.OPERATION)  # why the running instruction takes its general form
        self._running: list[tuple[State, bool, Any]] = []  # the paths that can go on

    def real(self, value: Value) -> ValueNode:
        return virtuals.build(self, value)

    def choose(self, condition: ValueNode) -> bool:
        """Give the condition's value, also where the instruction is run again after a fork and has made its calls
        anew.
        """
        if self.decided(condition) is None:
            formula = self._formula(condition, _DEEPEST_FORMULA)
            earlier = self.state.computed.setdefault((Branch, self.state.checkpoint, formula), condition)
            if self.state.checkpoint is not None and (answer := self.decided(earlier)) is not None:
                self.learn(condition, answer)
        return super().choose(condition)

    def _formula(self, node: ValueNode, depth: int) -> object:
        """Make a key that is the same for two nodes that must have the same value."""
        op = node.op
        is_repeatable = node.checkpoint is self.state.checkpoint if op.fresh else not op.reads
        if not (depth and node.args and is_repeatable) or op.writes or op.pinned:
            return node
        return op, node.attr, node.kind, *(self._formula(arg, depth - 1) for arg in node.args)

    def push(self, *values: Value) -> None:
        stack = self.state.frames[-1].slots
        for value in values:
            stack.append(value.base)

    def pop(self, count: int = 1, below: int = 0, caller: bool = False) -> None:
        """Drop values that lie `below` so many others, from the running frame's stack or from its caller's."""
        stack = self.state.frames[-1 - caller].slots
        span = slice(len(stack) - below - count, len(stack) - below)
        gone = stack[span]
        del stack[span]
        for value in gone:
            self.release(value)

    def release(self, value: Value) -> None:
        state = self.state
        if state.checkpoint is None:
            return
        value = state.built.get(value, value) if isinstance(value, Virtual) else value
        if isinstance(value, Virtual):
            held = value in state.checkpoint.attr.shapes or any(map(self._is_held, state.shapes[value].fields))
        else:
            held = self._is_held(value)
        if held and not any(value in frame.slots for frame in state.frames):
            self._released = True

    def _is_held(self, value: Value) -> bool:
        if isinstance(value, Virtual):
            return True
        assert self.state.checkpoint is not None
        return (
            value.kind.holds_object
            and value in self.state.checkpoint.args
            and not kinds.is_leaf(self.view_of(value).kind)
        )

    def finish(self, outcome: Outcome, operands: int, then: Then = Then.PUSH) -> None:
        """Replace the instruction's operands by its result, or start the call that computes it."""
        if isinstance(outcome, Invoke):
            self._enter(self, outcome, operands, then)
            return
        self.push(outcome)
        self.pop(operands, below=1)
        if then is Then.DISCARD:
            self.pop()
        elif then is Then.AGAIN:
            self.next = self.frame.pc
        elif then is Then.ITERATOR:
            self.push(*[self.null] * (layout.ITERATOR_SLOTS - 1))

    def without_effects(self, call: Invoke) -> Value:
        """Inline a call in the midst of an instruction, and give its result. It must change nothing."""
        state, outer = self.state, (self.next, self.pause, self.is_pure)
        depth, shapes, self.is_pure = len(state.frames), state.shapes.copy(), True
        try:
            self.finish(call, 0)
            for _ in range(_MOST_PURE_STEPS):
                if len(state.frames) == depth:
                    if any(state.shapes[handle] is not shape for handle, shape in shapes.items()):
                        break
                    return self.stack.pop()
                assert self.next is not None
                self.frame.pc = self.next
                step, self.next = self.frame.listing.instructions[self.next], self.next + 1
                if step.name == "throw":
                    break
                self.session.walked |= set() if self.frame.hidden else {(self.frame.listing, self.frame.pc)}
                state.block.work += 1
                self._require_accepted()
                HANDLERS.get(step.name, _unsupported)(self, step.arg)
            raise Opaque(IMPURE)
        except Unexpected as stop:
            stop.place = stop.place or self.place(stop.operand)
            raise
        finally:
            del state.frames[depth:]
            state.shapes.update(shapes)
            self.next, self.pause, self.is_pure = outer

    def end(self, terminator: Any) -> None:
        self.state.block.end, self.next = terminator, None

    def split(self, condition: ValueNode, step: Callable[[bool], None] | None = None) -> None:
        """Go both ways: `step` finishes the instruction on each, or else the whole instruction is run again."""
        state, yes, no = self.state, self.new_block(), self.new_block()
        self.end(Branch(condition, yes, no))
        for block, answer in ((no, False), (yes, True)):
            self.state = state.copy(block)
            self.learn(condition, answer)
            self._running.append((self.state, True, step and functools.partial(step, answer)))

    def branch_off(self, condition: ValueNode, step: Callable[[], None]) -> None:
        """Go on where the condition is false. Where it is true, `step` finishes the instruction."""
        state, yes, no = self.state, self.new_block(), self.new_block()
        state.block.end = Branch(condition, yes, no)
        self._running.append((state.copy(yes), True, step))
        state.block = no

    def _require_accepted(self) -> None:
        """End the region at an instruction that the back end has refused."""
        ends = self.terms.ends
        if ends and (subject := ends.get((self.frame.listing, self.frame.pc)) or ends.get(self.site)):
            raise Opaque(subject)

    def _execute(self, name: str, arg: Any) -> None:
        if self.terms.ends:
            self._require_accepted()
        if STUBBORN in self.site.failures and not self.is_run_again and self.has_general_form(_KEEPS_FAILING):
            raise Opaque(_KEEPS_FAILING.subject)
        if name in FAILURES and (raising := self.raising(name, arg)) is not None:
            self.finish(raising, 0)
        else:
            HANDLERS.get(name, _unsupported)(self, arg)

    def raising(self, key: Any, *args: Any) -> Invoke | None:
        """Give the call that raises an operation's error, on the path where it has one."""
        error = FAILURES[key](self, *args) if key in FAILURES and self.expects_error else None
        return None if error is None else Invoke(self.const(standins.fail), (error,))

    @property
    def is_run_again(self) -> bool:
        """Whether the instruction has just had its operand converted."""
        return self.frame.last_pc == self.frame.pc

    @property
    def may_catch(self) -> bool:
        """Whether a real exception may be expected to meet a handler, in this unit or in one that has called it."""
        return self.is_tried or (not self.is_root and passes_errors_on(self.state.frames[0].listing))

    def has_general_form(self, cause: Fallback) -> bool:
        """Whether a call out would do for the instruction. On the way to an exit there is no point in it."""
        listing, pc = self.frame.listing, self.frame.pc
        if not self.calls_out or listing.instructions[pc].name not in GENERAL_FORMS or cause.reason is Reason.SUSPENDS:
            return False
        return self.may_catch or not (cause.reason is Reason.RAISES or listing.raises_after(pc))

    def refuse_break_in_callee(self) -> None:
        """Capture again, with the callees as calls, if the options allow no break in them."""
        callees = {frame.listing for frame in self.state.frames[self.is_root :] if not frame.hidden}
        if callees and not self.options.feature_break_at_inlined_function:
            self.session.lessons.broken |= callees
            raise Restart

    def leave(self, fallback: Fallback, is_untried: bool = False) -> None:
        self.refuse_break_in_callee()
        is_light = False
        if self.calls_out and self.frame.listing.may_suspend_at(self.frame.pc):
            inner = [frame.listing for frame in self.state.frames[self.is_root :]]
            is_light = not inner and self._builds_frame()
            if self.runs_often:
                self.make_real(*(listing for listing in inner if listing.code.co_flags & SUSPENDS))
        fallback = Fallback(Reason.SUSPENDS) if is_light else fallback
        self.state.block.end = Leave(fallback, True, self.place(), self.checkpoint(), None, is_untried, is_light)

    def _builds_frame(self) -> bool:
        """Build all that the running frame holds, if that can be done."""
        self.checkpoint()
        try:
            for value in self.stack:
                self.real(value)
        except Opaque:
            return False
        self.state.moved = True
        return True


def _unsupported(cx: Interpreter, arg: Any) -> None:
    raise Opaque(cx.frame.listing.instructions[cx.frame.pc].opname, Reason.INSTRUCTION)
