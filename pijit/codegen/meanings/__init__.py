"""What each operation means, in Python. The evaluator runs these, and native code must agree with them.

A meaning is the expression in the operation's row. If that is empty, it is the function in this package that has the
row's name, with `_` for `.`. Such a function takes the operands, and by keyword any of `k` (the node's attribute),
`kind` (that of the result) and `world`. It leaves the region by raising, before it has had any effect.
"""

import importlib
from collections.abc import Callable
from typing import Any

from pijit.codegen.meanings import containers, lookups, numbers, objects, ordering, plain, tables
from pijit.codegen.meanings.world import World, require
from pijit.codegen.support import NAMES
from pijit.cpython.originals import functools
from pijit.graph.nodes import ValueNode
from pijit.graph.ops import Op

Meaning = Callable[[ValueNode, list[Any], World], Any]

_MODULES = (numbers, containers, ordering, plain, tables, objects, lookups)


def function_of(op: Op) -> Any:
    """Find the function that gives the operation's meaning, or None."""
    needs_numpy = op.on_arrays and (op.others_run or op.slow_in_bytecode)
    modules = [importlib.import_module(f"{__name__}.arrays")] if needs_numpy else _MODULES
    name = op.name.replace(".", "_")
    return next((vars(module)[name] for module in modules if name in vars(module)), None)


def _from_function(function: Any) -> Meaning:
    code = function.__code__
    wanted = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]

    def meaning(node: ValueNode, args: list[Any], world: World) -> Any:
        extras = {"k": node.attr, "kind": node.kind, "world": world}
        return function(*args, **{name: extras[name] for name in wanted})

    return meaning


def _from_row(op: Op) -> Meaning:
    operands = "args, k, a=None, b=None, c=None, d=None, *rest"
    value = eval(f"lambda {operands}: {op.meaning or None}", {**NAMES})
    check = eval(f"lambda r, {operands}: {op.check or True}", {**NAMES})

    def meaning(node: ValueNode, args: list[Any], world: World) -> Any:
        result = value(args, node.attr, *args)
        require(check(result, args, node.attr, *args))
        return result

    return meaning


def _at_once(access: Op) -> Meaning:
    """Give the meaning of an access's twin. Threads and the collector may run at any time here, so no write waits."""
    original, operands = meaning_of(access), slice(-1 if access.writes else -2)
    return lambda node, args, world: original(node, args[operands], world)


@functools.cache
def meaning_of(op: Op) -> Meaning:
    if op.twin_of:
        return _at_once(op.twin_of)
    if (function := function_of(op)) is not None:
        return _from_function(function)
    if not (op.meaning or op.check):
        raise LookupError(f"{op} has no meaning")
    return _from_row(op)
