"""Writes an entry into its function's own code: the guards, then the specialised body, then the exits.

Whatever a front cannot settle at once is a miss, and falls through to the gate at the function's start. That checks
in Python, runs the same body as a hidden function, and tells the engine what has changed.
"""

import ast
import weakref
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType

from pijit.codegen.bytecode.guards import GuardWriter, NotedValue
from pijit.codegen.bytecode.stubs import Context
from pijit.codegen.bytecode.units import UnitWriter
from pijit.codegen.python_region import (
    PythonRegion,
    add_exit,
    count_run,
    deliver,
    deliver_record,
    new_run,
    repeats,
)
from pijit.codegen.region import Region
from pijit.cpython import frames
from pijit.cpython.front import MISSED, SCRATCH, FrontAssembler, Probe, build_front
from pijit.cpython.host import Switch
from pijit.cpython.listing import OPTIMIZED, SUSPENDS, VARARGS, VARKEYWORDS, Listing, steps
from pijit.graph import ops
from pijit.graph.nodes import Leave, Program, ValueNode
from pijit.graph.printer import describe
from pijit.graph.scope import Scope
from pijit.guard.assumptions import Assumption, emit_all
from pijit.guard.holding import Held, hold
from pijit.guard.origins import Entry
from pijit.strategy.constants import BYTECODE_ENTRY_COST, FRONT_ENTRY_COST

_PROBE_COST = 6  # in instructions; it includes making room for the values


def _listing_of(program: Program) -> Listing:
    listing: Listing = program.units[0].blocks[0].nodes[0].attr.frames[0].listing
    return listing


def _filled_slots(listing: Listing) -> set[int]:
    """Give the slots that hold something when the prologue ends: the arguments and the cells."""
    code = listing.code
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & (VARARGS | VARKEYWORDS)).bit_count()
    cells = {step.arg for step in listing.instructions[: listing.start] if step.name == "make_cell"}
    return {*range(count), *cells, *range(len(listing.names) - len(code.co_freevars), len(listing.names))}


def can_stand_in_front(program: Program) -> bool:
    """Say whether the program starts where its function does, with the frame that a call gives it.

    A generator's frame is sized by code that may be another by the time it runs, so it has no front.
    """
    listing, root = _listing_of(program), program.units[0]
    flags, filled = listing.code.co_flags, _filled_slots(listing)
    if root.blocks[0].nodes[0].attr.frames[0].pc != listing.start or flags & SUSPENDS or not flags & OPTIMIZED:
        return False
    fits = all((slot.position in filled) == (slot.form != "empty") for slot in program.slots)
    return fits and bool(listing.names or not any(node.op is ops.GUARD_UNSHADOWED for node in root.nodes()))


def is_straight_front(program: Program) -> bool:
    return not repeats(program) and can_stand_in_front(program)


def _needs_run(program: Program) -> bool:
    """Say whether it must make sure, before it starts, that it can pause and exit. Else it can always start over."""
    return repeats(program) or any(node.op.writes for node in program.units[0].nodes())


class FrontEntry:
    """What is kept of a program to write it into a front. Like its region, it holds the user's objects weakly."""

    def __init__(self, listing: Listing, scope: Scope, assumptions: list[Assumption]) -> None:
        self.listing, self.scope, self.assumptions = listing, scope, assumptions
        self.own_globals = frozenset(
            arg
            for instruction in self.listing.instructions
            for name, arg in steps(instruction)
            if name in ("load_global", "load_callee")
        )
        self.types: list[tuple[int, Held]] = []  # of arguments, by slot
        self.held: dict[str, Held] = {}  # the objects that the body finds in variables
        self.begin: Callable[[], object] | None = None  # gives the context of a run
        self.body = FrontAssembler(describe)

    def write_guards(self) -> tuple[FrontAssembler, list[NotedValue], dict[str, str]]:
        """Write the guards for the world as it is. The dict renames the body's variables that they have defined."""
        code, renamed = GuardWriter(self.scope, self.own_globals), {}
        for slot, cls in self.types:
            code.require_argument_type(slot, cls)
        code.require_own_scope()
        emit_all(self.assumptions, code)
        for name, held in self.held.items():
            origin = getattr(held, "__self__", None)
            if not isinstance(origin, Entry):
                renamed[name] = code.variable_of(held)
            elif origin.view == "global":
                renamed[name] = code.variable_of(origin.owner)
            else:
                origin.emit_namespace(code)
                code.out.define(name)
        if self.begin is not None:
            code.define_result("context", self.begin, FRONT_ENTRY_COST)
        return code.finish(), code.notes, renamed

    def write(self) -> tuple[FrontAssembler, list[NotedValue]]:
        out, notes, renamed = self.write_guards()
        out.make_room()
        out.extend(self.body, renamed)
        out.move_variables_to_stack()
        return out, notes


class FrontWriter(UnitWriter):
    """Writes the root unit again, to run in the function's own frame. Without a region, it is only for its cost."""

    out: FrontAssembler

    def __init__(self, context: Context, program: Program, region: PythonRegion | None) -> None:
        self.entry = FrontEntry(_listing_of(program), program.scope, program.assumptions)
        super().__init__(context, program.units[0], self.entry.body)
        self._region, self._has_run = region, _needs_run(program)
        positions = [slot.position for slot in program.slots if slot.form != "empty"]
        self._slots = dict(zip(self.graph.params, positions, strict=True))
        self._saves_scratch = SCRATCH in _filled_slots(self.entry.listing) and any(
            node.op is ops.GUARD_UNSHADOWED for node in self.graph.nodes()
        )

    # Values.

    def push(self, node: ValueNode, boxed: bool = False) -> None:
        source = self.schedule.source(node)
        if source in self._slots and not boxed:
            self.out.load_own(self._slots[source])
        else:
            super().push(node, boxed)

    def load_held(self, value: object, getter: Held) -> None:
        self.entry.held.setdefault(f"object at {id(value)}", getter)
        self.out.load(f"object at {id(value)}")

    def expression(self, tree: ast.expr) -> None:
        origin = self.node.attr if self.node is not None and self.node.op is ops.GLOBAL_GET else None
        is_own = origin is not None and origin.view == "global" and origin.owner == self.entry.scope
        if origin is not None and is_own and origin.name in self.entry.own_globals and isinstance(tree, ast.Subscript):
            self.out.load_global(origin.name)
        else:
            super().expression(tree)

    # Statements.

    def _statement(self, node: ValueNode) -> None:
        is_known = node.op is ops.GUARD and node.args[0].op is ops.FRAME_IS_PRIVATE and not self._has_run
        if not (is_known or self._joins_the_guards(node)):  # a frame that has only just been made is private
            super()._statement(node)

    def _joins_the_guards(self, node: ValueNode) -> bool:
        """Say whether the node is written among the entry's guards.

        A test of an argument's class comes first, since it is what tells one entry from another.
        """
        if node.op is not ops.GUARD_KIND or node.place is not None or node.args[0] not in self._slots:
            return False
        kind = node.attr
        is_class_alone = len(kind.members) == 1 and (kind.test == "type" or kind.unboxed)
        if not (is_class_alone and self.schedule.meanings[node].is_alias and node in self.graph.blocks[0].nodes):
            return False
        self.entry.types.append((self._slots[node.args[0]], hold(kind.cls)))
        return True

    def _require_method(self, guard: ValueNode) -> None:
        super()._require_method(guard)
        self._restore_scratch()

    def _restore_scratch(self) -> None:
        if self._saves_scratch:
            self.out.load("scratch")
            self.out.store_own(SCRATCH)

    def _return(self) -> None:
        self.out.drop_values()  # or they could change the order in which the function's own variables are finalised
        if self._region is not None and self._region.counts_runs:
            self.out.call_with_top(count_run, self._region)
        super()._return()

    # Exits.

    def _leave(self, source: ValueNode | Leave) -> None:
        if source.place is None:
            self.out.jump(MISSED)
        else:
            super()._leave(source)

    def _keep_error(self, source: ValueNode) -> None:
        self._restore_scratch()
        if self._has_run:
            super()._keep_error(source)
            return
        self.out.call_with_top(new_run)  # it stands where the record has what failed its guard
        self.out.constant(add_exit(self.context.exits, source))
        self.out.simple("SWAP", 2)
        self._jump_to_record(source)

    def _hand_over(self) -> None:
        out = self.out
        if self._has_run:
            self._add_record()
        out.drop_values()
        out.call_with_top(deliver if self._has_run else deliver_record, self._region)
        out.simple("COPY", 1)
        out.jump_if_none(MISSED)
        out.constant(self._region and self._region.gate)
        out.call(0)  # of `land`, which moves the frame
        out.jump(MISSED)

    def write_entry(self) -> FrontEntry:
        out, entry = self.out, self.entry
        if len(self.context.units) > 1:
            self.load_from_run("depth")
            out.store("depth")
        if self._saves_scratch:
            out.load_own(SCRATCH)
            out.store("scratch")
        self._write_blocks()
        if self._has_run:
            entry.begin = list if self._region is None else self._region.begin
        return entry


def write_root(context: Context, program: Program) -> tuple[UnitWriter, float]:
    """Write the root as it would usually run, for an estimate. Give its writer, and the cost of entering it."""
    if can_stand_in_front(program):
        front = FrontWriter(context, program, None)
        return front, _PROBE_COST + front.write_entry().write_guards()[0].cost
    hidden = UnitWriter(context, program.units[0])
    hidden.write()
    return hidden, BYTECODE_ENTRY_COST


class Front:
    """The entries that a function's code has before its tail, in the order in which they are tried."""

    def __init__(self, regions: Sequence[Region], entries: Sequence[FrontEntry]) -> None:
        self.regions = regions
        self.is_outdated = False  # its guards have to be written again
        self._probe = Probe()
        self._notes: dict[FrontEntry, list[NotedValue]] = {}
        self._home: tuple[weakref.ref[CodeType], Switch] | None = None
        parts: list[FrontAssembler] = []
        for entry in entries:
            part, self._notes[entry] = entry.write()
            parts.append(part)
        self.splice = build_front(entries[0].listing, self._probe, parts)
        self._first_constant = len(entries[0].listing.code.co_consts)

    @property
    def code(self) -> CodeType | None:
        """The code in which it stands, which is held weakly."""
        home = self._home
        return None if home is None else home[0]()

    def move_to(self, code: CodeType, switch: Switch) -> None:
        """Stand in this new host from now on, and be shut until the next call has passed the gate."""
        self.shut()
        for index, constant in enumerate(self.splice.constants, self._first_constant):
            frames.replace_constant(code, index, constant)  # `replace` would have interned the strings
        self._home = weakref.ref(code), switch

    def shut(self) -> None:
        """Send every call to the gate. Frames that are past the switch are not affected."""
        if self._home is not None and (code := self.code) is not None:
            frames.set_switch(code, self._home[1], skips=True)

    def open(self, function: FunctionType) -> bool:
        """Bring the guards up to date, and let calls in. Answer False if that takes other code for the function."""
        home, code = self._home, self.code
        if home is None or code is None or function.__code__ is not code:
            return False
        self._probe.attach(code)
        self.is_outdated = self.is_outdated or not all(map(_refresh, self._notes, self._notes.values()))
        frames.set_switch(code, home[1], skips=self.is_outdated)
        return not self.is_outdated


def _refresh(entry: FrontEntry, notes: list[NotedValue]) -> bool:
    """Another thread may change the world in between, so the values are read before the assumptions are trusted."""
    if not notes or not all(map(Assumption.holds, entry.assumptions)):
        return True
    values = [note.read() for note in notes]
    return not all(map(Assumption.holds, entry.assumptions)) or all(map(NotedValue.set, notes, values))
