"""What the same Python code means in one release and not in another."""

import _functools  # type: ignore[import-not-found]
from collections.abc import Generator

from pijit.cpython.layout import since
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import collections
from pijit.platform import IS_WINDOWS

defaultdict = collections.defaultdict

SUM_IS_COMPENSATED = since(v11=False, v12=True)
SUM_COMPENSATES_INTS = since(v11=False, v14=True)
COMPLEX_MIXES_WITH_REAL = since(v11=False, v14=True)  # `z * 2.0` does not convert 2.0 to a complex first
FRAMES_CLEAR_BACKWARDS = since(v11=False, v14=True)
HIDDEN_FRAMES_LEND_NAMES = since(v11=True, v12=False)  # C code such as `eval` takes the innermost frame for its caller
OPERANDS_DIE_BACKWARDS = FRAMES_CLEAR_BACKWARDS  # an instruction releases them from the top of the stack down
OPERANDS_DIE_FORWARDS_IN = since(v11=(), v14=("binary", "get_item"), v15=())  # other than these
CONVERSION_ALSO_FORMATS = since(v11=True, v13=False)  # the instruction for `!r`
MIN_MAX_WORK = since(v11=30, v13=5)  # what a call of `min` costs, in instructions; later it takes a vector call
BISECT_ASKS_DIRECTLY = since(v11=False, v12=True)  # `__lt__` of two of one class; and anew, once that has declined
THROW_TAKES_THREE = since(v11=True, v12=False)  # a class, a value and a traceback, without a warning
CLOSE_GIVES_RESULT = since(v11=False, v13=True)  # of a generator that returns when it is closed
MAX_HEAP_NAME = since(v11="_{}_max", v14="{}_max")  # of the functions of `heapq`


def _defaultdict_keeps_first() -> bool:
    """Whether a value that the factory itself stores wins over its result. Bugfix releases differ in this."""
    table: defaultdict[int, bool] = defaultdict(lambda: not table.setdefault(0, True))
    return table[0]


DEFAULTDICT_KEEPS_FIRST = _defaultdict_keeps_first()

PARTIAL_PLACEHOLDER = getattr(_functools, "Placeholder", MISSING)  # from 3.14


def _list_sizes_iterator() -> bool:
    asked: list[None] = []
    members = {"__next__": staticmethod(iter(()).__next__), "__length_hint__": lambda _: asked.append(None) or 0}  # type: ignore[func-returns-value]
    list(type("_", (), {"__iter__": lambda _: type("_", (), members)()})())
    return bool(asked)


LIST_SIZES_ITERATOR = _list_sizes_iterator()  # `list` asks the iterator for its length, and not the iterable


def _result_has_context() -> bool:
    """Whether the `StopIteration` that carries a generator's result gets a `__context__`. Bugfix releases differ."""

    def returning() -> Generator[None, None, bool]:
        yield from ()
        return True

    try:
        raise KeyError
    except KeyError:
        try:
            next(returning())
        except StopIteration as stop:
            return stop.__context__ is not None
    raise AssertionError


GENERATOR_RESULT_HAS_CONTEXT = _result_has_context()


def _released_by_close(is_started: bool) -> list[str]:
    """What the `close` of a generator without handlers lets go of, in order."""
    released: list[str] = []
    noted = type("_", (str,), {"__del__": lambda self: released.append(str(self))})

    def holding(variable: object) -> Generator[None, object, object]:
        return noted("stack"), (yield)

    generator = holding(noted("variable"))
    if is_started:
        next(generator)
    generator.close()
    return released.copy()


CLOSE_CLEARS_UNSTARTED = bool(_released_by_close(False))  # or else its arguments last as long as it does
CLOSE_EMPTIES_STACK_FIRST = _released_by_close(True)[:1] == ["stack"]  # from the top, as an exception would

# The functions of `math` that only call their namesakes in the C library, with one argument and with two.
UNARY_OF_C = "exp expm1 log log10 sin cos tan asin acos atan sinh cosh tanh erf".split()
UNARY_OF_C += ["log2"] * since(v11=not IS_WINDOWS, v12=True)
BINARY_OF_C = ["atan2", "pow", "fmod"]
