"""What `python` does with `-c` and at its prompt, where that depends on the release."""

import importlib
import os
import sys
from types import CodeType

from pijit.cpython.layout import since
from pijit.platform.light_typing import Any

_SHOWS_COMMAND = since(v11=False, v13=True)  # in tracebacks
_DEDENTS_COMMAND = since(v11=False, v14=True)
_HAS_NEW_PROMPT = since(v11=False, v13=True)
_FILE = "<string>"


def _dedented(source: str) -> str:
    """As `textwrap.dedent` does, which a file of the program's may hide."""
    lines = [line if line.strip(" \t") else "" for line in source.split("\n")]
    columns = zip(*filter(None, lines))
    margin = next((at for at, column in enumerate(columns) if {*column} not in ({" "}, {"\t"})), 0)
    return "\n".join(line[margin:] for line in lines) if margin else source


def compile_command(text: str) -> CodeType:
    source = _dedented(text + "\n") if _DEDENTS_COMMAND else text + "\n"
    code = compile(source, _FILE, "exec", dont_inherit=True)
    if _SHOWS_COMMAND:
        linecache: Any = importlib.import_module("linecache")
        is_by_code = hasattr(linecache, "_getline_from_code")  # from 3.13.3 on
        linecache._register_code(code if is_by_code else _FILE, source, _FILE)
    return code


def _tries_new_prompt() -> bool:
    is_declined = not sys.flags.ignore_environment and os.environ.get("PYTHON_BASIC_REPL")
    return _HAS_NEW_PROMPT and os.isatty(0) and not is_declined


def new_console() -> Any:
    """Give the class that runs what is typed, if the prompt is the new one that is written in Python."""
    if _tries_new_prompt() and importlib.import_module("_pyrepl.main").CAN_USE_PYREPL:
        return importlib.import_module("_pyrepl.console").InteractiveColoredConsole
    return None


def interact() -> None:
    """Run Python's own prompt in `__main__`, until its input ends."""
    if _tries_new_prompt():
        importlib.import_module("_pyrepl.main").interactive_console(mainmodule=sys.modules["__main__"])
        return
    import ctypes

    from pijit.platform import c_library

    open_stream = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)(
        c_library.address_of(c_library.FDOPEN)
    )
    loop = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
    loop(("PyRun_InteractiveLoop", ctypes.pythonapi))(open_stream(0, b"r"), b"<stdin>")
