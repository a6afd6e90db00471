"""pijit's own flags, and its help."""

import argparse
import os
from collections.abc import Callable
from typing import Any, NoReturn

from pijit import options
from pijit.cli.request import COMMANDS, SUMMARY, Mistake
from pijit.report import FORMATS

_USAGE = """pijit [flags] [script.py | command | -m module | -c code | -] [arg ...]
       pijit [flags] cache [clear] | env"""
_DESCRIPTION = """\
Run a program as `python` does, with its hot code compiled. Python's own flags,
such as -u, -O, -i, -W and -X, work too. A command is one that is installed,
such as pytest. With no program, read standard input or show the prompt."""
_COMMANDS = "commands:\n" + "\n".join(f"  {command:22}{meaning}" for command, meaning in COMMANDS.items())
_DOCUMENTS = (".md", ".pdf", ".htm", ".csv", ".xml", ".svg", ".rst", ".log", ".yaml", ".yml", ".png")  # never programs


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
        nearest = difflib.get_close_matches(flag, self._option_string_actions, n=1)
        return f"there is no flag {flag}; " + (f"did you mean {nearest[0]}?" if nearest else "see pijit --help")

    def count_words(self, flag: str, following: str) -> int:
        """How many words the flag takes up, with its value."""
        if flag == "--report":
            return 1 + (following.lower().endswith(FORMATS + _DOCUMENTS) and not os.path.isdir(following))
        return 1 + (flag in self._option_string_actions and self._option_string_actions[flag].nargs is None)


class _Help(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, request: Any, values: Any, flag: str | None = None) -> None:
        (parser if flag == "--help-all" else command_line_parser(is_brief=True)).print_help()
        parser.exit()


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def command_line_parser(is_brief: bool = False) -> Parser:
    """A brief one has only the help that fits a screen."""
    parser = Parser(usage=_USAGE, description=_DESCRIPTION, epilog=_COMMANDS, add_help=False)
    modules: Any = {"action": "extend", "type": _names, "default": [], "metavar": "MODULES"}
    outputs = parser.add_mutually_exclusive_group()
    outputs.add_argument(
        "--report",
        nargs="?",
        const=SUMMARY,
        metavar="FILE",
        help=f"say what happened, or write it ({', '.join(FORMATS)})",
    )
    outputs.add_argument("--compare", action="store_true", help="run plainly and compiled; show times and differences")
    parser.add_argument("--prepare", action="store_true", help="compile all that pays, and store it for later runs")
    parser.add_argument("--include", **modules, help="count these as the program's own; a,b or a.*")
    parser.add_argument("--exclude", **modules, help="leave these alone; the program itself is __main__")
    parser.add_argument("--version", action="store_true", help="show pijit's version; -V shows Python's")
    parser.add_argument("-h", "--help", action=_Help, nargs=0, help="show this screen")
    parser.add_argument("--help-all", action=_Help, nargs=0, help="show every option too, such as --jit-level")
    if not is_brief:
        parser.add_option_flags()
    return parser
