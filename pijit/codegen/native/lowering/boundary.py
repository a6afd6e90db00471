"""Entering and leaving a region."""

from typing import Any

from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.language import seldom, shared
from pijit.codegen.native.lowering import context, stacks
from pijit.codegen.native.lowering.calls import take_error
from pijit.codegen.native.lowering.references import (
    clear_shelves,
    count_of,
    decref_harmless,
    has_type,
    incref,
    is_mortal,
    is_object,
)
from pijit.codegen.native.lowering.values import box_tagged, is_code_of
from pijit.codegen.native.offsets import Header
from pijit.codegen.native.primitives import (
    address,
    ask,
    c,
    call_at,
    load,
    memory_of,
    real_of,
    require,
    select,
    set_word,
    stack_pointer,
    store,
    unlikely,
    word,
)
from pijit.cpython import layout, memory
from pijit.cpython.frames import MISS, NULL
from pijit.graph.kinds import INT_MAX
from pijit.graph.nodes import Expect, Paused, Slot
from pijit.runtime import reserve
from pijit.runtime.recipes import DEEPEST_CALLS, LAPPED, OTHER_ENTRY, PROVED, STALE
from pijit.runtime.trigger import LEAST_RECURSION_ROOM, TICKET_OFFSET

EXITED, RAISED = 4000, 4001  # a unit's answers, in the place of a tag; the second has the exception as its payload
BORROWED, OWNED, FIRST_TAG = range(3)  # how an exit's descriptor names each value

_MOST_ATTEMPTS = 1000  # at an allocation that an exit needs
_ALLOCATIONS = 150_000  # net new containers, after which the collector gets its turn


def is_watched(thread: int, frame: int) -> bool:
    hooks = word(thread + layout.THREAD_TRACER, "") | word(thread + layout.THREAD_PROFILER, "")
    if hooks | word(word(thread + layout.THREAD_INTERPRETER) + memory.INTERPRETER_EVAL_HOOK, ""):
        return True
    if load("i32", thread + layout.THREAD_ORIGIN_DEPTH, ""):
        return True
    if not layout.CODE_MONITORING:
        return False
    data = word((word(frame + layout.FRAME_CODE) & ~1) + layout.CODE_MONITORING, "")
    return data != 0 and word(data + layout.ACTIVE_MONITORS, "") & layout.MONITORING_TOOLS != 0


def _reserve_slot() -> int:
    return address(reserve.HELD) + layout.CELL_VALUE


@seldom
def refill_reserve() -> int:
    block = c.PyBytes_FromStringAndSize(0, reserve.BYTES)
    if block:
        decref_harmless(word(_reserve_slot(), ""))
        set_word(_reserve_slot(), block, "")
    c.PyErr_Clear()
    return block


@seldom
def spend_reserve() -> None:
    decref_harmless(word(_reserve_slot(), ""))
    set_word(_reserve_slot(), incref(address(None)), "")


def insist(make: Any, *args: Any) -> int:
    """An allocation without which the region's state would be lost."""
    made, attempts = 0, 0
    while not made and attempts != _MOST_ATTEMPTS:
        made = make(*args)
        attempts += 1
        if not made:
            c.PyErr_Clear()
            spend_reserve()
    return made


@seldom
def wake_collector() -> None:
    """Make a container, which starts a collection if one is due. The code between two runs may never make any."""
    container = c.PySet_New(0)
    if container:
        decref_harmless(container)
    c.PyErr_Clear()


def _give_up_context() -> None:
    """Let the collector and other regions run again. No allocation may follow: 3.11 collects in the midst of one."""
    store("i32", context.get(offsets.YOUNG) + layout.YOUNG_THRESHOLD, context.get(offsets.THRESHOLD), "")
    context.put(offsets.ACTIVE, 0)


@shared
def finish(table: int, result: int) -> int:
    """The gate's answer: the function's result, or `land` with a ticket left at the gate."""
    if context.get(offsets.SHELVED):
        clear_shelves()
    set_word(table + Header.WORK, word(table + Header.WORK, "") + context.get(offsets.WORK), "")
    if result or context.get(offsets.EXIT) >= 0:
        context.put(offsets.RUNS, context.get(offsets.RUNS) + 1)
    if result:
        for counter in (Header.RUNS, Header.ALL_RUNS):
            set_word(word(table + counter, ""), word(word(table + counter, ""), "") + 1, "")
        _give_up_context()
        return result
    if context.get(offsets.EXIT) == OTHER_ENTRY and word(table + Header.NEXT, ""):
        _give_up_context()
        return call_at("i64", word(table + Header.NEXT, ""), 0, 0, 0)
    if context.get(offsets.EXIT) < 0:
        pack(0)
    ticket = insist(c.PyTuple_New, 6)
    if not ticket or not context.get(offsets.TICKET):
        context.put(offsets.TICKET, 0)
        context.put(offsets.ERROR, 0)
        _give_up_context()
        return c.PyErr_NoMemory()
    set_word(ticket + layout.TUPLE_ITEMS, incref(word(table + Header.REGION, "")), "item")
    for index, offset in enumerate((offsets.TICKET, offsets.DOOMED, offsets.ERROR, offsets.KEPT)):
        value = context.get(offset)
        set_word(ticket + layout.TUPLE_ITEMS + 8 + 8 * index, value if value else incref(address(None)), "item")
        context.put(offset, 0)
    breaker = load("u8", context.get(offsets.BREAKER), "volatile")
    if breaker & layout.SIGNAL_BITS:
        store("u8", context.get(offsets.BREAKER), breaker & ~layout.SIGNAL_BITS, "state")
    set_word(
        ticket + layout.TUPLE_ITEMS + 40,
        incref(select(breaker & layout.SIGNAL_BITS, address(True), address(False))),
        "item",
    )
    slot = word(table + Header.GATE, "") + TICKET_OFFSET
    decref_harmless(word(slot, ""))
    set_word(slot, ticket, "")
    _give_up_context()
    return incref(word(table + Header.LAND, ""))


def rows_hold(table: int) -> bool:
    return hold(word(table + Header.ROWS, ""))


def hold(row: int) -> bool:
    while word(row, ""):  # each row: an address, and what must stand there
        for offset in range(0, 16 * offsets.ROWS_AT_ONCE, 16):
            if unlikely(word(word(row + offset, ""), "") != word(row + offset + 8, "")):
                return False
        row += 16 * offsets.ROWS_AT_ONCE
    return True


@shared
def enter(table: int, body: int) -> int:
    thread = c.PyThreadState_Get()
    frame = word(
        (word(thread + layout.THREAD_C_FRAME, "") if layout.THREAD_C_FRAME else thread) + layout.CURRENT_FRAME, ""
    )
    room = load("i32", thread + layout.THREAD_RECURSION, "") - LEAST_RECURSION_ROOM
    if unlikely(room < 0 or context.get(offsets.ACTIVE) or is_watched(thread, frame)):
        return incref(address(MISS))
    holder = thread if layout.BREAKER_IN_THREAD else word(thread + layout.THREAD_INTERPRETER)
    if layout.SIGNAL_CHECKS_COLLECT and unlikely(load("u8", holder + layout.EVAL_BREAKER, "volatile")):
        return incref(address(MISS))
    if unlikely(word(_reserve_slot(), "") == address(None)) and not refill_reserve():
        return incref(address(MISS))
    if word(table + Header.CALLS_OUT, "") and not stacks.has_room_to_call_out(thread):
        return incref(address(MISS))
    young = context.get(offsets.YOUNG)
    count, limit = load("i32", young + layout.YOUNG_COUNT, ""), context.get(offsets.ALLOCATION_LIMIT)
    if unlikely(count >= limit):
        context.put(offsets.ALLOCATION_LIMIT, count + _ALLOCATIONS)
        wake_collector()
        return incref(address(MISS))
    context.put(offsets.ACTIVE, 1)
    context.put(offsets.THREAD, thread)
    context.put(offsets.FRAME, frame)
    context.put(offsets.TABLE, table)
    context.put(offsets.WORK, 0)
    context.note_others_have_run()
    context.put(offsets.BREAKER, holder + layout.EVAL_BREAKER)
    context.put(offsets.THRESHOLD, load("i32", young + layout.YOUNG_THRESHOLD, ""))
    context.put(offsets.ALLOCATION_LIMIT, select(limit < count + _ALLOCATIONS, limit, count + _ALLOCATIONS))
    store("i32", young + layout.YOUNG_THRESHOLD, 0, "")  # holds the collector off
    context.put(offsets.CULPRIT, 0)
    context.put(offsets.STACK_FLOOR, INT_MAX)  # found when a unit is first called
    if word(frame + layout.FRAME_GLOBALS) != word(table + Header.SCOPE, ""):
        context.put(offsets.EXIT, OTHER_ENTRY)
        return finish(table, 0)
    context.put(offsets.WORK_LEFT, word(table + Header.WORK_LIMIT, "") - word(table + Header.WORK, ""))
    if unlikely(context.get(offsets.WORK_LEFT) < 0):
        context.put(offsets.EXIT, PROVED)
        return finish(table, 0)
    if unlikely(word(table + Header.PASSES_LEFT, "state") <= 0):
        context.put(offsets.EXIT, LAPPED)
        return finish(table, 0)
    if unlikely(not rows_hold(table)):
        context.put(offsets.EXIT, STALE)
        return finish(table, 0)
    return finish(table, call_at("i64", body, frame, select(room < DEEPEST_CALLS, room, DEEPEST_CALLS)))


def _boxed(head: int, slot: int) -> int:
    boxed = insist(box_tagged, head, word(slot + 8, "state"), real_of(word(slot + 16, "state"))) if head else 0
    return boxed if boxed else incref(address(NULL))


def _add_record(record: int) -> int:
    return c.PyList_Append(context.get(offsets.TICKET), record) + 1


@seldom
def pack(descriptor: int) -> None:
    """Add this unit's record to the ticket: the exit, what failed its guard, and the values."""
    if c.PyErr_Occurred():  # the landing decides whether CPython is to repeat the call, or the error stands
        if c.PyErr_ExceptionMatches(address(MemoryError)):
            spend_reserve()
        context.put(offsets.ERROR, take_error())
    count = load("u16", descriptor) if descriptor else 0
    record = insist(c.PyTuple_New, count + 2)
    if not context.get(offsets.TICKET):
        context.put(offsets.TICKET, insist(c.PyList_New, 0))
    if not record or not context.get(offsets.TICKET):
        return
    culprit = context.get(offsets.CULPRIT)
    set_word(record + layout.TUPLE_ITEMS, insist(c.PyLong_FromLongLong, context.get(offsets.EXIT)), "item")
    witness = incref(culprit) if is_object(culprit) else _boxed(culprit, context.place(offsets.NO_PAYLOAD))
    set_word(record + layout.TUPLE_ITEMS + 8, witness, "item")
    index = 0
    while index != count:
        slot, form = context.place(offsets.VALUES) + 24 * index, load("u8", descriptor + 2 + index)
        value = form - FIRST_TAG if form >= FIRST_TAG else word(slot, "state")
        if not is_object(value):
            value = _boxed(value, slot)
        elif not form & OWNED:
            incref(value)
        set_word(record + layout.TUPLE_ITEMS + 16 + 8 * index, value, "item")
        index += 1
    if insist(_add_record, record):
        decref_harmless(record)


def count_pass() -> None:
    left = ask("table_address") + Header.PASSES_LEFT
    set_word(left, word(left, "state") - 1, "state")


def poll(k: str | None) -> None:
    if k == "never":
        return
    if ask("is_pass_of_gate"):
        require(word(ask("table_address") + Header.PASSES_LEFT, "state") > 0)
        count_pass()
    if k == "call":
        require(ask("depth_left") > 0)
        if unlikely(stack_pointer() <= context.get(offsets.STACK_FLOOR)):
            require(stacks.has_room_for_units())
    require(load("u8", context.get(offsets.BREAKER), "volatile") == 0)
    if k != "call" and (not ask("is_small") or ask("may_call_out")):
        require(context.get(offsets.WORK) + ask("own_work") <= context.get(offsets.WORK_LEFT))
    if ask("allocates"):
        require(
            load("i32", context.get(offsets.YOUNG) + layout.YOUNG_COUNT, "") < context.get(offsets.ALLOCATION_LIMIT)
        )


def require_nobody_has_run() -> None:
    require(context.get(offsets.BREAKER) != memory_of(symbols.POLL_NOW))


def _slot_address(frame: int, index: int) -> int:
    return frame + layout.FRAME_SLOTS + 8 * index


def _require_paused(generator: int, paused: Paused) -> None:
    frame = generator + layout.GENERATOR_FRAME
    state = layout.GENERATOR_SUSPENDED if paused.line else layout.GENERATOR_CREATED
    require(load("u8", generator + layout.GENERATOR_STATE, "") == state)
    code, holder = word(frame + layout.FRAME_CODE, "") & ~1, word(frame + layout.FRAME_OBJECT, "")
    require(is_code_of(code, paused.listing) and word(frame + layout.FRAME_GLOBALS, "") == address(paused.scope))
    require(not holder or count_of(holder) == 1)
    require(word(generator + layout.GENERATOR_NAME, "") == address(paused.listing.code.co_name))
    require(word(generator + layout.GENERATOR_NAME + 8, "") == address(paused.listing.code.co_qualname))
    if paused.line:
        offset = word(frame + layout.FRAME_INSTRUCTION, "") - code - layout.CODE_INSTRUCTIONS
        require(c.PyCode_Addr2Line(code, offset) == paused.line)


def disown_generators(value: int, expect: Expect) -> None:
    """Their virtual twins now run in their place, so they are to be freed without being closed."""
    if expect.paused is not None:
        set_word(value + layout.GC_FLAGS, word(value + layout.GC_FLAGS, "") | layout.GC_FINALISED, "")
    for offset, inner in expect.parts:
        disown_generators(word(value + offset, "") & ~1, inner)


def _has_index(expect: Any, offset: int) -> bool:
    is_on_stack = offset >= layout.GENERATOR_FRAME + layout.FRAME_SLOTS + 8 * len(expect.paused.listing.names)
    return is_on_stack and offset + 8 not in dict(expect.words)


def _require_shape(value: int, expect: Expect) -> None:
    require(value)
    require(has_type(value, expect.kind.cls))
    if expect.private:
        require(count_of(value) == expect.private)
    if expect.paused is not None:
        _require_paused(value, expect.paused)
    for offset, twin in expect.twins:
        require(word(value + offset, "") == word(value + twin, ""))
    for offset, expected in expect.words:
        require(word(value + offset, "") == expected)
    for offset, inner in expect.parts:
        _require_shape(word(value + offset, "") & ~1, inner)
        if expect.paused is not None and layout.ITERATOR_SLOTS > 1 and _has_index(expect, offset):
            require(word(value + offset + 8, "") & 3 == 3)


def read_slot(frame: int, slot: Slot) -> int:
    bits = word(_slot_address(frame, slot.position), "")
    if slot.form == "tagged":
        require(bits & 3 == 3)
        return bits >> 2
    value = bits & ~1 if layout.TAGGED_SLOTS else bits
    if slot.form != "any":
        require(value == 0 if slot.form == "empty" else (value != 0) & (value & 2 == 0))
    if slot.expect is not None:
        require(value == bits)
        _require_shape(value, slot.expect)
    return value


def take_slot(frame: int, index: int, value: int) -> None:
    if layout.TAGGED_SLOTS and word(_slot_address(frame, index), "") & 1 and value:
        incref(value)
    set_word(_slot_address(frame, index), layout.NULL_SLOT, "")


def leave_in_slot(frame: int, index: int, head: int) -> None:
    if is_object(head):
        set_word(
            _slot_address(frame, index), head | (not is_mortal(count_of(head))) if layout.TAGGED_SLOTS else head, ""
        )


def require_module_frame(frame: int) -> None:
    require(word(frame + layout.FRAME_NAMES) == word(frame + layout.FRAME_GLOBALS))
