"""Asks objects whose class is not known, or under a name that is not, without calling out.

The region looks the answer up as it runs. Each function here raises `Opaque` on the path where user code might run.
"""

from collections.abc import Iterable

from pijit.capture.objects import numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython import layout, lookups, memory
from pijit.cpython.lookups import Answer
from pijit.cpython.memory import MISSING
from pijit.graph import forms, ops
from pijit.graph.attributes import Part
from pijit.graph.kinds import Kind
from pijit.graph.nodes import EffectKind, Value, ValueNode

_CLASS = Part("__class__", layout.TYPE, type)


def _require_use(cx: Interpreter, cause: Opaque) -> None:
    if cx.avoids(ops.LOOKUP_FIND) or cx.is_pure:
        raise cause.anew()


def _text_of(name: Value) -> str | None:
    return name.attr if isinstance(name, ValueNode) and name.is_const and type(name.attr) is str else None


def _owner(cx: Interpreter, value: Value, name: Value, cause: Opaque) -> ValueNode:
    """Build a virtual owner only for a computed name. Under any other, the rules have seen all that there is."""
    _require_use(cx, cause)
    if _text_of(name) is not None and cx.shape(value) is not None:
        raise cause.anew()
    return cx.real(value)


def holds(cx: Interpreter, condition: ValueNode, is_certain: bool) -> bool:
    """Guard on what the feedback makes certain, unless that has failed here. Else both ways get a path."""
    if not is_certain or cx.failed(ops.LOOKUP_GUARD) or cx.decided(condition) is not None:
        return cx.choose(condition)
    cx.emit(ops.LOOKUP_GUARD, condition)
    cx.learn(condition, True)
    return True


def _expected_in(kind: Kind, name: str) -> lookups.Found:
    return lookups.find(kind.subject, name) if kind.test == "identity" else lookups.expected(kind.cls, name)


def _find(
    cx: Interpreter, value: Value, name: Value, cause: Opaque, wanted: Iterable[Answer]
) -> tuple[Answer, ValueNode]:
    """Give one of the wanted answers, and its object."""
    owner, text, answers = _owner(cx, value, name, cause), _text_of(name), list(wanted)
    texts = [each for each in cx.hints.of(cx.real(name)) if type(each) is str and each]
    guesses = [_expected_in(kind, each) for kind in cx.seen_kinds(owner) for each in texts]
    likely = {answer for answer, _ in guesses}
    likely |= {Answer.ABSENT} & {*answers} if any(example is MISSING for _, example in guesses) else set()
    if guesses and likely.isdisjoint(answers):
        raise cause.anew()
    if not cx.failed(ops.LOOKUP_GUARD):  # a getter with no example would be a call out anyway
        answers = [answer for answer in answers if (answer in likely if guesses else answer is not Answer.PROPERTY)]
    found = cx.emit(ops.LOOKUP_FIND, owner, cx.real(name))
    for answer in answers:
        if holds(cx, cx.emit(ops.LOOKUP_IS, found, attr=int(answer)), answer is answers[-1] and likely <= {*answers}):
            if answer is Answer.ABSENT:
                return answer, cx.null
            result = cx.emit(ops.LOOKUP_VALUE, found)
            examples = [example for each, example in guesses if each is answer and example is not MISSING]
            if text is not None and answer is Answer.VALUE:
                real = (lookups.find(example, text) for example in cx.hints.live(owner))
                examples += [example for each, example in real if each is answer]
            cx.hints.set(result, examples)
            return answer, result
    raise cause.anew()


def get(cx: Interpreter, value: Value, name: Value, cause: Opaque, is_called: bool = False) -> Outcome:
    """Look up an attribute. A method of C is taken only if it `is_called` at once, since its class would show."""
    wanted = (Answer.FUNCTION, Answer.C_METHOD) if is_called else (Answer.FUNCTION, Answer.PROPERTY)
    answer, found = _find(cx, value, name, cause, (Answer.VALUE, *wanted))
    if answer is Answer.PROPERTY:
        return Invoke(found, (value,))
    return found if answer is Answer.VALUE else cx.virtual(forms.METHOD, None, found, value)


def find(cx: Interpreter, value: Value, name: Value, cause: Opaque) -> Value | None:
    """Look up an attribute as `hasattr` does, and give None on the path where there is none."""
    answer, found = _find(cx, value, name, cause, (Answer.VALUE, Answer.FUNCTION, Answer.ABSENT))
    if answer is Answer.ABSENT:
        return None
    return found if answer is Answer.VALUE else cx.virtual(forms.METHOD, None, found, value)


def store(cx: Interpreter, target: Value, name: Value, value: Value, cause: Opaque) -> ValueNode:
    owner, text = _owner(cx, target, name, cause), _text_of(name)
    guesses = [] if text is None else [lookups.may_be_set(kind.cls, text) for kind in cx.seen_kinds(owner)]
    if (guesses and not any(guesses)) or cx.failed(ops.LOOKUP_PUT):
        raise cause.anew()
    stored = cx.real(value)
    place = cx.emit(ops.LOOKUP_PLACE, owner, cx.real(name))
    if not holds(cx, cx.emit(ops.LOOKUP_HAS_PLACE, place), all(guesses)):
        raise cause.anew()
    cx.emit(ops.LOOKUP_PUT, owner, place, stored, effect=EffectKind.SET_ATTR)
    return cx.none


def ask(cx: Interpreter, cause: Opaque, op: ops.Op, *values: Value, attr: object = None) -> ValueNode:
    """Ask a question whose answer is 1, 0, or -1 if user code might run."""
    _require_use(cx, cause)
    answer = cx.emit(op, *map(cx.real, values), attr=attr)
    if not holds(cx, numbers.compare(cx, ">=", answer, cx.const(0)), True):
        raise cause.anew()
    return numbers.truth(cx, answer)


def is_instance(cx: Interpreter, value: Value, wanted: Value, cause: Opaque) -> ValueNode:
    _require_use(cx, cause)
    shape = cx.shape(wanted, forms.TUPLE)
    targets = [cx.real(each) for each in (shape.fields if shape else (wanted,))]
    checks = [memory.lookup(kind.cls, "__instancecheck__") for each in targets for kind in cx.seen_kinds(each)]
    if checks and all(check is not lookups.USUAL_INSTANCE_CHECK and check is not MISSING for check in checks):
        raise cause.anew()
    return cx.const(any(cx.choose(ask(cx, cause, ops.LOOKUP_INSTANCE, value, each)) for each in targets))


def class_of(cx: Interpreter, value: Value, cause: Opaque) -> ValueNode:
    _require_use(cx, cause)
    node = cx.real(value)
    cls = cx.emit(ops.PART_GET, node, attr=_CLASS)
    cx.hints.set(cls, [kind.cls for kind in cx.seen_kinds(node)])
    return cls
