"""Rewrites of a graph that pay only in bytecode. Doing them again changes nothing."""

import importlib

from pijit.codegen.bytecode import rows
from pijit.codegen.bytecode.counters import derive_counters
from pijit.codegen.bytecode.lists import trust_private_lists
from pijit.codegen.support import line_cutter, lowest_quiet_result
from pijit.cpython import memory
from pijit.cpython.memory import MISSING
from pijit.graph import kinds, ops
from pijit.graph.flow import Flow, Loop
from pijit.graph.kinds import ANY, FLOAT
from pijit.graph.nodes import Block, Graph, ValueNode
from pijit.graph.ops import Op
from pijit.passes.cleanup import remove_unused

# None of these can fail.
_PREPARE = Op("prepare", ANY, "k(*args)", pinned=True)
_CUT_LINE = Op("buffer.line", ANY, "a(b)", pinned=True)
ALL_INERT = Op("inert.all", ANY, "False", reads=ops.Heap.ALL)  # until a poll has looked at its operands

# Its operands are a result, the lower bound, and then the result and operands of each step; `k` names the steps.
_ALL_QUIET = Op("scalar.all_quiet", ANY, "a", check="b < a < 1e300 or are_quiet(k, args)", exits=True)
_SPREADING = ("add", "sub", "mul")  # an operand that is not finite makes the result so too


def rewrite(graph: Graph, is_root: bool) -> None:
    if any(node.op.is_kernel for node in graph.nodes()):
        importlib.import_module("pijit.codegen.bytecode.adapting.arrays").write_kernels(graph)  # it needs NumPy
    flow = Flow(graph)
    _read_along_lines(flow)
    if is_root:
        _check_results_once(graph)
    trust_private_lists(graph)
    remove_unused(graph)
    loops = flow.loops()
    for loop in loops:
        derive_counters(loop)
    if is_root:
        for loop in loops:
            if not any(loop.header in outer.blocks[1:] for outer in loops):
                _test_inputs_at_polls(loop)


def _test_inputs_at_polls(loop: Loop) -> None:
    """Test a loop's inputs at polls, in the place of what it drops. It makes nothing with a finaliser itself."""
    nodes = [node for block in loop.blocks for node in block.nodes]
    guards = [node for node in nodes if node.op is rows.GUARD_INERT and not node.attr and len(node.args) == 1]
    if not guards or any(map(_reaches_further, nodes)):
        return
    inside = {*nodes, *(param for block in loop.blocks for param in block.params)}
    used = [arg for node in nodes if node.op is not ops.CHECKPOINT for arg in node.args]
    used += [arg for block in (loop.preheader, *loop.blocks) for arg in block.end_operands]
    inputs = [node for node in dict.fromkeys(used) if not (node in inside or node.is_const or kinds.is_leaf(node.kind))]
    flag = ValueNode(ALL_INERT, tuple(inputs))
    flag.hoisted = True
    loop.preheader.nodes.append(flag)
    for guard in guards:
        guard.args += (flag,)


def _reaches_further(node: ValueNode) -> bool:
    """Whether it may get at objects through a namespace or a class, or through a constant such as a function."""
    if node.op is ops.CALL_UNIT or (node.op.reads | node.op.writes) == ops.Heap.GLOBAL:
        return True
    if node.op in (ops.FIELD_GET, ops.FIELD_FIND) and node.attr.inline:
        return any(memory.lookup(member.cls, node.attr.name) is not MISSING for member in node.args[0].kind.members)
    constants = [arg for arg in node.args if arg.is_const and not kinds.is_leaf(arg.kind)]
    return bool(constants) and node.op not in (ops.GUARD_UNSHADOWED, ops.IS)


def _read_along_lines(flow: Flow) -> None:
    """Let a loop along one axis of a matrix index a view of that line, which needs no tuple."""
    loops = flow.loops()
    inside = {loop.header: {n for block in loop.blocks for n in (*block.params, *block.nodes)} for loop in loops}
    made: dict[tuple[object, ...], ValueNode] = {}

    def made_in(block: Block, op: Op, attr: object, *args: ValueNode) -> ValueNode:
        if (block, *args) not in made:
            made[block, *args] = ValueNode(op, args, attr)
            block.nodes.append(made[block, *args])
        return made[block, *args]

    axes = [ValueNode(ops.CONST, (), axis) for axis in range(2)]
    for block in flow.order:
        around = [loop for loop in loops if block in loop.blocks]
        for node in block.nodes if around else ():
            if node.op not in (rows.ITEM_GET, rows.ITEM_SET) or node.args[1].op is not rows.INDEX_TUPLE:
                continue
            view, indexes = node.args[0], node.args[1].args
            fixed = [axis for axis, index in enumerate(indexes) if index not in inside[around[0].header]]
            if len(indexes) == 2 and fixed and view not in inside[around[-1].header]:
                cutter = made_in(around[-1].preheader, _PREPARE, line_cutter, view, axes[fixed[0]])
                line = made_in(around[0].preheader, _CUT_LINE, None, cutter, indexes[fixed[0]])
                node.args = line, indexes[1 - fixed[0]], *node.args[2:]


def _check_results_once(graph: Graph) -> None:
    """Test only a formula's result. If that is finite NumPy has nothing to report, unless asked about underflow."""
    lowest = ValueNode(_PREPARE, (), lowest_quiet_result, FLOAT)
    for block in graph.blocks:
        unspent: set[ValueNode] = set()  # checks since the last checkpoint
        for node in block.nodes:
            if node.op is ops.CHECKPOINT or node.op.writes:
                unspent.clear()
            if node.op is not ops.SCALAR_QUIET or node.attr not in _SPREADING:
                continue
            steps, operands = [node.attr], list(node.args)
            for earlier in unspent.intersection(node.args[1:]):
                unspent.remove(earlier)
                steps += earlier.attr
                operands += earlier.args[2:]
                earlier.op, earlier.args, earlier.attr = ops.RETYPE, earlier.args[:1], None
            node.op, node.args, node.attr = _ALL_QUIET, (node.args[0], lowest, *operands), tuple(steps)
            unspent.add(node)
    if any(lowest in node.args for node in graph.nodes()):
        graph.blocks[0].nodes.insert(1, lowest)
