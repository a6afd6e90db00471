"""Watches a stretch of plain execution, callees included, and notes the kinds of operands and the ways of branches."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType, MethodDescriptorType, MethodType
from typing import Any

from pijit.cpython import frames, layout, memory
from pijit.cpython.decode import Instruction
from pijit.cpython.frames import NULL
from pijit.cpython.host import hidden, instruction_at, instruction_starts
from pijit.cpython.listing import OPTIMIZED, Listing, listing_of
from pijit.feedback import sizes
from pijit.feedback.store import CALLED_FUNCTION, Feedback, feedback_of, note_layout, note_operand
from pijit.graph import kinds, ops
from pijit.graph.kinds import INT, INT_MAX, INT_MIN
from pijit.graph.nodes import RAISED
from pijit.platform import unpatched
from pijit.runtime.interruptions import OWN_FILES, without_own_frames
from pijit.runtime.trigger import LEAST_RECURSION_ROOM
from pijit.strategy import observing
from pijit.strategy.facts import Sighting

_PATIENCE_FOR_NEWS = 40  # the more there is to see, the longer the gaps
_ENOUGH_OPAQUE_CALLS = 20  # to tell that the code is full of them
_MOST_EVENT_SECONDS = 10e-6  # any more is the program's own time
_WHOLE_ARRAY_STEPS = ("binary", "compare", "unary")
_OPERANDS = {
    **dict.fromkeys(
        ("load_attr", "load_method", "load_special", "before_with", "unary", "not", "to_bool", "unpack"), 1
    ),
    **dict.fromkeys(("branch", "branch_or_pop", "get_iter", "get_len", "match_flag", "list_extend"), 1),
    **dict.fromkeys(("unpack_star", "delete_attr", "dict_update"), 1),
    **dict.fromkeys(("yield", "wrap_yielded", "send", "get_awaitable", "get_aiter", "get_anext"), 1),
    "return": 1,  # C code may receive the value, and that is not watched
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


def _operand_count(step: Instruction) -> int:
    if step.name in ("call", "call_kw", "call_star"):
        return int(step.arg[0] + 2 if step.name == "call" else step.arg + 3)
    return _OPERANDS.get(step.name, 0)


# How to watch one instruction: where to note it, its position, itself, the top of its stack, the count of its operands,
# and whether it starts a pass.
Row = tuple[Feedback, int, Instruction, int, int, bool]


class Observer:
    """One observation. It ends when the first frame returns, after `patience` steps without news, or after `most`."""

    def __init__(
        self,
        patience: int,
        most: int,
        keep: Callable[[Listing], None],
        is_opaque: Callable[[object], bool],
        spend: Callable[[float], None],
        absorb: Callable[[BaseException], bool],
        header: tuple[Listing, int] | None = None,
        may_give_up: bool = False,
    ) -> None:
        """Prepare an observation.

        It counts the passes at a loop's `header`. If it `may_give_up`, it ends once there is clearly no gain.
        """
        self.spend, self.started, self.may_give_up, self.header = spend, 0.0, may_give_up, header
        self.passes = self.array_calls = self.array_elements = self.functions = 0
        self.array_sites: set[int] = set()
        self.saw_return = False
        self.patience, self.quiet, self.left = patience, patience, most
        self.is_opaque = is_opaque  # of a callee
        self.absorb = absorb  # an error of its own; False if the program is to see it
        self.news = self.events = self.opaque_calls = 0
        self.has_started = False
        self.keep = keep  # feedback lives as long as its listing
        self.tables: dict[int, dict[int, Row]] = {}
        self.codes: list[CodeType] = []
        self.frames: list[FrameType] = []
        self.called_at: dict[int, int] = {}  # the count of events at which each frame was called
        self.sites: set[int] = set()
        self.most_sites = 0  # if not 0, more would make the region too dear as yet
        self.running = 0  # the frame of the last event; 3.12 reports a hidden frame's return as its caller's
        self.trace = self._trace

    def sighting(self) -> Sighting:
        """Sum up what it has seen so far."""
        passes = max(1, self.passes) if self.saw_return or self.passes > 1 else 0
        counts = self.events, self.array_calls, self.array_elements, self.opaque_calls
        return Sighting(*counts, passes, self.functions, self.news, len(self.array_sites), len(self.sites))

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
        """Whether tracing the frame is harmless: it refreshes the dict that `locals()` has returned."""
        return not (frame.f_code.co_flags & OPTIMIZED and memory.word(frames.frame_address(frame) + layout.FRAME_NAMES))

    def _attach(self, frame: FrameType) -> None:
        frame.f_trace, frame.f_trace_opcodes = self.trace, True

    def _detach(self, frame: FrameType) -> None:
        frame.f_trace_opcodes = False
        del frame.f_trace
        if (called_at := self.called_at.pop(id(frame), None)) is not None:
            feedback = feedback_of(listing_of(frame.f_code))
            feedback.calls, feedback.work = feedback.calls + 1, feedback.work + self.events - called_at

    def stop(self) -> None:
        if sys.gettrace() is self.trace:
            sys.settrace(None)
        while self.frames:
            self._detach(self.frames.pop())
        self.spend(min(unpatched.thread_time() - self.started, self.events * _MOST_EVENT_SECONDS))
        self.tables.clear()
        self.codes.clear()
        self.trace = None  # type: ignore[assignment]

    def _table(self, frame: FrameType) -> dict[int, Row]:
        code = frame.f_code
        listing = listing_of(code)
        self.codes.append(code)
        self.functions += 1
        self.keep(listing)
        table = self.tables[id(code)] = {}
        feedback = feedback_of(listing)
        for pc, (step, unit) in enumerate(zip(listing.instructions, instruction_starts(code, listing), strict=True)):
            is_header = (listing, pc) == self.header
            if (count := _operand_count(step)) or is_header:
                table[2 * unit] = feedback, pc, step, len(listing.names) + step.depth, count, is_header
        return table

    @hidden
    def _trace(self, frame: FrameType, event: str, arg: Any) -> None:
        try:
            self._on_event(frame, event, arg)
            return
        except BaseException as caught:
            error = caught  # dealt with below, where a signal handler does not find it in `sys.exception()`
        try:
            self.stop()
            if not self.absorb(error):
                raise without_own_frames(error)
        finally:
            del error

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
                self.called_at[id(frame)] = self.events
                self._attach(frame)
        elif event == "exception":
            _note_exception(frame, arg[0])
        elif event == "return" and self.running == id(frame) and frame is self.frames[-1]:
            self._detach(self.frames.pop())
            self.saw_return = not self.frames
        elif event == "return" and frame is not self.frames[-1]:  # greenlets have switched; the frame must not be kept
            self.left = -1
        self.running = id(frame) if event != "return" else 0
        if self.quiet < 0 or self.left < 0 or not self.frames:
            self.stop()

    def _count_arrays(self, site: int, elements: int) -> None:
        if elements:
            self.array_calls += 1
            self.array_elements += elements
            self.array_sites.add(site)

    def _record(
        self, frame: int, feedback: Feedback, pc: int, step: Instruction, top: int, count: int, is_header: bool
    ) -> bool:
        self.passes += is_header
        if not count:
            return False
        site = feedback.site(pc)
        site.count += 1
        self.sites.add(id(site))
        if 0 < self.most_sites < len(self.sites):
            self.left = -1
        news, values = False, []
        for distance in range(1, count + 1):
            value = frames.read_slot(frame, top - distance)
            values.append(value)
            if id(value) in _REVEALING:
                self.left = -1
            if value is not NULL:
                news |= note_operand(site, distance, kinds.kind_of(value))
        callee = values[-2] if step.is_call and values[-1] is NULL else values[-1]
        if step.is_call:
            note_operand(
                site, CALLED_FUNCTION, kinds.kind_of(callee.__func__ if type(callee) is MethodType else callee)
            )
        if step.is_call and self.is_opaque(callee):
            self.opaque_calls += 1
            is_clear = self.may_give_up and self.opaque_calls > _ENOUGH_OPAQUE_CALLS
            if is_clear and observing.is_full_of_breaks(self.sighting()):
                self.left = -1
        elif step.name in _WHOLE_ARRAY_STEPS or (step.is_call and _is_numpys(values)):
            self._count_arrays(id(site), sizes.array_elements(values))
        if step.name in ("load_attr", "load_method", "store_attr"):
            news |= note_layout(feedback, values[0])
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
        feedback_of(listing).site(pc).failures.add(RAISED)
        feedback_of(listing).site(pc).raises += 1
        feedback_of(listing).raises_to_caller |= not listing.tried[pc] and _is_recursing(frame)


def _is_recursing(frame: FrameType) -> bool:
    """Whether one of the observed callers runs the same code."""
    caller = frame.f_back
    while caller is not None and caller.f_trace is not None:
        if caller.f_code is frame.f_code:
            return True
        caller = caller.f_back
    return False


def _lacks_field(instance: Any, name: str) -> bool:
    if (table := memory.own_dict(instance)) is not None:
        return not any(key is name for key in dict.keys(table))
    values, names = memory.inline_values(instance), memory.field_names(type(instance))
    return not (values and name in names and memory.word(values + 8 * names.index(name)))


def _jumps(when: str, value: Any) -> Any:
    """Return whether a branch on the value jumps, or a half where only user code could tell."""
    if "none" in when:
        return (value is None) == (when == "none")
    return bool(value) == (when == "true") if id(type(value)) in _TRUTHFUL else 0.5
