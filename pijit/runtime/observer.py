"""Watches a stretch of plain execution, callees included, and notes the kinds of operands and the ways of branches."""

import sys
from collections.abc import Callable
from types import FrameType, MethodDescriptorType
from typing import Any

from pijit.cpython import frames, layout, memory
from pijit.cpython.frames import NULL
from pijit.cpython.host import hidden, instruction_at, instruction_starts
from pijit.cpython.listing import OPTIMIZED, Listing, listing_of
from pijit.graph import kinds, ops
from pijit.graph.kinds import INT, INT_MAX, INT_MIN, Kind
from pijit.graph.nodes import RAISED, Site
from pijit.platform import unpatched
from pijit.runtime import sizes
from pijit.runtime.gate import LEAST_RECURSION_ROOM, Gate
from pijit.runtime.interruptions import OWN_FILES, without_own_frames

_MOST_KINDS = 9  # one more than capture will tell apart
_PATIENCE_FOR_NEWS = 40  # the more there is to see, the longer the gaps
_INSTRUCTIONS_PER_OPAQUE_CALL = 2000  # that must be compiled, to make up for going round it
_ENOUGH_OPAQUE_CALLS = 20
_ELEMENTS_PER_INSTRUCTION = 20
_MOST_EVENT_SECONDS = 10e-6  # any more is the program's own time
_WHOLE_ARRAY_STEPS = ("binary", "compare", "unary")
_OPERANDS = {
    **dict.fromkeys(
        ("load_attr", "load_method", "load_special", "before_with", "unary", "not", "to_bool", "unpack"), 1
    ),
    **dict.fromkeys(("branch", "branch_or_pop", "get_iter", "get_len", "match_flag", "list_extend"), 1),
    **dict.fromkeys(("unpack_star", "delete_attr", "dict_update"), 1),
    **dict.fromkeys(("binary", "compare", "contains", "get_item", "delete_item", "store_attr", "is", "format"), 2),
    **dict.fromkeys(("set_item", "get_slice", "load_super", "match_class"), 3),
    "match_keys": 2,
    "set_slice": 4,
    "for_iter": layout.ITERATOR_SLOTS,
}
# These would show the observer, or be upset by it.
_REVEALING = frozenset(
    map(
        id,
        (
            sys.gettrace,
            sys.settrace,
            sys.setprofile,
            sys._getframe,
            sys.setrecursionlimit,
            locals,
            vars,
            exec,
            eval,
            breakpoint,
        ),
    )
)
_TRUTHFUL = frozenset(map(id, (bool, int, float, str, list, tuple, dict, set, type(None))))


def note(site: Site, operand: int, kind: Kind) -> bool:
    """True if that is news."""
    seen = site.operands.setdefault(operand, {})
    if kind in seen:
        seen[kind] += 1
        return False
    if len(seen) < _MOST_KINDS:
        seen[kind] = 1
    return kind in seen


def note_layout(instance: Any) -> bool:
    """Record it if the instance has left its class's usual layout. True if that is news."""
    if memory.own_dict(instance) is None:
        return False
    kind = kinds.exact(type(instance))
    before, kind.strays = kind.strays, max(kind.strays, 1 if memory.inline_values(instance) else 2)
    return kind.strays != before


def _operand_count(step: Any) -> int:
    if step.name in ("call", "call_kw", "call_star"):
        return step.arg[0] + 2 if step.name == "call" else step.arg + 3
    return _OPERANDS.get(step.name, 0)


class Observer:
    """Ends when the first frame returns, after `patience` instructions without news, or after `most`."""

    def __init__(
        self,
        patience: int,
        most: int,
        keep: dict[Listing, Any],
        is_opaque: Callable[[Any], bool],
        spend: Callable[[float], None],
        absorb: Callable[[BaseException], bool],
        gate: Gate | None = None,
    ) -> None:
        """With a `gate`, it counts the passes there, and ends early if there is nothing to gain from it."""
        self.spend, self.started, self.gives_up = spend, 0.0, gate is not None and not gate.history.eager
        self.header = (gate.routine.listing, gate.pc) if gate and gate.pc in gate.routine.listing.loops else (None, 0)
        self.passes = self.array_elements = self.functions = 0
        self.saw_return = False
        self.patience, self.quiet, self.left = patience, patience, most
        self.is_opaque = is_opaque  # of a callee
        self.absorb = absorb  # an error of its own; False if the program is to see it
        self.news = self.events = self.opaque_calls = 0
        self.has_started = False
        self.keep = keep  # feedback lives as long as its listing
        self.tables: dict[int, dict[int, Any]] = {}
        self.codes: list[Any] = []
        self.frames: list[FrameType] = []
        self.running = 0  # the frame of the last event; 3.12 reports a hidden frame's return as its caller's
        self.trace = self._trace

    @property
    def works_on_arrays(self) -> bool:
        """Whether more time went into the elements of arrays than into instructions."""
        return self.array_elements >= max(sizes.LARGE_ARRAY, _ELEMENTS_PER_INSTRUCTION * self.events)

    @property
    def is_full_of_opaque_calls(self) -> bool:
        is_full = self.opaque_calls > 2 and self.opaque_calls * _INSTRUCTIONS_PER_OPAQUE_CALL > self.events
        return is_full and not self.works_on_arrays

    def start(self, innermost: FrameType, count: int) -> None:
        self.has_started = True
        if sys.gettrace() is not None:
            return
        frame: FrameType | None = innermost
        while frame is not None and count:
            self.frames.insert(0, frame)
            frame, count = frame.f_back, count - 1
        if all(map(self._may_watch, self.frames)):
            for frame in self.frames:
                self._attach(frame)
            self.started = unpatched.thread_time()
            sys.settrace(self.trace)
        else:
            self.frames.clear()

    def _may_watch(self, frame: FrameType) -> bool:
        """Tracing refreshes the dict that `locals()` has returned."""
        return not (frame.f_code.co_flags & OPTIMIZED and memory.word(frames.frame_address(frame) + layout.FRAME_NAMES))

    def _attach(self, frame: FrameType) -> None:
        frame.f_trace, frame.f_trace_opcodes = self.trace, True

    def _detach(self, frame: FrameType) -> None:
        frame.f_trace_opcodes = False
        del frame.f_trace

    def stop(self) -> None:
        if sys.gettrace() is self.trace:
            sys.settrace(None)
        while self.frames:
            self._detach(self.frames.pop())
        self.spend(min(unpatched.thread_time() - self.started, self.events * _MOST_EVENT_SECONDS))
        self.tables.clear()
        self.codes.clear()
        self.trace = None  # type: ignore[assignment]

    def _table(self, frame: FrameType) -> dict[int, Any]:
        code = frame.f_code
        listing = listing_of(code)
        self.codes.append(code)
        self.functions += 1
        self.keep.setdefault(listing, None)
        table = self.tables[id(code)] = {}
        for pc, (step, unit) in enumerate(zip(listing.instructions, instruction_starts(code, listing), strict=True)):
            is_header = listing is self.header[0] and pc == self.header[1]
            if (count := _operand_count(step)) or is_header:
                table[2 * unit] = listing.sites, pc, step, len(listing.names) + step.depth, count, is_header
        return table

    @hidden
    def _trace(self, frame: FrameType, event: str, arg: Any) -> None:
        try:
            self._on_event(frame, event, arg)
        except BaseException as error:
            self.stop()
            if not self.absorb(error):
                without_own_frames(error)
                raise

    def _on_event(self, frame: FrameType, event: str, arg: Any) -> None:
        self.left -= 1
        self.quiet -= 1
        if event == "opcode":
            self.events += 1
            table = self.tables.get(id(frame.f_code))
            row = (self._table(frame) if table is None else table).get(frame.f_lasti)
            if row is not None and self._record(frames.frame_address(frame), *row):
                self.quiet = self.patience = self.patience + _PATIENCE_FOR_NEWS
                self.news += 1
        elif event == "call":
            if memory.INTS[frames.recursion_index()] < 2 * LEAST_RECURSION_ROOM:
                self.left = -1
            elif not frame.f_code.co_filename.startswith(OWN_FILES) and self._may_watch(frame):
                self.frames.append(frame)
                self._attach(frame)
        elif event == "exception":
            _note_exception(frame, arg[0])
        elif event == "return" and self.running == id(frame) and frame is self.frames[-1]:
            self._detach(self.frames.pop())
            self.saw_return = not self.frames
        self.running = id(frame) if event != "return" else 0
        if self.quiet < 0 or self.left < 0 or not self.frames:
            self.stop()

    def _record(
        self, frame: int, sites: dict[int, Site], pc: int, step: Any, top: int, count: int, is_header: bool
    ) -> bool:
        self.passes += is_header
        if not count:
            return False
        site = sites.get(pc) or sites.setdefault(pc, Site())
        site.count += 1
        news, values = False, []
        for distance in range(1, count + 1):
            value = frames.read_slot(frame, top - distance)
            values.append(value)
            if id(value) in _REVEALING:
                self.left = -1
            if value is not NULL:
                news |= note(site, distance, kinds.kind_of(value))
        if step.name in _WHOLE_ARRAY_STEPS or (step.is_call and _is_numpys(values)):
            self.array_elements += sizes.array_elements(values)
        if step.is_call and self.is_opaque(values[-2] if values[-1] is NULL else values[-1]):
            self.opaque_calls += 1
            if self.gives_up and self.opaque_calls > _ENOUGH_OPAQUE_CALLS and self.is_full_of_opaque_calls:
                self.left = -1
        if step.name in ("load_attr", "load_method", "store_attr"):
            news |= note_layout(values[0])
        if step.name == "branch":
            site.taken += _jumps(step.arg, values[0])
        elif step.name == "branch_or_pop":
            site.taken += _jumps("true" if step.arg else "false", values[0])
        elif (
            step.name == "binary" and step.arg[0] == "*" and kinds.kind_of(values[0]) is kinds.kind_of(values[1]) is INT
        ):
            if not INT_MIN <= values[0] * values[1] <= INT_MAX:
                site.failures.add(ops.INT_OPS["mul"].name)
        elif step.name == "store_attr" and site.count < 30 and _lacks_field(values[0], step.arg):
            site.failures.add(ops.FIELD_SET.name)
        elif step.name == "call_star" and type(values[step.arg]) in (tuple, list) and len(site.lengths) < 4:
            site.lengths.add(len(values[step.arg]))
        return news


def _is_numpys(call: list[Any]) -> bool:
    """Whether a call's operands, last first, start with one of NumPy's functions or methods."""
    callee = call[-2] if call[-1] is NULL else call[-1]
    return memory.c_name_of(type(callee)).startswith("numpy.") or type(callee) is MethodDescriptorType


def _note_exception(frame: FrameType, cls: type) -> None:
    listing = listing_of(frame.f_code)
    pc = instruction_at(frame.f_code, listing, frame.f_lasti)
    if listing.instructions[pc].name not in ("for_iter", "send") or cls is not StopIteration:
        listing.sites.setdefault(pc, Site()).failures.add(RAISED)


def _lacks_field(instance: Any, name: str) -> bool:
    if (table := memory.own_dict(instance)) is not None:
        return not any(key is name for key in dict.keys(table))
    values, names = memory.inline_values(instance), memory.field_names(type(instance))
    return not (values and name in names and memory.word(values + 8 * names.index(name)))


def _jumps(when: str, value: Any) -> Any:
    """A half where only user code could tell."""
    if "none" in when:
        return (value is None) == (when == "none")
    return bool(value) == (when == "true") if id(type(value)) in _TRUTHFUL else 0.5
