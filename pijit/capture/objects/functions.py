"""Python functions as values: making them, reading their parts, and binding arguments to their parameters."""

from types import CellType
from typing import Any

from pijit.capture import standins
from pijit.capture.objects import sequences, tables
from pijit.capture.standins import constructing, steps
from pijit.capture.walker import constants
from pijit.capture.walker.hints import Made, kind_of_example
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque
from pijit.cpython import layout, memory
from pijit.cpython.listing import VARARGS, VARKEYWORDS, Listing, listing_of
from pijit.cpython.originals import operator
from pijit.cpython.semantics import HIDDEN_FRAMES_LEND_NAMES
from pijit.graph import forms, kinds, ops
from pijit.graph.attributes import Part
from pijit.graph.kinds import Kind
from pijit.graph.nodes import Value, ValueNode, Virtual
from pijit.graph.scope import Scope
from pijit.guard.holding import is_atom
from pijit.guard.origins import Alive, FunctionPart
from pijit.guard.tests import Attr
from pijit.reasons import Reason


def _part(name: str, offset: int) -> Part:
    return Part(name, offset, operator.attrgetter(name))


METHOD_FUNCTION, METHOD_SELF = _part("__func__", layout.METHOD_FUNCTION), _part("__self__", layout.METHOD_SELF)
BUILTIN_SELF = _part("__self__", layout.BUILTIN_SELF)
_DEFAULTS, _CLOSURE = _part("__defaults__", layout.FUNCTION_DEFAULTS), _part("__closure__", layout.FUNCTION_CLOSURE)
_KEYWORD_DEFAULTS = _part("__kwdefaults__", layout.FUNCTION_KWDEFAULTS)
DOC = _part("__doc__", layout.FUNCTION_DOC)
_NAMES = _part("__name__", layout.FUNCTION_NAME), _part("__qualname__", layout.FUNCTION_QUALNAME)


def get_part(cx: Interpreter, owner: ValueNode, part: Part, kind: Kind | None = None) -> ValueNode:
    node = cx.emit(ops.PART_GET, owner, attr=part, kind=kind)
    examples = [example for example in cx.hints.of(owner) if kind_of_example(example) is owner.kind]
    cx.hints.set(
        node, [found for e in examples for found in (e.parts.get(part.name, ()) if type(e) is Made else [part.read(e)])]
    )
    return node


def names_of(cx: Interpreter, function: Value, listing: Listing) -> list[ValueNode]:
    """The `__name__` and `__qualname__` that the function gives to its generators. A program can set them."""
    if not isinstance(function, ValueNode):
        return [cx.const(listing.code.co_name), cx.const(listing.code.co_qualname)]
    return [cx.emit(ops.PART_GET, function, attr=part) for part in _NAMES]


def _is_ours(function: Any) -> bool:
    return function.__globals__ is vars(memory) or function.__globals__.get("register") is standins.register


def _may_lend_names(cx: Interpreter) -> bool:
    """Whether `eval` might take a stand-in's frame for its caller's, once an exit has made that real."""
    return HIDDEN_FRAMES_LEND_NAMES and any(frame.listing.hands_on_eval for frame in cx.state.frames)


def definition(cx: Interpreter, function: Value) -> tuple[Listing, Scope, bool]:
    shape = cx.shape(function)
    if shape is not None:
        return listing_of(shape.detail.code), shape.detail.scope, False
    assert isinstance(function, ValueNode)
    scope, listing = function.kind.detail
    if function.is_const and function.attr in standins.STAND_INS:
        # These only finish what has been done already, so it is too late to refuse them.
        only_finishes = scope() is vars(standins) or function.attr in (constructing.after_new, steps.numbered)
        if not only_finishes and _may_lend_names(cx):
            raise Opaque("a builtin that may call eval")
        return listing, scope, True
    if cx.frame.hidden and function.is_const and _is_ours(function.attr):
        raise Opaque(reason=Reason.RAISES)
    if function.is_const:
        origin = FunctionPart(function.attr, "__code__")
        if any(function.attr is forbidden for forbidden in cx.options.pijit_forbidden) or not cx.may_assume(origin):
            raise Opaque(listing.code.co_qualname, Reason.CALL)
        cx.assume_value(id(function.attr), origin, listing.code)
    cx.assume(id(scope()), Alive(scope), Attr(True))
    return listing, scope, False


def _is_numpys_constant(value: object) -> bool:
    return any(type(value) is cls for cls in kinds.NUMPY_CONSTANTS) and kinds.kind_of(value).test == "identity"


def _may_keep(cx: Interpreter, defaults: Any) -> bool:
    """Whether keeping them alive is harmless."""
    if type(defaults) is tuple:
        defaults = tuple(value for value in defaults if not _is_numpys_constant(value))
    return is_atom(defaults, cx.options.max_trace_depth)


def _defaults(cx: Interpreter, function: Value, needed: int) -> list[Value]:
    """The last `needed` positional defaults."""
    shape = cx.shape(function)
    if shape is not None:
        values = sequences.known_items(cx, shape.fields[0])
    elif (
        isinstance(function, ValueNode)
        and function.is_const
        and _may_keep(cx, function.attr.__defaults__)
        and cx.may_assume(origin := FunctionPart(function.attr, "__defaults__"))
    ):
        constants.assume_is(cx, id(function.attr), origin, function.attr.__defaults__)
        values = tuple(constants.this_object(cx, value) for value in function.attr.__defaults__ or ())
    else:
        node = get_part(cx, cx.node(function), _DEFAULTS)
        cx.guard(cx.emit(ops.IS_BOUND, node))
        return [sequences.item(cx, cx.assured(node, kinds.TUPLE), tuple, cx.const(n)) for n in range(-needed, 0)]
    if values is None or len(values) < needed:
        raise Opaque("a call with missing arguments")
    return list(values[len(values) - needed :])


def _keyword_default(cx: Interpreter, function: Value, name: str) -> Value:
    if isinstance(function, Virtual):
        raise Opaque("a call with missing arguments")
    table = get_part(cx, function, _KEYWORD_DEFAULTS)
    cx.guard(cx.emit(ops.IS_BOUND, table))
    value, present = tables.find(cx, cx.assured(table, kinds.DICT), cx.const(name))
    cx.guard(present)
    if function.is_const and _is_numpys_constant(usual := (function.attr.__kwdefaults__ or {}).get(name)):
        cx.guard(cx.emit(ops.IS, cx.real(value), cx.const(usual)))
        return cx.const(usual)
    return value


def _free_cells(cx: Interpreter, function: Value, count: int) -> list[Value]:
    if not count:
        return []
    shape = cx.shape(function)
    closure = shape.fields[1] if shape else get_part(cx, cx.node(function), _CLOSURE, kinds.TUPLE)
    cells = [sequences.item(cx, closure, tuple, cx.const(n)) for n in range(count)]
    for cell in cells:
        if isinstance(cell, ValueNode) and cell.op is ops.TUPLE_GET:  # so no store of a number can free it
            cell.kind = kinds.exact(CellType)
    return cells


def bind(cx: Interpreter, call: Invoke, listing: Listing) -> list[Value]:
    """Give the callee's variables before its prologue. A call that CPython would refuse is left to it."""
    code = listing.code
    count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    positional = call.args[: len(call.args) - len(call.keywords)]
    slots: list[Any] = [*positional[:count], *[None] * (named - min(count, len(positional)))]
    extra = {}
    for name, value in zip(call.keywords, call.args[len(positional) :], strict=True):
        if name in code.co_varnames[code.co_posonlyargcount : named]:
            if slots[code.co_varnames.index(name)] is not None:
                raise Opaque("a call with a repeated argument")
            slots[code.co_varnames.index(name)] = value
        else:
            extra[name] = value
    if (len(positional) > count and not code.co_flags & VARARGS) or (extra and not code.co_flags & VARKEYWORDS):
        raise Opaque("a call with too many arguments")
    missing = [index for index, value in enumerate(slots) if value is None]
    defaults = _defaults(cx, call.function, count - missing[0]) if missing and missing[0] < count else []
    for index in missing:
        slots[index] = (
            defaults[index - count] if index < count else _keyword_default(cx, call.function, code.co_varnames[index])
        )
    if code.co_flags & VARARGS:
        slots.append(cx.virtual(forms.TUPLE, None, *positional[count:]))
    if code.co_flags & VARKEYWORDS:
        slots.append(cx.virtual(forms.DICT, tuple(extra), *extra.values()))
    free = _free_cells(cx, call.function, len(code.co_freevars))
    return [value.base for value in (*slots, *[cx.null] * (len(listing.names) - len(slots) - len(free)), *free)]


def run_prologue(cx: Interpreter, listing: Listing, slots: list[Value]) -> None:
    for step in listing.instructions[: listing.start]:
        if step.name == "make_cell":
            slots[step.arg] = cx.virtual(forms.CELL, None, slots[step.arg])


_HAS_DEFAULTS, _HAS_CLOSURE = 1, 8


@instruction
def make_function(cx: Interpreter, flags: int) -> None:
    if flags & ~(_HAS_DEFAULTS | _HAS_CLOSURE):
        raise Opaque("defining a function with annotations or keyword defaults")
    count = flags.bit_count() + 1
    *parts, code = cx.stack[-count:]
    defaults = parts[0] if flags & _HAS_DEFAULTS else cx.none
    closure = parts[-1] if flags & _HAS_CLOSURE else cx.none
    cx.finish(
        cx.virtual(forms.FUNCTION, forms.Definition(cx.node(code).attr, cx.frame.scope), defaults, closure), count
    )


@instruction
def set_function_attribute(cx: Interpreter, flag: int) -> None:
    value, function = cx.stack[-2:]
    shape = cx.shape(function, forms.FUNCTION)
    if shape is None or flag not in (_HAS_DEFAULTS, _HAS_CLOSURE):
        raise Opaque("defining a function with annotations or keyword defaults")
    defaults, closure = shape.fields
    cx.reshape(
        function, forms.FUNCTION, shape.detail, *((value, closure) if flag == _HAS_DEFAULTS else (defaults, value))
    )
    cx.finish(function, 2)
