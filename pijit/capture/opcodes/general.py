"""The general form of each instruction: a call out, for when no rule applies. A missing rule then costs only that one
operation, and not the region.
"""

import sys
from collections.abc import Callable, Sequence
from types import MethodDescriptorType
from typing import Any

from pijit.capture import standins
from pijit.capture.objects import attributes, ndarrays, numbers
from pijit.capture.opcodes import calls, catching, exceptions, iteration, variables, verbatim
from pijit.capture.walker.calling_out import call_out, raise_out
from pijit.capture.walker.hints import Made
from pijit.capture.walker.interpreter import GENERAL_FORMS, Interpreter
from pijit.capture.walker.state import Invoke, Opaque
from pijit.cpython import layout, memory
from pijit.cpython.listing import OPTIMIZED
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import builtins, operator
from pijit.cpython.semantics import CONVERSION_ALSO_FORMATS
from pijit.graph import forms, kinds, ops
from pijit.graph.attributes import CallOut
from pijit.graph.kinds import ANY, BOOL, Kind
from pijit.graph.nodes import Then, Value, ValueNode
from pijit.runtime import instructions

Form = Callable[[Interpreter, Any], None]

# They would make the region exit at once, or would count its references along with the program's.
# After tracemalloc's `start`, it would miss the inlined frames.
_BETTER_LEFT = "settrace setprofile setrecursionlimit locals getrefcount breakpoint ndarray.resize start".split()


def general(form: Form) -> Form:
    GENERAL_FORMS[form.__name__.rstrip("_")] = form
    return form


def _top(cx: Interpreter, count: int) -> list[Value]:
    return cx.stack[len(cx.stack) - count :]


def _apply(cx: Interpreter, function: object, args: Sequence[Value], operands: int, kind: Kind = ANY) -> ValueNode:
    result = call_out(cx, CallOut(cx.cause), [cx.const(function), *args], operands, kind=kind)
    return cx.emit(ops.UNBOX, result, attr=BOOL, kind=BOOL) if kind.cls is bool else result


def _of_top(cx: Interpreter, function: object, count: int, then: Then = Then.PUSH, kind: Kind = ANY) -> None:
    cx.finish(_apply(cx, function, _top(cx, count), count, kind), 0, then)


# Calls.


def _unwrapped(cx: Interpreter, callee: Value, args: Sequence[Value]) -> list[Value]:
    """The callee and the arguments, without a bound method that need not be made."""
    if (shape := cx.shape(callee, forms.METHOD)) is not None:
        return [*shape.fields, *args]
    if (shape := cx.shape(callee, forms.BUILTIN_METHOD)) is not None:
        return [cx.const(shape.detail), *shape.fields, *args]
    return [callee, *args]


def _require_fit(cx: Interpreter, callee: Value) -> None:
    view = cx.view(callee)
    if isinstance(view, ValueNode):
        function = view.attr if view.is_const else view.kind.detail
        if type(function) in (type(sys.settrace), MethodDescriptorType) and function.__qualname__ in _BETTER_LEFT:
            raise Opaque()


def _call(cx: Interpreter, slots: list[Value], keywords: tuple[str, ...], operands: int) -> None:
    given = _unwrapped(cx, *calls.callee_and_args(cx, slots))
    _require_fit(cx, given[0])
    callee = cx.view(given[0])
    if isinstance(callee, ValueNode) and callee.is_const and not keywords:
        given = ndarrays.call_of_loop(cx, callee.attr, given[1:]) or given
    cx.push(result := call_out(cx, CallOut(cx.cause, keywords, heeds_signals=True), given, operands))
    is_class = isinstance(callee, ValueNode) and callee.is_const and memory.inherits(type(callee.attr), type)
    if is_class and kinds.is_final(kind := kinds.exact(callee.attr)):  # type: ignore[union-attr]
        cx.hints.set(result, [Made(kind)])


@general
def call(cx: Interpreter, arg: tuple[int, tuple[str, ...]]) -> None:
    _call(cx, _top(cx, arg[0] + 2), arg[1], arg[0] + 2)


@general
def call_kw(cx: Interpreter, count: int) -> None:
    _call(cx, _top(cx, count + 3)[:-1], cx.node(cx.stack[-1]).attr, count + 3)


@general
def call_star(cx: Interpreter, has_keywords: bool) -> None:
    operands = 3 + has_keywords
    slots = _top(cx, operands)
    callee, args = calls.callee_and_args(cx, slots[:2])[0], slots[2]
    keywords = slots[3] if has_keywords and slots[3] is not cx.null else cx.none
    _require_fit(cx, callee)
    is_tuple = cx.view_of(cx.real(args)).kind is kinds.TUPLE
    given = [callee, args, keywords] if is_tuple else [cx.const(instructions.call_starred), callee, args, keywords]
    cx.push(call_out(cx, CallOut(cx.cause, is_starred=is_tuple, heeds_signals=True), given, operands))


# Attributes.


def _attribute(cx: Interpreter, name: str) -> ValueNode:
    if (shape := cx.shape(cx.stack[-1], forms.SUPER)) is not None:
        return _apply(cx, instructions.super_attribute, [*shape.fields, cx.const(name)], 1)
    return _apply(cx, builtins.getattr, [cx.stack[-1], cx.const(name)], 1)


@general
def load_attr(cx: Interpreter, name: str) -> None:
    cx.push(_attribute(cx, name))


def _push_method(cx: Interpreter, method: ValueNode) -> None:
    """Feedback knows a method as its two halves, and so would mislead."""
    cx.session.unknowable.add(method)
    variables.push_callee(cx, method)


@general
def load_method(cx: Interpreter, name: str) -> None:
    _push_method(cx, _attribute(cx, name))


@general
def load_super(cx: Interpreter, arg: tuple[str, bool]) -> None:
    if cx.view(cx.stack[-3]) is not cx.const(builtins.super):
        raise Opaque()
    found = _apply(cx, instructions.super_attribute, [*_top(cx, 2), cx.const(arg[0])], 3)
    _push_method(cx, found) if arg[1] else cx.push(found)


@general
def store_attr(cx: Interpreter, name: str) -> None:
    _apply(cx, builtins.setattr, [cx.stack[-1], cx.const(name), cx.stack[-2]], 2)


@general
def delete_attr(cx: Interpreter, name: str) -> None:
    _apply(cx, builtins.delattr, [cx.stack[-1], cx.const(name)], 1)


@general
def before_with(cx: Interpreter, names: tuple[str, str]) -> None:
    try:
        enter, leave = (attributes.special_method(cx, cx.stack[-1], name) for name in names)
    except Opaque:
        verbatim.run(cx, 1, 1)
        return
    cx.push(call_out(cx, CallOut(cx.cause), _unwrapped(cx, enter, ()), 1, staying=[leave]))


@general
def import_name(cx: Interpreter, name: str) -> None:
    origin = variables.entry(cx, cx.frame.scope, "builtin", "__import__")
    if not cx.frame.listing.code.co_flags & OPTIMIZED or type(origin.namespace()) is not dict:
        raise Opaque()
    if origin.read() is MISSING:
        raise Opaque()
    level, names = _top(cx, 2)
    given = [variables.read_entry(cx, origin), cx.const(name), cx.const(cx.frame.scope), cx.none, names, level]
    cx.push(call_out(cx, CallOut(cx.cause), given, 2))


# Exceptions.


def _raise_again(cx: Interpreter, exception: Value | None, operands: int, position: int) -> None:
    route = catching.find_route(cx, has_entry=True)
    catching.require_real_exceptions(cx)
    if not isinstance(exception, ValueNode):
        raise Opaque()
    for cls in route.catch.classes:
        cx.guard(cx.emit(ops.ERROR_MATCHES, exception, cx.const(cls)), False)
    raise_out(cx, CallOut(cx.cause, raises_again=True, shown_pc=position), [exception], operands, route)


@general
def throw(cx: Interpreter, count: int) -> None:
    if count:
        given = [cx.const(instructions.thrower(count)), *_top(cx, count)]
        raise_out(cx, CallOut(cx.cause, is_raise=count == 1), given, count, catching.find_route(cx))
    else:
        _raise_again(cx, exceptions.handled_exception(cx), 0, cx.frame.pc)


@general
def reraise(cx: Interpreter, distance: int) -> None:
    _raise_again(cx, cx.stack[-1], 1, exceptions.position_of_reraise(cx, distance))


@general
def exit_with_error(cx: Interpreter, callee_slots: int) -> None:
    catching.require_real_exceptions(cx)
    call = exceptions.call_of_exit(cx, callee_slots)
    cx.push(call_out(cx, CallOut(cx.cause), _unwrapped(cx, call.function, call.args), 0))


# Operators.


@general
def binary(cx: Interpreter, arg: tuple[str, bool]) -> None:
    _of_top(cx, numbers.function_of("i" * arg[1] + numbers.NAMES[arg[0]]), 2)


@general
def unary(cx: Interpreter, symbol: str) -> None:
    _of_top(cx, numbers.function_of(numbers.UNARY[symbol]), 1)


@general
def compare(cx: Interpreter, arg: tuple[str, bool]) -> None:
    answer = _apply(cx, numbers.function_of(numbers.RELATIONS[arg[0]]), _top(cx, 2), 2)
    cx.hints.set(answer, [True])
    cx.finish(Invoke(cx.const(standins.after_contains), (answer, cx.const(False))) if arg[1] else answer, 0)


@general
def contains(cx: Interpreter, inverted: int) -> None:
    found = _apply(cx, operator.contains, _top(cx, 2)[::-1], 2, kinds.exact(bool))
    cx.push(cx.negate(found) if inverted else found)


@general
def to_bool(cx: Interpreter, arg: None) -> None:
    _of_top(cx, operator.truth, 1, kind=kinds.exact(bool))


@general
def not_(cx: Interpreter, arg: None) -> None:
    _of_top(cx, operator.not_, 1, kind=kinds.exact(bool))


@general
def branch(cx: Interpreter, when: str) -> None:
    if "none" in when:
        raise Opaque()
    _of_top(cx, operator.truth, 1, Then.AGAIN, kinds.exact(bool))


@general
def branch_or_pop(cx: Interpreter, when: bool) -> None:
    target = cx.frame.listing.instructions[cx.frame.pc].target

    def go_on(truth: bool) -> None:
        if truth == when:
            cx.next = target
        else:
            cx.pop()

    cx.split(_apply(cx, operator.truth, _top(cx, 1), 0, kinds.exact(bool)), go_on)


@general
def format_(cx: Interpreter, arg: tuple[int, bool]) -> None:
    conversion, has_spec = arg
    if conversion and CONVERSION_ALSO_FORMATS:
        function = instructions.formatter(conversion, has_spec)
    else:
        function = (builtins.format, builtins.str, builtins.repr, builtins.ascii)[conversion]
    text = _apply(cx, function, _top(cx, 1 + has_spec), 1 + has_spec)
    cx.hints.set(text, [""])
    cx.push(text)


# Containers.


@general
def get_item(cx: Interpreter, arg: None) -> None:
    _of_top(cx, operator.getitem, 2)


@general
def set_item(cx: Interpreter, arg: None) -> None:
    value, container, key = _top(cx, 3)
    _apply(cx, operator.setitem, [container, key, value], 3)


@general
def delete_item(cx: Interpreter, arg: None) -> None:
    _apply(cx, operator.delitem, _top(cx, 2), 2)


def _slice(cx: Interpreter) -> Value:
    return cx.virtual(forms.SLICE, None, *_top(cx, 2), cx.none)


@general
def get_slice(cx: Interpreter, arg: None) -> None:
    cx.push(_apply(cx, operator.getitem, [cx.stack[-3], _slice(cx)], 3))


@general
def set_slice(cx: Interpreter, arg: None) -> None:
    _apply(cx, operator.setitem, [cx.stack[-3], _slice(cx), cx.stack[-4]], 4)


@general
def get_len(cx: Interpreter, arg: None) -> None:
    size = _apply(cx, builtins.len, _top(cx, 1), 0)
    cx.hints.set(size, [0])
    cx.push(size)


@general
def set_add(cx: Interpreter, depth: int) -> None:
    _apply(cx, set.add, [cx.stack[-depth - 1], cx.stack[-1]], 1)


@general
def set_update(cx: Interpreter, depth: int) -> None:
    _apply(cx, set.update, [cx.stack[-depth - 1], cx.stack[-1]], 1)


@general
def dict_add(cx: Interpreter, depth: int) -> None:
    _apply(cx, operator.setitem, [cx.stack[-depth - 2], *_top(cx, 2)], 2)


# Those that take an iterable apart get its items, and are then captured again.


def _again_with_items(cx: Interpreter, function: object, kind: Kind) -> None:
    view = cx.view(cx.stack[-1])
    if isinstance(view, ValueNode) and view.kind is kind and cx.is_run_again:
        raise Opaque()
    _of_top(cx, function, 1, Then.AGAIN, kind)


@general
def unpack(cx: Interpreter, count: int) -> None:
    _again_with_items(cx, instructions.unpacker(count), kinds.TUPLE)


@general
def unpack_star(cx: Interpreter, counts: tuple[int, int]) -> None:
    _again_with_items(cx, instructions.unpacker(*counts), kinds.TUPLE)


@general
def list_extend(cx: Interpreter, depth: int) -> None:
    _again_with_items(cx, instructions.listed, kinds.LIST)


# Loops.


@general
def get_iter(cx: Interpreter, arg: None) -> None:
    if cx.frame.listing.may_suspend_at(cx.frame.pc):  # `yield from` takes a coroutine too
        raise Opaque()
    _of_top(cx, builtins.iter, 1, Then.ITERATOR)


@general
def for_iter(cx: Interpreter, arg: None) -> None:
    iterator, *rest = _top(cx, layout.ITERATOR_SLOTS)
    if any(value is not cx.null for value in rest):
        raise Opaque()
    item = _apply(cx, builtins.next, [iterator, cx.const(MISSING)], 0)
    has_ended = cx.emit(ops.IS, item, cx.const(MISSING))
    cx.split(has_ended, lambda ended: iteration.end_loop(cx, cx.none) if ended else cx.push(item))
