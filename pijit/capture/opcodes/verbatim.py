"""The general form of the instructions that no builtin stands for: a call out to a function that has a copy of them."""

from collections.abc import Callable, Sequence
from typing import Any

from pijit.capture.opcodes import variables
from pijit.capture.walker.calling_out import call_out
from pijit.capture.walker.interpreter import GENERAL_FORMS, Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout
from pijit.cpython.listing import OPTIMIZED
from pijit.cpython.originals import functools, operator
from pijit.cpython.verbatim import copy_of
from pijit.graph import kinds, ops
from pijit.graph.attributes import CallOut, Part
from pijit.graph.nodes import Value, ValueNode
from pijit.runtime import instructions

# For each instruction's argument: how many values of the stack it looks at, and how many of those it replaces.
_OPERANDS: dict[str, Callable[[Any], tuple[int, int]]] = {
    "without_rule": lambda counts: counts,
    "dict_update": lambda depth: (depth + 1, 1),
    "dict_merge": lambda depth: (depth + 4, 1),  # its errors name the callee
    "match_class": lambda count: (3, 3),
    "match_keys": lambda _: (2, 0),
    "match_flag": lambda flag: (1, 0),
    "match_exception": lambda _: (2, 1),
    "load_special": lambda name: (1, 1),
    "set_function_attribute": lambda flag: (2, 2),
    "make_function": lambda flags: (flags.bit_count() + 1,) * 2,
    "load_class_builder": lambda _: (0, 0),
}
_READING_NAMESPACES = ("make_function", "load_class_builder")
_OUTPUTS = [Part(f"output {n}", layout.TUPLE_ITEMS + 8 * n, operator.itemgetter(n)) for n in range(2)]


def _call(cx: Interpreter, given: Sequence[Value], operands: int) -> ValueNode:
    listing = cx.frame.listing
    if not (listing.code.co_flags & OPTIMIZED or listing.is_in_loop(cx.frame.pc)):
        raise Opaque()  # the rest of a module runs once
    return call_out(cx, CallOut(cx.cause), given, operands)


def _in_scope(cx: Interpreter, function: Any) -> list[Value]:
    """Give the start of a call of the function's code with the running frame's globals."""
    return [cx.const(instructions.in_scope), cx.const(function.__code__), cx.const(cx.frame.scope)]


def run(cx: Interpreter, reads: int, pops: int) -> None:
    """Have CPython run the instruction on so many values of the stack, of which it replaces so many."""
    listing, pc = cx.frame.listing, cx.frame.pc
    copy, needs_scope = copy_of(listing, pc, reads, pops), listing.instructions[pc].name in _READING_NAMESPACES
    function = instructions.verbatim(copy, needs_scope)
    given = _in_scope(cx, function) if needs_scope else [cx.const(function)]
    given += [cx.const(instructions.bind)] * copy.is_method
    given += [cx.none if value is cx.null else value for value in cx.stack[len(cx.stack) - reads :]]
    result = _call(cx, given, pops)
    if copy.is_method:
        cx.session.unknowable.add(result)  # feedback knows a method as its two halves
        variables.push_callee(cx, result)
    elif copy.outputs == 1:
        cx.push(result)
    else:
        cx.push(*(cx.emit(ops.PART_GET, result, attr=_OUTPUTS[n], kind=kinds.ANY) for n in range(copy.outputs)))


def _run_by_table(name: str, cx: Interpreter, arg: Any) -> None:
    run(cx, *_OPERANDS[name](arg))


def _access_global(access: str, cx: Interpreter, name: str) -> None:
    step = cx.frame.listing.instructions[cx.frame.pc].name
    if step.endswith("_name") and not (cx.session.uses_names and type(cx.frame.scope()) is dict):
        raise Opaque()
    values = cx.stack[-1:] if access == "store" else []
    result = _call(cx, [*_in_scope(cx, instructions.of_global(access, name)), *values], len(values))
    if access == "load":
        variables.push_callee(cx, result) if step == "load_callee" else cx.push(result)


GENERAL_FORMS.update({name: functools.partial(_run_by_table, name) for name in _OPERANDS})
for _name in "load_global load_callee load_name store_global store_name delete_global delete_name".split():
    GENERAL_FORMS[_name] = functools.partial(_access_global, _name.partition("_")[0])
