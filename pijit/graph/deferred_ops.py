"""The operations on a place whose writes a loop defers. `passes/deferring.py` puts them in.

Such a place has two values: its *pending address*, which is 0 while memory is up to date, and its number.
"""

from pijit.cpython.originals import functools
from pijit.graph import ops
from pijit.graph.kinds import ADDRESS
from pijit.graph.nodes import EffectKind, ValueNode
from pijit.graph.ops import Op
from pijit.platform.light_typing import NamedTuple


class Accesses(NamedTuple):
    """The operations on one sort of place."""

    loads: tuple[Op, ...]
    store_number: Op
    store_object: Op
    operands: int  # how many name the place: the last of a load, and those before the value of a store


ACCESSES = {
    EffectKind.SET_ATTR: Accesses((ops.FIELD_GET, ops.FIELD_FIND), ops.FIELD_SET_NUMBER, ops.FIELD_SET, 1),
    EffectKind.SET_GLOBAL: Accesses((ops.GLOBAL_GET,), ops.GLOBAL_SET_NUMBER, ops.GLOBAL_SET, 0),
    EffectKind.SET_CELL: Accesses((ops.CELL_GET,), ops.CELL_SET_NUMBER, ops.CELL_SET, 1),
    EffectKind.LIST_SET_ITEM: Accesses((ops.LIST_GET,), ops.LIST_SET_NUMBER, ops.LIST_SET, 2),
    EffectKind.DICT_SET_ITEM: Accesses((ops.TABLE_FIND,), ops.DICT_SET_NUMBER, ops.DICT_REPLACE, 1),
}
SORT_OF = {op: sort for sort, row in ACCESSES.items() for op in (*row.loads, row.store_number, row.store_object)}


def place_of(access: ValueNode) -> tuple[ValueNode, ...]:
    """Give the operands that name the place."""
    end = len(access.args) - bool(access.op.writes)
    return access.args[end - ACCESSES[SORT_OF[access.op]].operands : end]


def may_coincide(access: ValueNode, store: ValueNode) -> bool:
    """Say whether the access could be of the place that the store has written."""
    sort, written = SORT_OF[access.op], SORT_OF[store.op]
    if sort is written is EffectKind.LIST_SET_ITEM:
        a, b = access.args[1], store.args[1]
        return not (a.is_const and b.is_const and a.attr != b.attr and (a.attr < 0) == (b.attr < 0))
    if sort is written is EffectKind.SET_ATTR and store.attr.offset and not store.attr.inline:
        return bool(access.attr[1:] == store.attr[1:] or access.location == store.location)  # a slot can have two names
    if sort is written or (access.location and store.location):  # a module's dict may be an instance's too
        return access.location == store.location
    # A probe exits at a dict that shares its keys with a class, and a write at one that holds the region's globals.
    if written is EffectKind.DICT_SET_ITEM:
        return _is_dict_entry(access)
    return sort is EffectKind.DICT_SET_ITEM and (written is EffectKind.SET_GLOBAL or _is_dict_entry(store))


def _is_dict_entry(access: ValueNode) -> bool:
    return SORT_OF[access.op] is EffectKind.SET_ATTR and access.args[0].op is ops.ENTRY_OF


# The twin of a load takes the pending address and the number too. That of a store takes the pending address, and gives
# the new one. They keep their names, so that an exit teaches capture the same.
TWINS = {load: load.twin() for row in ACCESSES.values() for load in row.loads}
TWINS |= {row.store_number: row.store_number.twin(result=ADDRESS) for row in ACCESSES.values()}

# These mean nothing to the evaluator, which makes each write at once.
_native = functools.partial(ops.define, result=None, check="True", pinned=True, lowering="deferred")
# Give the address of the place which the operands of a store and k name, and announce the writes to its dict.
PRIME = _native("deferred.prime", result=ADDRESS, exits=True, adapts=True, attr=tuple[EffectKind, object])
# Write the number `b` to the pending address `a`, if there is one. If there is no memory for a new object, the first
# exits. The second draws on the reserve, as exits do; its k is `DeferredWrite.has_own_float`.
RESTORE = _native("deferred.restore", exits=True)
RESTORE_SURELY = _native("deferred.restore_surely", attr=bool)
# The address `a` is not that of the place which the other operands and k name.
GUARD_APART = _native("deferred.apart", exits=True, adapts=True, attr=tuple[EffectKind, object])
