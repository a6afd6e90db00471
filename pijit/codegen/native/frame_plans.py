"""The formats by which generated code tells `lowering/standing.py` which frames a call out needs.

A *record* lies on the C stack, one for each running unit that may call out. A *frame plan* is constant data, one for
each place that does: it lists the frames, and as *items* their variables and the other objects that must stay alive.

    record:  a header; three words for each item, as for a mixed value; a spare word; the callee; its arguments
    plan:    a header; a word for each item; a row for each frame other than the region's own
"""

from enum import IntEnum, IntFlag

# The header of a record. CALLER is 0 in that of the region itself. BLOCK is 0 until its frames stand.
# CAUGHT is not 0 if the call's exception has been caught. HANDLED_BEFORE is what a running handler has put aside.
CALLER, PLAN, BLOCK, EPOCH, FIRST_DEPTH, POSITION, CAUGHT, HANDLED_BEFORE, RECORD_ITEMS = range(0, 72, 8)
ITEM_BYTES = 24
NO_BLOCK = 1  # the frames stand, and the region's own is the only one
CANNOT_STAND = 1  # in the place of a caller's record

# The header of a plan. ROWS and KEYWORDS are offsets into the table. PAD counts bytes from the end of the host.
DEPTHS, FRAMES, BLOCK_BYTES, ITEMS, ROWS, PAD, ARGUMENTS, KEYWORDS, MANNER, FIRST_RELEASED = range(0, 80, 8)
# HANDLED is the offset in the record of the exception that is being handled. The next four are those of a `Catch`.
ROUTINE, HANDLED, LEFT, TRACED, ORPHANS, CLASSES = range(80, 128, 8)
# So many of the first items are *simple*: objects of which the region knows no more than the class.
SIMPLE_ITEMS, PLAN_ITEMS = 128, 136

# The row of a frame. CODE, FUNCTION, GLOBALS and BUILTINS are offsets into the table, and OBJECT into the record.
DEPTH, VARIABLES, INSTRUCTION, CODE, FUNCTION, GLOBALS, BUILTINS, OBJECT, ROW_BYTES = range(0, 72, 8)


class Manner(IntFlag):
    STARRED = 1  # the arguments are a tuple, and a dict or None
    ONLY_RELEASES = 2
    HEEDS_SIGNALS = 4  # their handlers run after it, as after a `CALL`
    RELEASES_BACKWARDS = 8
    RAISES_AGAIN = 16
    RAISES = 32
    CATCHES = 64
    CATCHES_ONLY = 128  # the plan's classes, rather than all but those
    PASSES_ON = 256


class Source(IntEnum):
    """Where an item comes from. Past these stand the tags of machine numbers."""

    RECORD = 0  # an object, or null
    MIXED = 1
    TABLE = 2
    SLOT = 3  # it has never left the region's own frame
    NOWHERE = 4  # an unbound variable
    SAME = 5  # the box of an earlier item
    NUMBER = 6


# The word of an item: its source, these flags, the offset of its variable, and its offset in the table, or that of
# the earlier item in the record.
SOURCE_MASK, IS_WATCHED, IS_IN_ROOT = 0xFF, 1 << 8, 1 << 9
HAS_LEFT = 1 << 10  # it is a variable that the region has taken out of its frame
SLOT_SHIFT, SLOT_MASK, TABLE_SHIFT = 12, 0xFFFFFF, 36
