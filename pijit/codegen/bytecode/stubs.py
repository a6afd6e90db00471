"""The code after a unit's blocks, through which it polls and leaves.

The region itself is `root(context, depth, parameters)`, and the others are `unit(context, depth, *parameters)`. The
context is a list: the `Run`, those other units, and the objects that are held weakly between runs. An exit adds a
record to the run; the root then returns the run, and any other unit raises it, so a call that returns needs no test.
"""

import ast
from collections.abc import Callable

from pijit.codegen.bytecode.deferring import Deferral
from pijit.codegen.bytecode.expressions import ExpressionWriter
from pijit.codegen.bytecode.meanings import mentions, parsed
from pijit.codegen.bytecode.rewrites import ALL_INERT
from pijit.codegen.bytecode.schedule import Schedule
from pijit.codegen.exits import Exits
from pijit.codegen.python_region import add_exit, culprit_of, needs_box
from pijit.codegen.support import is_unchanged
from pijit.cpython.emit import Assembler, Label
from pijit.cpython.frames import NULL
from pijit.cpython.fuel import Fuel
from pijit.cpython.originals import functools
from pijit.graph import ops
from pijit.graph.nodes import Graph, Leave, Program, ValueNode
from pijit.guard.holding import Held


class Context:
    """What the units of one program share."""

    def __init__(self, program: Program, exits: Exits, fuel: Fuel) -> None:
        self.units, self.exits, self.fuel = program.units, exits, fuel.iterator
        self.held: dict[int, tuple[int, Held]] = {}  # by id: its place in the list, and its getter


class StubWriter(ExpressionWriter):
    def __init__(self, context: Context, graph: Graph, out: Assembler | None = None) -> None:
        self.context, self.is_root = context, graph is context.units[0]
        names = {param: f"p{n}" for n, param in enumerate(graph.params)}
        out = out or Assembler(["context", "depth", *(["parameters"] if self.is_root else names.values())])
        super().__init__(Schedule(graph), out, names)
        self._stubs: list[Callable[[], None]] = []
        self._handlers: dict[tuple[ValueNode, bool], Label] = {}
        self._in_loop = False  # an iterator is on the stack
        self._deferral: Deferral | None = None  # whose places are out of date
        self._records: dict[ValueNode, Label] = {}
        self._preloaded: set[int] = set()

    # The context.

    def _load_context(self, index: int) -> None:
        self.out.load("context")
        self.out.constant(index)
        self.out.get_item()

    def load_held(self, value: object, getter: Held) -> None:
        held = self.context.held
        index = held.setdefault(id(value), (len(self.context.units) + len(held), getter))[0]
        if self.is_root:
            self._preloaded.add(index)
            self.out.load(f"held{index}")
        else:
            self._load_context(index)

    def load_from_run(self, name: str) -> None:
        self._load_context(0)
        self.out.get_attribute(name)

    def _by_meaning(self, node: ValueNode) -> None:
        out, meaning = self.out, self.schedule.meanings[node]
        is_late = mentions(meaning.check)["r"]
        if meaning.check and not is_late:
            self.jump_if(False, parsed(meaning.check), self._exit_for(node, self._in_loop))
        match parsed(meaning.value) if meaning.value and not meaning.is_alias else None:
            case ast.Assign([ast.Subscript(owner, index)], value):
                self.items([value, owner, index])
                out.simple("STORE_SUBSCR")
            case ast.Assign([ast.Attribute(owner, name)], value):
                self.items([value, owner])
                out.set_attribute(self.attribute_name(name))
            case ast.Assign([ast.Name("deferred")], value):
                self.expression(value)
                out.store(self.variable(self.schedule.deferred_in[node]))
            case ast.expr() as tree:
                self.expression(tree)
                out.store(self.variable(node))
        if is_late:
            self.jump_if(False, parsed(meaning.check), self._exit_for(node, self._in_loop))

    # Deferred writes.

    def _take(self, deferral: Deferral | None, in_loop: bool = False) -> None:
        """Load the places into their variables. Until they are restored, nobody else may run."""
        before = self._deferral, self._in_loop
        self._deferral, self._in_loop = None, in_loop
        for self.node in deferral.takes if deferral else ():
            self.out.protect(self._later(self._raised, self.node, None))
            self._by_meaning(self.node)
            self.out.protect(None)
        self._deferral, self._in_loop = before

    def _restore(self, deferral: Deferral | None) -> None:
        for self.node in deferral.restores if deferral else ():
            self._by_meaning(self.node)

    # Exits.

    def _later(self, write: Callable[..., None], *args: object) -> Label:
        """Give the label of a stub, which `write` will place."""
        label = Label()
        self._stubs.append(functools.partial(write, label, *args))
        return label

    def _protect(self, checkpoint: ValueNode | None) -> None:
        if checkpoint is None or checkpoint not in self.schedule.checkpoints:
            return self.out.protect(None)
        key = checkpoint, self._deferral is None
        if key not in self._handlers:
            self._handlers[key] = self._later(
                self._raised, self.context.exits.failure_after(checkpoint), self._deferral
            )
        self.out.protect(self._handlers[key])

    def _exit_for(self, source: ValueNode, in_loop: bool = False) -> Label:
        return self._later(self._failed, source, in_loop, self._deferral)

    def _leave(self, source: ValueNode | Leave) -> None:
        out, culprit = self.out, culprit_of(source)
        out.constant(add_exit(self.context.exits, source))
        out.constant(NULL) if culprit is None or needs_box(culprit) else self.push(culprit)
        self._jump_to_record(source)

    def _jump_to_record(self, source: ValueNode | Leave) -> None:
        assert source.checkpoint is not None
        self.out.jump(self._records.setdefault(source.checkpoint, Label()))

    def _failed(self, label: Label, source: ValueNode, in_loop: bool, deferral: Deferral | None) -> None:
        self.out.place(label)
        self._restore(deferral)
        if in_loop:
            self.out.end_loop()
        self._leave(source)

    def _raised(self, label: Label, source: ValueNode, deferral: Deferral | None) -> None:
        self.out.place(label)
        self._restore(deferral)
        self._keep_error(source)

    def _keep_error(self, source: ValueNode) -> None:
        """Leave with the exception that is on the stack."""
        self._load_context(0)
        self.out.set_attribute("error")
        self._leave(source)

    def _callee_left(self, label: Label, call: ValueNode) -> None:
        out, ours = self.out, Label()
        out.place(label)
        out.simple("COPY", 1)
        self._load_context(0)
        out.simple("IS_OP", 0)
        out.jump_if(True, ours)
        out.simple("RERAISE", 0)  # there was no memory for its frame
        out.place(ours)
        out.simple("POP_TOP")
        self._leave(call)

    def _write_records(self) -> None:
        out, done = self.out, Label()
        for checkpoint, label in self._records.items():
            out.place(label)
            delivered = self.context.exits.delivered(checkpoint)
            for node in delivered:
                self.push(node)
            out.simple("BUILD_TUPLE", 2 + len(delivered))
            out.jump(done)
        if self._records:
            out.place(done)
            self._hand_over()

    def _add_record(self) -> None:
        """Add the record that is on the stack to the run, and leave the run there."""
        self.load_from_run("records")
        self.out.simple("SWAP", 2)
        self.out.simple("LIST_APPEND", 1)
        self.out.simple("POP_TOP")
        self._load_context(0)

    def _hand_over(self) -> None:
        self._add_record()
        self.out.simple("RETURN_VALUE") if self.is_root else self.out.simple("RERAISE", 0)

    # Polls.

    def _poll(self, node: ValueNode) -> None:
        out, onward = self.out, Label()
        if node.attr == "call":
            out.load("depth")
            out.constant(0)
            out.compare(">")
            out.jump_if(False, self._exit_for(node))
        out.constant(self.context.fuel)
        out.next_or_jump(None, self._later(self._refuel, node, onward, self._deferral))
        out.place(onward)

    def _refuel(self, label: Label, poll: ValueNode, onward: Label, deferral: Deferral | None) -> None:
        """Go on in place if all that the code relies on is still true. Leaving would make virtual objects real."""
        out, failed = self.out, self._exit_for(poll)
        out.place_exhausted(label)
        self._restore(deferral)
        self._protect(poll.checkpoint)
        self._load_context(0)
        out.get_method("may_go_on")
        out.call(0)
        out.jump_if(False, failed)
        for fact in self.schedule.facts[poll]:
            self._check_again(fact, failed)
        if not self.is_root:
            out.warm_up()
        self._take(deferral)
        out.protect(None)
        out.jump(onward)

    def _check_again(self, fact: ValueNode, failed: Label) -> None:
        self.node, meaning = fact, self.schedule.meanings[fact]
        if fact.op is ops.GUARD_UNSHADOWED:
            self._require_method(fact)
        elif fact.op is ALL_INERT:
            self._load_context(0)
            self.out.get_method("are_inert")
            self.items([parsed("r"), parsed("args")])
            self.out.call(2)
            self.out.store(self.variable(fact))
        elif meaning.check and not mentions(meaning.check)["r"]:
            self.jump_if(False, parsed(meaning.check), failed)
        else:
            with self.calling(is_unchanged, 2):
                self.push(fact)
                self.value_of(fact)
            self.out.jump_if(False, failed)

    def _require_method(self, guard: ValueNode) -> None:
        self.push(guard.args[0])
        self.out.require_method(guard.attr.name)
