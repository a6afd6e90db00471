"""Watches a stretch of plain execution, callees included, and notes the kinds of operands and the ways of branches."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType, MethodDescriptorType, MethodType

from pijit.cpython import frames, layout, memory
from pijit.cpython.decode import Instruction
from pijit.cpython.frames import NULL, object_in_slot
from pijit.cpython.host import hidden, instruction_at, instruction_starts
from pijit.cpython.listing import OPTIMIZED, Listing, listing_of
from pijit.cpython.memory import WORDS
from pijit.feedback import sizes
from pijit.feedback.known_kinds import KnownKinds
from pijit.feedback.store import CALLED_FUNCTION, Feedback, feedback_of, note_layout, note_operand
from pijit.graph import ops
from pijit.graph.kinds import INT, INT_MAX, INT_MIN, Kind
from pijit.graph.nodes import RAISED, Site
from pijit.platform import unpatched
from pijit.platform.light_typing import Any
from pijit.runtime.interruptions import OWN_FILES, without_own_frames
from pijit.runtime.trigger import LEAST_RECURSION_ROOM
from pijit.strategy import observing
from pijit.strategy.facts import Sighting

_PATIENCE_FOR_NEWS = 40  # the more there is to see, the longer the gaps
_ENOUGH_OPAQUE_CALLS = 20  # to tell that the code is full of them
_ITEM_SAMPLES = 4  # runs of a call, at which the items of its arguments are looked at
_MOST_EVENT_SECONDS = 10e-6  # any more is the program's own time
_WARM_UP = range(8)  # 3.11 specialises a hidden function only once it has jumped back so often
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
    **dict.fromkeys(("call", "call_kw", "call_star"), 0),  # their arguments say how many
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


class Row:
    """How to watch one instruction. What is not given here is worked out when it first runs."""

    __slots__ = ("also", "distances", "feedback", "is_header", "pc", "site", "step", "top")

    also: "Callable[[Observer, Row, list[Any], Kind], bool] | None"
    site: Site

    def __init__(self, feedback: Feedback, pc: int, step: Instruction, top: int, is_header: bool) -> None:
        self.feedback, self.pc, self.step, self.top, self.is_header = feedback, pc, step, top, is_header
        self.distances: tuple[int, ...] = ()  # of its operands from the top of the stack


class Observer:
    """One observation. It ends when the first frame returns, after `patience` steps without news, or after `most`.

    `_trace` runs for every instruction and `_record` for nearly half of them, so those two make no needless call. They
    are hidden, which from 3.12 on also keeps them from being instrumented themselves.
    """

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
        self.patience = patience
        self.last = most  # the count of instructions after which it ends; other events bring that nearer
        self.deadline = min(patience, most)  # the same, unless there is news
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
        self.known = KnownKinds()
        self.opaque: dict[object, bool] = {}  # the answers of `is_opaque`, by a callee's kind or descriptor
        self.recursion_index = 0
        # The frame of the last event, if it is watched. 3.12 reports a hidden frame's return as its caller's.
        self.running: FrameType | None = None
        self.code: CodeType | None = None  # if it is the running frame's, the next two are that frame's too
        self.rows: dict[int, Row] = {}
        self.slots = WORDS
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
            self.recursion_index = frames.recursion_index()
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
        self.running = self.code = None
        while self.frames:
            self._detach(self.frames.pop())
        self.spend(min(unpatched.thread_time() - self.started, self.events * _MOST_EVENT_SECONDS))
        self.tables.clear()
        self.codes.clear()
        self.known.clear()
        self.opaque.clear()
        self.rows = {}
        self.trace = None  # type: ignore[assignment]

    def _table(self, frame: FrameType) -> dict[int, Row]:
        code = frame.f_code
        listing = listing_of(code)
        self.codes.append(code)
        self.functions += 1
        self.keep(listing)
        feedback, steps, variables = feedback_of(listing), listing.instructions, len(listing.names)
        header = self.header[1] if self.header is not None and self.header[0] is listing else -1
        table = self.tables[id(code)] = {
            2 * unit: Row(feedback, pc, step, variables + step.depth, pc == header)
            for pc, (step, unit) in enumerate(zip(steps, instruction_starts(code, listing), strict=True))
            if step.name in _OPERANDS or pc == header
        }
        return table

    def _turn_to(self, frame: FrameType) -> None:
        table = self.tables.get(id(frame.f_code))
        self.rows = self._table(frame) if table is None else table
        self.slots = WORDS[(frames.frame_address(frame) + layout.FRAME_SLOTS) >> 3 :]
        self.running, self.code = frame, frame.f_code

    def _end_soon(self) -> None:
        self.last = self.deadline = -1

    def _on_news(self) -> None:
        self.news += 1
        self.patience += _PATIENCE_FOR_NEWS
        self.deadline = min(self.last, self.events + self.patience)

    @hidden
    def _trace(self, frame: FrameType, event: str, arg: Any) -> None:
        try:
            if event == "opcode":
                self.events += 1
                if frame is not self.running or frame.f_code is not self.code:
                    self._turn_to(frame)
                    for _ in _WARM_UP if self.events == 1 else ():
                        pass
                row = self.rows.get(frame.f_lasti)
                if row is not None and self._record(row):
                    self._on_news()
            else:
                self.last -= 1
                self.deadline -= 1
                if event != "line" or frame is not self.running:
                    self._on_event(frame, event, arg)
            if self.events > self.deadline:
                self.stop()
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
        was_running, self.running, self.code = frame is self.running, None, None
        if event == "call":
            if memory.INTS[self.recursion_index] < 2 * LEAST_RECURSION_ROOM:
                self._end_soon()
            elif not frame.f_code.co_filename.startswith(OWN_FILES) and self._may_watch(frame):
                self.frames.append(frame)
                self.called_at[id(frame)] = self.events
                self._attach(frame)
                self.running = frame
        elif event != "return":
            self.running = frame
            if event == "exception":
                _note_exception(frame, arg[0])
        elif frame is not self.frames[-1]:  # greenlets have switched; the frame must not be kept
            self._end_soon()
        elif was_running:
            self._detach(self.frames.pop())
            self.saw_return = not self.frames
        if not self.frames:
            self._end_soon()

    def _prepare(self, row: Row) -> bool:
        """Complete the row of an instruction that is about to run. False if it has no operands."""
        step = row.step
        if count := _operand_count(step):
            row.site = row.feedback.site(row.pc)
            row.also = _note_product if step.name == "binary" and step.arg[0] == "*" else _ALSO.get(step.name)
            row.distances = tuple(range(1, count + 1))
            self.sites.add(id(row.site))
            if 0 < self.most_sites < len(self.sites):
                self._end_soon()
        return count > 0

    @hidden
    def _record(self, row: Row) -> bool:
        """Note the operands of the instruction that is about to run. True if there is news of their kinds."""
        if row.is_header:
            self.passes += 1
        if not row.distances and not self._prepare(row):
            return False
        site = row.site
        site.count += 1
        news = has_array = False
        values: list[Any] = []
        kind: Kind | None = None
        for distance in row.distances:
            bits = self.slots[row.top - distance]
            if bits < 2:
                values.append(NULL)
                continue
            value = object_in_slot(bits)
            values.append(value)
            if type(value) is int and INT_MIN < value <= INT_MAX:
                kind = INT
            elif (kind := self.known.by_class.get(id(type(value))) or self.known.by_object.get(id(value))) is None:
                kind = self.known.find(value)
                has_array = has_array or type(value) is self.known.array_class
                if id(value) in _REVEALING:
                    self._end_soon()
            seen = site.operands.get(distance)
            if seen is not None and kind in seen:
                seen[kind] += 1
            else:
                news |= note_operand(site, distance, kind)
        if kind is not None and row.also is not None:
            news |= row.also(self, row, values, kind)
        if has_array:
            self._count_arrays(row, values, kind)
        return news

    def _count_arrays(self, row: Row, values: list[Any], kind: Any) -> None:
        is_numpys_call = row.step.is_call and not self._is_opaque(_callee(values), kind) and _is_numpys(_callee(values))
        if (is_numpys_call or row.step.name in _WHOLE_ARRAY_STEPS) and (elements := sizes.array_elements(values)):
            self.array_calls += 1
            self.array_elements += elements
            self.array_sites.add(id(row.site))

    def _is_opaque(self, callee: Any, kind: Kind) -> bool:
        key = callee if type(callee) is MethodDescriptorType else None if kind.test == "type" else kind
        if key is None:
            return self.is_opaque(callee)
        if key not in self.opaque:
            self.opaque[key] = self.is_opaque(callee)
        return self.opaque[key]


# What some instructions show besides the kinds of their operands. Each of these gets the operands from the top of the
# stack down, and the kind of the deepest, and says whether it has found news.


def _note_items(observer: Observer, row: Row, values: list[Any]) -> None:
    """Note an item of each list or tuple, under its distance negated. C code such as `sum` would show none."""
    for distance, value in enumerate(values, 1):
        if (type(value) is list or type(value) is tuple) and (first := value[:1]):
            note_operand(row.site, -distance, observer.known.find(first[0]))


def _note_call(observer: Observer, row: Row, values: list[Any], kind: Kind) -> bool:
    callee = _callee(values)
    note_operand(
        row.site, CALLED_FUNCTION, observer.known.find(callee.__func__) if type(callee) is MethodType else kind
    )
    if row.site.count <= _ITEM_SAMPLES:
        _note_items(observer, row, values)
    if observer._is_opaque(callee, kind):
        observer.opaque_calls += 1
        is_clear = observer.may_give_up and observer.opaque_calls > _ENOUGH_OPAQUE_CALLS
        if is_clear and observing.is_full_of_breaks(observer.sighting()):
            observer._end_soon()
    return False


def _note_starred_call(observer: Observer, row: Row, values: list[Any], kind: Kind) -> bool:
    arguments = values[row.step.arg]
    if (type(arguments) is tuple or type(arguments) is list) and len(row.site.lengths) < 4:
        row.site.lengths.add(len(arguments))
    return _note_call(observer, row, values, kind)


def _note_load(observer: Observer, row: Row, values: list[Any], kind: Kind) -> bool:
    return note_layout(row.feedback, values[0])


def _note_store(observer: Observer, row: Row, values: list[Any], kind: Kind) -> bool:
    if row.site.count < 30 and _lacks_field(values[0], row.step.arg):
        row.site.failures.add(ops.FIELD_SET.name)
    return note_layout(row.feedback, values[0])


def _note_branch(observer: Observer, row: Row, values: list[Any], kind: Kind) -> bool:
    row.site.taken += _jumps(row.step.arg, values[0])
    return False


def _note_branch_or_pop(observer: Observer, row: Row, values: list[Any], kind: Kind) -> bool:
    row.site.taken += _jumps("true" if row.step.arg else "false", values[0])
    return False


def _note_product(observer: Observer, row: Row, values: list[Any], kind: Kind) -> bool:
    right, left = values
    if kind is INT and type(right) is int and INT_MIN < right <= INT_MAX and not INT_MIN <= left * right <= INT_MAX:
        row.site.failures.add(ops.INT_OPS["mul"].name)
    return False


_ALSO = {
    "call": _note_call,
    "call_kw": _note_call,
    "call_star": _note_starred_call,
    "load_attr": _note_load,
    "load_method": _note_load,
    "store_attr": _note_store,
    "branch": _note_branch,
    "branch_or_pop": _note_branch_or_pop,
}


def _callee(operands: list[Any]) -> Any:
    return operands[-2] if operands[-1] is NULL else operands[-1]


def _is_numpys(callee: object) -> bool:
    """Whether it may be one of NumPy's functions or methods."""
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
