"""Turns the bytecode of any supported release into one instruction set.

The stack of a decoded instruction is the real one, slot for slot, so that a frame can be resumed at any of them.
"""

import opcode
from collections.abc import Callable
from types import CodeType

from pijit.cpython.layout import ITERATOR_SLOTS, MINOR, since
from pijit.cpython.originals import bisect
from pijit.platform.light_typing import Any, NamedTuple

_EXTENDED_ARG = opcode.opmap["EXTENDED_ARG"]
JUMPS = frozenset(opcode.hasjrel)
BACKWARD = frozenset(op for op in JUMPS if "BACKWARD" in opcode.opname[op] or opcode.opname[op] == "END_ASYNC_FOR")
_NO_FALL_THROUGH = frozenset(
    "JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT RETURN_VALUE RETURN_CONST RAISE_VARARGS RERAISE".split()
)
_PRIVATE: Any = opcode
_cached = _PRIVATE._inline_cache_entries
CACHE_UNITS: list[int] = [_cached.get(name, 0) for name in opcode.opname] if MINOR >= 13 else _cached  # by opcode


class Raw:
    """One real instruction, with its prefixes and caches. Positions count two-byte units."""

    __slots__ = ("arg", "caches", "end", "op", "start")

    def __init__(self, start: int, end: int, op: int, arg: int, caches: int) -> None:
        self.start, self.end, self.op = start, end, op
        self.arg, self.caches = arg, caches

    @property
    def destination(self) -> int:
        return self.end - self.arg if self.op in BACKWARD else self.end + self.arg


class Instruction:
    __slots__ = ("arg", "depth", "falls_through", "name", "opname", "raw", "target")

    def __init__(self, name: str, arg: Any, raw: list[Raw], opname: str) -> None:
        self.name, self.arg, self.raw = name, arg, raw
        self.opname, self.falls_through = opname, opname not in _NO_FALL_THROUGH
        self.target = -1  # where it may jump
        self.depth = -1  # of the stack before it; -1 if it cannot be reached

    @property
    def unit(self) -> int:
        """Where its own opcode stands, after any prefixes."""
        return self.raw[-1].end - self.raw[-1].caches - 1

    @property
    def is_call(self) -> bool:
        return self.name in ("call", "call_kw", "call_star")


class Handler(NamedTuple):
    start: int
    end: int
    target: int
    depth_and_lasti: int

    def shifted(self, units: int) -> "Handler":
        return Handler(self.start + units, self.end + units, self.target + units, self.depth_and_lasti)


def read_raw(code: CodeType) -> list[Raw]:
    ops, args = code.co_code[::2], code.co_code[1::2]
    found: list[Raw] = []
    start = unit = arg = 0
    count = len(ops)
    while unit < count:
        op, arg = ops[unit], arg << 8 | args[unit]
        caches = CACHE_UNITS[op]
        unit += 1 + caches
        if op != _EXTENDED_ARG:
            found.append(Raw(start, unit, op, arg, caches))
            start, arg = unit, 0
    return found


def read_handlers(code: CodeType) -> list[Handler]:
    numbers, value = [], 0
    for byte in code.co_exceptiontable:
        value = value << 6 | byte & 63
        if not byte & 64:
            numbers.append(value)
            value = 0
    rows = zip(*[iter(numbers)] * 4, strict=True)
    return [Handler(start, start + size, target, depth) for start, size, target, depth in rows]


def slot_names(code: CodeType) -> tuple[str, ...]:
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    return code.co_varnames + cells + code.co_freevars


Decoded = tuple[str, Any]
Rule = Callable[[CodeType, int], Decoded]


def _fixed(name: str, value: Any = None) -> Rule:
    return lambda code, arg: (name, value)


def _numbered(name: str) -> Rule:
    return lambda code, arg: (name, arg)


def _named(name: str) -> Rule:
    return lambda code, arg: (name, code.co_names[arg])


def _pair(first: str, second: str) -> Rule:
    return lambda code, arg: ("pair", ((first, arg >> 4), (second, arg & 15)))


def _binary(code: CodeType, arg: int) -> Decoded:
    name, symbol = _PRIVATE._nb_ops[arg]
    if symbol == "[]":
        return "get_item", None
    return "binary", (symbol.removesuffix("="), "INPLACE" in name)


_COMPARISON_SHIFT = since(v11=0, v12=4, v13=5)


def _compare(code: CodeType, arg: int) -> Decoded:
    return "compare", (opcode.cmp_op[arg >> _COMPARISON_SHIFT], MINOR >= 13 and bool(arg & 16))


def _load_attr(code: CodeType, arg: int) -> Decoded:
    if MINOR == 11:
        return "load_attr", code.co_names[arg]
    return "load_method" if arg & 1 else "load_attr", code.co_names[arg >> 1]


_INTRINSICS: dict[int, Decoded] = {4: ("wrap_yielded", None), 5: ("unary", "+"), 6: ("list_to_tuple", None)}
# These have only the general form. Their argument is how many values they look at, and how many they replace.
_INTRINSICS |= dict.fromkeys((1, 7, 8, 9, 10, 11), ("without_rule", (1, 1)))  # an echo; type parameters and aliases
_REGROUP_EXCEPTIONS = 1  # the one with two operands that is not about type parameters
_CONDITIONS = {"TRUE": "true", "FALSE": "false", "NONE": "none", "NOT_NONE": "not_none"}

_RULES: dict[str, Rule] = {
    **dict.fromkeys(("NOP", "RESUME", "NOT_TAKEN", "COPY_FREE_VARS"), _fixed("nop")),
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_CLOSURE"), _numbered("load_local")),
    **dict.fromkeys(("LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"), _pair("load_local", "load_local")),
    **dict.fromkeys(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"), _fixed("jump")),
    **{
        f"POP_JUMP{way}_IF_{name}": _fixed("branch", condition)
        for way in ("", "_FORWARD", "_BACKWARD")
        for name, condition in _CONDITIONS.items()
    },
    "JUMP_IF_TRUE_OR_POP": _fixed("branch_or_pop", True),
    "JUMP_IF_FALSE_OR_POP": _fixed("branch_or_pop", False),
    "STORE_FAST_LOAD_FAST": _pair("store_local", "load_local"),
    "STORE_FAST_STORE_FAST": _pair("store_local", "store_local"),
    "LOAD_FAST_AND_CLEAR": _numbered("take_local"),
    "STORE_FAST": _numbered("store_local"),
    "DELETE_FAST": _numbered("delete_local"),
    # A copy of armed code may have been given fewer constants than its dead gates name.
    "LOAD_CONST": lambda code, arg: ("load_const", code.co_consts[arg] if arg < len(code.co_consts) else None),
    "LOAD_SMALL_INT": _numbered("load_const"),
    "LOAD_COMMON_CONSTANT": lambda code, arg: ("load_const", _PRIVATE._common_constants[arg]),
    "LOAD_ASSERTION_ERROR": _fixed("load_const", AssertionError),
    "MAKE_CELL": _numbered("make_cell"),
    "LOAD_DEREF": _numbered("load_deref"),
    "STORE_DEREF": _numbered("store_deref"),
    "LOAD_GLOBAL": lambda code, arg: ("load_callee" if arg & 1 else "load_global", code.co_names[arg >> 1]),
    "STORE_GLOBAL": _named("store_global"),
    "DELETE_GLOBAL": _named("delete_global"),
    "DELETE_NAME": _named("delete_name"),
    "LOAD_NAME": _named("load_name"),
    "STORE_NAME": _named("store_name"),
    "LOAD_ATTR": _load_attr,
    "LOAD_METHOD": _named("load_method"),
    "LOAD_SUPER_ATTR": lambda code, arg: ("load_super", (code.co_names[arg >> 2], bool(arg & 1))),
    "STORE_ATTR": _named("store_attr"),
    "DELETE_ATTR": _named("delete_attr"),
    "DELETE_DEREF": _numbered("delete_deref"),
    "POP_TOP": _fixed("pop", 1),
    "POP_ITER": _fixed("pop", ITERATOR_SLOTS),
    "COPY": _numbered("copy"),
    "SWAP": _numbered("swap"),
    "PUSH_NULL": _fixed("push_null"),
    "BINARY_OP": _binary,
    "UNARY_NEGATIVE": _fixed("unary", "-"),
    "UNARY_POSITIVE": _fixed("unary", "+"),
    "UNARY_INVERT": _fixed("unary", "~"),
    "UNARY_NOT": _fixed("not"),
    "TO_BOOL": _fixed("to_bool"),
    "COMPARE_OP": _compare,
    "IS_OP": _numbered("is"),
    "CONTAINS_OP": _numbered("contains"),
    "BINARY_SUBSCR": _fixed("get_item"),
    "STORE_SUBSCR": _fixed("set_item"),
    "DELETE_SUBSCR": _fixed("delete_item"),
    "BINARY_SLICE": _fixed("get_slice"),
    "STORE_SLICE": _fixed("set_slice"),
    "BUILD_TUPLE": _numbered("build_tuple"),
    "BUILD_LIST": _numbered("build_list"),
    "BUILD_SET": _numbered("build_set"),
    "BUILD_MAP": _numbered("build_dict"),
    "BUILD_CONST_KEY_MAP": _numbered("build_keyed_dict"),
    "BUILD_SLICE": _numbered("build_slice"),
    "BUILD_STRING": _numbered("build_string"),
    "FORMAT_VALUE": lambda code, arg: ("format", (arg & 3, bool(arg & 4))),
    "FORMAT_SIMPLE": _fixed("format", (0, False)),
    "FORMAT_WITH_SPEC": _fixed("format", (0, True)),
    "CONVERT_VALUE": lambda code, arg: ("format", (arg, False)),
    "LIST_APPEND": _numbered("list_append"),
    "LIST_EXTEND": _numbered("list_extend"),
    "DICT_MERGE": _numbered("dict_merge"),
    "SET_ADD": _numbered("set_add"),
    "SET_UPDATE": _numbered("set_update"),
    "IMPORT_NAME": lambda code, arg: ("import_name", code.co_names[arg >> since(v11=0, v15=2)]),
    "MAP_ADD": _numbered("dict_add"),
    "LIST_TO_TUPLE": _fixed("list_to_tuple"),
    "CALL_INTRINSIC_1": lambda code, arg: _INTRINSICS.get(arg, ("opaque", None)),
    "CALL_INTRINSIC_2": lambda code, arg: ("opaque", None) if arg == _REGROUP_EXCEPTIONS else ("without_rule", (2, 2)),
    "IMPORT_FROM": _fixed("without_rule", (1, 0)),
    "PRINT_EXPR": _fixed("without_rule", (1, 1)),
    "BUILD_TEMPLATE": _fixed("without_rule", (2, 2)),
    "BUILD_INTERPOLATION": lambda code, arg: ("without_rule", (2 + (arg & 1),) * 2),
    "LOAD_BUILD_CLASS": _fixed("load_class_builder"),
    "UNPACK_SEQUENCE": _numbered("unpack"),
    "GET_LEN": _fixed("get_len"),
    "MATCH_SEQUENCE": _fixed("match_flag", 1 << 5),
    "MATCH_MAPPING": _fixed("match_flag", 1 << 6),
    "MATCH_CLASS": _numbered("match_class"),
    "MATCH_KEYS": _fixed("match_keys"),
    "UNPACK_EX": lambda code, arg: ("unpack_star", (arg & 255, arg >> 8)),
    "DICT_UPDATE": _numbered("dict_update"),
    "GET_ITER": _fixed("get_iter"),
    "GET_YIELD_FROM_ITER": _fixed("get_iter"),
    "FOR_ITER": _fixed("for_iter"),
    "SEND": _fixed("send"),
    "GET_AWAITABLE": _fixed("get_awaitable"),
    "GET_AITER": _fixed("get_aiter"),
    "GET_ANEXT": _fixed("get_anext"),
    "END_ASYNC_FOR": _fixed("end_async_for"),
    "ASYNC_GEN_WRAP": _fixed("wrap_yielded"),
    "CALL": lambda code, arg: ("call", (arg, ())),
    "CALL_KW": _numbered("call_kw"),
    "CALL_FUNCTION_EX": lambda code, arg: ("call_star", MINOR >= 14 or bool(arg & 1)),
    "MAKE_FUNCTION": lambda code, arg: ("make_function", arg if MINOR < 13 else 0),
    "SET_FUNCTION_ATTRIBUTE": _numbered("set_function_attribute"),
    "RETURN_VALUE": _fixed("return"),
    "RETURN_CONST": lambda code, arg: ("return_const", code.co_consts[arg]),
    "YIELD_VALUE": _fixed("yield"),
    "RAISE_VARARGS": _numbered("throw"),
    "RERAISE": _numbered("reraise"),
    "PUSH_EXC_INFO": _fixed("push_exc_info"),
    "POP_EXCEPT": _fixed("pop_except"),
    "CHECK_EXC_MATCH": _fixed("match_exception"),
    "WITH_EXCEPT_START": _fixed("exit_with_error", since(v11=1, v14=2)),  # the slots that `__exit__` takes
    "BEFORE_WITH": _fixed("before_with", ("__enter__", "__exit__")),
    "BEFORE_ASYNC_WITH": _fixed("before_with", ("__aenter__", "__aexit__")),
    "LOAD_SPECIAL": lambda code, arg: ("load_special", ("__enter__", "__exit__", "__aenter__", "__aexit__")[arg]),
}
_OPAQUE = _fixed("opaque")

# An exhausted iterator skips the instructions that would pop it, so the decoded jump goes past them.
_SKIPPED = {"for_iter": since(v11=0, v12=1, v13=2), "send": since(v11=0, v12=1)}


def decode(code: CodeType) -> list[Instruction]:
    found: list[Instruction] = []
    jumps: list[Instruction] = []
    index: dict[int, int] = {}  # of the instruction that starts at each unit
    raws: list[Raw] = []
    keywords: tuple[str, ...] = ()
    opnames = opcode.opname
    for raw in read_raw(code):
        raws.append(raw)
        opname = opnames[raw.op]
        if opname == "KW_NAMES":  # the interpreter carries state from this and from PRECALL to the CALL
            keywords = code.co_consts[raw.arg]
        elif opname != "PRECALL":
            name, arg = _RULES.get(opname, _OPAQUE)(code, raw.arg)
            index[raws[0].start] = len(found)
            found.append(Instruction(name, (raw.arg, keywords) if keywords else arg, raws, opname))
            if raw.op in JUMPS and opname != "END_ASYNC_FOR":
                jumps.append(found[-1])
            raws, keywords = [], ()
    for instruction in jumps:
        instruction.target = index[instruction.raw[-1].destination]
    handlers = [(index[h.target], (h.depth_and_lasti >> 1) + 1 + (h.depth_and_lasti & 1)) for h in read_handlers(code)]
    start = body_start(found)
    has_iterator = any(instruction.name == "get_iter" for instruction in found[:start])  # a generator expression's
    _measure_depths(found, [*handlers, (start, ITERATOR_SLOTS * has_iterator)])
    for instruction in jumps:
        instruction.target += _SKIPPED.get(instruction.name, 0)
    return found


def body_start(instructions: list[Instruction]) -> int:
    """The first instruction after the prologue, which makes the cells and the generator."""
    for pc, instruction in enumerate(instructions):
        if instruction.opname == "RESUME" and instruction.raw[0].arg & 7 == 0 and instructions[pc + 1].name != "return":
            return pc + 1
    return 0  # hidden code


_TAKE_ARGUMENTS = frozenset(_PRIVATE.hasarg if MINOR >= 12 else range(opcode.HAVE_ARGUMENT, 256))


def _measure_depths(instructions: list[Instruction], pending: list[tuple[int, int]]) -> None:
    effect, count = opcode.stack_effect, len(instructions)
    while pending:
        pc, depth = pending.pop()
        while pc < count and (instruction := instructions[pc]).depth < 0:
            instruction.depth = depth
            for raw in instruction.raw:
                arg = raw.arg if raw.op in _TAKE_ARGUMENTS else None
                if instruction.target >= 0:  # a jump is never made of several
                    pending.append((instruction.target, depth + effect(raw.op, arg, jump=True)))
                depth += effect(raw.op, arg, jump=False)
            if not instruction.falls_through:
                break
            pc += 1


def handlers_by_instruction(code: CodeType, instructions: list[Instruction]) -> list[Handler | None]:
    """Return the handler of each instruction.

    The one that only turns a generator's StopIteration into an error is left out.
    """
    found: list[Handler | None] = [None] * len(instructions)
    if code.co_exceptiontable:
        index = {instruction.raw[0].start: pc for pc, instruction in enumerate(instructions)}
        units = [instruction.raw[-1].start for instruction in instructions]
        for start, end, target, depth in read_handlers(code):
            first, last = bisect.bisect_left(units, start), bisect.bisect_left(units, end)
            if instructions[index[target]].opname != "CALL_INTRINSIC_1":
                found[first:last] = [Handler(first, last, index[target], depth)] * (last - first)
    return found
