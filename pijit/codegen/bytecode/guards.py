"""Turns the bytecode form of guards into instructions: the implementation of `guard.forms.Code`."""

import weakref
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Literal

from pijit.cpython import memory
from pijit.cpython.boxes import Box, fits_weak_box, weak_box
from pijit.cpython.copies import stamp_of
from pijit.cpython.front import MISSED, FrontAssembler, is_plain
from pijit.cpython.host import hidden
from pijit.cpython.originals import builtins
from pijit.graph.printer import describe
from pijit.graph.scope import Scope
from pijit.guard.forms import Relation
from pijit.guard.holding import Held, anchor_of
from pijit.runtime.interruptions import without_own_frames

_PYTHON_CALL_COST = 100  # in instructions
_LOOKUP_COST = 4  # of an attribute, an item or a call that CPython does not specialise, beyond the instruction


def _is_mortal(reference: Held) -> bool:
    """Say whether its object must not be among the constants, where the collector could not see it."""
    value = reference()
    return type(reference) is weakref.ref and (value is None or not (memory.is_static(value) or is_plain(value)))


def _is_armed(value: object) -> bool:
    return type(value) is CodeType and stamp_of(value) is not None


class NotedValue:
    """A value that a guard compares with, and that is read again after a harmless change.

    Armed code is held weakly: it may be, or lead to, the very code that has this among its constants.
    """

    def __init__(self, read: Callable[[], object]) -> None:
        self.read, value = read, read()
        self.is_weak = _is_armed(value)
        self.box = Box(object if self.is_weak else self, f"noted {describe(value)}")  # no guard passes until it is set

    def set(self, value: object) -> bool:
        """Answer False if it cannot hold such a value, so that the guards have to be written again."""
        if self.is_weak != _is_armed(value):
            return False
        self.box.value = weakref.ref(value) if self.is_weak else value
        return True


@hidden
def _result_of(compute: Callable[[], object]) -> object:
    try:
        return compute()
    except BaseException as interruption:
        without_own_frames(interruption)
        raise


class GuardWriter:
    """Writes code that goes on if the guards pass, and else misses.

    Each object that is held weakly is fetched once, into a variable, by instructions that come before all the checks.
    So it cannot die while they run, whatever another thread does.
    """

    def __init__(self, scope: Scope, own_globals: frozenset[str]) -> None:
        self.notes: list[NotedValue] = []
        self._scope, self._own_globals = scope, own_globals
        self._first, self._fetches, self.out = (FrontAssembler(describe) for _ in range(3))
        self._variables: dict[int, str] = {}  # by the object's address
        self._compared: set[int] = set()

    def finish(self) -> FrontAssembler:
        self._first.extend(self._fetches)
        self._first.extend(self.out)
        return self._first

    def variable_of(self, held: Held) -> str:
        """Give the variable that has the object, and miss if that is dead."""
        value, anchor, out = held(), anchor_of(held), self._fetches
        if id(value) not in self._variables:
            self._variables[id(value)] = f"held{len(self._variables)}"
            _push_referent(out, anchor)
            if _is_mortal(anchor):
                out.simple("COPY", 1)
                out.jump_if_none(MISSED)
            if anchor is not held:
                _get_attribute(out, "__dict__" if type(anchor()) is ModuleType else "__globals__")
            out.define(self._variables[id(value)])
        return self._variables[id(value)]

    # The protocol.

    def push_constant(self, value: object) -> None:
        self.out.constant(value)

    def push_held(self, held: Held) -> None:
        self.out.load(self.variable_of(held)) if _is_mortal(anchor_of(held)) else self.out.constant(held())

    def push_noted(self, read: Callable[[], object]) -> None:
        note = NotedValue(read)
        self.notes.append(note)
        _call(self.out, note.box) if note.is_weak else self.out.unbox(note.box)

    def push_result(self, compute: Callable[[], object]) -> None:
        self.out.constant(compute)
        self.out.call_with_top(_result_of)
        self.out.cost += _PYTHON_CALL_COST

    def push_global(self, name: str) -> None:
        self.out.protect(MISSED)
        self.out.load_global(name)
        self.out.protect(None)

    def sees(self, scope: Held, name: str, is_builtin: bool) -> bool:
        """Cloudpickle copies the globals that a function's code loads, so it loads none that it did not before."""
        return scope == self._scope and (is_builtin or name in self._own_globals)

    def get_attribute(self, name: str) -> None:
        _get_attribute(self.out, name)

    def get_item(self) -> None:
        self.out.protect(MISSED)
        self.out.get_item()
        self.out.protect(None)
        self.out.cost += _LOOKUP_COST

    def require(self, relation: Relation) -> None:
        if relation == "==":
            self.out.compare(relation)
        else:
            self.out.simple("IS_OP" if relation == "is" else "CONTAINS_OP", int(relation == "not in"))
        self.out.jump_if(False, MISSED)

    def require_type(self, held: Held) -> None:
        self.out.call_with_top(type)
        self.push_held(held)
        self.require("is")

    def require_alive(self, held: Held) -> None:
        if _is_mortal(anchor_of(held)):
            self.variable_of(held)

    def require_same(self, address: int, size: Literal[4, 8], prepare: Callable[[], bool]) -> None:
        if address not in self._compared:
            self._compared.add(address)
            view, index = memory.INTS if size == 4 else memory.WORDS, address // size
            self.push_constant(view)
            self.push_constant(index)
            self.out.get_item()
            self.out.cost += 2 * _LOOKUP_COST
            self.push_noted(lambda: view[index] if prepare() else None)
            self.require("==")

    # What an entry adds to its assumptions.

    def require_argument_type(self, slot: int, held: Held) -> None:
        """Miss before all else unless the argument is of this class, since that tells one entry from another."""
        out = self._first
        out.before_callee()
        out.constant(type)
        out.after_callee()
        out.load_own(slot)
        out.call(1)
        _push_referent(out, held)
        out.simple("IS_OP", 0)
        out.jump_if(False, MISSED)

    def require_own_scope(self) -> None:
        """Miss in a function that was made from this code with other globals."""
        self.out.before_callee()
        self.out.constant(builtins.globals)
        self.out.after_callee()
        self.out.call(0)
        self.out.cost += _LOOKUP_COST
        self.push_held(self._scope)
        self.require("is")

    def define_result(self, name: str, compute: Callable[[], object], cost: int) -> None:
        """Make a variable of what a hidden function gives, or miss if that is None."""
        _call(self.out, Box(compute, describe(compute)))
        self.out.cost += cost
        self.out.simple("COPY", 1)
        self.out.jump_if_none(MISSED)
        self.out.define(name)


def _call(out: FrontAssembler, callee: Box) -> None:
    out.before_callee()
    out.unbox(callee)
    out.after_callee()
    out.call(0)
    out.cost += _LOOKUP_COST


def _get_attribute(out: FrontAssembler, name: str) -> None:
    out.get_attribute(name)
    out.cost += _LOOKUP_COST


def _push_referent(out: FrontAssembler, reference: Held) -> None:
    """Push the object, or None if it is dead."""
    value = reference()
    if not _is_mortal(reference):
        out.constant(value)
    elif fits_weak_box(value):
        out.unbox(weak_box(value, f"weak {describe(value)}"))
    else:
        _call(out, Box(reference, f"weak {describe(value)}"))
