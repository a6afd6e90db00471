"""Arms the decorated functions that a named function defines. A decorator may have C call them, as `lru_cache` does."""

import weakref
from types import CodeType, FunctionType

from pijit.cache import registry
from pijit.cache.armed import ArmedCode
from pijit.cpython import frames
from pijit.cpython.listing import listing_of, original_of, steps
from pijit.cpython.originals import itertools
from pijit.engine import arming, gates
from pijit.limits import is_too_long
from pijit.options import Options
from pijit.platform.light_typing import Any


def _is_unarmed_definition(value: Any) -> bool:
    is_definition = type(value) is CodeType and not value.co_name.startswith("<")
    return is_definition and original_of(value) is value and not is_too_long(value)


def _decorated_in(code: CodeType) -> list[int]:
    """List the indexes of the constants whose functions go straight into a call."""
    candidates = {id(value): index for index, value in enumerate(code.co_consts) if _is_unarmed_definition(value)}
    if not candidates or is_too_long(code):
        return []
    parts = [part for step in listing_of(code).instructions for part in steps(step)]
    parts = [part for part in parts if part[0] not in ("make_function", "set_function_attribute")]
    return [
        candidates[id(arg)]
        for (_, arg), (after, _) in itertools.pairwise(parts)
        if id(arg) in candidates and after == "call"
    ]


def _with_armed_inner_code(code: CodeType, options: Options) -> ArmedCode | None:
    """Arm a copy of the code whose decorated definitions are armed too, if it has any."""
    original = original_of(code)
    indexes = [] if options.force else _decorated_in(original)
    indexes = [index for index in indexes if arming.may_gain(original.co_consts[index], options)]
    if not indexes:
        return None
    for armed in registry.all_armed():
        if armed.pristine is original and armed.listing.code is not original and armed.options.key == options.key:
            return arming.arm(armed.listing.code, options, explicit=True)
    inner = {index: registry.armed_for(original.co_consts[index], options, arming.CALLBACKS) for index in indexes}
    for child in inner.values():
        child.is_invited = True
        gates.open_gates(child, at_start=True)
    constants = (inner[n].current_code() if n in inner else value for n, value in enumerate(original.co_consts))
    armed = arming.arm(original.replace(co_consts=tuple(constants)), options, explicit=True)
    armed.pristine = original
    for index, child in inner.items():
        child.counters.parent, armed.related[child.listing] = armed.counters, child
        child.holders.append((weakref.ref(armed.listing.code), index))
    return armed


def arm_named(function: FunctionType, model: FunctionType, options: Options) -> None:
    """Arm a function that the user has named as hot. It is the `model`, or a copy of that."""
    if (armed := _with_armed_inner_code(model.__code__, options)) is None:
        armed = arming.arm(model.__code__, options, explicit=True)
    else:
        frames.swap_code(function, armed.listing.code)
    armed.adopt(function, model=model)
