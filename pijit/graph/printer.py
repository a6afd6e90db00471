"""A graph as text."""

from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, MethodType, WrapperDescriptorType

from pijit.cpython import layout, memory
from pijit.cpython.originals import collections, itertools
from pijit.graph import ops
from pijit.graph.nodes import Block, Branch, Graph, Jump, Leave, Return, ValueNode
from pijit.platform.light_typing import Any

defaultdict = collections.defaultdict
count = itertools.count

_MOST_LISTED = 50  # values of a checkpoint
_OF_NUMPY = ("numpy.ufunc", "numpy._ArrayFunctionDispatcher")  # the classes of its functions
_SHOWN = (int, float, complex, bool, str, bytes, type(None))


def describe(value: Any) -> str:
    """A short name for a constant or attribute. Runs no user code."""
    if any(type(value) is cls for cls in _SHOWN):
        return "a big int" if type(value) is int and value.bit_length() > 200 else repr(value)[:40]
    cls = type(value)
    if memory.inherits(cls, type):
        return memory.name_of(value)
    if cls is MethodType:
        return describe(value.__func__)
    if any(cls is named for named in (FunctionType, MethodDescriptorType, WrapperDescriptorType)):
        return str.__str__(value.__qualname__)
    if cls is CodeType:
        return f"the code of {value.co_qualname}"
    if cls is BuiltinFunctionType:
        return str(value.__name__)
    if not memory.type_flags(cls) & layout.HEAP_TYPE_FLAG and memory.c_name_of(cls).endswith(_OF_NUMPY):
        return ".".join([part for part in (getattr(value, "__module__", None), value.__name__) if type(part) is str])
    module = memory.lookup(cls, "__module__")
    ours = type(module) is str and module.startswith("pijit.")
    return str(getattr(value, "name", cls.__name__)) if ours else memory.name_of(cls)


def format_graph(graph: Graph) -> str:
    numbers: dict[ValueNode, int] = defaultdict(count().__next__)
    labels: dict[Block, str] = {block: f"b{n}" for n, block in enumerate(graph.blocks)}

    def name(node: ValueNode) -> str:
        return describe(node.attr) if node.is_const else f"v{numbers[node]}"

    def names(nodes: Any) -> str:
        return ", ".join(map(name, nodes))

    lines = [f"unit {graph.name}"]
    for block in graph.blocks:
        lines.append(f"{labels[block]}({', '.join(f'{name(param)}: {param.kind}' for param in block.params)}):")
        for node in block.nodes:
            if node.op is ops.CHECKPOINT:
                where = " > ".join(f"{frame.listing.code.co_name}@{frame.pc}" for frame in node.attr.frames)
                shown = names(arg for arg in node.args[:_MOST_LISTED] if not arg.is_const)
                lines.append(f"    checkpoint {where} [{shown}{', ...' * (len(node.args) > _MOST_LISTED)}]")
                continue
            result = f"{name(node)}: {node.kind} = " if node.op.result else ""
            attr = "" if node.attr is None else f"[{describe(node.attr)}]"
            effect = f"  # {node.effect.kind.value}{', deferred' * bool(node.op.twin_of)}" if node.effect else ""
            lines.append(f"    {result}{node.op}{attr} {names(node.args)}".rstrip() + effect)
        match block.end:
            case Jump(target, args):
                lines.append(f"    jump {labels[target]}({names(args)})")
            case Branch(condition, yes, no):
                lines.append(f"    branch {name(condition)}, {labels[yes]}, {labels[no]}")
            case Return(value, raises=raises):
                lines.append(f"    {'raise' if raises else 'return'} {name(value)}")
            case Leave(reason, planned):
                lines.append(f"    {'leave' if planned else 'exit'} {reason}")
    return "\n".join(lines)
