"""Keeps in a register the number that a loop writes to one field, global, cell or item, pass after pass.

The first write is made, so it meets all that could go wrong: a watcher, an old value with a finaliser, a missing item.
From then on the place is *pending*: a write only replaces the number, and a load gives it. An exit restores what is
pending. So do the loop's ends, and each *barrier*: a node that might look at the place, move it or let others run. The
write after a barrier is a first one again.

A loop without barriers that adds to a place *primes* it instead: before the loop, it loads the number and makes sure
that no write can go wrong. Its passes are then the same as with a local variable.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from pijit.graph import kinds, ops
from pijit.graph.deferred_ops import (
    ACCESSES,
    GUARD_APART,
    PRIME,
    RESTORE,
    RESTORE_SURELY,
    SORT_OF,
    TWINS,
    may_coincide,
    place_of,
)
from pijit.graph.flow import Flow, Loop
from pijit.graph.kinds import ADDRESS, ANY, BOOL, FLOAT, INT, NUMBER, UNBOUND, Kind
from pijit.graph.nodes import HOISTED, Block, DeferredWrite, EffectKind, Graph, Jump, Leave, SideEffect, ValueNode
from pijit.graph.ops import Heap
from pijit.passes.hoisting import last_checkpoint

# Each exit of the loop gets code for each place, which takes time to compile. A long pass would not notice the gain.
_MOST_NODES, _MOST_PLACES = 400, 8
_GUARDS_PER_ACCESS = 3  # about as much as a deferred load or store saves

_NUMBER_STORES = {row.store_number for row in ACCESSES.values()}
_TAKE_MIXED = (ops.CHECKPOINT, ops.GUARD_KIND, ops.TEST_KIND, ops.ASSUME_KIND, ops.NUMBER_OF, ops.IS_BOUND)
_NOT_PENDING = ValueNode(ops.CONST, (), 0, ADDRESS)
_ZEROS = {INT: ValueNode(ops.CONST, (), 0, INT), FLOAT: ValueNode(ops.CONST, (), 0.0, FLOAT)}
_ZEROS[NUMBER] = _ZEROS[INT]


@dataclass(eq=False)
class _Place:
    """A place that one loop defers the writes to, with the nodes of the loop that concern it."""

    loop: Loop
    effect: SideEffect
    kind: Kind
    accesses: set[ValueNode] = field(default_factory=set)
    aliases: set[ValueNode] = field(default_factory=set)  # accesses of what may turn out to be the same place
    barriers: set[ValueNode] = field(default_factory=set)
    address: ValueNode | None = None  # if it is primed
    first_number: ValueNode | None = None  # likewise

    @property
    def has_own_float(self) -> bool:
        return self.kind is FLOAT and self.address is None

    def write(self, address: ValueNode, number: ValueNode) -> DeferredWrite:
        return DeferredWrite(self.effect, self.has_own_float, address, number)

    @property
    def up_to_date(self) -> DeferredWrite:
        return self.write(_NOT_PENDING, self.first_number or _ZEROS[self.kind])


def defer_writes(graph: Graph) -> None:
    has_loop = any(node.op is ops.POLL and node.attr != "call" for node in graph.nodes())
    if not has_loop or not any(node.op in _NUMBER_STORES for node in graph.nodes()):
        return
    flow, places = Flow(graph), list[_Place]()
    loops = [loop for loop in flow.loops() if _is_worth_a_look(loop)]
    objects = _needed_as_objects(graph) if loops else set()
    for loop in reversed(loops):
        places += _Survey(flow, loop, objects).places([place for place in places if loop.header in place.loop.blocks])
    if places:
        _rewrite(graph, flow, places)


def _stores_number(node: ValueNode) -> bool:
    return node.op in _NUMBER_STORES and node.args[-1].kind in _ZEROS


def _is_worth_a_look(loop: Loop) -> bool:
    is_short = sum(len(block.nodes) for block in loop.blocks) <= _MOST_NODES
    return is_short and any(_stores_number(node) for block in loop.blocks for node in block.nodes)


def _needed_as_objects(graph: Graph) -> set[ValueNode]:
    found = {arg for block in graph.blocks for arg in block.end_operands}
    for node in graph.nodes():
        if node.op not in _TAKE_MIXED or (isinstance(node.attr, Kind) and node.attr not in (INT, FLOAT)):
            found.update(node.args)
    return found


def _without_checkpoint(flow: Flow, loop: Loop) -> set[ValueNode]:
    """Find the nodes that come between a write and the next checkpoint."""
    found, at_end = set(), dict[Block, bool]()
    for block in loop.blocks:
        predecessors = flow.predecessors[block]
        has_one = len(predecessors) == 1 and at_end[predecessors[0]]
        for node in block.nodes:
            if not has_one:
                found.add(node)
            has_one = node.op is ops.CHECKPOINT or (has_one and not node.op.writes)
        at_end[block] = has_one
    return found


class _Survey:
    """Finds the places of one loop."""

    def __init__(self, flow: Flow, loop: Loop, objects: set[ValueNode]) -> None:
        self.flow, self.loop, self.objects = flow, loop, objects
        self.homes = {node: block for block in loop.blocks for node in (*block.params, *block.nodes)}
        self.nodes = [node for block in loop.blocks for node in block.nodes]
        self.cannot_exit = _without_checkpoint(flow, loop)
        # Values with the same number are equal in all passes, as long as the loads that lead to them are not changed.
        self.numbers: dict[ValueNode, int] = {}
        self.loads: dict[ValueNode, set[ValueNode]] = {}
        known: dict[Hashable, int] = {}
        for node in self.nodes:
            op = node.op
            is_pure = not (op.writes or op.fresh or op.others_run or op.is_output or (op.pinned and not op.narrows))
            if is_pure and (operands := self._operands(node.args)) is not None:
                self.numbers[node] = known.setdefault((op, node.attr, node.kind, operands), len(known))
                may_change = op.reads or not (node.outlasts_others or node.kind is ADDRESS)
                self.loads[node] = self._loads_behind(node.args) | ({node} if may_change else set())
        self.names = {node: self._name(node) for node in self.nodes if node.op in SORT_OF}

    def _operands(self, args: tuple[ValueNode, ...]) -> tuple[Hashable, ...] | None:
        numbers = tuple([self.numbers.get(arg) if arg in self.homes else arg.base for arg in args])
        return None if None in numbers else numbers

    def _loads_behind(self, args: tuple[ValueNode, ...]) -> set[ValueNode]:
        return {load for arg in args for load in self.loads.get(arg, ())}

    def _name(self, access: ValueNode) -> Hashable:
        """Give what names the place in every pass, or None if it is another in each."""
        operands = self._operands(place_of(access))
        return None if operands is None else (SORT_OF[access.op], access.attr, operands)

    def places(self, outer: list[_Place]) -> list[_Place]:
        found, tried = list(outer), set()
        for store in self.nodes:
            if store.effect and _stores_number(store):
                name = self.names[store]
                if name is not None and name not in tried and len(found) < _MOST_PLACES:
                    tried.add(name)
                    place = self._place(store, store.effect, name)
                    is_free = not any(place.accesses & other.accesses for other in found)
                    if is_free and self._pays(place) and self._is_one_place(place):
                        self._prime(place, store, outer)
                        found.append(place)
        return found[len(outer) :]

    def _place(self, store: ValueNode, effect: SideEffect, name: Hashable) -> _Place:
        same = {node for node, other in self.names.items() if other == name}
        place = _Place(self.loop, effect, kinds.join(node.args[-1].kind for node in same if _stores_number(node)))
        path = {load for node in same for load in self._loads_behind(place_of(node))}
        for node in self.nodes:
            if node in same:
                takes_number = _stores_number(node) if node.effect else node not in self.objects
                (place.accesses if takes_number else place.barriers).add(node)
            elif node.effect and any(_may_change(node.effect, load) for load in path):
                place.barriers.add(node)
            elif node not in self.names:
                if _may_touch(node, store, effect):
                    place.barriers.add(node)
            elif may_coincide(node, store):
                can_guard = node not in self.cannot_exit and not _has_failed(node, GUARD_APART.name)
                (place.aliases if can_guard else place.barriers).add(node)
        return place

    def _prime(self, place: _Place, store: ValueNode, outer: list[_Place]) -> None:
        """Copy a load of the place, and the guard that it gives a number, to before the loop, if that is safe."""
        guards = (node for node in self.nodes if node.op in (ops.GUARD_KIND, ops.NUMBER_OF))
        guard = next((node for node in guards if node.args[0] in place.accesses), None)
        if guard is None or place.barriers:
            return
        load, operands = guard.args[0], store.args[:-1]
        # A guard that fails teaches its site the kind, so the next compilation has a better one. Only if the site knew
        # kinds before, or there may be nothing to teach, is the failure held against moving such a guard.
        is_guess = load.op.never_null and guard.place is not None and not guard.place.site.operands
        is_hoisted = guard.op is ops.GUARD_KIND and not is_guess
        if any(arg in self.homes for arg in (*load.args, *operands)) or _has_failed(store, PRIME.name):
            return
        failure = HOISTED if is_hoisted else guard.op.name
        if _has_failed(guard, failure) or (load.op.exits and _has_failed(load, HOISTED)):
            return
        first = ValueNode(load.op, load.args, load.attr, kinds.join((ANY, UNBOUND)))
        place.first_number = ValueNode(guard.op, (first,), guard.attr, guard.kind)
        place.address = ValueNode(PRIME, operands, (place.effect.kind, store.attr), ADDRESS)
        place.kind = kinds.join((place.kind, guard.kind))
        first.hoisted, place.first_number.hoisted = True, is_hoisted
        for copy, original in ((first, load), (place.first_number, guard), (place.address, store)):
            self._add_before_loop(copy, original)
        for other in outer:
            for nodes in (other.aliases, other.barriers):
                nodes.update([first] if load in nodes else [])
        if place.effect.kind is EffectKind.LIST_SET_ITEM:
            self._tell_lists_apart(place, operands[0])

    def _tell_lists_apart(self, place: _Place, items: ValueNode) -> None:
        """Guard once that another list is not the place's, rather than each of its items."""
        for alias in [node for node in self.nodes if node in place.aliases and not _has_failed(node, HOISTED)]:
            if alias.args[0] not in self.homes and alias.args[0].base is not items.base:
                is_same = ValueNode(ops.IS, (items, alias.args[0]), None, BOOL)
                for node in (is_same, ValueNode(ops.GUARD, (is_same,), False)):
                    node.hoisted = True
                    self._add_before_loop(node, alias)
                place.aliases.remove(alias)

    def _add_before_loop(self, node: ValueNode, reason: ValueNode) -> None:
        preheader = self.loop.preheader
        node.checkpoint, node.place = last_checkpoint(self.flow, preheader) if node.op.exits else None, reason.place
        preheader.nodes.append(node)

    def _is_one_place(self, place: _Place) -> bool:
        """Say whether no barrier can come between an access and the loads that lead to it, and make those stale."""
        blocked = {self.homes[node] for node in place.barriers}
        return not blocked or all(
            self.homes[load] is self.homes[node] and self.homes[node] not in blocked
            for node in place.accesses
            for load in self._loads_behind(place_of(node))
        )

    def _pays(self, place: _Place) -> bool:
        """Say whether a second write can follow the first with no barrier between them, and few guards."""
        blocked = {self.homes[node] for node in place.barriers}

        def recurs(start: Block) -> bool:
            seen, pending = set(), [start] if start not in blocked else []
            while pending:
                for after in pending.pop().successors:
                    if after in self.loop.blocks and after not in blocked and after not in seen:
                        seen.add(after)
                        pending.append(after)
            return start in seen

        is_cheap = len(place.aliases) <= _GUARDS_PER_ACCESS * len(place.accesses)
        return is_cheap and any(recurs(self.homes[node]) for node in place.accesses if node.effect)


def _has_failed(node: ValueNode, failure: str) -> bool:
    return node.place is None or failure in node.place.site.failures


def _may_change(effect: SideEffect, load: ValueNode) -> bool:
    is_in_dict = load.op.reads & (Heap.FIELD | Heap.GLOBAL)
    return effect.changes(load.op.reads, load.location) or bool(is_in_dict and effect.heap & Heap.TABLE)


def _may_touch(node: ValueNode, store: ValueNode, effect: SideEffect) -> bool:
    """Say whether a node that is no plain access might read, write or move the place."""
    op = node.op
    if effect.kind is EffectKind.SET_ATTR:
        holder = store.args[0]
        is_in_container = holder.op is ops.ENTRY_OF or (holder.op is ops.VALUES_OF and holder.attr)
    else:
        is_in_container = effect.kind is not EffectKind.SET_CELL
    if op is ops.ITERATOR_NEXT:  # it looks only into containers
        return bool(is_in_container)
    if op.others_run or effect.changes(op.reads | op.writes, node.location):
        return True
    if not is_in_container:
        return False
    if effect.kind is not EffectKind.LIST_SET_ITEM and (op.reads | op.writes) & Heap.TABLE_VALUES:
        return True
    # A node that is never reused need not say what it reads, so any container among its operands may be looked into.
    is_plain = op.removable or (node.effect is not None and node.effect.kind is not EffectKind.DEFAULT)
    has_container = any(arg.kind.holds_object and not kinds.is_leaf(arg.kind) for arg in node.args)
    return bool(op.writes or op.fresh) and has_container and not is_plain


def _rewrite(graph: Graph, flow: Flow, places: list[_Place]) -> None:
    at_end: dict[Block, _Rewriter] = {}
    joins: dict[Block, list[_Place]] = {}
    for block in flow.order:
        here, predecessors = [place for place in places if block in place.loop.blocks], flow.predecessors[block]
        if len(predecessors) == 1:
            cx = _Rewriter(graph, dict(at_end[predecessors[0]].writes), at_end[predecessors[0]].checkpoint)
            for place in [place for place in cx.writes if place not in here]:
                cx.restore(place, may_exit=not isinstance(block.end, Leave))
                del cx.writes[place]
        else:
            joins[block] = here
            writes = {place: place.write(_param(ADDRESS), _param(place.kind)) for place in here}
            block.params += [value for write in writes.values() for value in write.values]
            cx = _Rewriter(graph, writes, None)
        cx.rewrite(block)
        at_end[block] = cx
    for block, here in joins.items():
        for before in flow.predecessors[block] if here else ():
            assert isinstance(before.end, Jump)
            writes = at_end[before].writes
            before.end.args += tuple(value for place in here for value in writes.get(place, place.up_to_date).values)


def _param(kind: Kind) -> ValueNode:
    return ValueNode(ops.PARAM, (), None, kind)


@dataclass
class _Rewriter:
    """Rewrites one block, and knows the state of each place as it goes."""

    graph: Graph
    writes: dict[_Place, DeferredWrite]
    checkpoint: ValueNode | None
    nodes: list[ValueNode] = field(default_factory=list)

    def rewrite(self, block: Block) -> None:
        for index, node in enumerate(block.nodes):
            # Nothing may come between a call and the checkpoint at which its frames wait.
            user = block.nodes[index + 1] if node.op is ops.CHECKPOINT and node.attr.waiting else node
            for place in self.writes:
                if user in place.barriers:
                    self.restore(place)
                elif node in place.aliases:
                    self._keep_apart(place, node)
            self._add(node)
            for place, write in self.writes.items():
                if node in place.accesses and place.address:
                    self.graph.primed[node] = place.address
                if node in place.accesses and node.effect:
                    self.writes[place] = place.write(node, node.args[-1])
                    node.op, node.args, node.kind = TWINS[node.op], (*node.args, write.address), ADDRESS
                elif node in place.accesses:
                    node.op, node.args = TWINS[node.op], node.args + write.values
                    node.kind = kinds.join((ANY, place.kind))
            self.checkpoint = node if node.op is ops.CHECKPOINT else None if node.op.writes else self.checkpoint
        block.nodes = self.nodes

    def restore(self, place: _Place, may_exit: bool = True) -> None:
        write = self.writes[place]
        if write.address is not _NOT_PENDING:
            node = ValueNode(RESTORE_SURELY, write.values, place.has_own_float)
            if may_exit and not place.has_own_float and self.checkpoint is not None:
                node = ValueNode(RESTORE, write.values)
                node.checkpoint, node.place = self.checkpoint, self.checkpoint.place
            self._add(node)
        self.writes[place] = place.up_to_date

    def _keep_apart(self, place: _Place, alias: ValueNode) -> None:
        address = place.address or self.writes[place].address
        if address is not _NOT_PENDING:
            guard = ValueNode(GUARD_APART, (address, *place_of(alias)), (SORT_OF[alias.op], alias.attr))
            guard.checkpoint, guard.place = self.checkpoint, alias.place
            self._add(guard)

    def _add(self, node: ValueNode) -> None:
        self.nodes.append(node)
        if pending := tuple(write for write in self.writes.values() if write.address is not _NOT_PENDING):
            self.graph.deferred[node] = pending
