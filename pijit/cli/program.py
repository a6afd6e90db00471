"""Runs a program as `python` does, with the hook in place."""

import builtins
import importlib.machinery
import os
import sys
from collections.abc import Callable
from types import CodeType, ModuleType, TracebackType

from pijit.cli.request import CODE, FILE, INPUT, MODULE, Mistake, Request
from pijit.cpython import probe
from pijit.cpython.release import MAIN_HAS_ANNOTATIONS
from pijit.frontends.hook import Hook
from pijit.frontends.selection import Selection
from pijit.options import Options
from pijit.platform.light_typing import Any

_FOLDER = os.path.dirname((lambda: None).__code__.co_filename)  # without the source, `__file__` differs
_LAUNCHER = _FOLDER + os.sep, os.path.join(os.path.dirname(_FOLDER), "cpython", "launching")
_kept: list[Any] = []  # the launcher's own module, and the program's code, of which a report tells after it has run

Arm = Callable[[CodeType], CodeType]


def is_archive(request: Request) -> bool:
    """Whether the program is a folder or a zip file, whose `__main__.py` is to be run."""
    finders: Any = importlib.machinery.PathFinder
    return request.form == FILE and finders._path_importer_cache(_path_of(request)) is not None


def _path_of(request: Request) -> str:
    name = request.program[0]
    return os.getcwd() if name in ("", ".") else os.path.join(os.getcwd(), name)


def _first_on_path(request: Request) -> str:
    if request.form != FILE:
        return os.getcwd() if request.form == MODULE else ""
    return _path_of(request) if is_archive(request) else os.path.dirname(os.path.realpath(request.program[0]))


def select(request: Request, include: list[str], exclude: list[str], options: Options) -> Hook | None:
    """Hook the program's own modules. The result is the hook, if it is to arm `__main__` too."""
    home = os.getcwd() if request.is_installed else _first_on_path(request) or os.getcwd()
    own_package = [request.program[0].partition(".")[0]] if request.form == MODULE else []
    selection = Selection(home, [*include, *own_package], exclude, options, request.prepare)
    hook = selection.install()
    if not options.disable:
        selection.pass_on_to_workers()
    return hook if selection.has_main and not options.disable and probe.can_compile() else None


def arming_with(hook: Hook | None) -> Arm:
    def arm(code: CodeType) -> CodeType:
        _kept.append(code if hook is None else hook.arm_code(code))
        return _kept[-1]  # type: ignore[no-any-return]

    return arm


def intercept_runpy(arm: Arm, disguise: Callable[[Any], Any] = lambda function: function) -> Any:
    """Exchange the code of the next module that is run as `python -m` does it. Its tracebacks stay the same."""
    runpy: Any = importlib.import_module("runpy")
    find = runpy._get_module_details

    def find_and_arm(wanted: str, error: type[Exception] = ImportError) -> tuple[str, Any, CodeType]:
        runpy._get_module_details = find
        found, spec, code = find(wanted, error)
        spec.loader = getattr(spec.loader, "_loader", spec.loader)
        return found, spec, arm(code)

    runpy._get_module_details = disguise(find_and_arm)
    return runpy


def _name_file(namespace: dict[str, Any], path: str) -> None:
    namespace["__file__"] = path
    if "__cached__" in globals():  # not every release sets it
        namespace["__cached__"] = None


def _read_script(request: Request, namespace: dict[str, Any]) -> CodeType:
    path = _path_of(request)
    is_compiled = path.endswith(".pyc")
    kind = importlib.machinery.SourcelessFileLoader if is_compiled else importlib.machinery.SourceFileLoader
    loader = kind("__main__", path)
    try:
        code: Any = loader.get_code("__main__") if is_compiled else loader.get_data(path)
    except (OSError, ImportError) as error:
        raise Mistake(f"cannot open {sys.argv[0]}: {getattr(error, 'strerror', error)}") from None
    _name_file(namespace, path)
    namespace["__loader__"] = loader
    if not is_compiled and "-x" in request.python_flags:
        code = b"\n" + code.partition(b"\n")[2]
    return code if is_compiled else compile(code, path, "exec", dont_inherit=True)


def _read(request: Request, namespace: dict[str, Any]) -> CodeType:
    if request.form == CODE:
        from pijit.cpython import launching

        request.typed = launching.compile_command(request.program[0]), request.program[0]
    elif request.form == INPUT:
        _name_file(namespace, request.title)
        source = b"".join(iter(lambda: os.read(0, 1 << 16), b"")) if sys.stdin else b""
        request.typed = compile(source, request.title, "exec", dont_inherit=True), source
    return request.typed[0] if request.typed else _read_script(request, namespace)


def _without_launcher(trace: TracebackType | None) -> TracebackType | None:
    entries = []
    while trace is not None:
        entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        if not entry.tb_frame.f_code.co_filename.startswith(_LAUNCHER):
            entry.tb_next, trace = trace, entry
    return trace


def _show(error: BaseException) -> None:
    trace = _without_launcher(error.__traceback__)
    sys.excepthook(type(error), error.with_traceback(trace), trace)


def _have_python_show(error: BaseException) -> None:
    """Have Python print the exception without pijit's frames.

    It goes on to Python, which knows how to end the process.
    """
    trace, show = _without_launcher(error.__traceback__), sys.excepthook

    def excepthook(kind: Any, error: BaseException, whole: Any) -> None:
        sys.excepthook, sys.last_traceback = show, trace
        show(kind, error.with_traceback(trace), trace)

    sys.excepthook = excepthook


def _new_main() -> dict[str, Any]:
    main = ModuleType("__main__")
    vars(main).update({"__annotations__": {}} if MAIN_HAS_ANNOTATIONS else {})
    vars(main).update(__builtins__=builtins, __loader__=importlib.machinery.BuiltinImporter)
    _kept.append(sys.modules["__main__"])
    sys.modules["__main__"] = main
    return vars(main)


def run(request: Request, include: list[str], exclude: list[str], options: Options) -> int:
    target, *arguments = request.program
    sys.argv = [request.form if request.form in (MODULE, CODE) else target, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = _first_on_path(request)
    elif is_archive(request):
        sys.path.insert(0, _first_on_path(request))
    hook = select(request, include, exclude, options)
    if request.prepare:
        from pijit.cli import preparing

        preparing.begin(request, options)
    namespace, is_module = _new_main(), request.form == MODULE
    uses_runpy = is_module or is_archive(request)
    try:
        if uses_runpy:
            intercept_runpy(arming_with(hook))._run_module_as_main(target if is_module else "__main__", is_module)
        elif request.form == INPUT and (sys.flags.interactive or os.isatty(0)):
            from pijit.cli import prompt

            prompt.run(hook, _show)
        else:
            exec(arming_with(hook)(_read(request, namespace)), namespace)
    except BaseException as error:
        request.was_interrupted = type(error) is KeyboardInterrupt and not sys.flags.inspect
        if not isinstance(error, Mistake) and (sys.flags.inspect or not isinstance(error, SystemExit)):
            _have_python_show(error)
        raise
    finally:
        if sys.flags.inspect:
            from pijit.cli import prompt

            prompt.follow_program(hook, None if uses_runpy else namespace)
    return 0
