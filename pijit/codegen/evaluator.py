"""Runs a graph node by node, by the meanings in the operation table. For debugging: it needs no back end."""

from collections.abc import Sequence
from types import CodeType
from typing import Any

from pijit.codegen.exits import Exits
from pijit.codegen.python_region import Body, Run, add_exit, culprit_of, needs_box
from pijit.codegen.support import NAMES
from pijit.cpython.frames import NULL
from pijit.cpython.fuel import Fuel
from pijit.cpython.originals import functools
from pijit.graph import ops
from pijit.graph.nodes import Branch, Graph, Jump, Leave, Program, Return, ValueNode
from pijit.graph.scope import Scope

_NODE_BYTES = 100
_FRAMES_PER_CALL = 2  # of the evaluator itself


@functools.cache
def _compiled(source: str) -> CodeType:
    return compile(source, "<meaning>", "exec" if " = " in source else "eval")


class Activation:
    """One call of one unit."""

    def __init__(self, run: Run, depth: int, values: dict[ValueNode, Any]) -> None:
        self.run, self.depth, self.values = run, depth, values

    def get(self, node: ValueNode, boxed: bool = False) -> Any:
        value = self.values[node] if not node.is_const else node.attr() if type(node.attr) is Scope else node.attr
        return node.kind.cls(value) if boxed else value

    def passed(self, args: Sequence[ValueNode], params: list[ValueNode]) -> dict[ValueNode, Any]:
        return {param: self.get(arg, needs_box(arg, param)) for arg, param in zip(args, params, strict=True)}

    def passes(self, node: ValueNode) -> bool:
        """Compute the node; False if the region has to exit."""
        if node.op is ops.POLL:
            if next(self.run.region.fuel.iterator, False):
                return self.depth > 0 or node.attr != "call"
            self.run.region.fuel.refill()
            return False
        args = [self.get(arg, needs_box(arg, node)) for arg in node.args]
        names = {**NAMES, **dict(zip("abcd", args, strict=False)), "args": args, "k": node.attr}
        names["frame"] = self.run.frame
        if (node.op.reads | node.op.writes) == ops.Heap.GLOBAL:
            names["namespace"] = node.attr.namespace()
        meaning, check = node.op.meaning, node.op.check
        if node.op is ops.GUARD_KIND and not eval(_compiled(check), names):
            return False
        if meaning:
            source = meaning.replace("a.k", f"a.{getattr(node.attr, 'name', '')}")
            self.values[node] = names["r"] = eval(_compiled(source), names)
        return not check or bool(eval(_compiled(check), names))


class _Evaluator:
    def __init__(self, program: Program, exits: Exits) -> None:
        self.root, self.exits = program.units[0], exits
        sources: list[Any] = [node for unit in program.units for node in unit.nodes() if node.op.exits]
        sources += [block.end for unit in program.units for block in unit.blocks if isinstance(block.end, Leave)]
        self.numbers = {source: add_exit(exits, source) for source in sources}

    def enter(self, context: list[Any], depth: int, parameters: list[Any]) -> Any:
        return self._walk(
            self.root, Activation(context[0], depth, dict(zip(self.root.params, parameters, strict=True)))
        )

    def _leave(self, call: Activation, source: Any) -> Run:
        culprit = culprit_of(source)
        witness = NULL if culprit is None else call.get(culprit, needs_box(culprit))
        call.run.records.append(
            (self.numbers[source], witness, *map(call.get, self.exits.delivered(source.checkpoint)))
        )
        return call.run

    def _passes(self, call: Activation, node: Any) -> bool:
        if node.op is ops.CALL_UNIT:
            callee, depth = node.attr.graph, call.depth - max(_FRAMES_PER_CALL, len(node.checkpoint.attr.frames))
            call.values[node] = self._walk(callee, Activation(call.run, depth, call.passed(node.args, callee.params)))
            return call.values[node] is not call.run
        try:
            return node.op is ops.CHECKPOINT or call.passes(node)
        except Exception as error:
            if not node.op.exits:
                raise
            call.run.error = error.with_traceback(None)
            return False

    def _walk(self, graph: Graph, call: Activation) -> Any:
        block = graph.blocks[0]
        while True:
            for node in block.nodes:
                if not self._passes(call, node):
                    return self._leave(call, node)
            match block.end:
                case Jump(block, args):
                    call.values.update(call.passed(args, block.params))
                case Branch(condition, yes, no):
                    block = yes if call.get(condition) else no
                case Return(value):
                    return call.get(value, needs_box(value))
                case Leave() as end:
                    return self._leave(call, end)


def evaluator(program: Program, exits: Exits, fuel: Fuel) -> Body:
    return Body(
        _Evaluator(program, exits).enter,
        [],
        [],
        str,
        _NODE_BYTES * sum(len(block.nodes) for unit in program.units for block in unit.blocks),
    )
