"""The attribute protocol: which of descriptor, field, class attribute and hook answers for a name."""

import weakref
from types import CellType, ClassMethodDescriptorType, MethodDescriptorType, ModuleType, WrapperDescriptorType

from pijit.capture import standins
from pijit.capture.objects import (
    classes,
    fields,
    functions,
    getters,
    lookups,
    ndarrays,
    own_dicts,
    pandas,
    sequences,
    tables,
    virtuals,
)
from pijit.capture.objects.classes import Found
from pijit.capture.opcodes import variables
from pijit.capture.walker import constants
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython import layout, memory
from pijit.cpython.attribute_errors import after_getter
from pijit.cpython.lookups import GENERIC_GETATTR, GENERIC_SETATTR
from pijit.cpython.memory import MISSING
from pijit.graph import forms, kinds, ops
from pijit.graph.kinds import COMPLEX, FLOAT, INT, Kind
from pijit.graph.nodes import Then, Value, ValueNode, Virtual
from pijit.guard.holding import is_atom
from pijit.guard.origins import Definer, OwnName


def _require_generic(cx: Interpreter, kind: Kind, hook: str, offset: int, generic: int) -> None:
    owner = classes.find_in_all(cx, kind, hook).builtin_owner
    if owner is None or memory.field(owner, offset) != generic:
        raise Opaque(f"{kind}.{hook}")


def get_attribute(cx: Interpreter, value: Value, name: str, is_called: bool = False) -> Outcome:
    try:
        found = _look_up(cx, value, name, may_be_absent=False)
    except fields.Absent:
        hook = classes.find_in_all(cx, virtuals.kind_of(cx, cx.view(value)), "__getattr__")
        if hook.form != "function":
            raise
        found = Invoke(cx.const(hook.value), (value, cx.const(name)))
    except Opaque as cause:
        found = lookups.get(cx, value, cx.const(name), cause, is_called)
    return asked_of(found, value, cx.const(name))


def asked_of(found: Outcome, owner: Value, name: Value) -> Outcome:
    """Arrange that an AttributeError from a getter is told which attribute of which object was asked for."""
    return found._replace(finish=after_getter, extras=(owner, name)) if isinstance(found, Invoke) else found


def find_attribute(cx: Interpreter, value: Value, name: str) -> Value | None:
    """Look an attribute up as `hasattr` does, and give None on the path where there is none."""
    try:
        found = _look_up(cx, value, name, may_be_absent=True)
    except fields.Absent:
        if classes.find_in_all(cx, virtuals.kind_of(cx, cx.view(value)), "__getattr__").form != "missing":
            raise
        return None
    except Opaque as cause:
        return lookups.find(cx, value, cx.const(name), cause)
    if isinstance(found, Invoke):
        raise Opaque(f"asking whether the computed attribute {name} exists")
    return found


def _look_up(cx: Interpreter, value: Value, name: str, may_be_absent: bool) -> Outcome:
    owner = cx.narrow(value, group=classes.same_answer(cx, name))
    if (shape := cx.shape(owner, forms.SUPER)) is not None:
        return _super_attribute(cx, shape.fields[0], shape.fields[1], name)
    if name in ("numerator", "denominator") and virtuals.class_of(cx, owner) is int:
        return value if name == "numerator" else cx.const(1)
    if (special := _builtin_attribute(cx, owner, name)) is not None:
        return special
    kind = virtuals.kind_of(cx, owner)
    _require_generic(cx, kind, "__getattribute__", layout.TYPE_GETATTR, GENERIC_GETATTR)
    found = classes.find_in_all(cx, kind, name)
    hook = classes.find_in_all(cx, kind, "__getattr__")
    has_fallback = hook.form != "missing"
    if found.form == "descriptor" and classes.find(cx, type(found.value), "__get__").form == "missing":
        found = found._replace(form="plain")  # one that only sets has no say in reading
    if found.form == "descriptor" and len(kind.members) == 1 and pandas.has_rule(cx, type(found.value)):
        return pandas.read(cx, cx.node(_class_value(cx, kind, name)), owner, find_attribute)
    if found.form == "property" and hook.form == "function":
        return Invoke(
            cx.const(standins.get_or_ask), (cx.const(found.value), cx.const(hook.value), owner, cx.const(name))
        )
    if has_fallback and found.form in ("property", "descriptor"):
        raise Opaque(f"{kind}.__getattr__")
    if found.form == "property":
        return Invoke(cx.const(found.value), (owner,))
    if found.form == "item":
        return sequences.item(cx, owner, tuple, cx.const(found.value))
    if name == "__class__" and found.builtin_owner is object and len(kind.members) == 1:
        return cx.const(kind.cls)
    if found.form == "descriptor" and _is_data_descriptor(cx, found):
        return _through_descriptor(cx, kind, name, owner, cx.const(kind.cls))
    if found.form == "builtin" and type(found.value) not in (MethodDescriptorType, WrapperDescriptorType):
        if name in (known := virtuals.fields_of(cx, owner)) and name not in ("__traceback__", "__context__"):
            return known[name]
        if getters.is_harmless(cx, found.value):
            return getters.read(cx, owner, found.value)
        if own_dicts.is_usual(kind, found.value):
            return own_dicts.read(cx, owner)
        raise Opaque(f"{kind}.{name}")
    if (own := fields.own_value(cx, owner, kind, name, found, has_fallback, may_be_absent)) is not None:
        return own
    return _bind(cx, found, kind, name, owner)


def _is_data_descriptor(cx: Interpreter, found: Found) -> bool:
    return any(classes.find(cx, type(found.value), hook).form != "missing" for hook in ("__set__", "__delete__"))


def _class_value(cx: Interpreter, kind: Kind, name: str) -> ValueNode:
    """The object that a class or its bases keep under the name."""
    for member in kind.members:
        origin = Definer(member.cls, name)
        definer = origin.read()
        if not classes.is_mutable(definer):
            return cx.const(cx.presume(memory.lookup, definer, name))
        cx.assume_value(id(member.cls), origin, definer)
    return variables.read_entry(cx, variables.entry(cx, weakref.ref(definer), "class attribute", name))


def _through_descriptor(cx: Interpreter, kind: Kind, name: str, instance: Value, cls: Value) -> Invoke:
    descriptor = cx.node(_class_value(cx, kind, name))
    getter = classes.find(cx, descriptor.kind.cls, "__get__")
    if getter.form != "function" or len(kind.members) > 1:
        raise Opaque(f"the descriptor {kind}.{name}")
    return Invoke(cx.const(getter.value), (descriptor, instance, cls))


def _bind(cx: Interpreter, found: Found, kind: Kind, name: str, owner: Value) -> Outcome:
    if found.form == "function":
        return cx.virtual(forms.METHOD, None, cx.const(found.value), owner)
    if found.form == "builtin" and owner is cx.none:  # binding to None means not binding
        raise Opaque("a method of None")
    if found.form == "builtin":
        return cx.virtual(forms.BUILTIN_METHOD, found.value, owner)
    if found.form == "static":
        return cx.const(found.value)
    if found.form == "plain":
        classes.find(cx, type(found.value), "__get__")
        return _class_value(cx, kind, name)
    if found.form == "missing":
        raise fields.Absent(name)
    if found.form == "descriptor" and classes.is_cython_function(type(found.value)) and len(kind.members) == 1:
        return cx.virtual(forms.METHOD, None, _class_value(cx, kind, name), owner)
    cls = cx.const(virtuals.class_of(cx, cx.narrow(owner)))
    if found.form == "class":
        return cx.virtual(forms.METHOD, None, cx.const(found.value), cls)
    return _through_descriptor(cx, kind, name, owner, cls)


def _builtin_attribute(cx: Interpreter, owner: Value, name: str) -> Outcome | None:
    if (of_array := ndarrays.attribute(cx, owner, name)) is not None:
        return of_array
    if not isinstance(owner, ValueNode):
        shape = cx.state.shapes[owner]
        if shape.form in (forms.RANGE, forms.SLICE) and name in ("start", "stop", "step"):
            return shape.fields[("start", "stop", "step").index(name)]
        if shape.form is forms.METHOD and name in ("__func__", "__self__"):
            return shape.fields[name == "__self__"]
        return variables.read_cell(cx, owner) if shape.form is forms.CELL and name == "cell_contents" else None
    if name == "cell_contents" and len(owner.kind.members) == 1 and owner.kind.cls is CellType:
        return variables.read_cell(cx, owner)
    if name in ("real", "imag") and owner.kind is COMPLEX:
        return cx.emit(ops.COMPLEX_OPS[name], owner)
    if name in ("real", "imag") and owner.kind in (INT, FLOAT):
        return owner if name == "real" else cx.const(owner.kind.cls(0))
    if name == "__doc__" and owner.kind.test == "function":
        text = functions.get_part(cx, owner, functions.DOC)
        cx.guard(cx.emit(ops.IS_BOUND, text))
        return text
    if owner.kind.test != "identity":
        return None
    if type(owner.attr) is ModuleType:
        origin = variables.entry(cx, weakref.ref(owner.attr), "module attribute", name)
        if origin.read() is MISSING or memory.lookup(ModuleType, name) is not MISSING:
            raise Opaque(f"the module attribute {name}")
        return variables.read_entry(cx, origin)
    return _attribute_of_class(cx, owner, name) if memory.inherits(type(owner.attr), type) else None


def _attribute_of_class(cx: Interpreter, owner: ValueNode, name: str) -> Outcome:
    cls = owner.attr
    meta = type(cls)
    found = classes.find(cx, cls, name)
    if classes.find(cx, meta, "__getattribute__").builtin_owner is not type:
        raise Opaque("a metaclass's __getattribute__")
    on_meta = classes.find(cx, meta, name)
    if name == "__name__" and on_meta.builtin_owner is type and is_atom((origin := OwnName(cls, name)).read()):
        if classes.is_mutable(cls):
            constants.assume_is(cx, id(cls), origin, origin.read())
        return cx.const(origin.read())
    if on_meta.form == "builtin" and getters.is_harmless(cx, on_meta.value):
        return getters.read(cx, owner, on_meta.value)
    if name == "__doc__" and on_meta.builtin_owner is type and classes.is_mutable(cls):
        own = variables.entry(cx, weakref.ref(cls), "class attribute", name)
        if (own.read() is None or type(own.read()) is str) and cx.may_assume(own):
            return constants.fix(cx, own, own.read())
    if on_meta.form not in ("missing", "function", "static", "class", "plain") and type(on_meta.value) not in (
        WrapperDescriptorType,
        type(len),
    ):
        raise Opaque(f"the class's {name}")
    if found.form in ("function", "static") or type(found.value) in (
        MethodDescriptorType,
        WrapperDescriptorType,
        type(len),
    ):
        return cx.const(found.value)
    if found.form == "class":
        return cx.virtual(forms.METHOD, None, cx.const(found.value), owner)
    if type(found.value) is ClassMethodDescriptorType and not classes.is_mutable(cls):
        return cx.virtual(forms.CLASS_METHOD, (cls, name))
    if found.form == "plain":
        classes.find(cx, type(found.value), "__get__")
        return _class_value(cx, kinds.exact(cls), name)
    if found.form == "descriptor":
        return _through_descriptor(cx, kinds.exact(cls), name, cx.none, owner)
    raise Opaque(f"the class attribute {name}")


def _super_attribute(cx: Interpreter, start: Value, instance: Value, name: str) -> Outcome:
    after, owner = cx.node(start), cx.narrow(instance)
    cls, subclass = virtuals.class_of(cx, owner), classes.named_by(owner)
    if after.is_const and subclass is not None and classes.is_subclass(cx, subclass, after.attr):
        return _super_attribute_of_class(cx, after.attr, subclass, name)
    if not after.is_const or cls is None or name == "__class__" or not classes.is_subclass(cx, cls, after.attr):
        raise Opaque("this use of super")
    found = classes.find(cx, cls, name, after.attr)
    if found.form == "property":
        return Invoke(cx.const(found.value), (owner,))
    if found.form in ("function", "static", "class") or type(found.value) in (
        MethodDescriptorType,
        WrapperDescriptorType,
    ):
        return _bind(cx, found, kinds.exact(cls), name, owner)
    raise Opaque(f"super().{name}")


def _super_attribute_of_class(cx: Interpreter, after: type, cls: type, name: str) -> Outcome:
    """Look up `super().name` in `__new__` or in a class method, where there is no instance to bind."""
    found = classes.find(cx, cls, name, after)
    if name != "__class__" and found.form == "class":
        return cx.virtual(forms.METHOD, None, cx.const(found.value), cx.const(cls))
    is_builtin = found.form == "builtin" and type(found.value) is type(len)
    if name != "__class__" and (is_builtin or found.form in ("function", "static")):
        return cx.const(found.value)
    raise Opaque(f"super().{name}")


def set_attribute(cx: Interpreter, target: Value, name: str, value: Value, generic: bool = False) -> Outcome:
    try:
        return _set_in_known_class(cx, target, name, value, generic)
    except Opaque as cause:
        return lookups.store(cx, target, cx.const(name), value, cause)


def _set_in_known_class(cx: Interpreter, target: Value, name: str, value: Value, generic: bool) -> Outcome:
    owner = cx.narrow(target, group=classes.same_answer(cx, name))
    kind = virtuals.kind_of(cx, owner)
    if not generic:
        hook = classes.find_in_all(cx, kind, "__setattr__")
        if hook.form == "function":
            return Invoke(cx.const(hook.value), (owner, cx.const(name), value))
        _require_generic(cx, kind, "__setattr__", layout.TYPE_SETATTR, GENERIC_SETATTR)
    cls = next(iter(kind.members)).cls
    found = classes.find_in_all(cx, kind, name, setting=True)
    if found.form == "property":
        return Invoke(cx.const(found.value), (owner, value))
    if found.form == "descriptor" and len(kind.members) == 1:
        descriptor = cx.node(_class_value(cx, kind, name))
        if (setter := classes.find(cx, descriptor.kind.cls, "__set__")).form == "function":
            return Invoke(cx.const(setter.value), (descriptor, owner, value))
    if name == "__context__" and value is cx.none and cx.shape(owner, forms.EXCEPTION) is not None:
        if name in virtuals.fields_of(cx, owner):  # without the field, its path stays apart from one that has a context
            virtuals.set_field(cx, owner, name, None)
        return cx.none
    if found.form == "plain":
        classes.find(cx, type(found.value), "__set__")
    is_function = found.form == "missing" and isinstance(owner, ValueNode) and owner.kind.test == "function"
    if is_function and cx.calls_out and (table := fields.dict_of_function(cx, cx.node(owner))) is not None:
        return tables.set_item(cx, table, cx.const(name), value)
    in_dict = found.form in ("missing", "plain") and fields.dict_offset(cls) != 0
    if not classes.is_mutable(cls) or not (in_dict or found.form == "slot"):
        raise Opaque(f"setting {kind}.{name}")
    if (shape := cx.shape(owner)) is not None and shape.form.has_named_fields:
        virtuals.set_field(cx, owner, name, value)
    else:
        fields.store(cx, cx.real(owner), kind, name, cx.real(value), found)
    return cx.none


def delete_attribute(cx: Interpreter, target: Value, name: str) -> Outcome:
    owner = cx.narrow(target)
    kind = virtuals.kind_of(cx, owner)
    hook = classes.find(cx, kind.cls, "__delattr__")
    if hook.form == "function":
        return Invoke(cx.const(hook.value), (owner, cx.const(name)))
    _require_generic(cx, kind, "__delattr__", layout.TYPE_SETATTR, GENERIC_SETATTR)
    found = classes.find(cx, kind.cls, name)
    if not classes.is_mutable(kind.cls) or found.form not in ("missing", "slot"):
        raise Opaque(f"deleting {kind}.{name}")
    old = _look_up(cx, owner, name, may_be_absent=False)
    assert not isinstance(old, Invoke)
    if isinstance(owner, Virtual):
        virtuals.set_field(cx, owner, name, None)
    else:
        variables.delete(cx, owner, name, cx.real(old))
    return cx.none


@instruction
def delete_attr(cx: Interpreter, name: str) -> None:
    cx.finish(delete_attribute(cx, cx.stack[-1], name), 1, Then.DISCARD)


@instruction
def load_attr(cx: Interpreter, name: str) -> None:
    cx.finish(get_attribute(cx, cx.stack[-1], name), 1)


def _finish_method(cx: Interpreter, outcome: Outcome, operands: int) -> None:
    """Leave a callee's two slots. A bound method stays whole, which is as valid as its two halves."""
    if isinstance(outcome, Invoke):
        raise Opaque("calling a property's value")
    cx.finish(outcome, operands)
    variables.push_callee(cx, cx.stack.pop())


@instruction
def load_method(cx: Interpreter, name: str) -> None:
    _finish_method(cx, get_attribute(cx, cx.stack[-1], name, is_called=True), 1)


@instruction
def load_super(cx: Interpreter, arg: tuple[str, bool]) -> None:
    name, is_method = arg
    if cx.narrow(cx.stack[-3]) is not cx.const(super):
        raise Opaque("a replaced super")
    outcome = _super_attribute(cx, cx.stack[-2], cx.stack[-1], name)
    if isinstance(outcome, Invoke):
        outcome = asked_of(outcome, cx.virtual(forms.SUPER, None, *cx.stack[-2:]), cx.const(name))
    _finish_method(cx, outcome, 3) if is_method else cx.finish(outcome, 3)


def special_method(cx: Interpreter, value: Value, name: str) -> Value:
    owner = cx.narrow(value)
    found = classes.find(cx, virtuals.kind_of(cx, owner).cls, name)
    if type(found.value) is MethodDescriptorType:
        return cx.virtual(forms.BUILTIN_METHOD, found.value, owner)
    if found.form != "function":
        raise Opaque(f"a builtin {name}")
    return cx.virtual(forms.METHOD, None, cx.const(found.value), owner)


@instruction
def load_special(cx: Interpreter, name: str) -> None:
    _finish_method(cx, special_method(cx, cx.stack[-1], name), 1)


@instruction
def before_with(cx: Interpreter, names: tuple[str, str]) -> None:
    enter, leave = (special_method(cx, cx.stack[-1], name) for name in names)
    cx.stack[-1] = leave
    cx.finish(Invoke(enter, ()), 0)


@instruction
def store_attr(cx: Interpreter, name: str) -> None:
    cx.finish(set_attribute(cx, cx.stack[-1], name, cx.stack[-2]), 2, Then.DISCARD)
