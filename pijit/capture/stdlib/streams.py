"""Reading from a buffered file, for as long as its buffer has the bytes: then no lock is taken and nothing blocks."""

from pijit.capture.objects import numbers
from pijit.capture.stdlib.builtins import rule
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Outcome
from pijit.cpython import layout
from pijit.cpython.originals import io
from pijit.graph import kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.nodes import Value

_PARTS = (
    Part.word("is over a plain file", layout.BUFFERED_CLOSED_CHECKS),  # in the upper half
    Part.word("position", layout.BUFFERED_POSITION),
    Part.word("end", layout.BUFFERED_READ_END),
)


@rule(io.BufferedReader.read)
def _read(cx: Interpreter, file: Value, size: Value, /) -> Outcome | None:
    if cx.node(size).kind is not kinds.INT:
        return None
    reader, count = cx.node(file), cx.node(size)
    is_plain, position, end = (cx.emit(ops.PART_WORD, reader, attr=part) for part in _PARTS)
    cx.guard(numbers.compare(cx, ">=", is_plain, cx.const(1 << 32)))  # else it asks a property whether it is closed
    cx.guard(numbers.compare(cx, ">", count, cx.const(0)))
    cx.guard(numbers.compare(cx, "<=", count, numbers.binary(cx, "-", end, position)))
    return cx.emit(ops.CALL_ADVANCE, reader, count, attr=io.BufferedReader.read, kind=kinds.BYTES)
