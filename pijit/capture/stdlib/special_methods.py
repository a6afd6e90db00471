"""The special methods of builtin classes, called by name, as in `squares.__int__()` or `list.__len__(self)`.

For an instance of just that class, the call does what the operation does.
"""

from types import FunctionType
from typing import Any

from pijit.capture.objects import virtuals
from pijit.capture.standins import functional
from pijit.capture.stdlib.builtins import Rule, call, invoke, rule
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Outcome
from pijit.cpython.originals import operator
from pijit.graph.nodes import Value

# Each row has the method, the function that does the same, the number of operands, and the classes.
_ROWS: list[tuple[str, Any, int, tuple[type, ...]]] = [
    ("__int__", int, 1, (int, float)),
    ("__index__", operator.index, 1, (int,)),
    ("__float__", float, 1, (int, float)),
    ("__len__", len, 1, (list, tuple, str, bytes, dict, set, frozenset)),
    ("__iter__", iter, 1, (list, tuple, str, dict, set, frozenset)),
    ("__hash__", hash, 1, (int, float, str, tuple, frozenset)),
    ("__getitem__", functional.OPERATORS["getitem"], 2, (list, tuple, str, bytes)),
    ("__contains__", functional.OPERATORS["contains"], 2, (list, tuple, str)),
]


def _as_operation(cls: type, function: Any, count: int) -> Rule:
    def run(cx: Interpreter, /, *args: Value) -> Outcome | None:
        if len(args) != count or virtuals.class_of(cx, cx.narrow(args[0])) is not cls:
            return None
        return invoke(cx, function, *args) if type(function) is FunctionType else call(cx, function, list(args), ())

    return run


for _name, _function, _count, _classes in _ROWS:
    for _cls in _classes:
        rule(vars(_cls)[_name])(_as_operation(_cls, _function, _count))
