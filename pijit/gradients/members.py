"""Subscripts and attributes, as twins use them: Python's protocols, with the program's own methods followed."""

import collections
import operator
import types
from typing import Any

import numpy as np

from pijit.cpython.layout import IMMUTABLE_TYPE_FLAG
from pijit.gradients import recording, remembered, unseen
from pijit.gradients.calls import CONTAINERS, MISSING, callee, in_python, inherited, special
from pijit.gradients.iterating import iterable
from pijit.gradients.recording import Function, is_plain
from pijit.gradients.tape import CURRENT, FLOATS

_EXPOSING = frozenset("flat data ctypes __array_interface__ __array_struct__".split())


def get_item(owner: Any, key: Any) -> Any:
    cls = type(owner)
    if cls is dict and type(key) is not str:
        return remembered.looked_up(CURRENT.get(None), owner, key, owner[key])
    if cls in CONTAINERS or (tape := CURRENT.get(None)) is None:
        return owner[key]
    if in_python(cls, "__getitem__"):
        return special(owner, "__getitem__")(key)
    if isinstance(owner, np.ndarray):
        return recording.get_item(tape, owner, key)
    if isinstance(owner, dict) and key not in owner:
        if in_python(cls, "__missing__"):
            return special(owner, "__missing__")(key)
        if isinstance(owner, collections.defaultdict) and owner.default_factory:
            owner[key] = callee(owner.default_factory)()
    if isinstance(owner, dict):
        return remembered.looked_up(tape, owner, key, owner[key])
    if isinstance(owner, list | tuple | type):
        return owner[key]  # type: ignore[index]
    return unseen.call(tape, operator.getitem, (owner, key), {}, f"a subscript of {cls.__name__}")


def set_item(value: Any, owner: Any, key: Any) -> None:
    cls, tape = type(owner), CURRENT.get(None)
    if in_python(cls, "__setitem__"):
        special(owner, "__setitem__")(key, value)
    elif tape is None or isinstance(owner, dict | list | collections.deque):
        owner[key] = iterable(value) if type(key) is slice and cls is list else value
    elif cls is np.ndarray and is_plain((owner, value)):
        recording.set_item(tape, owner, key, value)
    elif cls is np.ndarray and owner.dtype == object and unseen.any_active(tape, unseen.reach([value])):
        raise unseen.refusal(tape, "a store in an array of objects has no derivative rule")
    elif hasattr(cls, "__setitem__"):
        unseen.call(tape, owner.__setitem__, (key, value), {})
    else:
        owner[key] = value


def get_slice(owner: Any, start: Any, stop: Any) -> Any:
    return get_item(owner, slice(start, stop))


def set_slice(value: Any, owner: Any, start: Any, stop: Any) -> None:
    set_item(value, owner, slice(start, stop))


def _described(descriptor: Any, owner: Any, cls: type) -> Any:
    if type(descriptor) is property and owner is not None and descriptor.fget:
        return callee(descriptor.fget)(owner)
    if in_python(type(descriptor), "__get__"):
        return special(descriptor, "__get__")(owner, cls)
    return MISSING


def found_attribute(owner: Any, name: str) -> Any:
    """Do what `object.__getattribute__` does."""
    descriptor = inherited(type(owner), name)
    if descriptor is not MISSING and hasattr(type(descriptor), "__get__") and not hasattr(descriptor, "__objclass__"):
        is_hidden = not hasattr(type(descriptor), "__set__") and name in getattr(owner, "__dict__", ())
        if not is_hidden and (found := _described(descriptor, owner, type(owner))) is not MISSING:
            return found
    if in_python(type(owner), "__getattribute__"):
        return object.__getattribute__(owner, name)
    return inherited(type(owner), "__getattribute__")(owner, name)


def get_attribute(owner: Any, name: str) -> Any:
    cls: type = type(owner)
    if cls is types.ModuleType or cls in CONTAINERS or (tape := CURRENT.get(None)) is None:
        return getattr(owner, name)
    if isinstance(owner, (np.ndarray, *FLOATS)) and cls.__flags__ & IMMUTABLE_TYPE_FLAG:
        found = getattr(owner, name)
        if name in _EXPOSING and tape.find(owner):
            raise unseen.refusal(tape, f"what is done through {cls.__name__}.{name} cannot be followed")
        return owner if name in ("real", "T") and isinstance(found, FLOATS) else found
    if cls is super and owner.__self__ is not None and not isinstance(owner.__self__, type):
        actual = owner.__self_class__
        descriptor = inherited(actual, name, actual.__mro__.index(owner.__thisclass__) + 1)
        found = _described(descriptor, owner.__self__, actual)
        return getattr(owner, name) if found is MISSING else found
    if cls.__flags__ & IMMUTABLE_TYPE_FLAG:
        return getattr(owner, name)
    try:
        if in_python(cls, "__getattribute__"):
            return special(owner, "__getattribute__")(name)
        found = found_attribute(owner, name)
        return remembered.attribute(tape, owner, name, found) if name in remembered.kept_names(cls) else found
    except AttributeError:
        if not in_python(cls, "__getattr__"):
            raise
    return special(owner, "__getattr__")(name)


def get_from_super(function: Function, cls: type, owner: Any, name: str) -> Any:
    return get_attribute(function(cls, owner), name)


def store_attribute(owner: Any, name: str, value: Any, otherwise: Function = object.__setattr__) -> None:
    descriptor = inherited(type(owner), name)
    if type(descriptor) is property and descriptor.fset:
        callee(descriptor.fset)(owner, value)
    elif in_python(type(descriptor), "__set__"):
        special(descriptor, "__set__")(owner, value)
    else:
        otherwise(owner, name, value)


def set_attribute(value: Any, owner: Any, name: str) -> None:
    tape = CURRENT.get(None)
    if tape is None:
        setattr(owner, name, value)
    elif in_python(type(owner), "__setattr__"):
        special(owner, "__setattr__")(name, value)
    elif isinstance(owner, np.ndarray) and name == "shape":
        owner.shape = value
        tape.forget_shape(owner)
    elif isinstance(owner, np.ndarray) or type(inherited(type(owner), name)).__name__ == "CField":
        unseen.call(tape, owner.__setattr__, (name, value), {}, f"a store in {type(owner).__name__}.{name}")
    else:
        store_attribute(owner, name, value, setattr)


def check_pattern(subject: Any, cls: Any, names: tuple[str, ...]) -> None:
    if (tape := CURRENT.get(None)) and isinstance(cls, type) and isinstance(subject, cls):
        for name in (*names, *getattr(cls, "__match_args__", ())):
            descriptor = inherited(type(subject), name)
            is_computed = type(descriptor) is property or in_python(type(descriptor), "__get__")
            if is_computed and unseen.any_active(tape, unseen.reach([subject])):
                raise unseen.refusal(tape, f"a class pattern cannot follow the property {name}")
