"""Floats and arrays inside lists, tuples, dicts, named tuples and dataclasses."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any


def children(tree: Any) -> dict[Any, Any] | None:
    """Give the parts of a container by their keys, or None for a leaf."""
    if isinstance(tree, list | tuple):
        return dict(enumerate(tree))
    if isinstance(tree, dict):
        return dict(tree)
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return {} if tree is None else None


def _rebuilt(model: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(model, tuple):
        return tuple.__new__(type(model), parts.values()) if hasattr(model, "_fields") else tuple(parts.values())
    if model is None or type(model) is dict:
        return None if model is None else parts
    made = copy.copy(model)
    for name in list(getattr(made, "__dict__", ())):
        if isinstance(getattr(type(made), name, None), functools.cached_property):
            del vars(made)[name]  # it was computed from the old parts
    for key, part in parts.items():
        if isinstance(model, list | dict):
            made[key] = part
        else:
            object.__setattr__(made, key, part)
    return made


def map_quickly(function: Callable[[Any], Any], tree: Any, derived: Callable[[Any, str], Any] | None = None) -> Any:
    """Make a like tree of `function(leaf)`, and of `derived(value, name)` for what a `__post_init__` may have set."""
    cls = type(tree)
    if cls is list or cls is tuple:
        parts = [function(part) if type(part) is float else map_quickly(function, part, derived) for part in tree]
        return parts if cls is list else tuple(parts)
    found = None if cls is float else children(tree)
    if found is None:
        return function(tree)
    made = _rebuilt(tree, {key: map_quickly(function, part, derived) for key, part in found.items()})
    if derived is not None and hasattr(cls, "__post_init__"):
        for name in getattr(made, "__dict__", {}).keys() - found.keys():
            vars(made)[name] = derived(vars(made)[name], f"{cls.__name__}.{name}")
    return made


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any, path: str = "") -> Any:
    """Make a like tree of `function(path, leaf, *leaves of the others)`."""
    parts = children(tree)
    if parts is None:
        return function(path, tree, *others)
    others_parts = [children(other) for other in others]
    for other, found in zip(others, others_parts):
        if found is None or found.keys() != parts.keys():
            raise ValueError(f"{path} should have the structure of {tree!r}, not {other!r}")
    step = "[{!r}]" if isinstance(tree, list | tuple | dict) else ".{}"
    for key, part in parts.items():
        rest = [found[key] for found in others_parts if found]
        parts[key] = map_leaves(function, part, *rest, path=path + step.format(key))
    return _rebuilt(tree, parts)
