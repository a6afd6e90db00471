"""Recipes for views that a region has not built. Calling one builds the view from its parent and its integers."""

from dataclasses import dataclass
from typing import Any

AT, NEW_AXIS = "at", "new axis"
Cut = tuple[bool, bool, bool]  # whether a slice has a start, a stop and a step
WHOLE: Cut = (False, False, False)


@dataclass(frozen=True)
class Index:
    pattern: tuple[str | Cut, ...]

    @property
    def is_row(self) -> bool:
        return all(entry == AT for entry in self.pattern)

    def suits(self, rank: int) -> bool:
        return len(self.pattern) - self.pattern.count(NEW_AXIS) + self.is_row <= rank

    def entries(self, numbers: Any) -> list[tuple[Any, Any]]:
        """Each entry of the pattern with its index, or with its three bounds, of which the absent are None."""
        rest = iter(numbers)
        return [
            (entry, None if entry == NEW_AXIS else next(rest))
            if isinstance(entry, str)
            else (entry, tuple(next(rest) if given else None for given in entry))
            for entry in self.pattern
        ]

    def __call__(self, parent: Any, *numbers: int) -> Any:
        return parent[tuple(slice(*at) if type(at) is tuple else at for _, at in self.entries(numbers))]


@dataclass(frozen=True)
class Transpose:
    axes: tuple[int, ...]

    def suits(self, rank: int) -> bool:
        return len(self.axes) == rank

    def __call__(self, parent: Any) -> Any:
        return parent.transpose(self.axes)


@dataclass(frozen=True)
class Column:
    """One field of each record."""

    name: str

    def suits(self, rank: int) -> bool:
        return True

    def __call__(self, parent: Any) -> Any:
        return parent[self.name]


@dataclass(frozen=True)
class Reshape:
    """Of an array in C order that is not empty. Its integers are the new sizes."""

    rank: int

    def suits(self, rank: int) -> bool:
        return True

    def __call__(self, parent: Any, *sizes: int) -> Any:
        return parent.reshape(sizes)


Recipe = Index | Transpose | Column | Reshape
