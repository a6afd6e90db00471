"""Keeps the feedback from which a region was compiled, so that a later process can compile it again and lose nothing.

Feedback only guides guesses, so whatever cannot be found again is left out.
"""

import marshal
from collections.abc import Callable, Iterable

from pijit.cpython import memory
from pijit.cpython.listing import Listing
from pijit.cpython.memory import MISSING
from pijit.feedback import store
from pijit.feedback.store import feedback_of
from pijit.graph.nodes import Site
from pijit.platform.light_typing import Any
from pijit.store.rows import Given, Reader
from pijit.store.writing import Unstorable, Writer

_NUMBERS = ("exits", "raises_to_caller", "keeps_exiting", "calls", "work")
_COUNTS = ("count", "taken", "raises")


def _written(sites: dict[int, Site], number_of: Callable[[object], int | None]) -> dict[int, Any]:
    def of_site(site: Site) -> tuple[object, ...]:
        operands = [
            (operand, number_of(kind), count)
            for operand, seen in site.operands.items()
            for kind, count in seen.items()
            if kind.is_alive
        ]
        inner = [(number_of(memory.object_at(code)), _written(own, number_of)) for code, own in site.inner.items()]
        return [getattr(site, name) for name in _COUNTS], site.lengths, site.failures, operands, inner

    return {pc: of_site(site) for pc, site in sites.items()}


def written(listings: Iterable[Listing], given: Given) -> bytes:
    with Writer(given) as writer:
        return _written_by(writer, listings)


def _written_by(writer: Writer, listings: Iterable[Listing]) -> bytes:
    lost: set[int] = set()

    def number_of(value: object) -> int | None:
        try:
            return None if id(value) in lost else writer.value(value)
        except (Unstorable, memory.IncompleteClass):
            lost.add(id(value))
            return None

    records = []
    for listing in listings:
        feedback = feedback_of(listing)
        strays = [(number_of(kind), store.straying_of(kind)) for kind in feedback.strays if kind.is_alive]
        sites = [_written(each, number_of) for each in (feedback.sites, feedback.entry_sites)]
        records.append((number_of(listing), [getattr(feedback, name) for name in _NUMBERS], strays, sites))
    return marshal.dumps((writer.rows, writer.literals, records))


def _raise_to(holder: object, names: tuple[str, ...], numbers: list[int]) -> None:
    for name, number in zip(names, numbers, strict=True):
        setattr(holder, name, max(getattr(holder, name), number))


def _merge(sites: dict[int, Site], records: dict[int, Any], value_of: Callable[[int | None], Any]) -> None:
    for pc, (counts, lengths, failures, operands, inner) in records.items():
        site = sites.get(pc) or sites.setdefault(pc, Site())
        for name, count in zip(_COUNTS, counts, strict=True):
            setattr(site, name, getattr(site, name) + count)
        site.lengths |= lengths
        site.failures |= failures
        for operand, number, count in operands:
            if (kind := value_of(number)) is not MISSING:
                store.note_operand(site, operand, kind, count)
        for number, own in inner:
            if (code := value_of(number)) is not MISSING:
                _merge(site.inner.setdefault(id(code), {}), own, value_of)


def recall(data: bytes, given: Given) -> list[Listing]:
    """Add stored feedback to what this process has. Give the listings, which carry it only while they live."""
    rows, literals, records = marshal.loads(data)
    read = Reader(rows, literals, given).leniently()

    def value_of(number: int | None) -> Any:
        return MISSING if number is None else read(number)

    listings = []
    for number, numbers, strays, (sites, entry_sites) in records:
        if (listing := value_of(number)) is not MISSING:
            feedback = feedback_of(listing)
            listings.append(listing)
            _raise_to(feedback, _NUMBERS, numbers)
            _merge(feedback.sites, sites, value_of)
            _merge(feedback.entry_sites, entry_sites, value_of)
            for kind, straying in strays:
                if value_of(kind) is not MISSING:
                    store.note_straying(feedback, value_of(kind), straying)
    return listings
