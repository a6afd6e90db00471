"""What a gate takes along in a pickle, and whether the copies that arrive are compiled at once.

Cloudpickle copies a function's code with its constants. A gate among them arms the code again where it arrives.
"""

from types import CodeType, FunctionType

from pijit.cache.armed import ArmedCode, Gate
from pijit.cpython.copies import original_of
from pijit.cpython.originals import collections, functools
from pijit.runtime.trigger import Trigger
from pijit.strategy import costs
from pijit.strategy.facts import Usage

deque = collections.deque

_COPIES_KEPT = 8
_TRIAL_COPIES = 4  # the first of them loads the compiler


def _is_armed(value: object) -> bool:
    return type(value) is FunctionType and original_of(value.__code__) is not value.__code__


def belongings(gate: Gate) -> tuple[CodeType, CodeType, int, dict[str, object], bool]:
    """Return the arguments for `arming.arrive`."""
    armed = gate.armed
    changed = {  # an armed function could not be rebuilt before the options that its code holds
        name: tuple(item for item in value if not _is_armed(item)) if type(value) is tuple else value
        for name, value in armed.options.changed().items()
        if name not in ("auto_jit_cell", "auto_jit_func_filter")
    }
    return armed.listing.code, armed.pristine, gate.pc, changed, armed.is_explicit


@functools.lru_cache(maxsize=64)
def _latest_copies(name: str, bytecode: bytes) -> deque[ArmedCode]:
    return deque(maxlen=_COPIES_KEPT)


def _has_paid(copies: deque[ArmedCode]) -> bool:
    """Say whether compiling the earlier copies of a function has paid.

    A worker gets a new copy with each task, and compiles each at once only for as long as that pays.
    """
    judged = [copy for copy in copies if copy.counters.totals.get("compile_seconds")]
    if len(judged) < _TRIAL_COPIES:
        return all(copy.is_explicit for copy in copies)
    return any(  # the others may have waited for a busy machine
        sum(costs.seconds_credited(Usage(region.work), region.is_native) for region in copy.regions)
        > copy.counters.totals["compile_seconds"]
        for copy in judged
    )


def admit(copy: ArmedCode) -> bool:
    """Note that a copy has arrived, and say whether it may be compiled at once."""
    copies = _latest_copies(copy.listing.code.co_qualname, copy.listing.code.co_code)
    has_paid = _has_paid(copies)
    copies.append(copy)
    return has_paid


def forget_copies() -> None:
    _latest_copies.cache_clear()


def old_stopwatch(owner: None, pc: int) -> Trigger:
    """Stand in for the class of the stopwatch in the pickles of earlier releases."""
    return Trigger()
