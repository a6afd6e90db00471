"""Finds the *stretches* of a function: straight lines of instructions that may be nothing but arithmetic."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pijit.cpython.listing import OPTIMIZED, VARARGS, VARKEYWORDS, Listing, steps


class Step(NamedTuple):
    """An instruction, or one half of a pair."""

    pc: int
    name: str
    arg: Any
    is_first: bool


class Stretch(NamedTuple):
    start: int  # among the steps
    end: int
    inputs: tuple[int, ...]  # the variables that it reads before it writes them
    cells: tuple[int, ...]
    global_names: tuple[str, ...]
    outputs: tuple[int, ...]  # the variables that it writes, and that are read later
    kept: tuple[int, ...]  # the inputs that it leaves alone, and whose addresses are worth remembering
    results: int  # the values that it leaves on the stack
    parts: tuple["Stretch", ...]  # its statements, which are tried one by one if it fails


# How many values each takes from the stack, and how many it leaves.
_EFFECTS: dict[str, Callable[[Any], tuple[int, int]]] = {
    **dict.fromkeys(("load_local", "load_const", "load_global", "load_deref", "push_null"), lambda arg: (0, 1)),
    **dict.fromkeys(("load_attr", "unary", "not", "to_bool"), lambda arg: (1, 1)),
    **dict.fromkeys(("binary", "compare", "get_item", "is"), lambda arg: (2, 1)),
    **dict.fromkeys(("build_tuple", "build_list", "build_slice"), lambda arg: (arg, 1)),
    "nop": lambda arg: (0, 0),
    "load_callee": lambda arg: (0, 2),
    "load_method": lambda arg: (1, 2),
    "store_local": lambda arg: (1, 0),
    "store_attr": lambda arg: (2, 0),
    "get_slice": lambda arg: (3, 1),
    "set_item": lambda arg: (3, 0),
    "set_slice": lambda arg: (4, 0),
    "list_extend": lambda arg: (arg + 1, arg),
    "unpack": lambda arg: (1, arg),
    "copy": lambda arg: (arg, arg + 1),
    "swap": lambda arg: (arg, arg),
    "pop": lambda arg: (arg, 0),
    "call": lambda arg: (arg[0] + 2, 1),
    "call_kw": lambda arg: (arg + 3, 1),
}
_WRITES = ("store_attr", "set_item", "set_slice")
_WORK = (*_WRITES, "load_attr", "unary", "binary", "compare", "get_item", "get_slice", "call", "call_kw")
_READS_FRAME = frozenset({"locals", "vars", "eval", "exec", "dir", "breakpoint", "_getframe", "currentframe"})
_LONGEST = 400  # steps


def steps_of(listing: Listing) -> list[Step]:
    return [
        Step(pc, name, arg, not half)
        for pc, instruction in enumerate(listing.instructions)
        for half, (name, arg) in enumerate(steps(instruction))
    ]


def _bound_variables(listing: Listing) -> dict[int, int]:
    """For each instruction that can be reached, a bit for each variable that is sure to have a value."""
    code = listing.code
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & (VARARGS | VARKEYWORDS)).bit_count()
    found, pending = dict[int, int](), [(listing.start, (1 << count) - 1)]
    while pending:
        pc, bits = pending.pop()
        bits &= found.get(pc, -1)
        if found.get(pc) == bits:
            continue
        found[pc] = before = bits
        for name, slot in steps(listing.instructions[pc]):
            if name == "store_local" and not _restores(listing, pc):
                bits |= 1 << slot
            elif name in ("store_local", "delete_local", "take_local"):
                bits &= ~(1 << slot)
        pending += [(successor, bits) for successor in listing.successors(pc)]
        pending += [(handler.target, bits & before) for handler in [listing.handlers[pc]] if handler]
    return found


def _restores(listing: Listing, pc: int) -> bool:
    """Whether the store may end an inlined comprehension, and so put back a variable that had no value."""
    while listing.instructions[pc].opname.startswith("STORE_FAST"):
        pc -= 1
        if listing.instructions[pc].name in ("for_iter", "unpack"):
            return False
    return listing.instructions[pc].name in ("swap", "pop") and any(
        s.name == "take_local" for s in listing.instructions
    )


class _Finder:
    def __init__(self, listing: Listing, is_defined: Callable[[str], bool]) -> None:
        self.listing, self.steps, self._is_defined = listing, steps_of(listing), is_defined
        self._bound = _bound_variables(listing)
        self._entered = listing.joins | {handler.target for handler in listing.handlers if handler}
        self._needed_by_handlers = 0
        for handler in filter(None, listing.handlers):
            self._needed_by_handlers |= listing.live[handler.target]

    def _fits(self, step: Step, assigned: set[int]) -> bool:
        """Whether the step may be in a stretch. Inputs are loaded first, so that must be unable to fail."""
        if step.pc not in self._bound or self.listing.instructions[step.pc].opname == "RESUME":
            return False
        if step.name in ("load_local", "store_local"):
            code, name = self.listing.code, self.listing.names[step.arg]
            is_bound = step.name == "store_local" or step.arg in assigned or self._bound[step.pc] >> step.arg & 1
            return bool(is_bound) and name not in code.co_cellvars + code.co_freevars
        return self._is_defined(step.arg) if step.name in ("load_global", "load_callee") else step.name in _EFFECTS

    def _extent(self, start: int) -> list[tuple[int, int]]:
        """List the ends of the statements from here on, each with the height of the stack. The last may be a part."""
        ends, depth, first = [(start, 0)], 0, self.steps[start]
        callees: list[int] = []  # where the stack has an empty slot
        assigned: set[int] = set()
        for index, step in enumerate(self.steps[start : start + _LONGEST], start):
            if index > start and step.is_first and step.pc in self._entered:
                break
            if not self._fits(step, assigned) or self.listing.handlers[step.pc] != self.listing.handlers[first.pc]:
                break
            taken, left = _EFFECTS[step.name](step.arg)
            if taken > depth:
                break
            depth += left - taken
            if step.name in ("push_null", "load_callee", "load_method"):
                callees.append(depth)
            elif step.name in ("call", "call_kw"):
                callees = [slot for slot in callees if slot < depth]
            elif step.name == "store_local":
                assigned.add(step.arg)
            if not callees:
                ends[len(ends) - bool(ends[-1][1]) :] = [(index + 1, depth)]
            if step.name in _WRITES or (not depth and self.listing.tried[step.pc]):
                break
        return ends[1:]

    def _live_at(self, index: int) -> int:
        step = self.steps[index]
        if step.is_first:
            return self.listing.live[step.pc] | self._needed_by_handlers
        return self._live_at(index + 1) | (step.name == "load_local") << int(step.arg)

    def _stretch(self, start: int, end: int, results: int, parts: tuple[Stretch, ...] = ()) -> Stretch | None:
        taken = self.steps[start:end]
        inputs: dict[int, None] = {}
        written: dict[int, None] = {}
        for step in taken:
            if step.name == "store_local":
                written[step.arg] = None
            elif step.name == "load_local" and step.arg not in written:
                inputs[step.arg] = None
        if not (inputs and written) and not any(step.name in _WORK for step in taken):
            return None
        cells = dict.fromkeys(step.arg for step in taken if step.name == "load_deref")
        names = dict.fromkeys(step.arg for step in taken if step.name in ("load_global", "load_callee"))
        live, repeats = self._live_at(end), self.listing.is_in_loop(taken[0].pc)
        outputs = tuple(slot for slot in written if live >> slot & 1)
        kept = tuple(slot for slot in inputs if repeats and slot not in written and live >> slot & 1)
        return Stretch(start, end, tuple(inputs), tuple(cells), tuple(names), outputs, kept, results, parts)

    def find(self) -> list[Stretch]:
        found, start = [], 0
        while start < len(self.steps):
            ends = self._extent(start)
            starts = [start, *(end for end, _ in ends)]
            parts = [self._stretch(first, *last) for first, last in zip(starts, ends)] if len(ends) > 1 else []
            stretch = self._stretch(start, *ends[-1], tuple(filter(None, parts))) if ends else None
            found += [stretch] if stretch else []
            start = stretch.end if stretch else start + 1
        return found


def find_stretches(listing: Listing, is_defined: Callable[[str], bool]) -> list[Stretch]:
    """A function that may look at its own frame has none, since they add variables and leave out dead ones."""
    if not listing.code.co_flags & OPTIMIZED or _READS_FRAME.intersection(listing.code.co_names):
        return []
    return _Finder(listing, is_defined).find()
