"""Makes a parcel of what has just been compiled."""

from collections.abc import Sequence

from pijit.codegen.native.region import MachineCode
from pijit.cpython import memory
from pijit.cpython.originals import functools
from pijit.graph import ops
from pijit.graph.kinds import Kind
from pijit.graph.nodes import Premise, Program
from pijit.graph.printer import describe
from pijit.guard.assumptions import Assumption
from pijit.guard.origins import Inherited
from pijit.guard.tests import Equal, Id
from pijit.options import Options
from pijit.platform.light_typing import Any
from pijit.store import parcels
from pijit.store.parcels import Contents, Parcel
from pijit.store.rows import Given
from pijit.store.writing import Writer


def _kinds_on_entry(program: Program) -> list[tuple[int, Kind]]:
    root = program.units[0]
    positions = dict(zip(root.params, (slot.position for slot in program.slots if slot.form != "empty"), strict=True))
    guards = (node for node in root.nodes() if node.op is ops.GUARD_KIND and node.place is None)
    return [(positions[node.args[0]], node.attr) for node in guards if node.args[0] in positions]


def _offer_known_objects(writer: Writer, assumptions: Sequence[Assumption], premises: Sequence[Premise]) -> None:
    """The best way to an object is the place where the code has found it."""
    for assumption in assumptions:
        origin, test, read = assumption.origin, assumption.test, functools.partial(_read, writer, assumption)
        if isinstance(test, Id):
            writer.offer(test.held(), read)
        elif isinstance(test, Equal) and type(test.expected) in (list, dict):
            writer.offer(value := origin.read(), read)
            writer.offer_parts(value)
        elif isinstance(origin, Inherited) and (cls := origin.owner()) is not None:
            bases = memory.bases_of(cls)
            found = (*bases, *[memory.namespace_of(base).get(origin.name) for base in bases])
            writer.addressed.update(zip(map(id, found), found, strict=True))
    for function, args, answer in premises:
        if function is memory.lookup:
            writer.offer(answer, functools.partial(writer.call, function, *args))


def _read(writer: Writer, assumption: Assumption) -> int:
    return writer.row("read", None, writer.value(assumption.origin))


def pack(
    program: Program,
    contents: Contents,
    code: MachineCode | None,
    given: Given,
    options: Options,
    past: tuple[Any, ...],
) -> Parcel:
    """It raises Unstorable if the code mentions an object that no path leads to."""
    _, blueprint, summary = contents
    with Writer(given) as writer:
        assumptions, premises = (blueprint.assumptions, program.premises) if blueprint else ([], [])
        _offer_known_objects(writer, program.assumptions, premises)
        snapshots = [node.attr for unit in program.units for node in unit.nodes() if node.op is ops.CHECKPOINT]
        frames = {frame.listing: frame.scope for snapshot in snapshots for frame in snapshot.frames}
        for listing, scope in (dict.fromkeys(listing for listing, _ in program.walked) | frames).items():
            writer.note_listing(listing, scope)
        entry = writer.value((_kinds_on_entry(program), program.slots) if blueprint else ([], []))
        assumed = writer.value(assumptions)
        for function, args, answer in premises:
            writer.row(
                "same",
                f"{function.__name__}({', '.join(map(describe, args))})",
                writer.call(function, *args),
                writer.value(answer),
            )
        if summary is not None:
            writer.pairs(summary.walked)
        numbers = entry, assumed, writer.value(contents), writer.value(writer.made.copy())
        flat = code and parcels.flattened(code)
        return Parcel(parcels.numpy_setting(options), past, writer.rows, writer.literals, *numbers, flat)
