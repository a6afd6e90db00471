"""`PIJIT_AUTO=1`: the hook for a program that Python itself runs. `pijit.pth` calls `switch_on` as Python starts."""

import os
import sys
from types import FrameType

from pijit import options
from pijit.cli import program, settle
from pijit.cli.parsing import split
from pijit.cli.request import CODE, FILE, MODULE, Mistake, Request, say
from pijit.frontends.hook import Hook
from pijit.platform.light_typing import Any

_has_begun = False  # a virtual environment's `.pth` files are read twice


class _AfterSite:
    """`site` looks for `sitecustomize` once every folder is on the path, and llvmlite may be in a later one."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "sitecustomize":
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]  # the list is being walked
            try:
                _install()
            except (Mistake, OSError) as mistake:  # nobody may be there to start the program again
                say(f"{mistake}; the program runs plainly")


def switch_on() -> None:
    global _has_begun
    if _has_begun:
        return
    _has_begun, text = True, os.environ["PIJIT_AUTO"]
    is_on = options.FLAG.from_text and options.FLAG.from_text(text)
    if is_on is None:
        say(f"PIJIT_AUTO takes 1 or 0, not {text!r}; the program runs plainly")
    elif is_on:
        sys.meta_path.insert(0, _AfterSite())


def _request() -> Request:
    """A program that embeds Python has a command line of its own, or none."""
    request, is_python = Request(), bool(sys.orig_argv) and sys.argv != sys.orig_argv
    if is_python and sys.argv[0] in (MODULE, CODE):
        return split(sys.orig_argv[1:])
    if is_python and os.path.exists(sys.argv[0]):
        request.form, request.program = FILE, sys.argv
        request.is_installed = os.path.dirname(os.path.abspath(sys.argv[0])) == os.path.dirname(sys.executable)
    return request


def _arm_main_as_it_starts(hook: Hook) -> None:
    """Only a trace function sees that code before it runs. This one is gone by the first instruction."""
    namespace = vars(sys.modules["__main__"])

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        if frame.f_globals is namespace:
            sys.settrace(None)
            hook.arm_definitions(frame.f_code)

    if sys.gettrace() is None:
        sys.settrace(watch)


def _install() -> None:
    request = _request()
    found, resolved = settle(request)
    hook = program.select(request, list(found.include), list(found.exclude), resolved)
    if hook is not None and (request.form == MODULE or program.is_archive(request)):
        from pijit.cpython.host import hidden  # no launcher is there to clean a traceback

        program.intercept_runpy(program.arming_with(hook), hidden)
    elif hook is not None and request.form in (FILE, CODE):
        _arm_main_as_it_starts(hook)
