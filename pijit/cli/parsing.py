"""Splits the command line into flags, a command and the program."""

import sys

from pijit.cli.request import COMMANDS, Mistake, Request


def _take_flags(words: list[str], request: Request) -> list[str]:
    """Read the flags into the request, and return the words that are left for the program."""
    from pijit.cli.flags import command_line_parser

    parser = command_line_parser()
    count = parser.count_flags(words)
    rest = words[count:]
    is_command = bool(rest) and rest[0] in COMMANDS
    request.flags = words[:count]
    request.command = " ".join(parser.parse_flags(words if is_command else request.flags, request))
    if is_command and request.command not in COMMANDS:
        raise Mistake(f"there is no command {request.command!r}, only {', '.join(map(repr, COMMANDS))}")
    if request.version:
        request.command = "version"
    elif not rest:
        parser.print_usage(sys.stderr)
    return [] if request.command else rest


def parse(words: list[str]) -> Request:
    request = Request()
    starts_with_program = words and words[0] not in COMMANDS and (words[0][:1] != "-" or words[0][:2] == "-m")
    if not starts_with_program:  # else argparse is not loaded, which is a fifth of the start-up
        words = _take_flags(words, request)
    first, *rest = words or ["--"]
    request.is_module = first.startswith("-m")
    request.program = rest if first in ("-m", "--") else [first.removeprefix("-m"), *rest]
    if not request.command and not request.program:
        raise Mistake("give a script, or a module with -m; see pijit --help")
    return request
