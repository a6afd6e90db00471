"""Walks a graph in order, and lets a rewrite change, remove or precede each node."""

from collections.abc import Callable, Iterator
from typing import Any

from pijit.codegen.bytecode import rows
from pijit.cpython.originals import functools
from pijit.graph import kinds, ops
from pijit.graph.attributes import GlobalName
from pijit.graph.flow import Flow
from pijit.graph.kinds import ANY, Kind
from pijit.graph.nodes import Block, Branch, EffectKind, Graph, Jump, SideEffect, ValueNode
from pijit.graph.ops import Op

Rewrite = Callable[["Rewriter", ValueNode], None]
_Key = tuple[object, ...]
_Loads = dict[_Key, tuple[ValueNode, int, str | None]]  # the value, what the load reads, and its location

_LITERAL = (kinds.INT, kinds.NONE, kinds.exact(slice))
REWRITES: dict[Op, Rewrite] = {}


class Refused(Exception):
    """Bytecode has no good form for the node. If that is part of a stand-in, all of the call is left to CPython."""

    def __init__(self, subject: str = "", keeps_stand_in: bool = False) -> None:
        self.subject = subject  # for reports; by default the operation's name
        self.keeps_stand_in = keeps_stand_in  # what it has done so far is worth compiling


def rewrites(*operations: Op) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        REWRITES.update(dict.fromkeys(operations, rewrite))
        return rewrite

    return register


def const(value: object) -> ValueNode:
    return ValueNode(ops.CONST, (), value, kinds.kind_of(value))


def _key(op: Op, attr: object, args: tuple[ValueNode, ...]) -> _Key:
    return op, attr, *(repr(arg.attr) if arg.is_const and arg.kind in _LITERAL else arg.base for arg in args)


class Rewriter:
    def __init__(self, graph: Graph, absent_fields: set[str], globals_: list[GlobalName]) -> None:
        self.globals = globals_  # those about which the program assumes anything
        self.absent_fields = absent_fields  # the names that the program takes some instance to lack
        self.graph, self._flow = graph, Flow(graph)
        self.block = graph.blocks[0]
        self.checkpoint: ValueNode | None = None  # None from a write to the next checkpoint
        self.removed: set[ValueNode] = set()
        self.homes: dict[ValueNode, Block] = {}
        self.notes: dict[ValueNode, Any] = {}  # what one rewrite leaves for those of a node's users
        self._node = self.block.nodes[0]
        self._nodes: list[ValueNode] = []
        self._loads: _Loads = {}
        self._computed: dict[_Key, ValueNode] = {}
        self._views: dict[ValueNode, list[ValueNode]] = {}
        self._is_abandoned = False

    def walk(self) -> Iterator[ValueNode]:
        """Yield each node that can still be reached. It joins its block once the caller has dealt with it."""
        arrivals: dict[Block, list[tuple[ValueNode | None, _Loads]]] = {self.block: [(None, {})]}
        for block in self._flow.order:
            if block not in arrivals:
                continue
            self._start(block, arrivals[block])
            for self._node in block.nodes:
                yield self._node
                if self._is_abandoned:
                    break
                self._append(self._node)
            else:
                block.nodes = self._nodes
                self._fold_branch()
                for after in block.successors:
                    arrivals.setdefault(after, []).append((self.checkpoint, self._loads))
        self.graph.blocks = [block for block in self._flow.order if block in arrivals]
        for block in self.graph.blocks:
            block.nodes = [node for node in block.nodes if node not in self.removed]

    def _start(self, block: Block, arrivals: list[tuple[ValueNode | None, _Loads]]) -> None:
        flow, (checkpoint, loads) = self._flow, arrivals[0]
        repeats = any(flow.index[before] >= flow.index[block] for before in flow.predecessors[block])
        common = {key: row for key, row in loads.items() if all(other.get(key) is row for _, other in arrivals)}
        self.block, self._nodes, self._is_abandoned = block, [], False
        self.checkpoint, self._loads = checkpoint, {} if repeats else common

    def _fold_branch(self) -> None:
        end = self.block.end
        if isinstance(end, Branch) and type(answer := self.notes.get(end.condition)) is bool:
            self.block.end = Jump(end.yes if answer else end.no)

    def _append(self, node: ValueNode) -> None:
        self._nodes.append(node)
        self.homes[node] = self.block
        if node.op is ops.CHECKPOINT:
            self.checkpoint = node
        elif node.op.narrows:
            self._views.setdefault(node.args[0].base, []).append(node)
        if node.op.others_run:
            self._loads = {}
        if node.effect:
            self._loads = {key: row for key, row in self._loads.items() if not node.effect.changes(*row[1:])}
            self.checkpoint = None
            if node in self.notes:
                self.note_load(self.notes[node], node.args[-1])
        elif node.op.reads and node.op.result and not node.op.fresh and node not in self.removed:
            self.note_load(node, node)

    def note_load(self, load: ValueNode, value: ValueNode) -> None:
        self._loads[_key(load.op, load.attr, load.args)] = value, load.op.reads, load.location

    @functools.cached_property
    def _users(self) -> dict[ValueNode, set[Op | None]]:
        """Find the operations that use each value. None stands for the end of a block."""
        found: dict[ValueNode, set[Op | None]] = {}
        for block in self.graph.blocks:
            for op, args in (*((node.op, node.args) for node in block.nodes), (None, block.end_operands)):
                for arg in args:
                    found.setdefault(arg, set()).add(op)
        return found

    def is_used_only_by(self, node: ValueNode, users: tuple[Op, ...]) -> bool:
        return self._users.get(node, set()).issubset(users)

    def abandon_block(self) -> None:
        self._is_abandoned = True

    def _reaches_here(self, node: ValueNode) -> bool:
        return self._flow.dominates(self.homes[node], self.block)

    def view(self, node: ValueNode) -> ValueNode:
        """Give the narrowest node known for the value."""
        found = next(filter(self._reaches_here, reversed(self._views.get(node.base, []))), node)
        return self.view(found.args[0]) if found.op is rows.ALIAS else found

    def _place(self, node: ValueNode) -> None:
        if node.op.exits and self.checkpoint is None:
            raise Refused
        node.checkpoint, node.place = self.checkpoint if node.op.exits else None, self._node.place

    def add(self, op: Op, *args: ValueNode, attr: object = None, kind: Kind | None = None) -> ValueNode:
        """Add a node before the present one, unless an earlier one gives the same."""
        is_shared = not (op.fresh or op.writes)
        key = _key(op, attr, args) if is_shared else ()
        if key in self._loads:
            return self._loads[key][0]
        if key in self._computed and self._reaches_here(self._computed[key]):
            return self._computed[key]
        node = ValueNode(op, args, attr, kind or op.result or ANY)
        self._place(node)
        self._append(node)
        if is_shared and not op.reads:
            self._computed[key] = node
        return node

    def known(self, load: ValueNode) -> ValueNode | None:
        """Give the value that the load would give, if that is known without it."""
        return self._loads.get(_key(load.op, load.attr, load.args), (None,))[0]

    def become(self, op: Op, *args: ValueNode, attr: object = None) -> None:
        """Change the present node, which keeps its kind and its users."""
        node = self._node
        node.op, node.args, node.attr = op, args, attr
        self._place(node)
        effect = node.effect.kind if node.effect else EffectKind.DEFAULT
        node.effect = SideEffect(effect, op.writes, node.location) if op.writes else None

    def decide(self, answer: bool) -> None:
        """Turn the present node, a condition, into a constant."""
        self.become(ops.RETYPE, const(answer))
        self.notes[self._node] = answer
