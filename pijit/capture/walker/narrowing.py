"""Finds out a value's kind where an instruction needs it: from feedback and examples, behind guards and branches."""

from collections.abc import Callable
from typing import Any

from pijit.capture.walker.builder import Builder
from pijit.capture.walker.hints import ITEMS, Made, kind_of_example
from pijit.capture.walker.session import Session
from pijit.capture.walker.state import Opaque, Unexpected
from pijit.cpython import layout, memory
from pijit.feedback.store import CALLED_FUNCTION
from pijit.graph import forms, kinds, ops
from pijit.graph.kinds import ANY, INT, UINT, UNBOUND, Kind
from pijit.graph.nodes import (
    Graph,
    Value,
    ValueNode,
)
from pijit.graph.ops import Op
from pijit.reasons import Reason

MOST_KINDS = 8
_INNER_OPERANDS = 1000  # feedback numbers for values that are not on the stack


class Narrower(Builder):
    def __init__(self, session: Session, graph: Graph) -> None:
        super().__init__(session, graph)
        self.entry_examples: dict[ValueNode, Kind] = {}  # parameters that may be guarded on entry
        self.entry_guards: list[ValueNode] = []
        self.inner_operands = 0

    def narrow(self, value: Value, guess: Kind | None = None, group: Callable[[Kind], Any] | None = None) -> Value:
        """Give the value a kind that is specific enough to act on, behind whatever guards and branches that takes.

        Classes for which `group` gives the same answer share one path, and the result has their union as its kind.
        """
        node = self.view(value)
        if not isinstance(node, ValueNode) or node.is_const or kinds.is_final(node.kind):
            if isinstance(node, ValueNode) and node.kind.is_odd:
                raise Opaque("an object with such a metaclass")
            return (
                self.const(node.kind.subject) if isinstance(node, ValueNode) and node.kind.test == "identity" else node
            )
        base = node.base
        if node is not base and node.kind.test == "type":  # it has been narrowed as far as was thought useful
            return node
        if base in self.entry_examples and base not in self.entry_known and self._may_guard_entry(node):
            return self._guard_entry(base)
        operand = self._operand_number(base)
        options, complete = self._likely_kinds(node, operand, guess)
        if group is not None:
            options = self._grouped(node, options, group)
            complete = complete or kinds.covers(kinds.join(options), node.kind)
        if options == [node.kind]:
            return node
        for option in options[:-1]:
            if self.choose(self.emit(ops.TEST_KIND, node, attr=option)):
                return self._refine(ops.ASSUME_KIND, node, option, operand)
        return self._refine(ops.ASSUME_KIND if complete else ops.GUARD_KIND, node, options[-1], operand)

    def _grouped(self, node: ValueNode, options: list[Kind], group: Callable[[Kind], Any]) -> list[Kind]:
        """Join the kinds that share a path.

        Related classes met elsewhere join for nothing, which saves an exit later.
        """
        groups: dict[Any, list[Kind]] = {}
        for option in options:
            groups.setdefault(group(option) or option, []).append(option)
        self.session.classes.update(dict.fromkeys(option for option in options if option not in groups))
        for other in self.session.classes:
            members = groups.get(group(other)) if other not in options and kinds.admits(node.kind, other) else None
            if (
                members
                and len(members) < MOST_KINDS
                and memory.bases_of(other.cls)[-2] is memory.bases_of(members[0].cls)[-2]
            ):
                members.append(other)
        return [kinds.join(members) for members in groups.values()]

    def likely_kinds(self, value: Value) -> set[Kind]:
        """Give the kinds that `narrow` would tell apart."""
        node = self.view(value)
        if not isinstance(node, ValueNode) or node.is_const or kinds.is_final(node.kind):
            return {node.kind} if isinstance(node, ValueNode) else set()
        if node.base in self.entry_examples and node.base not in self.entry_known:
            return {self.entry_examples[node.base]}
        inner_operands = self.inner_operands
        try:
            return set(self._likely_kinds(node, self._operand_number(node.base), None)[0])
        finally:
            self.inner_operands = inner_operands

    def seen_kinds(self, node: ValueNode) -> list[Kind]:
        """List the kinds that the value is known or thought to have here, however many they are."""
        view = self.view_of(node)
        if all(member.cls is not None for member in view.kind.members):
            return [member for member in kinds.ordered(view.kind) if member.is_alive]
        inner_operands, operand = self.inner_operands, self._operand_number(node.base)
        self.inner_operands = inner_operands
        seen = () if node.base in self.session.unknowable else self.site.operands.get(operand, ())
        return [kind for kind in seen or self.hints.kinds(node) if kind.is_alive]

    def hint_as_seen(self, top: Value) -> None:
        """Pass on the kinds that the top of the stack was seen to have here, to code that has no feedback itself."""
        node = self.view(top)
        seen = [kind for kind in self.site.operands.get(1, ()) if kind.is_alive and self.options.compile_by_trace]
        if seen and isinstance(node, ValueNode) and not kinds.is_final(node.kind):
            examples = [each for each in self.hints.of(node) if kind_of_example(each) in seen]
            self.hints.set(node, [*examples, *(Made(kind) for kind in seen)])

    def hint_items_as_seen(self) -> None:
        """Do the same for the items of a call's arguments, where they have no examples."""
        operands = self.site.operands if self.options.compile_by_trace else {}
        for distance in [-operand for operand in operands if operand < 0]:
            node = self.view(self.frame.slots[-distance])
            if isinstance(node, ValueNode) and not self.hints.items(node):
                items = [Made(kind) for kind in operands[-distance] if kind.is_alive]
                seen = [kind for kind in operands.get(distance, ()) if kind.cls is list or kind.cls is tuple]
                self.hints.set(node, [Made(kind, {ITEMS: items}) for kind in seen])

    def assume_kind(self, node: ValueNode, kind: Kind) -> None:
        """Note what every path to here has checked."""
        moved = self.state.moved
        self._refine(ops.ASSUME_KIND, node, kind, 0)
        self.state.moved = moved

    def speculate(self, node: ValueNode, kind: Kind) -> None:
        """Guard on a kind that nothing here needs, unless that has gone wrong before."""
        if node.base in self.entry_examples:
            self._guard_entry(node.base)
        elif not self.failed(ops.GUARD_KIND):
            self._refine(ops.GUARD_KIND, node, kind, 0)

    def _operand_number(self, base: ValueNode) -> int:
        frame = self.frame
        for distance, value in enumerate(reversed(frame.slots[len(frame.listing.names) :]), 1):
            if value is base:
                return distance
            if (shape := self.shape(value, forms.METHOD)) is not None and shape.fields[0] is base:
                return CALLED_FUNCTION
        self.inner_operands += 1
        return _INNER_OPERANDS + self.inner_operands

    def _likely_kinds(self, node: ValueNode, operand: int, guess: Kind | None) -> tuple[list[Kind], bool]:
        """List the kinds to try in order, and say whether they are all that the value can be."""
        if node.base in self.session.unknowable:
            raise Opaque(reason=Reason.MANY_TYPES)
        site = self.site
        members = {m.detail if m.test == "shadow" else m for m in node.kind.members if m is not UNBOUND}
        by_trace = self.options.compile_by_trace
        counts = site.operands.get(operand, {}) if by_trace else {}
        seen = [k for k in sorted(counts, key=counts.__getitem__, reverse=True) if k.is_alive]
        seen = [kind for kind in seen if any(kinds.admits(member, kind) for member in members)]
        certain = sorted((m for m in members if kinds.is_final(m)), key=lambda kind: kind.name)
        if len(certain) == len(members):
            options = list(dict.fromkeys(seen + [kind for kind in certain if kind.unboxed or not seen]))
            return options, len(options) == len(members)
        if len(counts) > MOST_KINDS:  # in this caller there may still be few, if the examples say so
            if self.failed(ops.GUARD_KIND) or not 0 < 2 * len(self.hints.kinds(node)) <= MOST_KINDS:
                raise Opaque(reason=Reason.MANY_TYPES)
            seen = []
        if not site.count or not seen:
            hinted = [kind for kind in self.hints.kinds(node) if kinds.admits(node.kind, kind)]
            seen += [kind for kind in hinted if kind is not kinds.NONE] or hinted
        options = list(dict.fromkeys(seen + [kind for kind in certain if kind.unboxed and len(certain) <= 3]))
        if options and not (options := [kind for kind in options if not kind.is_odd]):
            raise Opaque("an object with such a metaclass")
        if not options and (guess or (len(members) == 1 and node.kind.cls is int)):
            options = [guess if guess and kinds.admits(node.kind, guess) else node.kind]
        if not by_trace and (not options or options == [ANY] or self.failed(ops.GUARD_KIND)):
            raise Opaque("a value whose type only running could show")
        if not options or options == [ANY]:
            raise Unexpected(Reason.UNKNOWN_TYPE, node, operand)
        self.session.has_met_words |= UINT in options and UINT not in members
        if options == [INT] and self._may_be_word(node):
            options = [UINT, INT]
        if UINT in options and INT in options and INT not in members and not self.failed(ops.GUARD_KIND):
            options.remove(INT)  # the small values of an unsigned word
        options.sort(key=lambda kind: not kinds.is_final(kind))  # a class's own test also passes its finer kinds
        return options, False

    def _may_be_word(self, node: ValueNode) -> bool:
        """Whether to expect all 64 bits of an integer that has only been seen small. Masks and hashes come and go."""
        step = self.frame.listing.instructions[self.frame.pc]
        is_bitwise = step.name == "binary" and step.arg[0] in ("&", "|", "^")
        return is_bitwise and self.session.has_met_words and node.kind is ANY and not self.failed(ops.GUARD_KIND)

    def _refine(self, op: Op, node: ValueNode, kind: Kind, operand: int) -> ValueNode:
        refined = self.emit(op, node, attr=kind, kind=kind)
        refined.place = self.place(operand)
        refined = self._adopt(refined, node)
        self.state.known[node.base] = refined
        return refined

    def _adopt(self, refined: ValueNode, node: ValueNode) -> ValueNode:
        if refined.kind.test == "identity":
            return self.const(refined.kind.subject)
        if refined.kind is kinds.NONE:
            return self.none
        if not refined.kind.unboxed:
            refined.viewed = node.base
        return refined

    def _may_guard_entry(self, node: ValueNode) -> bool:
        """Say whether to guard a parameter on entry. Not if this instruction takes several classes in its stride."""
        if not memory.type_flags(self.entry_examples[node.base].cls) & layout.HEAP_TYPE_FLAG:
            return True
        return len(self.site.operands.get(self._operand_number(node.base), ())) < 2

    def _guard_entry(self, param: ValueNode) -> ValueNode:
        kind = self.entry_examples[param]
        guard = ValueNode(ops.GUARD_KIND, (param,), kind, kind)
        guard.checkpoint = self.graph.blocks[0].nodes[0]
        self.entry_guards.append(guard)
        self.entry_known[param] = self._adopt(guard, param)
        return self.entry_known[param]

    def node(self, value: Value, guess: Kind | None = None) -> ValueNode:
        """Narrow the value, and build it if it is virtual."""
        found = self.narrow(value, guess)
        return found if isinstance(found, ValueNode) else self.narrow(self.real(found), guess)  # type: ignore[return-value]

    def assured(self, value: Value, kind: Kind) -> Value:
        """Narrow a value whose kind follows from the bytecode."""
        view = self.view(value)
        if isinstance(view, ValueNode) and view.kind is not kind:
            return self._refine(ops.GUARD_KIND, view, kind, 0)
        return view
