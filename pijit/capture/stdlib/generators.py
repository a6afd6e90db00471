"""The methods of virtual generators and coroutines."""

from types import CoroutineType, GeneratorType

from pijit.capture.objects import generators, virtuals
from pijit.capture.standins import consumers
from pijit.capture.stdlib.builtins import invoke, rule
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython.semantics import CLOSE_CLEARS_UNSTARTED, THROW_TAKES_THREE
from pijit.graph import forms
from pijit.graph.nodes import Value


@rule(GeneratorType.send, CoroutineType.send)
def send(cx: Interpreter, generator: Value, value: Value, /) -> Outcome | None:
    shape = generators.shape_of(cx, generator)
    return Invoke(generator, (value,)) if shape and generators.can_take(cx, shape, value) else None


@rule(GeneratorType.throw, CoroutineType.throw)
def _throw(cx: Interpreter, generator: Value, *thrown: Value) -> Outcome | None:
    shape = cx.shape(generator, forms.SUSPENDED_GENERATOR)
    if shape is None or shape.detail.listing.delegates_at(shape.detail.pc - 1):
        return None
    if len(thrown) == 3 and THROW_TAKES_THREE and cx.shape(thrown[1], forms.EXCEPTION) is not None:
        cls, exception, traceback = map(cx.view, thrown)
        own_traceback = virtuals.fields_of(cx, exception).get("__traceback__")
        if cls is cx.const(virtuals.class_of(cx, exception)) and traceback is own_traceback:
            thrown = (exception,)
    if len(thrown) != 1:
        raise Opaque("this use of throw")
    return Invoke(generator, thrown, ("thrown",))


@rule(GeneratorType.close, CoroutineType.close)
def _close(cx: Interpreter, generator: Value, /) -> Outcome | None:
    shape = generators.shape_of(cx, generator)
    if shape is None or shape.form is forms.RUNNING_GENERATOR:
        return None
    if shape.form is forms.NEW_GENERATOR and not CLOSE_CLEARS_UNSTARTED:
        raise Opaque("closing a generator that has not started")
    listing, _, pc, _ = shape.detail
    if shape.form is forms.SUSPENDED_GENERATOR and (listing.tried[pc - 1] or listing.delegates_at(pc - 1)):
        return invoke(cx, consumers.close, generator)
    generators.finish(cx, generator)
    for value in shape.fields:
        cx.release(value)
    return cx.none
