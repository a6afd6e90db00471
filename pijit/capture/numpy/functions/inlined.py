"""NumPy's public functions that are written in Python. Where they have no rule, capture inlines their own code.

Such a function is a *dispatcher*: it asks a small function which arguments matter, looks for an `__array_function__`
in those, and calls its implementation if there is none but NumPy's own. It has no frame.
"""

from types import FunctionType
from typing import Any

from numpy._core import multiarray

from pijit.arrays import abi
from pijit.arrays.originals import is_numpys, np
from pijit.capture.numpy import arguments, shapes
from pijit.capture.numpy.functions.registry import rule
from pijit.capture.numpy.shapes import Family
from pijit.capture.objects import classes, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke
from pijit.cpython.listing import SUSPENDS, listing_of
from pijit.cpython.originals import functools
from pijit.graph import forms
from pijit.graph.nodes import Value

# These use only what has a rule, so they pay even where a region cannot call out.
_WHOLE = """
    array_equal atleast_1d atleast_2d copy correlate diff flatnonzero fliplr flipud imag ndim polyval real shape size
    transpose
"""
_ROOM = 1500  # nodes of the unit so far
_SELECTING = frozenset(("load_local", "pair", "build_tuple", "return", "nop"))


def _overrides_nothing(cx: Interpreter, value: Value) -> bool:
    cls = virtuals.class_of(cx, cx.narrow(value))
    return cls is np.ndarray or (cls is not None and classes.find(cx, cls, "__array_function__").form == "missing")


def _only_selects(chooser: FunctionType) -> bool:
    """Whether it does nothing but return a tuple of some of its arguments."""
    listing = listing_of(chooser.__code__)
    steps = listing.instructions[listing.start :]
    names = [name for step in steps for name in (dict(step.arg) if step.name == "pair" else [step.name])]
    return _SELECTING.issuperset(names) and names[-2:] == ["build_tuple", "return"]


def _parameters(function: FunctionType) -> object:
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return names, code.co_argcount, code.co_posonlyargcount, len(function.__defaults__ or ())


def _yields_only_arguments(chooser: Any, args: tuple[Value, ...], keywords: tuple[str, ...]) -> bool:
    """Say whether a generator takes such arguments, and looks into none of them."""
    if chooser.__code__.co_names or any(
        step.name.startswith("branch") for step in listing_of(chooser.__code__).instructions
    ):
        return False
    markers = [object() for _ in args]
    first = len(args) - len(keywords)
    try:
        return {*markers} >= {*chooser(*markers[:first], **dict(zip(keywords, markers[first:], strict=True)))} - {None}
    except TypeError:
        return False


def _relevant(cx: Interpreter, function: Any, args: tuple[Value, ...], keywords: tuple[str, ...]) -> list[Value] | None:
    """Give the arguments in which NumPy looks for overrides, or more."""
    chooser = abi.chooser_of(function)
    if type(chooser) is not FunctionType or _parameters(chooser) != _parameters(abi.implementation(function)):
        return None
    if _only_selects(chooser):
        return [*args]
    if chooser.__code__.co_flags & SUSPENDS:
        return [*args] if _yields_only_arguments(chooser, args, keywords) else None
    chosen = cx.without_effects(Invoke(cx.const(chooser), args, keywords))
    return [*arguments.items(cx, chosen)] if virtuals.class_of(cx, cx.narrow(chosen)) in (tuple, list) else None


def _inline(function: Any, cx: Interpreter, /, *args: Value, **named: Value) -> Invoke | None:
    values, keywords = (*args, *named.values()), tuple(named)
    relevant = _relevant(cx, function, values, keywords)
    if relevant is None or not all(_overrides_nothing(cx, value) for value in relevant):
        return None
    if (listing := listing_of(abi.implementation(function).__code__)) not in cx.session.lessons.unrewarding:
        cx.session.calls_out_within.setdefault(listing, set())  # so that it is inlined at each use, whatever its size
    return Invoke(cx.const(abi.implementation(function)), values, keywords)


@builtins.rule_for_others_of(abi.DISPATCHER)
def inline_if_it_pays(function: Any, cx: Interpreter, /, *args: Value, **named: Value) -> Invoke | None:
    if not (cx.calls_out and is_numpys(function) and type(abi.implementation(function)) is FunctionType):
        return None
    if not (cx.runs_often or cx.options.force) or cx.size > _ROOM:  # it would only make the region larger
        return None
    if listing_of(abi.implementation(function).__code__) in cx.session.lessons.unrewarding:
        return None
    shapes.allow(cx, Family.FUNCTIONS)
    return _inline(function, cx, *args, **named)


# NumPy's code wraps its arguments in a converter, to give results of their class. For an array that changes nothing.
_CONVERTER = vars(multiarray)["_multiarray_umath"]._array_converter


@builtins.rule(_CONVERTER)
def _converter(cx: Interpreter, array: Value, /) -> Value | None:
    return cx.virtual(forms.CONVERTER, _CONVERTER, array) if shapes.describe(cx, array).rank else None


@builtins.rule(_CONVERTER.wrap)
def _wrap(cx: Interpreter, converter: Value, result: Value, /) -> Value | None:
    return result if cx.shape(converter, forms.CONVERTER) and shapes.describe(cx, result).rank else None


for _function in (getattr(np, name) for name in _WHOLE.split()):
    rule(Family.FUNCTIONS, _function)(functools.partial(_inline, _function))
