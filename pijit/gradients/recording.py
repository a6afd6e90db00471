"""Runs one operation on numbers or arrays, and puts its derivative on the tape."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.gradients import unseen
from pijit.gradients.pullbacks import sum_to
from pijit.gradients.rules import ARRANGING, PADDINGS, Formula, Rule
from pijit.gradients.tape import FLOATS, Array, Place, Tape, is_nonzero

Function = Callable[..., Any]

NUMBERS = frozenset({float, int, bool, *(np.dtype(code).type for code in "?bBhHiIlLqQefdg")})
_INERT = NUMBERS | {str, type(None), slice, range, type, type(...), dict}
_NO_BOUND = {"min": -np.inf, "max": np.inf}


def is_plain(value: Any) -> bool:
    """Whether NumPy takes the value for what it seems to be, and runs none of the program's code on it."""
    cls = type(value)
    if cls is np.ndarray:
        return bool(value.dtype.kind in "biuf")
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return cls in _INERT or isinstance(value, np.dtype | int | float)


def is_active(tape: Tape, value: Any) -> bool:
    """Whether a plain value holds anything active."""
    if type(value) is np.ndarray:
        return tape.locate(value) is not None
    if isinstance(value, list | tuple):
        return any([is_active(tape, item) for item in value])  # noqa: C419
    return id(value) in tape.nodes


def _addresses(tape: Tape, value: Any) -> Any:
    if type(value) is np.ndarray:
        place = tape.locate(value)
        return place.addresses() if place else np.zeros_like(value, np.intp)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)([_addresses(tape, item) for item in value])
    return np.intp(tape.nodes.get(id(value), 0))


def _is_inexact(tape: Tape, result: Any, function: Function) -> bool:
    """Whether the result has a derivative. Whole numbers have none, and what is neither cannot be followed."""
    kind = result.dtype.kind if isinstance(result, np.ndarray | np.generic) else "f" if type(result) is float else None
    if kind != "f" and kind not in ("b", "i", "u") and not isinstance(result, int):
        made = result.dtype if kind else type(result).__name__
        raise unseen.refusal(tape, f"{unseen.name_of(function)} has no derivative rule for a result of type {made}")
    return kind == "f"


# Operations with a rule.


def on_numbers(tape: Tape, rule: Rule, function: Function, args: tuple[Any, ...]) -> Any:
    """Apply a rule that has `slopes`."""
    result = function(*args)
    nodes, target = tape.nodes, 0
    for position, operand in enumerate(args):
        source = nodes.get(id(operand))
        if source is None:
            continue
        if not target:
            if id(result) in nodes or not (type(result) is float or _is_inexact(tape, result, function)):
                break
            target, floats = tape.new_node(result), [float(result), *map(float, args)]
        try:
            slope = float(rule.slopes[position](*floats))  # type: ignore[index]
        except (ArithmeticError, ValueError, TypeError):  # where NumPy gives an infinity or a NaN
            values = dict(zip(("g", "y", *rule.parameters), np.array([1.0, *floats])))
            with np.errstate(all="ignore"):
                slope = _evaluate(rule.formulas[rule.parameters[position]], values)
        tape.link(target, source, slope)
    return result


def _evaluate(formula: Formula, values: dict[str, Any]) -> Any:
    return formula.on_arrays(*[values[name] for name in formula.names])


def _pull_rule(adjoints: Array, data: tuple[Rule, Place, bool, dict[str, Place], dict[str, Any]]) -> None:
    rule, place, is_overwritten, sources, saved = data
    view = place.within(adjoints)
    if not is_nonzero(view):
        return
    values = {**saved, "g": view.copy() if is_overwritten else view}
    if is_overwritten:
        view[...] = 0.0
    if rule.shared:
        values["shared"] = _evaluate(rule.shared, values)
    for name, source in sources.items():
        source.add(adjoints, sum_to(np.asarray(_evaluate(rule.formulas[name], values)), source.shape))


def as_operand(rule: Rule, name: str, value: Any) -> Any:
    """Put an argument in the form in which formulas take it."""
    if value is None:
        return _NO_BOUND.get(name)
    if name in rule.formulas or name in ("y", "x", "test"):
        return value if type(value) is np.ndarray else np.array(value, None if name in ("x", "test") else float)[()]
    return value[:] if type(value) is list else value


def with_rule(
    tape: Tape, rule: Rule, function: Function, given: dict[str, Any], run: Callable[[], Any], out: Array | None
) -> Any:
    """Record what `run` does, which is to call the function with the plain arguments `given`, and perhaps `out`."""
    sources = {}
    for name in rule.formulas:
        value = given[name]
        if isinstance(value, list | tuple):
            value = given[name] = arrange(tape, np.array, np.array, (value,), {})
        if place := tape.find(value):
            sources[name] = place
    formulas = [rule.formulas[name] for name in sources] + ([rule.shared] if rule.shared and sources else [])
    names = {name for formula in formulas for name in formula.names}
    saved: dict[str, Any] = {}

    def save(name: str, value: Any) -> None:
        saved[name] = as_operand(rule, name, value)
        if type(value) is np.ndarray:
            tape.borrow(saved, name)

    for name, value in given.items():
        if name in names:
            save(name, value)
        if name + "_shape" in names:
            saved[name + "_shape"] = np.shape(value)
    if out is not None:
        tape.before_write(out)
    whole = run()
    if not sources and (out is None or not tape.locate(out)):
        return whole
    result = whole[-1] if isinstance(whole, tuple) else whole  # `slogdet` gives a sign first
    if _is_inexact(tape, result, function) and (out is not None or not tape.find(result)):
        if "y" in names:
            save("y", result)
        tape.record(_pull_rule, (rule, tape.adopt(result), out is not None, sources, saved))
    return whole


# Operations that only move elements.


def _pull_gathered(adjoints: Array, data: tuple[Place, Array]) -> None:
    place, sources = data
    np.add.at(adjoints, sources.ravel(), place.within(adjoints).ravel())


def _gathered(tape: Tape, result: Any, sources: Any) -> None:
    if type(result) is list:
        for item, source in zip(result, sources):
            _gathered(tape, item, source)
    elif type(result) is np.ndarray:
        tape.record(_pull_gathered, (tape.activate(result), np.asarray(sources)))
    elif sources:
        tape.link(tape.new_node(result), int(sources), 1.0)


def can_arrange(tape: Tape, key: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    count, others = ARRANGING[key]
    if key is np.pad and keywords.get("mode", args[2] if len(args) > 2 else "constant") not in PADDINGS:
        return False
    rest = (args[count:], *keywords.values())
    has_out = any(type(value) is np.ndarray for value in args[2:]) or (key is np.atleast_1d and len(args) > 1)
    return len(args) >= count and keywords.keys() <= others and not has_out and not is_active(tape, rest)


def arrange(tape: Tape, key: Any, function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    result = function(*args, **keywords)
    count = ARRANGING[key][0]
    if tape.find(result) or not is_active(tape, args[:count]):  # a view has its addresses already
        return result
    if type(result) is list or _is_inexact(tape, result, function):
        rest = [np.intp if isinstance(value, type | np.dtype) else value for value in args[count:]]
        named = {name: value for name, value in keywords.items() if name not in ("dtype", "copy")}
        if rest and function.__name__.endswith("array"):
            rest[0] = np.intp
        held = _addresses(tape, args[:count])
        if "K" in (*named.values(), *[value for value in rest if type(value) is str]) or "A" in named.values():
            held = (_laid_out_like(args[0], held[0]), *held[1:])
        _gathered(tape, result, function(*held, *rest, **named))
    return result


def _laid_out_like(model: Any, addresses: Any) -> Any:
    if type(model) is not np.ndarray:
        return addresses
    found = np.empty_like(model, np.intp)
    found[...] = addresses
    return found


def _element(place: Place, key: Any) -> int | None:
    """Give the address of one element, if that is what a valid subscript is for."""
    indexes = key if type(key) is tuple else (key,)
    if len(indexes) != len(place.shape):
        return None
    address = place.start
    for index, size, step in zip(indexes, place.shape, place.steps):
        if type(index) is not int:
            return None
        address += index % size * step
    return address


def get_item(tape: Tape, values: Array, key: Any) -> Any:
    result = values[key]
    place = tape.locate(values)
    if place is not None and not (isinstance(result, np.ndarray) and tape.locate(result)):
        if type(values) is not np.ndarray:
            return unseen.call(tape, operator.getitem, (values, key), {})
        _gathered(tape, result, _element(place, key) or place.addresses()[key])
    return result


def _pull_stored(adjoints: Array, data: tuple[Place, Place | None]) -> None:
    target, source = data
    view = target.within(adjoints)
    moved = view.copy()
    view[...] = 0.0
    if source:
        source.add(adjoints, sum_to(moved, source.shape))


def _pull_scattered(adjoints: Array, data: tuple[Array, Array, bool]) -> None:
    targets, sources, overwrites = data
    moved = adjoints[targets]
    if overwrites:
        adjoints[targets] = 0.0
    np.add.at(adjoints, sources, moved)


def _scatter(tape: Tape, targets: Any, value: Any, overwrites: bool) -> None:
    sources = np.empty(np.shape(targets), np.intp)
    sources[...] = _addresses(tape, value)
    targets, sources = np.ravel(targets), sources.ravel()
    if overwrites:  # of the stores to one element, the last stays
        targets, chosen = np.unique(targets[::-1], return_index=True)
        sources = sources[::-1][chosen]
    tape.record(_pull_scattered, (targets, sources, overwrites))


def _place_to_write(tape: Tape, values: Array, value: Any) -> Place | None:
    if values.dtype.kind == "f" and values.size and is_active(tape, value):
        return tape.activate(values)
    return tape.locate(values)


def set_item(tape: Tape, values: Array, key: Any, value: Any) -> None:
    """Store a plain value in a plain array."""
    tape.before_write(values)
    place = _place_to_write(tape, values, value)
    indexes = key if type(key) is tuple else (key,)
    is_basic = all(type(index) in (int, slice, type(None), type(...)) for index in indexes)
    targets = None if place is None or is_basic else place.addresses()[key]
    values[key] = value
    if place is None:
        return
    if targets is not None:
        _scatter(tape, targets, value, overwrites=True)
    elif isinstance(value, FLOATS) and (address := _element(place, key)):
        tape.link(-address, tape.nodes.get(id(value), 0), 1.0)
    elif target := tape.locate(values[indexes if ... in indexes else (*indexes, ...)]):
        if target.overlaps or isinstance(value, list | tuple):
            return _scatter(tape, target.addresses(), value, overwrites=True)
        source = tape.find(value)
        # `a[i:j] += b` ends by storing the slice in itself.
        if not source or (source.start, source.shape, source.steps) != (target.start, target.shape, target.steps):
            tape.record(_pull_stored, (target, source))


def add_at(tape: Tape, values: Array, key: Any, value: Any) -> None:
    tape.before_write(values)
    np.add.at(values, key, value)
    if is_active(tape, value) and (place := _place_to_write(tape, values, value)):
        _scatter(tape, place.addresses()[key], value, overwrites=False)
