"""Walks the bytecode of one unit, path by path, in program order.

Paths wait for each other where they join. A loop header is first made for the state that enters it; when a later pass
does not fit, everything since is rolled back and captured again with a wider header. The loops of a generator with
several yields run into each other, so their rollback waits until all paths have had their say.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pijit.capture.opcodes import iteration
from pijit.capture.walker import calling_out, closing, merging, naming, unrolling
from pijit.capture.walker.interpreter import GENERAL_FORMS, Enter, Interpreter
from pijit.capture.walker.merging import Header, Unbuildable, Widening
from pijit.capture.walker.session import Session
from pijit.capture.walker.state import Fork, Opaque, State, Unexpected
from pijit.cpython import memory, signals
from pijit.cpython.decode import Instruction
from pijit.cpython.originals import functools
from pijit.graph import forms, ops
from pijit.graph.nodes import FINALISED, Graph, Jump, Leave, Place, ValueNode
from pijit.limits import Limit, TooDear
from pijit.platform import unpatched
from pijit.reasons import Fallback, Reason

_STEPS_BETWEEN_CHECKS = 64
_STEPS_PER_NODE = 5  # at most, as a rule; the body of a loop is walked several times
_PEELABLE_NODES = 250
_MANY_PATHS = 32  # each choice between two methods would double them
_RESHAPING = frozenset(("for_iter", "send", "call", "call_kw", "call_star", "unpack"))
_BRANCHING = frozenset(("branch", "branch_or_pop", "for_iter", "send"))


@dataclass
class _Savepoint:
    blocks: int
    size: int
    recorded: int
    waiting: dict[Any, tuple[Any, list[State]]]
    headers: dict[Any, tuple[Header, "_Savepoint"]]


class Walker(Interpreter):
    def __init__(self, session: Session, graph: Graph, enter: Enter, is_root: bool) -> None:
        super().__init__(session, graph, enter, is_root)
        self._waiting: dict[Any, tuple[Any, list[State]]] = {}
        self._headers: dict[Any, tuple[Header, _Savepoint]] = {}
        self._widenings: dict[Any, Widening] = {}
        self._misfit: _Savepoint | None = None  # the earliest to which a rollback is owed

    def run(self, state: State) -> None:
        if not self._arrive(state):
            self._running.append((state, False, None))
        while self._running or self._waiting or self._misfit:
            if self._running:
                self._follow(*self._running.pop())
            elif self._waiting:
                self._join(min(self._waiting.items(), key=lambda item: item[1][0])[0])
            elif self._misfit:
                self._roll_back(self._misfit)
        entry = self.graph.blocks[0].nodes
        entry[1:1] = self.entry_guards
        self.session.size += self.size

    def _follow(self, state: State, forked: bool, rest: Any) -> None:
        """Step until the path ends, forks or has to wait."""
        self.state = state
        while True:
            frame = state.frames[-1]
            step = frame.listing.instructions[frame.pc]
            self.session.steps += 1
            if not self.session.steps % _STEPS_BETWEEN_CHECKS:
                self._check_limits()
            if state.checkpoint is None and rest is None:
                self._settle()
            self.next, self.pause, self._released, self.inner_operands = frame.pc + 1, False, False, 0
            at, place = (
                (frame.listing, frame.pc),
                self.place() if state.shapes and closing.any_generator(state) else None,
            )
            stop = self._attempt(rest or functools.partial(self._execute, step.name, step.arg), step.name)
            if isinstance(stop, Opaque) and rest is None and self.has_general_form(stop.fallback):
                is_expected = self.has_run or stop.fallback.reason is Reason.APART
                if not (is_expected or self.options.force or not self.options.compile_by_trace):
                    self.leave(stop.fallback, is_untried=True)  # an exit costs the paths that do run nothing
                    return
                stop = self._call_out(step, stop)
            if stop is not None:
                self._stop(stop)
                return
            if not frame.hidden:
                self.session.walked.add(at)
            if self.next is None or (place is not None and self._leaves_closing(place)):
                return
            state.block.work += 1 + (step.name == "pair")
            state.moved = True
            frame = state.frames[-1]
            frame.pc, frame.last_pc = self.next, frame.pc
            if self._released:
                state.checkpoint = None
            meets_others = self.pause or (forked and step.name not in _BRANCHING) or frame.pc in frame.listing.joins
            if meets_others and self._arrive(state):
                return
            forked, rest = False, None

    def _leaves_closing(self, place: Place) -> bool:
        """If the instruction has dropped a generator that has yet to be closed, have CPython do it again."""
        checkpoint = self.state.checkpoint
        if checkpoint is None or checkpoint.attr.waiting or not closing.lost_generators(self.state):
            return False
        self.state.block.end = Leave(Fallback(Reason.OPERATION, closing.SUBJECT), True, place, checkpoint)
        return True

    def _settle(self) -> None:
        """Make the checkpoint between two instructions. Finalisers that have been due there run in a call out."""
        if self.calls_out and FINALISED in self.site.failures and self.state.checkpoint is None:
            calling_out.release(self)
        self.checkpoint()

    def _attempt(self, handle: Callable[[], None], name: str) -> Exception | None:
        """Run an instruction's handler. If it stops, undo what it did to the frame, and give the cause."""
        state, frame = self.state, self.frame
        slots, shapes = frame.slots.copy(), state.shapes.copy() if name in _RESHAPING else {}
        try:
            handle()
        except (Fork, Opaque, Unexpected, memory.IncompleteClass) as stop:
            frame.slots = slots
            state.shapes.update(shapes)
            if isinstance(stop, memory.IncompleteClass):
                return Opaque(str(stop))
            if isinstance(stop, Opaque):
                stop.fallback = naming.by_examples(self, stop.fallback)
            stop.__context__ = None  # its traceback leads to the frames that will hold `stop`, and on to the program's
            return stop.with_traceback(None)
        return None

    def _call_out(self, step: Instruction, cause: Opaque) -> Exception | None:
        self.refuse_break_in_callee()
        self.cause, self.next = cause.fallback, self.frame.pc + 1
        stop = self._attempt(functools.partial(GENERAL_FORMS[step.name], self, step.arg), step.name)
        return cause if isinstance(stop, Opaque) else stop

    def _check_limits(self) -> None:
        signals.give_turn()
        self.session.lessons.steps += _STEPS_BETWEEN_CHECKS
        if 0 < self.terms.allowance < max(self.session.lessons.steps / _STEPS_PER_NODE, self.session.size + self.size):
            raise TooDear
        Limit.GRAPH.check(self.size)
        Limit.PROGRAM.check(self.session.size + self.size)
        Limit.STATE.check(self.recorded)
        Limit.MEMORY.check(sum(state.size for state in self._unfinished()))
        Limit.WALK.check(self.session.steps)
        Limit.SECONDS.check(unpatched.thread_time() - self.session.lessons.started)

    def _unfinished(self) -> list[State]:
        waiting = [state for _, states in self._waiting.values() for state in states]
        return [*(path[0] for path in self._running), *waiting, *(header.state for header, _ in self._headers.values())]

    def _stop(self, stop: Exception) -> None:
        state = self.state
        is_sure_end = isinstance(stop, Opaque | Unexpected) and stop.fallback.reason not in (Reason.COLD, Reason.RAISES)
        if is_sure_end and self.site.count and not state.cold:
            calling_out.weigh_against_inlining(self, is_heavy=True)
        if isinstance(stop, Fork):
            self.split(stop.condition)
        elif isinstance(stop, Opaque):
            self.leave(stop.fallback)
        elif isinstance(stop, Unexpected):
            assert state.checkpoint is not None
            state.block.end = Leave(
                stop.fallback, False, stop.place or self.place(stop.operand), state.checkpoint, stop.culprit
            )

    def _arrive(self, state: State) -> bool:
        """Queue the state at its instruction; True unless it can go straight on."""
        self.state = state
        frame = state.frames[-1]
        listing = frame.listing
        position = rank = listing.ranks[frame.pc]
        if frame.laps:
            if frame.pc in frame.laps:
                position = listing.rank_after(frame.pc)  # all this pass's ways back come first
            frame.laps = frozenset(lap for lap in frame.laps if listing.ranks[lap] < rank < listing.rank_after(lap))
        if frame.pc not in listing.loops and not self._waiting and not self._running:
            return False
        self._settle()
        key = self._key(state)
        if key not in self._headers:
            order = (*(outer.listing.ranks[outer.pc] for outer in state.frames[:-1]), position)
            self._waiting[key] = order, [*self._waiting.get(key, (None, []))[1], state]
            return True
        (header, savepoint), widening = self._headers[key], self._widenings[key]
        try:
            may_peel = self.size - header.size < _PEELABLE_NODES and self.options.loop_unrolling
            if merging.jump_back(self, state, header, widening, may_peel):
                return True
            if not widening.bare:
                self._roll_back(savepoint)
            elif self._misfit is None or savepoint.blocks < self._misfit.blocks:
                self._misfit = savepoint
        except Unbuildable as failure:
            self.leave(failure.cause.fallback)
        return True

    def _key(self, state: State) -> Any:
        """Return what states must share to be merged. Those that differ in it get code of their own."""
        frame, shapes = state.frames[-1], state.shapes.values()
        frames = [(f.listing, f.scope, f.pc, f.laps, len(f.slots), f.link and f.link[:2]) for f in state.frames]
        apart: list[Any] = [shape[:2] for shape in shapes if shape.form.keeps_paths_apart]
        for chain in (shape for shape in shapes if shape.form is forms.CHAIN):  # its parts get a loop each
            apart.append(sum(self.shape(part, forms.EXHAUSTED) is not None for part in chain.fields))
        errors = [shape[:2] for shape in shapes if shape.form.is_of_exception]
        if frame.pc not in frame.listing.loops or (forms.HANDLING, None) in errors:  # else it has outlived its pass
            apart += errors
        if frame.pc not in frame.listing.loops and len(self._waiting) < _MANY_PATHS:
            methods = [shape.fields[0] for shape in shapes if shape.form is forms.METHOD]
            apart += [function if getattr(function, "is_const", False) else None for function in methods]
        if frame.slots and frame.pc not in frame.listing.joins:
            # Results of different shapes stay apart until the next real join, by when they are often gone.
            top, stack = self.shape(frame.slots[-1]), frame.slots[len(frame.listing.names) :]
            apart.append(top and top[:2])
            # So do different classes, such as the results of `type(node)`, by which visitors choose a method.
            last = self.view(frame.slots[-1])
            is_class = isinstance(last, ValueNode) and last.is_const and memory.inherits(type(last.attr), type)
            apart.append(is_class and len(self._waiting) < _MANY_PATHS and last)
            # So does a path that can use its probe for the store of `table[key] += 1`.
            apart.append(any(key[0] is ops.TABLE_SLOT and key[3].base in stack for key in state.loaded))
        return tuple(frames), *apart

    def _savepoint(self) -> _Savepoint:
        return _Savepoint(len(self.graph.blocks), self.size, self.recorded, dict(self._waiting), dict(self._headers))

    def _roll_back(self, savepoint: _Savepoint) -> None:
        del self.graph.blocks[savepoint.blocks :]
        if self._misfit is not None and savepoint.blocks <= self._misfit.blocks:
            self._misfit = None
        self.size, self.recorded, self._running = savepoint.size, savepoint.recorded, []
        self._waiting, self._headers = dict(savepoint.waiting), dict(savepoint.headers)

    def _begin_unrolled_pass(self) -> None:
        """Start another pass of an unrolled loop.

        The loops of the previous pass's callees are complete, and this pass gets its own.
        """
        frame, depth = self.frame, len(self.state.frames) - 1
        frame.laps |= {frame.pc}

        def is_inside(frames: Any) -> bool:
            return len(frames) > depth and frames[depth][0] is frame.listing and frame.pc in frames[depth][3]

        self._headers = {key: header for key, header in self._headers.items() if not is_inside(key[0])}

    def _join(self, key: Any) -> None:
        order, queued = self._waiting[key]
        frame = queued[0].frames[-1]
        is_loop = frame.pc in frame.listing.loops
        savepoint = self._savepoint() if is_loop else None
        del self._waiting[key]
        states = []
        for state in queued:  # the queued states stay as they are, for the next pass
            states.append(state.copy(self.new_block()))
            state.block.end = Jump(states[-1].block)
        try:
            if len(states) > 1:
                states = [merging.merge(self, states)[0]]
            state = self.state = states[0]
            is_own = frame.listing is self.session.root and frame.pc == self.session.gate
            if is_loop and unrolling.pays(self):
                self._begin_unrolled_pass()
                self.session.hides_passes |= is_own
            elif savepoint is not None:
                widening = self._widenings.setdefault(key, Widening())
                if widening.peel and order[-1] == frame.listing.ranks[frame.pc]:
                    state.frames[-1].laps |= {frame.pc}
                    self.session.peels_gate |= is_own
                else:
                    state, paths = merging.merge(self, [state], widening)
                    self._headers[key] = Header(state.block, state.copy(state.block), paths, self.size), savepoint
                    is_one_step = iteration.is_one_step_in_c(self)
                    self.emit(ops.POLL, attr="never" if is_one_step else None)
                    self.session.hides_passes |= is_own and is_one_step
            self._running.append((state, False, None))
        except Unbuildable as failure:
            self.state = failure.state
            self.leave(failure.cause.fallback)
            if rest := [state for state in states if state is not failure.state]:
                self._waiting[key] = order, rest
