"""Makes the code of a *twin*: the same function, whose operations are followed.

Each operation becomes a call that records it. Before the instructions of a stretch, its site is offered their work.
A variable that stretches use has a *shadow*, which holds its value's address. So the tape need not hear of the value
unless other instructions load it.
"""

from collections.abc import Callable
from types import CodeType

from pijit.cpython import splicing
from pijit.cpython.listing import SUSPENDS, Listing
from pijit.gradients import calls, iterating, members, operators, unseen
from pijit.gradients.stretches import Step, Stretch, steps_of
from pijit.gradients.tape import UNKNOWN, Tape, current_or

_TAPE = ".tape"
# The functions that take an instruction's place, with the number of its operands.
_REPLACED: dict[str, tuple[object, int]] = {
    "binary": (operators.binary, 2),
    "compare": (operators.compare, 2),
    "unary": (operators.unary, 1),
    "get_item": (members.get_item, 2),
    "get_slice": (members.get_slice, 3),
    "set_item": (members.set_item, 3),
    "set_slice": (members.set_slice, 4),
    "load_attr": (members.get_attribute, 1),
    "load_method": (members.get_attribute, 1),
    "load_super": (members.get_from_super, 3),
    "store_attr": (members.set_attribute, 2),
}
_ITERATING = ("get_iter", "unpack", "unpack_star", "list_extend", "set_update")


def _shadow(slot: int) -> str:
    return f".address{slot}"


class _Rewriter:
    def __init__(self, listing: Listing, stretches: list[Stretch], site_for: Callable[[Stretch], object]) -> None:
        self.listing, self.steps, self.site_for = listing, steps_of(listing), site_for
        every = [part for stretch in stretches for part in (stretch, *stretch.parts)]
        self.shadowed = sorted({slot for stretch in every for slot in stretch.inputs + stretch.outputs})
        self.out = splicing.Splicer(listing, [_TAPE, *map(_shadow, self.shadowed)] if stretches else [])
        self.callees = splicing.callee_depths(listing)
        self.placed: set[int] = set()

    def begin(self) -> None:
        self._current_tape()
        self.out.store(_TAPE)
        for slot in self.shadowed:
            self._forget(slot)

    def _current_tape(self) -> None:
        self.out.constant(None)
        self.out.call_on_top(current_or, 1)

    def _forget(self, slot: int) -> None:
        self.out.constant(UNKNOWN)
        self.out.store(_shadow(slot))

    def _arrive(self, step: Step) -> None:
        self.out.stand_at(step.pc)
        if step.pc not in self.placed:
            self.placed.add(step.pc)
            self.out.place_instruction(step.pc)

    def copy(self, start: int, end: int, stretches: tuple[Stretch, ...]) -> None:
        for stretch in stretches:
            self.copy(start, stretch.start, ())
            self._offer(stretch)
            start = stretch.end
        for step in self.steps[start:end]:
            self._arrive(step)
            self._follow(step)

    def _offer(self, stretch: Stretch) -> None:
        out, declined, done = self.out, self.out.new_label(), self.out.new_label()
        self._arrive(self.steps[stretch.start])
        if self.listing.code.co_flags & SUSPENDS:
            self._change_tapes()
        out.constant(self.site_for(stretch))
        out.get_attribute("run")
        out.load(_TAPE)
        for slot in stretch.inputs:
            out.load(slot)
            out.load(_shadow(slot))
        for slot in stretch.cells:
            out.load_cell(slot)
        for name in stretch.global_names:
            out.load_global(name)
        out.call(1 + 2 * len(stretch.inputs) + len(stretch.cells) + len(stretch.global_names))
        out.add("COPY", 1)
        out.jump_if_none(declined)
        out.unpack(2 * len(stretch.outputs) + len(stretch.kept) + stretch.results)
        for slot in stretch.outputs:
            out.store(slot)
            out.store(_shadow(slot))
        for slot in stretch.kept:
            out.store(_shadow(slot))
        out.add("JUMP_FORWARD", done)
        out.place(declined)
        out.add("POP_TOP")
        self.copy(stretch.start, stretch.end, stretch.parts)
        out.place(done)

    def _change_tapes(self) -> None:
        """A generator may outlive the call that made it."""
        same = self.out.new_label()
        self._current_tape()
        self.out.load(_TAPE)
        self.out.add("IS_OP", 1)
        self.out.jump_if_false(same)
        self.begin()
        self.out.place(same)

    def _publish(self, slot: int) -> None:
        out, known = self.out, self.out.new_label()
        out.load(_shadow(slot))
        out.constant(0)
        out.compare_greater()
        out.jump_if_false(known)
        out.constant(Tape.publish)
        for variable in (_TAPE, slot, _shadow(slot)):
            out.load(variable)
        out.call(3)
        out.store(slot)
        self._forget(slot)
        out.place(known)

    def _follow(self, step: Step) -> None:
        out, (pc, name, arg, _) = self.out, step
        instruction = self.listing.instructions[pc]
        if name in ("load_local", "take_local") and arg in self.shadowed:
            self._publish(arg)
        if name in _REPLACED:
            function, count = _REPLACED[name]
            settings = (
                ()
                if arg is None
                else arg
                if name in ("binary", "compare")
                else arg[:1]
                if name == "load_super"
                else (arg,)
            )
            for setting in settings:
                out.constant(setting)
            out.call_on_top(function, count + len(settings))
            if name in ("set_item", "set_slice", "store_attr"):
                out.add("POP_TOP")
            elif splicing.leaves_empty_slot(self.listing, pc):
                out.make_callee()
            return
        if pc in self.callees:
            out.replace_at(self.callees[pc], calls.callee)
            if name == "call_star":
                out.replace_at(1 + arg, iterating.iterable)
        elif name in _ITERATING:
            out.replace_at(1, iterating.iterable)
        elif splicing.enters_context(self.listing, pc):
            out.replace_at(1, iterating.context)
        elif name == "format":
            out.replace_at(1 + arg[1], unseen.spelt)
        elif name == "match_class":
            for _ in range(3):
                out.add("COPY", 3)
            out.call_on_top(members.check_pattern, 3)
            out.add("POP_TOP")
        if instruction.name != "pair":
            out.keep(pc)
        else:
            (out.load if name == "load_local" else out.store)(arg)
        if name in ("store_local", "delete_local") and arg in self.shadowed:
            self._forget(arg)


def rewrite(listing: Listing, stretches: list[Stretch], site_for: Callable[[Stretch], object]) -> CodeType:
    rewriter = _Rewriter(listing, stretches, site_for)
    for pc in range(listing.start):
        rewriter.out.stand_at(pc)
        rewriter.out.place_instruction(pc)
        rewriter.out.keep(pc)
    if stretches:
        rewriter.begin()
    body = next(index for index, step in enumerate(rewriter.steps) if step.pc == listing.start)
    rewriter.copy(body, len(rewriter.steps), tuple(stretches))
    return rewriter.out.finish()
