"""Gathers the keywords of a call with `**`."""

from pijit.capture.objects import numbers, sequences, virtuals
from pijit.capture.walker.hints import KEYS, Made
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Opaque
from pijit.cpython.originals import itertools
from pijit.graph import forms, ops
from pijit.graph.nodes import Value, ValueNode


def _likely_names(cx: Interpreter, table: ValueNode) -> list[str] | None:
    """Give the keys of the dict's examples, if those agree and are a few strings."""
    examples = cx.hints.of(table)
    lists = [each.parts.get(KEYS, []) for each in examples if type(each) is Made]
    lists += [[*itertools.islice(each, sequences.LONGEST_VIRTUAL + 1)] for each in examples if type(each) is dict]
    if not lists or any(len(keys) > sequences.LONGEST_VIRTUAL for keys in lists):
        return None
    names = lists[0]
    are_same = all(list(map(id, keys)) == list(map(id, names)) for keys in lists)
    return names if are_same and all(type(name) is str for name in names) else None


def _entries(cx: Interpreter, source: Value) -> dict[str, Value] | None:
    """Give a dict's entries. Those of a real one are guarded to have the keys of its examples, in their order."""
    if (shape := cx.shape(source, forms.DICT)) is not None:
        return dict(zip(shape.detail, shape.fields, strict=True))
    table = cx.node(source)
    if cx.failed(ops.GUARD) or cx.failed(ops.DICT_VALUE_AT) or (names := _likely_names(cx, table)) is None:
        return None
    cx.guard(numbers.compare(cx, "==", cx.emit(ops.DICT_LENGTH, table), cx.const(len(names))))
    entries: dict[str, Value] = {}
    for index, name in enumerate(names):
        entries[name] = value = cx.emit(ops.DICT_VALUE_AT, table, cx.const(name), attr=index)
        examples = [each for each in cx.hints.of(table) if type(each) is dict]
        cx.hints.set(value, [found for each in examples for found in [*each.values()][index : index + 1]])
    return entries


def _united(cx: Interpreter, first: ValueNode, second: ValueNode) -> ValueNode:
    """Make a real dict of both. A repeated key is an error, which CPython raises."""
    sizes = [cx.emit(ops.DICT_LENGTH, table) for table in (first, second)]
    union = cx.emit(ops.DICT_UNION, first, second)
    cx.guard(numbers.compare(cx, "==", cx.emit(ops.DICT_LENGTH, union), cx.emit(ops.INT_STEP, *sizes)))
    return union


@instruction
def dict_merge(cx: Interpreter, depth: int) -> None:
    target, source = cx.stack[-depth - 1], cx.stack[-1]
    if virtuals.class_of(cx, cx.narrow(source)) is not dict or cx.failed(ops.DICT_UNION):
        raise Opaque("a call with such a mapping of keywords")
    shape = cx.shape(target, forms.DICT)
    if shape is not None and (entries := _entries(cx, source)) is not None and entries.keys().isdisjoint(shape.detail):
        cx.reshape(target, forms.DICT, (*shape.detail, *entries), *shape.fields, *entries.values())
    else:
        cx.stack[-depth - 1] = _united(cx, cx.real(target), cx.node(source))
    cx.pop()
