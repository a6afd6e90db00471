"""Counts the calls out of each place, and hands them to the routine that a hot place has for its own frame plan."""

from pijit.codegen.native import frame_plans as plans
from pijit.codegen.native import offsets
from pijit.codegen.native.language import shared
from pijit.codegen.native.lowering import call_outs, context
from pijit.codegen.native.lowering.standing import get, put
from pijit.codegen.native.offsets import Header
from pijit.codegen.native.primitives import call_at, unlikely


@shared
def call_out_at(record: int, plan: int) -> int:
    """Call out. The place's word in the table is its routine, or the calls that are left until it is hot, negated."""
    table = context.get(offsets.TABLE)
    place = table + get(plan + plans.ROUTINE)
    if get(place) > 0:
        return call_at("i64", get(place), record)
    if get(place):
        put(place, get(place) + 1)
        if unlikely(not get(place)):  # the region asks to be improved, as a draft does
            put(table + Header.WORK_LIMIT, -1)
            context.put(offsets.WORK_LEFT, -1)
    return call_outs.call_out_from(record, plan)
