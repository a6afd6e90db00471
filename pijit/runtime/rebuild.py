"""Builds the virtual objects of a snapshot. Runs no user code and changes nothing, so it can be done again."""

from collections.abc import Callable

from pijit.graph.form import Form
from pijit.graph.scope import Scope
from pijit.platform.light_typing import Any
from pijit.runtime.recipes import Recipe

WithFrames = Callable[[Form[Any], Any, list[Any]], object]

_UNBUILT = object()


def _resolved(value: object) -> object:
    return value() if type(value) is Scope else value


def _call(function: Callable[..., object], *args: object) -> object:
    return function(*map(_resolved, args))


class Rebuilder:
    """Holds all the values of a recipe, by position. `with_frames` builds generators and tracebacks."""

    def __init__(self, recipe: Recipe, delivered: list[Any], with_frames: WithFrames) -> None:
        self.recipe, self.with_frames = recipe, with_frames
        self.values = delivered + [_resolved(held()) for held in recipe.constants]
        self.first = len(self.values)
        self.values += [_UNBUILT] * len(recipe.shapes)
        for position in range(self.first, len(self.values)):
            self.get(position)

    def get(self, position: int) -> Any:
        values = self.values
        if values[position] is not _UNBUILT:
            return values[position]
        form, detail, fields = self.recipe.shapes[position - self.first]
        parts = [self.get(field) for field in fields[: form.made_from]]
        if values[position] is _UNBUILT:  # unless a cycle has led back here
            values[position] = form.make(_call, detail, *parts) if form.make else self.with_frames(form, detail, parts)
            if form.fill:
                form.fill(values[position], detail, [self.get(field) for field in fields])
        return values[position]
