"""Builds host code: the original bytecode, with gates that enter compiled code and pads on which exits land.

    gate:   if it is shut: go on with the original instruction
            result = -gate                   # calls `gate.run()` without giving signal handlers a turn
            if result is MISS: go on with the original instruction
            if result is not land: return result
            land(gate)                       # may move the frame to a pad; otherwise the gate is asked again
    pad:    drop what `land` returned, and jump to one instruction

A host may also have a front (`front.py`), which stands between the prologue and the gate at the start.

This splices bytes itself, since a round trip through `bytecode` costs ten times as much and the hook does it often.
"""

import opcode
import weakref
from collections.abc import Callable, Iterable, Mapping
from types import CodeType, FunctionType

from pijit.cpython.copies import GATE_STACK, Outlived, Stamp, original_of, stamp_of
from pijit.cpython.decode import BACKWARD, CACHE_UNITS, JUMPS, Handler, read_handlers
from pijit.cpython.layout import since
from pijit.cpython.listing import SUSPENDS, Listing
from pijit.cpython.originals import bisect, functools, itertools
from pijit.platform.light_typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Position = tuple[int | None, ...]

_OP = opcode.opmap
_NOWHERE: Position = (None, None, None, None)
_JUMP_IF_TRUE = since(v11="POP_JUMP_FORWARD_IF_TRUE", v12="POP_JUMP_IF_TRUE")
_CALL = since(v11=("PRECALL", "CALL"), v12=("CALL",))
_PAD_UNITS = 4


def _encode(op: int, arg: int, caches: int, prefixes: int = 0) -> bytes:
    if not prefixes and 0 <= arg < 256:
        return bytes((op, arg)) + bytes(2 * caches)
    count = max(prefixes, (arg.bit_length() - 1) // 8)
    prefix = b"".join(bytes((_OP["EXTENDED_ARG"], arg >> 8 * n & 255)) for n in range(count, 0, -1))
    return prefix + bytes((op, arg & 255)) + bytes(2 * caches)


@functools.cache
def _op(name: str, arg: int = 0) -> bytes:
    return _encode(_OP[name], arg, CACHE_UNITS[_OP[name]])


encoded = _op  # an instruction with its prefixes and caches


def _jumped_over(instructions: bytes) -> bytes:
    """Put a jump before the instructions, so that they run only once the code's stamp has opened it."""
    return _op("JUMP_FORWARD", len(instructions) // 2) + instructions


def _mark(stopwatch: int | None) -> bytes:
    return b"" if stopwatch is None else _op("LOAD_CONST", stopwatch) + _op("UNARY_NEGATIVE") + _op("POP_TOP")


@functools.cache
def _gate_stub(gate: int, miss: int, land: int, stopwatch: int | None = None) -> bytes:
    def is_const(index: int, skip: int) -> bytes:
        return _op("COPY", 1) + _op("LOAD_CONST", index) + _op("IS_OP", 0) + _op(_JUMP_IF_TRUE, skip // 2)

    ask = _op("LOAD_CONST", gate) + _op("UNARY_NEGATIVE")
    call = _op("LOAD_CONST", gate) + b"".join(map(_op, _CALL)) + _op("POP_TOP")
    leave = _mark(stopwatch) + _op("RETURN_VALUE")
    slow = is_const(land, len(leave)) + leave + call
    stub = ask + is_const(miss, len(slow) + 2) + slow
    return _jumped_over(stub + _op("JUMP_BACKWARD_NO_INTERRUPT", len(stub) // 2 + 2) + _op("POP_TOP"))


class Switch(NamedTuple):
    """The jump with which a gate's stub starts: over nothing, or over the rest of the stub."""

    unit: int
    length: int


@functools.lru_cache(maxsize=1024)
def _varint(value: int) -> bytes:
    out = bytearray()
    while value >= 64:
        out.append(64 | value & 63)
        value >>= 6
    out.append(value)
    return bytes(out)


def _line_table(spans: Iterable[tuple[int, Position]], line: int) -> bytes:
    out: list[int] = []
    for units, (start, end, column, end_column) in spans:
        if (
            start is not None
            and column is not None
            and end_column is not None
            and end == start
            and 0 <= start - line < 3
            and 0 < units <= 8
            and column | end_column < 128
        ):
            out += 0x80 | (10 + start - line) << 3 | units - 1, column, end_column  # the short form, for one line
            line = start
            continue
        while units:
            size = min(units, 8)
            units -= size
            out.append(0x80 | (15 if start is None else 14) << 3 | size - 1)
            if start is not None:
                delta, line = start - line, start
                out += _varint(-delta << 1 | 1 if delta < 0 else delta << 1) + _varint((end or start) - start)
                out += _varint(0 if column is None else column + 1)
                out += _varint(0 if end_column is None else end_column + 1)
    return bytes(out)


def _exception_table(handlers: Iterable[Handler]) -> bytes:
    out = bytearray()
    for handler in handlers:
        first = len(out)
        for value in (handler.start, handler.end - handler.start, handler.target, handler.depth_and_lasti):
            out += bytes(64 | value >> shift & 63 for shift in (24, 18, 12, 6) if value >> shift)
            out.append(value & 63)
        out[first] |= 128
    return bytes(out)


class Splice(NamedTuple):
    """Instructions that were assembled elsewhere, for one original. They start with a shut switch."""

    instructions: bytes
    constants: tuple[object, ...]  # which follow the original's; the host has None for each until it is put in
    names: tuple[str, ...]  # which start with the original's
    handlers: list[Handler]
    stack: int


class Offsets(NamedTuple):
    """Where the pads stand, in units. A pad has its instruction's position and handler, so a frame can wait in it."""

    first_pad: int
    gate_pads: dict[int, int]
    switches: dict[int, Switch]
    front: Switch | None = None

    def pad(self, pc: int) -> int:
        return self.first_pad + _PAD_UNITS * pc


def units_after_pad(listing: Listing, pc: int) -> int:
    """How far from the end of any host a frame waits at this instruction. The instructions' pads come last."""
    return _PAD_UNITS * (len(listing.instructions) - pc) - 1


# A pad makes each instruction a jump target. 3.12 sends tracers a `line` event for one that a return reaches directly,
# and sends `sys.monitoring` tools one for the first `RESUME`. So the jumps and returns reach this instead.
_SPACER = since(v11=b"", v12=_op("NOP"), v13=b"")


def build_host(
    listing: Listing,
    gates: Mapping[int, object],
    miss: object,
    land: object,
    stopwatch: object = None,
    outlived: Outlived | None = None,
    front: Splice | None = None,
    spacer: bytes = _SPACER,
) -> tuple[CodeType, Offsets]:
    """Make the code with these gates. If there is a `stopwatch`, `-stopwatch` comes before each return."""
    code, instructions = listing.code, listing.instructions
    front = front or Splice(b"", (), code.co_names, [], 0)
    base, body = len(code.co_consts) + len(front.constants), instructions[listing.start].raw[0].start
    watch = None if stopwatch is None else base + 2 + len(gates)
    stubs = {
        instructions[pc].raw[0].start: _gate_stub(base + 2 + n, base, base + 1, watch) for n, pc in enumerate(gates)
    }
    returns = {step.raw[0].start for step in instructions if watch and step.name in ("return", "return_const")}
    mark = _jumped_over(_mark(watch))
    raws = [raw for instruction in instructions for raw in instruction.raw]
    original = code.co_code
    numbers = {raw.start: n for n, raw in enumerate(raws)} | {raws[-1].end: len(raws)}
    pieces = [original[2 * raw.start : 2 * raw.end] for raw in raws]
    for at in returns:
        pieces[numbers[at]] = mark + pieces[numbers[at]]
    if spacer:
        pieces = [piece + spacer if raw.op == _OP["CALL"] else piece for raw, piece in zip(raws, pieces, strict=True)]
    if listing.start and not code.co_flags & SUSPENDS:
        resume = numbers[instructions[listing.start - 1].raw[0].start]
        pieces[resume] = spacer + pieces[resume]
    jumps = [(n, raw) for n, raw in enumerate(raws) if raw.op in JUMPS]

    # A jump to an instruction reaches its gate, but not the front, which counts as the end of what comes before it.
    front_units, first = len(front.instructions) // 2, numbers[body]
    gate_units = {numbers[at]: len(stub) // 2 for at, stub in stubs.items()}
    sizes = [len(piece) // 2 for piece in pieces]
    for n, added in gate_units.items():
        sizes[n] += added
    grown = True
    while grown:  # a jump that gets longer may need a prefix, which moves everything after it
        places = [*itertools.accumulate(sizes[:first], initial=0)]
        places[first:] = itertools.accumulate(sizes[first:], initial=places[first] + front_units)
        grown = False
        for n, raw in jumps:
            distance = places[numbers[raw.destination]] - places[n] - sizes[n]
            size = len(pieces[n]) // 2
            pieces[n] = _encode(
                raw.op, -distance if raw.op in BACKWARD else distance, raw.caches, size - 1 - raw.caches
            )
            if added := len(pieces[n]) // 2 - size:
                sizes[n] += added
                grown = True
    moved, unit = dict(zip(numbers, places, strict=True)), places[-1]

    for at, stub in stubs.items():
        pieces[numbers[at]] = stub + pieces[numbers[at]]
    pieces[first] = front.instructions + pieces[first]
    sizes[first] += front_units
    starts = [moved[instruction.raw[0].start] for instruction in instructions]
    gate_starts = [starts[pc] for pc in gates]
    for pc in gates:
        starts[pc] += gate_units[numbers[instructions[pc].raw[0].start]]
    drop, prefix, jump = _OP["POP_TOP"], _OP["EXTENDED_ARG"], _OP["JUMP_BACKWARD_NO_INTERRUPT"]
    pads: list[int] = []
    end = unit
    for target in gate_starts + starts:
        end += _PAD_UNITS
        distance = end - target
        pads += drop, 0, prefix, distance >> 16, prefix, distance >> 8 & 255, jump, distance & 255
    padded, positions = [*(instructions[pc] for pc in gates), *instructions], listing.positions
    spans = [*zip(sizes, [positions[raw.start] for raw in raws], strict=True)]
    spans += [(_PAD_UNITS, positions[instruction.raw[-1].start]) for instruction in padded]

    old_handlers = read_handlers(code)
    front_start = moved[body] - len(front.instructions) // 2
    handlers = [handler.shifted(front_start) for handler in front.handlers]
    handlers += [Handler(moved[h.start], moved[h.end], moved[h.target], h.depth_and_lasti) for h in old_handlers]
    units = [instruction.raw[-1].start for instruction in instructions] if old_handlers else []
    for n, pc in enumerate(gates):
        around = [h for h in old_handlers if h.start <= units[pc] < h.end]
        handlers += [
            Handler(unit + _PAD_UNITS * n, unit + _PAD_UNITS * (n + 1), moved[h.target], h.depth_and_lasti)
            for h in around
        ]
    first_pad = unit + _PAD_UNITS * len(gates)
    for h in old_handlers:
        first, last = (first_pad + _PAD_UNITS * bisect.bisect_left(units, edge) for edge in (h.start, h.end))
        handlers += [Handler(first, last, moved[h.target], h.depth_and_lasti)] * (first < last)
    stamp = Stamp(code, listing, starts, GATE_STACK + front.stack)
    host = code.replace(
        co_code=b"".join(pieces) + bytes(pads),
        co_consts=(*code.co_consts, *[None] * len(front.constants), miss, land, *gates.values(), stopwatch, stamp),
        co_names=front.names,
        co_stacksize=code.co_stacksize + stamp.added_stack,
        co_linetable=_line_table(spans, code.co_firstlineno),
        co_exceptiontable=_exception_table(handlers),
    )
    stamp.seal(host, gate_starts, [moved[at] + len(stubs.get(at, b"")) // 2 for at in returns], outlived)
    gate_pads = {pc: unit + _PAD_UNITS * n for n, pc in enumerate(gates)}
    switches = {pc: Switch(at, starts[pc] - at - 1) for pc, at in zip(gates, gate_starts, strict=True)}
    front_switch = Switch(front_start, front.instructions[1]) if front.instructions else None
    offsets, key = Offsets(first_pad, gate_pads, switches, front_switch), id(host)
    _hosts[key] = offsets, weakref.ref(host, functools.partial(_hosts.pop, key))
    return host, offsets


def build_unmoved_host(listing: Listing) -> tuple[CodeType, Offsets]:
    """Make one with pads alone, in which each instruction has the offset that it has in the original."""
    return build_host(listing, {}, None, None, spacer=b"")


_hosts: dict[int, tuple[Offsets, object]] = {}  # of each live host


def offsets_of(code: CodeType) -> Offsets | None:
    return _hosts[id(code)][0] if id(code) in _hosts else None


def instruction_starts(code: CodeType, listing: Listing) -> list[int]:
    """Give the unit at which each instruction starts in the original code, or in a host or doorstep made from it."""
    stamp = stamp_of(code)
    if stamp is not None and stamp.starts is not None and original_of(code) is not code:
        return stamp.starts
    shift = (len(code.co_code) - len(listing.code.co_code)) // 2
    return [instruction.raw[0].start + shift for instruction in listing.instructions]


def instruction_at(code: CodeType, listing: Listing, offset: int) -> int:
    """Give the instruction at which a frame stands, given its `f_lasti`."""
    return bisect.bisect_right(instruction_starts(code, listing), offset // 2) - 1


def has_loops(code: CodeType) -> bool:
    """Guess quickly whether the code has a loop, and err towards yes."""
    return not BACKWARD.isdisjoint(code.co_code[::2])


def rough_size(code: CodeType) -> tuple[int, int]:
    """Count the instructions and the calls, without decoding."""
    ops = code.co_code[::2]
    return len(ops) - ops.count(_OP["CACHE"]), ops.count(_OP["CALL"])


@functools.cache
def _doorstep_parts(base: int) -> tuple[bytes, bytes, Switch]:
    stub = _gate_stub(base + 2, base, base + 1)
    return stub, _line_table([(len(stub) // 2, _NOWHERE)], 0), Switch(0, len(stub) // 2 - 1)


def build_doorstep(
    listing: Listing, gate: object, miss: object, land: object, outlived: Outlived | None = None
) -> tuple[CodeType, Switch]:
    """Put one gate before the original's prologue. That is cheap, since nothing is decoded."""
    code = listing.code
    stub, lines, switch = _doorstep_parts(len(code.co_consts))
    shift, table = len(stub) // 2, code.co_exceptiontable
    if table:
        table = _exception_table(handler.shifted(shift) for handler in read_handlers(code))
    stamp = Stamp(code, listing, None)
    doorstep = code.replace(
        co_code=stub + code.co_code,
        co_consts=(*code.co_consts, miss, land, gate, stamp),
        co_stacksize=code.co_stacksize + GATE_STACK,
        co_linetable=lines + code.co_linetable,
        co_exceptiontable=table,
    )
    stamp.seal(doorstep, (switch.unit,), (), outlived)
    return doorstep, switch


_TAIL = _op("RESUME") + _op("RETURN_VALUE")  # never reached, but code without one cannot be instrumented
_TAIL_LINES = _line_table([(len(_TAIL) // 2, _NOWHERE)], 0)


def hide(code: CodeType) -> CodeType:
    """Move the code's `RESUME` to its end, so that tracebacks, `sys._getframe` and tracers do not see its frames."""
    data = bytearray(code.co_code)
    ops, units, unit = code.co_code[::2], len(_op("RESUME")) // 2, -1
    while (unit := ops.find(_OP["RESUME"], unit + 1)) >= 0:
        data[2 * unit : 2 * (unit + units)] = _op("NOP") * units
    constants = tuple([hide(value) if type(value) is CodeType else value for value in code.co_consts])
    return code.replace(
        co_code=bytes(data) + _TAIL,
        co_consts=constants,
        co_linetable=code.co_linetable + _TAIL_LINES,
    )


def hidden(function: F) -> F:
    assert isinstance(function, FunctionType)
    function.__code__ = hide(function.__code__)
    return function


hidden(Offsets.pad)
