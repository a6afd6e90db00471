"""The command line. What only some runs need is imported when they do."""

import enum  # noqa: F401  (arming needs it, by when a file of the program's could hide it)
import importlib.util
import os
import sys
import warnings

from pijit import options
from pijit.cli import program
from pijit.cli.parsing import parse
from pijit.cli.request import Mistake, Request, say
from pijit.frontends import project

_NO_LLVM = "for native speed, add the extra [native]: `pip install llvmlite` (`--jit-level O0` silences this)"


def _settle(request: Request) -> tuple[project.Project, options.Options]:
    """Read every source of options. The flags go to `configure`, so that they reach `pijit.compile` too."""
    script = request.program[0] if request.program and not request.is_module else "."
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


def _obey(request: Request) -> int:
    found, resolved = _settle(request)
    if request.command:
        from pijit.cli import commands

        return commands.run(request.command, found, resolved)
    if not request.is_module and not os.path.exists(request.program[0]):
        raise Mistake(f"cannot open {request.program[0]}: No such file or directory")
    if request.prepare:
        from pijit.cli import preparing

        if request.compare:
            raise Mistake("give --prepare first, and --compare in a later run")
        preparing.check(resolved)
    if resolved.jit_level != "O0" and not resolved.disable and importlib.util.find_spec("llvmlite") is None:
        say(_NO_LLVM)
        request.flags += ["--jit-level", "O0"]
    if request.compare:
        from pijit.cli.compare import compare

        return compare(request)
    if request.report:
        from pijit.cli.reporting import report_at_exit

        report_at_exit(request.report, request.program[0])
    return program.run(request, [*found.include, *request.include], [*found.exclude, *request.exclude], resolved)


def main() -> int:
    try:
        return _obey(parse(sys.argv[1:]))
    except Mistake as mistake:
        say(mistake)
        return 2
