"""Lets other threads run during a long array operation. See `passes/sharing.py`."""

from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import boundary, context
from pijit.codegen.native.lowering.references import (
    count_of,
    decref_shared,
    doom,
    free_emptied_instances,
    incref,
    is_object,
)
from pijit.codegen.native.lowering.signatures import mixed, signature_of
from pijit.codegen.native.lowering.values import head
from pijit.codegen.native.primitives import (
    Operand,
    address,
    ask,
    c,
    load,
    memory_of,
    set_word,
    store,
    word,
)
from pijit.cpython import layout

_KEPT = symbols.zeros("kept", offsets.MOST_VALUES)
_DIGEST = symbols.zeros("digest", 1)


@shared
def has_company() -> int:
    return c.PyThreadState_Next(c.PyInterpreterState_ThreadHead(c.PyInterpreterState_Get()))


@shared
def has_company_of_program() -> int:
    """The same, but without the helper thread, which touches none of the program's data."""
    second = has_company()
    return c.PyThreadState_Next(second) if second and word(memory_of(symbols.HELPER_IS_RUNNING), "") else second


def _switch_count() -> int:
    """Where the GIL's count was not found, this gives a new number each time."""
    count = word(memory_of(symbols.SWITCHES))
    return word(count, "") if count else word(memory_of(symbols.SWITCHES) + 8, "") + 1


@shared
def digest_of_kept(count: int) -> int:
    digest = 0
    while count:
        count -= 1
        value = word(memory_of(_KEPT) + 8 * count, "")
        if is_object(value):
            digest = mixed(digest, signature_of(value))
    return digest


@shared
def keep_objects(count: int) -> None:
    if context.get(offsets.SHELVED):
        free_emptied_instances()
    set_word(memory_of(symbols.SWITCHES) + 8, _switch_count(), "")
    set_word(memory_of(_DIGEST), digest_of_kept(count), "")
    while count:
        count -= 1
        if is_object(word(memory_of(_KEPT) + 8 * count, "")):
            incref(word(memory_of(_KEPT) + 8 * count, ""))


def begin(objects: tuple[Operand, ...]) -> None:
    for index, operand in enumerate(objects):
        set_word(memory_of(_KEPT) + 8 * index, head(operand), "")
    keep_objects(len(objects))


@shared
def release_objects(count: int, table: int) -> None:
    """Drop the references that were taken while others could run.

    The region leaves at once if something that it needs or has assumed has changed, and else at its next poll.
    """
    others_ran = _switch_count() != word(memory_of(symbols.SWITCHES) + 8, "")
    has_changed = others_ran and digest_of_kept(count) != word(memory_of(_DIGEST), "")
    while count:
        count -= 1
        value = word(memory_of(_KEPT) + 8 * count, "")
        if is_object(value):
            doom(value) if count_of(value) == 1 else decref_shared(value)
    if not others_ran:
        return
    context.note_others_have_run()
    threshold = context.get(offsets.YOUNG) + layout.YOUNG_THRESHOLD
    if load("i32", threshold, ""):  # `gc.set_threshold` was called meanwhile
        context.put(offsets.THRESHOLD, load("i32", threshold, ""))
        store("i32", threshold, 0, "")
    if has_changed or not boundary.rows_hold(table):
        doom(incref(address(None)))
    context.put(offsets.BREAKER, memory_of(symbols.POLL_NOW))


def end(objects: tuple[Operand, ...]) -> None:
    release_objects(len(objects), ask("table_address"))
