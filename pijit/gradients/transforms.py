"""Gradients, products with the Jacobian, and the ways round an operation that has no rule."""

import functools
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pijit.gradients import calls, remembered, rules, stand_ins, unseen  # noqa: F401  (the last fills a table)
from pijit.gradients.tape import CURRENT, FLOATS, Array, GradientError, Place, Tape, fresh, is_nonzero
from pijit.gradients.trees import map_leaves, map_quickly
from pijit.gradients.twins import TwinCode, Twins, workshop_for
from pijit.options import Options

Function = Callable[..., Any]

_TAKES = "floats, float32 or float64 arrays, and lists, tuples, dicts, named tuples and dataclasses of them"


def _is_inexact(leaf: Any) -> bool:
    return isinstance(leaf, FLOATS) or (type(leaf) is np.ndarray and leaf.dtype.kind == "f")


def _described(leaf: Any) -> str:
    return (
        f"an array of {leaf.dtype} with the shape {leaf.shape}"
        if type(leaf) is np.ndarray
        else f"of type {type(leaf).__name__}"
    )


def _is_argument(leaf: Any) -> bool:
    return _is_inexact(leaf) and (isinstance(leaf, float) or leaf.dtype.char in "fd")


def _check_argument(path: str, leaf: Any) -> None:
    if not _is_argument(leaf):
        raise TypeError(f"a gradient is taken by {_TAKES}, but {path} is {_described(leaf)}")


def _copy(leaf: Any) -> Any:
    """Copy a float or an array. The strides stay, since the order of NumPy's sums depends on them."""
    if type(leaf) is not np.ndarray:
        return fresh(leaf)
    if leaf.flags.forc or not leaf.size or not leaf.flags.writeable or any(n % leaf.itemsize for n in leaf.strides):
        return leaf.copy("K")
    low, high = byte_bounds(leaf)
    memory = np.zeros((high - low) // leaf.itemsize, leaf.dtype)
    made = np.ndarray(leaf.shape, leaf.dtype, memory, leaf.ctypes.data - low, leaf.strides)
    made[...] = leaf
    return made


class _Leaf:
    """Where the adjoint of a float or an array is, and what it is to look like."""

    def __init__(self, value: Any, place: Place | None) -> None:
        self.place, self.shape = place if place and place.start else None, np.shape(value)
        self._dtype = value.dtype if type(value) is np.ndarray else None
        self._class = type(value) if isinstance(value, np.floating) else float

    def read(self, adjoints: Array) -> Any:
        if self._dtype is None:
            return self._class(adjoints[self.place.start] if self.place else 0.0)
        return self.place.within(adjoints).astype(self._dtype) if self.place else np.zeros(self.shape, self._dtype)

    def add(self, adjoints: Array, path: str, adjoint: Any) -> None:
        if adjoint is not None and np.shape(adjoint) != self.shape:
            raise ValueError(f"{path} should have the shape {self.shape}, not {np.shape(adjoint)}")
        if self.place and adjoint is not None:
            self.place.add(adjoints, adjoint)


class Run:
    """One call of a function, with its tape."""

    holds_no_numbers = True

    def __init__(self, options: Options) -> None:
        self.workshop = workshop_for(options)
        self.twins = Twins(self.workshop)
        self.tape = Tape(self.twins, self.workshop.take_buffers())
        self.models: list[Any] = []  # with the structures of the arguments
        self._leaves: list[Any] = []  # of them all; that of a float is just its address

    def enter(self, argument: Any, name: str, copies: bool = True) -> Any:
        """Return an active copy of an argument. The argument itself would do but for other references to its parts."""
        tape, leaves = self.tape, self._leaves

        def activated(leaf: Any) -> Any:
            if type(leaf) is float:
                made = fresh(leaf) if copies else leaf
                leaves.append(tape.new_node(made))
                return made
            if not _is_argument(leaf):
                map_leaves(_check_argument, argument, path=name)
            made = _copy(leaf) if copies else leaf
            leaves.append(_Leaf(made, tape.adopt(made)))
            return made

        def derived(value: Any, name: str) -> Any:
            return remembered.suspected(tape, value, f"{name}, which `__post_init__` has set before the call,")

        made = map_quickly(activated, argument, derived if copies else None)
        self.models.append(argument if copies else made)
        return made if copies else argument

    def call(self, function: Function, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        rules.refresh()
        token = CURRENT.set(self.tape)
        try:
            result = calls.callee(function)(*args, **keywords)
        finally:
            CURRENT.reset(token)
        if self.tape.refusals:
            raise self.tape.refusals[0]
        return result

    def leaf_of(self, path: str, result: Any) -> _Leaf:
        if not _is_inexact(result) and unseen.any_active(self.tape, unseen.reach([result])):
            raise TypeError(f"{path} should be made of {_TAKES}, but it is {_described(result)}")
        return _Leaf(result, self.tape.find(result))

    def pull_back(self, outputs: Any, adjoint: Any) -> tuple[Any, ...]:
        adjoints = self.tape.blank_adjoints()
        map_leaves(lambda path, leaf, given: leaf.add(adjoints, path, given), outputs, adjoint, path="the cotangent")
        token = CURRENT.set(None)  # type: ignore[arg-type]
        try:
            self.tape.pull_back(adjoints, self.workshop.sweep)
        finally:
            CURRENT.reset(token)
        numbers = self.tape.buffers.adjoints
        found = iter([numbers[leaf] if type(leaf) is int else leaf.read(adjoints) for leaf in self._leaves])
        return tuple([map_quickly(functools.partial(next, found), model) for model in self.models])

    def release(self) -> None:
        self.workshop.spare[:] = [self.tape.buffers]


def _split(result: Any, has_aux: bool) -> tuple[Any, ...]:
    if not has_aux:
        return (result,)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"with has_aux=True the function should return a pair, but its result is {_described(result)}")
    return tuple(result)


class Gradient:
    """Computes the value and the gradient of one function."""

    holds_no_numbers = True

    def __init__(self, function: Function, argnums: int | Sequence[int], has_aux: bool, options: Options) -> None:
        positions = tuple(argnums) if isinstance(argnums, list | tuple) else (argnums,)
        if not positions or any(type(position) is not int for position in positions):
            raise TypeError(f"argnums takes an integer or a sequence of them, not {argnums!r}")
        self._function, self._has_aux, self._options = function, has_aux, options
        self._positions: tuple[int, ...] = positions
        self._is_single = isinstance(argnums, int)
        self._used: dict[int, TwinCode] = {}

    def compiled_parts(self) -> list[FunctionType]:
        parts = [function for made in self._used.values() for function in made.functions]
        return [*parts, workshop_for(self._options).sweep]

    def compute(self, args: tuple[Any, ...], keywords: dict[str, Any], copies: bool = True) -> tuple[Any, Any]:
        if not all(-len(args) <= position < len(args) for position in self._positions):
            raise TypeError(f"argnums is {self._positions}, but the call has {len(args)} positional arguments")
        positions = [position % len(args) for position in self._positions]
        if len(set(positions)) < len(positions):
            raise ValueError(f"argnums names one argument twice: {self._positions}")
        run, entered = Run(self._options), list(args)
        try:
            for position in positions:
                entered[position] = run.enter(args[position], f"argument {position}", copies)
            result = run.call(self._function, entered, keywords)
            value = _split(result, self._has_aux)[0]
            # A Python integer is let through, as from `max(0, x)` or a sum of nothing.
            if not (_is_inexact(value) or type(value) is int) or np.ndim(value):
                raise TypeError(
                    f"a gradient needs a result that is one float, but this is {_described(value)}. "
                    "Use pijit.vjp for arrays, or has_aux=True for further results"
                )
            found = run.pull_back(run.leaf_of("the result", value), 1.0)
        finally:
            self._used |= run.twins.used
            run.release()
        return result, found[0] if self._is_single else found


def value_and_grad(function: Function, argnums: int | Sequence[int], has_aux: bool, options: Options) -> Function:
    gradient = Gradient(function, argnums, has_aux, options)
    return _named(lambda *args, **keywords: gradient.compute(args, keywords), function, gradient)


def grad(function: Function, argnums: int | Sequence[int], has_aux: bool, options: Options) -> Function:
    gradient = Gradient(function, argnums, has_aux, options)

    def only_gradient(*args: Any, **keywords: Any) -> Any:
        result, found = gradient.compute(args, keywords)
        return (found, result[1]) if has_aux else found

    return _named(only_gradient, function, gradient)


def _named(made: Function, model: Function, gradient: Gradient) -> Function:
    functools.update_wrapper(made, model, assigned=("__name__", "__qualname__", "__doc__"), updated=())
    vars(made)["_pijit_parts"] = gradient.compiled_parts
    return made


def vjp(function: Function, args: tuple[Any, ...], has_aux: bool, options: Options) -> tuple[Any, ...]:
    run = Run(options)
    entered = [run.enter(argument, f"argument {position}") for position, argument in enumerate(args)]
    result, *aux = _split(run.call(function, entered, {}), has_aux)
    outputs = map_leaves(run.leaf_of, result, path="the result")
    # The caller may change anything before it pulls back.
    run.models = map_quickly(lambda leaf: 0.0, run.models)
    for root in list(run.tape.borrowed):
        run.tape.copy_borrowed(root)
    return result, functools.partial(run.pull_back, outputs), *aux


def stop_gradient(value: Any) -> Any:
    tape = CURRENT.get(None)
    if tape is None:
        return value
    result = map_leaves(lambda path, leaf: _copy(leaf) if _is_inexact(leaf) else leaf, value)
    if unseen.any_active(tape, unseen.reach([result])):
        raise TypeError(f"pijit.stop_gradient takes {_TAKES}, but this is {_described(value)}")
    return result


class CustomRule:
    """A function with a derivative of its own. Outside a gradient it is just that function."""

    def __init__(self, function: Function) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._rule: tuple[Function, Function] | None = None

    def defvjp(self, forward: Function, backward: Function) -> None:
        """`forward(*args)` returns the result and what to keep. `backward(kept, g)` returns each argument's adjoint."""
        self._rule = forward, backward

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._function(*args, **keywords)

    def __get__(self, owner: Any, cls: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def with_own_rule(self, *args: Any, **keywords: Any) -> Any:
        tape, name = CURRENT.get(), unseen.name_of(self._function)
        if self._rule is None:
            raise GradientError(f"{tape.location()}: {name} has been given no rule by defvjp")
        forward, backward = self._rule

        def source_of(path: str, leaf: Any) -> Any:
            if _is_inexact(leaf):
                return _Leaf(leaf, tape.find(leaf))
            hidden.append(leaf)
            return _Leaf(0.0, None)

        hidden = [forward, keywords]
        sources = [map_leaves(source_of, argument) for argument in args]
        if unseen.any_active(tape, unseen.reach(hidden)):
            raise unseen.refusal(tape, f"{name} depends on a value that is not among its positional arguments")
        arrays = unseen.Watch(tape, unseen.reach([*args, *hidden]))
        token = CURRENT.set(None)  # type: ignore[arg-type]
        try:
            result, kept = forward(*args, **keywords)
        finally:
            CURRENT.reset(token)
            arrays.taint_changed(name)
        result, kept = (map_leaves(lambda path, leaf: _copied(leaf), tree) for tree in (result, kept))
        outputs = map_leaves(lambda path, leaf: _Leaf(leaf, tape.adopt(leaf)) if _is_inexact(leaf) else None, result)
        tape.record(_pull_custom, (name, backward, kept, outputs, sources))
        return result


def _copied(leaf: Any) -> Any:
    return _copy(leaf) if isinstance(leaf, np.ndarray) or _is_inexact(leaf) else leaf


def _pull_custom(adjoints: Array, data: tuple[str, Function, Any, Any, list[Any]]) -> None:
    name, backward, kept, outputs, sources = data
    matters = []
    map_leaves(lambda path, leaf: matters.append(leaf.place and is_nonzero(leaf.place.within(adjoints))), outputs)
    if not any(matters):
        return
    found = backward(kept, map_leaves(lambda path, leaf: leaf.read(adjoints), outputs))
    if not isinstance(found, tuple) or len(found) != len(sources):
        raise TypeError(f"the rule of {name} should return a tuple of {len(sources)} adjoints, not {found!r}")
    for position, (source, adjoint) in enumerate(zip(sources, found)):
        if adjoint is not None:
            where = f"from the rule of {name}, adjoint {position}"
            map_leaves(lambda path, leaf, given: leaf.add(adjoints, path, given), source, adjoint, path=where)
