"""Lets a variable stand for each place that a loop writes a number to, and restores the places when the loop pauses.

In bytecode any call may let another thread or a signal handler run, and so does a product of large integers. So this
is only for loops that are *calm*: they do neither, once the tests of what they load from those places are gone.
"""

from typing import NamedTuple

from pijit.codegen.bytecode import rows
from pijit.codegen.bytecode.counters import DERIVED
from pijit.codegen.bytecode.meanings import DIGIT, Meaning
from pijit.codegen.python_region import needs_box
from pijit.cpython import layout, memory
from pijit.cpython.memory import MISSING
from pijit.graph import ops
from pijit.graph.deferred_ops import SORT_OF, may_coincide
from pijit.graph.flow import Loop
from pijit.graph.kinds import FLOAT, INT, NUMBER, Kind
from pijit.graph.nodes import HOISTED, Block, EffectKind, Jump, SideEffect, ValueNode
from pijit.graph.ops import Op

_TAKE = Op("deferred.take", exits=True)


def _named(family: dict[str, Op], names: str) -> set[Op]:
    return {family[name] for name in names.split() if name in family}


def _on_integers(names: str) -> set[Op]:
    return _named(ops.INT_OPS, names) | _named(ops.WORD_OPS, names)


_CALM = {ops.CHECKPOINT, ops.GUARD, ops.NOT, ops.SELECT, ops.IS, ops.BOOL_TO_INT, ops.INT_STEP, *DERIVED}
_CALM |= {*ops.BOOL_OPS.values(), *(op for family in ops.COMPARE.values() for op in family.values())}
_CALM |= _on_integers("add sub neg abs and or xor invert") | _named(ops.FLOAT_OPS, "add sub mul neg")
_CALM |= {rows.GUARD_WORD, rows.GUARD_INDEX}
_DIVISIONS = _named(ops.FLOAT_OPS, "truediv floordiv mod")
_CALM_BY_A_DIGIT = _on_integers("mod floordiv lshift rshift") | _DIVISIONS
# Where an allocation may start the collector, an exception could run finalisers before the places are restored.
_CALM_BUT_MAY_RAISE = {ops.INT_TO_FLOAT, ops.NUMBER_TO_FLOAT, rows.ITEM_GET, *_named(ops.NUMBER_OPS, "add sub")}
_CALM_BUT_MAY_RAISE |= _DIVISIONS

_CLASSES: dict[Kind, set[type]] = {INT: {int}, FLOAT: {float}, NUMBER: {int, float}}
# The spelling of each sort of place, and what says that a watcher would have to hear of each write.
_SPELLINGS = {
    EffectKind.SET_ATTR: ("a.k", "has_watched_dict(a)"),
    EffectKind.SET_GLOBAL: ("namespace[name(k)]", "has_watcher(namespace)"),
    EffectKind.SET_CELL: ("a.cell_contents", ""),
    EffectKind.LIST_SET_ITEM: ("a[b]", ""),
}


class Deferral(NamedTuple):
    """How one loop defers its writes. In the meanings, `deferred` is the variable that `variables` gives the node."""

    header: Block
    poll: ValueNode
    blocks: list[Block]  # those in which the places are out of date
    takes: list[ValueNode]  # they fill the variables, or else exit
    restores: list[ValueNode]  # in program order
    meanings: dict[ValueNode, Meaning]
    variables: dict[ValueNode, ValueNode]


class _Place(NamedTuple):
    effect: SideEffect
    store: ValueNode
    operands: tuple[ValueNode, ...]
    classes: set[type]  # of the numbers that are stored
    accesses: list[ValueNode]


def _is_calm(node: ValueNode, meaning: Meaning, counter: ValueNode | None) -> bool:
    if meaning.calls or any(needs_box(arg, node) for arg in node.args):
        return False
    if node.op in _CALM or (meaning.is_alias and not meaning.check):
        return True
    if node.op in _CALM_BY_A_DIGIT and node.args[1].is_const and 0 < node.args[1].attr <= DIGIT:
        return True
    is_small = node.op is ops.INT_TO_FLOAT and node.args[0] is counter
    return is_small or (node.op in _CALM_BUT_MAY_RAISE and layout.SIGNAL_CHECKS_COLLECT)


def _counter(loop: Loop, position: ValueNode | None) -> ValueNode | None:
    """Give the position if it starts near 0, and so always fits a float."""
    first = loop.preheader.end_operands[loop.header.params.index(position)] if position else None
    return position if first and first.is_const and abs(first.attr) <= DIGIT else None


def _is_at(access: ValueNode, place: _Place) -> bool:
    operands = zip(access.args, place.operands, strict=False)
    is_of_sort = SORT_OF.get(access.op) is place.effect.kind
    return is_of_sort and access.attr == place.store.attr and all(a.base is b.base for a, b in operands)


def _places(nodes: list[ValueNode]) -> list[_Place]:
    found: list[_Place] = []
    for node in nodes:
        if node.effect and SORT_OF.get(node.op) in _SPELLINGS and not any(_is_at(node, place) for place in found):
            found.append(_Place(node.effect, node, node.args[:-1], set(), []))
    for place in found:
        place.accesses.extend(node for node in nodes if _is_at(node, place))
        for store in filter(lambda node: node.effect, place.accesses):
            place.classes.update(_CLASSES.get(store.args[-1].kind, {object}))
    return found


def _may_be_taken(place: _Place, inside: set[ValueNode]) -> bool:
    store = place.store
    if object in place.classes or not inside.isdisjoint(place.operands) or any(map(needs_box, place.operands)):
        return False
    if place.effect.kind is EffectKind.SET_ATTR and store.attr.inline:  # what its class has may pass for the field
        classes = [member.cls for member in store.args[0].kind.members]
        if not all(cls and memory.lookup(cls, store.attr.name) is MISSING for cls in classes):
            return False
    return store.place is not None and HOISTED not in store.place.site.failures


def _test_for_watcher(place: _Place) -> str:
    is_slot = place.effect.kind is EffectKind.SET_ATTR and not place.store.attr.inline
    return _SPELLINGS[place.effect.kind][1] if layout.DICT_WATCHER_BITS and not is_slot else ""


def _is_needless(test: ValueNode, place: _Place) -> bool:
    """Say whether every number that the loop stores passes the test."""
    if test.op is ops.GUARD_KIND:
        return test.attr in _CLASSES and place.classes <= _CLASSES[test.attr]
    return test.op in (ops.NUMBER_OF, rows.GUARD_INERT)


def plan(loop: Loop, position: ValueNode | None, is_inner: bool, meanings: dict[ValueNode, Meaning]) -> Deferral | None:
    """Plan to defer all of the loop's writes, if that makes it calm. A counted loop has a position."""
    nodes = [node for block in loop.blocks for node in block.nodes]
    poll = next((node for node in loop.header.nodes if node.op not in (ops.CHECKPOINT, *DERIVED)), None)
    places, inside = _places(nodes), {*nodes, *(param for block in loop.blocks for param in block.params)}
    if not places or poll is None or poll.op is not ops.POLL or not all(_may_be_taken(p, inside) for p in places):
        return None
    if is_inner and any(map(_test_for_watcher, places)):  # that call takes longer than a few passes save
        return None
    # A counted loop comes to its header only to start, to poll and to end, and makes calls there.
    deferral = Deferral(loop.header, poll, loop.blocks[position is not None :], [], [], {}, {})
    for place in places:
        _add_place(deferral, place, nodes)
    counter = _counter(loop, position)
    others = [node for node in nodes if node is not poll and node not in deferral.meanings]
    jumps = [block.end for block in loop.blocks if isinstance(block.end, Jump)]
    if not all(_is_calm(node, meanings[node], counter) for node in others):
        return None
    if any(any(map(needs_box, jump.args, jump.target.params)) for jump in jumps):
        return None
    for index, one in enumerate(places):
        for other in filter(lambda other: may_coincide(one.store, other.store), places[:index]):
            if one.effect.name is not None:  # two instances may share one dict
                return None
            _add_take(deferral, one, (one.operands[0], other.operands[0]), Meaning(check="a is not b"))
    for place in places:  # others may have run during the calls of the first takes
        check = Meaning(check=f"{_SPELLINGS[place.effect.kind][0]} is deferred")
        deferral.variables[_add_take(deferral, place, place.operands, check)] = deferral.variables[place.store]
    return deferral


def _add_take(deferral: Deferral, place: _Place, args: tuple[ValueNode, ...], meaning: Meaning) -> ValueNode:
    take = ValueNode(_TAKE, args, place.store.attr)
    take.checkpoint, take.place, take.hoisted = deferral.poll.checkpoint, place.store.place, True
    deferral.takes.append(take)
    deferral.meanings[take] = meaning
    return take


def _add_place(deferral: Deferral, place: _Place, nodes: list[ValueNode]) -> None:
    spelling = _SPELLINGS[place.effect.kind][0]
    tests = [node for node in nodes if node.args and node.args[0] in place.accesses and _is_needless(node, place)]
    demands = [_CLASSES[test.attr] for test in tests if test.op is ops.GUARD_KIND]
    classes = _CLASSES[NUMBER].intersection(*demands)
    check = " or ".join(f"type(r) is {cls.__name__}" for cls in (int, float) if cls in classes)
    if is_watched := _test_for_watcher(place):
        check = f"({check}) and not {is_watched}"
    take = _add_take(deferral, place, place.operands, Meaning(spelling, check))

    restore = ValueNode(place.store.op, place.operands, place.store.attr)
    deferral.restores.append(restore)
    deferral.meanings[restore] = Meaning(f"{spelling} = deferred")
    deferral.variables.update(dict.fromkeys((restore, *place.accesses), take))
    value = "abc"[len(place.operands)]
    for node in place.accesses:
        deferral.meanings[node] = Meaning(f"deferred = {value}" if node.effect else "deferred")
    for test in tests:
        deferral.meanings[test] = Meaning("a" if test.op.result else "")
