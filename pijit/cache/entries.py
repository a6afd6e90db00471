"""The entries of a gate: their order, and which go when there are too many."""

import weakref

from pijit.cache import fronts
from pijit.cache.armed import Gate, gate_of
from pijit.codegen.region import Region
from pijit.guard.holding import is_dead
from pijit.guard.tests import Id

_everywhere: weakref.WeakSet[Region] = weakref.WeakSet()


def arrange(gate: Gate, regions: list[Region]) -> None:
    """Make these the gate's entries. The first stays first, and the most used follow it."""
    regions = regions[:1] + sorted(regions[1:], key=lambda region: -region.work)
    for region, following in zip(regions, [*regions[1:], None], strict=False):
        region.chain(following)
    gate.regions = regions
    gate.shut_front()


def remove(gate: Gate, region: Region) -> None:
    arrange(gate, [other for other in gate.regions if other is not region])
    fronts.drop_if_outdated(gate)


def add(gate: Gate, region: Region) -> list[Gate]:
    """Make the region the gate's first entry. Return the other gates that have lost an entry to make room for it."""
    options = gate.armed.options
    others = [other for other in gate.regions if other.is_native == region.is_native]  # only those can be chained
    others.sort(key=lambda other: -other.work)
    room = options.limit_graph_count - 1 if options.limit_graph_count else len(others) + len(gate.dormant)
    arrange(gate, [region, *others[:room]])
    del gate.dormant[room - len(others[:room]) :]
    fronts.drop_if_outdated(gate)
    _everywhere.add(region)
    losers = _trim(options.limit_graph_size, region) if options.limit_graph_size else []
    return [loser for loser in dict.fromkeys(losers) if loser is not gate]


def _trim(most_bytes: int, newest: Region) -> list[Gate]:
    """Evict the least used entries. The code of a region that is running is released only when it has ended."""
    if sum(region.size for region in _everywhere) <= most_bytes:
        return []
    held = [region for region in _everywhere if region in gate_of(region).regions or region in gate_of(region).dormant]
    excess, losers = sum(region.size for region in held) - most_bytes, []
    for region in sorted(held, key=lambda region: (region not in gate_of(region).dormant, region.work)):
        if excess > 0 and region is not newest:
            excess -= region.size
            losers += [gate_of(region)] * (region in gate_of(region).regions)
            _evict(gate_of(region), region)
    return losers


def _evict(gate: Gate, region: Region) -> None:
    if region in gate.dormant:
        gate.dormant.remove(region)
        fronts.drop_if_outdated(gate)
    else:
        remove(gate, region)


# An entry whose assumptions have failed lies dormant, since a patch or a setting is often undone.


def _may_hold_again(region: Region) -> bool:
    return not any(isinstance(a.test, Id) and is_dead(a.test.held) for a in region.assumptions)


def make_dormant(gate: Gate, region: Region) -> None:
    region.chain(None)
    if not gate.armed.options.auto_clean_cache:
        gate.dormant = list(filter(_may_hold_again, [region, *gate.dormant]))
    fronts.drop_if_outdated(gate)


def swap_for_dormant(gate: Gate, region: Region) -> bool:
    """Put an entry whose assumptions hold again in the place of this one, if there is any."""
    for found in gate.dormant:
        if found.is_native == region.is_native and found.refresh():
            gate.dormant.remove(found)
            arrange(gate, [found, *(other for other in gate.regions if other is not region)])
            make_dormant(gate, region)
            return True
    return False
