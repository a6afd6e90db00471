"""The patterns of `match`."""

from pijit.capture.objects import attributes, classes, numbers, sequences, tables, virtuals
from pijit.capture.stdlib.objects import is_instance
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout, memory
from pijit.graph import forms, ops
from pijit.graph.attributes import Part
from pijit.graph.nodes import ValueNode
from pijit.guard.holding import is_atom
from pijit.guard.origins import Inherited

_FLAGS = Part("flags", layout.TYPE_FLAGS, memory.type_flags)


@instruction
def match_flag(cx: Interpreter, flag: int) -> None:
    cls = virtuals.class_of(cx, cx.narrow(cx.stack[-1]))
    if cls is None:
        raise Opaque("a sequence or mapping pattern on an iterator")
    has_flag = bool(memory.type_flags(cls) & flag)
    if classes.is_mutable(cls):  # registering it with an abstract class changes its flags, and not its version
        flags = cx.emit(ops.PART_WORD, cx.const(cls), attr=_FLAGS)
        cx.guard(numbers.truth(cx, numbers.binary(cx, "&", flags, cx.const(flag))), has_flag)
    cx.push(cx.const(has_flag))


def _positional_names(cx: Interpreter, cls: type, count: int) -> tuple[str | None, ...]:
    """Give the attributes that a class pattern's positions match. None stands for the subject itself."""
    if not count:
        return ()
    found = classes.find(cx, cls, "__match_args__")
    if (
        classes.find(cx, type(cls), "__match_args__").form
        == classes.find(cx, type(cls), "__getattr__").form
        == "missing"
    ):
        if found.form == "missing" and count == 1 and memory.type_flags(cls) & layout.MATCHES_SELF_FLAG:
            return (None,)
        names = found.value
        if type(names) is tuple and is_atom(names) and len(names) >= count and {*map(type, names)} == {str}:
            cx.assume_value(id(cls), Inherited(cls, "__match_args__"), names)
            return names[:count]
    raise Opaque(f"this pattern of {memory.name_of(cls)}")


@instruction
def match_class(cx: Interpreter, count: int) -> None:
    subject, wanted, keywords = cx.stack[-3], cx.node(cx.stack[-2]), cx.node(cx.stack[-1])
    if classes.named_by(wanted) is None:
        raise Opaque("this class pattern")
    matches = is_instance(cx, subject, wanted).attr
    names = (*_positional_names(cx, wanted.attr, count), *keywords.attr) if matches else ()
    if len(set(names)) < len(names):
        raise Opaque("a class pattern that names an attribute twice")
    values = []
    for name in names:
        if (value := subject if name is None else attributes.find_attribute(cx, subject, name)) is None:
            break
        values.append(value)
    cx.finish(cx.virtual(forms.TUPLE, None, *values) if matches and len(values) == len(names) else cx.none, 3)


@instruction
def match_keys(cx: Interpreter, arg: None) -> None:
    table, keys = cx.narrow(cx.stack[-2]), cx.stack[-1]
    known = sequences.known_items(cx, keys)
    literal = known is not None and all(
        isinstance(key, ValueNode) and key.is_const and is_atom(key.attr) for key in known
    )
    if known is None or not literal or virtuals.class_of(cx, table) is not dict:
        raise Opaque("this mapping pattern")
    if len({cx.node(key).attr for key in known}) < len(known):
        raise Opaque("a mapping pattern that names a key twice")
    values = []
    for key in known:
        value, present = tables.find(cx, table, key)
        if not cx.choose(present):
            cx.push(cx.none)
            return
        values.append(value)
    cx.push(cx.virtual(forms.TUPLE, None, *values))
