"""What the compiler notes down for `explain`, since graphs are dropped and regions are replaced."""

from __future__ import annotations

from collections.abc import Iterable

from pijit.cpython.originals import collections
from pijit.platform.light_typing import TYPE_CHECKING, NamedTuple
from pijit.reasons import Fallback, Reason

if TYPE_CHECKING:  # reports use this module even where nothing can be armed
    from pijit.codegen.region import Region
    from pijit.cpython.listing import Listing
    from pijit.runtime.recipes import Exit

_MOST_EVENTS = 200


class Event(NamedTuple):
    listing: Listing
    pc: int
    cause: Fallback
    exits: int = 0  # 0: it stands for a recompilation


def cause_of(exit: Exit) -> Fallback:
    if exit.fallback:
        return exit.fallback
    assert exit.op is not None
    if exit.op.cause:
        return Fallback(exit.op.cause)
    if exit.op.name == "kind.guard" and exit.place is not None:
        seen = " or ".join(dict.fromkeys(map(str, exit.place.site.operands.get(exit.place.operand, ()))))
        return Fallback(Reason.OTHER_TYPE, f" ({seen})" * bool(seen))
    return Fallback(Reason.GUARD, f"a check in {exit.op.name}")


def exits_taken(region: Region) -> list[Event]:
    """Return the exits that were not planned. A poll is no failure."""
    return [
        Event(exit.place.listing, exit.place.pc, cause_of(exit), exit.count)
        for exit in region.exits
        if exit.count and exit.place and not exit.planned and getattr(exit.op, "name", "") != "poll"
    ]


class Journal:
    """What has happened to the regions of one piece of armed code."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self.events: collections.deque[Event] = collections.deque(maxlen=_MOST_EVENTS)
        # Why an entry could not be stored, or a stored one not be installed; by the gate's position and the item.
        self.mismatches: dict[tuple[int, object], Fallback] = {}
        self.gains: dict[int, float] = {}  # plain time over compiled time, by the gate's position
        self.paces: dict[int, float] = {}  # the seconds that plain code took for a pass, as a parcel says

    def recompiling(self, pc: int, region: Region | None = None) -> None:
        """Note why the gate compiles again: in the place of `region`, or else because no entry fits the frame."""
        if region is None:
            self.events.append(Event(self._listing, pc, Fallback(Reason.OTHER_ENTRY)))
        elif broken := region.broken_assumptions():
            self.events.append(Event(self._listing, pc, Fallback(Reason.CHANGED, str(broken[0].origin))))
        else:
            unexplained = Event(self._listing, pc, Fallback(Reason.OTHER_ENTRY))
            self.events.append(max(exits_taken(region), key=lambda e: e.exits, default=unexplained)._replace(exits=0))

    def dropping(self, regions: Iterable[Region]) -> None:
        """Keep the exits of regions that are given up, since they tell why."""
        self.events.extend(event for region in regions for event in exits_taken(region))
