"""Splits the command line into pijit's flags, Python's flags, and a command or the program."""

from pijit.cli.request import CODE, COMMANDS, FILE, INPUT, MODULE, Mistake, Request
from pijit.platform.light_typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pijit.cli.flags import Parser

_SWITCHES, _VALUED = "bBdEiIOPqRsStuvVx", "WXcm"  # Python's, by their letters
_LONG = {"--check-hash-based-pycs": 2, "--help-env": 1, "--help-xoptions": 1}  # Python's, with the words of each


def _parser() -> "Parser":
    from pijit.cli.flags import command_line_parser  # argparse would be a fifth of the start-up

    return command_line_parser()


def _take_letters(words: list[str], request: Request) -> bool:
    """Take a word such as `-uOWerror` off the list, with its value. True if that has named the program."""
    letters = words.pop(0)[1:]
    while letters:
        letter, letters = letters[0], letters[1:]
        if letter in _VALUED:
            if not (letters or words):
                raise Mistake(f"-{letter} needs a value; see pijit --help")
            value, letters = letters or words.pop(0), ""
            if f"-{letter}" in (CODE, MODULE):
                request.form, request.program = f"-{letter}", [value, *words]
                return True
            request.python_flags += [f"-{letter}{value}"] if value else [f"-{letter}", ""]
        elif letter in _SWITCHES:
            request.python_flags.append(f"-{letter}")
        elif letter in "h?":
            request.flags.append("--help")
        else:
            raise Mistake(f"there is no flag -{letter}; see pijit --help")
    return False


def split(given: list[str]) -> Request:
    """Sort the words. All that follow the program's name are the program's, whatever they look like."""
    request, words, parser = Request(), list(given), None
    while words and words[0].startswith("-") and words[0] not in (FILE, INPUT):
        if words[0] in _LONG:
            request.python_flags += words[: _LONG[words[0]]]
            del words[: _LONG[words[0]]]
        elif words[0].startswith("--"):
            parser = parser or _parser()
            count = parser.count_words(words[0], "".join(words[1:2]))
            request.flags += words[:count]
            del words[:count]
        elif _take_letters(words, request):
            return request
    if words and words[0] in COMMANDS:
        request.command, request.flags = words[0], request.flags + words
    elif words := words[words[:1] == [FILE] :]:
        request.form, request.program = INPUT if words[0] == INPUT else FILE, words
    return request


def parse(words: list[str]) -> Request:
    request = split(words)
    if request.flags:
        request.command = " ".join(_parser().parse_flags(request.flags, request))
    if request.command and request.command not in COMMANDS:
        raise Mistake(f"there is no command {request.command!r}, only {', '.join(map(repr, COMMANDS))}")
    if request.version:
        request.command = "version"
    return request
