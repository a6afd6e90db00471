"""Registers rules so that they heed the options on inference."""

import inspect
import sys
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from pijit.arrays.kinds import NO_VALUE
from pijit.arrays.originals import is_numpys, np
from pijit.capture.numpy import shapes
from pijit.capture.numpy.shapes import Family
from pijit.capture.opcodes import variables
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython.listing import listing_of
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import functools, itertools
from pijit.graph import ops
from pijit.graph.nodes import Value, ValueNode

Rule = TypeVar("Rule", bound=Callable[..., Any])
MaybeValue = Value | None  # as an argument: it was not given; as a result: the rule declines


@functools.cache
def _public_names_read_by(function: object) -> tuple[str, ...]:
    """The names that NumPy's own Python code looks up in `numpy` for a call, as `np.sum` does with `np.add`."""
    names: dict[str, None] = {}
    reached = [getattr(function, "_implementation", function)]
    for each in reached:
        if type(each) is not FunctionType or not is_numpys(each):
            continue
        for step, after in itertools.pairwise(listing_of(each.__code__).instructions):
            value = each.__globals__.get(step.arg) if step.name in ("load_global", "load_callee") else None
            if value is sys.modules["numpy"] and after.name in ("load_attr", "load_method"):
                value = getattr(np, after.arg, None)
                names |= {after.arg: None} if callable(value) else {}
            value = getattr(value, "_implementation", value) if is_numpys(value) else None
            reached += [] if any(value is known for known in reached) else [value]
    return tuple(names)


def _require_unpatched(cx: Interpreter, function: object) -> None:
    """Assume that the public names which the function's code reads are NumPy's own.

    A rule stands for the function's code, and so for what the names in that code usually mean.
    """
    for name in _public_names_read_by(function):
        origin = variables.entry(cx, weakref.ref(sys.modules["numpy"]), "module attribute", name)
        if origin.read() is MISSING:
            raise Opaque(f"this function while numpy.{name} is missing")
        present, real = variables.read_entry(cx, origin), cx.const(getattr(np, name))
        if not present.is_const:
            cx.guard(cx.emit(ops.IS, present, real))
        elif present is not real:
            raise Opaque(f"this function while numpy.{name} is replaced")


@functools.cache
def _parameters_of(function: Any) -> list[inspect.Parameter]:
    """Before NumPy 2.4, most of its C functions do not tell theirs. `inspect` would read them with patchable code."""
    function = getattr(function, "_implementation", function)
    if type(function) is not FunctionType:
        text = getattr(function, "__text_signature__", None) or "()"
        try:
            function = eval(f"lambda {text[1:-1].replace('$', '')}: None", {"__builtins__": {"float": float}})
        except (AttributeError, NameError, SyntaxError):
            return []
    return [*inspect.signature(function).parameters.values()]


def _is_default(cx: Interpreter, value: Value, parameter: inspect.Parameter) -> bool:
    default = parameter.default
    node = cx.narrow(value) if default is None or default is NO_VALUE else cx.view(value)
    if not (isinstance(node, ValueNode) and node.is_const and node.kind.test != "scalar"):
        return False
    if default is ...:  # it stands for one that cannot be written
        return False
    return node.attr is default or (type(node.attr) is type(default) is str and node.attr == default)


def _without_defaults(
    cx: Interpreter, function: object, args: tuple[Value, ...], named: dict[str, Value]
) -> tuple[list[Value], dict[str, Value]]:
    """Leave out the arguments that only repeat a default. NumPy's own code hands on many."""
    parameters, kept = _parameters_of(function), [*args]
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    by_keyword = [each for each in parameters[len(args) :] if each.kind is not each.POSITIONAL_ONLY]
    idle = {each.name for each in by_keyword if each.name in named and _is_default(cx, named[each.name], each)}
    is_repeated = any(each.name in named for each in positional[: len(args)])
    while not is_repeated and 0 < len(kept) <= len(positional) and _is_default(cx, kept[-1], positional[len(kept) - 1]):
        kept.pop()
    return kept, {name: value for name, value in named.items() if name not in idle}


def rule(family: Family, *targets: Any) -> Callable[[Rule], Rule]:
    def register(run: Rule) -> Rule:
        for target in targets:

            @builtins.rule(target)
            def if_allowed(cx: Interpreter, /, *args: Value, _target: object = target, **named: Value) -> Any:
                shapes.allow(cx, family)
                _require_unpatched(cx, _target)
                return builtins.attempt(run, cx, *_without_defaults(cx, _target, args, named))

        return run

    return register


def by_name(*names: str, method: bool = True) -> Callable[[Rule], Rule]:
    """Register a rule for these functions of NumPy, and for the methods of the same names."""

    def register(run: Rule) -> Rule:
        for name in names:
            rule(Family.FUNCTIONS, *[getattr(np, name)] if hasattr(np, name) else [])(run)
            if method and hasattr(np.ndarray, name):
                rule(Family.OPERATORS, getattr(np.ndarray, name))(run)
        return run

    return register
