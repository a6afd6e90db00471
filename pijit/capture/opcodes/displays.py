"""Displays and f-strings: the instructions that put a value together from its parts."""

from pijit.capture.objects import classes, sequences, tables, text, virtuals, whole_tables
from pijit.capture.opcodes import iteration
from pijit.capture.standins import consumers, filling
from pijit.capture.stdlib import library
from pijit.capture.stdlib.builtins import invoke
from pijit.capture.walker.hints import ITEMS, KEYS
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Then, Value, ValueNode


def _top(cx: Interpreter, count: int) -> list[Value]:
    return cx.stack[len(cx.stack) - count :]


@instruction
def build_tuple(cx: Interpreter, count: int) -> None:
    cx.finish(cx.virtual(forms.TUPLE, None, *_top(cx, count)) if count else cx.const(()), count)


@instruction
def build_list(cx: Interpreter, count: int) -> None:
    cx.finish(cx.virtual(forms.LIST, None, *_top(cx, count)), count)


@instruction
def build_slice(cx: Interpreter, count: int) -> None:
    cx.finish(cx.virtual(forms.SLICE, None, *[*_top(cx, count), cx.none][:3]), count)


@instruction
def build_set(cx: Interpreter, count: int) -> None:
    items = list(map(cx.real, _top(cx, count)))
    if not cx.failed(ops.SET_NEW):
        node = cx.emit(ops.SET_NEW, *items, kind=kinds.SET)
    elif all(kinds.is_leaf(cx.view_of(item).kind) for item in items):
        node = cx.emit(ops.CALL_CONSTANT, cx.emit(ops.TUPLE_NEW, *items), attr=set, kind=kinds.SET)
    else:
        empty = cx.emit(ops.SET_NEW, kind=kinds.SET)
        cx.finish(invoke(cx, filling.set_with, empty, cx.virtual(forms.TUPLE, None, *items)), count)
        return
    cx.finish(sequences.made(cx, node, [example for item in items for example in cx.hints.of(item)]), count)


def _dict_of(cx: Interpreter, keys: list[Value], values: list[Value]) -> Outcome:
    names = [key.attr for key in keys if isinstance(key, ValueNode) and key.is_const and type(key.attr) is str]
    if len(set(names)) == len(keys):
        return cx.virtual(forms.DICT, tuple(names), *values)
    pairs = list(zip(keys, values, strict=True))
    if cx.failed(ops.DICT_NEW):
        return invoke(
            cx, filling.dict_of, cx.virtual(forms.TUPLE, None, *(cx.virtual(forms.TUPLE, None, *p) for p in pairs))
        )
    node = cx.emit(ops.DICT_NEW, *(cx.real(part) for pair in pairs for part in pair))
    for part, given in ((KEYS, keys), (ITEMS, values)):
        cx.hints.add_items(node, [example for value in given for example in cx.hints.of(cx.real(value))], part)
    return node


@instruction
def build_dict(cx: Interpreter, count: int) -> None:
    items = _top(cx, 2 * count)
    cx.finish(_dict_of(cx, items[::2], items[1::2]), 2 * count)


@instruction
def build_keyed_dict(cx: Interpreter, count: int) -> None:
    *values, keys = _top(cx, count + 1)
    cx.finish(_dict_of(cx, list(map(cx.const, cx.node(keys).attr)), values), count + 1)


@instruction
def list_append(cx: Interpreter, depth: int) -> None:
    target = cx.stack[-depth - 1]
    shape = cx.shape(target, forms.LIST)
    if shape is not None and shape.fields and cx.frame.listing.instructions[cx.frame.pc + 1].name != "jump":
        cx.reshape(target, forms.LIST, None, *shape.fields, cx.stack[-1])
    else:
        sequences.append(cx, cx.assured(target, kinds.LIST), cx.stack[-1])
    cx.pop()


def _lengths_of_next_call(cx: Interpreter) -> list[int]:
    """If the display is now complete and goes to a call, give how many arguments that was seen to have."""
    frame = cx.frame
    for pc in (frame.pc + 2, frame.pc + 3):
        names = [step.name for step in frame.listing.instructions[frame.pc + 1 : pc + 1]]
        if names in (["list_to_tuple", "call_star"], ["list_to_tuple", "push_null", "call_star"]) and pc in frame.sites:
            return [*frame.sites[pc].lengths]
    return []


@instruction
def list_extend(cx: Interpreter, depth: int) -> None:
    target, source = cx.stack[-depth - 1], cx.narrow(cx.stack[-1])
    shape, items = cx.shape(target, forms.LIST), sequences.known_items(cx, source)
    if shape is not None and items is None and virtuals.class_of(cx, source) is tuple:  # as in `f(t, y, *args)`
        lengths = {length - len(shape.fields) for length in _lengths_of_next_call(cx)}
        items = sequences.steady_items(cx, cx.node(source), tuple, lengths)
    if shape is not None and items is not None and virtuals.class_of(cx, source) in (list, tuple):
        cx.reshape(target, forms.LIST, None, *shape.fields, *items)
    elif cx.shape(source) is not None and iteration.is_iterator(cx, source):
        cx.finish(invoke(cx, consumers.extend_list, cx.assured(target, kinds.LIST), source), 1, Then.DISCARD)
        return
    else:
        library.call(cx, list.extend, [cx.assured(target, kinds.LIST), source])
    cx.pop()


@instruction
def list_to_tuple(cx: Interpreter, arg: None) -> None:
    items = sequences.known_items(cx, cx.stack[-1])
    if items is not None:
        cx.finish(cx.virtual(forms.TUPLE, None, *items), 1)
    else:
        cx.finish(library.call(cx, tuple, [cx.assured(cx.stack[-1], kinds.LIST)]), 1)


@instruction
def set_add(cx: Interpreter, depth: int) -> None:
    tables.add(cx, cx.assured(cx.stack[-depth - 1], kinds.SET), cx.stack[-1])
    cx.pop()


@instruction
def dict_add(cx: Interpreter, depth: int) -> None:
    tables.set_item(cx, cx.assured(cx.stack[-depth - 2], kinds.DICT), cx.stack[-2], cx.stack[-1])
    cx.pop(2)


@instruction
def dict_update(cx: Interpreter, depth: int) -> None:
    """Add a dict's entries to a display with `**`, or to the rest of a mapping pattern."""
    target, source = cx.stack[-depth - 1], cx.narrow(cx.stack[-1])
    first, second = cx.shape(target, forms.DICT), cx.shape(source, forms.DICT)
    if virtuals.class_of(cx, source) is not dict:
        raise Opaque("** of something other than a dict")
    if first is not None and second is not None:
        entries = dict(zip(first.detail + second.detail, first.fields + second.fields, strict=True))
        cx.stack[-depth - 1] = cx.virtual(forms.DICT, tuple(entries), *entries.values())
        cx.release(target)
        cx.pop()
    elif first is not None and not first.fields:
        cx.stack[-depth - 1] = whole_tables.copy(cx, dict.copy, source)
        cx.pop()
    else:
        whole_tables.merge(cx, cx.assured(target, kinds.DICT), source)
        cx.pop()


@instruction
def format_(cx: Interpreter, arg: tuple[int, bool]) -> None:
    conversion, has_spec = arg
    value = cx.stack[-1 - has_spec]
    is_error = cx.shape(value, forms.EXCEPTION) is not None and conversion < 2 and not has_spec
    if is_error and classes.find(cx, virtuals.class_of(cx, value), "__format__").builtin_owner is object:
        cx.finish(Invoke(cx.const(str), (value,)), 1)
        return
    if conversion:
        value = library.call(cx, (str, repr, ascii)[conversion - 1], [value])
    if has_spec or cx.node(value).kind.cls is not str:
        value = library.call(cx, format, [value, *_top(cx, has_spec)])
    cx.finish(value, 1 + has_spec)


@instruction
def build_string(cx: Interpreter, count: int) -> None:
    cx.finish(text.concatenate(cx, *map(cx.real, _top(cx, count))), count)
