"""Commands that are installed, such as `pytest`: finds the script, and has its workers compiled too."""

import os
import sys

from pijit import options
from pijit.cli.request import SUMMARY, Mistake, Request
from pijit.platform import commands
from pijit.report import FORMATS

_OWN_FOLDER = commands.own_folder()


def _path_of(name: str) -> str | None:
    """This Python's own commands come first, so that its environment need not be activated."""
    paths = (
        os.path.join(folder, file) for folder in (_OWN_FOLDER, *os.get_exec_path()) for file in commands.files(name)
    )
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def _python_of(path: str) -> str | None:
    """Give the interpreter that the script names. Installers put a long path on the second line, for a shell."""
    try:
        first, second, *_ = *commands.head_of(path).split("\n"), ""
    except OSError as error:
        raise Mistake(f"cannot open {path}: {error.strerror}") from None
    if second.startswith("'''exec' "):
        words = [second.removeprefix("'''exec' ").partition(' "$0"')[0].strip("\"'")]
    elif first.startswith('#!"'):
        words = [first.split('"')[1]]
    else:
        words = first[2:].split() if first.startswith("#!") else []
    return next((word for word in words if os.path.basename(word).startswith("python")), None)


def _is_ours(python: str) -> bool:
    """A name without a folder, as after `env`, leaves the choice to the user."""
    folder = os.path.dirname(python)
    return not os.path.isabs(python) or os.path.realpath(folder) == os.path.realpath(os.path.dirname(sys.executable))


def _describe_missing(request: Request) -> str:
    name = request.program[0]
    if os.sep in name or name.endswith((".py", ".pyc", ".pyw", ".pyz", ".zip")):
        return f"cannot open {name}: No such file or directory"
    if request.report == SUMMARY and request.flags[-1] == "--report":
        return f"{name} is no file or installed command, and a report's name ends in one of {', '.join(FORMATS)}"
    return f"{name} is no file or installed command"


def look_up(request: Request) -> None:
    """Put the command's script in the place of its name. A folder is left for Python to speak of."""
    name = request.program[0]
    path = None if os.sep in name else _path_of(name)
    python = path and _python_of(path)
    if path and python and _is_ours(python):
        request.program[0], request.is_installed = path, True
    elif os.path.isdir(name):
        return
    elif path is None:
        raise Mistake(_describe_missing(request))
    elif python:
        raise Mistake(f"{path} belongs to another Python, {python}; install pijit there, or {name} here")
    else:
        raise Mistake(f"{path} is not a Python script; PIJIT_AUTO=1 reaches any Python that it starts")


def pass_on(request: Request) -> None:
    """Such a command starts its workers in ways of its own, so they get pijit and its flags from the environment."""
    os.environ.setdefault("PIJIT_AUTO", "1")
    os.environ.update(options.as_variables(request.options))
    for variable, names in (("PIJIT_INCLUDE", request.include), ("PIJIT_EXCLUDE", request.exclude)):
        if names:
            os.environ[variable] = ",".join([*os.environ.get(variable, "").split(), *names])
