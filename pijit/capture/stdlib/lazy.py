"""The rules for every lazy builtin that has a row in `graph/forms.py`: making one, and using its members."""

import inspect

from pijit.capture.opcodes import advancing, iteration
from pijit.capture.standins import members
from pijit.capture.stdlib.builtins import Rule, constant, rule
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Outcome
from pijit.graph import forms  # noqa: F401  (its rows fill LAZY)
from pijit.graph.lazy import LAZY, Holds, Lazy
from pijit.graph.nodes import Value


def _making(form: Lazy) -> Rule:
    signature = inspect.signature(form.signature)

    def run(cx: Interpreter, /, *args: Value, **keywords: Value) -> Outcome | None:
        try:
            given = signature.bind(*args, **keywords).arguments
        except TypeError:
            return None
        fields: list[Value] = []
        for name, holds, _, default in form.members:
            if holds is Holds.SOURCES and name not in given:
                return None
            if holds is Holds.SOURCES:
                fields += [iteration.inner_iterator(cx, iterable) for iterable in given[name]]
            elif holds is Holds.SOURCE:
                fields.append(iteration.inner_iterator(cx, given[name]))
            else:
                fields.append(given.get(name) or cx.const(default))
        return cx.virtual(form, None, *fields)

    return run


for _form in LAZY.values():
    rule(_form.builtin)(_making(_form))


def _place(cx: Interpreter, iterator: Value, name: Value) -> tuple[Lazy, list[Value], int]:
    """Give the iterator's form and fields, and the index of the named one."""
    shape = cx.shape(iterator)
    if shape is None or not isinstance(shape.form, Lazy):
        raise Opaque("a step of an iterator that has escaped")
    return shape.form, list(shape.fields), shape.form.indexes[constant(cx, name, str)]


@rule(members.is_set)
def _is_set(cx: Interpreter, iterator: Value, name: Value, /) -> Outcome:
    _, fields, index = _place(cx, iterator, name)
    return advancing.is_filled(cx, fields[index])


@rule(members.read)
def _read(cx: Interpreter, iterator: Value, name: Value, /) -> Outcome:
    _, fields, index = _place(cx, iterator, name)
    cx.guard(advancing.is_filled(cx, fields[index]))
    return fields[index]


@rule(members.write)
def _write(cx: Interpreter, iterator: Value, name: Value, value: Value, /) -> Outcome:
    form, fields, index = _place(cx, iterator, name)
    old, fields[index] = fields[index], value
    cx.reshape(iterator, form, None, *fields)
    cx.release(old)
    return cx.none


rule(members.clear)(lambda cx, iterator, name, /: _write(cx, iterator, name, cx.null))
