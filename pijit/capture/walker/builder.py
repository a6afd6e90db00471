"""Adds nodes to the graph on behalf of the instruction handlers, and keeps the state's facts true."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from pijit.capture.walker import closing, snapshots
from pijit.capture.walker.session import Session
from pijit.capture.walker.state import Fork, Frame, Opaque, Restart, State, Unexpected
from pijit.cpython import audit
from pijit.cpython.frames import KEEP, NULL
from pijit.cpython.listing import Listing
from pijit.cpython.originals import struct
from pijit.graph import forms, kinds, ops
from pijit.graph.deferred_ops import GUARD_APART, PRIME
from pijit.graph.form import Detail, Form
from pijit.graph.kinds import ANY, UNBOUND, Kind
from pijit.graph.nodes import (
    FINALISED,
    HOISTED,
    LEFT,
    RARE,
    SELDOM,
    Block,
    EffectKind,
    Graph,
    Link,
    Place,
    Premise,
    Shape,
    SideEffect,
    Site,
    Value,
    ValueNode,
    Virtual,
    needed_as_object,
)
from pijit.graph.ops import Op
from pijit.guard.assumptions import Assumption
from pijit.guard.holding import hold, is_atom
from pijit.guard.origins import Origin
from pijit.guard.tests import Equal, Id, Test
from pijit.reasons import Reason

T = TypeVar("T")
_HARMLESS_FAILURES = {ops.GUARD_KIND.name, GUARD_APART.name, PRIME.name, HOISTED, LEFT, SELDOM, FINALISED}
# What finds an operation's error: by instruction, or by a C function's id and its arguments' count.
FAILURES: dict[Any, Callable[..., Value | None]] = {}
IMPURE = "a `__hash__` or `__eq__` that does more than compute"


def bits_of(value: Any) -> Any:
    cls = type(value)
    if cls is float or cls is complex:
        return cls, struct.pack("dd", value.real, value.imag)
    return (cls, value) if cls is int else id(value)


class Builder:
    state: State

    def __init__(self, session: Session, graph: Graph) -> None:
        self.session, self.graph = session, graph
        self.terms, self.options, self.hints = session.terms, session.options, session.hints
        self.null, self.none = self.const(NULL), self.const(None)
        self.entry_known: dict[ValueNode, ValueNode] = {}  # the view of each parameter that is guarded on entry
        self.is_pure = False  # what is captured now must have no effect, and need no checkpoint
        self.size = 0
        self.recorded = 0  # the variables in all checkpoints

    # Where we are.

    @property
    def frame(self) -> Frame:
        return self.state.frames[-1]

    @property
    def stack(self) -> list[Value]:
        return self.state.frames[-1].slots

    @property
    def site(self) -> Site:
        frame = self.state.frames[-1]
        return frame.sites.get(frame.pc) or frame.sites.setdefault(frame.pc, Site())

    def place(self, operand: int = 0) -> Place:
        frame = self.state.frames[-1]
        visible, step = self._visible_frame if frame.hidden else frame, frame.listing.instructions[frame.pc]
        return Place(
            visible.listing, visible.pc, self.site, operand, (step.is_call or step.name in FAILURES) and self.is_tried
        )

    @property
    def _visible_frame(self) -> Frame:
        frames, depth = self.state.frames, -1
        while frames[depth].hidden:
            depth -= 1
        return frames[depth]

    @property
    def is_in_numpy(self) -> bool:
        """Whether the running code is NumPy's own. Its lists hold axes, and its branches mostly follow from types."""
        name = dict.get(self._visible_frame.scope(), "__name__")
        return type(name) is str and name.startswith("numpy.")

    @property
    def is_tried(self) -> bool:
        return True in [frame.listing.tried[frame.pc] for frame in self.state.frames]

    @property
    def expects_error(self) -> bool:
        """Whether the instruction has failed before, and a handler of this unit would hear of its error."""
        own, visible = self.site, self._visible_frame
        return not own.failures | visible.sites.get(visible.pc, own).failures <= _HARMLESS_FAILURES and self.is_tried

    def has_failed_with(self, failure: str) -> bool:
        """Ask the instruction that the program sees running."""
        visible = self._visible_frame
        return visible.pc in visible.sites and failure in visible.sites[visible.pc].failures

    @property
    def has_run(self) -> bool:
        """Whether the instruction, or the one that called this stand-in, is known to run."""
        visible = self._visible_frame
        sites = self.site, visible.sites.get(visible.pc, self.site)
        return any(site.count or site.failures for site in sites)

    def failed(self, op: Op) -> bool:
        return op.name in self.site.failures

    def avoids(self, op: Op) -> bool:
        """Whether the back end does it so slowly that another way is better, where there is one."""
        return op in self.terms.avoided

    def prune(self) -> None:
        """End the path here, if it took a branch that has never been seen taken."""
        self.state.cold &= LEFT not in self.site.failures  # an exit here may come after the branch, which it hides
        pruned, most = self.session.pruned, self.options.max_prune_case
        if self.state.cold and self.options.compile_by_trace and (self.site in pruned or len(pruned) != most):
            pruned.add(self.site)
            raise Unexpected(Reason.COLD)

    def new_block(self) -> Block:
        self.graph.blocks.append(Block())
        return self.graph.blocks[-1]

    # Values.

    def const(self, value: Any, kind: Kind | None = None) -> ValueNode:
        key = bits_of(value), kind
        node = self.session.constants.get(key)
        if node is None:
            kind = kind or (UNBOUND if value is NULL else ANY if value is KEEP else kinds.kind_of(value))
            if kind.test == "scalar":
                value = value.item() if type(value) is kind.cls else value
            node = self.session.constants[key] = ValueNode(ops.CONST, (), value, kind)
        return node

    def virtual(self, form: Form[Detail], detail: Detail, *fields: Value) -> Virtual:
        handle = Virtual()
        self.reshape(handle, form, detail, *fields)
        return handle

    def reshape(self, handle: Value, form: Form[Detail], detail: Detail, *fields: Value) -> None:
        assert isinstance(handle, Virtual)
        self.state.shapes[handle] = Shape(form, detail, tuple([value.base for value in fields]))

    def view(self, value: Value) -> Value:
        """Give the narrowest node known for the value, or its handle while it is virtual."""
        node = self.state.built.get(value) if isinstance(value, Virtual) else value
        return value if node is None else self.view_of(node)

    def view_of(self, node: ValueNode) -> ValueNode:
        return self.state.known.get(node.base) or self.entry_known.get(node.base) or node

    @overload
    def shape(self, value: Value) -> Shape[Any] | None: ...

    @overload
    def shape(self, value: Value, form: Form[Detail]) -> Shape[Detail] | None: ...

    def shape(self, value: Value, form: Form[Any] | None = None) -> Shape[Any] | None:
        """Give the contents of the value if it is virtual, and of this form if one is given."""
        if type(value) is not Virtual or value in self.state.built:
            return None
        found = self.state.shapes[value]
        return found if form is None or found.form is form else None

    def shape_of(self, handle: Value) -> Shape[Any]:
        """Give the contents of a value that is known to be virtual."""
        assert isinstance(handle, Virtual)
        return self.state.shapes[handle]

    def real(self, value: Value) -> ValueNode:
        """Make the value something that can be stored: built if it is virtual, and with its identity if it has one."""
        raise NotImplementedError

    def release(self, value: Value) -> None:
        """Note that a reference has gone.

        If it may have been the last, a finaliser is due before the next instruction.
        """
        raise NotImplementedError

    # Generators.

    def set_running(self, generator: Value) -> None:
        _, (listing, scope, _, _), fields = self.shape_of(generator)
        names = fields[-forms.NAMES_OF_GENERATOR :]
        self.reshape(generator, forms.RUNNING_GENERATOR, forms.Continuation(listing, scope), *names)

    def keeps_real(self, generator: Listing) -> bool:
        return needed_as_object(generator) in self.session.site.failures

    def make_real(self, *generators: Listing) -> None:
        """Have the program captured again, with calls out that make these generators."""
        self.session.site.failures.update(map(needed_as_object, generators))

    @property
    def calls_out(self) -> bool:
        return ops.CALL_OUT not in self.terms.avoided and not self.options.compile_without_capture

    @property
    def runs_often(self) -> bool:
        """Whether the instruction was seen to run so often that an exit at it would cost more than calls out."""
        visible = self._visible_frame
        return not self.state.cold and visible.sites.get(visible.pc, self.site).count > RARE

    # Nodes.

    def emit(
        self, op: Op, *args: ValueNode, attr: Any = None, kind: Kind | None = None, effect: EffectKind | None = None
    ) -> ValueNode:
        state = self.state
        key: Any = None
        if self.is_pure and (op.writes or (op.fresh and not op.repeatable)):
            raise Opaque(IMPURE)
        if self.is_pure and op.fresh:  # the instruction is run again after a fork, and must meet the same conditions
            key = op, attr, kind, state.checkpoint, *args
        elif not (op.writes or op.fresh or op.pinned or op.others_run):
            key = op, attr, kind, *args
        if key is not None:
            found = state.loaded.get(key, (None,))[0] if op.reads else state.computed.get(key)
            if found is not None:
                return found
        if (op.frees and not op.waits) or op in self.terms.interruptible:
            self.checkpoint(held=args)
        node = ValueNode(op, args, attr, kind or op.result or ANY)
        node.checkpoint, node.place = state.checkpoint if op.exits else None, self.place()
        state.block.nodes.append(node)
        state.moved |= not op.is_note
        self.size += not op.is_note
        if op.fresh:
            state.alive = (node, *state.alive) if node.is_displaced_since(None) else (*state.alive, node)
        if op.waits:
            state.block.assumed.append(set())
        if op.others_run:
            state.forget_what_others_change()
        if op.writes:
            node.effect = SideEffect(effect or EffectKind.DEFAULT, op.writes, node.location)
            state.loaded = {k: row for k, row in state.loaded.items() if not node.effect.changes(row[1], row[2])}
            state.checkpoint = None
        elif key is not None and op.reads:
            state.loaded[key] = node, op.reads, node.location
        elif key is not None:
            state.computed[key] = node
        return node

    def remember(self, value: ValueNode, op: Op, *args: ValueNode, attr: Any = None) -> None:
        """Note what a load would give after a store."""
        name = attr.name if op.reads in (ops.Heap.FIELD, ops.Heap.GLOBAL) else None
        self.state.loaded[op, attr, None, *args] = value, op.reads, name

    def recall(self, op: Op, *args: ValueNode) -> ValueNode | None:
        """Give what a load would give, if that is known without loading."""
        return self.state.loaded.get((op, None, None, *args), (None,))[0]

    def checkpoint(self, held: Iterable[ValueNode] = (), waiting: bool = False, link: Link | None = None) -> ValueNode:
        """Record the state for the exits that follow. What it no longer mentions is released here, in its order."""
        if self.is_pure:
            raise Opaque(IMPURE)
        state = self.state
        extra = [node.base for node in held if node.kind.holds_object and not node.is_const]
        if (
            state.checkpoint is not None
            and not state.moved
            and not waiting
            and all(n in state.checkpoint.args for n in extra)
        ):
            return state.checkpoint
        if state.shapes and (lost := closing.lost_generators(state, link)):  # in mid-instruction, nothing can exit
            self.make_real(*lost)
            raise Restart
        node = snapshots.take(state, self.entry_known, extra, waiting, link)
        node.place = self.place()
        self.recorded += len(node.args)
        state.block.nodes.append(node)
        state.checkpoint, state.alive, state.moved = node, node.args, False
        return node

    # Conditions.

    def decided(self, condition: ValueNode) -> bool | None:
        if condition.is_const:
            return bool(condition.attr)
        if condition.op is ops.NOT:
            inner = self.decided(condition.args[0])
            return None if inner is None else not inner
        return self.state.truths.get(condition)

    def choose(self, condition: ValueNode) -> bool:
        """Give the condition's value on this path. The other value gets a path of its own."""
        answer = self.decided(condition)
        if answer is None:
            raise Fork(condition)
        return answer

    def guard(self, condition: ValueNode, expected: bool = True) -> None:
        answer = self.decided(condition)
        if answer is None:
            self.emit(ops.GUARD, condition, attr=expected)
            self.learn(condition, expected)
        elif answer != expected:
            raise Opaque("a case that cannot succeed")

    def learn(self, condition: ValueNode, answer: bool) -> None:
        if condition.op is ops.NOT:
            self.learn(condition.args[0], not answer)
        else:
            self.state.truths[condition] = answer

    def negate(self, condition: ValueNode) -> ValueNode:
        if condition.is_const:
            return self.const(not condition.attr)
        return condition.args[0] if condition.op is ops.NOT else self.emit(ops.NOT, condition)

    # The world.

    def assume(self, key: Any, origin: Origin, test: Test) -> None:
        key = key, type(origin), origin.name, type(test)
        self.state.block.assumed[-1].add(self.session.assumptions.setdefault(key, Assumption(origin, test)))

    def ask_once(self, question: Callable[..., T], *args: Any) -> T:
        """Give `question(self, *args)`, which looks only at the world. A repeat relies on the same assumptions."""
        assumed, key = self.state.block.assumed, (question, *args)
        if key not in self.session.answers:
            relied_on: set[Assumption] = set()
            assumed.append(relied_on)
            try:
                self.session.answers[key] = question(self, *args), relied_on
            finally:
                assumed.pop()
                assumed[-1] |= relied_on
        answer: T
        answer, relied_on = self.session.answers[key]
        assumed[-1] |= relied_on
        return answer

    def assume_value(self, key: Any, origin: Origin, value: Any) -> None:
        self.assume(key, origin, Equal(value) if is_atom(value, self.options.max_trace_depth) else Id(hold(value)))

    def presume(self, function: Callable[..., T], *args: object) -> T:
        """Give the answer of a call that holds for good in this process, and note it as a premise."""
        answer = function(*args)
        self.session.premises[function, *map(id, args)] = Premise(function, args, answer)
        return answer

    def require_unaudited(self, what: str) -> None:
        """Guard that no audit hook listens, before a call that would run it in the midst of the region."""
        if audit.is_audited():
            raise Opaque(f"{what} under an audit hook")
        self.emit(ops.GUARD_UNAUDITED)

    def may_assume(self, origin: Origin) -> bool:
        return str(origin) not in self.session.site.failures
