"""Guesses at what values will be, from live examples. They only choose guards, so they may be wrong."""

from collections.abc import Iterable, Set
from types import MemberDescriptorType
from typing import Any

from pijit.cpython import memory
from pijit.cpython.iterators import TABLE_ITERATORS
from pijit.cpython.originals import itertools
from pijit.graph import kinds
from pijit.graph.attributes import Field
from pijit.graph.kinds import Kind
from pijit.graph.nodes import ValueNode

_MOST = 8
ITEMS, KEYS = "[]", "{}"


class Made:
    """Stands for an object that the region will make."""

    def __init__(self, kind: Kind, parts: dict[Any, list[Any]] | None = None) -> None:
        self.kind, self.parts = kind, parts or {}


def kind_of_example(example: Any) -> Kind:
    return example.kind if type(example) is Made else kinds.kind_of(example)


def thinned(examples: Iterable[Any]) -> list[Any]:
    """A few examples, of as many kinds as possible."""
    by_kind: dict[Kind, list[Any]] = {}
    for example in itertools.islice(examples, 16 * _MOST):
        by_kind.setdefault(kind_of_example(example), []).append(example)
    rounds = [group[n] for n in range(3) for group in by_kind.values() if n < len(group)]
    return rounds[:_MOST]


def items_of(container: Any, index: Any = None) -> list[Any]:
    cls = type(container)
    if type(container) is Made:
        return container.parts.get(index) or container.parts.get(ITEMS, [])
    for base in (list, tuple):
        if memory.inherits(cls, base):
            size = base.__len__(container)
            if index is not None and -size <= index < size:
                return [base.__getitem__(container, index)]
            return list(base.__getitem__(container, slice(None, None, size // _MOST + 1)))
    if memory.inherits(cls, dict):
        return list(itertools.islice(dict.values(container), _MOST))
    return keys_of(container)


def keys_of(container: Any) -> list[Any]:
    if type(container) is Made:
        return container.parts.get(KEYS if memory.inherits(container.kind.cls, dict) else ITEMS, [])
    if memory.inherits(type(container), dict):
        return list(itertools.islice(dict.keys(container), _MOST))
    if any(type(container) is cls for cls in TABLE_ITERATORS):
        return list(itertools.islice(container, _MOST))
    return []


def field_of(instance: Any, field: Field) -> list[Any]:
    if type(instance) is Made:
        return instance.parts.get(field.name, [])
    cls, table = type(instance), memory.own_dict(instance)
    if field.inline and table is not None:
        return [value for key, value in dict.items(table) if type(key) is str and key == field.name]
    if field.inline:
        names, base = memory.field_names(cls), memory.inline_values(instance)
        address = memory.word(base + 8 * names.index(field.name)) if base and field.name in names else 0
    else:
        descriptor = memory.lookup(cls, field.name)
        offset = memory.member_offset(descriptor) if type(descriptor) is MemberDescriptorType else None
        address = memory.field(instance, offset) if offset else 0
    return [memory.object_at(address)] if address else []


class Hints:
    def __init__(self) -> None:
        self._examples: dict[ValueNode, list[Any]] = {}
        self.stored: dict[str, list[Any]] = {}  # by field name, for fields that are still empty

    def of(self, node: ValueNode) -> list[Any]:
        if node.is_const:
            return [node.attr]
        found = self._examples.get(node.base)
        if found is None and kinds.is_final(node.kind):
            found = self._examples[node.base] = [Made(node.kind)]
        members = node.kind.members if len(node.kind.members) <= 4 else ()
        return found or [Made(member) for member in members if kinds.is_final(member)]

    def set(self, node: ValueNode, examples: Iterable[Any]) -> None:
        found = thinned(examples)
        if found and not node.is_const:
            self._examples[node.base] = found

    def live(self, node: ValueNode) -> list[Any]:
        """Give those examples that are real objects."""
        return [example for example in self.of(node) if type(example) is not Made]

    def kinds(self, node: ValueNode) -> list[Kind]:
        return list(dict.fromkeys(map(kind_of_example, self.of(node))))

    def items(self, container: ValueNode, index: int | None = None) -> list[Any]:
        return [item for example in self.of(container) for item in items_of(example, index)]

    def keys(self, table: ValueNode) -> list[Any]:
        return [key for example in self.of(table) for key in keys_of(example)]

    def add_items(self, container: ValueNode, items: list[Any], part: str = ITEMS) -> None:
        for example in self.of(container):
            if type(example) is Made:
                example.parts[part] = thinned([*example.parts.get(part, ()), *items])

    def lengths(self, node: ValueNode, *classes: type) -> Set[int]:
        """Give the lengths of the node's examples of these classes, and of the tuples that the region builds."""
        examples = self.of(node)
        built = {len(each.parts) - 1 for each in examples if type(each) is Made and 0 in each.parts}
        return built | {len(each) for each in examples if any(type(each) is cls for cls in classes)}

    def add_item(self, container: ValueNode, item: ValueNode) -> None:
        self.add_items(container, self.of(item))

    def add_entries(self, table: ValueNode, source: ValueNode) -> None:
        self.add_items(table, self.keys(source), KEYS)
        self.add_items(table, self.items(source))

    def clear(self) -> None:
        self._examples.clear()
        self.stored.clear()
