"""Fields, stores and containers. Bytecode goes by names, and cannot count references.

So whatever loses a reference must be inert: nothing that it holds could run user code by dying.
"""

from types import FunctionType

from pijit.codegen.bytecode import rows
from pijit.codegen.bytecode.adapting.rewriter import Refused, Rewriter, const, rewrites
from pijit.cpython import memory
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import collections, operator
from pijit.graph import kinds, ops
from pijit.graph.attributes import Field, GlobalName
from pijit.graph.nodes import Graph, Program, ValueNode
from pijit.graph.ops import Op
from pijit.guard.origins import Entry

deque = collections.deque


def guard_taken_variables(graph: Graph) -> None:
    """Require that the variables which the region assigns start out inert, since the frame keeps their old values."""
    entry, *nodes = graph.blocks[0].nodes
    on_entry = [node for node in nodes if node.place is None]
    leaves = {node.args[0] for node in on_entry if node.op.narrows and kinds.is_leaf(node.kind)}
    guards = [ValueNode(rows.GUARD_INERT, (param,)) for param in graph.params if param in graph.taken - leaves]
    for guard in guards:
        guard.checkpoint, guard.place = entry, entry.place
    graph.blocks[0].nodes = [entry, *on_entry, *guards, *(node for node in nodes if node.place is not None)]


def absent_fields(program: Program) -> set[str]:
    nodes = (node for graph in program.units for node in graph.nodes())
    return {node.attr.name for node in nodes if node.op in (ops.NOTE_NO_FIELD, ops.GUARD_UNSHADOWED)}


def assumed_globals(program: Program) -> list[GlobalName]:
    origins = dict.fromkeys(assumption.origin for assumption in program.assumptions)
    return [origin for origin in origins if isinstance(origin, Entry) and origin.view != "class attribute"]


def _require_no_global(cx: Rewriter, owner: ValueNode, name: str) -> None:
    """Guard that a write to the field is not one to a global, as it is where the instance shares a module's dict."""
    for origin in cx.globals:
        if origin.name == name:
            cx.add(rows.GUARD_NOT_GLOBAL, owner, attr=origin)


def _require_inert(cx: Rewriter, value: ValueNode, is_likely_a_leaf: bool | None = None) -> None:
    if not kinds.is_leaf((view := cx.view(value)).kind):
        cx.add(rows.GUARD_INERT, view, attr=is_likely_a_leaf)


def _in_classes(cx: Rewriter, owner: ValueNode, name: str) -> list[object]:
    """List what each class that the owner may have keeps under the name. Capture has assumed that it stays so."""
    classes = [member.cls for member in cx.view(owner).kind.members]
    if None in classes:
        raise Refused
    return [memory.lookup(cls, name) for cls in classes]


def _require_as_in(base: type, cx: Rewriter, owner: ValueNode, *names: str) -> None:
    """Refuse if the owner's class has special methods of its own, which an instruction would run."""
    for name in names:
        if any(found is not memory.lookup(base, name) for found in _in_classes(cx, owner, name)):
            raise Refused


def _require_plain_lookup(cx: Rewriter, owner: ValueNode) -> None:
    _require_as_in(object, cx, owner, "__getattr__")
    if any(type(found) is FunctionType for found in _in_classes(cx, owner, "__getattribute__")):
        raise Refused


def _is_plain(value: object) -> bool:
    return value is not MISSING and memory.lookup(type(value), "__get__") is MISSING


@rewrites(ops.VALUES_OF, ops.ENTRY_OF)
def _address_of_fields(cx: Rewriter, node: ValueNode) -> None:
    cx.removed.add(node)


def _by_name(cx: Rewriter, node: ValueNode) -> tuple[ValueNode, Field]:
    holder = node.args[0]
    owner, field = (holder.args[0], Field(node.attr.name, 0, True)) if holder in cx.removed else (holder, node.attr)
    _require_plain_lookup(cx, owner)
    return owner, field


@rewrites(ops.FIELD_GET, ops.FIELD_FIND)
def _load_field(cx: Rewriter, node: ValueNode) -> None:
    """Load a field by its name. Where the instance lacks it, a plain class attribute serves as if it were its own."""
    owner, field = _by_name(cx, node)
    defaults = _in_classes(cx, owner, field.name) if field.inline else [MISSING]
    known = cx.known(ValueNode(ops.FIELD_GET, (owner,), field))
    if known is not None and known.kind.test != "scalar":
        cx.become(rows.ALIAS, known)
    elif all(map(_is_plain, defaults)):
        cx.become(ops.FIELD_GET, owner, attr=field)
    elif all(default is MISSING for default in defaults):
        cx.become(node.op, owner, attr=field)
    else:
        raise Refused


@rewrites(ops.INSTANCE_NEW)
def _new_instance(cx: Rewriter, node: ValueNode) -> None:
    for field, value in zip(node.attr[1], node.args, strict=True):
        cx.note_load(ValueNode(ops.FIELD_GET, (node,), field._replace(offset=0) if field.inline else field), value)


@rewrites(ops.IS_BOUND)
def _is_bound(cx: Rewriter, node: ValueNode) -> None:
    if node.args[0].op in (ops.FIELD_GET, rows.ALIAS):
        cx.decide(True)


@rewrites(ops.NOTE_NO_FIELD, ops.GUARD_UNSHADOWED)
def _lacks_field(cx: Rewriter, node: ValueNode) -> None:
    owner, method, name = node.args
    if method.attr is not None:
        return cx.become(ops.GUARD_UNSHADOWED, *node.args, attr=node.attr)
    _require_plain_lookup(cx, owner)
    defaults = _in_classes(cx, owner, name.attr)
    metaclasses = [type(member.cls) for member in cx.view(owner).kind.members]
    if all(default is MISSING for default in defaults):
        cx.become(rows.GUARD_NO_ATTRIBUTE, owner, attr=node.attr)
    elif all(map(_is_plain, defaults)) and all(memory.lookup(meta, name.attr) is MISSING for meta in metaclasses):
        cx.become(rows.GUARD_AS_IN_CLASS, owner, attr=node.attr)
    else:
        raise Refused


def _old_value(cx: Rewriter, load: ValueNode) -> ValueNode:
    """Load what a store is about to replace. A cell or a field may be empty."""
    if (known := cx.known(load)) is not None:
        return known
    if load.op is ops.CELL_GET:
        return cx.add(ops.CALL_READ, *load.args, attr=memory.cell_contents)
    return cx.add(ops.FIELD_FIND if load.op is ops.FIELD_GET else load.op, *load.args, attr=load.attr)


def _store(cx: Rewriter, node: ValueNode, op: Op, place: tuple[ValueNode, ...], attr: object) -> None:
    general, value = op.general or op, node.args[-1]
    assert general.replaces is not None
    load = cx.notes[node] = ValueNode(general.replaces, place, attr)
    _require_inert(cx, _old_value(cx, load), kinds.is_leaf(value.kind))
    cx.become(general, *place, value, attr=attr)


def _store_field(cx: Rewriter, node: ValueNode, owner: ValueNode, field: Field) -> None:
    _require_as_in(object, cx, owner, "__setattr__")
    if node.args[0].op is ops.ENTRY_OF and field.name in cx.absent_fields:  # only native code would never add it
        raise Refused
    defaults = _in_classes(cx, owner, field.name) if field.inline else []
    if not all(default is MISSING or type(default) is FunctionType or _is_plain(default) for default in defaults):
        raise Refused
    if field.inline:
        _require_no_global(cx, owner, field.name)
    _store(cx, node, ops.FIELD_SET, (owner,), field)


@rewrites(*(op for op in ops.OPS.values() if (op.general or op).replaces))
def _any_store(cx: Rewriter, node: ValueNode) -> None:
    if (node.op.general or node.op) is ops.FIELD_SET:
        _store_field(cx, node, *_by_name(cx, node))
    else:
        _store(cx, node, node.op, node.args[:-1], node.attr)


@rewrites(ops.ATTRIBUTE_SET)
def _set_attribute(cx: Rewriter, node: ValueNode) -> None:
    _require_plain_lookup(cx, node.args[0])
    _store_field(cx, node, node.args[0], Field(node.args[1].attr, 0, True))


@rewrites(ops.ATTRIBUTE_DELETE)
def _delete(cx: Rewriter, node: ValueNode) -> None:
    owner, name = node.args
    _require_no_global(cx, owner, name.attr)
    _require_inert(cx, cx.add(ops.FIELD_GET, owner, attr=Field(name.attr, 0, False)))


@rewrites(ops.LIST_POP, ops.LIST_INSERT)
def _method_of_list(cx: Rewriter, node: ValueNode) -> None:
    _require_as_in(list, cx, node.args[0], "pop", "insert", "__getitem__")
    if node.op is ops.LIST_POP:
        _require_inert(cx, cx.add(ops.LIST_GET, *node.args))


@rewrites(ops.LIST_SORT)
def _sort(cx: Rewriter, node: ValueNode) -> None:
    raise Refused("sorting", keeps_stand_in=True)  # which has worked out the keys


@rewrites(ops.DEQUE_PUSH)
def _push(cx: Rewriter, node: ValueNode) -> None:
    cx.become(ops.CALL_ADVANCE, *node.args, attr=deque.append if node.attr else deque.appendleft)


@rewrites(ops.DEQUE_POP)
def _pop(cx: Rewriter, node: ValueNode) -> None:
    _require_as_in(deque, cx, node.args[0], "__getitem__")
    _require_inert(cx, cx.add(ops.DEQUE_GET, *node.args, const(-1 if node.attr else 0)))
    cx.become(ops.CALL_ADVANCE, *node.args, attr=deque.pop if node.attr else deque.popleft)


@rewrites(ops.CALL_WRITE)
def _call_that_writes(cx: Rewriter, node: ValueNode) -> None:
    if node.attr is set.pop:  # nothing tells beforehand which member loses a reference
        raise Refused


@rewrites(ops.SET_NEW)
def _new_set(cx: Rewriter, node: ValueNode) -> None:
    if not all(kinds.is_leaf(cx.view(member).kind) for member in node.args):
        raise Refused
    cx.become(ops.CALL_CONSTANT, *([cx.add(ops.TUPLE_NEW, *node.args)] if node.args else ()), attr=set)


@rewrites(ops.DICT_NEW, ops.DICT_LIKE)
def _new_dict(cx: Rewriter, node: ValueNode) -> None:
    if node.op is ops.DICT_NEW and node.args:
        raise Refused
    table = cx.add(ops.CALL_CONSTANT, attr=dict, kind=kinds.DICT)
    for key, value in zip(node.args[0].attr if node.args else (), node.args[1:], strict=True):
        cx.add(ops.CALL_CONSTANT, table, const(key), value, attr=operator.setitem)
    cx.become(rows.ALIAS, table)
