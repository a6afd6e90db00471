"""Installs parcels: those of the store, and those that a snapshot delivers. This needs no compiler."""

from pijit.cache.armed import Gate
from pijit.codegen.native import availability
from pijit.codegen.native.region import NativeRegion
from pijit.codegen.region import Region
from pijit.engine import apart, events, gates, installing, numpy_support, running, stored
from pijit.engine.deliveries import Delivery, Outcome
from pijit.engine.machine import MACHINE
from pijit.engine.states import State
from pijit.engine.staying import slot_count
from pijit.reasons import Fallback, Reason
from pijit.store import parcels
from pijit.store.catalogue import Item, catalogue_of
from pijit.store.parcels import Parcel
from pijit.store.rows import Given, Mismatch, given_by
from pijit.strategy.constants import JOB_BURDEN
from pijit.strategy.facts import Mandate, Past, Sighting


def given_at(gate: Gate, frame: int) -> Given:
    return given_by(frame, gate.armed.listing, slot_count(gate))


def _install(gate: Gate, frame: int, parcel: Parcel, item: Item) -> bool:
    armed = gate.armed
    if parcel.numpy:
        numpy_support.load(numpy_support.FOR_RUNNING)
    try:
        findings, blueprint, summary = parcels.unpack(parcel, given_at(gate, frame), armed.options)
    except Mismatch as mismatch:
        armed.journal.mismatches[gate.pc, item] = Fallback(Reason.MISMATCH, str(mismatch))
        return False
    armed.journal.mismatches.pop((gate.pc, item), None)
    region, past = None, Past(Sighting(*parcel.past[0]), *parcel.past[1:])
    if blueprint is not None and summary is not None and parcel.code is not None:
        counters = installing.run_counters(gate, is_native=True)
        region = NativeRegion(blueprint, parcels.machine_code(parcel.code), gate, armed.land, counters)
        region.summary, region.item = summary, item
    gate.attempts[item], armed.journal.paces[gate.pc] = stored.USED, parcel.pace
    order = MACHINE.fire(gate, events.Fetched(findings.outline, past, pays=region is not None))
    apart.back_callees(gate, findings.apart)

    def ready() -> tuple[Region, float]:
        assert region is not None
        return region, past.seconds

    installing.act_on(gate, frame, findings, order, ready)
    return True


def from_store(gate: Gate, frame: int, afresh: bool = False) -> bool:
    """Install the newest stored entry that could run from this frame, if there is any."""
    disk = catalogue_of(gate.armed.options.cache_dir).disk
    for item in stored.entries_for(gate, afresh):
        data = disk.read(item.file) if availability.can_load() else None
        parcel = data and parcels.from_bytes(data)
        if parcel and _install(gate, frame, parcel, item):
            gate.lessons.append(parcel.feedback)
            return True
        gate.attempts[item] = gate.attempts.get(item, 0) + 1 if parcel else stored.USED
    return False


def _take_parcel(gate: Gate, frame: int, delivery: Delivery) -> bool:
    """False if there is no more hope of that."""
    item, parcel = Item(*delivery.details[0]), parcels.from_bytes(delivery.details[1])
    stored.WRITTEN.add(item)
    if availability.can_load() and _install(gate, frame, parcel, item):
        gate.outdated = []
        return True
    attempts = gate.attempts[item] = gate.attempts.get(item, 0) + 1
    if attempts < stored.MOST_ATTEMPTS:
        gate.delivery = delivery._replace(seconds=0.0)
        gate.count_down(int(attempts**3), gate.armed.land)
    return attempts < stored.MOST_ATTEMPTS


def take_delivery(gate: Gate, frame: int, delivery: Delivery) -> None:
    outcome, seconds, details, region = delivery
    gate.armed.counters.add("compile_seconds", seconds)
    MACHINE.charge(events.Spent(JOB_BURDEN * seconds, Mandate.HOOKED))
    if outcome is Outcome.REFUSED:
        return gates.give_up_all(gate, Fallback(Reason[details[0]], details[1]))
    if outcome is Outcome.UNSTORABLE and details:
        gate.armed.journal.mismatches[gate.pc, None] = Fallback(Reason.UNSTORABLE, details[0])
    if outcome is Outcome.PARCEL and _take_parcel(gate, frame, delivery):
        return
    if outcome is Outcome.STORED and from_store(gate, frame, afresh=True):
        return
    if outcome is Outcome.IMPROVED and isinstance(draft := region(), NativeRegion) and availability.can_load():
        draft.link(parcels.machine_code(details[0]))
    if gate.state is State.AWAITING:
        running.obey(gate, MACHINE.fire(gate, events.Lost(bool(gate.regions), outcome is Outcome.UNSTORABLE)))
    elif gate.state in (State.RUNNING, State.ON_TRIAL):  # a race starts again, with the optimised code
        running.rearrange(gate)
    else:
        gate.count_down(0, gate.armed.land)
