"""Makes a parcel of what has been compiled, and puts it in the store with its feedback."""

from pijit.cache.armed import Gate
from pijit.codegen.native.region import Blueprint, MachineCode, NativeRegion
from pijit.codegen.region import Region
from pijit.cpython.listing import listing_of
from pijit.engine import fetching, stored
from pijit.engine.deliveries import Outcome, Report
from pijit.graph.nodes import Program
from pijit.graph.summary import Summary
from pijit.platform.light_typing import NamedTuple
from pijit.reasons import Fallback, Reason
from pijit.store import lessons, packing
from pijit.store.catalogue import Item, catalogue_of
from pijit.store.findings import Findings
from pijit.store.parcels import Contents, Parcel
from pijit.store.writing import Unstorable
from pijit.strategy.facts import Past, Record


class Built(NamedTuple):
    blueprint: Blueprint
    code: MachineCode
    summary: Summary


def recall_lessons(gate: Gate, frame: int) -> None:
    """Learn again what the gate's stored entries were compiled from, before it is captured."""
    while gate.lessons:
        for listing in lessons.recall(gate.lessons.pop(), fetching.given_at(gate, frame)):
            gate.armed.keep_alive(listing)


def _parcel(
    gate: Gate, frame: int, program: Program, findings: Findings, built: Built | None, record: Record, seconds: float
) -> Parcel:
    contents = Contents(findings, built.blueprint, built.summary) if built else Contents(findings)
    repeats = record.repeats + bool(built and len(built.code.image.code) == record.replaced_size)
    seen, *rest = Past(record.seen, record.share, record.own_part, record.price, repeats, seconds)
    given = fetching.given_at(gate, frame)
    code, past = built.code if built else None, (tuple(seen), *rest)
    pace = gate.armed.journal.paces.get(gate.pc) or record.interval * (record.traits.sampled or record.share)
    return packing.pack(program, contents, code, given, gate.armed.options, past)._replace(pace=pace)


def _store(gate: Gate, frame: int, program: Program, item: Item, parcel: Parcel) -> None:
    listings = {gate.armed.listing, *[listing for listing, _ in program.walked]}
    listings |= {listing_of(function.__code__) for function in program.apart}
    parcel = parcel._replace(feedback=lessons.written(listings, fetching.given_at(gate, frame)))
    stored.WRITTEN.add(item)
    catalogue_of(gate.armed.options.cache_dir).add(item, parcel.to_bytes(), gate.outdated)
    gate.outdated = []


def save_region(gate: Gate, frame: int, program: Program, findings: Findings, region: Region, seconds: float) -> None:
    """Store a region of this process, if it is native and can be a value."""
    if (
        isinstance(region, NativeRegion)
        and gate.armed.options.cache_dir is not None
        and (item := stored.new_item(gate))
    ):
        built = Built(region.blueprint, region.code, region.summary)
        try:
            parcel = _parcel(gate, frame, program, findings, built, gate.record, seconds)
        except Unstorable as error:
            gate.armed.journal.mismatches[gate.pc, None] = Fallback(Reason.UNSTORABLE, str(error))
            return
        region.item, gate.attempts[item] = item, stored.USED
        _store(gate, frame, program, item, parcel)


def deliver(
    gate: Gate,
    frame: int,
    program: Program,
    findings: Findings,
    built: Built | None,
    record: Record,
    seconds: float,
    report: Report,
) -> None:
    """Hand a snapshot's result to the program, which is waiting for it, and then store it."""
    try:
        if (item := stored.new_item(gate)) is None:
            raise Unstorable("its code has no name there")
        parcel = _parcel(gate, frame, program, findings, built, record, seconds)
    except Unstorable as error:
        return report(Outcome.UNSTORABLE, str(error))
    report(Outcome.PARCEL, tuple(item), parcel.to_bytes())
    if built is not None and gate.armed.options.cache_dir is not None:
        _store(gate, frame, program, item, parcel)
