"""What the user has asked of the command line."""

import sys

from pijit.platform.light_typing import Any

COMMANDS = {
    "cache": "list what is stored, by module",
    "cache clear": "remove it",
    "env": "print versions and settings, for a bug report",
}
SUMMARY = "-"  # in the place of a report's file


class Mistake(Exception):
    """A mistake of the user's, to be told in one line."""


def say(message: object) -> None:
    print(f"pijit: {message}", file=sys.stderr)


class Request:
    def __init__(self) -> None:
        self.command = ""
        self.program: list[str] = []  # a script or module, and its arguments
        self.is_module = False
        self.flags: list[str] = []  # as they were written
        self.options: dict[str, Any] = {}
        self.include: list[str] = []
        self.exclude: list[str] = []
        self.report: str | None = None
        self.compare = self.prepare = self.version = False
