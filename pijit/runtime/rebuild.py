"""Builds the virtual objects of a snapshot. Runs no user code and changes nothing, so it can be done again."""

from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

from pijit.cpython import layout
from pijit.cpython.frames import NULL
from pijit.cpython.iterators import empty_source
from pijit.cpython.memory import WORDS
from pijit.cpython.originals import itertools
from pijit.graph.nodes import WIDE_OPERATORS
from pijit.graph.scope import Scope
from pijit.runtime.recipes import Recipe

_UNBUILT = object()


def _at(iterator: Any, index: int) -> Any:
    """`__setstate__` would not go past the end of a list that has shrunk, and that may grow again."""
    WORDS[(id(iterator) + layout.ITERATOR_INDEX) >> 3] = index
    return iterator


def _exhausted(detail: tuple[type, bool], text: str | None = None) -> Any:
    cls, forward = detail
    iterator = (iter if forward else reversed)(empty_source(cls)) if text is None else _at(iter(text), len(text))
    next(iterator, None)
    return iterator


_WHOLE: dict[str, Callable[..., Any]] = {
    "tuple": lambda detail, *items: items,
    "named tuple": lambda detail, *items: tuple.__new__(detail[0].cls, items),
    "slice": lambda detail, *parts: slice(*parts),
    "range": lambda detail, *parts: range(*parts),
    "method": lambda detail, function, owner: MethodType(function, owner),
    "builtin method": lambda detail, owner: detail.__get__(owner, type(owner)),
    "class method": lambda detail: getattr(*detail),
    "function": lambda detail, defaults, closure: FunctionType(detail[0], detail[1](), None, defaults, closure),
    "super": lambda detail, start, instance: super(start, instance),
    "wide": lambda detail, a, b: WIDE_OPERATORS[detail](a, b),
    "small array": lambda detail, *items: detail(*items),
    "view": lambda detail, *parts: detail(*parts),
    "range iterator": lambda detail, *parts: iter(range(*parts)),
    "sequence iterator": lambda detail, source, index: _at(iter(source), index),
    "reversed iterator": lambda detail, source, index: _at(reversed(source), index),
    "exhausted": _exhausted,
    "enumerate": lambda detail, inner, count: enumerate(inner, count),
    "zip": lambda detail, *inners: zip(*inners, strict=detail == "strict"),
    "wrapper": lambda detail, *parts: detail(*parts),
    "islice": lambda detail, inner, count: itertools.islice(inner, count),
    "pairwise": lambda detail, inner, old: itertools.pairwise(inner if old is NULL else itertools.chain((old,), inner)),
}


def _fill_instance(instance: Any, detail: Any, fields: list[Any]) -> None:
    for name, value in zip(detail[1], fields, strict=True):
        object.__setattr__(instance, name, value)


def _fill_cell(cell: CellType, detail: None, fields: list[Any]) -> None:
    if fields[0] is not NULL:
        cell.cell_contents = fields[0]


# Those that can be part of a cycle: made empty, and filled later.
_MUTABLE: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any, list[Any]], None]]] = {
    "list": (lambda detail: [], lambda items, detail, fields: items.extend(fields)),
    "dict": (lambda detail: {}, lambda table, detail, fields: table.update(zip(detail, fields, strict=True))),
    "cell": (lambda detail: CellType(), _fill_cell),
    "instance": (lambda detail: object.__new__(detail[0].cls), _fill_instance),
    "exception": (lambda detail: BaseException.__new__(detail[0].cls), _fill_instance),
}


class Rebuilder:
    """All the values of a recipe, by position. `with_frames` makes generators and tracebacks."""

    def __init__(self, recipe: Recipe, delivered: list[Any], with_frames: Callable[[str, Any, list[Any]], Any]) -> None:
        self.recipe, self.with_frames = recipe, with_frames
        constants = [held() for held in recipe.constants]
        self.values = delivered + [value() if type(value) is Scope else value for value in constants]
        self.first = len(self.values)
        self.values += [_UNBUILT] * len(recipe.shapes)
        for position in range(self.first, len(self.values)):
            self.get(position)

    def get(self, position: int) -> Any:
        if self.values[position] is _UNBUILT:
            form, detail, fields = self.recipe.shapes[position - self.first]
            if form in _MUTABLE:
                self.values[position] = _MUTABLE[form][0](detail)
                _MUTABLE[form][1](self.values[position], detail, [self.get(field) for field in fields])
            else:
                parts = [self.get(field) for field in fields]
                if self.values[position] is _UNBUILT:  # unless a cycle has led back here
                    self.values[position] = (
                        _WHOLE[form](detail, *parts) if form in _WHOLE else self.with_frames(form, detail, parts)
                    )
        return self.values[position]
