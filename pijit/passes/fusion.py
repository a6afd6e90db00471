"""Joins array operations into kernels, each of which makes one pass over memory.

Between two checkpoints nothing can be seen to happen, and any exit goes back to the first. So the operations there
may be done in any order, and an intermediate array exists only if something other than a kernel needs it.
"""

from dataclasses import dataclass, field
from typing import Any

from pijit.arrays import failures
from pijit.arrays.originals import np
from pijit.arrays.steps import Axis, Basic, Input, Leaf, Map, Plan, Step, Term
from pijit.cpython.frames import NULL
from pijit.graph import array_ops, kinds, ops
from pijit.graph.array_ops import MAP, STORE
from pijit.graph.counts import Counts
from pijit.graph.nodes import Block, Graph, Leave, Return, ValueNode
from pijit.passes import NATIVE_PASSES, PASSES
from pijit.passes.chains import link_chains

_MOST_ARRAYS = 40  # that one kernel reads or makes
_MOST_MEMBERS = 100
_CHEAP = (np.add, np.subtract, np.multiply, np.negative, np.square, Basic.COPY, Basic.FILL)
_MOST_REPEATED = 3  # cheap operations that two kernels both do, rather than share an array


def fuse_arrays(graph: Graph) -> None:
    blocks = [block for block in graph.blocks if any(node.op.fuses for node in block.nodes)]
    for block in blocks:
        _forget_last_variables(block)
        _drop_checkpoints(graph, block)
    uses = Counts(arg for node in graph.nodes() for arg in node.args)
    uses.add(arg for block in graph.blocks for arg in block.end_operands)
    for block in blocks:
        stretches: list[list[ValueNode]] = [[]]
        for node in block.nodes:
            stretches += [[]] * (node.op is ops.CHECKPOINT)
            stretches[-1].append(node)
        block.nodes = [node for stretch in stretches for node in _Stretch(stretch, uses).fused()]


def _forget_last_variables(block: Block) -> None:
    """Nobody can read the variables of a frame that returns, so the arrays in them need not exist."""
    end = block.end
    if not isinstance(end, Return) or end.raises:
        return
    snapshot, checkpoint = end.checkpoint.attr, end.checkpoint
    unread = {index for index, node in end.left.items() if node.op is MAP and node is not end.value.base}
    gone = {end.left.pop(index) for index in unread}
    null = ValueNode(ops.CONST, (), NULL, kinds.UNBOUND)
    slots = tuple(null if index in unread else value for index, value in enumerate(snapshot.frames[0].slots))
    checkpoint.attr = snapshot.with_frames((snapshot.frames[0]._replace(slots=slots),))
    checkpoint.args = tuple(arg for arg in checkpoint.args if arg not in gone or arg in slots)


def _drop_checkpoints(graph: Graph, block: Block) -> None:
    """Drop the checkpoints that stand in the way of fusion.

    A checkpoint makes the arrays that it mentions exist. It is needless if it releases nothing of note, and either
    stands amid array operations with no effect before it, or has no exit before the next. The operands of one
    expression may be released after its last operation rather than its first, since it becomes one kernel.
    """
    before_step, unused = set(), set()
    step_follows = checkpoint_follows = False
    for node in reversed(block.nodes):
        step_follows = node.op.fuses or (step_follows and not node.op.writes)
        before_step.update([node] * step_follows)
        unused.update([node] * checkpoint_follows)
        is_quiet = not (node.op.exits or node.op.writes or node.op.reads)
        checkpoint_follows = not node.attr.waiting if node.op is ops.CHECKPOINT else checkpoint_follows and is_quiet
    dropped: dict[ValueNode | None, ValueNode] = {}
    kept: ValueNode | None = None
    held: set[ValueNode] = set()
    works: list[ValueNode] = []
    pending = has_effect = False
    for position, node in enumerate(block.nodes):
        if node.op is not ops.CHECKPOINT:
            works += [node] * _may_allocate(node)
            kept, pending, has_effect = (
                kept or node.checkpoint,
                pending or (node.op.fuses and node.op.fresh),
                has_effect or node.op.writes > 0,
            )
            held.update([node] * (node.op.fresh and not node.op.on_arrays))
            continue
        is_needless = pending and (node in unused or (node in before_step and not has_effect))
        released = {*filter(_is_noted, (held | set(kept.args)) - set(node.args))} if kept and is_needless else set()
        if kept and is_needless and (not released or _is_amid_expression(works, released, block.nodes[position:])):
            dropped[node] = kept
        else:
            kept, held, works, pending, has_effect = node, set(), [], False, False
    block.nodes = [node for node in block.nodes if node not in dropped]
    for other in graph.blocks if dropped else ():
        for user in (*other.nodes, *[other.end] * isinstance(other.end, Leave | Return)):
            user.checkpoint = dropped.get(user.checkpoint, user.checkpoint)  # type: ignore[union-attr]


def _may_allocate(node: ValueNode) -> bool:
    return bool(node.op.fresh or node.op.others_run or node.op.writes)


def _is_amid_expression(works: list[ValueNode], released: set[ValueNode], rest: list[ValueNode]) -> bool:
    """Say whether the next operation joins these in a kernel whose one result is no larger than one of theirs.

    `rest` starts with the checkpoint, and `released` has what that would let go of.
    """
    index = next((index for index, node in enumerate(rest) if _may_allocate(node)), -1)
    after = next((node for node in rest[index:][1:] if node.op is ops.CHECKPOINT or _may_allocate(node)), None)
    if after is None or after.op is not ops.CHECKPOINT or any(work.op is not MAP for work in works):
        return False
    step, operands = rest[index], {arg.base for work in works for arg in work.args if arg.kind.test == "ndarray"}
    if not step.op.fuses or step.op is STORE or not released <= operands or not set(works).isdisjoint(after.args):
        return False
    alive = {work for work in works if work in rest[0].args}
    read = {arg for arg, given in zip(step.args, step.attr.inputs) if given.spans(step.attr.rank)}
    is_small = step.op is not MAP or any(work.attr.dtype.itemsize >= step.attr.dtype.itemsize for work in works)
    return bool(alive) and alive <= read and is_small


def _is_noted(node: ValueNode) -> bool:
    """Whether it matters when the value is released. For an array it does, since its memory may be needed next.

    The size of a native draw has a fixed limit.
    """
    return node.kind.holds_object and not kinds.is_leaf(node.kind) and node.op is not array_ops.DRAW_ARRAY


def _without_repeats(nodes: list[ValueNode], uses: Counts[ValueNode]) -> list[ValueNode]:
    """Leave out each operation that was done before, if its result is only read by other operations."""
    read = Counts(arg for node in nodes if node.op.fuses for arg in node.args[: len(_read_inputs(node))])
    first: dict[Any, ValueNode] = {}
    same: dict[ValueNode, ValueNode] = {}
    for node in nodes:
        if node.op.fuses:
            node.args = tuple(same.get(arg, arg) for arg in node.args)
            earlier = first.setdefault((node.attr, node.args), node)
            if earlier is not node and node.op is not STORE and uses[earlier] and uses[node] == read[node]:
                same[node] = earlier
                uses[earlier] += uses[node]
                uses.add(node.args, -1)
    return [node for node in nodes if node not in same]


def _read_inputs(node: ValueNode) -> tuple[Input, ...]:
    step: Step = node.attr
    return step.inputs[:-1] if node.op is STORE else step.inputs


@dataclass(eq=False)
class _Group:
    """The operations of one kernel. It stands where its last root stood."""

    roots: list[ValueNode] = field(default_factory=list)
    members: set[ValueNode] = field(default_factory=set)


class _Stretch:
    def __init__(self, nodes: list[ValueNode], uses: Counts[ValueNode]) -> None:
        self.nodes = nodes = _without_repeats(nodes, uses)
        self.position = {node: index for index, node in enumerate(nodes)}
        self.steps = [node for node in nodes if node.op.fuses]
        self.producers = {node: self._fusable_operands(node) for node in self.steps}
        fused = Counts(arg for args in self.producers.values() for arg in args.values())
        self.built = {node for node in self.steps if uses[node] > fused[node]}
        self.roots = {node for node in self.steps if node in self.built or not uses[node]}
        readers = [node.args[: len(_read_inputs(node))] for node in self.steps]
        read = Counts(arg for args in readers + [node.args for node in nodes if node.op.keeps_no_array] for arg in args)
        # Only operations of this stretch read these.
        self.local = {node for node in read if read[node] == uses[node] and (node.base is node or uses[node.base] == 1)}

    def _fusable_operands(self, node: ValueNode) -> dict[int, ValueNode]:
        return {
            index: arg
            for index, (arg, given) in enumerate(zip(node.args, _read_inputs(node)))
            if arg.op is MAP and arg in self.position and given.spans(node.attr.rank)
        }

    def _cone(self, root: ValueNode) -> set[ValueNode]:
        """The root, and what it needs that is no kernel's result."""
        found, pending = {root}, [root]
        while pending:
            fresh = set(self.producers[pending.pop()].values()) - self.roots - found
            found |= fresh
            pending += fresh
        return found

    def _fits(self, members: set[ValueNode]) -> bool:
        read = {
            (arg, given.axes)
            for node in members
            for arg, given in zip(node.args, node.attr.inputs)
            if given.axes is not None and arg not in members
        }
        return len(members) <= _MOST_MEMBERS and len(read) + len(members & self.roots) <= _MOST_ARRAYS

    def _keep(self, node: ValueNode) -> None:
        self.built.add(node)
        self.roots.add(node)

    def _may_join(self, group: _Group, root: ValueNode, cone: set[ValueNode]) -> bool:
        """Say whether a root and its cone may join the group's kernel.

        The kernel must wait for the root, so nothing before that may need its results but as an element.
        """
        if group.roots[-1].op is not MAP or not self._fits(group.members | cone):
            return False
        if root.op is STORE and not self._may_store(root, group.members | cone):
            return False
        if not cone & group.members and not any(set(self.producers[node].values()) & group.members for node in cone):
            return False
        results, together = set(group.roots), group.members | cone
        for node in self.nodes[: self.position[root] + 1]:
            as_elements = self.producers.get(node, {}) if node in together or node not in self.roots else {}
            if any(arg in results and index not in as_elements for index, arg in enumerate(node.args)):
                return False
        earlier = (other for other in self.roots - together if self.position[other] < self.position[root])
        return not any(results & set(node.args) for other in earlier for node in self._cone(other))

    def _groups(self) -> list[_Group]:
        groups: list[_Group] = []
        for root in self.steps:
            if root in self.roots:
                cone = self._cone(root)
                group = next((group for group in reversed(groups) if self._may_join(group, root, cone)), None)
                if group is None:
                    groups.append(group := _Group())
                group.roots.append(root)
                group.members |= cone
        return groups

    def _partition(self) -> list[_Group]:
        for node in self.steps:
            for operand in self.producers[node].values():
                if not self._fits(self._cone(node)):
                    self._keep(operand)
        while True:
            groups = self._groups()
            counts = Counts(node for group in groups for node in group.members)
            costly = [node for node in self.steps if counts[node] > 1 and not self._is_cheap(node)]
            unfit = costly[-1:] or [operand for node in self.steps for operand in self._unfit_operands(node)]
            if not unfit:
                return groups
            self._keep(unfit[0])

    def _may_store(self, store: ValueNode, members: set[ValueNode]) -> bool:
        """Say whether the kernel of these members may also do the store.

        A kernel that may fail keeps a copy of its target. That must take the place of a temporary of NumPy's.
        """
        step, maps = store.attr, [node for node in members if node.op is MAP]
        is_quiet = all(failures.is_quiet(node.attr.function, node.attr.inputs) for node in maps)
        if is_quiet and failures.is_quiet(Basic.COPY, step.inputs):
            return True
        others = [node for node in maps if node in self.built or not (step.is_out and node is store.args[0])]
        spared = [node.attr.dtype.itemsize for node in others if node not in self.built]
        return not others or (not step.is_masked and max(spared, default=0) >= step.dtype.itemsize)

    def _unfit_operands(self, node: ValueNode) -> list[ValueNode]:
        """The temporaries that have to be built, as NumPy builds them, so that a store has a kernel to itself."""
        if node.op is not STORE or self._may_store(node, self._cone(node)):
            return []
        reader = node.args[0] if node.attr.is_out else node
        return [operand for operand in self.producers[reader].values() if operand not in self.roots]

    def _is_cheap(self, node: ValueNode) -> bool:
        cone = self._cone(node)
        return len(cone) <= _MOST_REPEATED and all(member.attr.function in _CHEAP for member in cone)

    def fused(self) -> list[ValueNode]:
        groups = self._partition()
        kernels = {
            group.roots[-1]: _kernel(sorted(group.members, key=self.position.__getitem__), self.built)
            for group in groups
        }
        replaced = {last: [kernel, *_outputs(kernel, results)] for last, (kernel, results) in kernels.items()}
        steps = set(self.steps)
        nodes = [new for node in self.nodes for new in (replaced.get(node, []) if node in steps else [node])]
        _reuse_temporaries(nodes, self.local)
        return nodes


def _is_new_array(node: ValueNode) -> bool:
    if node.op is ops.GUARD_KIND and node.args[0].op is array_ops.CALL:
        return node.kind.test == "ndarray" and not node.args[0].attr.may_view
    return node.op is array_ops.GATHER or (node.op.is_output and node.op.fresh)


def _reuse_temporaries(nodes: list[ValueNode], local: set[ValueNode]) -> None:
    """Let kernels put their results in temporaries.

    No exit of a stretch needs an array that was made in it. So a kernel may spoil one, and the last to read one of the
    `local` ones may put its result there.
    """
    made = {node for node in nodes if _is_new_array(node) and node.base in nodes}
    last_user = {arg: node for node in nodes for arg in node.args}
    for node in nodes:
        if not isinstance(node.attr, Plan) or not node.attr.rank:  # a scalar needs no array
            continue
        plan: Plan = node.attr
        if node.op is array_ops.KERNEL_STORE:
            target = node.args[len(plan.leaves)]
            plan.is_disposable = (target.args[0] if target.op is array_ops.WINDOW else target) in made
        for index, (arg, leaf) in enumerate(zip(node.args, plan.leaves)):
            if arg in made and arg in local and last_user[arg] is node and node.args.count(arg) == 1:
                free = [n for n in plan.outputs if plan.terms[n].dtype == leaf.dtype and n not in plan.spares]
                plan.spares.update(dict.fromkeys(free[: leaf.axes == (Axis.SAME,) * plan.rank], index))


def _kernel(members: list[ValueNode], built: set[ValueNode]) -> tuple[ValueNode, list[ValueNode]]:
    """The node that does the work of the members, and those of them that it gives."""
    last = members[-1]
    step = last.attr
    leaves: dict[tuple[ValueNode, Leaf], int] = {}
    terms: dict[Any, int] = {}
    numbers: dict[ValueNode, int] = {}

    def term_of(arg: ValueNode, given: Input) -> int:
        if arg in numbers:
            return numbers[arg]
        leaf = leaves.setdefault((arg, Leaf(given.dtype, given.axes, arg.op is array_ops.WINDOW)), len(leaves))
        return terms.setdefault((Term(Basic.LEAF, (leaf,), (), given.dtype), None), len(terms))

    for node in members:
        if isinstance(node.attr, Map):
            args = tuple(map(term_of, node.args, node.attr.inputs))
            term = Term(node.attr.function, args, tuple(given.wanted for given in node.attr.inputs), node.attr.dtype)
            numbers[node] = terms.setdefault((term, node if node in built else None), len(terms))
    results = [node for node in members if node in built]
    end = None if last.op is MAP else step
    final = numbers[last] if end is None else term_of(last.args[0], step.inputs[0])
    mask = term_of(last.args[1], step.inputs[1]) if last.op is STORE and step.is_masked else None
    outputs = [numbers[node] for node in results if node.op is MAP]
    plan = Plan(step.setting, step.rank, [leaf for _, leaf in leaves], [term for term, _ in terms], outputs, end, final)
    plan.mask, plan.row = mask, max(node.attr.row for node in members)
    target = [last.args[len(step.inputs) - 1]] if last.op is STORE else []
    operands = (*(arg for arg, _ in leaves), *target, *last.args[len(step.inputs) :])
    kernel = ValueNode(array_ops.KERNEL_STORE if target else array_ops.KERNEL, operands, plan, kinds.ADDRESS)
    kernel.checkpoint, kernel.place, kernel.effect = last.checkpoint, last.place, last.effect
    return kernel, results + [last] * (last.op is array_ops.REDUCE and last not in built)


def _outputs(kernel: ValueNode, results: list[ValueNode]) -> list[ValueNode]:
    """Turn the results into outputs of the kernel. The nodes stay, so that their users need not change."""
    for index, node in enumerate(results):
        is_scalar = node.kind.unboxed
        node.op, node.attr = (array_ops.RESULT, (index, node.attr.dtype)) if is_scalar else (array_ops.OUTPUT, index)
        node.args, node.checkpoint = (kernel,), kernel.checkpoint if is_scalar else None
    return results


PASSES.append(fuse_arrays)
NATIVE_PASSES.insert(0, link_chains)
