"""Writes a function's bytecode with the `bytecode` library, one version-free instruction at a time."""

from collections.abc import Iterator, Mapping
from types import CodeType

import bytecode
from bytecode import BinaryOp, Compare, Instr
from bytecode import Label as Label
from bytecode.instr import InstrLocation, TryBegin, TryEnd

from pijit.cpython.frames import replace_constant
from pijit.cpython.host import hide
from pijit.cpython.layout import ITERATOR_SLOTS, MINOR, NULL_BELOW_CALLABLE, since
from pijit.cpython.originals import functools
from pijit.cpython.variables import PLACE, PROTECT, Item, delete_when_dead, share_variables

_BINARY = {"+": "ADD", "-": "SUBTRACT", "*": "MULTIPLY", "/": "TRUE_DIVIDE", "//": "FLOOR_DIVIDE", "%": "REMAINDER"}
_BINARY |= {"**": "POWER", "<<": "LSHIFT", ">>": "RSHIFT", "&": "AND", "|": "OR", "^": "XOR"}
_COMPARE = {"<": "LT", "<=": "LE", "==": "EQ", "!=": "NE", ">": "GT", ">=": "GE"}
_END_FOR = since(v11=(), v12=("END_FOR",), v13=("END_FOR", "POP_TOP"), v14=("END_FOR", "POP_ITER"))
_JUMP_IF = {truth: f"POP_JUMP{'_FORWARD' * (MINOR == 11)}_IF_{str(truth).upper()}" for truth in (False, True)}
_OPPOSITE = {_JUMP_IF[truth]: _JUMP_IF[not truth] for truth in _JUMP_IF}
LOAD_METHOD_ORDER = ("POP_TOP", "STORE_FAST") if NULL_BELOW_CALLABLE else ("STORE_FAST", "POP_TOP")
_NEAR = 70  # instructions, which with their caches seldom pass the 255 units of a jump without a prefix
# In the time of an average instruction of ordinary code. A call's depends on what is called.
_CHEAP_COST = since(v11=0.55, v13=0.7)  # from 3.13 the compiler pairs loads and stores, and we do not
_DEAR_COST, _COSTS = 1.8, {"CALL": 0.7, "COMPARE_OP": 1.0, "FOR_ITER": 1.0}
_CHEAP = {"LOAD_FAST", "LOAD_CONST", "STORE_FAST", "DELETE_FAST", "PUSH_NULL", "POP_TOP", "IS_OP", "UNARY_NOT"}
_CHEAP |= {"JUMP_FORWARD", "JUMP_BACKWARD_NO_INTERRUPT", *_OPPOSITE}
_instruction = functools.partial(Instr, location=InstrLocation(1, None, None, None))


class Assembler:
    """Collects instructions. Conditions must be real bools.

    No jump gives signal handlers a turn, except the one in `warm_up`.
    """

    def __init__(self, parameters: list[str]) -> None:
        self.parameters = parameters
        self.cost = 0.0  # of what has been added
        self.items: list[Item] = [("RESUME", 0)]
        self.constants: dict[object, object] = {}  # by the placeholders that the library sees
        self.kept_by_handlers: dict[Label, int] = {}  # how much of the stack, where that is not nothing
        self.large: set[str] = set()  # the variables that let go of their values as soon as they can
        self._placed: set[Label] = set()

    new_label = staticmethod(Label)

    def _add(self, name: str, *arg: object) -> None:
        self.items.append((name, *arg))
        self.cost += _CHEAP_COST if name in _CHEAP else _COSTS.get(name, _DEAR_COST)

    def add_cheap(self, name: str, *arg: object) -> None:
        """Add an instruction that takes no longer than a load once it is specialised."""
        self.items.append((name, *arg))
        self.cost += _CHEAP_COST

    def place(self, label: Label) -> None:
        self._placed.add(label)
        self.items.append((PLACE, label))

    def protect(self, handler: Label | None) -> None:
        """Send what the following instructions raise to `handler`, with the exception alone on the stack."""
        self.items.append((PROTECT, handler))

    def constant(self, value: object) -> None:
        """Push the very object. The library merges constants that look alike, so it only sees a placeholder."""
        self.constants[f"#{id(value)}"] = value
        self._add("LOAD_CONST", f"#{id(value)}")

    def load(self, name: str) -> None:
        self._add("LOAD_FAST", name)

    def store(self, name: str) -> None:
        self._add("STORE_FAST", name)

    def simple(self, name: str, *arg: int) -> None:
        """Add an instruction that every release spells alike."""
        self._add(name, *arg)

    def binary(self, symbol: str) -> None:
        self._add("BINARY_OP", BinaryOp[_BINARY[symbol]])

    def compare(self, symbol: str) -> None:
        self._add("COMPARE_OP", Compare[_COMPARE[symbol]])

    def get_item(self) -> None:
        self._add("BINARY_OP", BinaryOp["SUBSCR"]) if MINOR >= 14 else self._add("BINARY_SUBSCR")

    def get_attribute(self, name: str) -> None:
        self._add("LOAD_ATTR", (False, name) if MINOR >= 12 else name)

    def set_attribute(self, name: str) -> None:
        self._add("STORE_ATTR", name)

    def get_method(self, name: str) -> None:
        self._add("LOAD_ATTR", (True, name)) if MINOR >= 12 else self._add("LOAD_METHOD", name)

    def require_method(self, name: str) -> None:
        """Drop the object on the stack, and raise unless the name is a method of its class that it does not hide."""
        self.get_method(name)
        for step in LOAD_METHOD_ORDER:
            self._add(step, *["method"] * (step == "STORE_FAST"))
        self._add("DELETE_FAST", "method")

    def before_callee(self) -> None:
        if NULL_BELOW_CALLABLE:
            self._add("PUSH_NULL")

    def after_callee(self) -> None:
        if not NULL_BELOW_CALLABLE:
            self._add("PUSH_NULL")

    def call(self, count: int) -> None:
        if MINOR == 11:
            self.items.append(("PRECALL", count))
        self._add("CALL", count)

    def jump(self, label: Label) -> None:
        self._add("JUMP_BACKWARD_NO_INTERRUPT" if label in self._placed else "JUMP_FORWARD", label)

    def jump_if(self, expected: bool, label: Label) -> None:
        """Jump forward if the condition on the stack is as expected."""
        self._add(_JUMP_IF[expected], label)

    def begin_loop(self) -> None:
        """Keep the iterator that is on the stack there."""
        if ITERATOR_SLOTS > 1:
            self._add("PUSH_NULL")

    def next_in_loop(self, variable: str | None, exhausted: Label) -> None:
        """Store or drop the next item. `place_exhausted` must place the label, where the iterator is gone."""
        self._add("FOR_ITER", exhausted)
        self.store(variable) if variable else self._add("POP_TOP")

    def end_loop(self) -> None:
        for _ in range(ITERATOR_SLOTS):
            self._add("POP_TOP")

    def next_or_jump(self, variable: str | None, exhausted: Label) -> None:
        self.begin_loop()
        self.next_in_loop(variable, exhausted)
        self.end_loop()

    def place_exhausted(self, label: Label) -> None:
        self.place(label)
        for name in _END_FOR:
            self._add(name)

    def warm_up(self) -> None:
        """Have 3.11 specialise the code, which it does only after a few `RESUME`s or backward jumps."""
        if MINOR == 11:
            again, done = Label(), Label()
            self.constant((None,) * 8)
            self._add("GET_ITER")
            self.place(again)
            self._add("FOR_ITER", done)
            self._add("POP_TOP")
            self._add("JUMP_BACKWARD", again)
            self.place(done)

    def finish(self, name: str) -> CodeType:
        """Make the code of a hidden function."""
        items = delete_when_dead(self.items, self.parameters, self.large)
        made = assemble(share_variables(items, self.parameters), self.parameters, self.kept_by_handlers)
        finished = hide(made).replace(co_name=name, co_qualname=name, co_consts=tuple([None for _ in made.co_consts]))
        for index, placeholder in enumerate(made.co_consts):  # `replace` would intern strings, even inside tuples
            replace_constant(finished, index, self.constants.get(placeholder))
        return finished


def _instructions(items: list[Item], kept: Mapping[Label, int]) -> Iterator[Instr | Label | TryBegin | TryEnd]:
    """Put the items in the library's terms. A protected stretch must end at each label, and none can be used twice."""
    places = {item[1]: index for index, item in enumerate(items) if item[0] is PLACE}
    handler, begun = None, None
    for index, (name, *arg) in enumerate(items):
        if begun is not None and (name is PLACE or (name is PROTECT and arg[0] is not handler)):
            yield TryEnd(begun)
            begun = None
        if name is PROTECT:
            handler = arg[0]
            continue
        if name is PLACE:
            yield arg[0]
            continue
        if handler is not None and begun is None:
            yield (begun := TryBegin(handler, push_lasti=False, stack_depth=kept.get(handler, 0)))
        if name in _OPPOSITE and places[arg[0]] - index > _NEAR:
            # A prefix would be run on every pass, and keep 3.11 from specialising the comparison before it.
            past = Label()
            yield from (_instruction(_OPPOSITE[name], past), _instruction("JUMP_FORWARD", arg[0]))
            yield from (TryEnd(begun), past) if begun else (past,)
            begun = None
        else:
            yield _instruction(name, *arg)
    if begun is not None:
        yield TryEnd(begun)


def assemble(items: list[Item], parameters: list[str], kept: Mapping[Label, int], stack: int | None = None) -> CodeType:
    """Have the library encode the items. It measures the stack, unless that is given."""
    code = bytecode.Bytecode(list(_instructions(items, kept)))
    code.filename, code.argnames, code.argcount = "<pijit>", parameters, len(parameters)
    code.flags = bytecode.CompilerFlags.OPTIMIZED | bytecode.CompilerFlags.NEWLOCALS
    return code.to_code(stacksize=stack, compute_exception_stack_depths=False)
