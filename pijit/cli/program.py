"""Runs a script or module as `python` does, with the hook in place."""

import builtins
import importlib.machinery
import os
import runpy
import sys
from collections.abc import Callable
from types import CodeType, ModuleType, TracebackType

from pijit.cli.request import Mistake, Request
from pijit.cpython import probe
from pijit.cpython.release import MAIN_HAS_ANNOTATIONS
from pijit.frontends.selection import Selection
from pijit.options import Options
from pijit.platform.light_typing import Any

_FOLDER = os.path.dirname((lambda: None).__code__.co_filename) + os.sep  # without the source, `__file__` differs
_kept: list[Any] = []  # the launcher's own module, and the program's code, of which a report tells after it has run


def _is_archive(path: str) -> bool:
    """Whether it is a folder or a zip file, whose `__main__.py` is to be run."""
    return importlib.machinery.PathFinder._path_importer_cache(path) is not None  # type: ignore[attr-defined]


def _run_script(path: str, namespace: dict[str, Any], arm: Callable[[CodeType], CodeType]) -> None:
    is_compiled = path.endswith(".pyc")
    kind = importlib.machinery.SourcelessFileLoader if is_compiled else importlib.machinery.SourceFileLoader
    loader = kind("__main__", path)
    try:
        code: Any = loader.get_code("__main__") if is_compiled else loader.get_data(path)
    except (OSError, ImportError) as error:
        raise Mistake(f"cannot open {sys.argv[0]}: {getattr(error, 'strerror', error)}") from None
    namespace.update(__file__=path, __loader__=loader)
    if "__cached__" in globals():  # not every release sets it
        namespace["__cached__"] = None
    exec(arm(code if is_compiled else compile(code, path, "exec", dont_inherit=True)), namespace)


def _run_module(name: str | None, arm: Callable[[CodeType], CodeType]) -> None:
    """Through the function that `python -m` calls, so that tracebacks are the same. Only the code is exchanged."""
    private: Any = runpy
    find = private._get_module_details

    def find_and_arm(wanted: str, error: type[Exception] = ImportError) -> tuple[str, Any, CodeType]:
        private._get_module_details = find
        try:
            found, spec, code = find(wanted, error)
        except error as problem:
            raise Mistake(problem if name else f"there is no __main__.py in {sys.argv[0]}") from None
        spec.loader = getattr(spec.loader, "_loader", spec.loader)
        return found, spec, arm(code)

    private._get_module_details = find_and_arm
    private._run_module_as_main(name or "__main__", alter_argv=bool(name))


def _the_programs(trace: TracebackType | None) -> TracebackType | None:
    entries = []
    while trace is not None:
        entries.append(trace)
        trace = trace.tb_next
    ours = [entry.tb_frame.f_code.co_filename.startswith(_FOLDER) for entry in entries]
    for entry, is_ours in reversed(list(zip(entries, ours))):
        if not is_ours:
            entry.tb_next, trace = trace, entry
    return trace


def _have_python_show(error: BaseException) -> None:
    """Have Python print the exception without pijit's frames.

    It goes on to Python, which knows how to end the process.
    """
    trace, show = _the_programs(error.__traceback__), sys.excepthook

    def excepthook(kind: Any, error: BaseException, whole: Any) -> None:
        sys.excepthook, sys.last_traceback = show, trace
        show(kind, error.with_traceback(trace), trace)

    sys.excepthook = excepthook


def run(request: Request, include: list[str], exclude: list[str], options: Options) -> int:
    target, *arguments = request.program
    path = os.path.join(os.getcwd(), target)
    is_archive = not request.is_module and _is_archive(path)
    home = os.getcwd() if request.is_module else path if is_archive else os.path.dirname(os.path.realpath(path))
    sys.argv = ["-m" if request.is_module else target, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = home
    elif is_archive:
        sys.path.insert(0, home)
    own_package = [target.partition(".")[0]] if request.is_module else []
    selection = Selection(home, [*include, *own_package], exclude, options, request.prepare)
    hook = selection.install()
    if request.prepare:
        from pijit.cli import preparing

        preparing.begin(options)
    if not options.disable:
        selection.pass_on_to_workers()

    def arm(code: CodeType) -> CodeType:
        if selection.has_main and not options.disable and probe.can_compile():
            code = hook.arm_code(code)
            _kept.append(code)
        return code

    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, **{"__annotations__": {}} if MAIN_HAS_ANNOTATIONS else {})
    _kept.append(sys.modules["__main__"])
    sys.modules["__main__"] = main
    try:
        if request.is_module or is_archive:
            _run_module(target if request.is_module else None, arm)
        else:
            _run_script(path, vars(main), arm)
    except (Mistake, SystemExit):
        raise
    except BaseException as error:
        _have_python_show(error)
        raise
    return 0
