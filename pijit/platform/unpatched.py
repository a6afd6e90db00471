"""Gives the system's own clocks, threads, locks and files, however the program has patched their names.

gevent, eventlet, freezegun and mocks replace names in `time`, `_thread` and `os`, before or after pijit is imported.
These come from private instances of the built-in modules, so a tool that searches for the usual objects misses them.
"""

import sys
from collections.abc import Callable
from importlib.machinery import BuiltinImporter, ModuleSpec
from types import ModuleType

from pijit.platform.light_typing import TYPE_CHECKING


def _private_instance(name: str, initialise: bool = True) -> ModuleType:
    module = BuiltinImporter.create_module(ModuleSpec(name, None))
    assert module is not None
    if initialise:
        BuiltinImporter.exec_module(module)
    return module


if TYPE_CHECKING:
    import _thread
    import os
    import time as _time
else:
    _thread, _time = _private_instance("_thread"), _private_instance("time")
    os = _private_instance("posix" if "posix" in sys.builtin_module_names else "nt")
_signal = _private_instance("_signal", initialise=False)  # which would forget the program's handlers

system = os  # only what is written in C

perf_counter, perf_counter_ns = _time.perf_counter, _time.perf_counter_ns
process_time, thread_time = _time.process_time, _time.thread_time
sleep, time_ns = _time.sleep, _time.time_ns
clock_gettime: Callable[[int], float] = vars(_time).get("clock_gettime")  # type: ignore[assignment]

get_ident, get_native_id = _thread.get_ident, _thread.get_native_id
start_new_thread = _thread.start_new_thread
allocate_lock, RLock = _thread.allocate_lock, _thread.RLock

register_at_fork: Callable[..., None] = vars(os).get("register_at_fork", lambda **handlers: None)

getsignal: Callable[[int], object] = _signal.getsignal  # unlike `signal.getsignal`, it has no frame of its own
