"""Statistics and explanations."""

import os

FORMATS = (".html", ".json", ".txt")
# Where a program's time goes.
SHARES = NATIVE, PLAIN, C, OWN, WAITING = "native", "plain", "C", "pijit", "waiting"

_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(9), *range(10, 32), *range(127, 160))}


def printable(text: str) -> str:
    """One line of a user's text, with nothing in it that a terminal would obey or an encoder refuse."""
    return text.translate(_ESCAPES).encode(errors="backslashreplace").decode()


def check_destination(path: str | os.PathLike[str]) -> str:
    """The absolute path of a report that is yet to be written."""
    whole = os.path.abspath(os.path.expanduser(path))
    if not whole.lower().endswith(FORMATS):
        raise ValueError(f"a report's name ends in one of {', '.join(FORMATS)}, unlike {os.fspath(path)!r}")
    if not os.path.isdir(os.path.dirname(whole)):
        raise ValueError(f"cannot write {os.fspath(path)}: its folder does not exist")
    return whole
