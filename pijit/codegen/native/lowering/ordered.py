"""`OrderedDict`: a dict, a linked list of its keys, and a table that gives the list's node for each entry."""

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import probing
from pijit.codegen.native.lowering.references import drop, has_type, incref
from pijit.codegen.native.lowering.tables import dict_replace, dict_slot, prepare_write, sure
from pijit.codegen.native.lowering.whole_tables import keys_are_safe
from pijit.codegen.native.primitives import Object, address, c, load, quotient, require, select, set_word, word
from pijit.cpython import layout


def _get(place: int) -> int:
    return word(place, "table")


def _put(place: int, value: int) -> None:
    set_word(place, value, "table")


def _is_in_step(table: int) -> bool:
    """Say whether an ordered dict's table of nodes fits its keys.

    If not, CPython makes the table of nodes anew, and looks up every key for that.
    """
    keys = probing.keys_of(table)
    size = 1 << load("u8", keys + layout.KEYS_LOG_SIZE, "table")
    return (_get(table + layout.ORDERED_KEYS) == keys) & (_get(table + layout.ORDERED_NODE_COUNT) == size)


@shared
def node_of_slot(table: int, slot: int) -> int:
    """0 if there is none, as after a write by the methods of `dict`."""
    if slot <= 0 or not _is_in_step(table):
        return 0
    keys = probing.keys_of(table)
    distance = slot - 8 - probing.key_place(keys, 0)
    index = select(probing.has_only_strings(keys), distance >> 4, quotient(distance, 24))
    return _get(_get(table + layout.ORDERED_NODES) + 8 * index)


@shared
def may_add_node(table: int, key: int) -> int:
    keys = probing.keys_of(table)
    if not _is_in_step(table):
        return 0 if _get(table + layout.ORDERED_FIRST) else 1
    stays = _get(keys + layout.KEYS_USABLE) > 0 and (has_type(key, str) or not probing.has_only_strings(keys))
    return 1 if stays else keys_are_safe(table)


def ordered_set(table: Object, key: Object, value: Object) -> int:
    slot = sure(dict_slot(table, key))
    if slot:
        require(node_of_slot(table, slot))
        return dict_replace(table, slot, value)
    prepare_write(table)
    require(may_add_node(table, key) and c.PyODict_SetItem(table, key, value) == 0)
    return incref(address(None))


def ordered_pop(table: Object, key: Object) -> int:
    prepare_write(table)
    slot = dict_slot(table, key)
    node = node_of_slot(table, slot)
    require(node and _get(node + layout.NODE_KEY) == _get(slot - 8))
    value, stored = incref(word(slot, "")), incref(_get(slot - 8))
    c.PyODict_DelItem(table, key)
    drop(stored)
    return value


def ordered_end(table: Object, k: bool) -> Object:
    node = _get(table + (layout.ORDERED_LAST if k else layout.ORDERED_FIRST))
    require(node)
    return _get(node + layout.NODE_KEY)


def ordered_move(table: Object, key: Object, k: bool) -> None:
    near, far = (layout.ORDERED_LAST, layout.ORDERED_FIRST) if k else (layout.ORDERED_FIRST, layout.ORDERED_LAST)
    outward, inward = (layout.NODE_NEXT, layout.NODE_PREVIOUS) if k else (layout.NODE_PREVIOUS, layout.NODE_NEXT)
    node = node_of_slot(table, dict_slot(table, key))
    require(node)
    end, outer, inner = _get(table + near), _get(node + outward), _get(node + inward)
    if node != end:
        _put(outer + inward, inner)
        _put(select(inner, inner + outward, table + far), outer)
        _put(node + inward, end)
        _put(node + outward, 0)
        _put(end + outward, node)
        _put(table + near, node)
        _put(table + layout.ORDERED_STATE, _get(table + layout.ORDERED_STATE) + 1)
