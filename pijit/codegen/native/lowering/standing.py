"""Makes real frames stand for the length of a call out, and takes them down again.

The region's own frame gets its variables back, and the inlined calls get frames in a block. The frames of a unit that
has called another stand from that one's first call out until it returns.
"""

from pijit.codegen.native import frame_plans as plans
from pijit.codegen.native import offsets
from pijit.codegen.native.frame_plans import Source
from pijit.codegen.native.language import seldom, shared, specialised
from pijit.codegen.native.lowering import boundary, context, spare_boxes
from pijit.codegen.native.lowering.references import (
    count_of,
    decref_harmless,
    decref_shared,
    doom,
    free,
    incref,
    is_mortal,
    is_number_or_string,
    is_object,
    type_of,
)
from pijit.codegen.native.lowering.signatures import signature_of
from pijit.codegen.native.offsets import Header
from pijit.codegen.native.primitives import (
    address,
    c,
    is_known,
    likely,
    load,
    real_of,
    select,
    set_word,
    store,
    to_word,
    unlikely,
    word,
)
from pijit.cpython import frame_blocks as blocks
from pijit.cpython import layout
from pijit.cpython.frames import NULL
from pijit.runtime.tickets import OWN_VARIABLES

_USUAL_BLOCK_BYTES = 1024  # such blocks are kept for the next call out
_RECORD, _MIXED, _TABLE, _SLOT, _NOWHERE, _SAME, _NUMBER = map(int, Source)


def get(place: int) -> int:
    return word(place, "")


def put(place: int, value: int) -> None:
    set_word(place, value, "")


def current_frame_place() -> int:
    thread = context.get(offsets.THREAD)
    return (get(thread + layout.THREAD_C_FRAME) if layout.THREAD_C_FRAME else thread) + layout.CURRENT_FRAME


def change_recursion_room(calls: int) -> None:
    place = context.get(offsets.THREAD) + layout.THREAD_RECURSION
    store("i32", place, load("i32", place, "") + calls, "")


def _root_of(record: int) -> int:
    """The region's own frame, if this is its record."""
    return select(get(record + plans.CALLER), 0, context.get(offsets.FRAME))


def _new_block(size: int) -> int:
    block = context.get(offsets.FREE_BLOCK)
    if likely((block != 0) & (size <= _USUAL_BLOCK_BYTES)):
        context.put(offsets.FREE_BLOCK, get(block + blocks.NEXT_FREE))
        return block
    return allocate_block(select(size < _USUAL_BLOCK_BYTES, _USUAL_BLOCK_BYTES, size))


@seldom
def allocate_block(size: int) -> int:
    return boundary.insist(c.PyBytes_FromStringAndSize, 0, size)


def _give_back(block: int) -> None:
    if likely(get(block + layout.SIZE) == _USUAL_BLOCK_BYTES):
        put(block + blocks.NEXT_FREE, context.get(offsets.FREE_BLOCK))
        context.put(offsets.FREE_BLOCK, block)
    else:
        free(block)


def _rows_of(plan: int) -> int:
    return plan + plans.PLAN_ITEMS + 8 * get(plan + plans.ITEMS)


def _after_entry(entry: int) -> int:
    return entry + blocks.entry_size(0) + 8 * get(entry + blocks.VARIABLES)


def _after_row(entry: int, row: int) -> int:
    return entry + blocks.entry_size(0) + 8 * get(row + plans.VARIABLES)


def _fill_frame(entry: int, row: int, table: int, record: int, depth: int) -> int:
    """Make a real frame for an inlined call. It borrows its code, function and namespaces from the region."""
    frame, code, variables = entry + blocks.FRAME, get(table + get(row + plans.CODE)), get(row + plans.VARIABLES)
    put(entry + blocks.DEPTH, depth + get(row + plans.DEPTH))
    put(entry + blocks.VARIABLES, variables)
    put(frame + layout.FRAME_CODE, code | layout.BORROWED_TAG)
    put(frame + layout.FRAME_FUNCTION, get(table + get(row + plans.FUNCTION)) | layout.BORROWED_TAG)
    put(frame + layout.FRAME_GLOBALS, get(table + get(row + plans.GLOBALS)))
    put(frame + layout.FRAME_BUILTINS, get(table + get(row + plans.BUILTINS)))
    put(frame + layout.FRAME_NAMES, 0)
    holder = get(record + get(row + plans.OBJECT)) if unlikely(get(row + plans.OBJECT)) else 0
    put(entry + blocks.HELD_OBJECT, holder)
    put(frame + layout.FRAME_OBJECT, holder)
    if unlikely(holder):
        put(incref(holder) + layout.FRAME_OBJECT_FRAME, frame)
    put(frame + layout.FRAME_INSTRUCTION, code + layout.CODE_INSTRUCTIONS + get(row + plans.INSTRUCTION))
    if layout.TAGGED_SLOTS:
        put(frame + layout.FRAME_TOP, frame + layout.FRAME_SLOTS + 8 * variables)
        put(frame + layout.FRAME_TOP + 8, 0)  # the thread owns it
    else:
        put(frame + layout.FRAME_TOP, variables)  # the upper half says the same
    return frame


def _push_frames(record: int, plan: int, table: int, depth: int) -> int:
    left = get(plan + plans.FRAMES)
    if not left:
        return plans.NO_BLOCK
    block, current = _new_block(get(plan + plans.BLOCK_BYTES)), current_frame_place()
    change_recursion_room(-left)
    put(block + blocks.ENTRY_COUNT, left)
    entry, row, previous = block + blocks.FIRST_ENTRY, _rows_of(plan), get(current)
    while left:
        frame = _fill_frame(entry, row, table, record, depth)
        put(frame + layout.FRAME_PREVIOUS, previous)
        entry, row, left, previous = _after_row(entry, row), row + plans.ROW_BYTES, left - 1, frame
    put(current, previous)
    return block


def _variable_of(item: int, root: int, block: int) -> int:
    """Meaningless for an item that is no variable."""
    return select(item & plans.IS_IN_ROOT, root, block) + (item >> plans.SLOT_SHIFT & plans.SLOT_MASK)


def _slot_of(item: int, root: int, block: int) -> int:
    """0 for an item that is no variable."""
    return select(item >> plans.SLOT_SHIFT & plans.SLOT_MASK, _variable_of(item, root, block), 0)


def _has_left(item: int) -> bool:
    return item & plans.HAS_LEFT != 0


def read_slot(slot: int) -> int:
    return get(slot) & ~layout.BORROWED_TAG


def as_slot(value: int) -> int:
    if not layout.TAGGED_SLOTS:
        return value
    return value | to_word(not value or not is_mortal(count_of(value)))


def _boxed(tag: int, place: int) -> int:
    value = spare_boxes.boxed(tag, get(place + 8), real_of(get(place + 16)))
    if unlikely(not value):  # the callee will find out about the memory for itself
        c.PyErr_Clear()
    return value


def _is_box(item: int) -> bool:
    """Whether the item may be a number that has been boxed only for this call."""
    return (item & plans.SOURCE_MASK >= _SAME) | (item & plans.SOURCE_MASK == _MIXED)


def _is_first_box(item: int) -> bool:
    return _is_box(item) & (item & plans.SOURCE_MASK != _SAME)


def _owned_item(item: int, record: int, place: int, slot: int, table: int) -> int:
    source = item & plans.SOURCE_MASK
    if source >= _NUMBER:
        return _boxed(source - _NUMBER, place)
    if source == _NOWHERE:
        return 0
    if (source == _TABLE) | (source == _SAME):
        place = select(source == _TABLE, table, record) + (item >> plans.TABLE_SHIFT)
    value = read_slot(slot) if source == _SLOT else get(place)
    if source == _TABLE:
        return incref(value)
    if source == _MIXED and value and not is_object(value):
        return _boxed(value, place)
    return incref(value) if likely(value) else 0


def _swap_handled(error: int) -> int:
    place = get(context.get(offsets.THREAD) + layout.THREAD_HANDLED)
    before = get(place)
    put(place, error)
    return before


def _simple_items_end(plan: int) -> int:
    """Give the end of the items for the two loops below, which have no branch to mispredict. A routine needs none."""
    return plan + plans.PLAN_ITEMS + (0 if is_known(plan) else 8 * get(plan + plans.SIMPLE_ITEMS))


def _stand_simple_items(at: int, end: int, place: int, table: int, root: int, block: int) -> int:
    """Give the place of the next item. A marker is counted in the place of an unbound variable."""
    while at != end:
        item = get(at)
        source = item & plans.SOURCE_MASK
        slot = _variable_of(item, root, block)
        origin = select(source == _TABLE, table + (item >> plans.TABLE_SHIFT), select(source == _SLOT, slot, place))
        value = select(source == _NOWHERE, 0, read_slot(origin))
        counted = incref(select(value, value, address(NULL)))
        tag = to_word((value == 0) | (not is_mortal(count_of(counted)))) if layout.TAGGED_SLOTS else 0
        put(select(_has_left(item), slot, place), value | tag)
        put(place, value)
        put(place + 8, get(counted + layout.TYPE))
        at, place = at + 8, place + plans.ITEM_BYTES
    return place


def _release_simple_items(at: int, end: int, place: int, root: int, block: int) -> int:
    changes = 0
    while at != end:
        item, value = get(at), get(place)
        slot = _variable_of(item, root, block)
        counted = select(value, value, address(NULL))
        changes |= get(counted + layout.TYPE) ^ get(place + 8)
        put(select(_has_left(item), slot, place + 8), layout.NULL_SLOT)
        release_item(counted, False)
        at, place = at + 8, place + plans.ITEM_BYTES
    if unlikely(changes):
        leave_soon()
    return place


@specialised
def stand_frames(record: int, plan: int) -> None:
    """Make the frames of a record and its callers real.

    Each item gets a reference, which is its variable's if it has left its frame.
    """
    caller, table = get(record + plans.CALLER), context.get(offsets.TABLE)
    if caller and not get(caller + plans.BLOCK):
        stand_frames(caller, get(caller + plans.PLAN))
    depth = get(caller + plans.FIRST_DEPTH) + get(get(caller + plans.PLAN) + plans.DEPTHS) if caller else 0
    put(record + plans.FIRST_DEPTH, depth)
    put(record + plans.EPOCH, get(table + Header.EPOCH))
    root, block = _root_of(record), _push_frames(record, plan, table, depth)
    put(record + plans.BLOCK, block)
    if root:
        host = read_slot(root + layout.FRAME_CODE)
        end = host + layout.CODE_INSTRUCTIONS + 2 * get(host + layout.SIZE)
        put(record + plans.POSITION, get(root + layout.FRAME_INSTRUCTION))
        put(root + layout.FRAME_INSTRUCTION, end - get(plan + plans.PAD))
    at, last, place = _simple_items_end(plan), _rows_of(plan), record + plans.RECORD_ITEMS
    if not is_known(plan):
        place = _stand_simple_items(plan + plans.PLAN_ITEMS, at, place, table, root, block)
    while at != last:
        item = get(at)
        slot = _slot_of(item, root, block)
        value = _owned_item(item, record, place, slot, table)
        put(place, value)
        if item & plans.IS_WATCHED and value:
            put(place + 8, signature_of(value))
        if _has_left(item):
            put(slot, as_slot(value))
            if _is_first_box(item) and likely(value):
                incref(value)  # or else a value that a callee stores there might come to have its address
        at, place = at + 8, place + plans.ITEM_BYTES
    if unlikely(get(plan + plans.HANDLED)):
        put(record + plans.HANDLED_BEFORE, _swap_handled(incref(get(record + get(plan + plans.HANDLED)))))


@shared
def has_other_variables(record: int, in_root: int) -> int:
    """Whether somebody has written through `f_locals`: to the region's own frame, or to those of the block."""
    plan = get(record + plans.PLAN)
    at, last, place = plan + plans.PLAN_ITEMS, _rows_of(plan), record + plans.RECORD_ITEMS
    while at != last:
        slot = _slot_of(get(at), _root_of(record), get(record + plans.BLOCK))
        if slot and get(at) & plans.IS_IN_ROOT == in_root and read_slot(slot) != get(place):
            return 1
        at, place = at + 8, place + plans.ITEM_BYTES
    return 0


def _is_wanted(entry: int) -> bool:
    """Whether anything would be lost with the frame, other than its variables."""
    frame = entry + blocks.FRAME
    holder = get(frame + layout.FRAME_OBJECT)
    if get(frame + layout.FRAME_NAMES):
        return True
    return holder != 0 and (
        (count_of(holder) != 1 and holder != get(entry + blocks.HELD_OBJECT))
        or get(holder + layout.FRAME_OBJECT_TRACE) != 0
        or (layout.FRAME_OBJECT_EXTRA_LOCALS != 0 and get(holder + layout.FRAME_OBJECT_EXTRA_LOCALS) != 0)
    )


@shared
def copy_to_object(frame: int) -> int:
    """Have the frame's object refer to a copy in its own memory, which has no variables and no caller."""
    holder, size = (
        get(frame + layout.FRAME_OBJECT),
        layout.FRAME_SLOTS + 8 * get(frame - blocks.FRAME + blocks.VARIABLES),
    )
    copy = holder + layout.FRAME_OBJECT_DATA
    for part in range(0, layout.FRAME_SLOTS, 8):
        put(copy + part, get(frame + part))
    put(copy + layout.FRAME_OBJECT, 0)
    put(copy + layout.FRAME_PREVIOUS, 0)
    if layout.TAGGED_SLOTS:
        put(copy + layout.FRAME_TOP, copy + size)
    while size != layout.FRAME_SLOTS:
        size -= 8
        put(copy + size, layout.NULL_SLOT)
    put(holder + layout.FRAME_OBJECT_FRAME, copy)
    return copy


@shared
def must_keep_block(record: int) -> int:
    """Say whether somebody has done more than look at the block's frames. If not, free or park their objects."""
    block = get(record + plans.BLOCK)
    entry, left = block + blocks.FIRST_ENTRY, get(block + blocks.ENTRY_COUNT)
    while left and not _is_wanted(entry):
        entry, left = _after_entry(entry), left - 1
    if left or has_other_variables(record, 0):
        return 1
    entry, left = block + blocks.FIRST_ENTRY, get(block + blocks.ENTRY_COUNT)
    while left:
        holder = get(entry + blocks.FRAME + layout.FRAME_OBJECT)
        if holder and count_of(holder) != 1:
            copy_to_object(entry + blocks.FRAME)
        if holder:
            decref_harmless(holder)
        entry, left = _after_entry(entry), left - 1
    return 0


def _pop_frames(record: int, plan: int, block: int) -> bool:
    """Pop the frames of a block, and say whether the block has to be kept."""
    entry, row, left, seen = block + blocks.FIRST_ENTRY, _rows_of(plan), get(plan + plans.FRAMES), 0
    change_recursion_room(left)
    put(current_frame_place(), get(entry + blocks.FRAME + layout.FRAME_PREVIOUS))
    put(entry + blocks.FRAME + layout.FRAME_PREVIOUS, 0)
    while left:
        seen |= get(entry + blocks.FRAME + layout.FRAME_OBJECT) | get(entry + blocks.FRAME + layout.FRAME_NAMES)
        seen |= to_word(get(entry + blocks.DEPTH) == blocks.ENDED)  # its object has gone, but may have been written to
        entry, row, left = _after_row(entry, row), row + plans.ROW_BYTES, left - 1
    return unlikely(seen != 0) and must_keep_block(record) != 0


@seldom
def leave_soon() -> None:
    """Have the region exit at its next checkpoint."""
    doom(incref(address(None)))


@seldom
def hand_to_landing(kept: int) -> None:
    """Add to what the ticket says is kept."""
    if not context.get(offsets.KEPT):
        context.put(offsets.KEPT, boundary.insist(c.PyList_New, 0))
    if context.get(offsets.KEPT) and c.PyList_Append(context.get(offsets.KEPT), kept) == 0:
        decref_harmless(kept)
    leave_soon()


def release_item(value: int, is_box: bool) -> None:
    if unlikely(count_of(value) == 1):
        release_last(value, is_box)
    else:
        decref_shared(value)


@shared
def release_last(value: int, is_box: int) -> None:
    if is_box or is_number_or_string(type_of(value)):
        free(value)
    else:
        doom(value)


def _release_standing_item(item: int, value: int, place: int, slot: int, is_kept: bool) -> None:
    """If its frame `is_kept`, the variable's reference stays."""
    has_two = _has_left(item) & _is_first_box(item)
    if unlikely(is_kept):
        if has_two:
            release_item(value, True)
        return
    if has_two:
        decref_shared(value)
    if item & plans.IS_WATCHED and unlikely(signature_of(value) != get(place + 8)):
        leave_soon()
    if _has_left(item):
        put(slot, layout.NULL_SLOT)
    if not _is_box(item):
        release_item(value, False)
    elif count_of(value) != 1:
        decref_shared(value)
    elif unlikely(not spare_boxes.keep((item & plans.SOURCE_MASK) - _NUMBER, value)):
        release_last(value, True)


@specialised
def take_frames_down(record: int, plan: int) -> None:
    """Undo `stand_frames` after a call out.

    The region exits at its next checkpoint if a frame is kept, or if anything that it relies on has changed.
    """
    table = context.get(offsets.TABLE)
    root, block = _root_of(record), get(record + plans.BLOCK)
    if unlikely(get(plan + plans.HANDLED)):
        handled = _swap_handled(get(record + plans.HANDLED_BEFORE))
        if handled:
            release_item(handled, False)
    keeps_block = to_word(get(plan + plans.FRAMES) != 0 and _pop_frames(record, plan, block))
    keeps_root = to_word(root and get(root + layout.FRAME_OBJECT) and has_other_variables(record, plans.IS_IN_ROOT))
    if root:
        put(root + layout.FRAME_INSTRUCTION, get(record + plans.POSITION))
    at, last, place = plan + plans.PLAN_ITEMS, _rows_of(plan), record + plans.RECORD_ITEMS
    if not is_known(plan) and not unlikely(keeps_root | keeps_block):
        at, place = _simple_items_end(plan), _release_simple_items(at, _simple_items_end(plan), place, root, block)
    while at != last:
        item, value = get(at), get(place)
        if likely(value):
            is_kept = _has_left(item) & (select(item & plans.IS_IN_ROOT, keeps_root, keeps_block) != 0)
            _release_standing_item(item, value, place, _slot_of(item, root, block), is_kept)
        at, place = at + 8, place + plans.ITEM_BYTES
    put(record + plans.BLOCK, 0)
    if unlikely(keeps_root):
        hand_to_landing(incref(address(OWN_VARIABLES)))
    if unlikely(keeps_block):
        hand_to_landing(block)
    elif get(plan + plans.FRAMES):
        _give_back(block)
    is_current = get(table + Header.EPOCH) == get(record + plans.EPOCH)
    if unlikely(not (is_current and boundary.hold(get(table + get(plan + plans.ROWS))))):
        leave_soon()
