"""Builtins that ask about an object's class and attributes."""

from typing import Any

from pijit.capture import standins
from pijit.capture.objects import abstract, attributes, classes, lookups, own_dicts, sequences, virtuals
from pijit.capture.opcodes import containers, iteration, operators, variables
from pijit.capture.standins import consumers
from pijit.capture.stdlib.builtins import constant, rule
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython import memory
from pijit.cpython.abstract_classes import cached_answer
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Value, ValueNode
from pijit.reasons import Reason

rule(len)(lambda cx, value, /: containers.length(cx, value))
rule(abs)(lambda cx, value, /: operators.unary_operator(cx, "abs", value))
rule(bool)(lambda cx, value=None, /: cx.const(False) if value is None else operators.truth(cx, value))
rule(delattr)(lambda cx, owner, name, /: _quietly(attributes.delete_attribute(cx, owner, constant(cx, name, str))))


def _quietly(outcome: Outcome) -> Outcome:
    return outcome._replace(finish=standins.after_setter) if isinstance(outcome, Invoke) else outcome


def _is_computed(cx: Interpreter, name: Value) -> bool:
    view = cx.view(name)
    return not (isinstance(view, ValueNode) and view.is_const and type(view.attr) is str)


def _computed_name() -> Opaque:
    return Opaque("this attribute with a computed name")


def _find(cx: Interpreter, owner: Value, name: Value) -> Value | None:
    if _is_computed(cx, name):
        return lookups.find(cx, owner, name, _computed_name())
    return attributes.find_attribute(cx, owner, constant(cx, name, str))


rule(hasattr)(lambda cx, owner, name, /: cx.const(_find(cx, owner, name) is not None))


@rule(getattr)
def _getattr(cx: Interpreter, owner: Value, name: Value, default: Value | None = None, /) -> Outcome:
    if default is not None:
        return _find(cx, owner, name) or default
    if _is_computed(cx, name):
        return attributes.asked_of(lookups.get(cx, owner, name, _computed_name()), owner, name)
    return attributes.get_attribute(cx, owner, constant(cx, name, str))


@rule(setattr)
def _setattr(cx: Interpreter, owner: Value, name: Value, value: Value, /) -> Outcome:
    if _is_computed(cx, name):
        return lookups.store(cx, owner, name, value, _computed_name())
    return _quietly(attributes.set_attribute(cx, owner, constant(cx, name, str), value))


@rule(vars)
def _vars(cx: Interpreter, owner: Value, /) -> Outcome | None:
    kind = virtuals.kind_of(cx, cx.narrow(owner))
    found = classes.find_in_all(cx, kind, "__dict__")
    is_usual = found.form == "builtin" and own_dicts.is_usual(kind, found.value)
    has_hook = classes.find_in_all(cx, kind, "__getattribute__").builtin_owner is not object
    return own_dicts.read(cx, cx.narrow(owner)) if is_usual and not has_hook else None


@rule(callable)
def _callable(cx: Interpreter, value: Value, /) -> Outcome | None:
    cls = virtuals.class_of(cx, cx.narrow(value))
    return None if cls is None else cx.const(classes.find(cx, cls, "__call__").form != "missing")


@rule(hash)
def _hash(cx: Interpreter, value: Value, /) -> Outcome | None:
    return cx.emit(ops.PLAIN_HASH, cx.real(value))


@rule(id)
def _id(cx: Interpreter, value: Value, /) -> Outcome | None:
    node = cx.real(value)
    if node.kind.rep is not kinds.Rep.OBJECT or cx.failed(ops.GUARD_UNAUDITED):  # a machine number has no address
        return None
    cx.require_unaudited("id")
    return cx.emit(ops.OBJECT_ID, node, attr=id)


@rule(type)
def _type(cx: Interpreter, value: Value, /) -> Outcome | None:
    try:
        cls = virtuals.class_of(cx, cx.narrow(value))
    except Opaque as cause:
        return lookups.class_of(cx, value, cause)
    return None if cls is None else cx.const(cls)


@rule(issubclass)
def _issubclass(cx: Interpreter, value: Value, wanted: Value, /) -> Outcome | None:
    node, targets = cx.node(value), sequences.classes_in(cx, wanted)
    if targets is None or not (node.is_const and memory.inherits(type(node.attr), type)):
        return None
    if any(classes.find(cx, type(target), "__subclasscheck__").builtin_owner is not type for target in targets):
        return None
    return cx.const(any(classes.is_subclass(cx, node.attr, target) for target in targets))


def is_instance(cx: Interpreter, value: Value, wanted: Value, /) -> ValueNode:
    try:
        answer = _is_instance_of_known_class(cx, value, wanted)
    except Opaque as cause:
        return lookups.is_instance(cx, value, wanted, cause)
    return answer or lookups.is_instance(cx, value, wanted, Opaque("isinstance", Reason.CALL))


rule(isinstance)(is_instance)


def _is_instance_of_known_class(cx: Interpreter, value: Value, wanted: Value) -> ValueNode | None:
    targets = sequences.classes_in(cx, wanted)
    if targets is None:
        return None

    def group(kind: kinds.Kind) -> Any:
        usual = classes.same_answer(cx, "__class__")(kind)
        answers = ((memory.inherits(kind.cls, each), cached_answer(kind.cls, each)) for each in targets)
        return usual and (usual[1:], *answers)

    subject = cx.narrow(value, group=group)
    members = (
        [m.cls for m in subject.kind.members] if isinstance(subject, ValueNode) else [virtuals.class_of(cx, subject)]
    )
    if None in members:
        return None
    for target in targets:
        if len(members) == 1 and members[0] is target:
            return cx.const(True)
        is_usual = classes.find(cx, type(target), "__instancecheck__").builtin_owner is type
        if is_usual and [classes.is_subclass(cx, cls, target) for cls in members][0]:  # noqa: RUF015  (each is recorded)
            return cx.const(True)
        if not all(_tells_its_class(cx, cls) for cls in members):  # failing that, CPython asks the object
            return None
        if not is_usual and (answer := abstract.answer(cx, members, target)) is not False:
            return None if answer is None else cx.const(True)
    return cx.const(False)


def _tells_its_class(cx: Interpreter, cls: type) -> bool:
    return (
        classes.find(cx, cls, "__class__").builtin_owner is object
        and classes.find(cx, cls, "__getattribute__").form == "builtin"
        and classes.builtin_base(cls).__module__ in ("builtins", "numpy", "collections", "array")
    )


@rule(super)
def _super(cx: Interpreter, start: Value | None = None, instance: Value | None = None, /) -> Outcome | None:
    listing = cx.frame.listing
    if start is None and "__class__" in listing.code.co_freevars and listing.code.co_argcount:
        start = variables.read_cell(cx, cx.stack[listing.names.index("__class__")])
        in_cell = listing.names[0] in listing.code.co_cellvars
        instance = variables.read_cell(cx, cx.stack[0]) if in_cell else variables.bound(cx, cx.stack[0])
    if start is None or instance is None:
        return None
    after, owner = cx.node(start), cx.narrow(instance)
    candidates = classes.named_by(owner), virtuals.class_of(cx, owner)
    valid = after.is_const and any(cls is not None and memory.inherits(cls, after.attr) for cls in candidates)
    return cx.virtual(forms.SUPER, None, after, instance) if valid else None


@rule(object.__init__)
def _object_init(cx: Interpreter, instance: Value, /) -> Outcome:
    return cx.none


@rule(object.__setattr__)
def _object_setattr(cx: Interpreter, owner: Value, name: Value, value: Value, /) -> Outcome | None:
    if classes.builtin_base(virtuals.class_of(cx, cx.narrow(owner))) is not object:
        return None
    outcome = attributes.set_attribute(cx, owner, constant(cx, name, str), value, generic=True)
    if isinstance(outcome, Invoke):
        raise Opaque("object.__setattr__ of a property")
    return outcome


@rule(tuple.__new__)
def _tuple_new(cx: Interpreter, cls: Value, items: Value, /) -> Outcome | None:
    node, fields = cx.node(cls), cx.shape(items, forms.TUPLE)
    if (
        not node.is_const
        or fields is None
        or not memory.inherits(node.attr, tuple)
        or not classes.is_mutable(node.attr)
    ):
        return None
    if classes.builtin_base(node.attr) is not tuple or classes.find(cx, node.attr, "__del__").form != "missing":
        return None
    return cx.virtual(forms.NAMED_TUPLE, kinds.exact(node.attr), *fields.fields)


@rule(standins.is_iterator)
def _is_iterator(cx: Interpreter, value: Value, /) -> Outcome:
    subject = cx.narrow(value)
    cls = virtuals.class_of(cx, subject)
    return cx.const(
        iteration.is_iterator(cx, subject) if cls is None else classes.find(cx, cls, "__next__").form != "missing"
    )


rule(consumers._is_int)(lambda cx, cls, /: cx.const(memory.inherits(cx.node(cls).attr, int)))
