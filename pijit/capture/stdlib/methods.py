"""Methods of lists, tuples and strings."""

from typing import Any

from pijit.capture.objects import comparing, numbers, sequences, virtuals
from pijit.capture.standins import consumers, ordering
from pijit.capture.stdlib import library
from pijit.capture.stdlib.builtins import Rule, constant, invoke, rule
from pijit.capture.stdlib.errors import message_of
from pijit.capture.stdlib.iterables import is_lazy
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.cpython.originals import array
from pijit.graph import forms, kinds, ops
from pijit.graph.kinds import INT, LIST
from pijit.graph.nodes import Value

rule(list.append)(lambda cx, target, value, /: sequences.append(cx, target, value))
rule(list.reverse)(lambda cx, target, /: sequences.reverse(cx, target))
rule(list.pop)(lambda cx, target, index=None, /: sequences.pop(cx, target, index))
rule(list.extend)(
    lambda cx, target, items, /: invoke(cx, consumers.extend_list, target, items) if is_lazy(cx, items) else None
)


@rule(list.insert)
def _insert(cx: Interpreter, target: Value, index: Value, value: Value, /) -> Outcome:
    cx.emit(ops.LIST_INSERT, cx.node(target), numbers.as_int(cx, index), cx.real(value))
    return cx.none


def _indexing(base: type) -> Rule:
    def run(cx: Interpreter, items: Value, value: Value, /) -> Outcome | None:
        if cx.failed(ops.LIST_FIND) and base is list and cx.node(items).kind is LIST:
            return invoke(cx, ordering.index_of, items, cx.real(value))
        found = comparing.position(cx, items, value, base)
        is_there = numbers.compare(cx, ">=", found, cx.const(0))
        if cx.expects_error and not cx.choose(is_there):
            return None
        cx.guard(is_there)
        return found

    return run


def _counting(base: type) -> Rule:
    return lambda cx, items, value, /: cx.emit(ops.PLAIN_COUNT, cx.node(items), cx.real(value), attr=base)


_base: Any
for _base in (list, tuple):
    rule(_base.index)(_indexing(_base))
    rule(_base.count)(_counting(_base))
    library.add_rows(_base, "index", "aP", INT, ops.CALL_READ)  # only to get the error, which may print the value


@rule(list.remove)
def _remove(cx: Interpreter, items: Value, value: Value, /) -> Outcome:
    if cx.failed(ops.LIST_FIND) and cx.node(items).kind is LIST:
        return invoke(cx, ordering.remove, items, cx.real(value))
    found = comparing.position(cx, items, value, list)
    cx.guard(numbers.compare(cx, ">=", found, cx.const(0)))
    sequences.pop(cx, items, found)
    return cx.none


@rule(list.clear)
def _clear(cx: Interpreter, items: Value, /) -> Outcome:
    cx.emit(ops.LIST_SET_SLICE, cx.node(items), cx.const(0), cx.const(kinds.INT_MAX), cx.const(1), cx.const(()))
    return cx.none


@rule(array.array)
def _array(cx: Interpreter, typecode: Value, *items: Value) -> Outcome | None:
    if constant(cx, typecode, str) == "u":  # deprecated, with a warning
        raise Opaque("array('u')")
    node = library.call(cx, array.array, [typecode, *items])
    cx.hints.set(node, [array.array(cx.node(typecode).attr)] if cx.node(typecode).attr in set("bBhHiIlLqQfd") else [])
    return node


# Strings.

rule(chr)(lambda cx, code, /: cx.emit(ops.STR_CHR, cx.node(code)) if cx.node(code).kind is INT else None)
rule(ord)(lambda cx, text, /: cx.emit(ops.STR_ORD, cx.node(text)) if cx.node(text).kind.cls is str else None)


@rule(str)
def _str(cx: Interpreter, value: Value, /) -> Outcome | None:
    if cx.shape(value, forms.EXCEPTION) is not None:
        return message_of(cx, value)
    return value if virtuals.class_of(cx, cx.narrow(value)) is str else None


def _string_test(function: Any) -> Rule:
    return lambda cx, text, /: (
        cx.emit(ops.STR_TEST, cx.node(text), attr=function) if cx.node(text).kind.cls is str else None
    )


_function: Any
for _function in (str.isdigit, str.isalpha, str.isalnum, str.isspace, str.isupper, str.islower):
    rule(_function)(_string_test(_function))
