"""What to emit for a node: its operation's meaning, or a cheaper spelling that holds for this node."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from pijit.codegen.bytecode import rows
from pijit.cpython import layout, memory
from pijit.cpython.originals import functools, operator
from pijit.graph import array_ops, kinds, ops
from pijit.graph.counts import Counts
from pijit.graph.kinds import Kind
from pijit.graph.nodes import Graph, Return, ValueNode

OPERANDS = "abcd"
TO_FLOAT = (ops.INT_TO_FLOAT, ops.NUMBER_TO_FLOAT)
_COMMUTED = {ops.FLOAT_OPS["add"]: "b + a", ops.FLOAT_OPS["mul"]: "b * a"}
DIGIT = (1 << layout.DIGIT_BITS) - 1  # CPython compares integers of one digit without a call

# Calls of these are spelt as the operator, which CPython specialises.
_SPELLINGS = {
    operator.getitem: "a[b]",
    operator.contains: "b in a",
    **{
        getattr(operator, name): f"a {symbol} b"
        for name, symbol in zip(
            "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt le eq ne gt ge".split(),
            "+ - * / // % ** << >> & | ^ < <= == != > >=".split(),
            strict=True,
        )
    },
}
_SPELLINGS_BY_ID = {id(function): text for function, text in _SPELLINGS.items()}


class Meaning(NamedTuple):
    value: str = ""
    check: str = ""  # the first alternative of an `or` is the usual one
    names: dict[str, Any] | None = None  # constants, besides `k`

    @property
    def is_alias(self) -> bool:
        return self.value == "a"

    @property
    def calls(self) -> bool:
        """Whether a signal handler may run, and raise, in it."""
        return "(" in self.value + self.check


_CALL = Meaning("k(*args)")

# How bytecode does the operations whose meaning is a function, or is written for the evaluator.
_FORMS = {
    **dict.fromkeys((ops.GUARD_KIND, ops.TEST_KIND, ops.GUARD_UNSHADOWED, ops.CALL_UNIT, ops.CHECKPOINT), Meaning()),
    **dict.fromkeys((ops.RETYPE, ops.CHANGE_SIGN), Meaning("a")),
    **{ops.WORD_OPS[name]: Meaning(ops.INT_OPS[name].meaning) for name in ops.WORD_OPS},
    ops.INT_OPS["truediv"]: Meaning("a / b"),
    ops.NUMBER_OF: Meaning("a", "type(a) is float or type(a) is int"),
    ops.NUMBER_TO_FLOAT: Meaning("a * 1.0"),
    ops.FRAME_IS_PRIVATE: Meaning("not is_shared(frame)"),
    ops.LIST_SET: Meaning("a[b] = c"),
    ops.LIST_APPEND: Meaning("a.append(b)"),
    ops.LIST_INSERT: Meaning("a.insert(b, c)"),
    ops.LIST_POP: Meaning("a.pop(b)"),
    ops.DEQUE_GET: Meaning("a[b]"),
    ops.FIELD_GET: Meaning("a.k"),
    ops.FIELD_FIND: Meaning("getattr(a, name(k), NULL)"),
    ops.FIELD_SET: Meaning("a.k = b"),
    ops.ATTRIBUTE_DELETE: Meaning("delattr(a, b)"),
    ops.CELL_SET: Meaning("a.cell_contents = b"),
    ops.GLOBAL_GET: Meaning("namespace[name(k)]"),
    ops.GLOBAL_SET: Meaning("namespace[name(k)] = a"),
    **dict.fromkeys((ops.PART_GET, ops.PART_WORD), Meaning("k.read(a)")),
    **dict.fromkeys((array_ops.KERNEL, array_ops.KERNEL_STORE, array_ops.PRODUCT), _CALL),
    **dict.fromkeys((array_ops.CALL, array_ops.CALL_STORE, array_ops.DRAW), _CALL),
    array_ops.DRAW_INTEGER: Meaning("int(k(*args))"),
}


def has_spelling(op: ops.Op) -> bool:
    return op in _FORMS or bool(op.meaning or op.check)


@functools.cache
def parsed(source: str) -> Any:
    statement = ast.parse(source).body[0]
    return statement.value if isinstance(statement, ast.Expr) else statement


@functools.cache
def mentions(source: str) -> Counts[str]:
    """Count how often each name is evaluated. One that may not be evaluated at all counts twice."""

    def names(tree: Any) -> Iterator[str]:
        if isinstance(tree, ast.Name):
            yield tree.id
        for position, child in enumerate(ast.iter_child_nodes(tree)):
            optional = (isinstance(tree, ast.IfExp) and position > 0) or (
                isinstance(tree, ast.BoolOp) and child is not tree.values[0]
            )
            chained = isinstance(tree, ast.Compare) and len(tree.ops) > 1
            yield from list(names(child)) * (1 + (optional or chained))

    return Counts(names(parsed(source)) if source else ())


def _test_of(kind: Kind) -> Meaning:
    if kind is kinds.NONE:
        return Meaning("a is None")
    if kind is kinds.CHAR:
        return Meaning("type(a) is str and len(a) == 1")
    if kind.test == "identity":
        return Meaning("a is k.subject")
    if kind.test == "function":
        same = "a.__code__ is k.detail[1].code and a.__globals__ is k.detail[0]"
        return Meaning(f"type(a) is k.cls and {same} or matches(a, k)")
    if all(member.test == "type" or member.unboxed for member in kind.members):
        classes = {f"class{n}": member.cls for n, member in enumerate(kinds.ordered(kind))}
        return Meaning(" or ".join(f"type(a) is {name}" for name in classes), names=classes)
    return Meaning("matches(a, k)")


def _returns_only(call: ValueNode, kind: Kind) -> bool:
    ends = [block.end for block in call.attr.graph.blocks]
    return all(end.value.kind is kind for end in ends if isinstance(end, Return))


def _narrowing(node: ValueNode) -> Meaning:
    kind, source = node.attr, node.args[0]
    value = {"f": "float(a)", "b": "bool(a)"}.get(kind.detail.kind, "int(a)") if kind.test == "scalar" else "a"
    if node.op is not ops.GUARD_KIND or (source.op is ops.CALL_UNIT and _returns_only(source, kind)):
        return Meaning(value)
    test = _test_of(kind)
    return Meaning(value, test.value, test.names)


def _bounds(node: ValueNode) -> tuple[float, float]:
    """Give the bounds between which an integer is known to lie."""
    if node.op is ops.SCALAR_FIT:
        return node.attr[0], node.attr[1]
    if node.kind.test == "scalar" and node.kind.detail.kind in "iu":
        size = 1 << 8 * node.kind.detail.itemsize
        return (0, size - 1) if node.kind.detail.kind == "u" else (-size // 2, size // 2 - 1)
    if node.op in (ops.INT_OPS["and"], ops.INT_OPS["mod"]) and node.args[1].is_const and node.args[1].attr > 0:
        return 0, node.args[1].attr
    return _bounds(node.args[0]) if node.op is ops.RETYPE else (float("-inf"), float("inf"))


def _fitting(node: ValueNode) -> Meaning:
    (low, high), (least, most) = node.attr, _bounds(node.args[0])
    if low <= least and most <= high:
        return Meaning("a")
    if high <= DIGIT:
        return Meaning("a", node.op.check)
    return Meaning("a", f"{max(low, -DIGIT)} <= a <= {DIGIT} or {node.op.check}")


def _quiet(node: ValueNode) -> Meaning:
    """Spell the test of a float result with its usual range first. A sum cannot underflow."""
    usual = "-1e300 < a < 1e300" if node.attr in ("add", "sub") else "1e-300 < a < 1e300 or -1e300 < a < -1e-300"
    return Meaning("a", f"{usual} or is_quiet(a, b, c, k)")


def _inertness(node: ValueNode, stored: ValueNode | None, leaves: set[tuple[ValueNode, str]]) -> Meaning:
    """Spell the test of a dropped value. What a store drops is most often just like what it stores."""
    general = node.op.check
    if stored is not None and kinds.is_leaf(stored.kind) and stored.kind.cls:
        return Meaning(check=f"type(a) is usual or {general}", names={"usual": stored.kind.cls})
    if stored is None or stored.op is not ops.INSTANCE_NEW:
        return Meaning(check=general)
    fields = {
        f"field{n}": arg.kind.cls for n, arg in enumerate(stored.args) if kinds.is_leaf(arg.kind) and arg.kind.cls
    }
    if len(fields) < len(stored.args):
        return Meaning(check=general)
    # The class has no finaliser, or its instance would not have been virtual. It is the last referent.
    old = node.args[0]
    tests = ["type(a) is usual"] * (old.kind is not stored.kind)
    tests += ["getweakrefcount(a) == 0", f"len(t := get_referents(a)) == {len(fields) + 1}"]
    if not all((old.base, field.name) in leaves for field in stored.attr[1]):
        tests += [f"type(t[{n}]) is {name}" for n, name in enumerate(fields)]
    return Meaning(check=f"{' and '.join(tests)} or {general}", names={"usual": stored.kind.cls, **fields})


def _slice_length(node: ValueNode) -> Meaning:
    """Spell a slice's length. Most have no step, and lie within the array or leave out a few elements at its ends."""
    start, stop, step = (bound.attr if bound.is_const else None for bound in node.args[1:])
    if step != 1:
        return Meaning(node.op.meaning)
    if start is not None and stop is not None and start >= 0 and not 0 <= stop < kinds.INT_MAX:
        return Meaning("a - left_out if a > left_out else 0", names={"left_out": start - min(stop, 0)})
    is_within, length = ("0 <= b <= a", "a - b") if stop == kinds.INT_MAX else ("0 <= b <= c and c <= a", "c - b")
    return Meaning(f"{node.op.meaning} if not ({is_within}) else {length}")


def _is_power_of_two(node: ValueNode) -> bool:
    return node.is_const and node.attr > 0 and node.attr.bit_count() == 1


def _meaning_of(node: ValueNode, following: ValueNode | None, leaves: set[tuple[ValueNode, str]]) -> Meaning:
    op = node.op
    if op is ops.TEST_KIND:
        return _test_of(node.attr)
    if op in (ops.GUARD_KIND, ops.ASSUME_KIND, ops.UNBOX):
        return _narrowing(node)
    if op is ops.GUARD:
        return Meaning(check="a" if node.attr else "not a")
    if op is ops.INT_TO_FLOAT:
        return Meaning("a + 0.0")
    if op in _COMMUTED and node.args[0].op is ops.INT_TO_FLOAT:  # an int on the left is asked first, and declines
        return Meaning(_COMMUTED[op])
    if op is ops.INT_OPS["mod"] and _is_power_of_two(node.args[1]):
        return Meaning("a & mask", names={"mask": node.args[1].attr - 1})
    if op in (ops.SCALAR_FIT, rows.GUARD_WORD):
        return _fitting(node)
    if op is ops.RETYPE and node.args[0].kind is kinds.CHAR:
        return Meaning("ord(a)")
    if op is ops.NUMBER_OF and node.args[0].kind.unboxed:
        return Meaning("a")
    if op in (ops.SIZED_LENGTH, ops.DICT_LENGTH) and memory.is_static(node.args[0].kind.cls):
        return Meaning("len(a)")
    if op is array_ops.SLICE_LENGTH:
        return _slice_length(node)
    if op is ops.SCALAR_QUIET:
        return _quiet(node)
    if op is rows.GUARD_INERT:
        return _inertness(node, following.args[-1] if following and following.op.replaces else None, leaves)
    if op.meaning == "k(*args)" and len(node.args) == 2 and id(node.attr) in _SPELLINGS_BY_ID:
        return Meaning(_SPELLINGS_BY_ID[id(node.attr)], op.check)
    return _FORMS.get(op) or Meaning(op.meaning, op.check)


def meanings_of(graph: Graph) -> dict[ValueNode, Meaning]:
    meanings = {}
    for block in graph.blocks:
        loads: set[ValueNode] = set()
        leaves: set[tuple[ValueNode, str]] = set()  # the fields that have just been seen to hold one
        for node, following in zip(block.nodes, [*block.nodes[1:], None], strict=False):
            meanings[node] = _meaning_of(node, following, leaves)
            if node.op.writes:
                loads, leaves = set(), set()
            elif node.op is ops.FIELD_GET:
                loads.add(node)
            elif node.op is ops.GUARD_KIND and node.args[0] in loads and kinds.is_leaf(node.kind):
                leaves.add((node.args[0].args[0].base, node.args[0].attr.name))
    return meanings
