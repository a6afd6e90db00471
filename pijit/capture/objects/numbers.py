"""Arithmetic on Python's own numbers."""

from collections.abc import Iterable
from typing import Any

from pijit.capture.objects import classes
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython import memory, semantics
from pijit.cpython.originals import operator
from pijit.graph import forms, ops
from pijit.graph.kinds import ANY, BIG, BOOL, COMPLEX, FLOAT, INT, INT_MAX, INT_MIN, NUMBER, UINT, UINT_MAX, Kind
from pijit.graph.nodes import Value, ValueNode, Virtual

NAMES = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"}
NAMES |= {"<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor", "@": "matmul"}
RELATIONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
UNARY = {"-": "neg", "+": "pos", "~": "invert", "abs": "abs"}
INTEGERS = (BOOL, INT, UINT, BIG)
REALS = (*INTEGERS, FLOAT)
NUMBERS = (*REALS, COMPLEX)

_WRAPPING = ("+", "-", "*", "<<", "^", "|")  # the low bits of the result depend on the operands' low bits alone
_CONVERSIONS = ("index", "int", "float", "mul", "rmul", "array_ufunc")  # the last ones come before any conversion
_LONGEST_FORMULA = 64  # parts, each as often as it is used: `h += h << 5` doubles them
_LONGEST_FOLDED = 1024  # bits of a factor; `x *= x` doubles them, even on a path that never runs
_MASK_DISTANCE = 12  # instructions within which a mask or modulus counts as following


def function_of(name: str) -> Any:
    return getattr(operator, f"{name}_" if name in ("and", "or") else name)


def kind_of(cx: Interpreter, value: Value) -> Kind:
    """Give the kind of a narrowed value, as far as arithmetic cares."""
    if isinstance(value, ValueNode):
        return value.kind
    return BIG if cx.shape(value, forms.WIDE) else ANY


def through_c(cx: Interpreter, function: Any, *args: Value, kind: Kind = ANY) -> ValueNode:
    return cx.emit(ops.CALL_CONSTANT, *map(cx.real, args), attr=function, kind=kind)


def as_int(cx: Interpreter, value: Value) -> ValueNode:
    """Convert an index or a count to a machine integer."""
    node = cx.node(value, INT)
    kind = node.kind
    if kind is INT:
        return node
    if kind is BOOL:
        return cx.const(int(node.attr)) if node.is_const else cx.emit(ops.BOOL_TO_INT, node)
    if kind is UINT:
        return cx.emit(ops.CHANGE_SIGN, node)
    if kind.test == "scalar" and kind.detail.kind in "iu":
        return cx.emit(ops.RETYPE, node, kind=INT)
    if kind is BIG and not node.is_const:
        return cx.emit(ops.GUARD_KIND, node, attr=INT, kind=INT)
    if _is_below_int(kind) and _leaves_to_int(cx, kind.cls, _CONVERSIONS):
        return cx.emit(ops.INT_INSIDE, node, attr=int.__index__)
    raise Opaque(f"{kind} as an integer")


def _is_below_int(kind: Kind) -> bool:
    return kind.test == "type" and kind.cls not in (None, int) and memory.inherits(kind.cls, int)


def _leaves_to_int(cx: Interpreter, cls: type, names: Iterable[str]) -> bool:
    found = [(classes.find(cx, cls, f"__{name}__"), classes.find(cx, int, f"__{name}__")) for name in names]
    return all(own.value is usual.value and own.form == usual.form for own, usual in found)


def demoted(cx: Interpreter, symbol: str, *operands: Value) -> tuple[Value, ...]:
    """Turn narrowed operands into plain integers, if they are of classes like `IntEnum` that leave the operator to
    `int`.
    """
    found = [kind_of(cx, operand) for operand in operands]
    below = [kind.cls for kind in found if _is_below_int(kind)]
    if not below or cx.failed(ops.INT_INSIDE) or not all(kind in NUMBERS or kind.cls in below for kind in found):
        return operands
    names = RELATIONS.values() if symbol in RELATIONS else [way + NAMES[symbol] for way in ("", "r", "i")]
    if not all(_leaves_to_int(cx, cls, names) for cls in below):
        return operands
    return tuple(as_int(cx, value) if kind.cls in below else value for value, kind in zip(operands, found, strict=True))


def as_float(cx: Interpreter, value: Value) -> ValueNode:
    node = cx.node(value, FLOAT)
    kind = node.kind
    if kind is FLOAT:
        return node
    if kind.test == "scalar" and kind.detail.kind == "f":
        return cx.emit(ops.RETYPE, node, kind=FLOAT)
    if node.is_const and kind in INTEGERS and node.attr.bit_length() < 1000:
        return cx.const(float(node.attr))
    if kind is BIG:
        return cx.emit(ops.GUARD_KIND, through_c(cx, float, node), attr=FLOAT, kind=FLOAT)
    return cx.emit(ops.UINT_TO_FLOAT, node) if kind is UINT else cx.emit(ops.INT_TO_FLOAT, as_int(cx, node))


def _as_complex(cx: Interpreter, node: ValueNode) -> ValueNode:
    return node if node.kind is COMPLEX else cx.emit(ops.COMPLEX_OPS["make"], as_float(cx, node), cx.const(0.0))


def _folded(cx: Interpreter, name: str, *args: Value) -> ValueNode | None:
    if not all(isinstance(arg, ValueNode) and arg.is_const for arg in args):
        return None
    values = [arg.attr for arg in args]  # type: ignore[union-attr]
    if name in ("pow", "lshift") and abs(values[1]) > 128:
        return None
    if name in ("mul", "pow") and any(type(value) is int and value.bit_length() > _LONGEST_FOLDED for value in values):
        return None
    try:
        result = function_of(name)(*values)
    except (ArithmeticError, TypeError, ValueError):
        raise Opaque("arithmetic that raises") from None
    return cx.const(result) if result == result else None


def binary(cx: Interpreter, symbol: str, a: Any, b: Any) -> Value:
    name = NAMES[symbol]
    if (constant := _folded(cx, name, a, b)) is not None:
        return constant
    first, second = kind_of(cx, a), kind_of(cx, b)
    if COMPLEX in (first, second):
        return _complex_binary(cx, name, cx.node(a), cx.node(b))
    if FLOAT in (first, second):
        if name not in ops.FLOAT_OPS:
            raise Opaque(f"{symbol} of floats")
        op = ops.FLOAT_OPS[name]
        return (
            through_c(cx, function_of(name), a, b) if cx.failed(op) else cx.emit(op, as_float(cx, a), as_float(cx, b))
        )
    if name not in ops.INT_OPS:
        raise Opaque(f"{symbol} of integers")
    if first is BOOL and second is BOOL and name in ops.BOOL_OPS:
        return cx.emit(ops.BOOL_OPS[name], a, b)
    a, b = (as_int(cx, value) if kind_of(cx, value) is BOOL else value for value in (a, b))
    if kind_of(cx, a) is INT and kind_of(cx, b) is INT:
        return _small_binary(cx, symbol, a, b)
    return _wide_binary(cx, symbol, a, b) or _big_binary(cx, name, a, b)


def loosely(cx: Interpreter, symbol: str, left: Value, right: Value) -> ValueNode | None:
    """Compute or compare without a path for each type, if an operand has been both an int and a float and nothing
    else.
    """
    if symbol not in ("+", "-", "*", "/", *RELATIONS) or any(name.startswith("number.") for name in cx.site.failures):
        return None
    if not (first := cx.likely_kinds(left)) or not first <= NUMBER.members:
        return None
    likely = [first, cx.likely_kinds(right)]
    if NUMBER.members not in likely or not all(options and options <= NUMBER.members for options in likely):
        return None
    views: list[Any] = [
        cx.narrow(value) if len(options) == 1 else cx.view(value)
        for value, options in zip((left, right), likely, strict=True)
    ]
    a, b = (view if view.kind is NUMBER else cx.emit(ops.NUMBER_OF, view) for view in views)
    if symbol in "+-*" and {FLOAT} not in likely:
        return cx.emit(ops.NUMBER_OPS[NAMES[symbol]], a, b)
    may_round = symbol not in RELATIONS and any(view.kind is FLOAT for view in views)  # as Python would
    x, y = (
        view if view.kind is FLOAT else cx.emit(ops.NUMBER_TO_FLOAT, node, attr=may_round)
        for view, node in zip(views, (a, b), strict=True)
    )
    return cx.emit(ops.COMPARE[FLOAT][symbol] if symbol in RELATIONS else ops.FLOAT_OPS[NAMES[symbol]], x, y)


def _complex_binary(cx: Interpreter, name: str, a: ValueNode, b: ValueNode) -> ValueNode:
    op = ops.COMPLEX_OPS.get(name)
    mixed = a.kind is not b.kind and semantics.COMPLEX_MIXES_WITH_REAL
    if op is not None and not mixed and not cx.failed(op):
        return cx.emit(op, _as_complex(cx, a), _as_complex(cx, b))
    if op is not None and mixed and (name != "sub" or a.kind is COMPLEX):
        whole, real = (a, as_float(cx, b)) if a.kind is COMPLEX else (b, as_float(cx, a))
        re, im = (cx.emit(ops.COMPLEX_OPS[part], whole) for part in ("real", "imag"))
        im = cx.emit(ops.FLOAT_OPS["mul"], im, real) if name == "mul" else im
        return cx.emit(ops.COMPLEX_OPS["make"], cx.emit(ops.FLOAT_OPS[name], re, real), im)
    return cx.emit(ops.GUARD_KIND, through_c(cx, function_of(name), a, b), attr=COMPLEX, kind=COMPLEX)


def _big_binary(cx: Interpreter, name: str, a: Value, b: Value) -> ValueNode:
    return through_c(cx, function_of(name), a, b, kind=ANY if name in ("pow", "truediv") else BIG)


def _small_binary(cx: Interpreter, symbol: str, a: ValueNode, b: ValueNode) -> Value:
    name = NAMES[symbol]
    op = ops.INT_OPS[name]
    if not cx.failed(op):
        return cx.emit(op, a, b)
    if symbol in _WRAPPING and _is_cut_soon(cx):
        return _wide_binary(cx, symbol, a, b) or _big_binary(cx, name, a, b)
    if name in ("add", "sub", "mul") and not cx.choose(cx.emit(ops.INT_OVERFLOWS, a, b, attr=name)):
        return cx.emit(op, a, b)
    return _big_binary(cx, name, a, b)


def _is_cut_soon(cx: Interpreter) -> bool:
    ahead = cx.frame.listing.instructions[cx.frame.pc + 1 :][:_MASK_DISTANCE]
    return any(step.name == "binary" and step.arg[0] in "&%" for step in ahead)


def _is_formula(cx: Interpreter, value: Value) -> bool:
    """Whether it is a word, or is made of a few words; a part that has since been built is neither."""
    parts = [value]
    for part in parts:
        shape = cx.shape(part, forms.WIDE)
        parts += shape.fields if shape else ()
        if len(parts) > _LONGEST_FORMULA or not (shape or _is_word(cx.narrow(part))):
            return False
    return True


def _low_bits(cx: Interpreter, value: Any) -> ValueNode:
    value = cx.narrow(value)
    shape = cx.shape(value)
    if shape is not None:
        return cx.emit(ops.WORD_OPS[NAMES[shape.detail]], *(_low_bits(cx, field) for field in shape.fields))
    if value.is_const and value.attr >= 0:
        return cx.const(value.attr, UINT)
    return value if value.kind is UINT else cx.emit(ops.RETYPE, value, kind=UINT)


def _unsigned(cx: Interpreter, node: ValueNode) -> ValueNode:
    if node.kind is UINT:
        return node
    return cx.const(node.attr, UINT) if node.is_const else cx.emit(ops.CHANGE_SIGN, node, kind=UINT)


def _is_word(value: Any) -> bool:
    return isinstance(value, ValueNode) and value.kind in (INT, UINT)


def _may_be_unsigned(cx: Interpreter, *values: Any) -> bool:
    plausible = all(_is_word(value) and not (value.is_const and value.attr < 0) for value in values)
    return plausible and not cx.failed(ops.CHANGE_SIGN)


def _wide_binary(cx: Interpreter, symbol: str, a: Any, b: Any) -> Value | None:
    """Compute past 63 bits in machine words. A result that is about to be cut short is kept as its formula."""
    if (
        symbol == "%"
        and isinstance(b, ValueNode)
        and b.is_const
        and 0 < b.attr <= UINT_MAX + 1
        and b.attr.bit_count() == 1
    ):
        symbol, b = "&", cx.const(b.attr - 1)
    if not all(_is_formula(cx, value) for value in (a, b)):
        return None
    name = NAMES[symbol]
    masks = [v for v in (a, b) if _is_word(v) and (v.kind is UINT or (v.is_const and v.attr >= 0))]
    if symbol == "&" and masks:
        result = cx.emit(ops.WORD_OPS["and"], _low_bits(cx, a), _low_bits(cx, b))
        return cx.emit(ops.RETYPE, result, kind=INT) if any(mask.kind is INT for mask in masks) else result
    if symbol in ("^", "|", ">>", "//", "%") and _may_be_unsigned(cx, a, b) and not cx.failed(ops.WORD_OPS[name]):
        result = cx.emit(ops.WORD_OPS[name], _unsigned(cx, a), _unsigned(cx, b))
        small = b.kind is INT and (symbol == "%" or (symbol == ">>" and b.is_const and b.attr > 0))
        return cx.emit(ops.RETYPE, result, kind=INT) if small else result
    if symbol == "%" and (terms := _narrowed(cx, _product_plus(cx, a))) and _may_be_unsigned(cx, *terms, b):
        result = cx.emit(ops.MULTIPLY_ADD_MOD, *(_unsigned(cx, term) for term in (*terms, b)))
        return cx.emit(ops.RETYPE, result, kind=INT) if b.kind is INT else result
    if symbol == "<<":
        if not _is_word(b) or cx.failed(ops.WORD_OPS["lshift"]):
            return None
        cx.emit(ops.WORD_OPS["lshift"], _low_bits(cx, a), _low_bits(cx, b))  # for its check of the count
    return cx.virtual(forms.WIDE, symbol, a, b) if symbol in _WRAPPING else None


def _narrowed(cx: Interpreter, values: tuple[Value, ...]) -> list[Any]:
    return [cx.narrow(value) for value in values]


def _product_plus(cx: Interpreter, value: Value) -> tuple[Any, ...]:
    """Write the value as x * y + z, and give those three; or nothing, if it has no such form."""
    shape = cx.shape(value)
    if shape is None or shape.detail not in "*+":
        return ()
    if shape.detail == "*":
        return *shape.fields, cx.const(0)
    for product, addend in (shape.fields, shape.fields[::-1]):
        inner = cx.shape(product)
        if inner is not None and inner.detail == "*":
            return *inner.fields, addend
    return shape.fields[0], cx.const(1), shape.fields[1]


def unary(cx: Interpreter, symbol: str, value: Value) -> Value:
    name = UNARY[symbol]
    if isinstance(value, Virtual):
        value = cx.real(value)
    if value.kind is BOOL:
        if symbol == "~":  # deprecated, with a warning
            raise Opaque("~ of a bool")
        value = as_int(cx, value)
    if symbol == "+":
        return value
    if (constant := _folded(cx, name, value)) is not None:
        return constant
    op = {INT: ops.INT_OPS, FLOAT: ops.FLOAT_OPS, COMPLEX: ops.COMPLEX_OPS}.get(value.kind, {}).get(name)
    if op is not None and not cx.failed(op):
        return cx.emit(op, value)
    if symbol == "~" and value.kind is UINT:
        return cx.virtual(forms.WIDE, "^", value, cx.const(-1))
    return through_c(cx, function_of(name), value)


def compare(cx: Interpreter, symbol: str, left: Value, right: Value) -> ValueNode:
    a, b = (cx.real(value) for value in (left, right))
    if (constant := _folded(cx, RELATIONS[symbol], a, b)) is not None:
        return constant
    a, b = (as_int(cx, node) if node.kind is BOOL else node for node in (a, b))
    if (constant := _settled_by_range(cx, symbol, a, b)) is not None:
        return constant
    pair = {a.kind, b.kind}
    if pair == {INT} or pair == {FLOAT} or pair == {UINT}:
        return cx.emit(ops.COMPARE[a.kind][symbol], a, b)
    if pair == {INT, UINT} and _may_be_unsigned(cx, a, b):
        return cx.emit(ops.COMPARE[UINT][symbol], _unsigned(cx, a), _unsigned(cx, b))
    if pair == {INT, FLOAT} and not cx.failed(ops.INT_TO_EXACT_FLOAT):
        return cx.emit(ops.COMPARE[FLOAT][symbol], _exactly_float(cx, a), _exactly_float(cx, b))
    return unboxed(cx, through_c(cx, function_of(RELATIONS[symbol]), a, b), BOOL)


def _settled_by_range(cx: Interpreter, symbol: str, a: ValueNode, b: ValueNode) -> ValueNode | None:
    """Give a comparison's answer if it is the same for every machine integer, as that of `n < 10**20` is."""
    word, limit = (b, a) if a.is_const else (a, b)
    if word.kind is not INT or not limit.is_const or limit.kind not in (INT, UINT, BIG) or cx.failed(ops.NOTE_WORD):
        return None
    samples = INT_MIN, min(max(limit.attr, INT_MIN), INT_MAX), INT_MAX
    relation = function_of(RELATIONS[symbol])
    answers = {relation(value, limit.attr) if word is a else relation(limit.attr, value) for value in samples}
    if len(answers) > 1:
        return None
    cx.emit(ops.NOTE_WORD, word)
    return cx.const(answers.pop())


def _exactly_float(cx: Interpreter, node: ValueNode) -> ValueNode:
    if node.kind is FLOAT:
        return node
    if node.is_const and abs(node.attr) < 1 << 53:
        return cx.const(float(node.attr))
    return cx.emit(ops.INT_TO_EXACT_FLOAT, node)


def unboxed(cx: Interpreter, node: ValueNode, kind: Kind) -> ValueNode:
    """Unbox the result of a C function that is known to give this kind."""
    return cx.emit(ops.UNBOX, node, attr=kind, kind=kind)


def truth(cx: Interpreter, value: Value) -> ValueNode:
    node = cx.real(value)
    if node.kind is BOOL:
        return node
    if node.is_const:
        return cx.const(bool(node.attr))
    if node.kind in ops.COMPARE:
        return cx.emit(
            ops.COMPARE[node.kind]["!="], node, cx.const(0.0) if node.kind is FLOAT else cx.const(0, node.kind)
        )
    return unboxed(cx, through_c(cx, operator.truth, node), BOOL)


def select(cx: Interpreter, condition: ValueNode, yes: Value, no: Value) -> Value:
    """Pick one of two values, without a branch where both are numbers that have no identity to keep."""
    if (
        cx.decided(condition) is None
        and isinstance(yes, ValueNode)
        and isinstance(no, ValueNode)
        and yes.kind is no.kind
        and yes.kind.unboxed
    ):
        return cx.emit(ops.SELECT, condition, yes, no, kind=yes.kind)
    return yes if cx.choose(condition) else no
