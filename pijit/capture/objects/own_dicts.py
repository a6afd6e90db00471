"""The dict of an instance, as `vars` and `__dict__` give it. Its keys may be those that its class shares."""

from types import GetSetDescriptorType

from pijit.capture.objects import classes, lookups
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython import layout, memory
from pijit.graph import ops
from pijit.graph.kinds import Kind
from pijit.graph.nodes import Value, ValueNode


def _getter_of(descriptor: object) -> int:
    return memory.word(memory.field(descriptor, layout.DESCRIPTOR_DEFINITION) + layout.GETSET_GETTER)


_USUAL_GETTER = _getter_of(vars(type("_", (), {}))["__dict__"])


def is_usual(kind: Kind, descriptor: object) -> bool:
    """Whether the descriptor only gives the dict that CPython manages for instances of this kind."""
    if type(descriptor) is not GetSetDescriptorType or _getter_of(descriptor) != _USUAL_GETTER:
        return False
    return all(
        memory.type_flags(member.cls) & layout.MANAGED_DICT_FLAG and classes.builtin_base(member.cls) is object
        for member in kind.members
    )


def read(cx: Interpreter, owner: Value) -> ValueNode:
    """Give the dict once it exists. Making it moves the instance's fields, so that is a call out."""
    cause = Opaque("making an instance's dict")
    if not isinstance(owner, ValueNode) or cx.avoids(ops.INSTANCE_DICT):
        raise cause.anew()
    table = cx.emit(ops.INSTANCE_DICT, owner)
    examples = [memory.own_dict(each) for each in cx.hints.live(owner)]
    made = [example for example in examples if example is not None]
    if not lookups.holds(cx, cx.emit(ops.IS_BOUND, table), 0 < len(made) == len(examples)):
        raise cause.anew()
    cx.hints.set(table, made or [{}])
    return table


def may_share_keys(cx: Interpreter, table: ValueNode) -> bool:
    """Whether the dict is likely to be of a sort that the usual probes refuse."""
    examples = [each for each in cx.hints.live(table) if type(each) is dict]
    if any(examples):
        return any(memory.field(each, layout.DICT_VALUES) for each in examples)
    return table.base.op is ops.INSTANCE_DICT


def find(cx: Interpreter, table: ValueNode, key: Value) -> ValueNode:
    """Give the key's value in such a dict, or unbound."""
    if cx.failed(ops.FIND_NAME):
        raise Opaque("a lookup in an instance's dict with such keys")
    value = cx.emit(ops.FIND_NAME, table, cx.real(key))
    names = [name for name in cx.hints.of(cx.real(key)) if type(name) is str]
    tables = [each for each in cx.hints.live(table) if type(each) is dict]
    cx.hints.set(value, [item for each in tables for name, item in each.items() if type(name) is str and name in names])
    return value
