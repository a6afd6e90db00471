"""What the user has asked of the command line."""

import sys
from types import CodeType

from pijit.platform.light_typing import Any

COMMANDS = {
    "cache": "list what is stored, by module",
    "cache clear": "remove it",
    "env": "print versions and settings, for a bug report",
}
SUMMARY = "-"  # in the place of a report's file
FILE, MODULE, CODE, INPUT = "--", "-m", "-c", "-"  # the forms of a program, each as `python` spells it


class Mistake(Exception):
    """A mistake of the user's, to be told in one line."""


def say(message: object) -> None:
    print(f"pijit: {message}", file=sys.stderr)


class Request:
    def __init__(self) -> None:
        self.command = ""
        self.form = INPUT
        self.program = [""]  # a file, a module or code, and its arguments; for standard input, `sys.argv`
        self.is_installed = False  # the file was named as a command, such as `pytest`
        self.flags: list[str] = []  # pijit's own, as they were written
        self.python_flags: list[str] = []  # one in each word, such as `-u` or `-Werror`, or a long one and its value
        self.options: dict[str, Any] = {}
        self.include: list[str] = []
        self.exclude: list[str] = []
        self.report: str | None = None
        self.compare = self.prepare = self.version = False
        self.typed: tuple[CodeType, str | bytes] | None = None  # a program that has no file, and its source
        self.was_interrupted = False  # the program has ended by an uncaught KeyboardInterrupt

    @property
    def title(self) -> str:
        return {CODE: "<string>", INPUT: "<stdin>"}.get(self.form, self.program[0])

    def for_python(self) -> list[str]:
        """The words with which `python` would run the same program."""
        program = [self.form, *self.program] if self.form != INPUT else self.program if self.program[0] else []
        return [*self.python_flags, *program]
