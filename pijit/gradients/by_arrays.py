"""Differentiates a stretch of array operations as a whole: it leaves one record, whose way back is generated too.

Only its inputs and results have addresses. The adjoints of all between them are expressions, which pijit fuses.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from pijit.gradients import rules
from pijit.gradients.guarding import is_array, is_basic, reduced_axes
from pijit.gradients.recording import as_operand
from pijit.gradients.rules import Rule
from pijit.gradients.source import Refused, Source, Value
from pijit.gradients.tape import Array, Place, Tape, fresh, is_nonzero

_SUM, _MEAN = rules.RULES[np.sum], rules.RULES[np.mean]
_ADDING = (rules.RULES[np.add], rules.RULES[np.subtract])


class Term(NamedTuple):
    """An expression that broadcasts to some value's shape. Axes are counted from the last, which is -1."""

    text: str
    rank: int
    spans: frozenset[int]  # the axes whose size is not 1


class Node:
    """An active value. Those in memory have a `view` of their adjoints, and the others know how they were made."""

    def __init__(self, value: Value, number: int) -> None:
        self.term, self.sizes, self.number = _term(value), value.sizes, number
        self.view = ""
        self.rule: Rule | None = None
        self.terms: dict[str, Term] = {}  # the rule's arguments
        self.sources: dict[str, Node] = {}
        self.axes: tuple[int, ...] = ()  # that a sum takes out
        self.key: list[Any] = []  # of a subscript, by example, and as text
        self.key_text, self.is_basic = "", True

    @property
    def shape(self) -> str:
        return f"({''.join(f'{size}, ' for size in self.sizes)})"


def _term(value: Value) -> Term:
    shape = value.example.shape if is_array(value) else ()
    return Term(value.text, len(shape), frozenset(axis for axis in range(-len(shape), 0) if shape[axis] != 1))


def _text(value: Value) -> str:
    if value.items is None:
        return value.text
    return "({})".format("".join(f"{_text(item)}, " for item in value.items))


class _Backward:
    """Writes the way back, from the results whose adjoints are not zero."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.parts: dict[Node, list[Term]] = {}

    def give(self, node: Node, term: Term) -> None:
        self.parts.setdefault(node, []).append(term)

    def _bind(self, term: Term) -> Term:
        if (name := term.text.strip("()")).isidentifier():
            return term._replace(text=name)
        return term._replace(text=self.source.assign(term.text, "g", is_optional=True, may_move=True))

    def unbroadcast(self, term: Term, result: Node, operand: Node) -> Term:
        text, rank = f"({term.text})", min(term.rank, operand.term.rank)
        extra = sorted(result.term.spans - operand.term.spans)
        summed = tuple(axis for axis in extra if axis in term.spans)
        if term.rank and not rank:
            text += ".sum()"
        else:
            text += f".sum(axis={summed if len(summed) > 1 else summed[0]}, keepdims=True)" if summed else ""
            text += "[0]" * (term.rank - rank)
        text += "".join(f" * {result.sizes[axis]}" for axis in extra if axis not in summed)
        return Term(text, rank, term.spans & operand.term.spans)

    def pull(self, node: Node) -> None:
        parts = self.parts.pop(node)
        total = " + ".join(f"({part.text})" for part in parts)
        self.source.number = node.number
        g = self._bind(Term(total, max(part.rank for part in parts), frozenset().union(*(p.spans for p in parts))))
        if node.view:
            self.source.add(f"{node.view} += {g.text}")
        elif node.rule is None and node.key_text:
            self._pull_subscript(node, g)
        elif node.rule is None:
            whole = self._bind(self._whole(node, g)).text
            for index, item in node.sources.items():
                self.give(item, Term(f"{whole}[{index}]", 0, frozenset()))
        elif node.rule.is_elementwise:
            terms = {**node.terms, "g": g}
            for name, operand in node.sources.items():
                formula = node.rule.formulas[name]
                named = [terms[used] for used in formula.names]
                text = formula.written_with({used: terms[used].text for used in formula.names})
                term = Term(text, max(t.rank for t in named), frozenset().union(*(t.spans for t in named)))
                self.give(operand, self.unbroadcast(term, node, operand))
        elif node.rule in (_SUM, _MEAN):
            self._pull_sum(node, g)
        else:
            self._pull_rule(node, node.rule, g)

    def _whole(self, node: Node, g: Term) -> Term:
        if (g.rank, g.spans) == node.term[1:]:
            return g
        return node.term._replace(text=f"np.full({node.shape}, {g.text})")

    def _pull_sum(self, node: Node, g: Term) -> None:
        operand = node.sources["a"]
        scale = "".join(f" / {operand.sizes[axis]}" for axis in node.axes if node.rule is _MEAN)
        if g.rank and node.term.rank < operand.term.rank:
            left = [axis for axis in range(-operand.term.rank, 0) if axis not in node.axes][-g.rank :]
            key = ", ".join(":" if axis in left else "None" for axis in range(left[0], 0))
            g = Term(f"{g.text}[{key}]", -left[0], frozenset(left[axis] for axis in g.spans))
        self.give(operand, g._replace(text=g.text + scale))

    def _pull_rule(self, node: Node, rule: Rule, g: Term) -> None:
        texts = {name: term.text for name, term in node.terms.items()}
        texts["g"] = self._bind(self._whole(node, g)).text
        if rule.shared:
            texts["shared"] = self.source.assign(rule.shared.written_with(texts), "g")
        for name, operand in node.sources.items():
            text = f"fitted({rule.formulas[name].written_with(texts)}, {operand.shape})"
            self.give(operand, operand.term._replace(text=text))

    def _pull_subscript(self, node: Node, g: Term) -> None:
        owner = node.sources["a"]
        whole = self._whole(node, g).text
        if all(part is None or (type(part) is slice and part == slice(None)) for part in node.key):
            key = ", ".join("0" if part is None else ":" for part in node.key)
            return self.give(owner, owner.term._replace(text=f"{whole}[{key}]"))
        target = owner.view or self.source.assign(f"np.zeros({owner.shape})", "g")
        if node.is_basic:
            self.source.add(f"{target}[{node.key_text}] += {g.text}")
        else:
            self.source.add(f"np.add.at({target}, np.s_[{node.key_text}], {whole})")
        if not owner.view:
            self.give(owner, owner.term._replace(text=target))


class Store(NamedTuple):
    target: Node
    value: Node | None
    adds: bool  # whether the target's adjoint stays as it is


class Segment:
    """What all the records of one generated function have in common."""

    holds_no_numbers = True

    def __init__(
        self, nodes: list[Node], inputs: list[str], outputs: list[Node], store: Store | None, namespace: dict[str, Any]
    ) -> None:
        self._nodes, self._inputs, self._outputs, self._store = nodes, inputs, outputs, store
        self._namespace = namespace
        self._functions: dict[tuple[bool, ...], Callable[..., None]] = {}
        self.define: Callable[[Source, list[str]], FunctionType]
        every = self._write((True,) * (len(outputs) + bool(store)))
        self.saved = sorted(name for name in every.mentions() if name[0] in "vi")

    def _write(self, wanted: tuple[bool, ...]) -> Source:
        source = Source(self._namespace, self._nodes[-1].number)
        back = _Backward(source)
        for index, node in enumerate(self._outputs):
            if wanted[index]:
                back.give(node, node.term._replace(text=f"o{index}"))
        if self._store and wanted[-1]:
            target, value, adds = self._store
            view = f"o{len(self._outputs)}"
            moved = target.term._replace(
                text=source.assign(f"{view}.copy()" if target.term.rank else f"{view}[()]", "g")
            )
            if not adds:
                source.add(f"{view}[...] = 0.0")
            if value:
                back.give(value, back.unbroadcast(moved, target, value))
        for node in reversed(self._nodes):
            if node in back.parts:
                back.pull(node)
        source.add("return")
        source.tidy()
        return source

    def save(self, tape: Tape, *values: Any) -> list[Any]:
        saved = [np.float64(value) if type(value) is float else value for value in values]
        for index, value in enumerate(saved):
            if type(value) is np.ndarray:
                tape.borrow(saved, index)
        return saved

    def record(self, tape: Tape, saved: list[Any], inputs: tuple[Any, ...], *results: Any) -> tuple[Any, ...]:
        """Make the results active, and return them. After them comes the target of the store."""
        results = tuple([value if type(value) is np.ndarray else fresh(value) for value in results])
        tape.record(self._pull, (saved, inputs, [tape.adopt(value) for value in results]))
        return results

    def _pull(self, adjoints: Array, data: tuple[list[Any], tuple[Any, ...], list[Place]]) -> None:
        saved, inputs, places = data
        results = [place.within(adjoints) for place in places]
        wanted = tuple(
            map(is_nonzero, results)
        )  # an infinite slope of a value that does not matter must not make a NaN
        if not any(wanted):
            return
        if wanted not in self._functions:
            parameters = ["adjoints", *self.saved, *self._inputs, *(f"o{index}" for index in range(len(results)))]
            self._functions[wanted] = self.define(self._write(wanted), parameters)
        for index in range(len(self._outputs)):
            results[index] = results[index] if results[index].ndim else results[index][()]
        views = [place if type(place) is int else place.within(adjoints) for place in inputs]
        self._functions[wanted](adjoints, *saved, *views, *results)


class ByArrays:
    """The `slope` of a value is a `Node`."""

    def __init__(self, source: Source, tape: Tape, shadows: dict[str, int]) -> None:
        self.source, self.tape, self._shadows = source, tape, shadows
        self._nodes: list[Node] = []
        self._inputs: list[str] = []
        self._store: Store | None = None
        self._written: tuple[str, str, str] | None = None  # the array, the subscript and the value
        self._outputs: list[Value] = []
        self._target = self._place = ""
        self.segment: Segment | None = None

    def _node(self, value: Value) -> Node:
        value.slope = node = Node(value, self.source.number)
        self._nodes.append(node)
        return node

    def ask(self, value: Value) -> None:
        source, text, shadow = self.source, value.text, value.shadow
        known = self._shadows.get(shadow, -1)
        if is_array(value):
            if shadow:
                source.add(f"if {shadow} > 0: tape.publish({text}, {shadow})")
            place = source.place_of(text)
            found = self.tape.locate(self.tape.publish(value.example, known) if known > 0 else value.example)
            if found and found.overlaps:
                raise Refused
            source.guard(f"{place}.start > 0 and not {place}.overlaps" if found else f"{place}.start == 0")
            if found:
                self._node(value).view = place + "[...]"
                self._inputs.append(place)
        else:
            value.shadow = address = source.address_of(text, shadow)
            is_active = known > 0 or (known < 0 and id(value.example) in self.tape.nodes)
            source.guard(f"{address} {'>' if is_active else '=='} 0")
            if is_active:
                self._node(value).view = f"adjoints[{address}]"
                self._inputs.append(address)

    def apply(self, rule: Rule, given: dict[str, Value], result: Value) -> None:
        node = self._node(result)
        node.rule, node.terms = rule, {"y": node.term}
        for name, value in given.items():
            text = _text(value)
            if value.items is not None and name in (*rule.formulas, "x", "test"):
                text = f"np.array({text})"
            elif not rule.is_elementwise and name in rule.formulas and not is_array(value):
                text = (
                    f"np.float64({self.source.name(as_operand(rule, name, None)) if value.example is None else text})"
                )
            if value.items is not None and rule.is_elementwise:
                raise Refused
            node.terms[name] = _term(value)._replace(text=text)
            shape = f"np.shape({text})" if value.items is not None else Node(value, 0).shape
            node.terms[name + "_shape"] = Term(shape, 0, frozenset())
            if value.slope is not None:
                node.sources[name] = value.slope
        if rule in (_SUM, _MEAN):
            node.axes = reduced_axes(given)

    def subscript(self, owner: Value, key: list[Value], text: str, result: Value) -> None:
        node = self._node(result)
        if owner.slope.view and is_basic(key):
            node.view = f"{owner.slope.view.removesuffix('[...]')}[{text}]"
        else:
            node.sources, node.key_text, node.is_basic = {"a": owner.slope}, text, is_basic(key)
            node.key = [part.example if type(part.example) in (slice, type(None)) else ... for part in key]

    def pack(self, items: list[Value], result: Value) -> None:
        self._node(result).sources = {str(n): item.slope for n, item in enumerate(items) if item.slope is not None}

    def store(self, owner: Value, key: list[Value], text: str, value: Value) -> None:
        if not owner.root.is_outer:
            raise Refused
        self._written, self._place = (owner.text, text, value.text), self.source.place_of(owner.root.text)
        if owner.example.dtype.kind != "f" or (owner.slope is None and value.slope is None):
            return
        has_ellipsis = any(part.example is ... for part in key)
        parts = tuple(part.example for part in key) + (...,) * (not has_ellipsis)
        target = Value("", owner.example[parts])
        self._target = self.source.assign(f"{owner.text}[{text if has_ellipsis else text.rstrip(',') + ', ...'}]")
        target.sizes = [self.source.once(f"{self._target}.shape[{axis}]", "i") for axis in range(target.example.ndim)]
        for size, example in zip(target.sizes, target.example.shape):
            self.source.guard(f"{size} {'==' if example == 1 else '!='} 1")
        self.source.guard(f"{self._target}.size > 0")
        if np.ndim(value.example) > target.example.ndim or 0 in target.example.strides:
            raise Refused
        node = value.slope
        adds = text == "..." and node and node.rule in _ADDING and owner.slope and node.sources.get("a") is owner.slope
        if adds:
            del node.sources["a"]
        self._store = Store(Node(target, self.source.number), node, bool(adds))

    def finish(self, outputs: list[Value]) -> None:
        self.source.load_first()
        for value in outputs:
            # A view has the addresses of what it shows.
            value = value.root
            if value.slope is not None and not value.is_outer and value not in self._outputs:
                if is_array(value) and not value.is_new:
                    raise Refused
                self._outputs.append(value)
        if self._store and self._store.adds and any(value.slope is self._store.value for value in self._outputs):
            raise Refused
        if self._outputs or self._store:
            namespace = {**self.source.namespace, **rules.ARRAY_NAMES}
            nodes = self._nodes or [self._store.target]  # type: ignore[union-attr]
            self.segment = Segment(nodes, self._inputs, [v.slope for v in self._outputs], self._store, namespace)
            self.source.add(f"saved = segment.save(tape, {', '.join(self.segment.saved)})")

    def commit(self) -> None:
        source = self.source
        if self._written:
            source.add(f"if {self._place}.root in tape.borrowed: tape.before_write({self._written[0]})")
            source.add("{}[{}] = {}".format(*self._written))
        if self.segment:
            results = "".join(f"{text}, " for text in [value.text for value in self._outputs] + [self._target] if text)
            inputs = "".join(f"{name}, " for name in self._inputs)
            source.add(f"{results}= segment.record(tape, saved, ({inputs}), {results})")
            for value in self._outputs:
                value.shadow = "-1"
