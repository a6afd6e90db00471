"""The stack, local variables, cells and globals."""

from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

from pijit.capture.walker import constants
from pijit.capture.walker.hints import ITEMS, Made
from pijit.capture.walker.interpreter import HANDLERS, Interpreter, instruction
from pijit.capture.walker.state import Opaque, Restart
from pijit.cpython import layout, memory
from pijit.cpython.listing import OPTIMIZED
from pijit.cpython.memory import MISSING
from pijit.graph import forms, kinds, ops
from pijit.graph.kinds import UNBOUND
from pijit.graph.nodes import EffectKind, Value, ValueNode, Virtual
from pijit.graph.ops import Op
from pijit.guard.holding import is_atom
from pijit.guard.origins import Entry, View
from pijit.guard.tests import Attr, Equal, Id, Repr

_STEADY = (FunctionType, BuiltinFunctionType, ModuleType, MethodType)


@instruction
def nop(cx: Interpreter, arg: None) -> None:
    pass


@instruction
def pair(cx: Interpreter, steps: Any) -> None:
    for name, arg in steps:
        HANDLERS[name](cx, arg)


@instruction
def pop(cx: Interpreter, count: int) -> None:
    cx.pop(count)


@instruction
def copy(cx: Interpreter, depth: int) -> None:
    cx.push(cx.stack[-depth])


@instruction
def swap(cx: Interpreter, depth: int) -> None:
    cx.stack[-1], cx.stack[-depth] = cx.stack[-depth], cx.stack[-1]


@instruction
def push_null(cx: Interpreter, arg: None) -> None:
    cx.push(cx.null)


@instruction
def load_const(cx: Interpreter, value: Any) -> None:
    cx.push(cx.const(value))


def bound(cx: Interpreter, value: Value) -> Value:
    view = cx.view(value)
    if view is cx.null:
        raise Opaque("reading an unbound variable")
    if isinstance(view, ValueNode) and UNBOUND in view.kind.members:
        cx.emit(ops.GUARD_BOUND, view.base)
    return value


@instruction
def load_local(cx: Interpreter, index: int) -> None:
    cx.push(bound(cx, cx.stack[index]))


@instruction
def take_local(cx: Interpreter, index: int) -> None:
    cx.push(cx.stack[index])
    cx.stack[index] = cx.null


@instruction
def store_local(cx: Interpreter, index: int) -> None:
    old, cx.stack[index] = cx.stack[index], cx.stack[-1]
    cx.stack.pop()
    cx.release(old)


@instruction
def delete_local(cx: Interpreter, index: int) -> None:
    old, cx.stack[index] = bound(cx, cx.stack[index]), cx.null
    cx.release(old)


@instruction
def make_cell(cx: Interpreter, index: int) -> None:
    cx.stack[index] = cx.virtual(forms.CELL, None, cx.stack[index])


def store(
    cx: Interpreter,
    stores: tuple[Op, Op],
    args: tuple[ValueNode, ...],
    value: ValueNode,
    effect: EffectKind,
    attr: Any = None,
) -> None:
    """Emit one of a pair of stores: the general one, or the one that may reuse the old number's object."""
    general, numeric = stores
    if not value.kind.holds_object and not cx.failed(numeric):
        general = numeric
    cx.emit(general, *args, value, attr=attr, effect=effect)


def delete(cx: Interpreter, owner: ValueNode, name: str, old: ValueNode) -> None:
    """Have CPython delete an attribute, while the region holds its old value to release it by its own rules."""
    earlier, checkpoint = cx.state.checkpoint, cx.checkpoint(held=[old])
    if checkpoint is not earlier:  # the old value dies before its owner
        checkpoint.args = cx.state.alive = tuple(sorted(checkpoint.args, key=lambda node: node is not old.base))
    cx.emit(ops.ATTRIBUTE_DELETE, owner, cx.const(name), effect=EffectKind.DELETE)


def read_cell(cx: Interpreter, cell: Value) -> Value:
    shape = cx.shape(cell)
    if shape is not None:
        return bound(cx, shape.fields[0])
    node = cx.real(cell)
    value = cx.emit(ops.CELL_GET, node)
    if value.op is ops.CELL_GET:
        cx.hints.set(value, [found for example in cx.hints.of(node) for found in _contents(example)])
    return value


def _contents(cell: Any) -> list[Any]:
    if type(cell) is Made:
        return cell.parts.get(ITEMS, [])
    address = memory.field(cell, layout.CELL_VALUE) if type(cell) is CellType else 0
    return [memory.object_at(address)] if address else []


@instruction
def load_deref(cx: Interpreter, index: int) -> None:
    cx.push(read_cell(cx, cx.stack[index]))


@instruction
def store_deref(cx: Interpreter, index: int) -> None:
    cell = cx.stack[index]
    shape = cx.shape(cell)
    if shape is not None:
        assert isinstance(cell, Virtual)
        cx.reshape(cell, forms.CELL, None, cx.stack.pop())
        cx.release(shape.fields[0])
        return
    node, value = cx.real(cell), cx.real(cx.stack[-1])
    store(cx, (ops.CELL_SET, ops.CELL_SET_NUMBER), (node,), value, EffectKind.SET_CELL)
    cx.remember(value, ops.CELL_GET, node)
    cx.pop()


@instruction
def delete_deref(cx: Interpreter, index: int) -> None:
    cell = cx.stack[index]
    old = read_cell(cx, cell)
    if isinstance(cell, Virtual) and cx.shape(cell) is not None:
        cx.reshape(cell, forms.CELL, None, cx.null)
        cx.release(old)
    else:
        delete(cx, cx.real(cell), "cell_contents", cx.real(old))


def entry(cx: Interpreter, owner: Any, view: View, name: str) -> Entry:
    fresh = Entry(owner, view, name, 1 + cx.session.origin_depths.get(id(owner()), 0))
    shared: Entry = cx.session.origins.setdefault((id(fresh.namespace()), name), fresh)
    return shared


def _is_steady(value: Any) -> bool:
    """Whether such a value is rarely replaced."""
    cls = type(value)
    is_steady = any(cls is known for known in (*_STEADY, *kinds.NUMPY_CONSTANTS))
    return is_steady or memory.inherits(cls, type) or value is NotImplemented


def read_entry(cx: Interpreter, origin: Entry) -> ValueNode:
    """The value of a name that exists: as a constant if it looks like one, else loaded."""
    value, key = origin.read(), id(origin.namespace())
    scalar = cx.options.specialize_scalar and is_atom(value) and type(value) is not tuple
    if (_is_steady(value) or scalar) and constants.may_fix(cx, origin):
        cx.session.origin_depths.setdefault(id(value), origin.depth)
        return constants.fix(cx, origin, value)
    cx.assume(key, origin, Attr(True))
    node = cx.emit(ops.GLOBAL_GET, attr=origin)
    if node.op is ops.GLOBAL_GET:
        cx.hints.set(node, [value])
    return node


def _require_lasting(cx: Interpreter, name: str) -> None:
    """Assume nothing of a name that comes and goes."""
    if cx.calls_out and name in cx.frame.listing.deleted_in_loops:
        raise Opaque(f"the global {name}, which a loop deletes,")


def _global(cx: Interpreter, name: str) -> ValueNode:
    scope = cx.frame.scope
    if cx.frame.hidden:  # a stand-in, whose globals never change
        return cx.const(scope()[name])
    if type(scope()) is not dict:
        raise Opaque("a global of a dict subclass")
    _require_lasting(cx, name)
    own = entry(cx, scope, "global", name)
    if own.read() is not MISSING:
        return read_entry(cx, own)
    builtin = entry(cx, scope, "builtin", name)
    if type(builtin.namespace()) is not dict or builtin.read() is MISSING:
        raise Opaque(f"the undefined name {name}")
    cx.assume(id(scope()), own, Attr(False))
    return read_entry(cx, builtin)


@instruction
def load_global(cx: Interpreter, name: str) -> None:
    cx.push(_global(cx, name))


def push_callee(cx: Interpreter, callee: Value) -> None:
    cx.push(*((cx.null, callee) if layout.NULL_BELOW_CALLABLE else (callee, cx.null)))


@instruction
def load_callee(cx: Interpreter, name: str) -> None:
    push_callee(cx, _global(cx, name))


@instruction
def store_global(cx: Interpreter, name: str) -> None:
    _require_lasting(cx, name)
    origin = entry(cx, cx.frame.scope, "global", name)
    if origin.read() is MISSING:
        if cx.may_assume(origin):  # so that this is compiled again once it exists
            cx.assume(id(origin.namespace()), origin, Attr(False))
        raise Opaque(f"defining the global {name}")
    session, key = cx.session, id(origin.namespace())
    session.lessons.variable_globals.add(name)
    if any((key, Entry, name, test) in session.assumptions for test in (Id, Equal, Repr)):
        raise Restart
    cx.assume(key, origin, Attr(True))
    value = cx.real(cx.stack[-1])
    store(cx, (ops.GLOBAL_SET, ops.GLOBAL_SET_NUMBER), (), value, EffectKind.SET_GLOBAL, origin)
    cx.remember(value, ops.GLOBAL_GET, attr=origin)
    cx.pop()


def _require_module_frame(cx: Interpreter) -> None:
    if cx.frame.listing.code.co_flags & OPTIMIZED or not cx.session.uses_names:
        raise Opaque("a name in a class body")


@instruction
def load_name(cx: Interpreter, name: str) -> None:
    _require_module_frame(cx)
    load_global(cx, name)


@instruction
def store_name(cx: Interpreter, name: str) -> None:
    _require_module_frame(cx)
    store_global(cx, name)
