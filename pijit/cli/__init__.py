"""The command line. What only some runs need is imported when they do."""

import enum  # noqa: F401  (arming needs it, by when a file of the program's could hide it)
import os
import sys
import warnings

from pijit import options
from pijit.cli import program
from pijit.cli.parsing import parse
from pijit.cli.request import FILE, Mistake, Request, say
from pijit.cpython import release
from pijit.frontends import project

_NO_LLVM = "for native speed, add the extra [native]: `pip install llvmlite` (`--jit-level O0` silences this)"


def settle(request: Request) -> tuple[project.Project, options.Options]:
    """Read every source of options. The flags go to `configure`, so that they reach `pijit.compile` too."""
    script = request.program[0] if request.form == FILE and not request.is_installed else "."
    with warnings.catch_warnings(record=True, action="always") as doubts:
        try:
            found = project.load(script if os.path.isdir(script) else os.path.dirname(script), ".")
            options.configure(request.options | ({"background": False} if request.prepare else {}))
            resolved = options.resolve({})
        except ValueError as error:
            raise Mistake(error) from None
    for doubt in doubts:
        say(str(doubt.message).removeprefix("pijit "))
    return found, resolved


def _find_file(request: Request) -> None:
    """A folder that cannot be run, such as `celery/`, does not hide the command of its name."""
    name = request.program[0]
    if not os.path.exists(name) or (os.path.isdir(name) and not os.path.exists(os.path.join(name, "__main__.py"))):
        from pijit.cli import installed

        installed.look_up(request)


def _obey(request: Request) -> int:
    if request.form == FILE:
        _find_file(request)
    found, resolved = settle(request)
    if request.command:
        from pijit.cli import commands

        return commands.run(request.command, found, resolved)
    if request.prepare:
        from pijit.cli import preparing

        if request.compare:
            raise Mistake("give --prepare first, and --compare in a later run")
        preparing.check(resolved)
    if resolved.jit_level != "O0" and not resolved.disable and not release.is_importable("llvmlite"):
        say(_NO_LLVM)
        request.flags += ["--jit-level", "O0"]
    if request.compare:
        from pijit.cli.compare import compare

        return compare(request)
    if request.report:
        from pijit.cli.reporting import report_at_exit

        report_at_exit(request, request.report)
    if (include := [*found.include, *request.include]) and not resolved.disable:
        from pijit.cli import unmatched

        unmatched.warn_at_exit(request, include)
    if request.is_installed and not resolved.disable:
        from pijit.cli import installed

        installed.pass_on(request)
    return program.run(request, include, [*found.exclude, *request.exclude], resolved)


def main(has_python_flags: bool = False) -> int:
    """`has_python_flags` says that the interpreter has been started with those that the command line names."""
    try:
        request = parse(sys.argv[1:])
        # Under PYTHONINSPECT, Python would show the `SystemExit` with which the script `pijit` ends.
        needs_python = request.python_flags or (sys.flags.inspect and not sys.flags.interactive)
        if needs_python and not (has_python_flags or request.compare):
            from pijit.cli.relaunch import relaunch

            relaunch(request.python_flags)
        return _obey(request)
    except Mistake as mistake:
        say(mistake)
        return 2
