"""Counts things for the passes. `collections.Counter` is written in Python, so a program can patch its methods."""

from collections.abc import Iterable

from pijit.platform.light_typing import TypeVar

T = TypeVar("T")


class Counts(dict[T, int]):
    def __init__(self, items: Iterable[T] = ()) -> None:
        self.add(items)

    def __missing__(self, item: T) -> int:
        return 0

    def add(self, items: Iterable[T], times: int = 1) -> None:
        for item in items:
            self[item] = self.get(item, 0) + times
