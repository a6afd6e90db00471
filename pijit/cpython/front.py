"""Writes a function's *front*: generated instructions that run in its own frame, before its original ones.

    switch:  a jump to the tail, which is open only in the code that pijit has made and still wants
    probe:   go to the tail if a tracer, a profiler or a `sys.monitoring` tool is listening
    entries: the guards and the body of each; a miss goes on to the next, and from the last to the tail

The frame must show the function's own variables and no others, so a body keeps its values on the stack.
"""

import builtins
import ctypes
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, CodeType, NoneType

from bytecode import Instr, Label

from pijit.cpython import decode, layout, memory
from pijit.cpython.boxes import Box
from pijit.cpython.emit import LOAD_METHOD_ORDER, Assembler, assemble
from pijit.cpython.host import Splice
from pijit.cpython.layout import MINOR
from pijit.cpython.listing import Listing
from pijit.cpython.originals import collections
from pijit.cpython.variables import ENDS, PLACE, PROTECT, Item, delete_when_dead, share_variables

_OWN = {"load own": "LOAD_FAST", "store own": "STORE_FAST", "delete own": "DELETE_FAST"}
_DEFINE, _MAKE_ROOM, _DROP_VALUES = "define", "make room", "drop values"
MISSED = Label()  # a jump to it, or an exception that it handles, clears the stack and leaves the entry
_PLAIN = frozenset(map(id, (int, float, complex, bool, str, bytes, NoneType)))
_MOST_PUSHED_SINGLY = 3
_SPARE_STACK = 2  # for the probe
SCRATCH = 0  # the variable that `require_method` empties for a moment


def is_plain(value: object) -> bool:
    """Say whether any tool can hash and pickle the value, and would not look for code inside it."""
    if type(value) is tuple:
        return all(map(is_plain, value))
    if type(value) is BuiltinFunctionType or (type(value) is type and memory.is_static(value)):
        return value.__module__ == "builtins" and builtins.__dict__.get(value.__name__) is value
    return id(type(value)) in _PLAIN


class FrontAssembler(Assembler):
    """Collects the instructions of one entry. Its variables are defined first, or else after `make_room`."""

    def __init__(self, describe: Callable[[object], str]) -> None:
        super().__init__([])
        self.items = []
        self._describe = describe
        self._boxes: dict[int, Box] = {}
        self.stack = _SPARE_STACK  # the most slots that it uses

    def constant(self, value: object) -> None:
        if is_plain(value):
            super().constant(value)
        else:
            self.unbox(self._boxes.setdefault(id(value), Box(value, self._describe(value))))

    def unbox(self, box: object) -> None:
        """Push the value that a `Box` or `WeakBox` has when the code runs."""
        super().constant(box)
        self.add_cheap("LOAD_ATTR", (False, "value") if MINOR >= 12 else "value")

    def load_own(self, slot: int) -> None:
        """Push what a slot of the function's own holds: an argument, or a cell."""
        self.add_cheap("load own", slot)

    def store_own(self, slot: int) -> None:
        self.add_cheap("store own", slot)

    def load_global(self, name: str) -> None:
        self.add_cheap("LOAD_GLOBAL", (False, name))

    def jump_if_none(self, label: Label) -> None:
        self.add_cheap("POP_JUMP_FORWARD_IF_NONE" if MINOR == 11 else "POP_JUMP_IF_NONE", label)

    def call_with_top(self, function: object, *others: object) -> None:
        """Call a Python function with the top of the stack and these constants. Signal handlers get no turn."""
        self.constant(function)
        self.simple("SWAP", 2)
        for other in others:
            self.constant(other)
        self.call(len(others))

    def require_method(self, name: str) -> None:
        """Look a method up, and drop what that leaves on the stack.

        Only a variable can take an empty slot off the stack. The caller puts back what `SCRATCH` held.
        """
        self.get_method(name)
        for step in LOAD_METHOD_ORDER:
            self.store_own(SCRATCH) if step == "STORE_FAST" else self.simple(step)
        self.add_cheap("delete own", SCRATCH)

    def define(self, name: str) -> None:
        """Leave the top of the stack where it is, as a variable. Only variables may lie below it."""
        self.items.append((_DEFINE, name))

    def make_room(self) -> None:
        """Push a slot for each variable that has not been defined."""
        self.items.append((_MAKE_ROOM, None))

    def drop_values(self) -> None:
        """Clear the stack of all but its top."""
        self.items.append((_DROP_VALUES, None))

    def move_variables_to_stack(self) -> None:
        """Give each variable a slot at the bottom of the stack, which `COPY` reads and `SWAP` writes.

        The code then ends with the path of a miss, which falls through to whatever follows.
        """
        defined = [item[1] for item in self.items if item[0] is _DEFINE]
        items = share_variables(delete_when_dead([*self.items, (PLACE, MISSED)], defined, self.large), defined)[:-1]
        names = dict.fromkeys([*defined, *(item[1] for item in items if item[0] == "STORE_FAST")])
        positions, count = {name: position for position, name in enumerate(names)}, len(names)
        misses = collections.defaultdict[int, Label](Label)  # by the depth of the stack
        depths: dict[Label, int] = {}
        self.items, depth = [], 0
        for item in items:
            name, arg = item[0], item[-1]
            if name is PLACE:
                depth = depths.setdefault(arg, depth)
                self.items.append(item)
            elif name is PROTECT and arg is MISSED:
                self.protect(misses[1])
            elif name is PROTECT:
                depths[arg], self.kept_by_handlers[arg] = count + 1, count
                self.items.append(item)
            elif name == "LOAD_FAST":
                self.simple("COPY", depth - positions[arg])
                depth += 1
            elif name == "STORE_FAST":
                self.items += ("SWAP", depth - positions[arg]), ("POP_TOP",)
                depth -= 1
            elif name == "DELETE_FAST":
                self.constant(None)
                self.items += ("SWAP", depth + 1 - positions[arg]), ("POP_TOP",)
            elif name is _MAKE_ROOM:
                self._push_nones(count - depth)
                depth = count
            elif name is _DROP_VALUES:
                self.items += [("SWAP", depth)] * (depth > 1) + [("POP_TOP",)] * (depth - 1)
                depth = 1
            elif name is not _DEFINE:
                effect = Instr(*_real(item)).stack_effect
                if type(arg) is Label:
                    depths.setdefault(arg, depth + effect(jump=True))
                self.items.append((name, misses[depth + effect(jump=True)]) if arg is MISSED else item)
                depth = count if name in ENDS else depth + effect(jump=False)
            self.stack = max(self.stack, depth + _SPARE_STACK)
        self.protect(None)
        for depth in range(max(misses, default=0), 0, -1):
            self.items += (PLACE, misses[depth]), ("POP_TOP",)
        self.place(misses[0])

    def _push_nones(self, count: int) -> None:
        if count > _MOST_PUSHED_SINGLY:
            self.constant((None,) * count)
            self.simple("UNPACK_SEQUENCE", count)
        else:
            for _ in range(count):
                self.constant(None)

    def extend(self, other: "FrontAssembler", renamed: Mapping[str, str] = {}) -> None:
        """Add the other's instructions, in which some variables that are only read get other names."""
        for item in other.items:
            self.items.append((item[0], renamed.get(item[1], item[1])) if item[0] == "LOAD_FAST" else item)
        self.protect(None)
        self.constants |= other.constants
        self.large |= other.large
        self.kept_by_handlers |= other.kept_by_handlers
        self.stack, self.cost = max(self.stack, other.stack), self.cost + other.cost


def _real(item: Item) -> Item:
    return (_OWN[item[0]], str(item[1])) if item[0] in _OWN else item


class Probe:
    """Tells a front, without a call, that a tool is listening to it."""

    def __init__(self) -> None:
        self._flag = Box(True, "a tool is listening")

    def write(self, out: FrontAssembler, listened_to: Label, unheard: Label) -> None:
        if MINOR >= 12:
            out.unbox(self._flag)
            if MINOR >= 13:
                out.add_cheap("TO_BOOL")
            out.jump_if(False, unheard)
            return
        # A traced thread runs no specialised instruction. Once specialised, this one makes the call by itself and
        # skips the five units in which a `CALL` would stand.
        out.constant(type)
        out.constant(None)
        out.items += [("PRECALL", 0), ("POP_TOP",), ("POP_TOP",), ("JUMP_FORWARD", listened_to), ("NOP",), ("NOP",)]
        out.jump_if(True, unheard)

    def attach(self, code: CodeType) -> None:
        """Make it speak for this code. From 3.12, call this again whenever the front has missed for no other reason.

        CPython gives code a table of listeners at the first `RESUME` after any tool has come or gone, and keeps it.
        """
        if MINOR >= 12:
            table = memory.field(code, layout.CODE_MONITORING)
            address = table + layout.ACTIVE_MONITORS if table else id(code) + layout.CODE_MONITORING
            self._flag.value = ctypes.c_uint64.from_address(address)
        elif (warm_up := ctypes.c_short.from_address(id(code) + layout.CODE_WARM_UP)).value:
            warm_up.value = -1  # so that its first call specialises it


def build_front(listing: Listing, probe: Probe, parts: Sequence[FrontAssembler]) -> Splice:
    """Join the parts, whose variables are on the stack already. The last of them falls through to the tail."""
    out, code = FrontAssembler(repr), listing.code
    shut, first, tail = Label(), Label(), Label()
    # The library numbers constants and names as it meets them. These are cut off again, and leave their numbers taken.
    out.items += [("LOAD_CONST", f"taken {n}") for n in range(len(code.co_consts))]
    out.items += [("STORE_ATTR", name) for name in code.co_names]
    taken = len(out.items)
    out.jump(shut)
    probe.write(out, shut, first)
    out.place(shut)
    out.jump(tail)
    out.place(first)
    for part in parts:
        out.extend(part)
    out.place(tail)
    out.simple("NOP")
    slots = [str(slot) for slot in range(len(listing.names))]
    made = assemble(list(map(_real, out.items)), slots, out.kept_by_handlers, stack=out.stack)
    start = decode.read_raw(made)[taken].start
    return Splice(
        made.co_code[2 * start : -2],
        tuple([out.constants[placeholder] for placeholder in made.co_consts[len(code.co_consts) :]]),
        made.co_names,
        [handler.shifted(-start) for handler in decode.read_handlers(made)],
        out.stack,
    )
