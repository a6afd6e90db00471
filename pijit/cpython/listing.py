"""A code object decoded once, with its loops and the liveness of its variables."""

import weakref
from collections.abc import Callable, Sequence
from types import CodeType

from pijit.cpython import decode
from pijit.cpython.copies import OldStamp
from pijit.cpython.copies import original_of as original_of
from pijit.cpython.decode import Handler, Instruction
from pijit.cpython.originals import functools
from pijit.platform.light_typing import Any

cached_property = functools.cached_property

OPTIMIZED, VARARGS, VARKEYWORDS, GENERATOR, COROUTINE, ITERABLE_COROUTINE, ASYNC_GENERATOR = 1, 4, 8, 32, 128, 256, 512
SUSPENDS = GENERATOR | COROUTINE | ITERABLE_COROUTINE | ASYNC_GENERATOR

_READS = ("load_local", "take_local", "delete_local", "load_deref", "store_deref", "delete_deref", "make_cell")
_WRITES = ("store_local", "take_local", "delete_local", "make_cell")
_LITTLE_WORK, _CALL_SIZE = 24, 12  # instructions that would not repay a gate, and what a call counts as
_SUSPENDING = ("yield", "wrap_yielded", "send", "get_awaitable", "get_aiter", "get_anext")
_GATE_MAY_PRECEDE = frozenset(
    "load_local load_const load_global load_callee load_name load_deref load_attr load_method store_local store_name "
    "store_global store_deref pair push_null call call_kw build_list get_iter".split()
)


def steps(instruction: Instruction) -> tuple[tuple[str, Any], ...]:
    return instruction.arg if instruction.name == "pair" else ((instruction.name, instruction.arg),)


class Listing(OldStamp):
    """What is known of one original code object. Its armed code keeps it alive."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.hosts: Sequence[weakref.ref[CodeType]] = ()  # the armed code that has been made of it
        self.attachment: object = None  # for `feedback/store.py`, whose notes live as long as this does

    def __reduce__(self) -> tuple[Any, ...]:
        return listing_of, (self.code,)

    @cached_property
    def instructions(self) -> list[Instruction]:
        return decode.decode(self.code)

    @cached_property
    def start(self) -> int:
        return decode.body_start(self.instructions)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return decode.slot_names(self.code)

    @cached_property
    def positions(self) -> list[tuple[int | None, ...]]:
        return list(self.code.co_positions())

    def line(self, pc: int) -> int:
        return self.positions[self.instructions[pc].raw[-1].start][0] or self.code.co_firstlineno

    def yields_on(self, line: int | None) -> tuple[int, ...]:
        return tuple(pc for pc, step in enumerate(self.instructions) if step.name == "yield" and self.line(pc) == line)

    def successors(self, pc: int) -> list[int]:
        instruction = self.instructions[pc]
        found = [pc + 1] if instruction.falls_through and pc + 1 < len(self.instructions) else []
        return [*found, instruction.target] if instruction.target >= 0 else found

    @cached_property
    def handlers(self) -> list[Handler | None]:
        return decode.handlers_by_instruction(self.code, self.instructions)

    @cached_property
    def tried(self) -> list[bool]:
        """Whether an exception at each instruction would meet an `except`, a `finally`, a `with` or an `async for`."""

        def is_tried(pc: int) -> bool:
            handler = self.handlers[pc]
            return handler is not None and (
                self.instructions[handler.target].name in ("push_exc_info", "end_async_for") or is_tried(handler.target)
            )

        if not self.code.co_exceptiontable:
            return [False] * len(self.instructions)
        return list(map(is_tried, range(len(self.instructions))))

    def _exits(self, pc: int) -> list[int]:
        found, handler = self.successors(pc), self.handlers[pc]
        return found if handler is None else [*found, handler.target]

    @cached_property
    def ranks(self) -> list[float]:
        """The instructions' places in program order. Newer releases move handlers to the end; here they follow the last
        instruction that they cover, at a fraction below a half.
        """
        count = len(self.instructions)
        if not self.code.co_exceptiontable:
            return list(range(count))
        usual, anchors = self._reachable(self.start, self.successors), dict[int, int]()
        for pc in range(count):
            anchor = pc if pc in usual else anchors.setdefault(pc, pc)
            for to in self._exits(pc):
                if to > pc and to not in usual:
                    anchors[to] = max(anchor, anchors.get(to, 0))
        return [pc if pc in usual else anchors[pc] + (pc + 1) / (4 * count) for pc in range(count)]

    @cached_property
    def joins(self) -> frozenset[int]:
        return frozenset(instruction.target for instruction in self.instructions)

    @cached_property
    def loops(self) -> dict[int, int]:
        """The last instruction of each loop, by its header. A handler's jump on to the main line is no loop."""
        ends: dict[int, int] = {}
        for pc, instruction in enumerate(self.instructions):
            header = instruction.target
            if 0 <= header <= pc and instruction.depth >= 0:
                last, first = self.ranks[pc], self.ranks[header]
                if first <= last and pc in self._reachable(header, self._exits, pc):
                    ends[header] = max(ends.get(header, 0), int(last) if first == header else pc)
        return ends

    def rank_after(self, header: int) -> float:
        """A place that follows all of the loop, and comes before what follows it."""
        end = self.loops[header]
        return end + 0.5 if self.ranks[end] == end else self.ranks[end] + 1e-9

    def _reachable(self, start: int, following: Callable[[int], list[int]], goal: int = -1) -> set[int]:
        seen, pending = {start}, [start]
        for nearest in pending:  # so that the search for a loop's end does not cross all that follows the loop
            if goal in seen:
                break
            for pc in following(nearest):
                if pc not in seen:
                    seen.add(pc)
                    pending.append(pc)
        return seen

    def enclosing_loops(self, pc: int) -> list[int]:
        return sorted(header for header, end in self.loops.items() if header <= pc <= end)

    def is_in_loop(self, pc: int) -> bool:
        """Whether the instruction is in a loop, or in a handler that belongs to one."""
        return bool(self.enclosing_loops(int(self.ranks[pc])))

    @cached_property
    def rebound(self) -> frozenset[int]:
        """The variables that the body may assign or delete."""
        return frozenset(
            arg for step in self.instructions[self.start :] for name, arg in steps(step) if name in _WRITES
        )

    @cached_property
    def deleted_in_loops(self) -> frozenset[str]:
        """The globals that a loop deletes, as after `except ... as` in a module."""
        deleting = [pc for pc, step in enumerate(self.instructions) if step.name in ("delete_global", "delete_name")]
        return frozenset(self.instructions[pc].arg for pc in deleting if self.is_in_loop(pc))

    @cached_property
    def live(self) -> list[int]:
        """For each instruction, a bit for each variable that may be read before it is written, exceptions aside."""
        live = [0] * len(self.instructions)
        changed = True
        while changed:
            changed = False
            for pc in reversed(range(len(live))):
                bits = 0
                for successor in self.successors(pc):
                    bits |= live[successor]
                for name, arg in reversed(steps(self.instructions[pc])):
                    if name in _READS:
                        bits |= 1 << arg
                    elif name in _WRITES:
                        bits &= ~(1 << arg)
                if bits != live[pc]:
                    live[pc], changed = bits, bool(self.loops)
        return live

    @cached_property
    def guards_a_yield(self) -> bool:
        """Whether closing the suspended generator could run one of its own handlers."""
        return any(step.name == "yield" and is_tried for step, is_tried in zip(self.instructions, self.tried))

    @property
    def is_coroutine(self) -> bool:
        return bool(self.code.co_flags & COROUTINE)

    def delegates_at(self, pc: int) -> bool:
        """Whether this yield is that of a `yield from` or an `await`."""
        return self.instructions[pc - 1].name == "send"

    def may_suspend_at(self, pc: int) -> bool:
        """Whether the instruction is a yield, or one of those that lead up to one."""
        name = self.instructions[pc].name
        if name == "get_iter":
            return any(step.name == "send" for step in self.instructions[pc + 1 : pc + 3])
        return name in _SUSPENDING

    @cached_property
    def hands_on_eval(self) -> bool:
        """Whether it loads `eval` or `exec` other than to call it, as for `map(eval, words)`."""
        loads = [pc for pc, step in enumerate(self.instructions) if step.name in ("load_global", "load_name")]
        steps = self.instructions
        return any(steps[pc].arg in ("eval", "exec") and steps[pc - 1].name != "push_null" for pc in loads)

    @cached_property
    def loop_gates(self) -> list[int]:
        """The loop headers at which compiled code can be entered; `yield from` loops must stay in one piece."""
        return [header for header in self.loops if self.instructions[header].name != "send"]

    @cached_property
    def resuming_gates(self) -> list[int]:
        """Where compiled code can take over after a yield, if there is work to do before the next gate or yield."""
        found = []
        for pc, step in enumerate(self.instructions if self.code.co_flags & SUSPENDS else ()):
            if step.name == "yield" and step.depth >= 0:
                at = self.next_gate(self.instructions[pc - 1].target if self.delegates_at(pc) else pc + 1)
                found += [at] if at is not None and self._has_work_from(at) else []
        return found

    def _has_work_from(self, start: int) -> bool:
        def following(pc: int) -> list[int]:
            return [] if pc in self.loop_gates or self.instructions[pc].name == "yield" else self.successors(pc)

        ahead = [self.instructions[pc] for pc in self._reachable(start, following)]
        return len(ahead) + _CALL_SIZE * sum(step.is_call for step in ahead) > _LITTLE_WORK

    def raises_after(self, pc: int) -> bool:
        """Whether the straight line from this instruction ends in a `raise`."""
        ends = (step for step in self.instructions[pc:] if step.target >= 0 or not step.falls_through)
        return next(ends).name == "throw"

    def next_gate(self, pc: int) -> int | None:
        """The first instruction from `pc` on, in a straight line, before which a gate can stand."""
        while pc < len(self.instructions) and self.instructions[pc].depth >= 0:
            instruction = self.instructions[pc]
            if instruction.name in _GATE_MAY_PRECEDE or pc in self.loop_gates:
                return pc
            if pc == self.start and instruction.name == "jump":  # over a dead gate, in a copy of armed code
                return pc
            if not instruction.falls_through:
                break
            pc += 1
        return None


_listings: weakref.WeakValueDictionary[int, Listing] = weakref.WeakValueDictionary()


def listing_of(code: CodeType) -> Listing:
    code = original_of(code)
    return _listings.get(id(code)) or _listings.setdefault(id(code), Listing(code))
