"""Looks after the callees that are compiled apart: finds those that keep exiting, and has them all counted."""

from types import FunctionType

from pijit.cache.armed import Gate
from pijit.codegen.region import Region
from pijit.cpython.listing import SUSPENDS, Listing, listing_of, original_of
from pijit.engine import gates
from pijit.engine.following import armed_callee
from pijit.engine.states import Action, Order
from pijit.feedback.store import feedback_of
from pijit.graph import ops
from pijit.graph.nodes import SELDOM
from pijit.reasons import Reason
from pijit.runtime.recipes import Exit
from pijit.strategy import heat, verdicts


def _is_callees_own(exit: Exit) -> bool:
    """Whether the exit would stay in a callee that is called apart. An exception or a poll concerns its callers too."""
    if exit.op is not None:
        return exit.op is not ops.POLL and not exit.op.waits
    return exit.fallback is not None and exit.fallback.reason is not Reason.RAISES


def _callee_of(exit: Exit, root: Listing) -> Listing | None:
    """Return the innermost function that the exit leaves. A generator's call would only make it."""
    listings = [frame.listing for frame in exit.recipe.frames if not frame.hidden] if exit.recipe else []
    callee = next((listing for listing in listings[::-1] if not listing.code.co_flags & SUSPENDS), root)
    return None if callee is root else callee


def contain_exits(gate: Gate, region: Region) -> bool:
    """Have the callees in which the region keeps exiting called apart. True if that is news."""
    if not region.is_native or region.account.has_arrays:
        return False
    exits: dict[Listing, int] = {}
    for exit in region.exits:
        if exit.count > 1 and _is_callees_own(exit) and (callee := _callee_of(exit, gate.armed.listing)):
            exits[callee] = exits.get(callee, 0) + exit.count
    work = region.work * region.account.exits / region.account.frames  # an exit costs as much again for each frame
    costly = [feedback_of(callee) for callee, count in exits.items() if verdicts.outweighs_work(count, work)]
    news = [feedback for feedback in costly if not feedback.keeps_exiting]
    for feedback in news:
        feedback.keeps_exiting = True
    return bool(news)


def note_rare_calls(region: Region) -> None:
    """Keep the region's successor from taking in callees that have turned out to run, but seldom, as in lazy set-up."""
    for exit in region.exits:
        is_cold_call = exit.fallback is not None and exit.fallback.reason is Reason.COLD
        if is_cold_call and exit.place and exit.count and verdicts.is_rare(exit.count, region.work):
            exit.place.site.failures.add(SELDOM)


def back_callees(gate: Gate, callees: list[tuple[FunctionType, int]]) -> None:
    """Give the callees that a region leaves apart their parts of its share, of which their own size says little."""
    for function, work in callees:
        callee = armed_callee(gate.armed, listing_of(function.__code__))
        if original_of(function.__code__) is function.__code__:
            gates.open_gates(callee, at_start=True)
            callee.adopt(function)
        if (start := callee.gates.get(callee.listing.start)) is not None:
            share = heat.share_of_callee(gate.record, work)
            gates.back(start, gate, Order(Action.BACK_CALLERS, share=share, is_enough=True), is_needed=True)
