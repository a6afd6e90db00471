"""Says what the store has for a gate, and keeps verdicts there. This needs none of the code that installs entries."""

import marshal
import sys
from types import CodeType, ModuleType

from pijit.cache.armed import DOORSTEP, ArmedCode, Gate
from pijit.cpython.host import has_loops
from pijit.engine import back_ends
from pijit.options import Options
from pijit.platform.unpatched import system
from pijit.reasons import Fallback, Reason
from pijit.runtime.disk import digest
from pijit.store import catalogue
from pijit.store.catalogue import VERDICT, Item, catalogue_of

WRITTEN: set[Item] = set()  # by this process
SPURNED: set[Item] = set()  # what `pijit.reset` has dropped
MOST_ATTEMPTS, USED = 8, float("inf")  # with one parcel, whose objects may not all exist yet
_INSTALLER = "pijit.engine.fetching"


def is_in_use() -> bool:
    """Whether stored code has been wanted already, so that more of it costs little."""
    return _INSTALLER in sys.modules


def _main() -> dict[str, object]:
    main = sys.modules.get("__main__")
    return vars(main) if type(main) is ModuleType else {}


def main_section() -> str:
    return catalogue.section_of(_main())


def _items(section: str, code: CodeType, options: Options) -> list[Item]:
    found = catalogue_of(options.cache_dir).items(section, code, options)
    return [item for item in found if item not in SPURNED] if found and back_ends.is_native(options) else []


def items_of(armed: ArmedCode) -> list[Item]:
    return _items(armed.section, armed.listing.code, armed.options)


def gates_of(section: str, code: CodeType, options: Options) -> set[int]:
    return {item.pc for item in _items(section, code, options) if not item.is_verdict}


def entries_for(gate: Gate, afresh: bool = False) -> list[Item]:
    """List the stored entries that the gate has not had, newest first. For a doorstep, those of all its gates.

    Forced code is there to be compiled, so it takes only what other processes have stored.
    """
    armed = gate.armed
    if afresh:
        catalogue_of(armed.options.cache_dir).refresh(armed.section)
    found = [item for item in items_of(armed) if gate.pc in (item.pc, DOORSTEP) and not item.is_verdict]
    return [
        item
        for item in found
        if gate.attempts.get(item, 0) < MOST_ATTEMPTS and not (armed.options.force and item in WRITTEN)
    ]


def new_item(gate: Gate) -> Item | None:
    return catalogue.item_for(gate.armed.section, gate.armed.listing.code, gate.pc, gate.armed.options)


def _stamp(file: object) -> object:
    try:
        status = system.stat(file) if type(file) is str else None
    except (OSError, ValueError):
        return None
    return status and (status.st_size, status.st_mtime_ns)


def main_is_file() -> bool:
    return _stamp(_main().get("__file__")) is not None


def program_mark(*more: object) -> str:
    """Give a name that changes with the program, with any edit of its file, and with these."""
    return digest(ascii([main_section(), _stamp(_main().get("__file__")), *more]).encode()).hex()[:8]


def _verdict_serial(armed: ArmedCode) -> str:
    """A verdict holds for one program, until that or the function's file is edited."""
    return VERDICT + program_mark(_stamp(armed.listing.code.co_filename))


def verdict_on(gate: Gate) -> Item | None:
    """A doorstep has that of its function's start, unless there are loops to try."""
    armed, listing = gate.armed, gate.armed.listing
    found = [item for item in items_of(armed) if item.is_verdict]
    if not found or armed.is_retried or (gate.pc == DOORSTEP and has_loops(listing.code)):
        return None
    pc, serial = listing.start if gate.pc == DOORSTEP else gate.pc, _verdict_serial(armed)
    return next((item for item in found if (item.pc, item.serial) == (pc, serial) and item not in WRITTEN), None)


def recall_verdict(gate: Gate) -> None:
    """Put on record what the earlier run had."""
    armed, item = gate.armed, verdict_on(gate)
    data = item and catalogue_of(armed.options.cache_dir).disk.read(item.file)
    for pc, reason, subject in marshal.loads(data) if data else ():
        armed.note(armed.listing, pc, Fallback(Reason[reason], subject))


def add_verdict(gate: Gate) -> None:
    """Spare the program's next run what this one has spent on the gate in vain."""
    armed = gate.armed
    is_kept = armed.section and armed.options.cache_dir is not None and back_ends.is_native(armed.options)
    if is_kept and (item := new_item(gate)):
        item = item._replace(serial=_verdict_serial(armed))
        notes = [(pc, why.reason.name, why.subject) for listing, pc, why in armed.notes if listing is armed.listing]
        WRITTEN.add(item)
        replaced = [*gate.outdated, *[region.item for region in gate.regions]]
        catalogue_of(armed.options.cache_dir).add(item, marshal.dumps(notes), replaced)
