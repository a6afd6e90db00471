"""Finds hot code by looking at what runs, and arms it. All other code keeps its own code object."""

import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType

from pijit.cache import registry
from pijit.cache.armed import ArmedCode
from pijit.cache.watches import WATCHES, Watch
from pijit.cpython import memory
from pijit.cpython.copies import original_of
from pijit.cpython.originals import bisect
from pijit.cpython.stacks import Glance, Running
from pijit.engine import arming, back_ends, gates, ledger, quiet_runs, stored
from pijit.engine.machine import MACHINE
from pijit.feedback import samples
from pijit.platform import allocator, unpatched
from pijit.runtime import alarm, helper, own_builtins, turn
from pijit.runtime.interruptions import OWN_FILES
from pijit.store import catalogue
from pijit.strategy import budget, heat
from pijit.strategy.constants import FIRST_LOOK, HOT_SAMPLES
from pijit.strategy.facts import Mandate

_NEAR = 3  # so many of the innermost frames count as running
_RUNS_MODULES = sys.modules["_frozen_importlib"]._call_with_frames_removed.__code__
_DEAREST = 0.005  # seconds; a sample that has taken longer has also done something that is done only once


class _Seen:
    """Code that a sample has found."""

    def __init__(self, code: CodeType, watch: Watch | None) -> None:
        key = id(code)
        self.code, self.watch = weakref.ref(code, lambda _, forget=_seen.pop: forget(key, None)), watch  # type: ignore[misc]
        self.is_stored = False
        self.armed: Callable[[], ArmedCode | None] = lambda: None


_seen: dict[int, _Seen] = {}
_unfound: dict[str, list[list[str]]] = {}  # for each section of the store, the names of functions yet to be armed
_next_sample = 0.0
_own_seconds = 0.0  # the helper thread's, at the last sample


def start(watch: Watch) -> None:
    allocator.keep_freed_memory()
    back_ends.is_native(watch.options)  # the helper thread would wait for the GIL at each step of the first answer
    _ = bisect.bisect_left  # arming needs it, and an import on that thread would run the program's finders
    WATCHES.append(watch)
    _seen.clear()
    _unfound.clear()
    helper.start(due=0.0)


def stop(watch: Watch) -> None:
    WATCHES[:] = [other for other in WATCHES if other is not watch]
    _seen.clear()


def _arm(function: FunctionType, watch: Watch) -> ArmedCode | None:
    code = function.__code__
    if original_of(code) is not code:
        return registry.armed_running(code, watch.options)
    if not arming.may_gain(code, watch.options):
        return None
    armed = arming.arm(code, watch.options, explicit=False)
    armed.join(watch.group)
    armed.adopt(function)
    return armed


def _arm_if_stored(function: FunctionType, watch: Watch) -> bool:
    """Have the function ask at its next pass, if the store has code for it."""
    is_stored = stored.gates_of(
        catalogue.section_of(function.__globals__), original_of(function.__code__), watch.options
    )
    if is_stored and (armed := _arm(function, watch)) is not None:
        gates.hurry(armed)
    return bool(is_stored)


def _function_of(glance: Glance, frame: Running) -> FunctionType | None:
    """None also for a frame that an exit or a call out has made, whose function is a blank."""
    function = glance.function_of(frame)
    return function if function and original_of(function.__code__) is original_of(frame.code) else None


def _consider(glance: Glance, frame: Running, may_arm: bool) -> None:
    code = original_of(frame.code)
    if (seen := _seen.get(id(code))) is None:
        if function := _function_of(glance, frame):
            watches = () if code.co_filename.startswith(OWN_FILES) else WATCHES
            seen = _seen[id(code)] = _Seen(code, next((each for each in watches if each.covers(function)), None))
            seen.is_stored = seen.watch is not None and _arm_if_stored(function, seen.watch)
    elif seen.watch is not None and (seen.is_stored or (may_arm and samples.hits(code) >= HOT_SAMPLES)):
        armed = seen.armed()
        if armed is not None and MACHINE.now() > armed.retry_at:
            gates.reopen(armed)
        if (armed is None or (armed.gates and frame.code is code)) and (function := _function_of(glance, frame)):
            if (armed := _arm(function, seen.watch)) is None:
                seen.watch = None
            else:
                seen.armed = weakref.ref(armed)


def _function_named(module: ModuleType, path: list[str]) -> FunctionType | None:
    found = vars(module).get(path[0])
    for name in path[1:]:
        found = memory.namespace_of(found).get(name) if memory.inherits(type(found), type) else None  # type: ignore[arg-type]
    found = found.__func__ if type(found) is staticmethod or type(found) is classmethod else found
    return found if type(found) is FunctionType else None


def _arm_stored_by_name(watch: Watch) -> None:
    """Samples would be slow to find each of many functions, and see little of what an event loop runs."""
    store, main = catalogue.catalogue_of(watch.options.cache_dir), stored.main_section()
    for section in store.sections() if stored.is_in_use() else [main]:
        module = sys.modules.get("__main__" if section == main else section)
        if type(module) is ModuleType:
            if section not in _unfound:
                _unfound[section] = [name.split(".") for name in store.functions(section) if "-" not in name]
            for path in _unfound[section].copy():
                if (function := _function_named(module, path)) and watch.covers(function):
                    _unfound[section].remove(path)
                    _arm_if_stored(function, watch)


def _take_sample(now: float) -> None:
    glance = Glance()
    samples.add(glance.frames)
    alarm.wake_seen({id(original_of(frame.code)) for frame in glance.frames if frame.depth < _NEAR}, now)
    if WATCHES and (MACHINE.now() > FIRST_LOOK / 2):  # by when it is the program's `__main__`
        quiet_runs.recall(WATCHES[0].options)
    is_importing = any(frame.code is _RUNS_MODULES for frame in glance.frames)
    may_arm = budget.affords_arming(MACHINE.budget, MACHINE.now(), is_importing)
    for frame in {id(frame.code): frame for frame in glance.frames}.values():
        _consider(glance, frame, may_arm)
    for watch in WATCHES:
        _arm_stored_by_name(watch)


def _take_sample_on_account(now: float) -> None:
    """The program may run in between, so the clock is not stopped."""
    started = unpatched.thread_time()
    ledger.collect()
    _take_sample(now)
    MACHINE.spend(Mandate.HOOKED, unpatched.thread_time() - started)


def _sample_if_due(now: float) -> float:
    global _next_sample, _own_seconds
    if WATCHES and now >= _next_sample:
        turn.if_free(_take_sample_on_account, now)
        before, _own_seconds = _own_seconds, unpatched.thread_time()
        _next_sample = now + heat.sampling_gap(MACHINE.budget, MACHINE.now(), min(_own_seconds - before, _DEAREST))
    return _next_sample if WATCHES else helper.NEVER


def _go_on_in_child() -> None:
    global _next_sample
    _next_sample = 0.0  # its CPU clock starts from nothing
    if WATCHES:
        helper.start()


helper.CHORES.append(_sample_if_due)
unpatched.register_at_fork(after_in_child=_go_on_in_child)
own_builtins.pin()
