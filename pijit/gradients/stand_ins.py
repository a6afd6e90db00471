"""Python in the place of functions in C that take items, call back, or store in an array."""

import builtins
import collections
import functools
import itertools
import math
import operator
from typing import Any

import numpy as np

from pijit.gradients import recording, unseen
from pijit.gradients.calls import (
    MISSING,
    STAND_INS,
    call_unseen,
    callee,
    construct,
    in_python,
    special,
    spell,
    valued_as,
)
from pijit.gradients.iterating import iterable, next_item
from pijit.gradients.members import found_attribute, get_attribute, get_item, set_attribute, set_item, store_attribute
from pijit.gradients.operators import BINARY
from pijit.gradients.recording import NUMBERS, Function, is_plain
from pijit.gradients.tape import CURRENT

_MADE_OF_OTHERS = (np.average, np.cov, np.gradient, np.trapezoid, np.linalg.matrix_power)
_ADD, _MULTIPLY = BINARY["+", False], BINARY["*", False]


def _consume(function: Function, kinds: str, /, *args: Any, **keywords: Any) -> Any:
    """Call a function that only hands on items. `kinds` has a letter for each argument, and its last one repeats."""
    args = tuple([_PREPARE[kinds[min(n, len(kinds) - 1)]](value) for n, value in enumerate(args)])
    called = () if "m" in kinds else ("key", "func")  # a dict's keywords are its items
    return function(*args, **{name: _callback(value) if name in called else value for name, value in keywords.items()})


def _rows(items: Any) -> Any:
    """For a function that takes each item apart."""
    return map(iterable, iterable(items))


def _callback(function: Any) -> Any:
    return None if function is None else callee(function)


_PREPARE: dict[str, Function] = {
    "i": iterable,
    "m": lambda items: items if hasattr(items, "keys") else _rows(items),
    "r": _rows,
    "f": _callback,
    "-": lambda value: value,
}


def _iter(first: Any, /, *end: Any) -> Any:
    if end:
        return iter(callee(first), *end)
    if in_python(type(first), "__iter__"):
        return special(first, "__iter__")()
    return iter(first if hasattr(first, "__next__") else iterable(first))


def _extreme(function: Function, /, *args: Any, **keywords: Any) -> Any:
    return _consume(function, "i" if len(args) == 1 else "-", *args, **keywords)


def _total(function: Function, items: Any, /, *start: Any, **named: Any) -> Any:
    items, tape = list(iterable(items)), CURRENT.get()
    terms = [*start, *named.values(), *items]
    if not NUMBERS.issuperset(map(type, terms)):
        if function is not sum:
            return unseen.call(tape, function, (items, *start), named)
        return functools.reduce(_ADD, terms) if start or named else functools.reduce(_ADD, terms, 0)
    result = function(items, *start, **named)  # the real one, since it may compensate for rounding
    sources = list(filter(None, map(tape.nodes.get, map(id, terms))))
    if sources and id(result) not in tape.nodes:
        tape.link_sum(tape.new_node(result), sources)
    return result


def _hypot(*numbers: Any) -> float:
    return valued_as(math.hypot(*numbers), functools.reduce(callee(np.hypot), numbers, 0.0))


def _distance(p: Any, q: Any, /) -> float:
    p, q = list(iterable(p)), list(iterable(q))
    return valued_as(math.dist(p, q), _hypot(*map(BINARY["-", False], p, q)))


def _sum_of_products(function: Function, p: Any, q: Any, /) -> Any:
    p, q = list(iterable(p)), list(iterable(q))
    model = _total(sum, map(_MULTIPLY, p, q))
    return valued_as(function(p, q), model) if NUMBERS.issuperset(map(type, p + q)) else model


def _round(number: Any, ndigits: Any = None) -> Any:
    if in_python(type(number), "__round__"):
        return special(number, "__round__")(*[ndigits] * (ndigits is not None))
    return round(number, ndigits)


def _getattr(owner: Any, name: str, /, *default: Any) -> Any:
    try:
        return get_attribute(owner, name)
    except AttributeError:
        if not default:
            raise
    return default[0]


def _reversed(items: Any, /) -> Any:
    if in_python(type(items), "__reversed__"):
        return special(items, "__reversed__")()
    if type(items) is np.ndarray or (in_python(type(items), "__getitem__") and not hasattr(items, "__reversed__")):
        return map(functools.partial(get_item, items), reversed(range(len(items))))
    return reversed(items)


def _accumulate(items: Any, func: Any = None, **keywords: Any) -> Any:
    return itertools.accumulate(iterable(items), _ADD if func is None else callee(func), **keywords)


def _run_text(function: Function, source: Any, /, *scopes: Any, **keywords: Any) -> Any:
    if not scopes and not keywords:
        raise unseen.refusal(CURRENT.get(), f"{function.__name__} cannot be followed")
    return call_unseen(function, source, *scopes, **keywords)


def _add_at(values: Any, key: Any, value: Any, /) -> None:
    if type(values) is np.ndarray and is_plain((values, value)):
        recording.add_at(CURRENT.get(), values, key, value)
    else:
        call_unseen(np.add.at, values, key, value)


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if type(a) is np.ndarray and a.ndim == 2 and np.shape(val) in ((), (min(a.shape),)) and not wrap:
        set_item(val, np.einsum("ii->i", a[: min(a.shape), : min(a.shape)]), ...)
    else:
        call_unseen(np.fill_diagonal, a, val, wrap)


def _copy_to(dst: Any, src: Any, *rest: Any, **keywords: Any) -> None:
    if rest or keywords or type(dst) is not np.ndarray or dst.dtype.kind != "f":
        call_unseen(np.copyto, dst, src, *rest, **keywords)
    else:
        set_item(src, dst, ...)


def _implementation(function: Any) -> Function:
    """Follow NumPy's own Python code for a function that is made of others."""
    return lambda *args, **keywords: CURRENT.get().twins.of(function.__wrapped__)(*args, **keywords)


def _consumers(kinds: str, *functions: Any) -> dict[Any, Function]:
    return {function: functools.partial(_consume, function, kinds) for function in functions}


_STAND_INS: dict[Any, Function] = {
    **_consumers("i-", list, tuple, set, frozenset, sorted, enumerate, any, all, collections.deque),
    **_consumers("i-", itertools.islice, itertools.cycle, itertools.tee, itertools.pairwise),
    **_consumers("m", dict, collections.OrderedDict),
    **_consumers("i-", itertools.combinations, itertools.permutations, itertools.combinations_with_replacement),
    **_consumers("i", zip, itertools.chain, itertools.product, itertools.zip_longest, itertools.compress),
    **_consumers("fi", map, filter, itertools.takewhile, itertools.dropwhile, itertools.filterfalse),
    **_consumers("fi-", functools.reduce),
    **_consumers("if", itertools.groupby),
    **_consumers("-i", tuple.__new__, list.extend, collections.deque.extend, collections.deque.extendleft, set.update),
    **_consumers("-i", list.__iadd__, collections.deque.__iadd__, set.union, frozenset.union),
    **_consumers("-i-", list.__init__, set.__init__, collections.deque.__init__),
    **_consumers("-m", dict.update, dict.__init__, collections.OrderedDict.update, collections.OrderedDict.__init__),
    **_consumers("--m", collections.defaultdict.__init__),
    **_consumers("fr", itertools.starmap),
    **{function: functools.partial(spell, function) for function in (str, repr, format)},
    **_consumers("-", list.sort),
    **{function: functools.partial(_extreme, function) for function in (min, max)},
    **{function: functools.partial(_total, function) for function in (sum, math.fsum)},
    **{function: functools.partial(_run_text, function) for function in (eval, exec)},
    **{
        function: functools.partial(_sum_of_products, function)
        for name, function in vars(math).items()
        if name == "sumprod"
    },
    **{found.function: found for found in BINARY.values()},
    **{function: _implementation(function) for function in _MADE_OF_OTHERS},
    math.prod: lambda items, /, *, start=1: functools.reduce(_MULTIPLY, iterable(items), start),
    math.hypot: _hypot,
    math.dist: _distance,
    pow: lambda base, exp, mod=None: BINARY["**", False](base, exp) if mod is None else pow(base, exp, mod),
    divmod: lambda a, b, /: (
        (call_unseen(divmod, a, b)[0] // 1, BINARY["%", False](a, b))
        if type(a) in NUMBERS and type(b) in NUMBERS
        else call_unseen(divmod, a, b)
    ),
    round: _round,
    iter: _iter,
    next: next_item,
    reversed: _reversed,
    getattr: _getattr,
    hasattr: lambda owner, name, /: _getattr(owner, name, MISSING) is not MISSING,
    setattr: lambda owner, name, value, /: set_attribute(value, owner, name),
    object.__setattr__: store_attribute,
    object.__getattribute__: found_attribute,
    type.__call__: construct,
    operator.getitem: get_item,
    operator.setitem: lambda owner, key, value, /: set_item(value, owner, key),
    itertools.accumulate: _accumulate,
    itertools.chain.from_iterable: lambda parts, /: itertools.chain.from_iterable(map(iterable, iterable(parts))),
    builtins.__build_class__: lambda body, /, *args, **named: builtins.__build_class__(callee(body), *args, **named),
    np.fromiter: lambda items, dtype, count=-1: callee(np.array)(
        list(itertools.islice(iterable(items), count if count >= 0 else None)), dtype
    ),
    np.ndarray.fill: lambda values, value, /: set_item(value, values, ...),
    np.ndarray.sort: lambda values, /, *args, **named: set_item(callee(np.sort)(values, *args, **named), values, ...),
    np.fill_diagonal: _fill_diagonal,
    np.copyto: _copy_to,
    (np.add, "at"): _add_at,
}
STAND_INS.update(_STAND_INS)
