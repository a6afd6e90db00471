"""Calls of C functions. Their rules are keyed on the real objects rather than on their names."""

import inspect
from collections.abc import Callable, Sequence
from types import MethodDescriptorType, MethodWrapperType, WrapperDescriptorType
from typing import Any

from pijit.capture import standins
from pijit.capture.objects import classes, lookups, virtuals
from pijit.capture.stdlib import library
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython import memory
from pijit.cpython.originals import functools
from pijit.cpython.semantics import MIN_MAX_WORK
from pijit.graph import kinds, ops
from pijit.graph.nodes import Value, ValueNode
from pijit.graph.printer import describe
from pijit.reasons import Reason

Rule = Callable[..., Outcome | None]  # None: try the library's table
_RULES: dict[int, Rule] = {}
_signature_of = functools.cache(inspect.signature)  # asked at a rule's first use, since most have none
LATE: list[Callable[[], bool]] = []  # each registers the rules of a module, if the user has imported it by now
_CLASS_RULES: dict[int, Rule] = {}
INSTANCE_RULES: dict[kinds.Kind, Rule] = {}


def rule(*targets: Any) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update({id(library.canonical(target, keep=True)): function for target in targets})
        return function

    return register


def rule_for_instances(cls: type) -> Callable[[Rule], Rule]:
    """Register a rule for calling instances of a C class. It gets the instance, the arguments and the keywords."""
    return lambda function: INSTANCE_RULES.setdefault(kinds.exact(cls), function)


def rule_for_others_of(cls: type) -> Callable[[Rule], Rule]:
    """Register a rule for a class's functions that have none of their own. It gets the function first."""
    return lambda function: _CLASS_RULES.setdefault(id(cls), function)


def _register_late() -> None:
    LATE[:] = [register for register in LATE if not register()]


def has_rule(function: Any) -> bool:
    return id(function) in _RULES


def is_opaque(callee: Any) -> bool:
    """Whether it is C code that no region can call, whatever the arguments."""
    kind = kinds.kind_of(callee)
    if kind.test == "builtin method":
        callee = kind.detail
    elif type(callee) is MethodWrapperType:  # as `super().__init__` gives
        callee = memory.lookup(callee.__objclass__, callee.__name__)
    elif memory.inherits(type(callee), type):
        if classes.is_mutable(callee) or memory.inherits(callee, BaseException):
            return False
    elif kind.test in ("function", "method") or kind in INSTANCE_RULES or classes.is_mutable(type(callee)):
        return False
    _register_late()
    callee = library.canonical(callee)
    return id(callee) not in _RULES and id(callee) not in library.ROWS


def unbound_method_in(cx: Interpreter, node: ValueNode) -> Any:
    """Find which method of a builtin class a variable holds on this path, as after `count = int.bit_count`."""
    is_of_c = node.kind.cls in (MethodDescriptorType, WrapperDescriptorType) or classes.is_cython_function(
        node.kind.cls
    )
    if not is_of_c or cx.avoids(ops.LOOKUP_GUARD):
        return None
    examples = [example for example in cx.hints.live(node) if type(example) is node.kind.cls]
    for method in examples:
        if not is_opaque(method) and lookups.holds(
            cx, cx.emit(ops.IS, node.base, cx.const(method)), len({*examples}) == 1
        ):
            return method
    return None


def call_unbound(cx: Interpreter, function: Any, args: list[Value], keywords: tuple[str, ...]) -> Outcome:
    """Call a C function. A method that was taken from its class first checks the class of its first argument."""
    if type(function) in (MethodDescriptorType, WrapperDescriptorType):
        cls = virtuals.class_of(cx, cx.narrow(args[0])) if len(args) > len(keywords) else None
        if cls is None or not memory.inherits(cls, function.__objclass__):
            raise Opaque(describe(function), Reason.CALL)
    return call(cx, function, args, keywords)


def attempt(run: Rule, cx: Interpreter, positional: Sequence[Value], named: dict[str, Value]) -> Outcome | None:
    """Apply a rule, if it takes such arguments."""
    try:
        _signature_of(run).bind(cx, *positional, **named)
    except TypeError:
        return None
    return run(cx, *positional, **named)


def _by_rule(cx: Interpreter, function: Any, positional: list[Value], named: dict[str, Value]) -> Outcome | None:
    if id(function) in _RULES:
        return attempt(_RULES[id(function)], cx, positional, named)
    general = _CLASS_RULES.get(id(type(function)))
    return general and general(function, cx, *positional, **named)


def call(cx: Interpreter, function: Any, args: list[Value], keywords: tuple[str, ...]) -> Outcome:
    _register_late()
    function = library.canonical(function)
    positional = args[: len(args) - len(keywords)]
    named = dict(zip(keywords, args[len(positional) :], strict=True))
    cx.state.block.work += MIN_MAX_WORK if function in (min, max) else 3
    if not keywords and (raising := cx.raising((id(function), len(args)), *args)) is not None:
        return raising
    if (outcome := _by_rule(cx, function, positional, named)) is not None:
        return outcome
    if not keywords and cx.expects_error and library.may_attempt(cx, function, args):
        return invoke(cx, standins.attempted, cx.const(function), *args)
    return library.call(cx, function, positional, named)


def invoke(cx: Interpreter, function: Any, *args: Value) -> Invoke:
    return Invoke(cx.const(function), args)


def constant(cx: Interpreter, value: Value, cls: type) -> Any:
    node = cx.narrow(value)
    if not (isinstance(node, ValueNode) and node.is_const and type(node.attr) is cls):
        raise Opaque(f"an argument that is not a constant {cls.__name__}")
    return node.attr
