"""Calls code that has no rule and cannot be followed. What it may have made from active values is *tainted*.

A tainted value is active, and the way back raises if its adjoint is not zero. So it may be printed or compared freely.
"""

import gc
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pijit.cpython.layout import IMMUTABLE_TYPE_FLAG
from pijit.gradients.locating import is_own
from pijit.gradients.tape import CURRENT, FLOATS, Array, GradientError, Place, Tape, is_nonzero

_ADVICE = "Use pijit.stop_gradient if it is meant as a constant, or give it a rule with pijit.custom_vjp"
# These cannot hold a number, or are not the place where a program keeps one.
_EMPTY = (str, int, type(None), range, type, ModuleType, CodeType, FrameType, np.dtype, np.integer, np.bool, np.ufunc)
_EMPTY += (np.random.Generator, np.random.RandomState, Tape)  # type: ignore[assignment]
# These hold floats as the objects that they were given.
_HOLDERS = {object, list, tuple, dict, set, frozenset, deque, OrderedDict, defaultdict, slice, FunctionType, MethodType}
_HOLDERS |= {
    BuiltinFunctionType,
    *(type(iter(sample)) for sample in ([0], (), {0: 0}, {0: 0}.items(), {0: 0}.values())),
}
_WRITERS = "shuffle put putmask place put_along_axis partition at copyto fill_diagonal __setitem__".split()
_SHARED = ("_thread", "_queue", "_asyncio")  # the modules that hand values to code that runs without a tape


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{name_of(owner)}.{function.__name__}"
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None)
    return f"{module.lstrip('_')}.{name}" if isinstance(module, str) and module != "builtins" else str(name)


def _message(tape: Tape, what: str) -> str:
    return f"{tape.location()}: {what}. {_ADVICE}"


def refusal(tape: Tape, what: str) -> GradientError:
    return GradientError(_message(tape, what))


def _globals_named(function: FunctionType, code: CodeType) -> list[object]:
    found = [function.__globals__[name] for name in code.co_names if name in function.__globals__]
    inner = [constant for constant in code.co_consts if type(constant) is CodeType]
    return found + [value for constant in inner for value in _globals_named(function, constant)]


def reach(values: Iterable[object]) -> dict[int, Any]:
    """Find all that code could get at from these values, by identity."""
    found: dict[int, Any] = {}
    pending: list[Any] = list(values)
    while pending:
        value = pending.pop()
        if id(value) in found or issubclass(type(value), _EMPTY):
            continue
        if type(value) is dict and "__spec__" in value:  # a module's, which a function in C may refer to
            continue
        found[id(value)] = value
        if type(value) is FunctionType:
            if str(value.__module__).partition(".")[0] != "numpy":
                pending += value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)
                if is_own(value.__code__):
                    pending += _globals_named(value, value.__code__)
        elif isinstance(value, np.ndarray):
            pending += value.ravel().tolist() if value.dtype == object else ()
        elif type(value) is np.flatiter:
            pending.append(value.base)
        elif type(value) is memoryview:
            pending.append(value.obj)
        elif not hasattr(type(value), "holds_no_numbers"):
            pending += gc.get_referents(value)
    return found


def any_active(tape: Tape, found: dict[int, Any]) -> bool:
    if not tape.nodes.keys().isdisjoint(found):
        return True
    return any(isinstance(value, np.ndarray) and tape.locate(value) for value in found.values())


def _is_holder(value: object) -> bool:
    base = next(cls for cls in type(value).__mro__ if cls.__flags__ & IMMUTABLE_TYPE_FLAG)
    return base in _HOLDERS or issubclass(base, BaseException) or base.__name__ == "cell"


def _check(adjoints: Array, data: tuple[Place, str]) -> None:
    if is_nonzero(data[0].within(adjoints)):
        raise GradientError(data[1])


def taint(tape: Tape, value: Any, what: str) -> None:
    tape.record(_check, (tape.adopt(value), _message(tape, what)))


def _taint_elements(tape: Tape, values: Array, what: str) -> None:
    if values.dtype.kind == "f" and type(values) is np.ndarray:
        taint(tape, values, what)
    elif values.dtype.kind not in "biuUSO":
        raise refusal(tape, what)


def spelt(value: Any) -> Any:
    """Note that the floats in this value are about to become text, from which they might be read back."""
    if (tape := CURRENT.get(None)) is not None:
        tape.spelt.update([float(item) for key, item in reach([value]).items() if key in tape.nodes])
    return value


def _taint_read_back(tape: Tape, result: Any, before: dict[int, Any], name: str) -> None:
    for key, value in reach([result]).items():
        is_array = type(value) is np.ndarray and value.dtype.kind == "f"
        numbers = value.ravel().tolist() if is_array else [float(value)] if isinstance(value, FLOATS) else []
        if numbers and tape.spelt.issuperset(numbers) and key not in before and not tape.find(value):
            taint(tape, value, f"{name} has read a float back from text, and has no derivative rule for that")


class Watch:
    """Finds out which of the arrays within some code's reach it has changed."""

    def __init__(self, tape: Tape, found: dict[int, Any]) -> None:
        self._tape = tape
        self._arrays = [(value, value.tobytes()) for value in found.values() if isinstance(value, np.ndarray)]
        for values, _ in self._arrays:
            tape.before_write(values)

    def taint_changed(self, name: str, written: object = None) -> None:
        """What is known to be `written` counts as changed even if it holds the same numbers."""
        for values, old in self._arrays:
            if values is written or values.tobytes() != old:
                _taint_elements(self._tape, values, f"{name} has changed an array, and has no derivative rule for that")


def call(
    tape: Tape, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], name: str = ""
) -> Any:
    before = reach((function, *args, *keywords.values()))
    if not any_active(tape, before):
        for value in before.values():
            if isinstance(value, np.ndarray):
                tape.before_write(value)
        result = function(*args, **keywords)
        if tape.spelt and str in map(type, args):
            _taint_read_back(tape, result, before, name or name_of(function))
        return result
    name = name or name_of(function)
    owner = getattr(function, "__self__", None)
    is_kept = not isinstance(owner, (*_EMPTY, *FLOATS, np.ndarray)) and not _is_holder(owner)
    if is_kept or getattr(function, "__module__", None) in _SHARED:
        raise refusal(tape, f"{name} would keep a value that is being differentiated where it cannot be followed")
    arrays = Watch(tape, before)
    what = f"{name} has no derivative rule for these arguments"
    try:
        result = function(*args, **keywords)
    finally:
        first = next((value for value in (owner, *args) if isinstance(value, np.ndarray)), None)
        arrays.taint_changed(name, first if name.rpartition(".")[2] in _WRITERS else keywords.get("out"))
    if str in map(type, result[:1] if type(result) in (list, tuple) else [result]):
        spelt(args)
    for key, value in reach((result, *before.values())).items():
        if isinstance(value, bytearray) or type(value).__module__ in ("array", "ctypes", "_io"):
            if any(value is given for given in (result, *args, *keywords.values())):  # it may have been filled
                raise refusal(tape, what)
        elif key in before or key in tape.nodes:
            continue
        elif isinstance(value, FLOATS):
            taint(tape, value, what)
        elif isinstance(value, np.ndarray):
            if not tape.locate(value):
                _taint_elements(tape, value, what)
        elif not _is_holder(value) and value is not NotImplemented:
            raise refusal(tape, what)
    return result
