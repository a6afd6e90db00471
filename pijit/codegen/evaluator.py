"""Runs the graph that the native back end gets, node by node, by the operations' meanings. It is for debugging.

Like native code it takes over the frame's references, lets objects die only at checkpoints, exits where that would run
user code, and makes signal handlers wait.
"""

from collections.abc import Sequence
from typing import Any

from pijit.codegen import standing
from pijit.codegen.exits import Exits
from pijit.codegen.frame_shapes import disown_generators
from pijit.codegen.lifetimes import dies_quietly, live_values, signature_of
from pijit.codegen.meanings import meaning_of
from pijit.codegen.meanings.numbers import fits
from pijit.codegen.meanings.world import Declined, World
from pijit.codegen.python_region import Body, Run, add_exit, culprit_of, needs_box
from pijit.cpython import host, layout, quiet_classes, signals, slots
from pijit.cpython.frames import KEEP, NULL
from pijit.cpython.fuel import Fuel
from pijit.cpython.memory import BYTES, INTS, RUNTIME
from pijit.cpython.standing import Inlined, Standing
from pijit.graph import ops
from pijit.graph.attributes import CallOut
from pijit.graph.kinds import NUMBER, Rep
from pijit.graph.nodes import Branch, FrameState, Graph, Jump, Leave, Program, Return, Snapshot, ValueNode
from pijit.graph.scope import Scope
from pijit.guard.origins import Entry

_NODE_BYTES = 100
_FRAMES_PER_CALL = 3  # of the evaluator itself


class Activation:
    """One call of one unit."""

    def __init__(self, run: Run, world: World, depth: int, values: dict[ValueNode, Any]) -> None:
        self.run, self.world, self.depth, self.values = run, world, depth, values
        self.checkpoint: ValueNode | None = None
        self.caller: Activation | None = None

    def get(self, node: ValueNode, boxed: bool = False) -> Any:
        value = self.values[node] if not node.is_const else node.attr() if type(node.attr) is Scope else node.attr
        return node.kind.cls(value) if boxed else value

    @property
    def snapshot(self) -> Snapshot:
        assert self.checkpoint is not None
        found: Snapshot = self.checkpoint.attr
        return found

    def chain(self) -> list["Activation"]:
        """The calls that lead to this one, outermost first, and itself."""
        return [*(self.caller.chain() if self.caller else ()), self]

    def signatures(self) -> list[object]:
        """What a callee must not change of the objects that the unit holds."""
        assert self.checkpoint is not None
        return [signature_of(self.get(node)) for node in self.checkpoint.args if node.kind.holds_object]

    def passed(self, args: Sequence[ValueNode], params: list[ValueNode]) -> dict[ValueNode, Any]:
        return {param: self.get(arg, needs_box(arg, param)) for arg, param in zip(args, params, strict=True)}

    def passes(self, node: ValueNode) -> bool:
        """Compute the node; False if the region has to exit."""
        if node.op is ops.POLL:
            return node.attr == "never" or self._may_go_on(node)
        args = [self.get(arg, needs_box(arg, node)) for arg in node.args]
        result = meaning_of(node.op)(node, args, self.world)
        is_word = node.kind.rep is Rep.WORD or node.kind is NUMBER
        if node.op.exits and is_word and type(result) is int and not fits(result, node.kind):
            return False
        self.values[node] = result
        return True

    def _may_go_on(self, poll: ValueNode) -> bool:
        if next(self.run.region.fuel.iterator, False):
            return self.depth > 0 or poll.attr != "call"
        self.run.region.fuel.refill()
        return False

    def give_up_all_but(self, needed: set[ValueNode]) -> None:
        """Hand the other values to the world, in the order in which CPython would release them."""
        ranks = {node: rank for rank, node in enumerate(self.checkpoint.args if self.checkpoint else ())}
        gone = [node for node in self.values if node not in needed]
        gone.sort(key=lambda node: ranks.get(node, len(ranks) if node.op.fresh else -1))
        gone.sort(key=lambda node: not node.is_displaced_since(self.checkpoint))
        self.world.dropped += map(self.values.pop, gone)

    def release(self) -> bool:
        """Let what has been given up die. False at the first that needs user code, which stays with all that follow."""
        dropped = self.world.dropped
        dropped.reverse()
        while dropped and dies_quietly(id(dropped[-1])):
            del dropped[-1]
        dropped.reverse()
        return not dropped


class _Evaluator:
    def __init__(self, program: Program, exits: Exits) -> None:
        self.root, self.exits = program.units[0], exits
        self.live = {node: live for unit in program.units for node, live in live_values(unit).items()}
        self.frame_parts: standing.FrameParts = {}
        quiet_classes.find_new()
        self.numbers: dict[Any, int] = {}
        filled = [slot for slot in program.slots if slot.form != "empty"]
        self.taken = {
            param: slot for slot, param in zip(filled, self.root.params, strict=True) if param in self.root.taken
        }
        origins = [assumption.origin for assumption in program.assumptions]
        self.watched = frozenset(id(origin.namespace()) for origin in origins if isinstance(origin, Entry))

    def enter(self, context: list[Any], depth: int, parameters: list[Any]) -> Any:
        run = context[0]
        call = Activation(run, World(run.frame, self.watched), depth, dict(zip(self.root.params, parameters)))
        parameters.clear()
        holds_signals = signals.hold()
        try:
            return self._walk(self.root, call)
        finally:
            if holds_signals:
                signals.release()
                if not layout.RUNTIME_SIGNALS_PENDING or INTS[(RUNTIME + layout.RUNTIME_SIGNALS_PENDING) >> 2]:
                    BYTES[run.breaker] |= layout.SIGNAL_BITS  # CPython may have forgotten one that came meanwhile

    def _leave(self, graph: Graph, call: Activation, source: Any) -> Run:
        """Add the unit's record. The landing releases whatever follows the values that it expects."""
        is_release = getattr(source, "op", None) is ops.CHECKPOINT
        checkpoint = source if is_release else source.checkpoint
        if source not in self.numbers:
            self.numbers[source] = add_exit(self.exits, _release_at(source) if is_release else source)
        culprit = culprit_of(source)
        witness = NULL if culprit is None else call.get(culprit, needs_box(culprit))
        delivered = [*map(call.get, self.exits.delivered(checkpoint))]
        call.give_up_all_but(set())
        is_last = graph is self.root and checkpoint is not self.exits.entry
        call.run.records.append((self.numbers[source], witness, *delivered, *(call.world.dropped if is_last else ())))
        return call.run

    def _reaches(self, call: Activation, checkpoint: ValueNode) -> bool:
        if call.checkpoint is self.exits.entry:
            for param, slot in self.taken.items():
                slots.empty_slot(call.run.frame, slot.position)
                if slot.expect is not None:
                    disown_generators(id(call.values[param]), slot.expect)
        call.give_up_all_but(self.live[checkpoint])
        call.checkpoint = checkpoint
        return call.release() and not call.world.must_leave

    def _calls(self, call: Activation, node: Any) -> bool:
        callee, depth = node.attr.graph, call.depth - max(_FRAMES_PER_CALL, len(node.checkpoint.attr.frames))
        inner = Activation(call.run, call.world, depth, call.passed(node.args, callee.params))
        inner.caller = call
        call.give_up_all_but(self.live[node])
        call.release()  # the callee now has all of those
        call.values[node] = self._walk(callee, inner)
        return call.values[node] is not call.run or call.values.pop(node) is None

    def _stand(self, call: Activation, how: CallOut) -> Standing:
        chain = call.chain()
        frames = [(each, frame) for each in chain[:-1] for frame in each.snapshot.frames]
        frames += [(call, frame) for frame in standing.frames_as_shown(call.snapshot, how)]

        def variables(each: Activation, frame: FrameState) -> list[object]:
            return [each.get(node, needs_box(node)) for node in standing.variables_of(each.snapshot, frame)]

        def inlined(depth: int, each: Activation, frame: FrameState) -> Inlined:
            function, builtins = standing.function_and_builtins(frame.scope, self.frame_parts)
            listing = frame.listing
            unit = listing.instructions[frame.pc].unit
            return Inlined(depth, listing.code, unit, function, frame.scope(), builtins, variables(each, frame))

        own, values = frames[0][1], variables(*frames[0])
        for index, node in enumerate(standing.variables_of(chain[0].snapshot, own)):
            values[index] = KEEP if self.exits.home_of(node) == index else values[index]
        others = [inlined(depth, *pair) for depth, pair in enumerate(frames) if depth and not pair[1].hidden]
        return Standing(call.run.frame, host.units_after_pad(own.listing, own.pc), values, others)

    def _calls_out(self, call: Activation, node: ValueNode) -> bool:
        run, how, operands = call.run, node.attr, [*map(call.get, node.args)]
        call.give_up_all_but(self.live[node])
        call.release()  # `operands` has all of those
        signatures, frames = [each.signatures() for each in call.chain()], self._stand(call, how)
        was_holding = signals.is_holding()
        try:
            if was_holding:
                signals.release()
            call.values[node] = frames.call(operands, how)
        except BaseException as error:
            run.error = error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
        finally:
            if was_holding:
                signals.hold()
            run.kept = frames.take_down()
        has_changed = signatures != [each.signatures() for each in call.chain()] or run.region.broken_assumptions()
        call.world.must_leave = bool(run.kept or has_changed or run.is_watched())
        return node in call.values and run.error is None

    def _passes(self, call: Activation, node: ValueNode) -> bool:
        if node.op is ops.CHECKPOINT:
            return self._reaches(call, node)
        if node.op is ops.CALL_UNIT:
            return self._calls(call, node)
        if node.op is ops.CALL_OUT:
            return self._calls_out(call, node)
        if node.op is ops.GUARD_CALL_OUT:
            return all(each.snapshot.can_stand for each in call.chain()[:-1])
        try:
            return call.passes(node)
        except Exception as error:
            if not node.op.exits:
                raise
            call.run.error = None if type(error) is Declined else error.with_traceback(None)
            return False

    def _return(self, call: Activation, end: Return) -> Any:
        for position, node in end.left.items():
            if node.kind.holds_object and call.get(node) is not NULL:
                slots.fill_slot(call.run.frame, position, call.get(node))
        result = call.get(end.value, needs_box(end.value))
        call.values.clear()
        return result

    def _walk(self, graph: Graph, call: Activation) -> Any:
        block = graph.blocks[0]
        while True:
            for node in block.nodes:
                if not self._passes(call, node):
                    return self._leave(graph, call, node)
            match block.end:
                case Jump(block, args):
                    call.values.update(call.passed(args, block.params))
                case Branch(condition, yes, no):
                    block = yes if call.get(condition) else no
                case Return() as returning:
                    return self._return(call, returning)
                case Leave() as end:
                    return self._leave(graph, call, end)


def _release_at(checkpoint: ValueNode) -> ValueNode:
    """Make a node that stands for the release which would have run a finaliser."""
    source = ValueNode(ops.CHECKPOINT)
    source.checkpoint, source.place = checkpoint, checkpoint.place
    return source


def evaluator(program: Program, exits: Exits, fuel: Fuel) -> Body:
    size = _NODE_BYTES * sum(len(block.nodes) for unit in program.units for block in unit.blocks)
    return Body(_Evaluator(program, exits).enter, [], [], str, size)
