"""Assignments to several targets."""

from pijit.capture.objects import buffers, numbers, sequences
from pijit.capture.opcodes import containers
from pijit.capture.standins import consumers
from pijit.capture.stdlib import library
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque
from pijit.graph import forms
from pijit.graph.nodes import Then, Value


def unpacked(cx: Interpreter, value: Value, count: int) -> list[Value]:
    owner, base, _ = containers.implementation(cx, value, "__iter__")
    if base in (list, tuple, str, range):
        cx.guard(numbers.compare(cx, "==", sequences.length(cx, owner, base), cx.const(count)))
        return [sequences.item(cx, owner, base, cx.const(index)) for index in range(count)]
    if (shape := cx.shape(owner, forms.CONVERTER)) is not None and count == 1:
        return [*shape.fields]
    if not buffers.is_buffer(cx, owner):
        raise Opaque("unpacking this")
    cx.guard(numbers.compare(cx, "==", buffers.length(cx, owner), cx.const(count)))
    return [buffers.item(cx, owner, cx.const(index)) for index in range(count)]


@instruction
def unpack(cx: Interpreter, count: int) -> None:
    shape = cx.shape(cx.narrow(cx.stack[-1]))
    if shape is not None and (shape.form.has_stand_in or shape.form is forms.NEW_GENERATOR):
        cx.finish(Invoke(cx.const(consumers.unpacked), (cx.stack[-1], cx.const(count))), 1, Then.AGAIN)
        return
    items = unpacked(cx, cx.stack[-1], count)
    source = cx.stack.pop()
    cx.push(*reversed(items))
    cx.release(source)


@instruction
def unpack_star(cx: Interpreter, counts: tuple[int, int]) -> None:
    (before, after), (owner, base, _) = counts, containers.implementation(cx, cx.stack[-1], "__iter__")
    if base not in (list, tuple, str):
        raise Opaque("unpacking this")
    size = sequences.length(cx, owner, base)
    cx.guard(numbers.compare(cx, ">=", size, cx.const(before + after)))
    ends = [sequences.item(cx, owner, base, cx.const(index)) for index in (*range(before), *range(-after, 0))]
    rest: Value
    if (items := sequences.known_items(cx, owner)) is not None:
        rest = cx.virtual(forms.LIST, None, *items[before : len(items) - after])
    else:
        rest = sequences.get_slice(cx, owner, base, (cx.const(before), cx.const(-after or None), cx.none))
        rest = rest if base is list else library.call(cx, list, [rest])
    source = cx.stack.pop()
    cx.push(*reversed([*ends[:before], rest, *ends[before:]]))
    cx.release(source)
