"""Run a program plainly or compiled, and record all that can be observed of it."""

import contextlib
import sys
import traceback
import types
import warnings
from dataclasses import dataclass
from unittest import mock

import pijit
from tests.heap import describe, first_difference
from tests.programs import world


@dataclass(frozen=True)
class Verdict:
    fault: str | None
    ran_compiled: bool = False
    ran_native: bool = False
    called_out: bool = False
    was_stored: bool = False


def observe(program, options=None):
    """Describe each call of a fresh copy of the program; compiled if there are options."""
    namespace = {"__name__": "program"}
    with world.fresh(options):
        exec(compile(program.source, "<program>", "exec"), namespace)
        main = world.compiled(namespace["main"])
        seen = [_observe_call(main, eval(call, {}), namespace) for call in program.calls]
    assert options is not None or not world.calls_out(), "a plain call was counted as a call out"
    return seen


def compare(program, want, options):
    """Run the program under `options`, against `want`, which is what `observe` saw of it plainly."""
    before = pijit.stats()
    with _counting_installs(options) as installed:
        got = observe(program, options)
    after = pijit.stats()
    faults = (
        f"call {number}, main(*{call}): {fault}"
        for number, (call, wanted, found) in enumerate(zip(program.calls, want, got), 1)
        if (fault := first_difference(wanted, found))
    )
    ran = after.compiled_runs > before.compiled_runs, after.native_runs > before.native_runs
    return Verdict(next(faults, None), *ran, world.calls_out() > 0, any(installed))


@contextlib.contextmanager
def _counting_installs(options):
    """Give a list with a flag for each try at a stored entry. A mock would keep the arguments."""
    if "cache_dir" not in options:
        yield []
        return
    from pijit.engine import fetching

    answers, install = [], fetching._install
    with mock.patch.object(fetching, "_install", lambda *args: answers.append(install(*args)) or answers[-1]):
        yield answers


def _observe_call(main, arguments, namespace):
    result = raised = None
    with warnings.catch_warnings(record=True) as seen, world.others_running():
        warnings.simplefilter("always")
        try:
            result = main(*arguments)
        except Exception as error:
            world.end_call()
            raised = _exception_text(error)
        world.end_call()
    warned = [f"{warning.category.__name__} at line {warning.lineno}: {warning.message}" for warning in seen]
    variables = {name: value for name, value in namespace.items() if _is_variable(name, value)}
    lines = describe(raised=raised, warned=warned, result=result, arguments=arguments, **variables)
    world.end_child(lines)
    # Whatever the result's finalisers log is seen with the next call.
    namespace.get("LOG", []).clear()
    return lines


def _is_variable(name, value):
    return not name.startswith("__") and not isinstance(value, type | types.ModuleType | types.FunctionType)


def _exception_text(error):
    frames = [f"{frame.f_code.co_name}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)]
    if frames and frames[0].startswith(_observe_call.__name__):
        del frames[0]
    if type(error) is UnboundLocalError and sys.version_info < (3, 12):
        del frames[-1:]  # plain 3.11 itself blames the line before, once it has fused two instructions
    context = f", while handling {_exception_text(error.__context__)}" if error.__context__ else ""
    return f"{type(error).__name__}: {error} at {' > '.join(frames)}{context}"
