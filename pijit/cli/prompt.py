"""The interactive prompt. It is Python's own, with what is typed there armed."""

import contextlib
import importlib.machinery
import os
import sys
from collections.abc import Callable

from pijit.cpython import launching, release
from pijit.frontends.hook import Hook
from pijit.platform.light_typing import Any


class _Prompt(str):
    """The basic prompt runs code from C. But it calls `str` on `sys.ps1` first, which arms the last definitions."""

    hook: Hook
    definitions: frozenset[int] = frozenset()

    def __str__(self) -> str:
        namespace = vars(sys.modules["__main__"])
        definitions = frozenset([id(value) for value in list(namespace.values()) if callable(value)])
        if definitions != self.definitions:  # arming walks the whole heap
            self.definitions = definitions
            self.hook.arm_namespaces([namespace])
        return str.__str__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str.__str__(self),)


def _arm_what_is_typed(hook: Hook | None) -> None:
    if hook is None:
        return
    if console := launching.new_console():
        run_code = console.runcode
        console.runcode = lambda self, code: run_code(self, hook.arm_code(code))
    elif type(text := getattr(sys, "ps1", ">>> ")) is str:
        sys.ps1 = prompt = _Prompt(text)
        prompt.hook = hook


def follow_program(hook: Hook | None, script: dict[str, Any] | None) -> None:
    """Make ready for the prompt of `-i`, at which a script no longer has the name of its file."""
    for name in ("__file__", "__cached__") if script else ():
        script.pop(name, None)  # type: ignore[union-attr]
    _arm_what_is_typed(hook)


def _go_on_after(step: Callable[[], object], show: Callable[[BaseException], None]) -> None:
    try:
        step()
    except SystemExit:
        raise
    except BaseException as error:
        show(error)


def _run_startup_file() -> None:
    if sys.flags.ignore_environment or not (path := os.environ.get("PYTHONSTARTUP")):
        return
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        print("Could not open PYTHONSTARTUP", file=sys.stderr)
        raise error from None
    namespace = vars(sys.modules["__main__"])
    namespace.update(__file__=path, __loader__=importlib.machinery.SourceFileLoader("__main__", path))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), namespace)
    finally:
        namespace.pop("__file__", None)


def run(hook: Hook | None, show: Callable[[BaseException], None]) -> None:
    """Do what `python` does without a program. Under `-i` it goes on to the prompt by itself, once this returns."""
    if not (sys.flags.quiet or sys.flags.verbose):  # the latter has shown it already
        print(f"Python {release.BUILD} on {sys.platform}", file=sys.stderr)
        if not sys.flags.no_site:
            print('Type "help", "copyright", "credits" or "license" for more information.', file=sys.stderr)
    if os.isatty(0) and not sys.flags.isolated:
        with contextlib.suppress(ImportError):
            importlib.import_module("readline")
    if not (sys.flags.inspect and launching.new_console()):  # which would run it again
        _go_on_after(_run_startup_file, show)
    if not sys.flags.inspect:
        _arm_what_is_typed(hook)
        _go_on_after(getattr(sys, "__interactivehook__", lambda: None), show)
        launching.interact()
