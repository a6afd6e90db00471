"""Finds the `ArmedCode` of a code object or a function. It is held only by its own host code and gates."""

import gc
import weakref
from types import CodeType, FunctionType

from pijit.cache.armed import ADOPTED, ArmedCode, Callbacks
from pijit.cpython.copies import original_of
from pijit.cpython.listing import listing_of
from pijit.cpython.originals import itertools, operator
from pijit.options import Options

_all: weakref.WeakValueDictionary[tuple[int, str], ArmedCode] = weakref.WeakValueDictionary()


def armed_for(code: CodeType, options: Options, callbacks: Callbacks) -> ArmedCode:
    """Return the one for the code's original under these options, which is made if there is none."""
    listing = listing_of(code)
    key = id(listing), options.key
    return _all.get(key) or _all.setdefault(key, ArmedCode(listing, options, callbacks))


def armed_running(code: CodeType, options: Options) -> ArmedCode | None:
    """Return the one that this host code belongs to; None for code without gates."""
    return None if original_of(code) is code else _all.get((id(listing_of(code)), options.key))


def armed_of(function: FunctionType) -> ArmedCode | None:
    """Return the one that has adopted the function, or whose code the function was made from."""
    if adopted := ADOPTED.get(function):
        return adopted
    original = original_of(function.__code__)
    return next((armed for armed in all_armed() if armed.listing.code is original and armed.holders), None)


def all_armed() -> list[ArmedCode]:
    return [armed for held in _all.valuerefs() if (armed := held()) is not None]


def all_functions() -> list[FunctionType]:
    everything = gc.get_objects()
    are_functions = map(operator.is_, map(type, everything), itertools.repeat(FunctionType))
    return list(itertools.compress(everything, are_functions))
