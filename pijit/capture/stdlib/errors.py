"""Builtin exceptions' methods, and the calls of C functions that are expected to fail."""

import builtins
from typing import Any

from pijit.capture import standins
from pijit.capture.objects import classes, functions, sequences, virtuals
from pijit.capture.opcodes import exceptions
from pijit.capture.stdlib import library
from pijit.capture.stdlib.builtins import Rule, rule
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Outcome
from pijit.cpython import layout
from pijit.cpython.originals import operator
from pijit.graph import forms, kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.nodes import Value

_ARGS = Part("args", layout.EXCEPTION_ARGS, operator.attrgetter("args"))
_REFUSAL = kinds.exact(ValueError)


def _initialiser(base: type) -> Rule:
    def run(cx: Interpreter, exception: Value, /, *args: Value) -> Outcome | None:
        if cx.shape(exception, forms.EXCEPTION) is None:
            return None
        exceptions.initialise(cx, base, exception, args)
        return cx.none

    return run


_cls: Any
for _cls in vars(builtins).values():
    if type(_cls) is type and "__init__" in vars(_cls) and exceptions.is_plain(_cls):
        rule(vars(_cls)["__init__"])(_initialiser(_cls))


def message_of(cx: Interpreter, exception: Value) -> Value | None:
    """Give `str` of a virtual exception, or None if its class has its own."""
    if classes.find(cx, virtuals.class_of(cx, exception), "__str__").builtin_owner is not BaseException:
        return None
    args = virtuals.fields_of(cx, exception)["args"]
    items = sequences.known_items(cx, args)
    if items is None:
        node = cx.node(args)
        cx.guard(cx.emit(ops.COMPARE[kinds.INT]["=="], sequences.length(cx, node, tuple), cx.const(1)))
        items = (sequences.item(cx, node, tuple, cx.const(0)),)
    return library.call(cx, str, [items[0] if len(items) == 1 else args]) if items else cx.const("")


rule(standins.attempt)(lambda cx, function, /, *args: library.attempt(cx, cx.node(function), list(args)))
rule(standins.is_refusal)(lambda cx, answer, /: cx.emit(ops.TEST_KIND, answer, attr=_REFUSAL))
rule(standins.renewed)(
    lambda cx, error, /: exceptions.make(
        cx, ValueError, functions.get_part(cx, cx.assured(error, _REFUSAL), _ARGS, kinds.TUPLE)
    )
)
