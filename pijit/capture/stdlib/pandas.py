"""The tests of types that pandas has in Cython. For a string or a number the answer goes by the class alone."""

import sys
from typing import Any

from pijit.capture.objects import classes, numbers
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import functools
from pijit.graph.nodes import Value

_NAMES = ("is_scalar", "is_integer", "is_float", "is_bool")


def _test(function: Any, cx: Interpreter, value: Value, /) -> Value | None:
    kind = numbers.kind_of(cx, cx.narrow(value))
    is_simple = kind.cls in (str, int, float, bool) or kind.test == "scalar"
    return cx.const(function(kind.cls())) if is_simple else None


def _register() -> bool:
    if "pandas.io.api" not in sys.modules:  # which comes late in its import
        return False
    for name in _NAMES:
        function: Any = vars(sys.modules["pandas._libs.lib"]).get(name)
        if classes.is_cython_function(type(function)) and function.__name__ == name:
            builtins.rule(function)(functools.partial(_test, function))
    return True


builtins.LATE.append(_register)
