"""The options `auto_grad` and `infer_only`. Nothing more is imported until a gradient is asked for."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from pijit.options import Options


class _Attached:
    def __init__(self, name: str, function: FunctionType, options: Options) -> None:
        self._parts = name, function, options
        self.__qualname__ = f"{function.__qualname__}.{name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _Attached, self._parts

    @functools.cached_property
    def _made(self) -> Any:
        from pijit.gradients import transforms

        name, function, options = self._parts
        return getattr(transforms, name)(function, 0, False, options)

    def _pijit_parts(self) -> Any:
        return self._made._pijit_parts()

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._made(*args, **keywords)


def _checked_at_first_call(function: FunctionType, options: Options) -> Callable[..., Any]:
    pending = [True]

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        if not pending:
            return function(*args, **keywords)
        from pijit.gradients import transforms

        result = transforms.Gradient(function, 0, False, options).compute(args, keywords, copies=False)[0]
        pending.clear()
        return result

    return checked


def with_gradients(compiled: FunctionType, model: FunctionType, options: Options) -> Callable[..., Any]:
    result = compiled if options.infer_only else _checked_at_first_call(compiled, options)
    vars(result).update({name: _Attached(name, model, options) for name in ("grad", "value_and_grad")})
    return result
