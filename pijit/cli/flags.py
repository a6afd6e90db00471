"""The flags, and where they end and the program begins."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from pijit import options
from pijit.cli.request import COMMANDS, SUMMARY, Mistake
from pijit.report import FORMATS

_USAGE = """pijit [flags] script.py [argument ...]
       pijit [flags] -m module [argument ...]
       pijit [flags] cache [clear] | env"""
_DESCRIPTION = "Run a Python program as `python` does, with its own modules compiled.\n\ncommands:\n" + "\n".join(
    f"  {command:22}{meaning}" for command, meaning in COMMANDS.items()
)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _reader(kind: options.Domain) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            return kind.convert((kind.from_text or str)(text))
        except (TypeError, ValueError):
            raise argparse.ArgumentTypeError(f"takes {kind.takes}, not {text!r}") from None

    return read


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__("pijit", formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise Mistake(message)

    def add_option_flags(self) -> None:
        for title, declared in options.GROUPS.items():
            group = self.add_argument_group(title.lower())
            for name, option in declared.items():
                if option.type.from_text is options.FLAG.from_text:
                    form: Any = {"action": argparse.BooleanOptionalAction}
                elif option.type.from_text:
                    form = {"type": _reader(option.type), "metavar": "VALUE"}
                else:
                    continue
                meaning = option.meaning.replace("`", "").replace("%", "%%")
                group.add_argument(_flag(name), default=argparse.SUPPRESS, help=meaning, **form)

    def parse_flags(self, words: list[str], request: Any) -> list[str]:
        """Put the flags into `request`, the options among them as `.options`. Returns the words that are no flags."""
        _, others = self.parse_known_args(words, request)
        if unknown := [word.partition("=")[0] for word in others if word.startswith("-")]:
            raise Mistake(self._describe_unknown(unknown[0]))
        request.options = {name: value for name, value in vars(request).items() if name in options.OPTIONS}
        return others

    def _describe_unknown(self, flag: str) -> str:
        import difflib

        if flag in map(_flag, options.OPTIONS):
            return f"{flag} takes Python objects, so set it with pijit.configure"
        if not flag.startswith("--"):
            return f"there is no flag {flag}; give a script or -m, and Python's own flags as in `python -u -m pijit`"
        nearest = difflib.get_close_matches(flag, self._option_string_actions, n=1)
        return f"there is no flag {flag}; " + (f"did you mean {nearest[0]}?" if nearest else "see pijit --help")

    def count_flags(self, words: list[str]) -> int:
        """How many of the words are ours. All that follow are the program's, whatever they look like."""
        valued = {flag for flag, action in self._option_string_actions.items() if action.nargs is None}
        at = 0
        while at < len(words) and words[at].startswith("-") and not words[at].startswith("-m") and words[at] != "--":
            names_report = words[at] == "--report" and "".join(words[at + 1 : at + 2]).lower().endswith(FORMATS)
            at += 2 if words[at] in valued or names_report else 1
        return at


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def command_line_parser() -> Parser:
    parser = Parser(usage=_USAGE, description=_DESCRIPTION)
    modules: Any = {"action": "extend", "type": _names, "default": [], "metavar": "MODULES"}
    parser.add_argument("--version", action="store_true", help="show pijit's version")
    parser.add_argument(
        "--include", **modules, help="count these as the program's own: names or patterns, with commas between"
    )
    parser.add_argument("--exclude", **modules, help="leave these alone; the program itself is __main__")
    parser.add_argument(
        "--prepare", action="store_true", help="run with no budget, and store all that pays for later runs"
    )
    outputs = parser.add_mutually_exclusive_group()
    outputs.add_argument(
        "--report",
        nargs="?",
        const=SUMMARY,
        metavar="FILE",
        help=f"at exit, print a summary, or write the whole report to a file ({', '.join(FORMATS)})",
    )
    outputs.add_argument(
        "--compare", action="store_true", help="run plainly and compiled; show the times and any difference"
    )
    parser.add_option_flags()
    return parser
