"""Decides whose implementation of an operator applies."""

from types import NoneType
from typing import Any

from pijit.capture import standins
from pijit.capture.objects import (
    classes,
    comparing,
    conversions,
    lookups,
    ndarrays,
    numbers,
    sequences,
    tables,
    text,
    virtuals,
    whole_tables,
)
from pijit.capture.opcodes import containers
from pijit.capture.stdlib import library
from pijit.capture.walker import constants
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython.iterators import DICT_VIEWS
from pijit.cpython.originals import array, collections, operator
from pijit.graph import forms, kinds, ops
from pijit.graph.kinds import ANY, BOOL, INT, Rep
from pijit.graph.nodes import Value, ValueNode, Virtual

_MIRRORED = {"<": ">", "<=": ">=", "==": "==", "!=": "!=", ">": "<", ">=": "<="}
_KEYS, _VALUES, _ = DICT_VIEWS
_SEQUENCES = (list, tuple, str, bytes, bytearray, array.array)


def _is_number(cx: Interpreter, value: Value) -> bool:
    return numbers.kind_of(cx, value) in numbers.NUMBERS


def _is_instance(cls: Any) -> bool:
    """Whether all of the class's operators are written in Python."""
    return cls is not None and classes.is_mutable(cls) and classes.builtin_base(cls) is object


def _are_own_dicts(cx: Interpreter, first: Any, second: Any, name: str) -> bool:
    """Whether both are of one subclass of dict that has the operator in Python, as `Counter` does."""
    is_derived = first is second and first and classes.is_mutable(first) and classes.builtin_base(first) is dict
    return bool(is_derived) and classes.find(cx, first, f"__{name}__").form == "function"


def _user_operator(cx: Interpreter, a: Value, b: Value, attempts: list[tuple[str, bool]], symbol: str) -> Outcome:
    """Call the first method that exists. Python's own numbers, strings and None decline the user's instances."""
    for position, (name, swapped) in enumerate(attempts):
        first, second = (b, a) if swapped else (a, b)
        cls = virtuals.class_of(cx, first)
        if not classes.is_mutable(cls):
            if cls not in (int, bool, float, complex, NoneType) and not (cls is str and symbol in _MIRRORED):
                break
            continue
        found, finish = classes.find(cx, cls, name), standins.after_operator
        if name == "__ne__" and found.builtin_owner is object:
            found, finish = classes.find(cx, cls, "__eq__"), standins.after_equal_for_unequal
        if found.form == "function":
            extras = a, b, cx.const(tuple(attempts[position + 1 :])), cx.const(symbol)
            return Invoke(cx.const(found.value), (first, second), finish=finish, extras=extras)
        if found.form != "missing" and found.builtin_owner is not object:
            break
    else:
        if symbol in ("==", "!="):
            same = identical(cx, a, b)
            return same if symbol == "==" else cx.negate(same)
    raise Opaque(f"{symbol} of these objects")


def binary_operator(cx: Interpreter, symbol: str, left: Value, right: Value, in_place: bool = False) -> Outcome:
    if (result := numbers.loosely(cx, symbol, left, right)) is not None:
        return result
    a = cx.narrow(left)
    if symbol == "%" and virtuals.class_of(cx, a) is str:
        return library.call(cx, operator.mod, [a, right])
    a, b = numbers.demoted(cx, symbol, a, cx.narrow(right))
    if _is_number(cx, a) and _is_number(cx, b):
        return numbers.binary(cx, symbol, a, b)
    if ndarrays.is_array(cx, a) or ndarrays.is_array(cx, b):
        return ndarrays.numpy.binary(cx, symbol, a, b, in_place)
    first, second = virtuals.class_of(cx, a), virtuals.class_of(cx, b)
    name = numbers.NAMES[symbol]
    if _are_own_dicts(cx, first, second, name):
        attempts = [(f"__i{name}__", False)] * in_place + [(f"__{name}__", False)]
        return _user_operator(cx, a, b, attempts, symbol + "=" * in_place)
    if _is_instance(first) or _is_instance(second):
        if not all(
            _is_instance(cls) or _is_number(cx, value) or conversions.is_scalar(value)
            for cls, value in ((first, a), (second, b))
        ):
            raise Opaque(f"{symbol} of these objects")
        attempts = [(f"__{name}__", False)] + [(f"__r{name}__", True)] * (first is not second)
        is_below = first is not second and classes.is_subclass(cx, second, first)
        if (
            is_below
            and classes.find(cx, second, f"__r{name}__").value is not classes.find(cx, first, f"__r{name}__").value
        ):
            attempts.reverse()
        return _user_operator(cx, a, b, [(f"__i{name}__", False)] * in_place + attempts, symbol + "=" * in_place)
    if (of_numpy := ndarrays.operate_on_others(cx, symbol, a, b)) is not None:
        return of_numpy
    if conversions.is_scalar(a) or conversions.is_scalar(b):
        return ndarrays.numpy.binary(cx, symbol, a, b, in_place)
    if in_place and first in (list, bytearray) and symbol == "+":
        library.call(cx, list.extend if first is list else operator.iadd, [a, b])  # a bytearray refuses itself
        return a
    changes_in_place = in_place and first not in (tuple, str, bytes, frozenset, int)
    if symbol == "+" and first is second and first in (list, tuple, str, bytes, bytearray) and not changes_in_place:
        return sequences.concatenate(cx, a, b, first)
    if symbol == "*" and (first in _SEQUENCES or second in _SEQUENCES) and not changes_in_place:
        return sequences.repeat(cx, *((a, b) if first in _SEQUENCES else (b, a)))
    function = numbers.function_of("i" * in_place + name)
    if (result := whole_tables.operate(cx, symbol + "=" * in_place, function, a, b)) is not None:
        return result
    is_pure = not in_place or (first is not None and classes.find(cx, first, f"__i{name}__").form == "missing")
    if is_pure and (result := library.operate(cx, numbers.function_of(name), [a, b])) is not None:
        return result
    raise Opaque(f"{symbol} of {getattr(a, 'kind', 'this')} and {getattr(b, 'kind', 'that')}")


def unary_operator(cx: Interpreter, symbol: str, operand: Value) -> Outcome:
    value = cx.narrow(operand)
    if _is_number(cx, value):
        return numbers.unary(cx, symbol, value)
    if conversions.is_scalar(value) or ndarrays.is_array(cx, value):
        return ndarrays.numpy.unary(cx, symbol, value)
    if (result := ndarrays.operate_on_others(cx, symbol, value)) is not None:
        return result
    _, _, method = containers.implementation(cx, value, f"__{numbers.UNARY[symbol]}__")
    if method is None:
        raise Opaque(f"{symbol} of {getattr(value, 'kind', 'this')}")
    return Invoke(method, (value,))


def comparison(cx: Interpreter, symbol: str, left: Value, right: Value) -> Outcome:
    try:
        if (result := numbers.loosely(cx, symbol, left, right)) is not None:
            return result
        narrowed = cx.narrow(left), cx.narrow(right)
    except Opaque as cause:
        return lookups.ask(cx, cause, ops.PLAIN_TRY_COMPARE, left, right, attr=comparing.relation(symbol))
    a, b = numbers.demoted(cx, symbol, *narrowed)
    if _is_number(cx, a) and _is_number(cx, b):
        return numbers.compare(cx, symbol, a, b)
    if ndarrays.is_array(cx, a) or ndarrays.is_array(cx, b):
        return ndarrays.numpy.compare(cx, symbol, a, b)
    first, second = virtuals.class_of(cx, a), virtuals.class_of(cx, b)
    if first is None or second is None:
        raise Opaque("comparing an iterator")
    if conversions.is_scalar(a) or conversions.is_scalar(b):
        return ndarrays.numpy.compare(cx, symbol, a, b)
    if (of_numpy := ndarrays.operate_on_others(cx, symbol, a, b)) is not None:
        return of_numpy
    if _is_instance(first) or _is_instance(second) or _are_own_dicts(cx, first, second, numbers.RELATIONS[symbol]):
        attempts = [(f"__{numbers.RELATIONS[symbol]}__", False), (f"__{numbers.RELATIONS[_MIRRORED[symbol]]}__", True)]
        if first is not second and classes.is_subclass(cx, second, first):
            attempts.reverse()
        return _user_operator(cx, a, b, attempts, symbol)
    if symbol in ("==", "!="):
        equal = _known_equality(cx, a, b, first, second)
        if equal is not None:
            return equal if symbol == "==" else cx.negate(equal)
    if first is str and second is str and (codes := sequences.code_points(cx, cx.node(a), cx.node(b))):
        return numbers.compare(cx, symbol, *codes)
    if (result := library.operate(cx, numbers.function_of(numbers.RELATIONS[symbol]), [a, b])) is not None:
        return result
    return comparing.compare(cx, symbol, a, b)


def _known_equality(cx: Interpreter, a: Value, b: Value, first: type, second: type) -> ValueNode | None:
    if first is str and second is str:
        return sequences.equal_strings(cx, cx.node(a), cx.node(b))
    simple = (int, bool, float, str, NoneType, tuple, list, type)
    if first in simple and second in simple and (first is not second or first in (NoneType, type)):
        return identical(cx, a, b)
    xs, ys = sequences.known_items(cx, a), sequences.known_items(cx, b)
    if first is tuple and second is tuple and xs is not None and ys is not None and len(xs) == len(ys):
        pairs = [(cx.view(x), cx.view(y)) for x, y in zip(xs, ys, strict=True)]
        if all(numbers.kind_of(cx, item) is INT for pair in pairs for item in pair):
            equal = cx.const(True)
            for x, y in pairs:
                equal = cx.emit(ops.BOOL_OPS["and"], equal, numbers.compare(cx, "==", x, y))
            return equal
    return None


def identical(cx: Interpreter, left: Value, right: Value) -> ValueNode:
    a, b = cx.view(left), cx.view(right)
    if a is b or cx.state.built.get(left, left).base is cx.state.built.get(right, right).base:  # type: ignore[arg-type]
        return cx.const(True)
    if any(isinstance(value, Virtual) and not cx.shape(value, forms.WIDE) for value in (a, b)):
        return cx.const(False)
    x, y = (cx.view(cx.real(value)) for value in (a, b))
    assert isinstance(x, ValueNode) and isinstance(y, ValueNode)
    if x.is_const and y.is_const and x.kind.test != "scalar":
        return cx.const(x.attr is y.attr)
    possible = [{id(member.cls) if member is not ANY else None for member in node.kind.members} for node in (x, y)]
    shared = possible[0] & possible[1] or None in possible[0] | possible[1]
    if not shared:
        return cx.const(False)
    boxes = [cx.real(value) for value in (left, right)]
    singular = any(node.is_const and not node.kind.unboxed for node in (x, y))
    if singular or all(node.kind.rep is Rep.OBJECT or (node.is_const and node.kind is BOOL) for node in boxes):
        return cx.emit(ops.IS, *boxes)
    x, y = cx.node(x), cx.node(y)
    if not (x.kind.unboxed or y.kind.unboxed):
        return cx.emit(ops.IS, x, y)
    if x.kind.cls is not y.kind.cls:
        return cx.const(False)
    if x.kind in (INT, BOOL) and y.kind is x.kind:
        return numbers.compare(cx, "==", x, y)
    raise Opaque("the identity of a computed number")


def truth(cx: Interpreter, operand: Value) -> ValueNode | Invoke:
    try:
        value = cx.narrow(operand, group=classes.same_answer(cx, "__bool__", "__len__"))
    except Opaque as cause:
        return lookups.ask(cx, cause, ops.LOOKUP_TRUTH, operand)
    if _is_number(cx, value):
        return numbers.truth(cx, value)
    if conversions.is_scalar(value):
        return numbers.truth(cx, conversions.plain(cx, cx.node(value)))
    if value is cx.none:
        return cx.const(False)
    cls = virtuals.class_of(cx, value)
    if cls is None and isinstance(value, Virtual):
        return cx.const(True)
    kind = value.kind if isinstance(value, ValueNode) else kinds.exact(cls)
    found, sized = classes.find_in_all(cx, kind, "__bool__"), classes.find_in_all(cx, kind, "__len__")
    if found.form == "function":
        return Invoke(cx.const(found.value), (value,), finish=standins.after_bool, extras=(value,))
    if found.form != "missing" and found.builtin_owner not in (range, collections.deque):
        raise Opaque(f"the truth of {kind}")
    if sized.form == "missing":
        return cx.const(True)
    size = containers.length(cx, value)
    return size._replace(finish=standins.after_len_for_truth) if isinstance(size, Invoke) else numbers.truth(cx, size)


def membership(cx: Interpreter, item: Value, container: Value, inverted: bool) -> Outcome:
    owner, base, method = containers.implementation(cx, container, "__contains__")
    if method is not None:
        return Invoke(method, (owner, item), finish=standins.after_contains, extras=(cx.const(inverted),))
    found = _among_constants(cx, item, owner) or (_among_known(cx, item, owner) if cx.is_in_numpy else None)
    if found is not None:
        pass
    elif base is dict:
        found = tables.find(cx, owner, item)[1]
    elif base in (set, frozenset):
        found = tables.contains(cx, owner, item)
    elif base in (list, tuple):
        return comparing.contains(cx, owner, item, base, inverted)
    elif base is collections.deque:
        found = cx.emit(ops.DEQUE_CONTAINS, cx.node(owner), cx.real(item))
    elif base is _KEYS:
        found = tables.find(cx, tables.viewed(cx, owner), item)[1]
    elif virtuals.class_of(cx, owner) is _VALUES:
        found = cx.emit(ops.VALUES_CONTAIN, cx.node(owner), cx.real(item))
    elif base is range and cx.node(item).kind is INT:
        found = numbers.unboxed(cx, numbers.through_c(cx, operator.contains, owner, item), BOOL)
    elif base is str and cx.node(item).kind.cls is str:
        found = cx.emit(ops.STR_CONTAINS, cx.node(owner), cx.node(item))
    else:
        found = library.call(cx, operator.contains, [owner, item])
    return cx.negate(found) if inverted else found


def _among_constants(cx: Interpreter, item: Value, owner: Value) -> ValueNode | None:
    if not (
        isinstance(owner, ValueNode)
        and owner.is_const
        and type(owner.attr) in (tuple, frozenset)
        and len(owner.attr) <= 8
    ):
        return None
    element = {type(member) for member in owner.attr}
    if element not in ({int}, {str}) or (node := cx.narrow(item)).__class__ is Virtual or {node.kind.cls} != element:  # type: ignore[union-attr]
        return None
    found = cx.const(False)
    for member in owner.attr:
        found = cx.emit(ops.BOOL_OPS["or"], found, comparison(cx, "==", node, cx.const(member)))  # type: ignore[arg-type]
    return found


def _among_known(cx: Interpreter, item: Value, owner: Value) -> ValueNode | None:
    """Look for None among numbers, or for a class in a global tuple of classes."""
    sought, items = cx.view(item), sequences.known_items(cx, owner)
    if sought is cx.none and items is not None:
        views = [cx.view(each) for each in items]
        return cx.const(False) if all(_is_number(cx, each) or conversions.is_scalar(each) for each in views) else None
    cls = classes.named_by(sought)
    members = constants.global_classes(cx, owner) if type(cls) is type else None
    return None if members is None else cx.const(cls in members)


@instruction
def binary(cx: Interpreter, arg: tuple[str, bool]) -> None:
    extended = text.extend_variable(cx) if arg[0] == "+" else None
    cx.finish(extended or binary_operator(cx, arg[0], cx.stack[-2], cx.stack[-1], arg[1]), 2)


@instruction
def unary(cx: Interpreter, symbol: str) -> None:
    cx.finish(unary_operator(cx, symbol, cx.stack[-1]), 1)


@instruction
def compare(cx: Interpreter, arg: tuple[str, bool]) -> None:
    symbol, as_bool = arg
    outcome = comparison(cx, symbol, cx.stack[-2], cx.stack[-1])
    if as_bool and isinstance(outcome, Invoke) and outcome.finish is None:
        outcome = outcome._replace(finish=standins.after_contains, extras=(cx.const(False),))
    elif as_bool and isinstance(outcome, Invoke):
        outcome = outcome._replace(finish=standins.after_test, extras=(*outcome.extras, cx.const(outcome.finish)))
    elif as_bool and not isinstance(outcome, Invoke):
        outcome = truth(cx, outcome)
    cx.finish(outcome, 2)


@instruction
def is_(cx: Interpreter, inverted: int) -> None:
    same = identical(cx, cx.stack[-2], cx.stack[-1])
    cx.finish(cx.negate(same) if inverted else same, 2)


@instruction
def contains(cx: Interpreter, inverted: int) -> None:
    cx.finish(membership(cx, cx.stack[-2], cx.stack[-1], bool(inverted)), 2)
