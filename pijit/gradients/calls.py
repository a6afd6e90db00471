"""What a twin calls in the place of each callable: another twin, a rule, a stand-in, or the thing itself."""

import collections
import functools
import heapq
import io
import itertools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.cpython.layout import IMMUTABLE_TYPE_FLAG
from pijit.gradients import recording, remembered, rules, unseen
from pijit.gradients.recording import NUMBERS, Function, is_active, is_plain
from pijit.gradients.tape import CURRENT, FLOATS, Tape

MISSING: Any = object()
CONTAINERS = frozenset({list, tuple, dict, str, bytes, range, set, frozenset, collections.deque})
_TEXT_PACKAGES = ("logging", "warnings", "pprint", "traceback", "linecache", "inspect", "typing", "re")
_OWN_MODULES = [f"{__package__}.{name}" for name in "calls iterating members operators remembered stand_ins".split()]
_GENERATORS = (np.random.Generator, np.random.RandomState)
_LASTING = (types.FunctionType, type, np.ufunc, type(np.sum))
_UNSEEN_PACKAGES = ("numpy", "pijit")

STAND_INS: dict[Any, Function] = {}  # which `stand_ins` fills


def inherited(cls: type, name: str, start: int = 0) -> Any:
    for base in cls.__mro__[start:]:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def in_python(cls: type, name: str) -> bool:
    """Whether the class has this special method, and not from C."""
    if cls.__flags__ & IMMUTABLE_TYPE_FLAG:
        return False
    method = inherited(cls, name)
    return method is not MISSING and method is not None and not hasattr(method, "__objclass__")


def special(owner: Any, name: str) -> Function:
    method = inherited(type(owner), name)
    return callee(method.__get__(owner, type(owner)) if hasattr(method, "__get__") else method)


def numeric(tape: Tape, key: Any, function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call a function that `rules` knows by this key."""
    rule = rules.rule_for(key, args)
    if rule and not keywords and NUMBERS.issuperset(map(type, args)) and len(args) == len(rule.slopes or ()):
        return recording.on_numbers(tape, rule, function, args)
    operands, named = args, dict(keywords)
    out = named.pop("out", None)
    if isinstance(key, np.ufunc) and len(args) > key.nin:
        operands, out = args[: key.nin], args[key.nin]
    elif key in rules.ROUNDING and len(args) > 2:
        out = args[2]
    out = out[0] if type(out) is tuple else out
    if isinstance(key, np.ufunc):
        named = {name: value for name, value in named.items() if name not in ("dtype", "casting", "order", "subok")}
    if not is_plain((args, *keywords.values())):
        if key in _CONVERSIONS and len(args) == 1 and in_python(type(args[0]), _CONVERSIONS[key]):
            return special(args[0], _CONVERSIONS[key])()
    elif key in rules.STEPWISE:
        return recording.with_rule(tape, rules.CONSTANT, function, {}, lambda: function(*args, **keywords), out)
    elif key in rules.ARRANGING:
        if recording.can_arrange(tape, key, args, keywords):
            return recording.arrange(tape, key, function, args, keywords)
    elif rule and len(args) == 1 and type(args[0]) is str:
        pass  # a float is read from text
    elif key is np.where and len(args) == 1:
        return function(*args)
    elif rule and (given := _bound(tape, rule, operands, named)) is not None:
        return recording.with_rule(tape, rule, function, given, lambda: function(*args, **keywords), out)
    return unseen.call(tape, function, args, keywords)


_CONVERSIONS = {float: "__float__", abs: "__abs__", operator.neg: "__neg__", operator.pos: "__pos__"}
_CONVERSIONS |= {operator.invert: "__invert__"}


def _bound(tape: Tape, rule: rules.Rule, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any] | None:
    try:
        given = dict(rule.bind(*args, **{_SPELLINGS.get(name, name): value for name, value in keywords.items()}))
    except TypeError:
        return None
    settings = [value for name, value in given.items() if name not in rule.formulas]
    return None if is_active(tape, settings) else given


_SPELLINGS = {"a_min": "min", "a_max": "max"}


def construct(cls: type, /, *args: Any, **keywords: Any) -> Any:
    new: Function = cls.__new__
    made = new(cls) if new is object.__new__ and in_python(cls, "__init__") else callee(new)(cls, *args, **keywords)
    if isinstance(made, cls) and (result := special(made, "__init__")(*args, **keywords)) is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return made


def _call_numeric(key: Any, function: Function, /, *args: Any, **keywords: Any) -> Any:
    tape = CURRENT.get(None)
    return function(*args, **keywords) if tape is None else numeric(tape, key, function, args, keywords)


def _draw(method: Function, /, *args: Any, **keywords: Any) -> Any:
    """Call a method of a generator of random numbers, which holds none of the program's."""
    tape = CURRENT.get(None)
    if tape and (keywords or not NUMBERS.issuperset(map(type, args)) or is_active(tape, args)):
        return unseen.call(tape, method, args, keywords)
    return method(*args, **keywords)


def call_unseen(function: Function, /, *args: Any, **keywords: Any) -> Any:
    tape = CURRENT.get(None)
    return function(*args, **keywords) if tape is None else unseen.call(tape, function, args, keywords)


def _refuse_active(function: Function, /, *args: Any) -> Any:
    if unseen.any_active(CURRENT.get(), unseen.reach([function, *args])):
        raise unseen.refusal(CURRENT.get(), f"{unseen.name_of(function)} has no derivative rule")
    return function(*args)


def valued_as(value: float, model: Any) -> float:
    """Give a result the derivative of another way to compute it."""
    tape = CURRENT.get()
    if id(model) in tape.nodes and id(value) not in tape.nodes:
        tape.link(tape.new_node(value), tape.nodes[id(model)], 1.0)
    return value


# These compute no float from their arguments, and change no array.
_HARMLESS = {
    *(len, range, print, isinstance, issubclass, type, id, hash, int, bool, callable, slice),
    *(super, locals, globals, vars, dir, property, staticmethod, classmethod, object.__new__, object.__init__),
    *(sys._getframe, sys.exc_info, functools.partial, types.SimpleNamespace, collections.defaultdict, itertools.repeat),
    *(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop, types.MethodType),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne, operator.not_),
}
_HOLDING = (list, tuple, dict, set, frozenset, collections.deque, str, io.TextIOBase, BaseException, types.CodeType)

# Their methods that take the items of an argument, which an array makes anew.
_TAKING_ITEMS = frozenset(
    """extend extendleft update sort __init__ __iadd__ __ior__ union intersection intersection_update
    symmetric_difference symmetric_difference_update""".split()
)
_OF_SCALARS = frozenset("sum mean max min clip copy astype __copy__ __deepcopy__".split())  # as for arrays
_CACHED = type(functools.lru_cache(len))


def spell(function: Function, /, *args: Any, **keywords: Any) -> Any:
    unseen.spelt((args, keywords))
    return function(*args, **keywords)


def is_unseen(iterator: Any) -> bool:
    tape = CURRENT.get(None)
    return type(iterator) is types.GeneratorType and tape is not None and not tape.twins.is_twin(iterator.gi_code)


def _listed(key: Any, function: Function) -> Function | None:
    if key in _HARMLESS:
        return function
    if key in STAND_INS:
        return STAND_INS[key]
    return functools.partial(_call_numeric, key, function) if rules.has_rule(key) else None


def _method_in_c(method: Any, owner: Any) -> Function | None:
    name = method.__name__
    if isinstance(owner, np.ufunc):
        return _listed((owner, name), method)
    if isinstance(owner, FLOATS) and name in ("as_integer_ratio", "hex"):
        return functools.partial(_refuse_active, method)
    if isinstance(owner, np.floating) and name in ("item", "tolist"):
        return functools.partial(callee(float), owner)
    is_followed = type(owner) is types.GeneratorType and not is_unseen(owner)
    is_followed |= type(owner) is types.CoroutineType and CURRENT.get().twins.is_twin(owner.cr_code)
    if isinstance(owner, dict) and name == "get":
        return functools.partial(remembered.get, CURRENT.get(), method)
    if isinstance(owner, str) and name == "format":
        return functools.partial(spell, method)
    takes_items = name in _TAKING_ITEMS and not isinstance(owner, BaseException | io.TextIOBase)
    if is_followed or (isinstance(owner, _HOLDING) and not takes_items):
        return method  # type: ignore[no-any-return]
    if isinstance(owner, np.floating) and name in _OF_SCALARS:
        return functools.partial(_call_numeric, getattr(np.ndarray, name), getattr(type(owner), name), owner)
    for cls in type(owner).__mro__:
        unbound = vars(cls).get(name)
        is_it = hasattr(unbound, "__objclass__") and getattr(method, "__objclass__", cls) is cls
        if is_it and (found := _listed(unbound, unbound)):  # type: ignore[arg-type]
            return method if found is unbound else functools.partial(found, owner)
    return None


def _package(function: types.FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def has_twin(function: types.FunctionType) -> bool:
    return _package(function) not in _TEXT_PACKAGES + _UNSEEN_PACKAGES and function not in STAND_INS


def _followed(tape: Tape, function: Any) -> Function | None:
    cls = type(function)
    if cls in (types.MethodType, types.BuiltinMethodType) and type(function.__self__) in _GENERATORS:
        return functools.partial(_draw, function)
    if cls is types.MethodType:
        return functools.partial(callee(function.__func__), function.__self__)
    if cls is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if cls is _CACHED:
        return functools.partial(remembered.call_cached, tape, function)
    if hasattr(cls, "with_own_rule"):
        return function.with_own_rule  # type: ignore[no-any-return]
    if in_python(cls, "__call__") and cls.__module__.partition(".")[0] not in _UNSEEN_PACKAGES:
        return special(function, "__call__")
    owner = getattr(function, "__self__", None) if cls in (types.BuiltinMethodType, types.MethodWrapperType) else None
    if owner is not None and (cls is types.MethodWrapperType or not isinstance(owner, types.ModuleType | type)):
        return _method_in_c(function, owner)
    if cls.__hash__ is not None and (found := _listed(function, function)):
        return found
    if cls is types.FunctionType:
        if has_twin(function):
            return tape.twins.of(function)  # type: ignore[no-any-return]
        is_ours = function.__module__ in _OWN_MODULES or hasattr(function, "sees_the_tape")
        return function if is_ours or _package(function) in _TEXT_PACKAGES else None
    if isinstance(function, type):
        if function.__module__.partition(".")[0] in _UNSEEN_PACKAGES:
            return None
        if in_python(function, "__init__") or isinstance(function.__new__, types.FunctionType):
            return functools.partial(construct, function)
        return function if issubclass(function, BaseException) else None
    if isinstance(owner, type) and function.__name__ == "__new__":
        return function if issubclass(owner, _HOLDING) else None
    return None if callable(function) else function


def callee(function: Any) -> Callable[..., Any]:
    """Return what a twin calls in the place of this."""
    tape = CURRENT.get(None)
    if tape is None:
        return function  # type: ignore[no-any-return]
    found = tape.callees.get(id(function))
    if found is None:
        found = _followed(tape, function) or functools.partial(call_unseen, function)
        owner = getattr(function, "__self__", None)
        if type(owner) is types.ModuleType or isinstance(function, _LASTING):  # a bound method is new each time
            tape.callees[id(function)] = found
            tape.kept.append(function)
    return found
