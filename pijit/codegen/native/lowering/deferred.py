"""Loads and stores of the places whose writes a loop defers, and the restoring of those writes."""

from typing import Any

from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import boundary, objects, sequences, tables
from pijit.codegen.native.lowering.values import store_boxed, store_number, to_mixed
from pijit.codegen.native.primitives import Mixed, Object, Operand, address, ask, require, select, store, unlikely, word
from pijit.cpython import layout
from pijit.graph.attributes import Field
from pijit.graph.kinds import INT
from pijit.graph.nodes import EffectKind


def _address_of(sort: EffectKind, k: Any, *place: int) -> int:
    if sort is EffectKind.SET_ATTR:
        return place[0] + k.offset
    if sort is EffectKind.SET_GLOBAL:
        return ask("slot_of", k)
    if sort is EffectKind.SET_CELL:
        return place[0] + layout.CELL_VALUE
    if sort is EffectKind.DICT_SET_ITEM:
        return place[-1]
    position = select(place[1] < 0, place[1] + sequences.list_length(place[0]), place[1])
    return word(place[0] + layout.LIST_ITEMS, "size") + 8 * position


def deferred_prime(k: tuple[EffectKind, Any], *place: int) -> int:
    if k[0] is EffectKind.SET_ATTR and ask("may_have_dict"):
        require(objects.may_write_own_dict(ask("owner_of_values")))
    elif k[0] is EffectKind.SET_GLOBAL:
        require(tables.may_write(address(k[1].owner)))
    elif k[0] is EffectKind.DICT_SET_ITEM:
        tables.prepare_write(place[0])
    return _address_of(k[0], k[1], *place)


def deferred_apart(pending: int, k: tuple[EffectKind, Any], *place: int) -> None:
    require((pending == 0) | (pending != _address_of(k[0], k[1], *place)))


def _load(pending: int, number: Operand, load: Any, *place: Any) -> Mixed:
    tag, whole, real = to_mixed(number.kind, number.value)
    if ask("is_primed"):
        return select(pending != 0, tag, word(ask("primed_address"), "")), whole, real
    return load(*place) if unlikely(not pending) else tag, whole, real


def field_get(holder: int, pending: int, number: Operand, k: Field) -> Mixed:
    return _load(pending, number, objects.field_get, holder, k)


def field_find(holder: int, pending: int, number: Operand, k: Field) -> Mixed:
    return _load(pending, number, objects.field_find, holder, k)


def global_get(pending: int, number: Operand, k: Any) -> Mixed:
    return _load(pending, number, objects.global_get, k)


def cell_get(cell: Object, pending: int, number: Operand) -> Mixed:
    return _load(pending, number, objects.cell_get, cell)


def list_get(items: Object, index: int, pending: int, number: Operand) -> Mixed:
    return _load(pending, number, sequences.list_get, items, index)


def dict_find(slot: int, pending: int, number: Operand) -> Mixed:
    return _load(pending, number, tables.dict_find, slot)


def _store(pending: int, number: Operand, first_write: Any, sort: EffectKind, k: Any, *place: int) -> int:
    if number.kind is not INT:  # a NaN exits as in any store, so that all its uses get one object
        real = to_mixed(number.kind, number.value)[2]
        require(real == real)
    if ask("is_primed"):
        return ask("primed_address")
    if unlikely(not pending):
        if k is None:
            first_write(*place, number)
        else:
            first_write(*place, number, k)
        pending = _address_of(sort, k, *place)
    return pending


def field_set_number(holder: int, number: Operand, pending: int, k: Field) -> int:
    return _store(pending, number, objects.field_set_number, EffectKind.SET_ATTR, k, holder)


def global_set_number(number: Operand, pending: int, k: Any) -> int:
    return _store(pending, number, objects.global_set_number, EffectKind.SET_GLOBAL, k)


def cell_set_number(cell: Object, number: Operand, pending: int) -> int:
    return _store(pending, number, objects.cell_set_number, EffectKind.SET_CELL, None, cell)


def list_set_number(items: Object, index: int, number: Operand, pending: int) -> int:
    return _store(pending, number, sequences.list_set_number, EffectKind.LIST_SET_ITEM, None, items, index)


def dict_set_number(table: Object, slot: int, number: Operand, pending: int) -> int:
    return _store(pending, number, tables.dict_set_number, EffectKind.DICT_SET_ITEM, None, table, slot)


def deferred_restore(pending: int, number: Operand) -> None:
    if pending:
        store_number(pending, "", number)


@shared
def restore_boxed(pending: int, tag: int, whole: int, real: float) -> None:
    if pending:
        boundary.insist(store_boxed, pending, tag, whole, real)


def deferred_restore_surely(pending: int, number: Operand, k: bool) -> None:
    if not k:
        restore_boxed(pending, *to_mixed(number.kind, number.value))
    elif pending:
        store("f64", word(pending, "") + layout.FLOAT_VALUE, number.value, "number")
