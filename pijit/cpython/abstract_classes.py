"""Reads the caches of abstract classes."""

import _abc  # type: ignore[import-not-found]
import abc

from pijit.cpython import memory
from pijit.platform.light_typing import Any

_CACHES = type(memory.lookup(abc.ABC, "_abc_impl"))
_tokens_of_program: list[int] = []


def note_token() -> None:
    """Go on trusting the caches as they are now, in a snapshot whose own imports may register classes."""
    _tokens_of_program[:] = [_abc.get_cache_token()]


def cached_answer(cls: type, target: Any) -> bool | None:
    """Give what the abstract class's caches say of `cls`. A yes stands for good, a no until any class is registered."""
    if type(target) is not abc.ABCMeta or type(memory.lookup(target, "_abc_impl")) is not _CACHES:
        return None
    _, accepted, refused, token = _abc._get_dump(target)
    if any(held() is cls for held in accepted):
        return True
    is_current = token in (_abc.get_cache_token(), *_tokens_of_program)
    return False if is_current and any(held() is cls for held in refused) else None


class Token(list[int]):
    """Its one item is the count of registrations when it was made. Code loads that, since each process has its own."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__([_abc.get_cache_token()])
