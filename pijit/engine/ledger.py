"""Sums up how each region has fared: in tallies for the strategy, and in savings for the budget."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import CodeType

from pijit.cache.armed import gate_of
from pijit.engine import events
from pijit.engine.machine import MACHINE
from pijit.platform.light_typing import TYPE_CHECKING
from pijit.runtime import turn
from pijit.strategy import budget, costs, verdicts
from pijit.strategy.facts import Mandate, Tally, Usage

if TYPE_CHECKING:
    from pijit.codegen.region import Region

_on_account: weakref.WeakSet[Region] = weakref.WeakSet()


def _usage(region: Region) -> Usage:
    account = region.account
    return Usage(region.work, account.exits, account.frames, account.resumed_seconds)


def is_review_due(region: Region) -> bool:
    return verdicts.is_review_due(region.account.exits, region.account.reviewed.exits)


def tally(region: Region, may_review: bool = False) -> Tally:
    """Return how the region has fared. If it may be reviewed and that is due, a new period starts."""
    account, now, total = region.account, MACHINE.now(), _usage(region)
    recent, breaks, gate_work = None, 0, sum([entry.work for entry in region.gate.regions])
    if may_review and is_review_due(region):
        collect()
        last, account.reviewed = account.reviewed, total
        recent = Usage(
            total.work - last.work,
            total.exits - last.exits,
            total.frames - last.frames,
            total.resumed_seconds - last.resumed_seconds,
        )
        breaks = sum([exit.count for exit in region.exits if exit.planned])
    return Tally(
        is_native=region.is_native,
        has_arrays=account.has_arrays,
        is_only=len(region.gate.regions) == 1,
        size=region.size,
        seconds=account.seconds,
        age=now - account.born,
        quiet=now - account.surprised_at,
        surprises=account.surprises,
        total=total,
        recent=recent,
        breaks=breaks,
        gate_work=gate_work,
        work_since_miss=gate_work - account.gate_work_at_miss,
        is_inherited=account.is_inherited,
        passes=account.lap,
        lost_share=account.lost_share,
    )


def blame(region: Region, share: float) -> bool:
    """Charge a region with hot code that runs below it, if its exits are the cause and it has learnt from them."""
    if not verdicts.will_take_over(gate_of(region).record, tally(region)):
        return False
    region.account.lost_share = max(region.account.lost_share, share)
    return True


def enter(region: Region) -> None:
    """Have the budget credited with what the region saves, if the budget has paid for it."""
    if gate_of(region).armed.mandate is Mandate.HOOKED:
        _on_account.add(region)


def collect() -> None:
    """Tell the budget what has been saved since it was last told."""
    news = 0.0
    for region in list(_on_account) if _on_account else ():
        saved = costs.seconds_credited(_usage(region), region.is_native, region.account.gain)
        news, region.account.credited = news + saved - region.account.credited, saved
    if news:
        MACHINE.charge(events.Saved(news))


def open_account() -> None:
    collect()
    MACHINE.charge(events.AccountOpened())


def lift_budget() -> None:
    MACHINE.charge(events.Lifted())


def on_account(arm: Callable[[CodeType], CodeType], code: CodeType) -> CodeType | None:
    """Arm a module's code at the hook's expense, if the budget allows that."""
    if not budget.affords_module(MACHINE.budget, MACHINE.now()):
        return None
    started = MACHINE.read_clock()
    armed = arm(code)
    turn.if_free(MACHINE.spend, Mandate.HOOKED, MACHINE.read_clock() - started)
    return armed
