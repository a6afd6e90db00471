"""Registers rules so that they heed the options on inference."""

import sys
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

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
from pijit.graph.nodes import Value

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


def rule(family: Family, *targets: Any) -> Callable[[Rule], Rule]:
    def register(run: Rule) -> Rule:
        for target in targets:

            @builtins.rule(target)
            @functools.wraps(run)
            def if_allowed(cx: Interpreter, *args: Value, _target: object = target, **named: Value) -> Any:
                shapes.allow(cx, family)
                _require_unpatched(cx, _target)
                return run(cx, *args, **named)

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
