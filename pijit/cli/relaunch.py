"""Starts Python again in the same process, since most of its flags can be given only as it starts."""

import importlib.machinery
import os
import sys

from pijit.cli.parsing import split
from pijit.platform import children
from pijit.platform.light_typing import Any

_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_HIDING = frozenset(("-E", "-I", "-s", "-S"))  # these take folders off `sys.path`
_LIBRARIES = frozenset("llvmlite bytecode rich markdown_it mdurl pygments jinja2 markupsafe".split())
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")
_START = """\
import sys; sys.path[: not sys.flags.safe_path] = [{root!r}]; from pijit.cli import main, relaunch; \
relaunch.arrive({path!r}); (status := main(True)) and sys.exit(status)"""


class _Libraries:
    """Finds what pijit itself needs, where the flags have taken that off the program's path."""

    def __init__(self, path: list[str]) -> None:
        self._path = path

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.machinery.PathFinder.find_spec(name, self._path) if name in _LIBRARIES else None


def _undo_coercion() -> None:
    """In the C locale, Python sets LC_CTYPE and turns on its UTF-8 mode. The next would find no cause for that."""
    is_asked_for = "utf8" in sys._xoptions or os.environ.get("PYTHONUTF8")
    if sys.flags.utf8_mode and not is_asked_for and os.environ.get("LC_CTYPE") in _COERCED_LOCALES:
        os.environ["LC_CTYPE"] = "C"


def relaunch(flags: list[str]) -> None:
    """This does not return. The flags add to those of `python -O -m pijit`."""
    flags = [*split(sys.orig_argv[1:]).python_flags, *flags]
    path = sys.path[not sys.flags.safe_path :] if _HIDING.intersection(flags) else []
    _undo_coercion()
    children.give_place_to([sys.executable, *flags, "-c", _START.format(root=_ROOT, path=path), *sys.argv[1:]])


def arrive(path: list[str]) -> None:
    if sys.flags.safe_path:  # else the program's folder will take its place
        del sys.path[0]
    if path:
        sys.meta_path.append(_Libraries(path))
