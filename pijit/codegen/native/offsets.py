"""Where machine code and Python find the words that they share."""

from pijit.limits import Limit

# The context: what the running region keeps in memory.
ACTIVE, BREAKER, THRESHOLD, ALLOCATION_LIMIT, YOUNG, TICKET, DOOMED, ERROR, WORK = range(0, 72, 8)
EXIT, CULPRIT, DESCRIPTOR, STACK, STACK_TOP, STACK_END, WORK_LEFT, STACK_FLOOR, SHELVED, NO_PAYLOAD = range(72, 152, 8)
RUNS, KNOWN_HASH = 176, 184  # NO_PAYLOAD takes three words
NEXT_VERSION, FIRST_UNSEEN_VERSION = 208, 216  # of dicts
THREAD, FRAME, TABLE, CALL_FLOOR, KEPT, FREE_BLOCK = range(224, 272, 8)  # for calls out
ARGUMENTS = 320
VALUES = ARGUMENTS + 8 * Limit.ARGUMENTS.most
MOST_VALUES = Limit.EXIT.most

ROWS_AT_ONCE = 4  # of a guard's rows; their number is a multiple of that, and a zero follows


class Header:
    """The first words of a region's table."""

    GATE, REGION, LAND, NEXT, ROWS, SCOPE, WORK, RUNS, ALL_RUNS, WORK_LIMIT = range(0, 80, 8)
    CALLS_OUT, EPOCH = 80, 88  # the latter counts the times that the table has been filled
    PASSES_LEFT = 96  # of its gate, until it asks to be judged
    WORDS = 13
