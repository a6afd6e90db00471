"""What a generated program asks of its surroundings: others who run beside it, witnesses of its writes, and patches.

All of it is undone when the program ends.
"""

import contextlib
import ctypes
import dis
import functools
import gc
import itertools
import mmap
import os
import pkgutil
import signal
import sys
import threading
import time
import types
import warnings
import zlib
from unittest import mock

import pijit
from pijit.cpython import frames

AUDITED_TYPECODE = "H"  # only the program makes such arrays
_BETWEEN_SIGNALS, _BETWEEN_SWITCHES = 5e-4, 1e-4  # seconds
_CALLING = ("CALL", "CACHE", "FOR_ITER", "UNPACK", "LIST_EXTEND")  # in the names of instructions that reach a callee
_UNRELIABLE_EVENT = {11: "line", 12: "return"}.get(sys.version_info.minor)  # see the known gaps in the manual
_VERSION_TAG = 24  # its offset in a dict of 3.11

_state = types.SimpleNamespace()


@contextlib.contextmanager
def fresh(options):
    """Surround one run of a program, which is plain if there are no options."""
    with contextlib.ExitStack() as stack:
        vars(_state).update(options=options, cleanup=stack, patches={}, others=contextlib.nullcontext, on_audit=None)
        _state.calls_out, _state.is_child = 0, False
        stack.callback(unpatch_all)
        yield


def compiled(function):
    if _state.options is not None:
        # Inlined, `retune` would more than double what is compiled for each new copy of its caller.
        forbidden = () if "cache_dir" in _state.options else (retune,)  # but with that, nothing is stored
        pijit.compile(function, inplace=True, pijit_forbidden=forbidden, **_state.options)
        _state.cleanup.callback(pijit.reset, function)
    return function


# Calls out.

out = ctypes.PYFUNCTYPE(*[ctypes.py_object] * 3)(("PyObject_CallObject", ctypes.pythonapi))


def note_caller(frame):
    """Count the call if compiled code is making it.

    A frame that stands for an inlined call has a function of other code, and the region's own frame is at no call.
    """
    is_inlined = frames.function_of(frames.frame_address(frame)).__code__.co_name != frame.f_code.co_name
    instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    is_own = frame.f_code.co_name == "main" and not any(part in instruction for part in _CALLING)
    _state.calls_out += is_inlined or is_own


def calls_out():
    """How many the last program has been seen to make."""
    return _state.calls_out


def add_to_variables(frame, *names):
    """Write to them as a debugger does."""
    variables = frame.f_locals
    for name in names:
        if name in variables and type(variables[name]) in (int, float):
            variables[name] += 1
    if type(variables) is dict:
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)


def watch(install, frames, log):
    """Start a tracer or a profiler, which logs a few events of the program."""
    left, namespace = [12], frames[0].f_globals if frames else None

    def note(frame, event, argument):
        if frame.f_globals is namespace and event != _UNRELIABLE_EVENT and not event.startswith("c_"):
            log.append((event, frame.f_code.co_name, frame.f_lineno))
            left[0] -= 1
            if left[0] <= 0:
                install(None)
        return note

    if sys.gettrace() is None and sys.getprofile() is None:
        for frame in frames if install is sys.settrace else ():
            frame.f_trace = note
        install(note)


def collect_only_on_request():
    """A kept exception makes cycles, which compiled code may find at another moment."""
    if gc.isenabled():
        gc.disable()
        _state.cleanup.callback(gc.enable)


def list_for_errors():
    collect_only_on_request()
    return []


def in_greenlet(function):
    """Run it on another stack, where that is possible."""
    try:
        from greenlet import greenlet
    except ImportError:
        return function()
    return greenlet(function).switch()


def fork():
    """The child goes on to the end of this call of the program. The parent gets a checksum of what it has seen."""
    if _state.is_child:
        return None
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    _state.is_child = not child
    return child and os.waitpid(child, 0)[1]


def end_call():
    sys.settrace(None)
    sys.setprofile(None)


def end_child(lines):
    if _state.is_child:
        os._exit(zlib.crc32(repr(lines).encode()) & 255)


def forget(function):
    """Throw away its compiled code, even if that is running."""
    if _state.options is not None:
        pijit.reset(function)


# Others.


def others_running():
    return _state.others()


def let_run(agent, action):
    """Have this agent call `action` as often as it can, during each call of the program."""
    _state.others = functools.partial(agent, action)


def _seconds_for(action):
    """An agent rests for longer after slow work, so that the program gets on."""
    start = time.thread_time()
    action()
    return time.thread_time() - start


@contextlib.contextmanager
def thread(action):
    """It soon asks for the GIL, and CPython then waits until it has had it: so it runs wherever the GIL is given up."""
    has_ended, interval = [], sys.getswitchinterval()

    def repeat():
        while not has_ended:
            time.sleep(_seconds_for(action))

    other = threading.Thread(target=repeat)
    sys.setswitchinterval(_BETWEEN_SWITCHES)
    other.start()
    try:
        yield
    finally:
        has_ended.append(True)
        other.join()
        sys.setswitchinterval(interval)


@contextlib.contextmanager
def signal_handler(action):
    def handle(number, frame):
        seconds = _seconds_for(action)
        if is_running:
            signal.setitimer(signal.ITIMER_REAL, _BETWEEN_SIGNALS + 4 * seconds)

    is_running = True
    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, _BETWEEN_SIGNALS)
    try:
        yield
    finally:
        is_running = False
        signal.signal(signal.SIGALRM, lambda number, frame: None)
        signal.setitimer(signal.ITIMER_REAL, 0)


@functools.cache
def _add_audit_hook():
    def hook(event, arguments):
        is_wanted = event == "array.__new__" and arguments[0] == AUDITED_TYPECODE and _state.on_audit
        if is_wanted and not sys._getframe(1).f_globals.get("__name__", "").startswith("pijit."):  # nor the compiler's
            _state.on_audit()

    sys.addaudithook(hook)


@contextlib.contextmanager
def audit_hook(action):
    """It runs at the same points in every run, so it may make changes that the program can see."""
    _add_audit_hook()
    _state.on_audit = action
    try:
        yield
    finally:
        _state.on_audit = None


def young_instances(cls):
    """Find them as a memory profiler does, in one step: CPython itself fails if a half-made tuple is held."""
    young = itertools.chain.from_iterable(map(gc.get_objects, [0]))
    return list(filter(functools.partial(type.__instancecheck__, cls), young))


# Witnesses of writes.

_events = []


@functools.cache
def _watcher():
    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, *[ctypes.c_size_t] * 3)(
        lambda event, table, key, value: _events.append((table, event)) or 0
    )
    return ctypes.pythonapi.PyDict_AddWatcher(callback), callback


def _version_tag(table):
    return ctypes.c_uint64.from_address(id(table) + _VERSION_TAG).value


def listen(table):
    """Start to note what CPython tells C extensions of a dict. `heard` takes the result."""
    if sys.version_info < (3, 12):
        return table, _version_tag(table)
    ctypes.pythonapi.PyDict_Watch(_watcher()[0], ctypes.py_object(table))
    _state.cleanup.callback(ctypes.pythonapi.PyDict_Unwatch, _watcher()[0], ctypes.py_object(table))
    return table, len(_events)


def heard(listening):
    table, start = listening
    if sys.version_info < (3, 12):
        return _version_tag(table) != start
    ctypes.pythonapi.PyDict_Unwatch(_watcher()[0], ctypes.py_object(table))
    return [event for address, event in _events[start:] if address == id(table)]


def fenced_array():
    """Three pages of floats, and a mask of the outer two. A write to the middle one crashes, even of the same value."""
    import numpy as np

    values = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), float)
    values[:] = np.arange(len(values)) % 7
    middle = ctypes.c_size_t(values.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(middle, ctypes.c_size_t(mmap.PAGESIZE), mmap.PROT_READ) == 0
    return values, np.arange(len(values)) // (len(values) // 3) != 1


# Patched names.


@functools.cache
def _replacement(name):
    """It looks like the real function, and gives another result. One that gives None does its work twice."""
    real = pkgutil.resolve_name(name)

    @functools.wraps(real)
    def replacement(*arguments):
        result = real(*arguments)
        return real(*arguments) if result is None else result + 1

    return replacement


def patch(*names):
    for name, replacement in [(name, _replacement(name)) for name in names if name not in _state.patches]:
        _state.patches[name] = mock.patch(name, replacement)
        _state.patches[name].start()


def unpatch_all():
    while _state.patches:
        _state.patches.popitem()[1].stop()


# Replaced code.

TUNED = range(5000, 6000)  # the constants that `retune` changes


def _retuned(value):
    if type(value) is types.CodeType:
        return value.replace(co_consts=tuple(map(_retuned, value.co_consts)))
    return value + 1 if type(value) is int and value in TUNED else value


_CHANGES = {
    "constants": _retuned,
    "globals": lambda code: code.replace(
        co_names=tuple({"LOW": "HIGH", "HIGH": "LOW"}.get(n, n) for n in code.co_names)
    ),
    "name": lambda code: code.replace(co_name=code.co_name + "_"),
    "file": lambda code: code.replace(co_filename=code.co_filename + "_"),
    "line": lambda code: code.replace(co_firstlineno=code.co_firstlineno + 100),
}


def retune(function, *changes):
    for change in changes:
        function.__code__ = _CHANGES[change](function.__code__)


def facts_of(*functions):
    codes = [function.__code__ for function in functions]
    return [(code.co_name, code.co_filename, code.co_firstlineno, code.co_flags) for code in codes]
