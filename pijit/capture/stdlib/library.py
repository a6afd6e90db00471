"""C functions that run no user code when their arguments are of certain types, so that a region may call them.

A signature has a letter for each argument; `?` makes the rest optional and `*` repeats the last.
Other modules add rows with `add_rows`, and letters to `LETTERS`.
"""

import _random
from collections.abc import Mapping
from types import BuiltinFunctionType, MethodDescriptorType, NoneType
from typing import Any, NamedTuple

from pijit.capture import standins
from pijit.capture.objects import getters, text, virtuals
from pijit.capture.walker.builder import bits_of
from pijit.capture.walker.hints import ITEMS, Made, keys_of
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython.iterators import DICT_VIEWS
from pijit.cpython.originals import array, cmath, collections, functools, io, math, operator, struct, time
from pijit.graph import kinds, ops
from pijit.graph.kinds import ANY, BIG, BOOL, BYTES, COMPLEX, FLOAT, INT, LIST, NONE, STR, TUPLE, UINT, Kind
from pijit.graph.nodes import Value, ValueNode
from pijit.graph.ops import CALL_ADVANCE, CALL_CONSTANT, CALL_READ, CALL_WRITE, Op
from pijit.graph.printer import describe
from pijit.guard.holding import is_atom
from pijit.reasons import Reason

deque = collections.deque
COLLECTIONS = (
    list,
    tuple,
    str,
    bytes,
    bytearray,
    range,
    dict,
    collections.defaultdict,
    set,
    frozenset,
    deque,
    array.array,
    *DICT_VIEWS,
)

LETTERS: dict[str, tuple[type, ...]] = {
    "i": (int, bool),
    "I": (int, bool, NoneType),
    "r": (int, bool, float),
    "n": (int, bool, float, complex),
    "t": (int, bool, float, str),
    "s": (str,),
    "S": (str, NoneType),
    "b": (bytes, bytearray),
    "B": (bytes, bytearray, NoneType, int),
    "l": (list,),
    "q": (list, tuple),
    "d": (dict, collections.defaultdict),
    "e": (set, frozenset),
    "Q": (deque,),
    "A": (array.array,),
    "c": COLLECTIONS,
}
# Checked as they run: "p" compares and hashes without user code, "P" also prints so.
_CHECKED = "pP"
# For these letters, a member or a getter of the argument must also give an object of one of these classes.
HOLDING: dict[str, tuple[object, tuple[type, ...]]] = {}


class Row(NamedTuple):
    signature: str
    op: Op
    result: Kind
    items: Any = None  # an example of the result's items; or the index of the argument whose items they are
    keywords: Mapping[str, str] = {}  # the letter of each keyword that it takes, if the value is a constant
    is_audited: bool = False  # it calls the audit hooks
    example: object = None  # of a result whose kind varies


ROWS: dict[int, list[Row]] = {}
_alive: list[Any] = []
_CLASS_METHODS: dict[Any, Any] = {}
_WITH_KEYWORDS: dict[Any, Any] = {}  # compiled code holds them only weakly


def canonical(function: Any, keep: bool = False) -> Any:
    """Give the one object that stands for a C function. A builtin class binds its class methods anew each time."""
    if type(function) is BuiltinFunctionType and type(function.__self__) is type:
        function = (_CLASS_METHODS.setdefault if keep else _CLASS_METHODS.get)(function, function)
    return function


def _is_defined_by(cls: type, name: str, method: object) -> bool:
    """Whether the method is the class's own. A few C classes, such as `_random.Random`, can be patched."""
    return (
        isinstance(method, BuiltinFunctionType | MethodDescriptorType)
        and method.__qualname__ == f"{cls.__name__}.{name}"
    )


def add_rows(
    owner: Any,
    names: str,
    signature: str,
    result: Kind = ANY,
    op: Op = CALL_CONSTANT,
    items: Any = None,
    is_audited: bool = False,
    example: object = None,
    **keywords: str,
) -> None:
    for name in names.split():
        function = owner[name] if type(owner) is dict else getattr(owner, name)
        if type(owner) is type and not _is_defined_by(owner, name, function):
            continue
        _alive.append(canonical(function, keep=True))
        ROWS.setdefault(id(_alive[-1]), []).append(Row(signature, op, result, items, keywords, is_audited, example))


_builtins: dict[str, Any] = {
    f.__name__: f
    for f in (str, repr, ascii, format, int, float, round, ord, chr, bin, hex, oct, pow, divmod, hash, list, tuple)
}
_CONSTRUCTORS: tuple[Any, ...] = (bytes, bytearray, array.array, complex)
_builtins |= {f.__name__: f for f in _CONSTRUCTORS}
add_rows(_builtins, "str repr ascii", "P", STR, CALL_READ)
add_rows(_builtins, "str", "", STR)
add_rows(_builtins, "format", "P?s", STR, CALL_READ)
add_rows(_builtins, "chr bin hex oct", "i", STR)
add_rows(_builtins, "int", "t?i", BIG)
add_rows(_builtins, "ord", "b", INT, CALL_READ)
add_rows(_builtins, "float", "t", FLOAT)
add_rows(_builtins, "complex", "n", COMPLEX)
add_rows(_builtins, "complex", "rr", COMPLEX)  # with a complex among two it warns, from 3.14 on
add_rows(_builtins, "round", "r?I")
add_rows(_builtins, "pow", "iii", BIG)
add_rows(_builtins, "divmod", "rr", TUPLE)
add_rows(_builtins, "hash", "p", INT)
add_rows(_builtins, "list", "c", LIST, CALL_READ, 0)
add_rows(_builtins, "tuple", "c", TUPLE, CALL_READ, 0)
add_rows(_builtins, "bytes", "?P", BYTES, CALL_READ)
add_rows(_builtins, "bytearray", "?P", kinds.exact(bytearray), CALL_READ)
add_rows(_builtins, "array", "s?P", kinds.exact(array.array), CALL_READ, is_audited=True)
add_rows(operator, "mod", "sP", STR, CALL_READ)

add_rows(
    math, "sqrt exp expm1 log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", "r", FLOAT
)
add_rows(math, "sinh cosh tanh asinh acosh atanh erf erfc gamma lgamma fabs degrees radians cbrt exp2", "r", FLOAT)
add_rows(math, "log", "r?r", FLOAT)
add_rows(math, "atan2 pow fmod copysign remainder ldexp", "rr", FLOAT)
add_rows(math, "hypot", "r*", FLOAT)
add_rows(math, "floor ceil trunc", "r", BIG)
add_rows(math, "isnan isinf isfinite", "r", BOOL)
add_rows(math, "isclose", "rr", BOOL)
add_rows(math, "modf frexp", "r", TUPLE)
add_rows(math, "gcd lcm isqrt factorial comb perm", "i*", BIG)
add_rows(math, "fsum", "P", FLOAT, CALL_READ)
add_rows(math, "dist", "PP", FLOAT, CALL_READ)
add_rows(cmath, "exp log log10 sqrt sin cos tan sinh cosh tanh", "n", COMPLEX)
add_rows(cmath, "rect", "rr", COMPLEX)
add_rows(cmath, "phase", "n", FLOAT)
add_rows(cmath, "polar", "n", TUPLE)
add_rows(int, "bit_length bit_count", "i", INT)
add_rows(int, "to_bytes", "i?is", BYTES, length="i", byteorder="s", signed="i")
add_rows(int, "from_bytes", "b?s", BIG, CALL_READ, byteorder="s", signed="i")
add_rows(float, "is_integer", "r", BOOL)
add_rows(complex, "conjugate", "n", COMPLEX)

add_rows(str, "lower upper casefold capitalize title swapcase", "s", STR)
add_rows(
    str, "isdigit isalpha isalnum isspace isupper islower isdecimal isnumeric isidentifier isascii istitle", "s", BOOL
)
add_rows(str, "strip lstrip rstrip", "s?S", STR)
add_rows(str, "removeprefix removesuffix", "ss", STR)
add_rows(str, "split rsplit", "s?Si", LIST, items="", sep="S", maxsplit="i")
add_rows(str, "splitlines", "s?i", LIST, items="", keepends="i")
add_rows(str, "partition rpartition", "ss", TUPLE, items="")
add_rows(str, "find rfind index rindex count", "ss?II", INT)
add_rows(str, "startswith endswith", "sP?II", BOOL)
add_rows(str, "replace", "sss?i", STR)
add_rows(str, "center ljust rjust zfill", "si?s", STR)
add_rows(str, "join", "sq", STR, CALL_READ)
add_rows(str, "join", "ss", STR)
add_rows(str, "join", "sd", STR, CALL_READ)
add_rows(str, "join", "se", STR, CALL_READ)
add_rows(str, "join", "sQ", STR, CALL_READ)
add_rows(str, "encode", "s", BYTES)
add_rows(str, "format", "s?P*", STR, CALL_READ)
add_rows(operator, "contains", "ss", BOOL)
for _cls in (bytes, bytearray):
    add_rows(_cls, "find rfind index count", "bB?II", INT, CALL_READ)
    add_rows(_cls, "startswith endswith", "bb?II", BOOL, CALL_READ)
    add_rows(_cls, "strip lstrip rstrip lower upper", "b?B", kinds.exact(_cls), CALL_READ)
    add_rows(_cls, "join", "bP", kinds.exact(_cls), CALL_READ)
    add_rows(_cls, "decode hex", "b", STR, CALL_READ)
add_rows(operator, "contains", "bB", BOOL, CALL_READ)
add_rows(bytearray, "append", "bi", NONE, CALL_WRITE)
add_rows(bytearray, "extend", "bb", NONE, CALL_WRITE)
add_rows(operator, "iadd", "bb", kinds.exact(bytearray), CALL_WRITE)
add_rows(array.array, "append", "Ar", NONE, CALL_WRITE)
add_rows(array.array, "tolist", "A", LIST, CALL_READ)
add_rows(struct, "pack", "s?P*", BYTES, CALL_READ)
add_rows(struct, "unpack", "sb", TUPLE, CALL_READ)
add_rows(struct, "unpack_from", "sb?i", TUPLE, CALL_READ)

add_rows(struct.Struct, "pack", "a?P*", BYTES, CALL_READ)
add_rows(struct.Struct, "unpack", "ab", TUPLE, CALL_READ)

add_rows(list, "copy", "a", LIST, CALL_READ, 0)
add_rows(list, "reverse", "a", NONE, CALL_WRITE)
add_rows(list, "extend", "ac", NONE, CALL_WRITE)
add_rows(deque, "pop popleft", "Q", ANY, CALL_ADVANCE)
add_rows(deque, "rotate", "Q?i", NONE, CALL_ADVANCE)
add_rows(io.BytesIO, "read readline", "a?I", BYTES, CALL_ADVANCE)
add_rows(io.BytesIO, "write", "ab", INT, CALL_WRITE)
add_rows(io.StringIO, "write", "as", INT, CALL_ADVANCE)
add_rows(time, "time perf_counter monotonic process_time", "", FLOAT, CALL_ADVANCE)
add_rows(_random.Random, "random", "a", FLOAT, CALL_ADVANCE)
add_rows(_random.Random, "getrandbits", "ai", BIG, CALL_ADVANCE)


def _letters(signature: str, count: int) -> str | None:
    required, _, optional = signature.removesuffix("*").partition("?")
    letters = required + optional
    if signature.endswith("*"):
        letters += letters[-1] * (count - len(letters))
    return letters[:count] if len(required) <= count <= len(letters) else None


def _fits(cx: Interpreter, letter: str, value: Value) -> bool:
    if letter in "apP":
        return True
    cls = virtuals.class_of(cx, cx.narrow(value))
    return any(cls is allowed for allowed in LETTERS[letter])


def _holds_what_fits(cx: Interpreter, letter: str, value: Value) -> bool:
    descriptor, allowed = HOLDING[letter]
    if cx.failed(ops.GUARD):
        return False
    held, fits = getters.read(cx, value, descriptor), cx.const(False)
    for cls in allowed:
        fits = cx.emit(ops.BOOL_OPS["or"], fits, cx.emit(ops.TEST_KIND, held, attr=kinds.exact(cls)))
    cx.guard(fits)
    return True


def _row_for(cx: Interpreter, function: Any, args: list[Value], named: Mapping[str, Value] = {}) -> tuple[Row, str]:
    for row in ROWS.get(id(function), ()):
        letters = _letters(row.signature, len(args))
        if letters is None or not named.keys() <= row.keywords.keys():
            continue
        pairs = [*zip(letters, args, strict=True), *((row.keywords[name], value) for name, value in named.items())]
        if all(_fits(cx, letter, arg) for letter, arg in pairs):
            if not all(_holds_what_fits(cx, letter, arg) for letter, arg in pairs if letter in HOLDING):
                continue
            if row.is_audited:
                cx.require_unaudited(describe(function))
            return row, letters
    raise Opaque(describe(function), Reason.CALL)


def _callable(cx: Interpreter, function: Any, named: Mapping[str, Value]) -> Any:
    """What the region calls with the positional arguments alone."""
    if not named:
        return function
    nodes = {name: cx.node(value) for name, value in named.items()}
    if not all(node.is_const and node.kind.test != "scalar" and is_atom(node.attr) for node in nodes.values()):
        raise Opaque(f"{describe(function)} with a keyword that is not constant", Reason.CALL)
    key = id(function), *((name, bits_of(node.attr)) for name, node in nodes.items())
    bound = functools.partial(function, **{name: node.attr for name, node in nodes.items()})
    return _WITH_KEYWORDS.setdefault(key, bound)


def _operands(cx: Interpreter, letters: str, args: list[Value]) -> list[ValueNode]:
    nodes = [
        cx.view_of(cx.real(arg)) if letter not in "apP" else cx.real(arg)
        for letter, arg in zip(letters, args, strict=True)
    ]
    for letter, node in zip(letters, nodes, strict=True):
        if letter in _CHECKED and not is_printable(cx.view_of(node).kind):
            cx.emit(ops.GUARD_PLAIN, node, attr=letter)
    return nodes


def may_attempt(cx: Interpreter, function: Any, args: list[Value]) -> bool:
    """Whether `standins.attempt` may make the call. Its checks are made here, since that may be resumed in CPython."""
    row, letters = _row_for(cx, function, args)
    _operands(cx, letters, args)
    return not row.op.writes


def attempt(cx: Interpreter, function: ValueNode, args: list[Value]) -> ValueNode:
    row, letters = _row_for(cx, function.attr, args)
    answer = cx.emit(ops.ATTEMPT, function, *_operands(cx, letters, args), attr=standins.attempt)
    cx.hints.set(answer, [0] if row.result is BIG else [] if row.result is ANY else [Made(row.result)])
    return answer


def call(cx: Interpreter, function: Any, args: list[Value], named: Mapping[str, Value] = {}) -> ValueNode:
    function = canonical(function)
    row, letters = _row_for(cx, function, args, named)
    if not named and (answer := text.shortcut(cx, function, args)) is not None:
        return answer
    function = _callable(cx, function, named)
    nodes = _operands(cx, letters, args)
    if row.op is CALL_ADVANCE and row.result is ANY:
        return with_items(cx, row.op, function, *nodes)
    kind = row.result
    result = cx.emit(row.op, *nodes, attr=function, kind=kinds.exact(kind.cls) if kind.unboxed else kind)
    if type(row.items) is int and nodes:
        source = nodes[row.items]
        items = [key for example in cx.hints.of(source) for key in keys_of(example)] or cx.hints.items(source)
        cx.hints.set(result, [Made(kind, {ITEMS: items})])
    elif type(row.items) is str:
        cx.hints.set(result, [Made(kind, {ITEMS: [row.items]})])
    elif row.example is not None:
        cx.hints.set(result, [row.example])
    elif kind.cls is int:
        cx.hints.set(result, [0])
    if kind is NONE:
        return cx.none
    return cx.emit(ops.UNBOX, result, attr=kind, kind=kind) if kind.unboxed else result


def operate(cx: Interpreter, function: Any, args: list[Value]) -> ValueNode | None:
    """Apply a function of `operator` if it has a row for operands of these classes, and else give None."""
    for row in ROWS.get(id(function), ()):
        letters = _letters(row.signature, len(args))
        if letters is not None and all(_fits(cx, letter, arg) for letter, arg in zip(letters, args, strict=True)):
            return call(cx, function, args)
    return None


def is_printable(kind: Kind) -> bool:
    return all(member.cls in (bool, float, complex, str, NoneType) or member in (INT, UINT) for member in kind.members)


def with_items(cx: Interpreter, op: Op, function: Any, container: ValueNode, *rest: ValueNode) -> ValueNode:
    """Add a call that gives one of the container's items."""
    result = cx.emit(op, container, *rest, attr=function)
    cx.hints.set(result, cx.hints.items(container))
    return result
