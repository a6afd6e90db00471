"""Takes apart the iterators of loops that are already running, so that they are as virtual as those a region makes.

It works on addresses, so that it adds no references: an iterator can be taken apart only if nothing else has one.
"""

from collections.abc import Iterable
from types import GeneratorType, ModuleType
from typing import Any

from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython import frames, layout, memory
from pijit.cpython.iterators import BUFFER_ITERATORS, ITERATORS, RANGE_ITERATOR, SEQUENCE_ITERATORS
from pijit.cpython.listing import Listing, listing_of
from pijit.cpython.memory import word
from pijit.graph import forms, kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.forms import Continuation
from pijit.graph.kinds import ANY, INT, UNBOUND, Kind
from pijit.graph.lazy import LAZY, Holds, Lazy
from pijit.graph.nodes import Expect, Paused, Value, ValueNode
from pijit.graph.scope import Scope
from pijit.guard.origins import Alive
from pijit.guard.tests import Attr
from pijit.platform import LONG_BYTES

MAYBE = kinds.join((ANY, UNBOUND))
INDEXED = SEQUENCE_ITERATORS | BUFFER_ITERATORS  # NumPy's part adds that of its arrays


def iterator_slots(listing: Listing, pc: int, around: Iterable[int] | None = None) -> set[int]:
    """The slots of the loops that run at `pc`. With `around`, only of those that have one of these instructions."""
    headers = set(listing.enclosing_loops(pc))
    if around is not None:
        headers &= {header for other in around for header in listing.enclosing_loops(other)}
    loops = [listing.instructions[header] for header in headers]
    return {len(listing.names) + step.depth - layout.ITERATOR_SLOTS for step in loops if step.name == "for_iter"}


def _class_at(address: int) -> Any:
    return memory.object_at(word(address + layout.TYPE))


def _as_it_is(address: int) -> Expect:
    return Expect(kinds.exact(_class_at(address)), private=0)


def _inner(cx: Interpreter, address: int) -> Expect | None:
    """Say how to recognise an iterator inside another. It may also stay real, if its steps run no user code."""
    found = expect(cx, address)
    is_quiet = address and any(_class_at(address) is cls for cls in ITERATORS)
    return _as_it_is(address) if found is None and is_quiet else found


def _inner_tuple(cx: Interpreter, address: int) -> Expect | None:
    offsets = [layout.TUPLE_ITEMS + 8 * n for n in range(word(address + layout.SIZE))]
    parts: Any = tuple((offset, _inner(cx, word(address + offset))) for offset in offsets)
    fits = parts and all(inner for _, inner in parts)
    return Expect(kinds.TUPLE, words=((layout.SIZE, len(parts)),), parts=parts) if fits else None


def expect(cx: Interpreter, address: int, references: int = 1) -> Expect | None:
    """Say how to recognise an iterator like this one, or give None if it has to stay as it is."""
    if address <= 1 or address & 1 or memory.INTS[address >> 2] != references:
        return None
    cls, zeros, flags = _class_at(address), [], []
    parts: dict[int, Any] = {}
    if any(cls is known for known in INDEXED):
        source = word(address + layout.ITERATOR_SOURCE)
        parts[layout.ITERATOR_SOURCE] = source and _class_at(source) is INDEXED[cls] and _as_it_is(source)
    elif cls is enumerate:
        zeros = [layout.ENUMERATE_BIG_INDEX]
        parts[layout.ENUMERATE_SOURCE] = _inner(cx, word(address + layout.ENUMERATE_SOURCE))
    elif cls is zip:
        flags = [layout.ZIP_STRICT]
        parts[layout.ZIP_SOURCES] = _inner_tuple(cx, word(address + layout.ZIP_SOURCES))
    elif id(cls) in LAZY:
        zeros = LAZY[id(cls)].zeros
        for _, holds, offset, _ in LAZY[id(cls)].members:
            if holds in (Holds.SOURCE, Holds.SOURCES):
                parts[offset] = (_inner if holds is Holds.SOURCE else _inner_tuple)(cx, word(address + offset))
            elif holds is Holds.OBJECT and word(address + offset):
                parts[offset] = _as_it_is(word(address + offset))
            else:
                flags.append(offset)
    elif cls is GeneratorType:
        return _generator(cx, address, references)
    elif cls is not RANGE_ITERATOR:
        return None
    if not all(parts.values()) or any(word(address + offset) for offset in zeros):
        return None
    words = tuple((offset, word(address + offset)) for offset in (*zeros, *flags))
    return Expect(kinds.exact(cls), references, words, tuple(parts.items()))


def _paused(cx: Interpreter, address: int) -> Paused | None:
    generator, frame = memory.object_at(address), address + layout.GENERATOR_FRAME
    code, state = generator.gi_code, memory.BYTES[address + layout.GENERATOR_STATE]
    listing, scope = listing_of(code), Scope(frames.function_of(frame))
    scope = cx.frame.scope if scope == cx.frame.scope else scope
    if (
        (listing.guards_a_yield and not cx.calls_out)
        or cx.keeps_real(listing)
        or frames.is_shared(frame)
        or word(address + layout.GENERATOR_WEAKLIST)
        or generator.__name__ is not code.co_name
        or generator.__qualname__ is not code.co_qualname
        or (scope is not cx.frame.scope and type(scope.anchor()) is not ModuleType)  # it would die with the generator
    ):
        return None
    if state == layout.GENERATOR_CREATED:
        return Paused(listing, scope, listing.start, 0)
    line = [*code.co_positions()][frames.unit_of(frame)][0]
    found = listing.yields_on(line)
    if state != layout.GENERATOR_SUSPENDED or len(found) != 1 or listing.ranks[found[0]] != found[0]:
        return None  # or it stands in a handler
    cx.presume(Listing.yields_on, listing, line)
    return Paused(listing, scope, found[0] + 1, line)


def _generator(cx: Interpreter, address: int, references: int) -> Expect | None:
    if (paused := _paused(cx, address)) is None:
        return None
    listing, first = paused.listing, layout.GENERATOR_FRAME + layout.FRAME_SLOTS
    variables, depth = len(listing.names), listing.instructions[paused.pc].depth - bool(paused.line)
    iterators = sorted(iterator_slots(listing, paused.pc)) if paused.line else [variables] * bool(depth)
    if paused.line and listing.delegates_at(paused.pc - 1):
        return None
    parts, words, twins = [], [], []
    for offset in (first + 8 * index for index in iterators):
        value, spare = word(address + offset), word(address + offset + 8)
        is_argument = listing.code.co_name == "<genexpr>" and value == word(address + first)
        if layout.ITERATOR_SLOTS > 1 and spare & 3 == 3:  # a sequence, and an index that has no object
            parts.append((offset, _as_it_is(value & ~1)))
            continue
        parts.append((offset, expect(cx, value, 1 + is_argument) or _as_it_is(value & ~1)))
        twins += [(first, offset)] * is_argument
        words += [(offset + 8, layout.NULL_SLOT)] * (layout.ITERATOR_SLOTS - 1)
    for index in _other_slots(listing, depth, iterators):  # such as the `__exit__` of a `with`
        if (value := word(address + first + 8 * index)) & 2:
            return None
        words += [(first + 8 * index, value)] * (value == layout.NULL_SLOT)
    if not depth and listing.code.co_name == "<genexpr>" and (argument := expect(cx, word(address + first))):
        parts.append((first, argument))
    words.append((layout.GENERATOR_WEAKLIST, 0))
    return Expect(kinds.exact(GeneratorType), references, tuple(words), tuple(parts), tuple(twins), paused)


def _other_slots(listing: Listing, depth: int, iterators: Iterable[int]) -> list[int]:
    """The slots of a generator's stack that belong to no loop."""
    of_loops = {index + n for index in iterators for n in range(layout.ITERATOR_SLOTS)}
    return [index for index in range(len(listing.names), len(listing.names) + depth) if index not in of_loops]


def _number(cx: Interpreter, node: ValueNode, offset: int, size: int = 8) -> ValueNode:
    return cx.emit(ops.PART_WORD, node, attr=Part.word("word", offset, size))


def _object(cx: Interpreter, node: ValueNode, example: Any, offset: int, kind: Kind) -> tuple[ValueNode, Any]:
    part = Part("part", offset, lambda value: memory.object_at(memory.field(value, offset) & ~1))
    loaded, examples = cx.emit(ops.PART_GET, node, attr=part, kind=kind), []
    if memory.field(example, offset) > 1:
        examples.append(part.read(example))
    cx.hints.set(loaded, examples)
    return loaded, examples[0] if examples else None


def indexed(cx: Interpreter, source: Value, cls: type, index: ValueNode) -> Value:
    return cx.virtual(forms.SEQUENCE_ITERATOR, cls if cls in (list, tuple, str) else None, source, index)


def take_apart(cx: Interpreter, node: ValueNode, example: Any, expected: Expect) -> Value:
    found: dict[int, Value] = {}
    for offset, inner in expected.parts:
        if inner.kind is kinds.NONE:
            found[offset] = cx.none
            continue
        is_number = inner.kind.cls in (int, float, complex, bool)  # it is narrowed like any other that is loaded
        loaded, value = _object(cx, node, example, offset, ANY if is_number else inner.kind)
        found[offset] = take_apart(cx, loaded, value, inner) if inner.private else loaded
    cls, parts = expected.kind.cls, [*found.values()]
    if cls is GeneratorType:
        return _take_generator_apart(cx, node, example, expected, found)
    if cls is tuple:
        return cx.virtual(forms.TUPLE, None, *parts)
    if cls is zip:
        return cx.virtual(forms.ZIP, bool(dict(expected.words)[layout.ZIP_STRICT]), *cx.shape_of(parts[0]).fields)
    if id(cls) in LAZY:
        return _take_lazy_apart(cx, LAZY[id(cls)], dict(expected.words), found)
    if cls is enumerate:
        count = _number(cx, node, layout.ENUMERATE_INDEX)
        cx.guard(cx.emit(ops.COMPARE[INT]["<"], count, cx.const(1 << 62)))
        return cx.virtual(forms.ENUMERATE, None, parts[0], count)
    if cls is RANGE_ITERATOR:
        return _take_range_apart(cx, node, example)
    return indexed(cx, parts[0], INDEXED[cls], _number(cx, node, layout.ITERATOR_INDEX))


def _take_lazy_apart(cx: Interpreter, form: Lazy, words: dict[int, int], found: dict[int, Value]) -> Value:
    fields: list[Value] = []
    for _, holds, offset, default in form.members:
        if holds is Holds.SOURCES:
            fields += cx.shape_of(found[offset]).fields
        elif holds is Holds.FLAG:
            fields.append(cx.const(bool(words[offset])))
        else:
            fields.append(found.get(offset) or cx.const(default))
    return cx.virtual(form, None, *fields)


def _take_range_apart(cx: Interpreter, node: ValueNode, example: Any) -> Value:
    def read(offset: int) -> ValueNode:
        return _number(cx, node, offset, LONG_BYTES)

    add, mul = ops.INT_OPS["add"], ops.INT_OPS["mul"]
    start, step = read(layout.RANGE_ITERATOR_START), read(layout.RANGE_ITERATOR_STEP)
    usual = memory.number(example, layout.RANGE_ITERATOR_STEP, LONG_BYTES)
    if abs(usual) == 1 and ops.GUARD.name not in cx.site.failures:
        cx.guard(cx.emit(ops.COMPARE[INT]["=="], step, cx.const(usual)))
        step = cx.const(usual)
    stop = cx.emit(add, start, cx.emit(mul, read(layout.RANGE_ITERATOR_LENGTH), step))
    if layout.RANGE_ITERATOR_INDEX:
        start = cx.emit(add, start, cx.emit(mul, read(layout.RANGE_ITERATOR_INDEX), step))
    return cx.virtual(forms.RANGE_ITERATOR, None, start, stop, step)


def _take_generator_apart(
    cx: Interpreter, node: ValueNode, example: Any, expected: Expect, found: dict[int, Value]
) -> Value:
    assert expected.paused is not None
    (listing, scope, pc, line), first = expected.paused, layout.GENERATOR_FRAME + layout.FRAME_SLOTS
    found |= {twin: found[offset] for twin, offset in expected.twins}
    offsets = range(first, first + 8 * len(listing.names), 8)
    slots = [found.get(offset) or _object(cx, node, example, offset, MAYBE)[0] for offset in offsets]
    parts, words = dict(expected.parts), dict(expected.words)
    for offset in range(offsets.stop, offsets.stop + 8 * (listing.instructions[pc].depth - bool(line)), 8):
        if offset in words or (layout.ITERATOR_SLOTS > 1 and offset - 8 in parts and offset - 8 >= offsets.stop):
            slots.append(cx.null)
        elif offset not in parts:
            slots.append(_object(cx, node, example, offset, ANY)[0])
            cx.guard(cx.emit(ops.IS_BOUND, cx.real(slots[-1])))
        elif layout.ITERATOR_SLOTS > 1 and offset + 8 not in words:
            index = cx.emit(ops.INT_OPS["rshift"], _number(cx, node, offset + 8), cx.const(2))
            slots.append(indexed(cx, found[offset], parts[offset].kind.cls, index))
        else:
            slots.append(found[offset])
    cx.assume(id(scope()), Alive(scope), Attr(True))
    names = cx.const(listing.code.co_name), cx.const(listing.code.co_qualname)
    form = forms.SUSPENDED_GENERATOR if line else forms.NEW_GENERATOR
    return cx.virtual(form, Continuation(listing, scope, pc), *slots, *names)
