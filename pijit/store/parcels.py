"""A parcel: all that compiling a gate gives, as bytes from which any process that is alike can install it."""

import marshal

from pijit.arrays import classes
from pijit.codegen.native.images import Image
from pijit.codegen.native.region import Blueprint, MachineCode
from pijit.cpython.frames import NULL
from pijit.graph import kinds
from pijit.graph.nodes import Slot
from pijit.graph.summary import Summary
from pijit.options import Options
from pijit.platform.light_typing import Any, NamedTuple
from pijit.store.findings import Findings
from pijit.store.rows import Given, Mismatch, Reader, Row


class Contents(NamedTuple):
    findings: Findings
    blueprint: Blueprint | None = None  # None if it would not pay
    summary: Summary | None = None


class Parcel(NamedTuple):
    """Plain data. The four numbers are those of rows, in the order in which they are read."""

    numpy: str  # what it needs of NumPy; "" for nothing
    past: tuple[Any, ...]  # what the strategy had recorded of its gate
    rows: list[Row]
    literals: list[object]
    entry: int  # the kinds that some slots must have, and the forms of all
    assumptions: int
    contents: int
    made: int  # the objects that the region has to keep alive
    code: tuple[Any, ...] | None
    feedback: bytes = b""
    pace: float = 0.0  # the seconds that plain code took for a pass of its gate, from which a report reckons the saving

    def to_bytes(self) -> bytes:
        return marshal.dumps(tuple(self))


def from_bytes(data: bytes) -> Parcel:
    return Parcel(*marshal.loads(data))


def numpy_setting(options: Options) -> str:
    return classes.identity and f"{classes.identity} {options.threads}"


def flattened(code: MachineCode) -> tuple[Any, ...]:
    routines = {index: image.fields() for index, image in code.routines.items()}
    return code.image.fields(), [image.fields() for image in code.runtime], code.is_hasty, code.source, routines


def machine_code(fields: tuple[Any, ...]) -> MachineCode:
    image, runtime, is_hasty, source, routines = fields
    routines = {index: Image(*each) for index, each in routines.items()}
    return MachineCode(Image(*image), tuple([Image(*each) for each in runtime]), is_hasty, source, routines, False)


def _fits(value: object, slot: Slot) -> bool:
    """The region itself looks further, into iterators."""
    if slot.form == "any":
        return True
    return (value is NULL) == (slot.form == "empty") and (slot.expect is None or type(value) is slot.expect.kind.cls)


def unpack(parcel: Parcel, given: Given, options: Options) -> Contents:
    """Find the parcel's objects in this process. It raises Mismatch if its code could not run from this frame now."""
    if parcel.numpy not in ("", numpy_setting(options)):
        raise Mismatch("it needs another NumPy")
    reader = Reader(parcel.rows, parcel.literals, given)
    entry_kinds, slots = reader.value(parcel.entry)
    if not all(_fits(given.variables[slot.position], slot) for slot in slots):
        raise Mismatch("a variable is bound otherwise")
    if not all(kinds.matches(given.variables[index], kind) for index, kind in entry_kinds):
        raise Mismatch("a variable has another type")
    for assumption in reader.value(parcel.assumptions):
        if not assumption.holds():
            raise Mismatch(f"not so: {assumption}")
    contents: Contents = reader.value(parcel.contents)
    made = reader.value(parcel.made)
    if contents.blueprint is not None:
        contents.blueprint.layout.kept.extend(made)
    return contents
