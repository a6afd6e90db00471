"""Fills a region's table with the addresses of this process, and makes the rows that its code checks."""

import ctypes
import weakref
from collections.abc import Iterable

from pijit.codegen.native import offsets, symbols
from pijit.cpython import layout, memory
from pijit.graph.scope import Scope
from pijit.guard.assumptions import Assumption
from pijit.guard.forms import Stale
from pijit.guard.holding import Held, anchor_of, hold, is_dead
from pijit.guard.origins import Entry, key_address
from pijit.platform.light_typing import NamedTuple

HOT_CALLS = 500_000  # a routine takes about as long to compile as it saves in three times so many

Need = Assumption | Held  # that it holds, or that the object lives


class Layout(NamedTuple):
    """What the words of a table stand for, by their indexes."""

    constants: dict[int, Held]
    slots: dict[int, Entry]  # the address of the name's value
    namespaces: dict[int, Entry]
    checks: dict[int, list[Need]]  # the rows that are checked after a call
    plans: dict[int, tuple[int, ...]]  # of a call out: its routine, or the calls that are left until it is hot, negated
    kept: list[object]  # constants that nothing else keeps alive
    calls_out: bool


class Filler:
    def __init__(self, layout: Layout, assumptions: list[Assumption], scope: Scope) -> None:
        self.layout, self._assumptions, self._scope = layout, assumptions, scope
        self.routines: dict[int, int] = {}
        self._rows: object = None  # and what they keep alive

    def fill(self) -> tuple[dict[int, int], int]:
        """Give the words after the header, and the address of rows that describe the world as it is now."""
        constants, slots, namespaces, checks, plans, *_ = self.layout
        current = {id(assumption) for assumption in self._assumptions}
        all_needs: list[Need] = [self._scope, *constants.values(), *self._assumptions]
        rows, arrays = {id(need): _rows_of(need) for need in all_needs}, {}
        words = {index: id(held()) for index, held in constants.items()}
        words |= {index: key_address(origin.namespace(), origin.name) + 8 for index, origin in slots.items()}
        words |= {index: id(origin.namespace()) for index, origin in namespaces.items()}
        words |= dict.fromkeys(plans, -HOT_CALLS) | self.routines
        for index, needs in checks.items():
            if id(needs) not in arrays:
                relied_on = (need for need in needs if id(need) in current or not isinstance(need, Assumption))
                arrays[id(needs)] = _as_array(rows[id(need)] for need in relied_on)
            words[index] = ctypes.addressof(arrays[id(needs)])
        everything = _as_array(rows.values())
        self._rows = everything, arrays, [each.kept for each in rows.values()]
        return words, ctypes.addressof(everything)


def _rows_of(need: Need) -> "WordRows":
    rows = WordRows()
    need.watch(rows) if isinstance(need, Assumption) else rows.alive(need)
    return rows


def _as_array(parts: Iterable["WordRows"]) -> "ctypes.Array[ctypes.c_int64]":
    """Join the rows of the parts into one array.

    Each row makes it safe to read the later ones of its part, so one that parts share keeps its first place.
    """
    found = {address: word for part in parts for address, word in part.found.items()}
    rows = [*found.items()]
    flat = [number for row in rows + rows[-1:] * (-len(rows) % offsets.ROWS_AT_ONCE) for number in row]
    return (ctypes.c_int64 * (len(flat) + 1))(*flat)


class WordRows:
    """Collects the native form of guards: for each address, the word that must stay there."""

    def __init__(self) -> None:
        self.found: dict[int, int] = {}
        self.kept: list[object] = []

    def same(self, address: int) -> None:
        self.found.setdefault(address, ctypes.c_int64.from_address(address).value)

    def alive(self, held: Held) -> None:
        reference = anchor_of(held)
        if is_dead(reference):
            raise Stale
        if type(reference) is weakref.ref and not memory.is_static(reference()):
            self.keep(reference)
            self.same(id(reference) + layout.WEAKREF_OBJECT)

    def pin(self, value: object) -> None:
        held = hold(value)
        self.keep(held)
        self.alive(held)

    def keep(self, *values: object) -> None:
        self.kept += values

    def expire_after_one_run(self) -> None:
        self.same(symbols.address_of(symbols.CONTEXT) + offsets.RUNS)
