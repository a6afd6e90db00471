"""Differentiates a stretch number by number, as it runs. Short vectors count as their elements.

All that goes on the tape is an edge from each result to each input that it depends on. So a loop of such stretches
allocates nothing, and its way back is one native loop over the edges.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pijit.gradients import rules
from pijit.gradients.guarding import is_array
from pijit.gradients.rules import Rule
from pijit.gradients.source import NeedsArrays, Source, Value
from pijit.gradients.tape import Tape

_SHORT = 8  # elements
_MOST_LINES = 1500
_SUMS = {rules.RULES[np.sum]: False, rules.RULES[np.mean]: True}
_DOTS = (rules.RULES[np.dot], rules.RULES[np.matmul], rules.RULES[np.inner], rules.RULES[np.vdot])
_COPIES = (rules.RULES[np.copy],)


class Node:
    """One number. It has an address, or terms: the numbers that it is computed from, each with its slope."""

    def __init__(self, order: int, terms: list[tuple["Node", str]], address: str = "", flag: str = "") -> None:
        self.order, self.terms, self.address = order, terms, address
        self.flags: frozenset[str] = frozenset([flag] if address else ()).union(*(node.flags for node, _ in terms))


class Memory(NamedTuple):
    """The expressions for an array's first address and its steps."""

    start: str
    steps: list[str]


_ALWAYS = "1"  # the flag of a number that is sure to be active; any other flag is an address, which may be 0


def _times(first: str, second: str) -> str:
    return second if first == "1.0" else first if second == "1.0" else f"{first} * {second}"


class ByNumbers:
    """The `slope` of a float is a `Node`, that of a new vector a list of them, and that of another array a `Memory`."""

    def __init__(self, source: Source, tape: Tape, shadows: dict[str, int], once_active: set[int]) -> None:
        self.source, self.tape, self._shadows = source, tape, shadows
        self._once_active = once_active  # the floats that were active in any trace, by the order of asking
        self._asked = self._nodes = self._addresses = 0
        self._edges: list[tuple[str, str, str]] = []
        self._moves: list[tuple[str, str]] = []
        self._stored: list[tuple[str, Node | None]] = []
        self._elements: dict[str, Node] = {}
        self._store: list[str] = []

    def _node(self, terms: Iterable[tuple[Node | None, str]] = (), address: str = "", flag: str = "") -> Node | None:
        self._nodes += 1
        known = [(node, slope) for node, slope in terms if node]
        return Node(self._nodes, known, address, flag) if known or address else None

    def ask(self, value: Value) -> None:
        source, text, shadow = self.source, value.text, value.shadow
        known = self._shadows.get(shadow, -1)
        if not is_array(value):
            value.shadow = address = source.address_of(text, shadow)
            self._asked += 1
            if known > 0 or (known < 0 and id(value.example) in self.tape.nodes):
                self._once_active.add(self._asked)
            if self._asked in self._once_active:
                value.slope = self._node(address=address, flag=address)
            else:
                source.guard(f"{address} == 0")
        elif known > 0:
            source.guard(f"{shadow} > 0")
            value.slope = Memory(shadow, ["1"])
        else:
            if shadow:
                source.guard(f"{shadow} <= 0")
            self._locate(value, self.tape.locate(value.example) is not None)

    def _locate(self, value: Value, is_active: bool) -> None:
        place = self.source.place_of(value.text)
        self.source.guard(f"{place}.start {'>' if is_active else '=='} 0")
        if is_active:
            steps = [self.source.once(f"{place}.steps[{axis}]", "i") for axis in range(value.example.ndim)]
            value.slope = Memory(self.source.once(f"{place}.start", "n"), steps)

    def _element(self, address: str) -> Node | None:
        if address not in self._elements:
            self._elements[address] = self._node(address=self.source.once(address, "n"), flag=_ALWAYS)  # type: ignore[assignment]
        return self._elements[address]

    def _parts(self, value: Value, count: int) -> list[tuple[str, Node | None]]:
        """Give the expression and the node of each element, as the value is broadcast to so many."""
        if not is_array(value):
            return [(value.text, value.slope)] * count
        size, slope = value.example.size, value.slope
        if value.example.ndim != 1 or not 0 < size <= _SHORT:
            raise NeedsArrays
        self.source.guard(f"{value.sizes[0]} == {size}")
        if type(slope) is Memory:
            slope = [self._element(f"{slope.start} + {n} * {slope.steps[0]}") for n in range(size)]
        return [(f"{value.text}[{n % size}]", slope and slope[n % size]) for n in range(count)]

    def _float(self, text: str) -> str:
        return text if text[0] == "(" else self.source.once(f"float({text})", "f")

    def _slope(self, text: str) -> str:
        return "1.0" if text == "1.0" else self.source.once(text, "w")

    def apply(self, rule: Rule, given: dict[str, Value], result: Value) -> None:
        if is_array(result) and (result.example.dtype != np.float64 or not result.is_new):
            raise NeedsArrays
        operands = [given[name] for name in rule.formulas]
        if rule in _COPIES and is_array(result):
            result.slope = [node for _, node in self._parts(operands[0], result.example.size)]
        elif rule.slopes:
            count, nodes = np.size(result.example), []
            for (y, _), *parts in zip(*(self._parts(value, count) for value in (result, *operands))):
                plain = dict(zip(("y", *rule.parameters), (y, *(text for text, _ in parts))))
                terms = []
                for (_, node), formula in zip(parts, rule.formulas.values()):
                    if node:
                        texts = {name: "1.0" if name == "g" else self._float(plain[name]) for name in formula.names}
                        terms.append((node, self._slope(formula.written_with(texts))))
                nodes.append(self._node(terms))
            result.slope = nodes if is_array(result) else nodes[0]
        elif is_array(result) or not all(map(is_array, operands)):
            raise NeedsArrays
        else:
            result.slope = self._node(self._reduce(rule, given, operands, result))

    def _reduce(self, rule: Rule, given: dict[str, Value], operands: list[Value], result: Value) -> list[Any]:
        first, *others = (self._parts(operand, operand.example.size) for operand in operands)
        if rule in _SUMS:
            return [(node, str(1 / len(first) if _SUMS[rule] else 1.0)) for _, node in first]
        if rule in _DOTS:
            return [(a[1], self._float(b[0])) for a, b in [*zip(first, others[0]), *zip(others[0], first)]]
        if rule is rules.RULES[np.linalg.norm] and given["ord"].example is None:
            return [(node, self._slope(f"{self._float(text)} / {self._float(result.text)}")) for text, node in first]
        raise NeedsArrays

    def _narrowed(self, owner: Value, key: list[Value]) -> Memory:
        """Find the addresses of what a subscript of indexes and whole axes selects."""
        start, steps = owner.slope.start, []
        for axis, step in enumerate(owner.slope.steps):
            part = key[axis] if axis < len(key) and key[0].example is not ... else None
            if part is None or (type(part.example) is slice and part.example == slice(None)):
                steps.append(step)
            elif type(part.example) is int or isinstance(part.example, np.integer):
                is_known = part.is_constant and part.example >= 0
                index = part.text if type(part.example) is int else f"int({part.text})"
                index = index if is_known else f"({index} if {index} >= 0 else {index} + {owner.sizes[axis]})"
                start += f" + {index} * {step}"
            else:
                raise NeedsArrays
        if len(key) > owner.example.ndim or (len(key) > 1 and key[0].example is ...):
            raise NeedsArrays
        return Memory(start, steps)

    def subscript(self, owner: Value, key: list[Value], text: str, result: Value) -> None:
        if type(owner.slope) is list:
            if is_array(result) or len(key) != 1 or type(key[0].example) is not int:
                raise NeedsArrays
            self.source.guard(f"{key[0].text} == {key[0].example}")
            result.slope = owner.slope[key[0].example]
        elif is_array(result) and owner.example.ndim == 1:  # the tape may not have heard of the owner
            raise NeedsArrays
        else:
            memory = self._narrowed(owner, key)
            result.slope = memory if is_array(result) else self._element(memory.start)

    def pack(self, items: list[Value], result: Value) -> None:
        if len(items) > _SHORT:
            raise NeedsArrays
        result.slope = [item.slope for item in items]

    def store(self, owner: Value, key: list[Value], text: str, value: Value) -> None:
        root = owner.root
        if not root.is_outer:
            raise NeedsArrays
        if owner.example.dtype.kind == "f" and (owner.slope or value.slope):
            if owner.slope is None:
                self._locate(owner, is_active=True)  # the first store of an active value is left to the twin
            start, steps = self._narrowed(owner, key)
            shape = np.shape(owner.example[tuple(part.example for part in key)])
            if len(shape) > 1 or sum(shape) > _SHORT or np.ndim(value.example) > len(shape):
                raise NeedsArrays
            if shape:
                self.source.guard(f"len({owner.text}[{text}]) == {shape[0]}")
            for n, (_, node) in enumerate(self._parts(value, shape[0] if shape else 1)):
                self._stored.append((self.source.once(f"{start} + {n} * {steps[0]}" if shape else start, "n"), node))
        if self._shadows.get(root.shadow, 0) <= 0:
            if root.shadow:
                self.source.guard(f"{root.shadow} <= 0")
            place = self.source.place_of(root.text)
            self._store.append(f"if {place}.root in tape.borrowed: tape.before_write({root.text})")
        self._store.append(f"{owner.text}[{text}] = {value.text}")

    # The end of the stretch.

    def _allocate(self, node: Node | None) -> str:
        """Give a number a new address, with an edge to each that it depends on and that has one."""
        address = f"size + {self._addresses}"
        self._addresses += 1
        pending = {node: ["1.0"]} if node else {}
        while pending:
            latest = max(pending, key=lambda other: other.order)
            total = " + ".join(pending.pop(latest))
            adjoint = total if " " not in total else self.source.once(total, "d")
            if latest.address:
                self._edges.append((address, latest.address, adjoint))
            else:
                for term, slope in latest.terms:
                    pending.setdefault(term, []).append(_times(adjoint, slope))
        if len(self.source.lines) + 3 * len(self._edges) > _MOST_LINES:
            raise NeedsArrays
        if node and not node.address:
            node.address = address
        return address

    def _if_active(self, address: str, nodes: list[Node | None]) -> str:
        flags = sorted(frozenset().union(*(node.flags for node in nodes if node)))
        return address if _ALWAYS in flags else f"({address} if {' | '.join(flags)} else 0)" if flags else "0"

    def finish(self, outputs: list[Value]) -> None:
        """Give each new active value its `shadow`."""
        source = self.source
        source.add("size = tape.size; count = tape.count; links = tape.links; weights = tape.weights")
        new = [value for value in outputs if not value.is_outer and type(value.slope) in (Node, list)]
        for value in sorted(new, key=lambda value: max(node.order if node else 0 for node in _nodes(value))):
            first, *_ = [self._allocate(node) for node in _nodes(value)]
            value.shadow = source.assign(self._if_active(first, _nodes(value)), "n")
        # Every element is read before any is written, so what is stored goes by way of addresses of its own.
        self._moves = [(target, self._allocate(node) if node else "0") for target, node in self._stored]
        if needed := len(self._edges) + len(self._moves):
            source.add(f"while count + {needed} > tape.room: tape.grow()")
        for n, (target, origin, weight) in enumerate(self._edges + [(f"-{t}", o, "1.0") for t, o in self._moves]):
            source.add(f"links[2 * count + {2 * n}] = {target}; links[2 * count + {2 * n + 1}] = {origin}")
            source.add(f"weights[count + {n}] = {weight}")

    def commit(self) -> None:
        """Write what cannot be undone."""
        for line in self._store:
            self.source.add(line)
        if self._addresses or self._moves:
            needed = len(self._edges) + len(self._moves)
            self.source.add(f"tape.size = size + {self._addresses}; tape.count = count + {needed}")


def _nodes(value: Value) -> list[Node | None]:
    return value.slope if type(value.slope) is list else [value.slope]
