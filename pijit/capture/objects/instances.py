"""Makes instances of the program's classes, in the steps of `type.__call__`."""

from pijit.capture import standins
from pijit.capture.objects import classes, virtuals
from pijit.capture.standins import constructing
from pijit.capture.stdlib.builtins import rule
from pijit.capture.walker.hints import Made
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython import layout, memory
from pijit.cpython.semantics import FRAMES_CLEAR_BACKWARDS
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Value, ValueNode
from pijit.guard.descriptors import is_empty
from pijit.guard.origins import Inherited
from pijit.guard.tests import Equal
from pijit.reasons import Reason

# What C finds for `__new__` in a class that leaves it to `object`, and in one that has it in Python.
_USUAL_NEW = [memory.field(cls, layout.TYPE_NEW) for cls in (object, type("_", (), {"__new__": lambda cls: None}))]


def construct(cx: Interpreter, cls: type, args: tuple[Value, ...], keywords: tuple[str, ...]) -> Outcome:
    call = classes.find(cx, type(cls), "__call__")
    if call.form == "function":  # an enum's, say
        return Invoke(cx.const(call.value), (cx.const(cls), *args), keywords)
    if call.builtin_owner is not type:
        raise Opaque(memory.name_of(cls), Reason.CALL)
    new, init = classes.find(cx, cls, "__new__"), classes.find(cx, cls, "__init__")
    if new.form == "static":
        return _through_new(cx, cls, Invoke(cx.const(new.value), (cx.const(cls), *args), keywords))
    base = classes.builtin_base(cls)
    if base not in (object, list, dict) or new.value is not base.__new__:
        raise Opaque(memory.name_of(cls), Reason.CALL)
    instance = _empty(cx, cls, base)
    if init.form == "function":
        return Invoke(cx.const(init.value), (instance, *args), keywords, standins.after_init, (instance,))
    if init.builtin_owner is not base or args:
        raise Opaque(memory.name_of(cls), Reason.CALL)
    return instance


def _through_new(cx: Interpreter, cls: type, new: Invoke) -> Invoke:
    """Call a `__new__` that is written in Python, and then the `__init__` of whatever it gives."""
    lookup, on_meta = (classes.find(cx, type(cls), name) for name in ("__getattribute__", "__new__"))
    if lookup.builtin_owner is not type or on_meta.form not in ("builtin", "static"):  # C asks the class for `__new__`
        raise Opaque(memory.name_of(cls), Reason.CALL)
    function = cx.node(new.function).attr
    is_named_tuple = (
        function.__code__.co_name == "<lambda>" and dict.get(function.__globals__, "_tuple_new") is tuple.__new__
    )
    if is_named_tuple and classes.find(cx, cls, "__init__").builtin_owner is object:  # it returns just this class
        return new
    args = new.args[1:]
    count = len(args) - len(new.keywords)
    positional, named = (
        cx.virtual(forms.TUPLE, None, *args[:count]),
        cx.virtual(forms.DICT, new.keywords, *args[count:]),
    )
    held = cx.virtual(forms.TUPLE, None, *(args if FRAMES_CLEAR_BACKWARDS else args[::-1]))
    return new._replace(finish=constructing.after_new, extras=(cx.const(cls), positional, named, held))


def _empty(cx: Interpreter, cls: type, base: type) -> Value:
    """Make what the `__new__` of a builtin base gives."""
    if memory.type_flags(cls) & layout.ABSTRACT_FLAG or classes.find(cx, cls, "__del__").form != "missing":
        raise Opaque(memory.name_of(cls), Reason.CALL)
    if classes.find(cx, cls, "__abstractmethods__").form != "missing":
        origin = Inherited(cls, "__abstractmethods__", is_empty)
        if not origin.read():
            raise Opaque(memory.name_of(cls), Reason.CALL)
        cx.assume((id(cls), is_empty), origin, Equal(True))
    kind = kinds.exact(cls)
    if base is object:
        return cx.virtual(forms.INSTANCE, forms.Named(kind, ()))
    return cx.emit(ops.CALL_CONSTANT, cx.const(cls), attr=base.__new__, kind=kind)


@rule(object.__new__)
def _object_new(cx: Interpreter, wanted: Value, /) -> Outcome | None:
    cls = classes.named_by(cx.narrow(wanted))
    if cls is None or not classes.is_mutable(cls) or classes.builtin_base(cls) is not object:
        return None
    classes.is_subclass(cx, cls, object)  # this records the bases
    if not all(memory.field(base, layout.TYPE_NEW) in _USUAL_NEW for base in memory.bases_of(cls)):
        return None  # CPython refuses a class that is built on one of C
    return _empty(cx, cls, object)


@rule(constructing.initialise)
def _initialise(cx: Interpreter, instance: Value, wanted: Value, args: Value, named: Value, /) -> Outcome | None:
    if (base := classes.named_by(cx.narrow(wanted))) is None:
        return None
    if isinstance(instance, ValueNode) and instance.op.waits:  # it came from a unit or a call out
        cx.hints.set(instance, [Made(kinds.exact(base))])
    if (cls := virtuals.class_of(cx, cx.narrow(instance))) is None:
        return None
    if not classes.is_subclass(cx, cls, base):
        return cx.none
    init, positional, keywords = classes.find(cx, cls, "__init__"), cx.shape(args), cx.shape(named, forms.DICT)
    if init.builtin_owner is object and classes.find(cx, cls, "__new__").form == "static":
        return cx.none  # it ignores the arguments of such a class
    if init.form != "function" or positional is None or keywords is None:
        raise Opaque(f"{memory.name_of(cls)}.__init__", Reason.CALL)
    return Invoke(cx.const(init.value), (instance, *positional.fields, *keywords.fields), keywords.detail)
