"""What the running region keeps in memory. Only one runs at a time; one that calls out puts its part aside."""

from pijit.codegen.native import offsets
from pijit.codegen.native.primitives import memory_of, set_word, word
from pijit.codegen.native.symbols import CONTEXT


def place(offset: int) -> int:
    return memory_of(CONTEXT) + offset


def get(offset: int) -> int:
    return word(place(offset), "state")


def put(offset: int, value: int) -> None:
    set_word(place(offset), value, "state")


def note_others_have_run() -> None:
    """Count every dict's version as seen, since others may have read it, or have begun to watch the dict."""
    put(offsets.FIRST_UNSEEN_VERSION, get(offsets.NEXT_VERSION))


def add_work(amount: int) -> None:
    put(offsets.WORK, get(offsets.WORK) + amount)
