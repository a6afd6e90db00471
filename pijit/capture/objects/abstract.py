"""`isinstance` with an abstract class, as far as its caches already hold the answer."""

import _abc  # type: ignore[import-not-found]
import abc
from types import FunctionType
from typing import cast

from pijit.capture.objects import classes, numbers
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Unexpected
from pijit.cpython.abstract_classes import cached_answer
from pijit.graph import kinds, ops
from pijit.reasons import Reason


def _is_usual(check: object) -> bool:
    is_abcs = type(check) is FunctionType and check.__globals__ is vars(abc)
    return is_abcs and cast(FunctionType, check).__code__.co_qualname == "ABCMeta.__instancecheck__"


def answer(cx: Interpreter, members: list[type], target: type) -> bool | None:
    """Answer `isinstance` for instances whose `__class__` is their class. None means that CPython has to be asked."""
    if type(target) is not abc.ABCMeta or not _is_usual(classes.find(cx, abc.ABCMeta, "__instancecheck__").value):
        return None
    answers = {cx.presume(cached_answer, cls, target) for cls in members}
    if None in answers and cx.options.compile_by_trace:
        raise Unexpected(Reason.COLD)  # running it once fills the cache
    if answers == {False} and not cx.failed(ops.GUARD):
        token = numbers.unboxed(cx, cx.emit(ops.CALL_READ, attr=_abc.get_cache_token), kinds.INT)
        noted = cx.emit(ops.LIST_GET, cx.const(cx.session.token, kinds.LIST), cx.const(0))
        cx.guard(numbers.compare(cx, "==", token, numbers.unboxed(cx, noted, kinds.INT)))
        return False
    return True if answers == {True} else None
