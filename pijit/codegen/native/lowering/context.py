"""What the running region keeps in memory. Only one runs at a time; one that calls out puts its part aside."""

from pijit.codegen.native.primitives import memory_of, set_word, word, words
from pijit.limits import Limit

ACTIVE, BREAKER, THRESHOLD, ALLOCATION_LIMIT, YOUNG, TICKET, DOOMED, ERROR, WORK = range(0, 72, 8)
EXIT, CULPRIT, DESCRIPTOR, STACK, STACK_TOP, STACK_END, WORK_LEFT, STACK_FLOOR, SHELVED, NO_PAYLOAD = range(72, 152, 8)
RUNS, KNOWN_HASH = 176, 184  # NO_PAYLOAD takes three words
NEXT_VERSION, FIRST_UNSEEN_VERSION = 208, 216  # of dicts
THREAD, FRAME, TABLE, CALL_FLOOR, KEPT, FREE_BLOCK = range(224, 272, 8)  # for calls out
ARGUMENTS = 320
VALUES = ARGUMENTS + 8 * Limit.ARGUMENTS.most
MOST_VALUES = Limit.EXIT.most

CONTEXT = words("context", [0] * (VALUES // 8 + 3 * MOST_VALUES))
CONTEXT[ALLOCATION_LIMIT >> 3] = 1 << 62  # it lasts from run to run, and the first lowers it
CONTEXT[NEXT_VERSION >> 3] = 1 << 62  # CPython's own counter is out of reach, and never gets this far
POLL_NOW = words("poll", [0x80])  # stands in for the interpreter's flag once others have run; it has no signal's bit


def place(offset: int) -> int:
    return memory_of(CONTEXT) + offset


def get(offset: int) -> int:
    return word(place(offset), "state")


def put(offset: int, value: int) -> None:
    set_word(place(offset), value, "state")


def note_others_have_run() -> None:
    """Count every dict's version as seen, since others may have read it, or have begun to watch the dict."""
    put(FIRST_UNSEEN_VERSION, get(NEXT_VERSION))


def add_work(amount: int) -> None:
    put(WORK, get(WORK) + amount)
