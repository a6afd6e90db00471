"""`operator` and `functools`: functions that stand for an operation, and objects that call for another."""

from types import FunctionType
from typing import Any

from pijit.capture.objects import numbers, sequences, tables, virtuals
from pijit.capture.objects.functions import get_part
from pijit.capture.opcodes import containers, iteration
from pijit.capture.opcodes.unpacking import unpacked
from pijit.capture.standins import functional
from pijit.capture.stdlib.builtins import Rule, invoke, rule, rule_for_instances
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke, Opaque, Outcome
from pijit.cpython import layout, memory
from pijit.cpython.listing import VARKEYWORDS
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import functools, math, operator
from pijit.cpython.semantics import PARTIAL_PLACEHOLDER
from pijit.graph import forms, kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.nodes import Value, ValueNode
from pijit.guard.holding import is_atom
from pijit.reasons import Reason


def _standing_for(formula: FunctionType) -> Rule:
    return lambda cx, *args: invoke(cx, formula, *args) if len(args) == formula.__code__.co_argcount else None


for _name, _formula in functional.OPERATORS.items():
    rule(getattr(operator, _name))(_standing_for(_formula))


@rule(functools.reduce)
def _reduce(cx: Interpreter, function: Value, items: Value, initial: Value | None = None, /) -> Outcome:
    return invoke(cx, functional.reduced, function, iteration.inner_iterator(cx, items), initial or cx.const(MISSING))


@rule(math.prod)
def _prod(cx: Interpreter, items: Value, /, *, start: Value | None = None) -> Outcome:
    return invoke(cx, functional.product_of, items, start or cx.const(1))


def _object(name: str, offset: int) -> Part:
    return Part(name, offset, lambda owner: memory.object_at(memory.field(owner, offset)))


def _example(cx: Interpreter, callee: ValueNode) -> Any:
    """The object that the region is specialised on. Others like it pass the same guards."""
    example = next((each for each in cx.hints.of(callee) if type(each) is callee.kind.cls), None)
    if example is None or cx.failed(ops.GUARD):
        raise Opaque(f"this {callee.kind}", Reason.CALL)
    return example


def _require(cx: Interpreter, number: Value, expected: int) -> None:
    cx.guard(numbers.compare(cx, "==", number, cx.const(expected)))


# Getters.

_COUNT, _KEYS = Part.word("count", layout.GETTER_COUNT), _object("keys", layout.GETTER_KEYS)


def _making(cls: Any) -> Rule:
    def run(cx: Interpreter, first: Value, /, *others: Value) -> Outcome | None:
        keys = [cx.node(key) for key in (first, *others)]
        if not all(key.is_const and type(key.attr) in (str, int) and key.kind.test != "scalar" for key in keys):
            return None
        if cls is operator.attrgetter and not all(type(key.attr) is str and is_atom(key.attr) for key in keys):
            return None
        getter = cx.emit(ops.CALL_CONSTANT, *keys, attr=cls, kind=kinds.exact(cls))
        cx.hints.set(getter, [cls(*(key.attr for key in keys))])
        return getter

    return run


for _cls in (operator.itemgetter, operator.attrgetter):
    rule(_cls)(_making(_cls))


@rule_for_instances(operator.itemgetter)
def _get_items(cx: Interpreter, getter: ValueNode, args: tuple[Value, ...], keywords: tuple[str, ...]) -> Outcome:
    count = _COUNT.read(_example(cx, getter))
    if len(args) != 1 or keywords or count > sequences.LONGEST_VIRTUAL:
        raise Opaque("this itemgetter", Reason.CALL)
    _require(cx, cx.emit(ops.PART_WORD, getter, attr=_COUNT), count)
    keys = get_part(cx, getter, _KEYS)
    if count == 1:
        return invoke(cx, functional.OPERATORS["getitem"], args[0], keys)
    return invoke(cx, functional.items_at, args[0], *unpacked(cx, cx.assured(keys, kinds.TUPLE), count))


@rule_for_instances(operator.attrgetter)
def _get_attributes(cx: Interpreter, getter: ValueNode, args: tuple[Value, ...], keywords: tuple[str, ...]) -> Outcome:
    names = _KEYS.read(_example(cx, getter))  # a dotted one is a tuple
    if len(args) != 1 or keywords or len(names) > sequences.LONGEST_VIRTUAL or {*map(type, names)} != {str}:
        raise Opaque("this attrgetter", Reason.CALL)
    for found, name in zip(unpacked(cx, get_part(cx, getter, _KEYS, kinds.TUPLE), len(names)), names, strict=True):
        cx.guard(cx.emit(ops.IS, cx.real(found), cx.const(name)))  # it has interned them
    return invoke(cx, getattr if len(names) == 1 else functional.attributes_named, args[0], *map(cx.const, names))


# `partial`.

_FUNCTION = _object("func", layout.PARTIAL_FUNCTION)
_ARGUMENTS, _KEYWORDS = _object("args", layout.PARTIAL_ARGUMENTS), _object("keywords", layout.PARTIAL_KEYWORDS)


def _ignores_their_order(function: Value) -> bool:
    kind = function.kind if isinstance(function, ValueNode) else kinds.ANY
    return kind.test == "function" and not kind.detail[1].code.co_flags & VARKEYWORDS


@rule_for_instances(functools.partial)
def _call_partial(cx: Interpreter, partial: ValueNode, args: tuple[Value, ...], keywords: tuple[str, ...]) -> Outcome:
    example = _example(cx, partial)
    names = tuple(example.keywords)
    function = cx.narrow(get_part(cx, partial, _FUNCTION))
    if (
        max(len(example.args), len(names)) > sequences.LONGEST_VIRTUAL
        or any(type(name) is not str or name in keywords for name in names)
        or (len(names) > 1 and not _ignores_their_order(function))
        or any(given is PARTIAL_PLACEHOLDER for given in example.args)
        or virtuals.class_of(cx, function) is functools.partial  # it may be this very one
    ):
        raise Opaque("this partial", Reason.CALL)
    first = unpacked(cx, get_part(cx, partial, _ARGUMENTS, kinds.TUPLE), len(example.args))
    for given in first if PARTIAL_PLACEHOLDER is not MISSING else ():
        cx.guard(cx.emit(ops.IS, cx.real(given), cx.const(PARTIAL_PLACEHOLDER)), False)
    table = get_part(cx, partial, _KEYWORDS, kinds.DICT)
    _require(cx, containers.length(cx, table), len(names))  # type: ignore[arg-type]
    named = [tables.find(cx, table, cx.const(name)) for name in names]
    for _, is_present in named:
        cx.guard(is_present)
    split = len(args) - len(keywords)
    return Invoke(function, (*first, *args[:split], *(value for value, _ in named), *args[split:]), names + keywords)


# `cache` and `lru_cache`.

_TYPED, _MOST = Part.word("typed", layout.MEMO_TYPED), Part.word("maxsize", layout.MEMO_MOST)
_HITS, _MISSES = Part.word("hits", layout.MEMO_HITS), Part.word("misses", layout.MEMO_MISSES)
_TABLE, _WRAPPED = _object("cache", layout.MEMO_TABLE), _object("function", layout.MEMO_FUNCTION)
_RESULT = _object("result", layout.LINK_RESULT)
_UNLIMITED = -1


@rule(functional.count_miss)
def _count_miss(cx: Interpreter, memo: Value, /) -> Outcome:
    cx.emit(ops.PART_INCREMENT, cx.real(memo), attr=_MISSES)
    return cx.none


@rule_for_instances(functools._lru_cache_wrapper)
def _call_memo(cx: Interpreter, memo: ValueNode, args: tuple[Value, ...], keywords: tuple[str, ...]) -> Outcome:
    example = _example(cx, memo)
    is_bounded, wrapped = _MOST.read(example) != _UNLIMITED, _WRAPPED.read(example)
    if type(wrapped) is FunctionType and (is_bounded or keywords or _TYPED.read(example)):
        cx.session.called_by_c.append(wrapped)
    if keywords or _TYPED.read(example):
        raise Opaque("an lru_cache with types or with keywords", Reason.CALL)
    _require(cx, cx.emit(ops.PART_WORD, memo, attr=_TYPED), 0)
    cx.guard(numbers.compare(cx, "!=", cx.emit(ops.PART_WORD, memo, attr=_MOST), cx.const(_UNLIMITED)), is_bounded)
    if virtuals.class_of(cx, cx.narrow(get_part(cx, memo, _WRAPPED))) is not FunctionType:
        raise Opaque("a cached builtin", Reason.CALL)
    classes = [virtuals.class_of(cx, cx.narrow(arg)) for arg in args]
    for arg, cls in zip(args, classes, strict=True):
        if cls not in (int, bool, float, str):
            cx.emit(ops.GUARD_PLAIN, cx.real(arg), attr="p")
    key = args[0] if classes in ([int], [str]) else cx.virtual(forms.TUPLE, None, *args) if args else cx.const(())
    return _recall(cx, memo, key) if is_bounded else invoke(cx, functional.recalled, memo, key, *args)


def _recall(cx: Interpreter, memo: ValueNode, key: Value) -> Outcome:
    """Answer a hit of a bounded cache. A miss is a call out, so only CPython adds and evicts."""
    if cx.failed(ops.TABLE_SLOT):
        raise Opaque("an lru_cache with such keys", Reason.CALL)
    if (shape := cx.shape(key)) is not None and not tables.is_probed_by_items(cx, key):
        # The instruction is run again on each way from the lookup, and must then meet the same key.
        key = cx.state.computed.setdefault((_recall, cx.state.checkpoint, shape), cx.real(key))
    link, is_present = tables.find_plainly(cx, get_part(cx, memo, _TABLE, kinds.DICT), key)
    if not cx.choose(is_present):
        raise Opaque("a bounded lru_cache that misses", Reason.CALL)
    result = cx.emit(ops.MEMO_RECALL, memo, cx.real(link))
    links = [each for each in cx.hints.of(cx.real(link)) if memory.c_name_of(type(each)) == "functools._lru_list_elem"]
    cx.hints.set(result, map(_RESULT.read, links))
    return result


@rule(functional.look_up)
def _look_up(cx: Interpreter, wrapper: Value, key: Value, /, *args: Value) -> Outcome:
    memo = cx.node(wrapper)
    table = get_part(cx, memo, _TABLE, kinds.DICT)
    value, is_present = tables.find(cx, table, key)
    if not cx.choose(is_present):
        return invoke(cx, functional.remembered, memo, table, key, get_part(cx, memo, _WRAPPED), *args)
    if not cx.hints.of(cx.real(value)):
        cx.hints.set(cx.real(value), [0])
    cx.emit(ops.PART_INCREMENT, memo, attr=_HITS)
    return value
