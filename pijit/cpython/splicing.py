"""Copies a code object one instruction at a time, with others put between them or in their place."""

import opcode
from types import CodeType

from pijit.cpython.decode import BACKWARD, CACHE_UNITS, JUMPS, Handler, read_handlers, read_raw
from pijit.cpython.host import Position, _encode, _exception_table, _line_table
from pijit.cpython.layout import MINOR, NULL_BELOW_CALLABLE, since
from pijit.cpython.listing import Listing
from pijit.cpython.originals import itertools

Label = int  # the original's instructions are labelled by their first units, and all else by negative numbers

_OP = opcode.opmap
_TAKES_SLOT = frozenset((*opcode.haslocal, *opcode.hasfree))
_IF = since(v11="POP_JUMP_FORWARD_IF_", v12="POP_JUMP_IF_")
_GREATER = next(raw.arg for raw in read_raw(compile("if a > b: c", "", "exec")) if raw.op == _OP["COMPARE_OP"])
_SPARE_STACK = 8


class Splicer:
    """What is added takes the position and the handler of the instruction that was last given to `stand_at`."""

    def __init__(self, listing: Listing, variables: list[str]) -> None:
        self._listing, self._code = listing, listing.code
        self._variables = (*self._code.co_varnames, *variables)
        self._constants, self._names = list(self._code.co_consts), list(self._code.co_names)
        self._handlers = read_handlers(self._code)
        self._steps: list[tuple[int, int, Position, Handler | None]] = []  # a jump has a label as its argument
        self._labels: dict[Label, int] = {}
        self._new_labels = itertools.count(-1, -1)
        self._widest = 0
        self.stand_at(0)

    def stand_at(self, pc: int) -> None:
        unit = self._listing.instructions[pc].raw[-1].start
        self._position = self._listing.positions[unit]
        self._handler = next((handler for handler in self._handlers if handler.start <= unit < handler.end), None)

    def new_label(self) -> Label:
        return next(self._new_labels)

    def place(self, label: Label) -> None:
        self._labels[label] = len(self._steps)

    def place_instruction(self, pc: int) -> None:
        """Have the jumps and the exceptions that went to this instruction come here."""
        self.place(self._listing.instructions[pc].raw[0].start)

    def add(self, name: str, arg: int = 0) -> None:
        """Add an instruction that every release spells alike."""
        self._steps.append((_OP[name], arg, self._position, self._handler))

    def keep(self, pc: int) -> None:
        for raw in self._listing.instructions[pc].raw:
            arg = raw.destination if raw.op in JUMPS else self._moved(raw.arg) if raw.op in _TAKES_SLOT else raw.arg
            # What is added may assign to a variable whose value is on the stack, so that cannot be borrowed.
            self.add(opcode.opname[raw.op].replace("LOAD_FAST_BORROW", "LOAD_FAST"), arg)

    def _moved(self, slot: int) -> int:
        return slot if slot < self._code.co_nlocals else slot + len(self._variables) - self._code.co_nlocals

    def constant(self, value: object) -> None:
        index = next((n for n, other in enumerate(self._constants) if other is value), len(self._constants))
        self._constants[index : index + 1] = [value]
        self.add("LOAD_CONST", index)

    def _slot(self, variable: int | str) -> int:
        return self._variables.index(variable) if isinstance(variable, str) else self._moved(variable)

    def load(self, variable: int | str) -> None:
        """Push one of the original's slots, or a new variable."""
        self.add("LOAD_FAST", self._slot(variable))

    def load_cell(self, slot: int) -> None:
        self.add(since(v11="LOAD_CLOSURE", v13="LOAD_FAST"), self._slot(slot))

    def store(self, variable: int | str) -> None:
        self.add("STORE_FAST", self._slot(variable))

    def _name(self, name: str) -> int:
        if name not in self._names:
            self._names.append(name)
        return self._names.index(name)

    def load_global(self, name: str) -> None:
        self.add("LOAD_GLOBAL", self._name(name) << 1)

    def get_attribute(self, name: str) -> None:
        self.add("LOAD_ATTR", self._name(name) << (MINOR >= 12))

    def call(self, count: int) -> None:
        """Call what lies under this many arguments, at least one, with no empty slot beside it."""
        self._widest = max(self._widest, count)
        for name in since(v11=("PRECALL", "CALL"), v12=("CALL",)):
            self.add(name, count - 1)

    def call_on_top(self, function: object, count: int) -> None:
        """Replace this many values by the function's result for them."""
        self.constant(function)
        for depth in range(count + 1, 1, -1):
            self.add("SWAP", depth)
        self.call(count)

    def replace_at(self, depth: int, function: object) -> None:
        """Replace one value by the function's result for it. The top of the stack has the depth 1."""
        if depth == 1:
            return self.call_on_top(function, 1)
        self.constant(function)
        self.add("COPY", depth + 1)
        self.call(1)
        self.add("SWAP", depth + 1)
        self.add("POP_TOP")

    def make_callee(self) -> None:
        """Put the empty slot that a call wants beside the top of the stack."""
        self.add("PUSH_NULL")
        if NULL_BELOW_CALLABLE:
            self.add("SWAP", 2)

    def unpack(self, count: int) -> None:
        self._widest = max(self._widest, count)
        self.add("UNPACK_SEQUENCE", count)

    def jump_if_none(self, label: Label) -> None:
        self.add(_IF + "NONE", label)

    def jump_if_false(self, label: Label) -> None:
        self.add(_IF + "FALSE", label)

    def compare_greater(self) -> None:
        self.add("COMPARE_OP", _GREATER)

    def finish(self) -> CodeType:
        steps = self._steps
        pieces = [_encode(op, 0 if op in JUMPS else arg, CACHE_UNITS[op]) for op, arg, _, _ in steps]
        jumps = [(n, op, self._labels[label]) for n, (op, label, _, _) in enumerate(steps) if op in JUMPS]
        places: list[int] = []
        # A jump that gets longer may need a prefix, which moves everything after it.
        while places != (places := [*itertools.accumulate((len(piece) // 2 for piece in pieces), initial=0)]):
            for n, op, target in jumps:
                distance, prefixes = places[target] - places[n + 1], len(pieces[n]) // 2 - 1 - CACHE_UNITS[op]
                pieces[n] = _encode(op, -distance if op in BACKWARD else distance, CACHE_UNITS[op], prefixes)
        handlers = []
        for handler, group in itertools.groupby(range(len(steps)), lambda n: steps[n][3]):
            if handler is not None:
                covered, target = list(group), places[self._labels[handler.target]]
                handlers.append(Handler(places[covered[0]], places[covered[-1] + 1], target, handler.depth_and_lasti))
        spans = [(len(piece) // 2, step[2]) for piece, step in zip(pieces, steps)]
        return self._code.replace(
            co_code=b"".join(pieces),
            co_consts=tuple(self._constants),
            co_names=tuple(self._names),
            co_varnames=self._variables,
            co_nlocals=len(self._variables),
            co_stacksize=self._code.co_stacksize + self._widest + _SPARE_STACK,
            co_linetable=_line_table(spans, self._code.co_firstlineno),
            co_exceptiontable=_exception_table(handlers),
        )


def leaves_empty_slot(listing: Listing, pc: int) -> bool:
    """Whether the instruction leaves a callee beside an empty slot, or would if it were not looking for a method."""
    step = listing.instructions[pc]
    return step.name in ("push_null", "load_callee", "load_method") or (step.name == "load_super" and step.arg[1])


def operand_count(listing: Listing, pc: int) -> int:
    """How many values a call takes above the two slots of its callee."""
    step = listing.instructions[pc]
    return int(1 + step.arg if step.name == "call_star" else step.arg[0] if step.name == "call" else step.arg + 1)


def callee_depths(listing: Listing) -> dict[int, int]:
    """How deep in the stack each call's callee lies, once every method is loaded bound."""
    steps, found = listing.instructions, {}
    pending: list[tuple[int, frozenset[int]]] = [(listing.start, frozenset())]
    seen = set()
    while pending:
        pc, empty = pending.pop()
        if pc in seen:
            continue
        seen.add(pc)
        step = steps[pc]
        if handler := listing.handlers[pc]:
            pending.append((handler.target, frozenset(slot for slot in empty if slot < handler.depth_and_lasti >> 1)))
        if step.is_call:
            depth = operand_count(listing, pc) + 2
            found[pc] = depth - (step.depth - depth in empty)
            empty -= {step.depth - depth}
        elif NULL_BELOW_CALLABLE and leaves_empty_slot(listing, pc):
            empty |= {steps[pc + 1].depth - (1 if step.name == "push_null" else 2)}
        pending += [(successor, empty) for successor in listing.successors(pc)]
    return found


def enters_context(listing: Listing, pc: int) -> bool:
    """Whether the instruction is the first of a `with`, whose manager is on top of the stack."""
    step, following = listing.instructions[pc], listing.instructions[pc + 1 : pc + 2]
    if step.name == "before_with":
        return bool(step.arg[0] == "__enter__")
    return any(after.name == "load_special" and after.arg == "__exit__" for after in following)
